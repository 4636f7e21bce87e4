"""Progress bars, drawn on standard error and only where that is a terminal."""

from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress_bar(total: int, description: str, unit: str = "step", over: Iterable | None = None) -> Any:
    return tqdm(over, total=total, desc=description, unit=unit, disable=None, leave=False, delay=0.5)


def counted(total: int, description: str, unit: str) -> Iterable[int]:
    """`range(total)`, with a bar."""
    return progress_bar(total, description, unit, range(total))
