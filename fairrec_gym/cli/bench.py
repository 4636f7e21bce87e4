"""`fairrec bench` and `report`"""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

from fairrec_gym.cli.options import (
    AsJson,
    Budget,
    Device,
    Keywords,
    env_keywords,
    parse_keywords,
    parse_values,
    print_json,
    print_table,
)
from fairrec_gym.errors import InputError
from fairrec_gym.experiments.report.tables import Table, one_line

Out = Annotated[Path, typer.Option(metavar="DIR", help="For the results. Finished runs here are kept.")]
Seeds = Annotated[int, typer.Option(help="How many worlds. Run s has seed s and plays world s.")]
Workers = Annotated[int | None, typer.Option(help="How many runs go at once; one for each core by default.")]
RayAddress = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Send the runs to this Ray cluster.")]
Metrics = Annotated[
    str, typer.Option(metavar="A,B", help="The columns of leaderboard.md and .tex, such as return,lead,gini.")
]
LatexColumns = Annotated[int, typer.Option(help="Whether leaderboard.tex spans 1 or 2 columns of a page.")]
Against = Annotated[str, typer.Option(metavar="LABEL", help="The row that differences are paired with.")]


def bench(
    env: Annotated[list[str], typer.Option(metavar="ID[,ID]", help="An environment. Repeatable.")],
    out: Out,
    agents: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B",
            help="Names, module:Class, LABEL=either, or all. By default our main agents; quota always.",
        ),
    ] = None,
    seeds: Seeds = 6,
    steps: Budget = None,
    keywords: Keywords = None,
    option: Annotated[
        list[str] | None, typer.Option(metavar="AGENT.KEY=VALUE", help="An option of one agent. Repeatable.")
    ] = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[AGENT.]KEY=A,B", help="A row for each value of an option or keyword. Repeatable."
        ),
    ] = None,
    fairness_weights: Annotated[
        str, typer.Option(metavar="W,W", help="Short for --vary fairness_weight=none,W,W.")
    ] = "",
    published: Annotated[
        bool, typer.Option("--published", help="Take our agents' rows from the package, where they match.")
    ] = False,
    keep_weights: Annotated[
        bool, typer.Option("--keep-weights", help="Keep each run as a run folder, under weights/.")
    ] = False,
    metrics: Metrics = "",
    latex_columns: LatexColumns = 2,
    against: Against = "quota",
    workers: Workers = None,
    device: Device = "auto",
    ray: RayAddress = None,
    as_json: AsJson = False,
) -> None:
    """Train and evaluate agents over several worlds, and write tables and a report."""
    from fairrec_gym.experiments.bench import bench as run
    from fairrec_gym.experiments.report.leaderboard import leaderboards, main_leaderboards
    from fairrec_gym.experiments.report.leaderboard_tables import (
        effort_table,
        leaderboard_table,
        main_columns,
    )

    settings = env_keywords(keywords)
    done = run(
        listed(env),
        listed(agents) if agents else None,
        out=out,
        seeds=seeds,
        steps=steps,
        options=_by_agent(option or []),
        fairness_weights=parse_values(fairness_weights),
        vary=_varied(vary or []),
        published=published,
        keep_weights=keep_weights,
        metrics=listed([metrics]),
        latex_columns=latex_columns,
        against=against,
        workers=workers,
        device=device,
        ray=ray,
        fresh_imports=True,  # No script has run, so the files say all.
        **settings,
    )
    boards = leaderboards(done.results, against)
    if as_json:
        lines = [line for board in boards for line in board.summary()]
        runs = done.results.to_dict("records")
        print_json(
            {"leaderboard": lines, "runs": runs, "failures": done.failures, "report": str(done.report)}
        )
    else:
        for board in main_leaderboards(boards, done.settings):
            print_tables([leaderboard_table(board, main_columns(board)), effort_table(board)])
    finish(done.failures, f"Report: {done.report}", as_json)


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `fairrec bench` wrote.")],
    metrics: Metrics = "",
    latex_columns: LatexColumns = 2,
    against: Against = "quota",
) -> None:
    """Write the tables, figures and report again from a folder's runs. It trains nothing."""
    from fairrec_gym.experiments.bench import report as write

    done = write(folder, metrics=listed([metrics]), latex_columns=latex_columns, against=against)
    typer.echo(f"Report: {done.report}")


def listed(values: Sequence[str]) -> list[str]:
    return [part.strip() for value in values for part in value.split(",") if part.strip()]


def print_tables(tables: Sequence[Table]) -> None:
    for table in tables:
        print_table(table.header, table.rows, table.title)
        typer.echo(" ".join(table.notes) + "\n")


def finish(failures: Mapping[str, str], last_line: str, as_json: bool) -> None:
    for name, reason in failures.items():
        typer.echo(one_line(f"error: {name} failed. {reason}"), err=True)
    typer.echo(last_line, err=as_json)
    if failures:
        sys.exit(1)


def _by_agent(pairs: Sequence[str]) -> dict[str, dict[str, object]]:
    by_agent: dict[str, list[str]] = {}
    for pair in pairs:
        target, equals, value = pair.partition("=")
        agent, _, key = target.rpartition(".")
        if not (agent and key and equals):
            raise InputError(f"Expected --option AGENT.KEY=VALUE, not {pair!r}.")
        by_agent.setdefault(agent, []).append(f"{key}={value}")
    return {agent: parse_keywords(own) for agent, own in by_agent.items()}


def _varied(pairs: Sequence[str]) -> dict[str, list[object]]:
    varied: dict[str, list[object]] = {}
    for pair in pairs:
        target, equals, text = pair.partition("=")
        agent, dot, key = target.strip().rpartition(".")
        if not (key and equals):
            raise InputError(f"Expected --vary KEY=A,B or --vary AGENT.KEY=A,B, not {pair!r}.")
        varied.setdefault(agent + dot + key.replace("-", "_"), []).extend(parse_values(text))
    return varied
