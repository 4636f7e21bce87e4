"""report.html, one file which loads nothing: each leaderboard with its plots, and how to repeat it."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import jinja2
import numpy as np
import pandas as pd

from fairrec_gym.data.user_groups import UserGroups
from fairrec_gym.experiments.plan import worlds_of
from fairrec_gym.experiments.report import leaderboard, leaderboard_tables, plots
from fairrec_gym.experiments.report.drawing import Plot, plain_look
from fairrec_gym.experiments.report.leaderboard import REFERENCE, Leaderboard
from fairrec_gym.experiments.report.rows import part_rows, run_rows, typed, variant_text
from fairrec_gym.experiments.report.tables import Best, Table, visit_columns
from fairrec_gym.experiments.report.user_groups import ByUserGroup
from fairrec_gym.harness.metrics import METRICS
from fairrec_gym.records.benchmark_run import BenchmarkRun, Values


@dataclass(frozen=True, eq=False)
class Section:
    board: Leaderboard
    is_main: bool  # Beside a plain leaderboard, the page shows a varied keyword only as a curve.
    settings: list[str]  # the varied ones of its environment
    records: list[BenchmarkRun]  # by rank and seed
    runs: plots.Runs  # of the agents that were run here. A published row has only its summary.
    curves: dict[str, list[plots.Curve]]
    by_user_group: ByUserGroup | None

    @cached_property
    def plots(self) -> dict[str, Plot]:
        """By the name of their files. Ask for them inside `plain_look()`."""
        board, runs = self.board, self.runs
        drawn: dict[str, Plot | None] = {"precision-fairness": plots.precision_and_fairness(board)}
        drawn |= {f"vary-{name}": plots.varied(board, own) for name, own in self.curves.items()}
        if made := [run for own in runs.values() for run in own]:
            drawn["learning"] = plots.learning_curves(board, runs)
            # The variants of one agent share a plot.
            for agent in dict.fromkeys(run.key.plain_label for run in made if run.scalars):
                drawn[f"scalars-{agent}"] = plots.logged_scalars(board, runs, agent)
            drawn["exposure"] = plots.group_exposure(board, runs)
            drawn["coverage"] = plots.catalogue_coverage(board, runs)
            if all("merit" in run.items for run in made):
                drawn["merit"] = plots.exposure_by_merit(board, runs)
            if all(run.progress for run in made):
                drawn["episode"] = plots.over_the_episode(board, runs)
        drawn["precision-by-eta"] = plots.precision_by_eta(board)
        if self.by_user_group:
            drawn["user-groups"] = self.by_user_group.plot()
        return {name: plot for name, plot in drawn.items() if plot}


def sections(
    records: Sequence[BenchmarkRun], against: str = REFERENCE, groups: Mapping[str, UserGroups] = {}
) -> list[Section]:
    """One for each leaderboard. `groups` are those of users, by environment."""
    boards = leaderboard.leaderboards(run_rows(records), against)
    main = leaderboard.main_leaderboards(boards)
    found: list[Section] = []
    for board in boards:
        own = [r for r in records if (r.key.env, variant_text(r.key.setting)) == board.place]
        own.sort(key=lambda run: (board.agents.index(run.key.label), run.key.seed))
        runs: dict[str, list[BenchmarkRun]] = {}
        for run in own:
            if not run.published:
                runs.setdefault(run.key.label, []).append(run)
        others = [other for other in boards if other.env == board.env and other.setting]
        # The curves through them are drawn once for an environment.
        is_first = board is next(other for other in main if other.env == board.env)
        curves = plots.curves(board, others if is_first and others != [board] else [])
        by_group = ByUserGroup(board, runs, groups[board.env]) if runs and board.env in groups else None
        found.append(Section(board, board in main, [o.setting for o in others], own, runs, curves, by_group))
    return found


def repeat_command(runs: Sequence[BenchmarkRun], settings: Sequence[str], against: str = REFERENCE) -> str:
    """`runs` are of one environment and setting, and `settings` are that environment's varied ones."""
    key = runs[0].key
    given = {name: value for run in runs for name, value in run.given.items()}
    is_dev = key.scored_users == "validation"
    seeds = 1 + max(run.key.seed for run in runs) - worlds_of(is_dev)[0]
    agents: dict[str, str] = {}  # the words of --agents
    options: Values = {}
    varied: dict[str, dict[str, None]] = {}
    for run in runs:
        label = run.key.plain_label
        agents[label] = label if label == run.key.agent else f"{label}={run.key.agent}"
        for name, value in run.given_options.items():
            if name in run.key.variant:
                varied.setdefault(f"{label}.{name}", {})[typed(value)] = None
            else:
                options[f"{label}.{name}"] = value
    for target in options.keys() & varied.keys():  # It was fixed in one call, and varied in another.
        varied[target][typed(options.pop(target))] = None
    for name, _, value in (setting.partition("=") for setting in settings):
        varied.setdefault(name, {} if key.setting else {"none": None})[value] = None
    module = key.keywords["task"].rpartition(":")[0]  # A user's task is registered by importing it.
    env = f"{module}:{key.env}" if module else key.env
    words = ["fairrec", "bench", "--env", env, "--agents", ",".join(agents.values())]
    words += ["--seeds", str(seeds), "--steps", str(key.steps), *["--dev"] * is_dev]
    for name, value in given.items():
        words += ["--set", f"{name}={typed(value)}"]
    for target, value in options.items():
        words += ["--option", f"{target}={typed(value)}"]
    for target, values in varied.items():
        words += ["--vary", f"{target}={','.join(values)}"]
    if against != REFERENCE:
        words += ["--against", against]
    if any(run.published for run in runs):
        words.append("--published")
    return shlex.join([*words, "--out", "repeat"])


def settings_table(runs: Sequence[BenchmarkRun]) -> Table:
    keys = [run.key for run in runs]
    rows = {name: typed(value) for name, value in keys[0].keywords.items() if value is not None}
    rows |= {f"World {key.seed}": key.world for key in sorted(keys, key=lambda key: key.seed)}
    for key in keys:
        own = key.agent_keywords | key.options
        rows[f"Agent {key.label}"] = ", ".join(f"{name}={typed(value)}" for name, value in own.items())
        rows |= {f"Module {module}": digest for module, digest in key.code.items()}
        if key.data:
            rows[f"Data set of {key.label}, world {key.seed}"] = key.data
    made = [run for run in runs if not run.published]
    rows["Device"] = ", ".join(sorted({run.device for run in made}))
    for name in made[0].versions if made else ():
        rows[name] = ", ".join(sorted({run.versions.get(name, "unknown") for run in made}))
    if releases := {run.key.version for run in runs if run.published}:
        rows["Published rows were made by"] = ", ".join(sorted(releases))
    return Table("Settings and versions", ["Setting", "Value"], list(rows.items()), labels=2)


def template(name: str) -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("fairrec_gym.experiments.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.tests["best"] = lambda cell: isinstance(cell, Best)
    templates.globals["tables"] = leaderboard_tables
    makers = (repeat_command, settings_table, exposure_shares, within_groups, sample_table, plots.curve_table)
    templates.filters.update({maker.__name__: maker for maker in makers})
    return templates.get_template(name)


def report_page(sections: Sequence[Section], failures: Mapping[str, str], runs: int) -> str:
    shown, page = [section for section in sections if section.is_main], template("page.html.jinja")
    with plain_look():
        return page.render(sections=shown, failures=failures, runs=runs, named_groups=plots.NAMED_GROUPS)


def exposure_shares(runs: plots.Runs) -> dict[str, object]:
    """For the page's script, which compares any two agents. Shares are in percent, by seed and group."""
    every = [run for own in runs.values() for run in own]

    def by_seed(own: Sequence[BenchmarkRun], column: str) -> dict[int, list[float]]:
        return {run.key.seed: (100 * np.array(run.groups[column])).round(6).tolist() for run in own}

    return {
        "names": every[0].groups["group"],
        "targets": by_seed(every, "target"),
        "shares": {agent: by_seed(own, "exposure") for agent, own in runs.items()},
        "quantiles": {n: leaderboard.t_quantile(n) for n in range(2, max(map(len, runs.values())) + 1)},
    }


def within_groups(board: Leaderboard, runs: plots.Runs) -> dict[str, Table]:
    """Each has a row for each group, since there may be a thousand."""
    by_agent = {
        board.name(agent): part_rows(own, "groups").groupby("group", sort=False).mean(numeric_only=True)
        for agent, own in runs.items()
    }
    items = next(iter(by_agent.values()))["items"]
    note = "Means over worlds; n/a if the group was never shown, or this was not recorded."
    tables = {}
    effective = replace(METRICS["distinct_items"], title="Effective items", digits=1)
    shown = {name: METRICS[name] for name in ("distinct_items", "precision", "real_share")}
    for column, metric in ({"effective_items": effective} | shown).items():
        means = pd.DataFrame({agent: own.get(column, np.nan) for agent, own in by_agent.items()}, items.index)
        if means.isna().all(axis=None) or (column == "real_share" and board.is_synthetic):
            continue
        cells = means.map(f"{{:.{metric.digits}f}}".format).where(means.notna(), "n/a")
        rows = [[group, f"{items[group]:,.0f}", *row] for group, *row in cells.itertuples()]
        tables[column] = Table(metric.title, ["Group", "Its items", *by_agent], rows, [note])
    return tables


def sample_table(run: BenchmarkRun) -> Table:
    steps = run.sample
    cells = visit_columns(steps)
    order = sorted(cells, key=lambda name: name in ("rating", "hit", "reward"))  # The figures come last.
    columns = {"Rating is" if name == "source" else name.title(): cells[name] for name in order}
    if steps["title"] == steps["item"]:
        del columns["Title"]
    note = f"User {steps['user'][0]} in world {run.key.seed}."
    rows = list(zip(*columns.values(), strict=True))
    return Table("Sample", list(columns), rows, [note], labels=len(columns) - 3)
