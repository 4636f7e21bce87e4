"""How far a world's simulator can be trusted, measured on real ratings that it was not fitted to.

People rate what they chose, so a simulator fitted on a log is too kind to the rest: its selection bias.
"""

from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.draws import stream
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.errors import InputError
from fairrec_gym.harness.metrics import summarise
from fairrec_gym.harness.registry import agent_class, build_agent
from fairrec_gym.harness.rollout import play
from fairrec_gym.models.bpmf import estimate_odds, pair_products, unlogged_chances
from fairrec_gym.models.encoders import fit_pmf
from fairrec_gym.models.simulator import Answers, Simulator
from fairrec_gym.progress import counted
from fairrec_gym.world.groups import popularity_bands
from fairrec_gym.world.visible import SHRINKAGE

FOLDS = 5
BANDS = 5
_FEWEST = (0, 1, 3, 10, 30, 100, 300)  # ratings of an item, in each row of `rates_by_count`
_USERS = 200  # over whom an item's simulated hit rate is taken

FITS, SPLITS_PER_FIT = 5, 20
SHIFTS = (0.0, 0.1, 0.2, 0.4)
REFERENCES = ("random", "most-popular", "top-rated", "mf", "quota", "oracle")


def rates_by_count(answers: Answers, seed: int) -> pd.DataFrame:
    """Logged beside simulated hit rates, by an item's count of ratings.

    In the simulated rates each item counts once, however rarely rated, since an agent may show any.
    """
    log = answers.log
    items = np.arange(len(log.items))
    users = stream(seed, "raters").choice(log.user_rows, _USERS)
    columns = {
        "fewest": np.take(_FEWEST, np.digitize(log.item_counts, _FEWEST) - 1),
        "ratings": log.item_counts,
        "hits": np.bincount(log.item_rows, log.liked, len(items)),
        "rate": sum(answers.hit_chances(np.full(len(items), user), items) for user in users) / _USERS,
    }
    rows = pd.DataFrame(columns).groupby("fewest")
    table = rows.agg(most=("ratings", "max"), items=("rate", "size"), ratings=("ratings", "sum"))
    rates = {"hits": rows["hits"].sum(), "simulated": rows["rate"].mean(), "best": rows["rate"].max()}
    return table.assign(**rates).reset_index()


def held_out_rmse(ratings: Ratings, simulator: Simulator, seed: int) -> dict[str, float]:
    """On a random tenth of the ratings, on the scale of relevance, as in the A2Fair paper's Table 1."""
    rng = stream(seed, "hold-out")
    held = rng.random(len(ratings)) < 0.1
    fitted, test = ratings.select(~held), ratings.select(held)
    guesses = simulator.predict(Answers.fitted(fitted, simulator, rng).model, test.user_rows, test.item_rows)

    def rmse(predicted: np.ndarray) -> float:
        return float(np.sqrt(np.mean((np.clip(predicted, -1, 1) - test.relevance) ** 2)))

    products = pair_products(*fit_pmf(fitted, seed), test.user_rows, test.item_rows)
    return {"pmf": rmse(products), "bpmf": rmse(test.scale.relevance(guesses))}


def cross_validate(ratings: Ratings, simulator: Simulator, seed: int) -> pd.DataFrame:
    """A row for each real rating, beside the answer of a simulator that was fitted without it."""
    rng = stream(seed, "folds")
    folds = rng.integers(FOLDS, size=len(ratings))
    simulated, chances, hits = np.zeros(len(ratings)), np.zeros(len(ratings)), np.zeros(len(ratings), bool)
    for fold in counted(FOLDS, "Cross-validating", "fold"):
        held = folds == fold
        test, answers = ratings.select(held), Answers.fitted(ratings.select(~held), simulator, rng)
        simulated[held] = answers.simulated(test.user_rows, test.item_rows)
        chances[held] = answers.hit_chances(test.user_rows, test.item_rows)
        hits[held] = simulated[held] >= answers.lowest_hit
    columns = {
        "band": popularity_bands(ratings.item_counts, BANDS)[ratings.item_rows] + 1,
        "real": ratings.values,
        "simulated": simulated,
        "real_hit": ratings.liked,
        "simulated_hit": hits,
        "chance": chances,
    }
    return pd.DataFrame(columns)


def hit_rates(answers: pd.DataFrame) -> pd.DataFrame:
    """Real against simulated, overall and by popularity band. Band 1 holds the most rated items."""
    parts = [("all", answers), *((f"band {band}", part) for band, part in answers.groupby("band"))]
    rows = []
    for name, part in parts:
        gaps = part["simulated_hit"].astype(float) - part["real_hit"]
        means = part["real_hit"].mean(), part["simulated_hit"].mean(), gaps.mean()
        rows.append((name, len(part), *means, gaps.sem()))
    return pd.DataFrame(rows, columns=["items", "ratings", "real", "simulated", "gap", "standard_error"])


def histogram(answers: pd.DataFrame, ratings: Ratings) -> pd.DataFrame:
    """The share of each rating, real and simulated, on at most 11 steps."""
    levels = np.unique(ratings.values)
    if len(levels) > 11:
        levels = np.linspace(ratings.scale.low, ratings.scale.high, 11)
    edges = (levels[1:] + levels[:-1]) / 2
    steps = {name: np.searchsorted(edges, answers[name]) for name in ("real", "simulated")}
    shares = {name: np.bincount(own, minlength=len(levels)) / len(answers) for name, own in steps.items()}
    return pd.DataFrame({"rating": levels.astype(float), **shares})


def calibration(answers: pd.DataFrame) -> pd.DataFrame:
    """The real hit rate for each tenth of the simulator's hit probability; band 0 stands for all items."""
    tenths = answers.assign(tenth=np.minimum(answers["chance"] * 10, 9).astype(int))
    both = pd.concat([tenths.assign(band=0), tenths]).groupby(["band", "tenth"])
    table = both.agg(ratings=("chance", "size"), chance=("chance", "mean"), real=("real_hit", "mean"))
    return table.reset_index().drop(columns="tenth")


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
    likes = np.bincount(chosen.item_rows, chosen.liked, len(chosen.items))
    item_rates = (likes + SHRINKAGE * chosen.liked.mean()) / (chosen.item_counts + SHRINKAGE)
    is_top = popularity_bands(item_rates, BANDS)[tested.item_rows] == 0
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
