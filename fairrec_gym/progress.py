"""Progress bars, drawn on standard error and only where that is a terminal."""

from typing import Any

from tqdm import tqdm


def progress_bar(total: int, description: str, unit: str = "step") -> Any:
    return tqdm(total=total, desc=description, unit=unit, disable=None, leave=False, delay=0.5)
