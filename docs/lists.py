"""Writes the manual's lists of keywords, agents and metrics from the code's tables: `python docs/lists.py`.

A list stands between the lines `<!-- list NAME -->` and `<!-- end -->`, where NAME is a key of `LISTS`.
"""

import re
from dataclasses import fields
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Literal, Union, get_args, get_origin, get_type_hints

from fairrec_gym.data.read_options import CatalogueOptions, ReadOptions
from fairrec_gym.engine.actions import ACTION_FORMS
from fairrec_gym.engine.rewards import REWARDS
from fairrec_gym.engine.task import Task
from fairrec_gym.harness.metrics import METRICS
from fairrec_gym.harness.registry import AGENTS
from fairrec_gym.models import ENCODERS, SIMULATORS
from fairrec_gym.plugins import Between
from fairrec_gym.settings import PlaySettings, WorldKeywords
from fairrec_gym.tasks import TASK_CLASSES
from fairrec_gym.world.groups import GROUPINGS
from fairrec_gym.world.protocols import PROTOCOLS

DOCS = Path(__file__).resolve().parent
BLOCK = re.compile(r"^<!-- list (\w+) -->\n.*?^<!-- end -->$", re.MULTILINE | re.DOTALL)
TASKS = [resolve_name(target) for target in TASK_CLASSES.values()]
# The keywords that name one of our parts.
PARTS = {
    "action": ACTION_FORMS,
    "reward": REWARDS,
    "protocol": PROTOCOLS,
    "simulator": SIMULATORS,
    "encoder": ENCODERS,
    "groups": GROUPINGS,
}
# An agent's page, by how its `module:Class` starts. The first match counts. Any other has a page of its own.
AGENT_PAGES = {
    r"baselines\.rerank:(FairCo|ProviderMaxMin|FrankWolfe)": "fair-rankers.md",
    r"baselines\.(scores:RandomCandidate|stock:Candidate)": "../environments/candidates.md",
    r"agents\.ppo\.ranker_ppo": "../environments/candidates.md",
    r"baselines\.(scores|rerank|bandits|ceiling:Oracle)": "references.md",
    r"baselines\.ceiling": "planner.md",
    r"baselines\.ddpg": "a2fair.md",
    r"baselines\.stock": "stock.md",
    r"offline": "../guides/offline.md",
}
SIMULATOR_PAGES = {
    "bpmf": "validity/audit.md#selection-bias",
    "bpmf-mean": "validity/audit.md#selection-bias",
    "bpmf-mnar": "validity/audit.md#a-simulator-for-selection-bias",
    "implicit": "guides/purchases.md",
}
DIRECTIONS = {1: " ↑", -1: " ↓", 0: ""}


def task_link(task):
    return f"[{task.__name__}](../environments/{task.__name__.lower()}.md)"


def allowed_values(hint):
    """The range or the choices that a type states, or nothing."""
    if get_origin(hint) is Literal:
        return ", ".join(get_args(hint))
    if isinstance(hint, Between):
        return f"{hint.low:,.10g} to {hint.high:,.10g}"
    stated = "".join(map(allowed_values, get_args(hint)))
    is_also_any_number = get_origin(hint) is Union and float in get_args(hint)
    return f"a number, or {stated}" if stated and is_also_any_number else stated


def with_default(table, field):
    """Such as "`horizon=15` (1 to 1,000)". A keyword that is unset by default stands alone."""
    default = "" if field.default is None else f"={field.default!r}".replace("'", '"')
    hint = get_type_hints(table, include_extras=True)[field.name]
    values = ", ".join(PARTS.get(field.name, ())) or allowed_values(hint)
    return f"`{field.name}{default}`" + (f" ({values})" if values else "")


def keywords(table):
    return [f"- {with_default(table, field)}: {field.metadata['meaning']}" for field in fields(table)]


def part_keywords():
    """A task's and a simulator's page says what its keywords mean."""
    parts = {task_link(task).replace("../", ""): task for task in TASKS if fields(task)}
    for name, target in SIMULATORS.items():
        if fields(simulator := resolve_name(target)):
            parts[f'[`simulator="{name}"`]({SIMULATOR_PAGES[name]})'] = simulator
    return [
        f"- {link}: {', '.join(with_default(part, field) for field in fields(part))}"
        for link, part in parts.items()
    ]


def agent_page(row):
    place = row.target.removeprefix("fairrec_gym.")
    return next((page for start, page in AGENT_PAGES.items() if re.match(start, place)), f"{row.name}.md")


def agents():
    lines = []
    for task in (Task, *TASKS):
        rows = [row for row in AGENTS if task in row.tasks]
        if rows and task is not Task:
            lines += ["", f"{task_link(task)} has these agents instead:", ""]
        for row in rows:
            name = f"[`{row.name}`]({agent_page(row)})" if task is Task else f"`{row.name}`"
            name = f"**{name}**" if row.main else name
            lines.append(f"- {name} {row.summary[0].lower()}{row.summary[1:]}")
    return lines


def metrics():
    def listed(table):
        return [f"- `{name}`{DIRECTIONS[metric.sign]}: {metric.meaning}" for name, metric in table.items()]

    lines = listed(METRICS)
    for task in TASKS:
        if task.own_metrics:
            lines += ["", f"{task_link(task)} adds these:", "", *listed(task.own_metrics)]
    return lines


LISTS = {
    "play": partial(keywords, PlaySettings),
    "world": partial(keywords, WorldKeywords),
    "log": partial(keywords, ReadOptions),
    "catalogue": partial(keywords, CatalogueOptions),
    "parts": part_keywords,
    "agents": agents,
    "metrics": metrics,
}


def filled(text):
    def block(found):
        return "\n".join([f"<!-- list {found[1]} -->", "", *LISTS[found[1]](), "", "<!-- end -->"])

    return BLOCK.sub(block, text)


if __name__ == "__main__":
    for page in sorted(DOCS.glob("**/*.md")):
        if (text := filled(page.read_text("utf-8"))) != page.read_text("utf-8"):
            page.write_text(text, "utf-8")
            print(f"Rewrote {page.relative_to(DOCS.parent)}.")
