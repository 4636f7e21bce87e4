"""The options that commands share, and how their text is parsed."""

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, TypeVar

from typer import Option

from fairrec_gym.errors import InputError

Keywords = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A keyword of gym.make, such as horizon=10. Repeatable."),
]
Env = Annotated[str, Option("--env", metavar="ID", help="An environment, such as FairRec-ML1M-v0.")]
Budget = Annotated[int | None, Option(help="Training steps. By default the task's own: 150,000 on most.")]
AsJson = Annotated[bool, Option("--json", help="Print the results alone, as JSON.")]
Device = Annotated[str, Option(help="Where torch runs: auto, cpu or cuda.")]

T = TypeVar("T")
_WORDS = {"true": True, "false": False, "none": None}


def call(function: Callable[..., T], given: Mapping[str, object], /, **parsed: object) -> T:
    """With each option in `given`, a command's `locals()`, that it has a parameter for, unless `parsed`."""
    names = [p.name for p in inspect.signature(function).parameters.values() if p.kind is not p.VAR_KEYWORD]
    return function(**{name: given[name] for name in names if name in given} | parsed)


def listed(values: Sequence[str]) -> list[str]:
    return [part.strip() for value in values for part in value.split(",") if part.strip()]


def parse_keywords(pairs: Sequence[str] | None) -> dict[str, Any]:
    """`key=value` pairs. A value is JSON, true, false, none, numbers joined by commas, or else text."""
    keywords: dict[str, Any] = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not equals:
            raise InputError(f"Expected KEY=VALUE, not {pair!r}.")
        name = key.strip().replace("-", "_")
        if name in keywords:
            raise InputError(f"{name} is given twice. Keep one of its values.")
        keywords[name] = _parse_value(text)
    return keywords


def env_keywords(pairs: Sequence[str] | None) -> dict[str, Any]:
    """`--set` pairs for an environment. A file named 2024 is a file, and no pair reaches another option."""
    from fairrec_gym.envs.config import FIXED_BY_ID, RESERVED
    from fairrec_gym.world.settings import SOURCES

    keywords = parse_keywords(pairs)
    if others := sorted(keywords.keys() & {*RESERVED, *FIXED_BY_ID}):
        raise InputError(f"{others[0]!r} is not a keyword that --set can give. See the command's --help.")
    return keywords | {name: str(keywords[name]) for name in SOURCES if isinstance(keywords.get(name), int)}


def parse_values(text: str) -> list[Any]:
    """Values joined by commas. If all are JSON, they may be lists too."""
    try:
        return json.loads(f"[{text}]")
    except ValueError:
        return [_parse_value(part.strip()) for part in text.split(",") if part.strip()]


def _parse_value(text: str) -> object:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        values = json.loads(f"[{text}]")
    except ValueError:
        return text
    return values[0] if len(values) == 1 else values or text
