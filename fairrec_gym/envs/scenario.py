"""A world together with the rules of one task: all that an environment needs, and all that names a result."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import gymnasium

from fairrec_gym import InputError, Visible
from fairrec_gym.engine import meter
from fairrec_gym.engine.schedule import alike_visits, check_alike
from fairrec_gym.envs.config import Settings
from fairrec_gym.envs.ids import preset
from fairrec_gym.records import migrations, user_code
from fairrec_gym.records.formats import Origin
from fairrec_gym.settings import PlaySettings
from fairrec_gym.world.build import Prepared, World, fit
from fairrec_gym.world.log import load_log
from fairrec_gym.world.settings import SOURCES, VECTORS, WorldSettings, of_world


def load_world(config: Settings) -> World:
    """With the task as it was given. `Scenario.in_world` fills in the defaults that depend on the world."""
    prepared = Prepared(config.world, *load_log(config.world), config.items_needed)
    return fit(prepared, config.play, config.task, config.visible_origin)


@dataclass(frozen=True, eq=False, repr=False)
class Scenario:
    config: Settings
    world: World  # Its visible part holds the task and the keywords.
    origin: Origin

    @classmethod
    def of(cls, env_id: str, /, **keywords: object) -> Self:
        return cls.load(Settings.of(env_id, **keywords))

    @classmethod
    def load(cls, config: Settings, is_stored: bool = False) -> Self:
        """`is_stored` settings are those of something that is trained already, and are taken as they are."""
        world = load_world(config)
        meter.check_seen(world.identity, config.world.world_seed)
        scenario = cls.in_world(config, world)
        if not is_stored:
            check_alike(scenario.config.task.schedule(), world.visible.splits)
        return scenario

    @classmethod
    def in_world(cls, config: Settings, world: World) -> Self:
        """`world` is the one that `config` names."""
        task, play = config.task.settled_in(replace(world.visible, play=config.play))
        if config.task.visits is None:
            visits = alike_visits(task.schedule(), world.visible.splits)
            task = replace(task, visits=visits)  # type: ignore[call-arg]
        config = replace(config, task=task, play=play)
        whole = world.identity.whole
        visible = replace(world.visible, play=play, task=task, origin=config.visible_origin(whole))
        return cls(config, replace(world, visible=visible), config.origin(whole))

    @classmethod
    def matching(cls, origin: Origin, env_id: str | None, /, **keywords: object) -> Self:
        """The scenario that something was trained on. An id or keyword that means another is refused.

        Another `simulator=` is not: it changes who answers, and nothing that an agent may know.
        """
        if answering := _other_simulator(origin, keywords):
            rest = {name: value for name, value in keywords.items() if name not in answering}
            return cls.load(cls.matching(origin, env_id, **rest).config.but(**answering), is_stored=True)
        config = _matching_config(origin, env_id, keywords)
        scenario = migrations.reloaded(
            vars(origin),
            lambda changes: cls.load(config.but(**changes) if changes else config, is_stored=True),
        )
        if edited := user_code.changed(origin.code, scenario.origin.code):
            raise InputError(
                f"It was trained with another version of {edited}. Put that version back, or train it again."
            )
        if not migrations.is_same_world(origin.fingerprint, scenario.origin.fingerprint):
            was, now = origin.keywords, config.keywords()
            names = [name for name in config.world.keywords() if name in was]
            changed = [f"{name}={was[name]!r}" for name in names if was[name] != now.get(name)]
            cause = f"It had {', '.join(changed)}." if changed else "The data has changed since."
            raise InputError(
                f"It was trained on world {origin.fingerprint}, not {scenario.origin.fingerprint}. {cause}"
            )
        return scenario

    @property
    def visible(self) -> Visible:
        """Shared and read-only. What leaves the package is a copy."""
        return self.world.visible

    @property
    def fairness_metric(self) -> str:
        return self.config.task.fairness_metric(len(self.visible.targets), self.config.play.visit_items)

    def but(self, **changes: Any) -> "Scenario":
        """The same world and task under other `PlaySettings`."""
        return Scenario.in_world(replace(self.config, play=replace(self.config.play, **changes)), self.world)


def _other_simulator(origin: Origin, keywords: dict[str, object]) -> dict[str, object]:
    """`simulator=` with those of `keywords` that are its own, unless it is the one that was trained in."""
    if "simulator" not in keywords:
        return {}
    asked = WorldSettings.from_keywords(origin.keywords | keywords)
    if asked.simulator == origin.keywords.get("simulator"):
        return {}
    names = "simulator", *asked.simulator_part.keywords()
    return {name: keywords[name] for name in names if name in keywords}


def _matching_config(origin: Origin, env_id: str | None, keywords: dict[str, object]) -> Settings:
    trained, asked = origin.keywords, dict(keywords)
    if env_id is not None and (named := preset(env_id))["env_id"] != trained["env_id"]:
        # What the trained id presets and this one does not goes back to its default.
        own = gymnasium.registry[trained["env_id"]].kwargs if trained["env_id"] in gymnasium.registry else {}
        usual = {name: value for name, value in PlaySettings().settings().items() if name in own}
        asked = {"groups": "geometric"} | usual | named | asked
    _refuse_differences(trained, asked, ["dataset", "task"])
    if lacking := [name for name in origin.in_memory if name not in asked]:
        raise InputError(f"It does not hold the data it was trained on. Pass {'=, '.join(lacking)}= again.")
    for name in [name for name in SOURCES if name in trained and name not in asked]:
        file = of_world(trained[name], trained["world_seed"]) if name in VECTORS else trained[name]
        if file and Path(file).is_absolute() and not Path(file).exists():
            raise InputError(f"It was trained with {file}, which is gone. Give its new place as {name}=.")
    config = Settings.from_keywords(trained | asked)
    # The world's other keywords may be spelt in many ways, so the fingerprint judges those.
    fixed = ["protocol", "simulator", "world_seed", *config.play.keywords(), *config.task.keywords()]
    defaults = type(config.task)().settings() | type(config.play)().settings() | {"simulator": None}
    _refuse_differences(defaults | trained, config.keywords(), [name for name in fixed if name != "users"])
    return config


def _refuse_differences(trained: dict[str, object], asked: dict[str, object], names: list[str]) -> None:
    for name in names:
        if name in asked and asked[name] != trained[name]:
            raise InputError(f"It was trained with {name}={trained[name]!r}, not {asked[name]!r}.")


def visible(env_id: str, **keywords: object) -> Visible:
    """What an agent may know of a world, as a copy of its own. `keywords` are those of `gym.make`."""
    return Scenario.of(env_id, **keywords).visible.copy()
