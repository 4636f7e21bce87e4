"""How hyperparameters and checkpoints are chosen on validation users, with or without `bound=`."""

from collections.abc import Mapping

# A cost is a sum of fractions, so one that meets the bound exactly may come out a little above it.
_ROUNDING = 1e-6


def keeps_bound(cost: float, bound: float) -> bool:
    return cost <= bound + _ROUNDING


def validation_score(
    validation: Mapping[str, float], bound: float | None, otherwise: str = "reward"
) -> float:
    """Choose the settings with the highest: the most precise that keep the bound, or else the least costly.

    `validation` is what `training.validate` gave. `bound` is the most that `cost` may be, as in
    `visible.play.bound`. Where that is None, the metric `otherwise` decides.
    """
    if bound is None:
        return validation[otherwise]
    return validation["precision"] if keeps_bound(validation["cost"], bound) else -validation["cost"]
