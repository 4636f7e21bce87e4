"""Episodes of Launch as `launcher` imagines them. Merits and hits are drawn from its prior."""

from typing import NamedTuple

import numpy as np

from fairrec_gym.agents.launch.beliefs import (
    AGE,
    LEFT,
    SHOWINGS,
    F,
    Levels,
    fast,
    fill_appeals,
    fill_beliefs,
    learn,
)
from fairrec_gym.agents.launch.network import INPUTS, indices
from fairrec_gym.agents.launch.prior import LEVELS, band
from fairrec_gym.draws import fixed_uniform
from fairrec_gym.engine.rewards import excess


class LaunchModel(NamedTuple):
    """Its users are the train users."""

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
