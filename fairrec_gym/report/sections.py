"""The parts of a report: each leaderboard with its runs and plots, for the page and for figures/."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from fairrec_gym.data.user_groups import UserGroups
from fairrec_gym.records.benchmark_run import BenchmarkRun
from fairrec_gym.report import item_plots, plots
from fairrec_gym.report.curves import Curve, curves
from fairrec_gym.report.drawing import Plot
from fairrec_gym.report.leaderboard import REFERENCE, Leaderboard, leaderboards, main_leaderboards
from fairrec_gym.report.rows import run_rows
from fairrec_gym.report.user_groups import ByUserGroup
from fairrec_gym.report.variants import variant_text


@dataclass(frozen=True, eq=False)
class Section:
    """A leaderboard, and all that the report shows of it."""

    board: Leaderboard
    others: list[Leaderboard]  # its environment under each value of a varied keyword
    records: list[BenchmarkRun]  # by rank and seed
    is_main: bool  # Beside a plain leaderboard, the page shows a varied keyword only as a curve.
    draws_others: bool  # The curves through them are drawn once for an environment.
    user_groups: UserGroups | None

    @cached_property
    def runs(self) -> plots.Runs:
        """Of the agents that were run here. A published row has only its summary."""
        runs: dict[str, list[BenchmarkRun]] = {}
        for record in self.records:
            if not record.published:
                runs.setdefault(record.key.label, []).append(record)
        return runs

    @cached_property
    def curves(self) -> dict[str, list[Curve]]:
        return curves(self.board, self.others if self.draws_others else [])

    @cached_property
    def by_user_group(self) -> ByUserGroup | None:
        groups = self.user_groups
        return ByUserGroup(self.board, self.runs, groups) if groups and self.runs else None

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
            if all(run.items for run in made):
                drawn["merit"] = item_plots.exposure_by_merit(board, runs)
                drawn["episode"] = item_plots.over_the_episode(board, runs)
        drawn["precision-by-eta"] = plots.precision_by_eta(board)
        if self.by_user_group:
            drawn["user-groups"] = self.by_user_group.plot()
        return {name: plot for name, plot in drawn.items() if plot}


def sections(
    records: Sequence[BenchmarkRun], against: str = REFERENCE, groups: Mapping[str, UserGroups] | None = None
) -> list[Section]:
    """One for each leaderboard. `groups` are those of users, by environment."""
    boards = leaderboards(run_rows(records), against)
    main = main_leaderboards(boards)
    found: list[Section] = []
    for board in boards:
        own = [r for r in records if (r.key.env, variant_text(r.key.setting)) == board.place]
        own.sort(key=lambda run: (board.agents.index(run.key.label), run.key.seed))
        others = [other for other in boards if other.env == board.env and other.setting]
        is_first = board is next(other for other in main if other.env == board.env)
        draws_others = is_first and others != [board]
        found.append(Section(board, others, own, board in main, draws_others, (groups or {}).get(board.env)))
    return found
