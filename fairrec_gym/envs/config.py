"""The keywords of `gym.make`, dealt out to the parts that own them."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import gymnasium
import numpy as np

from fairrec_gym import Task, plugins
from fairrec_gym.engine.actions import ACTION_FORMS
from fairrec_gym.engine.actions.candidate import FORMS_FOR_OWN_CANDIDATES, CandidateActions
from fairrec_gym.engine.rewards import load_reward
from fairrec_gym.envs.ids import preset
from fairrec_gym.errors import InputError, check_choice
from fairrec_gym.plugins import Role
from fairrec_gym.records import user_code
from fairrec_gym.records.digests import fingerprint_of
from fairrec_gym.records.formats import Origin
from fairrec_gym.settings import PlaySettings, with_role
from fairrec_gym.tasks import TASK_CLASSES
from fairrec_gym.world.groups import GROUPINGS
from fairrec_gym.world.settings import SOURCES, WorldSettings

FIXED_BY_ID = ("env_id", "dataset", "task")
# Arguments of the functions that pass keywords on to an environment.
RESERVED = {
    *("agent", "agents", "autoreset_mode", "device", "envs", "fairness_weights", "num_envs", "options"),
    *("out", "overwrite", "path", "ray", "render_mode", "seed", "seeds", "steps", "subject", "workers"),
    *("against", "dev", "fresh_imports", "keep_weights", "latex_columns", "metrics", "published", "vary"),
}


@dataclass(frozen=True, eq=False)
class Settings:
    env_id: str
    task_name: str
    task: Task
    play: PlaySettings
    world: WorldSettings

    @classmethod
    def of(cls, env_id: str, /, **keywords: object) -> Self:
        """An id's preset, with `keywords` on top."""
        _refuse_fixed([name for name in FIXED_BY_ID if name in keywords])
        return cls.from_keywords(preset(env_id) | keywords)

    @classmethod
    def from_make(cls, keywords: Mapping[str, Any]) -> Self:
        """From what `gym.make` passes, in which the id's preset and the user's keywords are already one."""
        if spec := gymnasium.registry.get(keywords.get("env_id", "")):
            _refuse_fixed([name for name in FIXED_BY_ID if keywords.get(name) != spec.kwargs.get(name)])
        return cls.from_keywords(keywords)

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """A keyword that is not among them takes its default."""
        task_name = keywords.get("task", "single")
        task = plugins.load_class("task", task_name, TASK_CLASSES, Task)
        reward = plugins.importable_name("reward", keywords.get("reward", PlaySettings.reward))
        load_reward(reward)
        play = PlaySettings.from_keywords({**keywords, "reward": reward})
        check_choice("action", play.action, ACTION_FORMS)
        ACTION_FORMS[play.action].check(play)
        if task.own_candidates and play.action not in FORMS_FOR_OWN_CANDIDATES:
            raise InputError(
                f"{task.__name__} has no action={play.action!r}: its items are its own candidates, and have "
                f"no vectors to choose by. Choose from: {', '.join(FORMS_FOR_OWN_CANDIDATES)}."
            )
        if not (play.observe_items or issubclass(ACTION_FORMS[play.action], CandidateActions)):
            raise InputError(f"action={play.action!r} tells items apart, so it needs observe_items=True.")
        env_id, world = keywords.get("env_id", "FairRec-Custom-v0"), WorldSettings.from_keywords(keywords)
        config = cls(env_id, task_name, task.from_keywords(keywords), play, world)
        config._check_names(keywords)
        config._check_slates()
        config.task.check_keywords(play, world)
        return config

    def but(self, **changes: object) -> "Settings":
        """With other values of some keywords. Another simulator drops this one's keywords."""
        dropped = self.world.simulator_part.keywords() if "simulator" in changes else []
        kept = {name: value for name, value in self.values().items() if name not in dropped}
        return Settings.from_keywords(kept | changes)

    @property
    def items_needed(self) -> int:
        """For one visit. Where visible items are offered, the starting history uses some up."""
        return self.play.visit_items + (self.play.history if self.world.protocol_part.offers_visible else 0)

    def values(self) -> dict[str, Any]:
        """Every keyword, as it was given."""
        own = {"env_id": self.env_id, "task": self.task_name}
        return own | self.play.settings() | self.task.settings() | self.world.keywords()

    def keywords(self) -> dict[str, Any]:
        """Every keyword as JSON, with absolute paths. Data that was given in memory is left out."""
        left_out = {*self.in_memory, *with_role(Role.REPORT)}
        values = {name: value for name, value in self.values().items() if name not in left_out}
        for name in SOURCES:
            source = values.get(name)
            if source is not None and not (name == "groups" and source in GROUPINGS):
                values[name] = str(Path(source).expanduser().resolve())
        if hasattr(values["weights"], "items"):
            values["weights"] = {str(name): weight for name, weight in values["weights"].items()}
        return json.loads(json.dumps(values, default=lambda value: np.asarray(value).tolist()))

    @property
    def in_memory(self) -> list[str]:
        sources = {name: getattr(self.world, name) for name in SOURCES}
        return [name for name, source in sources.items() if not isinstance(source, str | os.PathLike | None)]

    def part_names(self) -> list[str]:
        """The `module:attr` of those among the task, reward, protocol and simulator that are the user's."""
        names = self.task_name, self.play.reward, self.world.protocol, self.world.simulator or ""
        return [name for name in names if ":" in name]

    def code(self) -> user_code.Digests:
        return dict(pair for name in self.part_names() for pair in user_code.digests(name).items())

    def origin(self, world: str) -> Origin:
        """`world` is the digest of the world alone."""
        code = self.code()
        return Origin(fingerprint_of(world, code) if code else world, self.keywords(), self.in_memory, code)

    def visible_origin(self, world: str) -> Origin:
        """Without the keywords that agents are not told."""
        origin = self.origin(world)
        withheld = {name for name in with_role(Role.WITHHELD) if getattr(self.world, name) is not None}
        keywords = {name: value for name, value in origin.keywords.items() if name not in withheld}
        return replace(origin, keywords=keywords, in_memory=sorted({*origin.in_memory, *withheld}))

    def unusual(self) -> dict[str, object]:
        """The keywords that differ from those of the bare id."""
        keywords, spec = self.keywords(), gymnasium.registry.get(self.env_id)
        bare = {name: keywords[name] for name in FIXED_BY_ID} | (spec.kwargs if spec else {})
        if self.world.dataset == "custom":
            bare |= {"ratings": ""}
        usual = Settings.from_keywords(bare | {"env_id": self.env_id}).keywords()
        return {name: value for name, value in keywords.items() if value != usual.get(name)}

    def _check_slates(self) -> None:
        for mechanic in self.task.mechanics if self.play.slate_size > 1 else ():
            if not getattr(mechanic, "takes_slates", False):
                raise InputError(
                    f"This task has no slates: its mechanic {plugins.name_of(mechanic)} is defined for one "
                    "item a step. Leave out slate_size=."
                )

    def _check_names(self, given: Mapping[str, object]) -> None:
        known = self.values()
        if unknown := [name for name in given if name not in known]:
            choices = ", ".join(sorted(known.keys() - set(FIXED_BY_ID)))
            raise InputError(f"{unknown[0]!r} is not a keyword here. Choose from: {choices}.")
        taken = {*RESERVED, *FIXED_BY_ID, *self.play.keywords(), *self.world.own_keywords()}
        for part in (self.task, self.world.simulator_part):
            if clashes := sorted(taken.intersection(part.keywords())):
                raise InputError(
                    f"{plugins.name_of(type(part))} has a field {clashes[0]!r}, and that name is taken. "
                    "Rename it."
                )
            taken.update(part.keywords())


def task_of(env_id: str) -> type[Task]:
    return plugins.load_class("task", preset(env_id).get("task", "single"), TASK_CLASSES, Task)


def _refuse_fixed(names: list[str]) -> None:
    if names:
        raise InputError(f"{names[0]} is chosen by the environment's id, not by a keyword. Use that id.")
