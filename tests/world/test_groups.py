import numpy as np
import pytest

import fairrec_gym
from fairrec_gym import InputError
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
            "no group to 1 of the 60 rated items: '17'",
        ),
        (dict.fromkeys(range(1, 61), "Ace"), "2 to 1,000 groups, not 1"),
        ("genre", "has no genres"),
    ],
)
def test_groups_that_cannot_be_used_are_refused(groups, message):
    with pytest.raises(InputError, match=message):
        fairrec_gym.visible(CUSTOM, ratings=small_log(), groups=groups)
