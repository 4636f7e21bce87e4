import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PLACES = {
    "fairrec_gym": "fairrec_gym",
    "agents": "fairrec_gym/agents",
    "baselines": "fairrec_gym/baselines",
    "benchmarks/results": "fairrec_gym/published",
}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder of an installed wheel, which must hold every file."""
    source, installed = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("installed")
    for name in PLACES:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md", "envs_registry.py"):
        shutil.copy(ROOT / name, source)
    expected = {
        f"{place}/{path.relative_to(source / name).as_posix()}"
        for name, place in PLACES.items()
        for path in (source / name).rglob("*.*")
    }
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, capture_output=True
    )
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == expected | {
            "envs_registry.py"
        }
        wheel.extractall(installed)
    return installed


def python(installed, folder, *arguments):
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(installed), os.environ["PYTHONPATH"]])}
    return subprocess.run([sys.executable, *arguments], cwd=folder, env=env, capture_output=True, text=True)


WITH_OWN_PARTS = """
import gymnasium as gym, fairrec_gym, fairrec_gym.agents
from fairrec_gym.experiments.bench import bench
from fairrec_gym.experiments.published import Published

assert "has published rows for" in Published().on_offer("FairRec-ML1M-v0")
print(fairrec_gym.agents.__file__)
env_id = "my_task:FairRec-Synthetic-Churn-v0"
parts = dict(reward="my_reward:fair_hits", simulator="my_simulator:Neighbours", starved_after=9, visits=4)
for env in (gym.make(env_id, **parts), gym.make_vec(env_id, 2, **parts)):
    env.reset()
    assert env.step(env.action_space.sample())[0]["hunger"].max() > 0
fairrec_gym.train("price", env_id, steps=640, out="run", **parts)
print(fairrec_gym.load_run("run").evaluate().summary["return"])
assert not bench(env_id, "price", seeds=1, steps=640, workers=2, out="sweep", **parts).failures
"""


def test_the_three_example_parts_go_from_gym_make_to_the_report_beside_somebody_elses_agents(
    installed, tmp_path
):
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents" / "__init__.py").write_text("raise SystemExit('the wrong agents folder')")
    for name in ("my_reward", "my_simulator", "my_task"):
        shutil.copy(ROOT / "examples" / f"{name}.py", tmp_path)
    done = python(installed, tmp_path, "-c", WITH_OWN_PARTS)
    assert done.returncode == 0, done.stderr
    place, trained = done.stdout.split()
    assert place.startswith(str(installed))
    assert pd.read_csv(tmp_path / "sweep/results.csv")["return"][0] == pytest.approx(float(trained))
    page = (tmp_path / "sweep/report.html").read_text("utf-8")
    assert "--env my_task:FairRec-Synthetic-Churn-v0" in page and "Module my_simulator" in page

    # Each process starts afresh, so only the disk could serve stale compiled code or a stale world.
    for name, old, new in (
        ("my_task", "+ 1 /", "+ 0.25 /"),
        ("my_simulator", '"means": means,', '"means": means - 9,'),
    ):
        path = tmp_path / f"{name}.py"
        path.write_text(path.read_text().replace(old, new))
    assert python(installed, tmp_path, "-c", AFTER_THE_EDITS).stdout.split() == ["0.25", "1.0"]


AFTER_THE_EDITS = """
import gymnasium as gym
env = gym.make("my_task:FairRec-Synthetic-Churn-v0", simulator="my_simulator:Neighbours", starved_after=4)
env.reset(seed=0)
steps = [env.step(env.action_space.sample()) for _ in range(12)]
print(4 * steps[0][0]["hunger"].max(), max(step[4]["rating"] for step in steps if not step[4]["logged"]))
"""
