import gzip
import json

import pytest

from fairrec_gym.experiments.sweep_folder import SweepFolder, run_file

KEY = {"env": "E", "agent": "a", "label": "a", "seed": 0, "setting": {}, "keywords": {"dataset": "ml-1m"}}


@pytest.mark.parametrize(
    ("worst_off", "distinct_items", "spread"),
    [(0, [4, 0], 0), (0.3, [4, 1], 0.2), (0, [4, 1], 0.2), (0, None, 0), (0.3, None, 0.2)],
    ids=["unshown", "all shown", "shown with no attention", "published, unshown", "published, all shown"],
)
def test_a_stored_spread_is_0_if_a_group_was_never_shown(tmp_path, worst_off, distinct_items, spread):
    summary = {"worst_off": worst_off, "group_spread": 0.2}
    record = {"format": 3, "key": KEY, "summary": summary, "published": distinct_items is None}
    if distinct_items:
        record["groups"] = {"distinct_items": distinct_items}
    folder, path = SweepFolder(tmp_path, "bench", []), tmp_path / run_file(KEY)
    path.parent.mkdir(parents=True)
    path.write_bytes(gzip.compress(json.dumps(record).encode()))
    assert [run["summary"] for run in folder.records()] == [summary | {"group_spread": spread}]
