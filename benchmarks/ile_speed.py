"""Interactions trained per second of CPU time, on one thread, at ML-1M's size and at ten times that.

Prints CSV. The trainers take turns within each round, so compare rates within one run only.
"""

import sys
import time
import tracemalloc
from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from implicit.cpu.bpr import BayesianPersonalizedRanking
from threadpoolctl import threadpool_limits

from fairrec_gym.data.datasets import load_dataset
from fairrec_gym.data.ratings import Ratings
from fairrec_gym.ranking.baselines import interaction_matrix
from fairrec_gym.ranking.lists import top_items
from fairrec_gym.ranking.objectives import PAPER_STRENGTHS, equalized_loss
from fairrec_gym.ranking.popularity import head_mid_tail
from fairrec_gym.ranking.settings import Hyperparameters
from fairrec_gym.ranking.trainer import Trainer

ROUNDS = 3
TORCH_BATCH = 2048
TORCH_ROWS_UPDATED = 2_000_000  # a whole epoch at ten times ML-1M would take minutes

Work = Callable[[], int]  # trains, and returns on how many interactions


def copies(ratings: Ratings, count: int) -> Ratings:
    """Each copy has users and items of its own, so the tables grow with the interactions."""
    offsets = np.arange(count)[:, None]
    users = (offsets * len(ratings.users) + ratings.user_rows).ravel()
    items = (offsets * len(ratings.items) + ratings.item_rows).ravel()
    return Ratings.from_columns(users, items, np.tile(ratings.values, count), ratings.scale)


def ile_trainer(ratings: Ratings, batch_size: int) -> Trainer:
    objective = equalized_loss(head_mid_tail(ratings.item_counts), "std", PAPER_STRENGTHS["std"])
    return Trainer(ratings, objective, Hyperparameters(batch_size=batch_size), seed=0)


def ile(ratings: Ratings, batch_size: int) -> Work:
    trainer = ile_trainer(ratings, batch_size)

    def work() -> int:
        trainer.epoch()
        return len(ratings)

    return work


def plain_torch(ratings: Ratings) -> Work:
    """Spared the shuffle, the penalty and the check that a negative is unseen, all of which ILE pays for."""
    users = torch.nn.Embedding(len(ratings.users), Hyperparameters.factors)
    items = torch.nn.Embedding(len(ratings.items), Hyperparameters.factors)
    for table in (users, items):
        torch.nn.init.xavier_normal_(table.weight)
    optimizer = torch.optim.Adam([users.weight, items.weight])
    batches = TORCH_ROWS_UPDATED // (len(ratings.users) + len(ratings.items))
    order = np.random.default_rng(0).permutation(len(ratings))[: batches * TORCH_BATCH]
    pairs = torch.from_numpy(np.column_stack([ratings.user_rows[order], ratings.item_rows[order]])).long()

    def work() -> int:
        for batch in pairs.split(TORCH_BATCH):
            negatives = torch.randint(len(ratings.items), (len(batch),))
            margins = (users(batch[:, 0]) * (items(batch[:, 1]) - items(negatives))).sum(dim=1)
            optimizer.zero_grad()
            (-torch.nn.functional.logsigmoid(margins).mean()).backward()
            optimizer.step()
        return len(pairs)

    return work


def implicit_bpr(ratings: Ratings) -> Work:
    model = BayesianPersonalizedRanking(Hyperparameters.factors, iterations=1, num_threads=1, random_state=0)
    matrix = interaction_matrix(ratings)

    def work() -> int:
        model.fit(matrix, show_progress=False)
        return len(ratings)

    return work


def rate(work: Work) -> float:
    start = time.process_time()
    return work() / (time.process_time() - start)


def ranking_megabytes(ratings: Ratings) -> float:
    embeddings = ile_trainer(ratings, Hyperparameters.batch_size).embeddings()
    tracemalloc.start()
    top_items(embeddings, ratings, 10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    torch.set_num_threads(1)
    threadpool_limits(1)
    ml1m = load_dataset("ml-1m").ratings
    tenfold = copies(ml1m, 10)
    logs = {
        "ML-1M": ml1m,
        "10x tables, 1x interactions": tenfold.select(np.arange(0, len(tenfold), 10)),
        "10x tables, 10x interactions": tenfold,
    }
    works = {
        (log, trainer): work
        for log, ratings in logs.items()
        for trainer, work in {
            "plain PyTorch BPR, batch 2048": plain_torch(ratings),
            "ILE, batch 2048": ile(ratings, TORCH_BATCH),
            "ILE, batch 8192": ile(ratings, Hyperparameters.batch_size),
            "implicit BPR": implicit_bpr(ratings),
        }.items()
    }
    ile(ml1m, Hyperparameters.batch_size)()  # compiles the kernels
    rows = [(*key, round_, round(rate(work))) for round_ in range(ROUNDS) for key, work in works.items()]
    pd.DataFrame(rows, columns=["log", "trainer", "round", "rate"]).to_csv(sys.stdout, index=False)
    dense = 4 * len(tenfold.users) * len(tenfold.items) / 1e6
    print(
        f"Ranking at 10x peaked at {ranking_megabytes(tenfold):.0f} MB; all scores take {dense:,.0f} MB.",
        file=sys.stderr,
    )


if __name__ == "__main__":
    main()
