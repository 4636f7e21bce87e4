"""Counts every step that is taken while an agent learns, in any environment, thread or subprocess.

Each process adds to a small file of its own, in a folder that is named after the process that trains, and a
subprocess looks for the folders of its ancestors. An environment variable would not do: it does not reach
the workers of a pool or a fork server that started before training did.
"""

import json
import mmap
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Literal, NamedTuple

from fairrec_gym.errors import InputError
from fairrec_gym.world.build import Identity

# "scoring" is a checked evaluation, and "checking" is a replay that only tests one.
Purpose = Literal["learning", "scoring", "checking"]

# A meter is open while its folder holds this file. The folder may outlast it on Windows.
_SPEC = "meter.json"
_PREFIX, _REFUSAL = "fairrec-meter-", "refused.txt"
# A process's counts. The owner's third is set once the folder holds a refusal or another process's file.
_TRAINING, _VALIDATION, _LOOK_IN_FOLDER = 0, 1, 2
_COUNTS_BYTES = 24


class _Thread(threading.local):
    meters: "list[Meter] | None" = None  # its own, if it trains agents


running: "list[Meter]" = []
_thread = _Thread()


class Source(NamedTuple):
    """Where a step was taken."""

    world: Identity
    users: str
    purpose: Purpose
    world_seed: int


class Meter:
    def __init__(self, folder: Path) -> None:
        spec = json.loads((folder / _SPEC).read_bytes())
        self.folder, self._owner = folder, spec["owner"]
        self._world, self._world_seed = Identity(**spec["world"]), spec["world_seed"]
        self._budget, self._limit = spec["budget"], spec["limit"]
        self._older_threads = set(threading.enumerate()) if self._owner == os.getpid() else set()
        self._counts: dict[int, memoryview] = {}  # by process

    @property
    def steps(self) -> int:
        return self._total(_TRAINING)

    @property
    def validation_steps(self) -> int:
        return self._total(_VALIDATION)

    def applies_here(self) -> bool:
        """Whether this thread's steps are those of the meter's agent."""
        if self._owner != os.getpid():
            return (self.folder / _SPEC).exists()
        if _thread.meters is not None:
            return self in _thread.meters
        return threading.current_thread() not in self._older_threads  # The agent may have started it.

    def check(self) -> None:
        """Raises for a refusal in any process, even one that the agent caught, and for a spent budget."""
        if self._counts_of(self._owner)[_LOOK_IN_FOLDER] and (self.folder / _REFUSAL).exists():
            raise InputError((self.folder / _REFUSAL).read_text("utf-8"))
        self._check_budget(self.steps)

    def count(self, source: Source, steps: int) -> None:
        if source.world.answers != self._world.answers:
            self._refuse_world("stepped an environment of", source.world_seed)
        if source.users == "test" or (source.users == "validation" and source.purpose == "learning"):
            self._refuse(
                f"The agent played the {source.users} users while it trained. It may learn from the train "
                "users alone, and choose settings with training.validate()."
            )
        counts = self._counts_of(os.getpid())
        counts[_TRAINING if source.users == "train" else _VALIDATION] += steps
        self._check_budget(counts[_TRAINING])

    def _refuse_world(self, did: str, world_seed: int) -> None:
        cause = "other data, protocol or simulator"
        if world_seed != self._world_seed:
            cause = f"world_seed={world_seed}, where the run has world_seed={self._world_seed}"
        self._refuse(
            f"The agent {did} another world ({cause}), which may show this one's test users and hidden "
            "ratings. Use the `visible` that it is given, and training.make_env(), make_vec() or play()."
        )

    def _refuse(self, reason: str) -> None:
        (self.folder / _REFUSAL).write_text(reason, "utf-8")
        self._counts_of(self._owner)[_LOOK_IN_FOLDER] = 1
        raise InputError(reason)

    def _check_budget(self, steps: int) -> None:
        if steps > self._limit:
            self._refuse(
                f"The agent took {steps:,} steps of a budget of {self._budget:,}. Every environment's steps "
                "count: stop when their sum reaches the budget, or raise it."
            )

    def _counts_of(self, process: int) -> memoryview:
        if process not in self._counts:
            with (self.folder / f"{process}.count").open("a+b") as file:
                file.truncate(_COUNTS_BYTES)
                self._counts[process] = memoryview(mmap.mmap(file.fileno(), _COUNTS_BYTES)).cast("q")
            if process != self._owner:
                self._counts_of(self._owner)[_LOOK_IN_FOLDER] = 1
        return self._counts[process]

    def _total(self, which: int) -> int:
        owners = self._counts_of(self._owner)
        if not owners[_LOOK_IN_FOLDER]:
            return owners[which]
        files = [path.read_bytes().ljust(_COUNTS_BYTES, b"\0") for path in self.folder.glob("*.count")]
        return sum(memoryview(counts).cast("q")[which] for counts in files)


def count(source: Source, steps: int) -> None:
    if source.purpose != "checking":
        for meter in _applying():
            meter.count(source, steps)


def check_seen(world: Identity, world_seed: int) -> None:
    """Refuses another view of the log that an agent is being trained on."""
    join_those_of_parents()
    for meter in _applying():
        if world.log == meter._world.log and world.view != meter._world.view:
            meter._refuse_world("loaded", world_seed)


def claim_thread() -> list[Meter]:
    """Says that this thread trains agents of its own, and is no helper of an agent in another thread."""
    if _thread.meters is None:
        _thread.meters = []
    return _thread.meters


@contextmanager
def metering(world: Identity, world_seed: int, budget: int, limit: int) -> Iterator[Meter]:
    """`limit` is the most steps that are put up with."""
    own_meters = claim_thread()
    with tempfile.TemporaryDirectory(prefix=_prefix(os.getpid()), ignore_cleanup_errors=True) as folder:
        spec = {"owner": os.getpid(), "world": asdict(world), "world_seed": world_seed}
        Path(folder, _SPEC).write_text(json.dumps(spec | {"budget": budget, "limit": limit}), "utf-8")
        meter = Meter(Path(folder))
        running.append(meter)
        own_meters.append(meter)
        try:
            yield meter
        finally:
            running.remove(meter)
            own_meters.remove(meter)
            Path(folder, _SPEC).unlink()


@contextmanager
def paused() -> Iterator[None]:
    """For this thread, while the harness builds a second agent to check the first."""
    meters, _thread.meters = claim_thread(), []
    try:
        yield
    finally:
        _thread.meters = meters


def join(folder: Path) -> Meter:
    """The meter in `folder`, which another process may own."""
    for meter in running:
        if meter.folder == folder:
            return meter
    if not (folder / _SPEC).exists():
        raise InputError("Steps can be counted only while learn() runs, and on the machine that it runs on.")
    running.append(Meter(folder))
    return running[-1]


def join_those_of_parents() -> None:
    """Also leaves the meters that have closed, since a pool's worker may outlive many."""
    for meter in [meter for meter in running if meter._owner != os.getpid() and not meter.applies_here()]:
        running.remove(meter)
    with suppress(OSError):  # There may be no temporary folder.
        folders = [spec.parent for spec in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_SPEC}")]
        if not folders:
            return
        import psutil

        with suppress(psutil.Error, InputError):  # A process may end, and a meter close, at any time.
            for parent in psutil.Process().parents():
                own = [folder for folder in folders if folder.name.startswith(_prefix(parent.pid))]
                # A parent that trains in several threads cannot be told which one this process serves.
                if len(own) == 1:
                    join(own[0])


def _applying() -> list[Meter]:
    return [meter for meter in list(running) if meter.applies_here()]


def _prefix(process: int) -> str:
    """Of its folders. With its start time, since a killed process leaves them, and its number is reused."""
    import psutil

    return f"{_PREFIX}{process}-{psutil.Process(process).create_time():.0f}-"
