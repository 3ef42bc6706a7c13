"""The meshes of hazards and people."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from eqa_core.labels import UNKNOWN_OBJECT
from eqa_core.motion import Pose
from eqa_sim_bridge.houses.model import House, Instance, Mesh
from eqa_sim_bridge.navigation.floor_grid import GROUND_CLEARANCE_METRES
from eqa_sim_bridge.scenarios.hazards import Color, Drop, Hazard, LowObstacle, Ramp, Rectangle

DARK_DROP_COLOR = (22, 21, 20)
DROP_WALL_COLOR = (170, 166, 158)
DEFAULT_FLOOR_COLOR = (160, 130, 95)
MIN_TRIANGLE_AREA_SQUARE_METRES = 1e-8
PERSON_RADIUS_METRES = 0.17


def add_hazards(house: House, hazards: Sequence[Hazard]) -> House:
    """Return `house` with the opaque `hazards`. Existing instances keep their indices."""
    instances = list(house.instances)
    for drop in (hazard for hazard in hazards if isinstance(hazard, Drop)):
        instances = [_cut_opening(instance, drop.area) for instance in instances]
    for hazard in hazards:
        point = shapely.Point(hazard.area.pose[:2])
        room = int(np.argmin([shapely.Polygon(r.outline).distance(point) for r in house.rooms]))
        if isinstance(hazard, Drop):
            instances.append(Instance(UNKNOWN_OBJECT, room, _build_drop(hazard, house, room)))
        elif isinstance(hazard, Ramp):
            top = hazard.area.get_corners(hazard.height, hazard.height / hazard.slope)
            triangles = _triangulate_solid(hazard.area.get_corners(), top)
            mesh = _apply_material(triangles, hazard.color, house, room)
            instances.append(Instance("floor", room, mesh))
        elif isinstance(hazard, LowObstacle):
            mesh = build_box(hazard.area, hazard.height, hazard.color)
            instances.append(Instance(UNKNOWN_OBJECT, room, mesh))
    return replace(house, instances=tuple(instances))


def build_box(area: Rectangle, height: float, color: Color) -> Mesh:
    """Return a box that stands on the floor."""
    triangles = _triangulate_solid(area.get_corners(), area.get_corners(height))
    return Mesh.from_triangles(triangles, np.array(color))


def build_person(trousers: Color, shirt: Color, skin: Color) -> Mesh:
    """Return a standing adult at the origin, within PERSON_RADIUS_METRES of it."""
    angles = np.linspace(0, 2 * np.pi, 10, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)])
    cylinders = (  # y, radius, bottom, top, colour
        (0.095, 0.07, 0.0, 0.85, trousers),
        (-0.095, 0.07, 0.0, 0.85, trousers),
        (0.0, PERSON_RADIUS_METRES, 0.85, 1.48, shirt),
        (0.0, 0.095, 1.48, 1.72, skin),
    )
    return Mesh.concatenate(
        [
            Mesh.from_triangles(
                _triangulate_solid(*(radius * circle + (0, y, z) for z in (bottom, top))),
                np.array(color),
            )
            for y, radius, bottom, top, color in cylinders
        ]
    )


def _triangulate_sides(bottom: np.ndarray, top: np.ndarray) -> np.ndarray:
    """Return the (2 N, 3, 3) outward faces between two counter-clockwise (N, 3) outlines."""
    next_bottom, next_top = np.roll(bottom, -1, axis=0), np.roll(top, -1, axis=0)
    halves = np.stack([bottom, next_bottom, next_top], 1), np.stack([bottom, next_top, top], 1)
    return np.concatenate(halves)


def _triangulate_convex(outline: np.ndarray) -> np.ndarray:
    return np.array([outline[[0, i, i + 1]] for i in range(1, len(outline) - 1)])


def _triangulate_solid(bottom: np.ndarray, top: np.ndarray) -> np.ndarray:
    caps = _triangulate_convex(top), _triangulate_convex(bottom[::-1])
    return np.concatenate([_triangulate_sides(bottom, top), *caps])


def _build_drop(drop: Drop, house: House, room: int) -> Mesh:
    area, run = drop.area, drop.area.length / drop.step_count
    walls = _triangulate_sides(area.get_corners(-drop.depth), area.get_corners())[:, ::-1]
    steps = []
    for index in range(drop.step_count):
        centre = area.pose.compose(Pose((index + 0.5) * run - area.length / 2, 0.0, 0.0))
        tread, z = Rectangle(centre, run, area.width), -drop.depth * (index + 1) / drop.step_count
        steps.append(_triangulate_solid(tread.get_corners(-drop.depth), tread.get_corners(z)))
    color = DARK_DROP_COLOR if drop.is_dark else None
    return Mesh.concatenate(
        [
            Mesh.from_triangles(walls, np.array(color or DROP_WALL_COLOR)),
            _apply_material(np.concatenate(steps), color, house, room),
        ]
    )


def _apply_material(triangles: np.ndarray, color: Color | None, house: House, room: int) -> Mesh:
    """Return a mesh in `color`, or in the material of the floor of `room` if that is None."""
    floors = [i.mesh for i in house.instances if i.label == "floor" and i.room == room]
    if color or not floors:
        return Mesh.from_triangles(triangles, np.array(color or DEFAULT_FLOOR_COLOR))
    floor = Mesh.concatenate(floors)
    return _copy_material(triangles, floor, int(_compute_plan_areas(floor.triangles).argmax()))


def _compute_plan_areas(triangles: np.ndarray) -> np.ndarray:
    """Return the (T,) areas seen from above; negative for faces that point down."""
    first, second = (triangles[:, corner, :2] - triangles[:, 0, :2] for corner in (1, 2))
    return (first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]) / 2


def _interpolate_corner_values(
    triangle: np.ndarray, values: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """Return (..., K) values at (..., 2 or more) `points`, from (3, K) values at the corners."""
    corners = np.column_stack([triangle[:, :2], np.ones(3)]).astype(float)
    affine = np.linalg.lstsq(corners, values, rcond=None)[0]
    return points[..., :2] @ affine[:2] + affine[2]


def _copy_material(triangles: np.ndarray, source: Mesh, index: int) -> Mesh:
    uvs = _interpolate_corner_values(source.triangles[index], source.uvs[index], triangles)
    return replace(
        Mesh.from_triangles(triangles, source.colors[index]),
        uvs=uvs.astype(np.float32),
        textures=np.full(len(triangles), source.textures[index], np.int16),
    )


def _cut_opening(instance: Instance, area: Rectangle) -> Instance:
    """Return `instance` without the parts of its floor-level faces that are inside `area`."""
    corners, (low, high) = area.get_corners()[:, :2], instance.box
    is_apart = (low[:2] > corners.max(axis=0)).any() or (high[:2] < corners.min(axis=0)).any()
    if is_apart or low[2] > GROUND_CLEARANCE_METRES:
        return instance
    mesh, opening = instance.mesh, shapely.Polygon(corners)
    is_cut = mesh.triangles[..., 2].max(axis=1) <= GROUND_CLEARANCE_METRES
    is_cut &= _compute_plan_areas(mesh.triangles) > MIN_TRIANGLE_AREA_SQUARE_METRES
    is_cut[is_cut] = shapely.intersects(shapely.polygons(mesh.triangles[is_cut, :, :2]), opening)
    parts = [mesh.select_triangles(~is_cut)]
    for index in np.flatnonzero(is_cut).tolist():
        triangle = mesh.triangles[index]
        remainder = shapely.Polygon(triangle[:, :2]).difference(opening)
        pieces = shapely.orient_polygons(shapely.constrained_delaunay_triangles(remainder))
        points = shapely.get_coordinates(pieces).reshape(-1, 4, 2)[:, :3]
        heights = _interpolate_corner_values(triangle, triangle[:, 2:], points)
        parts.append(_copy_material(np.concatenate([points, heights], axis=2), mesh, index))
    remaining = Mesh.concatenate(parts)
    if not len(remaining.triangles):  # a degenerate triangle keeps the instance's index in use
        remaining = Mesh.from_triangles(np.zeros((1, 3, 3)), mesh.colors[0])
    return replace(instance, mesh=remaining)
