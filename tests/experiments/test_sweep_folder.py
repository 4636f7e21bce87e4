import json

import pytest

from fairrec_gym.experiments.plan import Entrant, Plan
from fairrec_gym.experiments.sweep import SweepFolder
from fairrec_gym.experiments.workers import run_job
from fairrec_gym.records.migrations import BENCHMARK_RUNS


@pytest.mark.parametrize(
    ("worst_off", "distinct_items", "spread"),
    [(0, [4, 0], 0), (0.3, [4, 1], 0.2), (0, [4, 1], 0.2), (0, None, 0), (0.3, None, 0.2)],
    ids=["unshown", "all shown", "shown with no attention", "published, unshown", "published, all shown"],
)
def test_a_stored_spread_is_0_if_a_group_was_never_shown(worst_off, distinct_items, spread):
    summary = {"worst_off": worst_off, "group_spread": 0.2}
    record = {
        "key": {"keywords": {"dataset": "ml-1m"}},
        "summary": summary,
        "published": distinct_items is None,
    }
    if distinct_items:
        record["groups"] = {"distinct_items": distinct_items}
    assert BENCHMARK_RUNS[2](record)["summary"] == summary | {"group_spread": spread}


def test_a_run_is_stored_as_it_was_made_and_its_counts_stay_whole(tmp_path):
    (job,) = Plan(["FairRec-Synthetic-v0"], [Entrant("random", "random")], 1, 100, {"horizon": 4}).jobs()
    folder, made = SweepFolder(tmp_path, "bench", ()), run_job(job)
    folder.keep(made)
    (read,) = folder.records()
    assert json.dumps(read.stored()) == json.dumps(made.stored())
    assert type(read.summary["distinct_items"]) is int
    assert not {"items", "run_folder", "scored_users"} & {*read.stored(), *read.stored()["key"]}
