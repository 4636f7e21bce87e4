"""Progress bars, drawn on standard error and only where that is a terminal."""

from collections.abc import Iterator
from typing import Any

from tqdm import tqdm


def progress_bar(total: int, description: str, unit: str = "step") -> Any:
    return tqdm(total=total, desc=description, unit=unit, disable=None, leave=False, delay=0.5)


def counted(total: int, description: str, unit: str) -> Iterator[int]:
    """`range(total)`, with a bar."""
    with progress_bar(total, description, unit) as bar:
        for number in range(total):
            yield number
            bar.update()
