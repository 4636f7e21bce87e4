"""A reward of your own: a hit is worth more the further its group is behind, and a miss costs what it did.

cd examples
fairrec bench --env FairRec-Synthetic-v0 --set reward=my_reward:fair_hits --agents price --out ../runs/reward
"""

import numpy as np

import fairrec_gym


def fair_hits(terms: fairrec_gym.Terms) -> np.ndarray:
    return np.where(terms.hit, terms.relevance * (1 + 4 * terms.eta * terms.fairness), terms.relevance)


if __name__ == "__main__":
    from fairrec_gym.testing import check_reward

    check_reward(fair_hits)
    print(fairrec_gym.train("price", "FairRec-Synthetic-v0", reward=fair_hits).evaluate())
