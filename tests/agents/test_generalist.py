"""`generalist` learns, with one setting, tasks that it has never heard of."""

import numpy as np
import pytest

import fairrec_gym
from fairrec_gym import InputError
from fairrec_gym.agents.generalist import Network, train
from tests.logs import SYNTHETIC

SLOTS = 6


class Toy:
    """One marked slot earns nothing now, and `payoff` at the end. The others earn their worth.

    The situation's `taste` says whether high or low worth is wanted.
    """

    LENGTH = 6

    def __init__(self, rows, payoff):
        self.rows, self.payoff = rows, payoff

    def reset(self, seed):
        self.rng, self.time, self.saved = np.random.default_rng(seed), 0, np.zeros(self.rows)
        return self.observe(), {}

    def observe(self):
        marked = self.rng.integers(SLOTS, size=(self.rows, 1)) == np.arange(SLOTS)
        parts = {
            "candidate_worth": self.rng.uniform(-1, 1, marked.shape) * ~marked,
            "candidate_marked": marked,
            "taste": self.rng.choice([-1, 1], (self.rows, 1)),
            "saved": self.saved[:, None],
            "time": np.full((self.rows, 1), self.time),
        }
        self.seen = {name: part.astype(np.float32) for name, part in parts.items()}
        return self.seen

    def step(self, actions):
        chosen = np.arange(self.rows), actions
        rewards = self.seen["candidate_worth"][chosen] * self.seen["taste"][:, 0]
        self.time = (self.time + 1) % self.LENGTH
        if self.time == 0:  # A slot that is marked in the last step is too late, so no reward tells of it.
            rewards, self.saved = rewards + self.payoff * self.saved, np.zeros(self.rows)
        else:
            self.saved = self.saved + self.seen["candidate_marked"][chosen]
        over = np.full(self.rows, self.time == 0)
        return self.observe(), rewards, over, np.zeros_like(over), {}


def share_of_the_best(policy, payoff):
    def best(seen):
        later = payoff * seen["candidate_marked"] * (seen["time"] < Toy.LENGTH - 1)
        return (seen["candidate_worth"] * seen["taste"] + later).argmax(1)

    def earned(policy):
        toy = Toy(500, payoff)
        toy.reset(99)
        return sum(toy.step(policy(toy.seen))[1].mean() for _ in range(Toy.LENGTH))

    return earned(policy) / earned(best)


def trained(payoff, steps=15_000, **options):
    return train(lambda rows, autoreset_mode=None: Toy(rows, payoff), steps, 0, **options)


@pytest.mark.slow
@pytest.mark.parametrize("payoff", [0, 3], ids=["no lookahead", "lookahead"])
def test_one_setting_learns_a_task_with_lookahead_and_one_without(payoff):
    untrained = Network(Toy(1, payoff).reset(0)[0], 0).act
    assert share_of_the_best(untrained, payoff) < 0.3
    assert share_of_the_best(trained(payoff), payoff) > 0.9


@pytest.mark.slow
def test_the_task_with_a_payoff_does_need_lookahead():
    assert share_of_the_best(trained(3, gamma=0), 3) < 0.4


@pytest.mark.slow
def test_it_learns_from_a_memory_that_is_smaller_than_the_budget():
    assert share_of_the_best(trained(3, memory=2500), 3) > 0.9


@pytest.mark.parametrize(("options", "cause"), [({"gama": 0}, "gamma"), ({"trust": 2}, "from 0 to 1")])
def test_a_wrong_option_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        fairrec_gym.train("generalist", SYNTHETIC, options=options)


@pytest.mark.slow
def test_it_beats_a_random_slot_repeats_and_is_saved(tmp_path):
    runs = [fairrec_gym.train("generalist", SYNTHETIC, steps=8000, out=tmp_path / name) for name in "ab"]
    returns = [run.evaluate().summary["return"] for run in (*runs, fairrec_gym.load_run(tmp_path / "a"))]
    assert returns[0] == returns[1] == returns[2]
    assert returns[0] > fairrec_gym.train("random-candidate", SYNTHETIC).evaluate().summary["return"] + 0.3
