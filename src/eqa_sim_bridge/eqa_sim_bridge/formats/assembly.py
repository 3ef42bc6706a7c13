"""Post-processing shared by the importers: room outlines and object attributes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from eqa_core import EqaError
from eqa_core.labels import OBJECTS
from eqa_sim_bridge.formats.colors import (
    is_color_ambiguous,
    name_dominant_color,
    sample_visible_surface,
)
from eqa_sim_bridge.houses.model import UNKNOWN_ROOM, House, Instance, Light, Mesh, Room

MAX_EXTENT_METRES = 100
MAX_ROOMS = 200
MAX_OBJECTS = 2000
MAX_TRIANGLES = 6_000_000
ROOM_DILATION_METRES = 0.3  # extends rooms into their walls, so that they meet in doorways
ROOM_DILATION_STEPS = 3
MAX_SUPPORT_GAP_METRES = 0.04  # between an object and the top of its support
MIN_SUPPORT_HEIGHT_METRES = 0.1  # excludes rugs as supports
LIGHT_HEIGHT_METRES = 2.2
MAX_DOOR_FRAME_WIDTH_METRES = 0.1  # triangles farther inside the opening belong to the leaf
DOOR_PROBE_DISTANCE_METRES = 0.35  # a door is interior if both points this far from it are in rooms
MIN_POLYGON_AREA_SQUARE_METRES = 1e-6
ROOM_TYPE_INDICATORS: dict[str, tuple[str, ...]] = {
    "bathroom": ("toilet", "bathtub", "shower"),
    "bedroom": ("bed", "bunker bed"),
    "kitchen": ("range oven", "refrigerator"),
    "living room": ("sofa",),
}


def extract_polygons(geometry: shapely.Geometry) -> list[shapely.Polygon]:
    """Return the non-degenerate polygons in `geometry`."""
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return [
        part
        for part in parts
        if isinstance(part, shapely.Polygon) and part.area > MIN_POLYGON_AREA_SQUARE_METRES
    ]


def check_extent(polygons: Sequence[shapely.Geometry]) -> None:
    """Raise EqaError if a level's room count or extent exceeds the limits."""
    if len(polygons) > MAX_ROOMS:
        raise EqaError(f"The level has {len(polygons)} rooms. Reduce them to at most {MAX_ROOMS}.")
    if (extent := np.ptp(shapely.get_coordinates(polygons), axis=0).max()) > MAX_EXTENT_METRES:
        raise EqaError(
            f"The level is {extent:.0f} m across. Reduce it to at most {MAX_EXTENT_METRES} m."
        )


@np.errstate(divide="ignore", invalid="ignore")  # GEOS raises these flags at straight mitres
def dilate_rooms(polygons: Sequence[shapely.Polygon]) -> list[shapely.Polygon]:
    """Return the room polygons dilated without overlap, so that doorways have a floor."""
    dilated = list(polygons)
    # Dilating in steps makes adjacent rooms meet near the centre line of their wall.
    for _ in range(ROOM_DILATION_STEPS):
        for index, polygon in enumerate(dilated):
            buffered = polygon.buffer(
                ROOM_DILATION_METRES / ROOM_DILATION_STEPS, join_style="mitre", mitre_limit=2
            )
            neighbors = [
                other
                for other_index, other in enumerate(dilated)
                if other_index != index and other.intersects(buffered)
            ]
            parts = extract_polygons(
                buffered.difference(shapely.union_all(neighbors)).union(polygon)
            )
            dilated[index] = max(parts, key=lambda part: part.area).simplify(1e-4)
    return dilated


def compute_door_leaf_mask(door: Mesh, width_axis: int) -> np.ndarray:
    """Return the (T,) mask of door leaf triangles. `width_axis` is 0 for x and 1 for y."""
    triangle_min, triangle_max = door.triangles.min(axis=1), door.triangles.max(axis=1)
    low, high = (
        triangle_min.min(axis=0) + MAX_DOOR_FRAME_WIDTH_METRES,
        triangle_max.max(axis=0) - MAX_DOOR_FRAME_WIDTH_METRES,
    )
    overlaps_opening = (triangle_min[:, width_axis] < high[width_axis]) & (
        triangle_max[:, width_axis] > low[width_axis]
    )
    return overlaps_opening & (triangle_min[:, 2] < high[2] - MAX_DOOR_FRAME_WIDTH_METRES / 2)


def create_room(kind: str | None, polygon: shapely.Polygon, name: str) -> Room:
    """Return a room with a counter-clockwise outline and a white light at its centre."""
    center = polygon.centroid if polygon.contains(polygon.centroid) else polygon.point_on_surface()
    outline = shapely.get_coordinates(shapely.orient_polygons(polygon).exterior)[:-1]
    light = Light((center.x, center.y, LIGHT_HEIGHT_METRES), (1.0, 1.0, 1.0))
    return Room(kind or UNKNOWN_ROOM, outline, light, name)


def assemble_house(
    name: str,
    rooms: Sequence[Room],
    instances: Sequence[Instance],
    textures: np.ndarray,
    notes: Sequence[str],
    yaws: Sequence[float] = (),
    is_mesh_scene: bool = False,
) -> House:
    """Return a house whose objects have their room, support and colour assigned.

    `instances` need only a label, a mesh and a name. `yaws` gives the headings in radians of the
    first `len(yaws)` instances; the others are assumed to face the centre of their room. If
    `is_mesh_scene`, colours ignore back faces and are checked for ambiguity.
    """
    if sum(len(instance.mesh.triangles) for instance in instances) > MAX_TRIANGLES:
        raise EqaError(
            f"The level has more than {MAX_TRIANGLES:,} triangles. Use simpler furniture."
        )
    boxes = np.array([instance.box for instance in instances])
    polygons = np.array([shapely.Polygon(room.outline) for room in rooms])
    distances = shapely.distance(shapely.points(boxes[:, :, :2].mean(axis=1))[:, None], polygons)
    # The area term assigns an object in nested rooms to the smaller room.
    room_indices = (distances + 1e-9 * shapely.area(polygons)).argmin(axis=1).tolist()
    is_object = np.array([instance.label in OBJECTS for instance in instances])
    if is_object.sum() > MAX_OBJECTS:
        raise EqaError(
            f"The level has {is_object.sum()} objects. Reduce them to at most {MAX_OBJECTS}."
        )
    instances = [
        replace(instance, room=room_index)
        for instance, room_index in zip(instances, room_indices, strict=True)
    ]
    for index in np.flatnonzero(is_object).tolist():
        instance = instances[index]
        dx, dy = rooms[instance.room].light.position[:2] - boxes[index, :, :2].mean(axis=0)
        yaw = yaws[index] if index < len(yaws) else np.arctan2(dy, dx)
        if not instance.color:
            _, rgb, is_frontal = sample_visible_surface(instance.mesh, textures, yaw, is_mesh_scene)
            instance = replace(instance, color=name_dominant_color(rgb, is_frontal))
            if is_mesh_scene and is_color_ambiguous(rgb, is_frontal):
                instance = replace(instance, has_ambiguous_color=True)
        instances[index] = replace(instance, support=_find_support(index, boxes, is_object))
    return House(name, tuple(rooms), tuple(instances), textures, tuple(notes))


def _find_support(index: int, boxes: np.ndarray, is_object: np.ndarray) -> int | None:
    bottom, center = boxes[index, 0, 2], boxes[index, :, :2].mean(axis=0)
    is_support = ((boxes[:, 0, :2] < center) & (center < boxes[:, 1, :2])).all(axis=1)
    is_support &= is_object & (boxes[:, 0, 2] < bottom - MIN_SUPPORT_HEIGHT_METRES)
    is_support &= np.abs(boxes[:, 1, 2] - bottom) < MAX_SUPPORT_GAP_METRES
    return int(is_support.argmax()) if is_support.any() else None


def infer_room_types(
    house: House,
    indices: Sequence[int],
    indicators_by_type: dict[str, tuple[str, ...]] = ROOM_TYPE_INDICATORS,
) -> House:
    """Return `house` with a type for each room in `indices` whose furniture implies exactly one."""
    rooms, notes = list(house.rooms), list(house.notes)
    for index in indices:
        labels = Counter(instance.label for instance in house.instances if instance.room == index)
        room_types = [
            kind
            for kind, indicators in indicators_by_type.items()
            if any(map(labels.get, indicators))
        ]
        if len(room_types) == 1:
            rooms[index] = replace(rooms[index], kind=room_types[0])
            notes.append(
                f"{rooms[index].name!r} is classified as {room_types[0]} by its furniture."
            )
    return replace(house, rooms=tuple(rooms), notes=tuple(notes))
