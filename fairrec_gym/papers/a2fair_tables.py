"""The A2Fair paper's tables, with our figures beside its own.

Its figures are as printed in Tables 1 to 4 of Martins, de Oliveira, Brandão, Soares and Santana,
"Personalizing Fairness: Adaptive RL with User Diversity Preference for Recommender Systems".
"""

from collections.abc import Iterator, Mapping

import pandas as pd

import envs_registry
from fairrec_gym.envs.ids import preset
from fairrec_gym.experiments.report.leaderboard import Estimate, Leaderboard, leaderboards
from fairrec_gym.experiments.report.tables import Table
from fairrec_gym.harness.metrics import METRICS, ufg

ML100K, ML1M, YAHOO = "FairRec-ML100K-v0", "FairRec-ML1M-v0", "FairRec-YahooR3-v0"

# Table 1.
PAPER_RMSE = {
    ML100K: {"pmf": 0.493, "bpmf": 0.477},
    ML1M: {"pmf": 0.464, "bpmf": 0.448},
    YAHOO: {"pmf": 0.639, "bpmf": 0.623},
}

# Tables 2 and 3: precision, PropFair and UFG.
PAPER_SCORES = {
    ML100K: {
        "random": (0.775, 0.871, 3.866),
        "most-popular": (0.896, 0.870, 8.385),
        "linucb": (0.802, 0.841, 4.251),
        "drr": (0.908, 0.860, 9.923),
        "fairrec": (0.766, 0.875, 3.711),
        "a2fair": (0.931, 0.880, 12.721),
        "a2fair-relevance": (0.948, 0.864, 16.466),
        "a2fair-fairness": (0.818, 0.864, 4.755),
    },
    ML1M: {
        "random": (0.725, 0.872, 3.183),
        "most-popular": (0.767, 0.863, 0.698),
        "linucb": (0.796, 0.874, 4.276),
        "drr": (0.784, 0.876, 4.048),
        "fairrec": (0.819, 0.887, 4.888),
        "a2fair": (0.891, 0.887, 8.138),
        "a2fair-relevance": (0.864, 0.874, 6.426),
        "a2fair-fairness": (0.840, 0.882, 5.512),
    },
    YAHOO: {
        "random": (0.682, 0.871, 2.738),
        "most-popular": (0.885, 0.878, 7.639),
        "linucb": (0.810, 0.841, 4.430),
        "drr": (0.919, 0.864, 10.670),
        "fairrec": (0.903, 0.890, 9.167),
        "a2fair": (0.913, 0.890, 10.243),
        "a2fair-relevance": (0.882, 0.878, 7.441),
        "a2fair-fairness": (0.837, 0.898, 5.509),
    },
}
# A UFG that does not follow from the precision and PropFair printed beside it.
MISPRINTS = {(ML1M, "most-popular")}

# Table 4: A2Fair's gain over each alternative in precision and PropFair, in percent.
PAPER_GAINS = {
    ML100K: {"a2fair-no-user": (3.1, 2.0), "a2fair-fairrec-reward": (8.1, 1.7)},
    ML1M: {"a2fair-no-user": (3.5, 1.7), "a2fair-fairrec-reward": (8.7, 0.1)},
    YAHOO: {"a2fair-no-user": (2.7, 1.1), "a2fair-fairrec-reward": (2.6, 1.7)},
}


_FULL = "a2fair"
_SCORES = ("precision", "propfair", "ufg")
_AGENTS = ("random", "most-popular", "linucb", "drr", "fairrec", _FULL, "quota")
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
        "3": _score_table(
            "The agents (the paper's Table 3)", "Agent", {agent: agent for agent in _AGENTS}, boards
        ),
        "4": _gain_table(boards),
        "5": _ablation_table(boards),
    }


def _fit_table(fits: pd.DataFrame, order: list[str]) -> Table:
    rows = []
    for env in sorted(set(fits["env"]), key=order.index):
        own = fits[fits["env"] == env]
        for model in ("pmf", "bpmf"):
            printed = _printed(PAPER_RMSE.get(env, {}).get(model))
            rows.append([_data(env), model.upper(), Estimate.of(own[model]).text(), printed])
    notes = [
        _over(fits.groupby("env").size().tolist(), "splits"),
        "Ratings are mapped onto [-1, 1]. The paper states no scale, but its figures are of that size.",
    ]
    header = ["Data", "Model", "RMSE", "Paper"]
    return Table("Error on held-out ratings (the paper's Table 1)", header, rows, notes, labels=2)


def _score_table(title: str, kind: str, names: Mapping[str, str], boards: list[Leaderboard]) -> Table:
    rows, worlds, notes = [], [], []
    for board, agent in _played(boards, names):
        printed = PAPER_SCORES.get(board.env, {}).get(agent)
        row = [_data(board.env), names[agent]]
        for metric, theirs in zip(_SCORES, printed or [None] * len(_SCORES), strict=True):
            row += [board.estimate(agent, metric).text(METRICS[metric].digits), _printed(theirs)]
        rows.append(row)
        worlds.append(board.estimate(agent, "return").worlds)
        if printed and (board.env, agent) in MISPRINTS:
            notes.append(
                f"The paper's UFG of {printed[2]} for {agent} on {_data(board.env)} is a misprint: "
                f"its own precision and PropFair give {ufg(printed[1], printed[0]):.2f}."
            )
    header = ["Data", kind, *(name for metric in _SCORES for name in (METRICS[metric].title, "Paper"))]
    return Table(title, header, rows, [_over(worlds), *notes], labels=2)


def _gain_table(boards: list[Leaderboard]) -> Table:
    rows, worlds = [], []
    for board, agent in _played(boards, _ALTERNATIVES):
        row = [_data(board.env), _ALTERNATIVES[agent]]
        printed = PAPER_GAINS.get(board.env, {}).get(agent, (None, None))
        for metric, theirs in zip(_SCORES[:2], printed, strict=True):
            gain = Estimate.of(100 * (board.values(_FULL, metric) / board.values(agent, metric) - 1))
            row += [_marked(gain, 1, "%"), "" if theirs is None else f"{theirs:+.1f}%"]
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
    return Table(
        "A2Fair minus each ablation", header, rows, [_over(worlds, "paired worlds"), _STAR], labels=2
    )


def _played(boards: list[Leaderboard], agents: Mapping[str, str]) -> Iterator[tuple[Leaderboard, str]]:
    return ((board, agent) for board in boards for agent in agents if agent in board.agents)


def _over(counts: list[int], what: str = "worlds") -> str:
    least, most = min(counts, default=0), max(counts, default=0)
    if most < 2:
        return "One seed, so no intervals."
    return f"Means over {f'{least} to ' * (least < most)}{most} {what}, with 95% Student-t intervals."


def _marked(estimate: Estimate, digits: int = 3, unit: str = "") -> str:
    return estimate.text(digits, signed=True, unit=unit) + " *" * estimate.excludes_zero


def _printed(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def _data(env: str) -> str:
    return preset(env)["dataset"]
