"""Our simulators: Bayesian probabilistic matrix factorisation (Salakhutdinov and Mnih 2008) of the log.

A pair's *latent rating*, on the scale of relevance, is `offset + u . v`, plus noise in a posterior sample.

`SelectionModel` also models why an item was rated, since ratings are missing not at random. A liked pair is
`odds` times as likely to be in the log as another. By Bayes's rule, the odds of a hit among the unlogged
pairs are then about `odds` times lower than a model of the log says.
"""

from statistics import NormalDist
from typing import Annotated, Any, NamedTuple

import numpy as np
import scipy  # It loads each subpackage on first use.

from fairrec_gym.compiled import jit
from fairrec_gym.data.ratings import Ratings
from fairrec_gym.draws import fixed_uniform
from fairrec_gym.errors import InputError
from fairrec_gym.models.simulator import Model, Simulator
from fairrec_gym.plugins import Between
from fairrec_gym.progress import counted

FACTORS = 16
SWEEPS, KEPT = 40, 20

MOST_ODDS = 100.0
_PAIRS = 100_000  # over which the mean chance of a hit is taken
_KEY_STRIDE = 1 << 32  # far from the keys that mechanics use


@jit(cache=True)
def pair_products(left: np.ndarray, right: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`left[rows[n]] . right[columns[n]]` for each n, without gathering either."""
    products = np.zeros(len(rows))
    for n in range(len(rows)):
        for factor in range(left.shape[1]):
            products[n] += left[rows[n], factor] * right[columns[n], factor]
    return products


class Factors(NamedTuple):
    users: np.ndarray  # (users, f)
    items: np.ndarray  # (items, f)
    offset: float
    noise: float
    key: int  # fixes each pair's noise
    thresholds: np.ndarray  # (levels - 1,) latent ratings at which the rating steps up; empty if continuous
    levels: np.ndarray  # the ratings that occur, ascending
    low: float
    high: float
    liked: float
    odds: float = 1.0  # by which the odds of a hit are lowered

    def simulate(self, row: int, step: Any) -> None:
        step.rating = draw_rating(self, step.user, step.item)


@jit(error_model="numpy")
def draw_rating(factors: Factors, user: int, item: int) -> float:
    """`odds` acts by rejection, which keeps the ratings' proportions among the hits and among the misses."""
    mean, key = factors.offset, factors.key
    for factor in range(factors.users.shape[1]):
        mean += factors.users[user, factor] * factors.items[item, factor]
    if len(factors.thresholds) == 0:
        share = (min(max(mean, -1.0), 1.0) + 1) / 2
        return factors.low + share * (factors.high - factors.low)
    while True:
        radius = np.sqrt(-2 * np.log(fixed_uniform(key, user, item)))
        latent = mean + factors.noise * radius * np.cos(2 * np.pi * fixed_uniform(key + 1, user, item))
        level, above = 0, len(factors.thresholds)
        while level < above:  # Numba's `searchsorted` is slower.
            middle = (level + above) // 2
            if factors.thresholds[middle] < latent:
                level = middle + 1
            else:
                above = middle
        rating = float(factors.levels[level])
        chance_kept = 1 / factors.odds if rating >= factors.liked else factors.odds
        if factors.odds == 1 or fixed_uniform(key + _KEY_STRIDE, user, item) < chance_kept:
            return rating
        key += 2 * _KEY_STRIDE


@jit(cache=True)
def _drawn_ratings(factors: Factors, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    ratings = np.empty(len(users))
    for n in range(len(users)):
        ratings[n] = draw_rating(factors, users[n], items[n])
    return ratings


def hit_chances(factors: Factors, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """(n,) the chance that the noise lifts each pair's latent rating to a liked one."""
    latents = factors.offset + pair_products(factors.users, factors.items, users, items)
    misses = np.count_nonzero(factors.levels < factors.liked)
    threshold = np.concatenate([[-np.inf], factors.thresholds, [np.inf]])[misses]
    return unlogged_chances(scipy.special.ndtr((latents - threshold) / factors.noise), factors.odds)


class Bpmf(Simulator):
    """One sample, plus noise that is fixed for each pair, cut into ratings that have the real histogram."""

    by_peers = True  # no keyword of its own: the world sets it from `rare_items`

    def fit(self, ratings: Ratings, rng: np.random.Generator) -> Model:
        from fairrec_gym.models.factorization import Chain, peer_offsets

        chain = Chain(ratings, FACTORS, rng, self.by_peers)
        users = np.empty((len(chain.users), KEPT, FACTORS), np.float32)
        items = np.empty((len(chain.items), KEPT, FACTORS), np.float32)
        for sweep in counted(SWEEPS, "Fitting the simulator", "sweep"):
            chain.sweep()
            if sweep >= SWEEPS - KEPT:
                users[:, sweep - SWEEPS] = chain.spread * chain.users
                items[:, sweep - SWEEPS] = chain.items
        noise = chain.spread * float(np.sqrt(chain.variance))
        last_users, last_items = np.ascontiguousarray(users[:, -1]), np.ascontiguousarray(items[:, -1])
        latents = chain.mean + pair_products(last_users, last_items, ratings.user_rows, ratings.item_rows)
        latents += noise * rng.standard_normal(len(ratings))
        if self.by_peers:
            offsets = peer_offsets(ratings, latents)
            latents += offsets[ratings.item_rows]
            last_users = np.insert(last_users, FACTORS, 1, axis=1)
            last_items = np.insert(last_items, FACTORS, offsets, axis=1)
        levels, counts = np.unique(ratings.values, return_counts=True)
        return {
            "sample_users": last_users,
            "sample_items": last_items,
            # Side by side, the samples' factors multiply to the posterior mean.
            "mean_users": users.reshape(len(users), -1) / np.float32(KEPT),
            "mean_items": items.reshape(len(items), -1),
            "thresholds": np.sort(latents)[np.cumsum(counts)[:-1]],
            "levels": levels,
            "mean_and_noise": np.array([chain.mean, noise]),
            "noise_key": np.array([rng.integers(2**50)]),
            "scale": np.array([ratings.scale.low, ratings.scale.high, ratings.scale.liked], np.float64),
        }

    def compiled(self, model: Model) -> Factors:
        mean, noise = model["mean_and_noise"].tolist()
        low, high, liked = model["scale"].tolist()
        return Factors(
            model["sample_users"],
            model["sample_items"],
            offset=mean,
            noise=noise,
            key=int(model["noise_key"][0]),
            thresholds=model["thresholds"],
            levels=model["levels"],
            low=low,
            high=high,
            liked=float(np.float32(liked)),
        )

    def rate(self, model: Model, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return _drawn_ratings(self.compiled(model), users, items)

    def expected_ratings(self, model: Model, users: np.ndarray, item_count: int) -> np.ndarray:
        factors, grid = self.compiled(model), np.linspace(-4, 4, 257)
        noise = factors.noise * np.array([NormalDist().inv_cdf(p) for p in (np.arange(400) + 0.5) / 400])
        drawn = factors.levels[np.searchsorted(factors.thresholds, grid[:, None] + noise)]
        weights = None if factors.odds == 1 else np.where(drawn >= factors.liked, 1 / factors.odds, 1.0)
        means = np.average(drawn, 1, weights)
        return np.interp(factors.offset + factors.users[users] @ factors.items.T, grid, means)

    def hit_chances(self, model: Model, users: np.ndarray, items: np.ndarray) -> np.ndarray | None:
        return hit_chances(self.compiled(model), users, items)


class PosteriorSample(Bpmf):
    """The default simulator. `selection_shift` lowers every latent rating."""

    selection_shift: Annotated[float, Between(-2, 2)] = 0.0

    def fit_key(self) -> list[object]:
        """One fit serves the sample, the mean, and every shift."""
        return ["bpmf"]

    def compiled(self, model: Model) -> Factors:
        factors = super().compiled(model)
        return factors._replace(offset=factors.offset - self.selection_shift)

    def predict(self, model: Model, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return PosteriorMean(selection_shift=self.selection_shift).rate(model, users, items)


class PosteriorMean(PosteriorSample):
    """The posterior mean, clipped to the scale, as in the A2Fair paper. Above the best miss is a hit."""

    def compiled(self, model: Model) -> Factors:
        sample, users, items = super().compiled(model), model["mean_users"], model["mean_items"]
        return sample._replace(users=users, items=items, noise=0.0, thresholds=sample.thresholds[:0])

    def expected_ratings(self, model: Model, users: np.ndarray, item_count: int) -> np.ndarray:
        factors = self.compiled(model)
        latents = factors.offset + factors.users[users] @ factors.items.T
        relevance = np.minimum(latents, 1 + latents / 1000)  # Ties at the top of the scale keep their order.
        return factors.low + (relevance.astype(np.float64) + 1) / 2 * (factors.high - factors.low)

    def hit_chances(self, model: Model, users: np.ndarray, items: np.ndarray) -> None:
        return None

    def best_miss(self, model: Model) -> float:
        levels, (low, high, liked) = model["levels"], model["scale"].tolist()
        highest = float(levels[levels < np.float32(liked)].max(initial=low))
        if highest == low:  # As with clicks: anything above the bottom would be a hit.
            return (low + float(levels[levels > low].min(initial=high))) / 2
        return highest

    def lowest_hit(self, model: Model) -> float:
        return float(np.nextafter(self.best_miss(model), np.inf))


def unlogged_chances(logged_chances: np.ndarray, odds: float) -> np.ndarray:
    return logged_chances / (logged_chances + odds * (1 - logged_chances))


def estimate_odds(logged_chances: np.ndarray, random_hit_rate: float) -> float:
    """The `odds` under which pairs with these chances in a model of the log have that hit rate."""

    def gap(odds: float) -> float:
        return float(unlogged_chances(logged_chances, odds).mean()) - random_hit_rate

    if gap(1 / MOST_ODDS) < 0 or gap(MOST_ODDS) > 0:
        raise InputError(
            f"No selection bias explains random_hit_rate={random_hit_rate:g}, where the log suggests "
            f"{logged_chances.mean():.3f}. It is the share of hits among items that were shown at random."
        )
    return float(scipy.optimize.brentq(gap, 1 / MOST_ODDS, MOST_ODDS, xtol=1e-4))


class SelectionModel(Bpmf):
    """`bpmf`, with the odds of a hit lowered until the unlogged pairs have the hit rate `random_hit_rate`.

    That is the share of hits among items shown at random. The world measures it if its data set has some.
    """

    random_hit_rate: Annotated[float, Between(0, 1)] | None = None

    def of_the_log(self) -> PosteriorSample:
        """Its model of the logged ratings."""
        simulator = PosteriorSample()
        simulator.by_peers = self.by_peers
        return simulator

    def fit(self, ratings: Ratings, rng: np.random.Generator) -> Model:
        if self.random_hit_rate is None:
            raise InputError(
                'simulator="bpmf-mnar" needs random_hit_rate=, the share of hits among items that were shown '
                "at random, since this data set has none."
            )
        model = super().fit(ratings, rng)
        pairs = rng.integers(len(ratings.users) * len(ratings.items), size=_PAIRS)
        users, items = np.divmod(pairs[~np.isin(pairs, ratings.pairs)], len(ratings.items))
        odds = 1.0  # for a log without gaps, in which nothing is simulated
        if len(users):
            odds = estimate_odds(hit_chances(super().compiled(model), users, items), self.random_hit_rate)
        return model | {"odds": np.array([odds])}

    def compiled(self, model: Model) -> Factors:
        return super().compiled(model)._replace(odds=float(model["odds"][0]))
