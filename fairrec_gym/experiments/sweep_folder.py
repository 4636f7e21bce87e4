"""A sweep on disk: a file for each finished run, all of them made under the same settings."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from fairrec_gym.data.user_groups import UserGroups
from fairrec_gym.errors import InputError
from fairrec_gym.experiments.worker import Failure
from fairrec_gym.records import migrations, storage
from fairrec_gym.records.benchmark_run import BenchmarkRun, RunKey
from fairrec_gym.report.variants import variant_text

_STORE = storage.Store(BenchmarkRun, "Delete it, and that run is made again.", migrations.BENCHMARK_RUNS)
_MARK = ".fairrec-sweep"
_FAILED = "failed.txt"
WEIGHTS, USER_GROUPS = "weights", "user_groups.json"
_GROUPS_STORE = storage.Store(dict[str, dict[str, UserGroups]], "Delete it, and give user_groups= again.")


class SweepFolder:
    def __init__(self, path: Path | str, command: str, outputs: Sequence[str]) -> None:
        """`outputs` are the names that `command` writes beside runs/."""
        self.path, self._command = Path(path).expanduser(), command
        mark = self.path / _MARK
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give --out a folder.")
        if mark.exists():
            if (owner := mark.read_text("utf-8", "replace").strip()) != command:
                raise InputError(f"{self.path} belongs to `fairrec {owner}`. Choose another --out.")
        elif taken := [name for name in ("runs", *outputs) if os.path.lexists(self.path / name)]:
            raise InputError(
                f"{self.path / taken[0]} was not written by `fairrec {command}`. Choose another --out."
            )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        busy = f"Another sweep is writing to {self.path}. Wait, or choose another --out."
        with storage.claimed(self.path / f"{_MARK}.lock", busy):
            storage.write(self.path / _MARK, self._command + "\n")
            yield

    def keep(self, run: BenchmarkRun) -> None:
        if run.run_folder:
            place = self.weights(run.key)
            shutil.rmtree(place, ignore_errors=True)
            with storage.replacing(place) as scratch:
                for name, content in run.run_folder.items():
                    storage.write(scratch / name, content)
        _STORE.write(self.path / run_file(run.key), replace(run, run_folder={}).stored())
        (self.path / run_file(run.key, _FAILED)).unlink(missing_ok=True)

    def weights(self, key: RunKey) -> Path:
        """Where the run is kept as a run folder, if it is."""
        return self.path / WEIGHTS / _run_path(key)

    def keep_user_groups(self, by_env: Mapping[str, UserGroups]) -> None:
        _GROUPS_STORE.write(self.path / USER_GROUPS, {"envs": {**self.user_groups(), **by_env}})

    def user_groups(self) -> dict[str, UserGroups]:
        """For each environment, those that were last given."""
        path = self.path / USER_GROUPS
        return _GROUPS_STORE.read(path)["envs"] if path.exists() else {}

    def has_runs(self) -> bool:
        return (self.path / _MARK).exists() and any(self.path.glob("runs/*/*"))

    def keep_failure(self, key: RunKey, failure: Failure) -> Path:
        name = run_file(key, _FAILED)
        storage.write(self.path / name, f"{failure.reason}\n\n{failure.details}".encode(errors="replace"))
        return self.path / name

    def records(self) -> list[BenchmarkRun]:
        return [self._read(path) for path in sorted(self.path.glob("runs/*/*.json.gz"))]

    def failures(self) -> dict[str, str]:
        """The reason for each run whose last attempt failed, in this call or an earlier one."""
        notes = sorted(self.path.glob(f"runs/*/*.{_FAILED}"))
        texts = {f"{note.parent.name}/{note.name}": note.read_text("utf-8", "replace") for note in notes}
        return {name.removesuffix(f".{_FAILED}"): text.partition("\n")[0] for name, text in texts.items()}

    def _read(self, path: Path) -> BenchmarkRun:
        record = _STORE.read(path)
        place = self.path / run_file(record.key)
        if place != path:
            raise InputError(f"{path} is a copy of {place}, or was renamed. Move it out of runs/.")
        return record


def run_file(key: RunKey, suffix: str = "json.gz") -> Path:
    return Path("runs", f"{_run_path(key)}.{suffix}")


def file_label(key: RunKey) -> str:
    """A module's or a class's name is safe as it is, however long."""
    label = key.label.replace(":", "-")
    return label if key.label == key.agent else storage.file_name(label)


def _run_path(key: RunKey) -> Path:
    parts, setting = [file_label(key), f"seed{key.seed}"], key.setting
    if "fairness_weight" in setting:
        parts.append(f"weight{float(setting['fairness_weight'])}")
    elif setting:
        parts.append(storage.file_name(variant_text(setting)))
    return Path(key.env.replace("/", "-"), ".".join(parts))
