"""Copies of an agent or a function that can be thrown away. Pickling finds all that they hold."""

import copy
import copyreg
import io
import pickle
import sys
from collections import deque
from contextlib import suppress
from functools import lru_cache
from types import FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle
import numba
import numpy as np
from numba import typed

from fairrec_gym.errors import InputError
from fairrec_gym.records import user_code

# Past these, an array or a container, such as a replay buffer, is large.
_MOST_BYTES = 1 << 16
_MOST_ENTRIES = 4096
_CONTAINERS = (list, deque, dict)
# Objects of these modules take part in no decision, and copies share them.
_SHARED_MODULES = (
    *("fairrec_gym.envs.scenario", "fairrec_gym.harness.training", "gymnasium.core", "gymnasium.vector"),
    *("stable_baselines3.common.buffers", "stable_baselines3.common.vec_env", "numba.core", "numba.np"),
    *("concurrent.", "logging", "multiprocessing.", "queue", "threading"),
)


class Copies(cloudpickle.Pickler):
    """Makes copies of `original`, which must not change meanwhile.

    They share its classes, modules and constants, and what pickle cannot copy. With `shares_large` they also
    share its large arrays, and the entries of its large containers.
    """

    def __init__(self, original: object, shares_large: bool = False) -> None:
        self._stream = io.BytesIO()
        super().__init__(self._stream)
        self._shares_large = shares_large
        self._cloned: dict[int, object] = {}  # by id: arrays and containers, which are quicker to clone
        self._failure: Exception | None = None
        self.objects: list[object] = []  # the instances that it holds
        self.shared: dict[int, object] = {}  # what the copies share, by id
        self.uncopied: set[str] = set()  # the names of the types that pickle could not copy
        try:
            self.dump(original)
        except (RecursionError, pickle.PicklingError) as error:
            self._failure = error

    def make(self) -> Any:
        unpickler = _Unpickler(io.BytesIO(self._stream.getvalue()))
        unpickler.parts = self.shared | {key: _clone(part) for key, part in self._cloned.items()}
        try:
            return unpickler.load()
        except Exception as error:  # A class's own hooks for unpickling may raise anything.
            raise InputError(
                f"An agent or a function is played by a copy, and pickle cannot copy this one: "
                f"{self._failure or error!r}. Make the part at fault in policy(), or let it be pickled."
            ) from error

    def persistent_id(self, value: Any) -> int | None:
        if id(value) in self.shared:
            return id(value)
        if type(value) in _CONTAINERS:
            if not (_is_plain_table(value) or (self._shares_large and len(value) > _MOST_ENTRIES)):
                return None
            parts = self._cloned
        elif _is_array(value) and not _is_view(value):
            is_read_only = isinstance(value, np.ndarray) and not value.flags.writeable
            is_shared = is_read_only or (self._shares_large and value.nbytes > _MOST_BYTES)
            parts = self.shared if is_shared else self._cloned
        elif _is_constant(value) or _is_shared(type(value)):  # type: ignore[arg-type]
            parts = self.shared
        else:
            return None
        parts[id(value)] = value
        return id(value)

    def reducer_override(self, value: Any) -> object:
        if _is_view(value):
            offset = value.ctypes.data - value.base.ctypes.data
            return np.ndarray, (value.shape, value.dtype, value.base, offset, value.strides)
        if isinstance(value, MethodType):  # Methods share their module's globals with the rest of the class.
            return MethodType, (self._share(value.__func__), value.__self__)
        if isinstance(value, FunctionType):
            is_users = user_code.is_users(value.__module__)
            return super().reducer_override(_unnamed(value) if is_users else value)
        self.objects.append(value)
        if type(value) in self.dispatch_table:
            return NotImplemented
        if not callable(value):
            attributes = vars(value) if type(value).__dictoffset__ else {}
            if not attributes and _is_sentinel(value):
                return _itself, (self._share(value),)
            for part in attributes.values():
                if isinstance(part, FunctionType) and _is_global(part):  # so that `self.rule is greedy` holds
                    self._share(part)
        reduced = None
        with suppress(Exception):
            reduced = _reduced(value)
        if isinstance(reduced, tuple):
            return reduced
        if reduced is None:  # A string would be the name of a global.
            self.uncopied.add(type(value).__name__)
        return _itself, (self._share(value),)

    def _share(self, value: object) -> object:
        return self.shared.setdefault(id(value), value)


class _Unpickler(pickle.Unpickler):
    parts: dict[int, object]

    def persistent_load(self, key: int) -> object:
        return self.parts[key]


def held_objects(value: object) -> list[object]:
    """The instances that `value` holds, or reaches through the user's own classes and modules."""
    found, waiting = [], [value]
    seen: dict[int, object] = {}
    while waiting:
        copies = Copies(waiting.pop())
        found += copies.objects
        for part in copies.shared.values():
            for owner in part.__mro__ if isinstance(part, type) else [part]:
                name = owner.__name__ if isinstance(owner, ModuleType) else getattr(owner, "__module__", None)
                if id(owner) not in seen and user_code.is_users(name):
                    seen[id(owner)] = owner
                    members = getattr(owner, "__dict__", {}).items()
                    waiting += [m for key, m in members if isinstance(m, FunctionType) or key[:2] != "__"]
                    waiting += [owner] if isinstance(owner, FunctionType) else []
    return found


def _reduced(value: Any) -> tuple | str | None:
    """How pickle is to rebuild `value`, if it can. Its own way fails some classes, and changes others."""
    cls = type(value)
    if cls in (typed.List, typed.Dict):
        if not value._typed:
            return cls, ()
        return _typed_container, (numba.typeof(value), dict(value) if cls is typed.Dict else list(value))
    reduced = value.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
    if isinstance(reduced, str):
        return reduced
    build, arguments, state, items, entries, set_state = (*reduced, None, None, None, None)[:6]
    is_plain = build is copyreg.__newobj__  # type: ignore[attr-defined]
    if hasattr(cls, "__del__") and not isinstance(value, io.IOBase):
        if not (is_plain and _is_users_method(cls, "__del__")):
            return None  # A library's finalizer frees something that only the library could copy.
        build = _never_finalized
    if is_plain and _is_users_method(cls, "__getstate__"):  # It may leave out what the policy uses.
        state, set_state = object.__getstate__(value), _set_attributes
    elif cls.__dictoffset__ and vars(value) is value:  # a dict whose entries are its attributes
        state, set_state = value, _set_dict
    elif hasattr(cls, "__getattr__") and not hasattr(cls, "__setstate__"):
        set_state = _set_attributes  # Pickle would ask the empty copy for `__setstate__`.
    return build, arguments, state, items, entries, set_state


def _itself(value: object) -> object:
    return value


def _typed_container(kind: numba.types.Type, entries: dict | list) -> object:
    if isinstance(entries, dict):
        container = typed.Dict.empty(kind.key_type, kind.value_type)
        container.update(entries)
    else:
        container = typed.List.empty_list(kind.item_type)
        for entry in entries:
            container.append(entry)
    return container


def _never_finalized(cls: Any, *arguments: object) -> object:
    """A copy's `__del__` would close the original's files. CPython finalizes a revived object only once."""
    revived = _reviving(cls)
    cls.__new__(revived, *arguments)
    blank = revived._revived.pop()
    object.__setattr__(blank, "__class__", cls)
    return blank


@lru_cache(maxsize=64)
def _reviving(cls: type) -> Any:
    members = {"__slots__": (), "_revived": [], "__del__": lambda self: self._revived.append(self)}
    return type(cls.__name__, (cls,), members | {"__module__": __name__})


def _set_attributes(blank: object, state: dict | tuple) -> None:
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    if attributes:
        vars(blank).update(attributes)
    for name, value in slots.items():
        object.__setattr__(blank, name, value)


def _set_dict(blank: object, attributes: dict[str, object]) -> None:
    object.__setattr__(blank, "__dict__", attributes)


def _unnamed(function: FunctionType) -> FunctionType:
    """cloudpickle copies a function, with the globals that it names, only if it cannot be imported."""
    twin = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    vars(twin).update(vars(function))
    return twin


def _is_users_method(cls: type, name: str) -> bool:
    return user_code.is_users(getattr(getattr(cls, name), "__module__", None))


def _is_constant(value: object) -> bool:
    """These keep their identity, since code may test it with `is`."""
    return all(map(_is_constant, value)) if type(value) is tuple else type(value) in (object, str, float)


def _is_sentinel(value: object) -> bool:
    """Such as `UNSET = _Unset()`: a global that has no room for anything but attributes."""
    cls = type(value)
    return cls.__base__ is object and "__slots__" not in vars(cls) and _is_global(value)


def _is_global(value: object) -> bool:
    module = sys.modules.get(getattr(value, "__module__", ""))
    return module is not None and any(part is value for part in vars(module).values())


@lru_cache(maxsize=1024)
def _is_shared(cls: type) -> bool:
    is_of_shared_module = any(base.__module__.startswith(_SHARED_MODULES) for base in cls.__mro__)
    return is_of_shared_module or issubclass(cls, type | ModuleType | io.TextIOWrapper)


def _is_plain_table(value: list | deque | dict) -> bool:
    """Such as the titles. A shallow copy of one is whole, and much quicker than a pickle."""
    if len(value) <= 100:
        return False
    return set(map(type, value.values() if type(value) is dict else value)) <= {str, int, float}


def _is_array(value: Any) -> bool:
    """A plain NumPy array or torch tensor of numbers."""
    if type(value) is np.ndarray:
        return not value.dtype.hasobject
    if type(value).__name__ not in ("Tensor", "Parameter") or not (torch := sys.modules.get("torch")):
        return False
    return (
        torch.is_tensor(value) and value.layout is torch.strided and not (value.is_meta or value.is_quantized)
    )


def _is_view(value: object) -> bool:
    if type(value) is not np.ndarray or type(value.base) is not np.ndarray:
        return False
    return value.size > 0 and value.base.flags.forc and not value.dtype.hasobject


def _clone(part: Any) -> object:
    if type(part) in (*_CONTAINERS, np.ndarray):
        return copy.copy(part)
    clone = part.detach().clone().requires_grad_(part.requires_grad)
    return clone if type(clone) is type(part) else type(part)(clone, part.requires_grad)
