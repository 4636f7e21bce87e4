"""Bayesian probabilistic matrix factorisation by Gibbs sampling (Salakhutdinov and Mnih 2008)."""

from dataclasses import dataclass

import numpy as np

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.encoders.row_solver import Side, sides, solve_rows
from fairrec_gym.progress import progress_bar

FACTORS = 16
SWEEPS, KEPT = 40, 20
_PRIOR_ROWS = 2.0  # the weight of the hyperprior's zero mean, in rows


@dataclass(frozen=True)
class Posterior:
    """Sample s predicts the relevance `mean + users[u, s] . items[i, s]`, give or take `noise`."""

    users: np.ndarray  # (users, samples, factors) float32
    items: np.ndarray  # (items, samples, factors) float32
    mean: float
    noise: float


def fit(ratings: Ratings, rng: np.random.Generator) -> Posterior:
    relevance = ratings.scale.relevance(ratings.values.astype(np.float64))
    mean, spread = float(relevance.mean()), max(float(relevance.std()), 0.01)
    # In units of the ratings' own spread, one hyperprior suits stars and clicks alike.
    by_user, by_item = sides(ratings, (relevance - mean) / spread)
    users, items = (0.1 * rng.standard_normal((len(ids), FACTORS)) for ids in (ratings.users, ratings.items))
    kept_users, kept_items = (np.empty((len(rows), KEPT, FACTORS), np.float32) for rows in (users, items))
    variance = 0.5
    with progress_bar(SWEEPS, "Fitting the simulator", "sweep") as bar:
        for sweep in range(SWEEPS):
            users, _ = _draw_rows(by_user, users, items, variance, rng)
            items, squares = _draw_rows(by_item, items, users, variance, rng)
            variance = (1 + squares) / rng.chisquare(2 + len(ratings))
            if sweep >= SWEEPS - KEPT:
                kept_users[:, sweep - SWEEPS], kept_items[:, sweep - SWEEPS] = spread * users, items
            bar.update()
    return Posterior(kept_users, kept_items, mean, spread * float(np.sqrt(variance)))


def _draw_rows(
    side: Side, rows: np.ndarray, other: np.ndarray, variance: float, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    # Rarely rated items are also less liked. Under one prior mean for all they would come out too good.
    activity = np.log1p(np.diff(side.starts))
    traits = np.vander(activity - activity.mean(), 3)
    centres, precision = _draw_prior(rows, traits, rng)
    noise = np.sqrt(variance) * rng.standard_normal(rows.shape)
    return solve_rows(
        side, other, precision, np.full(len(rows), variance), variance * centres @ precision, noise
    )


def _draw_prior(
    rows: np.ndarray, traits: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Prior means (n, k), linear in `traits` (n, t), and a precision (k, k), from their Normal-Wishart posterior.

    Every draw goes through a Cholesky factor, which unlike an SVD moves little when its input does.
    """
    n, k = rows.shape
    weight = traits.T @ traits + _PRIOR_ROWS * np.eye(traits.shape[1])
    slopes = np.linalg.solve(weight, traits.T @ rows)
    scatter = rows.T @ rows - slopes.T @ weight @ slopes
    bartlett = np.tril(rng.standard_normal((k, k)), -1) + np.diag(
        np.sqrt(rng.chisquare(n + k - np.arange(k)))
    )
    root = np.linalg.cholesky(np.linalg.inv(np.eye(k) + scatter)) @ bartlett
    across_traits = np.linalg.solve(np.linalg.cholesky(weight).T, rng.standard_normal(slopes.shape))
    return traits @ (slopes + across_traits @ np.linalg.inv(root)), root @ root.T
