"""The Platform task: a stream of users who share one ledger of exposure."""

from dataclasses import replace
from typing import Annotated, NamedTuple, Self

import numpy as np
from gymnasium import spaces

from fairrec_gym import Between, Context, Task, Visible, World
from fairrec_gym.engine.rewards import Numbers
from fairrec_gym.engine.schedule import MOST_VISITS, visits_to_reach
from fairrec_gym.engine.state import Step

# A planner reads the ledger as if each group had already had this many items, in its right share.
_PRIOR_ITEMS = 4


class VisitClock(NamedTuple):
    horizon: int
    visit_progress: np.ndarray  # (rows, 1)
    takes_slates = True  # type: ignore[misc]

    @classmethod
    def start(cls, task: Task, world: World, rows: int) -> "VisitClock":
        return cls(world.visible.play.horizon, np.zeros((rows, 1)))  # type: ignore[call-arg]

    @staticmethod
    def observed(visible: Visible) -> dict[str, spaces.Box]:
        return {"visit_progress": spaces.Box(0, 1, (1,))}

    def begin_visit(self, row: int, user: int) -> None:
        self.visit_progress[row, 0] = 0.0

    def after_step(self, row: int, step: Step) -> None:
        self.visit_progress[row, 0] = (step.position + 1) / self.horizon


class Platform(Task):
    visits: Annotated[int, Between(1, MOST_VISITS)] | None = None
    mechanics = (VisitClock,)

    @staticmethod
    def fairness(target: Numbers, exposure: Numbers, progress: Numbers) -> Numbers:
        """`clip(progress * (1 - x_g / x*_g), -1, 1)`

        Without `progress`, flooding one group early costs at most 1 a step, and catching up pays back more.
        """
        return np.minimum(np.maximum(progress * (1 - exposure / target), -1.0), 1.0)

    def fairness_metric(self, groups: int, horizon: int) -> str:
        return "disparity"

    def exposure_values(
        self, context: Context, targets: np.ndarray, weight: Numbers, mean_weight: Numbers
    ) -> np.ndarray:
        """The terms sum to the same in any order, so an item costs its group's final excess.

        This user pays the part that has built up so far, and later users the rest.
        """
        steps = context.elapsed[:, None] + 1
        progress, prior = steps / context.length[:, None], _PRIOR_ITEMS * len(targets)
        excess = (0.5 - context.deficits(targets)) / (targets * (steps + prior * (1 - progress)))
        return -(progress * weight + (1 - progress) * mean_weight) * np.minimum(excess, 1)

    def with_defaults_for(self, groups: int, horizon: int) -> Self:
        return replace(self, visits=self.visits or visits_to_reach(groups, horizon))
