"""`fairrec_gym.Recommender`, and the checks of the ids that a caller gives it."""

import threading
import warnings
from collections.abc import Collection, Iterable, Mapping
from contextlib import closing
from numbers import Integral
from pathlib import Path

import numpy as np
import pandas as pd

from fairrec_gym.errors import InputError, check_number, check_whole
from fairrec_gym.serving.bundle import Bundle
from fairrec_gym.serving.ledger import HITS, SHOWN, ServedLedger
from fairrec_gym.serving.live_world import LiveWorld, known_spelling, with_listings
from fairrec_gym.serving.served_agent import ServedAgent
from fairrec_gym.serving.visits import OpenVisits, Visit
from fairrec_gym.world.visible import Visible

Id = str | int
RatingsById = Mapping[str, float] | Mapping[int, float] | Mapping[Id, float]


def id_text(role: str, id_: object) -> str:
    if isinstance(id_, bool) or not isinstance(id_, str | Integral) or id_ == "":
        raise InputError(f"Each {role}'s id is text or a whole number, not {id_!r}.")
    return str(id_)


def id_texts(role: str, ids: Iterable[Id]) -> list[str]:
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
    """

    def __init__(
        self,
        path: Path | str,
        ledger: Path | str | None = None,
        device: str = "cpu",
        *,
        idle_seconds: float = 1800,
        open_visits: int = 1000,
    ) -> None:
        check_number("idle_seconds", idle_seconds, 0, np.inf)
        check_whole("open_visits", open_visits, 1, 10**6)
        self._bundle = bundle = Bundle.read(Path(path).expanduser().resolve())
        scale = bundle.visible.ratings.scale
        if ledger is None:
            self._ledger = ServedLedger(scale)
        else:
            self._ledger = ServedLedger.read(Path(ledger).expanduser(), scale, bundle.lowest_hit)
        self._visits = OpenVisits(idle_seconds, open_visits)
        self._lock = threading.RLock()
        self._agent = ServedAgent(bundle, self._ledger, device)
        self._spare_rows = open_visits + 2  # One visit may begin before another expires, and one is a list's.
        self._built: LiveWorld | None = None
        served = self.visible.ratings.items
        unserved = [item for item in self._ledger.added if item not in served]
        warn_of(unserved, f"added items are not served, since {bundle.agent} takes no new ones")

    @property
    def visible(self) -> Visible:
        """What the agent knows, such as the items' titles and groups."""
        return self._live.visible

    def recommend(self, user: Id, exclude: Iterable[Id] = ()) -> str | None:
        """The id of the user's next item, or None if none is left. It is the same until it is answered.

        Args:
            user: An id of the log, or one that was given to `add_ratings`.
            exclude: Items to leave out of this request.
        """
        self._check_single()
        slate = self.recommend_slate(user, exclude)
        return slate[0] if slate else None

    def recommend_slate(self, user: Id, exclude: Iterable[Id] = ()) -> list[str] | None:
        """As `recommend`, for a run with slates: their ids from the top, or None if too few are left."""
        user = id_text("user", user)
        exclude = id_texts("item", exclude)
        with self._lock:
            self._check_known(user)
            has_offers = user in self._ledger.eligible or self._live.log_row(user) is not None
            if self._bundle.eligible is not None and not has_offers:
                raise InputError(
                    f"The run has eligible=, so say what {user!r} may be shown with set_eligible()."
                )
            self._visits.expire()
            awaited = self._ledger.awaited.get(user, [])
            is_withdrawn = any(item in self._ledger.retired or item in exclude for item in awaited)
            if awaited and user in self._visits.last_seen and not is_withdrawn:
                self._visits.touch(user)
                return list(awaited)
            visit = self._visits.playing.get(user)
            if visit is None or awaited:
                visit = self._visits.begin(self._live, user)
            try:
                items = visit.show(self._live.mask(exclude))
            except Exception:
                self._visits.end(user)
                raise
            if items is None:
                self.end_visit(user)
                return None
            self._visits.touch(user)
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
            remedy = "For a rating that was given elsewhere, or after end_visit(), use add_ratings()."
            if others := [item for item in given if item not in shown]:
                raise InputError(f"The item {others[0]!r} awaits no answer from the user {user!r}. {remedy}")
            if not shown:
                raise InputError(f"No slate awaits an answer from the user {user!r}. {remedy}")
            self._record(user, given)
            items = self.visible.ratings.items
            for item, rating in given.items():
                if item in items and np.float32(rating) >= self._bundle.lowest_hit:
                    self._ledger.count_hit(item, self.visible.groups[items.row(item)])
            del self._ledger.awaited[user]
            if visit := self._visits.playing.get(user):
                visit.answer([given.get(item, np.nan) for item in shown])
                self._visits.touch(user)
            if visit is None or visit.is_over:
                self._visits.end(user)

    def lists(self, users: Iterable[Id], top: int = 10) -> pd.DataFrame:
        """A row of `user`, `rank` and `item` for each user's `top` items, which count as shown.

        No answer is awaited. An unknown user gets what a new one with no ratings would.
        """
        ids = dict.fromkeys(id_texts("user", users))
        size = self.visible.play.slate_size
        check_whole("top", top, 1, 10**6)
        if top % size:
            raise InputError(f"This run shows slates of {size}, so top={top} must be a multiple of {size}.")
        warn_of([user for user in ids if not self._is_known(user)], "users are not known, and count as new")
        rows = [(user, rank, item) for user in ids for rank, item in enumerate(self._list(user, top), 1)]
        return pd.DataFrame(rows, columns=["user", "rank", "item"])

    def add_ratings(self, user: Id, ratings: RatingsById) -> None:
        """Adds a new user, or takes a user's ratings from elsewhere. It ends their visit.

        Args:
            user: Any id.
            ratings: By item id. A new user may have none.
        """
        user = id_text("user", user)
        with self._lock:
            self._record(user, self._checked_ratings(ratings))
            self.end_visit(user)

    def set_eligible(self, user: Id, items: Iterable[Id]) -> None:
        """The user is now shown only these items, whatever the run's `eligible=`. It ends their visit."""
        user = id_text("user", user)
        with self._lock:
            self._check_known(user)
            self._ledger.eligible[user] = self._item_ids(items)
            self.end_visit(user)

    def add_item(self, item: Id, group: Id) -> None:
        """Lists a new item, which is tried and then learns from its answers. Listing it again does nothing.

        Args:
            item: Its id.
            group: Its supplier's name, old or new. A new one has the weight 1, unless weights go by size.
        """
        item = id_text("item", item)
        if not self._agent.takes_items:
            raise InputError(
                f"{self._bundle.agent} knows only the items that it was trained on. To add items, serve a "
                "rule-based agent such as price, or a run of a task that is about new items."
            )
        with self._lock:
            log = self._bundle.visible
            added = self._ledger.added
            names = dict.fromkeys([*log.group_names, *added.values()])
            group = known_spelling(names, id_text("group", group))
            listed_in = added.get(item, group)
            if item in log.ratings.items:
                listed_in = log.group_names[log.groups[log.ratings.items.row(item)]]
            if listed_in != group:
                raise InputError(f"The item {item!r} is already listed, in the group {listed_in!r}.")
            if item in added:
                return
            if group not in names:
                grown = with_listings(log, added | {item: group})
                if reason := self._agent.agent.refusal(grown, self._bundle.options):
                    raise InputError(f"{self._bundle.agent} cannot take another group: {reason}.")
            added[item] = group
            self._agent.add_item(item)
            self._visits.free_all()
            self._built = None  # It is built again when it is next needed, so many items cost as much as one.

    def retire(self, items: Iterable[Id]) -> None:
        """Takes these items off offer for everyone. An answer that one of them awaits is still taken."""
        with self._lock:
            self._ledger.retired.update(self._item_ids(items))
            self._live.retired = self._live.mask(self._ledger.retired)

    def reinstate(self, items: Iterable[Id]) -> None:
        """Puts retired items back on offer."""
        with self._lock:
            self._ledger.retired.difference_update(self._item_ids(items))
            self._live.retired = self._live.mask(self._ledger.retired)

    def forget(self, user: Id) -> None:
        """Removes the user from the ledger, and stops using their row of the folder, so the id is unknown."""
        user = id_text("user", user)
        with self._lock:
            self.end_visit(user)
            self._agent.learn(self._ledger.ratings.get(user, {}), weight=-1)
            self._ledger.forget(user)

    def end_visit(self, user: Id) -> None:
        """Frees the visit of a user who has left. An item that they did not answer may be shown again."""
        user = id_text("user", user)
        with self._lock:
            self._visits.end(user)
            self._ledger.awaited.pop(user, None)

    def new_episode(self, visits: int | None = None) -> None:
        """Gives the next visits a clean ledger to observe. This happens by itself when an episode is full.

        Args:
            visits: How many whole visits fill the episode. By default, as many as in training.
        """
        with self._lock:
            exposure = self._live.ledger.exposure
            visits = exposure.visits if visits is None else visits
            check_whole("visits", visits, 1, exposure.visits)
            exposure.new_episode(int(visits))

    def exposure(self) -> pd.DataFrame:
        """A row for each group, over all users so far: its `target`, `exposure`, items `shown` and `hits`."""
        with self._lock:
            visible = self.visible
            groups = self._ledger.exposure.groups
            total = self._ledger.exposure.total.copy()
        columns = {
            "group": groups,
            "target": np.pad(visible.targets, (0, len(groups) - len(visible.targets))),
            "exposure": total[SHOWN] / max(total[SHOWN].sum(), 1),
            "shown": total[SHOWN] if visible.play.slate_size > 1 else total[SHOWN].astype(int),
            "hits": total[HITS].astype(int),
        }
        return pd.DataFrame(columns)

    def ratings(self) -> pd.DataFrame:
        """A row of `user`, `item` and `rating` for all that was given here, to add to the next run's log."""
        with self._lock:
            rows = [(user, *pair) for user, given in self._ledger.ratings.items() for pair in given.items()]
        return pd.DataFrame(rows, columns=["user", "item", "rating"])

    def save_ledger(self, path: Path | str) -> None:
        """Writes all that was counted and given. A file is replaced only if this recommender has read it."""
        with self._lock:
            self._ledger.write(Path(path).expanduser())

    @property
    def _live(self) -> LiveWorld:
        with self._lock:
            if self._built is None:
                self._built = LiveWorld(self._bundle, self._ledger, self._agent, self._spare_rows)
            return self._built

    def _list(self, user: str, top: int) -> list[str]:
        listed: list[str] = []
        with self._lock:
            while len(listed) < top:
                with closing(Visit(self._live, user)) as visit:
                    while len(listed) < top and not visit.is_over:
                        if (items := visit.show(self._live.mask(listed))) is None:
                            return listed
                        listed += items
                        visit.answer([np.nan] * len(items))
        return listed

    def _record(self, user: str, given: dict[str, float]) -> None:
        ratings = self._ledger.ratings.setdefault(user, {})
        self._agent.learn({item: ratings[item] for item in given if item in ratings}, weight=-1)
        self._agent.learn(given)
        ratings.update(given)

    def _is_known(self, user: str) -> bool:
        return user in self._ledger.ratings or self._live.log_row(user) is not None

    def _check_known(self, user: str) -> None:
        if not self._is_known(user):
            raise InputError(
                f"There is no user {user!r}. Ids look like {str(self.visible.user_ids[0])!r}. Add a new user "
                "with add_ratings()."
            )

    def _check_single(self) -> None:
        if self._bundle.visible.play.slate_size > 1:
            raise InputError("This run shows slates. Use recommend_slate() and answer_slate().")

    def _item_ids(self, items: Iterable[Id]) -> list[str]:
        """An unknown id is kept, since `add_item` or a later run may bring its item."""
        ids = id_texts("item", items)
        known = self.visible.ratings.items
        warn_of([item for item in ids if item not in known], "items are not in the catalogue")
        return ids

    def _checked_ratings(self, ratings: RatingsById, shown: Collection[str] = ()) -> dict[str, float]:
        """An item that an earlier run has `shown` need not be in the catalogue."""
        if not hasattr(ratings, "items"):
            raise InputError(
                f"ratings must map each item's id to its rating, not be a {type(ratings).__name__}."
            )
        log = self.visible.ratings
        checked = {}
        for id_, rating in ratings.items():
            item = id_text("item", id_)
            if item not in log.items and item not in shown:
                raise InputError(
                    f"There is no item {item!r}. Ids look like {str(log.items.ids[0])!r}. Add a new item "
                    "with add_item()."
                )
            check_number("rating", rating, log.scale.low, log.scale.high)
            checked[item] = float(rating)
        return checked
