"""The table of agents."""

from dataclasses import replace
from typing import ClassVar

import pytest

from fairrec_gym import Agent, load_run, train
from fairrec_gym.engine.task import Task
from fairrec_gym.errors import InputError
from fairrec_gym.experiments.bench import bench
from fairrec_gym.experiments.entrants import with_ours
from fairrec_gym.experiments.plan import Plan
from fairrec_gym.harness import registry
from fairrec_gym.harness.registry import AGENTS, AgentRow, agent_class, agents_of, main_agents
from fairrec_gym.harness.rule import TunedAgent
from fairrec_gym.tasks.launch import Launch
from fairrec_gym.tasks.platform import Platform
from tests.logs import SYNTHETIC


class LeastPopular(Agent):
    def policy(self):
        counts = self.visible.ratings.item_counts
        return lambda _, context: context.best(-counts)


ROW = AgentRow("least-popular", f"{__name__}:LeastPopular", "Shows the rarest items.")


@pytest.mark.slow
def test_an_agent_is_its_class_and_one_row(monkeypatch, tmp_path, no_figures):
    monkeypatch.setattr(registry, "AGENTS", [agents_of()["quota"], ROW])
    jobs = Plan.jobs  # A worker would import the table without this row.
    monkeypatch.setattr(Plan, "jobs", lambda plan: [replace(job, runs_here=True) for job in jobs(plan)])
    run = train("least-popular", SYNTHETIC)
    assert type(run.agent) is LeastPopular
    results = bench(SYNTHETIC, "all", seeds=1, out=tmp_path, workers=1).results.set_index("agent")
    assert set(results.index) == {"quota", "least-popular"}
    assert results.loc["least-popular", "return"] == pytest.approx(run.evaluate().summary["return"])
    assert with_ours(None) == ["quota"]


def test_a_name_has_one_row_on_each_task():
    places = [(row.name, task) for row in AGENTS for task in row.tasks]
    assert len(places) == len(set(places))


def test_a_task_plays_the_agents_of_its_nearest_base_unless_it_brings_its_own(monkeypatch):
    class Longer(Launch):
        pass

    class Mine(Task):
        own_agents: ClassVar = {"fairco": ROW.target}

    monkeypatch.setattr(registry, "AGENTS", [*AGENTS, ROW._replace(tasks=(Task, Launch))])
    assert agent_class("least-popular", Longer) is agent_class("least-popular", Platform) is LeastPopular
    assert agent_class("fairco", Longer) is agent_class("fairco", Launch) is not agent_class("fairco")
    assert main_agents(Mine) == ["fairco"] and agent_class("fairco", Mine) is LeastPopular
    for name, task in (("quota", Longer), ("launcher", Platform), ("quota", Mine)):
        with pytest.raises(InputError, match="is for another task"):
            agent_class(name, task)


class Leaning(TunedAgent):
    """Has no model, and sees only the observation."""

    env_settings: ClassVar = {"action": "candidate", "reward": "relevance"}
    GRIDS: ClassVar = {"sign": [-1.0, 1.0]}
    START: ClassVar = {"sign": -1.0}

    def _policy_with(self, hyperparameters, memory=None):
        return lambda seen, _: (hyperparameters["sign"] * seen["candidate_relevance"]).argmax(1)


@pytest.mark.slow
def test_an_agent_of_hyperparameters_alone_is_tuned_and_saved(tmp_path):
    assert train(Leaning, SYNTHETIC, out=tmp_path).agent.hyperparameters == {"sign": 1.0}
    assert load_run(tmp_path).agent.hyperparameters == {"sign": 1.0}
