"""What an evaluation returns: its metrics, and its tables by user, group, item and step."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from fairrec_gym import InputError, Visible
from fairrec_gym.data.user_groups import UserGroups
from fairrec_gym.engine.outcome import Outcome, Trajectories
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.gaps import Gap, widest_gap
from fairrec_gym.harness import metrics

BY_USER_GROUP = ("precision", "return")


def _item_table(played: Trajectories, visible: Visible) -> pd.DataFrame:
    """A row for each item of the tally, with the means over the episodes that it was in."""
    per_item = pd.DataFrame(played.tally).groupby("item")
    table = per_item.mean()
    ids = visible.item_ids[table.index].tolist()
    labels = {
        "item": ids,
        "title": [visible.title(item) for item in ids],
        "group": np.array(visible.group_names, object)[visible.groups[table.index]],
        "episodes": per_item.size().to_numpy(),
    }
    return pd.concat([pd.DataFrame(labels), table.reset_index(drop=True)], axis=1)


def per_user(visits: pd.DataFrame) -> pd.DataFrame:
    """A row for each user, with the means over their visits, which are not independent of each other."""
    if visits["user"].is_unique:
        return visits
    return visits.drop(columns="episode").groupby("user", sort=False, as_index=False).mean(numeric_only=True)


def _by_group(visits: pd.DataFrame, groups: UserGroups) -> dict[str, dict[str, np.ndarray]]:
    users = per_user(visits)
    return {metric: groups.split(users["user"], users[metric]) for metric in BY_USER_GROUP}


def group_means(visits: pd.DataFrame, groups: UserGroups) -> pd.DataFrame:
    """A row for each group that has a user among `visits`."""
    by_metric = _by_group(visits, groups)
    rows = [
        (name, len(own), *(float(values[name].mean()) for values in by_metric.values()))
        for name, own in by_metric["return"].items()
        if len(own)
    ]
    return pd.DataFrame(rows, columns=["user_group", "users", *BY_USER_GROUP])


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What `evaluate` returns."""

    summary: dict[str, float]  # the metrics, by name
    users: pd.DataFrame  # a row for each visit, which is one for each user unless users return
    groups: pd.DataFrame  # a row for each group: its name, items, target, exposure, and the metrics within it
    steps: pd.DataFrame  # a row for each item shown, under the data's own ids
    fingerprint: str  # names the world
    settings: dict[str, Any]  # the environment's keywords
    fairness_metric: str  # the one that fits the task and its number of groups
    own_vectors: bool  # the user brought the embeddings, and nobody can check what they were fitted on
    reads_hidden: bool  # the agent is a reference that read hidden data, and not a rival
    training: dict[str, Any]  # for a run: steps, steps_taken, validation_steps, cpu_seconds and finished
    user_groups: pd.DataFrame | None = None  # with `user_groups=`, each one's users, precision and return
    user_gaps: dict[str, Gap] = field(default_factory=dict)  # the widest among those, for each of the two
    missed_bound: bool = False  # for a run: `bound=` could not be kept on validation users
    items: pd.DataFrame | None = None  # if the task keeps a tally, a row for each item in it
    progress: pd.DataFrame | None = None  # if the task has curves, its metrics over the episode

    @classmethod
    def of(cls, played: Trajectories, scenario: Scenario, reads_hidden: bool = False) -> Self:
        visible, steps = scenario.visible, played.steps
        run = Outcome(played, visible)
        items = visible.item_ids[steps["item"]].tolist()
        shown = {
            "episode": played.episodes,
            "visit": played.visits - played.visits[np.searchsorted(played.episodes, played.episodes)] + 1,
            "user": visible.user_ids[steps["user"]],
            "item": items,
            "title": [visible.title(item) for item in items],
            "group": np.array([*visible.group_names, ""], object)[steps["group"]],
            **{name: steps[name] for name in ("rating", "hit", "logged", "relevance", "fairness", "reward")},
            "cost": steps["cost"],
        }
        if scenario.config.play.slate_size > 1:
            examined = steps["examined"]
            shown |= {"page": steps["position"] + 1, "position": steps["place"] + 1, "examined": examined}
            shown |= {name: np.where(examined, steps[name], np.nan) for name in ("rating", "relevance")}
        if taken := shown.keys() & played.recorded.keys():
            raise InputError(f"The task records {min(taken)!r}, which every step has already. Rename it.")
        table = pd.DataFrame(shown | played.recorded)
        users, user_groups = pd.DataFrame(run.by_visit), scenario.world.user_groups
        values = _by_group(users, user_groups) if user_groups else {}
        if user_groups:
            users["user_group"] = user_groups.labels(users["user"])
        return cls(
            summary=metrics.summarise(played, scenario),
            users=users,
            groups=pd.DataFrame({"group": visible.group_names, **metrics.by_group(run)}),
            steps=table,
            fingerprint=visible.fingerprint,
            settings=deepcopy(scenario.origin.keywords),
            fairness_metric=scenario.fairness_metric,
            own_vectors=visible.encoder == "own",
            reads_hidden=reads_hidden,
            training={},
            user_groups=group_means(users, user_groups) if user_groups else None,
            user_gaps={metric: gap for metric in values if (gap := widest_gap(values[metric]))},
            items=_item_table(played, visible) if played.tally else None,
            progress=scenario.config.task.progress(table),
        )

    def __repr__(self) -> str:
        parts = [f"{name}={self.summary[name]:.4f}" for name in ("return", "precision", self.fairness_metric)]
        parts += [f"{self.users['user'].nunique()} users", f"world {self.fingerprint}"]
        marks = {
            "own vectors": self.own_vectors,
            "reads hidden data": self.reads_hidden,
            "could not keep its bound on validation users": self.missed_bound,
            "not finished": not self.training.get("finished", True),
        }
        return f"Result({', '.join([*parts, *(mark for mark, applies in marks.items() if applies)])})"
