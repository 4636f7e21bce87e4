"""Measures serving.

python benchmarks/serving.py visits   a new user's first item beside a known user's, and an open visit's size
python benchmarks/serving.py growth   add_item in a growing catalogue, and recommend during a save
python benchmarks/serving.py bound    adds what results/serving.csv lacks, and prints the served costs
"""

import argparse
import tempfile
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
from timing import Work, rates

import fairrec_gym
from fairrec_gym.records import storage

ROWS = Path(__file__).with_name("results") / "serving.csv"
ENVS = ("FairRec-ML100K-Popularity-v1", "FairRec-ML100K-Platform-v0", "FairRec-XWines-Platform-v0")
RULES = ("price", "fairco", "p-mmf", "frank-wolfe")
BOUND, WORLDS, STEPS = 0.1, 3, 30_000
SHOWINGS = 1400  # in each way of serving. On Platform, the last episode is left unfinished.
WAYS = ("visits", "lists of 1", "lists of 5", "lists of 15", "sold out")
USERS = 100
NEW_USERS_RATINGS = 10


def first_items(recommender: fairrec_gym.Recommender, users: list[str]) -> Work:
    def work() -> int:
        for user in users:
            recommender.recommend(user)
            recommender.end_visit(user)
        return len(users)

    return work


def served_at_once(agent: str, folder: Path) -> fairrec_gym.Recommender:
    # No time depends on what the agent has learned, so it is barely trained, and not fitted again.
    fairrec_gym.train(agent, "FairRec-ML1M-Platform-v0", steps=2200, out=folder / "run")
    fairrec_gym.export_run(folder / "run", folder / "served", rated="visible")
    return fairrec_gym.Recommender(folder / "served")


def time_visits(agent: str, folder: Path) -> None:
    recommender = served_at_once(agent, folder)
    threadpool_limits(1)  # Again, since the agent may have loaded torch's threads.
    known = recommender.visible.user_ids[:USERS].tolist()
    new = [f"new {number}" for number in range(USERS)]
    for number, user in enumerate(new):
        items = recommender.visible.item_ids[number : number + NEW_USERS_RATINGS].tolist()
        recommender.add_ratings(user, dict.fromkeys(items, 5))
    known_rate, new_rate = rates(first_items(recommender, known), first_items(recommender, new), rounds=5)
    tracemalloc.start()
    for user in new:
        recommender.recommend(user)
    held = tracemalloc.get_traced_memory()[0] / 1e6 / USERS
    tracemalloc.stop()
    times = f"{1e3 / known_rate:.2f} | {1e3 / new_rate:.2f} | {known_rate / new_rate:.2f}"
    print(f"| `{agent}` | {times} | {held:.2f} |", flush=True)


def visits(folder: Path) -> None:
    print("| Agent | Known user, ms | New user, ms | Ratio | An open visit, MB |\n|---|---:|---:|---:|---:|")
    for agent in ("quota", "item-ranker", "candidate-ppo", "a2fair"):
        time_visits(agent, folder / agent)


def growth(folder: Path) -> None:
    recommender = served_at_once("quota", folder)
    users, items = recommender.visible.user_ids.tolist(), recommender.visible.item_ids.tolist()
    grown, names = fairrec_gym.Recommender(folder / "served"), recommender.visible.group_names
    grown.add_item("first", names[0])  # It imports a module.
    for first in range(0, 20_000, 2000):
        start = time.process_time()
        for number in range(first, first + 2000):
            grown.add_item(f"new {number}", names[number % len(names)])
        print(f"add_item, up to {first + 2000:,} items: {(time.process_time() - start) * 500:.1f} µs each")

    for number in range(100_000):
        recommender.add_ratings(f"new {number}", dict.fromkeys(items[number % 3000 :][:10], 4))
    recommender.recommend(users[0])
    waits = []
    with ThreadPoolExecutor(1) as pool:
        saving = pool.submit(recommender.save_ledger, folder / "ledger.json")
        while not saving.done():
            # The process's time, which counts the saving thread's work while this one waits.
            start = time.process_time()
            recommender.recommend(user := users[len(waits) % len(users)])
            waits.append(1e3 * (time.process_time() - start))
            recommender.end_visit(user)
        saving.result()
    print(f"A save of a million answers: {sum(waits):,.0f} ms, with {len(waits):,} calls of recommend in it")
    print(f"Their median took {np.median(waits):.1f} ms, and the longest {max(waits):.0f} ms")


def serve(way: str, run: fairrec_gym.Run, folder: Path) -> dict[str, float]:
    """The cost is worked out from the items that were handed over, and not by the recommender."""
    recommender, answers = fairrec_gym.Recommender(folder), run.scenario.world.answers
    visible = recommender.visible
    users = np.random.default_rng(0).permutation(visible.user_ids).tolist()
    targets = visible.targets.copy()
    if way == "sold out":  # the supplier that is owed most
        recommender.retire(visible.item_ids[visible.groups == targets.argmax()].tolist())
        targets[targets.argmax()] = 0

    def rating(user: str, item: str) -> float:
        rows = np.array([[visible.ratings.users.row(user)], [visible.ratings.items.row(item)]])
        return float(np.clip(answers.simulated(*rows)[0], 1, 5))

    if way.startswith("lists"):
        top = int(way.split()[-1])
        pairs = recommender.lists(users[: SHOWINGS // top], top)[["user", "item"]].to_numpy().tolist()
    else:
        pairs = []
        for user in np.repeat(users[: SHOWINGS // visible.play.horizon], visible.play.horizon).tolist():
            pairs.append([user, item := recommender.recommend(user)])
            recommender.answer(user, item, rating(user, item))
    groups = visible.groups[[visible.ratings.items.row(item) for _, item in pairs]]
    length = visible.task.visits * visible.play.horizon
    excess = sum(
        np.maximum(np.bincount(part, minlength=len(targets)) - len(part) * targets / targets.sum(), 0).sum()
        for part in np.split(groups, range(length, len(groups), length))
    )
    precision = np.mean([rating(*pair) >= answers.lowest_hit for pair in pairs])
    return {"cost": excess / len(groups), "reported": recommender.cost(), "precision": precision}


def bound(folder: Path) -> None:
    rows = pd.read_csv(ROWS).to_dict("records") if ROWS.exists() else []
    done = {(row["env"], row["seed"], row["agent"]) for row in rows}
    for number, (env, seed, rule) in enumerate(product(ENVS, range(WORLDS), RULES)):
        if (env, seed, rule) in done:
            continue
        out = folder / str(number)
        run = fairrec_gym.train(rule, env, steps=STEPS, bound=BOUND, world_seed=seed, out=out)
        fairrec_gym.export_run(out, out / "served")
        row = {"env": env, "seed": seed, "agent": rule, "evaluate": run.evaluate().summary["cost"]}
        rows += [row | {"way": way} | serve(way, run, out / "served") for way in WAYS]
        storage.write_csv(ROWS, pd.DataFrame(rows).round(4))
    print(f"| Environment | `evaluate` | {' | '.join(map(str.capitalize, WAYS))} |\n|---|{'---:|' * 6}")
    for env, part in pd.DataFrame(rows).groupby("env", sort=False):
        costs = [part["evaluate"], *(part["cost"][part["way"] == way] for way in WAYS)]
        cells = [f"{column.min():.3f} to {column.max():.3f}" for column in costs]
        print(f"| {' '.join(env.split('-')[1:3])} | {' | '.join(cells)} |")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (visits, growth, bound)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    threadpool_limits(1)
    with tempfile.TemporaryDirectory() as temporary:
        parts[parser.parse_args().part](Path(temporary))
