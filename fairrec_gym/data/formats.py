"""Readers for the publishers' own file formats."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from fairrec_gym.data.ratings import FIVE_STARS, LIKES, Dataset, Ratings, Scale, Vocabulary
from fairrec_gym.errors import InputError

Triples = Sequence[np.ndarray]  # the columns of users, items and ratings

_GENRE = re.compile(r"[A-Za-z'-]+")
_JESTER = Scale(-10.0, 10.0, 5.0)  # Liked from three quarters of the way up, as four stars of five are.
_JOKES = 100
_JOKE_UNRATED = 99
_DAMAGED = (ValueError, LookupError, OverflowError, TypeError, zipfile.BadZipFile, zlib.error)


def read_ml100k(data: Path, items: Path, genre_names: Path) -> Dataset:
    with _publishers_file(genre_names):
        names = np.array([name for name, _ in _fields(genre_names, "|")])
    with _publishers_file(items):
        films = _fields(items, "|")
        titles = {film[0]: film[1] for film in films}
        genres = {film[0]: names[np.array(film[5:]) == "1"].tolist() for film in films}
    return _described(_dataset(_triples(data)), items, titles, genres)


def read_ml1m(data: Path, movies: Path) -> Dataset:
    with _publishers_file(movies):
        films = _fields(movies, "::")
        titles = {id_: title for id_, title, _ in films}
        genres = {id_: names.split("|") for id_, _, names in films}
    # Splitting "::" at each colon keeps pandas on its fast parser.
    return _described(_dataset(_triples(data, ":", (0, 2, 4))), movies, titles, genres)


def read_movielens_people(path: Path) -> dict[str, tuple[str, int]]:
    """Each user's gender and age."""
    separator, gender, age = ("::", 1, 2) if path.suffix == ".dat" else ("|", 2, 1)
    with _publishers_file(path):
        return {row[0]: (row[gender], abs(int(row[age]))) for row in _fields(path, separator)}


def read_yahoo_r3(train: Path, test: Path) -> Dataset:
    return _two_parts(_triples(train), _triples(test))


def read_coat(train: Path, test: Path, features: Path, feature_names: Path) -> Dataset:
    with _publishers_file(feature_names):
        names = [fields[:2] for fields in _fields(feature_names, ":")]
    with _publishers_file(features):
        coats = [dict(names[column] for column in np.flatnonzero(row)) for row in _numbers(features)]
        titles = {str(row): "{color} {jackettype}, for {gender}".format(**c) for row, c in enumerate(coats)}
    genres = {str(row): [coat["jackettype"]] for row, coat in enumerate(coats)}
    return _described(_two_parts(_matrix(train), _matrix(test)), features, titles, genres)


def read_kuairec(likes: Path, shown: Path, numbers: Path, tags: Path) -> Dataset:
    """Every user watched every video in `shown`, so any pair that is no like is a miss."""
    with _publishers_file(shown):
        photos = [str(photo) for photo in _json(shown, list)]
    with _publishers_file(numbers):
        number_of = _json(numbers, dict)
        videos = [str(number_of[photo]) for photo in photos]
    with _publishers_file(tags):
        features = _json(tags, dict)
        genres = {video: [f"tag {features[video]['feature_index'][0]}"] for video in videos}
    with _publishers_file(likes):
        liked = _json(likes, dict)
        columns = {video: column for column, video in enumerate(videos)}
        matrix = np.zeros((len(liked), len(videos)), np.float32)
        for row, theirs in enumerate(liked.values()):
            matrix[row, [columns[str(video)] for video in theirs]] = 1
    return Dataset(Ratings.from_matrix(list(liked), videos, matrix, LIKES), genres=genres)


def read_jester(*archives: Path) -> Dataset:
    """The users who rated every joke. User "2-17" is row 17 of the second file."""
    import xlrd

    users, parts = [], []
    for number, archive in enumerate(archives, 1):
        damaged = xlrd.XLRDError, xlrd.compdoc.CompDocError
        with _publishers_file(archive, *damaged), zipfile.ZipFile(archive) as zipped:
            sheet = xlrd.open_workbook(file_contents=zipped.read(zipped.namelist()[0])).sheet_by_index(0)
            cells = np.array([sheet.row_values(row) for row in range(sheet.nrows)], np.float64)
            ratings = cells[:, 1:]  # The first column counts the user's ratings.
            complete = np.flatnonzero((ratings != _JOKE_UNRATED).all(1))
            if ratings.shape[1] != _JOKES or not np.abs(ratings[complete]).max() <= _JESTER.high:
                raise ValueError(f"a row is not {_JOKES} ratings from -10 to 10")
        users += [f"{number}-{row + 1}" for row in complete]
        parts.append(ratings[complete])
    titles = {str(joke): f"Joke {joke}" for joke in range(1, _JOKES + 1)}
    return Dataset(Ratings.from_matrix(users, list(titles), np.concatenate(parts), _JESTER), titles=titles)


def read_steam(path: Path) -> Dataset:
    """A 1 means ten or more hours played. Publishers have numbers, and no names."""
    with _publishers_file(path):
        reviews = _csv(path, sep="\t", dtype="int64")
        games = reviews["product_id:token"]
        publishers = zip(games.map(str), reviews["publisher:token"].map("publisher {}".format), strict=True)
        triples = reviews[["user_id:token", "product_id:token", "label:float"]].to_numpy().T
        return replace(_dataset(_within(triples, LIKES), LIKES), suppliers=dict(publishers))


def read_xwines(archive: Path) -> Dataset:
    """A wine's supplier is its country, and its genre is its type, such as Red. Its vintages are one item."""
    with _publishers_file(archive), zipfile.ZipFile(archive) as zipped:
        ratings = _csv(zipped.open("XWines_Slim_150K_ratings.csv"), usecols=["UserID", "WineID", "Rating"])
        wines = _csv(zipped.open("XWines_Slim_1K_wines.csv"), dtype=str).set_index("WineID")
        return replace(
            _dataset(_within((ratings["UserID"], ratings["WineID"], ratings["Rating"]))),
            titles=dict(wines["WineName"] + ", " + wines["WineryName"]),
            genres={str(wine): [kind] for wine, kind in wines["Type"].items()},
            suppliers=dict(wines["Country"]),
        )


def _json(path: Path, kind: type) -> Any:
    content = json.loads(path.read_bytes())
    if not (isinstance(content, kind) and content):
        raise ValueError(f"it holds no {kind.__name__} with entries")
    return content


@contextmanager
def _publishers_file(path: Path, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except _DAMAGED + errors as error:
        raise InputError(f"{path} is not as its publisher wrote it ({error}). Get it again.") from error


def _fields(path: Path, separator: str) -> list[list[str]]:
    return [line.split(separator) for line in _lines(path)]


def _numbers(path: Path) -> np.ndarray:
    return np.loadtxt(_lines(path, "utf-8-sig"), ndmin=2)


def _lines(path: Path, encoding: str = "latin-1") -> list[str]:
    lines = [line.strip() for line in path.read_text(encoding).split("\n") if line.strip()]
    if not lines:
        raise ValueError("it is empty")
    return lines


def _csv(file: Path | IO[bytes], **keywords: Any) -> Any:
    import pandas as pd  # not at the top, since a cached world opens without it

    return pd.read_csv(file, **keywords)


def _triples(path: Path, separator: str = "\t", columns: tuple[int, int, int] = (0, 1, 2)) -> Triples:
    with _publishers_file(path), np.errstate(invalid="ignore"):
        table = _csv(path, sep=separator, header=None, usecols=columns, dtype="int64")
        return _within(tuple(table.to_numpy().T))


def _matrix(path: Path) -> Triples:
    with _publishers_file(path):
        stars = _numbers(path)
        users, items = np.nonzero(stars)
        return _within((users, items, stars[users, items]))


def _within(triples: Triples, scale: Scale = FIVE_STARS) -> Triples:
    if not np.all((triples[2] >= scale.low) & (triples[2] <= scale.high)):
        raise ValueError(f"a rating lies outside {scale.low:g} to {scale.high:g}")
    return triples


def _described(dataset: Dataset, path: Path, titles: dict[str, str], genres: dict[str, list[str]]) -> Dataset:
    with _publishers_file(path):
        if missing := set(dataset.ratings.items.ids.tolist()) - titles.keys():
            raise ValueError(f"it lacks item {min(missing)}")
        if odd := {name for names in genres.values() for name in names if not _GENRE.fullmatch(name)}:
            raise ValueError(f"{min(odd)!r} is not a genre")
    return replace(dataset, titles=titles, genres=genres)


def _dataset(triples: Triples, scale: Scale = FIVE_STARS) -> Dataset:
    users, items, values = triples
    ratings = Ratings.from_columns(users, items, values, scale)
    return Dataset(ratings, merged_rows=len(values) - len(ratings))


def _two_parts(chosen: Triples, random: Triples) -> Dataset:
    user_ids, item_ids, values = map(np.concatenate, zip(chosen, random, strict=True))
    users, user_rows = Vocabulary.encode(user_ids)
    items, item_rows = Vocabulary.encode(item_ids)
    rows = Ratings(users, items, user_rows, item_rows, values.astype(np.float32), FIVE_STARS)
    is_chosen = np.arange(len(rows)) < len(chosen[0])
    whole, first, second = (part.sorted() for part in (rows, rows.select(is_chosen), rows.select(~is_chosen)))
    return Dataset(whole, len(rows) - len(whole), self_selected=first, shown_at_random=second)
