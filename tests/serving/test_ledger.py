"""The ledger's file loses nothing."""

import hashlib
import hmac
import json
import stat
import sys
import warnings
from threading import Thread

import pandas as pd
import pytest

from fairrec_gym import InputError, Recommender
from fairrec_gym.records import storage
from tests.logs import small_log
from tests.serving.served import HORIZON, ITEMS, LOG, USERS, play

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:This world has only")]


@pytest.fixture
def folder(exported):
    return exported("quota", suppliers=3)[1]


@pytest.fixture
def saved(folder, tmp_path):
    """The path of a ledger with a known user and a new one, who has a list."""
    recommender = Recommender(folder)
    recommender.add_ratings("zoe", {ITEMS[0]: 5})
    recommender.set_eligible("zoe", ITEMS[:20])
    for user in (USERS[0], "zoe"):
        play(recommender, user, 3)
    recommender.save_ledger(tmp_path / "ledger.json")
    return tmp_path / "ledger.json"


def test_a_saved_ledger_goes_on_as_if_it_had_never_stopped(folder, tmp_path):
    users = ["new", *USERS[:2]]
    first = Recommender(folder)
    first.add_ratings("new", {ITEMS[0]: 5})
    first.set_eligible("new", ITEMS[:20])
    for user in users:
        play(first, user, HORIZON)
    first.save_ledger(tmp_path / "ledger.json")
    second = Recommender(folder, tmp_path / "ledger.json")
    assert [play(second, user, HORIZON) for user in users] == [play(first, user, HORIZON) for user in users]
    pd.testing.assert_frame_equal(first.exposure(), second.exposure())


def test_a_ledger_that_was_not_read_is_not_replaced(folder, saved):
    before = saved.read_bytes()
    with pytest.raises(InputError, match="has not read"):
        Recommender(folder).save_ledger(saved)
    assert saved.read_bytes() == before


def test_of_two_writers_the_second_is_refused_and_can_save_elsewhere(folder, saved):
    first = Recommender(folder, saved)
    second = Recommender(folder, saved)
    for _ in range(2):
        play(first, USERS[1], 1)
        first.save_ledger(saved)
    play(second, USERS[2], 1)
    with pytest.raises(InputError, match="has not read"):
        second.save_ledger(saved)
    second.save_ledger(saved.with_name("other.json"))
    assert set(Recommender(folder, saved).ratings()["user"]) == {"zoe", *USERS[:2]}
    assert USERS[2] in set(Recommender(folder, saved.with_name("other.json")).ratings()["user"])


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
def test_a_save_keeps_the_mode_and_goes_through_a_link(folder, saved):
    saved.chmod(0o600)
    link = saved.with_name("link.json")
    link.symlink_to(saved)
    recommender = Recommender(folder, link)
    play(recommender, USERS[1], 1)
    recommender.save_ledger(link)
    assert link.is_symlink()
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert Recommender(folder, saved).exposure()["shown"].sum() == 7


@pytest.mark.parametrize("suppliers", [2, 4])
def test_a_ledger_carries_over_to_other_suppliers_and_back(exported, folder, saved, suppliers):
    before = Recommender(folder, saved)
    later = Recommender(exported("quota", suppliers=suppliers)[1], saved)
    shown = later.exposure().set_index("group")["shown"]
    assert shown[shown > 0].to_dict() == {"s0": 2, "s1": 2, "s2": 2}
    assert later.recommend("zoe") in ITEMS[1:20]
    later.save_ledger(saved)
    back = Recommender(folder, saved)
    pd.testing.assert_frame_equal(back.ratings(), before.ratings())
    assert back.exposure()["shown"].sum() == 7


@pytest.mark.parametrize("older", [{}, {"format": 1, "begun": 2}])
def test_a_run_on_another_scale_refuses_it(exported, saved, tmp_path, older):
    LOG.assign(rating=2 * LOG["rating"]).to_csv(tmp_path / "doubled.csv", index=False)
    doubled = exported("quota", suppliers=3, ratings=tmp_path / "doubled.csv", rating_scale=(2, 10), liked=8)[
        1
    ]
    stored = json.loads(saved.read_text()) | older
    if older:
        stored |= {name: stored[name][:2] for name in ("total", "episode")}
    saved.write_text(json.dumps(stored))
    with pytest.raises(InputError, match="another scale"):
        Recommender(doubled, saved)


@pytest.mark.parametrize(
    "change",
    [
        {"total": [[None, 1, 1], [0, 0, 0], [0, 0, 0]]},
        {"total": [[-1, 1, 1], [0, 0, 0], [0, 0, 0]]},
        {"episode": [1]},
        {"ratings": {"zoe": {"1": None}}},
        {"eligible": {"zoe": "12"}},
        {"visits": 0},
    ],
)
def test_a_damaged_ledger_is_refused(folder, saved, change):
    saved.write_text(json.dumps(json.loads(saved.read_text()) | change))
    with pytest.raises(InputError, match="damaged"):
        Recommender(folder, saved)


def test_an_answer_that_comes_after_a_restart_is_taken(folder, tmp_path):
    first = Recommender(folder)
    item = first.recommend(USERS[0])
    first.save_ledger(tmp_path / "ledger.json")
    second = Recommender(folder, tmp_path / "ledger.json")
    second.answer(USERS[0], item, 5)
    assert second.ratings().to_numpy().tolist() == [[USERS[0], item, 5]]
    assert second.exposure()[["shown", "hits"]].sum().tolist() == [1, 1]


def test_a_forgotten_user_is_in_no_file_and_comes_back_as_a_stranger(folder, saved):
    known = USERS[0]
    recommender = Recommender(folder, saved)
    for user in ("zoe", known):
        recommender.recommend(user)
        recommender.forget(user)
    recommender.save_ledger(saved)
    assert "zoe" not in saved.read_text()
    recommender = Recommender(folder, saved)
    assert recommender.ratings().empty
    assert recommender.exposure()["shown"].sum() == 8
    with pytest.raises(InputError, match="no user"):
        recommender.recommend(known)
    lists = []
    for user in (known, "stranger"):
        recommender.new_episode()
        recommender.add_ratings(user, {})
        lists.append(play(recommender, user, 1000))
    assert lists[0] == lists[1]
    assert len(lists[0]) == len(ITEMS)


def forgetting(served, user, path):
    recommender = Recommender(served)
    recommender.add_ratings(user, {})
    recommender.forget(user)
    recommender.save_ledger(path)
    return json.loads(path.read_text())


def test_a_guess_at_a_forgotten_id_cannot_be_tested_with_the_ledger_alone(folder, tmp_path):
    assert not forgetting(folder, "zoe", tmp_path / "new.json")["forgotten"]
    one, other = (forgetting(folder, USERS[0], tmp_path / name) for name in "ab")
    [mark], guess = one["forgotten"], USERS[0].encode()
    assert mark not in (hashlib.sha256(guess).hexdigest(), *other["forgotten"])
    keys = [int(text, 16).to_bytes(24) for pair in one["keys"].items() for text in pair]
    assert mark not in [hmac.digest(key, guess, "sha256").hex() for key in keys]


def test_a_forgotten_user_stays_forgotten_as_the_log_changes_around_them(exported, folder, tmp_path):
    """The last log shares no passage with the first, so the key is handed on through the middle one."""
    user, path = USERS[0], tmp_path / "ledger.json"
    forgetting(folder, user, path)
    newcomers = small_log(seed=1).assign(user=lambda rows: rows["user"] + "new")
    answers = pd.DataFrame({"user": USERS[:40], "item": "teapot", "rating": 5})
    logs = pd.concat([LOG[1:], answers, newcomers]), pd.concat([LOG[LOG["user"] == user][2:], newcomers])
    later = []
    for number, log in enumerate(logs, 1):
        log.to_csv(tmp_path / f"{number}.csv", index=False)
        later.append(exported("quota", ratings=tmp_path / f"{number}.csv", world_seed=number)[1])
    with pytest.warns(UserWarning, match="forgotten users of an unrelated log"):
        Recommender(later[1], path)
    for served in (*later, folder):
        with warnings.catch_warnings(action="error"):
            recommender = Recommender(served, path)
        assert user in recommender.visible.user_ids
        with pytest.raises(InputError, match="no user"):
            recommender.recommend(user)
        assert recommender.recommend(max(recommender.visible.user_ids))
        recommender.save_ledger(path)


def test_a_save_removes_what_a_killed_one_left(folder, saved):
    for leftover, name in ((".writing-a", saved.name), (".writing-b", "other.json")):
        (saved.parent / leftover).mkdir()
        (saved.parent / leftover / name).write_bytes(saved.read_bytes())
    recommender = Recommender(folder, saved)
    recommender.forget("zoe")
    recommender.save_ledger(saved)
    assert [path.name for path in saved.parent.rglob("*.json") if "zoe" in path.read_text()] == ["other.json"]


def test_users_are_served_while_a_save_writes_the_ledger_as_it_was(folder, saved, monkeypatch):
    recommender, write, served = Recommender(folder, saved), storage.Store.write, []
    before = recommender.ratings()

    def write_after_a_visit(*arguments):
        thread = Thread(target=lambda: served.extend(play(recommender, "zoe", 2)))
        thread.start()
        thread.join(20)
        assert len(served) == 2
        write(*arguments)

    monkeypatch.setattr(storage.Store, "write", write_after_a_visit)
    recommender.save_ledger(saved)
    again = Recommender(folder, saved)
    assert again.ratings().equals(before)
    assert again.exposure()["shown"].sum() == 6
