"""Does the simulator for purchases alone put agents in their real order?

KuaiRec's and Jester's likes are thinned to a log of positives, and `feedback="implicit"` makes a world of it.
Agents are trained there, and tested both there and on the full matrix, with the same visible data.

    python benchmarks/purchases.py           adds what results/purchases.csv lacks, and prints the table
    python benchmarks/purchases.py --table   only prints it
"""

import argparse
from dataclasses import replace
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import kendalltau, ttest_rel

from fairrec_gym.data.datasets import DATASETS, load_dataset
from fairrec_gym.data.ratings import Ratings
from fairrec_gym.draws import stream
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.experiments.report.leaderboard import Estimate
from fairrec_gym.harness.metrics import summarise
from fairrec_gym.harness.registry import agent_class, wanted_keywords
from fairrec_gym.harness.rollout import play
from fairrec_gym.harness.runs import train_in
from fairrec_gym.models.simulator import Answers, RealAnswers
from fairrec_gym.records import storage
from fairrec_gym.world.sampling import thin_sample

ROWS = Path(__file__).with_name("results") / "purchases.csv"
ENV = "FairRec-Custom-Popularity-v0"  # The rows in results/ were measured on it.
AGENTS = ("random", "most-popular", "mf", "random-candidate", "quota", "price", "linucb", "bandit")
OPTIONS = {"price": {"predictor": "visible"}}
STEPS, WORLDS = 8000, 6


class Case(NamedTuple):
    log_skew: float  # of the thinning
    skew_given: float  # `exposure_skew`
    rate_given: float  # `like_rate`, as a multiple of the true one


CASES = (Case(1, 1, 1), Case(0, 1, 1), Case(2, 1, 1))
matrix_of = cache(lambda dataset: load_dataset(dataset).ratings)


def both_sides(matrix: Ratings, density: float, case: Case, seed: int) -> dict[str, Scenario]:
    sample = thin_sample(matrix, density, case.log_skew, stream(seed, "sample"))
    positives = sample.select(sample.liked)
    log = {"user": matrix.users.ids[positives.user_rows], "item": matrix.items.ids[positives.item_rows]}
    # A user or item with no logged like is in neither world.
    likes = pd.DataFrame(matrix.liked.reshape(len(matrix.users), -1), matrix.users.ids, matrix.items.ids)
    rate = likes.loc[np.unique(log["user"]), np.unique(log["item"])].to_numpy().mean()
    like_rate = float(f"{case.rate_given * rate:.2g}")
    simulated = Scenario.of(
        ENV,
        ratings=pd.DataFrame(log),
        feedback="implicit",
        like_rate=like_rate,
        exposure_skew=case.skew_given,
        world_seed=seed,
    )
    world = simulated.world
    truth = likes.loc[world.visible.user_ids, world.visible.item_ids].to_numpy(np.float32)
    answers = Answers(world.answers.log, RealAnswers(), {"ratings": np.ascontiguousarray(truth)})
    return {"simulated": simulated, "real": replace(simulated, world=replace(world, answers=answers))}


def measure(dataset: str, case: Case, seed: int, users: str = "test") -> list[dict[str, Any]]:
    sides = both_sides(matrix_of(dataset), DATASETS[dataset].sample_density, case, seed)
    rows = []
    for name in AGENTS:
        own = wanted_keywords(agent_class(name), {})
        agent = train_in(sides["simulated"].but(**own), name, STEPS, seed, OPTIONS.get(name, {}), "cpu").agent
        row = {"dataset": dataset, **case._asdict(), "seed": seed, "agent": name}
        row["like_rate"] = agent.visible.settings["like_rate"]
        for side, scenario in sides.items():
            tested = scenario.but(**own, users=users)
            summary = summarise(play(tested, agent.policy), tested)
            row |= {f"{side}_{metric}": round(summary[metric], 4) for metric in ("return", "precision")}
        rows.append(row)
    return rows


def agreement(rows: pd.DataFrame) -> list[str]:
    """Of one data set and case: the mean tau, the lowest, the pairs in order, and the error in precision."""
    simulated, real = (
        rows.pivot(index="seed", columns="agent", values=f"{s}_return") for s in ("simulated", "real")
    )
    taus = pd.Series([kendalltau(simulated.loc[seed], real.loc[seed]).statistic for seed in real.index])
    apart = [(a, b) for a, b in combinations(real, 2) if ttest_rel(real[a], real[b]).pvalue < 0.05]
    right = sum((simulated[a] - simulated[b]).mean() * (real[a] - real[b]).mean() > 0 for a, b in apart)
    errors = (rows["simulated_precision"] - rows["real_precision"]).groupby(rows["agent"]).mean()
    spread = f"{errors.min():+.2f} to {errors.max():+.2f}"
    return [Estimate.of(taus).text(2), f"{taus.min():.2f}", f"{right} of {len(apart)}", spread]


def table(rows: pd.DataFrame) -> str:
    lines = [
        "| Data | Real skew | Tau | Lowest | Pairs in order | Error in precision |",
        "|---|---:|---:|---:|---:|---:|",
    ]
    for (dataset, skew), part in rows.groupby(["dataset", "log_skew"], sort=False):
        lines.append(f"| {' | '.join([dataset, str(skew), *agreement(part)])} |")
    return "\n".join(lines)


def add_missing_rows() -> None:
    rows = pd.read_csv(ROWS).to_dict("records") if ROWS.exists() else []
    done = {tuple(row[name] for name in ("dataset", *Case._fields, "seed")) for row in rows}
    for case in CASES:
        for dataset in ("kuairec", "jester"):
            for seed in range(WORLDS):
                if (dataset, *case, seed) not in done:
                    rows += measure(dataset, case, seed)
                    storage.write_csv(ROWS, pd.DataFrame(rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--table", action="store_true")
    if not parser.parse_args().table:
        add_missing_rows()
    print(table(pd.read_csv(ROWS)))
