"""Fair references: a predictor's scores, re-ranked for the groups' targets and for variety."""

from typing import ClassVar

import numpy as np

from fairrec_gym import Agent, Context, Rule, Shortlist, Shortlists, Visible
from fairrec_gym.agents.predicting.predictors import VisiblePredictor
from fairrec_gym.harness.rollout import Policy
from fairrec_gym.harness.rule import Allocator
from fairrec_gym.harness.search import powers_of_two
from fairrec_gym.tasks.engagement import listed_similarity
from fairrec_gym.world.visible import item_directions

_GOLDEN_RATIO = (1 + 5**0.5) / 2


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
