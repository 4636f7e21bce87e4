"""The settings of a ranking run, checked when they are made."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from fairrec_gym.errors import InputError


@dataclass(frozen=True)
class Training:
    factors: int = 128
    learning_rate: float = 1e-3
    batch_size: int = 8192
    l2: float = 0.0  # adds l2 / 2 times the squared norms of a triple's three vectors to its loss
    epochs: int | None = None  # None stops at the best nDCG on validation data

    def __post_init__(self) -> None:
        check_whole("factors", self.factors, 1)
        check_whole("batch_size", self.batch_size, 1)
        if self.epochs is not None:
            check_whole("epochs", self.epochs, 1)
        check_number("l2", self.l2, 1)
        check_number("learning_rate", self.learning_rate, 1)
        if not self.learning_rate:
            raise InputError("learning_rate must be above 0.")


def check_whole(name: str, value: object, lowest: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < lowest:
        raise InputError(f"{name} must be a whole number of at least {lowest}, not {value!r}.")


def check_number(name: str, value: Any, highest: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= highest:
        raise InputError(f"{name} must be a number from 0 to {highest:g}, not {value!r}.")
