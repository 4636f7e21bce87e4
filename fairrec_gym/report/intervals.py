"""Means over worlds, with 95% Student-t intervals."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit


def t_quantile(worlds: int) -> float:
    return float(stdtrit(worlds - 1, 0.975))


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float  # half the interval; NaN for one world, or for an infinite mean
    worlds: int

    @classmethod
    def of(cls, values: ArrayLike) -> Estimate:
        sample = np.asarray(values, np.float64)
        sample = sample[~np.isnan(sample)]
        n = len(sample)
        if n < 2 or np.isinf(sample).any():
            return cls(float(sample.mean()) if n else math.nan, math.nan, n)
        return cls(float(sample.mean()), t_quantile(n) * float(sample.std(ddof=1)) / math.sqrt(n), n)

    @classmethod
    def paired(cls, ours: pd.Series, theirs: pd.Series) -> Estimate:
        """Of `ours - theirs`, both indexed by seed, over the worlds that both played."""
        return cls.of(ours - theirs)

    @property
    def excludes_zero(self) -> bool:
        return abs(self.mean) > self.margin

    def text(self, digits: int = 3, signed: bool = False, unit: str = "") -> str:
        if math.isnan(self.mean):
            return "n/a"
        if math.isinf(self.mean):
            return "∞"
        margin = "" if math.isnan(self.margin) else f" ± {self.margin:.{digits}f}"
        return f"{self.mean:{'+' * signed}z.{digits}f}{margin}{unit}"
