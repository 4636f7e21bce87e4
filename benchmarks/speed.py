"""Times the environments and A2Fair beside their references, and prints the ratios.

python benchmarks/speed.py            on ML-1M, and Floors on its data; with the `speed` extra, beside SARDINE
python benchmarks/speed.py --scale    also on a generated log ten times that size
python benchmarks/speed.py --train    also whole training runs, which take a minute
python benchmarks/speed.py --train --against PYTHON    each beside the release that PYTHON has installed
python benchmarks/speed.py --gpu      also whole runs on a GPU, beside one core
"""

import argparse
import importlib.util
import os
import resource
import subprocess
import sys
import time
from typing import Any

import gymnasium as gym
import scale
from stable_baselines3 import DDPG
from threadpoolctl import threadpool_limits
from timing import Work, compare, product, stepping, stepping_rows

import fairrec_gym
from fairrec_gym.agents import A2Fair
from fairrec_gym.baselines.rerank import Quota
from fairrec_gym.experiments.workers import ONE_THREAD

ENV = "FairRec-ML1M-v0"
TASKS = ("Popularity-v1", "Platform-v0", "Engagement-v0")


def environments() -> None:
    items = fairrec_gym.visible(ENV).item_vectors
    single, batched = stepping(gym.make(ENV)), stepping_rows(gym.make_vec(ENV, 256))
    compare("`gym.make`, vector action", single, "Product and argmax", product(items, 1, 3000))
    if importlib.util.find_spec("sardine"):
        importlib.import_module("sardine")
        sardine = stepping(gym.make("sardine/SingleItem-Static-v0"), 600)
        compare("The same", single, "SARDINE", sardine)
        compare("`gym.make`, 20 candidates", stepping(gym.make(ENV, action="candidate")), "SARDINE", sardine)
    compare(
        "`gym.make`, item action",
        stepping(gym.make(ENV, action="item")),
        "CartPole-v1",
        stepping(gym.make("CartPole-v1")),
    )
    compare("`make_vec` of 256", batched, "Batched product and argmax", product(items, 256, 48))
    compare("SB3 `VecEnv` of 256", stepping_rows(fairrec_gym.make_sb3_vec(ENV, 256)), "`make_vec`", batched)
    ids = {task.split("-")[0]: f"FairRec-ML1M-{task}" for task in TASKS}
    for task, env_id in ids.items():
        envs = gym.make_vec(env_id, 256, autoreset_mode="SameStep")
        compare(f"`make_vec`, {task}, same-step resets", stepping_rows(envs), "`make_vec`", batched)
    for task, env_id in {"": ENV, **ids}.items():
        by_candidate, by_item = (
            stepping_rows(gym.make_vec(env_id, 256, action=form), 160) for form in ("candidate", "item")
        )
        compare(f"`make_vec`, 20 candidates, {task or 'plain'}", by_candidate, "Item action", by_item)
        if not task:
            compare("The same", by_candidate, "Vector action", batched)


def slates() -> None:
    for form, steps in (("vector", 60), ("scores", 300)):
        ten, one = (
            stepping_rows(gym.make_vec(f"FairRec-ML1M-{task}-v0", 256, action=form), steps)
            for task in ("Slate", "Platform")
        )
        compare(f"`make_vec`, slates of 10, by {form}", ten, "Single items, Platform", one)


def training(agent: str, python: str = sys.executable, device: str = "cpu") -> tuple[float, float]:
    """The CPU and wall seconds of a whole run with its validation, in a process that has made a short one."""
    code = f"""
import time, fairrec_gym
fairrec_gym.train({agent!r}, {ENV!r}, steps=2500, device={device!r})
start = time.perf_counter()
run = fairrec_gym.train({agent!r}, {ENV!r}, device={device!r})
print(run.record["cpu_seconds"], time.perf_counter() - start)
"""
    output = subprocess.check_output([python, "-I", "-c", code], env=os.environ | ONE_THREAD)
    cpu, wall = map(float, output.split())
    return cpu, wall


def trainings(against: str | None) -> None:
    for agent in ("ranker-ppo", "a2fair"):
        ours = training(agent)[0]
        print(f"150,000 steps of {agent}: {ours:.1f} s.")
        if against:
            theirs = training(agent, against)[0]
            print(f"That is {theirs / ours:.2f}x as fast as the other's {theirs:.1f} s.")


def devices() -> None:
    for agent in ("maskable-ppo", "a2fair", "candidate-ppo", "ranker-ppo"):
        cpu, gpu = (training(agent, device=device)[1] for device in ("cpu", "cuda"))
        print(f"| `{agent}` | {cpu:.0f} | {gpu:.0f} | {cpu / gpu:.1f} |")


def updates() -> None:
    def work(model: Any) -> Work:
        model.learn(2048)
        return lambda: model.train(40, 64) or 40

    same = {
        "batch_size": 64,
        "gradient_steps": 1,
        "learning_starts": 2048,
        "buffer_size": 4096,
        "device": "cpu",
    }
    ours = A2Fair(fairrec_gym.make_sb3_vec(ENV, 64), **same)
    stock = DDPG(
        "MultiInputPolicy", fairrec_gym.make_sb3_vec(ENV, 64), policy_kwargs={"net_arch": [256, 256]}, **same
    )
    compare("A2Fair updates", work(ours), "Stock DDPG", work(stock))


def launch() -> None:
    """Synthetic has 800 items, and ML-1M 3,706."""
    large, small = (
        stepping_rows(gym.make_vec(f"FairRec-{data}-Launch-v0", 256), 512) for data in ("ML1M", "Synthetic")
    )
    compare("`make_vec`, Launch", large, "The same on a fifth of the items", small)


def floors() -> None:
    """A slot for each of 25, 31 and 97 suppliers. Each round is about an episode of the first two."""
    for data in ("Jester", "XWines", "Steam"):
        by_slot, by_item = (
            stepping_rows(gym.make_vec(f"FairRec-{data}-Floors-v0", 256, action=form), steps)
            for form, steps in (("candidate", 1024), ("item", 128))
        )
        compare(f"`make_vec`, Floors on {data}", by_slot, "Item action", by_item, rounds=5)


def start_up() -> None:
    def seconds(code: str) -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([sys.executable, "-c", code], check=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])

    make = f"import sys, gymnasium, fairrec_gym; env = gymnasium.make({ENV!r})"
    make += "; assert 'torch' not in sys.modules"
    codes = "import gymnasium, pandas", make, f"{make}; env.reset(); env.step(env.action_space.sample())"
    reference, made, stepped = map(
        min, zip(*([seconds(code) for code in codes] for _ in range(5)), strict=True)
    )
    print(f"\nImport and make: {made / reference:.2f}x the {reference:.2f} s of `import gymnasium, pandas`.")
    print(f"With the first reset and step, which load the compiled code: {stepped / reference:.2f}x.")


def evaluation() -> None:
    quota = Quota(fairrec_gym.visible(ENV))
    subjects = {"A2Fair": A2Fair(gym.make(ENV)), "quota": quota}
    fairrec_gym.evaluate(quota, ENV)
    for name, subject in subjects.items():
        start = time.process_time()
        users = len(fairrec_gym.evaluate(subject, ENV).users)
        print(f"`evaluate` of {name}: {users:,} users in {time.process_time() - start:.2f} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scale", action="store_true")
    parser.add_argument("--train", action="store_true")
    parser.add_argument("--against", metavar="PYTHON")
    parser.add_argument("--gpu", action="store_true")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        print("| Work | A second | Reference | A second | Ratio |\n|---|---:|---|---:|---:|")
        environments()
        slates()
        launch()
        floors()
        updates()
        start_up()
        evaluation()
        if arguments.train:
            trainings(arguments.against)
        if arguments.gpu:
            devices()
        if arguments.scale:
            scale.main()
