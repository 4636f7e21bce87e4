"""Fitted arrays on disk, which processes map and so share.

A mapping holds a file descriptor, so an entry is one file: the arrays' bytes, a JSON index of their
types, shapes and offsets, the length of that index, and a CRC-32 of all that comes before it.
"""

import json
import math
import mmap
import os
import shutil
import struct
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
from fairrec_gym.records.storage import SCRATCH_PREFIX, claimed, replacing

# Raise it whenever the same data and settings would give other arrays.
FORMAT = 1

Arrays = dict[str, np.ndarray]

_ALIGNMENT = 64  # bytes: a cache line, and enough for any type
_NUMBER = struct.Struct("<I")
_REMEMBERED = 16
_open_entries: OrderedDict[Path, Arrays] = OrderedDict()


def cache_folder() -> Path:
    return Path(os.environ.get("FAIRREC_CACHE") or platformdirs.user_cache_dir("fairrec-gym")).expanduser()


def cached(kind: str, key: object, build: Callable[[], Arrays]) -> Arrays:
    """The read-only arrays stored under `key`, built first if they are missing or damaged."""
    entry = cache_folder() / f"{kind}-{digest(FORMAT, __version__, key)}.arrays"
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
    with ExitStack() as stack:
        try:
            stack.enter_context(claimed(entry.with_suffix(".lock")))
        except OSError:  # A read-only cache costs time, never the result.
            return {name: read_only(array) for name, array in build().items()}
        if built_meanwhile := _read(entry):
            return built_meanwhile
        arrays = {name: read_only(array) for name, array in build().items()}
        with suppress(OSError):  # A full disk, likewise.
            _write(entry, arrays)
        return _read(entry) or arrays


def _write(entry: Path, arrays: Arrays) -> None:
    for left_by_killed_build in entry.parent.glob(f"{SCRATCH_PREFIX}*/{entry.name}"):
        shutil.rmtree(left_by_killed_build.parent)
    index = {}
    with replacing(entry) as scratch, scratch.open("w+b") as file:
        for name, array in arrays.items():
            file.write(bytes(-file.tell() % _ALIGNMENT))
            index[name] = (dtype_to_descr(array.dtype), array.shape, file.tell())
            file.write(array.reshape(-1).view(np.uint8).data)
        text = json.dumps(index).encode()
        file.write(text + _NUMBER.pack(len(text)))
        file.flush()
        with _map(file) as written:
            checksum = zlib.crc32(written)
        file.write(_NUMBER.pack(checksum))


def _read(entry: Path) -> Arrays | None:
    """None if the entry is missing or damaged."""
    try:
        with entry.open("rb") as file:
            if not _is_whole(file):
                return None
            # Mapped afresh, so that the process holds only the pages that it goes on to use.
            content = _map(file)
    except (OSError, ValueError):  # An empty file cannot be mapped.
        return None
    end = len(content) - 2 * _NUMBER.size
    (length,) = _NUMBER.unpack_from(content, end)
    return {
        name: np.frombuffer(content, descr_to_dtype(dtype), math.prod(shape), offset).reshape(shape)
        for name, (dtype, shape, offset) in json.loads(content[end - length : end]).items()
    }


def _is_whole(file: BinaryIO) -> bool:
    with _map(file) as content, memoryview(content) as view:
        checksum = zlib.crc32(view[: -_NUMBER.size])
        return len(content) > 2 * _NUMBER.size and content[-_NUMBER.size :] == _NUMBER.pack(checksum)


def _map(file: BinaryIO) -> mmap.mmap:
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
