"""Writes the measured tables of README.md and docs/ from the per-run rows in benchmarks/results/.

    python benchmarks/tables.py           rewrites the tables, and draws docs/images/leaderboard.png
    python benchmarks/tables.py --check   changes nothing, and fails if any of them is stale
    python benchmarks/tables.py --import runs/leaderboard runs/real
        first takes the rows of these folders of `fairrec bench` into the files of the same names, here
        leaderboard.csv and real.csv. Other agents' rows stay, if they are of the same worlds and budget.

A table stands between the lines `<!-- table NAME -->` and `<!-- end -->`. NAME is one of:

    leaderboard FILE ENV [agents=a,b,c] [metrics=return,precision] [setting=bound=0.1] [against=a]
        One environment's rows of FILE.csv, which is a copy of bench's results.csv. By default it shows the
        main agents and metrics. agents=all shows every row.
    a2fair N [envs=ID,ID]
        The paper's Table N (1 to 4), or the paired ablations (5), from a2fair.csv and a2fair-fit.csv.
    margins FILE,FILE AGENT rivals=a,b
        In each environment, the agent's paired gain in return over the best of the rivals.
    abilities
        For each task, what feedback, updating within a visit and planning gain, and the room under `ceiling`.
    bounded FILE ENV
        Each agent's precision and cost under each bound of a sweep with --vary bound.
    encoders ENV agents=a,b
        The agents under each encoder: PMF's rows of tasks.csv, and encoder-NAME.csv for the others.
    reranking ENV
        What an ILE encoder and what re-ranking pay for fairness, from slate-bpr.csv and slate-ile.csv.
    offline scores|errors
        The offline learners beside the policy that made their data, or the off-policy estimators' errors.
    audit FILE N
        Table N (1 to 5) of FILE.json, which benchmarks/audits.py wrote.
    audit FILE,FILE transfer
        The agents' order, the error in precision and item-ranker's lead, in a row for each file and skew.

Markers with any other first word belong to other scripts, and are left alone.
"""

import argparse
import hashlib
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from fairrec_gym.audit.report import audit_tables
from fairrec_gym.audit.transfer import both_sides, by_skew, order_agreement, precision_errors
from fairrec_gym.audit.world import AUDIT_FILES
from fairrec_gym.envs.config import task_of
from fairrec_gym.errors import InputError, check_choice
from fairrec_gym.experiments.entrants import ALL
from fairrec_gym.experiments.report.drawing import label, plain_look, style
from fairrec_gym.experiments.report.leaderboard import REFERENCE, Estimate, Leaderboard, leaderboards
from fairrec_gym.experiments.report.leaderboard_tables import LEAD, leaderboard_table, main_columns
from fairrec_gym.experiments.report.plots import draw_front
from fairrec_gym.experiments.report.rows import RUN
from fairrec_gym.experiments.report.tables import Table
from fairrec_gym.harness import registry
from fairrec_gym.harness.metrics import METRICS
from fairrec_gym.offline.estimate import FEWEST_EPISODES, MODEL_ONLY
from fairrec_gym.papers.a2fair_tables import a2fair_tables
from fairrec_gym.records.storage import write_csv

PICTURE = Path("docs/images/leaderboard.png")
PICTURED = ("leaderboard", "FairRec-ML1M-v0")
_KINDS = "leaderboard|abilities|bounded|a2fair|audit|margins|offline|encoders|reranking"
_OPENING = rf"^<!-- table ((?:{_KINDS})\b.*?) -->$"
_BLOCK = re.compile(rf"{_OPENING}\n(?:(?!<!-- table ).*\n)*?<!-- end -->$", re.MULTILINE)
# How the notes begin that hold for every table, and stand once, in docs/results/leaderboards.md.
_SAID_ONCE = (
    "Means over 6 worlds, with 95% Student-t intervals; a budget of 150,000 training steps",
    *("Of each agent's answers", "Every answer is", "The share of answers", "Fairness is judged"),
    *("Up to ", "An agent that reads", "UFG is", "Ranked by precision", "These runs did not", "Bold marks"),
)
# Each task's rows, the rule whose predictor is taken apart, and the agent whose planning is turned off.
_ABLATED = {
    "Plain": ("leaderboard", "FairRec-ML1M-v0", "planner", "planner"),
    "Popularity": ("tasks", "FairRec-ML1M-Popularity-v1", "planner", "planner"),
    "Platform": ("tasks", "FairRec-ML1M-Platform-v0", "frank-wolfe", "item-ranker"),
    "Engagement": ("tasks", "FairRec-ML1M-Engagement-v0", "mmr", "item-ranker"),
    "Slate": ("slate", "FairRec-ML1M-Slate-v0", "frank-wolfe", "item-ranker"),
    "Popularity, on KuaiRec": ("real", "FairRec-KuaiRec-Popularity-v1", "planner", "planner"),
}


def read_rows(root: Path, name: str) -> pd.DataFrame:
    path = root / "benchmarks/results" / f"{name.removesuffix('.csv')}.csv"
    if not path.is_file():
        raise InputError(f"{path} is missing.")
    rows = _read_csv(path)
    if rows.duplicated([name for name in RUN if name in rows]).any():
        raise InputError(f"{path} holds a run twice.")
    for setting, within in {
        "steps": ["env"],
        "protocol": ["env", "setting"],
        "world": ["env", "setting", "seed"],
    }.items():
        if setting in rows and rows.groupby(within)[setting].nunique().max() > 1:
            raise InputError(f"{path} mixes runs that differ in {setting}.")
    return rows


def _read_csv(path: Path) -> pd.DataFrame:
    rows = pd.read_csv(path, dtype=dict.fromkeys(("world", "version", "setting"), str))
    return rows.assign(setting=rows["setting"].fillna("") if "setting" in rows else "")


def import_rows(root: Path, folder: Path) -> str:
    """Says what became of the rows that were there."""
    if not (folder / "results.csv").is_file():
        raise InputError(f"{folder} is not a folder that `fairrec bench` wrote.")
    new = _read_csv(folder / "results.csv").query("not published")
    path = root / "benchmarks/results" / f"{folder.resolve().name}.csv"
    old = _read_csv(path) if path.exists() else new.head(0)

    def among_new(columns: list[str]) -> pd.Series:
        return pd.Series(old.set_index(columns).index.isin(new.set_index(columns).index), old.index)

    is_replaced = among_new(["env", "setting", "agent"])
    is_outdated = among_new(["env", "seed"]) & ~among_new(["env", "seed", "world", "steps"]) & ~is_replaced
    kept = old[~is_replaced & ~is_outdated]
    rows = pd.concat([new, kept]).sort_values(["env", "setting", "agent", "seed"])
    write_csv(path, rows)
    lines = [f"{path.name}: took {len(new)} rows."]
    for verb, own in (("Kept the older rows", kept), ("Dropped the rows in other worlds", old[is_outdated])):
        lines += [f"  {verb} of {env}: {', '.join(a['agent'].unique())}" for env, a in own.groupby("env")]
    return "\n".join(lines)


def main_agents(board: Leaderboard) -> list[str]:
    """Without ablations, and without those of our agents that `bench` leaves out by default."""
    task = task_of(board.env)
    variants = board.rows.dropna(subset="variant_of")["agent"] if "variant_of" in board.rows else []
    left_out = (set(registry.online_agents(task)) - set(registry.main_agents(task))) | set(variants)
    return [agent for agent in board.agents if agent not in left_out]


def page_table(board: Leaderboard, agents: list[str] | None, metrics: list[str]) -> Table:
    if agents is None:
        agents = main_agents(board)
    elif agents == [ALL]:
        agents = board.agents
    for agent in agents:
        check_choice("agent", agent, board.agents)
    for metric in metrics:
        check_choice("metric", metric, board.metrics)
    if board.ranked_by in metrics:
        metrics.insert(metrics.index(board.ranked_by) + 1, LEAD)
    columns = [*metrics, "real_share"] if metrics else main_columns(board)
    if board.has("real_share") and board.rows["real_share"].eq(1).all():  # The page says so.
        columns.remove("real_share")
    table = leaderboard_table(board, columns, agents)
    return replace(table, notes=[note for note in table.notes if not note.startswith(_SAID_ONCE)])


def find_board(root: Path, file: str, env: str, setting: str = "") -> Leaderboard:
    for board in leaderboards(read_rows(root, file)):
        if board.place == (env, setting):
            return board
    raise InputError(f"{file} has no rows of {env}{f' under {setting}' if setting else ''}.")


def margins(boards: list[Leaderboard], agent: str, rivals: list[str]) -> Table:
    rows = []
    for board in boards:
        rival = next(name for name in board.agents if name in rivals)
        ours, theirs = (board.values(name, "return") for name in (agent, rival))
        # A share of a negative return means nothing.
        share = Estimate.of(100 * (ours / theirs - 1)).text(1, True, "%") if (theirs > 0).all() else "n/a"
        gains = Estimate.of(ours - theirs).text(2, True), share
        protocol = board.rows["protocol"].iloc[0]
        place = board.env if protocol == "strict" else f"{board.env}, {protocol}"
        rows.append(
            [place, "real" if board.mean(agent, "real_share") == 1 else "mostly simulated", rival, *gains]
        )
    header = ["Environment", "Answers", "Best rival", "Gain in return", "As a share"]
    return Table("Margins", header, sorted(rows, key=lambda row: row[1]), labels=3)


def abilities(root: Path) -> Table:
    rows = []
    for task, (file, env, rule, planner) in _ABLATED.items():
        board = find_board(root, file, env)
        best = next(agent for agent in board.rivals if agent in registry.main_agents())
        pairs = [
            (rule, f"{rule} (predictor=fitted)"),
            (rule, f"{rule} (predictor=frozen)"),
            (planner, f"{planner} (lookahead=false)"),
            ("ceiling", best),
        ]
        gains = [
            board.difference(better, "return", worse).text(2, True) if better in board.agents else "not known"
            for better, worse in pairs
        ]
        rows.append([task, f"{board.mean(best, 'return'):.2f}", *gains])
    board = find_board(root, "floors", "FairRec-Jester-Floors-v0")
    planning = board.difference("generalist", "return", "generalist (gamma=0)").text(2, True)
    best = f"{board.mean(board.rivals[0], 'return'):.2f}"
    rows.append(["Floors, on Jester", best, "not known", "not known", planning, "not known"])
    header = ["Task", "Best return", "Feedback", "Updating in a visit", "Planning", "Room under the ceiling"]
    return Table("What each task tests", header, rows)


def bounded(boards: list[Leaderboard]) -> Table:
    boards = sorted(boards, key=lambda board: board.bound)

    def cell(board: Leaderboard, agent: str) -> str:
        mark = " †" if agent in board.marked("missed_bound") else ""
        return f"{board.estimate(agent, 'precision').text()} at {board.mean(agent, 'cost'):.3f}{mark}"

    rows = [[agent, *(cell(board, agent) for board in boards)] for agent in boards[0].agents]
    return Table("Under a bound", ["Agent", *(f"Bound {board.bound}" for board in boards)], rows)


def encoders(boards: dict[str, Leaderboard], agents: list[str]) -> Table:
    shown, rows = ("return", "precision", "propfair", "disparity", "coverage"), []
    for agent in agents:
        values = {
            name: [board.values(agent, metric) for metric in shown]
            for name, board in boards.items()
            if agent in board.agents
        }
        rows += [
            [agent, name, *(Estimate.of(column).text() for column in columns)]
            for name, columns in values.items()
        ]
        pairs = zip(values["ile"], values["bpr"], strict=True)
        rows.append([agent, "ile minus bpr", *(Estimate.of(a - b).text(signed=True) for a, b in pairs)])
    return Table("Encoders", ["Agent", "Encoder", *(METRICS[name].title for name in shown)], rows, labels=2)


def reranking(root: Path, env: str) -> Table:
    shown, rows = ("precision", "disparity", "worst_off", "ee"), []
    ways = {"mf": ("mf", "")} | {f"price, weight {w}": ("price", f"fairness_weight={w}") for w in (0, 0.2)}
    for name, (agent, setting) in (ways | {"price, eta": ("price", ""), "quota": ("quota", "")}).items():
        for encoder in ("bpr", "ile"):
            board = find_board(root, f"slate-{encoder}", env, setting)
            rows.append([name, encoder, *(board.estimate(agent, metric).text() for metric in shown)])
    header = ["Agent", "Encoder", *(METRICS[name].title for name in shown)]
    return Table("Re-ranking", header, rows, labels=2)


def offline_scores(rows: pd.DataFrame) -> Table:
    by_policy, cells = {name: own.set_index("seed") for name, own in rows.groupby("policy")}, []
    for name, own in sorted(by_policy.items(), key=lambda pair: -pair[1]["return"].mean()):
        gain = Estimate.of(own["return"] - by_policy["exploring"]["return"]).text(signed=True)
        means = [Estimate.of(own[metric]).text() for metric in ("return", "precision", "propfair")]
        cells.append([name, means[0], "" if name == "exploring" else gain, *means[1:]])
    return Table("Offline", ["Policy", "Return", "Return vs exploring", "Precision", "PropFair"], cells)


def estimator_errors(rows: pd.DataFrame) -> Table:
    is_given = (rows["effective_episodes"] >= FEWEST_EPISODES) | (rows["estimator"] == MODEL_ONLY)
    rows = rows.assign(error=(rows["estimate"] - rows["true_return"]).where(is_given))
    targets = rows.groupby(["policy", "epsilon"], sort=False)
    columns = {
        f"{policy}, epsilon {epsilon:g}": {
            name: f"{(errors**2).mean() ** 0.5:.3f} ({errors.mean():+.3f})"
            if errors.notna().any()
            else "not given"
            for name, errors in own.groupby("estimator", sort=False)["error"]
        }
        | {
            "The true return": f"{own['true_return'].mean():.3f}",
            "Effective episodes": f"{own['effective_episodes'].mean():,.1f}",
        }
        for (policy, epsilon), own in targets
    }
    return Table("Errors", ["Estimator", *columns], list(pd.DataFrame(columns).itertuples()))


def transfer_by_skew(paths: list[Path]) -> Table:
    cells = []
    for audit in map(AUDIT_FILES.read, paths):
        for skew, rows in by_skew(audit.transfer):
            returns = both_sides(rows, "return")
            lead = returns.loc["item-ranker"] - returns.loc[REFERENCE]
            answers = "logged" if skew is None else f"skew {skew:g}"
            figures = f"{order_agreement(rows):.2f}", f"{precision_errors(rows).mean():+z.3f}"
            cells.append([f"{audit.env.split('-')[1]}, {answers}", *figures, *map("{:+z.2f}".format, lead)])
    header = ["Real answers", "Kendall's tau", "Error in precision", "Simulated lead", "Real lead"]
    return Table("Transfer", header, cells)


def named_table(root: Path, name: str) -> Table:
    lists = {key: value.split(",") for key, value in re.findall(r"(\w+)=(\S+)", name)}
    match [word for word in name.split() if "=" not in word]:
        case ["leaderboard", file, env] if lists.keys() <= {"agents", "metrics", "setting", "against"}:
            board = find_board(root, file, env, lists.get("setting", [""])[0])
            board = Leaderboard(board.rows, lists.get("against", [REFERENCE])[0])
            return page_table(board, lists.get("agents"), lists.get("metrics", []))
        case ["a2fair", "1" | "2" | "3" | "4" | "5" as number] if lists.keys() <= {"envs"}:
            runs, fits = (read_rows(root, file) for file in ("a2fair", "a2fair-fit"))
            if "envs" in lists:
                runs, fits = (rows[rows["env"].isin(lists["envs"])] for rows in (runs, fits))
            if (table := a2fair_tables(runs, fits)[number]).rows:
                return table
            raise InputError(f"There are no rows for the table {name!r}.")
        case ["margins", files, agent]:
            boards = [board for file in files.split(",") for board in leaderboards(read_rows(root, file))]
            return margins(
                [board for board in boards if agent in board.agents and not board.setting],
                agent,
                lists["rivals"],
            )
        case ["abilities"]:
            return abilities(root)
        case ["bounded", file, env]:
            return bounded([board for board in leaderboards(read_rows(root, file)) if board.env == env])
        case ["encoders", env]:
            sources = {"pmf": "tasks"} | {name: f"encoder-{name}" for name in ("als", "bpr", "ile")}
            return encoders(
                {name: find_board(root, file, env) for name, file in sources.items()}, lists["agents"]
            )
        case ["reranking", env]:
            return reranking(root, env)
        case ["offline", "scores"]:
            return offline_scores(pd.read_csv(root / "benchmarks/results/offline.csv"))
        case ["offline", "errors"]:
            return estimator_errors(pd.read_csv(root / "benchmarks/results/off-policy.csv"))
        case ["audit", files, "transfer"]:
            paths = [root / "benchmarks/results" / f"{file}.json" for file in files.split(",")]
            return transfer_by_skew(paths)
        case ["audit", file, "1" | "2" | "3" | "4" | "5" as number]:
            return audit_tables(AUDIT_FILES.read(root / "benchmarks/results" / f"{file}.json"))[
                int(number) - 1
            ]
    raise InputError(f"{name!r} names no table. See the top of benchmarks/tables.py.")


def filled(root: Path, page: Path) -> str:
    def block(found: re.Match[str]) -> str:
        return f"<!-- table {found[1]} -->\n\n{named_table(root, found[1]).markdown()}\n<!-- end -->"

    text, count = _BLOCK.subn(block, page.read_text(encoding="utf-8"))
    if count != len(re.findall(_OPENING, text, re.MULTILINE)):
        raise InputError(f"{page} has a table without its <!-- end -->.")
    return text


def refresh(root: Path, check: bool) -> list[Path]:
    """The files that were stale. Unless `check` is set, they no longer are."""
    texts = {page: filled(root, page) for page in (root / "README.md", *sorted(root.glob("docs/**/*.md")))}
    stale = [page for page, text in texts.items() if text != page.read_text(encoding="utf-8")]
    for page in () if check else stale:
        page.write_text(texts[page], encoding="utf-8")
    if any(PICTURE.name in text for text in texts.values()) and _refresh_picture(root, check):
        stale.append(root / PICTURE)
    return stale


def headline(board):
    """The ranking, beside precision against fairness. Its names serve as the legend."""
    figure = Figure((11, max(4.2, 0.25 * len(board.agents) + 1)))
    ranking, plane = figure.subplots(1, 2)
    for place, agent in enumerate(board.agents):
        lead, look = board.difference(agent), style(board, agent, linestyle="")
        ranking.errorbar(lead.mean, place, xerr=np.nan_to_num(lead.margin), **look)
    ranking.axvline(0, color="black", linewidth=0.6)
    ranking.set_yticks(range(len(board.agents)), [label(board.name(agent)) for agent in board.agents])
    ranking.invert_yaxis()
    ranking.set(
        title=board.title,
        xlabel=f"{METRICS[board.ranked_by].title} minus {board.reference}'s, with paired 95% intervals",
    )
    draw_front(plane, board, board.agents, "The Pareto front is in yellow")
    return figure


def _refresh_picture(root: Path, check: bool) -> bool:
    """Pixels vary with matplotlib's version, so the picture carries a digest of the figures that it shows."""
    board, path = find_board(root, *PICTURED), root / PICTURE
    board = Leaderboard(board.rows[board.rows["agent"].isin(main_agents(board))])
    shown, drawn = hashlib.sha256(leaderboard_table(board).markdown().encode()).hexdigest(), None
    if path.exists():
        with Image.open(path) as image:
            drawn = image.info.get("Source")
    if not check:
        path.parent.mkdir(parents=True, exist_ok=True)
        with plain_look():
            headline(board).savefig(path, dpi=130, metadata={"Source": shown})
    return drawn != shown


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--import", dest="folders", nargs="+", type=Path, default=[], metavar="DIR")
    arguments = parser.parse_args()
    check = arguments.check
    root = Path(__file__).resolve().parents[1]
    try:
        for folder in arguments.folders:
            print(import_rows(root, folder))
        stale = ", ".join(str(path.relative_to(root)) for path in refresh(root, check))
    except InputError as error:
        sys.exit(f"error: {error}")
    if check and stale:
        sys.exit(f"Stale: {stale}. Run python benchmarks/tables.py.")
    print(f"Rewrote {stale}." if stale else "The tables are up to date.")


if __name__ == "__main__":
    main()
