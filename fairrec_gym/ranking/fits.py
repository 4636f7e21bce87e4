"""The models fitted to one split. Nothing here is given test data."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.ranking.lists import Embeddings, top_items
from fairrec_gym.ranking.objectives import Objective, mean_loss
from fairrec_gym.ranking.popularity import BANDS, head_mid_tail
from fairrec_gym.ranking.rerank import score_uncertainty
from fairrec_gym.ranking.settings import Hyperparameters
from fairrec_gym.ranking.stopping import validation_score
from fairrec_gym.ranking.trainer import Trainer

UNCERTAINTY_SEEDS = 5


@dataclass(frozen=True)
class Fitted:
    embeddings: Embeddings
    epochs: int
    seconds: float  # of CPU time, to fit it and all that it builds on
    group_losses: dict[str, list[float]] = field(default_factory=dict)  # for each epoch up to `epochs`
    make_lists: Callable[[Embeddings, Ratings, int], np.ndarray] = top_items

    def lists(self, seen: Ratings, length: int) -> np.ndarray:
        """(users, length) item rows, best first, without each user's items in `seen`."""
        return self.make_lists(self.embeddings, seen, length)


class Fits:
    """Plain BPR and its uncertainty are fitted once, since several methods and lambdas build on them."""

    def __init__(
        self,
        train: Ratings,
        validation: Ratings,
        hyperparameters: Hyperparameters,
        seed: int,
        labels: np.ndarray | None,
    ) -> None:
        """`labels` (items,) names the group of each item for ILE, in place of head, mid and tail."""
        self.train = train
        self.hyperparameters = hyperparameters
        self.seed = seed
        self.score = validation_score(train, validation)
        self.bands = head_mid_tail(train.item_counts)
        self.groups = self.bands
        self._group_names = list(BANDS)
        if labels is not None:
            names, self.groups = np.unique(labels, return_inverse=True)
            self._group_names = names.tolist()

    def trained(self, objective: Objective) -> Fitted:
        start = time.process_time()
        trainer = Trainer(self.train, objective, self.hyperparameters, self.seed, self.groups)
        embeddings, epochs = trainer.fit(self.score)
        curves = np.transpose(trainer.group_losses[:epochs]).tolist()
        # A small log may have no tail, and then has fewer columns than names.
        losses = dict(zip(self._group_names, curves, strict=False))
        return Fitted(embeddings, epochs, time.process_time() - start, losses)

    @cached_property
    def bpr(self) -> Fitted:
        return self.trained(mean_loss)

    @cached_property
    def uncertainty(self) -> tuple[np.ndarray, float]:
        """(items,) over `bpr` and four other seeds, and the CPU seconds that those four took.

        All train for the same epochs: where each stopped by itself, the spread would measure that.
        """
        epochs = self.bpr.epochs
        start = time.process_time()
        seeds = np.random.SeedSequence(self.seed).generate_state(UNCERTAINTY_SEEDS - 1).tolist()
        trainers = (Trainer(self.train, mean_loss, self.hyperparameters, seed) for seed in seeds)
        others = [trainer.advance(epochs) for trainer in trainers]
        return score_uncertainty([self.bpr.embeddings, *others]), time.process_time() - start
