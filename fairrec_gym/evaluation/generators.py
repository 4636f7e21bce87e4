"""Gives a policy random draws of its own."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from fairrec_gym.evaluation.copies import Copies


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


def branch(generators: list[Any], key: int) -> None:
    """Moves each generator to a stream that follows from its present state and `key`."""
    for generator in generators:
        if hasattr(generator, "random"):
            draw = generator.random()
        else:
            draw = float(sys.modules["torch"].rand(1, generator=generator, device=generator.device))
        seed(generator, derived_seed(int(draw * 2**53), key))


def derived_seed(*keys: int) -> int:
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
