"""From a saved run to a folder that can be served, and how it does beside `quota` on held-out ratings."""

import shutil
import sys
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fairrec_gym import Agent, InputError, Offers, Predictor, Recommender, Run, Visible, load_run, plugins
from fairrec_gym.data.ratings import Ratings, with_misses, with_uniform_misses
from fairrec_gym.envs.scenario import load_world
from fairrec_gym.errors import check_choice
from fairrec_gym.harness.agent import learns
from fairrec_gym.harness.independence import global_draws_undone
from fairrec_gym.harness.metrics import disparity
from fairrec_gym.harness.registry import agent_class
from fairrec_gym.harness.runs import train_in
from fairrec_gym.offline.agent import OfflineAgent
from fairrec_gym.records import storage, user_code
from fairrec_gym.serving.bundle import Bundle
from fairrec_gym.serving.fold_in import FoldIn
from fairrec_gym.serving.recommender import warn_of
from fairrec_gym.serving.served_agent import is_rule, predictor_of
from fairrec_gym.world.build import with_simulator_fitted_on
from fairrec_gym.world.groups import POOL, own_groups
from fairrec_gym.world.log import read_dataset
from fairrec_gym.world.offers import eligible_offers
from fairrec_gym.world.vectors import diversity_preference, fit_vectors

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


def trained_on(known: Ratings, run: Run) -> Agent:
    """The run's agent, trained again. Its own simulator was fitted on the held-out ratings too."""
    if not learns(run.agent):
        return run.agent
    if isinstance(run.agent, OfflineAgent):
        raise InputError("Its data set was logged in a simulator that had seen the held-out ratings.")
    record = run.stored
    print(f"Training {record.agent} again, to test it on real ratings (see --no-compare).", file=sys.stderr)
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
    answers = 0
    for row in visible.splits["test"][:_MOST_USERS]:
        theirs = slice(*held_out.user_starts[row : row + 2])
        items = visible.item_ids[held_out.item_rows[theirs]].tolist()
        ratings = dict(zip(items, values[theirs], strict=True))
        user = str(visible.user_ids[row])
        recommender.set_eligible(user, ratings)
        for _ in range(min(visible.play.horizon, len(ratings) // (2 * visible.play.slate_size))):
            slate = recommender.recommend_slate(user) or []
            recommender.answer_slate(user, {item: ratings[item] for item in slate})
            answers += len(slate)
        recommender.end_visit(user)
    if not answers:
        raise InputError(_TOO_FEW)
    groups = recommender.exposure()
    gap = disparity(groups["exposure"].to_numpy(), visible.targets)
    return f"precision {groups['hits'].sum() / answers:.3f} and disparity {gap:.3f}, over {answers:,} answers"


def export_run(
    path: Path | str,
    out: Path | str,
    *,
    rated: Literal["log", "visible"] = "log",
    unfinished: bool = False,
    compare: bool = True,
    **keywords: Any,
) -> None:
    """Writes what a `Recommender` needs of a saved run. It holds no simulator.

    Args:
        path: The run's folder.
        out: A new folder.
        rated: With "log", the agent gets the whole log, and a rule's predictor is fitted again on that alone.
            With "visible", the folder has no hidden rating, and chooses as `evaluate` did.
        unfinished: Whether to accept a run that was stopped early, at its best checkpoint so far.
        compare: Whether to print how an agent that cannot be refitted does beside `quota`, on real ratings.
            That takes as long as its training did.
        keywords: As for `load_run`.
    """
    check_choice("rated", rated, ("log", "visible"))
    out = Path(out).expanduser()
    if out.exists():
        raise InputError(f"{out} is already there, and may be in use. Choose a new folder.")
    with global_draws_undone():
        run = load_run(path, device="cpu", **keywords)
    _check_servable(run, unfinished)
    if run.missed_bound:
        warnings.warn("This run did not keep its bound on validation users.", stacklevel=2)
    listed = own_groups(run.scenario.config.world) or {}
    unrated = [item for item in listed if item not in run.scenario.visible.ratings.items]
    warn_of(unrated, "items of groups= have no rating, and are not served until add_item() lists them")
    serves_only_new = run.scenario.config.task.new_item_server is not None
    if serves_only_new:
        print("This run serves no item of the log. List the new ones with add_item().")
    if like_rate := run.scenario.visible.settings.get("like_rate"):
        print(f"This run's level of precision follows from the assumed like_rate={like_rate}.")
    is_as_trained = serves_only_new or rated == "visible"
    refits = _can_refit(run.agent)
    log = run.scenario.world.answers.log
    storage.remove_leftovers(out)  # They hold the log.
    with storage.replacing(out) as scratch:
        trained = _as_trained(run, scratch, listed, knows_log=rated == "log")
        trained.write(run.agent)
        if not is_as_trained:
            _rewrite_on(log, trained, refits)
        Recommender(scratch, device="cpu")  # What cannot be loaded fails here, and not where it is served.
    if compare and not (is_as_trained or refits):  # Last, since it is slow and may be interrupted.
        with tempfile.TemporaryDirectory(dir=out.parent) as temporary, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The bound")  # The test's few items may not allow it.
            print(_beside_quota(run, trained, Path(temporary)))


def _check_servable(run: Run, unfinished: bool) -> None:
    if not (run.stored.finished or unfinished):
        raise InputError(
            f"This run was stopped after {run.stored.steps_taken:,} of {run.stored.steps:,} steps. "
            "Train it again, or serve its best checkpoint so far with --unfinished (unfinished=True)."
        )
    if run.agent.reads_hidden:
        raise InputError(f"{run.stored.agent} reads hidden data, which real users do not have.")
    task = run.scenario.config.task
    lasting = [mechanic for mechanic in task.mechanics if hasattr(mechanic, "begin_episode")]
    # An inherited server does not stand in for the mechanics that a subclass may add.
    if lasting and task.visits > 1 and not vars(type(task)).get("new_item_server"):
        raise InputError(
            f"The mechanic {plugins.name_of(lasting[0])} keeps state from one visit to the next. Served "
            "visits overlap and share only the ledger, so this task cannot be served."
        )


def _as_trained(run: Run, folder: Path, suppliers: dict[str, str], knows_log: bool) -> Bundle:
    visible, config, answers = run.scenario.visible, run.scenario.config, run.scenario.world.answers
    rated = answers.log if knows_log else visible.ratings
    returned = read_dataset(config.world).returned if knows_log and config.world.reading.feedback else {}
    offers = {"rated": Offers.all_but(rated)}
    if config.world.eligible is not None:
        nothing = rated.select(np.arange(0))
        offers["eligible"] = eligible_offers(Offers.all_but(nothing), nothing, config.world.eligible)
    default = replace(config.world, encoder="pmf", user_vectors=None, item_vectors=None)
    with_pmf = visible if visible.encoder == "pmf" else load_world(replace(config, world=default)).visible
    fold_in = FoldIn.fitted(visible, with_pmf.item_vectors)
    in_pool = visible.item_ids[np.take(visible.group_names, visible.groups) == POOL].tolist()
    pooled = {item: suppliers[item] for item in in_pool if item in suppliers}
    agent = run.stored.agent, run.stored.options, run.stored.seed
    return Bundle(folder, *agent, visible, offers, answers.lowest_hit, fold_in, pooled, returned)


def _rewrite_on(log: Ratings, trained: Bundle, refits: bool) -> None:
    """A user's own vectors stay. So do a network's item vectors, since its weights suit no others."""
    visible = replace(trained.visible, ratings=log)
    feedback = visible.settings.get("feedback")
    fold_in = trained.fold_in
    if refits:
        seed = visible.settings["world_seed"]
        default = fit_vectors(with_misses(log, feedback), "pmf", seed)
        if (encoder := visible.encoder) != "own":
            own: dict[str, Any] = default if encoder == "pmf" else fit_vectors(log, encoder, seed)
            visible = replace(visible, **own)
        fold_in = FoldIn.fitted(visible, default["item_vectors"])
    elif visible.encoder == "pmf" and feedback != "implicit":  # Folding in suits PMF's users best.
        visible = replace(visible, user_vectors=fold_in.vectors(log, visible.item_vectors))
    visible = replace(visible, diversity=diversity_preference(log.select(log.liked), fold_in.eta_vectors))
    agent = trained.load_agent(visible, "cpu")
    if refits and (predictor := predictor_of(agent)):
        predictor.fit()
    shutil.rmtree(trained.folder)
    offers = trained.offers | {"rated": Offers.all_but(log)}
    replace(trained, visible=visible, offers=offers, fold_in=fold_in, has_whole_log=True).write(agent)


def _beside_quota(run: Run, trained: Bundle, scratch: Path) -> str:
    """Each is trained and exported as it would be, but from a log without the ratings that measure it."""
    opening = f"{trained.agent} cannot be fitted again on real ratings alone"
    origin = trained.visible.origin
    for_items = replace(origin, keywords=origin.keywords | {"action": "item", "observe_mask": False})
    quota = replace(trained, agent="quota", options={}, visible=replace(trained.visible, origin=for_items))
    lines = [f"{opening}. Trained without the test users' held-out ratings, and tested on those:"]
    try:
        known, held_out = split_off_test(run.scenario.world.answers.log, trained.visible)
        for bundle, is_quota in ((trained, False), (quota, True)):
            twin = replace(bundle, folder=scratch / str(is_quota))
            twin.write(agent_class("quota")(twin.visible) if is_quota else trained_on(known, run))
            _rewrite_on(known, twin, refits=is_quota)
            lines.append(f"  {twin.agent}: {measured(twin.folder, held_out)}")
    except InputError as error:
        return f"{opening}, nor measured on them. {error}"
    if trained.visible.encoder == "own":
        lines.append("If your own vectors were fitted on held-out ratings, both figures are too high.")
    return "\n".join(lines)


def _can_refit(agent: Agent) -> bool:
    if is_rule(agent) and (predictor := predictor_of(agent)):
        return type(predictor).fit is not Predictor.fit or type(predictor).learn is Predictor.learn
    return user_code.is_ours(type(agent).__module__) and not learns(agent)
