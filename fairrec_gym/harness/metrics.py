"""The formula of each metric, and the table that results, leaderboards and the manual follow from."""

import math
from functools import partial

import numpy as np

from fairrec_gym.engine.outcome import Metric, Outcome, Trajectories
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.errors import InputError
from fairrec_gym.ranking.lists import NO_ITEM
from fairrec_gym.ranking.metrics import equality_of_exposure, gini, list_ndcg

TERCILES = ("precision_low_eta", "precision_mid_eta", "precision_high_eta")


def ufg(propfair: float, precision: float) -> float:
    return propfair / (1 - precision) if precision < 1 else math.inf


def disparity(exposure: np.ndarray, targets: np.ndarray) -> float:
    """Total variation between two (l,) shares. Exposure that went to no group counts as missing."""
    return float(np.maximum(targets - exposure, 0).sum())


def effective_items(shown: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(items,), (items,) -> (l,): `1 / sum(share ** 2)` over each group's items, and 0 if none was shown."""
    counts = shown.astype(np.float64)
    return np.bincount(groups, counts) ** 2 / np.maximum(np.bincount(groups, counts**2), 1)


def group_spread(shown: np.ndarray, groups: np.ndarray, targets: np.ndarray) -> float:
    """The lowest of any group's effective items, as a share of its items. One owed nothing may go unshown."""
    spreads = np.zeros(len(targets))
    spreads[: groups.max() + 1] = effective_items(shown, groups) / np.maximum(np.bincount(groups), 1)
    return float(spreads[(targets > 0) | (spreads > 0)].min())


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else math.nan


def _precision(run: Outcome) -> float:
    return _mean(run.by_visit["precision"])


def _propfair(run: Outcome) -> float:
    return _mean(run.steps["propfair"][run.steps["done"]])


def _worst_off(run: Outcome) -> float:
    is_owed = run.targets > 0
    return float((run.exposure[is_owed] / run.targets[is_owed]).min())


def _tercile_precision(tercile: int, run: Outcome) -> float:
    by_eta = run.by_visit["precision"][np.argsort(run.by_visit["eta"], kind="stable")]
    return _mean(np.array_split(by_eta, 3)[tercile])


def _slate_ndcg(run: Outcome) -> float | None:
    if run.visible.play.slate_size == 1:
        return None
    slates = run.steps.reshape(-1, run.visible.play.slate_size)
    looks, is_hit = slates["examined"].cumsum(1), slates["hit"]
    return _mean(list_ndcg(np.nonzero(is_hit)[0], looks[is_hit] - 1, looks[:, -1], slates.shape[1]))


def _slate_equality(run: Outcome) -> float | None:
    if run.visible.play.slate_size == 1:
        return None
    slates = run.steps.reshape(-1, run.visible.play.slate_size)
    return equality_of_exposure(np.where(slates["allowed"], slates["item"], NO_ITEM), len(run.showings))


METRICS = {
    "return": Metric(
        "Return",
        +1,
        "A visit's undiscounted sum of the adaptive reward with eta, whichever reward the agent trained on.",
        lambda run: _mean(run.by_visit["return"]),
    ),
    "precision": Metric(
        "Precision",
        +1,
        "The share of a visit's steps that are hits. For slates, it is of the items that were looked at.",
        _precision,
    ),
    "propfair": Metric(
        "PropFair",
        +1,
        "Proportional fairness: the mean over episodes of `sum_g l x*_g ln(1 + x_g / (l x*_g))`. With equal "
        "targets it is the A2Fair paper's `sum_g ln(1 + x_g)`, which for 5 groups runs from 0.693 to 0.9116.",
        _propfair,
    ),
    "ufg": Metric(
        "UFG",
        +1,
        "Unit fairness gain: `propfair / (1 - precision)`.",
        lambda run: ufg(_propfair(run), _precision(run)),
        digits=1,
    ),
    "disparity": Metric(
        "Disparity",
        -1,
        "The total variation distance between the targets and the exposure pooled over all episodes.",
        lambda run: disparity(run.exposure, run.targets),
    ),
    "cost": Metric(
        "Cost",
        -1,
        "The mean cost of a step. Unless the task has its own, that is the mean of each episode's disparity.",
        lambda run: float(run.steps["cost"].sum()) / run.steps_due,
    ),
    "worst_off": Metric(
        "Worst off", +1, "The lowest `x_g / x*_g` of any group, pooled over all episodes.", _worst_off
    ),
    "group_spread": Metric(
        "Group spread",
        +1,
        "The lowest ratio of a group's effective items to all its items. The effective number is "
        "`1 / sum(share ** 2)`, over the items' shares of the group's showings. Near 0, a few items get all "
        "of some group's exposure. It is 0 if a group that is owed exposure is never shown.",
        lambda run: group_spread(run.showings[run.in_play], run.visible.groups[run.in_play], run.targets),
    ),
    "coverage": Metric(
        "Coverage",
        +1,
        "The share of items that anyone was shown.",
        lambda run: _mean(run.showings[run.in_play] > 0),
    ),
    "distinct_items": Metric(
        "Distinct items",
        0,
        "The number of items that anyone was shown.",
        lambda run: int(np.count_nonzero(run.showings[run.in_play])),
        digits=1,
    ),
    "gini": Metric(
        "Gini", -1, "The Gini index of exposure over all items.", lambda run: gini(run.showings[run.in_play])
    ),
    "ndcg": Metric(
        "nDCG",
        +1,
        "For slates: the mean nDCG of a page's examined items, against a list of as many hits.",
        _slate_ndcg,
    ),
    "ee": Metric(
        "EE", +1, "For slates: the ILE paper's equality of exposure, summed over pages.", _slate_equality
    ),
    **{
        name: Metric(
            f"Precision, {level} eta",
            0,
            f"Precision in the third of visits with {level} eta.",
            partial(_tercile_precision, tercile),
        )
        for tercile, (name, level) in enumerate(zip(TERCILES, ("low", "middling", "high"), strict=True))
    },
    "disallowed": Metric(
        "Disallowed",
        0,
        "The number of actions that named an item that was not allowed.",
        lambda run: int(run.by_visit["disallowed"].sum()),
    ),
    "real_share": Metric(
        "Real share",
        0,
        "The share of answers that a real person gave and that the task did not change. On the synthetic "
        "log, it is the share that was logged.",
        lambda run: _mean(run.played.answered["logged"]),
    ),
}


def metrics_of(scenario: Scenario) -> dict[str, Metric]:
    """Ours, and then the task's own. The one that it leads with must be among them."""
    task = scenario.config.task
    table = METRICS | task.own_metrics
    if scenario.fairness_metric not in table:
        raise InputError(
            f"{type(task).__name__}.fairness_metric() gives {scenario.fairness_metric!r}, an unknown metric. "
            f"Add it to own_metrics, or choose from: {', '.join(table)}."
        )
    return table


def summarise(played: Trajectories, scenario: Scenario) -> dict[str, float]:
    """Every metric that applies, with the task's own last unless it leads with one."""
    run, table = Outcome(played, scenario.visible), metrics_of(scenario)
    names = list(table)
    if scenario.fairness_metric in ("disparity", *scenario.config.task.own_metrics):
        names.insert(names.index("propfair"), scenario.fairness_metric)  # It leads the metrics of fairness.
    values = {name: table[name].compute(run) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def by_group(run: Outcome) -> dict[str, np.ndarray]:
    """(l,) each. A share of the answers is NaN for a group that got none."""
    groups, answers = run.visible.groups, run.played.answered
    counts = np.bincount(answers["group"], minlength=len(run.targets))

    def share(name: str) -> np.ndarray:
        return np.bincount(answers["group"], answers[name], len(counts)) / np.where(counts, counts, np.nan)

    return {
        "items": np.bincount(groups[run.in_play], minlength=len(counts)),
        "target": run.targets,
        "exposure": run.exposure,
        "real_share": share("logged"),
        "distinct_items": np.bincount(groups[run.showings > 0], minlength=len(counts)),
        "effective_items": effective_items(run.showings, groups),
        "precision": share("hit"),
    }
