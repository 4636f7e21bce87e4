"""`fairrec reproduce ile`: the runs behind the ILE paper's table and figures, each made once."""

import hashlib
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

import pandas as pd

from fairrec_gym.data.datasets import DATASETS
from fairrec_gym.data.ratings import Ratings
from fairrec_gym.errors import ColumnsNeeded, InputError, check_choice, check_whole
from fairrec_gym.experiments.report.tables import markdown_page
from fairrec_gym.papers import ile_report as report
from fairrec_gym.ranking.comparison import LIST_LENGTH, Comparison
from fairrec_gym.ranking.lists import top_items
from fairrec_gym.ranking.methods import Variant
from fairrec_gym.ranking.metrics import ndcg
from fairrec_gym.ranking.objectives import mean_loss
from fairrec_gym.ranking.settings import Hyperparameters
from fairrec_gym.ranking.sources import check_outputs, load_interactions, source_files
from fairrec_gym.ranking.trainer import Trainer
from fairrec_gym.ranking.validation import split_interactions
from fairrec_gym.records.storage import Store, replacing, write, write_csv

Result = TypeVar("Result")

RESULTS_VERSION = 1  # raise it when the same settings would give other results


@dataclass(frozen=True)
class _Finished(Generic[Result]):
    settings: Mapping[str, object]
    result: Result


_RUNS = Store(_Finished, "Delete it, and that run is made again.")

BEYOND_THE_PAPER = (
    Variant.of("ips", 1),
    Variant.of("als"),
    Variant.of("implicit-bpr"),
    Variant.of("implicit-bpr", 0),
)
SWEPT_STRENGTHS = {"cp": (0.5, 0.8, 0.9, 1), "pufr": (1, 2, 10, 20), "ips": (0.25, 0.75)}
SWEPT_ILE_MULTIPLES = (0.5, 1.5)
_FIGURES = ("losses.png", "trade-off.png", "run-time.png")
OUTPUTS = ("results.csv", "losses.csv", "table.md", *_FIGURES)


class RunStore:
    """The finished runs: a JSON file each, named by everything that its result depends on."""

    def __init__(self, out: Path) -> None:
        self._folder = out / "ile-runs"
        if out.exists() and not self._folder.is_dir() and (not out.is_dir() or any(out.iterdir())):
            raise InputError(
                f"{out} holds something other than this command's results. Choose another --out."
            )
        self._folder.mkdir(parents=True, exist_ok=True)

    def read_or_run(self, settings: Mapping[str, object], run: Callable[[], Result]) -> Result:
        """The stored result for `settings`, which `run` makes if there is none."""
        key = json.dumps({"format": RESULTS_VERSION, "settings": settings}, sort_keys=True)
        path = self._folder / f"{hashlib.sha256(key.encode()).hexdigest()[:20]}.json"
        stored = _RUNS.read_or_make(path, lambda: _Finished(settings, run()))
        if stored.settings != settings:
            raise _RUNS.damaged(path, "it is of another run")
        return stored.result


def reproduce(
    sources: Mapping[str, str | Path],
    out: Path,
    seeds: int,
    sweep: bool,
    hyperparameters: Hyperparameters,
    read_keywords: Mapping[str, object] | None = None,
) -> pd.DataFrame:
    """Writes `OUTPUTS` and returns a row for each run. `sources` is keyed by the paper's data sets."""
    check_whole("seeds", seeds, 1, 1000)
    for name in sources:
        check_choice("dataset", name, report.TABLE_2)
    logs = {name: _load(name, source, read_keywords or {}) for name, source in sources.items()}
    out = out.expanduser()
    store = RunStore(out)
    inputs = [path for source in sources.values() for path in source_files(source)]
    check_outputs([out / name for name in OUTPUTS], inputs, overwrite=True)
    studies = [
        _Study(store, name, logs[name], seed, hyperparameters) for name in logs for seed in range(seeds)
    ]
    runs = pd.concat([study.runs(sweep and study.seed == 0) for study in studies], ignore_index=True)
    results = runs.drop(columns="group_losses")
    _write_outputs(out, results, runs)
    return results


def _load(name: str, source: str | Path, read_keywords: Mapping[str, object]) -> Ratings:
    try:
        return load_interactions(source, None if source in DATASETS else read_keywords)
    except ColumnsNeeded:
        if name != "goodreads" or "columns" in read_keywords:
            raise
        # The paper's authors publish it with no header, as user, book and rating.
        return load_interactions(source, {**read_keywords, "columns": (1, 2, 3)})


def first_epoch_reaching(
    target: float, ratings: Ratings, hyperparameters: Hyperparameters, seed: int, last: int
) -> int:
    """Where BPR's test nDCG first equals a published one, or `last`.

    This reads test data to locate the paper's model, which is worse than ours. It selects no model of ours.
    """
    split = split_interactions(ratings, seed)
    trainer = Trainer(split.train, mean_loss, hyperparameters, seed)
    for epoch in range(1, last):
        if ndcg(top_items(trainer.advance(1), split.seen, LIST_LENGTH), split.test) >= target:
            return epoch
    return last


@dataclass(frozen=True)
class _Study:
    """One split of one data set."""

    store: RunStore
    dataset: str
    ratings: Ratings
    seed: int
    hyperparameters: Hyperparameters

    def runs(self, sweep: bool) -> pd.DataFrame:
        paper = report.TABLE_2[self.dataset]
        swept = [Variant.of(method, s) for method, strengths in SWEPT_STRENGTHS.items() for s in strengths]
        for ile in (variant for variant in paper if variant.method.startswith("ile")):
            swept += [Variant.of(ile.method, round(ile.strength * times, 6)) for times in SWEPT_ILE_MULTIPLES]
        runs = self._stages({"full": [*paper, *BEYOND_THE_PAPER], "sweep": swept if sweep else []})
        bpr = runs[runs["method"] == "bpr"].iloc[0]
        target = paper[Variant("bpr")][0]
        if self.hyperparameters.epochs is not None or bpr["ndcg"] <= target * (1 + report.NOTABLE_GAP):
            return runs
        # Far above the paper's BPR, ours is not comparable with it, so all methods also run stopped early.
        last = int(bpr["epochs"])
        find = partial(first_epoch_reaching, target, self.ratings, self.hyperparameters, self.seed, last)
        epochs = self._stored({"first_epoch_reaching": target}, find)
        stopped_early = replace(self, hyperparameters=replace(self.hyperparameters, epochs=epochs))
        return pd.concat([runs, stopped_early._stages({"matched": list(paper)})])

    def _stages(self, stages: Mapping[str, Sequence[Variant]]) -> pd.DataFrame:
        comparison = Comparison(self.ratings, self.hyperparameters, seed=self.seed)

        def run(variant: Variant) -> dict[str, object]:
            print(f"{self.dataset}, seed {self.seed}: {variant.label}", file=sys.stderr)
            ranking = comparison.evaluate(variant)
            return {**ranking.summary, "group_losses": ranking.model.group_losses}

        return pd.DataFrame(
            {"dataset": self.dataset, "stage": stage, "seed": self.seed}
            | self._stored(asdict(variant), partial(run, variant))
            for stage, variants in stages.items()
            for variant in variants
        )

    def _stored(self, what: Mapping[str, object], run: Callable[[], Result]) -> Result:
        split = {"data": self.ratings.digest(), "seed": self.seed}
        return self.store.read_or_run({**split, **asdict(self.hyperparameters), **what}, run)


def _write_outputs(out: Path, results: pd.DataFrame, runs: pd.DataFrame) -> None:
    losses = pd.DataFrame(
        {"dataset": run["dataset"], "method": run["method"], "group": group, "epoch": epoch, "loss": loss}
        for _, run in runs.query("stage == 'full' and seed == 0 and method in ('bpr', 'ile-std')").iterrows()
        for group, curve in run["group_losses"].items()
        for epoch, loss in enumerate(curve, 1)
    )
    write_csv(out / "results.csv", results)
    write_csv(out / "losses.csv", losses)
    write(out / "table.md", markdown_page(report.ile_tables(results)))
    figures = report.losses_by_group(losses), report.trade_off(results), report.run_time(results)
    for name, figure in zip(_FIGURES, figures, strict=True):
        with replacing(out / name) as scratch:
            figure.savefig(scratch)
