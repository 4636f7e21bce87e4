"""A run on disk: `run.json`, which names the folder of the best checkpoint, and TensorBoard logs."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError

from fairrec_gym.errors import InputError
from fairrec_gym.harness.agent import Agent
from fairrec_gym.records import storage
from fairrec_gym.records.digests import checksums
from fairrec_gym.records.formats import RUNS, RunRecord

RECORD = "run.json"
_LOCK = ".lock"
_CHECKPOINTS, _LOGS = f"checkpoint-{'[0-9a-f]' * 8}-*", f"logs-{'[0-9a-f]' * 8}"
# What a first write that failed may have left.
_LEFTOVERS = (_LOCK, storage.SCRATCH_PREFIX)


class RunFolder:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser()
        self._token = uuid.uuid4().hex[:8]
        self.logs = self.path / f"logs-{self._token}"

    def check_free(self, overwrite: bool) -> None:
        if (self.path / RECORD).exists():
            if not self._has_checkpoint():
                self.read()  # It must be ours. Having no checkpoint, it has nothing to lose.
            elif not overwrite and not self._has_failed():
                raise InputError(
                    f"{self.path} already holds a run. Choose another folder, or pass --overwrite."
                )
        elif self.path.exists() and (
            self.path.is_file() or not all(path.name.startswith(_LEFTOVERS) for path in self.path.iterdir())
        ):
            raise InputError(f"{self.path} is in use, and not by a run. Choose a new or empty folder.")

    @contextmanager
    def claimed(self, record: RunRecord, overwrite: bool) -> Iterator[None]:
        """A run that is being overwritten stays whole until the new one has its first checkpoint."""
        busy = f"Another run is being trained in {self.path}. Choose another folder."
        with storage.claimed(self.path / _LOCK, busy):
            self.check_free(overwrite)
            self.write(record)
            yield

    def keep(self, agent: Agent, record: RunRecord) -> None:
        """As the checkpoint of the curve's last point."""
        name = f"checkpoint-{self._token}-{len(record.curve)}"
        with storage.replacing(self.path / name) as scratch:
            scratch.mkdir()
            agent.save(scratch)
        record.checkpoint = name
        record.checksums = checksums(self.path / name)
        record.kept = len(record.curve) - 1
        self.write(record)
        for old in (*self.path.glob(_CHECKPOINTS), *self.path.glob(_LOGS)):
            if old.name not in (name, self.logs.name):
                shutil.rmtree(old)

    def write(self, record: RunRecord) -> None:
        if record.checkpoint is not None or not self._has_checkpoint():
            RUNS.write(self.path / RECORD, record)

    def read(self) -> RunRecord:
        if not (self.path / RECORD).is_file():
            raise InputError(f"{self.path} is not a run folder: it has no {RECORD}.")
        return RUNS.read(self.path / RECORD)

    def load_into(self, agent: Agent, record: RunRecord) -> None:
        if record.checkpoint is None:
            raise InputError(f"The run in {self.path} stopped before its first checkpoint. Train it again.")
        folder = self.path / record.checkpoint
        try:
            if record.checksums and not record.checksums.items() <= checksums(folder).items():
                raise OSError("its files are not those that were saved")
            agent.load(folder)
        except (OSError, SafetensorError) as error:
            raise InputError(
                f"The checkpoint in {self.path} is missing or damaged ({error}). Restore it from a copy, or "
                "train it again."
            ) from error

    def _has_checkpoint(self) -> bool:
        return any(self.path.glob(f"{_CHECKPOINTS}/*"))

    def _has_failed(self) -> bool:
        try:
            return bool(self.read().failure)
        except InputError:
            return False
