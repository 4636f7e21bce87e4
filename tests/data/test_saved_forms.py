"""Save a log in any of the forms that people have, read it back, and get the same triples."""

import gzip
from dataclasses import dataclass

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairrec_gym.data.datasets import load_dataset
from fairrec_gym.data.files import read_log
from fairrec_gym.data.read_options import ReadOptions
from fairrec_gym.data.side_files import read_groups, read_titles
from tests.logs import read_interactions

SEPARATORS = [",", "\t", ";", "|", "::", " "]
HEADERS = [
    None,
    ("user", "item", "rating", "timestamp"),
    ("userId", "movieId", "rating", "timestamp"),
    ("USER_ID", "ITEM_ID", "RATING", "TIME"),
    ("user_id:token", "item_id:token", "rating:float", "timestamp:float"),
    ("User-ID", "ISBN", "Book-Rating", "Review"),
]
AWKWARD_IDS = ["007", "7", "NA1", "nil", "043942089X", "9223372036854775809", "9223372036854775808", "1e5"]
AWKWARD_IDS += ["#1", "'x'", "Müller", "猫", "a,b", "a;b", "a b", 'a"b', "a:b", "a|b", "back\\slash", "True"]


@dataclass
class Form:
    separator: str = ","
    header: tuple | None = HEADERS[1]
    order: tuple = (0, 1, 2, 3)
    quote_all: bool = False
    line_end: str = "\n"
    byte_order_mark: bool = False
    title: str = ""
    blank_every: int = 0
    gzipped: bool = False

    def save(self, rows, path):
        order = self.order if self.header else sorted(self.order)
        if self.separator == ";":
            rows = [(user, item, str(rating).replace(".", ","), extra) for user, item, rating, extra in rows]
        lines = [self.title, ""] if self.title and self.header else []
        for number, row in enumerate([self.header, *rows] if self.header else rows, start=1):
            lines.append(self.separator.join(self.cell(str(row[column])) for column in order))
            if self.blank_every and number % self.blank_every == 0:
                lines.append("")
        text = self.line_end.join(lines).encode("utf-8-sig" if self.byte_order_mark else "utf-8")
        path.write_bytes(gzip.compress(text, 1) if self.gzipped else text)
        return path

    @property
    def options(self):
        return ReadOptions(columns=None if self.header else (1, 2, 3), repeats="highest")

    def cell(self, text):
        needs_quotes = self.quote_all or self.separator in text or '"' in text
        return '"' + text.replace('"', '""') + '"' if needs_quotes else text


forms = st.builds(
    Form,
    separator=st.sampled_from(SEPARATORS),
    header=st.sampled_from(HEADERS),
    order=st.permutations([0, 1, 2]) | st.permutations([0, 1, 2, 3]),
    quote_all=st.booleans(),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    byte_order_mark=st.booleans(),
    title=st.sampled_from(["", "Ratings", "Film club ratings, spring 2024"]),
    blank_every=st.sampled_from([0, 1, 5]),
    gzipped=st.booleans(),
)
ids = st.sampled_from(AWKWARD_IDS) | st.integers(3, 10**6).map(str)
half_stars = st.integers(1, 10).map(lambda halves: halves / 2)
logs = st.lists(st.tuples(ids, ids, half_stars, st.integers(10**9, 2 * 10**9)), min_size=8, max_size=30).map(
    lambda rows: [*rows, ("1", "1", 0.5, 10**9), ("1", "2", 5.0, 10**9)]
)


def highest(rows):
    return {(user, item): rating for user, item, rating, _ in sorted(rows, key=lambda row: row[2])}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("forms") / "saved"


@pytest.mark.slow
@settings(max_examples=120)
@given(rows=logs, form=forms)
def test_any_text_form_gives_back_the_log(rows, form, path, triples):
    dataset = read_log(form.save(rows, path), form.options)
    assert triples(dataset.ratings) == highest(rows)
    assert dataset.merged_rows == len(rows) - len(highest(rows))


@given(rows=logs, form=forms)
def test_any_text_form_gives_back_the_interactions(rows, form, path, triples):
    assert triples(read_interactions(form.save(rows, path), form.options)) == dict.fromkeys(
        highest(rows), 1.0
    )


@settings(max_examples=10)
@given(rows=logs, dtype=st.sampled_from([object, "string", "category"]), shuffle=st.randoms())
def test_frames_parquet_and_text_agree_whatever_the_row_order(rows, dtype, shuffle, path):
    expected = read_log(Form().save(rows, path)).ratings.digest()
    shuffle.shuffle(rows)
    frame = pd.DataFrame(rows, columns=HEADERS[2]).astype({"userId": dtype, "movieId": dtype})
    frame.assign(timestamp=0).to_parquet(path)
    assert read_log(frame).ratings.digest() == read_log(path).ratings.digest() == expected


@given(labels=st.dictionaries(ids, ids, min_size=4), form=forms)
def test_any_text_form_gives_back_groups_and_titles(labels, form, path):
    form.header, form.order = ("ItemID", "Supplier", "", "Title"), [c for c in (*form.order, 3) if c != 2][:3]
    saved = form.save([(item, label, 0, f"{label}!") for item, label in labels.items()], path)
    assert read_groups(saved) == labels
    assert read_titles(saved) == {item: f"{label}!" for item, label in labels.items()}


@pytest.mark.parametrize(
    "form",
    [
        Form("::", None),
        Form(" ", None, gzipped=True),
        Form("\t", HEADERS[4], (2, 0, 3, 1)),
        Form(
            ";",
            HEADERS[2],
            quote_all=True,
            line_end="\r\n",
            byte_order_mark=True,
            title="Export",
            blank_every=999,
        ),
    ],
)
def test_movielens_saved_again_is_the_named_data_set(form, real_data, path):
    rows = [line.split() for line in (real_data("ml-100k") / "u.data").read_text().splitlines()]
    assert (
        read_log(form.save(rows, path), form.options).ratings.digest()
        == load_dataset("ml-100k").ratings.digest()
    )


def test_goodreads_is_read_as_it_is(real_data):
    dataset = read_log(real_data("goodreads/ratings.txt"), ReadOptions(columns=(1, 2, 3)))
    ratings = dataset.ratings
    assert (len(ratings.users), len(ratings.items), dataset.merged_rows) == (2225, 3423, 159)
    assert len(ratings) == 137_045 - 159
