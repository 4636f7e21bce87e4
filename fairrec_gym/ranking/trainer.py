"""Bayesian Personalized Ranking (Rendle et al. 2009) under any objective, an epoch at a time."""

import math

import numpy as np

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.progress import counted
from fairrec_gym.ranking.kernels import (
    aligned_zeros,
    draw_triples,
    gather_gradients,
    lazy_adam_step,
    triple_margins,
)
from fairrec_gym.ranking.lists import Embeddings
from fairrec_gym.ranking.objectives import Objective
from fairrec_gym.ranking.settings import Hyperparameters
from fairrec_gym.ranking.stopping import Checkpoint, Score, train_to_best

# Validation comes after this many steps or this many epochs, whichever is less. Counting in epochs
# alone would run out of patience on a small log, whose epochs have few steps.
_CHECK_STEPS, _CHECK_EPOCHS = 250, 20


class Trainer:
    """A step reads and writes only the rows in its batch, so its cost does not depend on the table's size."""

    def __init__(
        self,
        positives: Ratings,
        objective: Objective,
        hyperparameters: Hyperparameters,
        seed: int,
        groups: np.ndarray | None = None,
    ) -> None:
        """`groups` (items,) only says how `group_losses` is recorded. By default all items are one group."""
        self.group_losses: list[np.ndarray] = []  # each group's mean loss in each epoch; NaN without samples
        self._groups = np.zeros(len(positives.items), np.intp) if groups is None else groups
        self._positives = positives
        self._objective = objective
        self._hyperparameters = hyperparameters
        self._rng = np.random.default_rng([seed, 1])  # apart from the stream that splits the data
        self._users = len(positives.users)
        rows = self._users + len(positives.items)
        self._table = aligned_zeros(rows, hyperparameters.factors)
        np.concatenate([self._xavier(self._users), self._xavier(len(positives.items))], out=self._table)
        self._table[np.flatnonzero(np.diff(positives.user_starts) == 0)] = 0  # no step would reach them
        self._means = aligned_zeros(rows, hyperparameters.factors)
        self._squares = aligned_zeros(rows, hyperparameters.factors)
        self._slots = np.full(len(self._table), -1, np.int32)
        self._gradients = aligned_zeros(min(rows, 3 * hyperparameters.batch_size), hyperparameters.factors)
        self._steps = 0

    def fit(self, score: Score) -> Checkpoint:
        steps = math.ceil(len(self._positives) / self._hyperparameters.batch_size)
        epochs_per_check = min(math.ceil(_CHECK_STEPS / steps), _CHECK_EPOCHS)
        return train_to_best(self.advance, epochs_per_check, score, self._hyperparameters.epochs)

    def advance(self, epochs: int) -> Embeddings:
        for _ in counted(epochs, "Epochs", "epoch"):
            self.epoch()
        return self.embeddings()

    def embeddings(self) -> Embeddings:
        """A copy, which further training leaves alone."""
        return Embeddings(self._table[: self._users].copy(), self._table[self._users :].copy())

    def epoch(self) -> None:
        items = len(self._positives.items)
        size = self._hyperparameters.batch_size
        triples = draw_triples(self._positives.user_starts, self._positives.item_rows, items, self._rng)
        losses = np.empty(len(triples))
        for first in range(0, len(triples), size):
            losses[first : first + size] = self.step(triples[first : first + size])
        groups = self._groups[triples[:, 1] - self._users]
        count = self._groups.max() + 1
        with np.errstate(invalid="ignore"):
            self.group_losses.append(np.bincount(groups, losses, count) / np.bincount(groups, None, count))

    def step(self, triples: np.ndarray) -> np.ndarray:
        """One update from (n, 3) triples. Returns their losses `-ln sigmoid(margin)` before it."""
        margins = triple_margins(self._table, triples)
        losses = np.maximum(-margins, 0) + np.log1p(np.exp(-np.abs(margins)))
        # The loss's derivative by the margin, sigmoid(margin) - 1, is exp(-loss) - 1.
        slopes = self._objective(losses, triples[:, 1] - self._users).astype(np.float32) * np.expm1(-losses)
        decay = np.float32(self._hyperparameters.l2 / len(triples))
        rows = gather_gradients(self._table, triples, slopes, decay, self._slots, self._gradients)
        self._steps += 1
        rate = float(self._hyperparameters.learning_rate)
        lazy_adam_step(self._table, self._means, self._squares, rows, self._gradients, rate, self._steps)
        return losses

    def _xavier(self, rows: int) -> np.ndarray:
        factors = self._hyperparameters.factors
        return self._rng.standard_normal((rows, factors), np.float32) * math.sqrt(2 / (rows + factors))
