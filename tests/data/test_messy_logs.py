"""Logs in the shapes that publishers ship: each reads right, or is refused for its true cause."""

import re

import numpy as np
import pandas as pd
import pytest

from fairrec_gym.data.files import read_log
from fairrec_gym.data.ratings import Scale
from fairrec_gym.data.read_options import ReadOptions
from fairrec_gym.errors import InputError
from fairrec_gym.ranking.sources import load_interactions
from tests.logs import read_interactions


def log(values):
    return pd.DataFrame({"user": range(len(values)), "item": "book", "score": values})


def refusal(source, read=read_log, **options):
    with pytest.raises(InputError) as caught:
        read(source, ReadOptions(**options))
    return str(caught.value)


def test_an_unusual_scale_shows_its_values_and_suggests_nothing_wider():
    message = refusal(log([0, 0, 0, 1, 2, 2]))
    assert "(score)" in message
    assert "0 (3), 1 (1), 2 (2)" in message
    assert re.findall(r"rating_scale=(\d),(\d)", message) == [("0", "2"), ("1", "2")]


@pytest.mark.parametrize(("mark", "times"), [(-1, 3), (0, 40)])
def test_a_mark_for_unrated_is_shown_and_can_be_left_out(mark, times):
    data = log([mark] * times + list(range(1, 11)))
    message = refusal(data)
    assert f"{mark} ({times}), 1 (1)" in message
    assert f"unrated={mark} and rating_scale=1,10" in message
    assert "counts" not in message
    dataset = read_log(data, ReadOptions(unrated=mark, rating_scale=(1, 10)))
    assert sorted(dataset.ratings.values) == list(range(1, 11))
    assert (len(dataset.ratings.users), dataset.rows_left_out, dataset.merged_rows) == (10, times, 0)


@pytest.mark.parametrize(("cell", "unrated"), [("0.0", 0), ("NA", "NA"), ("", ""), ("99", 99)])
def test_five_stars_need_no_scale_once_the_unrated_are_out(cell, unrated, write):
    path = write(f"user,item,rating\na,x,5\nb,x,{cell}\nc,x,1\n")
    ratings = read_log(path, ReadOptions(unrated=unrated)).ratings
    assert (ratings.users.ids.tolist(), ratings.scale) == (["a", "c"], Scale(1, 5, 4))
    assert len(read_interactions(path, ReadOptions(unrated=unrated))) == 2


def test_an_unrated_row_does_not_win_over_a_rating(triples):
    data = pd.DataFrame({"user": ["a", "a", "b"], "item": "x", "rating": [99, 2, 5]})
    assert triples(read_log(data, ReadOptions(unrated=99)).ratings) == {("a", "x"): 2, ("b", "x"): 5}


def test_leaving_out_every_row_is_refused():
    assert "leave none of its rows" in refusal(log([0, 0]), unrated=0)


def test_orders_without_a_customer_are_counted_and_can_be_left_out(write, triples):
    path = write("InvoiceNo,StockCode,Quantity,CustomerID\n1,A,6,71\n2,B,1,\n3,C,2,\n4,B,3,72\n")
    message = refusal(path, read_interactions)
    assert "line 3: the user is missing (2 of 4 rows)" in message
    assert "skip_missing_ids=true" in message
    assert triples(load_interactions(path, {"skip_missing_ids": True})) == {("71", "A"): 1, ("72", "B"): 1}


@pytest.mark.parametrize("columns", [None, "1,2"])
@pytest.mark.parametrize("text", ["0 5 6\n1 5 7 8 9\n2 6\n", "0 5 6 7 8\n1 5 7\n2 6\n"])
def test_an_adjacency_list_has_rows_that_differ_in_length(text, columns, write):
    assert "rows differ in length (2 of them)" in refusal(write(text), read_interactions, columns=columns)


def test_ids_that_numpy_wrote_as_floats_are_whole_numbers(tmp_path, triples):
    np.savetxt(tmp_path / "log.txt", [[1, 123456789012, 5], [0, 54, 2]], header="user item rating")
    assert triples(read_log(tmp_path / "log.txt").ratings) == {("1", "123456789012"): 5, ("0", "54"): 2}


def test_an_artist_is_the_item_only_where_nothing_else_is(write):
    assert read_log(write("userID\tartistID\trating\n1\t2\t5\n1\t3\t1\n")).columns["item"] == "artistID"
    assert read_log(write("user,artist_id,song,rating\n1,2,a,5\n1,2,b,1\n")).columns["item"] == "song"


@pytest.mark.parametrize(
    "text", ["7;8;4,5\n7;9;0,5\n8;8;5,0\n", "7,8,4.5,a|b|c|d\n7,9,0.5,a|b|c|d\n8,8,5,e|f\n"]
)
def test_a_mark_inside_every_row_is_not_taken_for_the_separator(text, write):
    assert read_log(write(text), ReadOptions(columns="1,2,3")).ratings.values.tolist() == [4.5, 0.5, 5]
