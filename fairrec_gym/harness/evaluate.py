"""Scores an agent, a model or a function, in the world that it was made for."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from fairrec_gym import InputError, Result, Visible
from fairrec_gym.engine.observations import Policy
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.harness.agent import MADE_BY, Agent
from fairrec_gym.harness.checks import play_agent, result_of
from fairrec_gym.harness.copies import held_objects
from fairrec_gym.harness.independence import Player
from fairrec_gym.harness.registry import fixed_form, wanted_keywords
from fairrec_gym.plugins import Role
from fairrec_gym.settings import KEYWORDS, with_role

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm


def evaluate(subject: Any, env_id: str, **keywords: Any) -> Result:
    """Plays each test user once.

    Args:
        subject: An `Agent` or its policy, a Stable-Baselines3 model, or a function from batched observations
            (and, if it takes two arguments, their `Context`) to actions. All but a function bring the
            settings that they were made with, and a keyword that contradicts them is refused.
        env_id: An environment's id.
        keywords: Those of `gym.make`. `users="validation"` plays the validation users.
    """
    keywords = {"users": "test"} | keywords
    agent = subject if isinstance(subject, Agent) else getattr(subject, MADE_BY, None)
    if agent is not None:
        wanted = wanted_keywords(type(agent), keywords, agent.form_options)
        form = {name: wanted[name] for name in fixed_form(type(agent)) if name in wanted}
        origin = replace(agent.visible.origin, keywords=agent.visible.origin.keywords | form)
        scenario = Scenario.matching(origin, env_id, **keywords)
        if subject is agent:
            return result_of(play_agent(scenario, agent), scenario, agent.reads_hidden)
        played = Player(scenario, lambda: subject, agent).score(is_fresh=False)
        return result_of(played, scenario, agent.reads_hidden)
    if _is_model(subject):
        from fairrec_gym.harness.sb3.model import model_policy, model_scenario

        scenario = model_scenario(subject, env_id, keywords)
        return result_of(Player(scenario, lambda: model_policy(subject)).score(), scenario)
    if isinstance(subject, type) or not callable(subject):
        raise InputError(f"Expected an agent, an SB3 model or a function, not {subject!r}. See also train().")
    scenario = Scenario.of(env_id, **keywords)
    held = held_objects(subject)
    _check_what_it_holds(held, scenario)
    policy = _with_context(subject)
    played = Player(scenario, lambda: policy).score(is_fresh=False)
    return result_of(played, scenario, any(isinstance(part, Agent) and part.reads_hidden for part in held))


def _is_model(subject: object) -> "TypeGuard[BaseAlgorithm]":
    return hasattr(type(subject), "predict") and hasattr(subject, "observation_space")


def _check_what_it_holds(held: list[object], scenario: Scenario) -> None:
    """A function brings no settings, but it may call an agent or a model that has some."""
    views = [part.visible for part in held if isinstance(part, Agent)]
    models = list(filter(_is_model, held))
    if not views and not models:
        views = [part for part in held if isinstance(part, Visible)]
    differences = [_other_view(view.origin.keywords, scenario, view) for view in views]
    for model in models:
        from fairrec_gym.harness.sb3.model import checked_origins

        origins = checked_origins(model, scenario.config.play.users)
        differences += [_other_view(origin.keywords, scenario) for origin in origins]
    # It may hold one for each of several worlds, and pick among them.
    if differences and all(differences):
        raise InputError(
            f"The function uses an agent or a model of {differences[0]}. Pass the id and keywords that it "
            "was trained with."
        )


def _other_view(trained: dict[str, Any], scenario: Scenario, view: Visible | None = None) -> str | None:
    """Why what was trained under these keywords may have seen the scenario's hidden ratings, if it may."""
    asked = scenario.origin.keywords
    for name in with_role(Role.VIEW):
        if (was := trained.get(name, KEYWORDS[name].default)) != asked[name]:
            return f"{name}={was!r}, and would be played with {name}={asked[name]!r}"
    if view is not None and not np.array_equal(view.ratings.pairs, scenario.visible.ratings.pairs):
        return "other ratings"
    return None


def _with_context(function: Callable[..., np.ndarray]) -> Policy:
    parameters = inspect.signature(function).parameters
    positional = [p for p in parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    if len(positional) > 1 and (
        positional[1].default is inspect.Parameter.empty or positional[1].name == "context"
    ):
        return function
    return lambda observation, _: function(observation)
