"""Keeps training, validation and test episodes alike in length."""

from __future__ import annotations

import math

import numpy as np

from fairrec_gym.engine.schedule import Schedule
from fairrec_gym.errors import InputError
from fairrec_gym.world.split import Splits

# An episode is like a training episode if it has this share of its visits.
_ALIKE = 0.75
# Dealing a split evenly into short episodes may also cost each of them up to this many.
_ROUNDING = 10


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
    return all(
        len(users) >= _ALIKE * visits and _dealt(visits, users) >= shortest for users in splits.values()
    )


def _dealt(visits: int, users: np.ndarray) -> float:
    """The mean length of the episodes that these users are dealt into."""
    return len(users) / math.ceil(len(users) / visits)
