"""Digests of the code behind a user's agent, task, reward or simulator.

They cover its module, and all that this imports from the user's own files. Installed libraries are left out,
since their versions are recorded and may differ. Comments, docstrings and layout are left out too.
"""

import ast
import linecache
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

from fairrec_gym.errors import InputError
from fairrec_gym.records.digests import bytes_digest, module_texts
from fairrec_gym.records.migrations import is_same_code

Digests = dict[str, str]  # by module name

MAIN = ("__main__", "__mp_main__")
_LIBRARIES = {"fairrec_gym", "envs_registry", "stable_baselines3", "sb3_contrib", *sys.stdlib_module_names}
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}


class _ModuleFile(NamedTuple):
    spec: ModuleSpec | None  # a reload makes a new one
    path: Path
    text: bytes


# An edit changes nothing in a running program, so an imported module keeps the text that it first had.
_imported: dict[str, _ModuleFile] = {}


def is_ours(name: str) -> bool:
    """Whether `module:attr` lies in fairrec-gym or a library that it is built on."""
    return name.partition(":")[0].partition(".")[0] in _LIBRARIES


def is_users(module: str | None) -> bool:
    """Whether an imported module is neither ours nor an installed library's."""
    file = Path(getattr(sys.modules.get(module or ""), "__file__", None) or "")
    return module is not None and not is_ours(module) and _INSTALL_FOLDERS.isdisjoint(file.parts)


def is_scripts(name: str) -> bool:
    """Whether `module:attr` lies in the running script or notebook."""
    return name.partition(":")[0] in MAIN


def digests(name: str) -> Digests:
    """For `module:attr`. It is empty for our own names and code, and for a notebook's, which has no file."""
    module, colon, attribute = name.partition(":")
    if not colon:
        return {}
    if module not in MAIN:
        return of_modules([module], module.partition(".")[0])
    if (script := _source(module)) is None:
        return {}
    tree = _parsed(script.text)
    definitions = _definitions(tree, attribute.partition(".")[0])
    lines = script.text.splitlines()
    text = b"\n".join(b"\n".join(lines[node.lineno - 1 : node.end_lineno]) for node in definitions)
    code = "\n".join(map(ast.unparse, definitions))
    return {"__main__": _digest("__main__", code, text)} | of_modules(imports(tree))


def function_source(function: FunctionType) -> ast.Module:
    """From its module's text as it was imported, or from its cell, which a notebook leaves in `linecache`."""
    file, line = function.__code__.co_filename, function.__code__.co_firstlineno
    module = _source(function.__globals__["__name__"])
    is_in_module = module and module.path == Path(file).absolute()
    text = module.text if module and is_in_module else "".join(linecache.getlines(file)).encode()
    return ast.Module(_functions(text).get(line, []), [])


def changed(before: Mapping[str, str], now: Mapping[str, str]) -> str:
    """The modules that differ, as text for a message. It is empty if none does."""
    same = {name for name, new in now.items() if is_same_code(name, before.get(name), new)}
    return ", ".join(sorted({*before, *now} - same))


def check_as_imported(modules: Iterable[str]) -> None:
    """A run must be of the code that its digests were made from, wherever it is made."""
    files = {name: _imported[name] for name in modules if name in _imported}
    edited = ", ".join(name for name, file in files.items() if _code(_text(file.path)) != _code(file.text))
    if edited:
        raise InputError(f"{edited} was edited after it was imported. Reload it, or restart Python.")


def own_files(modules: Iterable[str]) -> list[Path]:
    """The files and folders of these modules' top-level packages, without those that are installed."""
    specs = [_spec(top) for top in {name.partition(".")[0] for name in modules} - set(MAIN)]
    return sorted(place for spec in specs if spec and not _is_installed(spec) for place in _places(spec))


def of_modules(modules: Iterable[str], own_package: str = "") -> Digests:
    """Of those that are the user's own files, and all that they import. `own_package` may be installed."""
    found = {}
    seen = set()
    waiting = list(modules)
    while waiting:
        name = waiting.pop()
        top = name.partition(".")[0]
        if not name or name in seen or top in _LIBRARIES or top in MAIN:
            continue
        seen.add(name)
        if top != own_package and ((spec := _spec(top)) is None or _is_installed(spec)):
            continue
        waiting.append(name.rpartition(".")[0])
        if source := _source(name):
            found[name] = _digest(name, _code(source.text), source.text)
            waiting += imports(_parsed(source.text), source.spec.parent or "" if source.spec else "")
    return dict(sorted(found.items()))


def _spec(name: str) -> ModuleSpec | None:
    """Without importing anything."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    if "." not in name:
        return find_spec(name)
    package = _spec(name.rpartition(".")[0])
    folders = package and package.submodule_search_locations
    return PathFinder.find_spec(name, list(folders)) if folders else None


def _places(spec: ModuleSpec) -> list[Path]:
    places = spec.submodule_search_locations or ([spec.origin] if spec.origin and spec.has_location else [])
    return [Path(place).absolute() for place in places]


def _is_installed(spec: ModuleSpec) -> bool:
    return all(_INSTALL_FOLDERS.intersection(place.parts) for place in _places(spec))


def _source(name: str) -> _ModuleFile | None:
    spec = _spec(name)
    if name in _imported and _imported[name].spec is spec:
        return _imported[name]
    file = spec.origin if spec else getattr(sys.modules.get(name), "__file__", None)
    if not file or not file.endswith(".py") or not Path(file).is_file():
        return None
    source = _ModuleFile(spec, Path(file).absolute(), _text(Path(file)))
    if name in sys.modules:
        _imported[name] = source
    return source


def _text(path: Path) -> bytes:
    return path.read_bytes().replace(b"\r\n", b"\n")


@cache
def _parsed(text: bytes) -> ast.Module:
    """Without docstrings."""
    try:
        tree = ast.parse(text)
    except SyntaxError:  # Python reports it if the module is ever imported.
        return ast.Module([], [])
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]
    return tree


@cache
def _functions(text: bytes) -> dict[int, list[Any]]:
    """By their first line, which is that of a decorator if they have one."""
    found: dict[int, list[Any]] = {}
    for node in ast.walk(_parsed(text)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            found.setdefault([*getattr(node, "decorator_list", ()), node][0].lineno, []).append(node)
    return found


@cache
def _code(text: bytes) -> str:
    return ast.unparse(_parsed(text))


def _digest(module: str, code: str, text: bytes) -> str:
    digest = bytes_digest(code.encode())
    module_texts[module, digest] = text
    return digest


def imports(tree: ast.AST, package: str = "") -> Iterator[str]:
    """Every name that may be a module, from imports inside functions too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # A relative import may lead out of the package.
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)


def _definitions(script: ast.Module, name: str) -> list[ast.stmt]:
    """The top-level statements that define `name` and all that it uses. The rest of a script may change."""
    defined: dict[str, list[ast.stmt]] = {}
    for node in script.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            defined.setdefault(node.name, []).append(node)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            for target in names_in(node, ast.Store):
                defined.setdefault(target, []).append(node)
    found, waiting = set(), [name]
    while waiting:
        for node in defined.pop(waiting.pop(), ()):
            found.add(node)
            waiting += names_in(node, ast.Load) - names_in(node, ast.Store)
    return sorted(found, key=lambda node: node.lineno)


def names_in(node: ast.AST, use: type) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, use)}
