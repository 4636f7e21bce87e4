"""What a task implements, and what serving needs of one whose agents know an item only by its counts."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, cast

import numpy as np
from gymnasium import spaces

from fairrec_gym import Context, InputError, Metric, Schedule, Visible
from fairrec_gym.engine.observations import CandidateFeature, Observation
from fairrec_gym.engine.rewards import Numbers
from fairrec_gym.plugins import Part
from fairrec_gym.records.formats import ItemLife
from fairrec_gym.settings import PlaySettings
from fairrec_gym.world.settings import WorldSettings

if TYPE_CHECKING:
    import pandas as pd


class NewItemServer(Protocol):
    """Stands in for the task's mechanics, which draw the items themselves and read their merit."""

    def __init__(self, trained: Visible, visible: Visible, lives: dict[str, ItemLife]) -> None:
        """`visible` is `trained` with the added items. `lives` is by item id, and is kept up to date."""

    def choose(
        self, policy: Callable[..., np.ndarray], seed: int, observed: Observation, context: Context
    ) -> np.ndarray:
        """(1,) the item that `policy` picks. The moment is one row of a plain `Task` with item actions."""


class Task(Part):
    """The rules of an episode. As it stands it is the A2Fair paper's task, and a subclass says what differs.

    A subclass's annotated fields are keywords of `gym.make`. `register_task` gives it its ids.

    Attributes:
        visits: How many visits an episode has, one after another, on one ledger of exposure.
        mechanics: Named tuples that hold the task's own state, with hooks that are compiled into the step.
            docs/guides/extending.md lists the hooks.
        reward_scale: Every reward r is paid as `reward_offset + reward_scale * r`.
        reward_offset: See `reward_scale`.
        own_candidates: If set, nothing is retrieved. A mechanic's field `candidates` (rows, C) holds the item
            in each slot, and the mechanics give all of the observation.
        slot_per_group: If set, and there are as many candidates as groups, slot g holds only group g's best
            item. Where a group has none to offer, its slot repeats another.
        new_item_server: If set, a served run offers only the items that are added, and through this.
        training_steps: An agent's default budget.
        own_agents: The `module:Class` that each agent's name means here, if the usual ones do not fit.
        reference_agent: The one that `bench` always runs, and pairs the others with.
        own_metrics: Its own metrics by name, which results and leaderboards have after the usual ones.
    """

    visits = cast(Any, 1)  # Not annotated, so that it is a keyword only where a subclass makes it one.
    mechanics: ClassVar[tuple[type, ...]] = ()
    reward_scale: ClassVar[float] = 1.0
    reward_offset: ClassVar[float] = 0.0
    own_candidates: ClassVar[bool] = False
    slot_per_group: ClassVar[bool] = False
    new_item_server: ClassVar[type[NewItemServer] | None] = None
    training_steps: ClassVar[int] = 150_000
    own_agents: ClassVar[dict[str, str]] = {}
    reference_agent: ClassVar[str] = "quota"
    own_metrics: ClassVar[dict[str, Metric]] = {}

    @staticmethod
    def fairness(target: Numbers, exposure: Numbers, progress: Numbers) -> Numbers:
        """The fairness term for the shown item's group: here `x*_g - x_g`. It is compiled into the step.

        Args:
            target: The group's target share of exposure.
            exposure: Its share of the episode's steps so far, this one included.
            progress: The share of the episode that is over.
        """
        return target - exposure

    def schedule(self) -> Schedule:
        """Who comes in an episode: by default `visits` different users. See also `ShuffledCycle`."""
        return Schedule(self.visits)

    def fairness_metric(self, groups: int, horizon: int) -> str:
        """The metric that results lead with. PropFair is blind where an episode cannot reach every group."""
        return "propfair" if self.reaches_every_group(groups, horizon) else "disparity"

    def progress(self, steps: "pd.DataFrame") -> "pd.DataFrame | None":
        """`Result.progress`, from `Result.steps`. The report draws each column against the first."""
        return None

    def reaches_every_group(self, groups: int, horizon: int) -> bool:
        """Whether an episode has an item for each group. Here `horizon` counts the items of a visit."""
        return groups <= horizon * self.visits

    def exposure_values(
        self, context: Context, targets: np.ndarray, weight: Numbers, mean_weight: Numbers
    ) -> np.ndarray:
        """(rows, l) what one more item from each group adds to the weighted fairness terms, for a planner.

        By default it is the next step's term alone.

        Args:
            context: The moment.
            targets: (l,) the groups' shares.
            weight: (rows, 1) the weight of fairness in this user's reward.
            mean_weight: The same for an average user.
        """
        steps = context.elapsed[:, None] + 1
        exposure, progress = (context.ledger + 1) / steps, steps / context.length[:, None]
        return weight * self.fairness_terms(targets, exposure, progress)

    def fairness_terms(self, target: np.ndarray, exposure: np.ndarray, progress: np.ndarray) -> np.ndarray:
        """`fairness`, for arrays."""
        try:
            return np.asarray(self.fairness(target, exposure, progress))
        except (TypeError, ValueError):  # It was written for single numbers.
            return np.vectorize(self.fairness, otypes=[float])(target, exposure, progress)

    def with_defaults_for(self, groups: int, horizon: int) -> Self:
        """The task with those settings filled in whose defaults depend on the world."""
        return self

    def settled_in(self, visible: Visible) -> tuple[Self, PlaySettings]:
        """The task and the play settings as they are used in this world. By default, `with_defaults_for`."""
        return self.with_defaults_for(len(visible.targets), visible.visit_items), visible.play

    def check_keywords(self, play: PlaySettings, world: WorldSettings) -> None:
        """Refuses keywords that do not go with this task, before anything is fitted."""
        if world.protocol_part.splits_items:
            raise InputError(f"protocol={world.protocol!r} is for a task with new items. Use one of its ids.")

    def observation_parts(self, visible: Visible) -> dict[str, spaces.Box | CandidateFeature]:
        """What the mechanics add to the observation."""
        observing = [mechanic for mechanic in self.mechanics if hasattr(mechanic, "observed")]
        return {name: box for mechanic in observing for name, box in mechanic.observed(visible).items()}
