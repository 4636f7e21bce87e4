"""The environment behind `gym.make`."""

import sys
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import ArrayLike

from fairrec_gym.engine.batch import Batch
from fairrec_gym.engine.observations import Observation
from fairrec_gym.envs import base
from fairrec_gym.envs.base import EVERY_STEP, FIELDS, LAST_STEP
from fairrec_gym.envs.config import Settings
from fairrec_gym.envs.masks import taking_masks
from fairrec_gym.envs.observations import note_if_learning, observation_space
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.errors import InputError

_REWARD, _DONE, _PLAYED = (FIELDS.index(name) for name in ("reward", "done", "played"))


class NotOffered(InputError, TypeError):
    """SB3 asks every id for pictures, and TorchRL to skip frames. Both go on without after a TypeError."""


class FairRecEnv(base.BatchedEpisodes, gymnasium.Env):
    """One simulated user at a time is shown an item or a slate a step. See docs/environments/index.md."""

    metadata = {"render_modes": ["ansi", "human"], "render_fps": 1}  # noqa: RUF012

    def __init__(
        self, scenario: Scenario | None = None, /, render_mode: str | None = None, **keywords: object
    ) -> None:
        if render_mode not in (None, "ansi", "human"):
            raise NotOffered(f"render_mode={render_mode!r} is not known. Choose from: ansi, human.")
        if "frameskip" in keywords:  # TorchRL looks for these very words.
            raise NotOffered("Got an unexpected keyword argument 'frameskip'. No step can be skipped.")
        scenario = scenario or Scenario.load(Settings.from_make(keywords))
        self.batch, self.origin, self.render_mode = Batch(scenario.world, 1), scenario.origin, render_mode
        self.observation_space = observation_space(self.batch.layout, self.origin)
        self.action_space = taking_masks(self.batch.action_space)
        self._user_id, self._item_id = scenario.visible.user_ids.item, scenario.visible.item_ids.item

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Observation, dict]:
        super().reset(seed=(seed := base.seed_or_drawn(self, seed)))
        note_if_learning(self.origin)
        self.batch.seed([seed])
        user = base.chosen_user(options)
        self.batch.reset(() if user is None else [user])
        return self._observe(), {"user": self.batch.user_ids().item()}

    def step(self, action: ArrayLike) -> tuple[Observation, float, bool, bool, dict]:
        steps = self.batch.step(action)
        if steps.size == 1:  # Arrays for one row, as a slate's info has them, would take as long as the step.
            values = steps.item()
            info = dict(zip(LAST_STEP if values[_DONE] else EVERY_STEP, values, strict=False))
            info["user"], info["item"] = self._user_id(info["user"]), self._item_id(info["item"])
        else:
            slates = self.batch.totals(steps)
            values = slates.item()
            [info] = base.row_infos(self._info_columns(steps, slates, values[_DONE]))
        if not values[_PLAYED]:
            raise ResetNeeded("The episode is over. Call reset().")
        return self._observe(), values[_REWARD], values[_DONE], False, info

    def action_masks(self) -> np.ndarray:
        """(items,) True for each item that may be shown now. With slates, once for each position."""
        return self.context().action_masks[0]

    def render(self) -> Any:
        text = self._describe(self.context(), 0)
        if self.render_mode != "human":
            return text
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"  # It may lack a title's characters.
        print(text.encode(encoding, "backslashreplace").decode(encoding))
        return None

    def _observe(self) -> Observation:
        if self.render_mode == "human":
            self.render()
        return self.batch.layout.present(self.batch.observe_flat()[0])
