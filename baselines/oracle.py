"""A reference, not a rival: it reads hidden data. It does not plan, and can be beaten."""

import numpy as np

from fairrec_gym.baselines.rerank import Quota
from fairrec_gym.data.ratings import Ratings
from fairrec_gym.models.simulator import Answers
from fairrec_gym.world.visible import Visible


class Oracle(Quota):
    """`quota` on the simulator's expected rating."""

    reads_hidden = True
    allots = False  # Allotting costs return, and this shows what knowing the ratings is worth.

    def __init__(self, visible: Visible, seed: int = 0, *, answers: Answers) -> None:
        super().__init__(visible, seed)
        self._answers = answers

    def scores(self, users: np.ndarray) -> np.ndarray:
        # The published protocol offers visible items, whose ratings every agent knows.
        return known_relevance(self._answers, self.visible.ratings, users)


def known_relevance(answers: Answers, known: Ratings, users: np.ndarray) -> np.ndarray:
    """(len(users), items) the `known` ratings, and elsewhere the simulator's expected ones."""
    scores = answers.expected_relevance(users)
    for row, user in enumerate(users):
        theirs = slice(*known.user_starts[user : user + 2])
        scores[row, known.item_rows[theirs]] = known.scale.relevance(known.values[theirs])
    return scores
