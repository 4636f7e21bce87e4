"""Where each part of an observation lies: the action form's parts, the task's, and the mask."""

from operator import itemgetter

import numpy as np
from gymnasium import spaces

from fairrec_gym.engine.actions import ACTION_FORMS
from fairrec_gym.errors import InputError
from fairrec_gym.plugins import name_of
from fairrec_gym.world.visible import Visible

# Named parts or, with `observation="flat"`, those parts side by side. A batch adds an axis of rows.
Observation = dict[str, np.ndarray] | np.ndarray


class ObservationLayout:
    """One flat row for each episode. The Dict observation's parts are views into a fresh one."""

    def __init__(self, visible: Visible) -> None:
        form = ACTION_FORMS[visible.play.action]
        self.boxes = {} if visible.task.own_candidates else form.observation_parts(visible)
        for name, box in visible.task.observation_parts(visible).items():
            if name in self.boxes or not isinstance(box, spaces.Box) or len(box.shape) != 1:
                raise InputError(
                    f"The task {name_of(type(visible.task))} observes {name!r}, which must be a Box of one "
                    f"dimension, and not named as one of: {', '.join(self.boxes)}."
                )
            self.boxes[name] = spaces.Box(box.low.astype(np.float32), box.high.astype(np.float32))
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
