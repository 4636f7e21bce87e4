"""Short names for values, worlds and files."""

import hashlib
import json
from pathlib import Path

import numpy as np

# What the digests of this process were made from.
fingerprint_parts: dict[str, tuple[object, ...]] = {}
module_texts: dict[tuple[str, str], bytes] = {}  # by the module's name and the digest of its code


def digest(*parts: object) -> str:
    """Names JSON values and arrays."""
    total = hashlib.sha256()
    for part in parts:
        text = part.tobytes() if isinstance(part, np.ndarray) else json.dumps(part, sort_keys=True).encode()
        total.update(hashlib.sha256(text).digest())
    return total.hexdigest()[:16]


def fingerprint_of(*parts: object) -> str:
    """The digest that names a world. Compare a stored one to it with `migrations.is_same_world`."""
    fingerprint = digest(*parts)
    fingerprint_parts[fingerprint] = parts
    return fingerprint


def bytes_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksums(folder: Path) -> dict[str, str]:
    """The SHA-256 of each file under `folder`."""
    files = sorted(filter(Path.is_file, folder.rglob("*")))
    return {path.relative_to(folder).as_posix(): checksum(path) for path in files}
