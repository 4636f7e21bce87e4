"""What a run, an agent or a model remembers of where it was trained, and the formats that it is stored in."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from fairrec_gym.errors import InputError
from fairrec_gym.records.user_code import Digests

FORMAT = 4
# As they were then.
GROUPINGS = ("geometric", "popularity", "genre", "supplier")
PARABOLA_DATASETS = ("ml-100k", "ml-1m", "coat", "yahoo-r3", "synthetic")
_SOURCES_IN_FORMAT_1 = ("ratings", "groups", "titles", "user_vectors", "item_vectors")
# The order in which format 1 took the columns of a log without a header.
POSITIONAL_COLUMNS = {"user": 1, "item": 2, "rating": 3}


@dataclass(frozen=True)
class Origin:
    fingerprint: str
    keywords: dict[str, Any]
    in_memory: list[str] = field(default_factory=list)  # keywords whose data it does not hold
    code: Digests = field(default_factory=dict)  # of the user's own task, reward, protocol and simulator
    columns_by_position: bool = False  # if the log has no header, it was read as `POSITIONAL_COLUMNS`

    def stored(self) -> dict[str, Any]:
        return {"format": FORMAT} | asdict(self)

    @classmethod
    def from_stored(cls, stored: Any) -> Origin:
        """Format 1 is a pair: the fingerprint and the keywords."""
        if not isinstance(stored, dict):
            fingerprint, keywords = stored
            in_memory = [name for name in _SOURCES_IN_FORMAT_1 if name not in keywords]
            return cls(
                fingerprint, keywords | earlier_rules(keywords, 1), in_memory, columns_by_position=True
            )
        if stored["format"] > FORMAT:
            raise InputError(f"It was stored in format {stored['format']}. Upgrade fairrec-gym to read it.")
        keywords = stored["keywords"] | earlier_rules(stored["keywords"], stored["format"])
        parts = {name: value for name, value in stored.items() if name != "format"}
        return cls(**parts | {"keywords": keywords})


def earlier_rules(keywords: dict[str, Any], written_in: int) -> dict[str, Any]:
    """The keywords that give what these meant in that format, where today's defaults differ.

    Origins, run folders and benchmark runs share their formats' numbers, and all migrate by this table.
    """
    is_custom, is_implicit = keywords["dataset"] == "custom", keywords.get("feedback") == "implicit"
    has_suppliers = keywords.get("groups") not in GROUPINGS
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
        (2, "rare_items", "parabola", keywords["dataset"] not in PARABOLA_DATASETS),
    ]
    return {name: value for last, name, value, applies in rules if applies and written_in <= last}
