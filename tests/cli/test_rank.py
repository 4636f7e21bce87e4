import csv
import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from fairrec_gym.cli import app
from fairrec_gym.errors import InputError
from fairrec_gym.ranking.methods import METHODS

USERS = ["007", "7", "Na", "a,b", 'say "hi"', "Zoë"]
ITEMS = ["1e3", "1000", "0.50", "nil", *(f"0{n}" for n in range(12))]
PAIRS = {(user, ITEMS[(3 * row + n) % len(ITEMS)]) for row, user in enumerate(USERS) for n in range(6)}


def write(path, rows, **dialect):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(rows)


def read(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, quoting=csv.QUOTE_NONNUMERIC))[1:]


def rank(arguments):
    result = CliRunner().invoke(app, ["rank", "--epochs", "2", *arguments.split()], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def metrics(arguments):
    result = json.loads(rank(f"{arguments} --json"))
    return [result[name] for name in ("ndcg", "upd", "ad", "ee")]


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("log.csv", [("user", "item"), *sorted(PAIRS)])


def test_a_named_set_gives_a_table_of_the_metrics():
    output = rank("--data synthetic --method ile-ent")
    assert all(text in output for text in ("ndcg", "upd", "0.0400", "1,500 users"))


def test_the_help_names_every_method():
    output = CliRunner().invoke(app, ["rank", "--help"]).stdout
    assert all(method in output for method in METHODS)


def test_ratings_row_order_and_layout_make_no_difference():
    write("rated.csv", [("user", "item", "rating"), *((*pair, 1 + n % 5) for n, pair in enumerate(PAIRS))])
    write("swapped.txt", [("book", "reader"), *(pair[::-1] for pair in PAIRS)], delimiter=";")
    assert metrics("--data rated.csv") == metrics("--data log.csv")
    assert metrics("--data swapped.txt --set columns=reader,book") == metrics("--data log.csv")


def test_lists_follow_from_the_embeddings_under_the_datas_own_ids():
    rank("--data log.csv --k 3 --factors 4 --lists out/lists.csv --embeddings out")
    users, items = (
        {id_: np.array(row) for id_, *row in read(f"out/{name}.csv")} for name in ("users", "items")
    )
    assert (sorted(users), sorted(items)) == (sorted(USERS), sorted(ITEMS))
    expected = []
    for user, vector in users.items():
        scores = {item: vector @ items[item] for item in ITEMS if (user, item) not in PAIRS}
        expected += [[user, n, item] for n, item in enumerate(sorted(scores, key=scores.get)[:-4:-1], 1)]
    assert read("out/lists.csv") == expected


def test_a_list_stops_when_the_unseen_items_run_out():
    rank("--data log.csv --method cp --k 50 --lists lists.csv")
    assert len(read("lists.csv")) == len(USERS) * len(ITEMS) - len(PAIRS)


def test_a_returned_item_is_on_no_list_of_its_user():
    returns = [(*min(PAIRS), -1), ("stranger", ITEMS[0], -1), (USERS[0], "unsold", -1)]
    write("orders.csv", [("user", "item", "qty"), *((*pair, 1) for pair in PAIRS), *returns])
    rank("--data orders.csv --k 50 --lists lists.csv")
    listed = {(user, item) for user, _, item in read("lists.csv")}
    assert min(PAIRS) not in listed
    assert len(listed) == len(USERS) * len(ITEMS) - len(PAIRS)


def test_groups_come_from_a_file():
    write("groups.csv", [("item", "group"), *((item, "AB"[n % 2]) for n, item in enumerate(ITEMS))])
    assert list(json.loads(rank("--data log.csv --groups groups.csv --json"))["group_losses"]) == ["A", "B"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--data log.csv --lists log.csv --overwrite", "is an input"),
        ("--data log.csv --lists link.csv --overwrite", "is an input"),
        ("--data log.csv --lists old.csv", "--overwrite"),
        ("--data log.csv --lists . --overwrite", "not a plain file"),
        ("--data log.csv --lists out/users.csv --embeddings out", "two outputs"),
        ("--data log.csv --lists out --embeddings out", "two outputs"),
        ("--data log.csv --set liked=4", "Choose from: columns"),
        ("--data log.csv --learning-rate 0", "learning_rate"),
        ("--data synthetic --set separator=tab", "named data set"),
        ("--data ml1m", "neither a file nor one of: ml-100k, ml-1m"),
    ],
)
def test_bad_arguments_are_refused_and_change_no_file(arguments, message):
    Path("old.csv").write_text("kept")
    Path("link.csv").hardlink_to("log.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(InputError, match=message):
        rank(arguments)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_overwrite_replaces_an_earlier_output():
    Path("old.csv").write_text("old")
    rank("--data log.csv --k 1 --lists old.csv --overwrite")
    assert len(read("old.csv")) == len(USERS)


@pytest.mark.parametrize("method", METHODS)
def test_misses_are_not_counted_even_where_a_user_has_nothing_else(method, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    misses = [("idle", item, 0) for item in [*ITEMS, "unloved"]]
    write("clicks.csv", [("user", "item", "clicked"), *((*pair, 1) for pair in sorted(PAIRS)), *misses])
    assert f"{len(PAIRS)} interactions" in rank(f"--data clicks.csv --method {method} --lists top.csv")
