"""How a varied option or keyword is written: `name=value`, as `--set` and `--option` read it back."""

import json
import math
import re
from collections.abc import Mapping

# Text that --set reads back as itself.
_BARE = re.compile(r"(?!(true|false|none|null|nan|infinity)\Z)[a-z_][\w.-]*", re.IGNORECASE)


def typed(value: object) -> str:
    if isinstance(value, str) and _BARE.fullmatch(value):
        return value
    return "none" if value is None else json.dumps(value, ensure_ascii=False)


def variant_text(varied: Mapping[str, object]) -> str:
    """Empty if nothing is varied. 1 and 1.0 are the same variant."""
    whole = {name: int(v) for name, v in varied.items() if isinstance(v, float) and v.is_integer()}
    return ", ".join(f"{name}={typed(value)}" for name, value in {**varied, **whole}.items())


def name_and_value(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    return name, value


def variant_order(text: str) -> tuple[str, float, str]:
    """By name, then numbers by size, then other values."""
    name, value = name_and_value(text)
    try:
        return name, float(value), value
    except ValueError:
        return name, math.inf, value
