"""The few items that a `candidate` or `scores` action chooses among, and what is observed of them.

With l groups and at least as many candidates, slot c holds an item of group c % l, and a group's slots are in
order of score. With more groups, the slots hold the best item of each of the groups that are furthest behind.
"""

from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box

from fairrec_gym import World, fixed_uniform
from fairrec_gym.compiled import NO_WRAPPERS, inlined, kernel
from fairrec_gym.engine.availability import Availability, contains, is_closed
from fairrec_gym.engine.retrieval import Index, build_index, next_best
from fairrec_gym.engine.rewards import deficit
from fairrec_gym.engine.state import EMPTY
from fairrec_gym.world.cache import Arrays, cached
from fairrec_gym.world.vectors import similarity_vectors
from fairrec_gym.world.visible import Visible, shrunk_means

# Each candidate's features, in the observation's order, with their bounds.
FEATURES: dict[str, tuple[float, float]] = {
    "candidate_relevance": (-2, 2),
    "candidate_mean": (-1, 1),
    "candidate_popularity": (0, 1),
    "candidate_item": (0, 1),
    "candidate_deficit": (-1, 1),
    "candidate_similarity": (0, 1),
}
ITEM_FEATURES = ("candidate_mean", "candidate_popularity", "candidate_item")  # They tell items apart.
_FIXED = 4  # The first features stay as they are throughout a visit.
_RECENT = 3  # A candidate is compared with the top items of this many steps.
HALF_DEFICIT = 2.0  # A deficit of this many items is observed as one half.
# Directions are held in bytes, since reading them is most of a step's work. Cosines are right to about 0.01.
_BLOCK = 128
_HAS_SLOT = 1e9  # Taken off the need of a group that has a slot, so that groups with none come first.
_TIE_BREAK = 1e-6


class ItemTables(NamedTuple):
    features: np.ndarray  # (items, 4) mean, popularity, scaled row, and the length of a unit of `directions`
    directions: np.ndarray  # (items, blocks x _BLOCK) int8
    groups: np.ndarray
    targets: np.ndarray
    diversity: np.ndarray
    reaches_every_group: bool
    slot_per_group: bool
    slate_size: int
    fixed_observed: int
    task_features: int  # how many the task adds, which lie before the scalars


class Slots(NamedTuple):
    items: np.ndarray  # (rows, C)
    groups: np.ndarray  # (rows, C)
    values: np.ndarray  # (rows, _FIXED + _RECENT, C) the fixed features, then a ring of cosines
    read: np.ndarray  # (rows, lists) how far each shortlist has been read
    moments: np.ndarray  # (rows, 2) the visit's serial number and the step that the slots were filled for
    needs: np.ndarray  # (l,) scratch


class _Row(NamedTuple):
    """One episode's part of the tables."""

    number: int
    cursor: np.record
    length: int
    shown: np.ndarray  # (horizon x n,) the visit's items
    used: np.ndarray
    ledger: np.ndarray
    items: np.ndarray
    groups: np.ndarray
    values: np.ndarray
    read: np.ndarray
    needs: np.ndarray


def candidate_tables(world: World, rows: int, availability: Availability) -> tuple[Index, ItemTables, Slots]:
    visible = world.visible
    count, groups = visible.play.candidates, len(visible.targets)
    slot_per_group = visible.task.slot_per_group and count == groups
    if slot_per_group:
        index = build_index(world, availability, visible.visit_items + 1, lists=groups)
    else:
        index = build_index(world, availability, _most_slots(world, count) + visible.visit_items)
    tables = ItemTables(
        **cached("candidates", [world.identity.whole, _BLOCK], lambda: _describe_items(visible)),
        groups=visible.groups,
        targets=visible.targets,
        diversity=visible.diversity,
        reaches_every_group=visible.task.reaches_every_group(groups, visible.visit_items),
        slot_per_group=slot_per_group,
        slate_size=visible.play.slate_size,
        fixed_observed=_FIXED if visible.play.observe_items else _FIXED - len(ITEM_FEATURES),
        task_features=sum(
            not isinstance(part, Box) for part in visible.task.observation_parts(visible).values()
        ),
    )
    slots = Slots(
        items=np.zeros((rows, count), np.int32),
        groups=np.zeros((rows, count), np.int32),
        values=np.zeros((rows, _FIXED + _RECENT, count), np.float32),
        read=np.zeros((rows, index.shortlists.shape[1]), np.int32),
        moments=np.full((rows, 2), EMPTY),
        needs=np.zeros(groups),
    )
    return index, tables, slots


def _most_slots(world: World, count: int) -> int:
    """The most slots that one group can get, as it does when the other groups run out of items.

    It allows for a user who has already rated half of each group's items.
    """
    sizes = np.bincount(world.visible.groups)
    if world.offers.is_allow_list:  # It may hold one group's items alone.
        return min(count, int(np.diff(world.offers.starts).max()))
    filled = np.minimum(np.arange(1, count + 1)[:, None], -(-sizes // 2)).sum(1)
    return int(np.searchsorted(filled, count)) + 1


def item_features(visible: Visible) -> np.ndarray:
    """(items, 3) the `ITEM_FEATURES`."""
    counts = visible.ratings.item_counts
    popularity = np.log1p(counts) / np.log1p(counts.max())
    rows = (np.arange(len(counts)) + 0.5) / len(counts)
    return np.column_stack([shrunk_means(visible).clip(-1, 1), popularity, rows]).astype(np.float32)


def _describe_items(visible: Visible) -> Arrays:
    units = similarity_vectors(visible.item_vectors)
    steps = np.maximum(np.abs(units).max(1), 1e-9) / 127
    directions = np.zeros((len(units), -(-units.shape[1] // _BLOCK) * _BLOCK), np.int8)
    directions[:, : units.shape[1]] = np.rint(units / steps[:, None])
    features = np.column_stack([item_features(visible), steps]).astype(np.float32)
    return {"features": features, "directions": directions}


@kernel(cache=True, error_model="numpy", fastmath={"nnan", "nsz"})
def refill_slots(
    index: Index,
    tables: ItemTables,
    slots: Slots,
    cursors: np.ndarray,
    used: np.ndarray,
    ledger: np.ndarray,
    horizon: int,
    out: np.ndarray,
) -> None:
    """Also writes the observation into `out` (rows, width), unless that is empty."""
    for n in range(len(cursors)):
        cursor, moment = cursors[n], slots.moments[n]
        own = slots.items[n], slots.groups[n], slots.values[n], slots.read[n], slots.needs
        shown = used[n, -horizon * tables.slate_size :]
        row = _Row(n, cursor, cursor.visits * horizon, shown, used[n], ledger[n], *own)
        if moment[0] != cursor.serial or moment[1] != cursor.step:
            is_new_visit = moment[0] != cursor.serial
            _vacate(index, tables, row, is_new_visit)
            if tables.slot_per_group:
                _fill_own_slots(index, tables, row)
            else:
                _fill_vacant(index, tables, row, is_new_visit)
            moment[0] = cursor.serial
            moment[1] = cursor.step
        if len(out):
            _write(tables, row, out[n])


@inlined()
def _vacate(index: Index, tables: ItemTables, row: _Row, is_new_visit: bool) -> None:
    """Empties the slots whose item may no longer be shown, and compares the others with the last item."""
    if is_new_visit:
        for which in range(len(row.read)):
            row.read[which] = 0
        for slot in range(len(row.items)):
            row.items[slot] = row.groups[slot] = EMPTY
        return
    last, cosines = row.cursor.last_item, row.values[_FIXED + (row.cursor.step - 1) % _RECENT]
    slate = row.shown[(row.cursor.step - 1) * tables.slate_size : row.cursor.step * tables.slate_size]
    for slot in range(len(row.items)):
        closed = is_closed(index.availability.closed_items, row.number, row.items[slot])
        if contains(slate, row.items[slot]) or closed or not _is_open(index, row, row.groups[slot]):
            row.items[slot] = row.groups[slot] = EMPTY
        else:
            cosines[slot] = _cosine(tables, np.int64(row.items[slot]), last)


@inlined()
def _fill_own_slots(index: Index, tables: ItemTables, row: _Row) -> None:
    """Slot g holds group g's best item. The slots of groups that have none repeat the others, in turn."""
    live, count = row.needs, 0
    for group in range(len(row.items)):
        if row.items[group] == EMPTY and _is_open(index, row, group):
            item, score = next_best(index, row.number, row.cursor.user, group, row.read, row.used, row.items)
            if item != EMPTY:
                _put(tables, row, group, item, score)
        if row.groups[group] == group:
            live[count] = group
            count += 1
    # Repeats start at a drawn slot, since a policy that draws a slot favours an item that has many.
    turn = int(count * fixed_uniform(np.int64(0), row.cursor.user, row.cursor.elapsed))
    for slot in range(len(row.items)):
        if row.items[slot] == EMPTY and count:
            turn = turn + 1 if turn + 1 < count else 0
            _copy_slot(row, int(live[turn]), slot)
        elif row.items[slot] == EMPTY:  # Nothing is left to show, so any item will do.
            _put(tables, row, slot, np.int64(0), np.float32(0))


@inlined()
def _fill_vacant(index: Index, tables: ItemTables, row: _Row, is_new_visit: bool) -> None:
    count, groups, are_ranked = len(row.items), len(tables.targets), False
    different = 0  # Set when a new visit's items run out: how many slots they filled.
    for turn in range(count):
        # Within a visit the later slots come first, so that those which move up are never vacant.
        slot = turn if is_new_visit else count - 1 - turn
        if row.items[slot] != EMPTY:
            continue
        while not is_new_visit and slot + groups < count:
            _copy_slot(row, slot + groups, slot)
            slot += groups
            row.items[slot] = row.groups[slot] = EMPTY
        group = slot % groups if groups <= count else EMPTY
        while True:
            has_run_out = group == EMPTY or (are_ranked and row.needs[group] == -np.inf)
            if not has_run_out and _is_open(index, row, group):
                item, score = next_best(
                    index, row.number, row.cursor.user, group, row.read, row.used, row.items
                )
                if item != EMPTY:
                    _put(tables, row, slot, item, score)
                    row.needs[group] -= _HAS_SLOT
                    break
            if not are_ranked:
                _rank_groups(tables, row)
                are_ranked = True
            if group != EMPTY:
                row.needs[group] = -np.inf
            group = _neediest(row.needs)
            if group == EMPTY:
                different = different or max(slot, 1)
                drawn = int(count * fixed_uniform(np.int64(0), row.cursor.step, slot))
                _repeat_another(row, slot, slot % different if is_new_visit else drawn)
                break


@kernel(**NO_WRAPPERS)
def _rank_groups(tables: ItemTables, row: _Row) -> None:
    """Where an episode cannot reach every group, a draw for each user lets every group have its turn."""
    reaches = tables.reaches_every_group
    steps, jitter = (row.cursor.elapsed + 1, _TIE_BREAK) if reaches else (row.length, 1.0)
    for group in range(len(row.needs)):
        draw = fixed_uniform(np.int64(0), row.cursor.user, group)
        short = tables.slate_size * deficit(tables.targets[group], steps, row.ledger[group])
        row.needs[group] = short + jitter * draw
    for group in row.groups:
        if group != EMPTY:
            row.needs[group] -= _HAS_SLOT


@inlined()
def _neediest(needs: np.ndarray) -> int:
    neediest, highest = EMPTY, -np.inf
    for group in range(len(needs)):
        if needs[group] > highest:
            neediest, highest = group, needs[group]
    return neediest


@inlined()
def _repeat_another(row: _Row, slot: int, first: int) -> None:
    """The user has fewer items left than there are slots. With none left at all, any item will do.

    Repeats are spread from `first` on, since a policy that draws a slot favours an item that has many.
    """
    for turn in range(len(row.items)):
        other = (first + turn) % len(row.items)
        if row.items[other] != EMPTY:
            _copy_slot(row, other, slot)
            return
    row.items[slot] = row.groups[slot] = 0


@inlined()
def _put(tables: ItemTables, row: _Row, slot: int, item: int, score: float) -> None:
    row.items[slot] = item
    row.groups[slot] = tables.groups[item]
    row.values[0, slot] = min(max(score / 2, -2), 2)  # The score is the sum of two predictions.
    for feature in range(1, _FIXED):
        row.values[feature, slot] = tables.features[item, feature - 1]
    for back in range(1, _RECENT + 1):
        step = row.cursor.step - back
        earlier = np.int64(row.shown[step * tables.slate_size]) if step >= 0 else np.int64(EMPTY)
        row.values[_FIXED + step % _RECENT, slot] = _cosine(tables, item, earlier)


@inlined()
def _copy_slot(row: _Row, source: int, slot: int) -> None:
    row.items[slot] = row.items[source]
    row.groups[slot] = row.groups[source]
    for feature in range(_FIXED + _RECENT):
        row.values[feature, slot] = row.values[feature, source]


@inlined()
def _is_open(index: Index, row: _Row, group: int) -> bool:
    return not is_closed(index.availability.closed_groups, row.number, group)


@inlined()
def _cosine(tables: ItemTables, item: int, other: int) -> float:
    if other == EMPTY:
        return np.float32(0)  # type: ignore[return-value]
    left, right, total = tables.directions[item], tables.directions[other], np.int32(0)
    for block in range(len(left) // _BLOCK):
        for offset in range(_BLOCK):  # A loop of a fixed length is unrolled.
            j = np.uint64(block * _BLOCK + offset)
            total = np.int32(total + np.int32(left[j]) * np.int32(right[j]))
    return np.float32(total) * tables.features[item, 3] * tables.features[other, 3]


@inlined()
def _write(tables: ItemTables, row: _Row, out: np.ndarray) -> None:
    count, cursor, values, fixed = len(row.items), row.cursor, row.values, tables.fixed_observed
    for feature in range(fixed):
        for slot in range(count):
            out[np.uint64(feature * count + slot)] = values[feature, slot]
    deficits, similarities = out[fixed * count :], out[(fixed + 1) * count :]
    for slot in range(count):
        group = np.uint32(row.groups[slot])
        steps_short = deficit(tables.targets[group], cursor.elapsed + 1, row.ledger[group])
        items_short = np.float32(tables.slate_size * steps_short)
        deficits[slot] = items_short / (abs(items_short) + np.float32(HALF_DEFICIT))
        highest = max(values[_FIXED, slot], values[_FIXED + 1, slot], values[_FIXED + 2, slot])
        similarities[slot] = min(max(highest, np.float32(0)), np.float32(1))
    scalars = out[(fixed + 2 + tables.task_features) * count :]
    scalars[0] = tables.diversity[cursor.user]
    scalars[1] = cursor.elapsed / row.length
    scalars[2] = cursor.last_relevance
