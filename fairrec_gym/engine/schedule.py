"""Who comes next in an episode, and that training, validation and test episodes are alike in length."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from fairrec_gym import InputError, fixed_uniform
from fairrec_gym.compiled import inlined
from fairrec_gym.engine.availability import contains
from fairrec_gym.world.sampling import Splits

Episodes = Sequence[np.ndarray]  # the user of each visit, for each episode

FEWEST_VISITS = 20  # that share a ledger
MOST_VISITS = 1000
_STEPS_PER_GROUP = 4
_ALIKE = 0.75  # An episode is like a training episode if it has this share of its visits.
_ROUNDING = 10  # Dealing a split evenly into short episodes may also cost each of them up to this many.


def visits_to_reach(groups: int, visit_items: int) -> int:
    """The length of an episode whose ledger is long enough to reach every group a few times."""
    needed = math.ceil(_STEPS_PER_GROUP * groups / visit_items)
    return min(max(FEWEST_VISITS, needed), MOST_VISITS)


@dataclass(frozen=True)
class Schedule:
    """Each of an episode's `visits` is another user's, and a test plays every user once."""

    visits: int
    validation_episodes: int | None = field(default=None, kw_only=True)  # the most that validation plays

    def length(self, users: int) -> int:
        """The visits in a training episode, if there are so many users to draw from."""
        return min(self.visits, users)

    def episodes(self, users: np.ndarray) -> Episodes:
        """The fixed episodes in which these users are scored."""
        return np.array_split(users, math.ceil(len(users) / self.visits))


@dataclass(frozen=True)
class ShuffledCycle(Schedule):
    """Users come in a random order, and once all have come, again in that order.

    Every episode has all its `visits`, however few the users are. A test plays `test_episodes` of them.
    A user who returns is not offered what they were shown earlier in the episode, unless `repeats` is set.
    """

    test_episodes: int = 32
    repeats: bool = field(default=False, kw_only=True)

    def length(self, users: int) -> int:
        return self.visits

    def episodes(self, users: np.ndarray) -> Episodes:
        rng = np.random.default_rng(0)
        return [np.resize(rng.permutation(users), self.visits) for _ in range(self.test_episodes)]


_PLAN = np.dtype(
    [
        ("visits", np.int64),
        ("first_visit", np.int64),  # the visits before it are played elsewhere
        ("cycle", np.int64),  # the users in the queue, after whom the first comes again
        ("named", np.int64),  # how many of them are given for the next episode; the others are drawn
    ]
)


class Queue(NamedTuple):
    """A schedule as the step reads it."""

    pool: np.ndarray  # the users that episodes draw from
    users: np.ndarray  # (rows, visits)
    plans: np.ndarray  # (rows,) _PLAN
    returns: int  # the most earlier visits of one user, whose items are not offered again
    shown: np.ndarray  # (rows, visits, items of a visit), or of no visits if nobody returns

    @classmethod
    def of(cls, schedule: Schedule, pool: np.ndarray, rows: int, visit_items: int) -> Self:
        visits = schedule.length(len(pool))
        plans = np.zeros(rows, _PLAN)
        plans["visits"] = visits
        plans["cycle"] = min(visits, len(pool))
        returns = 0 if getattr(schedule, "repeats", False) else (visits - 1) // len(pool)
        shown = np.zeros((rows, visits if returns else 0, visit_items), np.int32)
        return cls(pool, np.zeros((rows, visits), np.int32), plans, returns, shown)

    def put_first(self, row: int, user: int) -> None:
        """The row's next episode starts with this user."""
        self.users[row, 0] = user
        self.plans["named"][row] = 1

    def deal(self, episodes: Episodes, earlier_visits: int) -> None:
        """The next episode of row i has `earlier_visits` that it does not play, and then `episodes[i]`."""
        for row, users in enumerate(episodes):
            self.users[row, : len(users)] = users
            self.plans[row] = earlier_visits + len(users), earlier_visits, len(users), len(users)


@inlined()
def plan_episode(queue: Queue, row: int, cursor: np.record) -> None:
    plan = queue.plans[row]
    cursor.visits = plan.visits
    cursor.visit = plan.first_visit
    draw_distinct(queue.users[row], plan.named, plan.cycle, queue.pool, cursor.key, cursor.episodes)
    plan.named = 0


@inlined()
def user_of(queue: Queue, row: int, visit: int) -> int:
    plan = queue.plans[row]
    return np.int64(queue.users[row, (visit - plan.first_visit) % plan.cycle])  # type: ignore[return-value]


@inlined()
def recall_visits(queue: Queue, row: int, cursor: np.record, used: np.ndarray) -> None:
    """Writes the items of this user's earlier visits into `used`. They lie a cycle of all users apart."""
    visit_items = queue.shown.shape[2]
    for turn in range(queue.returns):
        visit = cursor.visit - (turn + 1) * len(queue.pool)
        if visit >= queue.plans[row].first_visit and user_of(queue, row, visit) == cursor.user:
            for place in range(visit_items):
                used[turn * visit_items + place] = queue.shown[row, visit % queue.shown.shape[1], place]


@inlined()
def draw_distinct(slots: np.ndarray, first: int, end: int, pool: np.ndarray, key: int, label: int) -> None:
    """Fills `slots[first:end]` from `pool`, so that no two slots are alike."""
    draws = 0
    while first < end:
        drawn = np.int64(pool[int(fixed_uniform(key, label, np.int64(draws)) * len(pool))])
        draws += 1
        if not contains(slots[:first], drawn):
            slots[first] = drawn
            first += 1


def alike_visits(schedule: Schedule, splits: Splits) -> int:
    """The schedule's visits, or if some split's episodes would be much shorter, the most that suit all."""
    users_return = schedule.length(1) == schedule.visits
    if users_return or _are_alike(schedule.visits, splits):
        return schedule.visits
    most = min(schedule.visits, *map(len, splits.values()))
    return next(fewer for fewer in range(most, 0, -1) if _are_alike(fewer, splits))


def check_alike(schedule: Schedule, splits: Splits) -> None:
    visits = schedule.visits
    if (alike := alike_visits(schedule, splits)) != visits:
        train = min(visits, len(splits["train"]))
        validation, test = (round(_dealt(visits, splits[name])) for name in ("validation", "test"))
        raise InputError(
            f"With visits={visits}, an episode has {train} users in training, {validation} in validation and "
            f"{test} in the test. Use visits={alike}, which gives them like lengths."
        )


def _are_alike(visits: int, splits: Splits) -> bool:
    shortest = min(_ALIKE * visits, visits - _ROUNDING)
    return all(len(own) >= _ALIKE * visits and _dealt(visits, own) >= shortest for own in splits.values())


def _dealt(visits: int, users: np.ndarray) -> float:
    """The mean length of the episodes that these users are dealt into."""
    return len(users) / math.ceil(len(users) / visits)
