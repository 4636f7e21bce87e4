"""The gradients of ILE's distances by the group losses, in closed form. `penalty` has the distances."""

import numpy as np

SMALLEST_LOSS = 1e-12  # keeps the entropy's logarithm finite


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
