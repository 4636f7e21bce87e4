"""The commands for one agent: `train`, `evaluate`, `recommend`, `export`, `collect` and `estimate`."""

import math
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

import fairrec_gym
from fairrec_gym.cli.options import AsJson, Budget, Device, Env, Keywords, call, env_keywords, parse_keywords
from fairrec_gym.cli.printing import print_gap, print_json, print_table
from fairrec_gym.errors import InputError, check_whole

Subject = Annotated[str, Argument(metavar="RUN|AGENT", help="A run folder, or with --env an agent's name.")]
_SERVED = "A run folder, with --env an agent, or what `export` wrote."
Served = Annotated[str, Argument(metavar="RUN|AGENT|SERVED", help=_SERVED)]
OtherEnv = Annotated[str | None, Option("--env", metavar="ID", help="For a run, its own by default.")]
Seed = Annotated[int, Option(help="The agent's seed. The world's is --set world_seed=N.")]
Epsilon = Annotated[float, Option(help="The chance of showing a random candidate or allowed item.")]
Options = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="An option of the agent. Repeatable.")]
Top = Annotated[int | None, Option(metavar="N", help="For SERVED: the items in each list, 10 by default.")]


def train(
    agent: Annotated[str, Argument(help="A name such as a2fair, or module:Class.")],
    env: Env,
    out: Annotated[Path, Option(metavar="RUN", help="A new folder for the run.")],
    steps: Budget = None,
    seed: Seed = 0,
    keywords: Keywords = None,
    option: Options = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run that is in the folder.")] = False,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Train an agent, and keep the checkpoint that does best on validation users."""
    options = parse_keywords(option)
    run = call(fairrec_gym.train, locals(), env_id=env, **env_keywords(keywords))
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
        echo(f"Saved in {out}. `fairrec evaluate` plays the test users.")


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
    run = _open_run(subject, env, seed, device, settings)
    result = run.evaluate(users)
    count = result.users["user"].nunique()
    groups = result.user_groups
    if as_json:
        found = result.summary | _labels(run, result) | {"users": count}
        if groups is not None:
            found["user_groups"] = groups.to_dict("records")
            found["user_gaps"] = {metric: vars(gap) for metric, gap in result.user_gaps.items()}
        print_json(found)
        return
    title = f"{run.stored.agent} on {count:,} {users} users"
    print_table(["metric", "value"], result.summary.items(), title)
    if groups is not None:
        print_table(list(groups.columns), groups.itertuples(index=False), "By user group")
        for metric, gap in result.user_gaps.items():
            print_gap(metric, gap)
    _print_notes(run, result)


def recommend(
    subject: Served,
    user: Annotated[str | None, Option(metavar="ID", help="The user's id in the data.")] = None,
    users: Annotated[Path | None, Option(metavar="FILE", help="For SERVED: a column of users' ids.")] = None,
    top: Top = None,
    exclude: Annotated[
        list[Path] | None, Option(metavar="FILE", help="For SERVED: earlier lists, to leave out. Repeatable.")
    ] = None,
    ledger: Annotated[Path | None, Option(metavar="FILE", help="For SERVED: a ledger to go on from.")] = None,
    save: Annotated[bool, Option("--save", help="Count the lists in that ledger, or start it.")] = False,
    out: Annotated[Path | None, Option(metavar="FILE", help="For SERVED: a new CSV file.")] = None,
    env: OtherEnv = None,
    keywords: Keywords = None,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Show one user's episode in a run, or write many users' lists from a served folder, as CSV."""
    import numpy as np
    import pandas as pd

    from fairrec_gym.data.side_files import read_ids
    from fairrec_gym.experiments.report.tables import visit_columns
    from fairrec_gym.records import storage
    from fairrec_gym.serving.bundle import RECORD

    is_served = users or (Path(subject).expanduser() / RECORD).exists()
    misplaced = (env, keywords, as_json) if is_served else (top, exclude, ledger, out)
    if bool(user) == bool(users) or any(misplaced) or (save and not ledger):
        raise InputError(
            "Give a run with --user ID, or a served folder with --user ID or --users FILE. --top, --exclude, "
            "--ledger and --out are for a served folder, and --env, --set and --json for a run. --save needs "
            "--ledger."
        )
    if is_served:
        ids = read_ids(users, "users", "user")["user"] if users else [str(user)]
        earlier = [read_ids(file, "earlier lists", "user", "item") for file in exclude or ()]
        if out is not None and out.exists():
            raise InputError(f"{out} is already there. Choose a new file.")
        if is_first := save and ledger and not ledger.expanduser().exists():
            echo(f"Starting a new ledger, {ledger}.", err=True)
        recommender = fairrec_gym.Recommender(subject, None if is_first else ledger, device)
        lists = recommender.lists(ids, 10 if top is None else top, pd.concat(earlier) if earlier else ())
        for name in ("title", "supplier"):  # Ids stay exactly as they are, since they are read back.
            lists[name] = np.array(storage.without_formulas(lists[name]), object)
        if out is None:
            storage.dump_rows(sys.stdout, lists.columns.tolist(), lists.itertuples(index=False))
        else:
            storage.write_rows(out, lists.columns.tolist(), lists.itertuples(index=False))
        if save and ledger:
            recommender.save_ledger(ledger)
        if (bound := recommender.visible.play.bound) is not None:
            echo(f"The cost so far is {recommender.cost():.3f}, and the bound is {bound}.", err=True)
        return
    run = _open_run(subject, env, 0, device, env_keywords(keywords))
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


def export(
    run: Annotated[Path, Argument(metavar="RUN", help="A run folder.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder.")],
    rated: Annotated[
        str, Option(help="Serve from the whole log, or from the visible ratings, as `evaluate` does.")
    ] = "log",
    unfinished: Annotated[bool, Option("--unfinished", help="Accept a run that was stopped early.")] = False,
    compare: Annotated[
        bool, Option(help="Test an agent that cannot be refitted beside quota, by training it again.")
    ] = True,
    keywords: Keywords = None,
) -> None:
    """Write what is needed to serve a run to real users, with no simulator."""
    call(fairrec_gym.export_run, locals(), path=run, **env_keywords(keywords))
    echo(f"Saved in {out}. Open it with fairrec_gym.Recommender.")


def collect(
    subject: Subject,
    out: Annotated[Path, Option(metavar="DIR", help="A new folder. {world_seed} stands for the world's.")],
    env: OtherEnv = None,
    steps: Annotated[int, Option(help="The most steps to log, in whole episodes.")] = 30_000,
    epsilon: Epsilon = 0.3,
    seed: Annotated[int, Option(help="For the agent, the users who come, and the exploring.")] = 0,
    seeds: Annotated[
        int | None,
        Option(help="A data set in each of this many worlds, for bench. Finished ones are kept."),
    ] = None,
    keywords: Keywords = None,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Log an exploring policy with train users, as a Minari data set. A learner is trained first."""
    from fairrec_gym.envs.config import task_of
    from fairrec_gym.envs.scenario import Scenario
    from fairrec_gym.harness.registry import agent_class, wanted_keywords
    from fairrec_gym.offline import collect as logging
    from fairrec_gym.offline.data_sets import check_writable
    from fairrec_gym.world.settings import SEED_MARK, is_per_world, of_world

    settings = env_keywords(keywords)
    if settings.get("users", "train") != "train":
        raise InputError("A data set is of train users alone. Leave users= out.")
    worlds = [settings]
    if seeds is not None:
        check_whole("seeds", seeds, 1, 1000)
        if "world_seed" in settings or (seeds > 1 and not is_per_world(out)):
            raise InputError(f"With --seeds, put {SEED_MARK} in --out, and leave --set world_seed out.")
        worlds = [settings | {"world_seed": world} for world in range(seeds)]
    logging.check_request(steps, epsilon, seed)
    folders = [Path(of_world(out, world.get("world_seed", 0))).expanduser() for world in worlds]
    described = {}
    for world, folder in zip(worlds, folders, strict=True):  # Each is checked before an agent trains.
        if seeds and env and folder.exists() and not Path(subject).exists():
            scenario = Scenario.of(env, **wanted_keywords(agent_class(subject, task_of(env)), world))
            described[folder] = logging.already_collected(folder, subject, scenario, steps, epsilon, seed)
        else:
            check_writable(folder)
    written = []
    for world, folder in zip(worlds, folders, strict=True):
        if folder not in described:
            run = _open_run(subject, env, seed, device, world, is_logged=True)
            folder = Path(of_world(out, run.scenario.config.world.world_seed)).expanduser()
            described[folder] = logging.collect(run, folder, steps=steps, epsilon=epsilon, seed=seed)
        written.append({"folder": str(folder)} | described[folder])
    if as_json:
        print_json({"data_sets": written})
    else:
        names = ["folder", "world", "episodes", "steps", "epsilon", "policy_steps", "return"]
        rows = [[one[name] for name in names] for one in written]
        print_table(names, rows, f"Logged from {written[0]['policy']}")


def estimate(
    subject: Subject,
    data: Annotated[Path, Option(metavar="DIR", help="A data set of the same world.")],
    env: OtherEnv = None,
    epsilon: Epsilon = 0.0,
    seed: Seed = 0,
    keywords: Keywords = None,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Estimate a policy's return from a logged data set, beside its true return."""
    from fairrec_gym.offline.estimate import estimate as estimated

    run = _open_run(subject, env, seed, device, env_keywords(keywords), is_logged=True)
    found = estimated(run, data, epsilon=epsilon)
    if as_json:
        print_json(asdict(found))
        return
    given = {name: value for name, value in found.estimates.items() if not math.isnan(value)}
    rows = [(name, f"{value:.2f}", f"{value - found.true_return:+.2f}") for name, value in given.items()]
    print_table(["estimator", "return", "error"], rows, f"{run.stored.agent}, with train users")
    echo(f"Its true return is {found.true_return:.2f}, and the log's is {found.logged_return:.2f}.")
    echo(f"Under importance weights, {found.episodes:,} episodes are worth {found.effective_episodes:,.1f}.")
    if given != found.estimates:
        echo(
            "That is too few for the estimators that use them, and leaves fitted Q a model's guess that the "
            "log cannot check. Collect more steps, or from a policy nearer to this one."
        )


def _open_run(
    subject: str, env: str | None, seed: int, device: str, settings: dict[str, Any], is_logged: bool = False
) -> "fairrec_gym.Run":
    """With `is_logged`, an agent that cannot be logged is refused before it is trained."""
    from fairrec_gym.envs.config import task_of
    from fairrec_gym.envs.ids import preset
    from fairrec_gym.harness.registry import agent_class, agents_of, is_ours, wanted_keywords
    from fairrec_gym.harness.supervisor import RECORD
    from fairrec_gym.offline.exploring import check_can_be_logged

    names = agents_of(task_of(env)) if env else agents_of()
    is_agent = is_ours(subject) or subject in names or (env and ":" in subject)
    if (Path(subject).expanduser() / RECORD).exists() or not is_agent:
        if env and not Path(subject).expanduser().exists():
            raise InputError(f"{subject!r} is neither a run folder nor an agent: {', '.join(names)}.")
        run = fairrec_gym.load_run(subject, env_id=env, device=device, **settings)
        if not run.stored.finished:
            echo("This run was not finished; its best checkpoint so far is used.", err=True)
        return run
    if env is None:
        raise InputError(f"Say where {subject} is to play, such as --env FairRec-ML100K-v0.")
    if is_logged:
        wanted = wanted_keywords(agent_class(subject, task_of(env)), settings)
        check_can_be_logged(subject, preset(env) | wanted)
    return fairrec_gym.train(subject, env, seed=seed, device=device, **settings)


def _labels(run: "fairrec_gym.Run", result: "fairrec_gym.Result") -> dict[str, object]:
    names = {"agent": run.stored.agent, "env": result.settings["env_id"], "world": result.fingerprint}
    marks = ("fairness_metric", "own_vectors", "reads_hidden", "settings")
    trained = {"training": run.training, "missed_bound": run.missed_bound}
    return names | {name: getattr(result, name) for name in marks} | trained


def _print_training(run: "fairrec_gym.Run") -> None:
    training = run.training
    text = f"Training took {training['steps_taken']:,} of {training['steps']:,} steps"
    if training["cpu_seconds"] is not None:
        text += f", {training['validation_steps']:,} validation steps"
        text += f" and {training['cpu_seconds']:.1f} CPU seconds"
    echo(f"{text}.")
    if run.missed_bound:
        echo(f"It could not keep the bound of {run.scenario.config.play.bound} on validation users.")


def _print_notes(run: "fairrec_gym.Run", result: "fairrec_gym.Result") -> None:
    from fairrec_gym.harness.metrics import metrics_of
    from fairrec_gym.offline.agent import OfflineAgent

    keywords = "".join(f", {name}={value!r}" for name, value in run.scenario.config.unusual().items())
    echo(f"{result.settings['env_id']}{keywords}; world {result.fingerprint}.")
    _print_training(run)
    if metrics_of(run.scenario)[result.fairness_metric].sign < 0:
        echo(f"Fairness is judged by {result.fairness_metric} here, and lower is fairer.")
    if left_out := run.scenario.visible.left_out:
        echo(f"{left_out:,} users are left out, for having too few liked visible items or items on offer.")
    if result.reads_hidden:
        echo("This agent reads hidden data: it is a reference, not a rival.")
    if isinstance(run.agent, OfflineAgent):
        echo("This agent learned offline, and its training steps are those of its data set.")
    if result.own_vectors:
        echo("The embeddings are your own; nobody has checked that they saw only visible ratings.")
