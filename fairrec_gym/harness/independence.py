"""Scores a policy so that no episode depends on another, and gives it random draws of its own."""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from fairrec_gym.engine.meter import Purpose
from fairrec_gym.engine.observations import Policy
from fairrec_gym.engine.outcome import Trajectories
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.errors import InputError
from fairrec_gym.harness.copies import Copies
from fairrec_gym.harness.rollout import Episodes, batch_size, deal, play

_SAMPLED_USERS = 32


def held_generators(holder: object) -> list[Any]:
    """Those of NumPy, `random` and torch that an object or a function holds, without the process's own."""
    torch = sys.modules.get("torch")
    types = np.random.Generator, np.random.RandomState, random.Random, *([torch.Generator] if torch else [])
    found = [held for held in Copies(holder, shares_large=True).objects if isinstance(held, types)]
    return [held for held in found if held not in global_generators()]


def global_generators() -> list[Any]:
    found = [random.random.__self__, np.random.random.__self__]  # type: ignore[attr-defined]
    if torch := sys.modules.get("torch"):
        found += [torch.default_generator, *torch.cuda.default_generators]
    return found


def seed(generator: Any, value: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(value).state
    elif isinstance(generator, np.random.RandomState | random.Random):
        generator.seed(value)
    else:
        generator.manual_seed(value)


def seed_all(holder: object) -> None:
    for generator in held_generators(holder) + global_generators():
        seed(generator, 0)


def branch(generators: list[Any], key: int) -> None:
    """Moves each generator to a stream that follows from its present state and `key`."""
    for generator in generators:
        if hasattr(generator, "random"):
            draw = generator.random()
        else:
            draw = float(sys.modules["torch"].rand(1, generator=generator, device=generator.device))
        seed(generator, _derived_seed(int(draw * 2**53), key))


def _derived_seed(*keys: int) -> int:
    return int(np.random.SeedSequence(keys).generate_state(1)[0]) >> 1


@contextmanager
def global_draws_undone() -> Iterator[None]:
    """Leaves the process's own generators as it found them."""
    with ExitStack() as stack:
        for generator in global_generators():
            if isinstance(generator, random.Random):
                stack.callback(generator.setstate, generator.getstate())
            else:
                stack.callback(generator.set_state, generator.get_state())
        yield


class Player:
    """Plays each batch with a throw-away copy of `make_policy`, and of its `agent` if there is one."""

    def __init__(self, scenario: Scenario, make_policy: Callable[[], Policy], agent: object = None) -> None:
        self._scenario = scenario
        self._subject = (make_policy, agent)
        self._whole = Copies(self._subject)
        # To save time, copies share what is large. They share it with a whole copy, never with the original.
        self._copies = Copies(self._whole.make(), shares_large=True)

    def play(
        self, episodes: Episodes, purpose: Purpose = "checking", draws: int = 0, alone: bool = False
    ) -> Trajectories:
        """Batches get the random streams from `draws` on. Stream 0 is the subject's own."""
        fresh_policy = partial(self._fresh_policy, count(draws), alone)
        with global_draws_undone():
            return play(self._scenario, fresh_policy, episodes, purpose, 1 if alone else None)

    def score(self, is_fresh: bool = True) -> Trajectories:
        """Plays every user: in batches if a replay shows that rows are independent, and otherwise alone.

        `is_fresh` is False if `make_policy` gives the same function each time.
        """
        is_test = self._scenario.config.play.users == "test"
        if is_test and self._whole.uncopied:
            # What could not be copied is the original's own, so it must not be the test users that teach it.
            validation = self._scenario.but(users="validation")
            rehearsal = Player(validation, *self._subject)
            batch = deal(validation)[: batch_size(validation)]
            rehearsal._repeatable(batch, rehearsal.play(batch))
        episodes = deal(self._scenario)
        batch = episodes[: batch_size(self._scenario)]
        played = self.play(episodes, "scoring")
        # Training validates many times, so for its users a sample that repeats is enough.
        if not is_test and self._sample_repeats(batch, played, is_fresh):
            return played
        played = self._repeatable(episodes, played)
        if len(episodes) == 1 or self._are_rows_independent(batch, played, is_fresh):
            return played
        return self.play(episodes, draws=1, alone=True)

    def _repeatable(self, episodes: Episodes, played: Trajectories) -> Trajectories:
        """`played` if its first batch repeats, or else the play of whole copies if theirs does."""
        batch = episodes[: batch_size(self._scenario)]
        if _same_items(self.play(batch), played, len(batch)):
            return played
        self._copies = self._whole
        again = self.play(episodes)
        # Against the very first play, since by now it may have learned all that it can.
        if _same_items(again, played, len(batch)):
            return again
        _, agent = self._subject
        name = "The function" if agent is None else type(agent).__name__
        places = "a class attribute or a global"
        if self._whole.uncopied:
            places += f", or in what cannot be copied ({', '.join(sorted(self._whole.uncopied))})"
        raise InputError(
            f"{name} shows other items when the same {self._scenario.config.play.users} users are played "
            f"again, so it has no score. Either it learns across episodes, in {places}: keep that in plain "
            "attributes of an Agent, and learn in learn(). Or it draws without a seed, or from its module's "
            "generator: make the generator from self.seed."
        )

    def _fresh_policy(self, streams: count, alone: bool) -> Policy:
        stream = next(streams)
        make_policy, agent = subject = self._copies.make()
        if stream == 0:
            return make_policy()
        branch(held_generators(subject) + global_generators(), stream)
        policy = make_policy()
        # Again, since `make_policy` may have seeded a generator.
        branch(held_generators(policy) + global_generators(), stream)
        if alone and agent is not self._subject[1] and hasattr(agent, "seed"):
            agent.seed = _derived_seed(agent.seed, stream)
        return policy

    def _sample_repeats(self, batch: Episodes, played: Trajectories, is_fresh: bool) -> bool:
        """Whether the first episodes show the same items among other rows, and with other draws."""
        half = max(len(batch) // 2, 1)
        sampled = min(max(_SAMPLED_USERS // len(batch[0]), 1), half)
        # A function may have sized its state for a whole batch.
        sample, compared = (batch[:sampled], sampled) if is_fresh else (_doubled(batch, half), half)
        return _same_items(self.play(sample, draws=1), played, compared)

    def _are_rows_independent(self, batch: Episodes, played: Trajectories, is_fresh: bool) -> bool:
        if self._sample_repeats(batch, played, is_fresh):
            return True
        half = max(len(batch) // 2, 1)
        doubled = _doubled(batch, half)
        again = self.play(doubled)
        if not _same_items(again, played, half):
            return False
        # The second half repeats the first. If it shows the same items, rows have no draws of their own.
        second_half = again.steps["item"][(again.episodes >= half) & (again.episodes < 2 * half)]
        if not np.array_equal(second_half, again.items_of_first(half)):
            return True
        return _same_items(self.play(doubled, draws=1), again, half)


def _doubled(batch: Episodes, half: int) -> Episodes:
    """A batch of the same size gets the same random numbers and the same rounding, whoever else is in it."""
    return [batch[row % half] for row in range(len(batch))]


def _same_items(one: Trajectories, other: Trajectories, episodes: int) -> bool:
    return np.array_equal(one.items_of_first(episodes), other.items_of_first(episodes))
