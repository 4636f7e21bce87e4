"""The half of a rule-based agent that says how much each user will like each item."""

from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from scipy.sparse import csr_array

from fairrec_gym import InputError, Shortlist, Shortlists, Training, Visible, plugins
from fairrec_gym.engine.observations import Observation
from fairrec_gym.records import user_code
from fairrec_gym.world.cache import Arrays

PREDICTORS = {
    "visible": "fairrec_gym.agents.predicting.predictors:VisiblePredictor",
    "fitted": "fairrec_gym.agents.predicting.predictors:FittedPredictor",
    "frozen": "fairrec_gym.agents.predicting.predictors:FrozenPredictor",
    "learned": "fairrec_gym.agents.predicting.predictors:LearnedPredictor",
}
SHORTLIST = 400
# A new item starts as an average one, and that guess counts as this many answers.
_GUESSED_ANSWERS = 5
_AVERAGED_USERS = 64

Updater = Callable[[Observation, Shortlist], np.ndarray]


class Predictor:
    """Implement `scores`, and `fit` if it has anything to fit. Choose it with `predictor="module:Class"`.

    `visible` and `seed` are as for an `Agent`.

    Attributes:
        scale: A score is this many times the expected relevance, which runs from -1 to 1.
    """

    scale: ClassVar[float] = 1.0

    def __init_subclass__(cls) -> None:
        user_code.digests(plugins.name_of(cls))  # while the file still holds what was imported

    def __init__(self, visible: Visible, seed: int = 0) -> None:
        self.visible = visible
        self.seed = seed
        self.is_fitted = False
        self._item_count = len(visible.groups)
        self._given: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._new_items = np.zeros((2, 0))  # each one's sum of relevance, and count of answers

    @staticmethod
    def named(name: str | type, visible: Visible, seed: int = 0) -> "Predictor":
        """One of ours by name, `module:Class`, or a class. Call its `fit`, `learn` or `restore` next."""
        return plugins.load_class("predictor", name, PREDICTORS, Predictor)(visible, seed)

    def fit(self) -> None:
        """Fits it to `visible` alone, so that it meets no simulated user."""

    def learn(self, training: Training) -> None:
        """In place of `fit`, and may spend the budget. One that does needs `state` and `restore`."""
        self.fit()

    def scores(self, users: np.ndarray) -> np.ndarray:
        """(len(users), items) when a visit begins. Read users through `relevance_of`, to serve new ones."""
        raise NotImplementedError(f"{type(self).__name__} needs a scores() method.")

    def updater(self) -> Updater | None:
        """A fresh function `(observations, shortlist) -> (rows, K) scores`, if a visit's answers move them.

        It is called at each step, finds the answers in `shortlist.context`, and may keep state for each row.
        """
        return None

    def state(self) -> dict[str, np.ndarray]:
        """All that has been learned, as arrays of numbers. With none, loading fits it again."""
        return {}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Takes back what `state` gave."""
        self.fit()

    def fitted(self) -> Self:
        """Itself, after `fit` unless `is_fitted` is set. So an untrained agent can act."""
        if not self.is_fitted:
            self.fit()
            self.is_fitted = True
        return self

    def relevance_of(self, users: np.ndarray) -> csr_array:
        """(len(users), items) sparse: their ratings as relevance, with implicit feedback's sampled misses."""
        ratings = self.visible.ratings_with_misses
        items, values = zip(*(self._given.get(n) or ratings.of_user(n) for n in users.tolist()), strict=True)
        ends = np.cumsum([0, *map(len, items)])
        cells = ratings.scale.relevance(np.concatenate(values)), np.concatenate(items), ends
        return csr_array(cells, shape=(len(users), self._item_count))

    def set_user(self, user: int, items: np.ndarray, ratings: np.ndarray, vector: np.ndarray) -> None:
        """For serving: the row `user`, which may be a new one, now has just these ratings and this vector."""
        is_old = items < self._item_count
        self._given[user] = items[is_old].astype(np.int32), ratings[is_old].astype(np.float32)

    def add_items(self, total: int) -> None:
        """For serving: more rows, up to `total`. A new item's score follows the mean of its answers."""
        count = total - self._item_count - self._new_items.shape[1]
        self._new_items = np.pad(self._new_items, ((0, 0), (0, count)))

    def add_answer(self, item: int, rating: float, weight: int = 1) -> None:
        """For serving: a new item learns from this rating. A `weight` of -1 takes it back."""
        if item >= self._item_count:
            relevance = self.visible.ratings.scale.relevance(np.float64(rating))  # type: ignore[arg-type]
            self._new_items[:, item - self._item_count] += weight * relevance, weight

    def predict(self, users: np.ndarray) -> np.ndarray:
        """`scores`, checked, and followed by those of the new items."""
        scores = self.scores(users)
        if np.shape(scores) != (len(users), self._item_count):
            raise InputError(
                f"{type(self).__name__}.scores() must give a row for each user and a column for each item: "
                f"{(len(users), self._item_count)}, not {np.shape(scores)}."
            )
        sums, counts = self._new_items
        if not len(counts):
            return scores
        guess = _GUESSED_ANSWERS * scores.mean(1, keepdims=True)
        return np.hstack([scores, (guess + self.scale * sums) / (_GUESSED_ANSWERS + counts)])

    def average_scores(self) -> np.ndarray:
        """(items,) the part of a score that is not personal."""
        return self.predict(self.visible.splits["train"][:_AVERAGED_USERS]).mean(0, dtype=np.float32)

    def shortlists(
        self, size: int | None = SHORTLIST, memory: dict | None = None, updater: Updater | None = None
    ) -> Shortlists:
        """Fresh `Shortlists` of its predictions, for one policy. `updater` stands in for a fresh one."""
        updater = updater or self.updater()
        if updater is None or not self._new_items.size:
            return Shortlists(self.predict, size, updater, memory)

        def of_old_items(observation: Observation, shortlist: Shortlist) -> np.ndarray:
            old = replace(shortlist, items=np.minimum(shortlist.items, self._item_count - 1), is_whole=False)
            return np.where(shortlist.items < self._item_count, updater(observation, old), shortlist.scores)

        return Shortlists(self.predict, size, of_old_items, memory)


def state_of_predictor(predictor: Predictor, prefix: str = "predictor.") -> Arrays:
    """As a part of its agent's state."""
    return {prefix + name: array for name, array in predictor.fitted().state().items()}


def restore_predictor(predictor: Predictor, state: Arrays, prefix: str = "predictor.") -> None:
    """From its agent's state."""
    predictor.restore({name.removeprefix(prefix): state[name] for name in state if name.startswith(prefix)})
    predictor.is_fitted = True
