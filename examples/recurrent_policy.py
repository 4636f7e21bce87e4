"""A recurrent policy over item ids: a GRU reads the user's history and feedback, and REINFORCE trains it.

python examples/recurrent_policy.py [ID] [STEPS]
"""

import sys

import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

import fairrec_gym

SIZE = 32


class Network(nn.Module):
    def __init__(self, visible):
        super().__init__()
        self.visible = visible
        items = len(visible.item_ids)
        self.embeddings = nn.Embedding(items + 1, SIZE, padding_idx=0)  # Row 0 is "no item".
        self.gru = nn.GRU(SIZE + 1, SIZE, batch_first=True)
        self.scores = nn.Linear(SIZE, items)
        self.fairness = nn.Linear(SIZE, 1)  # how much a group's deficit counts

    def forward(self, context):
        """(rows, items) logits."""
        items = np.hstack([context.history, context.shown]) + 1
        relevance = np.nan_to_num(self.visible.ratings.scale.relevance(context.ratings))
        feedback = np.hstack([context.history >= 0, relevance], dtype=np.float32)  # The history was liked.
        inputs = self.embeddings(torch.as_tensor(items)), torch.as_tensor(feedback)[..., None]
        states, _ = self.gru(torch.cat(inputs, 2))
        state = states[np.arange(len(items)), context.history.shape[1] - 1 + context.step]
        deficits = context.deficits(self.visible.targets).astype(np.float32)[:, self.visible.groups]
        logits = self.scores(state) + self.fairness(state) * torch.as_tensor(deficits)
        return logits.masked_fill(~torch.as_tensor(context.allowed), -1e9)


class Recurrent(fairrec_gym.Agent):
    no_slates = "it draws one item a step"

    def __init__(self, visible, seed=0):
        super().__init__(visible, seed)
        torch.manual_seed(seed)
        self.network = Network(visible)

    def policy(self):
        return lambda _, context: self.network(context).argmax(1).numpy()

    def learn(self, training):
        optimizer = torch.optim.Adam(self.network.parameters(), lr=0.01)
        log_chances = []

        def explore(_, context):
            choice = Categorical(logits=self.network(context))
            items = choice.sample()
            log_chances.append(choice.log_prob(items))
            return items.numpy()

        for step in training.play(explore):
            advantages = torch.as_tensor(step.reward - step.reward.mean())
            optimizer.zero_grad()
            (-advantages * log_chances.pop()).mean().backward()
            optimizer.step()

    def state(self):
        return {name: tensor.numpy() for name, tensor in self.network.state_dict().items()}

    def restore(self, state):
        self.network.load_state_dict({name: torch.tensor(array) for name, array in state.items()})


def main(env_id="FairRec-Synthetic-Popularity-v1", steps="100000"):
    print(fairrec_gym.train(Recurrent, env_id, steps=int(steps)).evaluate())


if __name__ == "__main__":
    main(*sys.argv[1:])
