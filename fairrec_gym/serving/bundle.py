"""All that serving needs of a run, and its form on disk: JSON, arrays, and the agent's own checkpoint."""

from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy

from fairrec_gym import Agent, InputError, Offers, Visible, __version__, plugins
from fairrec_gym.data.ratings import Ratings, Scale, Vocabulary
from fairrec_gym.harness.independence import global_draws_undone
from fairrec_gym.harness.registry import agent_class, build_on
from fairrec_gym.harness.runs import part_code
from fairrec_gym.records import storage, user_code
from fairrec_gym.records.digests import checksums
from fairrec_gym.records.formats import SERVED, SERVED_NAMES, Origin, ServedNames, ServedRecord
from fairrec_gym.serving.fold_in import FoldIn
from fairrec_gym.settings import PlaySettings
from fairrec_gym.tasks import TASK_CLASSES
from fairrec_gym.world.cache import Arrays, read_only

RECORD = "recommender.json"
_NAMES, _ARRAYS, _CHECKPOINT = "names.json.gz", "arrays.safetensors", "agent"
_OF_VISIBLE = ("user_vectors", "item_vectors", "diversity", "groups", "targets")
_OF_RATINGS = ("user_rows", "item_rows", "values")


@dataclass(frozen=True, eq=False, repr=False)
class Bundle:
    folder: Path
    agent: str  # its name, or `module:Class`
    options: dict[str, object]
    seed: int
    visible: Visible
    offers: dict[str, Offers]  # what each user has "rated" and, with `eligible=`, is "eligible" for
    lowest_hit: float
    fold_in: FoldIn
    pooled: dict[str, str]  # as in ServedNames
    returned: dict[str, list[str]]  # likewise
    has_whole_log: bool = False  # Otherwise it has what training had, and chooses as `evaluate` did.

    def load_agent(self, visible: Visible, device: str) -> Agent:
        """`visible` is this bundle's, or that with a new user in it."""
        cls = agent_class(self.agent, visible.task)
        with global_draws_undone():  # Stable-Baselines3 seeds them all.
            agent = build_on(cls, visible, self.seed, self.options, device)
            agent.load(self.folder / _CHECKPOINT)
        return agent

    def write(self, agent: Agent) -> None:
        """Into `folder`, which must be new."""
        visible = self.visible
        (self.folder / _CHECKPOINT).mkdir(parents=True)
        agent.save(self.folder / _CHECKPOINT)
        arrays = {name: getattr(visible, name) for name in _OF_VISIBLE}
        arrays |= {name: getattr(visible.ratings, name) for name in _OF_RATINGS}
        arrays |= {f"split_{name}": rows for name, rows in visible.splits.items()}
        arrays |= {f"fold_in_{name}": array for name, array in vars(self.fold_in).items()}
        for name, offers in self.offers.items():
            arrays |= {f"{name}_starts": offers.starts, f"{name}_items": offers.items}
        arrays = {name: np.array(array, order="C") for name, array in arrays.items()}
        storage.write(self.folder / _ARRAYS, safetensors.numpy.save(arrays))
        users, items, groups = visible.user_ids.tolist(), visible.item_ids.tolist(), list(visible.group_names)
        names = ServedNames(users, items, groups, visible.titles, self.pooled, self.returned)
        SERVED_NAMES.write(self.folder / _NAMES, names)
        record = ServedRecord(
            version=__version__,
            agent=self.agent,
            options=self.options,
            seed=self.seed,
            code=_code(self.agent, self.options, visible),
            origin=visible.origin.stored(),
            encoder=visible.encoder,
            scale=astuple(visible.ratings.scale),
            lowest_hit=self.lowest_hit,
            whole_log=self.has_whole_log,
            checksums=checksums(self.folder),
        )
        SERVED.write(self.folder / RECORD, record)

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (folder / RECORD).is_file():
            raise InputError(
                f"{folder} has no {RECORD}. Make such a folder from a run with `fairrec export`."
            )
        record = SERVED.read(folder / RECORD)
        if wrong := record.checksums.items() - checksums(folder).items():
            raise SERVED.damaged(folder, f"{min(wrong)[0]} is not the file that was exported")
        # Read-only, as a fitted world's are, so that both share their compiled code.
        stored = {name: read_only(a) for name, a in safetensors.numpy.load_file(folder / _ARRAYS).items()}
        names = SERVED_NAMES.read(folder / _NAMES)
        visible = _visible(record, names, stored)
        agent_class(record.agent, visible.task)  # A missing module must not be taken for an edited one.
        if edited := user_code.changed(record.code, _code(record.agent, record.options, visible)):
            raise InputError(
                f"{folder} was exported with another version of {edited}. Put that version back."
            )
        offers = {
            name: Offers(stored[f"{name}_starts"], stored[f"{name}_items"], name == "eligible")
            for name in ("rated", "eligible")
            if f"{name}_starts" in stored
        }
        fold_in = FoldIn(*(stored[f"fold_in_{field.name}"] for field in fields(FoldIn)))
        lowest_hit = np.float64(record.lowest_hit)  # as in Answers
        agent = record.agent, record.options, record.seed
        notes = names.pooled, names.returned, record.whole_log
        return cls(folder, *agent, visible, offers, lowest_hit, fold_in, *notes)


def _visible(record: ServedRecord, names: ServedNames, stored: Arrays) -> Visible:
    origin = Origin.from_stored(record.origin)
    users, items = (Vocabulary(read_only(np.array(ids))) for ids in (names.users, names.items))
    user_rows, item_rows, values = (stored[name] for name in _OF_RATINGS)
    splits = {name.removeprefix("split_"): stored[name] for name in stored if name.startswith("split_")}
    tables: dict[str, Any] = {name: stored[name] for name in _OF_VISIBLE}
    return Visible(
        ratings=Ratings(users, items, user_rows, item_rows, values, Scale(*record.scale)),
        group_names=tuple(names.groups),
        splits=splits,
        left_out=len(users) - sum(map(len, splits.values())),
        titles=names.titles,
        encoder=record.encoder,
        play=PlaySettings.from_keywords(origin.keywords),
        task=plugins.load("task", origin.keywords["task"], TASK_CLASSES).from_keywords(origin.keywords),
        origin=origin,
        **tables,
    )


def _code(agent: str, options: dict[str, object], visible: Visible) -> user_code.Digests:
    """The digests of those parts that are a user's own."""
    return user_code.digests(agent) | user_code.digests(visible.settings["task"]) | part_code(options)
