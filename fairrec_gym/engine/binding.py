"""Compiles the step with the hooks of a task and of its feedback in it.

Numba caches a function on disk only if what it calls are globals. So each combination of hooks gets its own
copy of the functions in `step`, with the hooks as globals, named after a digest of all their sources.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from types import FunctionType

from fairrec_gym.compiled import NO_WRAPPERS, inlined, jit, kernel
from fairrec_gym.engine import step
from fairrec_gym.plugins import name_of
from fairrec_gym.records import user_code
from fairrec_gym.records.digests import digest

_ENTRY_POINTS = ("restart", "advance")
_PACKAGE = Path(__file__).parents[1]
# The files of ours that a step may inline, beside those of its parts.
_INLINED = ("draws.py", "world/offers.py", "engine/*.py", "models/*.py", "tasks/*.py", "compiled.py")


@cache
def bind(fairness: Callable[..., float], part_types: tuple[type, ...]) -> list[Callable[..., object]]:
    """`restart` and `advance`. `part_types` are the classes of the named tuples in their `parts`."""
    names = [name_of(owner) for owner in (fairness, *part_types)]
    code = [user_code.digests(name) for name in names]
    ours = [_source(inspect.getfile(part)) for part in part_types if user_code.is_ours(part.__module__)]
    label = digest(_our_sources(), ours, names, code)
    # A script's classes cannot be found again by name, and a notebook's have no source to digest.
    can_cache = not any(name.startswith(user_code.MAIN) or "<" in name for name in names)
    if not can_cache:
        label += f"_{id(fairness)}_{'_'.join(str(id(owner)) for owner in part_types)}"

    namespace = dict(vars(step))
    namespace["fairness"] = _compiled_hook(fairness, label)
    for hook in step.MECHANIC_HOOKS + step.FEEDBACK_HOOKS:
        namespace[hook] = _in_turn(hook, part_types, label)
    for name, function in vars(step).items():
        if isinstance(function, FunctionType) and function.__module__ == step.__name__:
            compile_ = kernel(cache=can_cache) if name in _ENTRY_POINTS else inlined()
            namespace[name] = compile_(_renamed(function, label, namespace))
    return [namespace[name] for name in _ENTRY_POINTS]


def _in_turn(hook: str, part_types: Sequence[type], label: str) -> step.Hook:
    def nothing(parts: tuple, row: int, argument: object) -> None:
        pass

    chain = inlined()(_renamed(nothing, label))
    for index, part_type in enumerate(part_types):
        if hasattr(part_type, hook):
            method = _compiled_hook(getattr(part_type, hook), label)
            chain = inlined()(_renamed(_followed_by(chain, method, index), f"{label}_{hook}_{index}"))
    return chain


def _followed_by(earlier: step.Hook, method: step.Hook, index: int) -> step.Hook:
    def both(parts: tuple, row: int, argument: object) -> None:
        earlier(parts, row, argument)
        method(parts[index], row, argument)

    return both


def _compiled_hook(function: Callable[..., object], label: str) -> step.Hook:
    """A user's hook may allocate, and an index out of range in it must not corrupt memory."""
    function = getattr(function, "py_func", function)
    if user_code.is_ours(function.__module__):
        return inlined()(_renamed(function, label))
    return jit(_nrt=True, boundscheck=True, **NO_WRAPPERS)(_renamed(function, label))


def _renamed(
    function: Callable[..., object], label: str, namespace: dict[str, object] | None = None
) -> FunctionType:
    """Numba names its cache files and its machine symbols after a function's qualified name."""
    copy = FunctionType(
        function.__code__,
        function.__globals__ if namespace is None else namespace,
        argdefs=function.__defaults__,
        closure=function.__closure__,
    )
    copy.__qualname__ = f"{function.__qualname__}_{label}"
    return copy


@cache
def _our_sources() -> str:
    files = [file for pattern in _INLINED for file in sorted(_PACKAGE.glob(pattern))]
    return digest([_source(file) for file in files])


def _source(file: Path | str) -> str:
    return Path(file).read_text("utf-8")
