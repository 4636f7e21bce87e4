"""implicit's alternating least squares (Hu, Koren and Volinsky 2008) as an encoder."""

import numpy as np

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.encoders.positives import FACTORS, liked_positives
from fairrec_gym.ranking.implicit_models import ALS_SWEEPS, fit_als, tune_als


def fit(ratings: Ratings, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """User vectors (users, 100) and item vectors (items, 100). One without a liked rating is zero."""
    liked, train, score = liked_positives(ratings, seed)
    return fit_als(liked, tune_als(train, FACTORS, ALS_SWEEPS, seed, score), seed)
