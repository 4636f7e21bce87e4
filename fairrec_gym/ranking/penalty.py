"""The Item Loss Equalization penalty (Prent and Mansoury), for any torch model."""

import math

import torch

from fairrec_gym.errors import InputError, check_choice
from fairrec_gym.ranking.objectives import SMALLEST_LOSS


def ile_penalty(losses: torch.Tensor, groups: torch.Tensor, distance: str = "std") -> torch.Tensor:
    """How unequal the groups' mean losses are: train on `losses.mean() + strength * ile_penalty(...)`.

    Only the groups in the batch count. The gradient is finite, and 0 where their losses are equal.

    Args:
        losses: (n,), each sample's loss, not negative and not yet averaged.
        groups: (n,), each sample's group, as any integers.
        distance: `std` (standard deviation), `mad` (mean absolute deviation) or `ent` (from the entropy).

    Returns:
        A scalar on the device of `losses`.
    """
    check_choice("distance", distance, DISTANCES)
    groups = torch.as_tensor(groups, device=losses.device)
    if losses.ndim != 1 or losses.shape != groups.shape or not len(losses):
        raise InputError(
            "losses and groups must each hold one value for every sample (use reduction='none'), "
            f"but their shapes are {tuple(losses.shape)} and {tuple(groups.shape)}."
        )
    # A sum over a batch overflows, or stops growing, in half precision.
    losses = losses.to(torch.promote_types(losses.dtype, torch.float32))
    _, members, sizes = groups.unique(return_inverse=True, return_counts=True)
    return DISTANCES[distance](losses.new_zeros(len(sizes)).index_add(0, members, losses) / sizes)


def std(losses: torch.Tensor) -> torch.Tensor:
    """(G,) -> (): the standard deviation. Written as a norm, whose gradient at 0 is 0 and not NaN."""
    return torch.linalg.vector_norm(losses - losses.mean()) / math.sqrt(len(losses))


def ent(losses: torch.Tensor) -> torch.Tensor:
    """(G,) -> (): `G - exp(H(L / sum(L)))`, with H the entropy."""
    losses = losses.clamp_min(SMALLEST_LOSS)
    return len(losses) - torch.special.entr(losses / losses.sum()).sum().exp()


def mad(losses: torch.Tensor) -> torch.Tensor:
    """(G,) -> (): the mean absolute deviation."""
    return (losses - losses.mean()).abs().mean()


DISTANCES = {"std": std, "ent": ent, "mad": mad}
