"""Options and output that the commands share."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text
from typer import Option, echo

from fairrec_gym.errors import InputError
from fairrec_gym.experiments.report.tables import Best, Table, one_line

if TYPE_CHECKING:
    from fairrec_gym.gaps import Gap

Keywords = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A keyword of gym.make, such as horizon=10. Repeatable."),
]
Env = Annotated[str, Option("--env", metavar="ID", help="An environment, such as FairRec-ML1M-v0.")]
Budget = Annotated[int | None, Option(help="Training steps. By default the task's own: 150,000 on most.")]
AsJson = Annotated[bool, Option("--json", help="Print the results alone, as JSON.")]
Device = Annotated[str, Option(help="Where torch runs: auto, cpu or cuda.")]

_WORDS = {"true": True, "false": False, "none": None}


def listed(values: Sequence[str]) -> list[str]:
    return [part.strip() for value in values for part in value.split(",") if part.strip()]


def parse_keywords(pairs: Sequence[str] | None) -> dict[str, Any]:
    """`key=value` pairs. A value is JSON, true, false, none, numbers joined by commas, or else text."""
    keywords: dict[str, Any] = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not equals:
            raise InputError(f"Expected KEY=VALUE, not {pair!r}.")
        name = key.strip().replace("-", "_")
        if name in keywords:
            raise InputError(f"{name} is given twice. Keep one of its values.")
        keywords[name] = _parse_value(text)
    return keywords


def env_keywords(pairs: Sequence[str] | None) -> dict[str, Any]:
    """`--set` pairs for an environment. A file named 2024 is a file, and no pair reaches another option."""
    from fairrec_gym.envs.config import FIXED_BY_ID, RESERVED
    from fairrec_gym.world.settings import SOURCES

    keywords = parse_keywords(pairs)
    if others := sorted(keywords.keys() & {*RESERVED, *FIXED_BY_ID}):
        raise InputError(f"{others[0]!r} is not a keyword that --set can give. See the command's --help.")
    return keywords | {name: str(keywords[name]) for name in SOURCES if isinstance(keywords.get(name), int)}


def parse_values(text: str) -> list[Any]:
    """Values joined by commas. If all are JSON, they may be lists too."""
    try:
        return json.loads(f"[{text}]")
    except ValueError:
        return [_parse_value(part.strip()) for part in text.split(",") if part.strip()]


def _parse_value(text: str) -> object:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        values = json.loads(f"[{text}]")
    except ValueError:
        return text
    return values[0] if len(values) == 1 else values or text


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
