"""Trains an agent, keeps the checkpoint that does best on validation users, and opens it again."""

import inspect
import json
import platform
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from fairrec_gym import Agent, Result, __version__, plugins
from fairrec_gym.engine import meter
from fairrec_gym.engine.batch import split_of
from fairrec_gym.envs.config import task_of
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.errors import InputError, check_whole
from fairrec_gym.harness.bound import keeps_bound
from fairrec_gym.harness.checks import play_agent, result_of, sample_digest
from fairrec_gym.harness.independence import Player
from fairrec_gym.harness.registry import agent_class, build_agent, wanted_keywords
from fairrec_gym.harness.supervisor import RunFolder, Supervisor
from fairrec_gym.records import user_code
from fairrec_gym.records.formats import RunRecord
from fairrec_gym.records.storage import Document

_LIBRARIES = ("gymnasium", "numba", "numpy", "stable-baselines3", "torch")
_TRAINING = ("steps", "steps_taken", "validation_steps", "cpu_seconds", "finished")


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What `train` and `load_run` return."""

    agent: Agent  # at its best checkpoint
    scenario: Scenario
    stored: RunRecord

    @property
    def record(self) -> Document:
        """The contents of run.json."""
        return asdict(self.stored)

    @property
    def training(self) -> Document:
        """The budget, what training took, and whether it finished."""
        return {name: getattr(self.stored, name) for name in _TRAINING}

    @property
    def missed_bound(self) -> bool:
        """Whether the checkpoint that was kept costs more than `bound=` on validation users."""
        bound = self.scenario.config.play.bound
        if bound is None or self.stored.kept is None:
            return False
        return not keeps_bound(self.stored.curve[self.stored.kept]["cost"], bound)

    def evaluate(self, users: str = "test") -> Result:
        """Plays each of those users once: "test", "validation" or "train"."""
        scenario = self.scenario.but(users=users)
        result = result_of(play_agent(scenario, self.agent), scenario, self.agent.reads_hidden)
        return replace(result, training=self.training, missed_bound=self.missed_bound)

    def recommend(self, user: object) -> Result:
        """One visit of the user with this id, as an episode of its own."""
        split, row = split_of(self.scenario.visible, user)
        scenario = self.scenario.but(users=split)
        player = Player(scenario, self.agent.policy, self.agent)
        played = player.play([np.array([row])], "scoring", draws=1 + row)
        return Result.of(played, scenario, self.agent.reads_hidden)


def train(
    agent: str | type,
    env_id: str,
    *,
    steps: int | None = None,
    seed: int = 0,
    options: Mapping[str, object] | None = None,
    out: Path | str | None = None,
    overwrite: bool = False,
    device: str = "auto",
    **keywords: object,
) -> Run:
    """Trains an agent on the train users, and keeps the checkpoint that does best on validation users.

    Args:
        agent: One of our agents' names, `module:Class`, or a class: an `Agent` or an SB3 algorithm.
        env_id: An environment's id.
        steps: The budget of training steps. By default it is the task's `training_steps`.
        seed: The agent's seed. The world's is the keyword `world_seed`.
        options: For the agent's constructor.
        out: A folder to save the run in.
        overwrite: Whether to replace a run that `out` holds.
        device: Where torch runs: "auto", "cpu" or "cuda".
        keywords: Those of `gym.make`.
    """
    task = task_of(env_id)
    steps = task.training_steps if steps is None else steps
    check_whole("steps", steps, 1, 10**12)
    check_whole("seed", seed, 0, 2**31 - 1)
    if out is not None:
        RunFolder(out).check_free(overwrite)
    meter.claim_thread()
    cls = agent_class(agent, task)
    scenario = Scenario.of(env_id, **wanted_keywords(cls, keywords, options))
    return train_in(scenario, agent, int(steps), int(seed), dict(options or {}), device, out, overwrite)


def train_in(
    scenario: Scenario,
    agent: str | type,
    steps: int,
    seed: int,
    options: Mapping[str, object],
    device: str,
    out: Path | str | None = None,
    overwrite: bool = False,
) -> Run:
    if scenario.config.play.users != "train":
        raise InputError(f"Agents learn from the train users, not from users={scenario.config.play.users!r}.")
    cls = agent_class(agent, scenario.config.task)
    name = plugins.name_of(agent)
    origin = scenario.origin
    versions = {"fairrec-gym": __version__, "python": platform.python_version()}
    record = RunRecord(
        agent=name,
        agent_code=user_code.digests(name) | part_code(options),
        options=as_json(options, "A saved run's options") if out is not None else {},
        env=scenario.config.env_id,
        world=origin.fingerprint,
        keywords=origin.keywords,
        in_memory=origin.in_memory,
        env_code=origin.code,
        seed=seed,
        steps=steps,
        device=device if "device" in inspect.signature(cls).parameters else "cpu",
        curve=[],
        scalars={},
        versions=versions | {library: version(library) for library in _LIBRARIES},
        columns_by_position=False,
        steps_taken=0,
        validation_steps=0,
        cpu_seconds=0.0,
        finished=False,
        **dict.fromkeys(("failure", "checkpoint", "checksums", "kept", "sample")),
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = RunFolder(scratch if out is None else out)
        build = partial(build_agent, cls, scenario, seed, options, device)
        trained = Supervisor(scenario, folder, record, is_saved=out is not None).run(build, overwrite)
    return Run(trained, scenario, record)


def load_run(path: Path | str, *, env_id: str | None = None, device: str = "auto", **keywords: object) -> Run:
    """Opens a run that `train` saved. Another world, task, weights or way of acting is refused.

    Args:
        path: The run's folder.
        env_id: The id that the run is expected to be of.
        device: Where torch runs.
        keywords: Where its files are now, or the data frames that it was trained on.
    """
    folder = RunFolder(path)
    record = folder.read()
    if record.failure:
        raise InputError(f"The run in {folder.path} failed, and has no score. {record.failure}")
    scenario = Scenario.matching(record.origin, env_id, **keywords)
    cls = agent_class(record.agent, scenario.config.task)
    code = user_code.digests(record.agent) | part_code(record.options)
    edited = record.agent_code and user_code.changed(record.agent_code, code)
    refusal = InputError(
        f"The run in {folder.path} was trained with another version of {edited}. Put that version back, or "
        "train it again."
    )
    try:
        agent = build_agent(cls, scenario, record.seed, record.options, device)
        folder.load_into(agent, record)
        if not edited or sample_digest(agent, scenario.but(users="validation")) == record.sample:
            return Run(agent, scenario, record)
    except Exception as error:
        if not edited:
            raise
        raise refusal from error
    raise refusal


def part_code(options: Mapping[str, Any]) -> user_code.Digests:
    """Of what an agent's options name, if it is the user's own."""
    plugins.search_working_folder()
    return user_code.digests(plugins.name_of(named_part(options)))


def named_part(options: Mapping[str, object]) -> object:
    """An agent's predictor, or the function that it stands for in the suite."""
    return options.get("predictor") or options.get("suite_entrant") or ""


def as_json(options: Mapping[str, object], whose: str) -> Document:
    """A predictor's class goes by its name."""
    named = dict(options)
    if isinstance(named.get("predictor"), type):
        named["predictor"] = plugins.current_name("predictor", named["predictor"])
    try:
        return json.loads(json.dumps(named))
    except (TypeError, ValueError) as error:
        raise InputError(f"{whose} must be JSON values: {error}.") from error
