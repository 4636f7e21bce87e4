"""A logged data set on disk, in Minari's format, and the checks before it is used."""

import io
import json
import os
import re
from collections.abc import Collection
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

import envs_registry
from fairrec_gym import InputError, Visible
from fairrec_gym.engine.actions import ACTION_FORMS
from fairrec_gym.engine.observations import ObservationLayout
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.offline.log import Log
from fairrec_gym.plugins import Role
from fairrec_gym.records import migrations, storage
from fairrec_gym.records.digests import checksums
from fairrec_gym.records.formats import DATA_SETS, DataSetDescription
from fairrec_gym.settings import PlaySettings, with_role
from fairrec_gym.world.settings import of_world

_OURS = "fairrec_gym"  # our entry in Minari's metadata
_METADATA = "metadata.json"
_EPISODES = "main_data.hdf5"
_MINARI_ID = re.compile(r"([-\w][-\w/]*[-\w]/)?[-\w]+-v\d+")
_INFOS = {"probability": "probabilities", "scored": "scored", "user": "users", "item": "items"}


def require(*modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(f"This needs {missing[0]}. In a clone, install it with: pip install '.[offline]'")


def check_writable(folder: Path) -> None:
    require("minari", "h5py")
    if folder.exists():
        raise InputError(f"{folder} exists. Choose a new folder for the data set.")


def write_data_set(folder: Path, log: Log, scenario: Scenario, logging: storage.Document) -> storage.Document:
    """Whole or not at all. `scenario` replays the log, and `logging` tells how it was collected."""
    import minari
    from minari.dataset.minari_storage import MinariStorage

    visible = scenario.visible
    observations = spaces.flatten_space(spaces.Dict(list(ObservationLayout(visible).boxes.items())))
    actions = ACTION_FORMS[visible.play.action].space(visible)
    env = EnvSpec(scenario.config.env_id, envs_registry.ENTRY_POINT, kwargs=scenario.origin.keywords)
    with storage.replacing(folder.absolute()) as scratch:  # Minari fails on a relative path.
        scratch.mkdir()
        stored = MinariStorage.new(scratch / "data", observations, actions, env)
        storage.write(scratch / "data" / _EPISODES, _as_hdf5(log))
        description = logging | {
            "format": DATA_SETS.format,
            "action": visible.play.action,
            "env": visible.settings["env_id"],
            "world": visible.fingerprint,
            "world_seed": visible.settings["world_seed"],
            "keywords": _keywords(visible),
            "steps": len(log),
            "episodes": len(log.seeds),
            "checksum": checksums(scratch / "data")[_EPISODES],
        }
        metadata = {
            "dataset_id": _minari_id(folder) or f"fairrec/{visible.fingerprint}-v0",
            "algorithm_name": logging["policy"],
            "minari_version": minari.__version__,
            "total_steps": len(log),
            "total_episodes": len(log.seeds),
            "dataset_size": stored.get_size(),
        }
        stored.update_metadata(metadata | {_OURS: description})
    return description


def checked_description(
    source: Path | str, visible: Visible, ignored: Collection[str] = ()
) -> DataSetDescription:
    """Refuses a data set that is damaged, or of another world or task. `ignored` keywords may differ."""
    folder = _folder(source, visible)
    if not (folder / "data" / _METADATA).is_file():
        raise InputError(f"{folder} is not a data set. Make one with `fairrec collect`.")
    try:
        metadata = json.loads((folder / "data" / _METADATA).read_bytes())
        stored, totals = metadata[_OURS], (metadata["total_steps"], metadata["total_episodes"])
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{folder} is damaged, or `fairrec collect` did not write it ({error!r})."
        ) from error
    description = DATA_SETS.load(stored, folder)
    is_unchanged = checksums(folder / "data").get(_EPISODES) == description["checksum"]
    if not is_unchanged or totals != (description["steps"], description["episodes"]):
        raise InputError(f"{folder} was cut short or changed after it was collected. Collect it again.")
    if not migrations.is_same_world(description["world"], visible.fingerprint):
        raise InputError(
            f"{folder} belongs to another world: {description['world']} ({description['env']}, world_seed="
            f"{description['world_seed']}), and not {visible.fingerprint}. Its users may be this world's "
            "test users. Collect a data set in each world, and put {world_seed} in its path."
            + migrations.rules_of_data_set(stored, visible.settings)
        )
    if description["action"] == "item" and visible.play.action != "item":
        raise InputError(
            f"{folder} was collected with action='item', not {visible.play.action!r}. Use the same."
        )
    for name, value in _keywords(visible).items():
        if name not in ignored and (logged := description["keywords"].get(name, value)) != value:
            raise InputError(f"{folder} was collected with {name}={logged!r}, not {value!r}. Use the same.")
    return description


def read_data_set(source: Path | str, visible: Visible, ignored: Collection[str] = ()) -> Log:
    folder, description = _folder(source, visible), checked_description(source, visible, ignored)
    require("minari", "h5py")
    from minari import MinariDataset

    stored = MinariDataset(folder / "data")
    play = replace(visible.play, action=description["action"], observe_mask=False)
    columns = ObservationLayout(replace(visible, play=play)).columns
    seeds = [own["seed"] for own in stored.storage.get_episode_metadata(range(description["episodes"]))]
    episodes = list(stored)
    infos = {field: [one.infos[name][1:] for one in episodes] for name, field in _INFOS.items()}
    log = Log(
        observations=np.concatenate([one.observations[:-1] for one in episodes]),
        actions=np.concatenate([one.actions for one in episodes]),
        rewards=np.concatenate([one.rewards for one in episodes]),
        done=np.concatenate([one.terminations for one in episodes]),
        seeds=np.array(seeds),
        final_observations=np.stack([one.observations[-1] for one in episodes]),
        columns=columns,
        **{field: np.concatenate(parts) for field, parts in infos.items()},
    )
    if not np.isin(log.users, visible.splits["train"]).all():
        raise InputError(f"{folder} holds users who are not this world's train users. Collect it again.")
    return log


def _folder(source: Path | str, visible: Visible) -> Path:
    return Path(of_world(source, visible.settings["world_seed"])).expanduser()


def _keywords(visible: Visible) -> dict[str, object]:
    """Those that the world's fingerprint does not judge, less those that change only the form of action."""
    names = ("task", *PlaySettings.keywords(), *visible.task.keywords())
    return {name: visible.settings[name] for name in names if name not in with_role(Role.SAME_STEPS)}


def _minari_id(folder: Path) -> str | None:
    """Minari lists a data set only if its id is its path within Minari's own folder."""
    root = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser().resolve()
    folder = folder.resolve()
    name = folder.relative_to(root).as_posix() if folder.is_relative_to(root) else folder.name
    return name if _MINARI_ID.fullmatch(name) else None


def _as_hdf5(log: Log) -> bytes:
    """Minari's file of episodes. It is made in memory, since HDF5 crashes when a write to disk fails."""
    import h5py

    content = io.BytesIO()
    with h5py.File(content, "w", track_order=True) as file:
        for number, (start, end) in enumerate(zip([0, *log.ends], log.ends, strict=False)):
            steps = slice(start, end)
            episode = file.create_group(f"episode_{number}")
            episode.attrs.update(id=number, seed=log.seeds[number], total_steps=end - start)
            episode["observations"] = np.vstack([log.observations[steps], log.final_observations[number]])
            episode["actions"] = log.actions[steps]
            episode["rewards"] = log.rewards[steps]
            episode["terminations"] = log.done[steps]
            episode["truncations"] = np.zeros(end - start, bool)
            for name, field in _INFOS.items():  # Minari's infos have an entry for the reset too.
                episode[f"infos/{name}"] = np.insert(getattr(log, field)[steps], 0, 0)
    return content.getvalue()
