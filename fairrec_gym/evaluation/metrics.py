"""From trajectories to the metrics. docs/concepts/metrics.md defines each."""

from __future__ import annotations

import math

import numpy as np

from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.evaluation.rollout import Trajectories
from fairrec_gym.ranking.lists import NO_ITEM
from fairrec_gym.ranking.metrics import equality_of_exposure, gini, list_ndcg

TERCILES = ("precision_low_eta", "precision_mid_eta", "precision_high_eta")


def fairness_order(leading: str) -> list[str]:
    """The metrics of fairness, with the one that fits the task first."""
    return sorted(("propfair", "ufg", "disparity"), key=lambda name: name != leading)


def ufg(propfair: float, precision: float) -> float:
    return propfair / (1 - precision) if precision < 1 else math.inf


def disparity(exposure: np.ndarray, targets: np.ndarray) -> float:
    """Total variation between two (l,) shares. Exposure that went to no group counts as missing."""
    return float(np.maximum(targets - exposure, 0).sum())


def item_exposure(played: Trajectories, scenario: Scenario) -> np.ndarray:
    """(items,) how often each was shown."""
    return np.bincount(played.steps["item"][played.steps["allowed"]], minlength=len(scenario.visible.groups))


def items_in_play(played: Trajectories) -> np.ndarray | slice:
    """The catalogue that coverage and spread are measured on: the items of the task's tally, or else all."""
    return np.unique(played.tally["item"]) if played.tally else slice(None)


def group_exposure(played: Trajectories, scenario: Scenario) -> np.ndarray:
    """(l,) each group's share of all the steps that users were due."""
    due = played.visit_count * scenario.config.play.horizon
    shown, visible = played.steps[played.steps["allowed"]], scenario.visible
    return np.bincount(shown["group"], visible.position_shares[shown["place"]], len(visible.targets)) / due


def group_targets(played: Trajectories, scenario: Scenario) -> np.ndarray:
    """(l,) the world's targets or, where items have dues of their own, each group's share of those."""
    visible, tally = scenario.visible, played.tally
    if "due" not in tally or not tally["due"].any():
        return visible.targets
    return np.bincount(visible.groups[tally["item"]], tally["due"], len(visible.targets)) / tally["due"].sum()


def answered(played: Trajectories) -> np.ndarray:
    """The steps that got an answer: their item was allowed, and looked at."""
    return played.steps[played.steps["allowed"] & played.steps["examined"]]


def real_share(played: Trajectories) -> float:
    """The share of answers that a real person gave."""
    is_real = answered(played)["logged"]
    return float(is_real.mean()) if len(is_real) else math.nan


def effective_items(shown: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(items,), (items,) -> (l,): `1 / sum(share ** 2)` over each group's items, and 0 if none was shown."""
    counts = shown.astype(np.float64)
    return np.bincount(groups, counts) ** 2 / np.maximum(np.bincount(groups, counts**2), 1)


def group_spread(shown: np.ndarray, groups: np.ndarray, targets: np.ndarray) -> float:
    """The lowest of any group's effective items, as a share of its items. One owed nothing may go unshown."""
    spreads = np.zeros(len(targets))
    spreads[: groups.max() + 1] = effective_items(shown, groups) / np.maximum(np.bincount(groups), 1)
    return float(spreads[(targets > 0) | (spreads > 0)].min())


def within_groups(played: Trajectories, scenario: Scenario) -> dict[str, np.ndarray]:
    """(l,) each. A share of the answers is NaN for a group that got none."""
    groups = scenario.visible.groups
    shown = item_exposure(played, scenario)
    answers = answered(played)
    counts = np.bincount(answers["group"], minlength=len(scenario.visible.targets))

    def share(name: str) -> np.ndarray:
        return np.bincount(answers["group"], answers[name], len(counts)) / np.where(counts, counts, np.nan)

    return {
        "real_share": share("logged"),
        "distinct_items": np.bincount(groups[shown > 0], minlength=len(counts)),
        "effective_items": effective_items(shown, groups),
        "precision": share("hit"),
    }


def user_columns(played: Trajectories, scenario: Scenario) -> dict[str, np.ndarray]:
    """A row for each visit, in the order of the users."""
    steps, play = played.steps, scenario.config.play
    visit_keys = steps["user"] * played.visit_count + played.visits
    _, firsts, rows = np.unique(visit_keys, return_index=True, return_inverse=True)
    users = steps["user"][firsts]
    episodes = played.episodes[firsts]
    taken = np.bincount(rows) // play.slate_size
    return {
        "user": scenario.visible.user_ids[users],
        "episode": episodes,
        "eta": scenario.visible.diversity[users].astype(np.float64),
        "precision": np.bincount(rows, steps["hit"])
        / (np.bincount(rows, steps["examined"]) + play.horizon - taken),
        "propfair": steps["propfair"][steps["done"]][episodes],
        "return": np.bincount(rows, steps["scored"]),
        "reward": np.bincount(rows, steps["reward"]),
        "steps": taken,
        "disallowed": np.bincount(rows[~steps["allowed"]], minlength=len(users)),
    }


def slate_metrics(played: Trajectories, scenario: Scenario) -> dict[str, float]:
    """A slate's nDCG is that of the list of its items that were looked at, against one of hits alone."""
    slates, visible = played.steps.reshape(-1, scenario.config.play.slate_size), scenario.visible
    looks, is_hit = slates["examined"].cumsum(1), slates["hit"]
    ndcg = list_ndcg(np.nonzero(is_hit)[0], looks[is_hit] - 1, looks[:, -1], slates.shape[1])
    lists = np.where(slates["allowed"], slates["item"], NO_ITEM)
    return {
        "ndcg": float(ndcg.mean()),
        "ee": equality_of_exposure(lists, len(visible.groups)),
    }


def summarise(played: Trajectories, scenario: Scenario) -> dict[str, float]:
    users = user_columns(played, scenario)
    in_play = items_in_play(played)
    shown = item_exposure(played, scenario)[in_play]
    exposure = group_exposure(played, scenario)
    targets = group_targets(played, scenario)
    precision = float(users["precision"].mean())
    propfair = float(played.steps["propfair"][played.steps["done"]].mean())
    terciles = np.array_split(users["precision"][np.argsort(users["eta"], kind="stable")], 3)
    fairness = {
        "propfair": propfair,
        "ufg": ufg(propfair, precision),
        "disparity": disparity(exposure, targets),
    }
    return {
        "return": float(users["return"].mean()),
        "precision": precision,
        **{name: fairness[name] for name in fairness_order(scenario.fairness_metric)},
        "cost": float(played.steps["cost"].sum()) / (played.visit_count * scenario.config.play.horizon),
        "worst_off": float((exposure[targets > 0] / targets[targets > 0]).min()),
        "group_spread": group_spread(shown, scenario.visible.groups[in_play], targets),
        "coverage": float((shown > 0).mean()),
        "distinct_items": int((shown > 0).sum()),
        "gini": gini(shown),
        **(slate_metrics(played, scenario) if scenario.config.play.slate_size > 1 else {}),
        **{name: float(t.mean()) if len(t) else math.nan for name, t in zip(TERCILES, terciles, strict=True)},
        "disallowed": int(users["disallowed"].sum()),
        "real_share": real_share(played),
    }
