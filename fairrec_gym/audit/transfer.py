"""Transfer: whether the verdict on agents that were trained in the simulator holds on real answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.stats import kendalltau

from fairrec_gym import InputError, World
from fairrec_gym.audit.accuracy import BANDS
from fairrec_gym.envs.config import Settings
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.errors import check_whole
from fairrec_gym.experiments.report.leaderboard import REFERENCE
from fairrec_gym.harness.checks import play_agent
from fairrec_gym.harness.metrics import summarise
from fairrec_gym.harness.registry import agent_class, wanted_keywords
from fairrec_gym.harness.runs import train_in
from fairrec_gym.progress import progress_bar
from fairrec_gym.world.groups import popularity_bands
from fairrec_gym.world.protocols import random_half

AGENTS = ("random", "most-popular", "top-rated", "mf", "quota", "price", "linucb", "bandit", "item-ranker")
STEPS = 60_000
SKEWS = (0.0, 1.0, 2.0)
SIDES = ("simulated", "real")


@dataclass(frozen=True)
class Trial:
    """The agents of a transfer audit, each one's budget, and the skews of a full matrix's thin sample."""

    agents: Sequence[str] = AGENTS
    steps: int = STEPS
    skews: Sequence[float] = SKEWS

    def __post_init__(self) -> None:
        check_whole("steps", self.steps, 1, 10**12)
        for name in self.agents:
            if agent_class(name).reads_hidden:
                raise InputError(f"{name} reads the simulator, so it cannot be tested on real answers.")
        if len(self.entered) < 2:
            raise InputError(f"Name an agent to compare with {REFERENCE}.")

    @property
    def entered(self) -> list[str]:
        return list(dict.fromkeys([*self.agents, REFERENCE]))


def measure_transfer(scenario: Scenario, trial: Trial) -> pd.DataFrame | None:
    """A row for each skew, agent and side. None where no real answers can be set beside the world's.

    `scenario` has a simulator. On a log that is no full matrix there is one skew, its own, which is None.
    """
    config, rows = scenario.config, []
    skews: Sequence[float | None] = trial.skews if config.world.is_full_matrix else [None]
    for skew in skews:
        if (pair := _simulated_and_real(config, skew)) is None:
            return None
        for name in progress_bar(len(trial.entered), "Measuring transfer", "run", trial.entered):
            scores = _train_and_test(name, trial.steps, *pair)
            rows += [{"skew": skew, "agent": name, "steps": trial.steps} | score for score in scores]
    return pd.DataFrame(rows)


def by_skew(rows: pd.DataFrame) -> list[tuple[float | None, pd.DataFrame]]:
    if rows["skew"].isna().all():
        return [(None, rows)]
    return [(float(part["skew"].iloc[0]), part) for _, part in rows.groupby("skew")]


def both_sides(rows: pd.DataFrame, metric: str) -> pd.DataFrame:
    """From one skew's rows, agents x `SIDES`, with the best in the simulator first."""
    order = rows[rows["side"] == "simulated"].sort_values("return", ascending=False, kind="stable")["agent"]
    return rows.pivot(index="agent", columns="side", values=metric).loc[order, list(SIDES)]


def order_agreement(rows: pd.DataFrame) -> float:
    """Kendall's tau between one skew's returns on the two sides."""
    returns = both_sides(rows, "return")
    return float(kendalltau(returns["simulated"], returns["real"]).statistic)


def precision_errors(rows: pd.DataFrame) -> pd.Series:
    """Simulated minus real, for each agent of one skew."""
    precision = both_sides(rows, "precision")
    return precision["simulated"] - precision["real"]


def band_errors(rows: pd.DataFrame) -> np.ndarray:
    """(BANDS,) the simulated minus the real hit rate, over all that one skew's agents showed of a band."""

    def hit_rates(side: str) -> np.ndarray:
        hits, shown = (np.sum(rows.loc[rows["side"] == side, name].tolist(), 0) for name in ("hits", "shown"))
        return np.where(shown > 0, hits / np.maximum(shown, 1), np.nan)

    return hit_rates("simulated") - hit_rates("real")


def _simulated_and_real(config: Settings, skew: float | None) -> tuple[Scenario, World] | None:
    if skew is not None:
        simulated = Scenario.load(config.but(sample_skew=skew))
        return simulated, Scenario.load(simulated.config.but(simulator="real")).world
    if config.world.protocol_part.visible is not random_half:  # Its agents have seen what `logged` hides.
        return None
    try:
        real = Scenario.load(config.but(protocol="logged")).world
    except InputError:  # Too few users have enough hidden ratings.
        return None
    return Scenario.load(config.but(protocol="strict") if config.world.protocol == "logged" else config), real


def _train_and_test(name: str, steps: int, simulated: Scenario, real: World) -> Iterator[dict[str, object]]:
    """Both sides play the same test users: those who can be given real answers."""
    own = simulated.but(**wanted_keywords(agent_class(name), {}), users="train")
    agent = train_in(own, name, steps, own.config.world.world_seed, {}, "cpu").agent
    same_users = replace(own.world, visible=replace(own.visible, splits=real.visible.splits))
    for side, world in zip(SIDES, (same_users, real), strict=True):
        scenario = Scenario.in_world(own.but(users="test").config, world)
        played = play_agent(scenario, agent)
        summary = summarise(played, scenario)
        bands = popularity_bands(scenario.visible.ratings.item_counts, BANDS)[played.answered["item"]]
        yield {
            "side": side,
            "users": len(scenario.visible.splits["test"]),
            **{metric: summary[metric] for metric in ("return", "precision", "real_share")},
            "shown": np.bincount(bands, minlength=BANDS).tolist(),
            "hits": np.bincount(bands[played.answered["hit"]], minlength=BANDS).tolist(),
        }
