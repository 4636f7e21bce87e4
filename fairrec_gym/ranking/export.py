"""Lists and embeddings as CSV files, under the data's own ids."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fairrec_gym.data.ratings import Ratings, Vocabulary
from fairrec_gym.errors import InputError
from fairrec_gym.ranking.lists import NO_ITEM
from fairrec_gym.records.storage import write_rows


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
