"""`fairrec collect`."""

import math
from pathlib import Path

from fairrec_gym import Run
from fairrec_gym.draws import stream
from fairrec_gym.engine.observations import ObservationLayout
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.errors import InputError, check_number, check_whole
from fairrec_gym.memory import check_fits
from fairrec_gym.offline.data_sets import check_writable, checked_description, write_data_set
from fairrec_gym.offline.exploring import as_logged, explore, mean_return
from fairrec_gym.offline.log import Log
from fairrec_gym.records import user_code

DEFAULT_STEPS = 30_000
DEFAULT_EPSILON = 0.3
_BYTES_PER_NUMBER = 16  # Collecting holds up to four float32 copies of an observation.


def collect(
    run: Run, out: Path | str, *, steps: int = DEFAULT_STEPS, epsilon: float = DEFAULT_EPSILON, seed: int = 0
) -> dict[str, object]:
    """Logs an exploring policy with train users as a Minari data set, and returns its description.

    Args:
        run: What `train` or `load_run` gives, for an agent that acts on candidates or items.
        out: A new folder.
        steps: The most steps. Only whole episodes are kept.
        epsilon: The chance that a random candidate or allowed item is shown in place of the agent's choice.
        seed: For the users who come, and for the exploring.
    """
    check_request(steps, epsilon, seed)
    check_writable(Path(out).expanduser())
    if run.agent.reads_hidden:
        raise InputError(f"{run.stored.agent} reads hidden data, and its log would pass that on.")
    config = run.scenario.config
    logged = as_logged(run.scenario)
    check_fits("steps", steps, ObservationLayout(logged.visible).width * _BYTES_PER_NUMBER)
    rng = stream(seed, "logging")
    parts: list[Log] = []
    while (missing := steps - sum(map(len, parts))) > 0:  # Users may leave early, so once may not be enough.
        episodes = math.ceil(missing / (config.play.horizon * config.task.visits))
        parts.append(explore(run, rng.integers(2**31, size=episodes), epsilon, rng))
    log = Log.joined(parts).first(steps)
    logging = {
        "policy": run.stored.agent,
        "policy_code": user_code.digests(run.stored.agent),
        "policy_steps": run.stored.steps_taken,
        "epsilon": float(epsilon),
        "seed": int(seed),
        "return": mean_return(run, log),
    }
    return write_data_set(Path(out).expanduser(), log, logged, logging)


def already_collected(
    folder: Path, agent: str, scenario: Scenario, steps: int, epsilon: float, seed: int
) -> dict[str, object]:
    """The description of the data set in `folder`. It is refused unless this request would give the same."""
    stored = checked_description(folder, scenario.visible)
    description: dict[str, object] = dict(stored)
    asked = {"policy": agent, "policy_code": user_code.digests(agent), "epsilon": epsilon, "seed": seed}
    different = [name for name, value in asked.items() if description[name] != value]
    if not 0 <= steps - stored["steps"] < scenario.config.play.horizon * scenario.config.task.visits:
        different.append("steps")
    if different:
        raise InputError(
            f"{folder} exists, and was collected with {different[0]}={description[different[0]]!r}. "
            "Use the same, or choose a new folder."
        )
    return description


def check_request(steps: int, epsilon: float, seed: int) -> None:
    check_whole("steps", steps, 1, 10**9)
    check_whole("seed", seed, 0, 2**31 - 1)
    check_number("epsilon", epsilon, 0, 1)
