"""The Engagement task: users tire of similar items, and leave after disappointments."""

from typing import Annotated, NamedTuple

import numpy as np
from gymnasium import spaces

from fairrec_gym import Between, Context, Shortlist, Task, Visible, World, fixed_uniform
from fairrec_gym.compiled import jit
from fairrec_gym.engine.state import EMPTY, Step

MEMORY = 3  # an item is compared with those of this many steps before it


class Fatigue(NamedTuple):
    """Fatigue is the chance that the next item bores the user, however good it is."""

    vectors: np.ndarray  # (items, k)
    tiring: float
    recovery: float
    best_miss: float
    key: int
    fatigue: np.ndarray  # (rows, 1)
    recent: np.ndarray  # (rows, MEMORY) items, in a ring

    @classmethod
    def start(cls, task: "Engagement", world: World, rows: int) -> "Fatigue":
        constants = task.tiring, task.recovery, world.answers.best_miss, world.noise_key + 2
        fatigue, recent = np.zeros((rows, 1)), np.zeros((rows, MEMORY), np.int64)
        return cls(world.similarity_vectors, *constants, fatigue, recent)

    @staticmethod
    def observed(visible: Visible) -> dict[str, spaces.Box]:
        return {"fatigue": spaces.Box(0, 1, (1,))}

    def begin_visit(self, row: int, user: int) -> None:
        self.fatigue[row, 0] = 0.0
        for slot in range(MEMORY):
            self.recent[row, slot] = EMPTY

    def adjust_rating(self, row: int, step: Step) -> None:
        if step.hit and fixed_uniform(self.key, step.user, step.item) < self.fatigue[row, 0]:
            step.rating = self.best_miss

    def after_step(self, row: int, step: Step) -> None:
        if step.allowed:
            similarity = 0.0
            for other in self.recent[row]:
                if other != EMPTY:
                    cosine = np.float32(0)
                    for j in range(self.vectors.shape[1]):
                        cosine += self.vectors[step.item, j] * self.vectors[other, j]
                    similarity = max(similarity, float(cosine))
            rested = (1 - self.recovery) * self.fatigue[row, 0]
            self.fatigue[row, 0] = min(rested + self.tiring * step.eta * similarity, 1.0)
        self.recent[row, step.position % MEMORY] = step.item if step.allowed else EMPTY


class Patience(NamedTuple):
    """The user leaves at their `limit`th miss."""

    limit: int
    misses: np.ndarray  # (rows,)
    patience: np.ndarray  # (rows, 1) the share that is left

    @classmethod
    def start(cls, task: "Engagement", world: World, rows: int) -> "Patience":
        return cls(task.patience, np.zeros(rows, np.int64), np.ones((rows, 1)))

    @staticmethod
    def observed(visible: Visible) -> dict[str, spaces.Box]:
        return {"patience": spaces.Box(0, 1, (1,))}

    def begin_visit(self, row: int, user: int) -> None:
        self.misses[row] = 0
        self.patience[row, 0] = 1.0

    def after_step(self, row: int, step: Step) -> None:
        if not step.hit:
            self.misses[row] += 1
            self.patience[row, 0] = 1 - self.misses[row] / self.limit
        if self.misses[row] >= self.limit:
            step.leaves = True


class Engagement(Task):
    patience: Annotated[int, Between(1, 1000)] = 3
    tiring: Annotated[float, Between(0, 100)] = 1.0
    recovery: Annotated[float, Between(0, 1)] = 0.5
    mechanics = (Fatigue, Patience)
    # From [-1, 1] onto [0, 1]: no step is worth less than a user who has left.
    reward_scale = 0.5
    reward_offset = 0.5


def recent_similarity(vectors: np.ndarray, context: Context) -> np.ndarray:
    """(rows, items) each item's highest cosine with the last few shown, and at least 0, by unit `vectors`."""
    highest = np.zeros((len(context.users), len(vectors)), np.float32)
    for earlier in _recent_vectors(vectors, context)[: context.step.max()]:
        np.maximum(highest, earlier @ vectors.T, out=highest)
    return highest


def listed_similarity(vectors: np.ndarray, shortlist: Shortlist) -> np.ndarray:
    """(rows, K) the same for a shortlist."""
    if shortlist.is_whole:
        return recent_similarity(vectors, shortlist.context)
    return _highest_products(_recent_vectors(vectors, shortlist.context), vectors, shortlist.items)


def _recent_vectors(vectors: np.ndarray, context: Context) -> np.ndarray:
    """(MEMORY, rows, k) of each step's top item, the latest first; zeros where there is none."""
    steps = context.step - np.arange(1, MEMORY + 1)[:, None]
    items = context.slate_items[np.arange(len(context.users)), np.maximum(steps, 0), 0]
    recent = vectors[items]
    recent[(steps < 0) | (items == EMPTY)] = 0
    return recent


@jit(cache=True, fastmath={"reassoc", "contract"})
def _highest_products(recent: np.ndarray, vectors: np.ndarray, items: np.ndarray) -> np.ndarray:
    """The three products share one pass over an item's vector, since reading it takes most of the time."""
    highest = np.empty(items.shape, np.float32)
    for row in range(len(items)):
        for slot in range(items.shape[1]):
            item = np.uint32(items[row, slot])
            first = second = third = np.float32(0)
            for j in range(vectors.shape[1]):
                first += recent[0, row, j] * vectors[item, j]
                second += recent[1, row, j] * vectors[item, j]
                third += recent[2, row, j] * vectors[item, j]
            highest[row, slot] = max(first, second, third, np.float32(0))
    return highest
