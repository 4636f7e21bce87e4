"""The one error for input that the user can put right. The command line prints it without a traceback."""

from collections.abc import Collection, Sequence
from numbers import Integral, Real

import numpy as np


class InputError(ValueError):
    """A file, keyword or value cannot be used. The message names the cause and what to change."""


class ColumnsNeeded(InputError):
    """A log has no header, and `columns=` does not say where its user, item and rating are."""


def listed(values: Sequence[object], most: int = 12, width: int | None = 40) -> str:
    """The first few, for a message."""
    return ", ".join(repr(str(one)[:width]) for one in values[:most]) + ", ..." * (len(values) > most)


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    value = value.item() if isinstance(value, np.generic) else value
    if not any(type(value) is type(choice) and value == choice for choice in choices):
        raise InputError(f"{name}={value!r} is not known. Choose from: {', '.join(map(str, choices))}.")


def check_whole(name: str, value: object, low: int, high: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name}={value!r} must be a whole number from {low:,} to {high:,}.")


def check_number(name: str, value: object, low: float, high: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or value < low or not value <= high:
        raise InputError(f"{name}={value!r} must be a number from {low:g} to {high:g}.")


def check_returned(
    source: str,
    what: str,
    values: object,
    shape: tuple[int, ...],
    low: float = -np.inf,
    high: float = np.inf,
) -> np.ndarray:
    """What a user's part gave, as an array. `source` names the part."""
    array = np.asarray(values)
    if array.shape != shape or array.dtype.kind not in "biuf":
        raise InputError(
            f"{source} gave {array.dtype} of shape {array.shape} as its {what}. It must give numbers of "
            f"shape {shape}."
        )
    slack = 1e-6 * max(abs(low), abs(high))  # for float32
    wrong = ~(np.isfinite(array) & (array >= low - slack) & (array <= high + slack))
    if wrong.any():
        wanted = f"lie from {low:g} to {high:g}" if np.isfinite([low, high]).any() else "be finite"
        raise InputError(f"{source} gave the {what} {array[wrong].flat[0]:g}. It must {wanted}.")
    return array
