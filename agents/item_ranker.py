"""`item-ranker`: the learned predictor, with the rule that it explores by."""

from typing import ClassVar

from fairrec_gym.agents.beliefs import TasteTracker
from fairrec_gym.agents.predictors import LearnedPredictor
from fairrec_gym.agents.ranking_policy import LEDGER_WEIGHT, ExpectedRewardPolicy
from fairrec_gym.errors import check_choice, check_number
from fairrec_gym.evaluation.rollout import Policy
from fairrec_gym.harness.predictor import SHORTLIST
from fairrec_gym.harness.rule import Rule
from fairrec_gym.harness.search import powers_of_two
from fairrec_gym.harness.training import Training
from fairrec_gym.world.visible import Visible


class ItemRanker(Rule):
    """Scores each item by the reward that it should bring, now and later.

    Args:
        visible: What it may know of the world.
        seed: For its random draws.
        explore: The optimism, in standard errors, about little-known items while it trains.
        ledger_weight: Multiplies the worth of fair exposure. Under a bound it is tuned.
        variety_weight: Multiplies the cost of sameness.
        lookahead: False leaves out what an item does to later steps and later users.
        shortlist: About how many of a user's best items it chooses among, or None for all.
    """

    env_settings: ClassVar = {"action": "item", "observation": "dict"}
    predictor: LearnedPredictor
    _PREDICTOR_KEY = ""

    def __init__(
        self,
        visible: Visible,
        seed: int = 0,
        explore: float = 2.0,
        ledger_weight: float = LEDGER_WEIGHT,
        variety_weight: float = 1.0,
        lookahead: bool = True,
        shortlist: int | None = SHORTLIST,
    ) -> None:
        super().__init__(visible, seed, shortlist=shortlist)
        check_number("ledger_weight", ledger_weight, 0, 100)
        check_number("variety_weight", variety_weight, 0, 100)
        check_choice("lookahead", lookahead, (True, False))
        self.predictor = LearnedPredictor(visible, seed, explore)
        self.hyperparameters = {"ledger_weight": ledger_weight, "variety_weight": variety_weight}
        self._lookahead = lookahead
        if visible.play.bound is not None:
            self._grids = {"ledger_weight": powers_of_two(-5, 8)}

    def _learn_model(self, training: Training) -> None:
        self.predictor.is_fitted = True
        for _ in self.predictor.stages(training):
            training.report()

    def _policy_with(self, hyperparameters: dict[str, float], memory: dict | None = None) -> Policy:
        beliefs = TasteTracker(self.predictor)
        shortlists = self.predictor.shortlists(self._shortlist, memory, beliefs)
        foresight = self.predictor.foresight
        return ExpectedRewardPolicy(
            self.visible, shortlists, beliefs, foresight, lookahead=self._lookahead, **hyperparameters
        )
