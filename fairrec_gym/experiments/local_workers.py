"""Runs jobs in processes on this machine."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
import warnings
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path

import loky
import psutil
from tqdm import tqdm

from fairrec_gym.experiments.plan import Job
from fairrec_gym.experiments.worker import ONE_THREAD, Failure, Outcome, run_job
from fairrec_gym.harness import sharing

# Enough for one more worker's pipes and semaphores, and for the files that the driver goes on to open.
_SPARE_DESCRIPTORS = 48
_FOLLOW_SECONDS = 0.5


def run_locally(jobs: Sequence[Job], workers: int | None) -> Generator[tuple[Job, Outcome]]:
    """Each worker is a pool of its own, since a death breaks its whole pool."""
    # Importing torch is enough for loky to suspect a leak. The restart that follows loses nothing.
    warnings.filterwarnings("ignore", "A worker was restarted", module="loky")
    waiting = deque(jobs)
    wanted = min(workers or loky.cpu_count(), len(jobs))
    idle: list[loky.ProcessPoolExecutor] = []
    busy: dict[Future, tuple[Job, loky.ProcessPoolExecutor]] = {}  # each with its pool
    shared = tempfile.TemporaryDirectory(prefix="fairrec-shared-", ignore_cleanup_errors=True)
    start = {"env": ONE_THREAD, "initializer": _serve, "initargs": (os.getpid(), shared.name)}
    try:
        while waiting or busy:
            while waiting and len(busy) < wanted:
                if busy and not idle and _short_of_descriptors():
                    print(
                        f"The limit on open files leaves room for {len(busy)} of {wanted} workers. "
                        "Raise it with `ulimit -n` to use them all.",
                        file=sys.stderr,
                    )
                    wanted = len(busy)
                    break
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


def _short_of_descriptors() -> bool:
    if sys.platform == "win32":  # It has no such limit on pipes and processes.
        return False
    limit = os.sysconf("SC_OPEN_MAX")  # -1 if there is none
    return 0 < limit < psutil.Process().num_fds() + _SPARE_DESCRIPTORS


def _serve(driver: int, shared: str) -> None:
    """A worker leaves standard output and Ctrl-C to the driver, and does not outlive it."""
    sharing.folder = Path(shared)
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
