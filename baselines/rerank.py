"""Fair references: a predictor's scores, re-ranked for the groups' targets and for variety.

The last three are published online rankers, whose departures docs/agents/fair-rankers.md lists. Each adds a
bonus for every group to the scores, and sorts once for the whole slate.
"""

from typing import ClassVar

import numpy as np

from fairrec_gym import Agent, Context, Rule, Shortlist, Shortlists, Visible
from fairrec_gym.agents.predicting.predictors import VisiblePredictor
from fairrec_gym.engine.observations import Policy
from fairrec_gym.harness.rule import Allocator
from fairrec_gym.harness.search import powers_of_two
from fairrec_gym.tasks.engagement import listed_similarity
from fairrec_gym.world.visible import item_directions

_GOLDEN_RATIO = (1 + 5**0.5) / 2
# Taken off the scores of a group that has spent its budget, so that it comes last.
_OVER_BUDGET = 1e3


def allotments(context: Context, targets: np.ndarray) -> np.ndarray:
    """(rows, l) each episode's whole numbers of items, rounded so that over many users they are on target.

    This is systematic sampling, from offsets that the golden ratio spreads evenly over the users.
    """
    offsets = context.users[:, None] * _GOLDEN_RATIO % 1
    return np.diff(np.floor(context.length[:, None] * np.cumsum(targets) + offsets), axis=1, prepend=0)


def by_quota(shortlist: Shortlist, targets: np.ndarray, allots: bool = False) -> np.ndarray:
    """The best item of the groups that have one left and are furthest short, of target or allotment."""

    def choose(now: Shortlist) -> np.ndarray:
        context = now.context
        short = allotments(context, targets) - context.ledger if allots else context.deficits(targets)
        short = np.where(now.groups_left, short, -np.inf)
        return now.best(bonuses=np.where(short >= short.max(1, keepdims=True) - 1e-9, 0, -np.inf))

    return shortlist.one_by_one(choose)


def prices(context: Context, targets: np.ndarray, strength: float) -> np.ndarray:
    """(rows, l) bonuses. In units of an average group's due, one strength means the same for any weights."""
    return strength * context.deficits(targets) / (targets * len(targets))


class Quota(Agent):
    """The visible predictor's best item, always from a group that is furthest below its target."""

    allots = True

    def __init__(self, visible: Visible, seed: int = 0) -> None:
        super().__init__(visible, seed)
        self.predictor = VisiblePredictor(visible, seed)

    def scores(self, users: np.ndarray) -> np.ndarray:
        """(len(users), items)"""
        return self.predictor.predict(users)

    def policy(self) -> Policy:
        visible = self.visible
        targets = visible.targets
        shortlists = Shortlists(self.scores)
        # Where an episode cannot reach every group, the plain rule would pick the same ones every time.
        allots = self.allots and not visible.task.reaches_every_group(len(targets), visible.visit_items)
        return lambda observation, context: by_quota(shortlists(observation, context), targets, allots)


class Price(Rule):
    """The score, plus a bonus for each group's deficit."""

    GRIDS: ClassVar = {"strength": [0.0, *powers_of_two(-9, 5)]}
    START: ClassVar = {"strength": 0.125}

    def allocator(self, strength: float) -> Allocator:
        def choose(now: Shortlist) -> np.ndarray:
            return now.best(bonuses=prices(now.context, self.visible.targets, strength))

        return lambda _, shortlist: shortlist.one_by_one(choose)


class MaximalMarginalRelevance(Rule):
    """`price`, less a penalty for resembling the last few items shown (Carbonell and Goldstein 1998).

    `taste` weighs the personal part of the score, which favours items that are alike.
    """

    GRIDS: ClassVar = {
        **Price.GRIDS,
        "variety": [0.0, *powers_of_two(-5, 3, 0.25)],
        "taste": np.linspace(0, 2, 17).tolist(),
    }
    START: ClassVar = {**Price.START, "variety": 0.0, "taste": 1.0}

    def allocator(self, strength: float, variety: float, taste: float) -> Allocator:
        units = item_directions(self.visible) if variety else None
        average = self.predictor.average_scores() if taste != 1 else None

        def allocate(_: object, shortlist: Shortlist) -> np.ndarray:
            scores = shortlist.scores
            if average is not None:
                scores = np.float32(taste) * scores + (np.float32(1 - taste) * average).take(shortlist.items)

            def choose(now: Shortlist) -> np.ndarray:
                bonuses = prices(now.context, self.visible.targets, strength)
                if units is None:
                    return now.best(scores, bonuses)
                return now.best(scores - np.float32(variety) * listed_similarity(units, now), bonuses)

            if not variety:
                return shortlist.one_by_one(choose)
            return shortlist.context.one_by_one(lambda moment: choose(shortlist.at(moment)))

        return allocate


class FairCo(Price):
    """A proportional controller of exposure over merit (Morik, Singh, Hong and Joachims 2020).

    Its error differs from `price`'s bonus by a constant, so on single items the two are one agent.
    """

    def allocator(self, strength: float) -> Allocator:
        targets, size = self.visible.targets, self.visible.play.slate_size
        return lambda _, now: now.best(bonuses=size * prices(now.context, targets, strength))


class ProviderMaxMin(Rule):
    """P-MMF (Xu et al. 2023): momentum descent on the dual of max-min fairness, with a budget for each group.

    `trade_off` is the paper's lambda, `rate` its step size, and `momentum` the newest gradient's weight.
    The gradient is what is left of a group's budget, less what it was just shown. With `whole_budget` at 1
    it takes the whole budget there, as the authors' later code in FairDiverse does. With `capped` at 0, a
    group that has spent its budget is held back by its dual alone.
    """

    GRIDS: ClassVar = {
        "rate": powers_of_two(-15, 4, 0.25),
        "trade_off": powers_of_two(-8, 7, 0.5),
        "momentum": powers_of_two(-4, 0, 0.5),
        "whole_budget": [0.0, 1.0],
        "capped": [0.0, 1.0],
    }
    START: ClassVar = {"rate": 0.125, "trade_off": 1.0, "momentum": 0.5, "whole_budget": 1.0, "capped": 0.0}

    def allocator(
        self, rate: float, trade_off: float, momentum: float, whole_budget: float, capped: float
    ) -> Allocator:
        targets = self.visible.targets
        budgets = (1 + 1 / len(targets)) * targets
        momentum = min(momentum, 1)
        last: dict[str, np.ndarray] = dict.fromkeys(("duals", "gradient", "ledger"), np.zeros(1))
        last["elapsed"] = np.zeros(1, np.int64)

        def allocate(_: object, shortlist: Shortlist) -> np.ndarray:
            context = shortlist.context
            ledger = context.ledger
            length = context.length[:, None]
            left = budgets - ledger / length
            # In serving, other visits may have taken steps since this policy's last. It takes those at once.
            steps = (context.elapsed - last["elapsed"])[:, None]
            summed = steps * (budgets if whole_budget else left) - (ledger - last["ledger"])
            newest = summed / np.maximum(steps, 1)
            gradient = momentum * newest + (1 - momentum) * last["gradient"]
            descent = gradient + (summed - newest)
            weighted = budgets * last["duals"] - rate / np.sqrt(length) * descent / budgets
            duals = within_dual_region(weighted, trade_off) / budgets
            duals[context.new_episode] = 0
            gradient[context.new_episode] = 0
            last.update(duals=duals, gradient=gradient, ledger=ledger, elapsed=context.elapsed)
            return shortlist.best(bonuses=-duals - np.where(left <= 0, capped * _OVER_BUDGET, 0))

        return allocate


def within_dual_region(points: np.ndarray, radius: float) -> np.ndarray:
    """The nearest (rows, l) points whose negative parts add up to no less than `-radius`."""
    debts = np.maximum(-points, 0)
    largest = -np.sort(-debts, axis=1)
    cut = ((largest.cumsum(1) - radius) / np.arange(1, points.shape[1] + 1)).max(1, keepdims=True)
    return points + np.minimum(debts, np.maximum(cut, 0))


class FrankWolfe(Rule):
    """Offr (Usunier, Do and Dohmatob 2022): ascends utility less `beta` times the gaps' smoothed norm.

    With `pacing`, beta grows from 0 and is whole after `1 / pacing` of the episode.
    """

    GRIDS: ClassVar = {
        "beta": powers_of_two(-4, 13),
        "smoothing": powers_of_two(-16, 0, 1),
        "pacing": powers_of_two(-1, 8, 0.5),
    }
    START: ClassVar = {"beta": 1.0, "smoothing": 2.0**-8, "pacing": 4.0}

    def allocator(self, beta: float, smoothing: float, pacing: float) -> Allocator:
        targets = self.visible.targets

        def allocate(_: object, shortlist: Shortlist) -> np.ndarray:
            context = shortlist.context
            elapsed = context.elapsed[:, None]
            gaps = (context.ledger - targets * elapsed) / np.maximum(elapsed, 1)
            norm = np.sqrt(smoothing + (gaps**2).mean(1, keepdims=True))
            paced = beta * np.minimum(pacing * elapsed / context.length[:, None], 1)
            return shortlist.best(bonuses=-paced * gaps / (len(targets) * norm))

        return allocate
