"""From the agents, labels and variations that a user names to the rows of a leaderboard."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fairrec_gym import Agent, InputError, Task
from fairrec_gym.experiments.plan import Entrant
from fairrec_gym.experiments.report.rows import variant_text
from fairrec_gym.harness.registry import FORM, MAY_SET, agent_class, agents_of, main_agents, online_agents
from fairrec_gym.harness.runs import as_json
from fairrec_gym.offline.agent import OfflineAgent
from fairrec_gym.plugins import current_name, name_of
from fairrec_gym.records.benchmark_run import Values
from fairrec_gym.settings import PlaySettings

Named = str | Callable[..., object]  # a name, or the class or function itself
Agents = Named | Sequence[Named] | Mapping[str, Named]
Options = Mapping[Any, Mapping[str, object]]  # by label, or by what has no label but its name
Vary = Mapping[str, Sequence[object]]

ALL = "all"  # every agent of ours that needs no logged data set
_SCRIPT = "__main__:"  # Labels leave it out.


def with_ours(agents: Agents | None, task: type[Task] = Task) -> Agents:
    """With the agents that None or ALL stands for."""
    if isinstance(agents, Mapping):
        return agents
    if agents is None:
        return main_agents(task)
    named = [agents] if isinstance(agents, str) or callable(agents) else agents
    return [agent for name in named for agent in (online_agents(task) if name == ALL else [name])]


def entrants(agents: Agents, options: Options, vary: Vary, task: type[Task] = Task) -> list[Entrant]:
    """One for each label, and for each value of its varied options. The reference is always among them."""
    labelled = by_labels(agents, agents_of(task), [task.reference_agent])
    varied: dict[str, dict[str, Sequence[object]]] = {}  # by label, and then by option
    for target, values in vary.items():
        if "." in target:
            label, name = target.rsplit(".", 1)
            varied.setdefault(label, {})[name] = values
    by_label = options_by_label({**{label: {} for label in varied}, **options}, labelled)
    found = []
    for label, agent in labelled.items():
        cls = agent_class(agent, task)
        own = by_label.get(label, {})
        asked = [one for name, values in varied.get(label, {}).items() for one in _each(name, values, own)]
        # Among the values of an agent's own keyword, None leaves it out.
        variants = [one for one in asked if any(_options_and_keywords(cls, one))]
        has_default = any(_is_default_row(cls, one) for one in variants)
        if label == task.reference_agent or variants != asked or not has_default:
            found.append(_entrant(label, agent, cls, own))
        for variant in variants:
            entrant = _entrant(f"{label} ({variant_text(variant)})", agent, cls, own | variant)
            found.append(replace(entrant, variant_of=label, variant=variant))
    return found


def settings(vary: Vary, keywords: Mapping[str, object]) -> list[dict[str, object]]:
    """What sets each leaderboard of an environment apart. None stands for leaving the keyword out."""
    found: list[dict[str, object]] = []
    for name, values in vary.items():
        if "." not in name:
            found += [{} if one[name] is None else one for one in _each(name, values, keywords)]
    return list({variant_text(setting): setting for setting in found}.values()) or [{}]


def _each(name: str, values: Sequence[object], fixed: Mapping[str, object]) -> list[dict[str, object]]:
    if name in fixed:
        raise InputError(f"Give one {name}, or vary it, not both.")
    if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
        raise InputError(f"To vary {name}, give a list of its values, not {values!r}.")
    plain = [value.item() if hasattr(value, "item") else value for value in values]  # NumPy's numbers
    variants = [as_json({name: value}, f"The values of {name}") for value in plain]
    return list({variant_text(variant): variant for variant in variants}.values())


def options_by_label(options: Options, labels: Collection[str]) -> dict[str, Values]:
    by_label = {name_of(agent).removeprefix(_SCRIPT): dict(own) for agent, own in options.items()}
    if strangers := sorted(by_label.keys() - labels):
        raise InputError(f"There are options for {strangers[0]!r}, but the agents are: {', '.join(labels)}.")
    return by_label


def by_labels(agents: Agents, ours: Collection[str], always: Sequence[str] = ()) -> dict[str, str]:
    """Each agent's name. A label that is one of `ours` must mean that agent."""
    if isinstance(agents, Mapping):
        pairs = [(str(label), current_name("agent", agent)) for label, agent in agents.items()]
    else:
        given = [agents] if isinstance(agents, str) or callable(agents) else agents
        words = [current_name("agent", agent).split("=", 1) for agent in given]
        pairs = [(parts[0].strip().removeprefix(_SCRIPT), parts[-1].strip()) for parts in words]
    labelled: dict[str, str] = {}
    for label, agent in (*pairs, *zip(always, always, strict=True)):
        if not label or not label.isprintable():
            raise InputError(f"{label!r} cannot label a row. Write LABEL=AGENT, with a label of one line.")
        if label in ours and label != agent:
            raise InputError(
                f"{label} is one of our agents, so it cannot label {agent}. Choose another label."
            )
        if labelled.setdefault(label, agent) != agent:
            raise InputError(f"{label!r} labels both {labelled[label]} and {agent}. Give each its own label.")
    return labelled


def _entrant(label: str, agent: str, cls: type[Agent], given: Mapping[str, object]) -> Entrant:
    options, keywords = _options_and_keywords(cls, given)
    return Entrant(label, agent, options, lambda _: keywords, given=given)


def _options_and_keywords(cls: type[Agent], given: Mapping[str, object]) -> tuple[Values, Values]:
    """The keywords are those that an agent may choose for itself, unless it has an option of that name."""
    its_own = set(MAY_SET) - set(FORM) - inspect.signature(cls).parameters.keys()
    options = {name: value for name, value in given.items() if name not in its_own}
    return options, {name: value for name, value in given.items() if name in its_own and value is not None}


def _is_default_row(cls: type[Agent], variant: Mapping[str, object]) -> bool:
    """Whether the variant is the agent as it comes, or sets an option that the agent cannot do without."""
    ((name, value),) = variant.items()
    own = {name: parameter.default for name, parameter in inspect.signature(cls).parameters.items()}
    defaults = PlaySettings().settings() | cls.env_settings | getattr(cls, "defaults", {}) | own
    if name == "data" and issubclass(cls, OfflineAgent):
        return True
    return name in defaults and defaults[name] in (value, inspect.Parameter.empty)
