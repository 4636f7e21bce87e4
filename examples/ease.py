"""A predictor of your own: EASE (Steck 2019), under any of the rules.

cd examples
fairrec bench --env FairRec-Synthetic-v0 --agents fairco --option fairco.predictor=ease:EASE --out ../runs/e
"""

import numpy as np

import fairrec_gym


class EASE(fairrec_gym.Predictor):
    """Predicts how far a rating lies from its item's mean, from the same for the user's other ratings."""

    ridge = 200.0

    def fit(self):
        ratings = self.relevance_of(np.arange(len(self.visible.user_ids)))
        self.means = (ratings.sum(0) + 10 * ratings.data.mean()) / (self.visible.ratings.item_counts + 10)
        ratings.data -= self.means[ratings.indices]
        inverse = np.linalg.inv((ratings.T @ ratings).toarray() + self.ridge * np.eye(len(self.means)))
        self.weights = np.eye(len(inverse)) - inverse / np.diag(inverse)

    def scores(self, users):
        ratings = self.relevance_of(users)
        ratings.data -= self.means[ratings.indices]
        return self.means + ratings @ self.weights


if __name__ == "__main__":
    run = fairrec_gym.train("fairco", "FairRec-Synthetic-Popularity-v1", options={"predictor": EASE})
    print(run.evaluate())
