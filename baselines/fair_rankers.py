"""Three published online rankers. docs/agents/fair-rankers.md lists the departures.

Each adds a bonus for every group to the predictor's scores, and sorts once for the whole slate.
"""

from typing import ClassVar

import numpy as np

from fairrec_gym.baselines.rerank import Price, prices
from fairrec_gym.engine.shortlists import Shortlist
from fairrec_gym.harness.rule import Allocator, Rule
from fairrec_gym.harness.search import powers_of_two

# Taken off the scores of a group that has spent its budget, so that it comes last.
_OVER_BUDGET = 1e3


class FairCo(Price):
    """A proportional controller of exposure over merit (Morik, Singh, Hong and Joachims 2020).

    Its error differs from `price`'s bonus by a constant, so on single items the two are one agent.
    """

    def allocator(self, strength: float) -> Allocator:
        def allocate(_: object, shortlist: Shortlist) -> np.ndarray:
            context = shortlist.context
            bonuses = prices(context, self.visible.targets, strength)
            return shortlist.best(bonuses=context.slate_size * bonuses)

        return allocate


class ProviderMaxMin(Rule):
    """P-MMF (Xu et al. 2023): momentum descent on the dual of max-min fairness, with a budget for each group.

    `trade_off` is the paper's lambda, `rate` its step size, and `momentum` the newest gradient's weight.
    The gradient is what is left of a group's budget, less what it was just shown. With `whole_budget` at 1
    it takes the whole budget there, as the authors' later code in FairDiverse does. With `capped` at 0, a
    group that has spent its budget is held back by its dual alone.
    """

    GRIDS: ClassVar = {
        "rate": powers_of_two(-15, 4, 0.25),
        "trade_off": powers_of_two(-8, 7, 0.5),
        "momentum": powers_of_two(-4, 0, 0.5),
        "whole_budget": [0.0, 1.0],
        "capped": [0.0, 1.0],
    }
    START: ClassVar = {"rate": 0.125, "trade_off": 1.0, "momentum": 0.5, "whole_budget": 1.0, "capped": 0.0}

    def allocator(
        self, rate: float, trade_off: float, momentum: float, whole_budget: float, capped: float
    ) -> Allocator:
        targets = self.visible.targets
        budgets = (1 + 1 / len(targets)) * targets
        momentum = min(momentum, 1)
        last: dict[str, np.ndarray] = dict.fromkeys(("duals", "gradient", "ledger"), np.zeros(1))
        last["elapsed"] = np.zeros(1, np.int64)

        def allocate(_: object, shortlist: Shortlist) -> np.ndarray:
            context = shortlist.context
            ledger = context.ledger
            length = context.length[:, None]
            left = budgets - ledger / length
            # In serving, other visits may have taken steps since this policy's last. It takes those at once.
            steps = (context.elapsed - last["elapsed"])[:, None]
            summed = steps * (budgets if whole_budget else left) - (ledger - last["ledger"])
            newest = summed / np.maximum(steps, 1)
            gradient = momentum * newest + (1 - momentum) * last["gradient"]
            descent = gradient + (summed - newest)
            weighted = budgets * last["duals"] - rate / np.sqrt(length) * descent / budgets
            duals = within_dual_region(weighted, trade_off) / budgets
            duals[context.new_episode] = 0
            gradient[context.new_episode] = 0
            last.update(duals=duals, gradient=gradient, ledger=ledger, elapsed=context.elapsed)
            return shortlist.best(bonuses=-duals - np.where(left <= 0, capped * _OVER_BUDGET, 0))

        return allocate


def within_dual_region(points: np.ndarray, radius: float) -> np.ndarray:
    """The nearest (rows, l) points whose negative parts add up to no less than `-radius`."""
    debts = np.maximum(-points, 0)
    largest = -np.sort(-debts, axis=1)
    cut = ((largest.cumsum(1) - radius) / np.arange(1, points.shape[1] + 1)).max(1, keepdims=True)
    return points + np.minimum(debts, np.maximum(cut, 0))


class FrankWolfe(Rule):
    """Offr (Usunier, Do and Dohmatob 2022): ascends utility less `beta` times the gaps' smoothed norm.

    With `pacing`, beta grows from 0 and is whole after `1 / pacing` of the episode.
    """

    GRIDS: ClassVar = {
        "beta": powers_of_two(-4, 13),
        "smoothing": powers_of_two(-16, 0, 1),
        "pacing": powers_of_two(-1, 8, 0.5),
    }
    START: ClassVar = {"beta": 1.0, "smoothing": 2.0**-8, "pacing": 4.0}

    def allocator(self, beta: float, smoothing: float, pacing: float) -> Allocator:
        targets = self.visible.targets

        def allocate(_: object, shortlist: Shortlist) -> np.ndarray:
            context = shortlist.context
            elapsed = context.elapsed[:, None]
            gaps = (context.ledger - targets * elapsed) / np.maximum(elapsed, 1)
            norm = np.sqrt(smoothing + (gaps**2).mean(1, keepdims=True))
            paced = beta * np.minimum(pacing * elapsed / context.length[:, None], 1)
            return shortlist.best(bonuses=-paced * gaps / (len(targets) * norm))

        return allocate
