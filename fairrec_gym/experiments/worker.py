"""What a worker does with a job: train, evaluate, and boil the result down to a record."""

from __future__ import annotations

import copy
import io
import random
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fairrec_gym import __version__, plugins
from fairrec_gym.envs.config import Settings
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.errors import InputError
from fairrec_gym.evaluation.user_fairness import per_user
from fairrec_gym.experiments.plan import Job, data_checksum
from fairrec_gym.harness.registry import agent_class
from fairrec_gym.harness.runs import agent_code, predictor_code, train_in
from fairrec_gym.records import user_code
from fairrec_gym.records.benchmark_run import BenchmarkRun, Columns
from fairrec_gym.report.rows import EFFORT
from fairrec_gym.world.build import World

# Runs fill the cores, and the count of threads would change the last digits of a sum.
ONE_THREAD = dict.fromkeys(
    (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "NUMBA_NUM_THREADS",
    ),
    "1",
)
_KEPT_OUTPUT = 20_000


@dataclass(frozen=True)
class Failure:
    reason: str  # one line
    details: str = ""

    @classmethod
    def of(cls, error: BaseException, output: str = "") -> Failure:
        reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        return cls(" ".join(reason.split())[:500], output + "".join(traceback.format_exception(error)))


Outcome = BenchmarkRun | Failure


def run_job(job: Job, world: World | None = None) -> Outcome:
    """`world` is given where the worker cannot read the data itself."""
    output = io.StringIO()
    try:
        with redirect_stdout(output), redirect_stderr(output), _generators_restored():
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
    code = key.code if job.runs_here else agent_code(key.agent) | predictor_code(options)
    if edited := user_code.changed(key.code, code | config.code()):
        raise InputError(f"{edited} is not what it was when the sweep began. Start the sweep again.")
    scenario = Scenario.load(config) if world is None else Scenario.in_world(config, world)
    if scenario.world.identity.whole != job.world:
        raise InputError("The data has changed since the sweep began.")
    if data_checksum(key.agent, key.options, scenario) != key.data:
        raise InputError("The offline data set has changed since the sweep began.")
    _seed_global_generators(key.seed)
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
        summary=result.summary,
        reads_hidden=result.reads_hidden,
        missed_bound=result.missed_bound,
        own_vectors=result.own_vectors,
        fairness_metric=result.fairness_metric,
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
        **{name: record[name] for name in ("curve", "scalars", "device", "versions", *EFFORT)},
    )


def _columns(table: pd.DataFrame | None) -> Columns:
    return {} if table is None else {str(name): column.tolist() for name, column in table.items()}


@contextmanager
def _generators_restored() -> Iterator[None]:
    """A run seeds the global generators, and the calling script's next draws must not repeat for that."""
    with ExitStack() as afterwards:
        afterwards.callback(random.setstate, random.getstate())
        afterwards.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            afterwards.callback(torch.set_rng_state, torch.get_rng_state())
        yield


def _seed_global_generators(seed: int) -> None:
    """So that an agent that draws from them does not depend on what its worker ran before."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
