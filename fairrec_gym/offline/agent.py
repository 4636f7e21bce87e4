"""The interface of an agent that learns from a logged data set, with no environment."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import ClassVar

from fairrec_gym import Agent, InputError, Training, Visible
from fairrec_gym.engine.observations import Policy
from fairrec_gym.offline.data_sets import checked_description, read_data_set
from fairrec_gym.offline.log import Log


class OfflineAgent(Agent):
    """Implement `fit` in place of `learn`, and the rest as for any `Agent`.

    The data set's steps are its training steps. Of a set that is larger than the budget it gets the first
    episodes. Its last checkpoint is the one that is tested, since a log gives no validation users to play.
    To learn from a log of item actions, set `action="item"` in `env_settings`.
    `data` is the folder that `fairrec collect` wrote. `{world_seed}` in it stands for the world's.
    """

    env_settings: ClassVar[dict[str, object]] = {"action": "candidate", "observation": "flat"}
    no_slates: ClassVar[str | None] = "a logged data set holds one item a step"

    def __init_subclass__(cls, **keywords: object) -> None:
        super().__init_subclass__(**keywords)
        if "learn" in vars(cls):
            raise InputError(
                f"{cls.__name__} is offline, so it implements fit(log, report), and not learn()."
            )

    def __init__(self, visible: Visible, seed: int = 0, data: Path | str | None = None) -> None:
        super().__init__(visible, seed)
        if not isinstance(data, Path | str):
            raise InputError(
                f"{type(self).__name__} learns offline. Give it the option data=DIR, from `fairrec collect`."
            )
        self._data = data

    def fit(self, log: Log, report: Callable[..., None]) -> None:
        """Learns from `log`, and may call `report(share_done, **scalars)` now and then."""
        raise InputError(f"{type(self).__name__} needs a method fit(self, log, report).")

    def learn(self, training: Training) -> None:
        log = read_data_set(self._data, self.visible).first(training.steps)
        counted = 0

        def report(share_done: float, **scalars: float) -> None:
            nonlocal counted
            if training.steps_taken != counted:
                raise InputError(f"{type(self).__name__} is offline, but it stepped an environment.")
            due = max(counted, round(min(share_done, 1) * len(log)))
            training.count_logged_steps(due - counted)
            counted = due
            training.report(**scalars)

        self.fit(log, report)
        report(1)

    def checkpoint_score(self, validation: Mapping[str, float]) -> float:
        return 0.0  # Of equal scores, the last is kept.

    def data_checksum(self) -> str:
        """Refuses a data set that it could not learn from."""
        return checked_description(self._data, self.visible)["checksum"]


class TopCandidate(Agent):
    """Shows the candidate with the highest predicted relevance, as a system that ignores fairness would."""

    env_settings: ClassVar[dict[str, object]] = {"action": "candidate"}

    def policy(self) -> Policy:
        return lambda observation, context: context.best_slots(observation["candidate_relevance"])
