"""What the three kinds of environment have in common: resets, a step's `info`, and a visit as text."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from gymnasium import Env
from gymnasium.vector import VectorEnv

from fairrec_gym import Context, InputError, Visible
from fairrec_gym.engine.batch import Batch
from fairrec_gym.engine.observations import Observation
from fairrec_gym.engine.slates import BY_POSITION
from fairrec_gym.engine.state import STEP
from fairrec_gym.records.formats import Origin

Seed = TypeVar("Seed")
FIELDS: tuple[str, ...] = STEP.names or ()  # type: ignore[has-type, unused-ignore]
# Every step has the first nine, and an episode's last step two more.
EVERY_STEP, LAST_STEP = FIELDS[:9], FIELDS[:11]
AT_THE_END = LAST_STEP[9:]


class BatchedEpisodes:
    batch: Batch
    origin: Origin

    @cached_property
    def visible(self) -> Visible:
        """What an agent may know of the world, as a copy of this environment's own."""
        return self.batch.visible.copy()

    def context(self) -> Context:
        """What a policy may know beside the observation."""
        return self.batch.context()

    def _info_columns(self, steps: np.ndarray, slates: np.ndarray, any_last: bool) -> dict[str, np.ndarray]:
        """From the records of the positions, and their totals."""
        info = {name: slates[name].copy() for name in (LAST_STEP if any_last else EVERY_STEP)}
        user_ids, item_ids = self.batch.visible.user_ids, self.batch.visible.item_ids
        if self.batch.slate_size > 1:
            info |= {name: steps[name].copy() for name in BY_POSITION}
            info["rewards"] = steps["reward"].copy()
            item_ids = self.batch.item_id_objects
        return info | {"user": user_ids.take(info["user"]), "item": item_ids.take(info["item"])}

    def _describe(self, context: Context, row: int) -> str:
        visible, user = self.batch.visible, context.users[row]
        lines = [f"User {visible.user_ids[user]} (eta {visible.diversity[user]:.2f})"]
        has_pages = context.slate_size > 1
        for step in range(context.step[row]):
            if has_pages:
                lines.append(f"Page {step + 1}")
            slate = zip(context.slate_items[row, step], context.slate_ratings[row, step], strict=True)
            for number, (item, rating) in enumerate(slate, 1 if has_pages else step + 1):
                lines.append(f"{number:3}. {_entry(visible, item, rating)}")
        shares = context.ledger[row] / max(context.elapsed[row], 1)
        exposure = [f"{visible.group_names[g]} {shares[g]:.0%}" for g in np.flatnonzero(shares)]
        lines.append(f"Exposure: {', '.join(exposure) or 'none yet'}")
        # Titles come from users' files, and must not steer the terminal.
        return "\n".join("".join(char if char.isprintable() else " " for char in line) for line in lines)


class ManyEpisodes(BatchedEpisodes):
    """Answers for its rows as a list of single environments would."""

    def action_masks(self) -> np.ndarray:
        """(rows, items) True for each item that may be shown now. With slates, once for each position."""
        return self.context().action_masks

    def _call_rows(self, name: str, rows: Sequence[int], *args: Any, **kwargs: Any) -> list:
        if name == "reset":
            return self._reset_as_singles(rows, *args, **kwargs)
        results = None if name == "step" else getattr(self, name)(*args, **kwargs)
        if not isinstance(results, np.ndarray | tuple | list) or len(results) != self.batch.rows:
            raise InputError(
                f"{name}() has no result for each row. Call it on the batched environment itself."
            )
        return [results[row] for row in rows]

    def _reset_as_singles(
        self, rows: Sequence[int], *, seed: int | None = None, options: dict | None = None
    ) -> list[tuple[Observation, dict]]:
        chosen = np.zeros(self.batch.rows, bool)
        chosen[list(rows)] = True
        self._reset_rows(chosen, [seed] * len(chosen), [chosen_user(options)] * len(chosen))
        observations, users = self.batch.observe_flat(), self.batch.user_ids().tolist()
        return [(self.batch.layout.present(observations[row]), {"user": users[row]}) for row in rows]

    def _reset_rows(self, chosen: np.ndarray, seeds: Sequence[int | None], users: Sequence[object]) -> None:
        self.batch.seed([seed if is_chosen else None for seed, is_chosen in zip(seeds, chosen, strict=True)])
        self.batch.reset_rows(chosen, users)


def seed_or_drawn(env: Env | VectorEnv, seed: Seed) -> Seed | int:
    """Episodes draw from keys, and not from `np_random`. One that was set gives the next reset its seed."""
    is_set = seed is None and env.np_random_seed == -1  # Gymnasium's mark for it
    return int(env.np_random.integers(2**62)) if is_set else seed


def chosen_user(options: dict | None) -> object:
    if options and options.keys() != {"user"}:
        raise InputError(f"The only option of reset() is 'user', not {sorted(options.keys() - {'user'})}.")
    return options["user"] if options else None


def row_infos(columns: dict[str, np.ndarray]) -> list[dict]:
    """A single environment's `info` for each row, from `_info_columns`."""
    cells = [column.tolist() if column.ndim == 1 else column for column in columns.values()]
    return [dict(zip(columns, row, strict=False)) for row in zip(*cells, strict=True)]


def _entry(visible: Visible, item: int, rating: float) -> str:
    if item < 0:
        return "(an item that was not allowed)"
    title, group = visible.title(str(visible.item_ids[item])), visible.group_names[visible.groups[item]]
    return f"{title} [{group}] {'not looked at' if np.isnan(rating) else f'rated {rating:.3g}'}"
