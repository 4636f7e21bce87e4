"""The finished runs of `reproduce ile`: a JSON file each, named by everything that its result depends on."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from fairrec_gym.errors import InputError
from fairrec_gym.records.storage import Store

Result = TypeVar("Result")

RESULTS_VERSION = 1  # raise it when the same settings would give other results
_RUNS = Store("Delete it, and that run is made again.", fields=("settings", "result"))


class RunStore:
    def __init__(self, out: Path) -> None:
        self._folder = out / "ile-runs"
        if out.exists() and not self._folder.is_dir() and (not out.is_dir() or any(out.iterdir())):
            raise InputError(
                f"{out} holds something other than this command's results. Choose another --out."
            )
        self._folder.mkdir(parents=True, exist_ok=True)

    def read_or_run(self, settings: Mapping[str, object], run: Callable[[], Result]) -> Result:
        """The stored result for `settings`, which `run` makes if there is none."""
        key = json.dumps({"format": RESULTS_VERSION, "settings": settings}, sort_keys=True)
        path = self._folder / f"{hashlib.sha256(key.encode()).hexdigest()[:20]}.json"
        stored = _RUNS.read_or_make(path, lambda: {"settings": settings, "result": run()})
        if stored["settings"] != settings:
            raise _RUNS.damaged(path, "it is of another run")
        return stored["result"]
