"""Interactions in, from a named data set or a file; lists and embeddings out, as CSV under its own ids."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from fairrec_gym.data.datasets import DATASETS, dataset_files, is_full_matrix, load_dataset
from fairrec_gym.data.files import read_positives
from fairrec_gym.data.ratings import Dataset, Ratings, Vocabulary
from fairrec_gym.data.read_options import ABOUT_RATINGS, ReadOptions
from fairrec_gym.errors import InputError, check_choice
from fairrec_gym.ranking.lists import NO_ITEM
from fairrec_gym.records.storage import write_rows

# Ratings are not weighed, and one click makes an interaction however often the item was passed over.
_READ_KEYWORDS = [
    field.name for field in fields(ReadOptions) if field.name not in (*ABOUT_RATINGS, "feedback")
]


def load_interactions(source: str | Path, keywords: Mapping[str, Any] | None = None) -> Ratings:
    """Every distinct (user, item) of a log, for `Comparison`.

    Args:
        source: A data set's name, such as ml-1m, or a path. A name wins over a file, which `./name` reaches.
        keywords: How to read a file, such as `columns`, `separator`, `encoding` and `skip_lines`.
    """
    return read_source(source, keywords or {}).ratings


def read_source(source: str | Path, keywords: Mapping[str, Any]) -> Dataset:
    for keyword in keywords:
        check_choice("keyword", keyword, _READ_KEYWORDS)
    if is_full_matrix(source):
        raise InputError(f"In {source} every user answered every item, so there is nothing left to rank.")
    if source in DATASETS and keywords:
        raise InputError(f"{', '.join(keywords)} is for reading a file, and {source} is a named data set.")
    if source in DATASETS:
        return load_dataset(str(source))
    if not Path(source).expanduser().exists():
        raise InputError(f"{str(source)!r} is neither a file nor one of: {', '.join(DATASETS)}.")
    return read_positives(source, ReadOptions(**keywords))


def source_files(source: str | Path) -> list[Path]:
    return dataset_files(str(source)) if source in DATASETS else [Path(source).expanduser()]


def check_outputs(outputs: Sequence[Path], inputs: Sequence[Path], overwrite: bool) -> None:
    """Call before training, so that a run is not lost to a path that cannot be used."""
    for index, path in enumerate(outputs):
        others = *outputs[:index], *outputs[index + 1 :]
        if any(other.resolve().is_relative_to(path.resolve()) for other in others):
            raise InputError(f"{path} is named for two outputs. Give each its own path.")
        if not path.exists():
            continue
        if any(source.exists() and path.samefile(source) for source in inputs):
            raise InputError(f"{path} is an input of this run. Write somewhere else.")
        if not path.is_file():
            raise InputError(f"{path} is not a plain file. Give the path of a file to write.")
        if not overwrite:
            raise InputError(f"{path} exists. Write somewhere else, or pass --overwrite.")
    for path in outputs:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()


def write_lists(path: Path, lists: np.ndarray, ratings: Ratings) -> None:
    users = ratings.users.ids.tolist()
    items = ratings.items.ids.tolist()
    rows = (
        (user, rank, items[item])
        for user, own in zip(users, lists, strict=True)
        for rank, item in enumerate(own[own != NO_ITEM].tolist(), 1)
    )
    write_rows(path, ("user", "rank", "item"), rows)


def write_vectors(path: Path, role: str, vocabulary: Vocabulary, vectors: np.ndarray) -> None:
    header = [role, *(f"factor_{k + 1}" for k in range(vectors.shape[1]))]
    write_rows(path, header, ((id_, *row) for id_, row in zip(vocabulary.ids.tolist(), vectors, strict=True)))
