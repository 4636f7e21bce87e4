"""`launcher`'s network, which gives each live item an index from the beliefs about it."""

import numpy as np

from fairrec_gym.agents.launch.beliefs import (
    AGE,
    APPEAL,
    CLAIM,
    COST,
    LEFT,
    MERIT,
    SHOWINGS,
    SPREAD,
    F,
    fast,
    fast_inlined,
)

INPUTS = 13
HIDDEN = 8
# The parameters have a row for each hidden unit: its inputs' weights, and then its two outputs'. The last
# two rows lead straight to the outputs.
SHAPE = HIDDEN + 2, INPUTS + 2


@fast_inlined
def indices(
    parameters: np.ndarray,
    beliefs: np.ndarray,
    hit_ratio: F,
    worth: F,
    weight: F,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """Writes `out` (slots,) from `beliefs` (8, slots). `work` is (INPUTS, slots).

    The network corrects both terms of `fairco`: what the item is worth to this user, and to fairness.
    """
    slots = len(out)
    room = life_left = F(0)
    for slot in range(slots):
        room += beliefs[CLAIM, slot] * (beliefs[AGE, slot] + beliefs[LEFT, slot]) - beliefs[SHOWINGS, slot]
        life_left += beliefs[LEFT, slot]
    optimism = F(1.5) + parameters[HIDDEN, INPUTS]
    gain = F(0.5) + parameters[HIDDEN + 1, INPUTS]
    for slot in range(slots):
        merit, spread, left = beliefs[MERIT, slot], beliefs[SPREAD, slot], beliefs[LEFT, slot]
        lag = beliefs[CLAIM, slot] * beliefs[AGE, slot] - beliefs[SHOWINGS, slot]
        unspent = lag + beliefs[CLAIM, slot] * left
        # Each input lies roughly between -1 and 1.
        work[0, slot] = np.sqrt(merit) - F(1)
        work[1, slot] = F(2) * spread / merit - F(1)
        work[2, slot] = F(2) * beliefs[COST, slot] - F(1)
        work[3, slot] = lag / (abs(lag) + F(0.25))
        work[4, slot] = unspent / (abs(unspent) + F(0.5))
        work[5, slot] = np.sqrt(beliefs[SHOWINGS, slot]) - F(0.7)
        work[6, slot] = F(3) * left - F(1.5)
        work[7, slot] = F(3) * (beliefs[AGE, slot] + left - F(1))
        work[8, slot] = room / life_left - F(1)
        work[9, slot] = F(4) * life_left / F(slots) - F(2)
        work[10, slot] = np.sqrt(hit_ratio) - F(0.9)
        work[11, slot] = np.sqrt(beliefs[APPEAL, slot]) - F(1)
        work[12, slot] = F(1)
        out[slot] = worth * (beliefs[APPEAL, slot] + optimism * hit_ratio * spread) + weight * gain * lag
    worth *= hit_ratio
    weight *= F(0.25)
    for at in range(INPUTS):
        direct = worth * parameters[HIDDEN, at] + weight * parameters[HIDDEN + 1, at]
        for slot in range(slots):
            out[slot] += direct * work[at, slot]
    for unit in range(HIDDEN):
        output = worth * parameters[unit, INPUTS] + weight * parameters[unit, INPUTS + 1]
        for slot in range(slots):
            total = F(0)
            for at in range(INPUTS):
                total += parameters[unit, at] * work[at, slot]
            out[slot] += output * max(total, F(0))


@fast
def indices_by_row(
    parameters: np.ndarray, table: np.ndarray, hit_ratio: np.ndarray, worths: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    work = np.empty((INPUTS, table.shape[2]), F)
    out = np.empty((len(table), table.shape[2]), F)
    for row in range(len(table)):
        indices(parameters, table[row], hit_ratio[row], worths[row], weights[row], work, out[row])
    return out
