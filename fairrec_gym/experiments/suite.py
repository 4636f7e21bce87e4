"""`fairrec suite`: any RL algorithm on eight environments, scored between a random slot and a tuned rule."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from envs_registry import SUITE_PRESETS
from fairrec_gym import plugins
from fairrec_gym.errors import InputError, check_choice, check_whole
from fairrec_gym.experiments import published
from fairrec_gym.experiments.entrants import Agents, Options, by_labels, options_by_label
from fairrec_gym.experiments.plan import Entrant, Plan, worlds_of
from fairrec_gym.experiments.report.suite import SUITE_FILES, Suite, write_suite_files
from fairrec_gym.experiments.sweep import SweepFolder, check_workers, complete
from fairrec_gym.harness.entrant import OUR_ENTRANTS, Entered, load_entrant
from fairrec_gym.records.benchmark_run import BenchmarkRun

VERSION = 1  # Raise it for any change to a task, an anchor or the score.
STEPS = 100_000
ANCHORS, ROWS, TUNED = (published.FOLDER / f"suite{end}" for end in ("-anchors.csv", ".csv", "-options.json"))


def suite(
    entrants: Agents,
    *,
    out: Path | str = "runs/suite",
    steps: int = STEPS,
    seeds: int | None = None,
    dev: bool = False,
    data: str = "real",
    options: Options | None = None,
    workers: int | None = None,
    ray: str | None = None,
    fresh_imports: bool = False,
) -> Suite:
    """Trains and scores entrants on the suite, and writes tables, figures and a report. It resumes.

    Args:
        entrants: Functions `train(make_envs, steps, seed)` that return a policy, Stable-Baselines3 classes,
            their `module:name`, or our names; as a list, or a mapping from labels.
        out: The folder for the runs and results.
        steps: The budget of each run.
        seeds: The number of worlds. By default all: six, or three with `dev`.
        dev: Plays the validation users of worlds 100 to 102, which is the place to tune.
        data: "synthetic" is a trial that needs no download.
        options: For each label, the keywords of its function or class.
        workers: As in `bench`, as are `ray` and `fresh_imports`.
    """
    most = len(worlds_of(dev))
    seeds = most if seeds is None else seeds
    check_whole("seeds", seeds, 1, most)
    check_choice("data", data, ("real", "synthetic"))
    check_workers(workers, ray, "cpu")
    folder = SweepFolder(out, "suite", SUITE_FILES)
    envs = [env for env in SUITE_PRESETS if ("Synthetic" in env) == (data == "synthetic")]
    named = entered(entrants, options or {})
    plan = Plan(envs, named, seeds, steps, {}, device="cpu", fresh_imports=fresh_imports, dev=dev)
    with plan.running():
        print(f"Worlds to load: {seeds * len(envs)}. A first call fits them, in minutes.", file=sys.stderr)
        jobs, worlds = plan.jobs(), set(pd.read_csv(ANCHORS, dtype=str)["world"])
        if other := [job.key.env for job in jobs if job.key.world not in worlds]:
            raise InputError(f"The data of {other[0]} is not the suite's. Delete it, and download it again.")
        with folder.claimed():
            failures = complete(folder, plan, jobs, workers, ray)
            done = scored(suite_rows(folder.records()), plan, failures, folder.path)
            write_suite_files(done)
    return done


def entered(entrants: Agents, options: Options) -> list[Entrant]:
    """Our names bring the options that were tuned for them."""
    names, tuned = by_labels(entrants, OUR_ENTRANTS), json.loads(TUNED.read_bytes())
    given, found = options_by_label(options, names), []
    for label, name in names.items():
        own = tuned.get(name, {}) | given.get(label, {})
        load_entrant(name, own)
        found.append(Entrant(label, plugins.name_of(Entered), {"suite_entrant": name, "options": own}))
    return found


def suite_rows(runs: Sequence[BenchmarkRun]) -> pd.DataFrame:
    """`curve` is the mean reward of a training step in each fiftieth of the budget, as JSON."""
    rows = []
    for run in runs:
        key, logged = run.key, run.scalars.get("reward", {"steps": [0], "value": [np.nan]})
        ends = np.arange(1, 51) * key.steps // 50
        curve = np.interp(ends, logged["steps"], logged["value"], right=np.nan).round(4).tolist()
        effort = key.steps, run.steps_taken, run.cpu_seconds
        rows.append((key.label, key.env, key.seed, run.summary["return"], *effort, json.dumps(curve)))
    columns = ["agent", "env", "seed", "return", "steps", "steps_taken", "cpu_seconds", "curve"]
    return pd.DataFrame(rows, columns=columns)


def scored(own: pd.DataFrame, plan: Plan, failures: dict[str, str], folder: Path) -> Suite:
    """Beside the published rows of the plan's worlds and budget. Those of --dev and of trials have none."""
    anchors = pd.read_csv(ANCHORS).drop(columns=["world", "setting"])
    seeds = range(plan.first_world, plan.first_world + plan.seeds)
    anchors = anchors[anchors["env"].isin(plan.envs) & anchors["seed"].isin(seeds)]
    ours, labels = pd.read_csv(ROWS), {*own["agent"], *(entrant.label for entrant in plan.entrants)}
    ours = ours[ours["steps"].eq(plan.steps) & ~ours["agent"].isin(labels)]
    parts = own.assign(published=False), ours.assign(published=True)
    rows = pd.concat([part for part in parts if len(part)] or parts).merge(anchors)
    rows["score"] = ((rows["return"] - rows["random"]) / (rows["rule"] - rows["random"])).clip(lower=0)
    users = f"the {plan.scored_users} users of {plan.seeds} world{'s' * (plan.seeds > 1)}"
    title = f"FairRecSuite {VERSION}: {plan.steps:,} steps, {users}"
    if plan.dev or plan.seeds < len(worlds_of(False)) or "Synthetic" in plan.envs[0]:
        kind = "A synthetic trial" if "Synthetic" in plan.envs[0] else "Tuning" if plan.dev else "A part"
        title = f"{kind} of {title}. These are not the suite's scores"
    return Suite(rows, len(plan.envs) * plan.seeds, title, failures, folder)
