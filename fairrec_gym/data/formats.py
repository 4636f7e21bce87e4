"""Readers for the publishers' own file formats."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fairrec_gym.data.ratings import FIVE_STARS, Dataset, Ratings, Vocabulary
from fairrec_gym.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def read_ml100k(data: Path, items: Path, genre_names: Path) -> Dataset:
    names = np.array([fields[0] for fields in _fields(genre_names, "|")])
    with _publishers_file(items):
        films = _fields(items, "|")
        titles = {film[0]: film[1] for film in films}
        genres = {film[0]: names[np.array(film[5:]) == "1"].tolist() for film in films}
    return replace(_dataset(_triples(data, "\t", (0, 1, 2))), titles=titles, genres=genres)


def read_ml1m(data: Path, movies: Path) -> Dataset:
    with _publishers_file(movies):
        films = _fields(movies, "::")
        titles = {id_: title for id_, title, _ in films}
        genres = {id_: names.split("|") for id_, _, names in films}
    # Splitting "::" at each colon keeps pandas on its fast parser.
    return replace(_dataset(_triples(data, ":", (0, 2, 4))), titles=titles, genres=genres)


def read_yahoo_r3(train: Path, test: Path) -> Dataset:
    return _two_parts(_triples(train, "\t", (0, 1, 2)), _triples(test, "\t", (0, 1, 2)))


def read_coat(train: Path, test: Path, features: Path, feature_names: Path) -> Dataset:
    names = [fields[:2] for fields in _fields(feature_names, ":")]
    with _publishers_file(features):
        coats = [
            dict(names[column] for column in np.flatnonzero(row)) for row in np.loadtxt(features, ndmin=2)
        ]
        titles = {str(row): "{color} {jackettype}, for {gender}".format(**c) for row, c in enumerate(coats)}
    genres = {str(row): [coat["jackettype"]] for row, coat in enumerate(coats)}
    return replace(_two_parts(_matrix(train), _matrix(test)), titles=titles, genres=genres)


@contextmanager
def _publishers_file(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError) as error:
        raise InputError(f"{path} is not as its publisher wrote it ({error}). Get it again.") from error


def _fields(path: Path, separator: str) -> list[list[str]]:
    lines = path.read_text(encoding="latin-1").split("\n")
    return [line.strip().split(separator) for line in lines if line.strip()]


def _triples(path: Path, separator: str, columns: tuple[int, int, int]) -> pd.DataFrame:
    import pandas as pd

    with _publishers_file(path):
        frame = pd.read_csv(path, sep=separator, header=None, usecols=list(columns), dtype="int64")
        return _five_stars(frame.set_axis(["user", "item", "rating"], axis="columns"))


def _matrix(path: Path) -> pd.DataFrame:
    import pandas as pd

    with _publishers_file(path):
        stars = np.loadtxt(path, ndmin=2, encoding="utf-8-sig")
        users, items = np.nonzero(stars)
        return _five_stars(pd.DataFrame({"user": users, "item": items, "rating": stars[users, items]}))


def _five_stars(frame: pd.DataFrame) -> pd.DataFrame:
    if not frame["rating"].between(1, 5).all():
        raise ValueError("a rating lies outside 1 to 5")
    return frame


def _dataset(frame: pd.DataFrame) -> Dataset:
    ratings = Ratings.from_columns(frame["user"], frame["item"], frame["rating"], FIVE_STARS)
    return Dataset(ratings, merged_rows=len(frame) - len(ratings))


def _two_parts(chosen: pd.DataFrame, random: pd.DataFrame) -> Dataset:
    import pandas as pd

    frame = pd.concat([chosen, random])
    users, user_rows = Vocabulary.encode(frame["user"])
    items, item_rows = Vocabulary.encode(frame["item"])
    rows = Ratings(users, items, user_rows, item_rows, frame["rating"].to_numpy(np.float32), FIVE_STARS)
    ratings, is_chosen = rows.sorted(), np.arange(len(frame)) < len(chosen)
    return Dataset(
        ratings,
        merged_rows=len(frame) - len(ratings),
        self_selected=rows.select(is_chosen).sorted(),
        shown_at_random=rows.select(~is_chosen).sorted(),
    )
