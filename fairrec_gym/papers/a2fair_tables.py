"""The A2Fair paper's tables, with our figures beside those in `a2fair_printed.csv`."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd

import envs_registry
from fairrec_gym.envs.ids import preset
from fairrec_gym.experiments.report.leaderboard import Estimate, Leaderboard, leaderboards
from fairrec_gym.experiments.report.tables import Table
from fairrec_gym.harness.metrics import METRICS, ufg

PRINTED = pd.read_csv(Path(__file__).with_name("a2fair_printed.csv"), comment="#", index_col=["env", "row"])
# A UFG that does not follow from the precision and PropFair printed beside it.
MISPRINTS = {("FairRec-ML1M-v0", "most-popular")}

_FULL = "a2fair"
_SCORES = ("precision", "propfair", "ufg")
_AGENTS = {name: name for name in ("random", "most-popular", "linucb", "drr", "fairrec", _FULL, "quota")}
_REWARDS = {"a2fair-relevance": "relevance", "a2fair-fairness": "fairness", _FULL: "adaptive"}
_ALTERNATIVES = {
    "a2fair-no-user": "no user in the state",
    "a2fair-fairrec-reward": "FairRec's reward",
    "a2fair-constant": "a constant weight",
}
_ABLATIONS = {"a2fair-relevance": "relevance alone", "a2fair-fairness": "fairness alone", **_ALTERNATIVES}
_STAR = "A star marks an interval that excludes zero."


def a2fair_tables(runs: pd.DataFrame, fits: pd.DataFrame) -> dict[str, Table]:
    """By number. The fifth, which the paper lacks, pairs each ablation with the full agent."""
    order = list(envs_registry.PRESETS)
    boards = sorted(leaderboards(runs), key=lambda board: order.index(board.env))
    return {
        "1": _fit_table(fits, order),
        "2": _score_table("A2Fair under each reward (the paper's Table 2)", "Reward", _REWARDS, boards),
        "3": _score_table("The agents (the paper's Table 3)", "Agent", _AGENTS, boards),
        "4": _gain_table(boards),
        "5": _ablation_table(boards),
    }


def _fit_table(fits: pd.DataFrame, order: list[str]) -> Table:
    rows = []
    for env in sorted(set(fits["env"]), key=order.index):
        for model in ("pmf", "bpmf"):
            ours = Estimate.of(fits[fits["env"] == env][model])
            rows.append([_data(env), model.upper(), ours.text(), _printed(env, model, "rmse")])
    notes = [
        _over(fits.groupby("env").size().tolist(), "splits"),
        "Ratings are mapped onto [-1, 1]. The paper states no scale, but its figures are of that size.",
    ]
    header = ["Data", "Model", "RMSE", "Paper"]
    return Table("Error on held-out ratings (the paper's Table 1)", header, rows, notes, labels=2)


def _score_table(title: str, kind: str, names: Mapping[str, str], boards: list[Leaderboard]) -> Table:
    rows, worlds, notes = [], [], []
    for board, agent in _played(boards, names):
        row = [_data(board.env), names[agent]]
        for metric in _SCORES:
            ours = board.estimate(agent, metric)
            row += [ours.text(METRICS[metric].digits), _printed(board.env, agent, metric)]
        rows.append(row)
        worlds.append(board.estimate(agent, "return").worlds)
        if (board.env, agent) in MISPRINTS:
            printed = PRINTED.to_dict("index")[board.env, agent]
            notes.append(
                f"The paper's UFG of {printed['ufg']} for {agent} on {_data(board.env)} is a misprint: "
                f"its own precision and PropFair give {ufg(printed['propfair'], printed['precision']):.2f}."
            )
    header = ["Data", kind, *(name for metric in _SCORES for name in (METRICS[metric].title, "Paper"))]
    return Table(title, header, rows, [_over(worlds), *notes], labels=2)


def _gain_table(boards: list[Leaderboard]) -> Table:
    rows, worlds = [], []
    for board, agent in _played(boards, _ALTERNATIVES):
        row = [_data(board.env), _ALTERNATIVES[agent]]
        for metric in ("precision", "propfair"):
            gain = Estimate.of(100 * (board.values(_FULL, metric) / board.values(agent, metric) - 1))
            row += [_marked(gain, 1, "%"), _printed(board.env, agent, f"{metric}_gain", "{:+.1f}%")]
        rows.append(row)
        worlds.append(gain.worlds)
    notes = [_over(worlds, "paired worlds"), _STAR, "The constant is the mean eta of a world's train users."]
    header = ["Data", "Alternative", "Precision", "Paper", "PropFair", "Paper"]
    return Table("A2Fair's gain over each alternative (the paper's Table 4)", header, rows, notes, labels=2)


def _ablation_table(boards: list[Leaderboard]) -> Table:
    rows, worlds, metrics = [], [], ("return", "precision", "propfair")
    for board, agent in _played(boards, _ABLATIONS):
        leads = [board.difference(_FULL, metric, agent) for metric in metrics]
        rows.append([_data(board.env), _ABLATIONS[agent], *map(_marked, leads)])
        worlds.append(leads[0].worlds)
    header = ["Data", "Ablation", *(METRICS[metric].title for metric in metrics)]
    notes = [_over(worlds, "paired worlds"), _STAR]
    return Table("A2Fair minus each ablation", header, rows, notes, labels=2)


def _played(boards: list[Leaderboard], agents: Mapping[str, str]) -> Iterator[tuple[Leaderboard, str]]:
    return ((board, agent) for board in boards for agent in agents if agent in board.agents)


def _over(counts: list[int], what: str = "worlds") -> str:
    least, most = min(counts, default=0), max(counts, default=0)
    if most < 2:
        return "One seed, so no intervals."
    return f"Means over {f'{least} to ' * (least < most)}{most} {what}, with 95% Student-t intervals."


def _marked(estimate: Estimate, digits: int = 3, unit: str = "") -> str:
    return estimate.text(digits, signed=True, unit=unit) + " *" * (abs(estimate.mean) > estimate.margin)


def _printed(env: str, row: str, column: str, form: str = "{:.3f}") -> str:
    value = PRINTED[column].dropna().get((env, row))
    return "" if value is None else form.format(value)


def _data(env: str) -> str:
    return preset(env)["dataset"]
