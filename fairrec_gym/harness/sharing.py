"""Lets the runs of one sweep do a piece of training once, where each would do just the same."""

import pickle
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from fairrec_gym.records import storage
from fairrec_gym.world.cache import Arrays

# A sweep's workers set it to a private folder that lasts as long as the sweep.
folder: Path | None = None


class Stage(NamedTuple):
    state: Arrays
    steps: int  # taken when it was reached
    seconds: float  # of CPU time, since the stage before


def shared_stages(
    name: str, states: Iterator[Arrays], steps_taken: Callable[[], int], charge: Callable[[Stage], None]
) -> Iterator[Arrays]:
    """`states`, or the same from a run that has been through them. Those stages are passed to `charge`."""
    if folder is None:
        yield from states
        return
    stages = []
    with storage.claimed(folder / f"{name}.lock"):
        if not (folder / name).exists():
            start = time.process_time()
            for state in states:
                stages.append(Stage(state, steps_taken(), time.process_time() - start))
                yield state
                start = time.process_time()
            storage.write(folder / name, pickle.dumps(stages))
            return
    for stage in pickle.loads((folder / name).read_bytes()):
        charge(stage)
        yield stage.state
