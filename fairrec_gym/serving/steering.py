"""Narrows what the agent may choose at a step, so that the bound holds and new items get their trial."""

import math
import warnings
from dataclasses import dataclass, field

import numpy as np

from fairrec_gym.serving.ledger import Episode
from fairrec_gym.serving.live_world import LiveWorld

_ROUNDING = 1e-9
# While the bound holds back the new items whose turn it is, the others wait for so many turns.
_TURNS_WAITED = 3


@dataclass(eq=False)
class Steering:
    """`Recommender` explains the keywords. Masks are (items,), and True for what may be shown."""

    new_share: float
    trial_showings: int
    _lacking: set[str] = field(default_factory=set)  # groups that users had none of, when the bound needed it
    _has_warned: bool = False

    def narrowed(
        self, live: LiveWorld, episode: Episode, allowed: np.ndarray, open_visits: int
    ) -> tuple[np.ndarray, list[int]]:
        """What the agent may choose from, and the new items among those that this step must show."""
        within = self._within_bound(live, episode, allowed, open_visits)
        on_trial = live.showings < self.trial_showings
        if not on_trial.any():
            return within, []
        ledger, groups, size = live.ledger, live.visible.groups, live.visible.play.slate_size
        places = math.ceil(self.new_share * size)
        ledger.trial_credit = min(ledger.trial_credit + self.new_share * size, _TURNS_WAITED * places)
        in_line = on_trial & (allowed if ledger.trial_credit < _TURNS_WAITED * places else within)
        fewest = live.showings.min(where=in_line, initial=np.inf)
        turns = min(int(ledger.trial_credit + _ROUNDING), places)
        tried = np.flatnonzero(in_line & within & (live.showings == fewest))[:turns]
        # Out of turn, new items are offered only by a group that has nothing else, the least shown first.
        ranks = np.where(on_trial, live.showings, -1)
        lowest = np.full(len(live.targets), np.inf)
        np.minimum.at(lowest, groups[within], ranks[within])
        offered = within & (ranks == lowest[groups])
        offered[tried] = True
        return offered if offered.sum() >= size else within, tried.tolist()

    def count(self, live: LiveWorld, items: np.ndarray) -> None:
        for item in items[live.showings[items] < self.trial_showings]:
            live.showings[item] += 1
            live.ledger.tried[str(live.visible.item_ids[item])] = int(live.showings[item])
            live.ledger.trial_credit = max(live.ledger.trial_credit - 1, 0)

    def _within_bound(
        self, live: LiveWorld, episode: Episode, allowed: np.ndarray, open_visits: int
    ) -> np.ndarray:
        """The items that leave the cost within the bound or, if none does, nearest to it."""
        exposure, visible, bound = live.exposure, live.visible, live.ledger.bound
        if bound is None:
            return allowed
        shown, _, due = episode.counts
        short = np.maximum(due + np.pad(live.targets, (0, len(due) - len(live.targets))) - shown, 0)
        credit = live.ledger.credit
        if exposure.visits == 1 and credit > 0:  # Each visit has its own episode, and may use only its part.
            credit /= open_visits
        needed = short.sum() - bound * (shown.sum() + 1) - credit  # of this step, for groups that are short
        if needed <= 0:
            self._lacking.clear()
            return allowed
        # The part of an item's exposure that would be within its group's due.
        useful = np.minimum(short / visible.position_shares[0], 1)[visible.groups]
        best = np.partition(useful[allowed], -visible.play.slate_size)[-visible.play.slate_size]
        if best < min(needed, useful.max()) - _ROUNDING:
            self._lacking.add(live.ledger.groups[short.argmax()])
        # Early in an episode, rounding to whole items alone can leave each group half an item short.
        if needed > len(short) / 2 + exposure.horizon and not self._has_warned:
            self._has_warned = True
            lacking = ", ".join(sorted(self._lacking)[:5])
            cause = f"too little is on offer from {lacking}" if lacking else "an episode has too few showings"
            warnings.warn(f"The bound of {bound} cannot be kept: {cause}.", stacklevel=1)
        return allowed & (useful >= min(needed, best) - _ROUNDING)
