"""`launcher`: a small network gives each item's index, and is trained on whole episodes of its own model.

The model is the learned prior, so its episodes cost no steps. Training is by evolution strategies (Salimans
et al. 2017). What a showing teaches, and the due that it uses up, count through the episode's later rewards.
"""

from typing import ClassVar, NamedTuple, cast

import numpy as np

from fairrec_gym import Context, Training, Visible, fixed_uniform
from fairrec_gym.agents.launch.beliefs import (
    AGE,
    APPEAL,
    CLAIM,
    COST,
    LEFT,
    MERIT,
    SHOWINGS,
    SPREAD,
    F,
    IndexAgent,
    Levels,
    fast,
    fast_inlined,
    fill_appeals,
    fill_beliefs,
    learn,
)
from fairrec_gym.agents.launch.prior import LEVELS, band
from fairrec_gym.engine.observations import Observation
from fairrec_gym.engine.rewards import excess
from fairrec_gym.errors import check_whole
from fairrec_gym.harness.search import powers_of_two
from fairrec_gym.tasks.launch import Launch, visible_hit_rates

INPUTS = 13
HIDDEN = 8
# The parameters have a row for each hidden unit: its inputs' weights, and then its two outputs'. The last
# two rows lead straight to the outputs.
SHAPE = HIDDEN + 2, INPUTS + 2
_NOISES = 0.15, 0.03  # in the first generation and the last
_LEARNING_RATE = 0.02
_MOMENTUM = 0.7
_SLOTS_A_GENERATION = 1 << 22  # visits x live items, over all of its episodes
_PAIRS = 4, 128  # the fewest and the most in a generation


@fast_inlined
def indices(
    parameters: np.ndarray,
    beliefs: np.ndarray,
    hit_ratio: F,
    worth: F,
    weight: F,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """Writes `out` (slots,) from `beliefs` (8, slots). `work` is (INPUTS, slots).

    The network corrects both terms of `fairco`: what the item is worth to this user, and to fairness.
    """
    slots = len(out)
    room = life_left = F(0)
    for slot in range(slots):
        room += beliefs[CLAIM, slot] * (beliefs[AGE, slot] + beliefs[LEFT, slot]) - beliefs[SHOWINGS, slot]
        life_left += beliefs[LEFT, slot]
    optimism = F(1.5) + parameters[HIDDEN, INPUTS]
    gain = F(0.5) + parameters[HIDDEN + 1, INPUTS]
    for slot in range(slots):
        merit, spread, left = beliefs[MERIT, slot], beliefs[SPREAD, slot], beliefs[LEFT, slot]
        lag = beliefs[CLAIM, slot] * beliefs[AGE, slot] - beliefs[SHOWINGS, slot]
        unspent = lag + beliefs[CLAIM, slot] * left
        # Each input lies roughly between -1 and 1.
        work[0, slot] = np.sqrt(merit) - F(1)
        work[1, slot] = F(2) * spread / merit - F(1)
        work[2, slot] = F(2) * beliefs[COST, slot] - F(1)
        work[3, slot] = lag / (abs(lag) + F(0.25))
        work[4, slot] = unspent / (abs(unspent) + F(0.5))
        work[5, slot] = np.sqrt(beliefs[SHOWINGS, slot]) - F(0.7)
        work[6, slot] = F(3) * left - F(1.5)
        work[7, slot] = F(3) * (beliefs[AGE, slot] + left - F(1))
        work[8, slot] = room / life_left - F(1)
        work[9, slot] = F(4) * life_left / F(slots) - F(2)
        work[10, slot] = np.sqrt(hit_ratio) - F(0.9)
        work[11, slot] = np.sqrt(beliefs[APPEAL, slot]) - F(1)
        work[12, slot] = F(1)
        out[slot] = worth * (beliefs[APPEAL, slot] + optimism * hit_ratio * spread) + weight * gain * lag
    worth *= hit_ratio
    weight *= F(0.25)
    for at in range(INPUTS):
        direct = worth * parameters[HIDDEN, at] + weight * parameters[HIDDEN + 1, at]
        for slot in range(slots):
            out[slot] += direct * work[at, slot]
    for unit in range(HIDDEN):
        output = worth * parameters[unit, INPUTS] + weight * parameters[unit, INPUTS + 1]
        for slot in range(slots):
            total = F(0)
            for at in range(INPUTS):
                total += parameters[unit, at] * work[at, slot]
            out[slot] += output * max(total, F(0))


@fast
def indices_by_row(
    parameters: np.ndarray, table: np.ndarray, hit_ratio: np.ndarray, worths: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    work = np.empty((INPUTS, table.shape[2]), F)
    out = np.empty((len(table), table.shape[2]), F)
    for row in range(len(table)):
        indices(parameters, table[row], hit_ratio[row], worths[row], weights[row], work, out[row])
    return out


class LaunchModel(NamedTuple):
    """Launch as `launcher` imagines it: merits and hits come from its prior, and users from train."""

    visits: int
    horizon: int
    live_items: int
    arrival_every: int
    levels: Levels
    edges: np.ndarray  # (LEVELS + 1,) of the levels, in the unit of `ItemBeliefs.merit`
    mean_merit: float
    hit_rates: np.ndarray  # (users,), as are the next three
    hit_ratio: np.ndarray
    worths: np.ndarray
    weights: np.ndarray


@fast
def imagined_return(parameters: np.ndarray, model: LaunchModel, merits: np.ndarray, key: int) -> float:
    """Of an episode whose items have these `merits`, over the mean, up to a constant.

    An item's next hit comes when its chance of having had none falls below a draw. So two networks that
    show it to other users meet nearly the same luck, and far fewer episodes tell them apart.
    """
    live, every, levels = model.live_items, model.arrival_every, model.levels
    tick = F(1 / (live * every))
    beliefs = np.zeros((LEFT + 1, live), F)
    posteriors = np.empty((live, LEVELS), F)
    work = np.empty((INPUTS, live), F)
    scores = np.empty(live, F)
    items = np.empty(live, np.int64)
    hits = np.zeros(len(merits), np.int64)
    luck = np.empty(live)
    item_levels = np.searchsorted(model.edges[1:-1], merits)
    total, arrived = 0.0, 0
    for visit in range(model.visits):
        while arrived < live + visit // every:
            slot = arrived % live
            items[slot] = arrived
            luck[slot] = fixed_uniform(key, arrived, 0)
            beliefs[SHOWINGS, slot] = beliefs[AGE, slot] = 0
            beliefs[LEFT, slot] = tick * (min((arrived + 1) * every, model.visits) - visit)
            posteriors[slot] = levels.prior
            fill_beliefs(levels, posteriors, beliefs, slot)
            arrived += 1
        user = int(fixed_uniform(key + 1, visit, 0) * len(model.hit_rates))
        user_band = band(model.hit_rates[user])
        fill_appeals(levels, posteriors, beliefs, user_band)
        worth, weight = model.worths[user], model.weights[user]
        indices(parameters, beliefs, model.hit_ratio[user], worth, weight, work, scores)
        for _ in range(model.horizon):
            slot = int(scores.argmax())
            scores[slot] = -1e30
            item = items[slot]
            level = item_levels[item]
            appeal = levels.appeals[user_band, level] * merits[item] / levels.merits[level]
            luck[slot] /= max(1 - appeal * model.mean_merit, 0.01)
            is_hit = luck[slot] > 1
            if is_hit:
                hits[item] += 1
                luck[slot] = fixed_uniform(key, item, hits[item])
            beliefs[SHOWINGS, slot] += 1 / levels.full_due
            learn(levels, posteriors, slot, user_band, is_hit)
            fill_beliefs(levels, posteriors, beliefs, slot)
            # Under equal weights, claims have no range.
            claim = merits[item] if levels.claim_ranges[level] else 1.0
            due = levels.full_due * claim * (beliefs[AGE, slot] + beliefs[LEFT, slot])
            cost = excess(levels.full_due * beliefs[SHOWINGS, slot], due, 1.0)
            total += worth * appeal - weight * cost
        for slot in range(live):
            beliefs[AGE, slot] += tick
            beliefs[LEFT, slot] -= tick
    return total


class Launcher(IndexAgent):
    """`generations` are the rounds of evolution. `price` trades hits for cost, and is tuned for a bound."""

    GRIDS: ClassVar = {"price": powers_of_two(-6, 4, 0.25)}

    def __init__(self, visible: Visible, seed: int = 0, generations: int = 400, **fixed: float) -> None:
        check_whole("generations", generations, 0, 10**6)
        if visible.play.bound is None:
            fixed.setdefault("price", 1.0)
        super().__init__(visible, seed, **fixed)
        self._generations = generations
        self.parameters = np.zeros(SHAPE, F)
        self.parameters[:HIDDEN, :INPUTS] = np.random.default_rng(seed).normal(0, 0.5, (HIDDEN, INPUTS))

    def scores(self, observation: Observation, context: Context, price: float) -> np.ndarray:
        worths, weights = self.reward_weights(observation["diversity"][:, 0])
        hit_ratio = self.prior.hit_ratio(observation["hit_rate"][:, 0])
        table = self.levels.table(observation, context)
        scores = indices_by_row(self.parameters, table, hit_ratio, worths, F(max(price, 1)) * weights)
        # The network mixes fairness into both of its terms, so a low price must shrink all but the hit.
        return scores + max(1 - price, 0) * (worths[:, None] * table[:, APPEAL] - scores)

    def state(self) -> dict[str, np.ndarray]:
        return super().state() | {"parameters": self.parameters}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        super().restore(state)
        self.parameters = state["parameters"]

    def model(self) -> LaunchModel:
        task, prior = cast(Launch, self.visible.task), self.prior
        users = self.visible.splits["train"]
        rates = visible_hit_rates(self.visible)[users].astype(F)
        return LaunchModel(
            task.visits,
            self.visible.play.horizon,
            self.visible.play.candidates,
            task.arrival_every,
            self.levels,
            prior.edges / prior.mean,
            prior.mean,
            rates,
            prior.hit_ratio(rates),
            *self.reward_weights(self.visible.diversity[users]),
        )

    def _learn_model(self, training: Training) -> None:
        super()._learn_model(training)
        model = self.model()
        rng = np.random.default_rng([self.seed, 1])
        slots_a_pair = 2 * model.visits * model.live_items
        pairs = np.clip(_SLOTS_A_GENERATION // slots_a_pair, *_PAIRS)
        cumulative = np.r_[0, self.prior.chances.cumsum()]
        velocity = np.zeros(SHAPE)
        for generation, scale in enumerate(np.geomspace(*_NOISES, self._generations)):
            noise = rng.standard_normal((pairs, *SHAPE), F)
            marks = rng.random((pairs, cast(Launch, self.visible.task).episode_items))
            merits = np.interp(marks, cumulative, model.edges)
            episodes = zip(F(scale) * noise, merits, rng.integers(2**50, size=pairs), strict=True)
            gains = [
                imagined_return(self.parameters + change, model, *episode)
                - imagined_return(self.parameters - change, model, *episode)
                for change, *episode in episodes
            ]
            gradient = np.tensordot(gains, noise, 1) / (np.linalg.norm(gains) + 1e-9)
            velocity += (1 - _MOMENTUM) * (gradient - velocity)
            rate = _LEARNING_RATE * min(2 * (1 - generation / self._generations), 1)
            self.parameters = (self.parameters + rate * velocity).astype(F)
