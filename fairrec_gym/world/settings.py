"""The keywords that decide a world."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any

from fairrec_gym.data.datasets import DATASETS
from fairrec_gym.data.read_options import ReadOptions
from fairrec_gym.encoders import ENCODERS
from fairrec_gym.errors import InputError, check_choice, check_number, check_whole

PROTOCOLS = ("strict", "published")
MAX_GROUPS = 1000
VECTORS = ("user_vectors", "item_vectors")
# Keywords that name a file or hold its contents.
SOURCES = ("ratings", "groups", "titles", *VECTORS)
SEED_MARK = "{world_seed}"


def is_per_world(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and SEED_MARK in os.fspath(source)


def of_world(source: Any, world_seed: int) -> Any:
    """Each world shows other ratings and needs its own vectors, so their path may hold its seed."""
    return os.fspath(source).replace(SEED_MARK, str(world_seed)) if is_per_world(source) else source


@dataclass(frozen=True, eq=False)
class WorldSettings:
    dataset: str = "custom"
    ratings: Any = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    titles: Any = None
    protocol: str = "strict"
    encoder: str = "pmf"
    user_vectors: Any = None
    item_vectors: Any = None
    groups: Any = "geometric"
    group_count: int = 5
    weights: Any = None
    selection_shift: float = 0.0
    world_seed: int = 0

    def __post_init__(self) -> None:
        check_choice("dataset", self.dataset, [*DATASETS, "custom"])
        check_choice("protocol", self.protocol, PROTOCOLS)
        check_choice("encoder", self.encoder, ENCODERS)
        check_whole("group_count", self.group_count, 2, MAX_GROUPS)
        check_whole("world_seed", self.world_seed, 0, 2**32 - 1)
        check_number("selection_shift", self.selection_shift, -2, 2)
        if self.dataset == "custom" and self.ratings is None:
            raise InputError("A Custom environment needs ratings=, a file or a data frame.")
        if self.dataset != "custom" and (self.ratings is not None or self.reading != ReadOptions()):
            raise InputError(
                f"{self.dataset} brings its own ratings and scale. For yours, use FairRec-Custom-v0."
            )
        if (self.user_vectors is None) != (self.item_vectors is None):
            raise InputError("Give both user_vectors= and item_vectors=, or neither.")
        if self.item_vectors is not None and self.encoder != "pmf":
            raise InputError("Give encoder= or vectors of your own, not both.")
