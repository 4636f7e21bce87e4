"""What an agent is handed to learn with: a budget, environments of training users, and validation."""

import multiprocessing
import os
import pickle
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np
from gymnasium.vector import AutoresetMode

from fairrec_gym import Context, InputError
from fairrec_gym.engine import meter
from fairrec_gym.engine.observations import Observation, Policy
from fairrec_gym.engine.slates import squeezed
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.envs.single import FairRecEnv
from fairrec_gym.envs.vector import FairRecVectorEnv
from fairrec_gym.harness.search import Grids
from fairrec_gym.records import storage
from fairrec_gym.records.digests import digest
from fairrec_gym.world.cache import Arrays

if TYPE_CHECKING:
    from fairrec_gym.envs.sb3 import FairRecVecEnv

# A sweep's workers set it to a private folder that lasts as long as the sweep.
shared_folder: Path | None = None
Env = TypeVar("Env", FairRecEnv, FairRecVectorEnv, "FairRecVecEnv")
PolicyWith = Callable[[dict[str, float]], Policy]


@dataclass(frozen=True)
class Experience:
    """One step in every row. After a row's `over`, its next experience is of a new episode.

    With slates, `items` and `hit` are (rows, n), and `relevance` is the mean over what was looked at.
    """

    observation: Observation
    context: Context
    items: np.ndarray
    reward: np.ndarray
    relevance: np.ndarray
    hit: np.ndarray
    over: np.ndarray
    answers: tuple[np.ndarray, ...]  # the user, item and relevance of each position that was looked at


class Supervision(Protocol):
    def validate(self, make_policy: Callable[[], Policy]) -> dict[str, float]: ...
    def tune(self, policy_with: PolicyWith, grids: Grids, start: Mapping[str, float]) -> dict[str, float]: ...
    def on_report(self, scalars: dict[str, float], may_checkpoint: bool) -> None: ...
    def add_cpu_seconds(self, seconds: float) -> None: ...


class Training:
    """What `Agent.learn` gets. Its `make_env` and `make_vec` may be sent to subprocesses.

    Attributes:
        steps: The budget. Finishing a last rollout is allowed; going over by more than 4,096 steps and 5%
            fails the run.
        seed: The run's seed.
    """

    def __init__(
        self, scenario: Scenario, steps: int, seed: int, counter: meter.Meter, supervisor: Supervision
    ) -> None:
        self.steps, self.seed = steps, seed
        self._scenario, self._meter = scenario, counter
        self._supervisor: Supervision | None = supervisor
        self._process, self._envs_made = os.getpid(), 0
        self._keeps_checkpoints = True
        # `multiprocessing` numbers each process after its parent: (2, 5) is the fifth child of the second.
        self._first_child = list(multiprocessing.Process()._identity)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_meter": self._meter.folder, "_supervisor": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _meter=meter.join(state["_meter"]))

    @property
    def steps_taken(self) -> int:
        """What has been spent, in every environment and subprocess."""
        return self._meter.steps

    def make_env(self) -> FairRecEnv:
        """A seeded Gymnasium environment of training users."""
        return self._seeded(FairRecEnv(self._scenario))

    def make_vec(self, num_envs: int, autoreset_mode: AutoresetMode | str = "NextStep") -> FairRecVectorEnv:
        """`num_envs` of them, as a Gymnasium vector environment."""
        return self._seeded(FairRecVectorEnv(self._scenario, num_envs, autoreset_mode))

    def make_sb3_vec(self, num_envs: int) -> "FairRecVecEnv":
        """`num_envs` of them, as a Stable-Baselines3 `VecEnv`."""
        from fairrec_gym.envs.sb3 import FairRecVecEnv

        return self._seeded(FairRecVecEnv(self._scenario, num_envs))

    def play(self, policy: Policy, rows: int = 64) -> Iterator[Experience]:
        """Follows `policy` in `rows` episodes at a time until the budget is spent, and reports as it goes."""
        batch = self.make_vec(rows).batch
        batch.reset()
        while self.steps_taken < self.steps:
            observation, context = batch.observe(), batch.context()
            steps = batch.step(policy(observation, context))
            batch.restart()
            slates = batch.totals(steps)
            seen = steps["examined"]
            yield Experience(
                observation,
                context,
                items=squeezed(steps["item"]).copy(),
                reward=slates["reward"].copy(),
                relevance=slates["relevance"].copy(),
                hit=squeezed(steps["hit"]).copy(),
                over=slates["done"].copy(),
                answers=tuple(steps[name][seen] for name in ("user", "item", "relevance")),
            )
            self.report()

    def validate(self, fresh_policy: Callable[[], Policy]) -> dict[str, float]:
        """The metrics on validation users, and under `reward` the mean sum of the reward being trained on.

        Args:
            fresh_policy: Returns a policy, as `self.policy` does. It must learn nothing from these users.
        """
        return self._own_supervisor("validate").validate(fresh_policy)

    def tune(self, policy_with: PolicyWith, grids: Grids, start: Mapping[str, float]) -> dict[str, float]:
        """The hyperparameters that earn the most reward on validation users, or do best under `bound=`.

        Args:
            policy_with: From hyperparameters to a fresh policy. One throw-away copy of it plays every trial.
            grids: The ascending values that each may take. They are searched jointly, in up to 72 trials.
            start: The first trial, and the values of those that have no grid.
        """
        return self._own_supervisor("tune").tune(policy_with, grids, start)

    def part(self, steps: int) -> "Training":
        """For a predictor: the budget's first `steps`, with `action="item"`, dicts and no checkpoints."""
        scenario = self._scenario.but(action="item", observation="dict", observe_mask=False)
        supervisor = self._own_supervisor("part")
        part = Training(scenario, min(steps, self.steps), self.seed, self._meter, supervisor)
        part._keeps_checkpoints = False
        return part

    def shared(self, key: object, states: "Callable[[Training], Iterator[Arrays]]") -> Iterator[Arrays]:
        """Yields `states(self.part(self.steps))`, which the runs of a sweep work out only once.

        Every run is charged the steps and the CPU time. `key` is JSON of all that the states depend on,
        beside the environment, the seed and the budget.
        """
        part = self.part(self.steps)
        if shared_folder is None:
            yield from states(part)
            return
        origin = part._scenario.origin
        keywords = {name: value for name, value in origin.keywords.items() if name != "bound"}
        name = digest(key, origin.fingerprint, keywords, self.seed, self.steps, self.steps_taken)
        with storage.claimed(shared_folder / f"{name}.lock"):
            if not (shared_folder / name).exists():
                stages, start = [], time.process_time()
                for state in states(part):
                    stages.append((state, self.steps_taken, time.process_time() - start))
                    yield state
                    start = time.process_time()
                storage.write(shared_folder / name, pickle.dumps(stages))
                return
        for state, steps_taken, seconds in pickle.loads((shared_folder / name).read_bytes()):
            self.count_logged_steps(steps_taken - self.steps_taken)
            self._own_supervisor("shared").add_cpu_seconds(seconds)
            yield state

    def report(self, **scalars: float) -> None:
        """Moves the progress bar, logs `scalars`, and at each tenth of the budget may keep a checkpoint."""
        self._meter.check()
        if self._supervisor is not None and os.getpid() == self._process:
            self._supervisor.on_report(scalars, self._keeps_checkpoints)

    def count_logged_steps(self, steps: int) -> None:
        """Spends `steps` of the budget on a data set's steps, as if they had been played."""
        world = self._scenario.world
        self._meter.count(meter.Source(world.identity, "train", "learning", world.seed), steps)

    def _own_supervisor(self, method: str) -> Supervision:
        if self._supervisor is None or os.getpid() != self._process:
            raise InputError(f"Call training.{method}() in the process that runs learn().")
        return self._supervisor

    def _seeded(self, env: Env) -> Env:
        """So that an agent that forgets to seed is still repeatable, and no two environments are alike."""
        entropy = [self.seed, self._envs_made]
        if os.getpid() != self._process:
            entropy += self._which_subprocess()
        first = int(np.random.default_rng(entropy).integers(2**31))
        env.batch.seed(range(first, first + env.batch.rows))
        self._envs_made += 1
        return env

    def _which_subprocess(self) -> list[int]:
        """Its place among those started since training began, which is the same in every run."""
        *parent, first = self._first_child
        own = list(multiprocessing.current_process()._identity)
        if len(own) > len(parent) and own[: len(parent)] == parent and own[len(parent)] > first:
            return [own[len(parent)] - first, *own[len(parent) + 1 :]]
        return [os.getpid()]
