"""Every environment id of ours, with its preset keywords. Importing `fairrec_gym` registers them."""

from collections.abc import Mapping
from typing import Any

ENTRY_POINT = "fairrec_gym.envs.single:FairRecEnv"
VECTOR_ENTRY_POINT = "fairrec_gym.envs.vector:FairRecVectorEnv"

DATASETS = {
    "ML100K": "ml-100k",
    "ML1M": "ml-1m",
    "YahooR3": "yahoo-r3",
    "Coat": "coat",
    "KuaiRec": "kuairec",
    "Jester": "jester",
    "Steam": "steam",
    "XWines": "xwines",
    "Synthetic": "synthetic",
    "Custom": "custom",
}

# On these data sets, real suppliers take the place of made-up groups.
WITH_SUPPLIERS = ("Steam", "XWines")
SUPPLIER_GROUPS = {"groups": "supplier", "weights": "size"}
# Popularity stands in only for want of suppliers. "with_suppliers" holds what those data sets change.
_PLATFORM = {"task": "platform", "groups": "popularity", "with_suppliers": SUPPLIER_GROUPS}

# By their name in an id. The task "platform" is the class Platform in fairrec_gym/tasks/platform.py.
TASKS: dict[str, dict[str, Any]] = {
    "": {"task": "single"},
    "Popularity": {"task": "single", "groups": "popularity"},
    "Platform": _PLATFORM,
    "Engagement": {"task": "engagement"},
    "Slate": _PLATFORM | {"slate_size": 10, "horizon": 3},
    "Launch": {
        "task": "launch",
        "protocol": "launch",
        "weights": "merit",
        "action": "candidate",
        "horizon": 4,
        "with_suppliers": {"groups": "supplier"},  # Its weights are the items'; groups only sum up results.
    },
    "Floors": {
        "task": "floors",
        "groups": "popularity",
        "group_count": 25,
        "action": "candidate",
        "horizon": 4,
        "with_suppliers": {"groups": "supplier"},  # Every supplier is promised the same.
    },
}


def presets(name: str, keywords: Mapping[str, Any], version: int = 0) -> dict[str, dict[str, Any]]:
    """A task's id on each data set, with that id's keywords."""
    shared = dict(keywords)
    changes = shared.pop("with_suppliers", None) or _usual_changes(shared)
    ids = {}
    for data, dataset in DATASETS.items():
        id_ = "-".join(filter(None, ("FairRec", data, name, f"v{version}")))
        ids[id_] = {"env_id": id_, "dataset": dataset} | shared | (changes if data in WITH_SUPPLIERS else {})
    return ids


def _usual_changes(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """A task means what it presets. With the protocol of one of ours, it takes suppliers as that does."""
    ours = {row["protocol"]: row["with_suppliers"] for row in TASKS.values() if "protocol" in row}
    changes = ours.get(keywords.get("protocol"), SUPPLIER_GROUPS)
    return changes if keywords.keys().isdisjoint(changes) else {}


PRESETS = {id_: preset for name, keywords in TASKS.items() for id_, preset in presets(name, keywords).items()}
PRESETS |= presets("Popularity", TASKS["Popularity"] | {"fairness_term": "cost"}, version=1)

# For each family of the suite, a data set whose answers are real, and another. The synthetic log is a trial.
SUITE_DATA = {
    "Platform": ("KuaiRec", "XWines"),
    "Engagement": ("Jester", "ML1M"),
    "Launch": ("KuaiRec", "ML1M"),
    "Floors": ("Jester", "XWines"),
}
# The other families' own fairness terms are order-free.
_IN_SUITE: dict[str, dict] = {"Engagement": {"fairness_term": "cost"}, "Launch": {"test_episodes": 64}}
SUITE_PRESETS = {
    id_: PRESETS[f"FairRec-{data}-{family}-v0"]
    | {"env_id": id_, "action": "candidate", "observe_items": False}
    | _IN_SUITE.get(family, {})
    for family, sets in SUITE_DATA.items()
    for data in (*sets, "Synthetic")
    for id_ in [f"FairRecSuite/{data}-{family}-v0"]
}
