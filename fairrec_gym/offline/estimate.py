"""`fairrec estimate`: off-policy evaluation, beside the truth."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fairrec_gym.draws import stream
from fairrec_gym.errors import InputError, check_number
from fairrec_gym.harness.runs import Run
from fairrec_gym.offline import estimators, exploring
from fairrec_gym.offline.data_sets import checked_description, read_data_set
from fairrec_gym.offline.log import Log, input_names, situation
from fairrec_gym.world.visible import relevance_vectors, shrunk_means

# The return is scored in the same way whatever these are.
_OF_TRAINING = ("reward", "fairness_weight")
# Below this many effective episodes, an estimate that rests on importance weights is noise.
FEWEST_EPISODES = 10
MODEL_ONLY = "fitted Q"
# With item actions, these parts of an observation are too wide for a small model.
_WIDE = ("history", "history_groups", "last_item", "exposure", "conversions")


@dataclass(frozen=True)
class Estimates:
    """What `estimate` returns. Each return is a train user's, on average."""

    estimates: dict[str, float]  # by estimator; NaN where too few episodes follow the policy to weigh them
    true_return: float  # of the policy, played in the simulator with the logged episodes' users
    logged_return: float  # of the exploring policy that made the data
    episodes: int
    effective_episodes: float  # what they are worth under the importance weights


def estimate(run: Run, data: Path | str, *, epsilon: float = 0.0) -> Estimates:
    """Estimates a policy's return from a logged data set, and plays it to find the truth.

    Args:
        run: What `train` or `load_run` gives, for an agent with the log's form of action.
        data: The folder that `collect` wrote, in the run's world.
        epsilon: The policy's own chance of showing a random candidate or allowed item.
    """
    check_number("epsilon", epsilon, 0, 1)
    exploring.check_can_be_logged(run.stored.agent, run.scenario.config.play.settings())
    if run.scenario.config.task.own_candidates:
        raise InputError("The estimators read retrieved candidates' features, and this task retrieves none.")
    visible = exploring.as_logged(run.scenario).visible
    description = checked_description(data, visible, _OF_TRAINING)
    if description["action"] != visible.play.action:
        raise InputError(
            f"{data} holds choices among candidates, and {run.stored.agent} chooses among all items."
        )
    if not description["epsilon"]:
        raise InputError(f"{data} was collected with epsilon=0, so it tells nothing of any other policy.")
    return estimate_from(run, read_data_set(data, visible, _OF_TRAINING), epsilon)


def estimate_from(run: Run, log: Log, epsilon: float) -> Estimates:
    is_played = log.is_played
    chances, logged, target = _replayed(run, log, epsilon, is_played)
    ratios = log.by_episode(chances[is_played] / log.probabilities, 1)
    rewards = log.by_episode(log.scored) / exploring.episode_visits(run)
    q, v = estimators.fitted_q(logged, target, rewards, is_played)
    estimates = {
        "importance sampling": estimators.importance_sampling(ratios, rewards),
        "per-decision": estimators.per_decision(ratios, rewards),
        "weighted per-decision": estimators.per_decision(ratios, rewards, weighted=True),
        MODEL_ONLY: float(v[:, 0].mean()),
        "doubly robust": estimators.doubly_robust(ratios, rewards, q, v),
        "weighted doubly robust": estimators.doubly_robust(ratios, rewards, q, v, weighted=True),
    }
    effective = estimators.effective_episodes(ratios)
    if effective < FEWEST_EPISODES:
        estimates = dict.fromkeys(estimates, math.nan) | {MODEL_ONLY: estimates[MODEL_ONLY]}
    played = exploring.explore(run, log.seeds, epsilon, stream(run.stored.seed, "true return"))
    logged_return = float(rewards.sum(1).mean())
    return Estimates(estimates, exploring.mean_return(run, played), logged_return, len(log.seeds), effective)


def _replayed(run: Run, log: Log, epsilon: float, is_played: np.ndarray) -> list[np.ndarray]:
    """By episode and step, and 0 after an episode's end.

    They are the policy's chance of the logged action, and the linear model's inputs for the logged action
    and for the policy's mean action.
    """
    visible = run.scenario.visible
    users, means = relevance_vectors(visible), shrunk_means(visible).astype(np.float32)
    logged_actions = log.by_episode(log.actions)
    tables: list[np.ndarray] = []
    for part, step, (observations, context), greedy in exploring.replay(run, log):
        actions = logged_actions[part, step]
        if context.candidates is None:
            # An item's features are the user's taste for it, its mean relevance, and its group's deficit.
            taste = users[context.users] @ visible.item_vectors.T
            deficits, steps = context.deficits(visible.targets), context.elapsed + 1
            deficit = (deficits / steps[:, None]).astype(np.float32)[:, visible.groups]
            features = np.stack(np.broadcast_arrays(taste, means, deficit), axis=2)
            scalars = [observations[:, where] for name, where in log.columns.items() if name not in _WIDE]
            state = np.column_stack([*scalars, np.abs(deficits).mean(1) / steps])
        else:
            features = np.stack([observations[:, log.columns[name]] for name in input_names(log.columns)], 2)
            state = situation(observations, log.columns)
        rows = np.arange(len(actions))
        allowed = exploring.allowed_actions(context)
        drawn = (allowed[:, None] @ features)[:, 0] / np.maximum(allowed.sum(1, keepdims=True), 1)
        expected = (1 - epsilon) * features[rows, greedy] + epsilon * drawn
        eta = observations[:, log.columns["diversity"]]
        columns = [exploring.action_probabilities(actions, greedy, epsilon, allowed)]
        for chosen in (features[rows, actions], expected):
            columns.append(np.column_stack([np.ones(len(rows)), state, chosen, eta * chosen]))
        tables = tables or [np.zeros(is_played.shape + column.shape[1:]) for column in columns]
        for table, column in zip(tables, columns, strict=True):
            table[part, step] = column
    for table in tables:
        table[~is_played] = 0
    return tables
