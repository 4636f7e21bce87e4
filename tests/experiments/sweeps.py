"""A small market to sweep, and ways to watch a sweep."""

import csv
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from fairrec_gym.experiments.workers import run_job

ENV = "FairRec-Custom-v0"
STEPS = 240
FAIRREC = [sys.executable, "-c", "from fairrec_gym.cli import main; main()"]
SUPPLIERS = ["=1+1", "</script><script>window.hacked=1</script>", r"$5 \frac{ and $6", "書店 & co_1"]
TITLE = "<img src=x onerror=window.hacked=1> {}"


def write_market(folder, items=40, suppliers=SUPPLIERS):
    """Files whose ids have leading zeros and whose names look like markup. Gives their keywords."""
    rng = np.random.default_rng(0)
    quality = rng.normal(3.6, 0.8, items)
    rated = [
        (f"{user:03}", f"{item:04}", int(np.clip(round(rng.normal(quality[item], 0.8)), 1, 5)))
        for user in range(80)
        for item in sorted({*rng.choice(items, 20, replace=False), *range(user, items, 80)})
    ]
    tables = {
        "ratings": [("user", "item", "rating"), *rated],
        "groups": [("item", "group"), *((f"{i:04}", suppliers[i % len(suppliers)]) for i in range(items))],
        "titles": [("item", "title"), *((f"{i:04}", TITLE.format(i)) for i in range(items))],
    }
    for name, rows in tables.items():
        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
    return {name: str(folder / f"{name}.csv") for name in tables} | {"horizon": 6}


def write_agents(folder, module):
    return Path(shutil.copy(Path(__file__).with_name("toy_agents.py"), folder / f"{module}.py"))


def arguments(keywords):
    pairs = [word for name, value in keywords.items() for word in ("--set", f"{name}={value}")]
    return ["bench", "--env", ENV, "--steps", str(STEPS), "--workers", "1", *pairs]


def contents(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()
    }


def figures(folder):
    return pd.read_csv(folder / "results.csv").drop(columns="cpu_seconds")


def wait_until(condition):
    for _ in range(2400):
        if condition():
            return
        time.sleep(0.05)
    raise TimeoutError


def in_this_process(patch):
    """Spares a sweep the start of its workers."""

    def run_here(jobs, workers):
        for job in jobs:
            yield job, run_job(job)

    patch.setattr("fairrec_gym.experiments.sweep.run_locally", run_here)
