"""Items that were added after training."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from fairrec_gym.data.ratings import Vocabulary
from fairrec_gym.data.read_options import MISSING_GROUPS
from fairrec_gym.data.side_files import plain_form
from fairrec_gym.engine.actions import ACTION_FORMS
from fairrec_gym.engine.actions.own import OwnCandidates
from fairrec_gym.engine.context import Context
from fairrec_gym.engine.observations import ObservationLayout
from fairrec_gym.engine.state import EMPTY
from fairrec_gym.errors import InputError
from fairrec_gym.evaluation.rollout import Policy
from fairrec_gym.serving.ledger import LaunchRecord, Ledger
from fairrec_gym.tasks.launch import SLOT_FEATURES, Launch, slot_features
from fairrec_gym.world.cache import read_only
from fairrec_gym.world.groups import target_shares
from fairrec_gym.world.visible import Visible


def with_listings(visible: Visible, added: dict[str, str]) -> Visible:
    """Items and groups that `visible` lacks get its next rows. A new item's vector is zero."""
    new = {item: group for item, group in added.items() if item not in visible.ratings.items}
    if not new:
        return visible
    names = list(dict.fromkeys([*visible.group_names, *new.values()]))
    groups = np.append(visible.groups, [names.index(group) for group in new.values()]).astype(np.int32)
    weights = "size" if isinstance(visible.task, Launch) else visible.settings["weights"]
    if isinstance(weights, list):
        weights = dict(zip(visible.group_names, weights, strict=True))
    return replace(
        visible,
        ratings=replace(visible.ratings, items=Vocabulary(np.append(visible.item_ids, list(new)))),
        item_vectors=read_only(np.pad(visible.item_vectors, ((0, len(new)), (0, 0)))),
        groups=read_only(groups),
        group_names=tuple(names),
        targets=read_only(target_shares(groups, names, weights)),
    )


def as_spelt_in(names: Iterable[str], group: str) -> str:
    """As in a file of suppliers, names that differ only in case or spacing are one."""
    form = plain_form(group).casefold()
    alike = [name for name in names if plain_form(name).casefold() == form]
    if not alike and form in map(str.casefold, ("", *MISSING_GROUPS)):
        raise InputError(
            f"{group!r} marks a missing supplier, and would get a share of its own. Give a name."
        )
    return group if group in alike or not alike else alike[0]


def _as_episode(items: np.ndarray, table: np.ndarray) -> dict[str, np.ndarray]:
    """Showings that add up to the ledger's counts. All of an item's users get their mean hit rate."""
    showings, hits, expected_hits, _ = table
    slots = np.repeat(np.arange(len(items)), showings.astype(int))
    columns = {
        "users": np.full(len(slots), EMPTY, np.int32),
        "items": items[slots].astype(np.int32),
        "ratings": np.full(len(slots), np.nan, np.float32),
        "hit_rates": (expected_hits[slots] / showings[slots]).astype(np.float32),
        "hits": np.arange(len(slots)) < (showings.cumsum() - showings + hits)[slots],
    }
    return {name: column[None] for name, column in columns.items()}


def launching(policy: Policy, visible: Visible, ledger: Ledger, hit_rate: float) -> Policy:
    """A Launch policy as one that names an item, with its slots filled from the ledger.

    However many items are on offer, each ages at the pace that gives a life the showings that it had in
    training. Then another life begins.
    """
    layout = ObservationLayout(visible)
    slots = visible.play.candidates
    full_life = visible.task.full_life

    def act(observation: Any, context: Context) -> np.ndarray:
        offered = np.flatnonzero(context.allowed[0])
        drawn = np.sort(np.random.default_rng(ledger.exposure.steps).permutation(offered)[:slots])
        records = [
            ledger.launches.setdefault(id_, LaunchRecord()) for id_ in visible.item_ids[drawn].tolist()
        ]
        table = np.resize([[r.showings, r.hits, r.expected_hits, r.age] for r in records], (slots, 4)).T
        parts = dict(
            zip(SLOT_FEATURES, slot_features.py_func(*table, full_life - table[3], full_life), strict=True)
        )
        parts |= {
            "hit_rate": hit_rate,
            "diversity": observation["diversity"][0],
            "action_mask": context.allowed[0],
        }
        seen = np.hstack([parts[name] for name in layout.boxes]).astype(np.float32)[None]

        items = np.resize(drawn, (1, slots)).astype(np.int32)
        form = OwnCandidates(ACTION_FORMS[visible.play.action], items, 1)
        extras = {"slot_items": items} | _as_episode(drawn, table[:, : len(drawn)])
        # Each step has new slots, as only a visit's first has in training.
        moment = replace(
            context, step=0 * context.step, candidates=form.candidates(), _read_extras=extras.copy
        )
        action = policy(layout.present(seen), moment)
        [[item]] = form.items(action, context._allowed)

        shown = ledger.launches.setdefault(str(visible.item_ids[item]), LaunchRecord())
        shown.showings += 1
        shown.expected_hits += hit_rate
        for id_, record in zip(visible.item_ids[drawn].tolist(), records, strict=True):
            record.age += slots / (len(drawn) * visible.play.horizon)
            if record.age >= full_life:
                del ledger.launches[id_]
        return np.array([item])

    return act
