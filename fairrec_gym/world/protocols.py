"""What agents may see of a log, what users may be shown, and who answers for them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.world.offers import Offers

# Under `logged`, a user needs this many hidden ratings: four for each step of the default visit.
FEWEST_HIDDEN = 60
# In a thinner log the bar is lowered until this share of the users clears it.
_SHARE_KEPT = 0.25


@dataclass(frozen=True)
class Protocol:
    """Choose one with `protocol="module:name"`.

    Args:
        visible: From the log and a generator to the ratings that agents see. The log of a full matrix is
            its thin sample.
        offers: From the visible ratings and all real ratings to the `Offers`.
        simulator: The simulator that answers, unless `simulator=` names another.
        offers_visible: Whether the offers hold a user's visible items. The starting history is never shown.
        splits_items: Whether three pools of items are held out as new. `visible` is then given the ratings
            of the other items alone.
    """

    visible: Callable[[Ratings, np.random.Generator], Ratings]
    offers: Callable[[Ratings, Ratings], Offers]
    simulator: str
    offers_visible: bool = False
    splits_items: bool = False


def random_half(log: Ratings, rng: np.random.Generator) -> Ratings:
    """Half of each user's ratings, rounded up, whatever their values."""
    order = np.argsort(log.user_rows + 0.5 * rng.random(len(log)))
    starts, counts = log.user_starts[:-1], np.diff(log.user_starts)
    in_first_half = np.arange(len(log)) < np.repeat(starts + (counts + 1) // 2, counts)
    return log.select(np.sort(order[in_first_half]))


def whole_log(log: Ratings, rng: np.random.Generator) -> Ratings:
    return log


def unseen_items(visible: Ratings, log: Ratings) -> Offers:
    return Offers.all_but(visible)


def every_item(visible: Ratings, log: Ratings) -> Offers:
    return Offers.all_but(visible.select(np.arange(0)))


def hidden_items(visible: Ratings, log: Ratings) -> Offers:
    """A user with too few hidden ratings to choose among is offered nothing, and so is left out."""
    if len(log) == len(log.users) * len(log.items):  # The same offers, in a far shorter list.
        return Offers.all_but(visible)
    hidden = log.select(~np.isin(log.pairs, visible.pairs, assume_unique=True))
    counts = np.diff(hidden.user_starts)
    fewest = min(FEWEST_HIDDEN, np.quantile(counts, 1 - _SHARE_KEPT, method="lower"))
    return Offers.only(hidden.select(counts[hidden.user_rows] >= fewest))


PROTOCOLS = {
    "strict": Protocol(random_half, unseen_items, "bpmf"),
    "published": Protocol(whole_log, every_item, "bpmf-mean", offers_visible=True),
    "logged": Protocol(random_half, hidden_items, "bpmf"),
    "launch": Protocol(whole_log, every_item, "bpmf", splits_items=True),
}
