"""A batch's mechanics, feedback and reward: what is compiled into its step, and what runs around it.

Numba caches a function on disk only if what it calls are globals. So each combination of hooks gets its own
copy of the functions in `step`, with the hooks as globals, named after a digest of all their sources.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
from numba.core.errors import NumbaError

from fairrec_gym.compiled import NO_WRAPPERS, SameTypes, inlined, jit, kernel
from fairrec_gym.engine import step
from fairrec_gym.engine.availability import Availability, Closures
from fairrec_gym.engine.context import Extras
from fairrec_gym.engine.feedback import Feedback
from fairrec_gym.engine.observations import ObservationLayout
from fairrec_gym.engine.rewards import Reward, Terms, Weights, load_reward, paid
from fairrec_gym.engine.slates import BY_POSITION, squeezed, totals
from fairrec_gym.engine.state import Setup, State
from fairrec_gym.engine.step import MECHANIC_HOOKS
from fairrec_gym.errors import InputError, check_returned
from fairrec_gym.plugins import name_of
from fairrec_gym.records import user_code
from fairrec_gym.records.digests import digest
from fairrec_gym.world.build import World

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


_MECHANIC_METHODS = ("start", "observed", "availability", "extras", "tally", *MECHANIC_HOOKS)


class Parts:
    """Ours are all compiled. What a user's part gives is checked at each step."""

    def __init__(
        self, world: World, layout: ObservationLayout, rows: int, feedback: Feedback, extra: Availability
    ) -> None:
        visible, task = world.visible, world.visible.task
        self._layout = layout
        self._task_name = name_of(type(task))
        self._reward_name = visible.play.reward
        reward = load_reward(self._reward_name)
        self.weights = reward if isinstance(reward, Weights) else Weights()
        self._reward = None if isinstance(reward, Weights) else reward
        self._simulate = feedback.simulate_in_numpy

        mechanics = [_started(mechanic, world, rows) for mechanic in task.mechanics]
        self._tuples = (*mechanics, *feedback.sources)
        self._types = type(task).fairness, tuple(map(type, self._tuples))
        self._bind()
        self._is_ours = all(user_code.is_ours(name_of(owner)) for owner in (self._types[0], *self._types[1]))

        arrays = {name: value for mechanic in mechanics for name, value in mechanic._asdict().items()}
        self.observed = {
            name: self._checked_table(name, arrays.get(name), rows, box.shape[0])
            for name, box in task.observation_parts(visible).items()
        }
        self.candidates = None
        if task.own_candidates:
            table = arrays.get("candidates")
            self.candidates = self._checked_table("candidates", table, rows, visible.play.candidates)
        self.extras = Extras(_methods(mechanics, "extras"))
        self._tallies = _methods(mechanics, "tally")
        closing = [self._availability(mechanic, world, rows) for mechanic in mechanics]
        self.closures = Closures([*closing, extra], extra.offers or world.offers)
        needs_python = self._simulate or self._reward or self.closures.needs_updates
        self._is_all_compiled = self._is_ours and not needs_python

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_restart": None, "_advance": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._bind()

    def restart(self, setup: Setup, state: State) -> None:
        self.extras.before_restart(state.cursors["done"])
        self._run(self._restart.call, setup, self._tuples, state)

    def advance(self, setup: Setup, state: State, items: np.ndarray, steps: np.ndarray) -> int:
        if self._is_all_compiled:
            return self._advance.call(setup, self._tuples, state, items, steps)
        in_play = np.flatnonzero(~state.cursors["done"])
        if self._simulate and len(in_play):
            users = state.cursors["user"][in_play].repeat(items.shape[1])
            ratings = self._simulate(users, items[in_play].ravel())
            # In float32, as `lowest_hit` is, so that a rating of just that value is a hit.
            steps["rating"][in_play] = ratings.astype(np.float32).reshape(len(in_play), -1)
        played = self._run(self._advance.call, setup, self._tuples, state, items, steps)
        if not self._is_ours:
            source = f"The task {self._task_name}"
            ratings = steps["rating"][steps["examined"]]
            check_returned(source, "rating", ratings, ratings.shape, setup.low, setup.high)
            check_returned(source, "fairness term", steps["fairness"].ravel(), (steps.size,))
        if self._reward is not None:
            self._pay(self._reward, setup, steps)
        return played

    def tally(self) -> dict[str, np.ndarray]:
        return {name: np.array(array) for tally in self._tallies for name, array in tally().items()}

    def _bind(self) -> None:
        self._restart, self._advance = map(SameTypes, bind(*self._types))

    def _run(self, entry_point: Callable[..., int], *arguments: object) -> int:
        try:
            result = entry_point(*arguments)
        except (NumbaError, IndexError, ZeroDivisionError) as error:
            if self._is_ours:
                raise
            what = "cannot be compiled by numba" if isinstance(error, NumbaError) else "failed in a hook"
            raise InputError(f"The task {self._task_name} {what}: {_first_cause(error)}") from error
        self.closures.update()
        if not self._is_ours:
            for name, values in self.observed.items():
                box = self._layout.boxes[name]
                bounds = float(box.low.min()), float(box.high.max())
                check_returned(f"The task {self._task_name}", name, values, values.shape, *bounds)
        return result

    def _pay(self, reward: Reward, setup: Setup, steps: np.ndarray) -> None:
        """Pays a reward function's value in place of the compiled one. A step that is all wasted keeps -1."""
        slates = totals(steps, setup.shares)
        rows = np.flatnonzero(slates["allowed"])
        if not len(rows):
            return
        terms = {
            name: squeezed(steps[name][rows]) if name in BY_POSITION else slates[name][rows]
            for name in (field.name for field in fields(Terms))
        }
        value = check_returned(
            f"The reward {self._reward_name}", "reward", reward(Terms(**terms)), rows.shape
        )
        parts = value[:, None] * setup.shares
        steps["reward"][rows] = paid.py_func(parts, setup.shares, setup.reward_scale, setup.reward_offset)

    def _availability(self, mechanic: object, world: World, rows: int) -> Availability:
        """A field named `closed_groups` is short for a method that gives it."""
        own = Availability(closed_groups=getattr(mechanic, "closed_groups", None))
        if callable(method := getattr(mechanic, "availability", None)):
            own = method()
        if not isinstance(own, Availability) or own.offers is not None:
            raise InputError(
                f"{name_of(type(mechanic))}.availability() must return a fairrec_gym.Availability of "
                "closed_items, closed_groups or both."
            )
        sizes = {"closed_items": len(world.visible.groups), "closed_groups": len(world.visible.targets)}
        for name, size in sizes.items():
            table = getattr(own, name)
            if table is not None and self._checked_table(name, table, rows, size).dtype != bool:
                raise InputError(f"The task {self._task_name} must hold {name} as booleans.")
        return own

    def _checked_table(self, name: str, table: np.ndarray | None, rows: int, size: int) -> np.ndarray:
        if not isinstance(table, np.ndarray) or table.shape != (rows, size):
            found = "is missing" if table is None else f"has the shape {np.shape(table)}"
            raise InputError(
                f"The task {self._task_name} needs a mechanic whose field {name!r} is an array of shape "
                f"(rows, {size}), but it {found}."
            )
        return table


def _started(mechanic: Any, world: World, rows: int) -> Any:
    if not (hasattr(mechanic, "_fields") and hasattr(mechanic, "start")):
        raise InputError(
            f"The mechanic {name_of(mechanic)} must be a NamedTuple with a class method "
            "start(task, world, rows)."
        )
    # A misspelt hook would never run, and would silently leave the task unchanged.
    methods = [name for name in vars(mechanic) if name[0] != "_" and callable(getattr(mechanic, name))]
    if unknown := [name for name in methods if name not in _MECHANIC_METHODS]:
        raise InputError(
            f"The mechanic {name_of(mechanic)} has a method {unknown[0]}, which nothing calls. Choose "
            f"from: {', '.join(_MECHANIC_METHODS)}; or start its name with an underscore."
        )
    return mechanic.start(world.visible.task, world, rows)


def _methods(mechanics: list[tuple], name: str) -> list[Callable[[], dict]]:
    return [method for mechanic in mechanics if callable(method := getattr(mechanic, name, None))]


def _first_cause(error: Exception) -> str:
    """Numba repeats its preamble for each function that the error passed through."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    causes = [line for line in lines if "Failed in nopython mode" not in line]
    return " ".join(causes[:6])
