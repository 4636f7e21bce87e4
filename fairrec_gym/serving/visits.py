"""Real users' visits, played by the engine with the user as its feedback."""

from collections import OrderedDict
from time import monotonic

import numpy as np

from fairrec_gym.errors import InputError
from fairrec_gym.serving.ledger import HITS, Episode
from fairrec_gym.serving.live_world import LiveWorld


class Visit:
    """It has a batch of one row to itself, and reads the groups' counts from the ledger before each step."""

    def __init__(self, live: LiveWorld, user: str) -> None:
        self._live = live
        self._user = user
        self._exposure = live.ledger.exposure
        self._episode: Episode | None = None
        self._unoffered = live.unoffered(user)
        self.seat = live.seat(user)
        # As the episode's last visit, it ends without the engine starting another.
        earlier_visits = self._exposure.next_episode(None).visits - 1
        self.seat.batch.deal([np.array([self.seat.row])], earlier_visits)

    @property
    def is_over(self) -> bool:
        return self.seat.batch.all_done

    def close(self) -> None:
        self._live.release(self.seat)

    def show(self, excluded: np.ndarray) -> list[str] | None:
        """The next items' ids, or None if too few are left. They count at once, for whoever is served next.

        Args:
            excluded: (items,) True for those to leave out of this step.
        """
        batch = self.seat.batch
        visible = batch.visible
        self.seat.closed[0] = self._unoffered | self._live.retired | excluded
        batch.refresh_availability()
        self._episode = self._exposure.next_episode(self._episode)
        batch.set_counts(*self._episode.counts[:, : len(visible.targets)])
        context = batch.context()
        if context.allowed.sum() < batch.slate_size:
            return None
        try:
            self._action = np.array(self._live.act(self.seat, context))
        except IndexError as error:
            if self._live.log_row(self._user) is not None:
                raise
            raise InputError(
                f"The agent failed on the new user {self._user!r} ({error}). An agent that learns a row for "
                "each user needs a default for rows beyond them."
            ) from error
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
        self.seat.ratings[0] = ratings
        [steps] = self.seat.batch.step(self._action)
        np.add.at(self._episode.counts[HITS], steps["group"], steps["hit"])
        if self.is_over and steps["examined"].any():
            # As in training, a user whom the task makes leave takes the rest of their steps with them.
            self._episode.steps += self._exposure.horizon - int(steps["position"][0]) - 1


# A visit with an agent of its own takes as much room as this many others.
_OWN_AGENT = 20


class OpenVisits:
    def __init__(self, idle_seconds: float, most: int) -> None:
        self._idle_seconds = idle_seconds
        self._room = most
        self._last_seen: OrderedDict[str, float] = OrderedDict()  # the longest idle first
        self._visits: dict[str, Visit] = {}

    def __contains__(self, user: str) -> bool:
        return user in self._last_seen

    def get(self, user: str) -> Visit | None:
        return self._visits.get(user)

    def touch(self, user: str) -> None:
        self._last_seen[user] = monotonic()
        self._last_seen.move_to_end(user)

    def begin(self, live: LiveWorld, user: str) -> Visit:
        self.end(user)
        visit = self._visits[user] = Visit(live, user)
        self._room -= _size(visit)
        self.touch(user)
        return visit

    def end(self, user: str) -> None:
        self._last_seen.pop(user, None)
        self._free(user)

    def free_all(self) -> None:
        """Their world is out of date. The users still count as present, and so keep their last item."""
        for user in list(self._visits):
            self._free(user)

    def expire(self) -> None:
        while self._last_seen:
            user, last_seen = next(iter(self._last_seen.items()))
            has_room = self._room >= 0 or len(self._visits) == 1
            if has_room and monotonic() - last_seen < self._idle_seconds:
                return
            self.end(user)

    def _free(self, user: str) -> None:
        if visit := self._visits.pop(user, None):
            self._room += _size(visit)
            visit.close()


def _size(visit: Visit) -> int:
    return _OWN_AGENT if visit.seat.has_own_agent else 1
