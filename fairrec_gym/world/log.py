"""The log behind a world, parsed once for each version of its files."""

import json
import os
from dataclasses import asdict, astuple
from pathlib import Path

import numpy as np

from fairrec_gym.data.datasets import dataset_files, load_dataset
from fairrec_gym.data.ratings import Dataset, Ratings, Scale, Vocabulary
from fairrec_gym.data.reading.limits import table_files
from fairrec_gym.draws import stream
from fairrec_gym.records.digests import checksum
from fairrec_gym.world.cache import Arrays, cached
from fairrec_gym.world.sampling import split_users
from fairrec_gym.world.settings import WorldSettings

SMALL_SAMPLE = 2000  # answers


def read_dataset(settings: WorldSettings) -> Dataset:
    if settings.dataset != "custom":
        return load_dataset(settings.dataset)
    from fairrec_gym.data.files import read_log

    return read_log(settings.ratings, settings.reading)


def load_log(settings: WorldSettings) -> tuple[Dataset, str]:
    """The data set, and the digest of its triples."""
    if settings.dataset != "custom":
        files = {file.name: file for file in dataset_files(settings.dataset)}
    elif isinstance(settings.ratings, str | os.PathLike) and settings.ratings:
        path = Path(settings.ratings).expanduser()
        files = {str(file.relative_to(path.parent)): file for file in table_files(path)}
    else:
        dataset = read_dataset(settings)
        return dataset, dataset.ratings.digest()

    def build() -> Arrays:
        dataset = read_dataset(settings)
        notes = {name: getattr(dataset, name) for name in ("merged_rows", "titles", "genres", "suppliers")}
        notes["triples"] = dataset.ratings.digest()
        return pack(dataset.ratings) | {"notes": np.frombuffer(json.dumps(notes).encode(), np.uint8)}

    digests = {name: checksum(path) for name, path in files.items()}
    arrays = cached("log", [settings.dataset, asdict(settings.reading), digests], build)
    notes = json.loads(arrays["notes"].tobytes())
    triples = notes.pop("triples")
    return Dataset(unpack(arrays), **notes), triples


def own_titles(settings: WorldSettings) -> dict[str, str]:
    if settings.titles is None:
        return {}
    from fairrec_gym.data.side_files import read_titles

    is_for_genres = isinstance(settings.groups, str) and settings.groups == "genre"
    return read_titles(settings.titles, settings.catalogue, needed=not is_for_genres)


def pack(ratings: Ratings) -> Arrays:
    return {
        "user_ids": ratings.users.ids,
        "item_ids": ratings.items.ids,
        "user_rows": ratings.user_rows,
        "item_rows": ratings.item_rows,
        "values": ratings.values,
        "scale": np.array(astuple(ratings.scale), np.float64),
    }


def unpack(arrays: Arrays) -> Ratings:
    users, items = Vocabulary(arrays["user_ids"]), Vocabulary(arrays["item_ids"])
    scale = Scale(*arrays["scale"].tolist())
    return Ratings(users, items, arrays["user_rows"], arrays["item_rows"], arrays["values"], scale)


def random_hit_rate(real: Ratings, log: Ratings, settings: WorldSettings) -> float | None:
    """Of a small random sample of the training users' answers, to items that they did not choose."""
    if settings.is_full_matrix:
        pool, chosen = real, log
    else:
        dataset = read_dataset(settings)
        if dataset.shown_at_random is None or dataset.self_selected is None:
            return None
        pool, chosen = dataset.shown_at_random, dataset.self_selected
    trained = np.isin(pool.user_rows, split_users(len(pool.users), settings.world_seed)["train"])
    hits = pool.liked[trained & ~np.isin(pool.pairs, chosen.pairs)]
    return float(stream(settings.world_seed, "random sample").permutation(hits)[:SMALL_SAMPLE].mean())
