import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import minari
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from fairrec_gym import InputError, evaluate, load_run, train, visible
from fairrec_gym.cli import app
from fairrec_gym.engine.observations import ObservationLayout
from fairrec_gym.experiments.bench import bench
from fairrec_gym.offline.collect import collect
from fairrec_gym.offline.data_sets import read_data_set
from fairrec_gym.offline.estimate import estimate, estimate_from
from fairrec_gym.offline.exploring import explore, replay
from fairrec_gym.offline.learners import ConservativeQLearning, Scorer
from tests.experiments.sweeps import ENV, FAIRREC, contents, in_this_process, write_market
from tests.offline import toy_agents

pytestmark = pytest.mark.filterwarnings("ignore:This world has only")

SLOT_MEANS = "tests.offline.toy_agents:SlotMeans"


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    home = tmp_path_factory.mktemp("logged")
    keywords = write_market(home) | {"candidates": 4}
    run = train("top-candidate", ENV, **keywords)
    return SimpleNamespace(
        keywords=keywords, run=run, data=home / "0", told=collect(run, home / "0", steps=245, epsilon=0.4)
    )


def fairrec(*words, keywords):
    line = [*map(str, words), "--env", ENV, *(f"--set={name}={value}" for name, value in keywords.items())]
    return CliRunner().invoke(app, line, catch_exceptions=False)


def test_minari_opens_it_and_the_environment_replays_it(logged):
    stored = minari.MinariDataset(logged.data / "data")
    assert (stored.total_steps, logged.told["steps"], logged.told["epsilon"]) == (240, 240, 0.4)
    env = stored.recover_environment()
    for episode, own in zip(stored, stored.storage.get_episode_metadata(range(40)), strict=True):
        first, info = env.reset(seed=own["seed"])  # It plays train users alone.
        steps = [env.step(action) for action in episode.actions]
        assert info["user"] == logged.run.scenario.visible.user_ids[episode.infos["user"][1]]
        np.testing.assert_array_equal([first, *(step[0] for step in steps)], episode.observations)
        assert [step[1] for step in steps] == episode.rewards.tolist()
        is_greedy = episode.actions == episode.observations[:-1, :4].argmax(1)
        assert episode.infos["probability"][1:] == pytest.approx(np.where(is_greedy, 0.7, 0.1))


def test_actions_are_as_frequent_as_their_probabilities_say(logged):
    run = train(toy_agents.ByScores, ENV, **logged.keywords)
    log = explore(run, np.arange(1000), 0.4, np.random.default_rng(0))
    greedy = log.by_episode(log.actions)
    for part, step, _, chosen in replay(run, log):
        greedy[part, step] = chosen
    is_greedy = log.actions == greedy.ravel()
    assert is_greedy.mean() == pytest.approx(0.7, abs=0.02)
    assert log.probabilities == pytest.approx(np.where(is_greedy, 0.7, 0.1))


def test_episodes_that_end_early_are_whole(logged, tmp_path):
    keywords, env = logged.keywords | {"patience": 1}, "FairRec-Custom-Engagement-v0"
    run = train("random-candidate", env, **keywords)
    collect(run, tmp_path / "log", steps=90)
    log = read_data_set(tmp_path / "log", run.scenario.visible)
    assert 90 - 6 < len(log) <= 90 and len(set(np.diff(log.ends))) > 1
    assert (log.next_observations[~log.done] == log.observations[1:][~log.done[:-1]]).all()
    found = estimate(run, tmp_path / "log", epsilon=0.3)
    assert found.estimates["importance sampling"] == pytest.approx(found.logged_return)
    assert found.effective_episodes == pytest.approx(found.episodes)


def test_the_estimates_come_near_the_true_return_of_another_policy(logged):
    keywords = logged.keywords | {"horizon": 3}
    logger, target = (train(agent, ENV, **keywords) for agent in ("random-candidate", "top-candidate"))
    log = explore(logger, np.arange(8000), 1.0, np.random.default_rng(0))
    found = estimate_from(target, log, epsilon=0.2)
    gain = abs(found.true_return - found.logged_return)
    errors = {name: abs(value - found.true_return) for name, value in found.estimates.items()}
    assert max(errors["doubly robust"], errors["weighted doubly robust"], errors["per-decision"]) < gain / 2


def test_an_agent_that_names_items_is_logged_and_learned_from(logged, tmp_path):
    run = train(toy_agents.LastAllowed, ENV, **logged.keywords)
    collect(run, tmp_path / "log", steps=600, epsilon=0.5)
    stored = minari.MinariDataset(tmp_path / "log/data")
    env = stored.recover_environment()
    for episode, own in zip(stored, stored.storage.get_episode_metadata(range(5)), strict=False):
        env.reset(seed=own["seed"])
        for action, chance in zip(episode.actions, episode.infos["probability"][1:], strict=True):
            allowed = np.flatnonzero(env.unwrapped.action_masks())
            assert action in allowed
            assert chance == pytest.approx(0.5 / len(allowed) + 0.5 * (action == allowed[-1]))
            env.step(action)
    log = read_data_set(tmp_path / "log", run.scenario.visible)
    assert (log.probabilities > 0.5).mean() == pytest.approx(0.5, abs=0.07)
    assert max(part.stop for part in log.columns.values()) == log.observations.shape[1]
    options = {"data": tmp_path / "log"}
    assert train(toy_agents.ItemMeans, ENV, options=options, **logged.keywords).training["steps_taken"] == 600
    with pytest.raises(InputError, match="collected with action='item'"):
        train(SLOT_MEANS, ENV, options=options, **logged.keywords)
    with pytest.raises(InputError, match="chooses among all items"):
        estimate(run, logged.data)


def test_the_estimates_of_an_agent_that_names_items_come_near_its_true_return(logged):
    run = train("quota", ENV, **logged.keywords | {"horizon": 3})
    found = estimate_from(run, explore(run, np.arange(4000), 0.5, np.random.default_rng(0)), epsilon=0.1)
    gain = found.true_return - found.logged_return
    assert max(abs(value - found.true_return) for value in found.estimates.values()) < gain / 2


def test_no_weighted_estimate_is_given_where_no_episode_follows_the_policy(logged):
    told = fairrec(
        "estimate", "tests.offline.toy_agents:ByScores", "--data", logged.data, keywords=logged.keywords
    )
    assert "fitted Q" in told.stdout and "too few" in told.stdout
    assert "doubly robust" not in told.stdout and "importance sampling" not in told.stdout


def test_an_offline_run_counts_its_data_and_opens_without_it(logged, tmp_path):
    data = shutil.copytree(logged.data, tmp_path / "data")
    run = train(
        SLOT_MEANS, ENV, steps=100, options={"data": str(data)}, out=tmp_path / "run", **logged.keywords
    )
    assert (run.training["steps_taken"], run.record["scalars"]["logged"]["value"]) == (96, [96])
    assert run.record["kept"] == len(run.record["curve"]) - 1 > 0
    shutil.rmtree(data)
    assert load_run(tmp_path / "run").evaluate().summary == run.evaluate().summary


def test_its_row_is_marked_and_is_not_mixed_with_those_of_other_data(
    logged, tmp_path, monkeypatch, no_report
):
    in_this_process(monkeypatch)
    folder = shutil.copytree(logged.data, tmp_path / "0")
    options = {"Mine": {"data": str(tmp_path / "{world_seed}")}}
    call = {"out": tmp_path / "out", "seeds": 1, "options": options, **logged.keywords}
    rows = bench(ENV, {"Mine": SLOT_MEANS}, **call).results.set_index("agent")
    assert rows["offline"].to_dict() == {"Mine": True, "quota": False}
    assert rows.loc["Mine", "steps_taken"] == 240
    assert "| Mine (offline) |" in (tmp_path / "out/leaderboard.md").read_text("utf-8")
    shutil.rmtree(folder)
    collect(logged.run, folder, steps=60)
    with pytest.raises(InputError, match="another offline data set"):
        bench(ENV, {"Mine": SLOT_MEANS}, **call)


def cut(path):
    path.write_bytes(path.read_bytes()[:-100])


def drop_an_episode(path):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"total_episodes": 39}))


@pytest.mark.parametrize(
    ("damage", "file", "changes", "message"),
    [
        (cut, "main_data.hdf5", {}, "cut short"),
        (cut, "metadata.json", {}, "is damaged"),
        (drop_an_episode, "metadata.json", {}, "cut short"),
        (lambda path: path.unlink(), "metadata.json", {}, "is not a data set"),
        (None, None, {"world_seed": 1}, "belongs to another world"),
        (None, None, {"horizon": 5}, "collected with horizon=6, not 5"),
        (None, None, {"candidates": 5}, "collected with candidates=4, not 5"),
        (None, None, {"reward": "relevance"}, "collected with reward='adaptive'"),
    ],
)
def test_a_data_set_that_is_cut_short_or_of_another_world_is_refused(
    logged, tmp_path, damage, file, changes, message
):
    data = shutil.copytree(logged.data, tmp_path / "data")
    if damage:
        damage(data / "data" / file)
    with pytest.raises(InputError, match=message):
        train(SLOT_MEANS, ENV, options={"data": data}, **logged.keywords | changes)


def test_an_offline_agent_may_not_play(logged, monkeypatch):
    monkeypatch.setattr(toy_agents.Plays, "keywords", logged.keywords, raising=False)
    with pytest.raises(InputError, match="stepped an environment"):
        train(toy_agents.Plays, ENV, options={"data": logged.data}, **logged.keywords)
    with pytest.raises(InputError, match="and not learn"):
        type("Learns", (toy_agents.SlotMeans,), {"learn": lambda *_: None})


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("a2fair", "needs an agent with action="),
        ("tests.offline.toy_agents:Peeks", "reads hidden data"),
        ("top-candidate --set users=test", "train users alone"),
        ("top-candidate --epsilon 2", "epsilon=2"),
        ("top-candidate --steps 3", "3 are too few"),
        ("top-candidate --seeds 2", "put {world_seed} in --out"),
    ],
)
def test_bad_requests_write_nothing(logged, tmp_path, words, message):
    with pytest.raises(InputError, match=message):
        fairrec("collect", *words.split(), "--out", tmp_path / "new", keywords=logged.keywords)
    assert list(tmp_path.iterdir()) == []


def test_a_data_set_is_never_overwritten(logged):
    with pytest.raises(InputError, match="exists"):
        collect(logged.run, logged.data)


def test_minari_lists_and_loads_one_in_its_own_folder(logged, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    collect(logged.run, tmp_path / "shop/top-v0", steps=12)
    assert list(minari.list_local_datasets()) == ["shop/top-v0"]
    assert minari.load_dataset("shop/top-v0").total_episodes == 2


def test_collecting_in_several_worlds_goes_on_after_an_interruption(logged, tmp_path):
    def call(*words):
        fairrec("collect", *words, "--out", tmp_path / "{world_seed}", keywords=logged.keywords)

    call("top-candidate", "--steps=20", "--seeds=1")
    first = contents(tmp_path)
    for words, message in (
        ("top-candidate --steps=24", "steps=18"),
        ("random-candidate --steps=20", "policy="),
    ):
        with pytest.raises(InputError, match=f"exists, and was collected with {message}"):
            call(*words.split(), "--seeds=2")
    call("top-candidate", "--steps=20", "--seeds=2")
    assert first.items() < contents(tmp_path).items()
    assert (
        len(read_data_set(tmp_path / "1", visible(ENV, world_seed=1, action="candidate", **logged.keywords)))
        == 18
    )


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on a file's size")
def test_a_write_that_fails_is_one_line_and_leaves_nothing(logged, tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6)); "
    keywords = [f"--set={name}={value}" for name, value in logged.keywords.items()]
    words = ["collect", "top-candidate", "--env", ENV, "--steps=3000", "--out", tmp_path / "log", *keywords]
    done = subprocess.run([*FAIRREC[:2], limit + FAIRREC[2], *words], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "File too large" in done.stderr.splitlines()[-1]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.extras
def test_cql_beats_its_data_and_its_untrained_self_and_bc_clones_it(tmp_path):
    env, data = "FairRec-Synthetic-Popularity-v0", tmp_path / "{world_seed}"
    runner, sizes = CliRunner(), ["--env", env, "--seeds", "1", "--steps", "6000"]
    runner.invoke(app, ["collect", "top-candidate", *sizes, "--out", str(data)], catch_exceptions=False)
    options = [
        f"--option={name}.{pair}" for name in ("bc", "cql") for pair in (f"data={data}", "gradient_steps=400")
    ]
    line = [
        "bench",
        "--agents",
        "bc,cql,top-candidate",
        *sizes,
        *options,
        "--workers=1",
        "--out",
        str(tmp_path / "out"),
    ]
    assert runner.invoke(app, line).exit_code == 0
    rows = pd.read_csv(tmp_path / "out/results.csv").set_index("agent")["return"]
    seen = visible(env, **ConservativeQLearning.env_settings)
    untrained = evaluate(ConservativeQLearning(seen, data=data), env).summary["return"]
    logged = read_data_set(data, seen).scored.mean() * 15
    assert rows["cql"] > max(logged, untrained, rows["top-candidate"]) + 0.3
    assert abs(rows["bc"] - rows["top-candidate"]) < abs(untrained - rows["top-candidate"]) / 3


def test_a_log_without_items_gives_estimates_and_is_not_mixed_with_one_that_has_them(logged):
    run = train("top-candidate", ENV, **logged.keywords | {"observe_items": False, "horizon": 3})
    log = explore(run, np.arange(4000), 1.0, np.random.default_rng(0))
    found = estimate_from(run, log, epsilon=0.1)
    gain = found.true_return - found.logged_return
    assert max(abs(value - found.true_return) for value in found.estimates.values()) < gain / 2
    blind = visible(ENV, **logged.keywords, **ConservativeQLearning.env_settings, observe_items=False)
    assert Scorer(ObservationLayout(blind), None)(log.observations[:7])[0].shape == (7, 4)
    with pytest.raises(InputError, match="observe_items=True, not False"):
        read_data_set(logged.data, blind)
