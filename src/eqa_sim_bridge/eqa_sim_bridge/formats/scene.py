"""Builds a house from a mesh scene: a glTF file or a Gazebo world."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import shapely

from eqa_core import EqaError
from eqa_sim_bridge.formats import assembly, scene_frame
from eqa_sim_bridge.formats.corrections import (
    LabelCorrections,
    get_corrections_file_name,
    normalize_name,
    read_corrections,
)
from eqa_sim_bridge.formats.files import SearchPathSource, read_file
from eqa_sim_bridge.formats.gltf_file import read_gltf
from eqa_sim_bridge.formats.label_inference import infer_room_type
from eqa_sim_bridge.formats.open_plan import OpenPlan
from eqa_sim_bridge.formats.scene_instances import build_instances, open_interior_door
from eqa_sim_bridge.formats.scene_nodes import SceneLimits, SceneNode
from eqa_sim_bridge.formats.scene_rooms import find_rooms
from eqa_sim_bridge.formats.sdf_file import read_sdf
from eqa_sim_bridge.formats.sdf_resources import MODEL_PATH_VARIABLES, ModelPath
from eqa_sim_bridge.formats.sweet_home_walls import triangulate_polygon
from eqa_sim_bridge.formats.textures import TextureStore
from eqa_sim_bridge.houses.model import UNKNOWN_ROOM, House, Instance, Mesh

GLTF_SUFFIXES = (".glb", ".gltf")
SCENE_TEXTURE_SIZE = 256
MAX_SCENE_TEXTURES = 1000
DEFAULT_COLORS = {"floor": (176, 170, 160), "ceiling": (240, 240, 236)}
MIN_CEILING_HEIGHT_METRES = 2.4
# These apply to rooms that have none of assembly.ROOM_TYPE_INDICATORS.
SECONDARY_ROOM_TYPE_INDICATORS: dict[str, tuple[str, ...]] = {
    "living room": ("television",),
    "gym": ("gym equipment",),
}


def read_scene(path: Path, level: str | None) -> House:
    """Return storey number `level` of the scene at `path`; None selects the lowest."""
    read_file(path)  # reports a missing, empty or oversized file
    notes: list[str] = []
    read_nodes = _read_gltf_scene if path.suffix.lower() in GLTF_SUFFIXES else _read_sdf_scene
    root, textures = read_nodes(path, notes)
    notes += [f"{name} is missing or unreadable." for name in dict.fromkeys(textures.missing_files)]
    node_names = [node.name for node in root.iterate_nodes()]
    default_room_names = [f"room {number + 1}" for number in range(assembly.MAX_ROOMS)]
    default_room_names += [
        f"{name} ({kind})" for name in default_room_names for kind in assembly.ROOM_TYPE_INDICATORS
    ]
    corrections = read_corrections(path, node_names, [*node_names, *default_room_names])
    instances, storey_count = build_instances(root, corrections, level)

    named_polygons, has_floor_per_room = find_rooms(instances)
    if not has_floor_per_room:
        named_polygons = _divide_open_plans(named_polygons, instances, corrections)
    names, polygons = zip(*named_polygons, strict=True)
    dilated = assembly.dilate_rooms(polygons)
    rooms = [
        assembly.create_room(
            corrections.rooms.get(normalize_name(name), infer_room_type(name)), polygon, name
        )
        for name, polygon in zip(names, dilated, strict=True)
    ]
    interior = shapely.union_all(dilated)
    instances = [
        open_interior_door(instance, interior) if instance.label == "door" else instance
        for instance in instances
    ]
    instances = [instance for instance in instances if len(instance.mesh.triangles)]
    instances += _build_missing_surfaces(instances, interior)
    house_name = f"{path.stem}#{level}" if level else path.stem
    house = assembly.assemble_house(
        house_name, rooms, instances, textures.to_array(), notes, is_mesh_scene=True
    )
    untyped = [
        index
        for index, room in enumerate(rooms)
        if room.kind == UNKNOWN_ROOM and normalize_name(room.name) not in corrections.rooms
    ]
    house = _mark_ambiguous_rooms(_infer_room_types(house, untyped))
    hints = [
        f"To correct a class, a colour or a room's type, write {get_corrections_file_name(path)}."
    ]
    if storey_count > 1:
        hints.append(f'There are {storey_count} levels. Select one: "{path.name}#2".')
    return replace(house, notes=(*house.notes, *hints))


def _read_gltf_scene(path: Path, notes: list[str]) -> tuple[SceneNode, TextureStore]:
    """Return the scene with z up and in metres, and its textures."""
    files = SearchPathSource([path.resolve().parent])
    textures = TextureStore(files, SCENE_TEXTURE_SIZE, MAX_SCENE_TEXTURES)
    root = read_gltf(files, path.resolve().name, textures, SceneLimits())
    if root.is_empty:
        raise EqaError("The scene has no visible triangles.")
    if scene_frame.is_z_up(root):
        notes.append("The scene is read with z up, since its floor is perpendicular to z.")
    else:
        root = root.apply_transform(scene_frame.Y_UP_TO_Z_UP)
    if (unit := scene_frame.estimate_unit(root)) != "metres":
        notes.append(f"The scene is read in {unit}, judging by the heights of its objects.")
        root = root.apply_transform(np.diag([*[scene_frame.METRES_PER_UNIT[unit]] * 3, 1]))
    return root, textures


def _read_sdf_scene(path: Path, notes: list[str]) -> tuple[SceneNode, TextureStore]:
    files = ModelPath(path)
    textures = TextureStore(files, SCENE_TEXTURE_SIZE, MAX_SCENE_TEXTURES)
    root, missing_models = read_sdf(files, path.resolve().name, textures)
    remedy = f"Add the directory that contains the models to {MODEL_PATH_VARIABLES[0]}."
    if root.is_empty:
        missing = [*missing_models, *textures.missing_files]
        cause = f" {missing[0]} is not found. {remedy}" if missing else ""
        raise EqaError(f"The world has no visible geometry.{cause}")
    if missing_models:
        notes.append(f"Models not found: {', '.join(dict.fromkeys(missing_models))}. {remedy}")
    return root, textures


def _divide_open_plans(
    named_polygons: Sequence[tuple[str, shapely.Polygon]],
    instances: list[Instance],
    corrections: LabelCorrections,
) -> list[tuple[str, shapely.Polygon]]:
    """Return the rooms with open plans divided. Marks ambiguous entries of `instances` in place."""
    result = []
    for name, polygon in named_polygons:
        open_plan = OpenPlan(polygon, instances)
        if normalize_name(name) in corrections.rooms or not open_plan.is_divisible:
            result.append((name, polygon))
            continue
        result += [(f"{name} ({kind})", area) for kind, area in open_plan.divide_polygon()]
        for index, instance in enumerate(instances):
            if open_plan.is_area_ambiguous(instance):
                instances[index] = replace(instance, has_ambiguous_room=True)
    return result


def _build_missing_surfaces(
    instances: Sequence[Instance], interior: shapely.Geometry
) -> Iterator[Instance]:
    """Yield a plain floor and a plain ceiling over `interior`, each only if the scene has none."""
    wall_tops = [instance.box[1, 2] for instance in instances if instance.label == "wall"]
    heights = {"floor": 0.0, "ceiling": max(np.median(wall_tops or 0), MIN_CEILING_HEIGHT_METRES)}
    for label in sorted(heights.keys() - {instance.label for instance in instances}):
        corners = triangulate_polygon(interior)[:, :: 1 if label == "floor" else -1]
        triangles = np.dstack([corners, np.full(corners.shape[:2], heights[label])])
        yield Instance(label, 0, Mesh.from_triangles(triangles, np.array(DEFAULT_COLORS[label])))


def _infer_room_types(house: House, indices: Sequence[int]) -> House:
    indicator_labels = set(chain(*assembly.ROOM_TYPE_INDICATORS.values()))
    indicated_rooms = {item.room for item in house.instances if item.label in indicator_labels}
    other_indices = [index for index in indices if index not in indicated_rooms]
    house = assembly.infer_room_types(house, indices)
    return assembly.infer_room_types(house, other_indices, SECONDARY_ROOM_TYPE_INDICATORS)


def _mark_ambiguous_rooms(house: House) -> House:
    instances = [
        replace(instance, has_ambiguous_room=True)
        if house.rooms[instance.room].kind == UNKNOWN_ROOM
        else instance
        for instance in house.instances
    ]
    return replace(house, instances=tuple(instances))
