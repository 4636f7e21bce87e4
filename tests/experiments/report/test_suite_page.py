import re

import pandas as pd
import pytest

from envs_registry import SUITE_DATA
from fairrec_gym.experiments.report.page import template
from fairrec_gym.experiments.report.suite import Suite

ENVS = [f"FairRecSuite/Synthetic-{family}-v0" for family in SUITE_DATA]
SCALE = "where a random choice gets 0 and a tuned rule 1."


@pytest.mark.parametrize(
    ("scores", "opening"),
    [
        ({"a": [0.5, 0.7]}, f"a scores 0.600, {SCALE}"),
        (
            {"a": [0.5, 0.7], "b": [0.6, 0.8]},
            f"b has the highest score, 0.700, {SCALE} It leads a by 0.100, which is unlikely to be chance: "
            "the paired 95% interval excludes 0.",
        ),
        (
            {"a": [0.5, 0.7], "b": [0.9, 0.4]},
            f"b has the highest score, 0.650, {SCALE} It leads a by 0.050, which may be chance.",
        ),
    ],
)
def test_it_opens_with_who_won_and_how_sure_that_is(scores, opening, tmp_path):
    rows = pd.DataFrame(
        {"agent": agent, "env": env, "seed": seed, "score": score, "cpu_seconds": 1, "published": False}
        for agent, own in scores.items()
        for seed, score in enumerate(own)
        for env in ENVS
    )
    suite = Suite(rows, 2 * len(ENVS), "A trial", {}, tmp_path)
    page = template("suite.html.jinja").render(suite=suite, tables=suite.tables(), plots={})
    assert " ".join(re.search(r'class="winner">(.*?)</p>', page, re.DOTALL)[1].split()) == opening
