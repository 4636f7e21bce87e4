"""Lists for many users at once, from Python and from the command."""

import pandas as pd
import pytest
from typer.testing import CliRunner

from fairrec_gym import InputError, Recommender
from fairrec_gym.cli import app
from tests.serving.served import ITEMS, USERS

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:This world has only")]


@pytest.fixture(scope="module")
def pooled(exported, tmp_path_factory):
    """Of four suppliers, s2 and s3 are pooled."""
    titles = tmp_path_factory.mktemp("titles") / "titles.csv"
    pd.DataFrame({"item": ITEMS, "title": [f"=No. {item}" for item in ITEMS]}).to_csv(titles, index=False)
    return exported("quota", suppliers=4, max_groups=3, titles=titles)[1]


def test_a_new_item_of_a_pooled_supplier_joins_the_pool(pooled):
    recommender = Recommender(pooled)
    recommender.add_item("new", "s3")
    recommender.add_item(ITEMS[3], "s3")
    assert recommender.exposure()["target"].tolist() == pytest.approx([1 / 3] * 3)
    assert set(recommender.lists(USERS[:10], 5).query("item == 'new'")["supplier"]) == {"s3"}


def test_a_second_mailing_leaves_out_the_first(pooled):
    recommender = Recommender(pooled)
    first = recommender.lists(USERS[:10], 5)
    second = recommender.lists(USERS[:10], 5, exclude=first)
    assert len(second) == 50
    assert first.merge(second, on=["user", "item"]).empty
    assert set(first["item"]) & set(second["item"])  # Each user's own list is left out, and no other.
    assert set(recommender.lists(USERS[:10], 5, exclude=ITEMS[:40])["item"]) <= set(ITEMS[40:])
    with pytest.raises(InputError, match="whole table"):
        recommender.lists(USERS[:10], 5, exclude=first[["item"]])


def test_the_command_names_each_item_leaves_out_earlier_files_and_can_save(pooled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "users.txt").write_text("\n".join(USERS[:10]))
    line = f"recommend {pooled.as_posix()} --users users.txt --top 5 --ledger ledger.json --out"
    for rest in ("1.csv --save", "2.csv --exclude 1.csv", "3.csv --exclude 1.csv --exclude 2.csv --save"):
        assert CliRunner().invoke(app, f"{line} {rest}", catch_exceptions=False).exit_code == 0
    lists = pd.concat([pd.read_csv(f"{number}.csv", dtype=str) for number in "123"])
    assert len(lists.drop_duplicates(["user", "item"])) == 150
    assert lists["title"].tolist() == [f"'=No. {item}" for item in lists["item"]]
    assert lists["supplier"].tolist() == [f"s{ITEMS.index(item) % 4}" for item in lists["item"]]
    assert Recommender(pooled, "ledger.json").exposure()["shown"].sum() == 100
