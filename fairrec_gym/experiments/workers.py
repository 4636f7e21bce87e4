"""Runs a job, in this process, in others on this machine, or on a Ray cluster."""

import copy
import io
import multiprocessing
import os
import random
import signal
import socket
import sys
import tempfile
import threading
import time
import traceback
import warnings
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import loky
import numpy as np
import pandas as pd
import psutil
from tqdm import tqdm

from fairrec_gym import InputError, World, __version__, plugins
from fairrec_gym.envs.config import Settings
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.experiments.plan import Job, data_checksum
from fairrec_gym.experiments.report.rows import EFFORT
from fairrec_gym.harness import training
from fairrec_gym.harness.independence import global_draws_undone
from fairrec_gym.harness.registry import agent_class
from fairrec_gym.harness.result import per_user
from fairrec_gym.harness.runs import part_code, train_in
from fairrec_gym.records import user_code
from fairrec_gym.records.benchmark_run import BenchmarkRun, Columns

# Runs fill the cores, and the count of threads would change the last digits of a sum.
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
ONE_THREAD["VECLIB_MAXIMUM_THREADS"] = "1"
_OF_RESULT = ("summary", "reads_hidden", "missed_bound", "own_vectors", "fairness_metric")
_KEPT_OUTPUT = 20_000
_FILES_EACH, _SPARE = 8, 48  # open files: for a worker's pipes, and for what the driver goes on to open
_FOLLOW_SECONDS = 0.5
_RETRIES = 2  # A cluster loses workers for reasons that are no fault of the run.
_ANSWER_SECONDS = 5


@dataclass(frozen=True)
class Failure:
    reason: str  # one line
    details: str = ""

    @classmethod
    def of(cls, error: BaseException, output: str = "") -> "Failure":
        reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        return cls(" ".join(reason.split())[:500], output + "".join(traceback.format_exception(error)))


Outcome = BenchmarkRun | Failure


def run_job(job: Job, world: World | None = None) -> Outcome:
    """`world` is given where the worker cannot read the data itself."""
    output = io.StringIO()
    try:
        # A run seeds the global generators, and the calling script's next draws must not repeat for that.
        with redirect_stdout(output), redirect_stderr(output), global_draws_undone():
            return _run(job, world)
    except (Exception, SystemExit) as error:
        return Failure.of(error, output.getvalue()[-_KEPT_OUTPUT:])


def _run(job: Job, world: World | None) -> BenchmarkRun:
    key, options = job.key, copy.deepcopy(job.key.options)  # An agent may change what it is given.
    if key.version != __version__:
        raise InputError(f"This worker has fairrec-gym {__version__}, and the sweep {key.version}.")
    plugins.search_working_folder()
    config = Settings.from_keywords(job.keywords)
    agent_class(key.agent, config.task)
    code = key.code if job.runs_here else user_code.digests(key.agent) | part_code(options)
    if edited := user_code.changed(key.code, code | config.code()):
        raise InputError(f"{edited} is not what it was when the sweep began. Start the sweep again.")
    scenario = Scenario.load(config) if world is None else Scenario.in_world(config, world)
    if scenario.world.identity.whole != job.world:
        raise InputError("The data has changed since the sweep began.")
    if data_checksum(key.agent, key.options, scenario) != key.data:
        raise InputError("The offline data set has changed since the sweep began.")
    # An agent that draws from the global generators must not depend on what its worker ran before.
    random.seed(key.seed)
    np.random.seed(key.seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(key.seed)
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) if job.keeps_weights else None
        run = train_in(scenario, key.agent, key.steps, key.seed, options, job.device, out)
        files = [path for path in Path(scratch).rglob("*") if path.is_file()]
        run_folder = {path.relative_to(scratch).as_posix(): path.read_bytes() for path in files}
    result, groups = run.evaluate(key.scored_users), len(scenario.visible.targets)
    steps, record = result.steps, run.record
    users = per_user(result.users)  # A row for each visit would take many megabytes.
    is_first_visit = steps["user"].eq(steps["user"].iloc[0]).cummin()
    return BenchmarkRun(
        key=key,
        given=job.given,
        given_options=job.given_options,
        published=False,
        run_folder=run_folder,
        task_metrics={
            name: {"title": metric.title, "sign": metric.sign, "digits": metric.digits}
            for name, metric in config.task.own_metrics.items()
        },
        reaches_every_group=config.task.reaches_every_group(groups, config.play.visit_items),
        test_users=len(users),
        users_left_out=scenario.visible.left_out,
        users=_columns(users),
        groups=_columns(result.groups),
        item_counts=steps.loc[steps["group"] != "", "item"].value_counts().tolist(),
        sample=_columns(steps[is_first_visit]),
        items=_columns(result.items),
        progress=_columns(result.progress),
        **{name: getattr(result, name) for name in _OF_RESULT},
        **{name: record[name] for name in ("curve", "scalars", "device", "versions", *EFFORT)},
    )


def _columns(table: pd.DataFrame | None) -> Columns:
    return {} if table is None else {str(name): column.tolist() for name, column in table.items()}


def run_locally(jobs: Sequence[Job], workers: int | None) -> Generator[tuple[Job, Outcome]]:
    """Each worker is a pool of its own, since a death breaks its whole pool."""
    # Importing torch is enough for loky to suspect a leak. The restart that follows loses nothing.
    warnings.filterwarnings("ignore", "A worker was restarted", module="loky")
    waiting = deque(jobs)
    wanted = _with_room(min(workers or loky.cpu_count(), len(jobs)))
    idle: list[loky.ProcessPoolExecutor] = []
    busy: dict[Future, tuple[Job, loky.ProcessPoolExecutor]] = {}  # each with its pool
    shared = tempfile.TemporaryDirectory(prefix="fairrec-shared-", ignore_cleanup_errors=True)
    start = {"env": ONE_THREAD, "initializer": _serve, "initargs": (os.getpid(), shared.name)}
    try:
        while waiting or busy:
            while waiting and len(busy) < wanted:
                pool = idle.pop() if idle else loky.ProcessPoolExecutor(1, **start)
                job = waiting.popleft()
                busy[pool.submit(run_job, job)] = job, pool
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                job, pool = busy.pop(future)
                idle.append(pool)
                try:
                    outcome = future.result()
                except loky.BrokenProcessPool as error:
                    idle.pop().shutdown()
                    outcome = Failure("Its worker died: it crashed, or ran out of memory.", str(error))
                yield job, outcome
    finally:
        for pool in [*(pool for _, pool in busy.values()), *idle]:
            pool.shutdown(kill_workers=pool not in idle)
        shared.cleanup()


def _with_room(workers: int) -> int:
    """As many of them as the limit on open files leaves room for. A limit of -1 is none."""
    limit = -1 if sys.platform == "win32" else os.sysconf("SC_OPEN_MAX")
    room = max((limit - psutil.Process().num_fds() - _SPARE) // _FILES_EACH, 1) if limit > 0 else workers
    if room < workers:
        print(f"`ulimit -n` leaves room for {room} of {workers} workers.", file=sys.stderr)
    return min(room, workers)


def _serve(driver: int, shared: str) -> None:
    """A worker leaves standard output and Ctrl-C to the driver, and does not outlive it."""
    training.shared_folder = Path(shared)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which a killed worker would leak.
    # An agent's own subprocesses start as they would under `train`. loky's way cannot share memory.
    multiprocessing.set_start_method(None, force=True)

    def follow() -> None:
        try:
            process = psutil.Process(driver)
            # `wait` may not return while a killed driver is a zombie, which lasts until it is reaped.
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_FOLLOW_SECONDS)
        finally:
            os._exit(1)

    threading.Thread(target=follow, daemon=True).start()


def check_ray(address: str) -> None:
    if address in ("", "local"):  # Given these, Ray would start a cluster, open to the network.
        raise InputError("--ray takes the address of a running cluster. Leave it out to use this machine.")
    if find_spec("ray") is None:
        raise InputError("--ray needs Ray. Install it with: pip install ray")
    # Ray finds `auto` by itself, and hands another scheme to the plug-in of that name.
    if address == "auto" or ("://" in address and not address.startswith("ray://")):
        return
    remedy = "Give the HOST:PORT that `ray start --head` printed, or leave --ray out to use this machine."
    try:  # Where nothing listens, Ray itself would retry for minutes.
        url = urlsplit(address if "://" in address else f"//{address}")
        if not url.hostname or not url.port:
            raise ValueError("it lacks a host or a port")
        socket.create_connection((url.hostname, url.port), _ANSWER_SECONDS).close()
    except (OSError, ValueError) as error:
        raise InputError(f"No Ray cluster answers at {address} ({error}). {remedy}") from error


def run_on_ray(jobs: Sequence[Job], address: str, workers: int | None) -> Generator[tuple[Job, Outcome]]:
    import ray

    if ray.is_initialized():
        raise InputError("This process is already connected to Ray. Call ray.shutdown() first.")
    names = {name for job in jobs for name in job.key.code}
    modules = [str(path) for path in user_code.own_files(names)]
    runtime = {"env_vars": ONE_THREAD} | ({"py_modules": modules} if modules else {})
    try:
        ray.init(address, runtime_env=runtime, log_to_driver=False, logging_level="error")
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(f"Could not use the Ray cluster at {address}: {Failure.of(error).reason}") from error
    try:
        gpus = int(jobs[0].device.startswith("cuda"))
        remote = ray.remote(num_cpus=1, num_gpus=gpus, max_retries=_RETRIES)(run_job)
        waiting = list(reversed(jobs))
        worlds = {}
        busy: dict[ray.ObjectRef, Job] = {}
        while waiting or busy:
            while waiting and len(busy) < (workers or len(jobs)):
                job = waiting.pop()
                if (name := (job.key.world, job.key.names)) not in worlds:
                    worlds[name] = ray.put(Scenario.load(Settings.from_keywords(job.keywords)).world)
                busy[remote.remote(job, worlds[name])] = job
            (done,), _ = ray.wait(list(busy))
            try:
                outcome = ray.get(done)
            except ray.exceptions.RayError as error:
                outcome = Failure.of(error)
            yield busy.pop(done), outcome
    finally:
        ray.shutdown()
