"""Fitted arrays on disk, which processes map and so share.

A mapping holds a file descriptor, so an entry is one file: the arrays' bytes, a line of JSON with their
shapes, types and offsets, and a CRC-32 of all that comes before it. An `.npz` file cannot be mapped, and
safetensors holds no text.
"""

import json
import mmap
import os
import zlib
from collections import OrderedDict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import platformdirs
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from fairrec_gym import __version__
from fairrec_gym.records.digests import digest
from fairrec_gym.records.storage import claimed, remove_leftovers, replacing

# Raise it whenever the same data and settings would give other arrays.
FORMAT = 1

Arrays = dict[str, np.ndarray]

_ALIGNMENT = 64  # bytes: a cache line, and enough for any type
_CHECKSUM = 4  # bytes
_REMEMBERED = 16
_open_entries: OrderedDict[Path, Arrays] = OrderedDict()


def cached(kind: str, key: object, build: Callable[[], Arrays]) -> Arrays:
    """The read-only arrays stored under `key`, built first if they are missing or damaged."""
    folder = Path(os.environ.get("FAIRREC_CACHE") or platformdirs.user_cache_dir("fairrec-gym")).expanduser()
    entry = folder / f"{kind}-{digest(FORMAT, __version__, key)}.arrays"
    arrays = _open_entries.pop(entry, None) or _read(entry) or _build_once(entry, build)
    _open_entries[entry] = arrays
    if len(_open_entries) > _REMEMBERED:
        _open_entries.popitem(last=False)
    return arrays


def read_only(array: np.ndarray) -> np.ndarray:
    array = np.ascontiguousarray(array)
    array.flags.writeable = False
    return array


def frozen(arrays: Arrays) -> Arrays:
    return {name: read_only(array) for name, array in arrays.items()}


def _build_once(entry: Path, build: Callable[[], Arrays]) -> Arrays:
    with ExitStack() as stack:
        try:
            stack.enter_context(claimed(entry.with_suffix(".lock")))
        except OSError:  # A read-only cache costs time, never the result.
            return frozen(build())
        if built_meanwhile := _read(entry):
            return built_meanwhile
        arrays = frozen(build())
        with suppress(OSError):  # A full disk, likewise.
            _write(entry, arrays)
        return _read(entry) or arrays


def _write(entry: Path, arrays: Arrays) -> None:
    remove_leftovers(entry)
    index = {}
    with replacing(entry) as scratch, scratch.open("w+b") as file:
        for name, array in arrays.items():
            file.write(bytes(-file.tell() % _ALIGNMENT))
            index[name] = (array.shape, dtype_to_descr(array.dtype), file.tell())
            file.write(array.reshape(-1).view(np.uint8).data)
        file.write(b"\n" + json.dumps(index).encode())
        file.write(_checksum(file, file.tell()))


def _read(entry: Path) -> Arrays | None:
    """None if the entry is missing or damaged."""
    with suppress(OSError, ValueError), entry.open("rb") as file:  # An empty file cannot be mapped.
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        end = len(content) - _CHECKSUM
        if end > 0 and content[end:] == _checksum(file, end):
            index = json.loads(content[content.rfind(b"\n", 0, end) : end])
            return {
                name: np.ndarray(shape, descr_to_dtype(dtype), content, offset)
                for name, (shape, dtype, offset) in index.items()
            }
    return None


def _checksum(file: BinaryIO, length: int) -> bytes:
    """Through a mapping of its own, so that the process holds only the pages that it goes on to use."""
    file.flush()
    with mmap.mmap(file.fileno(), length, access=mmap.ACCESS_READ) as content:
        return zlib.crc32(content).to_bytes(_CHECKSUM)
