"""The embeddings that agents see, and the taste for diversity that follows from the default ones."""

from pkgutil import resolve_name

import numpy as np

from fairrec_gym.data.ratings import Ratings, Vocabulary, with_misses
from fairrec_gym.errors import InputError
from fairrec_gym.models import ENCODERS
from fairrec_gym.world.cache import Arrays, frozen
from fairrec_gym.world.settings import WorldSettings, of_world


def fit_vectors(visible: Ratings, encoder: str, world_seed: int) -> Arrays:
    return _scaled(*resolve_name(ENCODERS[encoder])(visible, world_seed))


def default_encoding(visible: Ratings, settings: WorldSettings) -> Arrays:
    """PMF's vectors, and what the simulated users take from them whichever encoder agents see."""
    visible = with_misses(visible, settings.reading.feedback)
    vectors = fit_vectors(visible, "pmf", settings.world_seed)
    items = vectors["item_vectors"]
    diversity = diversity_preference(visible.select(visible.liked), items)
    return vectors | {"diversity": diversity, "similarity_vectors": similarity_vectors(items)}


def own_vectors(visible: Ratings, settings: WorldSettings) -> Arrays | None:
    if settings.item_vectors is None:
        return None
    users = _aligned("user_vectors", settings, visible.users, np.diff(visible.user_starts))
    items = _aligned("item_vectors", settings, visible.items, visible.item_counts)
    if users.shape[1] != items.shape[1] or not items.any():
        raise InputError(
            f"user_vectors has {users.shape[1]} dimensions and item_vectors {items.shape[1]}. "
            "They must have the same, and not be all zero."
        )
    return _scaled(users, items)


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Each row at length 1, or left at 0."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32(1e-12))


def similarity_vectors(item_vectors: np.ndarray) -> np.ndarray:
    """(items, k) unit vectors, whose products say how alike two items seem to a user.

    A little-known item has a short vector, and seems like the average item. Otherwise it would be like
    nothing at all, and showing such items would be a way never to tire anybody.
    """
    return unit_rows(item_vectors + np.float32(0.3) * unit_rows(item_vectors.mean(0)))


def diversity_preference(liked: Ratings, item_vectors: np.ndarray) -> np.ndarray:
    """(users,) `eta = 1 - (1 + c) / 2`, with c the mean cosine over pairs of a user's liked items."""
    from scipy.sparse import csr_array

    units = unit_rows(item_vectors).astype(np.float64)
    shape = (len(liked.users), len(liked.items))
    profiles = csr_array((np.ones(len(liked)), liked.item_rows, liked.user_starts), shape, copy=True)
    counts = np.diff(liked.user_starts)
    # The squared length of a sum holds every ordered pair's product, and each item's with itself.
    pair_sums = ((profiles @ units) ** 2).sum(1) - profiles @ (units**2).sum(1)
    cosines = pair_sums / np.maximum(counts * (counts - 1), 1)
    return np.clip((1 - cosines) / 2, 0, 1).astype(np.float32)


def _scaled(users: np.ndarray, items: np.ndarray) -> Arrays:
    """Items at a root-mean-square length of 1, and users inversely, so that their products stay."""
    length = float(np.sqrt((items.astype(np.float64) ** 2).sum(1).mean()))
    if length < 1e-6:
        raise InputError("The encoder found no pattern in so few ratings. Add users or ratings.")
    users, items = (users * length).astype(np.float32), (items / length).astype(np.float32)
    return frozen({"user_vectors": users, "item_vectors": items})


def _aligned(name: str, settings: WorldSettings, ids: Vocabulary, counts: np.ndarray) -> np.ndarray:
    source = of_world(getattr(settings, name), settings.world_seed)
    if isinstance(source, np.ndarray):
        if source.ndim != 2 or len(source) != len(ids) or not np.isfinite(source).all():
            raise InputError(f"As an array, {name} must be finite, with the {len(ids):,} rows of visible().")
        return source
    from fairrec_gym.data.side_files import read_vectors

    given, vectors = read_vectors(source)
    aligned = np.zeros((len(ids), vectors.shape[1]), np.float32)
    for row, id_ in enumerate(ids.ids.tolist()):
        if id_ in given:
            aligned[row] = vectors[given.row(id_)]
        elif counts[row]:
            raise InputError(f"{name} has no row for {id_!r}, which has visible ratings.")
    return aligned
