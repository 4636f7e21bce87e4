"""Our predictors, and `item-ranker`: the learned one, with the rule that it explores by."""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple, Self, cast

import numpy as np

from fairrec_gym import Predictor, Rule, Shortlists, Training, Visible, plugins
from fairrec_gym.agents.predicting.expected_reward import LEDGER_WEIGHT, ExpectedRewardPolicy, Foresight
from fairrec_gym.agents.predicting.tastes import FactorLearner, FactorModel, TasteTracker
from fairrec_gym.data.ratings import Ratings
from fairrec_gym.engine.observations import Policy
from fairrec_gym.engine.rewards import fairness_share
from fairrec_gym.errors import check_choice, check_number
from fairrec_gym.harness.predictor import SHORTLIST, Updater
from fairrec_gym.harness.search import powers_of_two
from fairrec_gym.records import user_code
from fairrec_gym.records.digests import digest
from fairrec_gym.tasks.engagement import Engagement, Fatigue, Patience
from fairrec_gym.world.cache import Arrays
from fairrec_gym.world.visible import relevance_gain, shrunk_means

_ROWS = 64
_STAGES = 10
_REFITS = 20
# Sweeps of the Gibbs chain: thrown away at first, and averaged for the first fit, a refit and the last fit.
_BURN_IN = 20
_FIRST_SWEEPS = 10
_REFIT_SWEEPS = 2
_LAST_SWEEPS = 20
_PRIOR_TRIALS = 5  # An item that nobody has rated is taken to be as well known as this.


class VisiblePredictor(Predictor):
    """`top-rated`'s score plus `mf`'s."""

    scale = 2.0

    def __init__(self, visible: Visible, seed: int = 0) -> None:
        super().__init__(visible, seed)
        self._means = shrunk_means(visible)
        self._gain = relevance_gain(visible)
        self._vectors: dict[int, np.ndarray] = {}

    def scores(self, users: np.ndarray) -> np.ndarray:
        known = self.visible.user_vectors
        if self._vectors:
            vectors = np.array([self._vectors[n] if n in self._vectors else known[n] for n in users.tolist()])
        else:
            vectors = known[users]
        scores = (vectors * self._gain) @ self.visible.item_vectors.T
        scores += self._means
        return scores

    def average_scores(self) -> np.ndarray:
        if not self._new_items.size:
            return self._means
        return np.append(self._means, super().average_scores()[len(self._means) :] / np.float32(self.scale))

    def set_user(self, user: int, items: np.ndarray, ratings: np.ndarray, vector: np.ndarray) -> None:
        self._vectors[user] = vector.astype(np.float32)


class Boredom(NamedTuple):
    """A bored user turns a hit into the best miss."""

    best_miss: float
    worst_hit: float
    near_misses: float  # the share of true misses that are the best one

    @classmethod
    def of(cls, ratings: Ratings) -> Self:
        misses = ratings.relevance[~ratings.liked]
        best = misses.max(initial=-1)
        return cls(best, ratings.relevance[ratings.liked].min(), (misses == best).sum() / max(len(misses), 1))


class LearnedPredictor(Predictor):
    """A factor model that explores as `item-ranker`, is refitted on the answers, and updates within a visit.

    `explore` is the optimism, in standard errors, about little-known items while it trains.
    """

    model: FactorModel
    boredom: Boredom | None = None
    foresight: Foresight | None = None

    def __init__(self, visible: Visible, seed: int = 0, explore: float = 2.0) -> None:
        super().__init__(visible, seed)
        check_number("explore", explore, 0, 100)
        self._explore = explore
        if {Fatigue, Patience} <= set(visible.task.mechanics):
            self.boredom = Boredom.of(visible.ratings_with_misses)
            self.foresight = Foresight(visible.play.horizon, cast(Engagement, visible.task).patience)

    def fit(self) -> None:
        self._first_fit()

    def learn(self, training: Training) -> None:
        for _ in self.stages(training):
            pass

    def stages(self, training: Training) -> Iterator[None]:
        """`learn`, with a pause after each tenth of the budget."""
        visible = self.visible
        name = plugins.name_of(type(self))
        seen = digest(visible.ratings.digest(), visible.item_vectors, visible.diversity, visible.targets)
        key = [user_code.is_ours(name) or name, self.seed, self._explore, fairness_share(visible.play), seen]
        for state in training.shared(key, self._explored):
            self.restore(state)
            yield

    def scores(self, users: np.ndarray) -> np.ndarray:
        means, _ = self.model.beliefs(users, self.relevance_of(users))
        return self.model.predict(means)

    def updater(self) -> Updater | None:
        return TasteTracker(self)

    def state(self) -> Arrays:
        return self.model.arrays() | (self.foresight.state() if self.foresight else {})

    def restore(self, state: Arrays) -> None:
        self.model = FactorModel(*(state[name] for name in FactorModel.__dataclass_fields__))
        if self.foresight:
            self.foresight.restore(state)

    def _first_fit(self) -> FactorLearner:
        learner = FactorLearner(self.visible.ratings_with_misses, np.random.default_rng(self.seed))
        learner.sample(_BURN_IN)
        self.model = learner.sample(_FIRST_SWEEPS)
        return learner

    def _explored(self, training: Training) -> Iterator[Arrays]:
        learner = self._first_fit()
        beliefs = TasteTracker(self)

        def optimism(items: np.ndarray | slice) -> np.ndarray:
            # The last steps are greedy, so that the value learned is that of the final policy.
            errors = self._explore * min(max(4 - 4.5 * training.steps_taken / training.steps, 0), 1)
            trials = learner.trials[items] + _PRIOR_TRIALS
            return np.float32(errors * np.sqrt(self.model.variance)) / np.sqrt(trials)

        shortlists = Shortlists(
            lambda users: self.scores(users) + optimism(slice(None)),
            SHORTLIST,
            lambda observation, shortlist: beliefs(observation, shortlist) + optimism(shortlist.items),
        )
        policy = ExpectedRewardPolicy(self.visible, shortlists, beliefs, self.foresight)
        refits = stages = 0
        for step in training.play(policy, _ROWS):
            users, items, relevance = step.answers
            learner.add(users, items, beliefs.if_fresh(slice(None), items, relevance))
            if self.foresight:
                self.foresight.add(step, beliefs.outlook(), policy.similarity)
            progress = training.steps_taken / training.steps
            if refits < int(progress * _REFITS) < _REFITS:
                refits = int(progress * _REFITS)
                self.model = learner.sample(_REFIT_SWEEPS, self.model)
            if stages < int(progress * _STAGES) < _STAGES:
                stages = int(progress * _STAGES)
                yield self.state()
        learner.sample(_REFIT_SWEEPS)
        self.model = learner.sample(_LAST_SWEEPS)
        yield self.state()


class FittedPredictor(LearnedPredictor):
    """The same model with no feedback from training users: what it lacks is what feedback is worth."""

    def learn(self, training: Training) -> None:
        self.fit()

    def fit(self) -> None:
        self.model = self._first_fit().sample(_LAST_SWEEPS)


class FrozenPredictor(LearnedPredictor):
    """The learned model, with no update within a visit."""

    def updater(self) -> None:
        return None


class ItemRanker(Rule):
    """Scores each item by the reward that it should bring, now and later. See docs/agents/item-ranker.md."""

    env_settings: ClassVar = {"action": "item", "observation": "dict"}
    predictor: LearnedPredictor
    _PREDICTOR_KEY = ""

    def __init__(
        self,
        visible: Visible,
        seed: int = 0,
        explore: float = 2.0,
        ledger_weight: float | None = None,
        variety_weight: float = 1.0,
        lookahead: bool = True,
        shortlist: int | None = SHORTLIST,
    ) -> None:
        super().__init__(visible, seed, shortlist=shortlist)
        if ledger_weight is None:  # The cost is known exactly, and leaves nothing over for later steps.
            ledger_weight = 1.0 if visible.play.fairness_term == "cost" else LEDGER_WEIGHT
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
        foresight = self.predictor.foresight if self._lookahead else None
        return ExpectedRewardPolicy(
            self.visible, shortlists, beliefs, foresight, lookahead=self._lookahead, **hyperparameters
        )
