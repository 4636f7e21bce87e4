"""Follows a policy through episodes, in batches of bounded size."""

from collections.abc import Callable

import numpy as np

from fairrec_gym.engine.batch import Batch
from fairrec_gym.engine.meter import Purpose
from fairrec_gym.engine.observations import Policy
from fairrec_gym.engine.outcome import Trajectories
from fairrec_gym.engine.schedule import Episodes
from fairrec_gym.engine.state import STEP
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.progress import progress_bar

_CELLS_AT_ONCE = 1 << 22  # rows x items, for policies that score every item
_MOST_ROWS = 2048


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
    steps, numbers, tallies, columns = [], [], [], []
    with progress_bar(len(episodes), f"Playing the {scenario.config.play.users} users", "episode") as bar:
        for first in range(0, len(episodes), rows):
            dealt = episodes[first : first + rows]
            batch = Batch(scenario.world, len(dealt), purpose)
            batch.deal(dealt)
            policy, records, notes = make_policy(), [], []
            while not batch.all_done:
                actions = policy(batch.observe(), batch.context())
                # As bytes, since NumPy compares the fields of every array of records that it joins.
                records.append(batch.step(actions).view(np.uint8))
                notes.append(batch.recorded())
            table = np.concatenate(records, axis=1).view(STEP)
            is_played = table["played"]
            steps.append(table[is_played])
            numbers.append(first + np.nonzero(is_played)[0])
            noted = {name: np.array([note[name] for note in notes]).T for name in notes[0]}
            columns.append({name: a.repeat(batch.slate_size, 1)[is_played] for name, a in noted.items()})
            tallies.append(batch.tally())
            bar.update(len(dealt))
    return Trajectories(np.concatenate(steps), np.concatenate(numbers), _joined(tallies), _joined(columns))


def _joined(batches: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([batch[name] for batch in batches], axis=None) for name in batches[0]}
