"""Plays an agent with users that it must not learn from."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from fairrec_gym.engine.outcome import Trajectories
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.evaluation.independence import Player
from fairrec_gym.evaluation.result import Result
from fairrec_gym.evaluation.rollout import Policy, deal
from fairrec_gym.harness.agent import Agent
from fairrec_gym.world.split import FEW_TEST_USERS


def play_agent(
    scenario: Scenario, agent: Agent, make_policy: Callable[[], Policy] | None = None
) -> Trajectories:
    """With the agent's own policy by default."""
    played = Player(scenario, make_policy or agent.policy, agent).score()
    if agent.reads_hidden and getattr(agent, "is_relaxed", False):
        _raise_to_upper_bounds(played, scenario, agent)
    return played


def _raise_to_upper_bounds(played: Trajectories, scenario: Scenario, ceiling: Any) -> None:
    """Spreads what each episode's return lacks of the ceiling's bound evenly over its steps."""
    bounds = [ceiling.upper_bound(users, scenario.world.offers) for users in deal(scenario)]
    gaps = bounds - np.bincount(played.episodes, played.steps["scored"])
    played.steps["scored"] += (gaps / np.bincount(played.episodes))[played.episodes]


def result_of(played: Trajectories, scenario: Scenario, reads_hidden: bool = False) -> Result:
    count = len(scenario.visible.splits["test"])
    if scenario.config.play.users == "test" and count < FEW_TEST_USERS:
        warnings.warn(f"This world has only {count} test users, too few to rank agents by.", stacklevel=3)
    return Result.of(played, scenario, reads_hidden)
