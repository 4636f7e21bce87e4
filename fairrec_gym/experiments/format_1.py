"""Reads the sweeps' runs that release 0.1.0 stored."""

import hashlib
import math
import sys
from pathlib import Path
from typing import Any

from fairrec_gym import plugins
from fairrec_gym.harness.registry import is_ours
from fairrec_gym.records.origin import earlier_rules
from fairrec_gym.world.cache import digest

WEIGHT = "fairness_weight"
_NOT_THE_USERS = {"fairrec_gym", "envs_registry", "__main__", "__mp_main__", *sys.stdlib_module_names}


def migrate(record: dict[str, Any]) -> dict[str, Any]:
    """None stands for what that format did not record. Its `source` stays, in place of `code`."""
    record, key, keywords = dict(record), record["key"], record["key"]["keywords"]
    key = dict(key)
    swept, trained_with = key.pop(WEIGHT), record.pop("trained_with_weight")
    own = {name: value for name, value in key["agent_keywords"].items() if name != "visits"}
    record["key"] = key | {
        "results_version": 1,
        "code": None,
        "env_code": {},
        "keywords": keywords | earlier_rules(keywords, 1) | {WEIGHT: swept},
        "agent_keywords": own if trained_with == swept else own | {WEIGHT: trained_with},
        "setting": {} if swept is None else {WEIGHT: swept},
        "variant_of": "",
        "variant": {},
        "data": None,
    }
    record["summary"] = record["summary"] | {"cost": math.nan, "real_share": math.nan}
    record["groups"] = record["groups"] | {"real_share": [math.nan] * len(record["groups"]["group"])}
    record |= {"given_options": key["options"], "published": False, "scalars": {}}
    record["earlier_rules"] = earlier_rules(keywords, 1)
    record["test_users"] = len(record["users"]["user"])
    record["reads_hidden"] = record.pop("ceiling")
    steps = keywords["horizon"] * keywords.get("visits", 1)
    return record | {"validation_steps": None, "reaches_every_group": len(record["groups"]["group"]) <= steps}


def source_digest(agent: str) -> str | None:
    """A stored `source`: of the files that define the class and its bases."""
    if is_ours(agent):
        return None
    bases = plugins.load("agent", agent, {}).__mro__
    modules = {agent.partition(":")[0], *(base.__module__ for base in bases)}
    theirs = [sys.modules[name] for name in sorted(modules) if name.partition(".")[0] not in _NOT_THE_USERS]
    files = [Path(file) for module in theirs if (file := getattr(module, "__file__", None))]
    return digest([hashlib.sha256(file.read_bytes()).hexdigest() for file in files])
