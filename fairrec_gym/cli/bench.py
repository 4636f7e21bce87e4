"""The commands that compare agents or methods: `suite`, `bench`, `report`, `rank` and `reproduce`."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from fairrec_gym.cli import options as parsing
from fairrec_gym.cli.options import AsJson, Budget, Device, Keywords, call, listed
from fairrec_gym.cli.printing import print_gap, print_json, print_table, print_tables
from fairrec_gym.errors import InputError
from fairrec_gym.experiments.report.tables import one_line
from fairrec_gym.ranking.settings import Hyperparameters

Out = Annotated[Path, Option(metavar="DIR", help="For the results. Finished runs here are kept.")]
Seeds = Annotated[int, Option(help="How many worlds. Run s has seed s and plays world s.")]
Worlds = Annotated[int | None, Option(help="How many worlds: by default 6, or 3 with --dev.")]
Workers = Annotated[int | None, Option(help="How many runs go at once; one for each core by default.")]
RayAddress = Annotated[str | None, Option(metavar="ADDRESS", help="Send the runs to this Ray cluster.")]
Dev = Annotated[bool, Option("--dev", help="Play the validation users of worlds 100 to 102, to tune on.")]
Options = Annotated[list[str] | None, Option(metavar="AGENT.KEY=VALUE", help="One agent's. Repeatable.")]
Metrics = Annotated[
    str, Option(metavar="A,B", help="The columns of leaderboard.md and .tex, such as return,lead,gini.")
]
LatexColumns = Annotated[int, Option(help="Whether leaderboard.tex spans 1 or 2 columns of a page.")]
Against = Annotated[str, Option(metavar="LABEL", help="The row that differences are paired with.")]
_READ = "How to read a file: columns, separator, encoding, skip_lines, unrated or skip_missing_ids."
ReadKeywords = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help=f"{_READ} Repeatable.")]
Epochs = Annotated[
    int | None, Option(help="Train this many epochs, and not to the best nDCG on validation data.")
]
Weights = Annotated[str, Option(metavar="W,W", help="Short for --vary fairness_weight=none,W,W.")]
KeepWeights = Annotated[bool, Option("--keep-weights", help="Keep each run as a run folder, under weights/.")]
Method = Annotated[str, Option(help="bpr, ile-std, ile-ent, ile-mad, ips, cp, pufr, als or implicit-bpr.")]
Vectors = Annotated[Path | None, Option(metavar="DIR", help="Write users.csv and items.csv here.")]
DataSets = Annotated[str, Option(metavar="A,B", help="The paper has ml-100k, ml-1m and yahoo-r3.")]
Rows = Annotated[list[str] | None, Option(metavar="A,B", help="Only these rows, such as drr,a2fair-no-user.")]
_AGENTS = "Names, module:Class, LABEL=either, or all. By default our main agents; quota always."
Agents = Annotated[list[str] | None, Option(metavar="A,B", help=_AGENTS)]
_VARY = "A row for each value of an option or keyword. Repeatable."
Vary = Annotated[list[str] | None, Option(metavar="[AGENT.]KEY=A,B", help=_VARY)]
_STRENGTH = "The strength of the method's correction. 0 turns it off."
Strength = Annotated[float | None, Option("--lambda", help=_STRENGTH)]


def suite(
    entrants: Annotated[list[str], Argument(help="module:train, an SB3 module:Class, or our names.")],
    out: Out = Path("runs/suite"),
    option: Options = None,
    steps: Annotated[int, Option(help="The budget of each run.")] = 100_000,
    seeds: Worlds = None,
    dev: Dev = False,
    data: Annotated[str, Option(help="real, or synthetic for a trial that needs no download.")] = "real",
    workers: Workers = None,
    ray: RayAddress = None,
) -> None:
    """Score RL algorithms on eight environments, beside the published entrants."""
    from fairrec_gym.experiments.suite import suite as run

    done = call(run, locals(), entrants=listed(entrants), options=_by_agent(option), fresh_imports=True)
    print_tables(done.tables())
    _finish(done.failures, f"Report: {done.folder / 'report.html'}", False)


def bench(
    env: Annotated[list[str], Option(metavar="ID[,ID]", help="An environment. Repeatable.")],
    out: Out,
    agents: Agents = None,
    seeds: Worlds = None,
    steps: Budget = None,
    dev: Dev = False,
    keywords: Keywords = None,
    option: Options = None,
    vary: Vary = None,
    fairness_weights: Weights = "",
    published: Annotated[
        bool, Option("--published", help="Take our agents' rows from the package, where they match.")
    ] = False,
    keep_weights: KeepWeights = False,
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
    from fairrec_gym.experiments.report import leaderboard_tables as tables
    from fairrec_gym.experiments.report.leaderboard import leaderboards, main_leaderboards

    done = call(
        run,
        locals(),
        envs=listed(env),
        agents=listed(agents) if agents else None,
        options=_by_agent(option),
        fairness_weights=parsing.parse_values(fairness_weights),
        vary=_varied(vary),
        metrics=listed([metrics]),
        fresh_imports=True,  # No script has run, so the files say all.
        **parsing.env_keywords(keywords),
    )
    boards = leaderboards(done.results, against)
    if as_json:
        lines = [line for board in boards for line in board.summary()]
        rows = {"leaderboard": lines, "runs": done.results.to_dict("records")}
        print_json({**rows, "failures": done.failures, "report": str(done.report)})
    else:
        for board in main_leaderboards(boards, done.settings):
            ranked = tables.leaderboard_table(board, tables.main_columns(board))
            print_tables([ranked, tables.effort_table(board)])
    _finish(done.failures, f"Report: {done.report}", as_json)


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder that `fairrec bench` wrote.")],
    metrics: Metrics = "",
    latex_columns: LatexColumns = 2,
    against: Against = "quota",
) -> None:
    """Write the tables, figures and report again from a folder's runs. It trains nothing."""
    from fairrec_gym.experiments.bench import report as write

    done = write(folder, metrics=listed([metrics]), latex_columns=latex_columns, against=against)
    echo(f"Report: {done.report}")


def rank(
    data: Annotated[str, Option(metavar="NAME_OR_FILE", help="A data set, such as ml-1m, or a log.")],
    method: Method = "ile-std",
    strength: Strength = None,
    candidates: Annotated[int | None, Option(help="How many items cp re-ranks; 100 by default.")] = None,
    groups: Annotated[
        Path | None, Option(help="A file of item and group, for ILE to use in place of popularity.")
    ] = None,
    user_groups: Annotated[
        str | None, Option(help="Also give nDCG by activity, gender, age, or a file of user and group.")
    ] = None,
    k: Annotated[int, Option(help="The length of a list.")] = 10,
    seed: Annotated[int, Option(help="Sets the split and the model's random draws.")] = 0,
    epochs: Epochs = None,
    factors: int = Hyperparameters.factors,
    learning_rate: float = Hyperparameters.learning_rate,
    batch_size: int = Hyperparameters.batch_size,
    l2: float = Hyperparameters.l2,
    lists: Annotated[
        Path | None, Option(metavar="FILE", help="Write each user's top k items that the log lacks.")
    ] = None,
    embeddings: Vectors = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace outputs that exist.")] = False,
    keywords: ReadKeywords = None,
    as_json: AsJson = False,
) -> None:
    """Fit a top-k recommender, and measure its accuracy and popularity bias on held-out interactions."""
    from fairrec_gym.data.read_options import CatalogueOptions
    from fairrec_gym.data.side_files import read_groups
    from fairrec_gym.data.user_groups import load_user_groups
    from fairrec_gym.gaps import widest_gap
    from fairrec_gym.ranking import sources
    from fairrec_gym.ranking.comparison import Comparison
    from fairrec_gym.ranking.methods import Variant

    hyperparameters = Hyperparameters(factors, learning_rate, batch_size, l2, epochs)
    variant = Variant.of(method, strength, candidates)
    reading = parsing.parse_keywords(keywords)
    names = CatalogueOptions(real_groups=reading.pop("real_groups", None))
    log = sources.read_source(data, reading)
    ratings = log.ratings
    group_of = read_groups(groups, names) if groups else None
    comparison = Comparison(ratings, hyperparameters, seed=seed, k=k, groups=group_of)
    people = load_user_groups(user_groups, ratings, data) if user_groups else None
    lists, embeddings = (path and path.expanduser() for path in (lists, embeddings))
    vector_files = [embeddings / "users.csv", embeddings / "items.csv"] if embeddings else []
    inputs = sources.source_files(data) + [Path(file).expanduser() for file in (groups, user_groups) if file]
    sources.check_outputs(vector_files + ([lists] if lists else []), inputs, overwrite)

    ranking = comparison.evaluate(variant)
    if lists:
        sources.write_lists(lists, ranking.model.lists(log.with_returned(), k), ratings)
    if embeddings:
        sources.write_vectors(vector_files[0], "user", ratings.users, ranking.model.embeddings.users)
        sources.write_vectors(vector_files[1], "item", ratings.items, ranking.model.embeddings.items)
    ndcgs = comparison.ndcg_by_user_group(ranking.lists, people) if people else {}
    by_group = [{"user_group": name, "users": len(x), "ndcg": float(x.mean())} for name, x in ndcgs.items()]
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
        echo(f"{len(ratings.users):,} users, {len(ratings.items):,} items, {len(ratings):,} interactions")


def reproduce_a2fair(
    out: Out = Path("runs/a2fair"),
    datasets: DataSets = "ml-100k,ml-1m",
    agents: Rows = None,
    seeds: Seeds = 6,
    steps: Annotated[int, Option(help="An agent's budget of training steps.")] = 150_000,
    workers: Workers = None,
    device: Device = "auto",
    ray: RayAddress = None,
    as_json: AsJson = False,
) -> None:
    """Tables 1 to 4 of the A2Fair paper, and an ablation that it lacks."""
    from fairrec_gym.papers.a2fair import ENTRANTS, TABLES, reproduce

    done = call(reproduce, locals(), datasets=listed([datasets]), agents=listed(agents or list(ENTRANTS)))
    if as_json:
        rows = {"runs": done.results.to_dict("records"), "fits": done.fits.to_dict("records")}
        print_json({"tables": [vars(table) for table in done.tables], **rows, "failures": done.failures})
    else:
        print_tables(done.tables)
    _finish(done.failures, f"Tables: {out / TABLES}", as_json)


def reproduce_ile(
    out: Out = Path("runs/ile"),
    goodreads: Annotated[Path | None, Option(help="The Goodreads log.")] = None,
    google_reviews: Annotated[Path | None, Option(help="The Google Reviews log.")] = None,
    ml_1m: Annotated[bool, Option(help="Include MovieLens-1M.")] = True,
    seeds: Annotated[int, Option(help="How many splits the table averages.")] = 3,
    sweep: Annotated[bool, Option(help="Vary each lambda on the first split, for the figure.")] = True,
    epochs: Epochs = None,
    keywords: ReadKeywords = None,
    as_json: AsJson = False,
) -> None:
    """Table 2 and the three figures of the Item Loss Equalization paper."""
    from fairrec_gym.papers.ile import reproduce
    from fairrec_gym.papers.ile_report import ile_tables, summarise

    given = {"goodreads": goodreads, "google-reviews": google_reviews}
    files = {name: path for name, path in given.items() if path}
    if not files and not ml_1m:
        raise InputError("With --no-ml-1m, give --goodreads or --google-reviews.")
    if keywords and not files:
        raise InputError("--set is for reading a file. Give --goodreads or --google-reviews.")
    sources: dict[str, str | Path] = {"ml-1m": "ml-1m", **files} if ml_1m else {**files}
    reading = parsing.parse_keywords(keywords)
    results = reproduce(sources, out, seeds, sweep, Hyperparameters(epochs=epochs), reading)
    if as_json:
        print_json(summarise(results).to_dict("records"))
        return
    print_tables(ile_tables(results))
    echo(f"The tables, every run's results and the figures are in {out}.")


def _finish(failures: Mapping[str, str], last_line: str, as_json: bool) -> None:
    for name, reason in failures.items():
        echo(one_line(f"error: {name} failed. {reason}"), err=True)
    echo(last_line, err=as_json)
    if failures:
        sys.exit(1)


def _by_agent(pairs: Sequence[str] | None) -> dict[str, dict[str, object]]:
    by_agent: dict[str, list[str]] = {}
    for pair in pairs or ():
        target, equals, value = pair.partition("=")
        agent, _, key = target.rpartition(".")
        if not (agent and key and equals):
            raise InputError(f"Expected --option AGENT.KEY=VALUE, not {pair!r}.")
        by_agent.setdefault(agent, []).append(f"{key}={value}")
    return {agent: parsing.parse_keywords(own) for agent, own in by_agent.items()}


def _varied(pairs: Sequence[str] | None) -> dict[str, list[object]]:
    varied: dict[str, list[object]] = {}
    for pair in pairs or ():
        target, equals, text = pair.partition("=")
        agent, dot, key = target.strip().rpartition(".")
        if not (key and equals):
            raise InputError(f"Expected --vary KEY=A,B or --vary AGENT.KEY=A,B, not {pair!r}.")
        varied.setdefault(agent + dot + key.replace("-", "_"), []).extend(parsing.parse_values(text))
    return varied
