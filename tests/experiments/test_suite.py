import json
import re
import subprocess
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import scipy.stats

import fairrec_gym
from envs_registry import SUITE_DATA, SUITE_PRESETS
from fairrec_gym import InputError
from fairrec_gym.envs.config import Settings
from fairrec_gym.experiments import suite as module
from fairrec_gym.experiments.plan import Plan
from fairrec_gym.experiments.report.suite import Suite, interval
from fairrec_gym.records.digests import digest
from tests.examples.learning import enter, suite_score
from tests.experiments import toy_entrants
from tests.experiments.sweeps import FAIRREC, contents, in_this_process

ROOT = Path(__file__).parents[2]
TOYS = toy_entrants.__name__
REAL = [env for env in SUITE_PRESETS if "Synthetic" not in env]
ANCHORS = pd.read_csv(module.ANCHORS, dtype={"world": str})
TRIAL = {"data": "synthetic", "seeds": 1, "steps": 2000}


@pytest.fixture
def quick(monkeypatch):
    in_this_process(monkeypatch)
    monkeypatch.setattr(Suite, "plots", lambda _: {})


def made_up(agent, scores, seeds=range(6)):
    """Rows whose returns give these scores, before they are cut off at 0."""
    rows = ANCHORS[ANCHORS["env"].isin(REAL) & ANCHORS["seed"].isin(seeds)]
    earned = rows["random"] + scores * (rows["rule"] - rows["random"])
    effort = {"steps": module.STEPS, "steps_taken": module.STEPS, "cpu_seconds": 2.0, "curve": "[0.1, 0.2]"}
    return rows[["env", "seed"]].assign(agent=agent, **{"return": earned}, **effort)


def scored(*parts, envs=REAL, seeds=6, steps=module.STEPS, dev=False):
    plan = Plan(envs, module.entered("random", {}), seeds, steps, {}, dev=dev)
    return module.scored(pd.concat(parts), plan, {}, Path())


@pytest.fixture
def shipped(tmp_path, monkeypatch):
    made_up("ppo", 0.25).to_csv(tmp_path / "rows.csv", index=False)
    monkeypatch.setattr(module, "ROWS", tmp_path / "rows.csv")


def test_the_version_stands_for_these_tasks_anchors_and_score(shipped):
    """A failure means a new VERSION, and new published rows, unless it is a new keyword at its default."""
    tasks = [{name: value for name, value in Settings.of(env).keywords().items() if value} for env in REAL]
    done = scored(made_up("a", np.linspace(-0.5, 1.5, 48)))
    score = done.scores.loc["a", ["score", "iqm"]].astype(float).round(6).tolist()
    found = digest(tasks), digest(ANCHORS.to_dict("list")), score
    assert (module.VERSION, found) == (1, ("3510e3ffdd2d6a32", "9d2f87d292fbf36d", [0.566489, 0.5]))


def test_every_world_has_anchors_that_lie_apart():
    wanted = {(env, seed) for env in SUITE_PRESETS for seed in (*range(6), 100, 101, 102)}
    assert sorted(zip(ANCHORS["env"], ANCHORS["seed"], strict=True)) == sorted(wanted)
    assert (ANCHORS["rule"] - ANCHORS["random"]).min() > 0.2


@pytest.mark.slow
@pytest.mark.parametrize("family", SUITE_DATA)
def test_the_rule_scores_1_on_the_task_as_it_is_played_today(family, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from suite import AGENTS, RULES

    env = f"FairRecSuite/Synthetic-{family}-v0"
    anchor = ANCHORS.set_index(["env", "seed"]).loc[env, 0]
    setting, visible = json.loads(anchor["setting"]), fairrec_gym.visible(env)
    if family in RULES:
        rule = RULES[family][0](visible, **setting)
    else:
        rule = fairrec_gym.train(AGENTS[family], env, options=setting).agent
    earned = fairrec_gym.evaluate(rule, env).summary["return"]
    assert (earned - anchor["random"]) / (anchor["rule"] - anchor["random"]) == pytest.approx(1, abs=0.01)


def test_a_runs_score_is_its_share_of_the_span_and_at_least_0(shipped):
    done = scored(made_up("a", np.repeat([-3, 1, 0.5, 0.5, 1, 1, 2, 0], 6)))  # in the order of the ids
    by_env = done.results.groupby("env")["score"].mean()
    assert by_env.tolist() == pytest.approx([0, 1, 0.5, 0.5, 1, 1, 2, 0])
    row = done.scores.loc["a"]
    assert row[["score", "low", "high", "iqm"]].tolist() == pytest.approx([0.75, 0.75, 0.75, 0.75])
    assert row[list(SUITE_DATA)].tolist() == pytest.approx([0.25, 0.5, 0.75, 1.5])


def test_the_interval_agrees_with_scipy():
    table = np.random.default_rng(0).exponential(np.arange(1, 9)[:, None] / 10, (8, 6))
    ours = interval(pd.DataFrame(table).stack())
    theirs = scipy.stats.bootstrap(
        tuple(table),
        lambda *envs, axis: np.mean([env.mean(axis) for env in envs], 0),
        n_resamples=50_000,
        method="percentile",
        random_state=1,
    ).confidence_interval
    assert (ours["low"], ours["high"]) == pytest.approx(theirs, abs=0.02 * (theirs.high - theirs.low))
    assert np.isnan(interval(pd.DataFrame(table[:, :1]).stack())["low"])


def test_pairing_tells_apart_entrants_whose_own_intervals_overlap(shipped):
    luck = np.random.default_rng(0).uniform(0.3, 1, 48)
    done = scored(made_up("a", luck), made_up("b", luck + 0.01).iloc[::-1])
    assert done.scores.at["a", "high"] > done.scores.at["b", "low"]
    gap = done.differences.set_index(["agent", "other"]).loc["b", "a"]
    assert gap.tolist() == pytest.approx([0.01] * 3)


def test_published_entrants_stand_only_beside_runs_of_their_worlds_and_budget(shipped):
    done = scored(made_up("a", 0.5))
    assert done.scores["published"].to_dict() == {"a": False, "ppo": True}
    assert set(done.results["agent"]) == {"a"}
    assert "ppo†" in done.tables()[0].markdown()
    assert "not the suite's" not in done.title
    part = scored(made_up("a", 0.5), seeds=2)
    assert len(part.rows) == 2 * 16
    dev = scored(made_up("a", 0.5, [100, 101, 102]), seeds=3, dev=True)
    assert dev.scores.index.tolist() == scored(made_up("a", 0.5), steps=5000).scores.index.tolist() == ["a"]
    assert all("not the suite's" in other.title for other in (part, dev))
    assert scored(made_up("ppo", 0.5)).scores["score"].tolist() == pytest.approx([0.5])


@pytest.mark.slow
@pytest.mark.parametrize("family", SUITE_DATA)
def test_an_entrant_is_handed_no_item_no_world_and_no_name_of_a_task(family):
    toy_entrants.HANDED.clear()
    enter(f"{TOYS}:looks_around", family, 100_000).agent.policy()
    env = f"FairRecSuite/Synthetic-{family}-v0"
    text = repr(toy_entrants.HANDED)
    secrets = [family, "FairRecSuite", "ynthetic", fairrec_gym.visible(env).fingerprint, "fairrec_origin"]
    secrets += ["candidate_item", "candidate_mean", "candidate_popularity", "'item'", "'user'", "'group'"]
    assert [secret for secret in secrets if secret in text] == []
    assert "final_obs" in text
    assert "terminal_observation" in text
    ours = {kind.__name__ for kind in toy_entrants.KINDS if kind.__module__.startswith("fairrec_gym")}
    assert ours == {"BlindEnvs", "BlindVecEnv"}


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_environments_play_as_the_id_does(mode):
    def play(envs):
        seen, actions = [envs.reset(seed=3)[0]], np.random.default_rng(0).integers(20, size=(40, 4))
        for action in actions:
            *outcome, info = envs.step(action)
            assert outcome[0] in envs.observation_space
            seen += [*outcome, *(last for last in info.get("final_obs", ()) if last is not None)]
        return seen

    form = {"observation": "flat", "autoreset_mode": mode}
    toy_entrants.HANDED[:] = [lambda make_envs: play(make_envs(4, **form))]
    run = enter(f"{TOYS}:calls_back", "Engagement", 160)
    expected = play(gym.make_vec("FairRecSuite/Synthetic-Engagement-v0", 4, **form))
    np.testing.assert_equal(toy_entrants.HANDED[-1], expected)
    assert run.training["validation_steps"] == 0
    assert (run.training["steps_taken"] == 160) == (mode == "SameStep")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("entrant", "message"),
    [
        ("returns_nothing", "returned NoneType, which is no policy"),
        ("overspends", r"took [\d,]+ steps of a budget of 100\."),
        ("gives_scores", r"Expected \d+ whole number.* from 0 to 19, not float32 of shape \(\d+, 20\)"),
        ("gives_a_pair", "Expected .* whole number"),
        ("names_a_user", "options='user' is not known"),
    ],
)
def test_a_faulty_entrant_gets_a_clear_error(entrant, message):
    with pytest.raises(InputError, match=message):
        enter(f"{TOYS}:{entrant}", "Platform", 100).evaluate()


@pytest.mark.parametrize(
    ("entrants", "keywords", "message"),
    [
        ("pop", {}, "There is no entrant 'pop'. Choose from: generalist"),
        (lambda *_: None, {}, "Define it at the top level"),
        ({"ppo": "random"}, {}, "cannot label"),
        ([], {}, "Name at least one"),
        ("json:loads", {}, r"json:loads\(make_envs, steps, seed, \*\*options\) cannot be called"),
        ("pathlib:Path", {}, "no function, and no Stable-Baselines3 algorithm"),
        ("random", {"options": {"random": {"rate": 1}}}, "unexpected keyword argument 'rate'"),
        ("ppo", {"options": {"ppo": {"gama": 1}}}, "unexpected keyword argument 'gama'"),
        ("random", {"options": {"other": {}}}, "options for 'other'"),
        ("random", {"seeds": 4, "dev": True}, "from 1 to 3"),
        ("random", {"data": "ml-1m"}, "Choose from: real, synthetic"),
    ],
)
def test_a_bad_request_is_refused_before_anything_is_fitted(entrants, keywords, message, tmp_path):
    with pytest.raises(InputError, match=message):
        fairrec_gym.suite(entrants, out=tmp_path / "out", **keywords)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_other_data_is_refused(tmp_path, monkeypatch):
    ANCHORS.assign(world="other").to_csv(tmp_path / "anchors.csv", index=False)
    monkeypatch.setattr(module, "ANCHORS", tmp_path / "anchors.csv")
    with pytest.raises(InputError, match="is not the suite's"):
        fairrec_gym.suite("random", out=tmp_path / "out", **TRIAL)


@pytest.mark.slow
def test_a_failed_run_leaves_its_entrant_unscored_and_the_rest_resumes(quick, tmp_path):
    entrants = {"<b>uniform": "random", "picky": toy_entrants.needs_20_slots}
    done = fairrec_gym.suite(entrants, out=tmp_path, **TRIAL)
    assert done.scores.index.tolist() == ["<b>uniform"]
    assert done.scores["score"].item() < 0.05
    assert list(done.failures.values()) == ["RuntimeError: too many slots"] * 2
    assert done.results.groupby("agent").size().tolist() == [4, 2]
    assert "have no score: picky" in (tmp_path / "scores.md").read_text("utf-8")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "too many slots" in page
    assert "&lt;b&gt;uniform" in page

    before = {path: file for path, file in contents(tmp_path / "runs").items() if path.suffix == ".gz"}
    fairrec_gym.suite(entrants, out=tmp_path, **TRIAL)
    assert before.items() <= contents(tmp_path / "runs").items()
    for change in ({"steps": 3000}, {"dev": True}, {"options": {"picky": {"slots": 32}}}):
        with pytest.raises(InputError, match="was made with"):
            fairrec_gym.suite(entrants, out=tmp_path, **TRIAL | change)


@pytest.mark.slow
def test_the_manuals_entrant_learns_and_an_edit_to_it_is_noticed(tmp_path):
    page = (ROOT / "docs/suite.md").read_text("utf-8")
    code = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0]
    (tmp_path / "my_module.py").write_text(code)
    command = [*FAIRREC, "suite", "my_module:train", "--data", "synthetic", "--seeds", "1", "--workers", "1"]
    command += ["--steps", "20000", "--option", "my_module:train.ridge=2"]
    printed = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert "A synthetic trial" in printed
    out = tmp_path / "runs/suite"
    assert pd.read_csv(out / "scores.csv")["score"].item() > 0.15
    assert set(pd.read_csv(out / "results.csv")["steps_taken"]) == {20_000}
    assert pd.read_csv(out / "figures/training.csv").groupby("env")["reward"].count().tolist() == [50] * 4
    assert len(list(out.glob("figures/*.pdf"))) == 3

    (tmp_path / "my_module.py").write_text(code.replace("argmax", "argmin"))
    refused = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "another version of my_module" in refused.stderr
    assert "runs/*/my_module-train.seed*" in refused.stderr.replace("\n", "").replace("\\", "/")


@pytest.mark.slow
def test_an_sb3_class_learns_with_normalised_observations():
    options = {"num_envs": 32, "n_steps": 4, "gamma": 0.0, "normalize_observations": True, "anneal": True}
    options |= {"policy_kwargs": {"net_arch": []}, "normalize_advantage": True}

    def score(rate):
        return suite_score("stable_baselines3:A2C", "Platform", 20_000, learning_rate=rate, **options)

    assert score(0.008) > 0.25 > score(1e-12)
    with pytest.raises(InputError, match="PPO made no update"):
        enter("stable_baselines3:PPO", "Platform", 100, num_envs=32)
