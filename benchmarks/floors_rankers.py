"""Plays `fairco` and `p-mmf` on Floors' candidates, with each period as an episode of theirs.

cd benchmarks
fairrec bench --env FairRec-Jester-Floors-v0 --out ../runs/rankers \
    --agents floors_rankers:PeriodFairCo,floors_rankers:PeriodMaxMin
"""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from fairrec_gym import Shortlist
from fairrec_gym.baselines.rerank import FairCo, ProviderMaxMin
from fairrec_gym.harness.rule import TunedAgent


class WithinPeriods(TunedAgent):
    """Its ranker sees the counts of this period alone, which it takes to be of the usual length."""

    env_settings: ClassVar = {"action": "candidate"}

    def _policy_with(self, hyperparameters, memory=None):
        allocate = self.allocator(**hyperparameters)
        length = self.visible.task.period * self.visible.play.horizon
        before = {"ledger": 0, "elapsed": 0}

        def act(seen, context):
            begins = context.new_visit & (seen["period_progress"][:, 0] == 0)
            before["ledger"] = np.where(begins[:, None], context.ledger, before["ledger"])
            before["elapsed"] = np.where(begins, context.elapsed, before["elapsed"])
            counts = {name: getattr(context, name) - start for name, start in before.items()}
            period = replace(context, **counts, length=np.full_like(context.length, length))
            items = context.candidates
            slots = Shortlist(period, items, seen["candidate_relevance"], np.ones(items.shape, bool), False)
            return (items == allocate(seen, slots)[:, None]).argmax(1)

        return act


class PeriodFairCo(WithinPeriods):
    GRIDS, START, allocator = FairCo.GRIDS, FairCo.START, FairCo.allocator


class PeriodMaxMin(WithinPeriods):
    GRIDS, START, allocator = ProviderMaxMin.GRIDS, ProviderMaxMin.START, ProviderMaxMin.allocator
