"""Steam and X-Wines, whose groups are real suppliers."""

import zipfile

import numpy as np
import pytest

import envs_registry
import fairrec_gym
from fairrec_gym.data.datasets import load_dataset
from fairrec_gym.data.formats import read_steam, read_xwines
from fairrec_gym.envs.config import Settings
from fairrec_gym.errors import InputError
from fairrec_gym.world.summary import describe_log
from tests.logs import SYNTHETIC

STEAM = "user_id:token\tproduct_id:token\tlabel:float\ttimestamp:float\tpublisher:token\n0\t5\t0\t9\t2\n"


def test_steam_is_read_with_its_publishers(write, triples):
    dataset = read_steam(write(STEAM + "0\t5\t1\t8\t2\n1\t6\t0\t9\t3\n"))
    assert triples(dataset.ratings) == {("0", "5"): 1, ("1", "6"): 0}
    assert dataset.suppliers == {"5": "publisher 2", "6": "publisher 3"}


def test_xwines_is_read_with_its_countries(tmp_path, triples):
    with zipfile.ZipFile(tmp_path / "wines.zip", "w") as zipped:
        zipped.writestr(
            "XWines_Slim_150K_ratings.csv", "RatingID,UserID,WineID,Vintage,Rating\n1,7,10,N.V.,3.5\n"
        )
        zipped.writestr(
            "XWines_Slim_1K_wines.csv", "WineID,WineName,Type,Country,WineryName\n10,Rosé,Red,Peru,Sol\n"
        )
    dataset = read_xwines(tmp_path / "wines.zip")
    assert triples(dataset.ratings) == {("7", "10"): 3.5}
    assert (dataset.titles, dataset.genres, dataset.suppliers) == (
        {"10": "Rosé, Sol"},
        {"10": ["Red"]},
        {"10": "Peru"},
    )


@pytest.mark.parametrize("read", [read_steam, read_xwines])
@pytest.mark.parametrize("text", ["", "<html>", STEAM + "1\t6\t5\t9\t3\n", STEAM + "1\t6"])
def test_a_damaged_file_is_refused(read, text, write):
    with pytest.raises(InputError, match="not as its publisher wrote it"):
        read(write(text))


@pytest.mark.parametrize(
    ("data", "name", "counts"),
    [("Steam", "steam", (90_362, 8_885, 1_243, 97)), ("XWines", "xwines", (150_000, 10_561, 1_007, 31))],
)
def test_each_supplier_is_owed_its_share_of_the_items(data, name, counts, real_data):
    real_data(name)
    facts = describe_log(Settings.of(f"FairRec-{data}-Platform-v0").world, 15)
    assert (facts["ratings"], facts["users"], facts["items"], len(facts["groups"])) == counts
    assert all(group["target"] == pytest.approx(group["items"] / counts[2]) for group in facts["groups"])
    visible, suppliers = fairrec_gym.visible(f"FairRec-{data}-v0"), load_dataset(name).suppliers
    assert np.array(visible.group_names)[visible.groups].tolist() == [
        suppliers[item] for item in visible.item_ids
    ]


@pytest.mark.parametrize("task", ["", "-Platform", "-Engagement", "-Slate", "-Popularity"])
def test_every_task_but_popularity_takes_the_suppliers(task):
    world = Settings.of(f"FairRec-XWines{task}-v0").world
    assert (world.groups, world.weights) == (
        ("popularity", None) if task == "-Popularity" else ("supplier", "size")
    )


def test_a_task_of_ones_own_keeps_the_groups_that_it_presets():
    assert envs_registry.presets("Mine", {})["FairRec-Steam-Mine-v0"]["groups"] == "supplier"
    assert envs_registry.presets("Mine", {"groups": "genre"})["FairRec-Steam-Mine-v0"]["groups"] == "genre"


def test_other_data_has_no_suppliers():
    with pytest.raises(InputError, match="Only Steam and X-Wines"):
        describe_log(Settings.of(SYNTHETIC, groups="supplier").world, 15)
