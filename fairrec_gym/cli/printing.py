"""Results as JSON or as tables in a terminal."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text
from typer import echo

from fairrec_gym.experiments.report.tables import Best, Table, one_line

if TYPE_CHECKING:
    from fairrec_gym.gaps import Gap


def print_json(results: object) -> None:
    """JSON has no infinity or NaN, so they are written as the text "inf" and as null."""
    not_finite = {"Infinity": "inf", "-Infinity": "-inf", "NaN": None}
    finite = json.loads(json.dumps(results, default=dict), parse_constant=not_finite.get)
    print(json.dumps(finite, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    """Cells are printed as plain text, whatever markup or control characters they hold."""
    # A pipe has no width, and folding at 80 columns would break its lines.
    console = Console(width=None if Console().is_terminal else 240)

    def text(cell: object) -> Text:
        plain = one_line(f"{cell:.4f}" if isinstance(cell, float) else str(cell))
        if isinstance(cell, Best):  # Where there is no bold type, it is marked as in Markdown.
            return Text(plain, "bold") if console.color_system else Text(f"**{plain}**")
        return Text(plain)

    table = RichTable(title=title and Text(one_line(title)), title_justify="left")
    for name in header:
        table.add_column(Text(one_line(name)), overflow="fold")
    for row in rows:
        table.add_row(*map(text, row))
    console.print(table)


def print_tables(tables: Sequence[Table]) -> None:
    for table in tables:
        print_table(table.header, table.rows, table.title)
        echo(" ".join(table.notes) + "\n")


def print_gap(metric: str, gap: "Gap") -> None:
    margin = "" if math.isnan(gap.margin) else f" ± {gap.margin:.4f} (95% interval over users)"
    echo(one_line(f"The widest gap in {metric}, {gap.highest} vs {gap.lowest}: {gap.mean:.4f}{margin}"))
