"""What each release added to what is played and stored. A release's folder here was written under it by:

    python tests/released/record.py /tmp/desk

The script uses only names that the released docs show, so the tests can ask today's code the same questions.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pandas as pd

import fairrec_gym
from fairrec_gym.data.synthetic import generate


class Release(NamedTuple):
    variants: dict  # each trajectory's environment and keywords
    runs: dict  # each run's agent, environment, options and keywords
    model: dict  # the saved model's keywords
    commands: dict  # by the folder that each writes
    served: tuple = ()  # each served folder, with its run and its ledger


SYNTHETIC, CUSTOM = "FairRec-Synthetic-v0", "FairRec-Custom-v0"
PLATFORM, SLATE, LAUNCH = (f"FairRec-Custom-{task}-v0" for task in ("Platform", "Slate", "Launch"))
CHURN = "released_task:FairRec-Synthetic-Closing-v0"
FRAME = "a data frame"  # stands for the one that `write_files` returns
STARS = {"ratings": "stars.csv", "horizon": 4}
PAGES = {"ratings": "stars.csv", "horizon": 2, "slate_size": 3, "visits": 4}
PURCHASES = {"ratings": "purchases.csv", "feedback": "implicit", "like_rate": 0.4, "exposure_skew": 1}
NEW_ITEMS = {"ratings": "stars.csv", "horizon": 2, "visits": 12, "live_items": 4, "arrival_every": 2}
SMALL_NETWORK = {"policy_kwargs": {"net_arch": [4]}, "learning_starts": 64}
SHORT_ROLLOUTS = {"n_steps": 4, "batch_size": 64}
AUDIT = f"audit --env {CUSTOM} --set ratings=stars.csv"
COLLECT = f"collect top-candidate --env {SYNTHETIC} --set horizon=4 --set candidates=5 --steps 40"

RELEASES = {}
RELEASES["0.1.0"] = Release(
    variants={
        **{
            f"{task or 'plain'} {action}": (f"FairRec-Synthetic{task and '-'}{task}-v0", {"action": action})
            for task in ("", "Popularity", "Platform", "Engagement")
            for action in ("vector", "item")
        },
        "published": (SYNTHETIC, {"protocol": "published", "group_actions": False}),
        "published Engagement": ("FairRec-Synthetic-Engagement-v0", {"protocol": "published", "patience": 5}),
        "fairrec reward": (SYNTHETIC, {"reward": "fairrec", "action": "item"}),
        "relevance reward": ("FairRec-Synthetic-Engagement-v0", {"reward": "relevance", "action": "item"}),
        "fairness reward": ("FairRec-Synthetic-Platform-v0", {"reward": "fairness", "visits": 3}),
        "genres": (SYNTHETIC, {"fairness_weight": 0.7, "groups": "genre", "users": "test", "horizon": 9}),
        "shifted": (SYNTHETIC, {"selection_shift": 0.2, "weights": "size", "history": 2}),
    },
    runs={
        "a2fair": ("a2fair", CUSTOM, SMALL_NETWORK, {"ratings": "stars.csv"}),
        "ranker": ("item-ranker", "FairRec-Custom-Engagement-v0", {}, {"ratings": "stars.csv"}),
        "price": ("price", "FairRec-Synthetic-Platform-v0", {}, {"visits": 7}),
        "own": ("released_agent:Means", "FairRec-Synthetic-Popularity-v0", {}, {}),
        "headerless": ("bandit", CUSTOM, {}, {"ratings": "headerless.tsv"}),
        "clicks": ("quota", CUSTOM, {}, {"ratings": "clicks.csv", "rating_scale": (0, 1)}),
        "frame": ("mf", CUSTOM, {}, {"ratings": FRAME}),
    },
    model={"ratings": "headerless.tsv"},
    commands={
        "sweep": f"bench --env {SYNTHETIC} --agents oracle,released_agent:Means --seeds 1 --steps 640 "
        "--set horizon=4",
        "click-sweep": f"bench --env {CUSTOM} --agents mf --seeds 1 --set ratings=clicks.csv "
        "--set rating_scale=0,1",
        "paper": "reproduce a2fair --datasets synthetic --agents quota --seeds 1",
        "ile": "reproduce ile --no-ml-1m --goodreads stars.csv --seeds 1 --epochs 1 --no-sweep",
        "audit": AUDIT,
    },
)
RELEASES["0.2.0"] = Release(
    variants={
        **{
            f"{task or 'plain'} {action}": (f"FairRec-Synthetic{task and '-'}{task}-v0", {"action": action})
            for task in ("", "Platform", "Engagement")
            for action in ("candidate", "scores")
        },
        **{
            f"{name} {action}": (env_id, {"action": action, **keywords})
            for name, env_id, keywords in (
                ("Slate", "FairRec-Synthetic-Slate-v0", {}),
                ("closing", CHURN, {}),
                ("logged", SYNTHETIC, {"protocol": "logged", "horizon": 5}),
            )
            for action in ("vector", "item", "candidate", "scores")
        },
        "attention": (SYNTHETIC, {"slate_size": 3, "attention": [1, 0.5, 0], "reward": "fairrec"}),
        "many groups": (
            "FairRec-Synthetic-Platform-v0",
            {"action": "candidate", "candidates": 3, "visits": 4},
        ),
        "observed mask": (SYNTHETIC, {"action": "item", "observe_mask": True, "observation": "flat"}),
        "own reward": (SYNTHETIC, {"action": "item", "reward": "released_task:hits"}),
        "own reward on slates": (
            "FairRec-Synthetic-Slate-v0",
            {"action": "item", "reward": "released_task:hits"},
        ),
        "cold start": (SYNTHETIC, {"cold_start": 2, "users": "test", "action": "candidate"}),
    },
    runs={
        "a2fair": ("a2fair", CUSTOM, SMALL_NETWORK, STARS),
        "ranker-ppo": ("ranker-ppo", PLATFORM, SHORT_ROLLOUTS, STARS | {"visits": 4}),
        "lagrangian-ppo": ("lagrangian-ppo", CUSTOM, SHORT_ROLLOUTS | {"bound": 0.2}, STARS),
        "item-ranker": ("item-ranker", SLATE, {}, PAGES),
        "frank-wolfe": ("frank-wolfe", SLATE, {}, PAGES),
        "fairco": ("fairco", SLATE, {}, PAGES),
        "p-mmf": ("p-mmf", PLATFORM, {}, STARS | {"visits": 4}),
        "mmr": ("mmr", "FairRec-Custom-Engagement-v0", {}, STARS),
        "own": ("released_agent:Means", CHURN, {}, {"horizon": 4}),
        "anonymous": ("mf", CUSTOM, {}, {"ratings": "anonymous.csv"}),
        "purchases": ("quota", CUSTOM, {}, PURCHASES),
        "mnar": ("quota", CUSTOM, {}, STARS | {"simulator": "bpmf-mnar", "random_hit_rate": 0.3}),
        "user-groups": ("quota", CUSTOM, {}, STARS | {"user_groups": "people.csv"}),
    },
    model=STARS,
    commands={
        "sweep": f"bench --env {SYNTHETIC} --agents price,released_agent:Means --seeds 1 --steps 640 "
        "--set horizon=4 --fairness-weights 0.1,0.9",
        "varied-sweep": f"bench --env {CUSTOM} --agents Greedy=mf --seeds 1 --set ratings=stars.csv "
        "--set user_groups=people.csv --vary horizon=3,4",
        "logged": COLLECT,
        "audit": AUDIT,
    },
    served=(("served", "p-mmf", "ledger.json"),),
)
RELEASES["0.3.0"] = Release(
    variants={
        **{
            f"Launch {action}": (
                "FairRec-Synthetic-Launch-v0",
                {"action": action, "visits": 40, "live_items": 8},
            )
            for action in ("candidate", "scores", "item")
        },
        "Launch": ("FairRec-Synthetic-Launch-v0", {}),
        "Launch equal": (LAUNCH, NEW_ITEMS | {"weights": "equal", "users": "test"}),
        "own log": (CUSTOM, STARS | {"action": "item"}),
        **{
            f"{data}{task}": (f"FairRec-{data}{task}-v0", {"action": "candidate"})
            for data in ("Steam", "XWines")
            for task in ("", "-Popularity", "-Platform", "-Engagement", "-Slate", "-Launch")
        },
    },
    runs={
        **{
            f"launch-{agent}": (agent, LAUNCH, {}, NEW_ITEMS)
            for agent in ("greedy", "thompson", "ucb", "fairco", "bayes", "launcher", "oracle")
        },
        "launch-ranker-ppo": ("ranker-ppo", LAUNCH, SHORT_ROLLOUTS, NEW_ITEMS),
        "visible": ("frank-wolfe", SLATE, {"predictor": "visible"}, PAGES),
        "frozen": ("mmr", "FairRec-Custom-Engagement-v0", {"predictor": "frozen"}, STARS),
        "bound": ("price", PLATFORM, {}, STARS | {"visits": 4, "bound": 0.1}),
        "planner": ("planner", CUSTOM, {}, STARS),
        "item-ranker": ("item-ranker", CUSTOM, {}, STARS),
        "ranker-ppo": ("ranker-ppo", PLATFORM, SHORT_ROLLOUTS, STARS | {"visits": 4}),
        "own": ("released_agent:Means", CUSTOM, {}, STARS | {"reward": "released_task:hits"}),
        "real-ids": ("mf", CUSTOM, {}, {"ratings": "anonymous.csv", "real_ids": "NA"}),
        "purchases": ("quota", CUSTOM, {}, PURCHASES),
    },
    model=STARS,
    commands={
        "sweep": f"bench --env {CUSTOM} --agents price,released_agent:Means --seeds 1 --steps 640 "
        "--set ratings=stars.csv --set horizon=4 --set user_groups=people.csv --vary bound=0.1,0.3",
        "launch-sweep": f"bench --env {LAUNCH} --agents greedy --seeds 1 --steps 640 "
        + " ".join(f"--set {name}={value}" for name, value in NEW_ITEMS.items()),
        "logged": COLLECT,
        "audit": AUDIT,
    },
    served=(("served", "bound", "ledger.json"), ("served-launch", "launch-bayes", "ledger-launch.json")),
)


def write_files():
    """Into the working folder: a log in several forms, and its users' groups. Returns it as a data frame."""
    log = generate(120, 60, 22).ratings
    users, items = log.users.ids[log.user_rows], log.items.ids[log.item_rows]
    stars = pd.DataFrame({"user": users, "item": items, "rating": log.values.astype(int)})
    stars.to_csv("stars.csv", index=False)
    stars.to_csv("headerless.tsv", sep="\t", header=False, index=False)
    clicks = stars.assign(rating=(stars["rating"] > 3) * 1)
    pd.concat([clicks, clicks[::2].assign(rating=0)]).to_csv("clicks.csv", index=False)
    stars.replace({"user": {stars["user"].iloc[0]: "NA"}}).to_csv("anonymous.csv", index=False)
    stars.query("rating > 2")[["user", "item"]].to_csv("purchases.csv", index=False)
    people = stars[["user"]].drop_duplicates()
    people.assign(group=np.resize(["north", "south"], len(people))).to_csv("people.csv", index=False)
    return stars


def with_frame(keywords, frame):
    return {name: frame if value is FRAME else value for name, value in keywords.items()}


def step_record(version, info, done):
    """What is discrete in a step, and a sum of the rest. 0.1.0 had less in `info`."""
    if version == "0.1.0":
        discrete = [*(info[name] for name in ("user", "item", "group", "hit", "logged")), done]
        return discrete, info["rating"] + info["fairness"] + info.get("propfair", 0)
    names = ("user", "item", "group", "hit", "logged", "examined")
    discrete = [list(info), done, *(np.asarray(info.get(name)).tolist() for name in names)]
    sums = ("rating", "relevance", "fairness", "cost", "precision", "propfair")
    rewards = info.get("rewards", [])
    total = sum(np.sum(info.get(name, 0)) for name in sums) + np.dot(rewards, np.arange(len(rewards)))
    return discrete, float(total)


def trajectory(version, env_id, keywords):
    """A digest of all that is discrete in 400 random steps, and sums of the rest."""
    env, rng = gym.make(env_id, **keywords), np.random.default_rng(0)
    space = env.action_space
    env.reset(seed=0)
    steps, rewards, observations = [], 0.0, 0.0
    for _ in range(400):
        if isinstance(space, gym.spaces.Box):
            action = rng.uniform(-1, 1, space.shape).astype("f4")
        else:
            action = rng.integers(space.nvec if space.shape else space.n)
        observation, reward, done, _, info = env.step(action)
        discrete, total = step_record(version, info, done)
        steps.append(discrete)
        rewards += reward + total
        flat = gym.spaces.flatten(env.observation_space, observation)
        observations += float(flat @ np.linspace(1, 2, len(flat)))
        if done:
            env.reset()
    return {
        "world": fairrec_gym.visible(env_id, **keywords).fingerprint,
        "steps": hashlib.sha256(json.dumps(steps).encode()).hexdigest()[:16],
        "rewards": rewards,
        "observations": observations,
    }


def serve(version, recommender):
    """Gives a recommender each kind of thing that its ledger can hold."""
    users, items = recommender.visible.user_ids.tolist(), recommender.visible.item_ids.tolist()
    new_items = [] if version == "0.2.0" else [f"new {number}" for number in range(6)]
    for item, group in zip(new_items, ["Potters", "Weavers"] * 3, strict=False):
        recommender.add_item(item, group)
    for user in users[:3]:
        for _ in range(4):
            recommender.answer(user, recommender.recommend(user), 4)
    recommender.add_ratings("zoe", dict.fromkeys(items[:9], 5))
    recommender.set_eligible("zoe", items[:12] + new_items)
    if new_items:
        recommender.retire([items[9], new_items[0]])
        recommender.forget(users[0])


def served(version, recommender):
    """What a recommender that was given the stored ledger knows."""
    known = {"shown": recommender.exposure()["shown"].tolist(), "zoe": recommender.recommend("zoe")}
    if version == "0.2.0":
        return known
    known["hits"] = recommender.exposure()["hits"].tolist()
    known["ratings"] = recommender.ratings().to_csv(index=False).splitlines()
    known["left for zoe"] = []
    while item := recommender.recommend("zoe"):
        known["left for zoe"].append(item)
        recommender.answer("zoe", item, 2)
    return known


def record(folder):
    from fairrec_gym.agents import A2Fair

    version = fairrec_gym.__version__
    release, expected = RELEASES[version], {"trajectories": {}, "returns": {}}
    folder.mkdir()
    for module in Path(__file__).parent.glob("released_*.py"):
        shutil.copy(module, folder)
    os.chdir(folder)
    sys.path.insert(0, str(Path.cwd()))
    frame = write_files()

    for name, (agent, env_id, options, keywords) in release.runs.items():
        keywords = with_frame(keywords, frame)
        run = fairrec_gym.train(agent, env_id, steps=640, options=options, out=f"runs/{name}", **keywords)
        expected["returns"][name] = run.evaluate().summary["return"]
    model = A2Fair(fairrec_gym.make_sb3_vec(CUSTOM, 2, **release.model), seed=0, **SMALL_NETWORK)
    model.learn(256).save("model.zip")
    expected["returns"]["model"] = fairrec_gym.evaluate(model, CUSTOM).summary["return"]
    for out, run, ledger in release.served:
        fairrec_gym.export_run(f"runs/{run}", out)
        recommender = fairrec_gym.Recommender(out)
        serve(version, recommender)
        recommender.save_ledger(ledger)
        expected[out] = served(version, fairrec_gym.Recommender(out, ledger=ledger))
    for out, line in release.commands.items():
        main = "from fairrec_gym.cli import main; main()"
        subprocess.run([sys.executable, "-c", main, *line.split(), "--out", out], check=True)
    for name, variant in release.variants.items():
        expected["trajectories"][name] = trajectory(version, *variant)
    Path("expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    prune()


def prune():
    """The tests write the logs and modules again, and reports are made from what is kept."""
    for path in [*Path().glob("*/figures"), *Path().glob("__pycache__")]:
        shutil.rmtree(path)
    kept = ("results.csv", "a2fair.csv", "a2fair-fit.csv")
    for suffix in ("py", "csv", "tsv", "md", "tex", "html", "png", "lock"):
        for path in list(Path().rglob(f"*.{suffix}")):
            if path.name not in kept:
                path.unlink()


if __name__ == "__main__":
    record(Path(sys.argv[1]))
