"""A digest of a user's classes as they stand in memory: their source, and the values that it names.

Files cannot tell whether an agent is the same: a notebook has none, and a script may set values as it runs.
"""

import ast
import copyreg
import hashlib
import pickle
import sys
import uuid
from collections.abc import Sequence
from functools import cache
from pkgutil import resolve_name
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from fairrec_gym.records import user_code

# Runs may fill a cache or move a counter, which is no edit. For the digest after them, the one before.
_before_runs: dict[str, str] = {}


def digests(names: Sequence[str]) -> user_code.Digests:
    """For these `module:Class`, under `__main__`. A script's own add the modules that they use."""
    described = _Describer(names)
    own = {"__main__": _before_runs.get(described.digest, described.digest)}
    return own | user_code.of_modules(described.modules if any(map(user_code.is_scripts, names)) else ())


def note_runs(names: Sequence[str], before: str) -> None:
    _before_runs[_Describer(names).digest] = before


class _Describer(pickle.Pickler):
    """Gives the same bytes for the same code and values, whatever the session, cell, line or comments."""

    def __init__(self, names: Sequence[str]) -> None:
        checksum = hashlib.sha256()
        super().__init__(SimpleNamespace(write=checksum.update), protocol=4)
        self.modules: set[str] = set()
        self._seen: set[object] = set()
        self.dump(list(map(resolve_name, names)))
        self.digest = checksum.hexdigest()[:16]

    def persistent_id(self, value: Any) -> object:
        """What stands in place of `value`, or None to pickle it."""
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return [value.__name__]
        if isinstance(value, property):
            return [value.fget, value.fset]
        if type(value).__module__.startswith("torch") and hasattr(value, "tolist"):
            return [value.tolist()]  # A tensor's pickle holds its address.
        if not isinstance(value, type | FunctionType):
            is_wrapper = isinstance(value, classmethod) or (callable(value) and hasattr(value, "__wrapped__"))
            return [value.__wrapped__] if is_wrapper else None
        module = value.__module__ if isinstance(value, type) else value.__globals__.get("__name__", "")
        self.modules.add(module)
        if not _is_users(module) or value in self._seen:
            return [value.__qualname__, vars(value).get("__wrapped__")]
        self._seen.add(value)
        return _class_parts(value) if isinstance(value, type) else self._function_parts(value)

    def reducer_override(self, value: object) -> Any:
        """A lock or an open file cannot be pickled, and goes by its type."""
        try:
            reduce = copyreg.dispatch_table.get(type(value))
            reduced = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception:
            reduced = type(value).__name__
        return (str, (reduced,)) if isinstance(reduced, str) else reduced

    def _function_parts(self, function: FunctionType) -> list[object]:
        source = user_code.function_source(function)
        self.modules.update(user_code.imports(source))
        nodes = list(ast.walk(source))
        own = user_code.names_in(source, ast.Store) | {n.arg for n in nodes if isinstance(n, ast.arg)}
        own -= {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
        used = [function.__globals__.get(name) for name in sorted(user_code.names_in(source, ast.Load) - own)]
        attributes = sorted({node.attr for node in nodes if isinstance(node, ast.Attribute)})
        modules = set()
        for value in used:  # It grows, to follow `package.module.NAME`.
            if isinstance(value, ModuleType) and _is_users(value.__name__) and value not in modules:
                modules.add(value)
                used += [vars(value).get(name) for name in attributes]
        is_generated = function.__code__.co_qualname.startswith("__create_fn__")  # by `dataclass`
        code = "" if is_generated else ast.unparse(source) or _unlike_any_other(function)
        enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
        return [code, function.__defaults__, function.__kwdefaults__, enclosed, used]


def _is_users(module: str) -> bool:
    package = module.partition(".")[0]
    return package in user_code.MAIN or (package in sys.modules and user_code.is_users(package))


def _class_parts(cls: type) -> list[object]:
    members = {
        name: member
        for name, member in vars(cls).items()
        if not name.startswith(("__annotate", "_abc_")) and (callable(member) or not name.startswith("__"))
    }
    return [cls.__bases__, members]


@cache
def _unlike_any_other(function: FunctionType) -> str:
    """Python keeps no source for what `exec` defines, so an edit to it cannot be ruled out."""
    return uuid.uuid4().hex
