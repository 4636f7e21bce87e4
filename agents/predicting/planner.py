"""`planner`: the exact best plan of a visit, by dynamic programming over the counts of the groups."""

import math
from collections.abc import Mapping
from functools import cache
from typing import ClassVar

import numpy as np

from fairrec_gym import Rule, Shortlist, Visible
from fairrec_gym.agents.predicting.expected_reward import WHOLE_WEIGHT
from fairrec_gym.compiled import jit
from fairrec_gym.engine.observations import Observation
from fairrec_gym.engine.retrieval import empty_lists, keep_best
from fairrec_gym.engine.rewards import fairness_share, fairness_weights
from fairrec_gym.errors import check_choice
from fairrec_gym.harness.predictor import SHORTLIST
from fairrec_gym.harness.rule import Allocator
from fairrec_gym.harness.search import powers_of_two
from fairrec_gym.tasks.platform import VisitClock

_MOST_STATES = 60_000
_NO_ITEM = -1e3  # the gain of a step whose group has run out


class Planner(Rule):
    """Plans the rest of the visit again at each step. With `lookahead=False` it plans that step alone.

    It seeks the most reward. Under a bound it seeks relevance less `cost_weight` times the cost.
    """

    env_settings: ClassVar = {"action": "item", "observation": "dict"}
    no_slates = "it counts whole items, and a slate's positions have shares of one"

    def __init__(
        self,
        visible: Visible,
        seed: int = 0,
        predictor: str | type = "learned",
        lookahead: bool = True,
        shortlist: int | None = SHORTLIST,
    ) -> None:
        super().__init__(visible, seed, predictor, shortlist)
        check_choice("lookahead", lookahead, (True, False))
        self._lookahead = lookahead
        if visible.play.bound is not None:
            self.hyperparameters = {"cost_weight": 1.0}
            self._grids = {"cost_weight": powers_of_two(-7, 2, 0.25)}

    @classmethod
    def refusal(cls, visible: Visible, options: Mapping[str, object]) -> str | None:
        return why_no_plan(visible, plan_steps(visible) if options.get("lookahead", True) else 1)

    def allocator(self, cost_weight: float | None = None) -> Allocator:
        fixed = fairness_share(self.visible.play)
        reach = plan_steps(self.visible) if self._lookahead else 1

        def allocate(observation: Observation, shortlist: Shortlist) -> np.ndarray:
            eta = observation["diversity"][:, 0]
            weight = fairness_weights(eta, fixed)
            if cost_weight is None:
                weights = (WHOLE_WEIGHT - weight) / self.predictor.scale, weight
            else:
                weights = np.full_like(eta, 1 / self.predictor.scale), np.full_like(eta, cost_weight)
            return planned(self.visible, shortlist, weights, reach, by_cost=cost_weight is not None)

        return allocate


def plan_steps(visible: Visible) -> int:
    """A group's costs only rise and no order changes them, so under that term the best next item is exact."""
    return 1 if visible.play.fairness_term == "cost" else visible.play.horizon


def why_no_plan(visible: Visible, steps: int) -> str | None:
    if others := [mechanic for mechanic in visible.task.mechanics if mechanic is not VisitClock]:
        return f"a plan would have to foresee the task's {others[0].__name__}"
    groups = len(visible.targets)
    if math.comb(steps + groups, steps) > _MOST_STATES:
        return f"{groups} groups in {steps} steps have over {_MOST_STATES:,} counts, too many to list"
    return None


def planned(
    visible: Visible, shortlist: Shortlist, weights: tuple[np.ndarray, ...], reach: int, by_cost: bool = False
) -> np.ndarray:
    """(rows,) the first item of the best plan of up to `reach` steps, under (rows,) `weights` of each term.

    Fairness depends on the groups alone, so a group's items are taken best first, and a plan is an order of
    groups. `by_cost` puts minus the cost in place of the task's fairness term.
    """
    of_relevance, of_fairness = weights
    context = shortlist.context
    rows, groups = context.ledger.shape
    left = np.clip(visible.play.horizon - context.step, 1, reach)
    steps = int(left.max())
    best = empty_lists((rows, groups, steps))
    scores = np.where(shortlist.allowed, shortlist.scores, -np.inf).astype(np.float32)
    for row, own_groups in enumerate(shortlist.groups):
        keep_best(scores[row : row + 1], own_groups, best[row : row + 1])
    gains = of_relevance[:, None, None] * best["score"].clip(_NO_ITEM)
    relevance = np.where(best["item"] < 0, _NO_ITEM, gains)
    chosen = np.empty(rows, np.int64)
    # Rows that are equally far through their episodes share one table of fairness terms.
    moments = np.column_stack([context.step, context.elapsed, context.length])
    for step, elapsed, length in np.unique(moments, axis=0):
        alike = (moments == (step, elapsed, length)).all(1)
        fewest = context.ledger[alike].min(0)
        offsets = (context.ledger[alike] - fewest).astype(np.uint32)
        counts = fewest[:, None] + np.arange(1, int(offsets.max()) + steps + 1)
        terms = _fairness_terms(visible, step, elapsed, length, counts, left[alike][0], by_cost)
        states = _states(groups, reach)
        chosen[alike] = _first_groups(relevance[alike], of_fairness[alike], terms, offsets, *states)
    slots = best["item"][np.arange(rows), chosen, 0]
    return shortlist.items[np.arange(rows), slots].astype(np.int64)


def _fairness_terms(
    visible: Visible, step: int, elapsed: int, length: int, counts: np.ndarray, steps: int, by_cost: bool
) -> np.ndarray:
    """(steps, l, k): at [t, g, k], of the item that brings group g to `counts[g, k]`, t steps from now."""
    targets = visible.targets[:, None]
    if by_cost or visible.play.fairness_term == "cost":
        at_visits_end = elapsed - step + visible.play.horizon
        return -np.clip(counts - targets * at_visits_end, 0, 1)[None].repeat(steps, 0)
    later = elapsed + np.arange(1, steps + 1)[:, None, None]
    return visible.task.fairness_terms(targets, counts / later, later / length)


@cache
def _states(groups: int, steps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The counts that under `steps` items can give, by their number of items.

    Returns those counts (states, l), the state after one more item of each group (states, l), and where the
    states of each number of items begin (steps + 2,).
    """
    one_more = np.eye(groups, dtype=np.uint32)
    levels, starts, after = [np.zeros((1, groups), np.uint32)], [0, 1], []
    for _ in range(steps):
        reached = (levels[-1][:, None] + one_more).reshape(-1, groups)
        level, numbers = np.unique(reached, axis=0, return_inverse=True)
        after.append(starts[-1] + numbers.reshape(-1, groups))
        levels.append(level)
        starts.append(starts[-1] + len(level))
    return np.vstack(levels[:-1]), np.vstack(after).astype(np.uint32), np.array(starts)


@jit(cache=True, fastmath={"nnan", "nsz"})
def _first_groups(
    relevance: np.ndarray,
    of_fairness: np.ndarray,
    terms: np.ndarray,
    offsets: np.ndarray,
    counts: np.ndarray,
    after: np.ndarray,
    starts: np.ndarray,
) -> np.ndarray:
    """(rows,) Backward induction over the steps of `terms`, where a row's counts begin at its `offsets`."""
    steps, groups, _ = terms.shape
    first = np.empty(len(relevance), np.int64)
    values = np.empty(starts[-1])
    gains = np.empty((groups, steps))  # at [g, k], of group g's (k + 1)th further item
    for row in range(len(relevance)):
        values[starts[steps] : starts[steps + 1]] = 0
        for step in range(steps - 1, -1, -1):
            for group in range(groups):
                own_terms = terms[step, group, offsets[row, group] :]
                for more in range(step + 1):
                    gains[group, more] = relevance[row, group, more] + of_fairness[row] * own_terms[more]
            for state in range(np.uint64(starts[step]), np.uint64(starts[step + 1])):
                highest = -1e30
                for group in range(groups):
                    highest = max(highest, gains[group, counts[state, group]] + values[after[state, group]])
                values[state] = highest
        first[row] = (gains[:, 0] + values[after[0]]).argmax()
    return first
