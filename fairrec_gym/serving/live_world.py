"""The engine's world for today's catalogue, with spare rows for new users."""

from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairrec_gym import Availability, Context, Offers, Simulator, Task, Visible, World
from fairrec_gym.data.ratings import Vocabulary
from fairrec_gym.engine.batch import Batch
from fairrec_gym.engine.feedback import Feedback
from fairrec_gym.engine.observations import Policy
from fairrec_gym.engine.schedule import visits_to_reach
from fairrec_gym.engine.state import Step
from fairrec_gym.models.simulator import Answers, Model
from fairrec_gym.records.digests import digest
from fairrec_gym.serving.bundle import Bundle
from fairrec_gym.serving.fold_in import Profile
from fairrec_gym.serving.ledger import Ledger
from fairrec_gym.serving.served_agent import ServedAgent
from fairrec_gym.settings import PlaySettings
from fairrec_gym.world.build import Identity
from fairrec_gym.world.cache import read_only
from fairrec_gym.world.groups import POOL, target_shares
from fairrec_gym.world.offers import mask
from fairrec_gym.world.vectors import similarity_vectors


def group_of(supplier: str, names: Collection[str]) -> str:
    """Where `max_groups=` pooled the small suppliers, any that has no group of its own is in the pool."""
    return POOL if POOL in names and supplier not in names else supplier


def _with_listings(visible: Visible, added: dict[str, str]) -> Visible:
    """Items and groups that `visible` lacks get its next rows. A new item's vector is zero."""
    rows = {name: row for row, name in enumerate(visible.group_names)}
    new = {item: group_of(name, rows) for item, name in added.items() if item not in visible.ratings.items}
    if not new:
        return visible
    groups = [rows.setdefault(name, len(rows)) for name in new.values()]
    return replace(
        visible,
        ratings=replace(visible.ratings, items=Vocabulary(np.append(visible.item_ids, list(new)))),
        item_vectors=read_only(np.pad(visible.item_vectors, ((0, len(new)), (0, 0)))),
        groups=read_only(np.append(visible.groups, groups).astype(np.int32)),
        group_names=tuple(rows),
    )


class HitThreshold(Simulator):
    """Rates nothing. The task asks it which ratings were hits in training."""

    def lowest_hit(self, model: Model) -> float:
        return float(model["lowest_hit"])


class GivenRatings(NamedTuple):
    """The feedback of a real user, written before each step."""

    ratings: np.ndarray  # (rows, n) float32, with NaN for what the user did not look at

    def examine(self, row: int, step: Step) -> None:
        step.examined = not np.isnan(self.ratings[row, step.place])

    def look_up(self, row: int, step: Step) -> None:
        step.logged = True
        step.rating = self.ratings[row, step.place]

    def adjust_rating(self, row: int, step: Step) -> None:
        """It runs after the mechanics' hooks, and undoes them: a real rating is never changed."""
        step.rating = self.ratings[row, step.place]


class Seat:
    """A batch of one row, which reads `closed` and `ratings` before each step."""

    def __init__(self, world: World) -> None:
        self.closed = np.zeros((1, len(world.visible.groups)), bool)  # True for what may not be shown
        self.ratings = np.zeros((1, world.visible.play.slate_size), np.float32)
        feedback = Feedback((GivenRatings(self.ratings),))
        self.batch = Batch(world, 1, "checking", feedback, Availability(closed_items=self.closed))

    def context_without(self, closed: np.ndarray) -> Context:
        self.closed[0] = closed
        self.batch.refresh_availability()
        return self.batch.context()


class LiveWorld:
    """`spare_rows` is the most new users who may be in a visit at once."""

    def __init__(self, bundle: Bundle, ledger: Ledger, agent: ServedAgent, spare_rows: int) -> None:
        self.ledger, self.exposure, self.agent, self._bundle = ledger.record, ledger.exposure, agent, bundle
        self._forgotten = ledger.forgotten
        listed = _with_listings(bundle.visible, self.ledger.added if agent.takes_items else {})
        self._agents_targets = np.zeros(len(listed.group_names))
        self.visible = visible = replace(listed, targets=read_only(self._agents_targets.view()))
        self.idle_seats: list[Seat] = []  # Making one takes most of a first item's time.
        server = visible.task.new_item_server
        self.server = server(bundle.visible, visible, self.ledger.lives) if server else None
        self._never_offered = ~self.mask(self.ledger.added) & (server is not None)
        self.restock()
        new_items = visible.item_ids[(old := len(bundle.visible.groups)) :].tolist()
        self.showings = np.full(len(visible.groups), np.inf)  # in each item's trial, if it has one
        if not server:  # A server's agent does its own exploring.
            self.showings[old:] = [self.ledger.tried.get(item, 0) for item in new_items]
        eta_vectors = np.pad(bundle.fold_in.eta_vectors, ((0, len(new_items)), (0, 0)))
        self._fold_in = replace(bundle.fold_in, eta_vectors=eta_vectors)
        known = len(visible.user_ids)
        self.free_rows = deque(range(known, known + spare_rows))
        self._vectors = np.pad(visible.user_vectors, ((0, spare_rows), (0, 0)))
        self._etas = np.pad(visible.diversity, (0, spare_rows))
        # A history is drawn only as a visit begins, so these hold the likes of whoever came last.
        self._liked_starts = np.zeros(len(self._etas) + 1, np.int64)
        self._liked_items = np.zeros(len(visible.groups), np.int32)
        self.world = self._engine_world()
        agent.adopt(replace(visible, user_vectors=self.world.visible.user_vectors))
        # An episode must reach every group, or short visits would give only the best ones a turn.
        visits = visible.task.schedule().length(len(visible.splits["train"]))
        if bundle.has_whole_log and len(visible.targets) > visits * visible.visit_items:
            visits = visits_to_reach(len(visible.targets), visible.visit_items)
        ledger.exposure.adopt(visible.group_names, visits, visible.play.horizon)

    def restock(self) -> None:
        """Shares the `targets` among the groups that have something on offer."""
        groups, names = self.visible.groups, list(self.visible.group_names)
        self.withheld = self.mask(self.ledger.retired) | self._never_offered
        sizes = np.bincount(groups[~self.withheld], minlength=len(names))
        weights = "size" if self.server else self.visible.settings["weights"]
        if isinstance(weights, list):
            weights = dict(zip(names, weights, strict=False))
        claims = sizes if weights == "size" else target_shares(groups, names, weights) * (sizes > 0)
        self.targets = claims / (claims.sum() or 1)
        self._agents_targets[:] = np.maximum(self.targets, 1e-9)  # Agents divide by them.

    def log_row(self, user: str) -> int | None:
        """None for a user who is not in the log, or has been forgotten."""
        users = self.visible.ratings.users
        return users.row(user) if user in users and user not in self._forgotten else None

    def mask(self, ids: Iterable[str]) -> np.ndarray:
        """(items,) True for each of these that the catalogue has."""
        items = self.visible.ratings.items
        marked = np.zeros(len(items), bool)
        marked[[items.row(item) for item in ids if item in items]] = True
        return marked

    def unoffered(self, user: str) -> np.ndarray:
        """(items,) True for what the user has rated or returned, or is not eligible for."""
        returned = () if user in self._forgotten else self._bundle.returned.get(user, ())
        unoffered, row = self.mask([*self.ledger.ratings.get(user, ()), *returned]), self.log_row(user)
        eligible = self.ledger.eligible.get(user)
        for offers in self._bundle.offers.values():
            if row is not None and (eligible is None or not offers.is_allow_list):
                mask(unoffered[None], True, offers, np.array([row]), np.empty((1, 0), np.int32))
        return unoffered if eligible is None else unoffered | ~self.mask(eligible)

    def admit(self, user: str) -> tuple[int, Policy]:
        """Writes the user into their row, or a spare one. Deal their visit before admitting anybody else."""
        row = self.log_row(user)
        profile = self._profile(user, row)
        if row is None and not self.agent.takes_rows:
            policy = self.agent.policy_built_for(self.visible, user, profile)
        else:
            policy = self.agent.policy()
        if row is None:
            row = self.free_rows.popleft()
            self._vectors[row], self._etas[row] = profile.vector, profile.eta
        has_new_ratings = self._bundle.has_whole_log and user in self.ledger.ratings
        if row >= len(self.visible.user_ids) or has_new_ratings:
            self.agent.set_user(row, profile)
        liked = profile.items[profile.ratings >= np.float32(self.visible.ratings.scale.liked)]
        self._liked_starts[row : row + 2] = 0, len(liked)
        self._liked_items[: len(liked)] = liked
        return row, policy

    def _profile(self, user: str, row: int | None) -> Profile:
        log = self.visible.ratings
        ratings = np.full(len(log.items), np.nan, np.float32)
        if row is not None:
            ratings.put(*log.of_user(row))
        for item, rating in self.ledger.ratings.get(user, {}).items():
            if item in log.items:
                ratings[log.items.row(item)] = rating
        items = np.flatnonzero(~np.isnan(ratings)).astype(np.int32)
        if row is None:
            return self._fold_in.profile(self.visible, items, ratings[items])
        return Profile(items, ratings[items], self._vectors[row], self._etas[row])

    def _engine_world(self) -> World:
        users = Vocabulary(np.append(self.visible.user_ids, [""] * len(self.free_rows)))
        visible = replace(
            self.visible,
            ratings=replace(self.visible.ratings, users=users),
            user_vectors=read_only(self._vectors.view()),
            diversity=read_only(self._etas.view()),
            # Nobody is paid here, so a reward of the user's own need not be installed.
            play=replace(self.visible.play, reward="adaptive"),
        )
        if self.server:  # It stands in for the task's mechanics.
            plain = PlaySettings(action="item", horizon=visible.play.horizon)
            visible = replace(visible, task=Task(), play=plain)
        starts, items = read_only(self._liked_starts.view()), read_only(self._liked_items.view())
        name = digest("served", visible.fingerprint, len(visible.ratings), visible.item_vectors.sum(0))
        return World(
            visible,
            Answers(visible.ratings, HitThreshold(), {"lowest_hit": np.array(self._bundle.lowest_hit)}),
            Offers(read_only(np.zeros_like(starts)), items[:0], is_allow_list=False),
            read_only(similarity_vectors(self._fold_in.eta_vectors)),
            starts,
            items,
            noise_key=0,
            identity=Identity(name, name, name, name),
            seed=visible.settings["world_seed"],
        )
