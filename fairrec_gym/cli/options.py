"""Options and output that the commands share."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fairrec_gym.errors import InputError
from fairrec_gym.experiments.report.tables import Best, one_line

if TYPE_CHECKING:
    from fairrec_gym.gaps import Gap

Keywords = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A keyword of gym.make, such as horizon=10. Repeatable."),
]
Env = Annotated[str, typer.Option("--env", metavar="ID", help="An environment, such as FairRec-ML1M-v0.")]
Steps = Annotated[int, typer.Option(help="An agent's budget of training steps.")]
Budget = Annotated[
    int | None, typer.Option(help="Training steps. By default the task's own: 150,000 on most.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the results alone, as JSON.")]
Device = Annotated[str, typer.Option(help="Where torch runs: auto, cpu or cuda.")]

_WORDS = {"true": True, "false": False, "none": None}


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
    print(json.dumps(_finite(results), indent=2))


def _finite(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    """Cells are printed as plain text, whatever markup or control characters they hold."""
    # A pipe has no width, and folding at 80 columns would break its lines.
    console = Console(width=None if Console().is_terminal else 240)

    def text(cell: object) -> Text:
        plain = one_line(f"{cell:.4f}" if isinstance(cell, float) else str(cell))
        if isinstance(cell, Best):  # Where there is no bold type, it is marked as in Markdown.
            return Text(plain, "bold") if console.color_system else Text(f"**{plain}**")
        return Text(plain)

    table = Table(title=title and Text(one_line(title)), title_justify="left")
    for name in header:
        table.add_column(Text(one_line(name)), overflow="fold")
    for row in rows:
        table.add_row(*map(text, row))
    console.print(table)


def print_gap(metric: str, gap: "Gap") -> None:
    margin = "" if math.isnan(gap.margin) else f" ± {gap.margin:.4f} (95% interval over users)"
    typer.echo(one_line(f"The widest gap in {metric}, {gap.highest} vs {gap.lowest}: {gap.mean:.4f}{margin}"))
