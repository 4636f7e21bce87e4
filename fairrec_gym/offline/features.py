"""The features of each action, and of the user's situation."""

import numpy as np

from fairrec_gym.agents import candidate_columns
from fairrec_gym.engine.candidates import FEATURES
from fairrec_gym.engine.context import Context
from fairrec_gym.world.scores import relevance_vectors, shrunk_means
from fairrec_gym.world.visible import Visible

# Which item it is has no order, so it is no input.
INPUTS = [name for name in FEATURES if name != "candidate_item"]
# With item actions, these parts of an observation are too wide for a small model.
_WIDE = ("history", "history_groups", "last_item", "exposure", "conversions")


def candidate_features(observations: np.ndarray, columns: dict[str, slice]) -> np.ndarray:
    """(n, width) -> (n, candidates, features)"""
    return np.stack([observations[:, columns[name]] for name in INPUTS], axis=2)


def situation(observations: np.ndarray, columns: dict[str, slice]) -> np.ndarray:
    """(n, width) -> (n, k): the task's scalars, the candidates' mean features, and how uneven exposure is."""
    return candidate_columns.situation(observations, list(FEATURES), columns[INPUTS[0]].stop, INPUTS)


class ItemFeatures:
    """As `candidate_features` and `situation`, where the action is an item."""

    def __init__(self, visible: Visible, columns: dict[str, slice]) -> None:
        self._visible = visible
        self._users = relevance_vectors(visible)
        self._means = shrunk_means(visible).astype(np.float32)
        self._scalars = [where for name, where in columns.items() if name not in _WIDE]

    def of_items(self, context: Context) -> np.ndarray:
        """(rows, items, 3): the user's taste for the item, its mean relevance, and its group's deficit."""
        taste = self._users[context.users] @ self._visible.item_vectors.T
        deficits = context.deficits(self._visible.targets) / (context.elapsed[:, None] + 1)
        parts = taste, self._means, deficits.astype(np.float32)[:, self._visible.groups]
        return np.stack(np.broadcast_arrays(*parts), axis=2)

    def situation(self, observations: np.ndarray, context: Context) -> np.ndarray:
        imbalance = np.abs(context.deficits(self._visible.targets)).mean(1) / (context.elapsed + 1)
        return np.column_stack([*(observations[:, where] for where in self._scalars), imbalance])
