"""From a request to the runs that it means. Whatever can be refused is, before any agent trains."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import cast

from fairrec_gym import InputError, Visible, __version__, plugins
from fairrec_gym.envs.config import RESERVED, Settings, task_of
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.errors import check_whole
from fairrec_gym.experiments import loaded_code
from fairrec_gym.harness.registry import agent_class, build_agent, refusal, results_version, wanted_keywords
from fairrec_gym.harness.runs import as_json, named_part
from fairrec_gym.offline.agent import OfflineAgent
from fairrec_gym.plugins import Role
from fairrec_gym.progress import progress_bar
from fairrec_gym.records import user_code
from fairrec_gym.records.benchmark_run import RunKey, Values, WorldKey
from fairrec_gym.records.digests import digest
from fairrec_gym.settings import with_role
from fairrec_gym.world.settings import SEED_MARK, SOURCES, VECTORS, is_per_world

# Raise it, above each agent's own, when all results would change. Older folders then take no runs.
RESULTS_VERSION = 1
_FIXED = {
    **dict.fromkeys(with_role(Role.REPORT), "it changes no run, so there is nothing to vary"),
    **dict.fromkeys(with_role(Role.PER_RUN), "each run is given its own"),
    "world_seed": "run s plays world s",
    "users": "agents learn from train users and meet test users",
}
_PER_RUN = ("env_id", *with_role(Role.PER_RUN))


@dataclass(frozen=True)
class Entrant:
    """A row of a leaderboard: an agent, and what sets this use of it apart."""

    label: str
    agent: str
    options: Mapping[str, object] = field(default_factory=dict)
    keywords: Callable[[Visible], Values] = lambda _: {}
    given: Mapping[str, object] = field(default_factory=dict)  # both, as the user gave them with --option
    variant_of: str = ""  # the label whose option is varied
    variant: Mapping[str, object] = field(default_factory=dict)  # that option, and its value here


@dataclass(frozen=True, eq=False)
class Job:
    key: RunKey
    keywords: Values  # the environment's, with its id's preset
    world: str  # the digest of the world that those must give
    given: Values  # the user's own keywords, for the command that repeats the run
    given_options: Values
    device: str
    keeps_weights: bool
    runs_here: bool  # in the calling process, since a worker would not have its code as it stands


@dataclass(frozen=True, eq=False)
class Plan:
    envs: Sequence[str]
    entrants: Sequence[Entrant]
    seeds: int
    steps: int
    keywords: Mapping[str, object]
    settings: Sequence[Mapping[str, object]] = ({},)  # each a varied keyword and its value, or empty
    device: str = "auto"
    keeps_weights: bool = False
    optional: Collection[str] = ()  # labels that are left out where they refuse to play
    fresh_imports: bool = False  # whether a user's modules, imported anew, are what the caller means
    dev: bool = False

    def __post_init__(self) -> None:
        check_whole("seeds", self.seeds, 1, 1000)
        check_whole("steps", self.steps, 1, 10**12)
        if not (self.envs and self.entrants):
            raise InputError("Name at least one environment and one agent.")
        for setting in self.settings:
            self._check_keywords({**self.keywords, **setting})

    def _check_keywords(self, keywords: Mapping[str, object]) -> None:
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
            _check_importable(Settings.of(env, **keywords))
            for entrant in self.entrants:
                cls = agent_class(entrant.agent, task_of(env))
                config = Settings.of(env, **wanted_keywords(cls, keywords, entrant.options))
                user_code.check_as_imported(self._code[entrant.label] | config.code())

    @property
    def first_world(self) -> int:
        return worlds_of(self.dev)[0]

    @property
    def scored_users(self) -> str:
        return "validation" if self.dev else "test"

    @cached_property
    def _code(self) -> dict[str, user_code.Digests]:
        return {entrant.label: self.code_of(entrant.agent, entrant.options) for entrant in self.entrants}

    def code_of(self, agent: str, options: Mapping[str, object]) -> user_code.Digests:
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

    def scenario(self, env: str, seed: int, setting: Mapping[str, object]) -> Scenario:
        return Scenario.of(env, **{**self.keywords, **setting}, world_seed=seed)

    def jobs(self) -> list[Job]:
        """World by world, so that a sweep that is cut short leaves whole worlds to compare."""
        jobs, seeds = [], range(self.first_world, self.first_world + self.seeds)
        worlds = list(product(seeds, self.envs, self.settings))
        for seed, env, setting in progress_bar(len(worlds), "Fitting worlds", "world", worlds):
            scenario = self.scenario(env, seed, setting)
            shared = self.world_key(scenario, setting)
            able = [entrant for entrant in self.entrants if not self._skips(entrant, scenario)]
            jobs += [self._job(shared, scenario, entrant) for entrant in able]
        return jobs

    def world_key(self, scenario: Scenario, setting: Mapping[str, object]) -> WorldKey:
        return WorldKey(
            steps=int(self.steps),
            scored_users=self.scored_users,
            env=scenario.config.env_id,
            env_code=scenario.origin.code,
            keywords=_portable(scenario.config),
            seed=scenario.config.world.world_seed,
            world=scenario.visible.fingerprint,
            names=digest(scenario.visible.group_names, scenario.visible.titles),
            setting=dict(setting),
        )

    def _skips(self, entrant: Entrant, scenario: Scenario) -> bool:
        is_optional = (entrant.variant_of or entrant.label) in self.optional
        cls = agent_class(entrant.agent, scenario.config.task)
        return is_optional and bool(refusal(cls, scenario.visible, entrant.options))

    def _job(self, shared: WorldKey, scenario: Scenario, entrant: Entrant) -> Job:
        keywords = {**self.keywords, **shared.setting, **entrant.keywords(scenario.visible)}
        cls = agent_class(entrant.agent, scenario.config.task)
        wanted = wanted_keywords(cls, keywords, entrant.options)
        config = Settings.from_keywords(scenario.config.values() | wanted)
        own = Scenario.in_world(config, scenario.world)
        _check_importable(config)
        if reason := refusal(cls, own.visible, entrant.options):
            raise InputError(reason)
        if shared.seed == self.first_world and entrant.options:
            try:  # An SB3 agent hands its options on when its model is first wanted.
                getattr(build_agent(cls, own, 0, entrant.options, "cpu"), "model", None)
            except (TypeError, ValueError) as error:
                raise InputError(f"{entrant.label}: {error}") from error
        code, whose = self._code[entrant.label] | own.origin.code, f"The options of {entrant.label}"
        common, name = shared.keywords, str(entrant.options.get("suite_entrant", entrant.agent))
        key = RunKey(
            **vars(shared),
            version=__version__,
            results_version=max(RESULTS_VERSION, results_version(name, config.task)),
            label=entrant.label,
            agent=entrant.agent,
            code=code,
            options=as_json(entrant.options, whose),
            agent_keywords={name: new for name, new in _portable(config).items() if new != common[name]},
            variant_of=entrant.variant_of,
            variant=dict(entrant.variant),
            data=data_checksum(entrant.agent, entrant.options, own),
        )
        return Job(
            key=key,
            keywords=config.values(),
            world=scenario.world.identity.whole,
            given={name: common.get(name, "(in memory)") for name in self.keywords},
            given_options=as_json(entrant.given or entrant.options, whose),
            device=self.device,
            keeps_weights=self.keeps_weights,
            runs_here="__main__" in code or bool(code and not self.fresh_imports),
        )


def worlds_of(dev: bool) -> range:
    """By default. Settings are chosen in worlds that no table of results is made in."""
    return range(100, 103) if dev else range(6)


def users_classes(agent: str, options: Mapping[str, object]) -> list[str]:
    """The `module:Class` of the agent and of the part that its options name, unless they are ours."""
    names = agent, plugins.importable_name("predictor", named_part(options))
    return [name for name in names if ":" in name and not user_code.is_ours(name)]


def _check_importable(config: Settings) -> None:
    for name in config.part_names():
        if user_code.is_scripts(name) or "<" in name:
            raise InputError(f"Workers cannot import {name}. Define it at the top level of a module.")


def data_checksum(agent: str, options: Mapping[str, object], scenario: Scenario) -> str | None:
    """Of the data set that an offline agent would learn from. None for any other agent."""
    if not issubclass(cls := agent_class(agent, scenario.config.task), OfflineAgent):
        return None
    return cast(OfflineAgent, build_agent(cls, scenario, 0, options, "cpu")).data_checksum()


def _portable(config: Settings) -> Values:
    """Files go by their names alone: the world's fingerprint judges what is in them, wherever they lie."""
    keywords = {name: value for name, value in config.keywords().items() if name not in _PER_RUN}
    return keywords | {name: Path(keywords[name]).name for name in SOURCES if keywords.get(name)}
