"""A Bayesian factor model of ratings, and how it follows a user through a visit."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fairrec_gym.compiled import jit
from fairrec_gym.data.ratings import Ratings
from fairrec_gym.engine.observations import Observation, ObservationLayout
from fairrec_gym.engine.shortlists import Shortlist
from fairrec_gym.models.factorization import Chain

FACTORS = 16
_compiled = jit(cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")
# With this factor, a tanh is close to the normal distribution function.
_PROBIT_TO_TANH = 0.8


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


class TasteTracker:
    """A normal belief about the user in each row, from their ratings and then this visit's answers.

    It is the updater of a `LearnedPredictor`, and reads that predictor's model anew at each step.
    """

    def __init__(self, predictor: Any) -> None:
        self._predictor = predictor
        self._users = np.zeros(0, np.int64)
        self._boredom = predictor.boredom
        if self._boredom:
            self._fatigue_at = ObservationLayout(predictor.visible).columns["fatigue"]

    def __call__(self, observation: Observation, shortlist: Shortlist) -> np.ndarray:
        context = shortlist.context
        model = self._predictor.model
        count = len(context.users)
        if len(self._users) != count:
            self._users = np.full(count, -1)
            self._steps = context.step
            self._means = np.zeros((count, FACTORS))
            self._covariances = np.zeros((count, FACTORS, FACTORS))
        is_new = context.new_visit | (context.users != self._users)
        if is_new.any():
            users = context.users[is_new]
            relevance = self._predictor.relevance_of(users)
            self._means[is_new], self._covariances[is_new] = model.beliefs(users, relevance)
        moved = np.flatnonzero(~is_new & (context.step > self._steps))
        last = moved, context.step[moved] - 1
        answers = self._predictor.visible.ratings.scale.relevance(context.slate_ratings[last])
        # An item that was added in serving says nothing of the user's tastes.
        is_seen = ~np.isnan(answers) & (context.slate_items[last] < len(model.items))
        rows = moved[np.nonzero(is_seen)[0]]
        items = context.slate_items[last][is_seen]
        surprises = self.if_fresh(rows, items, answers[is_seen]) - model.mean
        variance = float(model.variance)
        kalman_steps(self._means, self._covariances, rows, model.items[items], surprises, variance)
        self._users = context.users
        self._steps = context.step
        if self._boredom:
            if isinstance(observation, dict):
                self._fatigue = observation["fatigue"][:, 0]
            else:
                self._fatigue = observation[:, self._fatigue_at][:, 0]
        return model.predict(self._means, shortlist)

    def outlook(self) -> np.ndarray:
        """(rows,) the expected relevance of an average item."""
        model = self._predictor.model
        return model.mean + self._means @ model.average_item

    def hit_chance(self, expected: np.ndarray) -> np.ndarray:
        """For a user who is not bored."""
        edge = np.float32((self._boredom.best_miss + self._boredom.worst_hit) / 2)
        slope = np.float32(_PROBIT_TO_TANH / np.sqrt(self._predictor.model.variance))
        return 0.5 + 0.5 * np.tanh((expected - edge) * slope)

    def if_fresh(self, rows: np.ndarray | slice, items: np.ndarray, relevance: np.ndarray) -> np.ndarray:
        """What the last step's items would have been worth to these rows' users, had they not been bored."""
        if not self._boredom or not len(items):
            return relevance
        model = self._predictor.model
        expected = model.mean + (self._means[rows] * model.items[items]).sum(1)
        hit = self.hit_chance(expected)
        spoilt = self._fatigue[rows] * hit
        share = spoilt / (spoilt + (1 - hit) * self._boredom.near_misses + 1e-9)
        if_bored = np.clip(expected, self._boredom.worst_hit, 1)
        may_be_bored = np.isclose(relevance, self._boredom.best_miss)
        return np.where(may_be_bored, relevance + share * (if_bored - relevance), relevance)
