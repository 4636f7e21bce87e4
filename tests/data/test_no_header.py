import numpy as np
import pandas as pd
import pytest

from fairrec_gym.data.files import read_log
from fairrec_gym.data.read_options import ReadOptions
from fairrec_gym.errors import ColumnsNeeded
from tests.logs import read_interactions

ITEM_FIRST = "B01,AX9,5.0,1400000000\nB01,AY8,2.0,1400000001\nB02,AX9,3.0,1400000002\n"


@pytest.mark.parametrize(("read", "value"), [(read_log, "1,2,3"), (read_interactions, "1,2")])
def test_items_that_come_first_are_not_taken_for_users(read, value, write):
    with pytest.raises(ColumnsNeeded, match=f"no header.*'B01', 'AX9', '5.0'.*'B02'.*columns={value}[ .]"):
        read(write(ITEM_FIRST))


def test_columns_place_the_items_first(write, triples):
    ratings = read_log(write(ITEM_FIRST), ReadOptions(columns="2,1,3")).ratings
    assert triples(ratings) == {("AX9", "B01"): 5, ("AY8", "B01"): 2, ("AX9", "B02"): 3}


def test_a_matrix_is_not_taken_for_a_log(write):
    rows = np.random.default_rng(0).integers(0, 6, (30, 40))
    with pytest.raises(ColumnsNeeded, match="40 columns and no header"):
        read_interactions(write("".join(" ".join(map(str, row)) + "\n" for row in rows)))


def test_a_category_is_not_taken_for_the_rating(write, triples):
    path = write("1,7,12,2,5,2030-01-02\n1,8,3,1,2,2030-01-03\n")
    with pytest.raises(ColumnsNeeded, match="6 columns") as caught:
        read_log(path)
    assert "rating_scale" not in str(caught.value)
    assert triples(read_log(path, ReadOptions(columns="1,2,5")).ratings) == {("1", "7"): 5, ("1", "8"): 2}


@pytest.mark.parametrize("columns", [None, "2,1", {"rating": 3}])
def test_unnamed_columns_must_all_be_placed(columns, write):
    frame = pd.DataFrame([[7, 1, 5], [8, 1, 2]])
    for source in (frame, write(frame.rename(columns=str).to_parquet())):
        with pytest.raises(ColumnsNeeded, match="'7', '1', '5'"):
            read_log(source, ReadOptions(columns=columns))
