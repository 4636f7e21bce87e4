"""`fairrec reproduce a2fair`: the paper's runs under its authors' protocol, each made once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

import envs_registry
from fairrec_gym import InputError, Task, Visible, __version__
from fairrec_gym.audit.accuracy import held_out_rmse
from fairrec_gym.data.datasets import is_full_matrix, load_dataset
from fairrec_gym.data.ratings import Ratings
from fairrec_gym.errors import check_choice
from fairrec_gym.experiments.plan import Entrant, Plan
from fairrec_gym.experiments.report.rows import run_rows
from fairrec_gym.experiments.report.tables import Table, latex_page, markdown_page
from fairrec_gym.experiments.sweep import SweepFolder, check_workers, complete
from fairrec_gym.models.bpmf import PosteriorSample
from fairrec_gym.papers.a2fair_tables import a2fair_tables
from fairrec_gym.progress import counted
from fairrec_gym.records import storage

KEYWORDS = {"protocol": "published", "group_actions": False}
ENVS = {
    data: f"FairRec-{name}-v0"
    for name, data in envs_registry.DATASETS.items()
    if data != "custom" and not is_full_matrix(data) and name not in envs_registry.WITH_SUPPLIERS
}
TABLES = "tables.md"
_FILES = ("a2fair.csv", "a2fair-fit.csv", TABLES, "tables.tex")


@dataclass(frozen=True)
class _Fit:
    """A row of the paper's Table 1: the two models' errors on held-out ratings."""

    env: str
    seed: int
    pmf: float
    bpmf: float
    ratings: str  # their digest
    version: str


_FITS = storage.Store(_Fit, "Delete it, and that fit is made again.")


def constant_weight(visible: Visible) -> dict[str, object]:
    """As much fairness as eta asks for on average, but the same for everyone."""
    return {"fairness_weight": float(visible.diversity[visible.splits["train"]].mean())}


ENTRANTS = {
    entrant.label: entrant
    for entrant in (
        *(Entrant(name, name) for name in ("random", "most-popular", "quota", "linucb", "drr", "fairrec")),
        Entrant("a2fair", "a2fair"),
        Entrant("a2fair-relevance", "a2fair", keywords=lambda _: {"reward": "relevance"}),
        Entrant("a2fair-fairness", "a2fair", keywords=lambda _: {"reward": "fairness"}),
        Entrant("a2fair-no-user", "a2fair", options={"use_user": False}),
        Entrant("a2fair-fairrec-reward", "a2fair", keywords=lambda _: {"reward": "fairrec"}),
        Entrant("a2fair-constant", "a2fair", keywords=constant_weight),
    )
}


@dataclass(frozen=True, eq=False)
class Reproduction:
    results: pd.DataFrame  # a row for each run in the folder
    fits: pd.DataFrame  # a row for each split of Table 1
    tables: list[Table]
    failures: dict[str, str]


def reproduce(
    datasets: Sequence[str] = ("ml-100k", "ml-1m"),
    agents: Sequence[str] = tuple(ENTRANTS),
    *,
    out: Path | str,
    seeds: int = 6,
    steps: int = Task.training_steps,
    workers: int | None = None,
    device: str = "auto",
    ray: str | None = None,
) -> Reproduction:
    """`agents` are among `ENTRANTS`. The tables cover all that `out` holds, earlier instalments included."""
    folder = SweepFolder(out, "reproduce a2fair", _FILES)
    check_workers(workers, ray, device)
    for dataset in datasets:
        check_choice("dataset", dataset, ENVS)
    for agent in agents:
        check_choice("agent", agent, ENTRANTS)
    envs = [ENVS[dataset] for dataset in dict.fromkeys(datasets)]
    entrants = [ENTRANTS[agent] for agent in dict.fromkeys(agents)]
    plan = Plan(envs, entrants, seeds, steps, KEYWORDS, device=device)
    jobs = plan.jobs()
    with folder.claimed():
        failures = complete(folder, plan, jobs, workers, ray)
        for dataset in datasets:
            _complete_fits(folder, dataset, seeds)
        results = run_rows(folder.records())
        fits = pd.DataFrame([_FITS.read(path) for path in sorted(folder.path.glob("runs/*/fit.seed*.json"))])
        tables = [table for table in a2fair_tables(results, fits).values() if table.rows]
        runs_file, fits_file, markdown_file, latex_file = (folder.path / name for name in _FILES)
        storage.write_csv(runs_file, results)
        storage.write_csv(fits_file, fits)
        storage.write(markdown_file, markdown_page(tables))
        storage.write(latex_file, latex_page(tables))
    return Reproduction(results, fits, tables, failures)


def _complete_fits(folder: SweepFolder, dataset: str, seeds: int) -> None:
    ratings = load_dataset(dataset).ratings
    for seed in counted(seeds, f"Table 1 on {dataset}", "split"):
        path = folder.path / "runs" / ENVS[dataset] / f"fit.seed{seed}.json"
        if _FITS.read_or_make(path, partial(_fit, ENVS[dataset], ratings, seed)).ratings != ratings.digest():
            raise InputError(f"{path} is of other ratings. Delete it.")


def _fit(env: str, ratings: Ratings, seed: int) -> _Fit:
    errors = held_out_rmse(ratings, PosteriorSample(), seed)
    return _Fit(env, seed, errors["pmf"], errors["bpmf"], ratings.digest(), __version__)
