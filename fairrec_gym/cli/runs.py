"""`fairrec train`, `evaluate` and `recommend`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fairrec_gym.cli.export import write_lists
from fairrec_gym.cli.options import (
    AsJson,
    Budget,
    Device,
    Env,
    Keywords,
    env_keywords,
    parse_keywords,
    print_gap,
    print_json,
    print_table,
)
from fairrec_gym.errors import InputError

if TYPE_CHECKING:
    from fairrec_gym.evaluation.result import Result
    from fairrec_gym.harness.runs import Run

Subject = Annotated[
    str, typer.Argument(metavar="RUN|AGENT", help="A run folder, or with --env an agent's name.")
]
OtherEnv = Annotated[str | None, typer.Option("--env", metavar="ID", help="For a run, its own by default.")]
Seed = Annotated[int, typer.Option(help="The agent's seed. The world's is --set world_seed=N.")]


def train(
    agent: Annotated[str, typer.Argument(help="A name such as a2fair, or module:Class.")],
    env: Env,
    out: Annotated[Path, typer.Option(metavar="RUN", help="A new folder for the run.")],
    steps: Budget = None,
    seed: Seed = 0,
    keywords: Keywords = None,
    option: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="An option of the agent. Repeatable.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the run that is in the folder.")
    ] = False,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Train an agent, and keep the checkpoint that does best on validation users."""
    from fairrec_gym.harness import runs

    settings = env_keywords(keywords)
    run = runs.train(
        agent,
        env,
        steps=steps,
        seed=seed,
        options=parse_keywords(option),
        out=out,
        overwrite=overwrite,
        device=device,
        **settings,
    )
    assert run.stored.kept is not None  # A finished run has kept a checkpoint.
    best = run.stored.curve[run.stored.kept]
    if as_json:
        saved = {"run": str(out), "world": run.stored.world, "validation": best}
        print_json(saved | {"missed_bound": run.missed_bound} | run.training)
    else:
        names = ["steps", "reward", "return", "precision", run.scenario.fairness_metric, "cost"]
        names = list(dict.fromkeys(names))
        print_table(names, [[best[name] for name in names]], "The checkpoint kept, on validation users")
        _print_training(run)
        typer.echo(f"Saved in {out}. `fairrec evaluate` plays the test users.")


def evaluate(
    subject: Subject,
    env: OtherEnv = None,
    seed: Seed = 0,
    keywords: Keywords = None,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Play each test user once, and print the metrics. An agent that learns is trained first."""
    settings = env_keywords(keywords)
    users = settings.pop("users", "test")
    run = open_run(subject, env, seed, device, settings)
    result = run.evaluate(users)
    count = result.users["user"].nunique()
    if as_json:
        print_json(result.summary | _labels(run, result) | {"users": count} | _by_user_group(result))
        return
    title = f"{run.stored.agent} on {count:,} {users} users"
    print_table(["metric", "value"], result.summary.items(), title)
    if (groups := result.user_groups) is not None:
        print_table(list(groups.columns), groups.itertuples(index=False), "By user group")
        for metric, gap in result.user_gaps.items():
            print_gap(metric, gap)
    _print_notes(run, result)


def recommend(
    subject: Annotated[
        str,
        typer.Argument(
            metavar="RUN|AGENT|SERVED", help="A run folder, with --env an agent, or what `export` wrote."
        ),
    ],
    user: Annotated[str | None, typer.Option(metavar="ID", help="The user's id in the data.")] = None,
    users: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For SERVED: a column of users' ids.")
    ] = None,
    top: Annotated[
        int | None, typer.Option(metavar="N", help="For SERVED: the items in each list, 10 by default.")
    ] = None,
    ledger: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For SERVED: a ledger, only read.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="For SERVED: a new CSV file.")] = None,
    env: OtherEnv = None,
    keywords: Keywords = None,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Show one user's episode in a run, or write many users' lists from a served folder, as CSV."""
    from fairrec_gym.data.side_files import read_users
    from fairrec_gym.report.visit import visit_columns
    from fairrec_gym.serving.bundle import RECORD

    is_served = users or (Path(subject).expanduser() / RECORD).exists()
    misplaced = (env, keywords, as_json) if is_served else (top, ledger, out)
    if bool(user) == bool(users) or any(misplaced):
        raise InputError(
            "Give a run with --user ID, or a served folder with --user ID or --users FILE. --top, --ledger "
            "and --out are for a served folder, and --env, --set and --json for a run."
        )
    if is_served:
        ids = read_users(users) if users else [str(user)]
        write_lists(subject, ids, 10 if top is None else top, ledger, out, device)
        return
    run = open_run(subject, env, 0, device, env_keywords(keywords))
    result = run.recommend(str(user))
    steps = result.steps.drop(columns=["episode", "user"])
    if as_json:
        print_json({"user": user, "steps": steps.to_dict("records")} | _labels(run, result))
        return
    columns = visit_columns(result.steps.to_dict("list"))
    shown = [name for name in columns if name not in ("hit", "reward")]
    title = f"User {user} ({result.settings['users']}): precision {result.summary['precision']:.2f}"
    print_table(shown, zip(*(columns[name] for name in shown), strict=True), title)
    _print_notes(run, result)


def open_run(
    subject: str,
    env: str | None,
    seed: int,
    device: str,
    settings: dict[str, Any],
    is_logged: bool = False,
) -> "Run":
    """With `is_logged`, an agent that cannot be logged is refused before it is trained."""
    from fairrec_gym.envs.config import task_of
    from fairrec_gym.envs.ids import preset
    from fairrec_gym.harness import runs
    from fairrec_gym.harness.registry import agent_class, agents_of, is_ours, wanted_keywords
    from fairrec_gym.harness.run_folder import RECORD
    from fairrec_gym.offline.exploring import check_can_be_logged

    names = agents_of(task_of(env)) if env else agents_of()
    is_agent = is_ours(subject) or subject in names or (env and ":" in subject)
    if (Path(subject).expanduser() / RECORD).exists() or not is_agent:
        if env and not Path(subject).expanduser().exists():
            raise InputError(f"{subject!r} is neither a run folder nor an agent: {', '.join(names)}.")
        run = runs.load_run(subject, env_id=env, device=device, **settings)
        if not run.stored.finished:
            typer.echo("This run was not finished; its best checkpoint so far is used.", err=True)
        return run
    if env is None:
        raise InputError(f"Say where {subject} is to play, such as --env FairRec-ML100K-v0.")
    if is_logged:
        check_can_be_logged(
            subject, preset(env) | wanted_keywords(agent_class(subject, task_of(env)), settings)
        )
    return runs.train(subject, env, seed=seed, device=device, **settings)


def _labels(run: "Run", result: "Result") -> dict[str, object]:
    names = {"agent": run.stored.agent, "env": result.settings["env_id"], "world": result.fingerprint}
    marks = ("fairness_metric", "own_vectors", "reads_hidden", "settings")
    trained = {"training": run.training, "missed_bound": run.missed_bound}
    return names | {name: getattr(result, name) for name in marks} | trained


def _by_user_group(result: "Result") -> dict[str, object]:
    if result.user_groups is None:
        return {}
    gaps = {metric: vars(gap) for metric, gap in result.user_gaps.items()}
    return {"user_groups": result.user_groups.to_dict("records"), "user_gaps": gaps}


def _print_training(run: "Run") -> None:
    training = run.training
    text = f"Training took {training['steps_taken']:,} of {training['steps']:,} steps"
    if training["cpu_seconds"] is not None:
        text += f", {training['validation_steps']:,} validation steps"
        text += f" and {training['cpu_seconds']:.1f} CPU seconds"
    typer.echo(f"{text}.")
    if run.missed_bound:
        typer.echo(f"It could not keep the bound of {run.scenario.config.play.bound} on validation users.")


def _print_notes(run: "Run", result: "Result") -> None:
    from fairrec_gym.evaluation.metrics import METRICS
    from fairrec_gym.offline.agent import OfflineAgent

    keywords = "".join(f", {name}={value!r}" for name, value in run.scenario.config.unusual().items())
    typer.echo(f"{result.settings['env_id']}{keywords}; world {result.fingerprint}.")
    _print_training(run)
    if (METRICS | run.scenario.config.task.own_metrics)[result.fairness_metric].sign < 0:
        typer.echo(f"Fairness is judged by {result.fairness_metric} here, and lower is fairer.")
    if left_out := run.scenario.visible.left_out:
        typer.echo(
            f"{left_out:,} users are left out, for having too few liked visible items or items on offer."
        )
    if result.reads_hidden:
        typer.echo("This agent reads hidden data: it is a reference, not a rival.")
    if isinstance(run.agent, OfflineAgent):
        typer.echo("This agent learned offline, and its training steps are those of its data set.")
    if result.own_vectors:
        typer.echo("The embeddings are your own; nobody has checked that they saw only visible ratings.")
