"""What BPR, ILE and IPS minimise, each as the derivative of a batch's objective by its samples' losses."""

from collections.abc import Callable

import numpy as np

from fairrec_gym.ranking.distances import GRADIENTS

# (losses (n,), the positives' item rows (n,)) -> derivatives (n,)
Objective = Callable[[np.ndarray, np.ndarray], np.ndarray]

PAPER_STRENGTHS = {"std": 0.25, "ent": 0.04, "mad": 0.3}  # lambda for MovieLens-1M in the paper's Table 2


def mean_loss(losses: np.ndarray, items: np.ndarray) -> np.ndarray:
    return np.full(len(losses), 1 / len(losses))


def equalized_loss(item_groups: np.ndarray, distance: str, strength: float) -> Objective:
    """ILE: `mean(losses) + strength * ile_penalty(losses, item_groups[items], distance)`."""
    gradient = GRADIENTS[distance]

    def derivatives(losses: np.ndarray, items: np.ndarray) -> np.ndarray:
        groups = item_groups[items]
        sizes = np.bincount(groups)
        present = np.flatnonzero(sizes)
        by_group = np.zeros(len(sizes))
        mean_losses = np.bincount(groups, losses)[present] / sizes[present]
        by_group[present] = gradient(mean_losses) / sizes[present]
        return (1 / len(losses) + strength * by_group)[groups]

    return derivatives


def propensity_weighted_loss(item_counts: np.ndarray, strength: float) -> Objective:
    """IPS: each loss divided by its item's count to the power `strength`.

    The weights average 1 over the interactions, so that gradients stay well above Adam's epsilon.
    """
    weights = np.maximum(item_counts, 1) ** -float(strength)
    weights /= np.average(weights, weights=item_counts)
    return lambda losses, items: weights[items] / len(losses)
