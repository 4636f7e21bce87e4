"""What `export` serves from, and the lists of `fairrec recommend`."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from typer.testing import CliRunner

from fairrec_gym import InputError, Recommender, export_run, train
from fairrec_gym.baselines.bandits import ItemBandit
from fairrec_gym.cli import app
from fairrec_gym.data.side_files import read_ids
from tests.logs import CUSTOM
from tests.serving.served import ITEMS, LOG, USERS, play

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:This world has only")]


def fairrec(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.mark.parametrize("agent", ["quota", "a2fair"])
def test_the_whole_log_is_served(exported, agent):
    assert len(Recommender(exported(agent)[1]).visible.ratings) == len(LOG)


@pytest.mark.parametrize("agent", ["price", "item-ranker"])
def test_a_rule_keeps_its_hyperparameters_and_nothing_that_the_simulator_said(exported, agent):
    served = []
    for simulator in ("bpmf", "bpmf-mean"):
        run, folder = exported(agent, simulator=simulator)
        state = load_file(folder / "agent/weights.safetensors")
        trained = run.agent.state()
        assert all(state[name] == trained[name] for name in run.agent.GRIDS)
        [name] = [name for name in state if name.endswith("items")]
        assert not np.allclose(state[name], trained[name])
        served.append(state[name])
    np.testing.assert_array_equal(*served)


def test_an_agent_that_cannot_be_refitted_is_measured_beside_quota(exported, tmp_path):
    output = fairrec("export", exported("bandit", rated="visible")[1].parent, "--out", tmp_path / "served")
    measured = re.findall(r"(\w+): precision (\S+) and disparity \S+ over (\d+) answers", output)
    assert [name for name, _, _ in measured] == ["bandit", "quota"]
    assert measured[0][2] == measured[1][2]
    # Both choose the better half of what is held out.
    assert all(float(precision) > (LOG["rating"] >= 4).mean() for _, precision, _ in measured)


@pytest.mark.parametrize("keywords", [{}, {"feedback": "implicit", "like_rate": 0.3, "exposure_skew": 1}])
def test_both_get_all_of_the_log_but_what_they_are_measured_on(tmp_path, monkeypatch, keywords):
    log = LOG[LOG["rating"] > 2][["user", "item"]] if keywords else LOG
    train("bandit", CUSTOM, steps=64, ratings=log, horizon=4, out=tmp_path / "run", **keywords)
    counts = []

    def measured(folder, held_out):
        visible = Recommender(folder).visible
        assert np.isin(held_out.user_rows, visible.splits["test"]).all()
        assert not np.isin(held_out.pairs, visible.ratings.pairs).any()
        counts.append(len(visible.ratings) + (held_out.liked.sum() if keywords else len(held_out)))

    monkeypatch.setattr("fairrec_gym.serving.export.measured", measured)
    export_run(tmp_path / "run", tmp_path / "served", ratings=log)
    assert counts == [len(log)] * 2


def test_the_agent_that_is_measured_has_learned_nothing_from_the_held_out_ratings(tmp_path, monkeypatch):
    """They are turned upside down. That reaches the exported agent through its simulator, and no further."""
    tested = []

    def measured(folder, held_out):
        tested.append((held_out, (folder / "agent/weights.safetensors").read_bytes()))

    def exported_weights(log, folder):
        train("bandit", CUSTOM, steps=640, ratings=log, horizon=4, out=folder)
        export_run(folder, folder / "served", ratings=log)
        return (folder / "served/agent/weights.safetensors").read_bytes()

    monkeypatch.setattr("fairrec_gym.serving.export.measured", measured)
    first = exported_weights(LOG, tmp_path / "first")
    held_out = tested[0][0]
    pairs = zip(held_out.users.ids[held_out.user_rows], held_out.items.ids[held_out.item_rows], strict=True)
    is_held_out = pd.MultiIndex.from_frame(LOG[["user", "item"]]).isin(list(pairs))
    second = exported_weights(
        LOG.assign(rating=LOG["rating"].mask(is_held_out, 6 - LOG["rating"])), tmp_path / "second"
    )
    assert first != second
    assert tested[0][1] == tested[2][1]


class LearnsOnce(ItemBandit):
    def __init__(self, visible, seed, logs):
        super().__init__(visible, seed)
        self.logs = logs

    def learn(self, training):
        Path(self.logs).mkdir()
        super().learn(training)


def test_an_agent_that_cannot_be_trained_again_is_still_exported(tmp_path, capsys):
    options = {"logs": str(tmp_path / "logs")}
    train(LearnsOnce, CUSTOM, steps=64, options=options, ratings=LOG, horizon=4, out=tmp_path / "run")
    export_run(tmp_path / "run", tmp_path / "served", ratings=LOG)
    assert "Training it again failed with FileExistsError" in capsys.readouterr().out
    assert Recommender(tmp_path / "served").recommend(USERS[0]) in ITEMS


def test_a_missed_bound_is_named(tmp_path):
    train("mf", CUSTOM, ratings=LOG, bound=0, out=tmp_path / "run")
    with pytest.warns(UserWarning, match="did not keep its bound"):
        export_run(tmp_path / "run", tmp_path / "served", rated="visible", ratings=LOG)


def test_a_killed_run_is_refused_unless_it_is_asked_for(tmp_path):
    train("quota", CUSTOM, ratings=LOG, out=tmp_path / "run")
    record = tmp_path / "run/run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"finished": False}))
    with pytest.raises(InputError, match="was stopped"):
        export_run(tmp_path / "run", tmp_path / "served", ratings=LOG)
    export_run(tmp_path / "run", tmp_path / "served", rated="visible", unfinished=True, ratings=LOG)
    assert Recommender(tmp_path / "served").recommend(USERS[0]) in ITEMS


def test_a_listed_item_that_nobody_rated_is_named(tmp_path):
    files = {"ratings": LOG, "groups": {item: f"s{n % 2}" for n, item in enumerate([*ITEMS, "unrated"])}}
    train("quota", CUSTOM, out=tmp_path / "run", **files)
    with pytest.warns(UserWarning, match="add_item.*'unrated'"):
        export_run(tmp_path / "run", tmp_path / "served", rated="visible", **files)


@pytest.mark.parametrize(("agent", "task"), [("quota", "-Platform"), ("quota", ""), ("mmr", "-Engagement")])
def test_lists_are_fair_across_their_users(exported, tmp_path, agent, task):
    run, folder = exported(agent, task, suppliers=4)
    users = [*USERS[:19], "007"]
    (tmp_path / "users.csv").write_text("\n".join(["name,user_id", *(f"A B,{user}" for user in users)]))
    with pytest.warns(UserWarning, match="count as new: '007'"):
        output = fairrec("recommend", folder, "--users", tmp_path / "users.csv", "--top", 5)
    lists = pd.read_csv(io.StringIO(output), dtype=str)
    assert lists["user"].tolist() == [user for user in users for _ in range(5)]
    assert lists["rank"].tolist() == list("12345") * 20
    assert not pd.concat([lists, LOG]).duplicated(["user", "item"]).any()
    shares = lists["item"].map(lambda item: ITEMS.index(item) % 4).value_counts(normalize=True)
    assert (shares - 0.25).clip(lower=0).sum() < run.evaluate().summary["disparity"] + 0.1


def test_lists_follow_a_ledger_and_replace_no_file(exported, tmp_path):
    folder = exported("quota")[1]
    recommender = Recommender(folder)
    recommender.add_ratings("zoe", {ITEMS[0]: 5})
    recommender.retire(ITEMS[3:])
    recommender.save_ledger(tmp_path / "ledger.json")
    (tmp_path / "users.txt").write_text("zoe\n")
    files = "--users", tmp_path / "users.txt", "--ledger", tmp_path / "ledger.json"
    fairrec("recommend", folder, *files, "--out", tmp_path / "lists.csv")
    assert sorted(pd.read_csv(tmp_path / "lists.csv", dtype=str)["item"]) == sorted(ITEMS[1:3])
    with pytest.raises(InputError, match="already there"):
        fairrec("recommend", folder, *files, "--out", tmp_path / "ledger.json")


def test_one_user_gets_a_list_from_a_served_folder_alone(exported):
    folder = exported("quota")[1]
    lists = pd.read_csv(io.StringIO(fairrec("recommend", folder, "--user", USERS[0], "--top", 3)), dtype=str)
    assert lists["item"].tolist() == Recommender(folder).lists(USERS[:1], 3)["item"].tolist()
    with pytest.raises(InputError, match="for a served folder"):
        fairrec("recommend", folder.parent, "--user", USERS[0], "--top", 3)
    with pytest.raises(InputError, match="whole table"):
        Recommender(folder).lists(LOG[["user"]])


@pytest.mark.parametrize("top", ["", "user\n", "To be mailed\nUser ID\n"])
def test_no_line_of_a_list_of_users_is_lost(tmp_path, top):
    users = ["ann", "bob" if " " in top else "bob lee", "12"]
    (tmp_path / "users.txt").write_text(top + "\n".join(users))
    assert read_ids(tmp_path / "users.txt", "users", "user")["user"].tolist() == users


@pytest.mark.parametrize(
    ("agent", "keywords"),
    [
        ("price", {"feedback": "implicit", "like_rate": 0.3, "exposure_skew": 1}),
        ("top-candidate", {"encoder": "als"}),
    ],
)
def test_other_logs_and_encoders_are_refitted_and_take_new_users(tmp_path, agent, keywords):
    log = LOG[LOG["rating"] > 2][["user", "item"]] if "feedback" in keywords else LOG
    train(agent, CUSTOM, steps=64, ratings=log, horizon=4, out=tmp_path / "run", **keywords)
    export_run(tmp_path / "run", tmp_path / "served", ratings=log)
    recommender = Recommender(tmp_path / "served", open_visits=1)
    liked = recommender.visible.ratings.scale.high
    lists = []
    for twin, user in zip("abcd", USERS[:2] * 2, strict=True):
        recommender.new_episode()
        recommender.add_ratings(twin, dict.fromkeys(log["item"][log["user"] == user], liked))
        recommender.set_eligible(twin, set(ITEMS) - set(LOG["item"][LOG["user"].isin(USERS[:2])]))
        lists.append(play(recommender, twin, 3, rating=1))
    assert lists[0] != lists[1]
    assert lists[:2] == lists[2:]


def test_purchases_are_exported_with_a_word_on_like_rate_and_give_back_no_misses(tmp_path, capsys):
    log = LOG[LOG["rating"] > 2][["user", "item"]]
    keywords = {"feedback": "implicit", "like_rate": 0.3, "exposure_skew": 1}
    train("quota", CUSTOM, ratings=log, horizon=4, out=tmp_path / "run", **keywords)
    export_run(tmp_path / "run", tmp_path / "served", ratings=log)
    recommender = Recommender(tmp_path / "served")
    [_], [bought] = (play(recommender, USERS[0], 1, rating) for rating in (0, 1))
    assert recommender.ratings()["item"].tolist() == [bought]
    assert "follows from the assumed like_rate=0.3" in capsys.readouterr().out


def test_a_returned_item_is_not_offered_again(tmp_path):
    log = LOG[LOG["rating"] > 2][["user", "item"]].assign(quantity=1)
    user, bought = USERS[0], log["item"][log["user"] == USERS[0]].tolist()
    unordered = min(set(log["item"]) - set(bought))
    rows = [(user, bought[0], -1), (user, unordered, 0), ("zoe", bought[1], 2), ("zoe", bought[1], -2)]
    pd.concat([log, pd.DataFrame(rows, columns=log.columns)]).to_csv(tmp_path / "log.csv", index=False)
    keywords = {"feedback": "implicit", "like_rate": 0.3, "exposure_skew": 1}
    train("quota", CUSTOM, ratings=tmp_path / "log.csv", horizon=4, out=tmp_path / "run", **keywords)
    export_run(tmp_path / "run", tmp_path / "served")
    recommender = Recommender(tmp_path / "served")

    def never_offered(user):
        return set(log["item"]) - set(recommender.lists([user], top=len(ITEMS))["item"])

    assert never_offered(user) == set(bought)
    with pytest.warns(UserWarning, match="count as new"):
        assert never_offered("zoe") == {bought[1]}
        recommender.forget("zoe")
        assert never_offered("zoe") == set()
