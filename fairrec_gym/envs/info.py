"""A step's `info`, for one row or for a batch."""

from __future__ import annotations

import numpy as np

from fairrec_gym.engine.batch import Batch
from fairrec_gym.engine.slates import BY_POSITION
from fairrec_gym.engine.state import STEP

FIELDS: tuple[str, ...] = STEP.names or ()  # type: ignore[has-type, unused-ignore]
# Every step has the first nine, and an episode's last step two more.
EVERY_STEP, LAST_STEP = FIELDS[:9], FIELDS[:11]
AT_THE_END = LAST_STEP[9:]


def batch_info(batch: Batch, steps: np.ndarray, slates: np.ndarray, any_last: bool) -> dict[str, np.ndarray]:
    """From the records of the positions, and their totals."""
    info = {name: slates[name].copy() for name in (LAST_STEP if any_last else EVERY_STEP)}
    item_ids = batch.visible.item_ids
    if batch.slate_size > 1:
        info |= {name: steps[name].copy() for name in BY_POSITION}
        info["rewards"] = steps["reward"].copy()
        item_ids = batch.item_id_objects
    return info | {"user": batch.visible.user_ids.take(info["user"]), "item": item_ids.take(info["item"])}


def row_infos(columns: dict[str, np.ndarray]) -> list[dict]:
    """A single environment's `info` for each row, from `batch_info`."""
    cells = [column.tolist() if column.ndim == 1 else column for column in columns.values()]
    return [dict(zip(columns, row, strict=False)) for row in zip(*cells, strict=True)]
