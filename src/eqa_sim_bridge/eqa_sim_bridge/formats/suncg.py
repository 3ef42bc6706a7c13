"""Reads a house directory in the SUNCG layout: house.json, house.obj and the class table."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from eqa_core import EqaError
from eqa_core.labels import COLORS, ROOMS, UNKNOWN_OBJECT
from eqa_sim_bridge.formats import assembly
from eqa_sim_bridge.formats.files import DirectorySource, read_json
from eqa_sim_bridge.formats.label_inference import infer_room_type
from eqa_sim_bridge.formats.suncg_file import (
    CLASS_TABLE_FILE_NAME,
    LABELS_BY_FINE_CLASS,
    MAX_HOUSE_JSON_MEGABYTES,
    SUNCG_TO_WORLD,
    HouseExtension,
    HouseFile,
    Node,
    read_class_table,
)
from eqa_sim_bridge.formats.textures import TextureStore
from eqa_sim_bridge.formats.wavefront import read_obj
from eqa_sim_bridge.houses.model import (
    UNKNOWN_ROOM,
    House,
    Instance,
    Light,
    Mesh,
    Room,
)

MODEL_GROUP_PREFIX = "Model#"
STRUCTURE_LABELS_BY_PREFIX = {
    "wall": "wall",
    "floor": "floor",
    "ground": "floor",
    "ceiling": "ceiling",
}
LEVEL_TOLERANCE_METRES = 0.3  # maximum offset of a floor from the bottom of its level
CEILING_OFFSET_METRES = 1.0  # a ceiling belongs to the level that is this far below it
MAX_FLOOR_BOX_ERROR_METRES = 2 * assembly.ROOM_DILATION_METRES  # between a room and its floor
OUTLINE_TOLERANCE_METRES = 0.005  # Douglas-Peucker tolerance for floor outlines
BOX_SIZE_ERROR_WEIGHT = 0.01  # of several nodes whose boxes contain a mesh, favours the tightest

NamedMeshes = list[tuple[str, Mesh]]


def find_house_directories(directory: Path) -> list[Path]:
    """Return `directory` if it is a house, otherwise the houses in it or in its `house/`."""
    files = DirectorySource(directory)
    if files.find_path("house.json") and files.find_path("house.obj"):
        return [directory]
    parent = files.find_path("house") or directory
    children = sorted(parent.iterdir()) if parent.is_dir() else []
    return [path for path in children if DirectorySource(path).find_path("house.json")]


def read_house(path: Path, level: str | None) -> House:
    """Return one level of the house at `path`. `level` is an index as a string; None means 0."""
    directory = Path(os.path.abspath(_resolve_house_directory(path)))  # noqa: PTH100
    # Materials reference ../../texture; paths outside that root are not resolved.
    root = directory.parents[1] if directory.parent.name.lower() == "house" else directory
    files, prefix = DirectorySource(root), directory.relative_to(root).as_posix()
    house_file = read_json(
        files.find_path(f"{prefix}/house.json") or directory / "house.json",
        HouseFile,
        MAX_HOUSE_JSON_MEGABYTES,
    )
    level_names = [str(index) for index in range(len(house_file.levels))]
    if level not in (None, *level_names):
        raise EqaError(f"Level {level!r} does not exist. Choose from: {', '.join(level_names)}.")
    if not files.find_path(f"{prefix}/house.obj"):
        raise EqaError("house.obj is missing. Generate it with the SUNCG toolbox's scn2scn.")
    fine_classes = _read_fine_classes(files, prefix, root)
    textures = TextureStore(files)
    groups = [
        (group.name, replace(group.mesh, triangles=group.mesh.triangles @ SUNCG_TO_WORLD))
        for group in read_obj(files, f"{prefix}/house.obj", textures, tint_textures=True)[0]
    ]
    notes = [
        f"{name} is missing, unreadable or outside {root.name}/." for name in textures.missing_files
    ]
    if house_file.extension:
        return _build_exported_house(
            house_file.extension, groups, fine_classes, textures.to_array(), notes
        )
    rooms, instances = _build_level(house_file, int(level or 0), groups, fine_classes)
    name = directory.name if level in (None, "0") else f"{directory.name}#{level}"
    return assembly.assemble_house(name, rooms, instances, textures.to_array(), notes)


def _resolve_house_directory(path: Path) -> Path:
    if not path.is_dir():
        return path.parent
    directories = find_house_directories(path) or (
        [path] if DirectorySource(path).find_path("house.json") else []
    )
    if not directories:
        raise EqaError("The directory contains no house.json. Specify a house directory or file.")
    if len(directories) > 1:
        raise EqaError(
            f"The directory contains {len(directories)} houses. "
            f"Specify one, such as {directories[0]}."
        )
    return directories[0]


def _read_fine_classes(files: DirectorySource, prefix: str, root: Path) -> dict[str, str]:
    """Return the fine-grained class of each model ID. The table nearest to the house wins."""
    names = (f"{parent}/{CLASS_TABLE_FILE_NAME}" for parent in (".", "metadata", prefix))
    paths = [path for path in map(files.find_path, names) if path]
    if not paths:
        raise EqaError(
            f"The class table is missing. Copy House3D's {CLASS_TABLE_FILE_NAME} into {root}."
        )
    fine_classes: dict[str, str] = {}
    for path in paths:
        fine_classes |= read_class_table(path).get_fine_classes()
    return fine_classes


def _get_group_label(group: str, fine_classes: dict[str, str]) -> str:
    if group.startswith(MODEL_GROUP_PREFIX):
        return LABELS_BY_FINE_CLASS.get(
            fine_classes.get(group.removeprefix(MODEL_GROUP_PREFIX), ""), UNKNOWN_OBJECT
        )
    labels = (
        label
        for start, label in STRUCTURE_LABELS_BY_PREFIX.items()
        if group.lower().startswith(start)
    )
    return next(labels, UNKNOWN_OBJECT)


def _build_exported_house(
    extension: HouseExtension,
    groups: NamedMeshes,
    fine_classes: dict[str, str],
    textures: np.ndarray,
    notes: list[str],
) -> House:
    meshes = defaultdict(list)
    for name, mesh in groups:
        meshes[name].append(mesh)
    instances = []
    for entry in extension.instances:
        if entry.group not in meshes:
            raise EqaError(
                f"house.obj has no group {entry.group}; it may be truncated. Export it again."
            )
        in_range = entry.room < len(extension.rooms) and (entry.support or 0) < len(
            extension.instances
        )
        if not in_range or entry.color not in (None, *COLORS):
            raise EqaError(
                f"house.json: {entry.group} has room={entry.room}, support={entry.support} and "
                f"color={entry.color!r}, of which at least one is undefined. Export it again."
            )
        label, mesh = (
            _get_group_label(entry.group, fine_classes),
            Mesh.concatenate(meshes[entry.group]),
        )
        attributes = entry.color, entry.support, entry.name, entry.is_fallback
        instances.append(Instance(label, entry.room, mesh, *attributes))
    rooms = []
    for room in extension.rooms:
        if room.kind not in (*ROOMS, UNKNOWN_ROOM):
            raise EqaError(
                f"house.json has the unknown room type {room.kind!r}. "
                f"Choose from: {', '.join(ROOMS)}."
            )
        rooms.append(
            Room(
                room.kind,
                np.array(room.outline),
                Light(room.light_position, room.light_color),
                room.name,
            )
        )
    assembly.check_extent([shapely.Polygon(room.outline) for room in rooms])
    return House(extension.name, tuple(rooms), tuple(instances), textures, tuple(notes))


def _build_level(
    house_file: HouseFile, index: int, groups: NamedMeshes, fine_classes: dict[str, str]
) -> tuple[list[Room], list[Instance]]:
    """Return the rooms and instances of level `index`, shifted so that its floor is at z = 0."""
    level_elevations = np.array([level.bbox.min[1] for level in house_file.levels])
    nodes = [node for node in house_file.levels[index].nodes if node.valid and node.bbox]
    room_nodes = [node for node in nodes if node.type.lower() == "room"]
    if not room_nodes:
        raise EqaError(f"Level {index} has no rooms. Select another level with #LEVEL.")
    instances = []
    for name, mesh in groups:
        if not name.startswith(MODEL_GROUP_PREFIX):
            instance = Instance(_get_group_label(name, fine_classes), 0, mesh, name=name)
            # A ceiling is adjacent to the next level, so it is assigned by the space below it.
            z = instance.box[:, 2].mean() - (
                CEILING_OFFSET_METRES if instance.label == "ceiling" else 0.0
            )
            if (
                np.where(
                    level_elevations <= z + LEVEL_TOLERANCE_METRES, level_elevations, -np.inf
                ).argmax()
                == index
            ):
                instances.append(instance)
    floors = [instance for instance in instances if instance.name.lower().startswith("floor")]
    polygons = [_extract_floor_outline(node, floors) for node in room_nodes]
    assembly.check_extent(polygons)
    polygons = assembly.dilate_rooms(polygons)
    rooms = [
        assembly.create_room(_get_room_type(node), polygon, ", ".join(node.room_types))
        for node, polygon in zip(room_nodes, polygons, strict=True)
    ]
    order = np.argsort(-shapely.area(polygons), kind="stable")  # small rooms rasterise last
    instances += _build_objects(
        house_file, nodes, groups, fine_classes, shapely.union_all(polygons)
    )
    floor_elevation = (
        np.median([instance.box[1, 2] for instance in floors])
        if floors
        else level_elevations[index]
    )
    shifted_instances = [
        replace(item, mesh=item.mesh.apply_pose((0, 0, -float(floor_elevation)), 0.0))
        for item in instances
    ]
    if not shifted_instances:
        raise EqaError(f"house.obj has no geometry on level {index}. Generate it again.")
    return [rooms[i] for i in order], shifted_instances


def _get_room_type(node: Node) -> str | None:
    room_types = {infer_room_type(name) for name in node.room_types}
    return room_types.pop() if len(room_types) == 1 else None


def _get_node_box(node: Node) -> np.ndarray:
    return node.bbox.to_world_box() if node.bbox else np.zeros((2, 3))


def _extract_floor_outline(node: Node, floors: Sequence[Instance]) -> shapely.Polygon:
    """Return the outline of the floor mesh matching the room's box, since boxes can overlap."""
    box = _get_node_box(node)[:, :2]
    box_errors = [np.abs(floor.box[:, :2] - box).max() for floor in floors]
    if box_errors and min(box_errors) < MAX_FLOOR_BOX_ERROR_METRES:
        faces = shapely.polygons(floors[int(np.argmin(box_errors))].mesh.triangles[..., :2])
        floor_polygon = shapely.union_all(
            shapely.buffer(
                faces[shapely.area(faces) > assembly.MIN_POLYGON_AREA_SQUARE_METRES],
                1e-3,
                quad_segs=1,
            )
        )
        if parts := assembly.extract_polygons(floor_polygon):
            return max(parts, key=lambda part: part.area).simplify(OUTLINE_TOLERANCE_METRES)
    return shapely.box(*box[0], *np.maximum(box[1], box[0] + 0.01))


def _build_objects(
    house_file: HouseFile,
    level_nodes: Sequence[Node],
    groups: NamedMeshes,
    fine_classes: dict[str, str],
    interior: shapely.Geometry,
) -> Iterator[Instance]:
    """Yield the objects of `level_nodes`.

    Instances of a model share a group name, so each mesh is assigned to the node containing it.
    """
    nodes_by_group = defaultdict(list)
    for node in (node for level in house_file.levels for node in level.nodes if node.bbox):
        nodes_by_group[f"{MODEL_GROUP_PREFIX}{node.model_id}"].append(node)
    boxes = {
        name: np.array([_get_node_box(node) for node in nodes])
        for name, nodes in nodes_by_group.items()
    }
    meshes = defaultdict(list)
    for name, mesh in groups:
        if name in nodes_by_group:
            low, high = mesh.triangles.min(axis=(0, 1)), mesh.triangles.max(axis=(0, 1))
            offsets = np.stack([boxes[name][:, 0] - low, high - boxes[name][:, 1]])
            box_errors = (offsets.clip(min=0) + BOX_SIZE_ERROR_WEIGHT * np.abs(offsets)).sum(
                axis=(0, 2)
            )
            meshes[id(nodes_by_group[name][box_errors.argmin()])].append(mesh)
    for node in level_nodes:
        fine_class = fine_classes.get(str(node.model_id), f"model {node.model_id}")
        if id(node) in meshes and fine_class != "person":  # House3D does not render people
            instance = Instance(
                LABELS_BY_FINE_CLASS.get(fine_class, UNKNOWN_OBJECT),
                0,
                Mesh.concatenate(meshes[id(node)]),
                name=fine_class,
            )
            instance = (
                _remove_door_leaf(instance, interior) if instance.label == "door" else instance
            )
            if len(instance.mesh.triangles):
                yield instance


def _remove_door_leaf(door: Instance, interior: shapely.Geometry) -> Instance:
    """Remove the leaf of an interior door: unlike House3D's robot, this one collides with it."""
    low, high = door.box
    width_axis = int(high[1] - low[1] > high[0] - low[0])
    probe_offset = np.eye(2)[1 - width_axis] * (
        (high - low)[1 - width_axis] / 2 + assembly.DOOR_PROBE_DISTANCE_METRES
    )
    probe_points = door.box[:, :2].mean(axis=0) + np.array([probe_offset, -probe_offset])
    if not shapely.contains_xy(interior, *probe_points.T).all():
        return door
    return replace(
        door,
        mesh=door.mesh.select_triangles(~assembly.compute_door_leaf_mask(door.mesh, width_axis)),
    )
