"""One half-sweep of a matrix factorisation: every user's vector given the items', or the other way round."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import scipy.linalg  # noqa: F401  (loads the BLAS that numba calls, so that its threads can be limited)
from threadpoolctl import ThreadpoolController

from fairrec_gym.compiled import jit
from fairrec_gym.data.ratings import Ratings

_BLAS = ThreadpoolController()
_CHUNKS = 16


class Side(NamedTuple):
    """Row r has `targets[starts[r]:starts[r + 1]]` against those `columns` of the other side."""

    starts: np.ndarray
    columns: np.ndarray
    targets: np.ndarray


def sides(ratings: Ratings, targets: np.ndarray) -> tuple[Side, Side]:
    """The ratings by user and by item."""
    by_item = np.argsort(ratings.item_rows, kind="stable")
    item_starts = np.concatenate([[0], np.cumsum(ratings.item_counts)])
    return (
        Side(np.array(ratings.user_starts), np.array(ratings.item_rows), targets),
        Side(item_starts, ratings.user_rows[by_item], targets[by_item]),
    )


def precise_relevance(ratings: Ratings) -> np.ndarray:
    """`ratings.relevance`, worked out in float64."""
    return ratings.scale.relevance(ratings.values.astype(np.float64))


def ridge_regression(side: Side, other: np.ndarray, ridges: np.ndarray) -> np.ndarray:
    """(rows, k) from the other side's vectors (columns, k), and each row's ridge (rows,)."""
    zeros = np.zeros((len(ridges), other.shape[1]))
    return solve_rows(side, other, np.eye(other.shape[1]), ridges, zeros, zeros)[0]


def solve_rows(
    side: Side,
    other: np.ndarray,
    prior: np.ndarray,
    strengths: np.ndarray,
    pull: np.ndarray,
    noise: np.ndarray,
) -> tuple[np.ndarray, float]:
    """Each row's `A^-1 (X'y + pull) + L^-T noise`, with `A = X'X + strength * prior = L L'`.

    other (columns, k), prior (k, k), strengths (rows,), pull and noise (rows, k). No noise gives ridge
    regression, and normal noise a draw from the posterior. Also returns the sum of squared residuals.
    The noise is drawn beforehand, so the result does not depend on the number of threads.
    """
    vectors, squares = np.empty_like(noise), np.empty(len(noise))

    def solve(chunk: int) -> None:
        _solve(chunk, *side, other, prior, strengths, pull, noise, vectors, squares)

    if len(noise) == 1:  # Starting threads would take longer.
        solve(0)
        return vectors, float(squares[0])
    with _BLAS.limit(limits=1), ThreadPoolExecutor(min(os.cpu_count() or 1, _CHUNKS)) as pool:
        list(pool.map(solve, range(_CHUNKS)))
    return vectors, float(squares.sum())


@jit(cache=True, nogil=True)
def _solve(
    chunk: int,
    starts: np.ndarray,
    columns: np.ndarray,
    targets: np.ndarray,
    other: np.ndarray,
    prior: np.ndarray,
    strengths: np.ndarray,
    pull: np.ndarray,
    noise: np.ndarray,
    vectors: np.ndarray,
    squares: np.ndarray,
) -> None:
    k = len(prior)
    for row in range(chunk, len(vectors), _CHUNKS):
        first, count = starts[row], starts[row + 1] - starts[row]
        x, y = np.empty((count, k)), targets[first : first + count]
        for n in range(count):
            source = other[columns[first + n]]
            for j in range(k):
                x[n, j] = source[j]
        lower = np.linalg.cholesky(x.T @ x + strengths[row] * prior)
        solved = y @ x + pull[row]
        for j in range(k):
            for m in range(j + 1, k):
                solved[m] -= lower[m, j] * (solved[j] / lower[j, j])
            solved[j] /= lower[j, j]
        solved += noise[row]
        for j in range(k - 1, -1, -1):
            for m in range(j + 1, k):
                solved[j] -= lower[m, j] * solved[m]
            solved[j] /= lower[j, j]
        vectors[row] = solved
        squares[row] = ((x @ solved - y) ** 2).sum()
