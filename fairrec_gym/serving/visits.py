"""Real users' visits, played by the engine with the user as its feedback."""

from collections import OrderedDict
from dataclasses import dataclass, field
from time import monotonic

import numpy as np

from fairrec_gym.errors import InputError
from fairrec_gym.serving.ledger import HITS, Episode
from fairrec_gym.serving.live_world import LiveWorld, Seat

_OWN_AGENT = 20  # A visit with an agent of its own takes as much room as this many others.


class Visit:
    """It has a batch of one row to itself, and reads the groups' counts from the ledger before each step."""

    def __init__(self, live: LiveWorld, user: str) -> None:
        self._live = live
        self._user = user
        self._exposure = live.ledger.exposure
        self._episode: Episode | None = None
        self._unoffered = live.unoffered(user)
        self._row, self._policy = live.admit(user)
        self._is_new = self._row >= len(live.visible.user_ids)
        self._has_own_agent = self._is_new and not live.agent.takes_rows
        self.size = _OWN_AGENT if self._has_own_agent else 1
        self._seat = live.idle_seats.pop() if live.idle_seats else Seat(live.world)
        # As the episode's last visit, it ends without the engine starting another.
        earlier_visits = self._exposure.next_episode(None).visits - 1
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

    def show(self, excluded: np.ndarray) -> list[str] | None:
        """The next items' ids, or None if too few are left. They count at once, for whoever is served next.

        Args:
            excluded: (items,) True for those to leave out of this step.
        """
        batch = self._seat.batch
        visible = batch.visible
        self._seat.closed[0] = self._unoffered | self._live.retired | excluded
        batch.refresh_availability()
        self._episode = self._exposure.next_episode(self._episode)
        batch.set_counts(*self._episode.counts[:, : len(visible.targets)])
        context = batch.context()
        if context.allowed.sum() < batch.slate_size:
            return None
        try:
            if (server := self._live.server) is None:
                action = self._policy(batch.observe(), context)
            else:
                action = server.choose(self._policy, self._exposure.steps, batch.observe(), context)
        except IndexError as error:
            if not self._is_new:
                raise
            raise InputError(
                f"The agent failed on the new user {self._user!r} ({error}). An agent that learns a row for "
                "each user needs a default for rows beyond them."
            ) from error
        self._action = np.array(action)
        [items] = batch.items(self._action)
        for place, item in enumerate(items):
            if not context.allowed[0, item] or item in items[:place]:
                raise InputError(
                    f"The agent chose the item {str(visible.item_ids[item])!r}, which this user may not be "
                    "shown. Serve an agent that masks its actions."
                )
        self._exposure.count_step(self._episode, visible.groups[items], visible.position_shares)
        return visible.item_ids[items].tolist()

    def answer(self, ratings: list[float]) -> None:
        """One for each item shown, with NaN for what the user did not look at."""
        assert self._episode is not None
        self._seat.ratings[0] = ratings
        [steps] = self._seat.batch.step(self._action)
        np.add.at(self._episode.counts[HITS], steps["group"], steps["hit"])
        if self.is_over and steps["examined"].any():
            # As in training, a user whom the task makes leave takes the rest of their steps with them.
            self._episode.steps += self._exposure.horizon - int(steps["position"][0]) - 1


@dataclass(eq=False)
class OpenVisits:
    """Those that have begun and not ended. Users seldom say that they have left, so idle ones expire."""

    idle_seconds: float
    room: int
    last_seen: OrderedDict[str, float] = field(default_factory=OrderedDict)  # the longest idle first
    playing: dict[str, Visit] = field(default_factory=dict)

    def touch(self, user: str) -> None:
        self.last_seen[user] = monotonic()
        self.last_seen.move_to_end(user)

    def begin(self, live: LiveWorld, user: str) -> Visit:
        self.end(user)
        visit = self.playing[user] = Visit(live, user)
        self.room -= visit.size
        return visit

    def end(self, user: str) -> None:
        self.last_seen.pop(user, None)
        self._free(user)

    def free_all(self) -> None:
        """Their world is out of date. The users still count as present, and so keep their last item."""
        for user in list(self.playing):
            self._free(user)

    def expire(self) -> None:
        while self.last_seen:
            user, last_seen = next(iter(self.last_seen.items()))
            has_room = self.room >= 0 or len(self.playing) == 1
            if has_room and monotonic() - last_seen < self.idle_seconds:
                return
            self.end(user)

    def _free(self, user: str) -> None:
        if visit := self.playing.pop(user, None):
            self.room += visit.size
            visit.close()
