"""From settings to a world: `Prepared`, then `fit`. Each costly stage is cached under what it depends on."""

import sys
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from fairrec_gym.data.ratings import Dataset, Ratings
from fairrec_gym.data.user_groups import UserGroups, load_user_groups
from fairrec_gym.draws import stream
from fairrec_gym.models.bpmf import SelectionModel
from fairrec_gym.models.simulator import Answers
from fairrec_gym.plugins import Role
from fairrec_gym.records import user_code
from fairrec_gym.records.digests import digest, fingerprint_of
from fairrec_gym.records.formats import Origin
from fairrec_gym.settings import MIN_LIKED, PlaySettings
from fairrec_gym.world.cache import FORMAT, Arrays, cached, frozen, read_only
from fairrec_gym.world.groups import GROUPINGS, named_groups, own_groups, target_shares
from fairrec_gym.world.log import load_log, own_titles, pack, random_hit_rate, unpack
from fairrec_gym.world.new_items import back_catalogue, hit_rates
from fairrec_gym.world.offers import Offers, eligible_offers, playable
from fairrec_gym.world.protocols import random_half
from fairrec_gym.world.sampling import SPLITS, playable_users, shuffle_items, thin_sample, with_newcomers
from fairrec_gym.world.settings import WorldSettings
from fairrec_gym.world.vectors import default_encoding, fit_vectors, own_vectors
from fairrec_gym.world.visible import Visible

if TYPE_CHECKING:
    from fairrec_gym.engine.task import Task


@dataclass(frozen=True)
class Identity:
    """Digests that say which worlds share what."""

    log: str
    view: str  # the visible ratings, and the split of the users
    answers: str  # those, and the simulator
    whole: str  # those, and the groups and the encoder


@dataclass(frozen=True, eq=False, repr=False)
class World:
    """All that is fitted once and then frozen. A mechanic may read it; an agent gets only `visible`."""

    visible: Visible
    answers: Answers  # with `lowest_hit`, and `best_miss`: the highest rating that is no hit
    offers: Offers
    similarity_vectors: np.ndarray  # (items, k) unit vectors from the default encoder
    liked_starts: np.ndarray  # (users + 1,) into `liked_items`
    liked_items: np.ndarray  # each user's liked visible items
    noise_key: int  # for `fixed_uniform`; our own draws use this key and the next three
    identity: Identity
    seed: int  # `world_seed`
    user_groups: UserGroups | None = None  # for reporting alone


class Prepared:
    """All that a world needs and that takes no fitting. Whatever can be refused is refused here.

    `triples` is the digest of the data set's ratings. Every user must be open to `steps` items.
    """

    def __init__(
        self, settings: WorldSettings, dataset: Dataset, triples: str, steps: int, uses_cache: bool = True
    ) -> None:
        self.settings, self.dataset, self.triples = settings, dataset, triples
        seed, protocol = settings.world_seed, settings.protocol
        self.view_key = [triples, seed, protocol, *_code(protocol), *settings.sampling]
        self.view_key += settings.key(Role.VIEW)
        build = partial(_view, dataset.ratings, settings)
        self.view = view = _cached_for(protocol, "view", self.view_key, build) if uses_cache else build()
        self.ratings = ratings = unpack(view)  # the visible ones

        offers = Offers(view["offer_starts"], view["offer_items"], bool(view["offers_allow"][0]))
        self.offers = eligible_offers(offers, ratings, settings.eligible)
        self.splits = playable(self.offers, len(ratings.items), {name: view[name] for name in SPLITS}, steps)
        self.left_out = len(ratings.users) - sum(map(len, self.splits.values()))

        self.suppliers = own_groups(settings)
        if self.suppliers is None:
            groups, self.group_names = GROUPINGS[settings.groups](ratings, dataset, settings)
        else:
            groups, self.group_names = named_groups(ratings, self.suppliers, settings.catalogue.max_groups)
        self.groups = read_only(groups.astype(np.int32))
        # Where `weights` is about items, a group can expect a share that goes by its size.
        weights = "size" if settings.protocol_part.splits_items else settings.weights
        self.targets = read_only(target_shares(groups, self.group_names, weights))

        self.user_groups = None
        if settings.user_groups is not None:
            self.user_groups = load_user_groups(settings.user_groups, dataset.ratings, settings.dataset)
        self.own_vectors = own_vectors(ratings, settings)
        self.own_titles = own_titles(settings)


def fit(prepared: Prepared, play: PlaySettings, task: "Task", origin_of: Callable[[str], Origin]) -> World:
    """Fits the encoders and the simulator. `origin_of` is given the world's digest."""
    settings, ratings, offers = prepared.settings, prepared.ratings, prepared.offers
    seed, encoder, view_key = settings.world_seed, settings.encoder, prepared.view_key
    encoded = partial(_cached_for, settings.protocol, key=[*view_key, *settings.key(Role.WORLD)])
    default = encoded("pmf", build=lambda: default_encoding(ratings, settings))
    own = prepared.own_vectors
    vectors = own or default
    if encoder != "pmf":
        vectors = encoded(encoder, build=lambda: fit_vectors(ratings, encoder, seed))

    answers = _answers(prepared)
    answers_key = [*answers.simulator.settings().values(), *settings.prior_key, *settings.key(Role.WORLD)]
    if settings.simulator is not None:
        answers_key += [settings.simulator, *_code(settings.simulator)]
    if offers.is_allow_list:
        answers_key.append(digest(offers.starts, offers.items, *prepared.splits.values()))
    if settings.protocol_part.splits_items:
        key = [view_key, answers_key]
        stored = _cached_for(settings.simulator or "", "merits", key, lambda: {"merits": hit_rates(answers)})
        answers = replace(answers, merits=stored["merits"])
        answers_key.append(settings.weights)

    encoding = digest(*own.values()) if own else encoder
    grouping = prepared.groups, prepared.targets.round(12)
    whole = fingerprint_of(FORMAT, view_key, encoding, *grouping, *answers_key)
    visible = Visible(
        ratings=ratings,
        user_vectors=vectors["user_vectors"],
        item_vectors=vectors["item_vectors"],
        diversity=default["diversity"],
        groups=prepared.groups,
        group_names=tuple(prepared.group_names),
        targets=prepared.targets,
        splits=prepared.splits,
        left_out=prepared.left_out,
        titles=prepared.dataset.titles | prepared.own_titles,
        encoder="own" if own else encoder,
        play=play,
        task=task,
        origin=origin_of(whole),
    )
    noise_key = answers.model.get("noise_key", stream(seed, "noise").integers(2**50))
    return World(
        visible,
        answers,
        offers,
        default["similarity_vectors"],
        prepared.view["liked_starts"],
        prepared.view["liked_items"],
        int(np.ravel(noise_key)[0]),
        Identity(prepared.triples, digest(view_key), digest(view_key, answers_key), whole),
        seed,
        prepared.user_groups,
    )


def with_simulator_fitted_on(log: Ratings, world: World, settings: WorldSettings) -> World:
    """The same world, but with its simulator fitted on `log`, a part of the world's own."""
    model = _model(lambda: shuffle_items(load_log(settings)[0].ratings, world.seed), log, settings)
    return replace(world, answers=replace(world.answers, log=log, model=model))


def log_part(real: Ratings, settings: WorldSettings) -> Ratings:
    """The real ratings that anything may be fitted to: all of them, or a full matrix's thin sample."""
    if not settings.is_full_matrix:
        return real
    density, skew = settings.sampling
    return thin_sample(real, density, skew, stream(settings.world_seed, "sample"))


def visible_part(real: Ratings, settings: WorldSettings) -> Ratings:
    if settings.protocol_part.splits_items:  # First, since a thin sample depends on every answer.
        real = back_catalogue(real)
    log, choose = log_part(real, settings), settings.protocol_part.visible
    if settings.is_full_matrix and choose is random_half:  # The rest of the matrix is held out already.
        return log
    return choose(log, stream(settings.world_seed, "visible"))


def _code(name: str) -> list[user_code.Digests]:
    """For a key: the digests of a user's part, and nothing for one of ours."""
    return [user_code.digests(name)] if ":" in name else []


def _cached_for(part: str, kind: str, key: object, build: Callable[[], Arrays]) -> Arrays:
    """A part that is defined in a notebook has no file, so an edit to it would go unseen in the cache."""
    if part.startswith(user_code.MAIN) and not user_code.digests(part):
        return frozen(build())
    return cached(kind, key, build)


def _view(real: Ratings, settings: WorldSettings) -> Arrays:
    log = shuffle_items(real, settings.world_seed)
    visible = visible_part(log, settings)
    splits = playable_users(visible, settings.world_seed)
    if settings.cold_start is not None:
        visible = with_newcomers(visible, splits, settings.cold_start, settings.world_seed)
    liked = visible.select(visible.liked)
    if left_out := len(log.users) - sum(map(len, splits.values())):
        note = f"{left_out:,} of {len(log.users):,} users are left out"
        print(f"{note}: they have fewer than {MIN_LIKED} liked visible items.", file=sys.stderr)
    offers = settings.protocol_part.offers(visible, log)
    return {
        **pack(visible),
        **splits,
        "liked_starts": liked.user_starts,
        "liked_items": liked.item_rows,
        "offer_starts": offers.starts,
        "offer_items": offers.items,
        "offers_allow": np.array([offers.is_allow_list]),
    }


def _answers(prepared: Prepared) -> Answers:
    settings = prepared.settings
    simulator, seed = settings.simulator_part, settings.world_seed
    real = cache(lambda: shuffle_items(prepared.dataset.ratings, seed))
    name = settings.simulator_name
    log_key = [prepared.triples, seed, *settings.sampling, *settings.key(Role.WORLD)]
    log = unpack(cached("answers", log_key, lambda: pack(log_part(real(), settings))))

    key = [*log_key, simulator.fit_key(), *settings.prior_key, *_code(name)]
    return Answers(log, simulator, _cached_for(name, "simulator", key, lambda: _model(real, log, settings)))


def _model(real: Callable[[], Ratings], log: Ratings, settings: WorldSettings) -> Arrays:
    known = real() if settings.has_real_answers else log
    simulator = copy(settings.simulator_part)
    if isinstance(simulator, SelectionModel) and simulator.random_hit_rate is None:
        simulator.random_hit_rate = random_hit_rate(real(), log, settings)
    return Answers.fitted(known, simulator, stream(settings.world_seed, "simulator")).model
