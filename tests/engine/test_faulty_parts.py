"""A part that gives nonsense is named."""

from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import fairrec_gym
from fairrec_gym import InputError, testing
from fairrec_gym.world.protocols import random_half
from tests.logs import SYNTHETIC


def play(env_id=SYNTHETIC, **keywords):
    envs = gym.make_vec(env_id, 4, **keywords)
    envs.reset(seed=0)
    for _ in range(5):
        envs.step(envs.action_space.sample())


def one_number(terms):
    return terms.relevance.mean()


def a_column(terms):
    return terms.relevance[:, None]


def not_a_number(terms):
    return terms.relevance * np.nan


def centred(terms):
    return terms.relevance - terms.relevance.mean()


@pytest.mark.parametrize(
    ("reward", "message"),
    [
        (one_number, r"one_number gave float64 of shape \(\).*shape \(4,\)"),
        (a_column, r"a_column gave float64 of shape \(4, 1\)"),
        (not_a_number, "not_a_number gave the reward nan"),
        (lambda terms: terms.relevance, "top level of a module"),
        (f"{__name__}:nothing", "Could not load the reward"),
        (f"{__name__}:SYNTHETIC", "not a function"),
    ],
)
def test_a_faulty_reward(reward, message):
    with pytest.raises(InputError, match=message):
        play(reward=reward)


def test_the_check_finds_a_reward_that_mixes_rows():
    with pytest.raises(AssertionError, match="centred lets one row of a batch change another"):
        testing.check_reward(centred)


class Faulty(fairrec_gym.Simulator):
    fault: str = ""

    def fit(self, ratings, rng):
        return {"noise": np.array([np.random.default_rng().random()])} if self.fault != "model" else self

    def rate(self, model, users, items):
        return {
            "shape": np.full((len(users), 1), 3.0),
            "nan": np.full(len(users), np.nan),
            "scale": np.full(len(users), 0.5),
            "drawn": np.random.default_rng().uniform(1, 5, len(users)),
            "unseeded": np.full(len(users), 1 + model["noise"][0]),
        }[self.fault]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("shape", InputError, r"Faulty gave float64 of shape \(2000, 1\)"),
        ("nan", InputError, "Faulty gave the rating nan"),
        ("scale", InputError, "Faulty gave the rating 0.5. It must lie from 1 to 5"),
        ("model", InputError, "Faulty must return a dict of arrays"),
        ("drawn", AssertionError, "Faulty rates a pair otherwise"),
        ("unseeded", AssertionError, "Faulty draws in fit"),
    ],
)
def test_a_faulty_simulator(fault, error, message):
    with pytest.raises(error, match=message):
        testing.check_simulator(Faulty, fault=fault)
    if error is InputError:
        with pytest.raises(InputError, match="Faulty"):
            play(simulator=Faulty, fault=fault)


FAULTS = ["rating", "observation", "index", "carry-over", "shape", "fairness"]


class Mood(NamedTuple):
    fault: int
    mood: np.ndarray

    @classmethod
    def start(cls, task, world, rows):
        return cls(
            FAULTS.index(task.fault), np.zeros(rows if task.fault == "shape" else (rows, 1)).reshape(rows, -1)
        )

    @staticmethod
    def observed(visible):
        return {"mood": spaces.Box(0, 1, (2 if visible.settings["fault"] == "shape" else 1,))}

    def adjust_rating(self, row, step):
        if self.fault == 0:
            step.rating += 5
        elif self.fault == 1:
            self.mood[row, 0] = np.nan
        elif self.fault == 2:
            self.mood[row, 1] = 1
        elif self.fault == 3:
            self.mood[row, 0] = (1 + self.mood[row, 0]) / 2


@fairrec_gym.register_task
class Moody(fairrec_gym.Task):
    fault: str = "rating"
    mechanics = (Mood,)

    @staticmethod
    def fairness(target, exposure, progress):
        return target - exposure if target < 0.9 else np.nan


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"fault": "rating"}, r"Moody gave the rating \d+. It must lie from 1 to 5"),
        ({"fault": "observation"}, "Moody gave the mood nan"),
        ({"fault": "index"}, "Moody failed in a hook: index is out of bounds"),
        ({"fault": "shape"}, r"Moody needs a mechanic whose field 'mood' is an array of shape \(rows, 2\)"),
        ({"fault": "fairness", "weights": [1000, 1, 1, 1, 1]}, "Moody gave the fairness term nan"),
        ({"fault": 3}, "fault=3 must be text"),
    ],
)
def test_a_faulty_task(keywords, message):
    with pytest.raises(InputError, match=message):
        play("FairRec-Synthetic-Moody-v0", **keywords)


@pytest.mark.slow
def test_the_check_finds_state_that_outlives_an_episode():
    with pytest.raises(AssertionError, match="Moody carries something over"):
        testing.check_task("FairRec-Synthetic-Moody-v0", fault="carry-over")


def plain_python(value):
    return value


@fairrec_gym.register_task
class Uncompilable(fairrec_gym.Task):
    @staticmethod
    def fairness(target, exposure, progress):
        return plain_python(target)


@fairrec_gym.register_task
class Clashing(fairrec_gym.Task):
    seed: int = 0


@pytest.mark.slow
def test_a_hook_that_numba_cannot_compile_is_named():
    with pytest.raises(InputError, match=r"Uncompilable cannot be compiled by numba: .*plain_python"):
        play("FairRec-Synthetic-Uncompilable-v0")


class Misspelt(NamedTuple):
    @classmethod
    def start(cls, task, world, rows):
        return cls()

    def after_steps(self, row, step):
        step.leaves = True


@fairrec_gym.register_task
class Typo(fairrec_gym.Task):
    mechanics = (Misspelt,)


def test_a_misspelt_hook_or_member_is_not_ignored():
    with pytest.raises(InputError, match="has a method after_steps, which nothing calls"):
        play("FairRec-Synthetic-Typo-v0")
    with pytest.raises(InputError, match=r"defines mechanic, which nothing uses. If mechanics is meant"):
        type("Singular", (fairrec_gym.Task,), {"mechanic": (Mood,)})


def test_a_name_that_is_taken_is_refused():
    with pytest.raises(InputError, match="Clashing has a field 'seed'"):
        play("FairRec-Synthetic-Clashing-v0")
    with pytest.raises(InputError, match="cannot be named 'Platform'"):
        fairrec_gym.register_task(Clashing, "Platform")


def even_items(visible, log):
    return fairrec_gym.Offers.only(log.select(log.item_rows % 2 == 0))


EVEN = fairrec_gym.Protocol(random_half, even_items, "bpmf")


def test_a_protocol_of_ones_own_may_list_what_is_offered():
    result = fairrec_gym.train(
        "random", SYNTHETIC, protocol=f"{__name__}:EVEN", horizon=1, history=1
    ).evaluate()
    shown = result.steps.query("group != ''")
    rows = fairrec_gym.visible(SYNTHETIC).ratings.items
    assert (
        len(shown) > 280 and shown["logged"].all() and {rows.row(item) % 2 for item in shown["item"]} == {0}
    )
