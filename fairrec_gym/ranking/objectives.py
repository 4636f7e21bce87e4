"""What BPR, ILE and IPS minimise, each as the derivative of a batch's objective by its samples' losses.

The gradients of ILE's distances by the group losses are in closed form. `penalty` has the distances.
"""

from collections.abc import Callable

import numpy as np

SMALLEST_LOSS = 1e-12  # keeps the entropy's logarithm finite

# (losses (n,), the positives' item rows (n,)) -> derivatives (n,)
Objective = Callable[[np.ndarray, np.ndarray], np.ndarray]

PAPER_STRENGTHS = {"std": 0.25, "ent": 0.04, "mad": 0.3}  # lambda for MovieLens-1M in the paper's Table 2


def std_gradient(losses: np.ndarray) -> np.ndarray:
    """(G,) -> (G,). Where all losses are equal the distance has a corner, and the gradient is 0."""
    deviations = losses - losses.mean()
    spread = np.sqrt(len(losses) * (deviations @ deviations))
    return (deviations - deviations.mean()) / spread if spread else np.zeros_like(losses)


def ent_gradient(losses: np.ndarray) -> np.ndarray:
    """(G,) -> (G,)."""
    losses = np.maximum(losses, SMALLEST_LOSS)
    shares = losses / losses.sum()
    entropy = -shares @ np.log(shares)
    return np.exp(entropy) * (np.log(shares) + entropy) / losses.sum()


def mad_gradient(losses: np.ndarray) -> np.ndarray:
    """(G,) -> (G,)."""
    signs = np.sign(losses - losses.mean())
    return (signs - signs.mean()) / len(losses)


GRADIENTS = {"std": std_gradient, "ent": ent_gradient, "mad": mad_gradient}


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
