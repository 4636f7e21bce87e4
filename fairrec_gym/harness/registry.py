"""Agents by name. The core imports none of them until one is asked for."""

import inspect
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from fairrec_gym import plugins
from fairrec_gym.engine.task import Task
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.errors import InputError
from fairrec_gym.harness.agent import Agent
from fairrec_gym.simulators.answers import Answers
from fairrec_gym.tasks.launch import Launch
from fairrec_gym.world.visible import Visible

AGENTS = {
    "random": "fairrec_gym.baselines.scores:Random",
    "random-candidate": "fairrec_gym.baselines.scores:RandomCandidate",
    "most-popular": "fairrec_gym.baselines.scores:MostPopular",
    "top-rated": "fairrec_gym.baselines.scores:TopRated",
    "mf": "fairrec_gym.baselines.scores:MatrixFactorisation",
    "quota": "fairrec_gym.baselines.rerank:Quota",
    "price": "fairrec_gym.baselines.rerank:Price",
    "mmr": "fairrec_gym.baselines.rerank:MaximalMarginalRelevance",
    "fairco": "fairrec_gym.baselines.fair_rankers:FairCo",
    "p-mmf": "fairrec_gym.baselines.fair_rankers:ProviderMaxMin",
    "frank-wolfe": "fairrec_gym.baselines.fair_rankers:FrankWolfe",
    "planner": "fairrec_gym.agents.planner:Planner",
    "linucb": "fairrec_gym.baselines.linucb:LinUCB",
    "bandit": "fairrec_gym.baselines.bandit:ItemBandit",
    "drr": "fairrec_gym.baselines.ddpg:DRRAgent",
    "fairrec": "fairrec_gym.baselines.ddpg:FairRecAgent",
    "a2fair": "fairrec_gym.agents.a2fair:A2FairAgent",
    "ddpg": "fairrec_gym.baselines.stock:StockDDPG",
    "td3": "fairrec_gym.baselines.stock:StockTD3",
    "sac": "fairrec_gym.baselines.stock:StockSAC",
    "ppo": "fairrec_gym.baselines.stock:StockPPO",
    "maskable-ppo": "fairrec_gym.baselines.stock:StockMaskablePPO",
    "candidate-ppo": "fairrec_gym.baselines.candidates:CandidatePPO",
    "candidate-dqn": "fairrec_gym.baselines.candidates:CandidateDQN",
    "candidate-sac": "fairrec_gym.baselines.candidates:CandidateSAC",
    "ranker-ppo": "fairrec_gym.agents.ranker_ppo:RankerPPO",
    "lagrangian-ppo": "fairrec_gym.agents.ranker_ppo:LagrangianPPO",
    "item-ranker": "fairrec_gym.agents.item_ranker:ItemRanker",
    "oracle": "fairrec_gym.baselines.oracle:Oracle",
    "ceiling": "fairrec_gym.baselines.ceiling:Ceiling",
}
# With those of offline RL, which `bench` runs only when they are named.
NAMED = AGENTS | {
    "top-candidate": "fairrec_gym.offline.top_candidate:TopCandidate",
    "bc": "fairrec_gym.offline.learners:BehaviourCloning",
    "cql": "fairrec_gym.offline.learners:ConservativeQLearning",
}
OUR_NAMES = {*NAMED, *Launch.own_agents}  # on any task
# An agent is written for one form of action and observation.
FORM: tuple[str, ...] = ("action", "observation", "observe_mask")
# What an agent may ask for. Any other keyword would give it another task than its rivals'.
ITS_OWN = (*FORM, "candidates", "group_actions", "reward", "fairness_weight", "bound")


def agent_class(agent: str | type, task: Task | type[Task] = Task) -> type[Agent]:
    """From its name on this task, `module:Class`, or a class: an `Agent` or a Stable-Baselines3 algorithm."""
    names = task.own_agents or NAMED
    if isinstance(agent, str) and agent in OUR_NAMES - names.keys():
        raise InputError(f"{agent} is for another task. Here, choose from: {', '.join(names)}.")
    found = plugins.load("agent", agent, names) if isinstance(agent, str) else agent
    if isinstance(found, type) and issubclass(found, Agent):
        return found
    from stable_baselines3.common.base_class import BaseAlgorithm

    from fairrec_gym.harness.sb3.agent import agent_for

    if isinstance(found, type) and issubclass(found, BaseAlgorithm):
        return agent_for(found, task.own_candidates)
    raise InputError(f"{agent!r} is neither a fairrec_gym.Agent class nor a Stable-Baselines3 algorithm.")


def fixed_form(cls: type[Agent]) -> tuple[str, ...]:
    """An SB3 algorithm is built to the spaces that it is given, so its form is only a default."""
    return () if getattr(cls, "any_form", False) else FORM


def wanted_keywords(cls: type[Agent], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The agent's environment keywords, with the user's on top."""
    own = Agent.env_settings | cls.env_settings
    if others := sorted(own.keys() - set(ITS_OWN)):
        raise InputError(f"{cls.__name__}.env_settings may set {', '.join(ITS_OWN)}, but not {others[0]}.")
    for name in own.keys() & keywords.keys() & set(fixed_form(cls)):
        if keywords[name] != own[name]:
            raise InputError(f"{cls.__name__} needs {name}={own[name]!r}, not {keywords[name]!r}.")
    return own | dict(keywords)


def refusal(cls: type[Agent], visible: Visible, options: Mapping[str, Any]) -> str | None:
    """Why the agent cannot play here, if it cannot."""
    if visible.play.slate_size > 1 and cls.no_slates:
        return f"{cls.__name__} cannot rank a slate: {cls.no_slates}."
    reason = cls.refusal(visible, options)
    return reason and f"{cls.__name__} cannot play this environment: {reason}."


def build_agent(
    cls: type[Agent], scenario: Scenario, seed: int, options: Mapping[str, Any], device: str = "auto"
) -> Agent:
    return build_on(cls, scenario.visible, seed, options, device, scenario.world.answers)


def build_on(
    cls: type[Agent],
    visible: Visible,
    seed: int,
    options: Mapping[str, Any],
    device: str,
    answers: Answers | None = None,
) -> Agent:
    """`answers` reach only an agent that reads hidden data."""
    cls = cls.class_for(options)
    if reason := refusal(cls, visible, options):
        raise InputError(reason)
    signature = inspect.signature(cls)
    parameters = list(signature.parameters.values())[2:]
    names = [p.name for p in parameters if p.kind is not p.VAR_KEYWORD and p.name != "answers"]
    if not any(p.kind is p.VAR_KEYWORD for p in parameters) and (unknown := options.keys() - set(names)):
        raise InputError(
            f"{cls.__name__} has no option {min(unknown)!r}. It has: {', '.join(names) or 'none'}."
        )
    if cls.policy is Agent.policy or len(inspect.signature(cls.policy).parameters) != 1:
        raise InputError(f"{cls.__name__} needs a method policy(self) that returns the function that acts.")
    keywords: dict[str, Any] = ({"device": device} if "device" in names else {}) | dict(options)
    if cls.reads_hidden:
        keywords["answers"] = deepcopy(answers)
    try:
        signature.bind(visible, seed, **keywords)
    except TypeError as error:
        raise InputError(f"{cls.__name__}(visible, seed, **options) cannot be called: {error}.") from error
    return cls(visible.copy(), seed, **keywords)
