"""Brings a folder up to a plan: refuses runs of other settings, and makes those that are missing."""

import sys
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace

from fairrec_gym.errors import InputError, check_whole
from fairrec_gym.experiments.local_workers import run_locally
from fairrec_gym.experiments.plan import RESULTS_VERSION, Job, Plan, users_classes
from fairrec_gym.experiments.published import Published
from fairrec_gym.experiments.ray_workers import check_ray, run_on_ray
from fairrec_gym.experiments.sweep_folder import SweepFolder, file_label, run_file
from fairrec_gym.experiments.worker import Failure, Outcome, run_job
from fairrec_gym.records import migrations, user_code
from fairrec_gym.records.benchmark_run import OTHER_RELEASE, RunKey, WorldKey
from fairrec_gym.report.tables import one_line
from fairrec_gym.report.variants import variant_text
from fairrec_gym.world.settings import JUDGED_BY_FINGERPRINT


def check_workers(workers: int | None, ray: str | None, device: str) -> None:
    if workers is not None:
        check_whole("workers", workers, 1, 100_000)
    if ray is not None:
        check_ray(ray)
    elif device not in ("auto", "cpu"):
        from fairrec_gym.harness.sb3.resources import choose_device

        choose_device(device)


def complete(
    folder: SweepFolder,
    plan: Plan,
    jobs: Sequence[Job],
    workers: int | None,
    ray: str | None,
    published: Published | None = None,
) -> dict[str, str]:
    """Gives the reason for each run that failed, by the run's name.

    A published row stands for a run only if `published` is given. Otherwise the run is made, and replaces it.
    """
    records = folder.records()
    done = {run_file(record.key) for record in records if not record.published}
    missing = [job for job in jobs if run_file(job.key) not in done]
    stored = [record.key for record in records]
    _check_file_names([*stored, *(job.key for job in jobs)])
    _check_worlds(folder, stored, plan, jobs)
    _check_agents(folder, stored, plan, jobs, missing)
    kept = [job for job in jobs if run_file(job.key) in done]
    if plan.keeps_weights and (bare := sum(not folder.weights(job.key).is_dir() for job in kept)):
        _say(f"{bare:,} finished runs have no weights. Delete their files in runs/ to make them again.")
    if published:
        rows = {job: row for job in missing if (row := published.record(job))}
        for row in rows.values():
            folder.keep(row)
        missing = [job for job in missing if job not in rows]
        _say(f"Published rows that match in world, settings and budget: {len(rows):,}.")
        if not rows and missing:
            for env in plan.envs:
                _say(published.on_offer(env))
    _say(f"Runs to make: {len(missing):,}. Already in {folder.path}: {len(kept):,}.")
    failures: dict[str, str] = {}
    with closing(_outcomes(missing, workers, ray)) as outcomes:
        for count, (job, outcome) in enumerate(outcomes, 1):
            name = _run_name(job.key)
            if isinstance(outcome, Failure):
                failures[name] = outcome.reason
                news = f"FAILED. {outcome.reason} (see {folder.keep_failure(job.key, outcome)})"
            else:
                folder.keep(outcome)
                news = f"return {outcome.summary['return']:.3f} in {outcome.cpu_seconds:.0f} s"
            _say(f"[{count}/{len(missing)}] {name}: {news}")
    return failures


def _outcomes(jobs: Sequence[Job], workers: int | None, ray: str | None) -> Generator[tuple[Job, Outcome]]:
    if here := [job for job in jobs if job.runs_here]:
        _say(f"Runs of your own code, which are made in this process, one at a time: {len(here):,}.")
        yield from ((job, run_job(job)) for job in here)
    if sent := [job for job in jobs if not job.runs_here]:
        yield from run_locally(sent, workers) if ray is None else run_on_ray(sent, ray, workers)


def _check_file_names(keys: Sequence[RunKey]) -> None:
    """Some file systems do not tell capitals from small letters."""
    owners: dict[str, str] = {}
    for key in keys:
        if (owner := owners.setdefault(str(run_file(key)).casefold(), _run_name(key))) != _run_name(key):
            raise InputError(f"{owner} and {_run_name(key)} would share a file. Choose another label.")


def _check_worlds(folder: SweepFolder, stored: Sequence[RunKey], plan: Plan, jobs: Sequence[Job]) -> None:
    """Each stored run must be of the budget and the world that this plan would give it."""
    envs = {job.key.env for job in jobs}
    worlds: dict[tuple[str, int, str], WorldKey] = {}
    for key in stored:
        path = folder.path / run_file(key)
        if key.results_version < RESULTS_VERSION:
            raise InputError(f"{path} was made with {OTHER_RELEASE}. Choose another --out.")
        # Another environment may have keywords of its own, but no other budget.
        wanted = replace(key, steps=plan.steps, scored_users=plan.scored_users)
        if key.env in envs:
            place = key.env, key.seed, variant_text(key.setting)
            if place not in worlds:
                worlds[place] = plan.world_key(plan.scenario(key.env, key.seed, key.setting), key.setting)
            wanted = _in_world(key, worlds[place])
        if difference := key.difference(wanted):
            raise InputError(f"{path} was made with {difference}. Use its settings, or choose another --out.")


def _in_world(key: RunKey, world: WorldKey) -> RunKey:
    """The key that a stored run would have in this world. A keyword that it lacks is newer than it."""
    keywords = {name: now for name, now in world.keywords.items() if name in key.keywords}
    if migrations.is_same_world(key.world, world.world):
        keywords |= {name: was for name, was in key.keywords.items() if name in JUDGED_BY_FINGERPRINT}
        world = replace(world, world=key.world)
    return replace(key, **vars(replace(world, keywords=keywords)))


def _check_agents(
    folder: SweepFolder, stored: Sequence[RunKey], plan: Plan, jobs: Sequence[Job], missing: Sequence[Job]
) -> None:
    """A label must go on meaning one agent. A planned run of the same row or file must share more."""
    by_label = {(job.key.env, job.key.label): job.key for job in jobs}
    by_row = {_row(job.key): job.key for job in jobs}
    by_file = {run_file(job.key): job.key for job in jobs}
    growing = {_row(job.key) for job in missing}
    for key in stored:
        if not (labelled := by_label.get((key.env, key.label))):
            continue
        row, same = by_row.get(_row(key)), by_file.get(run_file(key))
        # Under another setting an agent's keywords and parts may differ, but not its class or options.
        code = row.code if row else key.code | plan.code_of(labelled.agent, labelled.options)
        wanted = replace(key, agent=labelled.agent, options=labelled.options, code=_comparable(code, key))
        if row and _row(key) in growing:  # New seeds will be averaged with this one.
            wanted = replace(wanted, agent_keywords=row.agent_keywords, results_version=row.results_version)
        if same:  # These two may depend on the world.
            wanted = replace(wanted, agent_keywords=same.agent_keywords, data=same.data)
        if difference := key.difference(wanted):
            path = folder.path / run_file(key)
            files = path.with_name(f"{file_label(key)}.seed*")
            raise InputError(f"{path} was made with {difference}. Delete {files}, or choose another --out.")


def _comparable(code: user_code.Digests, stored: RunKey) -> user_code.Digests:
    """A run that a worker makes has no digest of values in memory, so then files alone are judged."""
    is_scripts = any(map(user_code.is_scripts, users_classes(stored.agent, stored.options)))
    if is_scripts or ("__main__" in code and "__main__" in stored.code):
        return code
    files = {module: digest for module, digest in code.items() if module != "__main__"}
    return files | {module: digest for module, digest in stored.code.items() if module == "__main__"}


def _row(key: RunKey) -> tuple[str, str, str]:
    return key.env, key.label, variant_text(key.setting)


def _run_name(key: RunKey) -> str:
    setting = f", {variant_text(key.setting)}" if key.setting else ""
    return f"{key.label} on {key.env}, seed {key.seed}{setting}"


def _say(line: str) -> None:
    print(one_line(line), file=sys.stderr, flush=True)
