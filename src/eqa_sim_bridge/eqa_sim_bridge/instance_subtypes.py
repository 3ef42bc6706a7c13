"""The ground-truth subtype of a chair or a table, from its name or its exact dimensions."""

import math
import re
from functools import lru_cache

import numpy as np
import shapely

from eqa_core.question.synonyms import SUBTYPES
from eqa_sim_bridge.houses.model import House, Instance

MIN_ARMCHAIR_WIDTH_METRES = 0.65  # of the shorter side
MAX_OFFICE_CHAIR_GAP_METRES = 0.4  # to a desk
MAX_LOW_TABLE_HEIGHT_METRES = 0.65
MIN_COFFEE_TABLE_LENGTH_METRES = 0.7
MIN_DINING_TABLE_WIDTH_METRES = 0.6


@lru_cache(1)
def list_subtypes(house: House) -> list[str | None]:
    """Return a key of SUBTYPES[label] for each instance, or None if its class has no subtypes."""
    return [
        _find_subtype(house, instance) if instance.label in SUBTYPES else None
        for instance in house.instances
    ]


def _find_subtype(house: House, instance: Instance) -> str:
    letters = re.sub(r"[^a-z]", "", instance.name.lower())
    for subtype in SUBTYPES[instance.label]:
        if subtype.replace(" ", "") in letters:
            return subtype
    footprint = _compute_footprint(instance)
    corners = footprint.exterior.coords
    width, length = sorted(math.dist(corners[index], corners[index + 1]) for index in range(2))
    if instance.label == "table":
        if np.ptp(instance.box[:, 2]) < MAX_LOW_TABLE_HEIGHT_METRES:
            return "coffee table" if length >= MIN_COFFEE_TABLE_LENGTH_METRES else "side table"
        return "dining table" if width >= MIN_DINING_TABLE_WIDTH_METRES else "side table"
    if width >= MIN_ARMCHAIR_WIDTH_METRES:
        return "armchair"
    is_at_desk = any(
        footprint.distance(_compute_footprint(other)) < MAX_OFFICE_CHAIR_GAP_METRES
        for other in house.instances
        if other.label == "desk" and other.room == instance.room
    )
    return "office chair" if is_at_desk else "dining chair"


def _compute_footprint(instance: Instance) -> shapely.Polygon:
    """Return the smallest rectangle, at any angle, around the instance's floor projection."""
    points = shapely.multipoints(instance.mesh.triangles.reshape(-1, 3)[:, :2])
    return shapely.minimum_rotated_rectangle(points)
