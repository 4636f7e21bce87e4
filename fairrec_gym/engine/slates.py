"""Slates: the best n of some scores, a slate's totals, and the shape in which users get single items."""

import numpy as np

from fairrec_gym.compiled import jit, kernel
from fairrec_gym.engine.state import STEP
from fairrec_gym.ranking.lists import best_columns

# The fields that have a value for each position. In a slate's totals they mean nothing.
BY_POSITION = ("item", "group", "rating", "hit", "logged", "examined")
_SLOT_BITS = 16
_LAST = 1 << 62


def squeezed(by_position: np.ndarray) -> np.ndarray:
    """Without the last axis, that of a slate's positions, where a step shows a single item."""
    return by_position[..., 0] if by_position.shape[-1] == 1 else by_position


def totals(steps: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(rows,) STEP from (rows, n)."""
    if len(shares) == 1:
        return steps[:, 0]
    slates = np.empty(len(steps), STEP)
    _add_up(steps, shares, slates)
    return slates


@kernel(cache=True)
def _add_up(steps: np.ndarray, shares: np.ndarray, slates: np.ndarray) -> None:
    for row in range(len(slates)):
        slates[row] = steps[row, -1]
        slate = slates[row]
        looks = 0
        slate.relevance = slate.conversion = slate.fairness = slate.cost = slate.reward = slate.scored = 0.0
        for place in range(len(shares)):
            step = steps[row, place]
            looks += step.examined
            slate.allowed |= step.allowed
            slate.relevance += step.relevance
            slate.conversion += step.conversion * step.examined
            slate.fairness += step.fairness * shares[place]
            slate.cost += step.cost
            slate.reward += step.reward
            slate.scored += step.scored
        slate.relevance /= max(looks, 1)
        slate.conversion /= max(looks, 1)


def best_items(scores: np.ndarray, n: int) -> np.ndarray:
    """(rows, n) the best of (rows, items) float32, in order. A row with too few above -inf ends in zeros."""
    if n == 1:
        return scores.argmax(1, keepdims=True)
    return np.maximum(best_columns(scores, n)[0], 0, dtype=np.int64)


def best_slots(scores: np.ndarray, candidates: np.ndarray, n: int) -> np.ndarray:
    """The same of (rows, C), but no two of one item: a user with few items has some in several slots."""
    if n == 1:
        return scores.argmax(1, keepdims=True)
    keys = _sort_keys((scores + np.float32(0)).view(np.int32), candidates)  # Adding 0 turns -0 into 0.
    keys.sort()
    return keys[:, :n] & (1 << _SLOT_BITS) - 1


@jit(cache=True)
def _sort_keys(score_bits: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Integers that sort by falling score and then by slot, with all but the best of an item's slots last.

    NumPy sorts integers several times as fast as it finds the order of floats.
    """
    keys, best_slot = np.empty(candidates.shape, np.int64), np.full(candidates.max() + 1, -1, np.int16)
    for row in range(len(keys)):
        own, items = keys[row], candidates[row]
        for slot in range(len(items)):
            bits, other = score_bits[row, slot], best_slot[items[slot]]
            own[slot] = -(bits ^ (bits >> 31 & 0x7FFFFFFF)) << _SLOT_BITS | slot
            best_slot[items[slot]] = slot
            if other >= 0:
                best, worse = (slot, other) if own[slot] < own[other] else (other, slot)
                best_slot[items[slot]] = best
                own[worse] += _LAST
        for item in items:
            best_slot[item] = -1
    return keys
