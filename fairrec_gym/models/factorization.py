"""The solvers of matrix factorisation, which encoders, simulators and agents share.

`solve_rows` is a half-sweep: every user's vector given the items', or the other way round. `Chain` repeats it
as a Gibbs sampler for Bayesian probabilistic matrix factorisation (Salakhutdinov and Mnih 2008).
"""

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
_PRIOR_ROWS = 2.0  # the weight of the hyperprior's zero mean
# Peers are items, or users, with about as many ratings. What the log says of them stands in for a rare one.
_FEWEST_RATINGS = 200  # in a band, whose hit rate then has a standard error under 4 points
_GROWTH = 1.25  # of the ratings up to a band's end, from one band to the next


class Side(NamedTuple):
    """Row r has `targets[starts[r]:starts[r + 1]]` against those `columns` of the other side."""

    starts: np.ndarray
    columns: np.ndarray
    targets: np.ndarray


def sides(ratings: Ratings, targets: np.ndarray) -> tuple[Side, Side]:
    """The ratings by user and by item."""
    by_item = np.argsort(ratings.item_rows, kind="stable")
    item_starts = np.concatenate([[0], np.cumsum(ratings.item_counts)])
    by_user = Side(np.array(ratings.user_starts), np.array(ratings.item_rows), targets)
    return by_user, Side(item_starts, ratings.user_rows[by_item], targets[by_item])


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
        _solve(chunk, side, other, prior, strengths, pull, noise, vectors, squares)

    if len(noise) == 1:  # Starting threads would take longer.
        solve(0)
        return vectors, float(squares[0])
    with _BLAS.limit(limits=1), ThreadPoolExecutor(min(os.cpu_count() or 1, _CHUNKS)) as pool:
        list(pool.map(solve, range(_CHUNKS)))
    return vectors, float(squares.sum())


@jit(cache=True, nogil=True)
def _solve(
    chunk: int,
    side: Side,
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
        first, count = side.starts[row], side.starts[row + 1] - side.starts[row]
        x, y = np.empty((count, k)), side.targets[first : first + count]
        for n in range(count):
            source = other[side.columns[first + n]]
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


class Chain:
    """Relevance is `mean + spread * (users[u] . items[i] + noise)`, and the noise has this `variance`.

    In units of the ratings' own spread, one hyperprior suits stars and clicks alike. A row's prior follows
    its peers' ratings or, unless `by_peers`, a parabola in its count, which can turn up among the rarest.
    """

    def __init__(
        self, ratings: Ratings, factors: int, rng: np.random.Generator, by_peers: bool = True
    ) -> None:
        relevance = precise_relevance(ratings)
        self.mean, self.spread = float(relevance.mean()), max(float(relevance.std()), 0.01)
        self.users = 0.1 * rng.standard_normal((len(ratings.users), factors))
        self.items = 0.1 * rng.standard_normal((len(ratings.items), factors))
        self.variance, self._rng = 0.5, rng
        self.condition_on(ratings)
        traits = _peer_traits if by_peers else _parabola
        self._user_traits = traits(self._by_user)
        self._item_traits = traits(self._by_item)

    def condition_on(self, ratings: Ratings) -> None:
        """Later sweeps explain these ratings, of the same users and items."""
        targets = (precise_relevance(ratings) - self.mean) / self.spread
        self._by_user, self._by_item = sides(ratings, targets)

    def sweep(self) -> None:
        self.user_prior = _draw_prior(self.users, self._user_traits, self._rng)
        self.users, _ = self._draw_rows(self._by_user, self.items, *self.user_prior)
        item_prior = _draw_prior(self.items, self._item_traits, self._rng)
        self.items, squares = self._draw_rows(self._by_item, self.users, *item_prior)
        self.variance = (1 + squares) / self._rng.chisquare(2 + len(self._by_item.targets))

    def _draw_rows(
        self, side: Side, other: np.ndarray, centres: np.ndarray, precision: np.ndarray
    ) -> tuple[np.ndarray, float]:
        noise = np.sqrt(self.variance) * self._rng.standard_normal(centres.shape)
        strengths, pull = np.full(len(centres), self.variance), self.variance * centres @ precision
        return solve_rows(side, other, precision, strengths, pull, noise)


def peer_bands(counts: np.ndarray) -> np.ndarray:
    """(n,) bands by count of ratings, the rarest first. Equal counts share one, and none lacks ratings."""
    values, places, sizes = np.unique(counts, return_inverse=True, return_counts=True)
    totals = np.cumsum(values * sizes)
    is_first = np.zeros(len(values), bool)
    banded = 0
    for place, total in enumerate(totals):
        if _GROWTH * banded + _FEWEST_RATINGS <= total <= totals[-1] - _FEWEST_RATINGS:
            is_first[place + 1] = True
            banded = total
    return np.cumsum(is_first)[places]


def peer_offsets(ratings: Ratings, latents: np.ndarray) -> np.ndarray:
    """(items,) what to add to these latent ratings, for each band of peers to have its logged hit rate.

    Noise of one size for all would give hits even to items that nobody likes.
    """

    def hit_threshold(among: np.ndarray | slice) -> float:
        return float(np.quantile(latents[among], 1 - liked[among].mean()))

    liked = ratings.liked
    bands = peer_bands(ratings.item_counts)
    of_ratings = bands[ratings.item_rows]
    thresholds = np.array([hit_threshold(of_ratings == band) for band in range(bands.max() + 1)])
    return (hit_threshold(slice(None)) - thresholds)[bands].astype(np.float32)


def _peer_traits(side: Side) -> np.ndarray:
    """(n, 3) the peers' mean target, the share of ratings in their band or below, and a 1.

    Rarely rated items are mostly less liked. Under one prior mean for all, they would come out too good.
    """
    counts = np.diff(side.starts)
    bands = peer_bands(counts)
    sizes = np.bincount(bands, counts)
    means = np.bincount(bands.repeat(counts), side.targets) / sizes
    traits = np.column_stack([means, sizes.cumsum() / sizes.sum()])[bands]
    return np.column_stack([traits - traits.mean(0), np.ones(len(counts))])


def _parabola(side: Side) -> np.ndarray:
    activity = np.log1p(np.diff(side.starts))
    return np.vander(activity - activity.mean(), 3)


def _draw_prior(
    rows: np.ndarray, traits: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Means (n, k), linear in `traits` (n, t), and a precision (k, k), from their Normal-Wishart posterior.

    Every draw goes through a Cholesky factor, which unlike an SVD moves little when its input does.
    """
    n, k = rows.shape
    weight = traits.T @ traits + _PRIOR_ROWS * np.eye(traits.shape[1])
    slopes = np.linalg.solve(weight, traits.T @ rows)
    scatter = rows.T @ rows - slopes.T @ weight @ slopes
    bartlett = np.tril(rng.standard_normal((k, k)), -1)
    np.fill_diagonal(bartlett, np.sqrt(rng.chisquare(n + k - np.arange(k))))
    root = np.linalg.cholesky(np.linalg.inv(np.eye(k) + scatter)) @ bartlett
    across_traits = np.linalg.solve(np.linalg.cholesky(weight).T, rng.standard_normal(slopes.shape))
    return traits @ (slopes + across_traits @ np.linalg.inv(root)), root @ root.T
