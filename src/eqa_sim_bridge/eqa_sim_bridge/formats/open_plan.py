"""Divides an open-plan room into areas, by the furniture that indicates each room type."""

from collections.abc import Sequence

import numpy as np
import shapely

from eqa_sim_bridge.formats.assembly import (
    ROOM_DILATION_METRES,
    ROOM_TYPE_INDICATORS,
    extract_polygons,
)
from eqa_sim_bridge.formats.scene_rooms import MIN_ROOM_AREA_SQUARE_METRES
from eqa_sim_bridge.houses.model import Instance

MIN_INDICATOR_DISTANCE_METRES = 3.0  # between indicators of different types, in a divided room
# An object's area is unambiguous if the nearest indicator is within this distance, and
# within this fraction of the distance to the nearest indicator of another type.
MAX_INDICATOR_DISTANCE_METRES = 3.0
MAX_DISTANCE_RATIO = 0.5


class OpenPlan:
    """The indicators of each room type within `polygon`."""

    def __init__(self, polygon: shapely.Polygon, instances: Sequence[Instance]) -> None:
        self._polygon = polygon
        self._indicators: dict[str, shapely.Geometry] = {}
        for kind, labels in ROOM_TYPE_INDICATORS.items():
            centers = [_get_center(item) for item in instances if item.label in labels]
            if inside := [center for center in centers if polygon.contains(center)]:
                self._indicators[kind] = shapely.union_all(inside)

    @property
    def is_divisible(self) -> bool:
        """Whether there are indicators of several types, with the types well apart."""
        points = np.array(list(self._indicators.values()), object)
        distances = shapely.distance(points[:, None], points)[np.triu_indices(len(points), 1)]
        return len(points) > 1 and bool(distances.min() >= MIN_INDICATOR_DISTANCE_METRES)

    def divide_polygon(self) -> list[tuple[str, shapely.Polygon]]:
        """Return the room type and polygon of each area: the points nearest to its indicators."""
        points = shapely.union_all(list(self._indicators.values()))
        cells = shapely.get_parts(shapely.voronoi_polygons(points, extend_to=self._polygon))
        return [
            (kind, part)
            for kind, indicators in self._indicators.items()
            for part in extract_polygons(
                shapely.union_all(cells[shapely.intersects(cells, indicators)]) & self._polygon
            )
            if part.area >= MIN_ROOM_AREA_SQUARE_METRES and part.intersects(indicators)
        ]

    def is_area_ambiguous(self, instance: Instance) -> bool:
        """Return whether `instance` is in the room, but not clearly in one of its areas."""
        center = _get_center(instance)
        if not self._polygon.dwithin(center, ROOM_DILATION_METRES):
            return False
        nearest, second = np.sort(shapely.distance(center, list(self._indicators.values())))[:2]
        return bool(nearest > min(MAX_INDICATOR_DISTANCE_METRES, MAX_DISTANCE_RATIO * second))


def _get_center(instance: Instance) -> shapely.Point:
    return shapely.Point(instance.box.mean(axis=0)[:2])
