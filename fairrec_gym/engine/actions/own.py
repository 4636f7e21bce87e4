"""A form of action on a task that supplies the candidates, and all of the observation, itself."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from fairrec_gym.engine.actions.candidate import CandidateActions, take
from fairrec_gym.engine.actions.form import ActionForm, choices
from fairrec_gym.engine.availability import Allowed

FORMS_FOR_OWN_CANDIDATES = ("candidate", "scores", "item")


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
