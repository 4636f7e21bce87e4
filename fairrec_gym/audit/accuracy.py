"""How far a world's simulator can be trusted, measured on real ratings that it was not fitted to."""

import numpy as np
import pandas as pd

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.draws import stream
from fairrec_gym.encoders.pmf import fit_pmf
from fairrec_gym.factorization.products import pair_products
from fairrec_gym.progress import counted
from fairrec_gym.simulators.answers import Answers
from fairrec_gym.simulators.simulator import Simulator
from fairrec_gym.world.groups import popularity_bands

FOLDS = 5
BANDS = 5
_FEWEST = (0, 1, 3, 10, 30, 100, 300)  # ratings of an item, in each row of `rates_by_count`
_USERS = 200  # over whom an item's simulated hit rate is taken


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
    shares = {
        name: np.bincount(np.searchsorted(edges, answers[name]), minlength=len(levels)) / len(answers)
        for name in ("real", "simulated")
    }
    return pd.DataFrame({"rating": levels.astype(float), **shares})


def calibration(answers: pd.DataFrame) -> pd.DataFrame:
    """The real hit rate for each tenth of the simulator's hit probability; band 0 stands for all items."""
    tenths = answers.assign(tenth=np.minimum(answers["chance"] * 10, 9).astype(int))
    both = pd.concat([tenths.assign(band=0), tenths]).groupby(["band", "tenth"])
    table = both.agg(ratings=("chance", "size"), chance=("chance", "mean"), real=("real_hit", "mean"))
    return table.reset_index().drop(columns="tenth")
