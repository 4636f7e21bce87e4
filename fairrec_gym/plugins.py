"""Parts that are named by text, as one of ours or as `module:attr`, and their typed settings."""

from __future__ import annotations

import difflib
import inspect
import sys
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any, Literal, NamedTuple, Self, dataclass_transform

from fairrec_gym.errors import InputError, check_choice, check_number, check_whole
from fairrec_gym.records import user_code

_LARGEST = 10**15
_NEARLY_THE_SAME = 0.87


def load(kind: str, name: object, ours: Mapping[str, Any]) -> Any:
    """The part that `name` stands for. `ours` holds each of our own, or its `module:attr`."""
    if not isinstance(name, str) or (name not in ours and ":" not in name):
        raise InputError(f"There is no {kind} {name!r}. Choose from: {', '.join(ours)}; or give module:name.")
    if name in ours:
        return resolve_name(ours[name]) if isinstance(ours[name], str) else ours[name]
    search_working_folder()
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Could not load the {kind} {name!r}: {error}") from error


def search_working_folder() -> None:
    """Last on the path, so that it hides no installed package."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def name_of(part: Any) -> str:
    """The `module:attr` of a class or function. A name is returned as it is."""
    if isinstance(part, str):
        return part
    return f"{getattr(part, '__module__', '')}:{getattr(part, '__qualname__', '<unnamed>')}"


def importable_name(kind: str, part: Any) -> str:
    """`name_of`, for a part that must be found again by it."""
    name = name_of(part)
    if not isinstance(part, str) and "<" in name:
        raise InputError(
            f"The {kind} {part!r} cannot be found by name. Define it at the top level of a module."
        )
    return name


def current_name(kind: str, part: Any) -> str:
    """`importable_name`, for a class that must be the one that its name now stands for."""
    name = importable_name(kind, part)
    if isinstance(part, type) and user_code.is_scripts(name) and resolve_name(name) is not part:
        raise InputError(f"{name} has since been defined again. Give each version its own name.")
    return name


class Between(NamedTuple):
    """The range of a setting: `patience: Annotated[int, Between(1, 1000)] = 3`."""

    low: float
    high: float


@dataclass_transform(kw_only_default=True)
class Part:
    """A subclass is a dataclass whose fields are keywords of `gym.make`.

    A field of type `int`, `float`, `bool`, `str` or `Literal[...]`, with or without `| None`, is checked.
    """

    __dataclass_fields__: typing.ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        _refuse_near_misses(cls)
        dataclass(cls, kw_only=True)
        user_code.digests(name_of(cls))  # while the file still holds what was imported

    def __post_init__(self) -> None:
        for name, hint in _hints(typing.cast(Any, type(self))).items():
            setattr(self, name, _checked(name, getattr(self, name), hint))

    @classmethod
    def keywords(cls) -> list[str]:
        return [field.name for field in fields(cls)]

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """From those of `keywords` that are its own."""
        return cls(**{name: keywords[name] for name in cls.keywords() if name in keywords})

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.keywords()}


def _refuse_near_misses(cls: type) -> None:
    """`mechanic = ...` for `mechanics` would override nothing, with no sign."""
    inherited = {name for base in cls.__mro__[1:] for name in vars(base) if not name.startswith("_")}
    own = vars(cls).keys() - inherited - inspect.get_annotations(cls).keys()
    for name in sorted(name for name in own if not name.startswith("_")):
        if close := difflib.get_close_matches(name, inherited, 1, _NEARLY_THE_SAME):
            raise InputError(
                f"{name_of(cls)} defines {name}, which nothing uses. If {close[0]} is meant, rename it; "
                "otherwise start its name with an underscore."
            )


@cache
def _hints(cls: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(cls, include_extras=True)
    return {name: hints[name] for name in cls.keywords()}


def _checked(name: str, value: Any, hint: Any) -> Any:
    """In its plain Python type, so that 1 and 1.0 name the same cache entry."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType) and len(arguments) == 2 and arguments[1] is type(None):
        return None if value is None else _checked(name, value, arguments[0])
    low, high = -_LARGEST, _LARGEST
    if origin is Annotated and isinstance(arguments[1], Between):
        hint, (low, high) = arguments[:2]
    if origin is Literal:
        check_choice(name, value, arguments)
    elif hint is bool:
        check_choice(name, value, (True, False))
    elif hint is int:
        check_whole(name, value, int(low), int(high))
    elif hint is float:
        check_number(name, value, low, high)
    elif hint is str and not isinstance(value, str):
        raise InputError(f"{name}={value!r} must be text.")
    return hint(value) if hint in (bool, int, float) else value
