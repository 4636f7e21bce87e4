"""Fitted arrays on disk. An entry is a folder of .npy files, which processes map and so share."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import zlib
from collections import OrderedDict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from fairrec_gym import __version__

# Raise it whenever the same data and settings would give other arrays.
FORMAT = 1

Arrays = dict[str, np.ndarray]

_MANIFEST = "manifest.json"
_REMEMBERED = 16
_open_entries: OrderedDict[Path, Arrays] = OrderedDict()


def cache_folder() -> Path:
    return Path(os.environ.get("FAIRREC_CACHE") or platformdirs.user_cache_dir("fairrec-gym")).expanduser()


def digest(*parts: Any) -> str:
    """Names JSON values and arrays."""
    total = hashlib.sha256()
    for part in parts:
        text = part.tobytes() if isinstance(part, np.ndarray) else json.dumps(part, sort_keys=True).encode()
        total.update(hashlib.sha256(text).digest())
    return total.hexdigest()[:16]


def cached(kind: str, key: Any, build: Callable[[], Arrays]) -> Arrays:
    """The read-only arrays stored under `key`, built first if they are missing or damaged."""
    entry = cache_folder() / f"{kind}-{digest(FORMAT, __version__, key)}"
    arrays = _open_entries.pop(entry, None) or _read(entry) or _build_once(entry, build)
    _open_entries[entry] = arrays
    if len(_open_entries) > _REMEMBERED:
        _open_entries.popitem(last=False)
    return arrays


def read_only(array: np.ndarray) -> np.ndarray:
    array = np.ascontiguousarray(array)
    array.flags.writeable = False
    return array


def _build_once(entry: Path, build: Callable[[], Arrays]) -> Arrays:
    from filelock import FileLock

    with ExitStack() as stack:
        try:
            entry.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(entry.with_suffix(".lock")))
        except OSError:  # A read-only cache costs time, never the result.
            return {name: read_only(array) for name, array in build().items()}
        if built_meanwhile := _read(entry):
            return built_meanwhile
        arrays = {name: read_only(array) for name, array in build().items()}
        _write(entry, arrays)
        return _read(entry) or arrays


def _write(entry: Path, arrays: Arrays) -> None:
    partial = entry.with_suffix(".partial")
    for leftover in (partial, entry):
        shutil.rmtree(leftover, ignore_errors=True)
    try:
        partial.mkdir()
        for name, array in arrays.items():
            np.save(partial / f"{name}.npy", array, allow_pickle=False)
        checks = {name: _checksum(array) for name, array in arrays.items()}
        (partial / _MANIFEST).write_text(json.dumps({"arrays": checks, "check": digest(checks)}))
        partial.rename(entry)
    except OSError:  # A full disk, likewise.
        shutil.rmtree(partial, ignore_errors=True)


def _read(entry: Path) -> Arrays | None:
    def mapped(name: str) -> np.ndarray:
        return np.asarray(np.load(entry / f"{name}.npy", "r"))

    try:
        manifest = json.loads((entry / _MANIFEST).read_bytes())
        whole = digest({name: _checksum(mapped(name)) for name in manifest["arrays"]}) == manifest["check"]
        # Mapped afresh, so that the process holds only the pages that it goes on to use.
        return {name: mapped(name) for name in manifest["arrays"]} if whole else None
    except Exception:  # Damage to an .npy header can raise nearly anything.
        return None


def _checksum(array: np.ndarray) -> int:
    return zlib.crc32(array.data, zlib.crc32(f"{array.dtype.str}{array.shape}".encode()))
