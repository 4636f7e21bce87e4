from functools import cache

import pytest

from fairrec_gym import export_run, train
from fairrec_gym.harness.registry import agent_class, online_agents
from fairrec_gym.serving import fold_in
from tests.serving.served import HORIZON, ITEMS, LOG


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """`exported(agent, task)`: the run, and the folder that it is exported to."""
    files = tmp_path_factory.mktemp("log")
    LOG.to_csv(files / "log.csv", index=False)

    @cache
    def export(agent, task="-Platform", rated="log", suppliers=None, steps=16, predictor=None, **keywords):
        folder = tmp_path_factory.mktemp("run")
        options = {}
        if agent in online_agents() and (algorithm := getattr(agent_class(agent), "algorithm", None)):
            is_ppo = "PPO" in algorithm.__name__
            options = {"num_envs": 4, "batch_size": 16} | (
                {"n_steps": 4} if is_ppo else {"learning_starts": 8, "gradient_steps": 1}
            )
        if predictor:
            options["predictor"] = predictor
        if "strength" in keywords:
            options["strength"] = keywords.pop("strength")
        defaults = {"ratings": files / "log.csv", "horizon": HORIZON}
        if task == "-Platform":
            defaults["visits"] = 5
        groups = {"groups": {item: f"s{n % suppliers}" for n, item in enumerate(ITEMS)}} if suppliers else {}
        # By default, one update. The first that candidate-ppo makes is at its last learning rate, of 0.
        steps = {"linucb": 256, "candidate-ppo": 32, "generalist": 64}.get(agent, steps)
        env_id = f"FairRec-Custom{task}-v0"
        run = train(agent, env_id, steps=steps, options=options, out=folder, **defaults | groups | keywords)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(fold_in, "_STRENGTHS", [1.0])  # test_fold_in.py tries them all
            export_run(folder, folder / "served", rated=rated, compare=False, **groups)
        return run, folder / "served"

    return export
