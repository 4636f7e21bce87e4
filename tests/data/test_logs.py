import bz2
import gzip
import lzma
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from fairrec_gym.data.files import read_log
from fairrec_gym.data.read_options import ReadOptions
from fairrec_gym.data.reading import limits
from fairrec_gym.errors import InputError
from tests.logs import read_interactions

HEADER = "user,item,rating\n"
BODY = "1,10,5\n1,20,2\n2,10,4\n3,30,3\n"
LOG = {("1", "10"): 5, ("1", "20"): 2, ("2", "10"): 4, ("3", "30"): 3}
IN_ORDER = ReadOptions(columns=(1, 2, 3))
LONG_BODY = "".join(f"{row},{row % 7},{row % 5 + 1}\n" for row in range(300))


def frame(**columns):
    return pd.DataFrame({"user": [1, 1, 2, 3], "item": [10, 20, 10, 30], "rating": [5, 2, 4, 3]} | columns)


@pytest.mark.parametrize(
    "text",
    [
        "Export,,\n,,\n" + HEADER + BODY + ",,\n  \n",
        "Exported,2024\nRows,4\n\n" + HEADER + BODY,
        "sep=;\n" + (HEADER + BODY).replace(",", ";"),
        (HEADER + BODY).replace(",", " , "),
        (HEADER + BODY).replace("\n", ",\n"),
        (HEADER + BODY).replace("\n", "\r\n", 2),
        HEADER + BODY[:14] + HEADER + BODY[14:],
        "  " + (HEADER + BODY).replace(",", "   ").replace("\n", " \n  "),
        "# " + (HEADER + BODY).replace(",", " "),
        "User ratings\n" + (HEADER + BODY).replace(",", " "),
        "user,item,rating,review\n" + BODY.replace("5\n", '5,"Two\n""lines"", 1,2,3"\n'),
        "movie,score,movieId,rating,userId\nx,0,10,5,1\nx,0,20,2,1\nx,0,10,4,2\nx,0,30,3,3\n",
        frame().to_csv(),
    ],
)
def test_untidy_files_give_the_clean_log(text, write, triples):
    assert triples(read_log(write(text)).ratings) == LOG


@pytest.mark.parametrize(
    ("text", "cause", "options"),
    [
        ("who,what,verdict\n" + BODY, "line 1 .* column names.*columns=", {"columns": "who,what,verdict"}),
        ("who,what,verdict\n" + BODY, "skip_lines=", {"skip_lines": 1, "columns": "1,2,3"}),
        ("user,what,rating\n" + BODY, "no item column.*columns=", {"columns": {"item": "WHAT"}}),
        ("user,what,rating\n" + BODY, "no item column", {"columns": [1, 2, 3]}),
        ("0,1,2\n" + BODY, "line 1 .* column names.*skip_lines=", {"skip_lines": 1, "columns": "1,2,3"}),
        ("Ratings, May 2024\n" + BODY, "line 2 .*skip_lines=", {"skip_lines": 1, "columns": "1,2,3"}),
        (
            "9,9,1\n" + HEADER + BODY,
            "line 1 .* above the header.*skip_lines=",
            {"skip_lines": 1, "columns": "1,2,3"},
        ),
        (BODY.replace(",", "~"), "separator=", {"separator": "~", "columns": "1,2,3"}),
        (frame(book=0).to_csv(), "more than one could be the item.*columns=", {"columns": {"item": "item"}}),
        (frame().to_csv(header=False), "no header", {"columns": [2, 3, 4]}),
        (
            ("Café\n" + HEADER + BODY).encode("cp1252"),
            "line 1 is not utf-8.*encoding=",
            {"encoding": "cp1252"},
        ),
        ((HEADER + BODY).encode("utf-16"), "encoding=", {"encoding": "utf-16"}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(text, cause, options, write, triples):
    with pytest.raises(InputError, match=cause):
        read_log(write(text))
    assert triples(read_log(write(text), ReadOptions(**options)).ratings) == LOG


def test_a_first_row_of_0_1_2_is_data_once_the_top_is_stated(write, triples):
    ratings = read_log(write("0,1,2\n" + BODY), ReadOptions(skip_lines=0, columns="1,2,3")).ratings
    assert triples(ratings) == LOG | {("0", "1"): 2}


@pytest.mark.parametrize("body", [BODY, LONG_BODY], ids=["near the top", "in a later chunk"])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("8,9,", "rating is missing"),
        ("8,9", "rating is missing"),
        ("8,9,good", "'good' is not a finite number"),
        ("8,9,NaN", "'NaN' is not a finite number"),
        ("8,9,1e99", "not a finite number"),
        ("8,9,6", "'6' lies outside rating_scale=1,5"),
        (",9,4", "user is missing"),
        ("8,9,3,5", "4 fields where the table has 3"),
        ("8,9,3,,,,5", "7 fields where the table has 3"),
        ("8,9.78044E+12,4", "spoiled by a spreadsheet"),
        ('8,"9,4', "quote"),
        ("8,9\0,4", "not utf-8 text"),
        ("8," + "9" * 257 + ",4", "longer than the limit of 256"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_row_is_named_by_its_line(body, row, cause, write, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_CELLS", 500)
    above = "My ratings\n\n" + HEADER + "\n" + body
    with pytest.raises(InputError, match=rf"line {above.count(chr(10)) + 1}\b.*{cause}") as caught:
        read_log(write(above + row + "\n" + BODY), ReadOptions(rating_scale=(1, 5)))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("row", ["8,9,3,5", "8,9,3,,,,5"])
def test_a_long_row_is_seen_at_the_start_of_a_chunk(row, write, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_CELLS", 5 * 301)
    with pytest.raises(InputError, match=r"line 302 .* fields"):
        read_log(write(HEADER + LONG_BODY + row + "\n" + BODY))


def test_lines_are_counted_through_cells_that_span_several(write):
    with pytest.raises(InputError, match="line 6: the rating 'x'"):
        read_log(
            write('skipped\nuser,item,rating,review\n1,2,5,"a\nb\nc"\n1,3,x,d\n'), ReadOptions(skip_lines=1)
        )


def test_a_stray_quote_in_a_review_does_not_swallow_rows(write):
    text = 'user\titem\trating\treview\n1\t1\t5\t"Wow\n2\t2\t1\tdull\n3\t3\t2\ta 12" single\n4\t4\t1\tno\n'
    with pytest.raises(InputError, match="line 2: a quote"):
        read_log(write(text))


def test_unquoted_decimal_commas_without_a_header_are_not_cut_short(write):
    with pytest.raises(InputError, match=r"line 2 .* 3 fields where the table has 4"):
        read_log(write("1,10,4,5\n1,20,5\n2,10,2,5\n"))


@pytest.mark.parametrize("stray", [55, 0, -1])
def test_a_stray_value_among_five_stars_is_named_by_its_line(stray, write):
    with pytest.raises(InputError, match=f"line 302: the rating '{stray}' lies off the five stars"):
        read_log(write(f"{HEADER}{LONG_BODY}8,9,{stray}\n"))


@pytest.mark.parametrize(
    ("text", "cause", "options"),
    [
        (
            BODY.replace("\n", ",a|b|c|d|e|f\n"),
            "4 columns and no header",
            {"columns": "1,2"},
        ),
        (
            pd.concat([frame()] * 5, ignore_index=True).to_csv(header=False),
            "no header",
            {"columns": [2, 3]},
        ),
    ],
)
def test_interactions_without_a_header_are_not_guessed(text, cause, options, write, triples):
    with pytest.raises(InputError, match=cause):
        read_interactions(write(text))
    assert triples(read_interactions(write(text), ReadOptions(**options))).keys() == LOG.keys()


@pytest.mark.parametrize("layout", [{"lines": True}, {"indent": 2}, {}])
def test_json_is_not_taken_for_a_table(layout, write):
    with pytest.raises(InputError, match="is JSON"):
        read_interactions(write(frame().to_json(orient="records", **layout)))


def test_chunks_change_nothing(write, monkeypatch):
    path = write(HEADER + LONG_BODY + LONG_BODY)
    expected = read_log(path).ratings.digest()
    monkeypatch.setattr(limits, "CHUNK_CELLS", 350)
    for source in (path, pd.read_csv(path)):
        dataset = read_log(source)
        assert (dataset.ratings.digest(), dataset.merged_rows) == (expected, 300)


def test_the_columns_taken_are_reported(write):
    named = read_log(write("Stars,userId,movieId\n5,1,1\n2,1,2\n"))
    assert named.columns == {"user": "userId", "item": "movieId", "rating": "Stars"}
    assert read_log(write(BODY), IN_ORDER).columns == {
        "user": "column 1",
        "item": "column 2",
        "rating": "column 3",
    }


def test_ids_come_back_as_given(write):
    ids = ["007", "7", "Na", "043942089X", "1234567890123456789", "1.0", "1.10"]
    text = "".join(f"{id_},{id_},{2 + 3 * (row % 2)}\n" for row, id_ in enumerate(ids))
    ratings = read_log(write(HEADER + text)).ratings
    assert ratings.users.ids.tolist() == ratings.items.ids.tolist() == sorted(ids)


@pytest.mark.parametrize("users", [[1.0, 1.0, 2.0, 3.0], ["1", "1.0", "2", "3"]])
def test_ids_written_as_floats_are_not_taken_for_new_ids(users, write):
    with pytest.raises(InputError, match=r"'1\.0' looks like an integer saved as a float"):
        read_log(write(frame(user=users).to_csv(index=False)))


@pytest.fixture(params=["frame", "parquet"])
def typed(request, tmp_path):
    """Passes a frame on as it is, or as a Parquet file."""

    def source(data):
        if request.param == "frame":
            return data
        data.to_parquet(tmp_path / "log.parquet")
        return tmp_path / "log.parquet"

    return source


@pytest.mark.parametrize("dtype", ["uint8", "Int64", "float64", "float32", "Float64", "category", "string"])
def test_any_type_of_column_gives_the_same_log(dtype, typed, triples):
    assert triples(read_log(typed(frame().astype(dtype))).ratings) == LOG


def test_decimals_and_a_named_index_give_the_same_log(typed, triples):
    data = frame(
        item=[Decimal(id_) for id_ in (10, 20, 10, 30)], rating=[Decimal(f"{n}.0") for n in (5, 2, 4, 3)]
    )
    assert triples(read_log(typed(data.set_index(["user", "item"]))).ratings) == LOG


def test_a_frame_without_names_is_read_by_position(triples):
    assert triples(read_log(pd.DataFrame(frame().to_numpy()), IN_ORDER).ratings) == LOG


def test_numbers_and_their_text_are_one_id(triples):
    assert triples(read_log(frame(user=[1, "1", 2.0, " 3"])).ratings) == LOG


@pytest.mark.parametrize("dtype", ["Int64", "category"])
def test_long_integers_keep_their_digits_beside_an_empty_row(dtype, typed):
    users = pd.Series([2**62 + 1, 2**62 + 2, None], dtype="Int64").astype(dtype)
    data = pd.DataFrame({"user": users, "item": ["a", "b", None], "rating": [5, 2, None]})
    assert read_log(typed(data)).ratings.users.ids.tolist() == [str(2**62 + 1), str(2**62 + 2)]


@pytest.mark.parametrize(
    ("column", "values", "cause"),
    [
        ("user", [1, 1, np.nan, 3], "user is missing"),
        ("user", pd.array([1, 1, None, 3], "Int64"), "user is missing"),
        ("item", pd.Categorical(["a", "b", None, "c"]), "item is missing"),
        ("item", [1, 2, 2.5, 3], "'2.5' is a float"),
        ("item", [1, 2, 2.0**60, 3], "is a float"),
        ("item", np.float32([1, 2, 2**24, 3]), "is a float"),
        ("rating", [5, 2, None, 3], "rating is missing"),
        ("rating", ["5", "2", "good", "3"], "'good' is not a finite number"),
    ],
)
def test_a_bad_cell_is_named_by_its_row(column, values, cause, typed):
    source = typed(frame(**{column: values}))
    row = "The ratings frame, row 2" if isinstance(source, pd.DataFrame) else "log.parquet, row 3"
    with pytest.raises(InputError, match=f"{row}: .*{cause}"):
        read_log(source)


@pytest.mark.parametrize(
    ("column", "values", "cause"),
    [
        ("item", [[1], [2, 3], [4], [5]], "several values"),
        ("rating", pd.date_range("2020-01-01", periods=4), "not a finite number"),
    ],
)
def test_lists_and_dates_are_refused(column, values, cause, typed):
    with pytest.raises(InputError, match=cause):
        read_log(typed(frame(**{column: values})))


@pytest.mark.parametrize("name", ["log[1]", "log*", "log?", 'it\'s "my" log', "user=9/log", "{a,b}"])
@pytest.mark.parametrize("save", [pd.DataFrame.to_csv, pd.DataFrame.to_parquet])
def test_a_file_name_is_only_a_name(name, save, write, triples):
    save(frame(user=[7, 7, 8, 9]), write("", "log1"))
    path = write("", name)
    save(frame(), path)
    assert triples(read_log(str(path)).ratings) == LOG


def test_only_local_files_are_sources(write, tmp_path):
    write(BODY)
    for source in (tmp_path / "*.csv", tmp_path, f"file://{tmp_path}/log.csv", ""):
        with pytest.raises(InputError, match="is not a file on this computer"):
            read_log(source)
    with pytest.raises(InputError, match="a path or a pandas DataFrame, not list"):
        read_log([(1, 2, 3)])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "holds no rows"),
        (HEADER, "holds no rows of data"),
        (gzip.compress(BODY.encode())[:-9], "damaged gzip"),
        (frame().to_parquet()[:-20], "cannot be read as Parquet"),
        (b"PK\3\4\x14\0\0\0", "is a zip archive or a workbook. Unzip"),
        (bytes.fromhex("d0cf11e0a1b11ae1") + bytes(504), "is a workbook"),
        (bz2.compress(HEADER.encode()), "is compressed"),
        (lzma.compress(HEADER.encode()), "is compressed"),
    ],
    ids=["empty", "header alone", "cut gzip", "cut parquet", "zip", "xls", "bz2", "xz"],
)
@pytest.mark.parametrize("name", ["log.csv", "log.zip"])
def test_a_broken_file_is_refused(content, cause, name, write, inspect):
    for read in (read_log, lambda path: inspect(ratings=path)):
        with pytest.raises(InputError, match=cause):
            read(write(content, name))


@pytest.mark.parametrize(
    "text",
    [
        "user item\n1 10\n1 20\n2 10\n3 30\n1 10\n",
        "item,plays,user\n10,9000,1\n20,,1\n10,many,2\n30,0,3\n",
        HEADER + "1,10,1\n1,20,1\n2,10,1\n3,30,1\n",
    ],
)
def test_interactions_need_no_ratings_and_judge_none(text, write, triples):
    ratings = read_interactions(write(text))
    assert triples(ratings) == dict.fromkeys(LOG, 1)
    assert ratings.liked.all()


def test_an_unknown_header_is_not_an_interaction(write, triples):
    path = write("who,what\n1,10\n2,20\n")
    with pytest.raises(InputError, match="columns=USER,ITEM "):
        read_interactions(path)
    assert triples(read_interactions(path, ReadOptions(columns="what,who"))) == {
        ("10", "1"): 1,
        ("20", "2"): 1,
    }


@pytest.mark.parametrize("header", ["", "user,item,clicked\n"])
@pytest.mark.parametrize(
    ("hit", "miss"),
    [("1", "0"), ("1.0", "0.0"), ("TRUE", "FALSE"), ("Yes", "no"), ("1e0", "0e0"), ("1", "-1"), ("1", "")],
)
def test_an_impression_that_missed_is_no_interaction(header, hit, miss, write, triples):
    path = write(f"{header}1,10,{hit}\n1,20,{miss}\n2,20,{miss}\n2,20,{hit}\n3,30,{miss}\n")
    options = ReadOptions(columns=None if header else "1,2,3", blank_is_miss=not miss)
    assert triples(read_interactions(path, options)) == {("1", "10"): 1, ("2", "20"): 1}


def test_one_spoiled_outcome_does_not_turn_the_misses_into_hits(write):
    with pytest.raises(InputError, match="line 3: the rating 'n/a' is neither a hit nor a miss"):
        read_interactions(write("user,item,clicked\n1,10,0\n1,20,n/a\n2,20,1\n"))


def test_a_zero_among_ratings_is_an_interaction(write):
    assert len(read_interactions(write("user,item,rating\n1,10,0\n1,20,1\n2,20,10\n"))) == 3
