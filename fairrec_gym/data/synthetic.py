"""A generated rating log with tastes, a long tail, self-selection, and users who differ in diversity."""

import numpy as np

from fairrec_gym.data.ratings import FIVE_STARS, Dataset, Ratings

GENRES = ("Action", "Comedy", "Documentary", "Drama", "Fantasy", "Horror", "Musical", "Romance")
STAR_SHARES = (0.06, 0.11, 0.27, 0.34, 0.22)  # about MovieLens's
_BLOCK_CELLS = 1 << 22


def generate(
    users: int = 1500, items: int = 800, ratings_per_user: int = 80, seed: int = 0, merit: float = 2.0
) -> Dataset:
    """The defaults give the log behind `FairRec-Synthetic-v0`. `merit` is how much fame follows quality."""
    rng = np.random.default_rng(seed)
    genre = rng.integers(len(GENRES), size=items)
    traits = np.eye(len(GENRES))[genre] + 0.25 * rng.standard_normal((items, len(GENRES)))
    traits = traits.astype(np.float32)
    quality = 0.45 * rng.standard_normal(items)
    fame = -1.3 * np.log(rng.permutation(items) + 1 + items / 100) + merit * quality

    # A narrow user cares a lot about genre, in what they pick and in how they rate it; a broad one little.
    narrowness = rng.uniform(0.2, 1.3, size=(users, 1))
    tastes = (narrowness * rng.standard_normal((users, len(GENRES)))).astype(np.float32)
    generosity = 0.3 * rng.standard_normal(users)
    wanted = ratings_per_user * rng.lognormal(-0.18, 0.6, users)
    counts = np.clip(wanted, min(12, items), 0.7 * items).astype(int)

    chosen = []
    block = max(1, _BLOCK_CELLS // items)
    for first in range(0, users, block):
        appeal = np.exp(tastes[first : first + block] @ traits.T + fame.astype(np.float32))
        # The first arrivals of an exponential race are a weighted draw without replacement.
        arrivals = rng.standard_exponential(appeal.shape, dtype=np.float32) / appeal
        for row, count in zip(arrivals, counts[first:], strict=False):
            chosen.append(np.sort(np.argpartition(row, count)[:count]))
    user_rows, item_rows = np.repeat(np.arange(users), counts), np.concatenate(chosen)

    affinity = np.einsum("nk,nk->n", tastes[user_rows], traits[item_rows])
    noise = 0.6 * rng.standard_normal(len(affinity))
    feeling = 0.7 * affinity + quality[item_rows] + generosity[user_rows] + noise
    stars = 1 + np.searchsorted(np.quantile(feeling, np.cumsum(STAR_SHARES)[:-1]), feeling)
    return Dataset(
        Ratings.from_columns(user_rows + 1, item_rows + 1, stars, FIVE_STARS),
        titles={str(row + 1): f"{GENRES[g]} no. {row + 1}" for row, g in enumerate(genre)},
        genres={str(row + 1): [GENRES[g]] for row, g in enumerate(genre)},
    )
