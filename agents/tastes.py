"""A Bayesian factor model of ratings, and what it believes about the users in front of it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from fairrec_gym.compiled import jit
from fairrec_gym.data.ratings import Ratings
from fairrec_gym.engine.shortlists import Shortlist
from fairrec_gym.models.factorization import Chain

FACTORS = 16
_compiled = jit(cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")


@dataclass(frozen=True)
class FactorModel:
    """Relevance is `mean + w . items[i]` plus noise, and a user's w is normal around their `centres` row."""

    items: np.ndarray  # (items, f)
    centres: np.ndarray  # (users, f)
    precision: np.ndarray  # (f, f)
    mean: np.ndarray
    variance: np.ndarray

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def beliefs(self, users: np.ndarray, relevance: csr_array) -> tuple[np.ndarray, np.ndarray]:
        """The means (n, f) and covariances (n, f, f) of w, given these users' (n, items) ratings."""
        centres = self.centres[np.minimum(users, len(self.centres) - 1)]
        if (is_new := users >= len(self.centres)).any():
            centres[is_new] = self.centres.mean(0)
        starts, rated = relevance.indptr.astype(np.int64), relevance.indices.astype(np.int64)
        surprises = relevance.data - self.mean
        pulls = centres @ self.precision.T
        return _posteriors(starts, rated, surprises, self.items, pulls, self.precision, float(self.variance))

    def predict(self, means: np.ndarray, shortlist: Shortlist | None = None) -> np.ndarray:
        """(n, items) expected relevance, or (n, K) for a shortlist."""
        tastes = means.astype(np.float32)
        if shortlist is None or shortlist.is_whole:
            products = tastes @ self._compact_items.T
        else:
            products = _listed_products(tastes, self._compact_items, shortlist.items)
        products += np.float32(self.mean)
        return products

    @cached_property
    def average_item(self) -> np.ndarray:
        return self.items.mean(0)

    @cached_property
    def _compact_items(self) -> np.ndarray:
        return self.items.astype(np.float32)


class FactorLearner:
    """A Bayesian matrix factorisation of the visible ratings and of all feedback so far."""

    def __init__(self, visible: Ratings, rng: np.random.Generator) -> None:
        self._chain = Chain(visible, FACTORS, rng)
        self._ratings = visible
        self._fresh: list[tuple[np.ndarray, ...]] = []
        self.trials = visible.item_counts.astype(np.float32)

    def add(self, users: np.ndarray, items: np.ndarray, relevance: np.ndarray) -> None:
        scale = self._ratings.scale
        self._fresh.append((users, items, scale.low + (relevance + 1) / 2 * (scale.high - scale.low)))
        np.add.at(self.trials, items, np.float32(1))

    def sample(self, sweeps: int, earlier: FactorModel | None = None) -> FactorModel:
        """The mean of `sweeps` further samples, or halfway from there to an `earlier` model."""
        chain = self._chain
        if self._fresh:
            old = self._ratings
            columns = zip((old.user_rows, old.item_rows, old.values), *self._fresh, strict=True)
            users, items, values = (np.concatenate(parts).astype(parts[0].dtype) for parts in columns)
            self._ratings = replace(old, user_rows=users, item_rows=items, values=values).sorted()
            self._fresh = []
            chain.condition_on(self._ratings)
        sums: list[np.ndarray] = [np.zeros(())] * 5
        for _ in range(sweeps):
            chain.sweep()
            variance = chain.spread**2 * chain.variance
            draw: tuple = chain.spread * chain.items, *chain.user_prior, chain.mean, variance
            sums = [total + part / sweeps for total, part in zip(sums, draw, strict=True)]
        if earlier:
            sums = [(was + now) / 2 for was, now in zip(earlier.arrays().values(), sums, strict=True)]
        return FactorModel(*map(np.asarray, sums))


@_compiled
def _posteriors(
    starts: np.ndarray,
    rated: np.ndarray,
    surprises: np.ndarray,
    items: np.ndarray,
    pulls: np.ndarray,
    precision: np.ndarray,
    variance: float,
) -> tuple[np.ndarray, np.ndarray]:
    means = np.empty((len(pulls), FACTORS))
    covariances = np.empty((len(pulls), FACTORS, FACTORS))
    for row in range(len(pulls)):
        first = starts[row]
        vectors = np.empty((starts[row + 1] - first, FACTORS))
        pull = pulls[row].copy()
        for n in range(len(vectors)):
            for j in range(FACTORS):
                vectors[n, j] = items[rated[first + n], j]
                pull[j] += vectors[n, j] * (surprises[first + n] / variance)
        covariances[row] = np.linalg.inv(precision + vectors.T @ vectors / variance)
        means[row] = covariances[row] @ pull
    return means, covariances


@_compiled
def kalman_steps(
    means: np.ndarray,
    covariances: np.ndarray,
    rows: np.ndarray,
    vectors: np.ndarray,
    surprises: np.ndarray,
    variance: float,
) -> None:
    """Updates the beliefs in `rows`, each by one item's vector and its relevance less the model's mean."""
    spread = np.empty(FACTORS)
    for n, row in enumerate(rows):
        error = surprises[n]
        total = variance
        for i in range(FACTORS):
            product = 0.0
            for j in range(FACTORS):
                product += covariances[row, i, j] * vectors[n, j]
            spread[i] = product
            total += product * vectors[n, i]
            error -= means[row, i] * vectors[n, i]
        for i in range(FACTORS):
            gain = spread[i] / total
            means[row, i] += gain * error
            for j in range(FACTORS):
                covariances[row, i, j] -= gain * spread[j]


@_compiled
def _listed_products(tastes: np.ndarray, vectors: np.ndarray, items: np.ndarray) -> np.ndarray:
    products = np.empty(items.shape, np.float32)
    for row in range(len(items)):
        for slot in range(items.shape[1]):
            item = np.uint32(items[row, slot])
            total = np.float32(0)
            for j in range(FACTORS):
                total += tastes[row, j] * vectors[item, j]
            products[row, slot] = total
    return products
