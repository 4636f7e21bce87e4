"""The table of agents, and how one is built. The core imports none of them until one is asked for."""

import inspect
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, NamedTuple

from fairrec_gym import Agent, InputError, Task, Visible, plugins
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.models.simulator import Answers
from fairrec_gym.plugins import Role
from fairrec_gym.settings import with_role
from fairrec_gym.tasks.floors import Floors
from fairrec_gym.tasks.launch import Launch


class AgentRow(NamedTuple):
    """One of our agents. A name may stand in several rows, for different tasks."""

    name: str
    target: str  # its `module:Class`
    summary: str  # one sentence for the manual's table
    # A task plays the rows that name it, or else those of its nearest base class that any row names.
    tasks: tuple[type[Task], ...] = (Task,)
    main: bool = False  # on a default leaderboard
    offline: bool = False  # learns from a logged data set, so `bench` runs it only when it is named
    # Raise it when the same settings would give another result. Older runs still open, but get no new seeds.
    results_version: int = 1


# fmt: off
AGENTS = [
    AgentRow("random", "fairrec_gym.baselines.scores:Random",
        "Draws uniformly from the allowed items."),
    AgentRow("random-candidate", "fairrec_gym.baselines.scores:RandomCandidate",
        "Draws uniformly from the candidates, which shows what retrieval alone is worth."),
    AgentRow("most-popular", "fairrec_gym.baselines.scores:MostPopular",
        "Shows the items with the most visible ratings.", main=True),
    AgentRow("top-rated", "fairrec_gym.baselines.scores:TopRated",
        "Shows the items with the highest shrunk mean rating."),
    AgentRow("mf", "fairrec_gym.baselines.scores:MatrixFactorisation",
        "Shows the items whose vectors have the highest product with the user's."),
    AgentRow("quota", "fairrec_gym.baselines.rerank:Quota",
        "Shows the best predicted item of a group that is furthest below its target.", main=True),
    AgentRow("price", "fairrec_gym.baselines.rerank:Price",
        "Adds a bonus for each group's deficit to the predicted ratings.", results_version=2),
    AgentRow("mmr", "fairrec_gym.baselines.rerank:MaximalMarginalRelevance",
        "Is `price`, less a penalty for resembling the last items shown.", main=True, results_version=2),
    AgentRow("linucb", "fairrec_gym.baselines.bandits:LinUCB",
        "Learns one ridge model of relevance, and explores by its upper confidence bound."),
    AgentRow("bandit", "fairrec_gym.baselines.bandits:ItemBandit",
        "Learns each item's mean rating by Thompson sampling, under `quota`'s group rule.", main=True),
    AgentRow("fairco", "fairrec_gym.baselines.rerank:FairCo",
        "Steers exposure with a proportional controller (Morik et al. 2020).", main=True, results_version=2),
    AgentRow("p-mmf", "fairrec_gym.baselines.rerank:ProviderMaxMin",
        "Descends the dual of max-min fairness (Xu et al. 2023).", main=True, results_version=2),
    AgentRow("frank-wolfe", "fairrec_gym.baselines.rerank:FrankWolfe",
        "Ascends utility less the gaps in exposure (Usunier et al. 2022).", main=True, results_version=2),
    AgentRow("planner", "fairrec_gym.agents.predicting.planner:Planner",
        "Plays the exact best plan of a visit for its predicted ratings.", main=True),
    AgentRow("drr", "fairrec_gym.baselines.ddpg:DRRAgent",
        "Is DDPG that is rewarded for relevance alone (Feng Liu et al. 2020).", results_version=2),
    AgentRow("fairrec", "fairrec_gym.baselines.ddpg:FairRecAgent",
        "Is DDPG that is rewarded for fair conversions (Weiwen Liu et al. 2020).", results_version=2),
    AgentRow("a2fair", "fairrec_gym.agents.a2fair:A2FairAgent",
        "Is DDPG that weighs fairness by each user's taste for diversity.", main=True, results_version=2),
    AgentRow("ddpg", "fairrec_gym.baselines.stock:StockDDPG",
        "Is Stable-Baselines3's DDPG, with vectors as actions."),
    AgentRow("td3", "fairrec_gym.baselines.stock:StockTD3",
        "Is Stable-Baselines3's TD3, with vectors as actions."),
    AgentRow("sac", "fairrec_gym.baselines.stock:StockSAC",
        "Is Stable-Baselines3's SAC, with vectors as actions."),
    AgentRow("ppo", "fairrec_gym.baselines.stock:StockPPO",
        "Is Stable-Baselines3's PPO, with vectors as actions."),
    AgentRow("maskable-ppo", "fairrec_gym.baselines.stock:StockMaskablePPO",
        "Is sb3-contrib's MaskablePPO, with an action for each item."),
    AgentRow("candidate-ppo", "fairrec_gym.baselines.stock:CandidatePPO",
        "Chooses among the candidates with PPO and a stock network.", main=True),
    AgentRow("candidate-dqn", "fairrec_gym.baselines.stock:CandidateDQN",
        "Chooses among the candidates with DQN and a stock network."),
    AgentRow("candidate-sac", "fairrec_gym.baselines.stock:CandidateSAC",
        "Scores the candidates with SAC and a stock network."),
    AgentRow("ranker-ppo", "fairrec_gym.agents.ppo.ranker_ppo:RankerPPO",
        "Is PPO with one network that scores each candidate alike.", main=True, results_version=2),
    AgentRow("lagrangian-ppo", "fairrec_gym.agents.ppo.ranker_ppo:LagrangianPPO",
        "Is `ranker-ppo`, with a Lagrange multiplier on the cost.", (Task, Floors), results_version=2),
    AgentRow("generalist", "fairrec_gym.agents.generalist:Generalist",
        "Learns what each candidate earns now and later, with one setting for every task.",
        (Task, Launch, Floors)),
    AgentRow("item-ranker", "fairrec_gym.agents.predicting.predictors:ItemRanker",
        "Ranks the items by a model of the task's reward.", main=True, results_version=2),
    AgentRow("oracle", "fairrec_gym.baselines.ceiling:Oracle",
        "Is `quota` on the simulator's hidden ratings: a reference, not a rival.", main=True),
    AgentRow("ceiling", "fairrec_gym.baselines.ceiling:Ceiling",
        "Gives the most return that any policy can expect: a reference, not a rival.", main=True),
    AgentRow("top-candidate", "fairrec_gym.offline.agent:TopCandidate",
        "Shows the first candidate, as a policy that logs a data set.", offline=True),
    AgentRow("bc", "fairrec_gym.offline.learners:BehaviourCloning",
        "Imitates the policy that logged a data set.", offline=True),
    AgentRow("cql", "fairrec_gym.offline.learners:ConservativeQLearning",
        "Learns from a logged data set by conservative Q-learning.", offline=True),

    AgentRow("random", "fairrec_gym.baselines.launch_rules:Random",
        "Draws uniformly from the live items.", (Launch,), main=True),
    AgentRow("greedy", "fairrec_gym.baselines.launch_rules:Greedy",
        "Shows whatever has done best so far.", (Launch,), main=True),
    AgentRow("thompson", "fairrec_gym.baselines.launch_rules:Thompson",
        "Shows the best by a draw from each item's posterior.", (Launch,), main=True),
    AgentRow("ucb", "fairrec_gym.baselines.launch_rules:UpperConfidenceBound",
        "Adds a bonus that falls with an item's showings to its chance of a hit.", (Launch,), main=True),
    AgentRow("fairco", "fairrec_gym.baselines.launch_rules:FairCo",
        "Adds each item's lag behind its due to its relevance.", (Launch,), main=True, results_version=2),
    AgentRow("bayes", "fairrec_gym.baselines.launch_rules:Bayes",
        "Shows the item with the highest expected reward for this step.", (Launch,), main=True),
    AgentRow("candidate-ppo", "fairrec_gym.baselines.launch_ppo:LaunchCandidatePPO",
        "Chooses among the live items with PPO and a stock network.", (Launch,), main=True),
    AgentRow("ranker-ppo", "fairrec_gym.baselines.launch_ppo:LaunchRankerPPO",
        "Is PPO with one network that scores each live item alike.", (Launch,), main=True, results_version=2),
    AgentRow("launcher", "fairrec_gym.agents.launch.launcher:Launcher",
        "Scores each item by a network that is trained on episodes of its own model.", (Launch,), main=True),
    AgentRow("oracle", "fairrec_gym.baselines.launch_rules:Oracle",
        "Is `bayes`, knowing each item's hidden merit: a reference, not a rival.", (Launch,), main=True),

    AgentRow("random", "fairrec_gym.baselines.scores:RandomCandidate",
        "Draws a slot uniformly.", (Floors,), main=True),
    AgentRow("greedy", "fairrec_gym.baselines.floors_rules:Greedy",
        "Shows the most relevant candidate, whatever is owed.", (Floors,), main=True),
    AgentRow("pay-first", "fairrec_gym.baselines.floors_rules:PayFirst",
        "Pays what is owed at once, and is then greedy.", (Floors,), main=True),
    AgentRow("deadline", "fairrec_gym.baselines.floors_rules:Deadline",
        "Is greedy until it must pay.", (Floors,), main=True),
    AgentRow("paced", "fairrec_gym.baselines.floors_rules:Paced",
        "Puts a price on each supplier's lag and appeal, and keeps a deadline.", (Floors,), main=True),
    AgentRow("hedged", "fairrec_gym.baselines.floors_rules:Hedged",
        "Prices the risk that the period ends too soon, and lets costly suppliers go.", (Floors,), main=True),
    AgentRow("candidate-ppo", "fairrec_gym.baselines.stock:CandidatePPO",
        "Chooses among the suppliers with PPO and a stock network.", (Floors,)),
    AgentRow("ranker-ppo", "fairrec_gym.agents.ppo.ranker_ppo:RankerPPO",
        "Is PPO with one network that scores each supplier alike.", (Floors,), results_version=2),
]
# fmt: on
# An agent is written for one form of action and observation.
FORM = with_role(Role.FORM)
# What an agent may ask for. Any other keyword would give it another task than its rivals'.
MAY_SET = with_role(Role.AGENT_MAY_SET)


def agents_of(task: Task | type[Task] = Task) -> dict[str, AgentRow]:
    if task.own_agents:
        versions = {row.name: row.results_version for row in AGENTS}
        return {
            name: AgentRow(name, target, "", main=True, results_version=versions.get(name, 1))
            for name, target in task.own_agents.items()
        }
    bases = (task if isinstance(task, type) else type(task)).__mro__
    nearest = next(base for base in bases if any(base in row.tasks for row in AGENTS))
    return {row.name: row for row in AGENTS if nearest in row.tasks}


def main_agents(task: type[Task] = Task) -> list[str]:
    return [name for name, row in agents_of(task).items() if row.main]


def online_agents(task: type[Task] = Task) -> list[str]:
    return [name for name, row in agents_of(task).items() if not row.offline]


def is_ours(name: str) -> bool:
    return any(row.name == name for row in AGENTS)


def results_version(name: str, task: Task | type[Task]) -> int:
    row = agents_of(task).get(name)
    return row.results_version if row else 1


def agent_class(agent: str | type, task: Task | type[Task] = Task) -> type[Agent]:
    """From its name on this task, `module:Class`, or a class: an `Agent` or a Stable-Baselines3 algorithm."""
    names = {name: row.target for name, row in agents_of(task).items()}
    if isinstance(agent, str) and is_ours(agent) and agent not in names:
        raise InputError(f"{agent} is for another task. Here, choose from: {', '.join(names)}.")
    found = plugins.load("agent", agent, names) if isinstance(agent, str) else agent
    if isinstance(found, type) and issubclass(found, Agent):
        return found
    from stable_baselines3.common.base_class import BaseAlgorithm

    from fairrec_gym.harness.sb3.agent import agent_for

    if isinstance(found, type) and issubclass(found, BaseAlgorithm):
        return agent_for(found, task.own_candidates or task.slot_per_group)
    raise InputError(f"{agent!r} is neither a fairrec_gym.Agent class nor a Stable-Baselines3 algorithm.")


def fixed_form(cls: type[Agent]) -> tuple[str, ...]:
    """An SB3 algorithm is built to the spaces that it is given, so its form is only a default."""
    return () if getattr(cls, "any_form", False) else FORM


def wanted_keywords(
    cls: type[Agent], keywords: Mapping[str, Any], options: Mapping[str, object] | None = None
) -> dict[str, Any]:
    """The agent's environment keywords, with the user's on top."""
    own = Agent.env_settings | cls.env_settings_for(options or {})
    if others := sorted(own.keys() - set(MAY_SET)):
        raise InputError(f"{cls.__name__}.env_settings may set {', '.join(MAY_SET)}, but not {others[0]}.")
    for name in own.keys() & keywords.keys() & set(fixed_form(cls)):
        if keywords[name] != own[name]:
            raise InputError(f"{cls.__name__} needs {name}={own[name]!r}, not {keywords[name]!r}.")
    return own | dict(keywords)


def refusal(cls: type[Agent], visible: Visible, options: Mapping[str, object]) -> str | None:
    if visible.play.slate_size > 1 and cls.no_slates:
        return f"{cls.__name__} cannot rank a slate: {cls.no_slates}."
    reason = cls.refusal(visible, options)
    return reason and f"{cls.__name__} cannot play this environment: {reason}."


def build_agent(
    cls: type[Agent], scenario: Scenario, seed: int, options: Mapping[str, object], device: str = "auto"
) -> Agent:
    return build_on(cls, scenario.visible, seed, options, device, scenario.world.answers)


def build_on(
    cls: type[Agent],
    visible: Visible,
    seed: int,
    options: Mapping[str, object],
    device: str,
    answers: Answers | None = None,
) -> Agent:
    """`answers` reach only an agent that reads hidden data."""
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
