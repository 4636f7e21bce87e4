"""Environment ids in Gymnasium's registry."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import gymnasium

import envs_registry
from fairrec_gym import plugins
from fairrec_gym.errors import InputError

if TYPE_CHECKING:
    from fairrec_gym.engine.task import Task


def register_task(
    task: "type[Task]", name: str | None = None, version: int = 0, **keywords: object
) -> "type[Task]":
    """Registers `FairRec-DATA-NAME-v0` for every data set, and returns `task`, so it can be a decorator.

    Args:
        task: A subclass of `Task`, at the top level of a module.
        name: The task's part of the ids. By default, the name of the class.
        version: The ids' `-vN`.
        keywords: Defaults for keywords of `gym.make`, such as `groups="popularity"`.
    """
    name = getattr(task, "__name__", "") if name is None else name
    if name in envs_registry.TASKS or not re.fullmatch(r"\w+", name):
        raise InputError(f"A task cannot be named {name!r}. Give name= one word that none of our tasks has.")
    keywords = {"task": plugins.importable_name("task", task), **keywords}
    register(envs_registry.presets(name, keywords, version))
    return task


def register(presets: Mapping[str, dict[str, Any]]) -> None:
    for env_id, keywords in presets.items():
        vector = envs_registry.VECTOR_ENTRY_POINT
        gymnasium.register(env_id, envs_registry.ENTRY_POINT, vector_entry_point=vector, kwargs=keywords)


def preset(env_id: str) -> dict[str, Any]:
    """The keywords of an id. As in `gym.make`, `module:id` first imports the module that registers it."""
    module, _, name = str(env_id).rpartition(":")
    if module:
        plugins.load("module", f"{module}:", {})
    spec = gymnasium.registry.get(name)
    if spec is None or spec.entry_point != envs_registry.ENTRY_POINT:
        sets, tasks = "|".join(envs_registry.DATASETS), "|-".join(filter(None, envs_registry.TASKS))
        raise InputError(
            f"{env_id!r} is not known. The ids are FairRec-({sets})[-{tasks}]-v0, with -v1 for Popularity, "
            "or module:id for a task of your own."
        )
    wrappers = [wrapper.name for wrapper in spec.additional_wrappers]
    if spec.max_episode_steps is not None:
        wrappers.append("TimeLimit")
    if wrappers:
        raise InputError(
            f"{name} is registered with {', '.join(wrappers)}, which only gym.make applies. Write the change "
            "as a task or a reward (docs/guides/extending.md), or wrap training.make_env() inside your agent."
        )
    return spec.kwargs | {"env_id": name}
