import numpy as np
import pandas as pd
import pytest

import fairrec_gym
from fairrec_gym import InputError
from fairrec_gym.data import side_files
from fairrec_gym.envs.config import Settings
from fairrec_gym.records.formats import Origin
from fairrec_gym.world.groups import target_shares
from fairrec_gym.world.summary import describe_log
from tests.logs import CUSTOM, SYNTHETIC, small_log


def test_geometric_groups_shrink_by_a_factor_and_none_is_empty():
    odds = 0.65 ** np.arange(5)
    groups = fairrec_gym.visible(SYNTHETIC).groups
    assert np.bincount(groups) / len(groups) == pytest.approx(odds / odds.sum(), abs=0.04)
    assert len(set(fairrec_gym.visible(SYNTHETIC, group_count=60).groups)) == 60


def test_popularity_bands_are_equal_and_ordered_by_visible_count():
    visible = fairrec_gym.visible(SYNTHETIC, groups="popularity")
    counts = [visible.ratings.item_counts[visible.groups == band] for band in range(5)]
    assert np.ptp([len(band) for band in counts]) <= 1
    assert all(counts[band].min() >= counts[band + 1].max() for band in range(4))


def test_a_film_is_in_its_rarest_genre(real_data):
    real_data("ml-100k")
    visible = fairrec_gym.visible("FairRec-ML100K-v0", groups="genre")
    assert visible.title("1") == "Toy Story (1995)"
    assert visible.group_names[visible.groups[visible.ratings.items.row("1")]] == "Animation"


def test_suppliers_and_weights_go_by_name():
    suppliers = {item: "Zed" if item <= 20 else "Ace" for item in range(1, 61)} | {999: "Unrated"}
    by_name, by_size = (
        fairrec_gym.visible(CUSTOM, ratings=small_log(), groups=suppliers, weights=w)
        for w in ({"Zed": 3}, "size")
    )
    assert dict(zip(by_name.group_names, by_name.targets, strict=True)) == {"Ace": 0.25, "Zed": 0.75}
    assert by_size.targets == pytest.approx([2 / 3, 1 / 3])
    assert [by_name.group_names[g] for g in by_name.groups] == [
        suppliers[int(item)] for item in by_name.item_ids
    ]


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (
            {item: item % 2 for item in range(1, 61) if item != 17},
            "no group to 1 of the 60 rated items: '17'.*max_groups=3",
        ),
        (dict.fromkeys(range(1, 61), "Ace"), "2 to 1,000 groups, not 1"),
        ("genre", "has no genres"),
    ],
)
def test_groups_that_cannot_be_used_are_refused(groups, message):
    with pytest.raises(InputError, match=message):
        fairrec_gym.visible(CUSTOM, ratings=small_log(), groups=groups)


def inspected(env_id=CUSTOM, **keywords):
    log = {"ratings": small_log()} if env_id == CUSTOM and "ratings" not in keywords else {}
    return describe_log(Settings.of(env_id, **log, **keywords).world, 1)


def sizes(facts):
    return {group["group"]: group["items"] for group in facts["groups"]}


# Of the 60 rated items, Ace has 30, Bee and Cow 10 each, Dot 6, and 4 have no supplier.
SUPPLIERS = dict(enumerate(["Ace"] * 30 + ["Cow"] * 10 + ["Bee"] * 10 + ["Dot"] * 6, start=1))
PLACEHOLDERS = {57: "N/A", 58: "Unknown"}
UNRATED = dict.fromkeys(range(100, 200), "Dot")


@pytest.mark.parametrize(
    ("max_groups", "expected"),
    [
        (3, {"Ace": 30, "Bee": 10, "(others)": 20}),
        (4, {"Ace": 30, "Bee": 10, "Cow": 10, "(others)": 10}),
        (100, {"Ace": 30, "Bee": 10, "Cow": 10, "Dot": 6, "(others)": 4}),
    ],
)
def test_the_smallest_suppliers_are_pooled_with_the_items_that_have_none(max_groups, expected):
    facts = inspected(groups=SUPPLIERS | PLACEHOLDERS | UNRATED, max_groups=max_groups)
    assert sizes(facts) == expected
    counts = facts["groups_pooled"], facts["items_without_a_group"], facts["unrated_items_left_out"]
    assert counts == (5 - len(expected), 4, 100)


def test_nothing_is_pooled_where_all_suppliers_fit():
    groups = {item: item % 3 for item in range(1, 61)}
    assert sizes(inspected(groups=groups, max_groups=3)) == {"0": 20, "1": 20, "2": 20}


def test_too_many_suppliers_are_sent_to_max_groups():
    extra = pd.DataFrame({"user": "1", "item": [f"new{n}" for n in range(1000)], "rating": 3})
    log = pd.concat([small_log(), extra.assign(user=[str(1 + n % 120) for n in range(1000)])])
    groups = {item: item for item in log["item"]}
    with pytest.raises(InputError, match=r"not 1,060.*max_groups="):
        inspected(ratings=log, groups=groups)
    assert sizes(inspected(ratings=log, groups=groups, max_groups=50))["(others)"] == 1060 - 49


def test_a_weight_finds_its_supplier_whatever_the_kind_of_space():
    groups = {item: "Ace\xa0Books" if item % 2 else "Zed" for item in range(1, 61)}
    assert inspected(groups=groups, weights={"Ace Books": 3})["groups"][0]["target"] == 0.75


def test_a_run_of_the_first_release_keeps_the_spellings_apart_that_it_was_trained_on():
    groups = {item: ["Ace Books", "Ace\xa0Books", "Zed"][item % 3] for item in range(1, 61)}
    stored = Origin.from_stored(["fingerprint", {"dataset": "custom"}]).keywords
    assert len(inspected(groups=groups)["groups"]) == 2
    assert len(inspected(groups=groups, merge_group_names=stored["merge_group_names"])["groups"]) == 3


def test_genres_come_from_the_titles_of_an_own_log():
    titles = pd.DataFrame({"item": range(1, 60), "title": "T", "genres": ["Drama|Noir"] * 9 + ["Drama"] * 50})
    assert sizes(inspected(groups="genre", titles=titles)) == {"Drama": 50, "Noir": 9, "unknown": 1}
    assert sizes(inspected(groups="genre", titles=titles, max_groups=2)) == {"Drama": 50, "(others)": 10}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"max_groups": 3}, "set group_count="),
        ({"group_columns": "1,2"}, "group_columns= is for reading a file"),
        ({"title_encoding": "latin-1"}, "titles=, which is not given"),
        ({"groups": {"x": "Ace", "y": "Zed"}, "max_groups": 3}, "60 of the 60 .* gives one to .'x', 'y'"),
    ],
)
def test_a_keyword_that_would_do_nothing_is_refused(keywords, message):
    with pytest.raises(InputError, match=message):
        inspected(**keywords)


def test_inspect_reads_the_suppliers_once(monkeypatch):
    calls, read = [], side_files.read_groups
    monkeypatch.setattr(side_files, "read_groups", lambda *given: calls.append(given) or read(*given))
    inspected(groups=SUPPLIERS, max_groups=3)
    assert len(calls) == 1


@pytest.mark.data
def test_movielens_takes_its_directors_as_they_are_published(real_data):
    real_data("ml-1m")
    directors = real_data("ml-1m-credits/movies_extrainfos.dat")
    facts = inspected("FairRec-ML1M-v0", groups=directors, group_columns="1,7", max_groups=100)
    assert (len(facts["groups"]), facts["items_without_a_group"]) == (100, 3706 - 3695)
    assert facts["groups_pooled"] == 1932 - 99  # a team of directors is one supplier


def test_a_refusal_of_weights_gives_long_names_whole():
    names = [f"{'Wholesale ' * 5}{end}" for end in ("East", "West")]
    with pytest.raises(InputError, match=f"{names[0]}.*{names[1]}"):
        target_shares(np.arange(2), names, {"Retail": 2})
