"""What Launch's agents believe of the live items, by Bayes' rule from the observation alone."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fairrec_gym.agents.launch.prior import LEVELS, MeritPrior, band
from fairrec_gym.compiled import jit
from fairrec_gym.tasks.launch import SLOT_FEATURES

F = np.float32
_LEAST_LOG = F(-40)  # Smaller chances are slow to multiply.
fast = jit(cache=True, fastmath=True, error_model="numpy")
fast_inlined = jit(fastmath=True, error_model="numpy", forceinline=True, _nrt=False)


class Beliefs(NamedTuple):
    """(rows, slots) each. Compiled code holds them as one array (rows, 8, slots), in this order."""

    merit: Any  # its posterior mean, over an average item's
    spread: Any  # its standard deviation, in the same unit
    appeal: Any  # its chance of a hit with this user, in the same unit
    claim: Any  # its expected due, over an average item's
    cost: Any  # the expected cost of showing it now
    showings: Any  # over an average item's due in a full life
    age: Any  # this and `left` are shares of a full life
    left: Any


MERIT, SPREAD, APPEAL, CLAIM, COST, SHOWINGS, AGE, LEFT = range(len(Beliefs._fields))


class Levels(NamedTuple):
    """A prior as compiled code reads it, in the units of `Beliefs`. Each table's last axis is the level."""

    full_due: Any  # an average item's, in a full life
    merits: np.ndarray
    claims: np.ndarray
    claim_ranges: np.ndarray
    log_prior: np.ndarray
    appeals: np.ndarray  # (BANDS, LEVELS), as are the next two
    log_hit: np.ndarray
    log_miss: np.ndarray

    @classmethod
    def of(cls, prior: MeritPrior, weights: str, full_due: int) -> Levels:
        merits = prior.levels / prior.mean
        by_merit = weights == "merit"
        tables = (
            merits,
            merits if by_merit else np.ones(LEVELS),
            by_merit * np.diff(prior.edges) / prior.mean,
            np.log(prior.chances),
            prior.hit_chances / prior.mean,
            np.log(prior.hit_chances),
            np.log1p(-prior.hit_chances),
        )
        return cls(F(full_due), *(table.astype(F) for table in tables))

    def posteriors(self, observation: Any) -> np.ndarray:
        """(rows, slots, LEVELS), each up to a factor."""
        counts = (np.expm1(observation[name], dtype=F) for name in SLOT_FEATURES[:3])
        logs = _log_posteriors(self, *counts)
        return np.exp(logs, out=logs)

    def table(self, observation: Any) -> np.ndarray:
        """The `Beliefs`, as (rows, 8, slots)."""
        posteriors = self.posteriors(observation)
        table = np.empty((len(posteriors), len(Beliefs._fields), posteriors.shape[1]), F)
        table[:, SHOWINGS] = np.expm1(observation["candidate_log_showings"]) / self.full_due
        table[:, AGE] = observation["candidate_age"]
        table[:, LEFT] = observation["candidate_life_left"]
        _believe_all(self, posteriors, band.py_func(observation["hit_rate"][:, 0]), table)
        return table


@fast_inlined
def log_posterior(levels: Levels, showings: Any, hits: Any, expected_hits: Any, out: np.ndarray) -> None:
    """The users that an item met are taken to have had their mean hit rate, which is all that is observed."""
    met = band(expected_hits / max(showings, F(1)))
    misses = showings - hits
    highest = F(-1e30)
    for level in range(LEVELS):
        out[level] = (
            levels.log_prior[level] + hits * levels.log_hit[met, level] + misses * levels.log_miss[met, level]
        )
        highest = max(highest, out[level])
    for level in range(LEVELS):
        out[level] = max(out[level] - highest, _LEAST_LOG)


@fast_inlined
def believe(levels: Levels, posteriors: np.ndarray, beliefs: np.ndarray, slot: int) -> None:
    """Normalises a slot's `posteriors` (slots, LEVELS), and fills what follows in `beliefs` (8, slots)."""
    due = levels.full_due * (beliefs[AGE, slot] + beliefs[LEFT, slot])
    showings = levels.full_due * beliefs[SHOWINGS, slot]
    total = merit = square = claim = cost = F(0)
    for level in range(LEVELS):
        total += posteriors[slot, level]
    for level in range(LEVELS):
        chance = posteriors[slot, level] / total
        posteriors[slot, level] = chance
        beyond = (showings + F(0.5) - due * levels.claims[level]) / max(
            due * levels.claim_ranges[level], F(1)
        )
        merit += chance * levels.merits[level]
        square += chance * levels.merits[level] * levels.merits[level]
        claim += chance * levels.claims[level]
        cost += chance * min(max(F(0.5) + beyond, F(0)), F(1))
    beliefs[MERIT, slot] = merit
    beliefs[SPREAD, slot] = np.sqrt(max(square - merit * merit, F(0)))
    beliefs[CLAIM, slot] = claim
    beliefs[COST, slot] = cost


@fast_inlined
def meet(levels: Levels, posteriors: np.ndarray, beliefs: np.ndarray, user_band: int) -> None:
    """Fills every slot's appeal to the next user."""
    for slot in range(len(posteriors)):
        appeal = F(0)
        for level in range(LEVELS):
            appeal += posteriors[slot, level] * levels.appeals[user_band, level]
        beliefs[APPEAL, slot] = appeal


@fast
def _log_posteriors(levels: Levels, showings: Any, hits: Any, expected_hits: Any) -> np.ndarray:
    out = np.empty((*showings.shape, LEVELS), F)
    for row, slot in np.ndindex(showings.shape):
        log_posterior(levels, showings[row, slot], hits[row, slot], expected_hits[row, slot], out[row, slot])
    return out


@fast
def _believe_all(levels: Levels, posteriors: np.ndarray, user_bands: np.ndarray, table: np.ndarray) -> None:
    for row in range(len(table)):
        for slot in range(table.shape[2]):
            believe(levels, posteriors[row], table[row], slot)
        meet(levels, posteriors[row], table[row], user_bands[row])
