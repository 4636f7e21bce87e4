"""A Gibbs chain for Bayesian probabilistic matrix factorisation (Salakhutdinov and Mnih 2008)."""

import numpy as np

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.factorization.peers import peer_bands
from fairrec_gym.factorization.row_solver import Side, precise_relevance, sides, solve_rows

_PRIOR_ROWS = 2.0  # the weight of the hyperprior's zero mean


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
        self.users, self.items = (
            0.1 * rng.standard_normal((len(ids), factors)) for ids in (ratings.users, ratings.items)
        )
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
