import re
from functools import cache
from itertools import permutations

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from typer.testing import CliRunner

from fairrec_gym import evaluate, train
from fairrec_gym.agents import ranker
from fairrec_gym.baselines.rerank import within_dual_region
from fairrec_gym.cli import app
from fairrec_gym.errors import InputError
from fairrec_gym.experiments.bench import bench
from fairrec_gym.harness.agent import learns
from fairrec_gym.harness.registry import agent_class, agents_of, build_agent, online_agents
from fairrec_gym.offline.collect import collect
from fairrec_gym.testing import check_agent
from tests.logs import synthetic

SLATE, PLATFORM = synthetic("-Slate"), synthetic("-Platform")
REFUSED = ["generalist", "maskable-ppo", "candidate-dqn", "planner", "ceiling", "bc", "cql"]
RANKERS = ["fairco", "p-mmf", "frank-wolfe"]
# By their defaults these start near where they end, and so short a run gains less than its noise.
WITH_ROOM_TO_LEARN = {
    "a2fair": {"anchor": 0},
    "candidate-sac": {"learning_rate": 3e-3, "learning_starts": 500},
}


@cache
def summary(agent, env=SLATE):
    options = {"predictor": "visible"} if agent in ("price", *RANKERS) else {}
    return train(agent, env, options=options).evaluate().summary


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bandit", "linucb", "a2fair", "candidate-sac", "ranker-ppo", "item-ranker"])
def test_a_learner_learns_to_rank(name):
    options = WITH_ROOM_TO_LEARN.get(name, {})
    keywords = {"candidates": 60} if name == "candidate-sac" else {}
    run = check_agent(name, SLATE, 8000 if options else 6000, options=options, **keywords)
    result = run.evaluate()
    untrained = evaluate(build_agent(type(run.agent), run.scenario, 0, options), SLATE)
    assert result.summary["disallowed"] == 0
    assert result.users["reward"].mean() > untrained.users["reward"].mean() + 0.01


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in online_agents()
        if name not in REFUSED and not learns(agent_class(name).__new__(agent_class(name)))
    ],
)
def test_an_agent_without_training_fills_every_position(name):
    assert summary(name)["disallowed"] == 0


def test_quota_meets_the_targets_in_exposure_by_position():
    assert summary("quota")["worst_off"] > 0.995 and summary("mf")["worst_off"] < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["price", *RANKERS])
def test_a_tuned_ranker_buys_fairness_more_cheaply_than_quota(name):
    assert summary(name)["return"] > summary("quota")["return"]
    assert summary(name)["disparity"] < summary("mf")["disparity"] / 2


@pytest.mark.slow
def test_fairco_is_price_on_single_items_alone():
    assert summary("fairco", PLATFORM) == summary("price", PLATFORM)
    assert summary("fairco") != summary("price")


def test_mmr_varies_the_items_within_a_slate():
    run = train("quota", SLATE)
    agent = build_agent(agent_class("mmr"), run.scenario, 0, {"predictor": "visible"})
    units = run.scenario.world.similarity_vectors

    def likeness(variety):
        agent.hyperparameters["variety"] = variety
        items = evaluate(agent, SLATE).steps["item"].map(run.scenario.visible.ratings.items.row)
        vectors = units[items.to_numpy().reshape(-1, 10)]
        return (vectors[:, 1:] * vectors[:, :-1]).sum(2).mean()

    assert likeness(2.0) < likeness(0.0) - 0.1


@pytest.mark.parametrize("name", agents_of())
def test_only_those_with_a_reason_are_refused(name):
    assert bool(agent_class(name).no_slates) == (name in REFUSED)
    if name in REFUSED:
        with pytest.raises(InputError, match="cannot rank a slate: "):
            train(name, SLATE)


def test_a_sweep_refuses_them_before_anything_trains(tmp_path):
    with pytest.raises(InputError, match="cannot rank a slate"):
        bench(SLATE, ["mf", "candidate-dqn"], out=tmp_path)
    assert not list(tmp_path.glob("runs/*"))


@pytest.mark.slow
def test_the_report_and_recommend_show_a_page_with_its_positions(tmp_path, no_figures):
    done = bench(SLATE, ["mf"], seeds=1, out=tmp_path, workers=1)
    page = done.report.read_text("utf-8")
    assert all(f">{cell}<" in page for cell in ("Page", "Position", "not looked at", "nDCG", "Worst off"))
    arguments = ["recommend", "quota", "--env", SLATE, "--user", "489"]
    lines = [re.findall(r"[\w.]+", line) for line in CliRunner().invoke(app, arguments).stdout.splitlines()]
    places = [line[:2] for line in lines if line and line[0].isdigit() and line[1].isdigit()]
    assert places == [[str(page), str(position)] for page in (1, 2, 3) for position in range(1, 11)]


def test_no_logged_data_set_is_made_of_slates(tmp_path):
    with pytest.raises(InputError, match="one item a step"):
        collect(train("top-candidate", SLATE), tmp_path / "log")


def test_slates_are_drawn_with_the_chances_that_ppo_is_told():
    torch.manual_seed(0)
    logits = ranker.without_repeats(torch.tensor([[1.0, 0, -1, 0]]), torch.tensor([[5, 2, 0, 2]]), 6)
    slates = torch.tensor(list(permutations(range(3), 2)))
    chances = ranker.position_log_chances(logits.expand(6, -1), slates).sum(1).exp()
    drawn = ranker.draw_slates(logits.expand(20_000, -1), 2, False)
    assert chances.sum().item() == pytest.approx(1)
    assert chances.tolist() == pytest.approx(
        [(drawn == slate).all(1).float().mean().item() for slate in slates], abs=0.01
    )
    assert ranker.draw_slates(logits, 2, True).tolist() == [[0, 1]]


@pytest.mark.parametrize("radius", [0.1, 1.0, 10.0])
def test_the_dual_projection_is_the_nearest_feasible_point(radius):
    point = np.array([-0.9, 0.4, -0.2, -1.5])
    subsets = np.arange(16)[:, None] >> np.arange(4) & 1
    feasible = {"type": "ineq", "fun": lambda x: subsets @ x + radius}
    nearest = minimize(lambda x: ((x - point) ** 2).sum(), np.zeros(4), constraints=feasible, tol=1e-12).x
    assert within_dual_region(point[None], radius)[0] == pytest.approx(nearest, abs=1e-4)
