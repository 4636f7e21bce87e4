"""What Launch's agents believe of the live items, by Bayes' rule, and how they choose by those beliefs."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np

from fairrec_gym import Context, Training, Visible
from fairrec_gym.agents.launch.prior import LEVELS, MeritPrior, band
from fairrec_gym.compiled import jit
from fairrec_gym.engine.observations import Observation, Policy
from fairrec_gym.engine.rewards import fairness_share, fairness_weights
from fairrec_gym.engine.state import EMPTY
from fairrec_gym.harness.rule import TunedAgent
from fairrec_gym.tasks.launch import Launch
from fairrec_gym.world.cache import Arrays

F = np.float32
_LEAST_CHANCE = F(1e-20)  # Smaller numbers are slow.
fast = jit(cache=True, fastmath=True, error_model="numpy")
fast_inlined = jit(fastmath=True, error_model="numpy", forceinline=True, _nrt=False)


class ItemBeliefs(NamedTuple):
    """(rows, slots) each. Compiled code holds them as one array (rows, 8, slots), in this order."""

    merit: np.ndarray  # its posterior mean, over an average item's
    spread: np.ndarray  # its standard deviation, in the same unit
    appeal: np.ndarray  # its chance of a hit with this user, in the same unit
    claim: np.ndarray  # its expected due, over an average item's
    cost: np.ndarray  # the expected cost of showing it now
    showings: np.ndarray  # over an average item's due in a full life
    age: np.ndarray  # this and `left` are shares of a full life
    left: np.ndarray


MERIT, SPREAD, APPEAL, CLAIM, COST, SHOWINGS, AGE, LEFT = range(len(ItemBeliefs._fields))


class Levels(NamedTuple):
    """A prior for compiled code, in the units of `ItemBeliefs`. Each table's last axis is the level."""

    full_due: np.float32  # an average item's, in a full life
    merits: np.ndarray
    claims: np.ndarray
    claim_ranges: np.ndarray
    prior: np.ndarray
    appeals: np.ndarray  # (BANDS, LEVELS)
    likelihoods: np.ndarray  # (2, BANDS, LEVELS) of a miss, and of a hit

    @classmethod
    def of(cls, prior: MeritPrior, weights: str, full_due: int) -> Self:
        merits = prior.levels / prior.mean
        by_merit = weights == "merit"
        tables = (
            merits,
            merits if by_merit else np.ones(LEVELS),
            by_merit * np.diff(prior.edges) / prior.mean,
            prior.chances,
            prior.hit_chances / prior.mean,
            np.array([1 - prior.hit_chances, prior.hit_chances]),
        )
        return cls(F(full_due), *(table.astype(F) for table in tables))

    def posteriors(self, observation: Observation, context: Context) -> np.ndarray:
        """(rows, slots, LEVELS)."""
        showings = np.rint(np.expm1(observation["candidate_log_showings"])).astype(np.int64)
        episode = (context.extras[name] for name in ("slot_items", "items", "hit_rates", "hits"))
        return _posteriors(self, showings, *episode)

    def table(self, observation: Observation, context: Context) -> np.ndarray:
        """The `ItemBeliefs`, as (rows, 8, slots)."""
        posteriors = self.posteriors(observation, context)
        table = np.empty((len(posteriors), len(ItemBeliefs._fields), posteriors.shape[1]), F)
        table[:, SHOWINGS] = np.expm1(observation["candidate_log_showings"]) / self.full_due
        table[:, AGE] = observation["candidate_age"]
        table[:, LEFT] = observation["candidate_life_left"]
        _fill_table(self, posteriors, band.py_func(observation["hit_rate"][:, 0]), table)
        return table


@fast_inlined
def learn(levels: Levels, posteriors: np.ndarray, slot: int, user_band: int, hit: bool) -> None:
    """Takes one answer into `posteriors` (slots, LEVELS)."""
    total = F(0)
    for level in range(LEVELS):
        posteriors[slot, level] *= levels.likelihoods[int(hit), user_band, level]
        total += posteriors[slot, level]
    for level in range(LEVELS):
        posteriors[slot, level] = posteriors[slot, level] / total + _LEAST_CHANCE


@fast_inlined
def fill_beliefs(levels: Levels, posteriors: np.ndarray, beliefs: np.ndarray, slot: int) -> None:
    """Fills what follows from a slot's posterior in `beliefs` (8, slots)."""
    due = levels.full_due * (beliefs[AGE, slot] + beliefs[LEFT, slot])
    showings = levels.full_due * beliefs[SHOWINGS, slot]
    merit = square = claim = cost = F(0)
    for level in range(LEVELS):
        chance = posteriors[slot, level]
        due_range = max(due * levels.claim_ranges[level], F(1))
        beyond = (showings + F(0.5) - due * levels.claims[level]) / due_range
        merit += chance * levels.merits[level]
        square += chance * levels.merits[level] * levels.merits[level]
        claim += chance * levels.claims[level]
        cost += chance * min(max(F(0.5) + beyond, F(0)), F(1))
    beliefs[MERIT, slot] = merit
    beliefs[SPREAD, slot] = np.sqrt(max(square - merit * merit, F(0)))
    beliefs[CLAIM, slot] = claim
    beliefs[COST, slot] = cost


@fast_inlined
def fill_appeals(levels: Levels, posteriors: np.ndarray, beliefs: np.ndarray, user_band: int) -> None:
    """Fills every slot's appeal to the next user."""
    for slot in range(len(posteriors)):
        appeal = F(0)
        for level in range(LEVELS):
            appeal += posteriors[slot, level] * levels.appeals[user_band, level]
        beliefs[APPEAL, slot] = appeal


@fast
def _posteriors(
    levels: Levels,
    showings: np.ndarray,
    slot_items: np.ndarray,
    items: np.ndarray,
    hit_rates: np.ndarray,
    hits: np.ndarray,
) -> np.ndarray:
    """Reads each episode backwards, until all the showings of its live items are found."""
    out = np.empty((*slot_items.shape, LEVELS), F)
    slot_of = np.full(slot_items.max() + 1, EMPTY, np.int16)
    for row in range(len(out)):
        posteriors = out[row]
        unread = 0
        for slot, item in enumerate(slot_items[row]):
            if slot_of[item] == EMPTY:
                slot_of[item] = slot
                unread += showings[row, slot]
                for level in range(LEVELS):
                    posteriors[slot, level] = levels.prior[level]
        at = items.shape[1]
        while unread and at:
            at -= 1
            item = items[row, at]
            if 0 <= item < len(slot_of) and slot_of[item] != EMPTY:
                learn(levels, posteriors, slot_of[item], band(hit_rates[row, at]), hits[row, at])
                unread -= 1
        for slot, item in enumerate(slot_items[row]):  # An item may fill several slots.
            for level in range(LEVELS):
                posteriors[slot, level] = posteriors[slot_of[item], level]
        for item in slot_items[row]:
            slot_of[item] = EMPTY
    return out


@fast
def _fill_table(levels: Levels, posteriors: np.ndarray, user_bands: np.ndarray, table: np.ndarray) -> None:
    for row in range(len(table)):
        for slot in range(table.shape[2]):
            fill_beliefs(levels, posteriors[row], table[row], slot)
        fill_appeals(levels, posteriors[row], table[row], user_bands[row])


class IndexAgent(TunedAgent):
    """Shows the item of the highest `scores`. The budget goes to `prior`, before any tuning."""

    env_settings: ClassVar = {"action": "candidate", "observation": "dict"}
    _RANGE = (0, 1000)

    def __init__(self, visible: Visible, seed: int = 0, **fixed: float) -> None:
        super().__init__(visible, seed, **fixed)
        self.adopt(MeritPrior.uniform())
        # Under a bound, precision and cost count alike for every user.
        self._fixed_weight = fairness_share(visible.play) if visible.play.bound is None else 0.5

    @classmethod
    def refusal(cls, visible: Visible, options: Mapping[str, object]) -> str | None:
        return None if isinstance(visible.task, Launch) else "it is for the Launch task"

    def scores(
        self, observation: Observation, context: Context, *values: Any, **hyperparameters: Any
    ) -> np.ndarray:
        """(rows, slots) each item's index, for any number of slots."""
        raise NotImplementedError

    def state(self) -> Arrays:
        return self.prior._asdict() | super().state()

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self.adopt(MeritPrior(*(state[name] for name in MeritPrior._fields)))

    def adopt(self, prior: MeritPrior) -> None:
        full_due = self.visible.play.horizon * cast(Launch, self.visible.task).arrival_every
        self.prior = prior
        self.levels = Levels.of(prior, self.visible.settings["weights"], full_due)

    def beliefs(self, observation: Observation, context: Context) -> ItemBeliefs:
        return ItemBeliefs(*self.levels.table(observation, context).swapaxes(0, 1))

    def reward_weights(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What a unit of `ItemBeliefs.appeal` adds to each user's reward, and what a unit of cost takes."""
        weight = fairness_weights(eta, self._fixed_weight)
        return ((1 - weight) * self.prior.hit_relevance * self.prior.mean).astype(np.float32), weight

    def _learn_model(self, training: Training) -> None:
        self.adopt(MeritPrior.learned(training, self.visible))

    def _stored_names(self) -> list[str]:
        return list(self.hyperparameters)

    def _policy_with(self, hyperparameters: dict[str, float], memory: dict | None = None) -> Policy:
        last: dict = {}

        def act(observation: Observation, context: Context) -> np.ndarray:
            ages = observation["candidate_age"]
            if context.step.all() and last and last["ages"].shape == ages.shape:
                # A visit's first scores hold for as long as only the shown items' slots have changed.
                kept = (context.candidates == last["items"]) & (ages == last["ages"])
                if ((~kept).sum(1) == context.step).all():
                    return np.where(kept, last["scores"], -np.inf).argmax(1)
            scores = self.scores(observation, context, **hyperparameters)
            last.update(items=context.candidates, ages=ages, scores=scores)
            return scores.argmax(1)

        return act
