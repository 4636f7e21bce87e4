"""Head, mid and tail items."""

import numpy as np

BANDS = ("head", "mid", "tail")
HEAD, MID, TAIL = range(len(BANDS))
END_SHARE = 0.2


def head_mid_tail(item_counts: np.ndarray) -> np.ndarray:
    """(items,) `HEAD`, `MID` or `TAIL`, from each item's number of interactions.

    The head is the fewest most popular items that reach 20% of the interactions, and the tail is the
    same from the other end. Of two items with one count, the lower row is the more popular.
    """
    order = np.argsort(-item_counts, kind="stable")
    counts = item_counts[order]
    above = counts.cumsum() - counts
    below = counts.sum() - counts.cumsum()
    limit = END_SHARE * counts.sum()
    bands = np.empty(len(counts), np.intp)
    bands[order] = np.select([above < limit, below < limit], [HEAD, TAIL], MID)
    return bands
