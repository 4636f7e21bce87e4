"""Peers: items, or users, with about as many ratings. What the log says of them stands in for a rare one."""

import numpy as np

from fairrec_gym.data.ratings import Ratings

_FEWEST_RATINGS = 200  # in a band, whose hit rate then has a standard error under 4 points
_GROWTH = 1.25  # of the ratings up to a band's end, from one band to the next


def peer_bands(counts: np.ndarray) -> np.ndarray:
    """(n,) bands by count of ratings, the rarest first. Equal counts share one, and none lacks ratings."""
    values, places, sizes = np.unique(counts, return_inverse=True, return_counts=True)
    totals = np.cumsum(values * sizes)
    is_first = np.zeros(len(values), bool)
    banded = 0
    for place, total in enumerate(totals):
        if _GROWTH * banded + _FEWEST_RATINGS <= total <= totals[-1] - _FEWEST_RATINGS:
            is_first[place + 1] = True
            banded = total
    return np.cumsum(is_first)[places]


def peer_offsets(ratings: Ratings, latents: np.ndarray) -> np.ndarray:
    """(items,) what to add to these latent ratings, for each band of peers to have its logged hit rate.

    Noise of one size for all would give hits even to items that nobody likes.
    """

    def hit_threshold(among: np.ndarray | slice) -> float:
        return float(np.quantile(latents[among], 1 - liked[among].mean()))

    liked = ratings.liked
    bands = peer_bands(ratings.item_counts)
    of_ratings = bands[ratings.item_rows]
    thresholds = np.array([hit_threshold(of_ratings == band) for band in range(bands.max() + 1)])
    return (hit_threshold(slice(None)) - thresholds)[bands].astype(np.float32)
