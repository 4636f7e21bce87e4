"""The tables that a step reads and writes, one row for each episode in play."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from fairrec_gym.engine.availability import Availability
from fairrec_gym.engine.schedule import Queue

# Stands for "no item" or "no group" in an array of integers.
EMPTY = -1

CURSOR = np.dtype(
    [
        ("key", np.int64),  # with `episodes`, fixes the row's random draws
        ("episodes", np.int64),
        ("serial", np.int64),  # counts the row's visits, and is never reset
        ("user", np.int64),
        ("visit", np.int64),
        ("visits", np.int64),
        ("step", np.int64),  # within the visit
        ("elapsed", np.int64),  # within the episode
        ("hits", np.int64),
        ("looks", np.int64),  # the episode's positions that were looked at
        ("last_item", np.int64),
        ("last_relevance", np.float64),
        ("done", np.bool_),
    ],
    align=True,
)

# One position of a row's step. A mechanic's hooks get it as `step`. The first eleven fields are those of
# `info`, in order. A slate's `cost`, `reward` and `scored` are the sums of its positions'.
STEP = np.dtype(
    [
        ("user", np.int64),
        ("item", np.int64),
        ("group", np.int64),  # EMPTY for an item that was not allowed
        ("rating", np.float64),
        ("hit", np.bool_),
        ("logged", np.bool_),
        ("relevance", np.float64),
        ("fairness", np.float64),
        ("cost", np.float64),
        ("precision", np.float64),  # this and `propfair` are set at an episode's last position
        ("propfair", np.float64),
        ("reward", np.float64),
        ("done", np.bool_),
        ("played", np.bool_),  # False for a row whose episode was already over
        ("allowed", np.bool_),
        ("group_closed", np.bool_),
        ("leaves", np.bool_),  # a mechanic sets it to end the visit
        ("examined", np.bool_),  # the user looked at it
        ("place", np.int16),  # the slate's positions before this one
        ("position", np.int32),  # the visit's steps before this one
        ("eta", np.float32),
        ("weight", np.float64),  # of fairness in the reward that is paid
        ("conversion", np.float64),
        ("scored", np.float64),  # the adaptive reward with eta, whichever reward is paid
    ],
    align=True,
)


class Step(Protocol):
    """A record of `STEP` in compiled code, where its fields are attributes."""

    def __getattr__(self, field: str) -> Any: ...
    def __setattr__(self, field: str, value: float) -> None: ...


class State(NamedTuple):
    cursors: np.ndarray  # (rows,) CURSOR
    history: np.ndarray  # (rows, N) liked items, oldest first, EMPTY in front
    used: np.ndarray  # (rows, any) the starting history, the user's earlier visits, then this visit's items
    ratings: np.ndarray  # (rows, horizon, n) the visit's ratings so far, NaN elsewhere
    shown_counts: np.ndarray  # (rows, l) the episode's ledger, to which a step adds 1 in all
    hit_counts: np.ndarray  # (rows, l)


class Likes(NamedTuple):
    """Each user's liked visible items, from which a visit's starting history is drawn."""

    user_starts: np.ndarray
    items: np.ndarray
    is_fixed: bool  # each user always starts from the same history, which `key` draws
    key: int


class Setup(NamedTuple):
    """What a step reads beside the state."""

    queue: Queue
    likes: Likes
    availability: Availability
    all_offered: bool  # no action can name an item that is not on offer
    diversity: np.ndarray
    groups: np.ndarray
    targets: np.ndarray
    shares: np.ndarray  # (n,) each position's share of the exposure
    low: float
    high: float
    lowest_hit: float
    weights: tuple[float, ...]  # the reward's, in the order of `Weights`
    weighs_by_eta: bool
    fairness_weight: float  # in place of eta
    pays_cost: bool  # minus the cost stands in for the task's fairness term
    reward_scale: float
    reward_offset: float
