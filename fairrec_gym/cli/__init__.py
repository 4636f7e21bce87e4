"""The `fairrec` command. Each module here turns arguments into one library call and prints its result."""

import io
import sys
import warnings

import typer

from fairrec_gym.cli.bench import bench, rank, report, reproduce_a2fair, reproduce_ile, suite
from fairrec_gym.cli.runs import collect, estimate, evaluate, export, recommend, train
from fairrec_gym.cli.worlds import audit, inspect
from fairrec_gym.errors import InputError

app = typer.Typer(
    help="Train, evaluate and compare fair recommenders on simulated users.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
reproduce = typer.Typer(help="A paper's tables and figures, beside ours.", no_args_is_help=True)
app.add_typer(reproduce, name="reproduce")
app.command()(suite)
for command in (train, evaluate, recommend, export, bench, report, collect, estimate, inspect, audit, rank):
    app.command()(command)
reproduce.command("a2fair")(reproduce_a2fair)
reproduce.command("ile")(reproduce_ile)


def main() -> None:
    warnings.formatwarning = lambda message, *_: f"warning: {message}\n"
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected on Windows it is in cp1252, which lacks λ and the letters of many titles.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
