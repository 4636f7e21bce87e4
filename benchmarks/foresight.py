"""Does foresight pay on the Engagement task?

Two policies know the simulator's odds for every user and item. One takes the item with the highest
expected reward now, which no one-step-greedy policy with that knowledge can beat. The other also counts
what an item will do to fatigue and patience, by two weights that are tuned on validation users.

    python benchmarks/foresight.py --env FairRec-ML1M-Engagement-v0 --seeds 6
"""

import argparse
from itertools import product
from typing import Any

import numpy as np
from scipy import special, stats

from fairrec_gym.engine.context import Context
from fairrec_gym.engine.observations import Policy
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.harness.metrics import summarise
from fairrec_gym.harness.rollout import play
from fairrec_gym.tasks.engagement import recent_similarity


def odds(scenario: Scenario, users: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Three (users, items): the expected relevance when fresh and when bored, and the chance of a hit."""
    answers = scenario.world.answers
    simulator = answers.simulator.compiled(answers.model)
    grid = np.linspace(-4, 4, 1025)
    above = special.ndtr((grid[:, None] - simulator.thresholds) / simulator.noise)
    chances = -np.diff(above, prepend=1, append=0)
    ratings = simulator.levels, np.minimum(simulator.levels, answers.best_miss)
    fresh, bored = (chances @ scenario.visible.ratings.scale.relevance(levels) for levels in ratings)
    hit = chances @ (simulator.levels > answers.best_miss)
    latents = simulator.offset + simulator.users[users] @ simulator.items.T
    cells = np.clip(np.rint((latents + 4) * 128), 0, 1024).astype(int)
    return fresh.astype(np.float32)[cells], bored.astype(np.float32)[cells], hit.astype(np.float32)[cells]


def planner(scenario: Scenario, variety: float, caution: float) -> Policy:
    """With both weights at 0 it is the greedy policy."""
    visible, units, known = scenario.visible, scenario.world.similarity_vectors, []

    def act(observation: Any, context: Context) -> np.ndarray:
        if not known:
            known.extend(odds(scenario, context.users))
        fresh, bored, hit = known
        eta, fatigue, ahead = observation["diversity"], observation["fatigue"], 1 - observation["progress"]
        fairness = (visible.targets - (context.ledger + 1) / (context.elapsed[:, None] + 1)).astype(
            np.float32
        )
        scores = (1 - eta) * (fresh + fatigue * (bored - fresh)) + eta * fairness[:, visible.groups]
        if variety or caution:
            scores += ahead * (caution * hit - variety * eta * recent_similarity(units, context))
        return context.best(scores)

    return act


def earned(scenario: Scenario, users: str, weights: tuple[float, float]) -> float:
    scenario = scenario.but(users=users)
    return summarise(play(scenario, lambda: planner(scenario, *weights)), scenario)["return"]


def compare(scenario: Scenario) -> tuple[float, float]:
    """The greedy and the far-sighted return on test users."""
    best = max(product([4.0, 8.0], [2.0, 6.0]), key=lambda weights: earned(scenario, "validation", weights))
    return earned(scenario, "test", (0, 0)), earned(scenario, "test", best)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--env", default="FairRec-ML1M-Engagement-v0")
    parser.add_argument("--seeds", type=int, default=6)
    arguments = parser.parse_args()
    gains = []
    for seed in range(arguments.seeds):
        greedy, far = compare(Scenario.of(arguments.env, action="item", world_seed=seed))
        gains.append(far / greedy - 1)
        print(f"world {seed}: greedy {greedy:.2f}, far-sighted {far:.2f}, {gains[-1]:+.1%}", flush=True)
    if len(gains) > 1:
        print(
            f"mean gain {np.mean(gains):+.1%} ± {stats.sem(gains) * stats.t.ppf(0.975, len(gains) - 1):.1%}"
        )
