"""Makes the suite's anchors, and tunes and runs its published entrants. Every command resumes.

python benchmarks/suite.py anchors [--only PATTERN]          # makes the rows that suite-anchors.csv lacks
python benchmarks/suite.py tune runs/suite                   # twelve trials each, into suite-options.json
python benchmarks/suite.py publish runs/suite [ENTRANTS] [--steps 1000000]
python benchmarks/suite.py ship runs/suite                   # suite.csv, of the entrants that have every run
python benchmarks/suite.py page                              # the tables and the picture of docs/suite.md
"""

import json
import re
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

import fairrec_gym
from envs_registry import SUITE_PRESETS
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.experiments.plan import Plan, worlds_of
from fairrec_gym.experiments.report.drawing import plain_look
from fairrec_gym.experiments.suite import ANCHORS, ROWS, STEPS, TUNED, entered, scored, suite_rows
from fairrec_gym.experiments.sweep import SweepFolder, complete
from fairrec_gym.harness.entrant import OUR_ENTRANTS
from fairrec_gym.harness.rollout import play
from fairrec_gym.harness.search import powers_of_two
from fairrec_gym.records import storage

DOCS = Path(__file__).parents[1] / "docs"
REAL = [env for env in SUITE_PRESETS if "Synthetic" not in env]
RANDOM_STEPS = 500_000  # A uniform policy is played again until it has taken so many.
app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


def platform_rule(visible, planning, price):
    """Relevance, a price on the group's deficit, and what an item adds to the episode's fairness terms."""

    def policy(observation, context):
        eta, groups = observation["diversity"], context.groups[context.candidates]
        values = visible.task.exposure_values(context, visible.targets, eta, visible.diversity.mean())
        own = observation["candidate_relevance"] + price * observation["candidate_deficit"]
        return ((1 - eta) * own + planning * np.take_along_axis(values, groups, 1)).argmax(1)

    return policy


def engagement_rule(visible, variety, charge):
    """Relevance, less the boredom that an item will cause and the cost that it has now."""

    def policy(observation, context):
        eta, groups = observation["diversity"], context.groups[context.candidates]
        costs = np.clip(context.ledger + 1 - visible.targets * context.length[:, None], 0, 1)
        steps_left = (context.length - context.elapsed - 1)[:, None]
        boredom = (1 - 0.6**steps_left) * eta * observation["candidate_similarity"]
        unfairness = charge * np.take_along_axis(costs, groups, 1)
        return (observation["candidate_relevance"] - variety * boredom - eta * unfairness).argmax(1)

    return policy


# Each rule, with the grids of its settings. Their forms were chosen on training users of worlds 100 and 101.
RULES = {
    "Platform": (
        platform_rule,
        {"planning": [0, *powers_of_two(-2, 0, 0.5)], "price": [0, 0.03, 0.08, 0.2, 0.5]},
    ),
    "Engagement": (
        engagement_rule,
        {"variety": powers_of_two(0, 3, 0.5), "charge": [0.4, 1.0, 2.5]},
    ),
}
AGENTS = {"Launch": "fairco", "Floors": "hedged"}


def mean_return(scenario: Scenario, policy) -> float:
    played = play(scenario, lambda: policy)
    return float(played.steps["scored"].sum()) / played.visit_count


def tuned(rule, grids: dict, scenario: Scenario) -> dict:
    """On validation and training users together. The former alone are so few that luck costs up to 0.1."""
    splits = {
        scenario.but(users=name): len(scenario.visible.splits[name]) for name in ("train", "validation")
    }

    def total(setting: dict) -> float:
        return sum(
            users * mean_return(split, rule(split.visible, **setting)) for split, users in splits.items()
        )

    return max((dict(zip(grids, values, strict=True)) for values in product(*grids.values())), key=total)


def random_return(scenario: Scenario) -> float:
    rng, slots, returns, steps = np.random.default_rng(0), scenario.config.play.candidates, [], 0
    while steps < RANDOM_STEPS:
        played = play(scenario, lambda: lambda _, context: rng.integers(slots, size=len(context.users)))
        returns.append(played.steps["scored"].sum() / played.visit_count)
        steps += len(played.steps)
    return float(np.mean(returns))


def borrowed(env: str) -> dict:
    """The synthetic trial's slow rules are tuned in world 100 alone."""
    made = pd.read_csv(ANCHORS).query("env == @env and seed == 100")
    return json.loads(made["setting"].item()) if "Synthetic" in env and len(made) else {}


def anchor(env: str, seed: int) -> dict:
    family, users = env.split("-")[1], "validation" if seed in worlds_of(dev=True) else "test"
    scenario = Scenario.of(env, world_seed=seed, users=users)
    if family in AGENTS:
        run = fairrec_gym.train(AGENTS[family], env, seed=seed, world_seed=seed, options=borrowed(env))
        setting, earned = run.agent.hyperparameters, run.evaluate(users).summary["return"]
    else:
        rule, grids = RULES[family]
        setting = tuned(rule, grids, scenario)
        earned = mean_return(scenario, rule(scenario.visible, **setting))
    row = {"env": env, "seed": seed, "random": round(random_return(scenario), 6), "rule": round(earned, 6)}
    setting = json.dumps({name: round(value, 6) for name, value in setting.items()})
    return row | {"world": scenario.visible.fingerprint, "setting": setting}


@app.command()
def anchors(only: str = "") -> None:
    for seed in (*worlds_of(dev=True), *worlds_of(dev=False)):
        for env in filter(re.compile(only).search, SUITE_PRESETS):
            if (env, seed) not in pd.read_csv(ANCHORS).set_index(["env", "seed"]).index:
                rows = [anchor(env, seed), *pd.read_csv(ANCHORS, dtype={"world": str}).to_dict("records")]
                print(rows[0], flush=True)
                storage.write_csv(ANCHORS, pd.DataFrame(rows).sort_values(["env", "seed"]))


# Each algorithm's first trial, and the values that the other eleven take, each about equally often.
_SHARED = {
    "gamma": [0.0, 0.5, 0.9, 0.99],
    "normalize_observations": [True, True, False],
    "normalize_rewards": [True, False],
    "anneal": [True, True, False],
}
_ON_POLICY = _SHARED | {
    "gae_lambda": [0.0, 0.5, 0.8],
    "policy_kwargs": [{"net_arch": {"pi": layers, "vf": [64, 64]}} for layers in ([], [64, 64])],
}
_Q_FIRST = {"train_freq": 1, "batch_size": 128, "learning_rate": 1e-3, "learning_starts": 2000, "gamma": 0.9}
_Q_FIRST |= {"target_update_interval": 2000, "exploration_fraction": 0.3, "buffer_size": STEPS}
_Q = _SHARED | {
    "gamma": [0.0, 0.5, 0.8, 0.95],
    "learning_rate": [5e-4, 1e-3, 2e-3, 4e-3],
    "batch_size": [128, 256],
    "target_update_interval": [1000, 4000],
    "exploration_fraction": [0.1, 0.3, 0.6],
    "policy_kwargs": [{"net_arch": layers} for layers in ([64, 64], [128])],
}
SPACES = {
    "ppo": (
        {"n_steps": 64, "batch_size": 256, "n_epochs": 3, "gae_lambda": 0.5, "learning_rate": 2e-3},
        _ON_POLICY
        | {"learning_rate": [1e-3, 2e-3, 4e-3, 8e-3], "n_steps": [16, 32, 64], "batch_size": [256, 512]}
        | {"n_epochs": [3, 4], "ent_coef": [0.0, 0.01]},
    ),
    "a2c": (
        {"n_steps": 8, "gae_lambda": 0.5, "learning_rate": 2e-3},
        _ON_POLICY
        | {"learning_rate": [1e-3, 2e-3, 4e-3, 8e-3], "n_steps": [4, 8, 16], "ent_coef": [0.0, 0.01]}
        | {"normalize_advantage": [True, False]},
    ),
    "dqn": (_Q_FIRST, _Q),
    "trpo": (
        {"n_steps": 64, "batch_size": 256, "n_critic_updates": 3, "cg_max_steps": 10, "gae_lambda": 0.5},
        _ON_POLICY
        | {"target_kl": [0.01, 0.02, 0.05, 0.1], "n_steps": [32, 64, 128], "learning_rate": [1e-3, 3e-3]},
    ),
    "qr-dqn": (
        _Q_FIRST | {"exploration_final_eps": 0.05, "policy_kwargs": {"n_quantiles": 8}},
        _Q | {"policy_kwargs": [network | {"n_quantiles": 8} for network in _Q["policy_kwargs"]]},
    ),
}
TRIALS = 12


def trials(name: str) -> list[dict]:
    """After the first, a Latin hypercube."""
    (first, space), rng = SPACES[name], np.random.default_rng(0)
    first = {"num_envs": 32} | first
    orders = {option: rng.permutation(TRIALS - 1) % len(values) for option, values in space.items()}
    drawn = [{option: space[option][order[n]] for option, order in orders.items()} for n in range(TRIALS - 1)]
    return [first, *(first | trial for trial in drawn)]


def run(plan: Plan, out: Path, workers: int | None):
    folder = SweepFolder(out, "suite", ())
    with folder.claimed():
        failures = complete(folder, plan, plan.jobs(), workers, None)
    return scored(suite_rows(folder.records()), plan, failures, out)


@app.command()
def tune(out: Path, only: str = "", workers: int | None = None) -> None:
    """In world 100. With --only it makes some environments' runs, and chooses nothing."""
    options = {f"{name}-{n}": trial for name in SPACES for n, trial in enumerate(trials(name))}
    named = entered({label: OUR_ENTRANTS[label.rpartition("-")[0]] for label in options}, options)
    plan = Plan(list(filter(re.compile(only).search, REAL)), named, 1, STEPS, {}, device="cpu", dev=True)
    scores = run(plan, out / "tune", workers).scores.drop(columns=["low", "high", "published"])
    print(scores.round(3).to_string())
    if not only:
        best = {name: scores.filter(regex=rf"^{name}-\d", axis=0).index[0] for name in SPACES}
        storage.write(TUNED, json.dumps({name: options[best[name]] for name in SPACES}, indent=2) + "\n")
        tried = scores.round(4).assign(trial=[json.dumps(options[label]) for label in scores.index])
        storage.write_csv(TUNED.with_name("suite-tuning.csv"), tried.reset_index())


@app.command()
def publish(
    out: Path,
    entrants: Annotated[list[str] | None, typer.Argument()] = None,
    steps: int = STEPS,
    workers: int | None = None,
) -> None:
    """Each entrant has a folder of its own, so that several may be run at once."""
    for name in entrants or SPACES:
        plan = Plan(REAL, entered(name, {}), len(worlds_of(dev=False)), steps, {}, device="cpu")
        print(run(plan, out / f"{name}.{steps}", workers).scores.round(3).to_string())


@app.command()
def ship(out: Path) -> None:
    parts = [suite_rows(SweepFolder(path, "suite", ()).records()) for path in sorted(out.glob("*.*00"))]
    whole = [part for part in parts if len(part) == len(REAL) * len(worlds_of(dev=False))]
    rows = pd.concat([*whole, pd.read_csv(ROWS)]).drop_duplicates(["agent", "env", "seed", "steps"])
    storage.write_csv(ROWS, rows.sort_values(["steps", "agent", "env", "seed"]).round({"return": 6}))
    print(rows.groupby(["steps", "agent"]).size())


@app.command()
def page() -> None:
    path, rows = DOCS / "suite.md", pd.read_csv(ROWS)
    text = path.read_text("utf-8")
    for steps, own in rows.groupby("steps"):
        plan = Plan(REAL, entered("random", {}), len(worlds_of(dev=False)), steps, {})
        done = scored(own, plan, {}, DOCS)
        table = replace(done.tables()[0], notes=()).markdown()
        start, end = f"<!-- suite {steps} -->\n", "<!-- end -->"
        before, _, rest = text.partition(start)
        text = f"{before}{start}\n{table}\n{rest[rest.index(end) :]}"
        print(done.scores.round(3).to_string(), done.differences.round(3).to_string(), sep="\n")
        if steps == STEPS:
            with plain_look():
                storage.write(DOCS / "images/suite.png", done.plots()["intervals"].saved("png"))
    storage.write(path, text)


if __name__ == "__main__":
    app()
