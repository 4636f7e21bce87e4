"""From a request to the runs that it means. Whatever can be refused is, before any agent trains."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, cast

from fairrec_gym import __version__, plugins
from fairrec_gym.envs.config import RESERVED, EnvConfig, task_of
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.errors import InputError, check_whole
from fairrec_gym.experiments import loaded_code
from fairrec_gym.harness.registry import agent_class, build_agent, refusal, results_version, wanted_keywords
from fairrec_gym.harness.runs import as_json
from fairrec_gym.offline.agent import OfflineAgent
from fairrec_gym.plugins import Role
from fairrec_gym.progress import progress_bar
from fairrec_gym.records import user_code
from fairrec_gym.records.digests import digest
from fairrec_gym.settings import with_role
from fairrec_gym.world.settings import SEED_MARK, SOURCES, VECTORS, is_per_world
from fairrec_gym.world.visible import Visible

# Raise it, above each agent's own, when all results would change. Older folders then take no runs.
RESULTS_VERSION = 1
_FIXED = {
    "world_seed": "run s plays world s",
    "users": "agents learn from train users and meet test users",
    "user_groups": "it changes no run, so there is nothing to vary",
}
_PER_RUN = ("env_id", *with_role(Role.PER_RUN))


@dataclass(frozen=True)
class Entrant:
    """A row of a leaderboard: an agent, and what sets this use of it apart."""

    label: str
    agent: str
    options: Mapping[str, Any] = field(default_factory=dict)
    keywords: Callable[[Visible], dict[str, Any]] = lambda _: {}
    given: Mapping[str, Any] = field(default_factory=dict)  # both, as the user gave them with --option
    variant_of: str = ""  # the label whose option is varied
    variant: Mapping[str, Any] = field(default_factory=dict)  # that option, and its value here


@dataclass(frozen=True, eq=False)
class Job:
    key: dict[str, Any]  # all that decides the result, as JSON
    keywords: dict[str, Any]  # the environment's, with its id's preset
    world: str  # the digest of the world that those must give
    given: dict[str, Any]  # the user's own keywords, for the command that repeats the run
    given_options: dict[str, Any]
    device: str
    keeps_weights: bool
    runs_here: bool  # in the calling process, since a worker would not have its code as it stands


@dataclass(frozen=True, eq=False)
class Plan:
    envs: Sequence[str]
    entrants: Sequence[Entrant]
    seeds: int
    steps: int
    keywords: Mapping[str, Any]
    settings: Sequence[Mapping[str, Any]] = ({},)  # each a varied keyword and its value, or empty
    device: str = "auto"
    keeps_weights: bool = False
    optional: Collection[str] = ()  # labels that are left out where they refuse to play
    fresh_imports: bool = False  # whether a user's modules, imported anew, are what the caller means

    def __post_init__(self) -> None:
        check_whole("seeds", self.seeds, 1, 1000)
        check_whole("steps", self.steps, 1, 10**12)
        if not (self.envs and self.entrants):
            raise InputError("Name at least one environment and one agent.")
        for setting in self.settings:
            self._check_keywords({**self.keywords, **setting})

    def _check_keywords(self, keywords: Mapping[str, Any]) -> None:
        if fixed := sorted(_FIXED.keys() & keywords.keys()):
            raise InputError(f"{fixed[0]} cannot be set here: {_FIXED[fixed[0]]}.")
        if others := sorted(RESERVED & keywords.keys()):
            raise InputError(f"{others[0]!r} is not a keyword of the environments, so it cannot be varied.")
        for name in VECTORS:
            if self.seeds > 1 and (given := keywords.get(name)) is not None and not is_per_world(given):
                raise InputError(
                    f"Vectors fitted in one world leak the hidden ratings of the others. Fit a file for each "
                    f"world and give its path as {name}=vectors/{SEED_MARK}.csv, or ask for one seed."
                )
        for env in self.envs:
            for name in EnvConfig.of(env, **keywords).part_names():
                check_importable(name)
            for entrant in self.entrants:
                cls = agent_class(entrant.agent, task_of(env)).class_for(entrant.options)
                config = EnvConfig.of(env, **wanted_keywords(cls, keywords))
                _check_code(self._code[entrant.label] | config.code())

    @cached_property
    def _code(self) -> dict[str, user_code.Digests]:
        return {entrant.label: self.code_of(entrant.agent, entrant.options) for entrant in self.entrants}

    def code_of(self, agent: str, options: Mapping[str, Any]) -> user_code.Digests:
        """It has `__main__` if the runs are made in the calling process, with the values that are there."""
        names = users_classes(agent, options)
        code: user_code.Digests = {}
        for name in names:
            plugins.load("agent" if name == agent else "predictor", name, {})
            code |= {} if user_code.is_scripts(name) else user_code.digests(name)
        is_loaded = any(user_code.is_scripts(name) or not self.fresh_imports for name in names)
        return code | loaded_code.digests(names) if is_loaded else code

    @contextmanager
    def running(self) -> Iterator[None]:
        """What agents do to their own values inside it, such as filling a cache, counts as no edit."""
        try:
            yield
        finally:
            for entrant in self.entrants:
                if before := self._code[entrant.label].get("__main__"):
                    loaded_code.note_runs(users_classes(entrant.agent, entrant.options), before)

    def scenario(self, env: str, seed: int, setting: Mapping[str, Any]) -> Scenario:
        return Scenario.of(env, **{**self.keywords, **setting}, world_seed=seed)

    def jobs(self) -> list[Job]:
        """World by world, so that a sweep that is cut short leaves whole worlds to compare."""
        jobs = []
        worlds = list(product(range(self.seeds), self.envs, self.settings))
        with progress_bar(len(worlds), "Fitting worlds", "world") as bar:
            for seed, env, setting in worlds:
                scenario = self.scenario(env, seed, setting)
                shared = self.shared_key(scenario) | {"setting": dict(setting)}
                able = [entrant for entrant in self.entrants if not self._skips(entrant, scenario)]
                jobs += [self._job(shared, scenario, entrant) for entrant in able]
                bar.update()
        return jobs

    def shared_key(self, scenario: Scenario) -> dict[str, Any]:
        """The part of a key that all agents in one world have in common."""
        return {
            "steps": int(self.steps),
            "env": scenario.config.env_id,
            "env_code": scenario.origin.code,
            "keywords": _portable(scenario.config),
            "seed": scenario.config.world.world_seed,
            "world": scenario.visible.fingerprint,
            "names": digest(scenario.visible.group_names, scenario.visible.titles),
        }

    def _skips(self, entrant: Entrant, scenario: Scenario) -> bool:
        is_optional = (entrant.variant_of or entrant.label) in self.optional
        cls = agent_class(entrant.agent, scenario.config.task)
        return is_optional and bool(refusal(cls, scenario.visible, entrant.options))

    def _job(self, key: dict[str, Any], scenario: Scenario, entrant: Entrant) -> Job:
        keywords = {**self.keywords, **key["setting"], **entrant.keywords(scenario.visible)}
        cls = agent_class(entrant.agent, scenario.config.task).class_for(entrant.options)
        own = _in_world_of(scenario, wanted_keywords(cls, keywords))
        for name in own.config.part_names():
            check_importable(name)
        if reason := refusal(cls, own.visible, entrant.options):
            raise InputError(reason)
        if key["seed"] == 0 and entrant.options:
            _try_options(entrant, own)
        key = key | {
            "version": __version__,
            "results_version": max(RESULTS_VERSION, results_version(entrant.agent, own.config.task)),
            "label": entrant.label,
            "agent": entrant.agent,
            "code": self._code[entrant.label] | own.origin.code,
            "options": as_json(entrant.options, f"The options of {entrant.label}"),
            "agent_keywords": {
                name: value for name, value in _portable(own.config).items() if value != key["keywords"][name]
            },
            "variant_of": entrant.variant_of,
            "variant": dict(entrant.variant),
            "data": data_checksum(entrant.agent, entrant.options, own),
        }
        given = {name: key["keywords"].get(name, "(in memory)") for name in self.keywords}
        options = as_json(entrant.given or entrant.options, f"The options of {entrant.label}")
        world = scenario.world.identity.whole
        runs_here = "__main__" in key["code"] or bool(key["code"] and not self.fresh_imports)
        return Job(
            key, own.config.values(), world, given, options, self.device, self.keeps_weights, runs_here
        )


def users_classes(agent: str, options: Mapping[str, Any]) -> list[str]:
    """The `module:Class` of the agent and of its predictor, unless they are ours."""
    names = agent, plugins.importable_name("predictor", options.get("predictor") or "")
    return [name for name in names if ":" in name and not user_code.is_ours(name)]


def check_importable(name: str) -> None:
    if user_code.is_scripts(name) or "<" in name:
        raise InputError(f"Workers cannot import {name}. Define it at the top level of a module.")


def data_checksum(agent: str, options: Mapping[str, Any], scenario: Scenario) -> str | None:
    """Of the data set that an offline agent would learn from. None for any other agent."""
    if not issubclass(cls := agent_class(agent, scenario.config.task), OfflineAgent):
        return None
    return cast(OfflineAgent, build_agent(cls, scenario, 0, options, "cpu")).data_checksum()


def _check_code(code: user_code.Digests) -> None:
    """A run must be of the code that its digests were made from, wherever it is made."""
    if edited := user_code.edited_since_import(code):
        raise InputError(
            f"{', '.join(edited)} was edited after it was imported. Reload it, or restart Python."
        )


def _in_world_of(scenario: Scenario, keywords: Mapping[str, Any]) -> Scenario:
    return Scenario.in_world(
        EnvConfig.from_keywords(scenario.config.values() | dict(keywords)), scenario.world
    )


def _portable(config: EnvConfig) -> dict[str, Any]:
    """Files go by their names alone: the world's fingerprint judges what is in them, wherever they lie."""
    keywords = {name: value for name, value in config.keywords().items() if name not in _PER_RUN}
    return keywords | {name: Path(keywords[name]).name for name in SOURCES if keywords.get(name)}


def _try_options(entrant: Entrant, scenario: Scenario) -> None:
    try:
        agent = build_agent(
            agent_class(entrant.agent, scenario.config.task), scenario, 0, entrant.options, "cpu"
        )
        getattr(agent, "model", None)  # An SB3 agent hands its options on when its model is first wanted.
    except (TypeError, ValueError) as error:
        raise InputError(f"{entrant.label}: {error}") from error
