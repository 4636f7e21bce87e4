"""How much better one group of users is served than another."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit


@dataclass(frozen=True)
class Gap:
    """The highest group's mean minus the lowest's."""

    highest: str
    lowest: str
    mean: float
    margin: float  # half the 95% interval; NaN if there are too few values


def widest_gap(samples: Mapping[str, ArrayLike], paired: bool = False) -> Gap | None:
    """None for fewer than two groups. NaN stands for a missing value.

    The interval is Welch's, or the paired t interval if the groups' values line up, as worlds do. The pair is
    picked by the data, so the level is shared among all pairs (Bonferroni).
    """
    values = {name: np.asarray(sample, np.float64) for name, sample in samples.items()}
    means = {name: float(np.nanmean(own)) for name, own in values.items() if not np.isnan(own).all()}
    if len(means) < 2:
        return None
    lowest, *_, highest = sorted(means, key=means.__getitem__)
    high, low = values[highest], values[lowest]
    parts = [part[~np.isnan(part)] for part in ([high - low] if paired else [high, low])]
    mean = float(parts[0].mean()) if paired and len(parts[0]) else means[highest] - means[lowest]
    return Gap(highest, lowest, mean, _margin(parts, pairs=math.comb(len(means), 2)))


def _margin(parts: list[np.ndarray], pairs: int) -> float:
    """Of a sum or difference of the parts' means, with Welch's degrees of freedom."""
    if min(map(len, parts)) < 2:
        return math.nan
    sizes = np.array([len(part) for part in parts])
    variances = np.array([part.var(ddof=1) for part in parts]) / sizes
    if not variances.any():
        return 0.0
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    return float(stdtrit(freedom, 1 - 0.025 / pairs) * np.sqrt(variances.sum()))
