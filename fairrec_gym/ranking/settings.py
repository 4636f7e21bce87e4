"""How a model is trained. Values are checked when the settings are made."""

from dataclasses import dataclass

from fairrec_gym.errors import check_number, check_whole


@dataclass(frozen=True)
class Training:
    factors: int = 128
    learning_rate: float = 1e-3
    batch_size: int = 8192
    l2: float = 0.0  # adds l2 / 2 times the squared norms of a triple's three vectors to the objective
    epochs: int | None = None  # None stops at the best nDCG on validation data

    def __post_init__(self) -> None:
        check_whole("factors", self.factors, 1, 4096)
        check_number("learning_rate", self.learning_rate, 1e-9, 1)
        check_whole("batch_size", self.batch_size, 1, 10**9)
        check_number("l2", self.l2, 0, 1)
        if self.epochs is not None:
            check_whole("epochs", self.epochs, 1, 10**6)
