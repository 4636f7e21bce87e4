"""BPR with Item Loss Equalization as an encoder: `std` over head, mid and tail, at the paper's lambda."""

import numpy as np

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.encoders.bpr import fit_objective
from fairrec_gym.ranking.objectives import PAPER_STRENGTHS, Objective, equalized_loss
from fairrec_gym.ranking.popularity import head_mid_tail


def fit(ratings: Ratings, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """User vectors (users, 100) and item vectors (items, 100)."""
    return fit_objective(ratings, _objective, seed)


def _objective(positives: Ratings) -> Objective:
    return equalized_loss(head_mid_tail(positives.item_counts), "std", PAPER_STRENGTHS["std"])
