"""What serving needs of a task whose agents know an item only by its counts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fairrec_gym.engine.context import Context
from fairrec_gym.world.visible import Visible


@dataclass
class ItemLife:
    """A served item's counts, since it was added or its last life ended."""

    showings: float = 0
    hits: float = 0
    expected_hits: float = 0
    age: float = 0


class NewItemServer(Protocol):
    """Stands in for the task's mechanics, which draw the items themselves and read their merit."""

    def __init__(self, trained: Visible, visible: Visible, lives: dict[str, ItemLife]) -> None:
        """`visible` is `trained` with the added items. `lives` is by item id, and is kept up to date."""

    def choose(
        self, policy: Callable[..., np.ndarray], seed: int, observed: dict[str, np.ndarray], context: Context
    ) -> np.ndarray:
        """(1,) the item that `policy` picks. The moment is one row of a plain `Task` with item actions."""
