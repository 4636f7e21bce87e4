"""What Launch's agents learn from the train pool: a prior on merit, and who likes an item of each merit."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, xlog1py, xlogy

from fairrec_gym import Training, Visible
from fairrec_gym.compiled import jit
from fairrec_gym.tasks.launch import visible_hit_rates
from fairrec_gym.world.new_items import item_pools

LEVELS = 16  # of merit
BANDS = 64  # of a user's visible hit rate
_SHARE_BELOW_MEAN = 0.42  # of the levels
_EM_ROUNDS = 100
_PSEUDO_ITEMS = 0.2  # at each level, so that none is ruled out
_CENTRING_ROUNDS = 20
_NEAR_CERTAIN = 1 - 1e-6


@jit()
def band(hit_rate: Any) -> Any:
    """The bands are narrower where hits are rare. `py_func` takes arrays."""
    return np.int64(np.minimum(np.sqrt(hit_rate) * BANDS, BANDS - 1))


class MeritPrior(NamedTuple):
    """Merit is uniform within each of its levels."""

    edges: np.ndarray  # (LEVELS + 1,)
    chances: np.ndarray  # (LEVELS,)
    hit_chances: np.ndarray  # (BANDS, LEVELS) for a user of that band and an item of that level
    hit_relevance: np.ndarray  # (1,) the slope of an item's mean relevance in its merit

    @classmethod
    def uniform(cls) -> Self:
        """Every merit is as likely, and all users are alike."""
        edges = np.linspace(0, 1, LEVELS + 1)
        return cls(edges, np.full(LEVELS, 1 / LEVELS), np.tile(_middles(edges), (BANDS, 1)), np.ones(1))

    @classmethod
    def learned(cls, training: Training, visible: Visible) -> Self:
        """Spends the budget on showing items at random, which measures each one's merit without bias."""
        batch = training.make_vec(min(training.steps // 16 + 1, 256)).batch
        rng = np.random.default_rng(training.seed)
        bands = band.py_func(visible_hit_rates(visible))
        pool = item_pools(len(visible.groups))["train"]
        sums = np.zeros((3, len(pool), BANDS))
        batch.reset()
        while training.steps_taken < training.steps:
            steps = batch.step(rng.integers(visible.play.candidates, size=batch.rows))[:, 0]
            batch.restart()
            cells = steps["item"] - pool[0], bands[steps["user"]]
            terms: tuple = 1.0, steps["hit"], steps["relevance"]
            for total, term in zip(sums, terms, strict=True):
                np.add.at(total, cells, term)
        return cls.fitted(sums[:, sums[0].any(1)])

    @classmethod
    def fitted(cls, sums: np.ndarray) -> Self:
        """From (3, items, BANDS): the showings, the hits and the summed relevance."""
        showings, hits, relevance = sums.sum(2)
        edges = _edges((hits + 1) / (showings + 2))
        levels = _middles(edges)
        logs = np.outer(hits, np.log(levels)) + np.outer(showings - hits, np.log1p(-levels))
        likelihoods = np.exp(logs - logs.max(1, keepdims=True))
        chances = np.full(LEVELS, 1 / LEVELS)
        for _ in range(_EM_ROUNDS):
            posteriors = chances * likelihoods / (likelihoods @ chances)[:, None]
            chances = posteriors.sum(0) + _PSEUDO_ITEMS
            chances /= chances.sum()

        hit_chances = _fitted_hit_chances(levels, sums[0].T @ posteriors, sums[1].T @ posteriors)
        line = np.linalg.lstsq((np.array([showings, hits]) / showings**0.5).T, relevance / showings**0.5)[0]
        return cls(edges, chances, hit_chances, np.clip(line[1:], 0.1, 4))

    @property
    def levels(self) -> np.ndarray:
        return _middles(self.edges)

    @property
    def mean(self) -> float:
        return float(self.chances @ self.levels)

    def hit_ratio(self, hit_rates: np.ndarray) -> np.ndarray:
        """Each user's chance of liking an item that was never shown, over an average user's."""
        return (self.hit_chances @ self.chances / self.mean).astype(np.float32)[band.py_func(hit_rates)]


def _edges(merits: np.ndarray) -> np.ndarray:
    """Levels lie closest together where most items are. The best item is in the middle of the top one."""
    power = np.log(merits.mean() / merits.max()) / np.log(_SHARE_BELOW_MEAN)
    edges = np.linspace(0, 1, LEVELS + 1) ** np.clip(power, 1 / 4, 4)
    return edges * min(merits.max() / _middles(edges)[-1], 1)


def _middles(edges: np.ndarray) -> np.ndarray:
    return (edges[1:] + edges[:-1]) / 2


def _fitted_hit_chances(levels: np.ndarray, showings: np.ndarray, hits: np.ndarray) -> np.ndarray:
    """A logistic curve in the user's hit rate for each level, whose mean over users is that level's merit.

    Its slope changes with merit, since the best items also please users who like little else.
    All tables are (BANDS, LEVELS).
    """
    shares = showings.sum(1) / showings.sum()
    standing = logit(((np.arange(BANDS) + 0.5) / BANDS) ** 2)[:, None]
    # Beyond the bands that were met, the curves stay level.
    standing = standing.clip(*standing[shares > 0][[0, -1]]) - shares @ standing

    def curves(slopes: np.ndarray) -> np.ndarray:
        logits = standing * (slopes[0] + slopes[1] * levels + slopes[2] * standing)
        for _ in range(_CENTRING_ROUNDS):
            chances = expit(logits).clip(1 - _NEAR_CERTAIN, _NEAR_CERTAIN)
            logits += logit(levels) - logit(shares @ chances)
        return chances

    def loss(slopes: np.ndarray) -> float:
        chances = curves(slopes)
        log_likelihood = (xlogy(hits, chances) + xlog1py(showings - hits, -chances)).sum()
        return (slopes @ slopes - log_likelihood) / showings.sum()

    return curves(minimize(loss, np.zeros(3)).x)
