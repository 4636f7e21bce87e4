"""`action="candidate"` and `"scores"`: the action chooses among a few retrieved items."""

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from fairrec_gym import InputError, Visible, World
from fairrec_gym.compiled import SameTypes, jit
from fairrec_gym.engine.actions.form import ActionForm, choice_space, choices, vectors
from fairrec_gym.engine.availability import Allowed, Availability
from fairrec_gym.engine.candidates import FEATURES, ITEM_FEATURES, candidate_tables, refill_slots
from fairrec_gym.engine.slates import best_slots
from fairrec_gym.engine.state import State
from fairrec_gym.settings import PlaySettings

FORMS_FOR_OWN_CANDIDATES = ("candidate", "scores", "item")


class CandidateActions(ActionForm):
    """The action is a candidate's slot."""

    names_offered_items = True

    def __init__(self, world: World, state: State, availability: Availability) -> None:
        super().__init__(world, state, availability)
        index, tables, slots = candidate_tables(world, self.rows, availability)
        self._items = slots.items
        episodes = state.cursors, state.used, state.shown_counts, world.visible.play.horizon
        self._observed = index, tables, slots, *episodes
        self._observe = SameTypes(refill_slots)
        self._is_stale = True

    @staticmethod
    def space(visible: Visible) -> spaces.Space:
        return choice_space(visible.play.candidates, visible.play.slate_size)

    @staticmethod
    def slots(actions: ArrayLike, candidates: np.ndarray, slate_size: int) -> np.ndarray:
        """(rows, n) the slots that the actions choose among `candidates` (rows, C)."""
        return choices(actions, len(candidates), candidates.shape[1], slate_size)

    def items(self, actions: ArrayLike, allowed: Allowed) -> np.ndarray:
        candidates = self.candidates()
        return take(candidates, self.slots(actions, candidates, self.slate_size))

    @staticmethod
    def check(play: PlaySettings) -> None:
        ActionForm.check(play)
        if play.candidates < play.slate_size:
            raise InputError(
                f"candidates={play.candidates} cannot fill a slate of {play.slate_size}. Raise candidates=."
            )

    @staticmethod
    def observation_parts(visible: Visible) -> dict[str, spaces.Box]:
        # An item is observed as (row + 0.5) / items, so this bound tells a policy how many there are.
        bounds = FEATURES | {"candidate_item": (0.5 / len(visible.groups), 1)}
        shape = (visible.play.candidates,)
        names = [name for name in bounds if visible.play.observe_items or name not in ITEM_FEATURES]
        return {name: spaces.Box(bounds[name][0], bounds[name][1], shape) for name in names} | {
            "diversity": spaces.Box(0, 1, (1,)),
            "progress": spaces.Box(0, 1, (1,)),
            "last_rating": spaces.Box(-1, 1, (1,)),
        }

    def observe(self, out: np.ndarray) -> None:
        self._observe.call(*self._observed, out)
        self._is_stale = False

    def candidates(self) -> np.ndarray:
        if self._is_stale:
            self.observe(np.empty((0, 0), np.float32))
        return self._items

    def expire(self) -> None:
        self._is_stale = True


class ScoreActions(CandidateActions):
    """The action is a score for each slot, and the highest are shown."""

    @staticmethod
    def space(visible: Visible) -> spaces.Space:
        return spaces.Box(-1, 1, (visible.play.candidates,))

    @staticmethod
    def slots(actions: ArrayLike, candidates: np.ndarray, slate_size: int) -> np.ndarray:
        return best_slots(vectors(actions, *candidates.shape), candidates, slate_size)


@jit(cache=True)
def take(candidates: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """`np.take_along_axis`, which would take as long as a single environment's step."""
    items = np.empty(slots.shape, np.int64)
    for row in range(len(slots)):
        for place in range(slots.shape[1]):
            items[row, place] = candidates[row, slots[row, place]]
    return items


@jit(cache=True)
def read_by_slot(table: np.ndarray, columns: np.ndarray, candidates: np.ndarray, out: np.ndarray) -> None:
    """`out[row, slot] = table[row, columns[candidates[row, slot]]]`"""
    for row in range(len(out)):
        for slot in range(out.shape[1]):
            out[row, slot] = table[row, np.uint32(columns[np.uint32(candidates[row, slot])])]


class OwnCandidates(ActionForm):
    """Reads actions as `form` does. A mechanic keeps `candidates` (rows, C) up to date."""

    def __init__(self, form: type[ActionForm], candidates: np.ndarray, slate_size: int) -> None:
        self._slots = form.slots if issubclass(form, CandidateActions) else None
        self._candidates = candidates
        self.slate_size = slate_size

    def items(self, actions: ArrayLike, allowed: Allowed) -> np.ndarray:
        if self._slots is None:
            return choices(actions, len(self._candidates), len(allowed.groups), self.slate_size)
        return take(self._candidates, self._slots(actions, self._candidates, self.slate_size))

    def observe(self, out: np.ndarray) -> None:
        pass

    def candidates(self) -> np.ndarray | None:
        return None if self._slots is None else self._candidates
