"""An agent of your own: matrix factorisation, corrected by each item's record in training.

cd examples
fairrec bench --env FairRec-Synthetic-v0 --agents my_agent:CorrectedMF,mf --out ../runs/mine
"""

from typing import Any

import numpy as np

import fairrec_gym


class CorrectedMF(fairrec_gym.Agent):
    def __init__(self, visible: fairrec_gym.Visible, seed: int = 0, rate: float = 0.02) -> None:
        super().__init__(visible, seed)
        self.rate = rate
        self.biases = np.zeros(len(visible.item_ids))

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self.visible.user_vectors[users] @ self.visible.item_vectors.T + self.biases

    def policy(self) -> Any:
        return lambda observation, context: context.best(self.scores(context.users))

    def learn(self, training: fairrec_gym.Training) -> None:
        for step in training.play(self.policy()):
            predicted = self.scores(step.context.users)[np.arange(len(step.items)), step.items]
            np.add.at(self.biases, step.items, self.rate * (step.relevance - predicted))

    def state(self) -> dict[str, np.ndarray]:
        return {"biases": self.biases}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.biases = state["biases"]


if __name__ == "__main__":
    print(fairrec_gym.train(CorrectedMF, "FairRec-Synthetic-v0", steps=30_000).evaluate())
