"""A simulator for a log of purchases or plays, which has no misses.

A pair is in such a log if the user likes the item and has come across it. A user likes an unlogged item if
`taste + user's bias + item's bias + noise > 0`. Tastes come from which users go with which items, and the
biases from the counts, once the part of them that is exposure is taken out.
"""

from functools import partial
from typing import Annotated

import numpy as np

from fairrec_gym.data.ratings import Ratings, with_shuffled_misses
from fairrec_gym.errors import InputError
from fairrec_gym.models.bpmf import FACTORS, SWEEPS, PosteriorSample, hit_chances
from fairrec_gym.models.simulator import Model
from fairrec_gym.plugins import Between
from fairrec_gym.progress import counted

# Against shuffled misses a prediction is about half the log-odds of a like, and a probit is those over 1.7.
_PROBITS_PER_RELEVANCE = 2 / 1.7
_HIGHEST_RATE = 0.95
_BIAS_ROUNDS, _BIAS_SAMPLE = 8, 256


class ImplicitFeedback(PosteriorSample):
    """Two things that the log cannot tell are keywords.

    `like_rate` is the share of all (user, item) pairs that would be liked, if everybody tried everything.
    With `exposure_skew` s, the odds of coming across an item grow as the s-th power of its likes.
    """

    like_rate: Annotated[float, Between(1e-6, 0.9)] | None = None
    exposure_skew: Annotated[float, Between(0, 4)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.like_rate is None or self.exposure_skew is None:
            raise InputError(
                'feedback="implicit" needs like_rate= and exposure_skew=, which a log of positives cannot '
                "tell: how often an item drawn at random is liked (such as 0.05), and as what power of its "
                "likes an item is come across (0 for all alike). Measure them on random offers, or try "
                "several: the agents' order can depend on them."
            )

    def check(self, ratings: Ratings) -> None:
        assert self.like_rate is not None
        if self.like_rate <= (density := len(ratings) / (len(ratings.users) * len(ratings.items))):
            raise InputError(
                f"like_rate={self.like_rate:g} is too low: the log alone has {density:.3g} of all pairs."
            )

    def fit(self, ratings: Ratings, rng: np.random.Generator) -> Model:
        from scipy.special import ndtri

        assert self.like_rate is not None and self.exposure_skew is not None
        self.check(ratings)
        users, items = _tastes(ratings, rng)
        rates = partial(unlogged_rates, like_rate=self.like_rate, skew=self.exposure_skew)
        user_rates = rates(np.diff(ratings.user_starts), len(items))
        item_rates = rates(ratings.item_counts, len(users))
        # Two more columns add the biases, which are corrected until every user and item has their rate.
        users = np.column_stack([users, np.zeros(len(users)), np.ones(len(users))])
        items = np.column_stack([items, np.ones(len(items)), ndtri(item_rates)])
        for _ in range(_BIAS_ROUNDS):
            users[:, -2] += ndtri(user_rates) - ndtri(_like_rates(users, items, item_rates, rng))
            items[:, -1] += ndtri(item_rates) - ndtri(_like_rates(items, users, user_rates, rng))
        return {
            "sample_users": users.astype(np.float32),
            "sample_items": items.astype(np.float32),
            "thresholds": np.zeros(1),
            "levels": np.array([0, 1], np.float32),
            "mean_and_noise": np.array([0.0, 1.0]),
            "noise_key": np.array([rng.integers(2**50)]),
            "scale": np.array([0.0, 1.0, 1.0]),
        }

    def fit_key(self) -> list[object]:
        return ["implicit", self.like_rate, self.exposure_skew]

    def predict(self, model: Model, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return hit_chances(self.compiled(model), users, items)


def unlogged_rates(counts: np.ndarray, pairs: int, like_rate: float, skew: float) -> np.ndarray:
    """(n,) the share that is liked of each item's, or user's, unlogged pairs. Each has `pairs` in all.

    Of an item's L likes, `L * (1 - exp(-t * L^skew))` are logged. t makes the mean rate `like_rate`.
    """
    from scipy.optimize import brentq

    grid = np.geomspace(0.5, max(_HIGHEST_RATE * pairs, 1), 512)

    def likes(log_t: float) -> np.ndarray:
        logged = grid * -np.expm1(-np.exp(log_t) * grid**skew)
        return np.maximum(np.interp(counts, logged, grid), counts)

    def surplus(log_t: float) -> float:
        return likes(log_t).mean() / pairs - like_rate

    low, high = -100.0, 10.0
    log_t = low if surplus(low) <= 0 else high if surplus(high) >= 0 else brentq(surplus, low, high)
    return ((likes(log_t) - counts) / np.maximum(pairs - counts, 1)).clip(1e-6, _HIGHEST_RATE)


def _tastes(positives: Ratings, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """(users, f) and (items, f): one posterior sample, whose products are in probits."""
    from fairrec_gym.models.factorization import Chain

    # Peers tell nothing here: half of every item's ratings are misses, and its bias alone sets its rate.
    chain = Chain(with_shuffled_misses(positives, rng), FACTORS, rng, by_peers=False)
    for _ in counted(SWEEPS, "Fitting the simulator", "sweep"):
        chain.sweep()
    return _PROBITS_PER_RELEVANCE * chain.spread * chain.users, chain.items


def _like_rates(
    rows: np.ndarray, others: np.ndarray, other_rates: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(rows,) the mean chance of a like. A sample at even steps through `other_rates` stands for all."""
    from scipy.special import ndtr

    steps = (np.arange(_BIAS_SAMPLE) + rng.random()) / _BIAS_SAMPLE
    sample = others[np.argsort(other_rates, kind="stable")[(steps * len(others)).astype(int)]]
    blocks = np.array_split(rows, 1 + len(rows) // 4096)
    return np.concatenate([ndtr(block @ sample.T).mean(1) for block in blocks]).clip(1e-12, 1 - 1e-12)
