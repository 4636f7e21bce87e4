"""Add Item Loss Equalization to a torch model of your own, and score it as `fairrec rank` would.

The model here is matrix factorisation with an item bias, under a sampled softmax loss.
"""

import torch

from fairrec_gym.data.datasets import load_dataset
from fairrec_gym.ranking.comparison import Comparison
from fairrec_gym.ranking.lists import Embeddings, top_items
from fairrec_gym.ranking.penalty import ile_penalty
from fairrec_gym.ranking.popularity import head_mid_tail

FACTORS, NEGATIVES, EPOCHS = 16, 4, 4

comparison = Comparison(load_dataset("synthetic").ratings)
train = comparison.split.train
pairs = torch.stack([torch.tensor(train.user_rows), torch.tensor(train.item_rows)], dim=1).long()
item_groups = torch.tensor(head_mid_tail(train.item_counts))  # or any other integer for each item


def fit(strength: float) -> Embeddings:
    torch.manual_seed(0)
    tastes = torch.nn.Parameter(0.1 * torch.randn(len(train.users), FACTORS))
    items = torch.nn.Parameter(0.1 * torch.randn(len(train.items), FACTORS + 1))
    optimizer = torch.optim.Adam([tastes, items], lr=0.02)

    def users() -> torch.Tensor:
        return torch.nn.functional.pad(tastes, (0, 1), value=1.0)  # the 1 meets the item's bias

    for _ in range(EPOCHS):
        for batch in pairs[torch.randperm(len(pairs))].split(2048):
            user, positive = batch.T
            negatives = torch.randint(len(items), (len(batch), NEGATIVES))
            scores = (items[torch.column_stack([positive, negatives])] * users()[user, None]).sum(dim=2)
            losses = -scores.log_softmax(dim=1)[:, 0]  # one for each sample, not yet averaged

            loss = losses.mean() + strength * ile_penalty(losses, item_groups[positive], "std")

            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    return Embeddings(users().detach().numpy(), items.detach().numpy())


for strength in (0.0, 0.1):
    metrics = comparison.score(top_items(fit(strength), comparison.split.seen, 10))
    print(f"lambda={strength}", *(f"{name}={value:.3f}" for name, value in metrics.items()))
