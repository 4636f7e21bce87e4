"""Our keywords of `gym.make`, each with its type, default, role and meaning, and the lists that follow.

Those that say how to read a file are in `data/read_options.py`. A task's and a simulator's are its fields.
"""

from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np

from fairrec_gym.data.read_options import CatalogueOptions, ReadOptions
from fairrec_gym.errors import InputError, check_number
from fairrec_gym.plugins import Between, Part, Role, keyword

MAX_GROUPS = 1000
MIN_LIKED = 2
MOST_SKEW = 4.0

_Share = Annotated[float, Between(0, 1)]
_AGENTS = Role.PLAY | Role.AGENT_MAY_SET
_FORM = _AGENTS | Role.SAME_STEPS | Role.FORM
_VECTORS = Role.WORLD | Role.FILE | Role.FILE_PER_WORLD


class PlaySettings(Part):
    """How a world is played, on any task."""

    users: Literal["train", "validation", "test"] = keyword(
        "train", Role.PLAY | Role.PER_RUN, "Which users come. `evaluate` plays test users by default."
    )
    action: str = keyword("vector", _FORM, "The form of an action.")
    candidates: Annotated[int, Between(2, 1000)] = keyword(20, _AGENTS, "How many items are retrieved.")
    group_actions: bool = keyword(True, _AGENTS | Role.SAME_STEPS, "Whether a vector also scores each group.")
    observation: Literal["dict", "flat"] = keyword("dict", _FORM, "A dict of named parts, or one flat array.")
    observe_mask: bool = keyword(False, _FORM, "Whether the observation marks the allowed items.")
    observe_items: bool = keyword(True, Role.PLAY, "Whether a candidate's row, mean and popularity are seen.")
    reward: str = keyword("adaptive", _AGENTS, "What a step pays. Your own is `module:function`.")
    fairness_weight: _Share | None = keyword(None, _AGENTS, "A constant in place of eta in the reward.")
    fairness_term: Literal["task", "cost"] = keyword("task", Role.PLAY, "The task's own, or minus the cost.")
    bound: _Share | None = keyword(None, _AGENTS | Role.SAME_STEPS, "The most that an agent's cost may be.")
    horizon: Annotated[int, Between(1, 1000)] = keyword(15, Role.PLAY, "The steps in a visit.")
    history: Annotated[int, Between(1, 100)] = keyword(5, Role.PLAY, "How many liked items are observed.")
    slate_size: Annotated[int, Between(1, 100)] = keyword(1, Role.PLAY, "How many items a step shows.")
    attention: list[float] | None = keyword(None, Role.PLAY, "The chance that a user looks at each position.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.attention is not None:
            self.attention = _checked_attention(self.attention, self.slate_size)

    @property
    def visit_items(self) -> int:
        return self.horizon * self.slate_size


def _checked_attention(attention: list[float], size: int) -> list[float]:
    chances = list(attention) if isinstance(attention, list | tuple | np.ndarray) else [attention]
    for chance in chances:
        check_number("attention", chance, 0, 1)
    if len(chances) != size:
        raise InputError(f"attention needs a number for each position: {size}, not {len(chances)}.")
    if chances[0] != 1 or any(later > earlier for earlier, later in pairwise(chances)):
        raise InputError(f"attention must start at 1 and never rise, unlike {attention!r}.")
    return [float(chance) for chance in chances]


@dataclass(frozen=True, eq=False)
class WorldKeywords:
    """Which world is played. `WorldSettings` adds the parts that these name."""

    dataset: str = keyword("custom", Role.VIEW, "The data set, which the id chooses.")
    ratings: Any = keyword(None, Role.WORLD | Role.FILE | Role.WITHHELD, "Your log: a file or a data frame.")
    titles: Any = keyword(None, Role.LABELS | Role.FILE, "The items' titles, and optionally their genres.")
    eligible: Any = keyword(None, Role.WORLD | Role.FILE, "Which items each user may be shown.")
    protocol: str = keyword("strict", Role.VIEW, "Which ratings are visible, and which items are offered.")
    simulator: str | None = keyword(None, Role.WORLD, "Who answers, if not the protocol's simulator.")
    rare_items: Literal["peers", "parabola"] | None = keyword(
        None, Role.WORLD | Role.MANY_SPELLINGS, "How the simulator guesses at an item that has few ratings."
    )
    sample_density: Annotated[float, Between(0.001, 1)] | None = keyword(
        None, Role.VIEW, "The share of a full matrix that is sampled as its log."
    )
    sample_skew: Annotated[float, Between(0, MOST_SKEW)] | None = keyword(
        None, Role.VIEW, "How biased the sample of a full matrix is, where 0 is uniform."
    )
    encoder: str = keyword("pmf", Role.WORLD, "What makes the embeddings.")
    user_vectors: Any = keyword(None, _VECTORS, "Your own embeddings of the users.")
    item_vectors: Any = keyword(None, _VECTORS, "Your own embeddings of the items.")
    groups: Any = keyword("geometric", Role.WORLD | Role.FILE, "Items' groups, or your file or mapping.")
    group_count: Annotated[int, Between(2, MAX_GROUPS)] = keyword(
        5, Role.WORLD, "The number of geometric groups or popularity bands."
    )
    weights: Any = keyword(None, Role.WORLD, "Groups' weights, all 1 by default: `size`, a dict or a list.")
    world_seed: Annotated[int, Between(0, 2**32 - 1)] = keyword(
        0, Role.VIEW | Role.PER_RUN, "Which world is played, whatever the episode's seed."
    )
    cold_start: Annotated[int, Between(MIN_LIKED, 10**6)] | None = keyword(
        None, Role.VIEW, "How many ratings of each validation and test user stay visible."
    )
    user_groups: Any = keyword(None, Role.REPORT, "Groups of users, for each of which results are given.")


KEYWORDS = {
    field.name: field
    for table in (PlaySettings, WorldKeywords, ReadOptions, CatalogueOptions)
    for field in fields(table)
}
if _undeclared := [name for name, field in KEYWORDS.items() if "role" not in field.metadata]:
    raise TypeError(f"{_undeclared[0]} has no role. Give it its default through keyword().")


def with_role(role: Role) -> tuple[str, ...]:
    return tuple(name for name, field in KEYWORDS.items() if role in field.metadata["role"])
