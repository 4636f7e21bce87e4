"""What a reader needs to repeat a leaderboard: the command, the settings, the worlds and the versions."""

import shlex
from collections.abc import Sequence

from fairrec_gym.records.benchmark_run import BenchmarkRun, Values
from fairrec_gym.report.leaderboard import REFERENCE
from fairrec_gym.report.tables import Table
from fairrec_gym.report.variants import name_and_value, typed


def repeat_command(runs: Sequence[BenchmarkRun], settings: Sequence[str], against: str = REFERENCE) -> str:
    """`runs` are of one environment and setting, and `settings` are that environment's varied ones."""
    key = runs[0].key
    given = {name: value for run in runs for name, value in run.given.items()}
    seeds = 1 + max(run.key.seed for run in runs)
    agents, options, varied = _agents(runs)
    for name, value in map(name_and_value, settings):
        varied.setdefault(name, {} if key.setting else {"none": None})[value] = None
    module = key.keywords["task"].rpartition(":")[0]  # A user's task is registered by importing it.
    env = f"{module}:{key.env}" if module else key.env
    words = ["fairrec", "bench", "--env", env, "--agents", ",".join(agents)]
    words += ["--seeds", str(seeds), "--steps", str(key.steps)]
    for name, value in given.items():
        words += ["--set", f"{name}={typed(value)}"]
    for target, value in options.items():
        words += ["--option", f"{target}={typed(value)}"]
    for target, values in varied.items():
        words += ["--vary", f"{target}={','.join(values)}"]
    if against != REFERENCE:
        words += ["--against", against]
    if any(run.published for run in runs):
        words.append("--published")
    return shlex.join([*words, "--out", "repeat"])


def settings_table(runs: Sequence[BenchmarkRun]) -> Table:
    keys = [run.key for run in runs]
    rows = {name: typed(value) for name, value in keys[0].keywords.items() if value is not None}
    rows |= {f"World {key.seed}": key.world for key in sorted(keys, key=lambda key: key.seed)}
    for key in keys:
        own = key.agent_keywords | key.options
        rows[f"Agent {key.label}"] = ", ".join(f"{name}={typed(value)}" for name, value in own.items())
        rows |= {f"Module {module}": digest for module, digest in key.code.items()}
        if key.data:
            rows[f"Data set of {key.label}, world {key.seed}"] = key.data
    made = [run for run in runs if not run.published]
    rows["Device"] = ", ".join(sorted({run.device for run in made}))
    for name in made[0].versions if made else ():
        rows[name] = ", ".join(sorted({run.versions.get(name, "unknown") for run in made}))
    if releases := {run.key.version for run in runs if run.published}:
        rows["Published rows were made by"] = ", ".join(sorted(releases))
    return Table("Settings and versions", ["Setting", "Value"], list(rows.items()), labels=2)


def _agents(runs: Sequence[BenchmarkRun]) -> tuple[list[str], Values, dict[str, dict[str, None]]]:
    """The words of --agents, the value of each --option, and the values of each --vary."""
    agents: dict[str, str] = {}
    options: Values = {}
    varied: dict[str, dict[str, None]] = {}
    for run in runs:
        key, label = run.key, run.key.plain_label
        agents[label] = label if label == key.agent else f"{label}={key.agent}"
        for name, value in run.given_options.items():
            if name in key.variant:
                varied.setdefault(f"{label}.{name}", {})[typed(value)] = None
            else:
                options[f"{label}.{name}"] = value
    for target in options.keys() & varied.keys():  # It was fixed in one call, and varied in another.
        varied[target][typed(options.pop(target))] = None
    return list(agents.values()), options, varied
