"""What run folders, served folders, ledgers and logged data sets hold. Each is checked when it is read."""

from dataclasses import asdict, dataclass, field

from typing_extensions import TypedDict  # pydantic takes the one in `typing` only from Python 3.12

from fairrec_gym.errors import check_whole
from fairrec_gym.records import migrations
from fairrec_gym.records.storage import Document, Store
from fairrec_gym.records.user_code import Digests

Checksums = dict[str, str]  # by path within a folder
Counts = tuple[list[float], list[float], list[float]]  # each group's showings, its hits, and its due


@dataclass(frozen=True)
class Origin:
    fingerprint: str
    keywords: Document
    in_memory: list[str] = field(default_factory=list)  # keywords whose data it does not hold
    code: Digests = field(default_factory=dict)  # of the user's own task, reward, protocol and simulator
    columns_by_position: bool = False  # how a log without a header is read

    def stored(self) -> Document:
        """Plain values, since a saved model pickles them."""
        return {"format": _ORIGINS.format} | asdict(self)

    @staticmethod
    def from_stored(stored: Document) -> "Origin":
        return _ORIGINS.load(migrations.origin_document(stored), "The record of its training")


_ORIGINS = Store(Origin, "Train it again.", migrations.ORIGINS)


@dataclass
class RunRecord:
    """run.json: what was trained, what that took, and which checkpoint was kept."""

    agent: str
    agent_code: Digests | None  # of the user's own code, as is `env_code`
    options: dict[str, object]
    env: str
    world: str  # its fingerprint
    keywords: Document
    in_memory: list[str]  # the keywords whose data was not a file
    env_code: Digests
    seed: int
    steps: int  # the budget
    device: str | None
    curve: list[dict[str, int | float]]  # each checkpoint's metrics on validation users
    scalars: dict[str, dict[str, list[int | float]]]  # by name: the "steps", and the "value" at each
    versions: dict[str, str]  # of the libraries
    columns_by_position: bool  # whether a log without a header is read that way
    steps_taken: int
    validation_steps: int | None
    cpu_seconds: float | None
    finished: bool
    failure: str | None  # why it was refused
    checkpoint: str | None  # the kept one's folder
    checksums: Checksums | None  # SHA-256, of that folder's files
    kept: int | None  # its index in `curve`
    sample: str | None  # of how the agent acted, which it must repeat if its code has changed

    @property
    def origin(self) -> Origin:
        return Origin(self.world, self.keywords, self.in_memory, self.env_code, self.columns_by_position)


@dataclass(frozen=True)
class ServedRecord:
    version: str
    agent: str
    options: dict[str, object]
    seed: int
    code: Digests
    origin: Document  # It has a format of its own.
    encoder: str
    scale: tuple[int | float, ...]
    lowest_hit: float
    whole_log: bool
    checksums: Checksums


@dataclass(frozen=True)
class ServedNames:
    users: list[str]
    items: list[str]
    groups: list[str]
    titles: dict[str, str]
    pooled: dict[str, str]  # the supplier of each item that `max_groups=` pooled
    returned: dict[str, list[str]]  # by user: bought, and left out of the log as returned


@dataclass
class ItemLife:
    """A served item's counts, since it was added or its last life ended."""

    showings: float = 0
    hits: float = 0
    expected_hits: float = 0
    age: float = 0


@dataclass
class LedgerRecord:
    __pydantic_config__ = {"allow_inf_nan": False}  # noqa: RUF012

    scale: tuple[float, float] | None
    visits: int  # that fill the episode
    steps: int = 0  # of the episode
    groups: list[str] = field(default_factory=list)
    total: Counts = ([], [], [])
    episode: Counts = ([], [], [])
    bound: float | None = None
    cost: tuple[float, float] = (0, 0)  # the sum of `Episode.cost` over those that ended under this bound
    credit: float = 0  # the excess that the bound allowed them and they did not use; below 0, a debt
    ratings: dict[str, dict[str, float]] = field(default_factory=dict)  # by user and item
    eligible: dict[str, list[str]] = field(default_factory=dict)  # by user
    awaited: dict[str, list[str]] = field(default_factory=dict)  # by user: shown, and not yet answered
    added: dict[str, str] = field(default_factory=dict)  # each new item's supplier
    tried: dict[str, int] = field(default_factory=dict)  # each new item's showings in its trial
    trial_credit: float = 0  # the showings that new items may have now
    lives: dict[str, ItemLife] = field(default_factory=dict)  # by item, for a task's `new_item_server`
    retired: set[str] = field(default_factory=set)
    forgotten: set[str] = field(default_factory=set)  # the marks of `ForgottenUsers`
    keys: dict[str, str] = field(default_factory=dict)  # their key in hex, under each passage's pad

    def __post_init__(self) -> None:
        check_whole("visits", self.visits, 1, 2**31)
        check_whole("steps", self.steps, 0, 2**62)
        for key in self.keys.values():
            check_whole("each key", int(key, 16), 0, 2**192 - 1)
        for counts in (*self.total, *self.episode):
            if len(counts) != len(self.groups) or min(counts, default=0) < 0:
                raise ValueError("each group needs counts of 0 or more")


# Not a dataclass, since `collect` returns it as a dict, and one of its keys is a word of Python's.
DataSetDescription = TypedDict(
    "DataSetDescription",
    {
        "policy": str,
        "policy_code": Digests,
        "policy_steps": int,
        "epsilon": float,
        "seed": int,
        "return": float,
        "action": str,
        "env": str,
        "world": str,
        "world_seed": int,
        "keywords": dict[str, object],
        "steps": int,
        "episodes": int,
        "checksum": str,
    },
)

RUNS = Store(RunRecord, "Train it again.", migrations.RUNS)
SERVED = Store(ServedRecord, "Export the run again.", migrations.SERVED)
SERVED_NAMES = Store(ServedNames, SERVED.remedy, migrations.SERVED_NAMES)
LEDGERS = Store(LedgerRecord, "Restore it from a copy.", migrations.LEDGERS)
DATA_SETS = Store(DataSetDescription, "Collect it again.", migrations.DATA_SETS)
