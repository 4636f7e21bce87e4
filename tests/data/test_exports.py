"""Logs and catalogues as databases, Spark and RecBole export them, through `fairrec inspect`'s summary."""

import gzip
import json

import pandas as pd
import pytest

import fairrec_gym
from fairrec_gym.data.files import read_log
from fairrec_gym.data.read_options import ReadOptions
from fairrec_gym.envs.config import Settings
from fairrec_gym.errors import InputError
from fairrec_gym.records.formats import Origin
from fairrec_gym.world.log import load_log
from tests.logs import CUSTOM, read_interactions, small_log

LOG = small_log().astype({"rating": int})
PAIRS = LOG[["user", "item"]]
PURCHASES = {"feedback": "implicit", "like_rate": 0.6, "exposure_skew": 1}
MARKS = ["NA", "NULL", "\\N", "nan", "None", "(not set)"]


def sizes(facts):
    return {group["group"]: group["items"] for group in facts["groups"]}


def catalogue(**columns):
    return pd.DataFrame({"item": range(1, 61), **columns})


def digest(source, **options):
    return read_log(source, ReadOptions(**options)).ratings.digest()


@pytest.mark.parametrize("role", ["user", "item"])
@pytest.mark.parametrize("mark", MARKS)
def test_a_mark_for_no_value_is_a_missing_id(mark, role, inspect):
    log = pd.concat([LOG, LOG[:9].assign(**{role: mark}), LOG[:2].assign(**{role: ""})])
    with pytest.raises(
        InputError, match=rf"the {role} '.*' is missing \(11 of .*skip_missing_ids=.*real_ids="
    ):
        inspect(ratings=log)
    assert inspect(ratings=log, skip_missing_ids=True) == inspect() | {"rows_left_out": 11}


@pytest.mark.parametrize(("real", "users"), [("NA", {"NA", "Nan"}), (True, {"NA", "Nan", "NULL"})])
def test_a_mark_can_be_a_real_id(real, users):
    log = pd.DataFrame({"user": ["NA", "Nan", "NULL"], "item": "a", "rating": [5, 2, 2]})
    ratings = read_log(log, ReadOptions(real_ids=real, skip_missing_ids=True)).ratings
    assert set(ratings.users.ids) == users


@pytest.mark.parametrize("mark", [*MARKS, "-", "Unknown"])
def test_a_mark_for_no_value_is_no_supplier(mark, inspect):
    groups = catalogue(supplier=["Ace"] * 30 + ["Zed"] * 25 + [mark] * 5)
    with pytest.raises(InputError, match=r"no group to 5 of the 60 .*max_groups=3.*real_groups="):
        inspect(groups=groups)
    assert sizes(inspect(groups=groups, max_groups=3)) == {"Ace": 30, "Zed": 25, "(others)": 5}


def test_namibia_can_be_a_supplier_beside_items_that_have_none(inspect):
    groups = catalogue(supplier=["FR"] * 30 + ["NA"] * 25 + ["\\N"] * 5)
    assert sizes(inspect(groups=groups, real_groups="NA", max_groups=9)) == {
        "FR": 30,
        "NA": 25,
        "(others)": 5,
    }


def test_names_that_differ_in_letter_case_are_one_supplier_under_the_commonest(inspect):
    groups = catalogue(supplier=["acme"] + ["Acme"] * 27 + ["ACME"] * 2 + ["Zed"] * 30)
    facts = inspect(groups=groups, weights={"ACME": 3})
    assert facts["groups"][0] == {"group": "Acme", "items": 30, "target": 0.75}
    assert len(inspect(groups=groups, merge_group_names="keep-case")["groups"]) == 4
    with pytest.raises(InputError, match="spells one group in two ways"):
        inspect(groups=groups, weights={"ACME": 3, "Acme": 2})


@pytest.mark.parametrize(
    ("name", "values", "columns"),
    [("action", ("dislike", "like"), "1,2,3"), ("thumbs", ("down", "up"), None), ("stars", (1, 5), "1,2,3")],
)
def test_a_third_column_is_used_or_refused_with_its_values(name, values, columns, inspect):
    is_liked = LOG["rating"] > 3
    log = PAIRS.assign(**{name: [values[liked] for liked in is_liked]})
    keywords = PURCHASES | {"ratings": log, "columns": columns}
    with pytest.raises(InputError, match=f"'{name}' holds '{values[0]}', '{values[1]}'.*unrated="):
        inspect(**keywords)
    assert inspect(**keywords, unrated=values[0])["ratings"] == is_liked.sum()
    assert inspect(**keywords, check_columns=False)["ratings"] == len(LOG)


def test_ranking_takes_any_rating_for_an_interaction_but_no_dislike():
    options = ReadOptions(columns="1,2,3")
    assert len(read_interactions(LOG, options)) == len(LOG)
    with pytest.raises(InputError, match="holds 'dislike', 'like'"):
        read_interactions(LOG.assign(rating=["like"] + ["dislike"] * (len(LOG) - 1)), options)


@pytest.mark.parametrize(
    "items",
    [pd.date_range("2024-01-01", periods=len(LOG), freq="min"), [f"a{n}-1 b{n}-0" for n in range(len(LOG))]],
    ids=["times", "lists"],
)
def test_a_column_in_which_nothing_repeats_is_not_the_items(items, inspect):
    with pytest.raises(InputError, match=f"nearly every row has an item of its own .{len(LOG):,} items"):
        inspect(ratings=PAIRS.assign(item=items), **PURCHASES)


def test_yes_and_no_are_a_hit_and_a_miss(write):
    clicks = LOG.assign(rating=LOG["rating"] > 3)
    words = clicks.assign(rating=clicks["rating"].map({True: "Yes", False: "no"}))
    assert digest(write(words.to_csv()), rating_scale=(0, 1)) == digest(clicks, rating_scale=(0, 1))


@pytest.mark.parametrize(("name", "lines"), [("a.jsonl", True), ("a.json.gz", True), ("a[1].JSON", False)])
def test_json_gives_the_same_log(name, lines, write):
    text = LOG.assign(review='A "b",\nc').to_json(orient="records", lines=lines).encode()
    assert digest(write(gzip.compress(text) if name.endswith("gz") else text, name)) == digest(LOG)


def test_json_keeps_its_ids_and_late_half_stars(write, triples):
    user = "0A1B2C3D-0000-4000-8000-00000000000F"
    rows = [{"user": user, "item": 2**70 + 1, "rating": 2}] * 21_000 + [
        {"user": user, "item": "007", "rating": 4.5}
    ]
    ratings = read_log(
        write("\n".join(map(json.dumps, rows)), "a.json"), ReadOptions(rating_scale=(1, 5))
    ).ratings
    assert triples(ratings) == {(user, str(2**70 + 1)): 2, (user, "007"): 4.5}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"user": 1, "item": [2, 3], "rating": 5}', "several values"),
        ('{"user": 1, "item": 2, "rating": 5}\n{"item": 2, "rating": 1}', "row 2: the user is missing"),
        ('{"user": 1, "item": 2, "rating": 5}\n{"user": 1, "it', "cannot be read as JSON"),
    ],
)
def test_bad_json_is_refused(text, cause, write):
    with pytest.raises(InputError, match=cause):
        read_log(write(text, "a.jsonl"))


def test_a_folder_of_parquet_files_is_one_log_and_a_new_part_is_seen(write, tmp_path):
    folder = tmp_path / "user=9/log"
    write(LOG[:100].to_parquet(), folder / "part-0.parquet")
    write(LOG[100:].to_parquet(), folder / "_temporary/part-1.parquet")
    write("", folder / "_SUCCESS")
    settings = Settings.of(CUSTOM, ratings=folder, rating_scale=(1, 5)).world
    assert load_log(settings)[1] == digest(LOG[:100], rating_scale=(1, 5))
    halves = LOG[100:].assign(rating=4.5)
    write(halves.to_parquet(), folder / "part-1.parquet")
    assert load_log(settings)[1] == digest(pd.concat([LOG[:100], halves]), rating_scale=(1, 5))


def test_a_column_that_names_the_subfolders_is_read(tmp_path):
    log = LOG.assign(user="00" + LOG["user"])[:200]
    log.to_parquet(tmp_path / "log", partition_cols=["user"])
    assert digest(tmp_path / "log") == digest(log)


@pytest.mark.parametrize(
    ("header", "cell", "keywords"),
    [
        ("genre:token_seq", "Drama War", {}),
        ("genre", "drama;War", {"genre_separators": ";"}),
        ("GENRE", "Drama|War|\\N", {}),
    ],
)
def test_genres_are_split_and_need_no_titles(header, cell, keywords, inspect):
    titles = catalogue(**{header: ["Drama"] * 30 + ["War"] * 5 + [cell] * 20 + ["\\N"] * 5})
    assert sizes(inspect(titles=titles, groups="genre", **keywords)) == {"Drama": 30, "War": 25, "unknown": 5}
    with pytest.raises(InputError, match="no title column"):
        inspect(titles=titles)


def test_recboles_genres_are_split_beside_its_titles(inspect):
    columns = {"title:token_seq": "Film 1", "class:token_seq": ["Drama"] * 40 + ["Drama War"] * 20}
    facts = inspect(titles=catalogue(**columns), title_columns="1,2,3", groups="genre")
    assert (sizes(facts), facts["items_with_titles"]) == ({"Drama": 40, "War": 20}, 60)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        (PURCHASES | {"like_rate": 0.05}, "like_rate=0.05 is too low"),
        ({"user_groups": "age"}, "Only MovieLens"),
        (dict.fromkeys(["user_vectors", "item_vectors"], catalogue(x=1.0, y=2.0)), "user_vectors has no row"),
    ],
)
def test_inspect_refuses_what_building_the_world_would(keywords, cause, inspect):
    with pytest.raises(InputError, match=cause):
        inspect(**keywords)


def as_format_2(**keywords):
    stored = {
        "format": 2,
        "fingerprint": "",
        "keywords": {"dataset": "custom", "groups": "geometric"} | keywords,
    }
    rules = Origin.from_stored(stored).keywords
    return {name: value for name, value in rules.items() if name != "dataset"}


def test_what_format_2_stored_keeps_its_log(inspect):
    log = LOG.assign(user=LOG["user"].replace("7", "NA"), rating=["like"] + ["dislike"] * (len(LOG) - 1))
    facts = inspect(**as_format_2(ratings=log, columns="1,2,3", skip_missing_ids=True, **PURCHASES))
    assert (facts["ratings"], facts["users"]) == (len(LOG), 120)


def test_what_format_2_stored_keeps_its_groups(inspect, write):
    names = ["Acme", "ACME", "A b", "A\xa0b", "NA", "\\N", "-", "(not set)", "Unknown", "n/a"]
    groups = str(write(catalogue(supplier=names * 6).to_csv(), "suppliers.csv"))
    assert sizes(inspect(**as_format_2(groups=groups))).keys() == set(names) - {"A\xa0b"}
    assert sizes(inspect(**as_format_2(groups=groups, merge_group_names=False))).keys() == set(names)
    assert sizes(inspect(**as_format_2(groups=groups, max_groups=20)))["(others)"] == 12
    genres = ["Drama War", "Drama", "drama", "\\N"]
    titles = catalogue(title="T", **{"genre:token_seq": genres * 15})
    assert sizes(inspect(**as_format_2(groups="genre", titles=titles))) == dict.fromkeys(genres, 15)


@pytest.mark.slow
def test_a_run_on_a_folder_opens_again(write, tmp_path):
    folder = write(LOG.to_parquet(), "log/part-0.parquet").parent
    fairrec_gym.train("quota", CUSTOM, steps=100, out=tmp_path / "run", ratings=folder)
    with pytest.warns(UserWarning, match="too few"):
        assert fairrec_gym.load_run(tmp_path / "run").evaluate().summary["disparity"] < 0.1
