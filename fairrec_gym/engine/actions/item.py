"""`action="item"`: the action is the item's row."""

from __future__ import annotations

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from fairrec_gym.engine.actions.form import ActionForm, choice_space, choices
from fairrec_gym.engine.availability import Allowed
from fairrec_gym.settings import PlaySettings
from fairrec_gym.world.visible import Visible


class ItemActions(ActionForm):
    @staticmethod
    def space(visible: Visible) -> spaces.Space:
        return choice_space(len(visible.groups), visible.play.slate_size)

    def items(self, actions: ArrayLike, allowed: Allowed) -> np.ndarray:
        return choices(actions, self.rows, len(allowed.groups), self.slate_size)

    @staticmethod
    def check(play: PlaySettings) -> None:
        """An action can name an item that is not allowed, so this form takes `observe_mask`."""
