"""Parts that are named by text, as one of ours or as `module:attr`, and their typed settings."""

import difflib
import inspect
import sys
import types
import typing
from collections.abc import Callable, Mapping
from dataclasses import Field, dataclass, field, fields
from enum import Flag, auto
from functools import cache, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar, dataclass_transform

import numpy as np

from fairrec_gym.errors import InputError, check_choice, check_number, check_whole
from fairrec_gym.records import user_code

T = TypeVar("T")
_ANY_NUMBER = -(10**15), 10**15
_NEARLY_THE_SAME = 0.87
_hints = cache(partial(typing.get_type_hints, include_extras=True))


def load(kind: str, name: object, ours: Mapping[str, object]) -> Any:
    """The part that `name` stands for. `ours` holds each of our own, or its `module:attr`."""
    if not isinstance(name, str) or (name not in ours and ":" not in name):
        raise InputError(f"There is no {kind} {name!r}. Choose from: {', '.join(ours)}; or give module:name.")
    if name in ours:
        part = ours[name]
        return resolve_name(part) if isinstance(part, str) else part
    search_working_folder()
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Could not load the {kind} {name!r}: {error}") from error


def load_class(kind: str, name: object, ours: Mapping[str, object], base: type[T]) -> type[T]:
    """As `load`, for a subclass of `base`. `name` may be the class itself."""
    cls = name if isinstance(name, type) else load(kind, name, ours)
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise InputError(f"{kind}={name!r} is not a subclass of fairrec_gym.{base.__name__}.")
    return cls


def search_working_folder() -> None:
    """Last on the path, so that it hides no installed package."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def name_of(part: object) -> str:
    """The `module:attr` of a class or function. A name is returned as it is."""
    if isinstance(part, str):
        return part
    return f"{getattr(part, '__module__', '')}:{getattr(part, '__qualname__', '<unnamed>')}"


def importable_name(kind: str, part: object) -> str:
    """`name_of`, for a part that must be found again by it."""
    name = name_of(part)
    if not isinstance(part, str) and "<" in name:
        raise InputError(
            f"The {kind} {part!r} cannot be found by name. Define it at the top level of a module."
        )
    return name


def current_name(kind: str, part: object) -> str:
    """`importable_name`, for a class or function that must be the one that its name now stands for."""
    name = importable_name(kind, part)
    if callable(part) and user_code.is_scripts(name) and resolve_name(name) is not part:
        raise InputError(f"{name} has since been defined again. Give each version its own name.")
    return name


class Between(NamedTuple):
    """The range of a setting: `patience: Annotated[int, Between(1, 1000)] = 3`."""

    low: float
    high: float


class Parsed(NamedTuple):
    """A setting that can be spelt in several ways, which `parse` puts in one form."""

    parse: Callable[..., object]
    expected: str


class Role(Flag):
    """What one of our keywords decides, which is one of the first five, and how else it is treated."""

    VIEW = auto()  # which ratings are hidden, and which users are tested: the leak checks compare it
    WORLD = auto()  # anything else that is fitted or frozen
    PLAY = auto()
    LABELS = auto()  # what items are called; any other effect shows in the fingerprint
    REPORT = auto()  # no result, so it is neither stored nor shown to agents
    MANY_SPELLINGS = auto()  # two values may well give the same world, so the fingerprint judges
    FILE = auto()  # names a file, or holds its contents
    FILE_PER_WORLD = auto()  # its path may hold the world's seed
    WITHHELD = auto()  # its file holds hidden ratings, so agents are not told where it is
    AGENT_MAY_SET = auto()  # any other keyword would give an agent another task than its rivals'
    FORM = auto()  # an agent is written for one value of it
    SAME_STEPS = auto()  # showing the same items gives the same steps, whatever its value
    PER_RUN = auto()  # a benchmark sets it for each run


def keyword(default: T, role: Role, meaning: str) -> T:
    """The field for one of our keywords. `meaning` is its sentence in the manual."""
    return field(default=default, metadata={"role": role, "meaning": meaning})


@dataclass_transform(kw_only_default=True)
class Part:
    """A subclass is a dataclass whose fields are keywords of `gym.make`.

    A field of type `int`, `float`, `bool`, `str` or `Literal[...]`, with or without `| None`, is checked.
    """

    __dataclass_fields__: typing.ClassVar[dict[str, Field[object]]]

    def __init_subclass__(cls) -> None:
        _refuse_near_misses(cls)
        dataclass(cls, kw_only=True)
        user_code.digests(name_of(cls))  # while the file still holds what was imported

    def __post_init__(self) -> None:
        check_fields(self)

    @classmethod
    def keywords(cls) -> list[str]:
        return [field.name for field in fields(cls)]

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, object]) -> Self:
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


def check_fields(settings: Any) -> None:
    """Leaves each field of a dataclass in its plain type, so that 1 and 1.0 name the same cache entry."""
    cls: type = type(settings)
    is_ours = cls.__module__.startswith("fairrec_gym.")
    for setting in fields(settings):
        name, value = setting.name, getattr(settings, setting.name)
        if is_ours and value is setting.default:  # A test checks our defaults, and start-up is spared it.
            continue
        object.__setattr__(settings, name, checked(name, value, _hints(cls)[name]))


def checked(name: str, value: object, hint: Any) -> object:
    """`value` as a plain value of the type `hint`. One of a type that `Part` does not list is let through."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType) and arguments[1:] == (type(None),):
        return None if value is None else checked(name, value, arguments[0])
    limit = arguments[1] if origin is Annotated else None
    plain: Any = value.item() if isinstance(value, np.generic) else value
    if isinstance(limit, Parsed):
        try:
            return None if value is None else limit.parse(plain)
        except (TypeError, ValueError, LookupError, OverflowError) as error:
            raise InputError(f"{name}={value!r} cannot be used. Give {limit.expected}.") from error
    kind, (low, high) = (arguments[0], limit) if isinstance(limit, Between) else (hint, _ANY_NUMBER)
    if kind is int:
        check_whole(name, value, int(low), int(high))
    elif kind is float:
        check_number(name, value, low, high)
    elif kind is bool or origin is Literal:
        check_choice(name, value, (True, False) if kind is bool else arguments)
    elif kind is not str:
        return value
    elif not isinstance(value, str):
        raise InputError(f"{name}={value!r} must be text.")
    return kind(plain) if kind in (int, float) else plain
