"""A flat observation of candidates: a block of columns for each feature, and then the task's scalars.

The passes over it are compiled, since with hundreds of candidates they are most of a ranking policy's work.
"""

from collections.abc import Sequence

import numpy as np

from fairrec_gym.compiled import jit
from fairrec_gym.engine.observations import ObservationLayout

ITEM = "candidate_item"  # (row + 0.5) / items. It has no order, so no weight multiplies it.
_DEFICIT = "candidate_deficit"
# Observations (rows, width), the first column of each block that is weighted, and that of `ITEM`.
Blocks = tuple[np.ndarray, np.ndarray, int]
_compiled = jit(cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")


def feature_names(layout: ObservationLayout) -> list[str]:
    return [name for name in layout.columns if name.startswith("candidate_")]


def situation(
    observations: np.ndarray, features: Sequence[str], count: int, averaged: Sequence[str]
) -> np.ndarray:
    """(rows, width) -> (rows, k): the task's scalars, the means of some features, and how uneven exposure is.

    The last column is 0 where no deficit is observed.
    """
    starts = count * np.array([features.index(name) for name in averaged], np.int64)
    deficits = count * features.index(_DEFICIT) if _DEFICIT in features else None
    return _situation(observations, count, count * len(features), starts, deficits)


@_compiled
def _situation(
    observations: np.ndarray, count: int, scalars_start: int, starts: np.ndarray, deficits: int | None
) -> np.ndarray:
    scalars = observations.shape[1] - scalars_start
    out = np.zeros((len(observations), scalars + len(starts) + 1), np.float32)
    for row in range(len(out)):
        for column in range(scalars):
            out[row, column] = observations[row, scalars_start + column]
        for column, start in enumerate(starts):
            block = observations[row, start : start + count]
            total = np.float32(0)
            for slot in range(count):
                total += block[slot]
            out[row, scalars + column] = total / count
        if deficits is not None:
            block = observations[row, deficits : deficits + count]
            total = np.float32(0)
            for slot in range(count):
                total += abs(block[slot])
            out[row, -1] = total / count
    return out


@_compiled
def add_scores(blocks: Blocks, weights: np.ndarray, biases: np.ndarray, out: np.ndarray) -> None:
    """Adds to `out` (rows, C) each block times its weight (rows, blocks), or the item's bias."""
    observations, starts, item_start = blocks
    count = out.shape[1]
    for row in range(len(out)):
        scores = out[row]
        for column, start in enumerate(starts):
            block = observations[row, start : start + count]
            weight = weights[row, column]
            if start == item_start:
                for slot in range(count):
                    scores[slot] += biases[_item(block[slot], len(biases))]
            else:
                for slot in range(count):
                    scores[slot] += weight * block[slot]


@_compiled
def add_gradients(blocks: Blocks, weights: np.ndarray, biases: np.ndarray, of_scores: np.ndarray) -> None:
    """The reverse of `add_scores`: adds to `weights` and `biases`, in an order that never varies."""
    observations, starts, item_start = blocks
    count = of_scores.shape[1]
    for row in range(len(of_scores)):
        gradient = of_scores[row]
        for column, start in enumerate(starts):
            block = observations[row, start : start + count]
            if start == item_start:
                for slot in range(count):
                    biases[_item(block[slot], len(biases))] += gradient[slot]
            else:
                total = np.float32(0)
                for slot in range(count):
                    total += gradient[slot] * block[slot]
                weights[row, column] += total


@jit()
def _item(observed: float, items: int) -> int:
    item = np.uint32(np.int32(observed * np.float32(items)))
    if item >= items:
        raise IndexError("candidate_item is outside 0 to 1. Do not normalise these observations.")
    return item  # type: ignore[return-value]
