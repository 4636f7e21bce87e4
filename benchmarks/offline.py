"""Measures the offline learners and the off-policy estimators, for docs/guides/offline.md.

python benchmarks/offline.py    writes offline.csv and off-policy.csv in benchmarks/results/
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import fairrec_gym
from fairrec_gym.harness.metrics import summarise
from fairrec_gym.harness.rollout import play
from fairrec_gym.offline.collect import DEFAULT_EPSILON, DEFAULT_STEPS, collect
from fairrec_gym.offline.data_sets import read_data_set
from fairrec_gym.offline.estimate import estimate_from
from fairrec_gym.records import storage

ENV, WORLDS, LOGGER = "FairRec-ML1M-v0", 6, "top-candidate"
# From near the logging policy to far from it.
TARGETS = [(LOGGER, 0.2), (LOGGER, 0.0), ("cql", 0.0)]
RESULTS = Path(__file__).with_name("results")


def exploring_summary(run: fairrec_gym.Run, seed: int) -> dict[str, float]:
    """Of the policy that made the data, on test users."""
    scenario, rng = run.scenario.but(users="test"), np.random.default_rng(seed)

    def act(observation, context):
        rows, count = context.candidates.shape
        greedy = run.agent.policy()(observation, context)
        return np.where(rng.random(rows) < DEFAULT_EPSILON, rng.integers(count, size=rows), greedy)

    return summarise(play(scenario, lambda: act), scenario)


def measure(seed: int, data: Path) -> tuple[list[dict], list[dict]]:
    runs = {name: fairrec_gym.train(name, ENV, seed=seed, world_seed=seed) for name in (LOGGER, "quota")}
    collect(runs[LOGGER], data, seed=seed)
    for name in ("bc", "cql"):
        options = {"data": str(data)}
        runs[name] = fairrec_gym.train(
            name, ENV, steps=DEFAULT_STEPS, seed=seed, options=options, world_seed=seed
        )
    summaries = {name: run.evaluate().summary for name, run in runs.items()}
    summaries["exploring"] = exploring_summary(runs[LOGGER], seed)
    scores = [{"seed": seed, "policy": name} | summary for name, summary in summaries.items()]

    log, estimates = read_data_set(data, runs[LOGGER].scenario.visible), []
    for name, epsilon in TARGETS:
        found = estimate_from(runs[name], log, epsilon)
        target = {"seed": seed, "policy": name, "epsilon": epsilon, "true_return": found.true_return}
        target["effective_episodes"] = found.effective_episodes
        estimates += [
            target | {"estimator": how, "estimate": value} for how, value in found.estimates.items()
        ]
    return scores, estimates


def main() -> None:
    scores, estimates = [], []
    for seed in range(WORLDS):
        with tempfile.TemporaryDirectory() as folder:
            own_scores, own_estimates = measure(seed, Path(folder, "data"))
        scores += own_scores
        estimates += own_estimates
        print(f"World {seed} is done.", flush=True)
    storage.write_csv(RESULTS / "offline.csv", pd.DataFrame(scores))
    storage.write_csv(RESULTS / "off-policy.csv", pd.DataFrame(estimates))


if __name__ == "__main__":
    main()
