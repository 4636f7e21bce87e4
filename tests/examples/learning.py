"""The bar that each library's example must pass once it is trained, and not before."""

import re

import pandas as pd

import fairrec_gym
from fairrec_gym.experiments.suite import ANCHORS
from fairrec_gym.harness.entrant import Entered

LEARNABLE, STEPS = "FairRec-Synthetic-Popularity-v1", 20_000


def return_to_beat():
    return fairrec_gym.train("random-candidate", LEARNABLE).evaluate().summary["return"] + 0.3


def enter(entrant, family, steps, **options):
    """One run of the synthetic trial, in world 0."""
    options = {"suite_entrant": entrant, "options": options}
    return fairrec_gym.train(Entered, f"FairRecSuite/Synthetic-{family}-v0", steps=steps, options=options)


def suite_score(entrant, family, steps, **options):
    """Not cut off at 0."""
    anchors = pd.read_csv(ANCHORS, index_col=["env", "seed"]).loc[f"FairRecSuite/Synthetic-{family}-v0", 0]
    earned = enter(entrant, family, steps, **options).evaluate().summary["return"]
    return (earned - anchors["random"]) / (anchors["rule"] - anchors["random"])


def printed_return(output):
    return float(re.findall(r"Result\(return=([-\d.]+)", output)[-1])
