"""A made-up shop with known tastes. FAIRREC_SHOP_VISITS=50000 plays it at full length."""

import gc
import os
from collections import Counter

import numpy as np
import pandas as pd
import psutil
import pytest

from fairrec_gym import Recommender, export_run, train
from tests.serving.served import disparity

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:This world has only")]

VISITS = int(os.environ.get("FAIRREC_SHOP_VISITS", "1000"))
SUPPLIERS = 6
AT_ONCE = 5
ARRIVAL_EVERY = 200  # visits
LIFE = 3  # arrivals
RANGE = 200  # items that arrive at once, near the end
BOUND = 0.05


class Shop:
    """Ratings follow an item's quality and a user's taste. The suppliers differ in quality."""

    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.tastes = {}
        self.items = {}
        self.suppliers = {f"i{n}": f"s{n % SUPPLIERS}" for n in range(max(90, VISITS // 160))}
        for n, item in enumerate(self.suppliers):
            self.stock(item, self.rng.normal(0.15 * (n % SUPPLIERS) - 0.4, 0.4))
        self.users = [f"u{n}" for n in range(max(200, VISITS // 25))]
        pairs = [(u, i) for u in self.users for i in self.rng.choice(list(self.items), 24, replace=False)]
        self.log = pd.DataFrame(
            [(*pair, self.rating(*pair)) for pair in pairs], columns=["user", "item", "rating"]
        )

    def stock(self, item, quality):
        self.items[item] = quality, self.rng.normal(size=2)

    def rating(self, user, item):
        quality, traits = self.items[item]
        taste = self.tastes.setdefault(user, self.rng.normal(size=2))
        return float(np.clip(round(3.3 + quality + 0.4 * taste @ traits + self.rng.normal(0, 0.4)), 1, 5))

    def change_catalogue(self, recommender, arrival):
        """A good and a bad item arrive, the oldest pair goes, and one of the log's is out of stock."""
        for kind, quality in (("good", 1.2), ("bad", -1.2)):
            self.stock(f"{kind}{arrival}", quality)
            recommender.add_item(f"{kind}{arrival}", f"s{arrival % SUPPLIERS}")
        gone = [f"{kind}{arrival - LIFE}" for kind in ("good", "bad") if arrival >= LIFE]
        recommender.reinstate(self.suppliers)
        recommender.retire([*gone, f"i{arrival % len(self.suppliers)}"])

    def play_overlapping_visits(self, recommender, first):
        """Yields each (user, item, rating). The rating is None for a user who left without answering."""
        users = self.rng.choice(self.users, AT_ONCE, replace=False).tolist()
        for place in np.flatnonzero(self.rng.random(AT_ONCE) < 1 / 3):
            users[place] = f"new{first + place}"
            recommender.add_ratings(users[place], {})
        lengths = self.rng.geometric(0.5, AT_ONCE)
        for step in range(lengths.max()):
            shown = {
                user: recommender.recommend(user) for user, n in zip(users, lengths, strict=True) if step < n
            }
            for user, item in shown.items():
                if self.rng.random() < 0.2:  # The page is loaded again.
                    assert recommender.recommend(user) == item
                has_left = step + 1 == lengths[users.index(user)] and self.rng.random() < 0.3
                rating = None if has_left else self.rating(user, item)
                if rating:
                    recommender.answer(user, item, rating)
                yield user, item, rating


def megabytes():
    gc.collect()
    return psutil.Process().memory_info().rss / 1e6


def test_a_shop_stays_fair_keeps_every_answer_and_learns_its_new_items(tmp_path):
    shop = Shop()
    files = {"ratings": shop.log, "groups": shop.suppliers}
    keywords = {"horizon": 8, "visits": 6, "bound": BOUND}
    train("price", "FairRec-Custom-Platform-v0", steps=1000, out=tmp_path / "run", **files, **keywords)
    export_run(tmp_path / "run", tmp_path / "served", **files)

    def restarted(earlier=None):
        if earlier:
            earlier.save_ledger(tmp_path / "ledger.json")
        ledger = earlier and tmp_path / "ledger.json"
        return Recommender(tmp_path / "served", ledger, open_visits=100, trial_showings=12)

    recommender, answers, shown, mailed = restarted(), {}, Counter(), ()
    unanswered = {}
    new_range = [f"range{n}" for n in range(RANGE)]
    for visit in range(0, VISITS, AT_ONCE):
        if visit in (VISITS // 10, VISITS // 4, VISITS // 2):
            recommender = restarted(recommender)
        if visit == VISITS * 6 // 10:
            memory = megabytes()
        if visit % ARRIVAL_EVERY == 0:
            shop.change_catalogue(recommender, visit // ARRIVAL_EVERY)
        if visit == VISITS * 8 // 10:
            for n, item in enumerate(new_range):
                shop.stock(item, 0)
                recommender.add_item(item, f"s{n % SUPPLIERS}")
        if visit in (VISITS * 8 // 10, VISITS * 9 // 10):
            lists = recommender.lists(shop.users[:200], 5, exclude=mailed)
            assert lists["item"].isin(new_range).mean() < 0.105
            assert not pd.concat([lists, pd.DataFrame(mailed)]).duplicated(["user", "item"]).any()
            shown.update((mailed := lists)["item"])
        for user, item, rating in shop.play_overlapping_visits(recommender, visit):
            shown[item] += unanswered.pop(user, None) != item  # A user who comes back finds the same item.
            if rating:
                answers[user, item] = rating
            else:
                unanswered[user] = item
    growth = megabytes() - memory
    recommender = restarted(recommender)

    pairs = np.array([[shown[f"good{n}"], shown[f"bad{n}"]] for n in range(VISITS // ARRIVAL_EVERY)])
    print(f"Disparity {disparity(recommender):.4f}, cost {recommender.cost():.4f}; {len(answers):,} answers")
    print(f"Memory grew {growth:.1f} MB. Showings of each good and bad item: {pairs.tolist()}")
    assert disparity(recommender) <= recommender.cost() < BOUND + 0.015
    assert recommender.exposure()["shown"].sum() == shown.total()
    assert recommender.ratings().set_index(["user", "item"])["rating"].to_dict() == answers
    assert recommender.exposure()["hits"].sum() == sum(rating >= 4 for rating in answers.values())
    # The answers take under 2 KB a visit. A visit that stayed open would take over ten times that.
    assert growth < 10 + 0.002 * 0.4 * VISITS
    assert pairs.min() > 0 and min(shown[item] for item in new_range) > 0
    assert np.greater(*pairs[: len(pairs) * 8 // 10].T).mean() > 0.9  # The range slows the later trials.
