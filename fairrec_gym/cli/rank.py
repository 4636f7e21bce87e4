"""`fairrec rank`"""

from pathlib import Path
from typing import Annotated

import typer

from fairrec_gym.cli.options import AsJson, parse_keywords, print_gap, print_json, print_table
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
