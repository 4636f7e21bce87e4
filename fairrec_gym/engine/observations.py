"""Where each part of an observation lies: the action form's parts, the task's, and the mask."""

from collections.abc import Callable
from operator import itemgetter
from typing import Literal, NamedTuple

import numpy as np
from gymnasium import spaces

from fairrec_gym import Context, InputError, Visible
from fairrec_gym.engine.actions import ACTION_FORMS
from fairrec_gym.engine.actions.candidate import CandidateActions
from fairrec_gym.engine.candidates import FEATURES
from fairrec_gym.plugins import name_of

# Named parts or, with `observation="flat"`, those parts side by side. A batch adds an axis of rows.
Observation = dict[str, np.ndarray] | np.ndarray
# From a batch of observations and their context to a batch of actions.
Policy = Callable[[Observation, Context], np.ndarray]


class CandidateFeature(NamedTuple):
    """In place of a `Box` in a mechanic's `observed`: each slot shows the value of its item, or its group.

    The mechanic's field is (rows, items) or (rows, groups). Without candidates, all of it is observed.
    """

    of: Literal["item", "group"]
    low: float = 0.0
    high: float = 1.0


class ObservationLayout:
    """One flat row for each episode. The Dict observation's parts are views into a fresh one."""

    def __init__(self, visible: Visible) -> None:
        form = ACTION_FORMS[visible.play.action]
        self.boxes = {} if visible.task.own_candidates else form.observation_parts(visible)
        self.sources: dict[str, spaces.Box] = {}  # the box of each mechanic's field that is observed
        self.by_slot: dict[str, np.ndarray] = {}  # for those that are read by slot, each item's column
        for name, box in visible.task.observation_parts(visible).items():
            if isinstance(box, CandidateFeature):
                if box.of not in ("item", "group") or not name.startswith("candidate_"):
                    raise InputError(f'{name!r} must be of "item" or "group", and be named candidate_NAME.')
                columns = visible.groups if box.of == "group" else np.arange(len(visible.groups), dtype="i4")
                if issubclass(form, CandidateActions):
                    self.by_slot[name] = columns
                box = spaces.Box(box.low, box.high, (int(columns.max()) + 1,))
            if name in self.boxes or not isinstance(box, spaces.Box) or len(box.shape) != 1:
                raise InputError(
                    f"The task {name_of(type(visible.task))} observes {name!r}, which must be a Box of one "
                    f"dimension, and not named as one of: {', '.join(self.boxes)}."
                )
            self.sources[name] = box
            size = visible.play.candidates if name in self.by_slot else box.shape
            low, high = (np.resize(bound, size).astype(np.float32) for bound in (box.low, box.high))
            self.boxes[name] = spaces.Box(low, high)
        if self.by_slot:  # All that describes the slots comes first.
            order = *FEATURES, *self.by_slot, *self.boxes
            self.boxes = {name: self.boxes[name] for name in order if name in self.boxes}
        if visible.play.observe_mask:
            self.boxes["action_mask"] = spaces.Box(0, 1, (len(visible.groups),))
        self.columns = {}
        self.width = 0
        for name, box in self.boxes.items():
            self.columns[name] = slice(self.width, self.width + box.shape[0])
            self.width += box.shape[0]
        self.is_flat = visible.play.observation == "flat"
        self._split = itemgetter(*((..., columns) for columns in self.columns.values()))

    def present(self, rows: np.ndarray) -> Observation:
        """From (width,) or (rows, width)."""
        return rows if self.is_flat else dict(zip(self.columns, self._split(rows)))  # noqa: B905
