"""Random numbers that follow from a few integers, so that they repeat and no table of them is stored."""

import zlib

import numpy as np

from fairrec_gym.compiled import jit


def stream(world_seed: int, purpose: str) -> np.random.Generator:
    """Each choice has its own generator, so that no setting moves another's draws."""
    return np.random.default_rng([world_seed, zlib.crc32(purpose.encode())])


@jit()
def _scramble(bits: np.uint64) -> np.uint64:
    """SplitMix64 (Steele, Lea and Flood 2014): consecutive inputs give independent-looking outputs."""
    bits = bits * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@jit(cache=True)
def fixed_uniform(key: int, first: int, second: int) -> float:
    """A number in (0, 1) that depends on the three integers alone. A mechanic's hooks may call it."""
    bits = _scramble(_scramble(np.uint64(key)) + (np.uint64(first) << np.uint64(32)) + np.uint64(second))
    return (float(bits >> np.uint64(12)) + 0.5) / 2.0**52


@jit(cache=True)
def pair_uniforms(key: int, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """A number in (0, 1) for each pair, the same whenever it is asked for: a simulator's noise.

    `users` and `items` are (n,) rows. `key` is any whole number, and another one gives other draws.
    """
    draws = np.empty(len(users))
    for n in range(len(users)):
        draws[n] = fixed_uniform(key, users[n], items[n])
    return draws
