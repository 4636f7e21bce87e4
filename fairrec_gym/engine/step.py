"""The only implementation of a step: `_step` is the whole of it. `parts.py` compiles a copy for each task.

`parts` holds the named tuples of the task's mechanics and of the feedback. `step` is a record of `STEP`, for
one position of a slate. A single item is a slate of one.
Loops stand where NumPy would have a slice, since they compile several times as fast.
"""

from collections.abc import Callable

import numpy as np

from fairrec_gym.draws import fixed_uniform
from fairrec_gym.engine.availability import contains, is_closed
from fairrec_gym.engine.rewards import conversion_gap, excess, paid, propfair, weighted_sum
from fairrec_gym.engine.schedule import draw_distinct, plan_episode, recall_visits, user_of
from fairrec_gym.engine.state import EMPTY, Setup, State, Step
from fairrec_gym.world.offers import is_offered

# In a compiled copy, each hook calls that method of every part that has one. `fairness` is the task's.
MECHANIC_HOOKS: tuple[str, ...] = (
    "seed_episode",
    "begin_episode",
    "begin_visit",
    "adjust_rating",
    "adjust_terms",
    "after_step",
)
FEEDBACK_HOOKS = ("examine", "look_up", "simulate")
Hook = Callable[[tuple, int, object], None]  # of the parts, a row, and its step, user or random key
seed_episode: Hook
begin_episode: Hook
begin_visit: Hook
adjust_rating: Hook
adjust_terms: Hook
after_step: Hook
examine: Hook
look_up: Hook
simulate: Hook
fairness: Callable[[float, float, float], float]

_ADAPTIVE = (1.0, 0.0, 0.0, 0.0)
_KEYS = 2.0**50  # A random key is a whole number below this.


def restart(setup: Setup, parts: tuple, state: State) -> None:
    """Starts an episode in each row that is done."""
    for row in range(len(state.cursors)):
        if state.cursors[row].done:
            _start_episode(setup, parts, state, row)


def advance(setup: Setup, parts: tuple, state: State, items: np.ndarray, steps: np.ndarray) -> int:
    """Shows `items` (rows, n) in each row that is in play, fills the zeroed `steps`, and counts the rows."""
    played = 0
    for row in range(len(state.cursors)):
        if not state.cursors[row].done:
            _step(setup, parts, state, row, items[row], steps[row])
            played += 1
    return played


def _step(setup: Setup, parts: tuple, state: State, row: int, items: np.ndarray, slate: np.ndarray) -> None:
    cursor = state.cursors[row]

    # Show each item, and take the user's feedback.
    looks = 0
    for place in range(len(slate)):
        step = slate[place]
        _describe(setup, cursor, step, place, items[place])
        if _is_allowed(setup, state, row, step):
            _expose(setup, state, row, step)
            examine(parts, row, step)  # noqa: F821
            if step.examined:
                _rate(setup, parts, row, step)
                _record(state, row, step)
            else:
                step.rating = 0.0
        else:
            _waste(setup, step)
        looks += step.examined
    cursor.elapsed += 1
    cursor.step += 1
    cursor.looks += looks
    cursor.last_item = slate[0].item if slate[0].allowed else EMPTY

    # Pay for each, now that the whole slate is in the ledger, and let the mechanics react.
    cursor.last_relevance = 0.0
    leaves = False
    for place in range(len(slate)):
        step = slate[place]
        look_share = step.examined / max(looks, 1)
        _set_fairness_terms(setup, state, row, step)
        adjust_terms(parts, row, step)  # noqa: F821
        _pay(setup, step, look_share)
        cursor.last_relevance += look_share * step.relevance
        after_step(parts, row, step)  # noqa: F821
        leaves |= step.leaves

    # Go on to the next step, the next visit, or the end.
    if cursor.step < state.ratings.shape[1] and not leaves:
        return
    if cursor.visit + 1 < cursor.visits:
        if setup.queue.returns:
            _keep_visit(setup, state, row)
        cursor.visit += 1
        _start_visit(setup, parts, state, row)
    else:
        _end_episode(setup, state, row, slate[len(slate) - 1])


def _describe(setup: Setup, cursor: np.record, step: Step, place: int, item: int) -> None:
    step.played = True
    step.user = cursor.user
    step.item = item
    step.place = place
    step.position = cursor.step
    step.eta = setup.diversity[cursor.user]
    step.weight = step.eta if setup.weighs_by_eta else setup.fairness_weight


def _is_allowed(setup: Setup, state: State, row: int, step: Step) -> bool:
    availability = setup.availability
    step.group_closed = is_closed(availability.closed_groups, row, setup.groups[step.item])
    step.allowed = (
        (setup.all_offered or is_offered(availability.offers, step.user, step.item))
        and not (step.group_closed or is_closed(availability.closed_items, row, step.item))
        and not contains(state.used[row], np.int32(step.item))
    )
    return step.allowed


def _waste(setup: Setup, step: Step) -> None:
    """An item that is not allowed counts as a miss that was seen, or waste could hide at a slate's bottom."""
    step.examined = True
    step.group = EMPTY
    step.rating = setup.low
    step.cost = setup.shares[step.place]
    step.relevance = -1.0


def _expose(setup: Setup, state: State, row: int, step: Step) -> None:
    share = setup.shares[step.place]
    step.group = setup.groups[step.item]
    # The visit's items stand at the end of `used`.
    state.used[row, (step.position - state.ratings.shape[1]) * len(setup.shares) + step.place] = step.item
    state.shown_counts[row, step.group] += share
    due = setup.targets[step.group] * _episode_length(state, row)
    step.cost = excess(state.shown_counts[row, step.group], due, share)


def _rate(setup: Setup, parts: tuple, row: int, step: Step) -> None:
    look_up(parts, row, step)  # noqa: F821
    if not step.logged:
        simulate(parts, row, step)  # noqa: F821
    unadjusted = step.rating
    step.hit = unadjusted >= setup.lowest_hit
    adjust_rating(parts, row, step)  # noqa: F821
    if step.rating != unadjusted:
        step.logged = False
        step.hit = step.rating >= setup.lowest_hit
    relevance = (2 * step.rating - setup.low - setup.high) / (setup.high - setup.low)
    step.relevance = min(max(relevance, -1.0), 1.0)


def _record(state: State, row: int, step: Step) -> None:
    state.ratings[row, step.position, step.place] = step.rating
    if step.hit:
        state.hit_counts[row, step.group] += 1
        state.cursors[row].hits += 1
        history = state.history[row]
        for slot in range(len(history) - 1):
            history[slot] = history[slot + 1]
        history[-1] = step.item


def _set_fairness_terms(setup: Setup, state: State, row: int, step: Step) -> None:
    cursor = state.cursors[row]
    if step.allowed:
        target = setup.targets[step.group]
        exposure = state.shown_counts[row, step.group] / cursor.elapsed
        progress = cursor.elapsed / _episode_length(state, row)
        step.fairness = fairness(target, exposure, progress)  # noqa: F821
        conversions = state.hit_counts[row, step.group] / max(cursor.hits, 1)
        step.conversion = conversion_gap(step.hit, target, conversions)
    elif len(setup.shares) > 1:
        step.fairness = step.conversion = -1.0


def _pay(setup: Setup, step: Step, look_share: float) -> None:
    """The position's part of the reward: of relevance by `look_share`, and of fairness by its attention."""
    share = setup.shares[step.place]
    if setup.pays_cost:  # The cost is weighted by attention already.
        step.fairness = -step.cost / share if share else 0.0
    terms = look_share * step.relevance, share * step.fairness, look_share * step.conversion
    reward = weighted_sum(setup.weights, step.weight, terms[0], terms[1], terms[2])
    scored = weighted_sum(_ADAPTIVE, np.float64(step.eta), terms[0], terms[1], terms[2])
    if not step.allowed and len(setup.shares) == 1:
        # A step that is wasted whole pays -1 under any reward, and is no escape from a task's larger penalty.
        beyond = min(step.fairness + 1, 0.0)
        reward = weighted_sum(setup.weights, step.weight, 0.0, beyond, 0.0) - 1
        scored = step.eta * beyond - 1
    step.reward = paid(reward, share, setup.reward_scale, setup.reward_offset)
    step.scored = paid(scored, share, setup.reward_scale, setup.reward_offset)


def _start_episode(setup: Setup, parts: tuple, state: State, row: int) -> None:
    cursor = state.cursors[row]
    cursor.episodes += 1
    cursor.elapsed = cursor.hits = cursor.looks = 0
    cursor.done = False
    for group in range(len(setup.targets)):
        state.shown_counts[row, group] = state.hit_counts[row, group] = 0
    plan_episode(setup.queue, row, cursor)
    key = int(fixed_uniform(cursor.key + 2, cursor.episodes, np.int64(0)) * _KEYS)
    seed_episode(parts, row, key)  # noqa: F821
    begin_episode(parts, row, user_of(setup.queue, row, cursor.visit))  # noqa: F821
    _start_visit(setup, parts, state, row)


def _start_visit(setup: Setup, parts: tuple, state: State, row: int) -> None:
    cursor = state.cursors[row]
    cursor.user = user_of(setup.queue, row, cursor.visit)
    cursor.serial += 1
    cursor.step = 0
    cursor.last_item = EMPTY
    cursor.last_relevance = 0.0
    history = state.history[row]
    _draw_history(setup, cursor, history)
    for slot in range(state.used.shape[1]):
        state.used[row, slot] = history[slot] if slot < len(history) else EMPTY
    recall_visits(setup.queue, row, cursor, state.used[row, len(history) :])
    for position in range(state.ratings.shape[1]):
        for place in range(state.ratings.shape[2]):
            state.ratings[row, position, place] = np.nan
    begin_visit(parts, row, cursor.user)  # noqa: F821


def _keep_visit(setup: Setup, state: State, row: int) -> None:
    kept = setup.queue.shown[row, state.cursors[row].visit % setup.queue.shown.shape[1]]
    for place in range(len(kept)):
        kept[place] = state.used[row, place - len(kept)]


def _draw_history(setup: Setup, cursor: np.record, history: np.ndarray) -> None:
    likes = setup.likes
    key = likes.key
    if not likes.is_fixed:
        key = int(fixed_uniform(cursor.key + 1, cursor.episodes, cursor.visit) * _KEYS)
    liked = likes.items[likes.user_starts[cursor.user] : likes.user_starts[cursor.user + 1]]
    padding = max(len(history) - len(liked), 0)
    for slot in range(padding):
        history[slot] = EMPTY
    draw_distinct(history, padding, len(history), liked, key, cursor.user)


def _end_episode(setup: Setup, state: State, row: int, last: Step) -> None:
    """Steps that a user did not stay for count as misses, and as exposure for no group."""
    cursor = state.cursors[row]
    length = _episode_length(state, row)
    unplayed = length - cursor.elapsed
    cursor.done = last.done = True
    last.cost += unplayed
    last.precision = cursor.hits / max(cursor.looks + unplayed, 1)
    last.propfair = propfair(state.shown_counts[row], length, setup.targets)


def _episode_length(state: State, row: int) -> int:
    return state.cursors[row].visits * state.ratings.shape[1]
