"""The results of a task that owes exposure to items, and keeps a tally of them."""

import numpy as np
import pandas as pd

from fairrec_gym.engine.outcome import Trajectories
from fairrec_gym.world.visible import Visible

_STRETCHES = 16


def item_table(played: Trajectories, visible: Visible) -> pd.DataFrame:
    """A row for each item of the tally, with the means over the episodes that it was in."""
    by_item = pd.DataFrame(played.tally).groupby("item")
    table = by_item.mean()
    ids = visible.item_ids[table.index].tolist()
    labels = {
        "item": ids,
        "title": [visible.title(item) for item in ids],
        "group": np.array(visible.group_names, object)[visible.groups[table.index]],
        "episodes": by_item.size().to_numpy(),
    }
    return pd.concat([pd.DataFrame(labels), table.reset_index(drop=True)], axis=1)


def progress_table(played: Trajectories) -> pd.DataFrame:
    """Precision and cost in equal stretches of an episode. `visit` is the last of each."""
    visits = played.visits - played.visits[np.searchsorted(played.episodes, played.episodes)]
    steps = pd.DataFrame(
        {"visit": visits + 1, "precision": played.steps["hit"], "cost": played.steps["cost"]}
    )
    stretches = steps.groupby(visits * _STRETCHES // (visits.max() + 1))
    return stretches.agg({"visit": "max", "precision": "mean", "cost": "mean"}).reset_index(drop=True)
