"""Runs an agent's `learn`, and keeps its folder: `run.json`, the best checkpoint so far, and the logs."""

import math
import shutil
import tempfile
import uuid
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import psutil
from safetensors import SafetensorError

from fairrec_gym import InputError, World
from fairrec_gym.engine import meter
from fairrec_gym.engine.batch import Batch
from fairrec_gym.engine.observations import Policy
from fairrec_gym.engine.outcome import Trajectories
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.harness.agent import Agent, learns
from fairrec_gym.harness.bound import validation_score
from fairrec_gym.harness.checks import check_saved, play_agent, sample_digest
from fairrec_gym.harness.copies import Copies
from fairrec_gym.harness.independence import global_draws_undone
from fairrec_gym.harness.metrics import metrics_of, summarise
from fairrec_gym.harness.rollout import play
from fairrec_gym.harness.search import TRIALS, Grids, search
from fairrec_gym.harness.training import PolicyWith, Training
from fairrec_gym.progress import progress_bar
from fairrec_gym.records import storage
from fairrec_gym.records.digests import checksums
from fairrec_gym.records.formats import RUNS, RunRecord

if TYPE_CHECKING:
    from tensorboard.summary import Writer

RECORD = "run.json"
_LOCK = ".lock"
_CHECKPOINTS, _LOGS = f"checkpoint-{'[0-9a-f]' * 8}-*", f"logs-{'[0-9a-f]' * 8}"
# What a first write that failed may have left.
_LEFTOVERS = (_LOCK, storage.SCRATCH_PREFIX)
_CHECKS = 10  # on validation users, in the course of a budget
_SCALAR_POINTS = 50


class RunFolder:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser()
        self._token = uuid.uuid4().hex[:8]
        self.logs = self.path / f"logs-{self._token}"

    def check_free(self, overwrite: bool) -> None:
        if not (self.path / RECORD).exists():
            names = [path.name for path in self.path.iterdir()] if self.path.is_dir() else []
            if self.path.is_file() or not all(name.startswith(_LEFTOVERS) for name in names):
                raise InputError(f"{self.path} is in use, and not by a run. Choose a new or empty folder.")
        elif not self._has_checkpoint():
            self.read()  # It must be ours. Having no checkpoint, it has nothing to lose.
        elif not overwrite and not self._has_failed():
            raise InputError(f"{self.path} already holds a run. Choose another folder, or pass --overwrite.")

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
        """A run that is being overwritten stays whole until the new one has its first checkpoint."""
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


class Supervisor:
    """`is_saved` says whether the folder outlives the run."""

    def __init__(self, scenario: Scenario, folder: RunFolder, record: RunRecord, is_saved: bool) -> None:
        metrics_of(scenario)  # A task that cannot be scored is refused before anything is trained.
        self._scenario, self._validation = scenario, scenario.but(users="validation")
        self._folder, self._record, self._is_saved = folder, record, is_saved
        self._best, self._tenths_checked, self._has_validated = -math.inf, 0, False
        self._untrained: dict[str, str] | None = None  # the checksums of its first state, until that changes
        self._writer: Writer | None = None
        self._reported: dict[str, dict[int, tuple[float, int]]] = {}  # by name and steps: a sum and a count

    def run(self, build: Callable[[], Agent], overwrite: bool) -> Agent:
        """The agent, at its best checkpoint."""
        record, folder, world = self._record, self._folder, self._scenario.world
        _warm_up(world)
        self._build, self._cpu_at_start = build, _cpu_seconds()
        # Algorithms that work in whole rollouts may finish their last one.
        most = record.steps + max(4096, record.steps // 20)
        with ExitStack() as stack:
            self._meter = stack.enter_context(meter.metering(world.identity, world.seed, record.steps, most))
            self._agent = build()
            busy = f"Another run is being trained in {folder.path}. Choose another folder."
            stack.enter_context(storage.claimed(folder.path / _LOCK, busy))
            folder.check_free(overwrite)
            folder.write(record)
            self._bar = stack.enter_context(progress_bar(record.steps, f"Training {record.agent}"))
            if self._is_saved:
                from tensorboard.summary import Writer

                self._writer = stack.enter_context(closing(Writer(str(folder.logs))))
            try:
                self._train()
            except InputError as error:
                record.failure = str(error)
                self._write()
                raise
            record.finished = True
            self._write()
        if self._agent.has_checkpoints:
            folder.load_into(self._agent, record)
        return self._agent

    def validate(self, make_policy: Callable[[], Policy]) -> dict[str, float]:
        self._has_validated = True
        return self._metrics(play_agent(self._validation, self._agent, make_policy))

    def tune(self, policy_with: PolicyWith, grids: Grids, start: Mapping[str, float]) -> dict[str, float]:
        """No trial is replayed to see if its rows are independent, since the one that is chosen will be."""
        self._has_validated = True
        copy = Copies(policy_with).make()

        def score(hyperparameters: dict[str, float]) -> float:
            bar.update()
            with global_draws_undone():
                played = play(self._validation, lambda: copy(hyperparameters))
            return validation_score(self._metrics(played), self._scenario.visible.play.bound)

        with progress_bar(TRIALS, "Tuning", "trial") as bar:
            return search(score, grids, start)

    def add_cpu_seconds(self, seconds: float) -> None:
        """For work that another run did for this one."""
        self._cpu_at_start -= seconds

    def on_report(self, scalars: dict[str, float], may_checkpoint: bool) -> None:
        taken, budget = self._meter.steps, self._record.steps
        self._bar.update(min(taken, budget) - self._bar.n)
        self._log(scalars)
        # Averaged over stretches of the budget that are the same in every run.
        stretch = min(math.ceil(taken * _SCALAR_POINTS / budget), _SCALAR_POINTS)
        end = stretch * budget // _SCALAR_POINTS
        for name, value in scalars.items():
            sums = self._reported.setdefault(name, {})
            total, count = sums.get(end, (0.0, 0))
            sums[end] = total + float(value), count + 1
        # The last check waits for `learn` to return, since an update may follow the last step.
        may_checkpoint &= self._agent.has_checkpoints
        if may_checkpoint and self._tenths_checked < (tenths := taken * _CHECKS // budget) < _CHECKS:
            # A run that is cut short is scored at one of these checkpoints.
            if self._is_saved and not self._tenths_checked:
                check_saved(self._agent, self._build, self._validation)
            self._tenths_checked = tenths
            self._checkpoint()

    def _train(self) -> None:
        agent, record = self._agent, self._record
        if learns(agent) and agent.updates is None:
            with suppress(Exception):  # It may make its weights only when it starts to learn.
                self._untrained = _saved_checksums(agent)
        try:
            agent.learn(Training(self._scenario, record.steps, record.seed, self._meter, self))
        finally:
            self._meter.check()  # A refusal in a subprocess may show here as a broken pipe, or not at all.
        if not agent.has_checkpoints:
            return
        self._checkpoint()
        if self._is_saved or learns(agent):
            check_saved(agent, self._build, self._validation)
        # An agent that only tunes itself on validation users may find that its first settings were best.
        must_update = self._meter.steps or not self._has_validated
        if must_update and (agent.updates == 0 or self._untrained is not None):
            raise InputError(
                f"{type(agent).__name__} made no update in {self._meter.steps:,} steps, so it is untrained. "
                "Raise the budget, or shorten its rollouts (n_steps x num_envs) or its warm-up "
                "(learning_starts). An agent that needs no training has no learn()."
            )

    def _metrics(self, played: Trajectories) -> dict[str, float]:
        reward = float(played.steps["reward"].sum()) / played.visit_count
        return summarise(played, self._validation) | {"reward": reward}

    def _checkpoint(self) -> None:
        if self._untrained is not None and _saved_checksums(self._agent) != self._untrained:
            self._untrained = None
        metrics = self._metrics(play_agent(self._validation, self._agent))
        names = ("reward", "return", "precision", self._scenario.fairness_metric, "propfair", "cost")
        point = {name: metrics[name] for name in names}
        self._log({f"validation/{name}": value for name, value in point.items()})
        self._record.curve.append({"steps": self._meter.steps} | point)
        score = self._agent.checkpoint_score(metrics)
        if math.isnan(score):
            raise InputError(f"{type(self._agent).__name__}.checkpoint_score() gave NaN.")
        if score >= self._best:
            self._best = score
            if self._is_saved and self._record.agent_code:
                self._record.sample = sample_digest(self._agent, self._validation)
            self._folder.keep(self._agent, self._record)
        self._write()

    def _write(self) -> None:
        record = self._record
        record.steps_taken = self._meter.steps
        record.validation_steps = self._meter.validation_steps
        record.cpu_seconds = round(max(_cpu_seconds() - self._cpu_at_start, 0), 1)
        record.device = str(getattr(self._agent, "device", record.device))
        record.scalars = {
            name: {"steps": list(sums), "value": [total / count for total, count in sums.values()]}
            for name, sums in self._reported.items()
        }
        self._folder.write(record)

    def _log(self, scalars: dict[str, float]) -> None:
        if self._writer and scalars:
            for name, value in scalars.items():
                self._writer.add_scalar(name, float(value), self._meter.steps)
            self._writer.flush()


def _saved_checksums(agent: Agent) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        agent.save(Path(folder))
        return checksums(Path(folder))


def _warm_up(world: World) -> None:
    """Compiling and retrieval happen once on a machine, and are no part of an agent's time."""
    batch = Batch(world, 1, "checking")
    batch.reset()
    batch.observe()
    batch.step(np.zeros(batch.action_space.shape or (1,), np.int64))


def _cpu_seconds() -> float:
    """Of this process and of all its subprocesses, those that have ended included."""
    total, own = 0.0, psutil.Process()
    for process in (own, *own.children(recursive=True)):
        with suppress(psutil.Error):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total
