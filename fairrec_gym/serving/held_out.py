"""How an agent does beside `quota` on the real ratings that were not shown to either."""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from fairrec_gym.data.negative_sampling import with_uniform_misses
from fairrec_gym.data.ratings import Ratings
from fairrec_gym.errors import InputError
from fairrec_gym.evaluation.generators import global_draws_undone
from fairrec_gym.evaluation.metrics import disparity
from fairrec_gym.harness.agent import Agent, learns
from fairrec_gym.harness.runs import Run, train_in
from fairrec_gym.offline.agent import OfflineAgent
from fairrec_gym.serving.bundle import Bundle
from fairrec_gym.serving.recommender import Recommender
from fairrec_gym.world.build import with_simulator_fitted_on
from fairrec_gym.world.visible import Visible

_MOST_USERS = 500
_TOO_FEW = "Too few of the test users' ratings are held out."


def split_off_test(log: Ratings, visible: Visible) -> tuple[Ratings, Ratings]:
    """All that an agent may be fitted on, and the test users' hidden ratings."""

    def is_held_out(ratings: Ratings) -> np.ndarray:
        of_test_user = np.isin(ratings.user_rows, visible.splits["test"])
        return of_test_user & ~np.isin(ratings.pairs, visible.ratings.pairs)

    if not is_held_out(log).any():
        raise InputError(_TOO_FEW)
    # Another seed, since agents are fitted on the misses that the default one draws.
    whole = with_uniform_misses(log, seed=1) if visible.settings.get("feedback") == "implicit" else log
    return log.select(~is_held_out(log)), whole.select(is_held_out(whole))


def as_quota(bundle: Bundle) -> Bundle:
    visible = bundle.visible
    keywords = visible.origin.keywords | {"action": "item", "observe_mask": False}
    for_items = replace(visible, origin=replace(visible.origin, keywords=keywords))
    return replace(bundle, agent="quota", options={}, visible=for_items)


def trained_on(known: Ratings, run: Run) -> Agent:
    """The run's agent, trained again. Its own simulator was fitted on the held-out ratings too."""
    if not learns(run.agent):
        return run.agent
    if isinstance(run.agent, OfflineAgent):
        raise InputError("Its data set was logged in a simulator that had seen the held-out ratings.")
    record = run.stored
    print(
        f"Training {record.agent} again, to test it on real ratings. --no-compare skips this.",
        file=sys.stderr,
    )
    world = with_simulator_fitted_on(known, run.scenario.world, run.scenario.config.world)
    steps = record.steps if record.finished else max(record.steps_taken, 1)
    scenario = replace(run.scenario, world=world)
    try:
        with global_draws_undone():
            return train_in(scenario, record.agent, steps, record.seed, record.options, "auto").agent
    except Exception as error:  # A user's learn() may not bear a second call, and the export is sound anyway.
        raise InputError(f"Training it again failed with {type(error).__name__}: {error}") from error


def measured(folder: Path, held_out: Ratings) -> str:
    """Each test user is offered their held-out items alone, and shown at most half of them."""
    recommender = Recommender(folder)
    visible = recommender.visible
    values = held_out.values.astype(np.float64).clip(held_out.scale.low, held_out.scale.high)
    for row in visible.splits["test"][:_MOST_USERS]:
        theirs = slice(*held_out.user_starts[row : row + 2])
        ratings = dict(
            zip(visible.item_ids[held_out.item_rows[theirs]].tolist(), values[theirs], strict=True)
        )
        user = str(visible.user_ids[row])
        recommender.set_eligible(user, ratings)
        for _ in range(min(visible.play.horizon, len(ratings) // (2 * visible.play.slate_size))):
            slate = recommender.recommend_slate(user) or []
            recommender.answer_slate(user, {item: ratings[item] for item in slate})
        recommender.end_visit(user)
    answers = len(recommender.ratings())
    if not answers:
        raise InputError(_TOO_FEW)
    groups = recommender.exposure()
    gap = disparity(groups["exposure"].to_numpy(), visible.targets)
    return f"precision {groups['hits'].sum() / answers:.3f} and disparity {gap:.3f}, over {answers:,} answers"
