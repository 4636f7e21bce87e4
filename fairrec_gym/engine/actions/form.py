"""What a form of action implements, what it observes by default, and the checks of an action."""

import math
from typing import ClassVar

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from fairrec_gym import InputError, Visible, World
from fairrec_gym.compiled import SameTypes, jit, kernel
from fairrec_gym.engine.availability import Allowed, Availability
from fairrec_gym.engine.state import State
from fairrec_gym.settings import PlaySettings


class ActionForm:
    """An action's space, what is observed with it, and which items it means. Each batch has an instance.

    Implement `space` and `items`. By default the agent observes the user, their history and the exposure.
    """

    # Whether every item that `items` gives is on offer to the row's user. The step then spares a search.
    names_offered_items: ClassVar[bool] = False

    def __init__(self, world: World, state: State, availability: Availability) -> None:
        visible = world.visible
        self.rows = len(state.cursors)
        self.slate_size = visible.play.slate_size
        tables = visible.user_vectors, visible.item_vectors, visible.diversity, visible.groups
        self._observed: tuple = *tables, state
        self._observe = SameTypes(_observe_state)

    @staticmethod
    def space(visible: Visible) -> spaces.Space:
        """The action space of one environment."""
        raise NotImplementedError

    def items(self, actions: ArrayLike, allowed: Allowed) -> np.ndarray:
        """(rows, n) contiguous int64: the items that a batch of actions shows."""
        raise NotImplementedError

    @staticmethod
    def check(play: PlaySettings) -> None:
        """Refuses keywords that do not go with this form."""
        if play.observe_mask:
            raise InputError(
                f'observe_mask is for action="item". With action={play.action!r} every action is allowed.'
            )

    @staticmethod
    def observation_parts(visible: Visible) -> dict[str, spaces.Box]:
        k, groups, history = visible.item_vectors.shape[1], len(visible.targets), visible.play.history
        user, item = _bound(visible.user_vectors), _bound(visible.item_vectors)
        return {
            "user": spaces.Box(-user, user, (k,)),
            # One slot after another, since SB3 warns of any box that is neither flat nor an image.
            "history": spaces.Box(-item, item, (history * k,)),
            "history_groups": spaces.Box(0, 1, (history * groups,)),
            "exposure": spaces.Box(0, 1, (groups,)),
            "conversions": spaces.Box(0, 1, (groups,)),
            "diversity": spaces.Box(0, 1, (1,)),
            "progress": spaces.Box(0, 1, (1,)),
            "last_item": spaces.Box(-item, item, (k,)),
            "last_rating": spaces.Box(-1, 1, (1,)),
        }

    def observe(self, out: np.ndarray) -> None:
        """Fills the first columns of `out` (rows, width) with `observation_parts`, in order."""
        self._observe.call(*self._observed, out)

    def candidates(self) -> np.ndarray | None:
        """(rows, C) the items that the action chooses among, if it does not choose among all."""
        return None

    def expire(self) -> None:
        """Called when the state has changed, for a form that keeps something worked out from it."""


def _bound(vectors: np.ndarray) -> int:
    return math.floor(max(vectors.max(), -vectors.min())) + 1


@kernel(cache=True)
def _observe_state(
    user_vectors: np.ndarray,
    item_vectors: np.ndarray,
    diversity: np.ndarray,
    groups: np.ndarray,
    state: State,
    out: np.ndarray,
) -> None:
    """Fills the first columns of `out` (rows, width), in the order of `ActionForm.observation_parts`."""
    group_count, horizon = state.shown_counts.shape[1], state.ratings.shape[1]
    for row in range(len(out)):
        cursor, history, values = state.cursors[row], state.history[row], out[row]
        at = _put(values, np.int64(0), user_vectors, cursor.user)
        for item in history:
            at = _put(values, at, item_vectors, np.int64(item))
        for item in history:
            for group in range(group_count):
                values[at + group] = 0
            if item >= 0:
                values[at + groups[item]] = 1
            at += group_count
        for group in range(group_count):
            values[at + group] = state.shown_counts[row, group] / max(cursor.elapsed, 1)
            values[at + group_count + group] = state.hit_counts[row, group] / max(cursor.hits, 1)
        at += 2 * group_count
        values[at] = diversity[cursor.user]
        values[at + 1] = cursor.elapsed / (cursor.visits * horizon)
        at = _put(values, at + 2, item_vectors, cursor.last_item)
        values[at] = cursor.last_relevance


@kernel()
def _put(values: np.ndarray, at: int, table: np.ndarray, row: int) -> int:
    """Writes the table's row, or zeros for an empty slot, and returns where it ends."""
    slot = values[at : at + table.shape[1]]
    if row < 0:
        for j in range(len(slot)):
            slot[j] = 0
    else:
        source = table[row]
        for j in range(len(slot)):
            slot[j] = source[j]
    return at + len(slot)


def choice_space(count: int, slate_size: int) -> spaces.Space:
    """One of `count` for each position."""
    return spaces.Discrete(count) if slate_size == 1 else spaces.MultiDiscrete([count] * slate_size)


def choices(actions: ArrayLike, rows: int, count: int, slate_size: int = 1) -> np.ndarray:
    """(rows, slate_size) checked actions of a `choice_space`."""
    try:
        chosen = np.asarray(actions)
    except ValueError:  # Its parts differ in shape, as do the actions and state that SB3's `predict` gives.
        chosen = np.asarray(actions, object)
    has_shape = chosen.size == rows * slate_size and (slate_size == 1 or chosen.shape[-1] == slate_size)
    if has_shape and chosen.dtype.kind in "iu":
        chosen = chosen.astype(np.int64, "C").reshape(rows, slate_size)
        if _within(chosen, count):
            return chosen
    what = "whole number(s)" if slate_size == 1 else f"slate(s) of {slate_size} whole numbers"
    given = repr(actions) if has_shape or chosen.size < 2 else f"{chosen.dtype} of shape {chosen.shape}"
    raise InputError(f"Expected {rows} {what} from 0 to {count - 1}, not {given}. Give one for each episode.")


def vectors(actions: ArrayLike, rows: int, size: int) -> np.ndarray:
    """(rows, size) checked actions of a Box."""
    checked = np.ascontiguousarray(actions, np.float32)
    if checked.shape[-1] != size or checked.size != rows * size:
        raise InputError(f"Expected {rows} action(s) of {size} numbers, not {checked.shape}.")
    checked = checked.reshape(-1, size)
    if not _finite(checked):
        raise InputError("An action holds NaN or infinity.")
    return checked


@jit(cache=True)
def _within(values: np.ndarray, count: int) -> bool:
    within = True
    for value in values.ravel():
        within &= 0 <= value < count
    return within


@jit(cache=True)
def _finite(values: np.ndarray) -> bool:
    finite = True
    for value in values.ravel():
        finite &= np.isfinite(value)
    return finite
