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
from gymnasium import spaces
from numba.core.errors import NumbaError

from fairrec_gym.compiled import NO_WRAPPERS, SameTypes, inlined, jit, kernel
from fairrec_gym.draws import stream
from fairrec_gym.engine import step
from fairrec_gym.engine.actions import ACTION_FORMS
from fairrec_gym.engine.availability import Availability, Closures
from fairrec_gym.engine.context import Extras
from fairrec_gym.engine.feedback import Feedback
from fairrec_gym.engine.rewards import Reward, Terms, Weights, load_reward, paid
from fairrec_gym.engine.schedule import Queue
from fairrec_gym.engine.slates import BY_POSITION, squeezed, totals
from fairrec_gym.engine.state import CURSOR, EMPTY, Likes, Setup, State
from fairrec_gym.errors import InputError, check_returned
from fairrec_gym.plugins import name_of
from fairrec_gym.records import user_code
from fairrec_gym.records.digests import digest
from fairrec_gym.world.build import World

_ENTRY_POINTS = ("restart", "advance")
_MECHANIC_METHODS = ("start", "observed", "availability", "extras", "tally", "recorded", *step.MECHANIC_HOOKS)
_PACKAGE = Path(__file__).parents[1]
# The files of ours that a step may inline, beside those of its parts.
_INLINED = ("draws.py", "world/offers.py", "engine/*.py", "models/*.py", "tasks/*.py", "compiled.py")


@cache
def bind(fairness: Callable[..., float], part_types: tuple[type, ...]) -> list[Callable[..., object]]:
    """`restart` and `advance`. `part_types` are the classes of the named tuples in their `parts`."""
    names = [name_of(owner) for owner in (fairness, *part_types)]
    code = [user_code.digests(name) for name in names]
    files = [file for pattern in _INLINED for file in sorted(_PACKAGE.glob(pattern))]
    files += [Path(inspect.getfile(part)) for part in part_types if user_code.is_ours(part.__module__)]
    label = digest([_source(file) for file in files], names, code)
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


@cache  # The first reading is the nearest to what was imported.
def _source(file: Path) -> str:
    return file.read_text("utf-8")


class Parts:
    """Ours are all compiled. What a user's part gives is checked at each step."""

    def __init__(
        self,
        world: World,
        rows: int,
        feedback: Feedback,
        extra: Availability,
        is_training: bool,
        boxes: dict[str, spaces.Box],
    ) -> None:
        visible, play, task = world.visible, world.visible.play, world.visible.task
        self._the_task = f"The task {name_of(type(task))}"
        self._the_reward = f"The reward {play.reward}"
        reward = load_reward(play.reward)
        self._reward = None if isinstance(reward, Weights) else reward
        self._simulate = feedback.simulate_in_numpy

        mechanics = [_started(mechanic, world, rows) for mechanic in task.mechanics]
        self._tuples = (*mechanics, *feedback.sources)
        self._types = type(task).fairness, tuple(map(type, self._tuples))
        self._restart, self._advance = map(SameTypes, bind(*self._types))
        self._is_ours = all(user_code.is_ours(name_of(owner)) for owner in (self._types[0], *self._types[1]))

        arrays = {name: value for mechanic in mechanics for name, value in mechanic._asdict().items()}
        self._boxes = boxes
        self.observed = {
            name: self._checked_table(name, arrays.get(name), rows, box.shape[0])
            for name, box in self._boxes.items()
        }
        self.candidates = None
        if task.own_candidates:
            table = arrays.get("candidates")
            self.candidates = self._checked_table("candidates", table, rows, play.candidates)
        self.extras = Extras(_methods(mechanics, "extras"))
        self.tallies = _methods(mechanics, "tally")
        self.recorders = _methods(mechanics, "recorded")
        closing = [self._availability(mechanic, world, rows) for mechanic in mechanics]
        self.closures = Closures([*closing, extra], extra.offers or world.offers)
        self._is_all_compiled = self._is_ours and not (self._simulate or self._reward or self.closures.unions)

        queue = Queue.of(task.schedule(), visible.splits[play.users], rows, play.visit_items)
        self.state = State(
            cursors=np.zeros(rows, CURSOR),
            history=np.full((rows, play.history), EMPTY, np.int32),
            used=np.full((rows, play.history + (queue.returns + 1) * play.visit_items), EMPTY, np.int32),
            ratings=np.zeros((rows, play.horizon, play.slate_size)),
            shown_counts=np.zeros((rows, len(visible.targets))),
            hit_counts=np.zeros((rows, len(visible.targets)), np.int32),
        )
        self.state.cursors["done"] = True
        availability = self.closures.availability
        # With every item closed, even a form that names offered items has to name another.
        can_close = availability.closed_items is not None or availability.closed_groups is not None
        history_key = int(stream(world.seed, "starts").integers(2**50))
        self.setup = Setup(
            queue=queue,
            likes=Likes(world.liked_starts, world.liked_items, not is_training, history_key),
            availability=availability,
            all_offered=ACTION_FORMS[play.action].names_offered_items and not can_close,
            diversity=visible.diversity,
            groups=visible.groups,
            targets=visible.targets,
            shares=visible.position_shares,
            low=float(world.answers.log.scale.low),
            high=float(world.answers.log.scale.high),
            lowest_hit=world.answers.lowest_hit,
            weights=tuple(map(float, reward if isinstance(reward, Weights) else Weights())),
            weighs_by_eta=play.fairness_weight is None,
            fairness_weight=play.fairness_weight or 0.0,
            pays_cost=play.fairness_term == "cost",
            reward_scale=float(task.reward_scale),
            reward_offset=float(task.reward_offset),
        )

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_restart": None, "_advance": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._restart, self._advance = map(SameTypes, bind(*self._types))

    def restart(self) -> None:
        self.extras.before_restart(self.state.cursors["done"])
        self._run(self._restart.call)

    def advance(self, items: np.ndarray, steps: np.ndarray) -> int:
        setup, state = self.setup, self.state
        if self._is_all_compiled:
            return self._advance.call(setup, self._tuples, state, items, steps)
        in_play = np.flatnonzero(~state.cursors["done"])
        if self._simulate and len(in_play):
            users = state.cursors["user"][in_play].repeat(items.shape[1])
            ratings = self._simulate(users, items[in_play].ravel())
            # In float32, as `lowest_hit` is, so that a rating of just that value is a hit.
            steps["rating"][in_play] = ratings.astype(np.float32).reshape(len(in_play), -1)
        played = self._run(self._advance.call, items, steps)
        if not self._is_ours:
            ratings = steps["rating"][steps["examined"]]
            check_returned(self._the_task, "rating", ratings, ratings.shape, setup.low, setup.high)
            check_returned(self._the_task, "fairness term", steps["fairness"].ravel(), (steps.size,))
        if self._reward is not None:
            self._pay(self._reward, setup, steps)
        return played

    def _run(self, entry_point: Callable[..., int], *arguments: object) -> int:
        try:
            result = entry_point(self.setup, self._tuples, self.state, *arguments)
        except (NumbaError, IndexError, ZeroDivisionError) as error:
            if self._is_ours:
                raise
            what = "cannot be compiled by numba" if isinstance(error, NumbaError) else "failed in a hook"
            # Numba repeats its preamble for each function that the error passed through.
            lines = [line.strip() for line in str(error).splitlines()]
            causes = [line for line in lines if line and "Failed in nopython mode" not in line]
            raise InputError(f"{self._the_task} {what}: {' '.join(causes[:6])}") from error
        self.closures.update()
        if not self._is_ours:
            for name, values in self.observed.items():
                box = self._boxes[name]
                bounds = float(np.float32(box.low.min())), float(np.float32(box.high.max()))
                check_returned(self._the_task, name, values, values.shape, *bounds)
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
        value = check_returned(self._the_reward, "reward", reward(Terms(**terms)), rows.shape)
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
                raise InputError(f"{self._the_task} must hold {name} as booleans.")
        return own

    def _checked_table(self, name: str, table: np.ndarray | None, rows: int, size: int) -> np.ndarray:
        if not isinstance(table, np.ndarray) or table.shape != (rows, size):
            found = "is missing" if table is None else f"has the shape {np.shape(table)}"
            raise InputError(
                f"{self._the_task} needs a mechanic whose field {name!r} is an array of shape "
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
