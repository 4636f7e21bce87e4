"""The suite's scores with their intervals, and its tables, figures and report."""

import json
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import trim_mean

from envs_registry import SUITE_DATA, SUITE_PRESETS
from fairrec_gym.experiments.report.drawing import WIDTH, Plot, label, plain_look
from fairrec_gym.experiments.report.files import FIGURES, REPORT, write_plots
from fairrec_gym.experiments.report.leaderboard import PUBLISHED_MARK
from fairrec_gym.experiments.report.page import template
from fairrec_gym.experiments.report.tables import Table, latex_page, markdown_page
from fairrec_gym.records import storage

SUITE_FILES = ("results.csv", "scores.csv", "differences.csv", "scores.md", "scores.tex", REPORT, FIGURES)
_RESAMPLES = 20_000


def interval(scores: pd.Series) -> dict[str, float]:
    """The mean of scores by (env, seed), and its 95% interval. Each environment's worlds are drawn apart."""
    table = scores.unstack().to_numpy()
    draws = np.random.default_rng(0).integers(table.shape[1], size=(_RESAMPLES, *table.shape))
    means = np.take_along_axis(table[None], draws, 2).mean((1, 2))
    low, high = np.quantile(means, [0.025, 0.975]) if table.shape[1] > 1 else (np.nan, np.nan)
    return {"score": table.mean(), "low": low, "high": high}


@dataclass(frozen=True, eq=False, repr=False)
class Suite:
    """What `suite` returns."""

    rows: pd.DataFrame  # as `results`, with the published runs and the training curves
    runs_needed: int  # An entrant with fewer has no score.
    title: str
    failures: dict[str, str]  # the reason for each run of this call that failed
    folder: Path

    @property
    def results(self) -> pd.DataFrame:
        """A row for each of your runs, with `agent`, `env`, `seed`, `return`, the anchors and `score`."""
        return self.rows[~self.rows["published"]].drop(columns=["published", "curve"]).reset_index(drop=True)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """By label, best first: `score`, `low`, `high`, `iqm`, each family, `cpu_seconds` and `published`."""
        found = {}
        for agent, runs in self.rows.groupby("agent"):
            if len(runs) == self.runs_needed:
                families = runs["score"].groupby(runs["env"].str.split("-").str[1]).mean()
                found[agent] = interval(self._by_run(agent)) | {"iqm": trim_mean(runs["score"], 0.25)}
                found[agent] |= dict(families, cpu_seconds=runs["cpu_seconds"].mean())
                found[agent]["published"] = runs["published"].all()
        columns = ["score", "low", "high", "iqm", *SUITE_DATA, "cpu_seconds", "published"]
        table = pd.DataFrame(list(found.values()), pd.Index(list(found), name="agent"), columns)
        return table.sort_values("score", ascending=False, kind="stable")

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Of `agent` less `other`, run by run, for each pair of which one is yours."""
        pairs = [p for p in combinations(self.scores.index, 2) if not self.scores["published"][[*p]].all()]
        rows = [(a, b, *interval(self._by_run(a) - self._by_run(b)).values()) for a, b in pairs]
        return pd.DataFrame(rows, columns=["agent", "other", "difference", "low", "high"])

    def tables(self) -> list[Table]:
        """The scores, and the paired differences if there are any."""
        notes = ["0 is a random slot, and 1 a tuned rule. Intervals are of a stratified bootstrap."]
        notes.append("IQM is the interquartile mean, and CPU seconds are those of one run's training.")
        if self.scores["published"].any():
            notes.append(f"{PUBLISHED_MARK} marks a published entrant, timed on our machine.")
        if unscored := sorted(set(self.rows["agent"]) - set(self.scores.index)):
            notes.append(f"These lack a run, and have no score: {', '.join(unscored)}.")
        header = ["Entrant", "Score", "95% interval", "IQM", *SUITE_DATA, "CPU seconds"]
        rows = [
            [self.name(agent), f"{score:.3f}", _range(low, high), *(f"{x:.2f}" for x in parts), f"{cpu:.1f}"]
            for agent, score, low, high, *parts, cpu, _ in self.scores.itertuples()
        ]
        pairs = [
            [self.name(agent), self.name(other), f"{gap:+.3f}", _range(low, high)]
            for agent, other, gap, low, high in self.differences.itertuples(index=False)
        ]
        note = "Taken run by run, in the same worlds. An interval that holds 0 does not tell the two apart."
        paired = Table("Paired differences", ["Entrant", "Against", "Lead", header[2]], pairs, [note], 2)
        return [Table(self.title, header, rows, notes), *[paired] * bool(pairs)]

    def plots(self) -> dict[str, Plot]:
        """By the name of their files. Ask for them inside `plain_look()`."""
        if self.scores.empty:
            return {}
        return {"intervals": self._intervals(), "profile": self._profile(), "training": self._training()}

    def name(self, agent: str) -> str:
        return agent + PUBLISHED_MARK * bool(self.scores["published"][agent])

    def _by_run(self, agent: object) -> pd.Series:
        return self.rows[self.rows["agent"] == agent].set_index(["env", "seed"])["score"]

    def _intervals(self) -> Plot:
        figure, rows = Figure((WIDTH, 1.2 + 0.3 * len(self.scores))), []
        panels = figure.subplots(1, 5, sharex=True, sharey=True, width_ratios=[2, 1, 1, 1, 1])
        for axes, part in zip(panels, ("Score", *SUITE_DATA), strict=True):
            for place, agent in enumerate(self.scores.index):
                runs = self._by_run(agent)
                found = interval(runs if part == "Score" else runs.filter(like=f"-{part}-"))
                axes.barh(-place, found["score"], 0.65, color=f"C{place}")
                axes.hlines(-place, found["low"], found["high"], "black")
                rows.append({"agent": agent, "part": part} | found)
            axes.axvline(1, color="grey", linestyle=":")
            axes.set(title=part, xticks=[0, 0.5, 1], xticklabels=["0", "0.5", "1"])
        panels[0].set_yticks(-np.arange(len(self.scores)), [label(self.name(a)) for a in self.scores.index])
        figure.suptitle(self.title, size="small", wrap=True)
        figure.supxlabel("0 is a random slot, and 1 a tuned rule. Lines are 95% intervals.", size="medium")
        return Plot(figure, pd.DataFrame(rows))

    def _profile(self) -> Plot:
        figure, levels = Figure((WIDTH, 3.4)), np.arange(121) / 100
        shares = {a: (self._by_run(a).to_numpy()[:, None] > levels).mean(0) for a in self.scores.index}
        axes = figure.add_subplot(xlabel="Score", ylabel="Share of runs above it", ylim=(0, 1.02))
        lines = [axes.step(levels, own, where="post")[0] for own in shares.values()]
        figure.legend(lines, [label(self.name(agent)) for agent in shares], loc="outside right upper")
        return Plot(figure, pd.DataFrame(shares, pd.Index(levels, name="above")).reset_index())

    def _training(self) -> Plot:
        envs, rows = sorted(set(self.rows["env"]), key=list(SUITE_PRESETS).index), []
        figure = Figure((WIDTH, 0.5 + len(envs) / 2))
        panels = figure.subplots(len(envs) // 4, 4, sharex=True)
        for axes, env in zip(panels.T.flat, envs, strict=True):
            for agent in self.scores.index:
                runs = self.rows[self.rows["agent"].eq(agent) & self.rows["env"].eq(env)]
                curve = np.mean(list(map(json.loads, runs["curve"])), 0)
                steps = np.arange(1, len(curve) + 1) * runs["steps"].iloc[0] // len(curve)
                axes.plot(steps / 1000, curve, linewidth=1)
                rows.append(pd.DataFrame({"agent": agent, "env": env, "steps": steps, "reward": curve}))
            axes.set_title(env.split("/")[1].removesuffix("-v0"), size="medium")
        lines = zip(self.scores.index, axes.lines, strict=True)
        drawn = {label(self.name(a)): line for a, line in lines if np.isfinite(line.get_ydata()).any()}
        figure.legend(drawn.values(), drawn, loc="outside right upper")
        figure.supxlabel("Thousands of training steps", size="medium")
        figure.supylabel("Reward of a step", size="medium")
        return Plot(figure, pd.concat(rows))


def write_suite_files(done: Suite) -> None:
    folder, tables = done.folder, done.tables()
    storage.write_csv(folder / "results.csv", done.results)
    storage.write_csv(folder / "scores.csv", done.scores.reset_index())
    storage.write_csv(folder / "differences.csv", done.differences)
    storage.write(folder / "scores.md", markdown_page(tables))
    storage.write(folder / "scores.tex", latex_page(tables))
    with plain_look():
        plots = done.plots()
        page = template("suite.html.jinja").render(suite=done, tables=tables, plots=plots)
        write_plots(folder / FIGURES, plots)
    storage.write(folder / REPORT, page)


def _range(low: float, high: float) -> str:
    return "n/a" if np.isnan(low) else f"{low:z.3f} to {high:z.3f}"
