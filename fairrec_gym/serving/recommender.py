"""`fairrec_gym.Recommender`, and the checks of the ids that a caller gives it."""

import threading
import warnings
from collections.abc import Collection, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from numbers import Integral
from pathlib import Path

import numpy as np
import pandas as pd

from fairrec_gym.data.read_options import MISSING_GROUPS
from fairrec_gym.errors import InputError, check_number, check_whole
from fairrec_gym.serving.bundle import Bundle
from fairrec_gym.serving.ledger import DUE, HITS, SHOWN, Episode, Ledger
from fairrec_gym.serving.live_world import LiveWorld, group_of
from fairrec_gym.serving.served_agent import ServedAgent
from fairrec_gym.serving.steering import Steering
from fairrec_gym.serving.visits import OpenVisits, Visit
from fairrec_gym.world.groups import POOL, known_spelling
from fairrec_gym.world.visible import Visible

Id = str | int
RatingsById = Mapping[str, float] | Mapping[int, float] | Mapping[Id, float]
Excluded = Iterable[Id] | pd.DataFrame
_NO_SUPPLIER = {"", *map(str.casefold, MISSING_GROUPS)}


def id_text(role: str, id_: object) -> str:
    if isinstance(id_, bool) or not isinstance(id_, str | Integral) or id_ == "":
        raise InputError(f"Each {role}'s id is text or a whole number, not {id_!r}.")
    return str(id_)


def id_texts(role: str, ids: object) -> list[str]:
    if hasattr(ids, "columns"):
        raise InputError(f"The {role}s must be a list of ids, or one column, and not a whole table.")
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise InputError(f"The {role}s must be a list of ids, not {ids!r}.")
    return [id_text(role, id_) for id_ in ids]


def warn_of(ids: list[str], problem: str) -> None:
    if ids:
        more = f" and {len(ids) - 5:,} more" if len(ids) > 5 else ""
        warnings.warn(f"These {problem}: {', '.join(map(repr, ids[:5]))}{more}.", stacklevel=3)


class Recommender:
    """Gives real users their next item, takes their answers, and keeps the ledger of exposure.

    Users may come in any order, and from several threads. A call that is refused for its arguments changes
    nothing.

    Args:
        path: A folder that `export_run` wrote.
        ledger: A file that `save_ledger` wrote, to go on from. It may be an earlier run's.
        device: Where torch runs.
        idle_seconds: A visit ends after so long without a call.
        open_visits: With more visits open than this, the one that has been idle longest ends.
        new_share: The most of the showings that goes to the trials of new items.
        trial_showings: How often a new item is shown before it must compete on its answers.
    """

    def __init__(
        self,
        path: Path | str,
        ledger: Path | str | None = None,
        device: str = "cpu",
        *,
        idle_seconds: float = 1800,
        open_visits: int = 1000,
        new_share: float = 0.1,
        trial_showings: int = 30,
    ) -> None:
        check_number("idle_seconds", idle_seconds, 0, np.inf)
        check_whole("open_visits", open_visits, 1, 10**6)
        check_number("new_share", new_share, 0, 1)
        check_whole("trial_showings", trial_showings, 1, 10**9)
        self._bundle = bundle = Bundle.read(Path(path).expanduser().resolve())
        self._file = Ledger(bundle, None if ledger is None else Path(ledger).expanduser().resolve())
        self._ledger, self._exposure = self._file.record, self._file.exposure
        self._visits = OpenVisits(idle_seconds, open_visits)
        self._steering = Steering(new_share, trial_showings)
        self._lock = threading.RLock()
        self._agent = ServedAgent(bundle, self._exposure, device)
        self._spare_rows = open_visits + 2  # One visit may begin before another expires, and one is a list's.
        self._built: LiveWorld | None = None
        self._suppliers = dict.fromkeys([*bundle.visible.group_names, *self._ledger.added.values()])
        served = self.visible.ratings.items
        for given in self._ledger.ratings.values():
            self._agent.learn(given)
        unserved = [item for item in self._ledger.added if item not in served]
        warn_of(unserved, f"added items are not served, since {bundle.agent} takes no new ones")
        if self._live.server and self.visible.play.bound is not None:
            warnings.warn("Serving cannot hold this task to its bound, since merit is hidden.", stacklevel=2)

    @property
    def visible(self) -> Visible:
        """What the agent knows, such as the items' titles and groups."""
        return self._live.visible

    def recommend(self, user: Id, exclude: Iterable[Id] = ()) -> str | None:
        """The id of the user's next item, or None if none is left. It is the same until it is answered.

        The user is in the log, or was given to `add_ratings`. `exclude` holds for this request alone.
        """
        self._check_single()
        slate = self.recommend_slate(user, exclude)
        return slate[0] if slate else None

    def recommend_slate(self, user: Id, exclude: Iterable[Id] = ()) -> list[str] | None:
        """As `recommend`, for a run with slates: their ids from the top, or None if too few are left."""
        user, exclude = id_text("user", user), id_texts("item", exclude)
        with self._lock:
            self._check_known(user)
            has_offers = user in self._ledger.eligible or self._live.log_row(user) is not None
            if "eligible" in self._bundle.offers and not has_offers:
                raise InputError(f"The run has eligible=, so give {user!r} a list with set_eligible().")
            self._visits.expire()
            live, visit = self._live, self._visits.resumed(user)
            if awaited := self._ledger.awaited.get(user):
                on_offer = live.mask(awaited) & ~(live.unoffered(user) | live.withheld | live.mask(exclude))
                if on_offer.sum() == len(awaited) == live.visible.play.slate_size:
                    return list(awaited)
            if visit is None or awaited:
                self._visits.end(user)
                self._visits.add(user, visit := Visit(live, self._steering, user))
            try:
                items = visit.show(exclude, len(self._visits))
            except Exception:
                self._visits.end(user)
                raise
            if items is None:
                self.end_visit(user)
                return None
            self._ledger.awaited[user] = items
            return list(items)

    def answer(self, user: Id, item: Id, rating: float) -> None:
        """Takes the user's rating, on the data's scale, of the item that `recommend` gave them last."""
        self._check_single()
        self.answer_slate(user, {id_text("item", item): rating})

    def answer_slate(self, user: Id, ratings: RatingsById) -> None:
        """Takes the ratings, by item id, of all that the user looked at in their last slate."""
        user = id_text("user", user)
        with self._lock:
            shown = self._ledger.awaited.get(user, [])
            given = self._checked_ratings(ratings, shown)
            if (others := [item for item in given if item not in shown]) or not shown:
                what = f"The item {others[0]!r} awaits no" if others else "No slate awaits an"
                remedy = "For a rating that was given elsewhere, or after end_visit(), use add_ratings()."
                raise InputError(f"{what} answer from the user {user!r}. {remedy}")
            self._record(user, given)
            items = self.visible.ratings.items
            for item, rating in given.items():
                if item in items and np.float32(rating) >= self._bundle.lowest_hit:
                    self._exposure.total[HITS, self.visible.groups[items.row(item)]] += 1
                    if life := self._ledger.lives.get(item):  # The showing may have been in its last life.
                        life.hits = min(life.hits + 1, life.showings)
            del self._ledger.awaited[user]
            if visit := self._visits.resumed(user):
                visit.answer([given.get(item, np.nan) for item in shown])
                if visit.is_over:
                    self._visits.end(user)

    def lists(self, users: Iterable[Id], top: int = 10, exclude: Excluded = ()) -> pd.DataFrame:
        """A row of `user`, `rank`, `item`, `title` and `supplier` for each item. They count as shown.

        Args:
            users: Their ids. An unknown user gets what a new one with no ratings would.
            top: How many items each gets. No answer is awaited.
            exclude: Items to leave out for everyone, or a frame of `user` and `item`, such as earlier lists.
        """
        left_out: dict[str, list[str]] = {user: [] for user in id_texts("user", users)}
        size = self.visible.play.slate_size
        check_whole("top", top, 1, 10**6)
        if top % size:
            raise InputError(f"This run shows slates of {size}, so top={top} must be a multiple of {size}.")
        if isinstance(exclude, pd.DataFrame) and {"user", "item"} <= set(exclude):
            pairs = zip(id_texts("user", exclude["user"]), self._item_ids(exclude["item"]), strict=True)
            for user, item in pairs:
                left_out.get(user, []).append(item)
        else:
            left_out = dict.fromkeys(left_out, self._item_ids(exclude))
        unknown = [user for user in left_out if not self._is_known(user)]
        warn_of(unknown, "users are not known, and count as new")
        with self._lock:  # Earlier showings give it no credit, so that a mailing keeps the bound by itself.
            self._ledger.credit = min(self._ledger.credit, 0)
        rows = [
            (user, rank, item, self.visible.title(item), self._supplier(item))
            for user, excluded in left_out.items()
            for rank, item in enumerate(self._list(user, top, excluded), 1)
        ]
        return pd.DataFrame(rows, columns=["user", "rank", "item", "title", "supplier"])

    def add_ratings(self, user: Id, ratings: RatingsById) -> None:
        """Takes ratings from elsewhere, by item id, and restarts the visit. It also adds a new user."""
        user = id_text("user", user)
        with self._lock:
            self._record(user, self._checked_ratings(ratings))
            self._visits.end(user)

    def set_eligible(self, user: Id, items: Iterable[Id] | None) -> None:
        """The user is now shown only these items, whatever the run's `eligible=`. None takes that back."""
        user = id_text("user", user)
        with self._lock:
            self._check_known(user)
            if items is None:
                self._ledger.eligible.pop(user, None)
            else:
                self._ledger.eligible[user] = self._item_ids(items)
            self._visits.end(user)

    def add_item(self, item: Id, group: Id) -> None:
        """Lists a new item, which is tried and then learns from its answers. Listing it again does nothing.

        `group` names its supplier. A new one has the weight 1, unless weights go by size.
        """
        item = id_text("item", item)
        if not self._agent.takes_items:
            raise InputError(
                f"{self._bundle.agent} knows only the items that it was trained on. To add items, serve a "
                "rule-based agent such as price, or a run of a task that is about new items."
            )
        with self._lock:
            log, added = self._bundle.visible, self._ledger.added
            supplier = known_spelling(id_text("group", group), self._suppliers)
            if supplier not in self._suppliers and supplier.strip().casefold() in _NO_SUPPLIER:
                raise InputError(f"{group!r} marks a missing supplier, and would get a share. Give a name.")
            group = group_of(supplier, log.group_names)
            listed_in = group_of(added.get(item, supplier), log.group_names)
            if item in log.ratings.items:
                listed_in = log.group_names[log.groups[log.ratings.items.row(item)]]
            if listed_in != group:
                raise InputError(f"The item {item!r} is already listed, in the group {listed_in!r}.")
            if item in added:
                return
            if group not in self._suppliers:
                names = *self._suppliers, group
                grown = replace(log, group_names=names, targets=np.full(len(names), 1 / len(names)))
                if reason := self._agent.agent.refusal(grown, self._bundle.options):
                    raise InputError(f"{self._bundle.agent} cannot take another group: {reason}.")
            added[item] = supplier
            self._suppliers[group] = None
            for user in list(self._visits):
                self._visits.end(user)
            self._built = None  # It is built again when it is next needed, so many items cost as much as one.

    def retire(self, items: Iterable[Id]) -> None:
        """Takes these items off offer for everyone. An answer that one of them awaits is still taken."""
        with self._lock:
            self._ledger.retired.update(self._item_ids(items))
            self._live.restock()

    def reinstate(self, items: Iterable[Id]) -> None:
        """Puts retired items back on offer."""
        with self._lock:
            self._ledger.retired.difference_update(self._item_ids(items))
            self._live.restock()

    def forget(self, user: Id) -> None:
        """Removes the user from the ledger, and stops using their row of the folder, so the id is unknown."""
        user = id_text("user", user)
        with self._lock:
            self.end_visit(user)
            if user in self._bundle.visible.ratings.users or user in self._bundle.returned:
                self._file.forgotten.add([user])
            self._agent.learn(self._ledger.ratings.pop(user, {}), weight=-1)
            self._ledger.eligible.pop(user, None)

    def end_visit(self, user: Id) -> None:
        """Frees the visit of a user who has left. An item that they did not answer may be shown again."""
        user = id_text("user", user)
        with self._lock:
            self._visits.end(user)
            self._ledger.awaited.pop(user, None)

    def new_episode(self, visits: int | None = None) -> None:
        """Begins an episode early. It lasts for `visits` whole visits: by default, as many as in training."""
        with self._lock:
            exposure = self._live.exposure
            visits = exposure.visits if visits is None else visits
            check_whole("visits", visits, 1, exposure.visits)
            if exposure.visits > 1:  # Otherwise the episode is a user's, who may yet fill it.
                exposure.advance(exposure.episode, exposure.visits * exposure.horizon)
            exposure.episode = Episode(int(visits), np.zeros_like(exposure.total))

    def cost(self) -> float:
        """The share of showings so far that went beyond their group's due in their episode: see `bound=`."""
        with self._lock:
            return np.nan if self._live.server else self._exposure.cost()

    def exposure(self) -> pd.DataFrame:
        """A row for each group: today's `target`, and its `exposure`, `shown`, `hits` and `due` so far."""
        with self._lock:
            targets, groups = self._live.targets, self._ledger.groups
            total = self._exposure.total.copy()
        columns = {
            "group": groups,
            "target": np.pad(targets, (0, len(groups) - len(targets))),
            "exposure": total[SHOWN] / max(total[SHOWN].sum(), 1),
            "shown": total[SHOWN] if self.visible.play.slate_size > 1 else total[SHOWN].astype(int),
            "hits": total[HITS].astype(int),
            "due": total[DUE],
        }
        return pd.DataFrame(columns)

    def ratings(self) -> pd.DataFrame:
        """A row of `user`, `item` and `rating` for each answer to add to the log: of purchases, no misses."""
        with self._lock:
            ratings = self._ledger.ratings.copy()
        rows = [(user, *pair) for user, given in ratings.items() for pair in given.items()]
        if self.visible.settings.get("feedback") == "implicit":
            rows = [row for row in rows if row[2] >= self._bundle.lowest_hit]
        return pd.DataFrame(rows, columns=["user", "item", "rating"])

    def save_ledger(self, path: Path | str) -> None:
        """Writes all that was counted and given. A file is replaced only if this recommender has read it."""
        self._file.write(Path(path).expanduser().resolve(), self._lock)

    @property
    def _live(self) -> LiveWorld:
        with self._lock:
            if self._built is None:
                self._built = LiveWorld(self._bundle, self._file, self._agent, self._spare_rows)
            return self._built

    def _list(self, user: str, top: int, excluded: list[str]) -> list[str]:
        listed: list[str] = []
        with self._lock:
            while len(listed) < top:
                with closing(Visit(self._live, self._steering, user)) as visit:
                    while len(listed) < top and not visit.is_over:
                        if (items := visit.show(excluded + listed)) is None:
                            return listed
                        listed += items
                        visit.answer([np.nan] * len(items))
        return listed

    def _supplier(self, item: str) -> str:
        visible = self.visible
        group = visible.group_names[visible.groups[visible.ratings.items.row(item)]]
        return self._bundle.pooled.get(item, self._ledger.added.get(item, POOL)) if group == POOL else group

    def _record(self, user: str, given: dict[str, float]) -> None:
        earlier = self._ledger.ratings.get(user, {})
        self._agent.learn({item: earlier[item] for item in given if item in earlier}, weight=-1)
        self._agent.learn(given)
        self._ledger.ratings[user] = earlier | given

    def _is_known(self, user: str) -> bool:
        return user in self._ledger.ratings or self._live.log_row(user) is not None

    def _check_known(self, user: str) -> None:
        if not self._is_known(user):
            example = f"Ids look like {str(self.visible.user_ids[0])!r}"
            raise InputError(f"There is no user {user!r}. {example}. Add a new user with add_ratings().")

    def _check_single(self) -> None:
        if self._bundle.visible.play.slate_size > 1:
            raise InputError("This run shows slates. Use recommend_slate() and answer_slate().")

    def _item_ids(self, items: Excluded) -> list[str]:
        """An unknown id is kept, since `add_item` or a later run may bring its item."""
        ids, known = id_texts("item", items), self.visible.ratings.items
        warn_of([item for item in dict.fromkeys(ids) if item not in known], "items are not in the catalogue")
        return ids

    def _checked_ratings(self, ratings: RatingsById, shown: Collection[str] = ()) -> dict[str, float]:
        """An item that an earlier run has `shown` need not be in the catalogue."""
        if not hasattr(ratings, "items"):
            raise InputError(f"ratings must map item ids to ratings, and not be a {type(ratings).__name__}.")
        log = self.visible.ratings
        checked = {}
        for id_, rating in ratings.items():
            item = id_text("item", id_)
            if item not in log.items and item not in shown:
                example = f"Ids look like {str(log.items.ids[0])!r}"
                raise InputError(f"There is no item {item!r}. {example}. Add a new item with add_item().")
            check_number("rating", rating, log.scale.low, log.scale.high)
            checked[item] = float(rating)
        return checked
