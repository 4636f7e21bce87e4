"""What the encoders for implicit feedback learn from, and what their settings are chosen on."""

from typing import NamedTuple

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.errors import InputError
from fairrec_gym.ranking.split import hold_out_tenth
from fairrec_gym.ranking.stopping import Score, validation_score

FACTORS = 100


class Positives(NamedTuple):
    liked: Ratings  # for the final fit
    train: Ratings  # nine tenths of them, for the fits that choose its settings
    score: Score  # nDCG on the other tenth


def liked_positives(ratings: Ratings, seed: int) -> Positives:
    """Liked ratings only: fitted to all, a model predicts what people rate, and not what they like."""
    liked = ratings.select(ratings.liked)
    train, validation = hold_out_tenth(liked, seed)
    if not len(validation):
        raise InputError("This encoder needs a user with two liked visible ratings. Lower liked=.")
    return Positives(liked, train, validation_score(train, validation))
