"""Generated logs far larger than ML-1M. Linux only.

python benchmarks/scale.py              # ten times ML-1M: building, stepping, and sharing between workers
python benchmarks/scale.py shortlists   # 30,000 items: the rules, against scoring every item at each step
python benchmarks/scale.py ml-32m       # ML-32M's shape: from the file to quota's score
"""

import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import psutil
from threadpoolctl import threadpool_limits
from timing import compare, product, stepping, stepping_rows

import fairrec_gym
import fairrec_gym.envs.single  # so that a worker's imports are over before its memory is read
from fairrec_gym.baselines.rerank import FrankWolfe, Quota, by_quota

CUSTOM, WORKERS = "FairRec-Custom-v0", 8


def write_log(path: Path) -> str:
    import pandas as pd

    from fairrec_gym.data.synthetic import generate

    log = generate(users=60_000, items=37_000, ratings_per_user=168).ratings
    columns = {
        "user": log.users.ids[log.user_rows],
        "item": log.items.ids[log.item_rows],
        "rating": log.values,
    }
    pd.DataFrame(columns).to_csv(path, index=False, float_format="%g")
    return f"{len(log):,} ratings, {len(log.users):,} users, {len(log.items):,} items"


def write_sparse_log(path: Path, users: int, items: int, ratings: int) -> None:
    """In time that grows with the ratings alone. Every item is rated, and the popular ones far more."""
    import pandas as pd

    rng = np.random.default_rng(0)
    fame = 1 / (np.arange(items) + items / 200)
    rated = np.r_[np.arange(items), rng.choice(items, ratings - items, p=fame / fame.sum())]
    raters, rated = np.divmod(np.unique(rng.integers(users, size=ratings) * items + rated), items)
    stars = 3.5 + rng.normal(0, 0.5, items)[rated] + rng.normal(0, 0.6, len(rated))
    for _ in range(4):
        stars += rng.normal(0, 0.5, users)[raters] * rng.normal(0, 0.5, items)[rated]
    columns = {"user": raters, "item": rated, "rating": np.rint(stars).clip(1, 5).astype(np.int8)}
    pd.DataFrame(columns).to_csv(path, index=False)


class RescoringQuota(Quota):
    def policy(self) -> Any:
        return lambda _, context: by_quota(
            fairrec_gym.Shortlist.whole(context, self.scores(context.users)), self.visible.targets
        )


class RescoringFrankWolfe(FrankWolfe):
    def _policy_with(self, hyperparameters: dict[str, float], memory: Any = None) -> Any:
        allocate = self.allocator(**hyperparameters)
        return lambda observation, context: allocate(
            observation, fairrec_gym.Shortlist.whole(context, self.predictor.predict(context.users))
        )


def timed(function: Any, *arguments: Any, **keywords: Any) -> tuple[float, Any]:
    start = time.process_time()
    result = function(*arguments, **keywords)
    return time.process_time() - start, result


def shortlists(log: Path) -> None:
    write_sparse_log(log, users=2000, items=30_000, ratings=400_000)
    fairrec_gym.train("quota", CUSTOM, ratings=log)  # builds the world, and compiles

    def trial(agent: type, **options: Any) -> tuple[float, float, list[str]]:
        tuning, run = timed(fairrec_gym.train, agent, CUSTOM, options=options, ratings=log)
        scoring, result = timed(run.evaluate)
        return tuning, scoring, result.steps["item"].tolist()

    (_, ours, items), (_, plain, expected) = map(trial, (Quota, RescoringQuota))
    print(f"Evaluating quota: {plain / ours:.1f} times as fast. The same items: {items == expected}.")
    (ours, _, items), (plain, _, expected) = (
        trial(cls, predictor="visible") for cls in (FrankWolfe, RescoringFrankWolfe)
    )
    print(f"Tuning frank-wolfe: {plain / ours:.1f} times as fast. The same items: {items == expected}.")


def ml_32m(log: Path) -> None:
    in_new_process(write_sparse_log, log, 200_000, 84_000, 32_000_000)
    building, visible = timed(lambda: gym.make(CUSTOM, ratings=log).unwrapped.batch.visible)
    print(f"{len(visible.user_ids):,} users and {len(visible.groups):,} items: {building:.0f} s to build.")
    scoring, result = timed(lambda: fairrec_gym.train("quota", CUSTOM, ratings=log).evaluate())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"Scoring {len(result.users):,} users: {scoring / building:.2f} of that. Peak: {peak:.1f} GB.")


def build(env_id: str, keywords: dict[str, Any]) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of CPU, and peak GB."""
    clock, cpu = time.perf_counter(), time.process_time()
    gym.make(env_id, **keywords)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return time.perf_counter() - clock, time.process_time() - cpu, peak


def added_megabytes(keywords: dict[str, Any], barrier: Any) -> float:
    """Counts a page that the workers share as an eighth for each."""
    barrier.wait()
    before = psutil.Process().memory_full_info().pss
    barrier.wait()
    work = stepping(gym.make(CUSTOM, **keywords), 300)
    work()
    barrier.wait()
    after = psutil.Process().memory_full_info().pss
    barrier.wait()
    return (after - before) / 1e6


def in_new_process(function: Any, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def ten_times(log: Path) -> None:
    keywords = {"ratings": log}
    print(f"\n{in_new_process(write_log, log)}, from a CSV file.")
    in_new_process(build, "FairRec-Synthetic-v0", {})  # compiles
    small_clock, _, _ = in_new_process(build, "FairRec-ML1M-v0", {})
    clock, cpu, peak = in_new_process(build, CUSTOM, keywords)
    print(
        f"Built in {clock / small_clock:.1f}x ML-1M's {small_clock:.1f} s: {cpu / clock:.1f} cores, "
        f"{peak:.1f} GB."
    )

    spawn = multiprocessing.get_context("spawn")
    with spawn.Manager() as manager, ProcessPoolExecutor(WORKERS, spawn) as pool:
        added = pool.map(added_megabytes, [keywords] * WORKERS, [manager.Barrier(WORKERS)] * WORKERS)
        print(f"Each of {WORKERS} workers adds at most {max(added):.0f} MB.\n")

    items = fairrec_gym.visible(CUSTOM, **keywords).item_vectors
    single, batched = (
        stepping(gym.make(CUSTOM, **keywords), 450),
        stepping_rows(gym.make_vec(CUSTOM, 256, **keywords), 16),
    )
    compare("`gym.make`, at ten times", single, "Product and argmax", product(items, 1, 450), 5)
    compare(
        "`make_vec` of 256, at ten times",
        batched,
        "Batched product and argmax",
        product(items, 256, 16),
        5,
    )
    clock = time.process_time()
    large = gym.make_vec(CUSTOM, 256, action="candidate", **keywords)
    clock, small = time.process_time() - clock, gym.make_vec("FairRec-ML1M-v0", 256, action="candidate")
    compare(
        "`make_vec`, 20 candidates, at ten times",
        stepping_rows(large, 160),
        "ML-1M",
        stepping_rows(small, 160),
    )
    stored = max(log.with_name("worlds").glob("shortlists-*"), key=lambda path: path.stat().st_size)
    print(f"\nIts shortlists took {clock:.0f} s once, and hold {stored.stat().st_size / 1e6:.0f} MB.")


if __name__ == "__main__":
    chosen = {"": ten_times, "shortlists": shortlists, "ml-32m": ml_32m}["".join(sys.argv[1:])]
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        os.environ["FAIRREC_CACHE"] = f"{folder}/worlds"
        chosen(Path(folder) / "log.csv")
