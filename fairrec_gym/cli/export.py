"""`fairrec export`, and `fairrec recommend` for a folder that it wrote"""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from fairrec_gym.cli.options import Keywords, env_keywords
from fairrec_gym.errors import InputError


def export(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
    rated: Annotated[
        str, typer.Option(help="Serve from the whole log, or from the visible ratings, as `evaluate` does.")
    ] = "log",
    unfinished: Annotated[
        bool, typer.Option("--unfinished", help="Accept a run that was stopped early.")
    ] = False,
    compare: Annotated[
        bool, typer.Option(help="Test an agent that cannot be refitted beside quota, by training it again.")
    ] = True,
    keywords: Keywords = None,
) -> None:
    """Write what is needed to serve a run to real users, with no simulator."""
    from fairrec_gym.serving.export import export_run

    arguments: dict[str, Any] = {"rated": rated, "unfinished": unfinished, "compare": compare}
    export_run(run, out, **arguments | env_keywords(keywords))
    typer.echo(f"Saved in {out}. Open it with fairrec_gym.Recommender.")


def write_lists(
    served: str, ids: list[str], top: int, ledger: Path | None, out: Path | None, device: str
) -> None:
    from fairrec_gym.records import storage
    from fairrec_gym.serving.recommender import Recommender

    if out is not None and out.exists():
        raise InputError(f"{out} is already there. Choose a new file.")
    lists = Recommender(served, ledger, device).lists(ids, top)
    if out is None:
        storage.dump_rows(sys.stdout, lists.columns.tolist(), lists.itertuples(index=False))
    else:
        storage.write_csv(out, lists, for_spreadsheets=False)
