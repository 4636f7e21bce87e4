"""Selection bias: people rate what they chose, so a simulator fitted on a log is too kind to the rest."""

from __future__ import annotations

from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from fairrec_gym.audit.accuracy import BANDS
from fairrec_gym.data.ratings import Ratings
from fairrec_gym.draws import stream
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.errors import InputError
from fairrec_gym.evaluation.metrics import summarise
from fairrec_gym.evaluation.rollout import play
from fairrec_gym.harness.registry import agent_class, build_agent
from fairrec_gym.simulators.answers import Answers
from fairrec_gym.simulators.selection import estimate_odds, unlogged_chances
from fairrec_gym.simulators.simulator import Simulator
from fairrec_gym.world.groups import popularity_bands
from fairrec_gym.world.scores import SHRINKAGE

FITS, SPLITS_PER_FIT = 5, 20
SHIFTS = (0.0, 0.1, 0.2, 0.4)
REFERENCES = ("random", "most-popular", "top-rated", "mf", "quota", "oracle")


def can_shift(simulator: Simulator) -> bool:
    return "selection_shift" in simulator.keywords()


def shifted(simulator: Simulator, shift: float) -> Simulator:
    """Past the keyword's range too, which a search needs."""
    changed = copy(simulator)
    vars(changed).update(selection_shift=shift)
    return changed


def selection_gap(chosen: Ratings, at_random: Ratings, simulator: Simulator, seed: int) -> dict[str, float]:
    """Fits on self-selected ratings alone, and compares with items that were shown at random.

    The shift that closes the gap is estimated on half of the users and tried on the other half. So are the
    odds of `bpmf-mnar`. Both are also tried on the items that the log rates highest, which agents favour.
    """
    rng = stream(seed, "selection")
    # A logged rating always wins, so only pairs outside the fit test the model.
    tested = at_random.select(~np.isin(at_random.pairs, chosen.pairs))
    users, rows = np.unique(tested.user_rows), []
    is_top = popularity_bands(_item_hit_rates(chosen), BANDS)[tested.item_rows] == 0
    for _ in range(FITS):
        fitted = Answers.fitted(chosen, simulator, rng)

        def gap(shift: float, part: Ratings, drawn: bool = False, fitted: Answers = fitted) -> float:
            answers = replace(fitted, simulator=shifted(simulator, shift))
            at = part.user_rows, part.item_rows
            hits = answers.simulated(*at) >= answers.lowest_hit if drawn else answers.hit_chances(*at)
            return float(hits.mean() - part.liked.mean())

        chances = fitted.hit_chances(tested.user_rows, tested.item_rows)
        for _ in range(SPLITS_PER_FIT):
            first = np.isin(tested.user_rows, rng.permutation(users)[: len(users) // 2])
            shift = brentq(gap, -10, 10, (tested.select(first),), xtol=1e-4)
            after, top = gap(shift, tested.select(~first), drawn=True), tested.select(~first & is_top)
            row = {
                "gap": gap(0, tested, drawn=True),
                "selection_shift": shift,
                "gap_after_shift": after,
                "absolute_gap_after_shift": abs(after),
            }
            if len(top):
                row |= {"top_gap": gap(0, top), "top_gap_after_shift": gap(shift, top)}
            rows.append(row | _after_odds(chances, tested.liked, first, is_top))
    rates = {"self_selected_hit_rate": chosen.liked.mean(), "real_hit_rate": tested.liked.mean()}
    return {str(name): float(value) for name, value in (rates | pd.DataFrame(rows).mean().to_dict()).items()}


def _item_hit_rates(ratings: Ratings) -> np.ndarray:
    hits = np.bincount(ratings.item_rows, ratings.liked, len(ratings.items))
    return (hits + SHRINKAGE * ratings.liked.mean()) / (ratings.item_counts + SHRINKAGE)


def _after_odds(
    chances: np.ndarray, hits: np.ndarray, first: np.ndarray, is_top: np.ndarray
) -> dict[str, float]:
    try:
        odds = estimate_odds(chances[first], hits[first].mean())
    except InputError:  # A simulator whose answers are certain has no odds to lower.
        return {}
    gaps = pd.Series(unlogged_chances(chances, odds) - hits)
    return {
        "odds": odds,
        "gap_after_odds": gaps[~first].mean(),
        "absolute_gap_after_odds": abs(gaps[~first].mean()),
        "top_gap_after_odds": gaps[~first & is_top].mean(),
    }


def order_under_shifts(scenario: Scenario) -> pd.DataFrame:
    """The references' returns on validation users, a row for each further shift."""
    base, rows = scenario.but(action="item", users="validation"), []
    simulator = base.world.answers.simulator
    for shift in SHIFTS:
        total = simulator.settings()["selection_shift"] + shift
        answers = replace(base.world.answers, simulator=shifted(simulator, total))
        lowered = replace(base, world=replace(base.world, answers=answers))
        agents = {name: build_agent(agent_class(name), lowered, 0, {}) for name in REFERENCES}
        returns = {name: summarise(play(lowered, a.policy), lowered)["return"] for name, a in agents.items()}
        order = " < ".join(sorted(returns, key=returns.__getitem__))
        rows.append({"shift": shift, **returns, "order": order})
    table = pd.DataFrame(rows)
    return table.assign(same_order=table["order"] == table["order"][0])
