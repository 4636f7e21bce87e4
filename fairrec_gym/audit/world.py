"""Every check of one world's simulator, together."""

from dataclasses import dataclass
from typing import Annotated

import pandas as pd
from pydantic import PlainValidator

from fairrec_gym.audit import accuracy
from fairrec_gym.audit.transfer import Trial, measure_transfer
from fairrec_gym.data.ratings import Ratings
from fairrec_gym.draws import stream
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.errors import InputError
from fairrec_gym.models.bpmf import SelectionModel
from fairrec_gym.records import migrations, storage
from fairrec_gym.world.build import log_part
from fairrec_gym.world.log import read_dataset
from fairrec_gym.world.sampling import shuffle_items
from fairrec_gym.world.settings import WorldSettings

# A table, which is stored as a list of rows.
Rows = Annotated[pd.DataFrame, PlainValidator(lambda rows: Rows(rows))]
# Of a full matrix: enough to measure a hit rate to within a point.
_RANDOM_PAIRS = 20_000


@dataclass(frozen=True, eq=False)
class Audit:
    env: str
    world: str
    rmse: dict[str, float]  # of "pmf", and under "bpmf" of the simulator
    by_count: Rows | None  # of the world's own fit, with any correction of selection bias
    hit_rates: Rows
    histogram: Rows
    calibration: Rows
    selection: dict[str, float] | None  # where the data set has items that were shown at random
    shifts: Rows | None  # where it has none
    transfer: Rows | None  # the rows of `measure_transfer`

    def as_json(self) -> dict[str, object]:
        tables = {name: part for name, part in vars(self).items() if isinstance(part, pd.DataFrame)}
        return vars(self) | {name: table.to_dict("records") for name, table in tables.items()}


AUDIT_FILES = storage.Store(Audit, "Run the audit again.", migrations.AUDITS)


def audit_world(scenario: Scenario, trial: Trial | None) -> Audit:
    """The fit is judged on self-selected ratings alone, and before any correction of selection bias.

    Where a full matrix answers, the protocol's simulator is judged. Without a `trial`, transfer is left out.
    """
    if scenario.config.world.reading.feedback == "implicit":
        raise InputError("A log of purchases or plays has no misses to check a simulator against.")
    if scenario.config.world.has_real_answers:
        scenario = Scenario.load(scenario.config.but(simulator=scenario.config.world.protocol_part.simulator))
    world = scenario.config.world
    seed, simulator = world.world_seed, world.simulator_part
    chosen, at_random = _chosen_and_random(world)
    selection = shifts = None
    if isinstance(simulator, SelectionModel):
        simulator = simulator.of_the_log()
    if accuracy.can_shift(simulator):
        simulator = accuracy.shifted(simulator, 0.0)
        if at_random:
            selection = accuracy.selection_gap(chosen, at_random, simulator, seed)
        elif accuracy.can_shift(world.simulator_part):
            shifts = accuracy.order_under_shifts(scenario)
    answers = accuracy.cross_validate(chosen, simulator, seed)
    return Audit(
        env=scenario.config.env_id,
        world=scenario.visible.fingerprint,
        rmse=accuracy.held_out_rmse(chosen, simulator, seed),
        by_count=accuracy.rates_by_count(scenario.world.answers, seed),
        hit_rates=accuracy.hit_rates(answers),
        histogram=accuracy.histogram(answers, chosen),
        calibration=accuracy.calibration(answers),
        selection=selection,
        shifts=shifts,
        transfer=None if trial is None else measure_transfer(scenario, trial),
    )


def _chosen_and_random(world: WorldSettings) -> tuple[Ratings, Ratings | None]:
    dataset = read_dataset(world)
    if not world.is_full_matrix:
        return dataset.self_selected or dataset.ratings, dataset.shown_at_random
    matrix = shuffle_items(dataset.ratings, world.world_seed)
    is_drawn = stream(world.world_seed, "at random").random(len(matrix)) < _RANDOM_PAIRS / len(matrix)
    return log_part(matrix, world), matrix.select(is_drawn)
