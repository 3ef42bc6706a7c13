"""Converts the objects of a node tree to instances, and selects one storey."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import shapely

from eqa_core import EqaError
from eqa_core.labels import UNKNOWN_OBJECT
from eqa_sim_bridge.formats import assembly
from eqa_sim_bridge.formats.corrections import LabelCorrections, normalize_name
from eqa_sim_bridge.formats.mesh_simplification import simplify_mesh
from eqa_sim_bridge.formats.scene_frame import (
    MIN_HORIZONTAL_COSINE,
    MIN_STOREY_HEIGHT_METRES,
    find_floor_heights,
)
from eqa_sim_bridge.formats.scene_labels import SHELL_LABELS, NodeClass, split_objects
from eqa_sim_bridge.formats.scene_nodes import MeshPart, SceneNode, compute_area_vectors
from eqa_sim_bridge.houses.model import Instance, Mesh

MAX_PART_TRIANGLES = 6000  # a larger part of an object is simplified
SIMPLIFICATION_RESOLUTIONS = (200, 120, 80)
MIN_SHELL_SIZE_METRES = 2.5  # an unnamed node this wide can be a floor or a whole building
MIN_WALL_HEIGHT_METRES = 1.8
MIN_WALL_LENGTH_METRES = 0.5
MAX_WALL_THICKNESS_METRES = 0.35
FLOOR_TOLERANCE_METRES = 0.04
MAX_TRANSPARENT_FRACTION = 0.5  # of the area of an object that has an unambiguous colour
# The colour of these may mean that of the frame, or that of the screen or picture inside it.
DISPLAY_LABELS = ("television", "computer", "picture frame", "mirror")
MAX_CLOSED_DOOR_DEPTH_METRES = 0.45


def build_instances(
    root: SceneNode, corrections: LabelCorrections, level: str | None
) -> tuple[list[Instance], int]:
    """Return the instances of storey `level`, with its floor at z = 0, and the storey count.

    Storeys are numbered from 1 upwards; None selects the lowest.
    """
    instances = [
        _build_instance(node, node_class, corrections)
        for child in root.children
        for node, node_class in split_objects(child, corrections)
    ]
    heights = _find_storey_heights(instances)
    numbers = [str(number + 1) for number in range(len(heights))]
    if (level or "1") not in numbers:
        raise EqaError(f"Level {level!r} does not exist. Choose from: {', '.join(numbers)}.")
    index = numbers.index(level or "1")
    top = [*heights, np.inf][index + 1] - heights[index]
    result: list[Instance] = []
    for instance in instances:
        shifted = replace(instance, mesh=instance.mesh.apply_pose((0, 0, -heights[index]), 0))
        low, high = shifted.box[:, 2]
        # The ceiling and the walls of the storey below end at this storey's floor.
        is_below = index > 0 and high < FLOOR_TOLERANCE_METRES and instance.label != "floor"
        is_below |= high < -MIN_STOREY_HEIGHT_METRES / 2
        if not is_below and (low < top - FLOOR_TOLERANCE_METRES or instance.label == "ceiling"):
            result += _split_shell(shifted) if instance.label in SHELL_LABELS else [shifted]
    return result, len(heights)


def _build_instance(
    node: SceneNode, node_class: NodeClass, corrections: LabelCorrections
) -> Instance:
    label, parts = node_class.label, node.collect_parts()
    is_corrected = normalize_name(node.name) in corrections.objects
    if label == UNKNOWN_OBJECT and not is_corrected and not node_class.alternative_labels:
        label = _infer_label_from_shape(node)
    if label in SHELL_LABELS:
        meshes = [part.mesh for part in parts]
    else:
        meshes = [_simplify_part(part) for part in parts]
    areas = np.array(
        [np.linalg.norm(compute_area_vectors(mesh.triangles), axis=1).sum() for mesh in meshes]
    )
    transparent_area = areas[[part.is_transparent for part in parts]].sum()
    meshes = [
        mesh.to_double_sided() if part.is_double_sided else mesh
        for mesh, part in zip(meshes, parts, strict=True)
    ]
    color = corrections.colors.get(normalize_name(node.name))
    is_transparent = bool(transparent_area > MAX_TRANSPARENT_FRACTION * areas.sum())
    return Instance(
        label,
        0,
        Mesh.concatenate(meshes),
        color,
        name=node.name or "".join(node.class_names[:1]),
        alternative_labels=node_class.alternative_labels,
        has_ambiguous_color=(is_transparent or label in DISPLAY_LABELS) and not color,
    )


def _simplify_part(part: MeshPart) -> Mesh:
    indices, triangles = simplify_mesh(
        part.mesh.triangles, MAX_PART_TRIANGLES, SIMPLIFICATION_RESOLUTIONS
    )
    if not len(indices):
        return part.mesh
    return replace(part.mesh.select_triangles(indices), triangles=triangles)


def _infer_label_from_shape(node: SceneNode) -> str:
    """Return "wall" or "floor" for a node with the shape of one, and otherwise UNKNOWN_OBJECT."""
    is_wide = node.size[:2].min() > MIN_SHELL_SIZE_METRES
    if node.size[2] < MAX_WALL_THICKNESS_METRES and is_wide:
        return "floor"
    if node.size[2] < MIN_WALL_HEIGHT_METRES:
        return UNKNOWN_OBJECT
    points = np.concatenate([part.mesh.triangles for part in node.collect_parts()])
    _, length, thickness = _measure_footprint(points)
    is_panel = length > MIN_WALL_LENGTH_METRES and thickness < MAX_WALL_THICKNESS_METRES
    return "wall" if is_wide or is_panel else UNKNOWN_OBJECT


def _measure_footprint(triangles: np.ndarray) -> tuple[float, float, float]:
    """Return the heading, length and width of the smallest rectangle around `triangles` in plan."""
    points = shapely.linestrings(triangles.reshape(-1, 3)[:, :2].astype(float))
    corners = shapely.get_coordinates(shapely.oriented_envelope(points.convex_hull))
    sides = np.diff(corners[[0, 1 % len(corners), 2 if len(corners) > 2 else -1]], axis=0)
    short_side, long_side = sorted(sides, key=lambda side: np.hypot(*side))
    return np.arctan2(long_side[1], long_side[0]), np.hypot(*long_side), np.hypot(*short_side)


def _find_storey_heights(instances: Sequence[Instance]) -> list[float]:
    walls = [instance for instance in instances if instance.label == "wall"]
    boxes = np.concatenate([instance.box for instance in walls or instances])
    plan_area = float(np.ptp(boxes[:, :2], axis=0).prod())
    surfaces = [item.mesh.triangles for item in instances if item.label in ("floor", "wall")]
    bottom, top = float(boxes[:, 2].min()), float(boxes[:, 2].max())
    # A surface with no walls above it is a roof.
    heights = [
        height
        for height in find_floor_heights(surfaces, plan_area)
        if not walls or height < top - MIN_STOREY_HEIGHT_METRES / 2
    ]
    return heights or [bottom]


def _split_shell(instance: Instance) -> Iterator[Instance]:
    """Yield the floor, ceiling and wall faces of `instance`, since one node may have all three."""
    triangles = instance.mesh.triangles
    if instance.label != "wall":
        is_overhead = instance.box[0, 2] > MIN_WALL_HEIGHT_METRES
        yield replace(instance, label="ceiling") if is_overhead else instance
        return
    normals, z = compute_area_vectors(triangles), triangles[..., 2].mean(axis=1)
    is_horizontal = np.abs(normals[:, 2]) > MIN_HORIZONTAL_COSINE * np.linalg.norm(normals, axis=1)
    is_floor = is_horizontal & (np.abs(z) < FLOOR_TOLERANCE_METRES)
    is_ceiling = is_horizontal & (z > MIN_STOREY_HEIGHT_METRES)
    labels = np.full(len(triangles), "wall", object)
    # The top and bottom faces of a wall cover only a small part of its bounding rectangle.
    min_area = max(np.ptp(instance.box[:, :2], axis=0).prod(), MIN_SHELL_SIZE_METRES**2) * 0.4
    for label, mask, sign in (("floor", is_floor, 1), ("ceiling", is_ceiling, -1)):
        if (sign * normals[mask, 2]).clip(min=0).sum() > min_area:
            labels[mask] = label
    for label in dict.fromkeys(labels):
        yield replace(instance, label=label, mesh=instance.mesh.select_triangles(labels == label))


def open_interior_door(door: Instance, interior: shapely.Geometry) -> Instance:
    """Return `door` without its leaf if it is closed and has `interior` on both sides."""
    heading, _, depth = _measure_footprint(door.mesh.triangles)
    distance = depth / 2 + assembly.DOOR_PROBE_DISTANCE_METRES
    offset = distance * np.array([-np.sin(heading), np.cos(heading)])
    probe_points = door.box.mean(axis=0)[:2] + np.array([offset, -offset])
    if (
        depth > MAX_CLOSED_DOOR_DEPTH_METRES
        or not shapely.contains_xy(interior, probe_points).all()
    ):
        return door
    is_leaf = assembly.compute_door_leaf_mask(door.mesh.apply_pose((0, 0, 0), -heading), 0)
    return replace(door, mesh=door.mesh.select_triangles(~is_leaf))
