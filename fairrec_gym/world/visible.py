"""The part of a world that agents are handed."""

from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fairrec_gym.data.ratings import Ratings, with_misses
from fairrec_gym.models.bpmf import pair_products
from fairrec_gym.ranking.lists import discounts
from fairrec_gym.records.formats import Origin
from fairrec_gym.settings import PlaySettings
from fairrec_gym.world.vectors import similarity_vectors

if TYPE_CHECKING:
    from fairrec_gym.engine.task import Task

SHRINKAGE = 10.0


@dataclass(frozen=True, eq=False, repr=False)
class Visible:
    """What an agent may know of a world. It is made of visible ratings alone. Each agent has a copy.

    Users and items are row numbers, and `user_ids` and `item_ids` give the data's own ids.
    """

    ratings: Ratings
    user_vectors: np.ndarray  # (users, k)
    item_vectors: np.ndarray  # (items, k)
    diversity: np.ndarray  # (users,) eta
    groups: np.ndarray  # (items,) each item's group
    group_names: tuple[str, ...]
    targets: np.ndarray  # (l,) x*
    splits: dict[str, np.ndarray]  # the rows of the train, validation and test users
    left_out: int  # users with too few liked visible items to be played
    titles: dict[str, str]
    encoder: str  # "own" for vectors that the user brought
    play: PlaySettings
    task: "Task"
    origin: Origin  # what `evaluate` needs to find this world and task again

    def copy(self) -> Self:
        """With arrays of its own. Torch and `np.add.at` write even to an array that is marked read-only."""
        arrays = [name for name, value in vars(self).items() if isinstance(value, np.ndarray)]
        own = {name: getattr(self, name).copy() for name in (*arrays, "ratings", "titles")}
        own |= {name: deepcopy(getattr(self, name)) for name in ("splits", "play", "task", "origin")}
        return replace(self, **own)

    @property
    def fingerprint(self) -> str:
        """The hash that names this world."""
        return self.origin.fingerprint

    @property
    def settings(self) -> dict[str, Any]:
        """The environment's keywords, `ratings` aside."""
        return dict(self.origin.keywords)

    @property
    def user_ids(self) -> np.ndarray:
        """(users,) each row's id in the data."""
        return self.ratings.users.ids

    @property
    def item_ids(self) -> np.ndarray:
        """(items,) each row's id in the data."""
        return self.ratings.items.ids

    @property
    def attention(self) -> np.ndarray:
        """(slate_size,) the chance that a user looks at each position of a slate."""
        return np.array(self.play.attention or discounts(self.play.slate_size))

    @property
    def position_shares(self) -> np.ndarray:
        """(slate_size,) each position's share of a step's exposure."""
        return self.attention / self.attention.sum()

    @property
    def visit_items(self) -> int:
        """How many items a whole visit shows."""
        return self.play.visit_items

    @cached_property
    def ratings_with_misses(self) -> Ratings:
        """`ratings`, and with `feedback="implicit"` the sampled misses that the default encoder was given."""
        return with_misses(self.ratings, self.settings.get("feedback"))

    def title(self, item_id: str) -> str:
        """The item's title, or its id if it has none."""
        return self.titles.get(item_id, item_id)

    def group_vectors(self) -> np.ndarray:
        """(l, k): the mean embedding of each group's items."""
        sums = np.zeros((len(self.targets), self.item_vectors.shape[1]), np.float32)
        np.add.at(sums, self.groups, self.item_vectors)
        return sums / np.bincount(self.groups)[:, None].astype(np.float32)


def shrunk_means(visible: Visible) -> np.ndarray:
    """(items,) mean visible relevance, with `SHRINKAGE` made-up ratings at the overall mean."""
    ratings = visible.ratings_with_misses
    sums = np.bincount(ratings.item_rows, ratings.relevance, len(ratings.items))
    means = (sums + SHRINKAGE * ratings.relevance.mean()) / (ratings.item_counts + SHRINKAGE)
    return means.astype(np.float32)


def relevance_vectors(visible: Visible) -> np.ndarray:
    """(users, k) whose products with the item vectors are on the scale of relevance."""
    gain = relevance_gain(visible)
    return visible.user_vectors if gain == 1 else visible.user_vectors * gain


@lru_cache(maxsize=1)  # In serving, each open visit has a policy of its own.
def item_directions(visible: Visible) -> np.ndarray:
    """(items, k) the `similarity_vectors` of the items as an agent sees them."""
    return similarity_vectors(visible.item_vectors)


def relevance_gain(visible: Visible) -> np.float32:
    """PMF's products are on that scale. A ranking model's have no unit, so they are given PMF's spread."""
    if visible.encoder == "pmf":
        return np.float32(1)
    ratings = visible.ratings_with_misses
    products = pair_products(visible.user_vectors, visible.item_vectors, ratings.user_rows, ratings.item_rows)
    return np.float32(0.6 * ratings.relevance.std() / max(products.std(), 1e-9))
