"""A ranking model's hyperparameters, checked when they are made."""

from dataclasses import dataclass
from typing import Annotated

from fairrec_gym.plugins import Between, check_fields


@dataclass(frozen=True)
class Hyperparameters:
    """The size of a matrix factorisation, and how it is trained."""

    factors: Annotated[int, Between(1, 4096)] = 128  # the length of a user's or an item's vector
    learning_rate: Annotated[float, Between(1e-9, 1)] = 1e-3  # Adam's
    batch_size: Annotated[int, Between(1, 10**9)] = 8192  # in triples of user, positive and negative
    l2: Annotated[float, Between(0, 1)] = 0.0  # Adds `l2 / 2` times the squared norms of a triple's vectors.
    epochs: Annotated[int, Between(1, 10**6)] | None = None  # None stops at the best nDCG on validation data.

    def __post_init__(self) -> None:
        check_fields(self)
