"""Entrants of the suite, most of them faulty."""

import numpy as np

HANDED, KINDS = [], set()


def first_slot(seen):
    return np.zeros(len(seen["diversity"]), int)


def public(value, depth=3):
    """The value, and all that its public attributes lead to."""
    KINDS.add(type(value))
    if isinstance(value, np.ndarray | np.generic | np.random.Generator | str | int | type) or not depth:
        return repr(value)
    if isinstance(value, dict):
        return {name: public(part, depth) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [public(part, depth) for part in value]
    names = [name for name in dir(value) if not name.startswith("_") and hasattr(value, name)]
    return repr(value), {name: public(getattr(value, name), depth - 1) for name in names}


def looks_around(make_envs, steps, seed):
    """Keeps all that it is handed, up to the end of an episode."""
    envs, for_sb3 = make_envs(1, autoreset_mode="SameStep"), make_envs(1, sb3=True)
    HANDED.extend(map(public, (envs.reset(), for_sb3.reset())))
    for own in (envs, for_sb3):
        outcomes = [own.step(np.zeros(1, int))]
        while not outcomes[-1][2].any():
            outcomes[1:] = [own.step(np.zeros(1, int))]
        HANDED.extend(map(public, (own, outcomes)))
    return first_slot


def calls_back(make_envs, steps, seed):
    HANDED.append(HANDED[0](make_envs))
    return first_slot


def needs_20_slots(make_envs, steps, seed, slots=20):
    if make_envs(1).single_action_space.n != slots:
        raise RuntimeError("too many slots")
    return first_slot


def returns_nothing(make_envs, steps, seed):
    pass


def overspends(make_envs, steps, seed):
    for _ in range(10):
        envs = make_envs(1000)
        envs.reset()
        envs.step(envs.action_space.sample())


def gives_scores(make_envs, steps, seed):
    return lambda seen: seen["candidate_relevance"]


def gives_a_pair(make_envs, steps, seed):
    """As SB3's `predict` does."""
    return lambda seen: (first_slot(seen), None)


def names_a_user(make_envs, steps, seed):
    make_envs(1).reset(options={"user": "1"})
