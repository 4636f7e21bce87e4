"""Plays an agent epsilon-greedily with train users, over its candidates or over all allowed items."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from fairrec_gym import Context, InputError, Run
from fairrec_gym.engine.actions import ACTION_FORMS
from fairrec_gym.engine.actions.candidate import CandidateActions
from fairrec_gym.engine.batch import Batch
from fairrec_gym.engine.observations import ObservationLayout
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.harness.rollout import batch_size
from fairrec_gym.offline.log import Log

_EPISODES_AT_ONCE = 512


def check_can_be_logged(name: str, keywords: Mapping[str, object]) -> None:
    if keywords.get("slate_size", 1) != 1:
        raise InputError("A logged data set holds one item a step, so a task with slates has none.")
    action = str(keywords["action"])
    if action != "item" and not issubclass(ACTION_FORMS[action], CandidateActions):
        raise InputError(
            f'{name} has action={action!r}. A logged data set needs an agent with action="candidate", '
            '"scores" or "item", such as top-candidate, ranker-ppo or quota.'
        )


def as_logged(scenario: Scenario) -> Scenario:
    """With the users, actions and observations that a log holds."""
    action = "item" if scenario.config.play.action == "item" else "candidate"
    return scenario.but(users="train", action=action, observation="flat", observe_mask=False)


def allowed_actions(context: Context) -> np.ndarray:
    """(rows, actions) True for each that exploring may draw."""
    return context.allowed if context.candidates is None else np.ones(context.candidates.shape, bool)


def action_probabilities(
    actions: np.ndarray, greedy: np.ndarray, epsilon: float, allowed: np.ndarray
) -> np.ndarray:
    """(rows,) the chance of each row's action, if an allowed one is drawn with chance `epsilon`."""
    drawn = allowed[np.arange(len(actions)), actions] / np.maximum(allowed.sum(1), 1)
    return epsilon * drawn + (1 - epsilon) * (actions == greedy)


def explore(run: Run, seeds: np.ndarray, epsilon: float, rng: np.random.Generator) -> Log:
    """An episode for each of `seeds`."""
    return Log.joined([_episodes(run, seeds[part], epsilon, rng) for part in _parts(run, len(seeds))])


def replay(run: Run, log: Log) -> Iterator[tuple[slice, int, tuple[np.ndarray, Context], np.ndarray]]:
    """Plays the logged actions again, to give the agent's policy the same observations and context.

    Yields some episodes, a step's number, its observations and context, and what the agent would have chosen.
    """
    actions = log.by_episode(log.actions)
    items = log.by_episode(log.items)
    is_played = log.is_played
    for part in _parts(run, len(log.seeds)):
        batch, choose = _start(run, log.seeds[part])
        for step in range(is_played[part].sum(1).max()):
            moment = batch.observe_flat(), batch.context()
            greedy = choose(*moment)
            shown = batch.step(actions[part, step])["item"][:, 0]
            if (shown != items[part, step])[is_played[part, step]].any():
                raise InputError(
                    "The logged actions show other items in this release. Collect the data again."
                )
            yield part, step, moment, greedy


def mean_return(run: Run, log: Log) -> float:
    return float(log.scored.sum()) / (len(log.seeds) * episode_visits(run))


def episode_visits(run: Run) -> int:
    """In one episode of train users. A return is for one visit."""
    return min(run.scenario.config.task.visits, len(run.scenario.visible.splits["train"]))


def _parts(run: Run, episodes: int) -> Iterator[slice]:
    size = min(batch_size(run.scenario), _EPISODES_AT_ONCE)
    return (slice(first, first + size) for first in range(0, episodes, size))


def _start(run: Run, seeds: np.ndarray) -> tuple[Batch, Callable[[np.ndarray, Context], np.ndarray]]:
    """New episodes, and a policy from their flat observations to the agent's choice of slots or items."""
    play = run.scenario.config.play
    check_can_be_logged(run.stored.agent, play.settings())
    batch = Batch(as_logged(run.scenario).world, len(seeds))
    batch.seed(seeds.tolist())
    batch.reset()
    policy = run.agent.policy()
    layout = ObservationLayout(run.scenario.visible)
    form = ACTION_FORMS[play.action]

    def choose(observations: np.ndarray, context: Context) -> np.ndarray:
        mask = [context.allowed] if play.observe_mask else []
        actions = policy(layout.present(np.hstack([observations, *mask])), context)
        if context.candidates is None or not issubclass(form, CandidateActions):
            return batch.items(actions)[:, 0]
        return form.slots(actions, context.candidates, 1)[:, 0]

    return batch, choose


def _episodes(run: Run, seeds: np.ndarray, epsilon: float, rng: np.random.Generator) -> Log:
    batch, choose = _start(run, seeds)
    moments = []
    while not batch.all_done:
        observed, context = batch.observe_flat(), batch.context()
        greedy = choose(observed, context)
        allowed = allowed_actions(context)
        explores = rng.random(batch.rows) < epsilon
        place = rng.integers(np.maximum(allowed.sum(1), 1))
        drawn = (allowed.cumsum(1, dtype=np.int32) > place[:, None]).argmax(1)
        chosen = np.where(explores, drawn, greedy)
        chances = action_probabilities(chosen, greedy, epsilon, allowed)
        moments.append((observed, chosen, chances, batch.step(chosen)[:, 0]))
    observations, actions, probabilities, steps = (np.stack(part, 1) for part in zip(*moments, strict=True))
    played = steps["played"]
    return Log(
        observations=observations[played],
        actions=actions[played],
        probabilities=probabilities[played],
        rewards=steps["reward"][played],
        scored=steps["scored"][played],
        done=steps["done"][played],
        users=steps["user"][played],
        items=steps["item"][played],
        seeds=seeds,
        final_observations=batch.observe_flat(),  # A row that is done stands still.
        columns=batch.layout.columns,
    )
