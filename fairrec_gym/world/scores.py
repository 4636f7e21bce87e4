"""Predictions of relevance from visible data alone, for the heuristics and for retrieving candidates."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from fairrec_gym.models.bpmf import pair_products
from fairrec_gym.world.vectors import similarity_vectors
from fairrec_gym.world.visible import Visible

SHRINKAGE = 10.0


def shrunk_means(visible: Visible, shrinkage: float = SHRINKAGE) -> np.ndarray:
    """(items,) mean visible relevance, with `shrinkage` made-up ratings at the overall mean."""
    ratings = visible.ratings_with_misses
    sums = np.bincount(ratings.item_rows, ratings.relevance, len(ratings.items))
    return ((sums + shrinkage * ratings.relevance.mean()) / (ratings.item_counts + shrinkage)).astype(
        np.float32
    )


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
