"""Runs jobs on a Ray cluster. Its workers are sent fitted worlds and the user's modules, and read no data."""

import socket
from collections.abc import Generator, Sequence
from importlib.util import find_spec
from urllib.parse import urlsplit

from fairrec_gym.envs.config import Settings
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.errors import InputError
from fairrec_gym.experiments.plan import Job
from fairrec_gym.experiments.worker import ONE_THREAD, Failure, Outcome, run_job
from fairrec_gym.records import user_code

# A cluster loses workers for reasons that are no fault of the run.
_RETRIES = 2
_ANSWER_SECONDS = 5


def check_ray(address: str) -> None:
    if address in ("", "local"):  # Given these, Ray would start a cluster, open to the network.
        raise InputError("--ray takes the address of a running cluster. Leave it out to use this machine.")
    if find_spec("ray") is None:
        raise InputError("--ray needs Ray. Install it with: pip install ray")
    # Ray finds `auto` by itself, and hands another scheme to the plug-in of that name.
    if address != "auto" and ("://" not in address or address.startswith("ray://")):
        _check_listening(address)


def _check_listening(address: str) -> None:
    """Where nothing listens, Ray itself would retry for minutes."""
    remedy = "Give the HOST:PORT that `ray start --head` printed, or leave --ray out to use this machine."
    try:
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
