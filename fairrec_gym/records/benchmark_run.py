"""One run of a benchmark: the key that decides its result, and what it measured."""

from dataclasses import MISSING, dataclass, field, fields
from typing import Any

from fairrec_gym.records import user_code

Values = dict[str, Any]  # keywords or options by name, as JSON
Columns = dict[str, list[Any]]  # a table, by the names of its columns

OTHER_RELEASE = "a release of fairrec-gym whose results differ"
_MAIN = "__main__, or of a value that it sets"
# What it means if these fields of two keys differ. Their values would tell a reader nothing.
_MEANINGS = {
    "world": "other data (its world has another fingerprint)",
    "data": "another offline data set",
    "names": "other titles or group names",
    "results_version": OTHER_RELEASE,
}


@dataclass(frozen=True, kw_only=True)
class WorldKey:
    """The part of a key that all agents in one world have in common."""

    steps: int
    scored_users: str = "test"
    env: str
    env_code: user_code.Digests  # of the user's own task, reward, protocol and simulator
    keywords: Values  # every one, with files by their names alone
    seed: int
    world: str  # its fingerprint
    names: str  # a digest of the titles and group names
    setting: Values  # the keyword that is varied, and its value here


@dataclass(frozen=True, kw_only=True)
class RunKey(WorldKey):
    """All that decides a run's result."""

    version: str
    label: str
    agent: str
    options: Values
    agent_keywords: Values  # those that the agent sets for itself
    results_version: int
    code: user_code.Digests  # of the user's own agent and parts
    variant_of: str  # the label whose option is varied
    variant: Values  # that option, and its value here
    data: str | None  # the checksum of an offline agent's data set

    @property
    def plain_label(self) -> str:
        """The label that an agent's variants share."""
        return self.variant_of or self.label

    def difference(self, wanted: "RunKey") -> str | None:
        """The first way in which this run is not the wanted one, in words that follow "It was made with"."""
        for name, was in vars(self).items():
            now = getattr(wanted, name)
            if was == now:
                continue
            if name in _MEANINGS:
                return _MEANINGS[name]
            if name in ("code", "env_code"):
                edited = user_code.changed(was, now).replace("__main__", _MAIN)
                words = f"another version of {edited}" if edited else None
            elif isinstance(was, dict):
                words = _other_value(was, now)
            else:
                words = _other_value({name: was}, {name: now})
            if words:
                return words
        return None


@dataclass(frozen=True, eq=False, kw_only=True)
class BenchmarkRun:
    key: RunKey
    given: Values  # the user's own keywords, for the command that repeats the run
    given_options: Values
    published: bool
    summary: dict[str, int | float]  # With float alone, a count would be read back as 12.0.
    reads_hidden: bool
    missed_bound: bool  # on validation users
    own_vectors: bool  # whether the embeddings were the user's
    fairness_metric: str  # the one that fits the task
    reaches_every_group: bool  # whether an episode has a step for each group
    test_users: int
    users_left_out: int  # for having too few liked items, or too few on offer
    steps_taken: int | None  # These three are None if they were not recorded.
    validation_steps: int | None
    cpu_seconds: float | None
    device: str
    # A published row has none of the rest.
    curve: list[Values] = field(default_factory=list)  # a row for each check on validation users
    scalars: dict[str, Columns] = field(default_factory=dict)  # what the agent logged, by name
    users: Columns = field(default_factory=dict)
    groups: Columns = field(default_factory=dict)
    item_counts: list[int] = field(default_factory=list)  # how often each item was shown, in falling order
    sample: Columns = field(default_factory=dict)  # the steps of one visit
    items: Columns = field(default_factory=dict)  # Only some tasks give these two.
    progress: Columns = field(default_factory=dict)
    task_metrics: dict[str, Values] = field(default_factory=dict)  # how to show each of the task's own
    versions: dict[str, str] = field(default_factory=dict)  # of the libraries
    # Its files travel here, since a worker on another machine shares no disk with the sweep.
    run_folder: dict[str, bytes] = field(default_factory=dict)

    def stored(self) -> Values:
        return _without_defaults(self) | {"key": _without_defaults(self.key)}


def _without_defaults(record: RunKey | BenchmarkRun) -> Values:
    defaults = {
        f.name: f.default if f.default_factory is MISSING else f.default_factory() for f in fields(record)
    }
    return {name: value for name, value in vars(record).items() if value != defaults[name]}


def _other_value(was: Values, now: Values) -> str | None:
    for name in now | was:
        old, new = (f"{name}={own[name]!r}" if name in own else f"{name} unset" for own in (was, now))
        if old != new:
            return f"{old}, and this sweep has {new}"
    return None
