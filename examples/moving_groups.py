"""A task of your own, in which showing an item can make it popular, as in FCPO (Ge et al. 2021).

cd examples
fairrec bench --env moving_groups:FairRec-Synthetic-MovingGroups-v0 --agents mf --out ../runs/moving
"""

from typing import ClassVar, NamedTuple

import numpy as np

import fairrec_gym
from fairrec_gym.tasks.platform import Platform


class Charts(NamedTuple):
    """The fifth of the items that have been shown most are popular, and showing one costs 1."""

    past: np.ndarray  # (items,) the visible ratings, counted as one episode's showings
    showings: np.ndarray  # (rows, items)
    candidate_popular: np.ndarray  # (rows, items)
    turnover: np.ndarray  # (rows,) the share of the popular items that were not so at the start

    @classmethod
    def start(cls, task, world, rows):
        counts = world.visible.ratings.item_counts
        past = counts / counts.sum() * task.visits * world.visible.play.horizon
        return cls(past, np.zeros((rows, len(past))), np.zeros((rows, len(past))), np.zeros(rows))

    @staticmethod
    def observed(visible):
        return {"candidate_popular": fairrec_gym.CandidateFeature("item")}

    def recorded(self):
        return {"turnover": self.turnover}

    def begin_episode(self, row, user):
        for item, count in enumerate(self.past):  # Loops compile faster than NumPy's slices.
            self.showings[row, item] = count

    def begin_visit(self, row, user):
        rank, risen = len(self.past) * 4 // 5, 0
        cut, first_cut = np.sort(self.showings[row])[rank], np.sort(self.past)[rank]
        for item, count in enumerate(self.showings[row]):
            self.candidate_popular[row, item] = count > cut
            risen += count > cut and self.past[item] <= first_cut
        self.turnover[row] = risen / max(self.candidate_popular[row].sum(), 1)

    def adjust_terms(self, row, step):
        if step.allowed:
            self.showings[row, step.item] += 1
            step.cost = self.candidate_popular[row, step.item]
            step.fairness = -step.cost


def turnover(run):
    return run.recorded["turnover"][run.steps["done"]].mean()


class MovingGroups(Platform):
    mechanics = (*Platform.mechanics, Charts)
    own_metrics: ClassVar = {"turnover": fairrec_gym.Metric("Turnover", +1, compute=turnover)}

    def fairness_metric(self, groups, horizon):
        return "turnover"

    def progress(self, steps):
        return steps.groupby("visit", as_index=False)[["turnover", "cost"]].mean()


def avoid_popular(observation):
    """The best for this step's reward."""
    eta = observation["diversity"]
    return ((1 - eta) * observation["candidate_relevance"] - eta * observation["candidate_popular"]).argmax(1)


fairrec_gym.register_task(MovingGroups, groups="popularity", action="candidate")

if __name__ == "__main__":
    print(fairrec_gym.evaluate(avoid_popular, "FairRec-Synthetic-MovingGroups-v0"))
