"""A leaderboard as a table, with its columns, bold cells and notes, and as one sentence."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fairrec_gym.errors import check_choice
from fairrec_gym.experiments.report.leaderboard import PUBLISHED_MARK, REFERENCE, Leaderboard
from fairrec_gym.experiments.report.rows import EFFORT
from fairrec_gym.experiments.report.tables import Best, Table
from fairrec_gym.world.sampling import FEW_TEST_USERS

LEAD = "lead"  # the column of the paired difference from the reference


@dataclass(frozen=True)
class Layout:
    metrics: Sequence[str] = ()
    columns: int = 2  # of the page, that a LaTeX table spans
    against: str = REFERENCE

    def __post_init__(self) -> None:
        check_choice("latex_columns", self.columns, (1, 2))

    def latex_table(self, board: Leaderboard) -> Table:
        left_out = (LEAD, "worst_off", "real_share") if self.columns == 1 else ()
        fitting = [name for name in main_columns(board) if name not in left_out]
        return leaderboard_table(board, self.metrics or fitting)


def main_columns(board: Leaderboard, more: Sequence[str] = ()) -> list[str]:
    """Those that a leaderboard is read by, with `more` before the real share."""
    names = [board.ranked_by, LEAD, "precision", board.fairness, "worst_off", "group_spread", *more]
    return [name for name in dict.fromkeys([*names, "real_share"]) if name == LEAD or board.has(name)]


def leaderboard_table(
    board: Leaderboard, metrics: Sequence[str] = (), agents: Collection[str] | None = None
) -> Table:
    """By default with every metric and agent."""
    shown = [agent for agent in board.agents if agents is None or agent in agents]
    metrics = metrics or main_columns(board, board.ranking)
    columns = {"Agent": [board.name(agent) for agent in shown]}
    columns |= dict(_column(board, shown, name) for name in metrics if name == LEAD or board.has(name))
    worlds = [frozenset(board.values(agent, "return").index) for agent in shown]
    if len(set(worlds)) > 1:
        columns["Worlds"] = [str(len(seeds)) for seeds in worlds]
    notes = [_method(board, set(worlds)), _simulated(board, shown), *_cautions(board, shown)]
    if any(isinstance(cell, Best) for cells in columns.values() for cell in cells):
        notes.append("Bold marks a column's best, and each row whose paired 95% interval with it includes 0.")
    if "∞" in columns.get(board.metrics["ufg"].title, ()):
        notes.append("UFG is infinite where a world's precision is 1.")
    if lacking := [name for name in metrics if name in board.ranking and not board.has(name)]:
        notes.append(f"These runs did not measure {', '.join(lacking)}.")
    return Table(board.title, list(columns), list(zip(*columns.values(), strict=True)), notes)


def verdict(board: Leaderboard) -> str:
    """Who won, by how much, and how sure that is. It ends a sentence that names the environment."""
    ranked = [agent for agent in board.rivals if agent not in board.over_bound]
    if len(ranked) < 2:
        who = f"only {board.name(ranked[0])}" if ranked else "no agent"
        return f"there is no contest, since {who} {'kept the bound' if board.over_bound else 'is ranked'}."
    best, gap = board.name(ranked[0]), board.difference(ranked[0], other=ranked[1])
    lead = f"by {gap.text()} in {board.ranked_by} over {board.name(ranked[1])}"
    if gap.worlds < 2:
        return f"{best} leads {lead}, which may be chance: an interval needs two worlds that both played."
    lead += f" (a paired 95% interval, from {gap.worlds} worlds)"
    winners = board.winners(board.ranked_by, ranked)
    if level := [board.name(agent) for agent in ranked[1:] if agent in winners]:
        return f"{best} leads {lead}, but does not clearly beat {', '.join(level)}."
    return f"{best} wins {lead}, which is unlikely to be chance."


def effort_table(board: Leaderboard) -> Table:
    digits = dict.fromkeys(EFFORT, 0) | {"cpu_seconds": 1}
    rows = [[board.name(a), *(_number(board.mean(a, n), digits[n]) for n in EFFORT)] for a in board.agents]
    header = ["Agent", "Training steps", "Validation steps", "CPU seconds"]
    note = "Means over worlds, with every environment and subprocess counted."
    return Table(f"{board.title}: what training took", header, rows, [note])


def _number(value: float, digits: int) -> str:
    return "not recorded" if math.isnan(value) else f"{value:,.{digits}f}"


def _column(board: Leaderboard, agents: list[str], name: str) -> tuple[str, list[str]]:
    """Its heading and its cells."""
    if name == LEAD:
        leads = ["" if a == board.reference else board.difference(a).text(signed=True) for a in agents]
        return f"{board.metrics[board.ranked_by].title} vs {board.reference}", leads
    metric = board.metrics[name]
    if not metric.sign:
        return metric.title, [_number(board.mean(agent, name), metric.digits) for agent in agents]
    winners = board.winners(name, agents)
    cells = [(Best if a in winners else str)(board.estimate(a, name).text(metric.digits)) for a in agents]
    return metric.title, cells


def _method(board: Leaderboard, worlds: set[frozenset[int]]) -> str:
    first = board.rows.iloc[0]
    budget = f"a budget of {first['steps']:,} training steps, {first['protocol']} protocol."
    most = max(map(len, worlds))
    method = f"{most} worlds, with 95% Student-t intervals; {budget}"
    if len(worlds) > 1:
        advice = "The agents did not all play the same worlds: compare them by the paired difference."
        return f"Means over up to {method} {advice}"
    return f"Means over {method}" if most > 1 else f"One world, so no intervals; {budget}"


def _simulated(board: Leaderboard, agents: list[str]) -> str:
    if board.is_synthetic:
        return "The log is synthetic, so every answer is simulated."
    shares = [share for agent in agents if not math.isnan(share := board.mean(agent, "real_share"))]
    if not shares:
        return "The share of answers that were simulated was not recorded."
    if min(shares) == 1:
        return "Every answer is a real person's."
    ends = dict.fromkeys(f"{1 - share:.0%}" for share in (max(shares), min(shares)))
    return f"Of each agent's answers, {' to '.join(ends)} were simulated; real people gave the rest."


def _cautions(board: Leaderboard, agents: list[str]) -> list[str]:
    rows = board.rows
    missed = [agent for agent in agents if agent in board.marked("missed_bound")]
    notes = {
        "This table is for choosing settings, and is no result: its users are validation users, on whom "
        "rules were tuned and checkpoints chosen.": board.is_dev,
        f"Ranked by precision under a bound of {board.bound} on cost. Agents whose mean cost "
        "is higher are listed after the others.": board.bound is not None,
        f"In at least one world, these could not keep the bound on validation users: {', '.join(missed)}.": (
            missed
        ),
        f"Fairness is judged by {board.fairness} here, and lower is fairer.": (
            board.bound is None and board.metrics[board.fairness].sign < 0
        ),
        "There are more groups than an episode has steps, and the reward sees one episode at a time. "
        "To reward exposure across users, use a task whose episode has many visits.": (
            not rows["reaches_every_group"].iloc[0]
        ),
        f"Up to {rows['users_left_out'].max():,} of a world's users are left out, for having too few liked "
        "visible items or items on offer.": rows["users_left_out"].any(),
        "An agent that reads hidden data is a reference, and is not ranked.": (
            board.hidden_readers.intersection(agents)
        ),
        f"{PUBLISHED_MARK} Published with fairrec-gym, for the same worlds, settings and budget.": (
            board.published.intersection(agents)
        ),
        "An offline agent learned from a logged data set alone, and its steps are that set's.": (
            board.offline.intersection(agents)
        ),
        "The log holds purchases alone, so the level of precision follows from the assumed like_rate.": (
            board.has("keywords") and '"like_rate": ' in rows["keywords"].iloc[0]
        ),
        "The vectors are the user's own, and may have been fitted on hidden ratings.": (
            rows["own_vectors"].any()
        ),
        f"A world has as few as {rows['test_users'].min()} test users, too few to rank agents by.": (
            rows["test_users"].min() < FEW_TEST_USERS
        ),
    }
    return [note for note, applies in notes.items() if applies]
