"""Brings a folder up to a plan: refuses runs of other settings, and makes those that are missing."""

import sys
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any

from fairrec_gym.errors import InputError, check_whole
from fairrec_gym.experiments.local_workers import run_locally
from fairrec_gym.experiments.plan import RESULTS_VERSION, Job, Plan, users_classes
from fairrec_gym.experiments.published import Published
from fairrec_gym.experiments.ray_workers import check_ray, run_on_ray
from fairrec_gym.experiments.sweep_folder import SweepFolder, file_label, run_file
from fairrec_gym.experiments.worker import Failure, run_job
from fairrec_gym.records import migrations, user_code
from fairrec_gym.report.tables import one_line
from fairrec_gym.report.variants import variant_text
from fairrec_gym.world.settings import JUDGED_BY_FINGERPRINT

_DIGESTS = {
    "world": "other data (its world has another fingerprint)",
    "data": "another offline data set",
    "names": "other titles or group names",
    "results_version": "a release of fairrec-gym whose results differ",
}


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
    done = {run_file(record["key"]) for record in records if not record["published"]}
    missing = [job for job in jobs if run_file(job.key) not in done]
    stored = [record["key"] for record in records]
    _check_file_names([*stored, *(job.key for job in jobs)])
    _check_same_settings(folder, stored, plan, jobs, missing)
    kept = [job for job in jobs if job not in missing]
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
                news = f"return {outcome['summary']['return']:.3f} in {outcome['cpu_seconds']:.0f} s"
            _say(f"[{count}/{len(missing)}] {name}: {news}")
    return failures


def _outcomes(
    jobs: Sequence[Job], workers: int | None, ray: str | None
) -> Generator[tuple[Job, dict[str, Any] | Failure]]:
    if here := [job for job in jobs if job.runs_here]:
        _say(f"Runs of your own code, which are made in this process, one at a time: {len(here):,}.")
        yield from ((job, run_job(job)) for job in here)
    if sent := [job for job in jobs if not job.runs_here]:
        yield from run_locally(sent, workers) if ray is None else run_on_ray(sent, ray, workers)


def _check_file_names(keys: Sequence[dict[str, Any]]) -> None:
    """Some file systems do not tell capitals from small letters."""
    owners: dict[str, str] = {}
    for key in keys:
        if (owner := owners.setdefault(str(run_file(key)).casefold(), _run_name(key))) != _run_name(key):
            raise InputError(f"{owner} and {_run_name(key)} would share a file. Choose another label.")


def _check_same_settings(
    folder: SweepFolder,
    stored: Sequence[dict[str, Any]],
    plan: Plan,
    jobs: Sequence[Job],
    missing: Sequence[Job],
) -> None:
    entrants = {_row(job.key): job.key for job in jobs}
    growing = {_row(job.key) for job in missing}
    by_file = {run_file(job.key): job.key for job in jobs}
    # Under another setting an agent's own keywords may rightly differ, but its class and options may not.
    by_label = {(job.key["env"], job.key["label"]): job.key for job in jobs}
    envs = {job.key["env"] for job in jobs}
    shared_keys: dict[tuple[str, int, str], dict[str, Any]] = {}
    for key in stored:
        path, env = folder.path / run_file(key), key["env"]
        # Another environment may have keywords of its own, but no other budget.
        shared = _among(jobs[0].key, "steps")
        if key["results_version"] < RESULTS_VERSION:
            raise InputError(f"{path} was made with {_DIGESTS['results_version']}. Choose another --out.")
        if env in envs:
            world = env, key["seed"], variant_text(key["setting"])
            if world not in shared_keys:
                shared_keys[world] = plan.shared_key(plan.scenario(env, key["seed"], key["setting"]))
            shared = shared_keys[world]
            if migrations.is_same_world(key["world"], shared["world"]):
                key = key | {"world": shared["world"]}
            # A keyword that the stored run lacks is newer than it.
            ignored = JUDGED_BY_FINGERPRINT if key["world"] == shared["world"] else []
            keywords = {name: value for name, value in key["keywords"].items() if name not in ignored}
            key = key | {"keywords": shared["keywords"] | keywords}
        if difference := _difference(key, shared):
            raise InputError(f"{path} was made with {difference}. Use its settings, or choose another --out.")
        if now := entrants.get(_row(key)) or by_label.get((env, key["label"])):
            wanted = _among(now, "agent", "options")
            is_growing = _row(key) in growing
            if _row(key) in entrants:
                wanted |= _among(now, "agent_keywords", *(["results_version"] if is_growing else []))
            difference = (
                _difference(key, wanted)
                or _code_difference(plan, key, entrants.get(_row(key)))
                or _difference(key, _among(by_file.get(run_file(key), key), "data"))
            )
            if difference:
                files = path.with_name(f"{file_label(key)}.seed*")
                raise InputError(
                    f"{path} was made with {difference}. Delete {files}, or choose another --out."
                )


def _code_difference(plan: Plan, stored: dict[str, Any], wanted: dict[str, Any] | None) -> str | None:
    """Without `wanted`, which is the key of the same row in this sweep, only the agent's code is judged."""
    was = stored["code"]
    now = wanted["code"] if wanted else was | plan.code_of(stored["agent"], stored["options"])
    if not any(map(user_code.is_scripts, users_classes(stored["agent"], stored["options"]))):
        # A run that a worker made has no digest of values in memory, so its files alone are judged.
        either = dict.fromkeys((was.keys() ^ now.keys()) & {"__main__"}, "")
        was, now = was | either, now | either
    return _difference({"code": was}, {"code": now})


def _row(key: dict[str, Any]) -> tuple[str, str, str]:
    return key["env"], key["label"], variant_text(key["setting"])


def _among(key: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: key[name] for name in names}


def _difference(stored: dict[str, Any], wanted: dict[str, Any]) -> str | None:
    for name, value in wanted.items():
        if stored[name] == value:
            continue
        if name in ("code", "env_code"):
            if edited := user_code.changed(stored[name], value):
                return f"another version of {edited}".replace(
                    "__main__", "__main__, or of a value that it sets"
                )
            continue
        if name in _DIGESTS:
            return _DIGESTS[name]
        was, now = (stored[name], value) if isinstance(value, dict) else (stored, {name: value})
        for part in (was | now) if isinstance(value, dict) else now:
            if (old := _setting(was, part)) != (new := _setting(now, part)):
                return f"{old}, and this sweep has {new}"
    return None


def _setting(settings: dict[str, Any], name: str) -> str:
    return f"{name}={settings[name]!r}" if name in settings else f"{name} unset"


def _run_name(key: dict[str, Any]) -> str:
    setting = f", {variant_text(key['setting'])}" if key["setting"] else ""
    return f"{key['label']} on {key['env']}, seed {key['seed']}{setting}"


def _say(line: str) -> None:
    print(one_line(line), file=sys.stderr, flush=True)
