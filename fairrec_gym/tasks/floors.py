"""The Floors task: each supplier is promised showings in every period, and leaves for good without them."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, NamedTuple, Self

import numpy as np
from gymnasium import spaces

from fairrec_gym import Between, CandidateFeature, InputError, Metric, ShuffledCycle, Task, Visible, World
from fairrec_gym.draws import fixed_uniform
from fairrec_gym.engine.availability import Availability
from fairrec_gym.engine.outcome import Outcome
from fairrec_gym.engine.retrieval import build_index
from fairrec_gym.engine.schedule import visits_to_reach
from fairrec_gym.engine.state import Step
from fairrec_gym.errors import check_number
from fairrec_gym.settings import PlaySettings

if TYPE_CHECKING:
    import pandas as pd

USUAL_PERIOD = 32
_PERIODS = 8
_MOST_SLOTS = 100
_MOST_PACE = 4.0
_LOWEST_APPEAL = -1.0

# What results say of each step. Floors fall due at the step that ends a period.
_RECORDED = {"period": int, "floors_due": int, "floors_missed": int, "suppliers_left": float}
_PERIOD = np.dtype(
    [
        ("key", np.int64),  # of the episode's draws
        ("rate", np.float64),  # hidden: the visits that this period expects
        ("clock", np.float64),
        ("visits", np.int64),  # in this period
        ("elapsed", np.int64),  # steps, in the episode
        ("finished", np.int64),  # periods
        *_RECORDED.items(),
    ]
)


def appeals(world: World) -> np.ndarray:
    """(l,) the relevance of each supplier's best item, less that of the user's best, for training users."""
    index = build_index(world, Availability(offers=world.offers), 1, lists=len(world.visible.targets))
    best = index.shortlists["score"][world.visible.splits["train"], :, 0][:, index.list_of_group] / 2
    gaps = np.ma.masked_invalid(best - best.max(1, keepdims=True))  # A user may have none of its items.
    return gaps.mean(0).filled(_LOWEST_APPEAL).clip(_LOWEST_APPEAL, 0)


class Promises(NamedTuple):
    floors: np.ndarray  # (l,)
    period: int
    horizon: int
    length: int  # an episode's steps
    is_steady: bool
    spread: float
    noise_key: int
    periods: np.ndarray  # (rows,) _PERIOD
    debts: np.ndarray  # (rows, l) the showings that are still owed in this period
    closed_groups: np.ndarray  # (rows, l), as are the next two
    candidate_owed: np.ndarray
    candidate_appeal: np.ndarray
    period_progress: np.ndarray  # (rows, 1), as are the others
    pace: np.ndarray
    owed: np.ndarray
    suppliers_left: np.ndarray

    @classmethod
    def start(cls, task: "Floors", world: World, rows: int) -> "Promises":
        floors, horizon = task.floors(world.visible), world.visible.play.horizon
        return cls(
            floors=floors,
            period=task.period_visits,
            horizon=horizon,
            length=task.episode_visits * horizon,
            is_steady=task.traffic == "steady",
            spread=task.spread,
            noise_key=world.noise_key,
            periods=np.zeros(rows, _PERIOD),
            debts=np.zeros((rows, len(floors)), np.int64),
            closed_groups=np.zeros((rows, len(floors)), bool),
            candidate_owed=np.zeros((rows, len(floors)), np.float32),
            candidate_appeal=np.tile(appeals(world).astype(np.float32), (rows, 1)),
            **{name: np.zeros((rows, 1), np.float32) for name in cls._fields[-4:]},
        )

    @staticmethod
    def observed(visible: Visible) -> dict[str, spaces.Box | CandidateFeature]:
        return {
            "candidate_owed": CandidateFeature("group"),
            "candidate_appeal": CandidateFeature("group", _LOWEST_APPEAL, 0),
            "period_progress": spaces.Box(0, 1, (1,)),
            "pace": spaces.Box(0, _MOST_PACE, (1,)),
            "owed": spaces.Box(0, 1, (1,)),
            "suppliers_left": spaces.Box(0, 1, (1,)),
        }

    def recorded(self) -> dict[str, np.ndarray]:
        return {name: self.periods[name] for name in _RECORDED}

    def seed_episode(self, row: int, key: int) -> None:
        # The world's key is added, since a test episode's own follows from its users, whom agents know.
        self.periods[row].key = key + self.noise_key

    def begin_episode(self, row: int, user: int) -> None:
        now = self.periods[row]
        now.elapsed = now.finished = now.visits = 0
        now.suppliers_left = self.suppliers_left[row, 0] = 1.0
        for supplier in range(len(self.floors)):
            self.closed_groups[row, supplier] = False

    def begin_visit(self, row: int, user: int) -> None:
        now = self.periods[row]
        if now.visits == 0:
            radius = math.sqrt(-2 * math.log(fixed_uniform(now.key, 0, now.finished)))
            normal = radius * math.cos(2 * math.pi * fixed_uniform(now.key, 1, now.finished))  # Box-Muller
            now.rate = self.period * math.exp(self.spread * normal - self.spread**2 / 2)
            now.clock = 0.0
            for supplier in range(len(self.floors)):
                is_here = not self.closed_groups[row, supplier]
                self.debts[row, supplier] = is_here * self.floors[supplier]
                self.candidate_owed[row, supplier] = is_here
            self.owed[row, 0] = self.debts[row].sum() / (self.period * self.horizon)
        # The rate's posterior mean over the usual rate, under a gamma prior with the rate's own variance.
        variance = math.expm1(self.spread**2)
        pace = (1 + variance * now.visits) / (1 + variance * self.period * now.clock)
        self.pace[row, 0] = min(pace, _MOST_PACE)
        self.period_progress[row, 0] = now.clock

    def adjust_terms(self, row: int, step: Step) -> None:
        now, debts, suppliers = self.periods[row], self.debts[row], len(self.floors)
        now.elapsed += 1
        now.period = now.finished + 1
        now.floors_due = now.floors_missed = 0
        if step.allowed and debts[step.group]:
            debts[step.group] -= 1
            self.candidate_owed[row, step.group] = debts[step.group] / self.floors[step.group]
            self.owed[row, 0] = debts.sum() / (self.period * self.horizon)
        if step.position == self.horizon - 1:
            now.visits += 1
            if self.is_steady:
                now.clock = now.visits / self.period
            else:
                now.clock -= math.log(fixed_uniform(now.key, 2, now.elapsed)) / now.rate
        if now.clock >= 1:
            for supplier in range(suppliers):
                now.floors_due += not self.closed_groups[row, supplier]
                if debts[supplier]:
                    now.floors_missed += 1
                    self.closed_groups[row, supplier] = True
            now.suppliers_left = (now.floors_due - now.floors_missed) / suppliers
            self.suppliers_left[row, 0] = now.suppliers_left
            now.finished += 1
            now.visits = 0
        step.cost = now.floors_missed / suppliers * (self.length - now.elapsed + self.period * self.horizon)
        step.fairness = -step.cost


def _floors_missed(run: Outcome) -> float:
    return float(run.recorded["floors_missed"].sum() / max(run.recorded["floors_due"].sum(), 1))


class Floors(Task):
    period: Annotated[int, Between(1, 10_000)] | None = None
    floor: Annotated[float, Between(0, 1)] = 0.6
    traffic: float | Literal["steady"] = 0.3
    visits: Annotated[int, Between(1, 100_000)] | None = None
    mechanics = (Promises,)
    slot_per_group = True
    training_steps = 1_000_000
    reference_agent = "hedged"
    own_metrics: ClassVar = {
        "suppliers_left": Metric(
            "Suppliers left",
            +1,
            "The share of the suppliers that are still there at an episode's end.",
            lambda run: float(run.recorded["suppliers_left"][run.steps["done"]].mean()),
        ),
        "floors_missed": Metric(
            "Floors missed", -1, "The share of the floors that fell due and were missed.", _floors_missed
        ),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.traffic != "steady":
            check_number('Unless it is "steady", traffic', self.traffic, 0, 2)

    @property
    def period_visits(self) -> int:
        return self.period or USUAL_PERIOD

    @property
    def episode_visits(self) -> int:
        return self.visits or _PERIODS * self.period_visits

    @property
    def spread(self) -> float:
        return 0.0 if self.traffic == "steady" else float(self.traffic)

    def floors(self, visible: Visible) -> np.ndarray:
        """(l,) the showings that each supplier is promised in a period."""
        shares = self.floor * visible.targets * self.period_visits * visible.play.horizon
        return np.maximum(shares.round(9).astype(np.int64), 1)

    def schedule(self) -> ShuffledCycle:
        return ShuffledCycle(self.episode_visits, test_episodes=128, validation_episodes=64)

    def fairness_metric(self, groups: int, horizon: int) -> str:
        return "suppliers_left"

    def progress(self, steps: "pd.DataFrame") -> "pd.DataFrame":
        """By period, while half of the episodes last. One that has ended keeps the suppliers that it had."""
        left = steps.groupby(["period", "episode"])["suppliers_left"].last().unstack()
        periods = steps.groupby("period")
        curves = left.ffill().mean(axis=1).to_frame("suppliers_left")
        curves["floors_missed"] = periods["floors_missed"].sum() / periods["floors_due"].sum().clip(lower=1)
        curves["precision"] = periods["hit"].mean()
        return curves[left.notna().mean(axis=1) >= 0.5].reset_index()

    def settled_in(self, visible: Visible) -> tuple[Self, PlaySettings]:
        suppliers, horizon = len(visible.targets), visible.play.horizon
        period = self.period or max(USUAL_PERIOD, visits_to_reach(suppliers, horizon))
        task = replace(self, period=period, visits=self.visits or _PERIODS * period)
        floors = task.floors(visible)
        if floors.sum() > period * horizon:
            raise InputError(
                f"The floors of {suppliers:,} suppliers add up to {floors.sum():,} showings, but a period of "
                f"{period:,} visits has {period * horizon:,}. Raise period=, or lower floor=."
            )
        most = period * np.bincount(visible.groups)  # A visit shows an item once.
        if (floors > most).any():
            supplier = (floors > most).argmax()
            raise InputError(
                f"{visible.group_names[supplier]!r} is promised {floors[supplier]:,} showings, but its items "
                f"can get {most[supplier]:,} in a period of {period:,} visits. Lower floor=, or its weight."
            )
        return task, replace(visible.play, candidates=min(suppliers, _MOST_SLOTS))
