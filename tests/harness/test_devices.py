import pytest
import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from fairrec_gym import load_run, make_sb3_vec, train
from fairrec_gym.agents import A2Fair
from fairrec_gym.agents.ddpg import CudaGraph
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.experiments.bench import bench
from fairrec_gym.harness.registry import agent_class, build_agent, wanted_keywords
from fairrec_gym.harness.sb3.agent import suits_gpu
from tests.logs import SYNTHETIC, synthetic

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
WIDE = {"policy_kwargs": {"net_arch": [512, 512]}, "batch_size": 480}


class Binned(BaseFeaturesExtractor):
    """A GPU adds up the gradient of `index_select` in no fixed order, unless it is asked to."""

    def __init__(self, space):
        super().__init__(space, space.shape[0])
        self.table = torch.nn.Parameter(torch.linspace(-1, 1, 8))

    def forward(self, seen):
        return self.table.index_select(0, (4 * seen + 4).clamp(0, 7).long().flatten()).view_as(seen)


@pytest.mark.parametrize(
    ("name", "options", "suits"),
    [
        ("ranker-ppo", {}, False),
        ("candidate-ppo", {}, False),
        ("maskable-ppo", WIDE, True),
        ("a2fair", {}, True),
        ("a2fair", {"num_envs": 1}, False),
    ],
)
def test_the_work_in_a_batch_decides_whether_a_gpu_pays(name, options, suits, monkeypatch):
    cls = agent_class(name)
    model = build_agent(cls, Scenario.of(SYNTHETIC, **wanted_keywords(cls, {})), 0, options, "cpu").model
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert suits_gpu(model) == suits


@pytest.mark.slow
def test_runs_and_rows_record_the_device_that_auto_chose(tmp_path, no_report):
    train("ranker-ppo", SYNTHETIC, steps=2048, out=tmp_path / "run")
    assert load_run(tmp_path / "run").record["device"] == "cpu"
    done = bench(SYNTHETIC, ["mf"], seeds=1, out=tmp_path / "sweep", workers=1)
    assert set(done.results["device"]) == {"cpu"}


@needs_gpu
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "task", "options", "device"),
    [
        ("maskable-ppo", "", WIDE, "auto"),
        ("a2fair", "", {}, "auto"),
        ("drr", "", {}, "auto"),
        ("sac", "", WIDE, "auto"),
        ("ppo", "", {"policy_kwargs": WIDE["policy_kwargs"] | {"features_extractor_class": Binned}}, "auto"),
        ("ranker-ppo", "", {}, "cuda"),
        ("ranker-ppo", "-Slate", {}, "cuda"),
    ],
)
def test_a_seed_repeats_on_a_gpu(name, task, options, device):
    first, second = (train(name, synthetic(task), steps=4200, options=options, device=device) for _ in "12")
    assert first.record["device"] == first.agent.model.device.type == "cuda"
    assert first.record["scalars"] == second.record["scalars"]
    torch.testing.assert_close(first.agent.state(), second.agent.state(), rtol=0, atol=0)
    assert not torch.are_deterministic_algorithms_enabled()


@needs_gpu
@pytest.mark.slow
def test_a_replayed_update_is_the_plain_one(tmp_path, monkeypatch):
    def learned():
        model = A2Fair(make_sb3_vec(SYNTHETIC, 64), seed=0, learning_starts=128).learn(640)
        model.save(tmp_path / "model")
        model.set_parameters(tmp_path / "model")
        return model.learn(640).policy.state_dict()

    replayed = learned()
    run = CudaGraph.run
    monkeypatch.setattr(CudaGraph, "run", lambda *arguments: run(*arguments[:-1], fixed=object()))
    torch.testing.assert_close(replayed, learned())
