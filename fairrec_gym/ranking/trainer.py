"""Bayesian Personalized Ranking (Rendle et al. 2009) under any objective: its compiled loops, and `Trainer`.

Users and items share one table, users first. A triple is the table rows (user, positive, negative).
"""

import math
from collections.abc import Callable

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fairrec_gym.compiled import inlined, jit
from fairrec_gym.data.ratings import Ratings
from fairrec_gym.progress import counted
from fairrec_gym.ranking.lists import Embeddings
from fairrec_gym.ranking.objectives import Objective
from fairrec_gym.ranking.settings import Hyperparameters
from fairrec_gym.ranking.validation import Checkpoint, Score, train_to_best

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8  # Adam's, as in torch

# As much of fastmath as vectorising the loops needs.
_VECTORISED = {"reassoc", "contract", "arcp", "nsz"}
_LINE = 64  # bytes
_AHEAD = 6  # How many turns of a loop early a row is asked for from memory.

# Validation comes after this many steps or this many epochs, whichever is less. Counting in epochs
# alone would run out of patience on a small log, whose epochs have few steps.
_CHECK_STEPS, _CHECK_EPOCHS = 250, 20


@intrinsic
def _prefetch_address(typing_context: object, address: types.Type) -> tuple[object, Callable[..., None]]:
    def generate(
        context: object, builder: ir.IRBuilder, signature: object, arguments: list[ir.Value]
    ) -> None:
        pointer = builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())
        flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # to read, into every cache, as data
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in (pointer, *flags)])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), [pointer, *flags])

    return types.void(types.uintp), generate


@inlined()
def _prefetch(table: np.ndarray, row: int) -> None:
    """A batch's rows lie far apart, so the processor cannot guess which comes next."""
    start = table.ctypes.data + np.uintp(row * table.strides[0])
    for offset in range(0, table.strides[0], _LINE):
        _prefetch_address(start + np.uintp(offset))


def aligned_zeros(rows: int, factors: int) -> np.ndarray:
    """A float32 table that starts on a line of the cache, so that no load has to span two."""
    spare = np.zeros(rows * factors + _LINE, np.float32)
    start = -spare.ctypes.data % _LINE // spare.itemsize
    return spare[start : start + rows * factors].reshape(rows, factors)


@jit(cache=True)
def draw_triples(
    starts: np.ndarray, positives: np.ndarray, items: int, rng: np.random.Generator
) -> np.ndarray:
    """(n, 3): each interaction once, beside a uniform draw of an item that its user lacks, shuffled."""
    users = len(starts) - 1
    triples = np.empty((len(positives), 3), np.int32)
    last_owner = np.full(items, -1, np.int32)
    drawn = 0
    for user in range(users):
        own = positives[starts[user] : starts[user + 1]]
        if len(own) == items:
            continue  # no negative exists
        for positive in own:
            last_owner[positive] = user
        for positive in own:
            negative = int(rng.random() * items)
            while last_owner[negative] == user:
                negative = int(rng.random() * items)
            place = int(rng.random() * (drawn + 1))  # Fisher-Yates, inside out
            for column in range(3):
                triples[drawn, column] = triples[place, column]
            triples[place, 0], triples[place, 1], triples[place, 2] = user, users + positive, users + negative
            drawn += 1
    return triples[:drawn]


@jit(cache=True, fastmath=_VECTORISED)
def triple_margins(table: np.ndarray, triples: np.ndarray) -> np.ndarray:
    """(n,): the positive's score less the negative's."""
    margins = np.empty(len(triples), np.float32)
    for n in range(len(triples)):
        user, positive, negative = triples[n, 0], triples[n, 1], triples[n, 2]
        for column in range(3):
            _prefetch(table, triples[min(n + _AHEAD, len(triples) - 1), column])
        margin = np.float32(0)
        for k in range(table.shape[1]):
            margin += table[user, k] * (table[positive, k] - table[negative, k])
        margins[n] = margin
    return margins


@jit(cache=True, fastmath=_VECTORISED)
def gather_gradients(
    table: np.ndarray,
    triples: np.ndarray,
    slopes: np.ndarray,
    decay: np.float32,
    slots: np.ndarray,
    gradients: np.ndarray,
) -> np.ndarray:
    """The rows that a batch touches. The gradient of the s-th of them is added to `gradients[s]`.

    `slopes` (n,) is the objective's derivative by each margin. Each use of a row adds `decay * row`.
    `slots` (table rows,) is scratch space: all -1 before and after, so that no step has to clear it.
    """
    rows = np.empty(len(gradients), np.int32)
    touched = 0
    for row in triples.ravel():
        if slots[row] < 0:
            slots[row], rows[touched] = touched, row
            touched += 1
    for n in range(len(triples)):
        user, positive, negative = triples[n, 0], triples[n, 1], triples[n, 2]
        of_user, of_positive, of_negative, slope = slots[user], slots[positive], slots[negative], slopes[n]
        for column in range(3):
            coming = triples[min(n + _AHEAD, len(triples) - 1), column]
            _prefetch(table, coming)
            _prefetch(gradients, slots[coming])
        # A loop for each row written: the compiler vectorises these, and not the three merged.
        for k in range(table.shape[1]):
            gradients[of_user, k] += (
                slope * (table[positive, k] - table[negative, k]) + decay * table[user, k]
            )
        for k in range(table.shape[1]):
            gradients[of_positive, k] += slope * table[user, k] + decay * table[positive, k]
        for k in range(table.shape[1]):
            gradients[of_negative, k] += decay * table[negative, k] - slope * table[user, k]
    for row in rows[:touched]:
        slots[row] = -1
    return rows[:touched]


@jit(cache=True, fastmath=_VECTORISED, error_model="numpy")
def lazy_adam_step(
    table: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    rows: np.ndarray,
    gradients: np.ndarray,
    learning_rate: float,
    step: int,
) -> None:
    """Adam on `rows` alone, as in `torch.optim.SparseAdam`. It clears `gradients`. `step` counts from 1."""
    size = np.float32(learning_rate * np.sqrt(1 - BETA2**step) / (1 - BETA1**step))
    for slot, row in enumerate(rows):
        coming = min(slot + _AHEAD, len(rows) - 1)
        _prefetch(gradients, coming)
        for part in (table, means, squares):
            _prefetch(part, rows[coming])
        for k in range(table.shape[1]):
            gradient = gradients[slot, k]
            gradients[slot, k] = 0
            mean = means[row, k] + np.float32(1 - BETA1) * (gradient - means[row, k])
            square = squares[row, k] + np.float32(1 - BETA2) * (gradient * gradient - squares[row, k])
            means[row, k], squares[row, k] = mean, square
            table[row, k] -= size * mean / (np.sqrt(square) + np.float32(EPSILON))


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
        factors = hyperparameters.factors
        self._table, self._means, self._squares = (aligned_zeros(rows, factors) for _ in range(3))
        for part in np.split(self._table, [self._users]):  # Xavier's initialisation
            part[:] = self._rng.standard_normal(part.shape, np.float32) * math.sqrt(2 / (len(part) + factors))
        self._table[np.flatnonzero(np.diff(positives.user_starts) == 0)] = 0  # no step would reach them
        self._slots = np.full(rows, -1, np.int32)
        self._gradients = aligned_zeros(min(rows, 3 * hyperparameters.batch_size), factors)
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
