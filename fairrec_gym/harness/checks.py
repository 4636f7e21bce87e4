"""Plays an agent with users that it must not learn from, and checks that it acts alike once it is loaded."""

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from fairrec_gym import Agent, InputError, Result
from fairrec_gym.engine import meter
from fairrec_gym.engine.observations import Policy
from fairrec_gym.engine.outcome import Trajectories
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.harness.copies import Copies
from fairrec_gym.harness.independence import Player, global_draws_undone, seed_all
from fairrec_gym.harness.rollout import deal, play
from fairrec_gym.records.digests import bytes_digest
from fairrec_gym.world.sampling import FEW_TEST_USERS

_REPLAYED_USERS = 100
# Two plays of one random policy differ by this many standard errors about once in a million.
_SURE = 5.0


def check_saved(agent: Agent, build: Callable[[], Agent], validation: Scenario) -> None:
    """An agent that is built anew and loaded must act as this one does."""
    with tempfile.TemporaryDirectory() as folder, meter.paused(), global_draws_undone():
        agent.save(Path(folder))
        twin = build()
        twin.load(Path(folder))
        live = Copies(agent).make()
        first, loaded = _play_sample(live, validation), _play_sample(twin, validation)
        if np.array_equal(first["item"], loaded["item"]):
            return
        repeats = np.array_equal(first["item"], _play_sample(live, validation)["item"])
        if not repeats and not _far_apart(first, loaded):
            return
    raise InputError(
        f"{type(agent).__name__} acts otherwise once it is saved and loaded: its state() is incomplete. Put "
        "all that its policy uses into state(), and take it back in restore()."
    )


def sample_digest(agent: Agent, validation: Scenario) -> str:
    """Names what the agent shows to a fixed sample of validation users."""
    items = _play_sample(Copies(agent).make(), validation)["item"]
    return bytes_digest(items.astype("<i8").tobytes())


def _play_sample(copy: Agent, validation: Scenario) -> np.ndarray:
    """Its steps, with the same random draws for any agent."""
    episodes = deal(validation, validation.visible.splits["validation"][:_REPLAYED_USERS])
    with global_draws_undone():
        seed_all(copy)
        return play(validation, copy.policy, episodes, "checking").steps


def _far_apart(first: np.ndarray, second: np.ndarray) -> bool:
    """For a policy whose random draws cannot be repeated: a paired test of the users' returns."""
    users = np.unique(first["user"])
    one, other = (np.bincount(steps["user"], steps["scored"])[users] for steps in (first, second))
    gaps = one - other
    return len(gaps) >= 20 and bool(abs(gaps.mean()) > _SURE * gaps.std(ddof=1) / np.sqrt(len(gaps)))


def play_agent(
    scenario: Scenario, agent: Agent, make_policy: Callable[[], Policy] | None = None
) -> Trajectories:
    """With the agent's own policy by default."""
    played = Player(scenario, make_policy or agent.policy, agent).score()
    if agent.reads_hidden and getattr(agent, "is_relaxed", False):
        # Spreads what each episode's return lacks of the ceiling's bound evenly over its steps.
        ceiling: Any = agent
        bounds = [ceiling.upper_bound(users, scenario.world.offers) for users in deal(scenario)]
        gaps = bounds - np.bincount(played.episodes, played.steps["scored"])
        played.steps["scored"] += (gaps / np.bincount(played.episodes))[played.episodes]
    return played


def result_of(played: Trajectories, scenario: Scenario, reads_hidden: bool = False) -> Result:
    count = len(scenario.visible.splits["test"])
    if scenario.config.play.users == "test" and count < FEW_TEST_USERS:
        warnings.warn(f"This world has only {count} test users, too few to rank agents by.", stacklevel=3)
    return Result.of(played, scenario, reads_hidden)
