import numpy as np
import pytest

import fairrec_gym
from fairrec_gym.harness.bound import validation_score
from fairrec_gym.harness.registry import agent_class
from fairrec_gym.world.visible import shrunk_means

ENV = "FairRec-Synthetic-Popularity-v0"

SETTINGS = {
    "greedy": {"precision": 0.9, "cost": 0.4, "reward": 1},
    "middle": {"precision": 0.7, "cost": 0.1 + 0.2, "reward": 3},
    "strict": {"precision": 0.0, "cost": 0.1, "reward": 2},
}


@pytest.mark.parametrize(
    ("bound", "best"), [(None, "middle"), (0.5, "greedy"), (0.3, "middle"), (0.2, "strict"), (0, "strict")]
)
def test_the_most_precise_within_the_bound_scores_highest_or_else_the_least_costly(bound, best):
    assert max(SETTINGS, key=lambda name: validation_score(SETTINGS[name], bound)) == best


class EverFairer(fairrec_gym.Agent):
    """Each checkpoint pulls harder towards the groups that are behind."""

    pull = 0.0

    def learn(self, training):
        pulls = iter([0.01, 0.03, 0.1, 0.3, 10])
        for step in training.play(self.policy(), rows=10):
            self.pull = next(pulls) if step.context.elapsed[0] % 2 else self.pull

    def policy(self):
        means = shrunk_means(self.visible)
        groups, targets = self.visible.groups, self.visible.targets
        return lambda _, now: now.best(means + self.pull * now.deficits(targets)[:, groups])

    def state(self):
        return {"pull": np.array(self.pull)}

    def restore(self, state):
        self.pull = float(state["pull"])


def test_the_checkpoint_is_the_most_precise_that_keeps_the_bound():
    run = fairrec_gym.train(EverFairer, ENV, steps=100, bound=0.2)
    curve = run.record["curve"]
    within = [point["precision"] for point in curve if point["cost"] <= 0.2]
    assert curve[run.record["kept"]]["precision"] == max(within) < max(point["precision"] for point in curve)
    assert not run.evaluate().missed_bound


def test_a_result_says_when_the_bound_could_not_be_kept(tmp_path):
    fairrec_gym.train("most-popular", ENV, bound=0.1, out=tmp_path)
    result = fairrec_gym.load_run(tmp_path).evaluate()
    assert result.missed_bound and "could not keep its bound" in repr(result)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keyword", "option", "bound"), [(None, None, 0.1), (0.3, None, 0.3), (0.3, 0.2, 0.2), (0, None, 0)]
)
def test_lagrangian_ppo_takes_the_bound_as_its_own(keyword, option, bound):
    cls = agent_class("lagrangian-ppo")
    agent = cls(
        fairrec_gym.visible(ENV, bound=keyword, **cls.env_settings | {"candidates": 20}),
        bound=option,
        margin=0,
    )
    scores = [agent.checkpoint_score({"precision": 0.5, "cost": cost}) for cost in (bound, bound + 0.01)]
    assert scores[0] == 0.5 and scores[1] < 0
