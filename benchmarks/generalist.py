"""Takes each of `generalist`'s ideas away in turn, on tuning worlds, and writes its page's table.

python benchmarks/generalist.py runs/ablation
"""

import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

import fairrec_gym
from fairrec_gym.agents.generalist import train

PAGE = Path(__file__).parents[1] / "docs/agents/generalist.md"
WORLDS = 2
OPTIONS = {
    "no-foresight": {"gamma": 0},
    "full-trust": {"trust": 1},
    "no-lasso": {"sparsity": 0},
    "no-replay": {"memory": 1},
}


def without_signs(make_envs, steps, seed):
    unsigned = patch("numpy.sign", np.zeros_like)
    return unsigned(unsigned(train)(make_envs, steps, seed))


if __name__ == "__main__":
    entrants = dict.fromkeys(["generalist", *OPTIONS], "generalist") | {"no-signs": without_signs}
    done = fairrec_gym.suite(entrants, options=OPTIONS, dev=True, seeds=WORLDS, out=sys.argv[1], workers=1)
    print(done.differences.round(3).to_string())
    before, start, rest = PAGE.read_text("utf-8").partition("<!-- ablation -->\n")
    table = replace(done.tables()[0], notes=()).markdown()
    PAGE.write_text(f"{before}{start}\n{table}\n{rest[rest.index('<!-- end -->') :]}", "utf-8")
