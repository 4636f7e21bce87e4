"""Numba's compiler, with a disk cache that costs only time when it cannot be used."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from numba import njit, typeof
from numba.core.caching import FunctionCache


class _OptionalCache(FunctionCache):
    def _index_key(self, signature: Any, codegen: Any) -> tuple:
        """Numba watches only the function's own file, and would serve stale code for those that it calls."""
        files = sorted(filter(Path.is_file, map(Path, _files_called(self._py_func, set()))))
        return *super()._index_key(signature, codegen), zlib.crc32(b"".join(map(Path.read_bytes, files)))

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # It is a pickle, which may be cut short or name a class that has moved.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception:  # a full disk, or an index that could be neither read nor replaced
            # Numba writes the index first, which may now point at the code of an earlier source.
            with suppress(OSError):
                Path(self._cache_file._index_path).unlink()


def _files_called(function: Any, seen: set[Any]) -> set[str]:
    seen.add(function)
    named = (function.__globals__.get(name) for name in function.__code__.co_names)
    called = [value.py_func for value in named if hasattr(value, "py_func") and value.py_func not in seen]
    return {function.__code__.co_filename}.union(*(_files_called(other, seen) for other in called))


def jit(*, cache: bool = False, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`. The cache notices edits to the function, and to the functions that it calls."""

    def compile_(function: Callable[..., Any]) -> Any:
        dispatcher = njit(**options)(function)
        if cache:
            with suppress(RuntimeError):  # no folder can be written
                dispatcher._cache = _OptionalCache(function)
        return dispatcher

    return compile_


# For code that allocates nothing. Numba would otherwise count references to every array at each call.
kernel = partial(jit, _nrt=False)
# For a function that Python never calls. The wrappers that it would need take much of the time of compiling.
NO_WRAPPERS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
# A call would copy every array of a named tuple.
inlined = partial(kernel, forceinline=True, error_model="numpy", **NO_WRAPPERS)


class SameTypes:
    """Calls a compiled function whose arguments will always have the types that they first had.

    Numba works out the types at every call, which for our named tuples takes longer than a step.
    """

    def __init__(self, function: Any) -> None:
        self._function = function
        self.call: Callable[..., Any] = self._first_call

    def __reduce__(self) -> tuple:
        return SameTypes, (self._function,)

    def _first_call(self, *arguments: Any) -> Any:
        result = self._function(*arguments)
        self.call = self._function.get_overload(tuple(map(typeof, arguments)))
        return result
