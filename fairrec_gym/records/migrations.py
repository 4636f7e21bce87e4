"""All that is known of older formats. The rest of the source sees only today's.

Each kind of record has a list of migrations, whose nth turns format n into n + 1. None stands for what a
format did not record. Origins, run folders and benchmark runs were in format n in release 0.n.0.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from hashlib import sha256
from typing import TypeVar

from fairrec_gym.errors import ColumnsNeeded
from fairrec_gym.records import digests
from fairrec_gym.records.storage import Document, Migration

Loaded = TypeVar("Loaded")

# These are as they were then, and must not follow today's tables.
_GROUPINGS = ("geometric", "popularity", "genre", "supplier")
_PARABOLA_DATASETS = ("ml-100k", "ml-1m", "coat", "yahoo-r3", "synthetic")
_SOURCES = ("ratings", "groups", "titles", "user_vectors", "item_vectors")
_WEIGHT = "fairness_weight"
_UNKEYED = "unkeyed "


def earlier_rules(keywords: Document, written_in: int) -> Document:
    """The keywords that give what these meant in that format, where today's defaults differ."""
    is_custom, is_implicit = keywords["dataset"] == "custom", keywords.get("feedback") == "implicit"
    has_suppliers = keywords.get("groups") not in _GROUPINGS
    has_genres = keywords.get("groups") == "genre" and keywords.get("titles", "in memory") is not None
    has_names = has_suppliers or has_genres
    # Only a pool took any marks for missing suppliers, and it did not take these.
    has_pool = has_suppliers and keywords.get("max_groups")
    real_groups = ["(not set)", "-", "<NA>", "NA", "\\N", "undefined"] if has_pool else True
    rules = [  # the last format with the rule, its keyword and value, and whether it bears on these keywords
        (3, "blank_is_miss", True, is_implicit),
        (3, "net_quantities", False, is_implicit),
        (3, "check_group_columns", False, has_suppliers),
        (2, "real_ids", True, is_custom),
        (2, "check_columns", False, is_custom),
        (2, "real_groups", real_groups, has_names),
        (2, "genre_separators", "|,", has_genres),
        (2, "merge_group_names", "keep-case", has_names and keywords.get("merge_group_names", True)),
        (1, "merge_group_names", False, has_suppliers),
        (1, "repeats", "highest", is_custom),
        (2, "rare_items", "parabola", keywords["dataset"] not in _PARABOLA_DATASETS),
    ]
    return {name: value for last, name, value, applies in rules if applies and written_in <= last}


def _with_earlier_rules(record: Document, written_in: int) -> Document:
    return record | {"keywords": record["keywords"] | earlier_rules(record["keywords"], written_in)}


def _with_earlier_options(record: Document) -> Document:
    """Those under which an agent of release 0.2.0 acts as it did."""
    rules = [
        ("predictor", "visible", ("price", "mmr", "fairco", "p-mmf", "frank-wolfe")),
        ("shortlist", None, ("mmr", "item-ranker")),
        ("capped", 1, ("p-mmf",)),
        ("whole_budget", 0, ("p-mmf",)),
    ]
    earlier = {name: value for name, value, agents in rules if record["agent"] in agents}
    return record | {"options": record["options"] | earlier}


def is_same_code(module: str, stored: str | None, now: str) -> bool:
    """Release 0.2.0 took the digest of a module's whole text, comments included."""
    return stored in (now, _text_digest(module, now))


def is_same_world(stored: str, now: str) -> bool:
    """The fingerprints of release 0.2.0 were made from those digests."""
    return stored in (now, _by_text(now))


def _text_digest(module: str, digest: object) -> object:
    text = digests.module_texts.get((module, str(digest)))
    return digest if text is None else digests.bytes_digest(text)


def _by_text(part: object) -> object:
    if isinstance(part, list):
        return [_by_text(inner) for inner in part]
    if isinstance(part, dict):
        return {module: _text_digest(module, digest) for module, digest in part.items()}
    if isinstance(part, str) and part in digests.fingerprint_parts:
        return digests.digest(*map(_by_text, digests.fingerprint_parts[part]))
    return part


def origin_document(stored: Document | Sequence[object]) -> Document:
    """Format 1 is a pair."""
    return stored if isinstance(stored, dict) else dict(zip(("fingerprint", "keywords"), stored, strict=True))


def _origin_from_1(origin: Document) -> Document:
    in_memory = [name for name in _SOURCES if name not in origin["keywords"]]
    return _with_earlier_rules(origin, 1) | {"in_memory": in_memory, "columns_by_position": True}


def reloaded(origin: Document, load: Callable[[Document], Loaded]) -> Loaded:
    """Format 1 read a log without a header by position. Only the log can tell whether it has one.

    `load` makes the origin's world, with the changes to its keywords that it is given.
    """
    try:
        return load({})
    except ColumnsNeeded:
        if not origin["columns_by_position"]:
            raise
        return load({"columns": {"user": 1, "item": 2, "rating": 3} | (origin["keywords"]["columns"] or {})})


def _run_from_1(run: Document) -> Document:
    unknown = dict.fromkeys(("agent_code", "checksums", "validation_steps", "cpu_seconds", "failure"))
    checkpoint = run["checkpoint"]
    kept = None if checkpoint is None else int(checkpoint.rpartition("-")[2]) - 1
    return _origin_from_1(run) | unknown | {"env_code": {}, "kept": kept, "scalars": {}}


def _run_from_2(run: Document) -> Document:
    return _with_earlier_options(_with_earlier_rules(run, 2)) | {"sample": None, "device": None}


def _benchmark_run_from_1(run: Document) -> Document:
    key = _with_earlier_rules(run["key"], 1)
    swept, trained_with = key.pop(_WEIGHT), run.pop("trained_with_weight")
    own = {name: value for name, value in key["agent_keywords"].items() if name != "visits"}
    # No digest of today matches a user's `source`. That is right, since checkpoints were chosen by another
    # rule then, and new seeds of a user's agent must not be averaged with these.
    source, module = key.pop("source"), key["agent"].partition(":")[0]
    key |= {
        "results_version": 1,
        "code": {} if source is None else {"fairrec-gym": key["version"], module: source},
        "env_code": {},
        "keywords": key["keywords"] | {_WEIGHT: swept},
        "agent_keywords": own if trained_with == swept else own | {_WEIGHT: trained_with},
        "setting": {} if swept is None else {_WEIGHT: swept},
        "variant_of": "",
        "variant": {},
        "data": None,
    }
    groups, reads_hidden = len(run["groups"]["group"]), run.pop("ceiling")
    return run | {
        "key": key,
        "summary": run["summary"] | {"cost": math.nan, "real_share": math.nan},
        "groups": run["groups"] | {"real_share": [math.nan] * groups},
        "given_options": key["options"],
        "published": False,
        "scalars": {},
        "test_users": len(run["users"]["user"]),
        "reads_hidden": reads_hidden,
        "validation_steps": None,
        "reaches_every_group": groups <= key["keywords"]["horizon"] * key["keywords"].get("visits", 1),
    }


def _benchmark_run_from_2(run: Document) -> Document:
    key = _with_earlier_rules(run["key"], 2)
    key["keywords"]["bound"] = None
    return run | {"key": key, "missed_bound": False}


def _benchmark_run_from_3(run: Document) -> Document:
    """Its group spread left out the groups that were never shown."""
    summary = run["summary"]
    is_starved = "group_spread" in summary and summary["worst_off"] == 0
    # A position with no attention shows a group and gives it no exposure. No published row has one.
    if is_starved and (run["published"] or 0 in run["groups"]["distinct_items"]):
        summary = summary | {"group_spread": 0.0}
    return run | {"key": _with_earlier_rules(run["key"], 3), "summary": summary}


def _ledger_from_1(ledger: Document) -> Document:
    """It ended an episode after so many visits, and did not record the scale."""
    shown, hits = ledger["episode"]
    if ledger["begun"] >= ledger["visits"]:
        shown, hits = [0] * len(shown), [0] * len(hits)
    empty: Document = {"awaited": {}, "added": {}, "launches": {}, "retired": [], "forgotten": []}
    return ledger | empty | {"episode": [shown, hits], "steps": round(sum(shown)), "scale": None}


def _ledger_from_2(ledger: Document) -> Document:
    """It did not record what was due, so the past counts as on target."""
    counts = {name: [*ledger[name], ledger[name][0]] for name in ("total", "episode")}
    names = "showings", "hits", "expected_hits", "age"
    lives = {item: dict(zip(names, life, strict=True)) for item, life in ledger["launches"].items()}
    return ledger | counts | {"lives": lives, "forgotten": [_UNKEYED + old for old in ledger["forgotten"]]}


def take_plain_marks(marks: set[str], users: list[str]) -> list[str]:
    """Format 2 kept plain digests of forgotten ids. Removes them all, and finds those of `users`."""
    plain = {old for old in marks if old.startswith(_UNKEYED)}
    marks -= plain
    return [user for user in users if plain and _UNKEYED + sha256(user.encode()).hexdigest() in plain]


def lost_its_hits(scale: tuple[float, float] | None, counted: float, on_todays_scale: float) -> bool:
    """Where a ledger recorded no scale, a higher one shows in that most of its hits would now be misses."""
    return scale is None and on_todays_scale < counted / 2


def rules_of_data_set(description: Document, keywords: Mapping[str, object]) -> str:
    """For a refusal: the keywords under which the release that logged it made its worlds."""
    release = description["format"] + 1
    rules = earlier_rules(dict(keywords), release).items()
    return "".join(f" Release 0.{release}.0 made its worlds with {name}={value}." for name, value in rules)


ORIGINS: Sequence[Migration] = (
    _origin_from_1,
    partial(_with_earlier_rules, written_in=2),
    partial(_with_earlier_rules, written_in=3),
)
RUNS: Sequence[Migration] = (_run_from_1, _run_from_2, partial(_with_earlier_rules, written_in=3))
BENCHMARK_RUNS: Sequence[Migration] = (_benchmark_run_from_1, _benchmark_run_from_2, _benchmark_run_from_3)
SERVED: Sequence[Migration] = (lambda served: _with_earlier_options(served) | {"whole_log": False},)
SERVED_NAMES: Sequence[Migration] = (lambda names: names | {"pooled": {}, "returned": {}},)
LEDGERS: Sequence[Migration] = (_ledger_from_1, _ledger_from_2)
AUDITS: Sequence[Migration] = (
    lambda audit: audit | {"transfer": None},
    lambda audit: audit | {"by_count": None},
)
DATA_SETS: Sequence[Migration] = (
    lambda logged: {"action": "candidate", "policy_code": {}} | logged,
    lambda logged: logged,  # Only the rules of its world differ.
)
