"""A simulator that models why an item was rated: ratings are missing not at random.

A liked pair is `odds` times as likely to be in the log as another. By Bayes's rule, the odds of a hit among
the unlogged pairs are then about `odds` times lower than a model of the log says.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from fairrec_gym.compiled import jit
from fairrec_gym.data.ratings import Ratings
from fairrec_gym.draws import fixed_uniform
from fairrec_gym.errors import InputError
from fairrec_gym.plugins import Between
from fairrec_gym.simulators.bpmf import Factors, PosteriorSample, draw_rating, hit_chances, mean_ratings
from fairrec_gym.simulators.simulator import Model, Simulator

MOST_ODDS = 100.0
_PAIRS = 100_000  # over which the mean chance of a hit is taken
_KEY_STRIDE = 1 << 32  # far from the keys that mechanics use


def unlogged_chances(logged_chances: np.ndarray, odds: float) -> np.ndarray:
    return logged_chances / (logged_chances + odds * (1 - logged_chances))


def estimate_odds(logged_chances: np.ndarray, random_hit_rate: float) -> float:
    """The `odds` under which pairs with these chances in a model of the log have that hit rate."""
    from scipy.optimize import brentq

    def gap(odds: float) -> float:
        return float(unlogged_chances(logged_chances, odds).mean()) - random_hit_rate

    if gap(1 / MOST_ODDS) < 0 or gap(MOST_ODDS) > 0:
        raise InputError(
            f"No selection bias explains random_hit_rate={random_hit_rate:g}, where the log suggests "
            f"{logged_chances.mean():.3f}. It is the share of hits among items that were shown at random."
        )
    return float(brentq(gap, 1 / MOST_ODDS, MOST_ODDS, xtol=1e-4))


class Unlogged(NamedTuple):
    factors: Factors
    liked: float
    odds: float

    def simulate(self, row: int, step: Any) -> None:
        step.rating = _unlogged_rating(self, step.user, step.item)


@jit()
def _unlogged_rating(model: Unlogged, user: int, item: int) -> float:
    """Rejection sampling, which keeps the ratings' proportions among the hits and among the misses."""
    key = model.factors.key
    while True:
        rating = draw_rating(model.factors, key, user, item)
        chance_kept = 1 / model.odds if rating >= model.liked else model.odds
        if fixed_uniform(key + _KEY_STRIDE, user, item) < chance_kept:
            return rating
        key += 2 * _KEY_STRIDE


@jit(cache=True)
def _unlogged_ratings(model: Unlogged, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    ratings = np.empty(len(users))
    for n in range(len(users)):
        ratings[n] = _unlogged_rating(model, users[n], items[n])
    return ratings


class SelectionModel(Simulator):
    """`bpmf`, with the odds of a hit lowered until the unlogged pairs have the hit rate `random_hit_rate`.

    That is the share of hits among items shown at random. The world measures it if its data set has some.
    """

    random_hit_rate: Annotated[float, Between(0, 1)] | None = None
    by_peers = True  # as for `PosteriorSample`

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
        model = self.of_the_log().fit(ratings, rng)
        pairs = rng.integers(len(ratings.users) * len(ratings.items), size=_PAIRS)
        users, items = np.divmod(pairs[~np.isin(pairs, ratings.pairs)], len(ratings.items))
        odds = 1.0  # for a log without gaps, in which nothing is simulated
        if len(users):
            odds = estimate_odds(self._logged_chances(model, users, items), self.random_hit_rate)
        return model | {"odds": np.array([odds])}

    def compiled(self, model: Model) -> Unlogged:
        liked = float(np.float32(model["scale"][2]))
        return Unlogged(self.of_the_log().compiled(model), liked, float(model["odds"][0]))

    def rate(self, model: Model, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return _unlogged_ratings(self.compiled(model), users, items)

    def expected_ratings(self, model: Model, users: np.ndarray, item_count: int) -> np.ndarray:
        factors, liked, odds = self.compiled(model)
        return mean_ratings(factors, users, np.where(factors.levels >= liked, 1 / odds, 1.0))

    def hit_chances(self, model: Model, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return unlogged_chances(self._logged_chances(model, users, items), float(model["odds"][0]))

    def _logged_chances(self, model: Model, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return hit_chances(model, self.of_the_log().compiled(model), users, items)
