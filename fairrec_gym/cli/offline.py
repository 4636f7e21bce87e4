"""`fairrec collect` and `estimate`"""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from fairrec_gym.cli.options import AsJson, Device, Keywords, env_keywords, print_json, print_table
from fairrec_gym.cli.runs import OtherEnv, Seed, Subject, open_run
from fairrec_gym.errors import InputError, check_whole

Epsilon = Annotated[float, typer.Option(help="The chance of showing a random candidate or allowed item.")]


def collect(
    subject: Subject,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="A new folder. {world_seed} stands for the world's.")
    ],
    env: OtherEnv = None,
    steps: Annotated[int, typer.Option(help="The most steps to log, in whole episodes.")] = 30_000,
    epsilon: Epsilon = 0.3,
    seed: Annotated[int, typer.Option(help="For the agent, the users who come, and the exploring.")] = 0,
    seeds: Annotated[
        int | None,
        typer.Option(help="A data set in each of this many worlds, for bench. Finished ones are kept."),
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
            run = open_run(subject, env, seed, device, world, is_logged=True)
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
    data: Annotated[Path, typer.Option(metavar="DIR", help="A data set of the same world.")],
    env: OtherEnv = None,
    epsilon: Epsilon = 0.0,
    seed: Seed = 0,
    keywords: Keywords = None,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Estimate a policy's return from a logged data set, beside its true return."""
    from fairrec_gym.offline.estimate import estimate as estimated

    run = open_run(subject, env, seed, device, env_keywords(keywords), is_logged=True)
    found = estimated(run, data, epsilon=epsilon)
    if as_json:
        print_json(asdict(found))
        return
    given = {name: value for name, value in found.estimates.items() if not math.isnan(value)}
    rows = [(name, f"{value:.2f}", f"{value - found.true_return:+.2f}") for name, value in given.items()]
    print_table(["estimator", "return", "error"], rows, f"{run.stored.agent}, with train users")
    typer.echo(f"Its true return is {found.true_return:.2f}, and the log's is {found.logged_return:.2f}.")
    typer.echo(
        f"Under importance weights, {found.episodes:,} episodes are worth {found.effective_episodes:,.1f}."
    )
    if given != found.estimates:
        typer.echo(
            "That is too few for the estimators that use them, and leaves fitted Q a model's guess that the "
            "log cannot check. Collect more steps, or from a policy nearer to this one."
        )
