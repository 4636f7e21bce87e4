"""A ranking model's hyperparameters, checked when they are made."""

from dataclasses import dataclass

from fairrec_gym.errors import check_number, check_whole


@dataclass(frozen=True)
class Hyperparameters:
    """The size of a matrix factorisation, and how it is trained."""

    factors: int = 128  # the length of a user's or an item's vector
    learning_rate: float = 1e-3  # Adam's
    batch_size: int = 8192  # in triples of user, positive and negative
    l2: float = 0.0  # Adds `l2 / 2` times the squared norms of a triple's three vectors to the objective.
    epochs: int | None = None  # None stops at the best nDCG on validation data.

    def __post_init__(self) -> None:
        check_whole("factors", self.factors, 1, 4096)
        check_number("learning_rate", self.learning_rate, 1e-9, 1)
        check_whole("batch_size", self.batch_size, 1, 10**9)
        check_number("l2", self.l2, 0, 1)
        if self.epochs is not None:
            check_whole("epochs", self.epochs, 1, 10**6)
