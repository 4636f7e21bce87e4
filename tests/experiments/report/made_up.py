"""Rows of results.csv with figures that a test chooses."""

import math

import pandas as pd

from fairrec_gym.harness.metrics import METRICS

_PLAIN = {name: 0.5 for name, metric in METRICS.items() if metric.sign and name not in ("ndcg", "ee")} | {
    "env": "FairRec-ML1M-v0",
    "fairness_weight": math.nan,
    "fairness_metric": "propfair",
    "reads_hidden": False,
    "reaches_every_group": True,
    "own_vectors": False,
    "real_share": 0.5,
    "test_users": 200,
    "users_left_out": 0,
    "protocol": "strict",
    "published": False,
    "offline": False,
    "setting": "",
    "steps": 1000,
    "steps_taken": 1024,
    "validation_steps": 300,
    "cpu_seconds": 1.5,
}


def runs(agent, returns, **columns):
    """A row for each return, in worlds 0, 1 and so on."""
    return pd.DataFrame(_PLAIN | {"agent": agent, "seed": range(len(returns)), "return": returns} | columns)


def results(*parts):
    return pd.concat(parts, ignore_index=True)
