"""The Launch task: new items arrive with no ratings, and are owed exposure by a merit that is hidden."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self, cast

import numpy as np
from gymnasium import spaces

from fairrec_gym import Availability, Between, Context, InputError, ShuffledCycle, Task, Visible, World
from fairrec_gym.compiled import inlined, jit
from fairrec_gym.engine.actions import ACTION_FORMS
from fairrec_gym.engine.actions.candidate import OwnCandidates
from fairrec_gym.engine.context import EpisodeTable
from fairrec_gym.engine.observations import Observation, ObservationLayout
from fairrec_gym.engine.rewards import Numbers, excess
from fairrec_gym.engine.schedule import draw_distinct
from fairrec_gym.engine.state import EMPTY, Step
from fairrec_gym.records.formats import ItemLife
from fairrec_gym.settings import PlaySettings
from fairrec_gym.world.new_items import PARTS, claims, item_pools
from fairrec_gym.world.settings import WorldSettings

if TYPE_CHECKING:
    import pandas as pd

USUAL_LIVE_ITEMS = 32
_STRETCHES = 16
# The best agents differ by little. Validation is played in every trial of a search, and so is shorter.
VALIDATION_EPISODES = 128
# The observation's parts for each slot, in the order of `slot_features`.
SLOT_FEATURES = (
    "candidate_log_showings",
    "candidate_log_hits",
    "candidate_log_expected_hits",
    "candidate_age",
    "candidate_life_left",
)

_NEW_ITEM = np.dtype(
    [
        ("arrives", np.int64),  # its first visit
        ("retires", np.int64),  # the visit after its last
        ("last_shown", np.int64),
        ("showings", np.int64),
        ("hits", np.int64),
        ("expected_hits", np.float64),
        ("due", np.float64),
    ]
)


@jit()
def slot_features(
    showings: Numbers, hits: Numbers, expected_hits: Numbers, age: Numbers, left: Numbers, full_life: int
) -> tuple:
    """What is observed of an item. Ages are in visits, and `left` counts this one. `py_func` takes arrays."""
    return np.log1p(showings), np.log1p(hits), np.log1p(expected_hits), age / full_life, left / full_life


def visible_hit_rates(visible: Visible) -> np.ndarray:
    """(users,) the share of their visible ratings that are hits, with one more hit at everybody's rate."""
    ratings = visible.ratings_with_misses
    hits = np.bincount(ratings.user_rows, ratings.liked, len(ratings.users))
    return (hits + 1) / (np.diff(ratings.user_starts) + 1 / ratings.liked.mean())


class NewItems(NamedTuple):
    """An episode's items stand in a line-up, in order of arrival. The live ones are a window on it."""

    pool: np.ndarray
    merits: np.ndarray  # (items,)
    claims: np.ndarray  # (items,)
    hit_rates: np.ndarray  # (users,)
    etas: np.ndarray  # (users,)
    arrival_every: int
    horizon: int
    visit: np.ndarray  # (rows,)
    lineup: np.ndarray  # (rows, items of an episode)
    records: np.ndarray  # _NEW_ITEM, for each of those
    closed: np.ndarray  # (rows, items)
    candidates: np.ndarray  # (rows, live), as are the five of SLOT_FEATURES
    candidate_log_showings: np.ndarray
    candidate_log_hits: np.ndarray
    candidate_log_expected_hits: np.ndarray
    candidate_age: np.ndarray
    candidate_life_left: np.ndarray
    hit_rate: np.ndarray  # (rows, 1)
    diversity: np.ndarray  # (rows, 1)

    @classmethod
    def start(cls, task: "Launch", world: World, rows: int) -> "NewItems":
        visible = world.visible
        merits: Any = world.answers.merits
        live = visible.play.candidates
        slots = rows, live
        places = np.arange(task.episode_items)
        records = np.zeros((rows, len(places)), _NEW_ITEM)
        records["arrives"] = np.maximum(places + 1 - live, 0) * task.arrival_every
        records["retires"] = np.minimum((places + 1) * task.arrival_every, task.visits)
        return cls(
            pool=item_pools(len(merits))[visible.play.users],
            merits=merits,
            claims=claims(merits, visible.settings["weights"]),
            hit_rates=visible_hit_rates(visible),
            etas=visible.diversity,
            arrival_every=task.arrival_every,
            horizon=visible.play.horizon,
            visit=np.zeros(rows, np.int64),
            lineup=np.zeros(records.shape, np.int32),
            records=records,
            closed=np.ones((rows, len(merits)), bool),
            candidates=np.zeros(slots, np.int32),
            **{name: np.zeros(slots, np.float32) for name in SLOT_FEATURES},
            hit_rate=np.zeros((rows, 1), np.float32),
            diversity=np.zeros((rows, 1), np.float32),
        )

    @staticmethod
    def observed(visible: Visible) -> dict[str, spaces.Box]:
        highest = slot_features.py_func(*[cast(Launch, visible.task).full_life] * 6)
        boxes: dict[str, spaces.Box] = {
            name: spaces.Box(0, np.float32(high), (visible.play.candidates,))
            for name, high in zip(SLOT_FEATURES, highest, strict=True)
        }
        return boxes | {"hit_rate": spaces.Box(0, 1, (1,)), "diversity": spaces.Box(0, 1, (1,))}

    def availability(self) -> Availability:
        return Availability(closed_items=self.closed)

    def extras(self) -> dict[str, np.ndarray]:
        return {"slot_items": self.candidates}

    def tally(self) -> dict[str, np.ndarray]:
        counts = {name: self.records[name] for name in ("due", "showings", "hits")}
        return {"item": self.lineup, "merit": self.merits[self.lineup], **counts}

    def seed_episode(self, row: int, key: int) -> None:
        lineup = self.lineup[row]
        live = self.candidates.shape[1]
        for item in lineup:
            self.closed[row, item] = True
        draw_distinct(lineup, 0, len(lineup), self.pool, key, 0)
        for place in range(len(lineup)):
            record = self.records[row, place]
            record.last_shown = EMPTY
            record.showings = record.hits = 0
            record.expected_hits = 0.0
            record.due = self.horizon * (record.retires - record.arrives) / live * self.claims[lineup[place]]
        self.visit[row] = -1

    def begin_visit(self, row: int, user: int) -> None:
        self.visit[row] += 1
        self.hit_rate[row, 0] = self.hit_rates[user]
        self.diversity[row, 0] = self.etas[user]
        oldest = self.visit[row] // self.arrival_every
        if oldest > 0:
            self.closed[row, self.lineup[row, oldest - 1]] = True
        for slot in range(self.candidates.shape[1]):
            self.closed[row, self.lineup[row, oldest + slot]] = False
            _fill(self, row, slot, oldest + slot)

    def adjust_terms(self, row: int, step: Step) -> None:
        if not step.allowed:
            return
        live = self.candidates.shape[1]
        oldest = self.visit[row] // self.arrival_every
        place = oldest
        while self.lineup[row, place] != step.item:
            place += 1
        record = self.records[row, place]
        record.last_shown = self.visit[row]
        record.showings += 1
        record.hits += step.hit
        record.expected_hits += self.hit_rates[step.user]
        step.cost = excess(np.float64(record.showings), record.due, 1.0)
        step.fairness = -step.cost

        # For the rest of the visit its slots repeat the next item, so that every slot may be chosen.
        while self.records[row, place].last_shown == self.visit[row]:
            place = oldest + (place + 1 - oldest) % live
        for slot in range(live):
            if self.candidates[row, slot] == step.item:
                _fill(self, row, slot, place)


@inlined()
def _fill(items: NewItems, row: int, slot: int, place: int) -> None:
    record = items.records[row, place]
    age = items.visit[row] - record.arrives
    left = record.retires - items.visit[row]
    full_life = items.candidates.shape[1] * items.arrival_every
    features = slot_features(record.showings, record.hits, record.expected_hits, age, left, full_life)
    items.candidates[row, slot] = items.lineup[row, place]
    items.candidate_log_showings[row, slot] = features[0]
    items.candidate_log_hits[row, slot] = features[1]
    items.candidate_log_expected_hits[row, slot] = features[2]
    items.candidate_age[row, slot] = features[3]
    items.candidate_life_left[row, slot] = features[4]


class EpisodeLog(NamedTuple):
    """The episode's showings so far, for its context."""

    user_hit_rates: np.ndarray  # (users,)
    elapsed: np.ndarray  # (rows,)
    users: np.ndarray  # (rows, steps), as are the others
    items: np.ndarray
    ratings: np.ndarray
    hit_rates: np.ndarray
    hits: np.ndarray

    @classmethod
    def start(cls, task: "Launch", world: World, rows: int) -> "EpisodeLog":
        shape = rows, task.visits * world.visible.play.horizon
        tables = (np.zeros(shape, kind) for kind in (np.int32, np.int32, np.float32, np.float32, bool))
        return cls(visible_hit_rates(world.visible), np.zeros(rows, np.int64), *tables)

    def extras(self) -> dict[str, EpisodeTable]:
        return {name: EpisodeTable(getattr(self, name), self.elapsed) for name in self._fields[2:]}

    def begin_episode(self, row: int, user: int) -> None:
        self.elapsed[row] = 0

    def after_step(self, row: int, step: Step) -> None:
        at = self.elapsed[row]
        self.elapsed[row] += 1
        self.users[row, at] = step.user
        self.hit_rates[row, at] = self.user_hit_rates[step.user]
        self.items[row, at] = step.item if step.allowed else EMPTY
        self.ratings[row, at] = step.rating if step.allowed else np.nan
        self.hits[row, at] = step.allowed and step.hit


class ServedSlots:
    """Fills a served agent's slots from the counts of real items.

    However many items are on offer, each ages at the pace that gives a life the showings that it had in
    training. Then another life begins.
    """

    def __init__(self, trained: Visible, visible: Visible, lives: dict[str, ItemLife]) -> None:
        self._visible = visible
        self._lives = lives
        self._layout = ObservationLayout(visible)
        # The last stands for every new user, and is the average.
        self._hit_rates = np.pad(visible_hit_rates(trained), (0, 1), "mean")

    def choose(
        self, policy: Callable[..., np.ndarray], seed: int, observed: Observation, context: Context
    ) -> np.ndarray:
        visible = self._visible
        slots = visible.play.candidates
        full_life = cast(Launch, visible.task).full_life
        hit_rate = self._hit_rates.take(context.users[0], mode="clip")
        offered = np.flatnonzero(context.allowed[0])
        drawn = np.sort(np.random.default_rng(seed).permutation(offered)[:slots])
        lives = {id_: self._lives.setdefault(id_, ItemLife()) for id_ in visible.item_ids[drawn].tolist()}
        counts = np.array([[life.showings, life.hits, life.expected_hits] for life in lives.values()]).T
        ages = np.array([life.age for life in lives.values()])

        features = slot_features.py_func(*counts, ages, full_life - ages, full_life)
        # Where there are too few items, they are repeated to fill the slots.
        parts = {name: np.resize(part, slots) for name, part in zip(SLOT_FEATURES, features, strict=True)}
        parts |= {"hit_rate": hit_rate, "diversity": observed["diversity"][0]}
        parts["action_mask"] = context.allowed[0]
        flat = np.hstack([parts[name] for name in self._layout.boxes]).astype(np.float32)[None]
        items = np.resize(drawn, (1, slots)).astype(np.int32)
        form = OwnCandidates(ACTION_FORMS[visible.play.action], items, 1)
        extras = {"slot_items": items} | _as_episode_log(drawn, *counts)
        # Each step has new slots, as only a visit's first has in training.
        moment = replace(
            context, step=0 * context.step, candidates=form.candidates(), _read_extras=extras.copy
        )
        [[item]] = form.items(policy(self._layout.present(flat), moment), context._allowed)

        shown = self._lives.setdefault(str(visible.item_ids[item]), ItemLife())
        shown.showings += 1
        shown.expected_hits += hit_rate
        for id_, life in lives.items():
            life.age += slots / (len(drawn) * visible.play.horizon)
            if life.age >= full_life:
                del self._lives[id_]
        return np.array([item])


def _as_episode_log(
    items: np.ndarray, showings: np.ndarray, hits: np.ndarray, expected_hits: np.ndarray
) -> dict[str, np.ndarray]:
    """Showings that add up to these counts. All of an item's users get their mean hit rate."""
    slots = np.repeat(np.arange(len(items)), showings.astype(int))
    columns = {
        "users": np.full(len(slots), EMPTY, np.int32),
        "items": items[slots].astype(np.int32),
        "ratings": np.full(len(slots), np.nan, np.float32),
        "hit_rates": (expected_hits[slots] / showings[slots]).astype(np.float32),
        "hits": np.arange(len(slots)) < (showings.cumsum() - showings + hits)[slots],
    }
    return {name: column[None] for name, column in columns.items()}


class Launch(Task):
    live_items: Annotated[int, Between(2, 1000)] | None = None
    arrival_every: Annotated[int, Between(1, 1000)] = 4
    visits: Annotated[int, Between(1, 10_000)] = 512
    test_episodes: Annotated[int, Between(1, 10_000)] = 256
    mechanics = (NewItems, EpisodeLog)
    own_candidates = True
    new_item_server = ServedSlots
    training_steps = 1_000_000
    reference_agent = "fairco"

    @property
    def full_life(self) -> int:
        """In visits."""
        return (self.live_items or USUAL_LIVE_ITEMS) * self.arrival_every

    @property
    def episode_items(self) -> int:
        return (self.live_items or USUAL_LIVE_ITEMS) + (self.visits - 1) // self.arrival_every

    def schedule(self) -> ShuffledCycle:
        """No repeat needs to be barred, since an item has retired before a user returns."""
        return ShuffledCycle(
            self.visits, self.test_episodes, validation_episodes=VALIDATION_EPISODES, repeats=True
        )

    def progress(self, steps: "pd.DataFrame") -> "pd.DataFrame":
        """Precision and cost in equal stretches of an episode. `visit` is the last of each."""
        stretches = steps.groupby((steps["visit"].to_numpy() - 1) * _STRETCHES // self.visits)
        curves = stretches.agg(visit=("visit", "max"), precision=("hit", "mean"), cost=("cost", "mean"))
        return curves.reset_index(drop=True)

    def fairness_metric(self, groups: int, horizon: int) -> str:
        return "cost"

    def check_keywords(self, play: PlaySettings, world: WorldSettings) -> None:
        if not world.protocol_part.splits_items:
            raise InputError(
                f"Launch needs new items, and protocol={world.protocol!r} has none. Leave it out."
            )
        if world.eligible is not None:
            raise InputError("Launch offers its live items to every user. Leave out eligible=.")
        if (live := self.live_items or USUAL_LIVE_ITEMS) <= play.horizon:
            raise InputError(f"live_items={live} must be above horizon={play.horizon}, to leave a choice.")

    def settled_in(self, visible: Visible) -> tuple[Self, PlaySettings]:
        """By default `live_items` is halved until no user of any split can meet an item on two visits."""
        split, users = min(((name, len(rows)) for name, rows in visible.splits.items()), key=lambda s: s[1])
        live = self.live_items or USUAL_LIVE_ITEMS
        while (life := min(live * self.arrival_every, self.visits)) > users:
            if self.live_items or live // 2 <= visible.play.horizon:
                raise InputError(
                    f"With live_items={live}, an item lives for {life:,} visits and must meet another user "
                    f"in each, but there are only {users:,} {split} users. Add users, or lower live_items= "
                    "or arrival_every=."
                )
            live //= 2
        task = replace(self, live_items=live)
        items = len(visible.groups)
        if task.episode_items > items // PARTS:
            raise InputError(
                f"An episode of {self.visits:,} visits launches {task.episode_items:,} items, so the log "
                f"needs {PARTS * task.episode_items:,}. It has {items:,}, which make pools of "
                f"{items // PARTS:,}. Add items, or lower visits= or live_items=."
            )
        return task, replace(visible.play, candidates=live)
