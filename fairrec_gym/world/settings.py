"""A world's keywords, checked together, with the parts that they name."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self, TypeGuard, TypeVar

from fairrec_gym import plugins
from fairrec_gym.data.datasets import DATASETS, is_full_matrix
from fairrec_gym.data.read_options import CatalogueOptions, ReadOptions
from fairrec_gym.errors import InputError, check_choice
from fairrec_gym.models import ENCODERS, SIMULATORS
from fairrec_gym.models.bpmf import Bpmf
from fairrec_gym.models.simulator import RealAnswers, Simulator
from fairrec_gym.plugins import Role
from fairrec_gym.settings import KEYWORDS, WorldKeywords, with_role
from fairrec_gym.world.new_items import WEIGHTS
from fairrec_gym.world.protocols import PROTOCOLS, Protocol
from fairrec_gym.world.sampling import DEFAULT_SKEW

T = TypeVar("T")
VECTORS, SOURCES = with_role(Role.FILE_PER_WORLD), with_role(Role.FILE)
JUDGED_BY_FINGERPRINT = with_role(Role.MANY_SPELLINGS)
# The fingerprint and the cache hold these, or what comes of them, in places of their own. Any other keyword
# of the view or the world enters by its name, so a new one need not be listed.
_IN_KEYS_ALREADY = {
    *("dataset", "protocol", "world_seed", "sample_density", "sample_skew", "simulator", "encoder"),
    *("ratings", "eligible", "user_vectors", "item_vectors", "groups", "group_count", "weights"),
    *JUDGED_BY_FINGERPRINT,
}
SEED_MARK = "{world_seed}"
# The data sets whose ids have rare_items="parabola". It does not turn up on them.
PARABOLA_DATASETS = ("ml-100k", "ml-1m", "coat", "yahoo-r3", "synthetic")


def is_per_world(source: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(source, str | os.PathLike) and SEED_MARK in os.fspath(source)


def of_world(source: T, world_seed: int) -> T | str:
    """Each world shows other ratings and needs its own vectors, so their path may hold its seed."""
    return os.fspath(source).replace(SEED_MARK, str(world_seed)) if is_per_world(source) else source


@dataclass(frozen=True, eq=False)
class WorldSettings(WorldKeywords):
    # The fields of these are keywords too.
    reading: ReadOptions = field(default_factory=ReadOptions)
    catalogue: CatalogueOptions = field(default_factory=CatalogueOptions)
    simulator_part: Simulator = field(kw_only=True)

    def __post_init__(self) -> None:
        plugins.check_fields(self)
        check_choice("dataset", self.dataset, [*DATASETS, "custom"])
        check_choice("encoder", self.encoder, ENCODERS)
        if isinstance(self.simulator_part, Bpmf):
            usual = "parabola" if self.dataset in PARABOLA_DATASETS else "peers"
            self.simulator_part.by_peers = (self.rare_items or usual) == "peers" and not self.reading.feedback
        if self.dataset == "custom" and self.ratings is None:
            raise InputError("A Custom environment needs ratings=, a file or a data frame.")
        if self.dataset != "custom" and (self.ratings is not None or self.reading != ReadOptions()):
            raise InputError(
                f"{self.dataset} brings its own ratings and scale. For yours, use FairRec-Custom-v0."
            )
        if (self.user_vectors is None) != (self.item_vectors is None):
            raise InputError("Give both user_vectors= and item_vectors=, or neither.")
        if self.item_vectors is not None and self.encoder != "pmf":
            raise InputError("Give encoder= or vectors of your own, not both.")
        needs_misses = self.protocol in ("published", "logged") or self.simulator in SIMULATORS
        if self.reading.feedback and needs_misses:
            raise InputError(
                'With feedback="implicit" there are no misses. Leave out protocol= and simulator=.'
            )
        if self.protocol_part.splits_items:
            check_choice("weights", self.weights, WEIGHTS)
        if self.simulator == "implicit":
            raise InputError('simulator="implicit" is for purchases or plays alone. Set feedback="implicit".')
        if not self.is_full_matrix and (self.has_real_answers or self.sampling):
            raise InputError(
                'sample_density=, sample_skew= and simulator="real" are for a full matrix: KuaiRec or '
                'Jester. For real answers from any other log, use protocol="logged".'
            )

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """From those of `keywords` that are its own."""
        protocol = keywords.get("protocol", cls.protocol)
        dataset = keywords.get("dataset", cls.dataset)
        default = _default_simulator(dataset, protocol, keywords.get("feedback"))
        name = plugins.importable_name("simulator", keywords.get("simulator") or default)
        simulator = plugins.load_class("simulator", name, SIMULATORS, Simulator)
        values = _among(keywords, WorldKeywords)
        values["simulator"] = None if name == default else name
        if is_full_matrix(dataset):
            sampling = {"sample_density": DATASETS[dataset].sample_density, "sample_skew": DEFAULT_SKEW}
            values |= {name: usual for name, usual in sampling.items() if values.get(name) is None}
        return cls(
            **values,
            reading=ReadOptions(**_among(keywords, ReadOptions)),
            catalogue=CatalogueOptions(**_among(keywords, CatalogueOptions)),
            simulator_part=simulator.from_keywords(keywords),
        )

    def own_keywords(self) -> dict[str, Any]:
        return _among(vars(self), WorldKeywords) | asdict(self.reading) | asdict(self.catalogue)

    def key(self, role: Role) -> list[dict[str, object]]:
        """What the keywords with this role add to a key by name. At its default, a keyword adds nothing."""
        names = [name for name in with_role(role) if name not in _IN_KEYS_ALREADY]
        values = self.own_keywords()
        return [{name: values[name]} for name in names if values[name] != KEYWORDS[name].default]

    def keywords(self) -> dict[str, Any]:
        """With the simulator's."""
        return self.own_keywords() | self.simulator_part.settings()

    @property
    def protocol_part(self) -> Protocol:
        return _protocol(self.protocol)

    @property
    def simulator_name(self) -> str:
        return self.simulator or _default_simulator(self.dataset, self.protocol, self.reading.feedback)

    @property
    def is_full_matrix(self) -> bool:
        return is_full_matrix(self.dataset)

    @property
    def has_real_answers(self) -> bool:
        """Whether a full matrix answers, and no simulator."""
        return isinstance(self.simulator_part, RealAnswers)

    @property
    def prior_key(self) -> list[str]:
        """What `rare_items` adds to a simulator's key."""
        return ["peers"] if getattr(self.simulator_part, "by_peers", False) else []

    @property
    def sampling(self) -> list[float]:
        """The density and skew of a full matrix's thin sample. Empty for any other data."""
        return [abs(value) for value in (self.sample_density, self.sample_skew) if value is not None]


def _default_simulator(dataset: str, protocol: str, feedback: str | None) -> str:
    own = "implicit" if feedback == "implicit" else _protocol(protocol).simulator
    return "real" if is_full_matrix(dataset) else own


def _among(keywords: Mapping[str, object], settings: type) -> dict[str, Any]:
    return {field.name: keywords[field.name] for field in fields(settings) if field.name in keywords}


def _protocol(name: str) -> Protocol:
    protocol = plugins.load("protocol", name, PROTOCOLS)
    if not isinstance(protocol, Protocol):
        raise InputError(f"protocol={name!r} is not a fairrec_gym.Protocol.")
    return protocol
