"""Trains A2Fair as an SB3 model, and sets it beside `quota`.

python examples/a2fair.py [ID] [STEPS]
"""

import sys

import fairrec_gym
from fairrec_gym.agents import A2Fair
from fairrec_gym.baselines.rerank import Quota


def main(env_id: str = "FairRec-Synthetic-v0", steps: str = "100000") -> None:
    model = A2Fair(fairrec_gym.make_sb3_vec(env_id, 64), seed=0).learn(int(steps))
    print("quota ", fairrec_gym.evaluate(Quota(fairrec_gym.visible(env_id)), env_id))
    print("a2fair", fairrec_gym.evaluate(model, env_id))


if __name__ == "__main__":
    main(*sys.argv[1:])
