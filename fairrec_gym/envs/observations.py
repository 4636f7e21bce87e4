"""The observation space. It carries its environment's origin, since a model keeps its space, saved or not."""

from __future__ import annotations

from typing import Any

from gymnasium import spaces

from fairrec_gym.engine.observations import ObservationLayout
from fairrec_gym.records.origin import Origin


class ObservationParts(spaces.Dict):
    """A `Dict` that passes on its origin when a wrapper flattens it. Saved models name this class."""


@spaces.flatten_space.register
def _flatten(space: ObservationParts) -> Any:
    flat = spaces.flatten_space.dispatch(spaces.Dict)(space)
    vars(flat)["fairrec_origin"] = getattr(space, "fairrec_origin", None)
    return flat


def observation_space(layout: ObservationLayout, origin: Origin) -> spaces.Space:
    space = ObservationParts(list(layout.boxes.items()))
    vars(space)["fairrec_origin"] = origin.stored()
    return spaces.flatten_space(space) if layout.is_flat else space


def origin_of(space: spaces.Space) -> Origin | None:
    stored = getattr(space, "fairrec_origin", None)
    return Origin.from_stored(stored) if stored else None
