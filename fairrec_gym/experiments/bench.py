"""`fairrec bench`: agents x environments x seeds, and the tables and report of all that a folder holds."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from fairrec_gym.data.user_groups import UserGroups, load_user_groups
from fairrec_gym.engine.task import Task
from fairrec_gym.envs.config import task_of
from fairrec_gym.envs.ids import preset
from fairrec_gym.errors import InputError, check_choice
from fairrec_gym.experiments.entrants import Agents, Options, Vary, entrants, settings, with_ours
from fairrec_gym.experiments.plan import Entrant, Job, Plan, worlds_of
from fairrec_gym.experiments.published import Published
from fairrec_gym.experiments.report.files import BENCH_FILES, REPORT, write_bench_files
from fairrec_gym.experiments.report.leaderboard import REFERENCE
from fairrec_gym.experiments.report.leaderboard_tables import LEAD, Layout
from fairrec_gym.experiments.report.rows import run_rows, variant_text
from fairrec_gym.experiments.sweep import USER_GROUPS, WEIGHTS, SweepFolder, check_workers, complete
from fairrec_gym.harness.metrics import METRICS
from fairrec_gym.harness.registry import agents_of, main_agents, online_agents
from fairrec_gym.world.log import load_log


@dataclass(frozen=True, eq=False)
class Bench:
    """What `bench` and `report` return."""

    results: pd.DataFrame  # a row for each run in the folder, as in results.csv
    failures: dict[str, str]  # the reason for each run of this call that failed
    report: Path
    settings: Sequence[str] = ("",)  # those that this call asked for, as in the column `setting`


def bench(
    envs: str | Sequence[str],
    agents: Agents | None = None,
    *,
    out: Path | str,
    seeds: int | None = None,
    steps: int | None = None,
    dev: bool = False,
    options: Options | None = None,
    fairness_weights: Sequence[float] = (),
    vary: Vary | None = None,
    published: bool = False,
    keep_weights: bool = False,
    metrics: Sequence[str] = (),
    latex_columns: int = 2,
    against: str = REFERENCE,
    workers: int | None = None,
    device: str = "auto",
    ray: str | None = None,
    fresh_imports: bool = False,
    **keywords: Any,
) -> Bench:
    """Trains and tests agents in several worlds, and writes tables and a report. Run s plays world s.

    Runs that `out` already holds are kept, and a run that fails does not stop the others.

    Args:
        envs: Environment ids.
        agents: Names, `module:Class`, or classes, also of a notebook or script; `LABEL=NAME`, or a mapping
            from labels. `quota` is always added. By default our main agents; "all" is each that can play.
        out: The folder for the runs and results.
        seeds: The number of worlds: by default 6, or 3 with `dev`.
        steps: Each agent's budget of training steps. By default it is the task's.
        dev: Scores the validation users of worlds from 100 on, which is the place to choose a setting.
        options: For each label, the options of its constructor, and the keywords that it may choose itself.
        fairness_weights: Short for `vary={"fairness_weight": [None, ...]}`.
        vary: The values of each `LABEL.option` or keyword that is to have a row for each.
        published: Takes our agents' rows from the package, where world, settings and budget are the same.
            If `agents` names none of ours but `quota`, our main agents' rows are added.
        keep_weights: Keeps each run that is made as a run folder, under `weights/`.
        metrics: The columns of `leaderboard.md` and `leaderboard.tex`. A task's own metric may be one.
        latex_columns: Whether the LaTeX tables span 1 or 2 columns of a page.
        against: The label of the row that differences are paired with.
        workers: How many runs go at once; one for each core by default.
        device: Where torch runs.
        ray: The address of a Ray cluster to send the runs to.
        fresh_imports: Sends the runs of your own modules to workers too. They import those anew, and so miss
            any value that your script has set. By default such runs are made in this process, one at a time.
        keywords: Those of `gym.make`.
    """
    folder = SweepFolder(out, "bench", (*BENCH_FILES, WEIGHTS, USER_GROUPS))
    layout = Layout(metrics, latex_columns, against)
    check_workers(workers, ray, device)
    if dev and published:
        raise InputError("The published rows are of test users. Leave out published, or dev.")
    ids = dict.fromkeys(preset(env)["env_id"] for env in ([envs] if isinstance(envs, str) else envs))
    task = _common_task(list(ids))
    _check_metrics(metrics, folder, ids)
    steps = task.training_steps if steps is None else steps
    seeds = len(worlds_of(dev)) if seeds is None else seeds
    people = keywords.pop("user_groups", None)
    vary = _in_full(vary or {}, keywords, fairness_weights)
    varied = settings(vary, keywords)
    named = entrants(with_ours(agents, task), options or {}, vary, task)
    asked = [agents] if isinstance(agents, str) or callable(agents) else agents or ()
    unnamed = set(online_agents(task)).difference(asked)
    plan = Plan(
        list(ids), named, seeds, steps, keywords, varied, device, keep_weights, unnamed, fresh_imports, dev
    )
    with plan.running():
        jobs = plan.jobs()
        # They are joined to the finished runs, so no worker sees them and no run is made again for them.
        grouped = {env: _user_groups(plan, env, people) for env in ids if people is not None}
        shipped = Published() if published else None
        ours = {entrant.label for entrant in named if entrant.agent in online_agents(task)}
        if shipped and ours <= {task.reference_agent}:
            jobs += _published_jobs(plan, shipped, task)
        _check_against(against, folder, jobs)
        with folder.claimed():
            failures = complete(folder, plan, jobs, workers, ray, shipped)
            if grouped:
                folder.keep_user_groups(grouped)
            done = _written(folder, layout, failures)
    return replace(done, settings=[variant_text(setting) for setting in varied])


def report(
    folder: Path | str, *, metrics: Sequence[str] = (), latex_columns: int = 2, against: str = REFERENCE
) -> Bench:
    """Writes the tables, `figures/` and `report.html` again. It needs neither the data nor the agents.

    `folder` is one that `bench` wrote, in this release or an earlier one. The keywords are as for `bench`.
    """
    layout = Layout(metrics, latex_columns, against)
    stored = SweepFolder(folder, "bench", ())
    if not any(stored.path.glob("runs/*/*")):
        raise InputError(
            f"{stored.path} holds no runs of `fairrec bench`. Give the folder that was its --out."
        )
    _check_metrics(metrics, stored, [])
    _check_against(against, stored, [])
    with stored.claimed():
        return _written(stored, layout, {})


def _common_task(ids: Sequence[str]) -> type[Task]:
    """One that stands for all of theirs, in its agents and its budget."""
    tasks = list(map(task_of, ids)) or [Task]
    terms = [(agents_of(task), task.reference_agent, task.training_steps) for task in tasks]
    if others := [env for env, own in zip(ids, terms, strict=False) if own != terms[0]]:
        raise InputError(
            f"{ids[0]} and {others[0]} differ in their agents or budget. Run bench once for each; they may "
            "share a folder."
        )
    return tasks[0]


def _written(folder: SweepFolder, layout: Layout, failures: dict[str, str]) -> Bench:
    records = folder.records()
    write_bench_files(folder, records, layout)
    return Bench(run_rows(records), failures, folder.path / REPORT)


def _user_groups(plan: Plan, env: str, source: object) -> UserGroups:
    world = plan.scenario(env, plan.first_world, plan.settings[0]).config.world
    return load_user_groups(source, load_log(world)[0].ratings, world.dataset)


def _check_metrics(metrics: Sequence[str], folder: SweepFolder, envs: Iterable[str]) -> None:
    """A task's own metrics are known from the task, or from the runs that stored them."""
    known = dict.fromkeys([*METRICS, LEAD, *(name for env in envs for name in task_of(env).own_metrics)])
    for metric in metrics:
        if metric not in known:
            known |= dict.fromkeys(name for run in folder.records() for name in run.task_metrics)
            check_choice("metric", metric, known)


def _check_against(against: str, folder: SweepFolder, jobs: Sequence[Job]) -> None:
    if against != REFERENCE:
        labels = {job.key.label for job in jobs} | {run.key.label for run in folder.records()}
        check_choice("against", against, sorted(labels))


def _published_jobs(plan: Plan, shipped: Published, task: type[Task]) -> list[Job]:
    jobs = []
    for agent in main_agents(task):
        if all(entrant.label != agent for entrant in plan.entrants):
            with suppress(InputError):  # The user's keywords may contradict this agent's form of action.
                jobs += replace(plan, entrants=[Entrant(agent, agent)]).jobs()
    return [job for job in jobs if shipped.record(job)]


def _in_full(vary: Vary, keywords: dict[str, object], fairness_weights: Sequence[float]) -> Vary:
    """`vary` with its short forms written out.

    Unless another keyword is varied, a weight or a bound moves here from `keywords`, so that its leaderboard
    may share a folder with those of other values.
    """
    vary = dict(vary)
    if len(fairness_weights):
        vary["fairness_weight"] = [None, *fairness_weights, *vary.get("fairness_weight", ())]
    for name in ("fairness_weight", "bound"):
        if keywords.get(name) is not None and all("." in target for target in vary):
            vary[name] = [keywords.pop(name)]
    return vary
