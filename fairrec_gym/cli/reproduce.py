"""`fairrec reproduce a2fair` and `ile`"""

from pathlib import Path
from typing import Annotated

import typer

from fairrec_gym.cli.bench import Out, RayAddress, Seeds, Workers, finish, listed, print_tables
from fairrec_gym.cli.options import AsJson, Device, Steps, parse_keywords, print_json
from fairrec_gym.cli.rank import Epochs, ReadKeywords
from fairrec_gym.errors import InputError


def reproduce_a2fair(
    out: Out = Path("runs/a2fair"),
    datasets: Annotated[
        str, typer.Option(metavar="A,B", help="The paper has ml-100k, ml-1m and yahoo-r3.")
    ] = "ml-100k,ml-1m",
    agents: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Only these rows, such as drr,a2fair-no-user.")
    ] = None,
    seeds: Seeds = 6,
    steps: Steps = 150_000,
    workers: Workers = None,
    device: Device = "auto",
    ray: RayAddress = None,
    as_json: AsJson = False,
) -> None:
    """Tables 1 to 4 of the A2Fair paper, and an ablation that it lacks."""
    from fairrec_gym.papers.a2fair import ENTRANTS, TABLES, reproduce

    done = reproduce(
        listed([datasets]),
        listed(agents) if agents else list(ENTRANTS),
        out=out,
        seeds=seeds,
        steps=steps,
        workers=workers,
        device=device,
        ray=ray,
    )
    if as_json:
        rows = {"runs": done.results.to_dict("records"), "fits": done.fits.to_dict("records")}
        print_json({"tables": [vars(table) for table in done.tables], **rows, "failures": done.failures})
    else:
        print_tables(done.tables)
    finish(done.failures, f"Tables: {out / TABLES}", as_json)


def reproduce_ile(
    out: Out = Path("runs/ile"),
    goodreads: Annotated[Path | None, typer.Option(help="The Goodreads log.")] = None,
    google_reviews: Annotated[Path | None, typer.Option(help="The Google Reviews log.")] = None,
    ml_1m: Annotated[bool, typer.Option(help="Include MovieLens-1M.")] = True,
    seeds: Annotated[int, typer.Option(help="How many splits the table averages.")] = 3,
    sweep: Annotated[bool, typer.Option(help="Vary each lambda on the first split, for the figure.")] = True,
    epochs: Epochs = None,
    keywords: ReadKeywords = None,
    as_json: AsJson = False,
) -> None:
    """Table 2 and the three figures of the Item Loss Equalization paper."""
    from fairrec_gym.papers.ile import reproduce
    from fairrec_gym.papers.ile_report import ile_tables, summarise
    from fairrec_gym.ranking.settings import Hyperparameters

    given = {"goodreads": goodreads, "google-reviews": google_reviews}
    files = {name: path for name, path in given.items() if path}
    if not files and not ml_1m:
        raise InputError("With --no-ml-1m, give --goodreads or --google-reviews.")
    if keywords and not files:
        raise InputError("--set is for reading a file. Give --goodreads or --google-reviews.")
    sources: dict[str, str | Path] = {"ml-1m": "ml-1m", **files} if ml_1m else {**files}
    results = reproduce(sources, out, seeds, sweep, Hyperparameters(epochs=epochs), parse_keywords(keywords))
    if as_json:
        print_json(summarise(results).to_dict("records"))
        return
    print_tables(ile_tables(results))
    typer.echo(f"The tables, every run's results and the figures are in {out}.")
