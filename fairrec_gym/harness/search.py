"""A joint search of hyperparameters, with the same effort however many there are."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import SupportsInt

import numpy as np

Grids = Mapping[str, Sequence[float]]

TRIALS = 72
_SCAN_POINTS = 6
_SPREAD_POINTS = 14
# Each later trial is the most promising of so many, drawn around the best few so far.
_PROPOSALS = 200
_MOST_PARENTS = 6
# As shares of a grid: how far proposals stray at first and at last, and how far alike scores reach.
_FIRST_RADIUS = 0.25
_LAST_RADIUS = 0.03
_LENGTH_SCALE = 0.2


def powers_of_two(low: float, high: float, step: float = 0.125) -> list[float]:
    """A grid from `2 ** low` to `2 ** high`."""
    return (2.0 ** np.arange(low, high + step / 2, step)).tolist()


def search(
    score: Callable[[dict[str, float]], float], grids: Grids, start: Mapping[str, float]
) -> dict[str, float]:
    """The setting with the highest score. The same scores always lead to the same trials.

    It tries `start`, scans each grid in turn, and covers them all with a Latin hypercube. The other trials
    are Bayesian optimisation, ever closer to the best. No setting is scored twice.
    """
    rng = np.random.default_rng(0)
    sizes = np.array([len(grid) for grid in grids.values()])
    scores: dict[tuple[int, ...], float] = {}  # by the place in each grid

    def setting(places: Sequence[int]) -> dict[str, float]:
        return dict(start) | {name: grids[name][place] for name, place in zip(grids, places, strict=True)}

    def attempt(places: Iterable[SupportsInt]) -> None:
        if (key := tuple(map(int, places))) not in scores and len(scores) < TRIALS:
            scores[key] = score(setting(key))

    def best() -> tuple[int, ...]:
        return max(scores, key=scores.__getitem__)

    attempt([np.abs(np.subtract(grid, start[name])).argmin() for name, grid in grids.items()])
    for axis, size in enumerate(sizes):
        for place in np.linspace(0, size - 1, _SCAN_POINTS):
            attempt((*best()[:axis], place, *best()[axis + 1 :]))
    strata = np.column_stack([rng.permutation(_SPREAD_POINTS) for _ in grids])
    for places in (strata + 0.5) / _SPREAD_POINTS * sizes:
        attempt(places)
    for radius in np.geomspace(_FIRST_RADIUS, _LAST_RADIUS, TRIALS - len(scores)):
        tried = np.array(list(scores))
        ranks = np.unique(list(scores.values()), return_inverse=True)[1]
        boldness = radius / _FIRST_RADIUS
        parents = np.argsort(-ranks, kind="stable")[: round(boldness * _MOST_PARENTS)]
        moves = rng.random((_PROPOSALS, len(sizes))) < 0.5
        steps = np.maximum(radius * sizes, 0.6) * rng.standard_normal(moves.shape)
        proposals = np.rint(tried[rng.choice(parents, _PROPOSALS)] + moves * steps).clip(0, sizes - 1)
        # The two values of a switch are taken to be as alike as near neighbours.
        scales = _LENGTH_SCALE * np.maximum(sizes, 5)
        mean, spread = _gaussian_process(tried / scales, ranks, proposals / scales)
        attempt(proposals[(mean + 2 * boldness * spread).argmax()])
    return setting(best())


def _gaussian_process(
    points: np.ndarray, values: np.ndarray, others: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and deviation at `others` (m, d) of the standardised `values` at `points` (n, d)."""

    def matern(rows: np.ndarray) -> np.ndarray:
        distances = np.linalg.norm(rows[:, None] - points, axis=2)
        return (1 + distances) * np.exp(-distances)

    covariances = matern(others)
    weights = covariances @ np.linalg.inv(matern(points) + 0.01 * np.eye(len(points)))
    mean = weights @ (values - values.mean()) / (values.std() or 1)
    return mean, np.sqrt(np.maximum(1 - (weights * covariances).sum(1), 0))
