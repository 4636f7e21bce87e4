"""Real users' visits, played by the engine with the user as its feedback."""

from collections import OrderedDict
from collections.abc import Iterable
from functools import partial
from time import monotonic

import numpy as np

from fairrec_gym.errors import InputError
from fairrec_gym.serving.ledger import DUE, HITS, SHOWN, Episode
from fairrec_gym.serving.live_world import LiveWorld, Seat
from fairrec_gym.serving.steering import Steering

_OWN_AGENT = 20  # A visit with an agent of its own takes as much room as this many others.


class Visit:
    """It has a batch of one row to itself, and reads the groups' counts from the ledger before each step."""

    def __init__(self, live: LiveWorld, steering: Steering, user: str) -> None:
        self._live, self._steering, self._user = live, steering, user
        self.last_seen = monotonic()
        self._episode: Episode | None = None
        self._unoffered = live.unoffered(user)
        self._row, self._policy = live.admit(user)
        self._is_new = self._row >= len(live.visible.user_ids)
        self._has_own_agent = self._is_new and not live.agent.takes_rows
        self.size = _OWN_AGENT if self._has_own_agent else 1
        self._seat = live.idle_seats.pop() if live.idle_seats else Seat(live.world)
        # As the episode's last visit, it ends without the engine starting another.
        earlier_visits = live.exposure.next_episode(None).visits - 1
        self._seat.batch.deal([np.array([self._row])], earlier_visits)

    @property
    def is_over(self) -> bool:
        return self._seat.batch.all_done

    def close(self) -> None:
        if self._is_new:
            self._live.free_rows.append(self._row)
        if not self._has_own_agent:
            self._live.agent.idle_policy = self._policy
        # Candidates are retrieved by a scaled copy of another encoder's vectors, which lacks later users.
        if self._live.visible.encoder == "pmf" or self._seat.batch.context().candidates is None:
            self._live.idle_seats.append(self._seat)

    def show(self, excluded: Iterable[str], open_visits: int = 1) -> list[str] | None:
        """The next items' ids, or None if too few are left. They count at once, for whoever comes next."""
        live, batch, visible = self._live, self._seat.batch, self._live.visible
        self._episode = episode = live.exposure.next_episode(self._episode)
        batch.set_counts(*episode.counts[:DUE, : len(visible.targets)])
        context = self._seat.context_without(self._unoffered | live.withheld | live.mask(excluded))
        if context.allowed.sum() < batch.slate_size:
            return None
        allowed, tried = self._steering.narrowed(live, episode, context.allowed[0], open_visits)
        if (allowed != context.allowed).any():
            context = self._seat.context_without(~allowed)
        policy = self._policy
        if live.server:
            policy = partial(live.server.choose, policy, round(live.exposure.total[SHOWN].sum()))
        try:
            self._action = np.array(policy(batch.observe(), context))
        except IndexError as error:
            if not self._is_new:
                raise
            raise InputError(
                f"The agent failed on the new user {self._user!r} ({error}). An agent that learns a row for "
                "each user needs a default for rows beyond them."
            ) from error
        if tried:  # They take the last places. An agent that takes new items has items as its action.
            others = [item for item in self._action.flat if item not in tried]
            self._action.flat[:] = others[: batch.slate_size - len(tried)] + tried
        [items] = batch.items(self._action)
        for place, item in enumerate(items):
            if not allowed[item] or item in items[:place]:
                raise InputError(
                    f"The agent chose the item {str(visible.item_ids[item])!r}, which this user may not be "
                    "shown. Serve an agent that masks its actions."
                )
        live.exposure.count_step(episode, visible.groups[items], visible.position_shares, live.targets)
        self._steering.count(live, items)
        return visible.item_ids[items].tolist()

    def answer(self, ratings: list[float]) -> None:
        """One for each item shown, with NaN for what the user did not look at."""
        assert self._episode is not None
        self._seat.ratings[0] = ratings
        [steps] = self._seat.batch.step(self._action)
        np.add.at(self._episode.counts[HITS], steps["group"], steps["hit"])
        if self.is_over and steps["examined"].any():
            # As in training, a user whom the task makes leave takes the rest of their steps with them.
            left = self._live.exposure.horizon - int(steps["position"][0]) - 1
            self._live.exposure.advance(self._episode, left)


class OpenVisits(OrderedDict[str, Visit]):
    """By user, the longest idle first. Users seldom say that they have left, so idle visits expire."""

    def __init__(self, idle_seconds: float, room: int) -> None:
        super().__init__()
        self._idle_seconds, self._room = idle_seconds, room

    def add(self, user: str, visit: Visit) -> None:
        self[user] = visit
        self._room -= visit.size

    def resumed(self, user: str) -> Visit | None:
        if visit := self.get(user):
            visit.last_seen = monotonic()
            self.move_to_end(user)
        return visit

    def end(self, user: str) -> None:
        if visit := self.pop(user, None):
            self._room += visit.size
            visit.close()

    def expire(self) -> None:
        while self:
            user, visit = next(iter(self.items()))
            if (self._room >= 0 or len(self) == 1) and monotonic() - visit.last_seen < self._idle_seconds:
                return
            self.end(user)
