"""Draws what two agents show on each task, for the environments' pages: python docs/pictures.py"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

import fairrec_gym

ROWS = 8
FLOOR = 3  # in the picture of Floors
# Each picture's environment, and the agent that is set beside `mf`, which ignores groups.
PICTURES = {
    "plain": ("FairRec-Synthetic-v0", "quota"),
    "popularity": ("FairRec-Synthetic-Popularity-v1", "quota"),
    "platform": ("FairRec-Synthetic-Platform-v0", "price"),
    "engagement": ("FairRec-Synthetic-Engagement-v0", "mmr"),
    "slate": ("FairRec-Synthetic-Slate-v0", "price"),
}
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#555555"]
MARKERS = {"liked": "o", "not liked": "x", "not looked at": "_"}


def draw_items(axes, result):
    """A row for each of the first users or, with slates, pages; a mark for each item shown."""
    steps = result.steps
    slates = "page" in steps
    rows = steps.groupby(["user", "page"] if slates else "user", sort=False)
    steps = steps.assign(row=rows.ngroup() + 1, column=rows.cumcount() + 1).query(f"row <= {ROWS}")
    feedback = np.where(steps["hit"], "liked", "not liked")
    if slates:
        feedback = np.where(steps["examined"], feedback, "not looked at")
    colours = dict(zip(result.groups["group"], COLOURS, strict=True))
    for kind, shown in steps.groupby(feedback):
        colour = shown["group"].map(colours)
        axes.scatter(shown["column"], shown["row"], s=60, c=colour, marker=MARKERS[kind], lw=2)
    axes.set(xlabel="Position" if slates else "Step", ylabel="Page" if slates else "User", yticks=[])
    axes.set(xticks=[1, 5, 10] if slates else [1, 5, 10, 15], ylim=(ROWS + 0.6, 0.4))
    return set(feedback)


def draw_exposure(axes, groups):
    axes.bar(groups["group"], groups["exposure"], color=COLOURS)
    axes.scatter(groups["group"], groups["target"], s=700, c="black", marker="_")
    axes.set(ylabel="Exposure", xlabel="Group (the line is its target)")


def picture(env_id, rival):
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    grid = figure.subplots(2, 2, sharex="row", sharey="row", height_ratios=(2.6, 1))
    kinds = set()
    for agent, (above, below) in zip(("mf", rival), grid.T, strict=True):
        result = fairrec_gym.train(agent, env_id).evaluate()
        kinds |= draw_items(above, result)
        draw_exposure(below, result.groups)
        above.set_title(agent)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    key = [Line2D([], [], c="black", ls="", marker=MARKERS[kind], label=kind) for kind in sorted(kinds)]
    figure.legend(handles=key, loc="outside upper center", ncols=3, frameon=False)
    return figure


def launch_picture():
    figure = Figure(figsize=(7.5, 4.6), layout="constrained")
    grid = figure.subplots(2, 2, sharex="row", sharey="row")
    for agent, (above, below) in zip(("greedy", "launcher"), grid.T, strict=True):
        result = fairrec_gym.train(agent, "FairRec-Synthetic-Launch-v0").evaluate()
        steps = result.steps.query("episode == 0").reset_index()
        colours = np.where(steps["hit"], COLOURS[0], COLOURS[1])
        above.scatter(steps.index // 4, steps["item"].factorize()[0], s=2, c=colours, lw=0)
        above.set(title=agent, xlabel="Visit", ylabel="Item, by its first showing")
        below.scatter(result.items["merit"], result.items["due"], s=8, c="#c9ced6")
        below.scatter(result.items["merit"], result.items["showings"], s=8, c=COLOURS[2])
        below.set(xlabel="Merit", ylabel="Showings (dues in grey)")
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def floors_picture():
    """The showings of each supplier in one episode, whose periods are the same for both agents."""
    figure = Figure(figsize=(7.5, 3.4), layout="constrained")
    for agent, axes in zip(("greedy", "hedged"), figure.subplots(1, 2, sharey=True), strict=True):
        result = fairrec_gym.train(agent, "FairRec-Synthetic-Floors-v0").evaluate()
        steps = result.steps.query("episode == 0")
        bands = {name: number for number, name in enumerate(result.groups["group"], 1)}
        axes.scatter(steps["visit"], steps["group"].map(bands), s=4, c=COLOURS[0], lw=0)
        for _, period in steps.groupby("period"):
            if period["floors_due"].any():
                end, shown = period["visit"].max(), period["group"].value_counts()
                axes.axvline(end, color="#c9ced6", lw=0.8, zorder=0)
                leaving = [bands.pop(name) for name in list(bands) if shown.get(name, 0) < FLOOR]
                axes.scatter([end] * len(leaving), leaving, s=30, c=COLOURS[1], marker="x")
        axes.set(title=agent, xlabel="Visit", ylim=(26, 0))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("Supplier, by popularity")
    return figure


if __name__ == "__main__":
    floors_picture().savefig(Path(__file__).parent / "images/task-floors.png", dpi=110)
    launch_picture().savefig(Path(__file__).parent / "images/task-launch.png", dpi=110)
    for name, (env_id, rival) in PICTURES.items():
        picture(env_id, rival).savefig(Path(__file__).parent / f"images/task-{name}.png", dpi=110)
