import pytest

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
