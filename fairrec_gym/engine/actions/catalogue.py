"""`action="vector"` and `"item"`: the action chooses from the whole catalogue."""

from functools import lru_cache

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from fairrec_gym import Visible, World
from fairrec_gym.compiled import jit
from fairrec_gym.engine.actions.form import ActionForm, choice_space, choices, vectors
from fairrec_gym.engine.availability import Allowed, Availability
from fairrec_gym.engine.slates import best_items
from fairrec_gym.engine.state import State
from fairrec_gym.settings import PlaySettings

SCORES_AT_ONCE = 1 << 24
# Up to here a group's bonus is cheapest as one more row of the matrix product.
_GROUPS_IN_PRODUCT = 32


class VectorActions(ActionForm):
    """An action z shows the allowed items with the highest `e_i . z[:k] + z[k + group(i)]`."""

    def __init__(self, world: World, state: State, availability: Availability) -> None:
        super().__init__(world, state, availability)
        self._columns = _columns(world.visible)
        self._size = spaces.flatdim(self.space(world.visible))
        self._block = max(1, SCORES_AT_ONCE // len(world.visible.groups))

    @staticmethod
    def space(visible: Visible) -> spaces.Space:
        bonuses = len(visible.targets) if visible.play.group_actions else 0
        return spaces.Box(-1, 1, (visible.item_vectors.shape[1] + bonuses,))

    def items(self, actions: ArrayLike, allowed: Allowed) -> np.ndarray:
        directions = vectors(actions, self.rows, self._size)
        if self.rows <= self._block:
            return self._best(directions, allowed)
        blocks = (slice(first, first + self._block) for first in range(0, self.rows, self._block))
        return np.concatenate([self._best(directions[block], allowed.copy(block)) for block in blocks])

    def _best(self, directions: np.ndarray, allowed: Allowed) -> np.ndarray:
        if len(self._columns) == self._size:
            scores = directions @ self._columns
        else:
            scores = directions[:, : len(self._columns)] @ self._columns
            _add_bonuses(scores, directions[:, len(self._columns) :], allowed.groups)
        allowed.mask(scores, -np.inf)
        return best_items(scores, self.slate_size)


@lru_cache(maxsize=1)  # Batches on one world share it.
def _columns(visible: Visible) -> np.ndarray:
    columns = visible.item_vectors.T
    groups = len(visible.targets)
    if visible.play.group_actions and groups <= _GROUPS_IN_PRODUCT:
        columns = np.vstack([columns, np.arange(groups)[:, None] == visible.groups])
    return np.ascontiguousarray(columns)


@jit(cache=True)
def _add_bonuses(scores: np.ndarray, bonuses: np.ndarray, groups: np.ndarray) -> None:
    for row in range(len(scores)):
        for item in range(len(groups)):
            scores[row, item] += bonuses[row, groups[item]]


class ItemActions(ActionForm):
    @staticmethod
    def space(visible: Visible) -> spaces.Space:
        return choice_space(len(visible.groups), visible.play.slate_size)

    def items(self, actions: ArrayLike, allowed: Allowed) -> np.ndarray:
        return choices(actions, self.rows, len(allowed.groups), self.slate_size)

    @staticmethod
    def check(play: PlaySettings) -> None:
        """An action can name an item that is not allowed, so this form takes `observe_mask`."""
