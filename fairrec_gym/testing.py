"""Checks for an agent, task, reward or simulator of your own. Ours pass the same ones.

Each raises an `AssertionError` or an `InputError` that says what is wrong.
"""

import tempfile
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import VectorEnv

from fairrec_gym import Agent, Run, load_run, train
from fairrec_gym.engine.rewards import Reward
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.envs.single import FairRecEnv
from fairrec_gym.envs.vector import FairRecVectorEnv
from fairrec_gym.harness.metrics import metrics_of
from fairrec_gym.harness.rollout import deal, play
from fairrec_gym.models.simulator import Answers
from fairrec_gym.plugins import name_of

SYNTHETIC = "FairRec-Synthetic-v0"
_ROWS, _EPISODES, _PAIRS = 3, 3, 2000
# Rounding differs with the size of a batch, and now and then decides between two items.
_SAME_ITEMS = 0.98


def check_agent(agent: str | type, env_id: str = SYNTHETIC, steps: int = 10_000, **keywords: Any) -> Run:
    """It trains within its budget, loads to the same actions, and acts alike in a batch of any size.

    `agent` and the keywords, such as `options`, are as for `train`. `steps` must be enough for one update.
    It returns the run, so that a test can go on to check what was learned.
    """
    with tempfile.TemporaryDirectory() as folder:
        run = train(agent, env_id, steps=steps, out=folder, **keywords)
        in_memory = {name: keywords[name] for name in run.scenario.origin.in_memory}
        loaded = load_run(folder, **in_memory).agent
    scenario = run.scenario.but(users="validation")
    episodes = deal(scenario)[:24]

    def items(player: Agent, rows: int | None = None) -> np.ndarray:
        played = play(scenario, player.policy, episodes, rows=rows)
        return played.steps["item"][played.steps["position"] < 3]

    trained = items(run.agent)
    # Of a random agent, `train` has checked all that can be.
    if np.array_equal(trained, items(run.agent)):
        _require(np.array_equal(trained, items(loaded)), agent, "acts otherwise once it is loaded")
        in_fives = items(run.agent, 5)
        alike = len(in_fives) == len(trained) and np.mean(in_fives == trained) >= _SAME_ITEMS
        _require(alike, agent, "acts otherwise in a batch of another size")
    return run


def check_task(env_id: str, **keywords: Any) -> None:
    """It passes Gymnasium's checker, and an episode depends on no other, whether earlier or in another row.

    `env_id` is one of the task's, such as `FairRec-Synthetic-Churn-v0`. `keywords` are those of `gym.make`.
    """
    scenario = Scenario.of(env_id, **keywords)
    metrics_of(scenario)
    _check_episodes(scenario, scenario.config.task_name)
    batch = FairRecVectorEnv(scenario, _ROWS).batch
    batch.reset()
    targets = scenario.visible.targets
    values = scenario.config.task.exposure_values(batch.context(), targets, np.full((_ROWS, 1), 0.5), 0.5)
    is_right = np.shape(values) == (_ROWS, len(targets)) and bool(np.isfinite(values).all())
    _require(is_right, scenario.config.task_name, "must give (rows, groups) finite exposure_values()")


def check_reward(reward: Reward | str, env_id: str = SYNTHETIC, **keywords: Any) -> None:
    """It gives a finite number for each row, which depends on that row's step alone.

    `reward` is the function, or its `module:function`. `keywords` are those of `gym.make`.
    """
    _check_episodes(Scenario.of(env_id, reward=reward, **keywords), reward)


def check_simulator(simulator: type | str, env_id: str = SYNTHETIC, **keywords: Any) -> None:
    """Its fit follows from its generator, and a pair has one rating on the scale, however it is asked for.

    `simulator` is the class, or its `module:Class`. `keywords` are those of `gym.make`, and its own.
    """
    scenario = Scenario.of(env_id, simulator=simulator, **keywords)
    answers = scenario.world.answers
    rng = np.random.default_rng(0)
    users = rng.integers(len(answers.log.users), size=_PAIRS)
    items = rng.integers(len(answers.log.items), size=_PAIRS)
    ratings = answers.simulated(users, items)
    some = rng.permutation(_PAIRS)[:50]
    alone = [answers.simulated(users[[n]], items[[n]])[0] for n in some]
    _require(np.allclose(alone, ratings[some]), simulator, "rates a pair otherwise when it is asked again")
    fits = [Answers.fitted(answers.log, answers.simulator, np.random.default_rng(1)) for _ in range(2)]
    same = np.allclose(fits[0].simulated(users, items), fits[1].simulated(users, items))
    _require(same, simulator, "draws in fit() from another generator than the one that it is given")
    _check_episodes(scenario, simulator)


def _check_episodes(scenario: Scenario, part: object) -> None:
    scenario = scenario.but(action="item", observation="flat")
    envs = FairRecVectorEnv(scenario, _ROWS, "SameStep")
    length = _EPISODES * scenario.config.play.horizon * scenario.config.task.visits
    shape = length, _ROWS, scenario.config.play.slate_size
    actions = np.random.default_rng(0).integers(len(scenario.visible.groups), size=shape)

    def trajectories(envs: VectorEnv, seed: int, actions: np.ndarray) -> np.ndarray:
        """(steps, rows, width + 1) observations and rewards."""
        envs.reset(seed=seed)
        return np.stack([np.column_stack(envs.step(action)[:2]) for action in actions])

    first = trajectories(envs, 0, actions)
    again = trajectories(envs, 0, actions)
    _require(np.allclose(first, again), part, "carries something over from one episode to the next")
    for row in range(_ROWS):
        alone = trajectories(FairRecVectorEnv(scenario, 1, "SameStep"), row, actions[:, [row]])
        is_alike = np.allclose(first[:, [row]], alone, atol=1e-6)
        _require(is_alike, part, "lets one row of a batch change another")
    check_env(FairRecEnv(scenario), skip_render_check=True)


def _require(holds: bool, part: object, fault: str) -> None:
    if not holds:
        raise AssertionError(f"{name_of(part)} {fault}.")
