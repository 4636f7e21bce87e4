"""Follows a policy through episodes, in batches of bounded size."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fairrec_gym.engine.batch import Batch
from fairrec_gym.engine.context import Context
from fairrec_gym.engine.meter import Purpose
from fairrec_gym.engine.observations import Observation
from fairrec_gym.engine.outcome import Trajectories
from fairrec_gym.engine.schedule import Episodes
from fairrec_gym.engine.state import STEP
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.progress import progress_bar

# From a batch of observations and their context to a batch of actions.
Policy = Callable[[Observation, Context], np.ndarray]

_CELLS_AT_ONCE = 1 << 22  # rows x items, for policies that score every item
_MOST_ROWS = 2048


class Transition(NamedTuple):
    observation: Observation
    context: Context
    actions: np.ndarray
    steps: np.ndarray  # (rows, n) STEP


def rollout(batch: Batch, policy: Policy) -> Iterator[Transition]:
    """Steps until every row is done. Whoever restarts rows between the steps keeps it going."""
    while not batch.all_done:
        observation = batch.observe()
        context = batch.context()
        actions = policy(observation, context)
        yield Transition(observation, context, actions, batch.step(actions))


def deal(scenario: Scenario, users: np.ndarray | None = None) -> Episodes:
    """The scenario's users, or these rows, in the fixed episodes of the task's schedule."""
    split, schedule = scenario.config.play.users, scenario.config.task.schedule()
    episodes = schedule.episodes(scenario.visible.splits[split] if users is None else users)
    return episodes[: schedule.validation_episodes] if split == "validation" else episodes


def batch_size(scenario: Scenario) -> int:
    return min(max(_CELLS_AT_ONCE // len(scenario.visible.groups), 1), _MOST_ROWS)


def play(
    scenario: Scenario,
    make_policy: Callable[[], Policy],
    episodes: Episodes | None = None,
    purpose: Purpose = "scoring",
    rows: int | None = None,
) -> Trajectories:
    """With a fresh policy for each batch of `rows` episodes. Nothing is checked here."""
    episodes = deal(scenario) if episodes is None else episodes
    rows = rows or batch_size(scenario)
    steps, numbers, tallies = [], [], []
    with progress_bar(len(episodes), f"Playing the {scenario.config.play.users} users", "episode") as bar:
        for first in range(0, len(episodes), rows):
            dealt = episodes[first : first + rows]
            batch = Batch(scenario.world, len(dealt), purpose)
            batch.deal(dealt)
            # As bytes, since NumPy compares the fields of every array of records that it joins.
            records = [transition.steps.view(np.uint8) for transition in rollout(batch, make_policy())]
            table = np.concatenate(records, axis=1).view(STEP)
            steps.append(table[table["played"]])
            numbers.append(first + np.nonzero(table["played"])[0])
            tallies.append(batch.tally())
            bar.update(len(dealt))
    tally = {name: np.concatenate([each[name] for each in tallies], axis=None) for name in tallies[0]}
    return Trajectories(np.concatenate(steps), np.concatenate(numbers), tally)
