"""A folder with a file for each run. A sweep refuses runs of other settings, and makes the missing ones."""

import os
import shutil
import sys
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from fairrec_gym.data.user_groups import UserGroups
from fairrec_gym.errors import InputError, check_whole
from fairrec_gym.experiments.plan import RESULTS_VERSION, Job, Plan, users_classes
from fairrec_gym.experiments.published import Published
from fairrec_gym.experiments.report.rows import variant_text
from fairrec_gym.experiments.report.tables import one_line
from fairrec_gym.experiments.workers import Failure, Outcome, check_ray, run_job, run_locally, run_on_ray
from fairrec_gym.records import migrations, storage, user_code
from fairrec_gym.records.benchmark_run import OTHER_RELEASE, BenchmarkRun, RunKey, WorldKey
from fairrec_gym.world.settings import JUDGED_BY_FINGERPRINT

_STORE = storage.Store(BenchmarkRun, "Delete it, and that run is made again.", migrations.BENCHMARK_RUNS)
_MARK = ".fairrec-sweep"
_FAILED = "failed.txt"
WEIGHTS, USER_GROUPS = "weights", "user_groups.json"
_GROUPS_STORE = storage.Store(dict[str, dict[str, UserGroups]], "Delete it, and give user_groups= again.")


class SweepFolder:
    def __init__(self, path: Path | str, command: str, outputs: Sequence[str]) -> None:
        """`outputs` are the names that `command` writes beside runs/."""
        self.path, self._command = Path(path).expanduser(), command
        mark = self.path / _MARK
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give --out a folder.")
        if mark.exists():
            if (owner := mark.read_text("utf-8", "replace").strip()) != command:
                raise InputError(f"{self.path} belongs to `fairrec {owner}`. Choose another --out.")
        elif taken := [name for name in ("runs", *outputs) if os.path.lexists(self.path / name)]:
            raise InputError(
                f"{self.path / taken[0]} was not written by `fairrec {command}`. Choose another --out."
            )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        busy = f"Another sweep is writing to {self.path}. Wait, or choose another --out."
        with storage.claimed(self.path / f"{_MARK}.lock", busy):
            storage.write(self.path / _MARK, self._command + "\n")
            yield

    def keep(self, run: BenchmarkRun) -> None:
        if run.run_folder:
            place = self.weights(run.key)
            shutil.rmtree(place, ignore_errors=True)
            with storage.replacing(place) as scratch:
                for name, content in run.run_folder.items():
                    storage.write(scratch / name, content)
        _STORE.write(self.path / run_file(run.key), replace(run, run_folder={}).stored())
        (self.path / run_file(run.key, _FAILED)).unlink(missing_ok=True)

    def weights(self, key: RunKey) -> Path:
        """Where the run is kept as a run folder, if it is."""
        return self.path / WEIGHTS / _run_path(key)

    def keep_user_groups(self, by_env: Mapping[str, UserGroups]) -> None:
        _GROUPS_STORE.write(self.path / USER_GROUPS, {"envs": {**self.user_groups(), **by_env}})

    def user_groups(self) -> dict[str, UserGroups]:
        """For each environment, those that were last given."""
        path = self.path / USER_GROUPS
        return _GROUPS_STORE.read(path)["envs"] if path.exists() else {}

    def keep_failure(self, key: RunKey, failure: Failure) -> Path:
        name = run_file(key, _FAILED)
        storage.write(self.path / name, f"{failure.reason}\n\n{failure.details}".encode(errors="replace"))
        return self.path / name

    def records(self) -> list[BenchmarkRun]:
        found = {path: _STORE.read(path) for path in sorted(self.path.glob("runs/*/*.json.gz"))}
        for path, record in found.items():
            if (place := self.path / run_file(record.key)) != path:
                raise InputError(f"{path} is a copy of {place}, or was renamed. Move it out of runs/.")
        return list(found.values())

    def failures(self) -> dict[str, str]:
        """The reason for each run whose last attempt failed, in this call or an earlier one."""
        notes = sorted(self.path.glob(f"runs/*/*.{_FAILED}"))
        texts = {f"{note.parent.name}/{note.name}": note.read_text("utf-8", "replace") for note in notes}
        return {name.removesuffix(f".{_FAILED}"): text.partition("\n")[0] for name, text in texts.items()}


def run_file(key: RunKey, suffix: str = "json.gz") -> Path:
    return Path("runs", f"{_run_path(key)}.{suffix}")


def file_label(key: RunKey) -> str:
    """A module's or a class's name is safe as it is, however long."""
    label = key.label.replace(":", "-")
    return label if key.label == key.agent else storage.file_name(label)


def _run_path(key: RunKey) -> Path:
    parts, setting = [file_label(key), f"seed{key.seed}"], key.setting
    if "fairness_weight" in setting:
        parts.append(f"weight{float(setting['fairness_weight'])}")
    elif setting:
        parts.append(storage.file_name(variant_text(setting)))
    return Path(key.env.replace("/", "-"), ".".join(parts))


def check_workers(workers: int | None, ray: str | None, device: str) -> None:
    if workers is not None:
        check_whole("workers", workers, 1, 100_000)
    if ray is not None:
        check_ray(ray)
    elif device not in ("auto", "cpu"):
        from fairrec_gym.harness.sb3.agent import choose_device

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
            # One pattern may cover every environment, if the folder has no others than the plan's.
            in_all = len(plan.envs) > 1 and {other.env for other in stored} <= set(plan.envs)
            files = (path.parent.with_name("*") if in_all else path.parent) / f"{file_label(key)}.seed*"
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
