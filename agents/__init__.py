"""A2Fair and the learner that it shares with DRR and FairRec, the rankers, and the tasks' own agents."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fairrec_gym.agents.a2fair import A2Fair
    from fairrec_gym.agents.predicting.predictors import ItemRanker
    from fairrec_gym.agents.ranker import RankerPolicy

__all__ = ["A2Fair", "ItemRanker", "RankerPolicy"]
_MODULES = {"A2Fair": "a2fair", "ItemRanker": "predicting.predictors", "RankerPolicy": "ranker"}


def __getattr__(name: str) -> type:
    """Imported on first use, since `item-ranker` needs no torch."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{__name__}.{_MODULES[name]}:{name}")
