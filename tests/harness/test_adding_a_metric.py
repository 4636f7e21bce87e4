import gymnasium
import pytest

import fairrec_gym
from fairrec_gym.experiments.bench import bench, report
from fairrec_gym.harness.metrics import METRICS
from tests.harness.mistakes import Honest

MOST_SHOWN = fairrec_gym.Metric(
    "Most shown",
    -1,
    "The top item's share of showings.",
    lambda run: run.showings.max() / run.showings.sum(),
)


class Counted(fairrec_gym.Task):
    own_metrics = {"most_shown": MOST_SHOWN}  # noqa: RUF012


def leaderboard(folder):
    return (folder / "leaderboard.md").read_text()


@pytest.mark.slow
def test_one_row_puts_a_metric_in_a_result_and_a_leaderboard(monkeypatch, tmp_path):
    monkeypatch.setitem(METRICS, "most_shown", MOST_SHOWN)
    result = fairrec_gym.train(Honest, "FairRec-Synthetic-v0", steps=64).evaluate()
    expected = result.steps["item"].value_counts(normalize=True).max()
    assert result.summary["most_shown"] == pytest.approx(expected)

    # A class of our own is run in this process, which has the row.
    bench("FairRec-Synthetic-v0", [Honest], seeds=1, steps=64, out=tmp_path, metrics=["most_shown"])
    assert "Most shown" in leaderboard(tmp_path)
    assert f"{expected:.3f}" in leaderboard(tmp_path)


@pytest.mark.slow
def test_a_tasks_own_metric_is_reported_without_the_task(tmp_path):
    before = set(gymnasium.registry)
    fairrec_gym.register_task(Counted)
    try:
        chosen = {"metrics": ["most_shown"], "out": tmp_path}
        bench("FairRec-Synthetic-Counted-v0", ["quota"], seeds=1, workers=1, **chosen)
    finally:
        for env_id in set(gymnasium.registry) - before:
            del gymnasium.registry[env_id]
    (tmp_path / "leaderboard.md").unlink()
    report(tmp_path)
    assert "Most shown" in leaderboard(tmp_path)
    report(tmp_path, metrics=["most_shown"])
    assert "| Agent | Most shown |\n" in leaderboard(tmp_path)
    with pytest.raises(fairrec_gym.InputError, match=r"'least_shown' is not known.*most_shown"):
        report(tmp_path, metrics=["least_shown"])
