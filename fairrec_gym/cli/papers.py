"""`fairrec rank` and `reproduce`"""

from pathlib import Path
from typing import Annotated

import typer

from fairrec_gym.cli.bench import Out, RayAddress, Seeds, Workers, finish, listed, print_tables
from fairrec_gym.cli.options import AsJson, Device, Steps, parse_keywords, print_gap, print_json, print_table
from fairrec_gym.errors import InputError
from fairrec_gym.ranking.settings import Hyperparameters

ReadKeywords = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="How to read a file: columns, separator, encoding, skip_lines, unrated or skip_missing_ids. "
        "Repeatable.",
    ),
]
Epochs = Annotated[
    int | None, typer.Option(help="Train this many epochs, and not to the best nDCG on validation data.")
]


def rank(
    data: Annotated[str, typer.Option(metavar="NAME_OR_FILE", help="A data set, such as ml-1m, or a log.")],
    method: Annotated[
        str, typer.Option(help="bpr, ile-std, ile-ent, ile-mad, ips, cp, pufr, als or implicit-bpr.")
    ] = "ile-std",
    strength: Annotated[
        float | None,
        typer.Option("--lambda", help="The strength of the method's correction. 0 turns it off."),
    ] = None,
    candidates: Annotated[
        int | None, typer.Option(help="How many items cp re-ranks; 100 by default.")
    ] = None,
    groups: Annotated[
        Path | None, typer.Option(help="A file of item and group, for ILE to use in place of popularity.")
    ] = None,
    user_groups: Annotated[
        str | None, typer.Option(help="Also give nDCG by activity, gender, age, or a file of user and group.")
    ] = None,
    k: Annotated[int, typer.Option(help="The length of a list.")] = 10,
    seed: Annotated[int, typer.Option(help="Sets the split and the model's random draws.")] = 0,
    epochs: Epochs = None,
    factors: int = Hyperparameters.factors,
    learning_rate: float = Hyperparameters.learning_rate,
    batch_size: int = Hyperparameters.batch_size,
    l2: float = Hyperparameters.l2,
    lists: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each user's top k items that the log lacks.")
    ] = None,
    embeddings: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write users.csv and items.csv here.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace outputs that exist.")] = False,
    keywords: ReadKeywords = None,
    as_json: AsJson = False,
) -> None:
    """Fit a top-k recommender, and measure its accuracy and popularity bias on held-out interactions."""
    from fairrec_gym.data.read_options import CatalogueOptions
    from fairrec_gym.data.side_files import read_groups
    from fairrec_gym.data.user_groups import load_user_groups
    from fairrec_gym.gaps import widest_gap
    from fairrec_gym.ranking.comparison import Comparison
    from fairrec_gym.ranking.methods import Variant
    from fairrec_gym.ranking.sources import (
        check_outputs,
        load_interactions,
        source_files,
        write_lists,
        write_vectors,
    )

    hyperparameters = Hyperparameters(factors, learning_rate, batch_size, l2, epochs)
    variant = Variant.of(method, strength, candidates)
    reading = parse_keywords(keywords)
    names = CatalogueOptions(real_groups=reading.pop("real_groups", None))
    ratings = load_interactions(data, reading)
    comparison = Comparison(
        ratings, hyperparameters, seed=seed, k=k, groups=read_groups(groups, names) if groups else None
    )
    people = load_user_groups(user_groups, ratings, data) if user_groups else None
    lists, embeddings = (path and path.expanduser() for path in (lists, embeddings))
    vector_files = [embeddings / "users.csv", embeddings / "items.csv"] if embeddings else []
    inputs = source_files(data) + [Path(file).expanduser() for file in (groups, user_groups) if file]
    check_outputs(vector_files + ([lists] if lists else []), inputs, overwrite)

    ranking = comparison.evaluate(variant)
    if lists:
        write_lists(lists, ranking.model.lists(ratings, k), ratings)
    if embeddings:
        write_vectors(vector_files[0], "user", ratings.users, ranking.model.embeddings.users)
        write_vectors(vector_files[1], "item", ratings.items, ranking.model.embeddings.items)
    ndcgs = comparison.ndcg_by_user_group(ranking.lists, people) if people else {}
    by_group = [
        {"user_group": name, "users": len(own), "ndcg": float(own.mean())} for name, own in ndcgs.items()
    ]
    gap = widest_gap(ndcgs)
    if as_json:
        losses = {group: history[-1] for group, history in ranking.model.group_losses.items()}
        print_json(
            {**ranking.summary, "k": k, "seed": seed, "group_losses": losses}
            | ({"user_groups": by_group, "user_gaps": {"ndcg": gap and vars(gap)}} if people else {})
        )
    else:
        print_table(("result", "value"), ranking.summary.items())
        if by_group:
            print_table(list(by_group[0]), [list(row.values()) for row in by_group], "By user group")
        if gap:
            print_gap("ndcg", gap)
        typer.echo(
            f"{len(ratings.users):,} users, {len(ratings.items):,} items, {len(ratings):,} interactions"
        )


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
