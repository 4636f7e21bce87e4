"""Training, validation and test episodes are alike in length."""

import json

import gymnasium as gym
import numpy as np
import pytest

import fairrec_gym
from fairrec_gym import InputError
from fairrec_gym.engine.schedule import Schedule, alike_visits
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.harness.rollout import deal
from tests.logs import small_log, synthetic

PLATFORM = synthetic("-Platform")


@pytest.mark.parametrize("make", [gym.make, gym.make_vec, fairrec_gym.visible])
def test_more_visits_than_a_split_can_fill_are_refused(make):
    with pytest.raises(InputError, match=r"1000 users in training, 1\d\d in validation.*Use visits=1\d\d"):
        make(PLATFORM, visits=1000)


def test_the_default_shrinks_for_all_splits():
    scenario = Scenario.of("FairRec-Custom-Platform-v0", ratings=small_log())
    visits = len(scenario.visible.splits["validation"])
    assert scenario.config.task.visits == visits < 15
    assert min(map(len, deal(scenario.but(users="test")))) >= visits / 2


@pytest.mark.parametrize(
    ("visits", "validation", "kept"), [(20, 21, 20), (20, 19, 20), (7, 150, 7), (140, 150, 100)]
)
def test_near_equal_lengths_are_alike(visits, validation, kept):
    splits = {"train": 7 * validation, "validation": validation, "test": 2 * validation}
    assert alike_visits(Schedule(visits), {name: np.arange(size) for name, size in splits.items()}) == kept


def test_a_stored_run_opens_whatever_its_lengths(tmp_path):
    fairrec_gym.train("mf", PLATFORM, horizon=1, out=tmp_path)
    record = json.loads((tmp_path / "run.json").read_bytes())
    record["keywords"]["visits"] = 1000
    (tmp_path / "run.json").write_text(json.dumps(record))
    assert fairrec_gym.load_run(tmp_path).evaluate().users["episode"].nunique() == 1
