"""Reads one level of a home drawn in Sweet Home 3D (.sh3d)."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from transforms3d.euler import euler2mat

from eqa_core import EqaError
from eqa_core.labels import UNKNOWN_OBJECT
from eqa_sim_bridge.formats import assembly, sweet_home_walls
from eqa_sim_bridge.formats.assembly import extract_polygons
from eqa_sim_bridge.formats.corrections import (
    LabelCorrections,
    get_corrections_file_name,
    normalize_name,
    read_corrections,
)
from eqa_sim_bridge.formats.files import ZipSource
from eqa_sim_bridge.formats.label_inference import (
    infer_object_class,
    infer_placed_object_class,
    infer_room_type,
    tokenize_name,
)
from eqa_sim_bridge.formats.models import FurnitureModel, load_models
from eqa_sim_bridge.formats.sweet_home_file import (
    HomeFile,
    HomeFurniture,
    HomeRoom,
    Level,
    Material,
    Wall,
)
from eqa_sim_bridge.formats.sweet_home_walls import (
    apply_material,
    compute_opening_footprint,
    compute_wall_footprint,
)
from eqa_sim_bridge.formats.textures import TextureStore
from eqa_sim_bridge.furniture import templates
from eqa_sim_bridge.houses.model import UNKNOWN_ROOM, House, Instance, Mesh

MIN_ROOM_AREA_SQUARE_METRES = 0.8
MAX_LAYER_OFFSET_METRES = 0.01  # levels this close in elevation form one storey
GROUND_ELEVATION_METRES = 0.01  # positive, so that a tie favours the level above ground
WALL_MERGE_RADIUS_METRES = 0.01  # closes gaps between walls when finding enclosed areas
SLIVER_RADIUS_METRES = 0.2  # of the morphological opening applied to enclosed areas
MIN_CEILING_HEIGHT_METRES = 2.0
DEFAULT_FLOOR_MATERIAL = Material((176, 170, 160))
# An opening is a door if it satisfies both limits, and a window otherwise.
MAX_DOOR_ELEVATION_METRES = 0.15
MIN_DOOR_HEIGHT_METRES = 1.5
MAX_FRAME_PROTRUSION_METRES = 0.05  # of a door frame from its wall
LIGHT_SOURCE_SUFFIX = ["light", "source"]  # names Sweet Home 3D's invisible point lights


def read_home(path: Path, level: str | None) -> House:
    """Return the level named `level` of the home at `path`; None selects the ground floor."""
    archive = ZipSource(path)
    home = HomeFile(archive)
    return _read_level(path, archive, home, _select_level(home, level))


def _read_level(path: Path, archive: ZipSource, home: HomeFile, level: Level) -> House:
    textures = TextureStore(archive)
    # Several levels at one elevation are commonly used as layers of one storey.
    layers = [
        other
        for other in home.levels
        if abs(other.elevation - level.elevation) < MAX_LAYER_OFFSET_METRES
    ]
    walls, furniture = (
        sweet_home_walls.segment_walls(home.parse_walls(layers)),
        home.parse_furniture(layers),
    )
    drawn_rooms, polygons = _find_rooms(home.parse_rooms(layers), walls, level)
    room_names = [
        *(room.name for room in home.parse_rooms(home.levels)),
        *(room.name for room in drawn_rooms),
    ]
    furniture_names = [item.name for item in home.parse_furniture(home.levels)]
    corrections = read_corrections(
        path, furniture_names, [*room_names, *_list_default_room_names(home, level)]
    )

    polygons = assembly.dilate_rooms(polygons)
    room_types = [
        corrections.rooms.get(normalize_name(room.name), infer_room_type(room.name))
        for room in drawn_rooms
    ]
    rooms = [
        assembly.create_room(room_type, polygon, room.name)
        for room_type, polygon, room in zip(room_types, polygons, drawn_rooms, strict=True)
    ]
    notes: list[str] = []
    yaws = dict(_build_furniture(archive, furniture, walls, polygons, corrections, textures, notes))
    parts = [*yaws, *_build_structure(walls, furniture, drawn_rooms, polygons, level, textures)]
    notes += [f"{name} is missing or unreadable." for name in dict.fromkeys(textures.missing_files)]
    name = path.stem if len(layers) == len(home.levels) else f"{path.stem}#{level.name}"
    house = assembly.assemble_house(
        name, rooms, parts, textures.to_array(), notes, list(yaws.values())
    )
    untyped = [index for index, room in enumerate(rooms) if room.kind == UNKNOWN_ROOM]
    house = assembly.infer_room_types(
        house,
        [index for index in untyped if normalize_name(rooms[index].name) not in corrections.rooms],
    )
    hints = [
        f"To correct a class, a colour or a room's type, write {get_corrections_file_name(path)}."
    ]
    if other_levels := [other.name for other in home.levels if other not in layers]:
        hints.append(
            f'Other levels: {", ".join(other_levels)}. Select one: "{path.name}#{other_levels[0]}".'
        )
    return replace(house, notes=(*house.notes, *hints))


def _select_level(home: HomeFile, name: str | None) -> Level:
    if name is None:
        levels_with_walls = [
            level for level in home.levels if home.parse_walls([level])
        ] or home.levels
        return min(
            levels_with_walls, key=lambda level: abs(level.elevation - GROUND_ELEVATION_METRES)
        )
    for level in home.levels:
        if normalize_name(level.name) == normalize_name(name):
            return level
    choices = ", ".join(level.name for level in home.levels)
    raise EqaError(f"Level {name!r} does not exist. Choose from: {choices}.")


def _format_room_name(level: Level, number: int) -> str:
    return f"{level.name} room {number}"


def _list_default_room_names(home: HomeFile, level: Level) -> Iterator[str]:
    """Yield the names that unnamed rooms can have on levels other than `level`."""
    for other in home.levels:
        if other != level:
            yield from (
                _format_room_name(other, number + 1) for number in range(assembly.MAX_ROOMS)
            )


def _find_rooms(
    drawn_rooms: list[HomeRoom], walls: Sequence[Wall], level: Level
) -> tuple[list[HomeRoom], list[shapely.Polygon]]:
    """Return the drawn rooms and other areas enclosed by walls, with disjoint polygons."""
    drawn_rooms = [room for room in drawn_rooms if len(room.outline) >= 3]
    outlines = [shapely.make_valid(shapely.Polygon(room.outline)) for room in drawn_rooms]
    wall_area = shapely.union_all(
        [
            compute_wall_footprint(wall).buffer(WALL_MERGE_RADIUS_METRES, join_style="mitre")
            for wall in walls
        ]
    )
    if outlines or walls:
        assembly.check_extent([*outlines, wall_area])
    enclosed = [
        shapely.Polygon(ring) for part in extract_polygons(wall_area) for ring in part.interiors
    ]
    undrawn_area = shapely.union_all(enclosed).difference(shapely.union_all([*outlines, wall_area]))
    for distance in (-SLIVER_RADIUS_METRES, SLIVER_RADIUS_METRES):
        undrawn_area = undrawn_area.buffer(distance, join_style="mitre")
    undrawn_rooms = [
        (HomeRoom("", [], Material(), Material()), part) for part in extract_polygons(undrawn_area)
    ]
    rooms, polygons, assigned_area = [], [], shapely.Polygon()
    candidates = list(
        enumerate([*zip(drawn_rooms, outlines, strict=True), *undrawn_rooms], start=1)
    )
    for number, (room, outline) in sorted(candidates, key=lambda item: item[1][1].area):
        parts = extract_polygons(
            shapely.MultiPolygon(extract_polygons(outline)).difference(assigned_area)
        )
        if (
            parts
            and (polygon := max(parts, key=lambda part: part.area)).area
            >= MIN_ROOM_AREA_SQUARE_METRES
        ):
            rooms.append(replace(room, name=room.name or _format_room_name(level, number)))
            polygons.append(polygon)
            assigned_area = assigned_area.union(polygon)
    if not rooms:
        raise EqaError(f"{level.name!r} has no rooms. Draw rooms, or walls that enclose a space.")
    assembly.check_extent(polygons)
    # Largest first, so that nested rooms are rasterised last.
    return rooms[::-1], polygons[::-1]


def _build_structure(
    walls: Sequence[Wall],
    furniture: Sequence[HomeFurniture],
    rooms: Sequence[HomeRoom],
    polygons: Sequence[shapely.Polygon],
    level: Level,
    textures: TextureStore,
) -> Iterator[Instance]:
    openings = [item for item in furniture if item.wall_cutout]
    tree = shapely.STRtree([compute_opening_footprint(item) for item in openings])
    for wall in walls:
        touching = [
            openings[index] for index in tree.query(compute_wall_footprint(wall), "intersects")
        ]
        wall_openings = [
            item for item in touching if sweet_home_walls.is_aligned_with_wall(item, wall)
        ]
        for mesh in sweet_home_walls.build_wall_meshes(wall, wall_openings, textures):
            yield Instance("wall", 0, mesh)
    height = max(level.height, MIN_CEILING_HEIGHT_METRES)
    for room, polygon in zip(rooms, polygons, strict=True):
        floor = DEFAULT_FLOOR_MATERIAL if room.floor_material == Material() else room.floor_material
        for label, z, material in (
            ("floor", 0.0, floor),
            ("ceiling", height, room.ceiling_material),
        ):
            yield Instance(
                label, 0, sweet_home_walls.build_horizontal_mesh(polygon, z, material, textures)
            )


def _build_furniture(
    archive: ZipSource,
    furniture: Sequence[HomeFurniture],
    walls: Sequence[Wall],
    rooms: Sequence[shapely.Polygon],
    corrections: LabelCorrections,
    textures: TextureStore,
    notes: list[str],
) -> Iterator[tuple[Instance, float]]:
    """Yield each furniture instance with its yaw in radians."""
    furniture = [item for item in furniture if tokenize_name(item.name)[-2:] != LIGHT_SOURCE_SUFFIX]
    models = load_models(archive, [item.model for item in furniture])
    texture_offsets = {}
    for model_file, loaded in models.items():
        if isinstance(loaded, FurnitureModel):
            texture_offsets[model_file] = textures.add_textures(loaded.textures)
            textures.missing_files += loaded.missing_files
    interior, triangle_count = shapely.union_all(rooms), 0
    wall_tree = shapely.STRtree([compute_wall_footprint(wall) for wall in walls])
    for item in furniture:
        model = models[item.model]
        if isinstance(model, str):
            notes.append(f"{item.name!r} is replaced by its bounding box: {model}")
            model = _build_fallback_model()
        mesh = _build_furniture_mesh(item, model, texture_offsets.get(item.model, 0), textures)
        label = _infer_label(item, corrections)
        if label == "door" and _is_interior_door(item, interior):
            wall_indices = wall_tree.query(compute_opening_footprint(item), "intersects")
            mesh = _remove_door_leaf(mesh, item, [walls[index] for index in wall_indices])
        if (triangle_count := triangle_count + 2 * len(mesh.triangles)) > assembly.MAX_TRIANGLES:
            raise EqaError(
                f"The level has more than {assembly.MAX_TRIANGLES:,} triangles. "
                "Use simpler furniture."
            )
        if len(mesh.triangles):
            mesh = mesh.apply_pose(item.position, item.yaw).to_double_sided()
            color = corrections.colors.get(normalize_name(item.name))
            yield Instance(label, 0, mesh, color, name=item.name), item.yaw


def _infer_label(item: HomeFurniture, corrections: LabelCorrections) -> str:
    height = item.model.size[2]
    if item.wall_cutout:
        is_door = item.position[2] < MAX_DOOR_ELEVATION_METRES and height > MIN_DOOR_HEIGHT_METRES
        return "door" if is_door else "window"
    # The catalogue ID is usually English even if the name is localised.
    names = item.name, item.catalog_id
    candidates = (
        *(infer_object_class(name, height) for name in names),
        *(infer_placed_object_class(name, height, item.position[2]) for name in names),
    )
    inferred_label = next(filter(None, candidates), None)
    return corrections.objects.get(normalize_name(item.name), inferred_label) or UNKNOWN_OBJECT


def _build_fallback_model() -> FurnitureModel:
    triangles = templates.extrude_outline(templates.SQUARE)[..., :3] * (0.5, 0.5, 1)
    mesh = Mesh.from_triangles(triangles, np.array(sweet_home_walls.DEFAULT_COLOR))
    return FurnitureModel(mesh, np.empty(0), np.zeros(len(triangles), int), [""], [])


def _build_furniture_mesh(
    item: HomeFurniture, model: FurnitureModel, texture_offset: int, textures: TextureStore
) -> Mesh:
    """Return the mesh in the object frame, with the item's size, pitch, roll and materials."""
    depth, width, height = item.model.size
    mesh = model.get_scaled_mesh((depth, -width if item.mirrored else width, height))
    mesh = mesh.offset_texture_indices(texture_offset)
    materials = [item.materials.get(name, item.default_material) for name in model.material_names]
    parts = []
    for material in dict.fromkeys(materials):
        part = mesh.select_triangles(
            np.array([other == material for other in materials])[model.materials]
        )
        if material != Material():
            surface_coordinates = part.triangles @ np.array([[1, 1], [1, 0], [0, 1]])
            part = apply_material(part.triangles, surface_coordinates, material, textures)
        parts.append(part)
    mesh = Mesh.concatenate(parts)
    if item.pitch or item.roll:
        tilted = mesh.triangles @ euler2mat(-item.roll, -item.pitch, 0).T
        low, high = tilted.min(axis=(0, 1)), tilted.max(axis=(0, 1))
        mesh = replace(mesh, triangles=tilted - (*(low + high)[:2] / 2, low[2]))
    return mesh


def _is_interior_door(door: HomeFurniture, interior: shapely.Geometry) -> bool:
    probe_offset = (door.model.size[0] / 2 + assembly.DOOR_PROBE_DISTANCE_METRES) * np.array(
        [np.cos(door.yaw), np.sin(door.yaw)]
    )
    probe_points = np.array([probe_offset, -probe_offset]) + door.position[:2]
    return bool(shapely.contains_xy(interior, *probe_points.T).all())


def _remove_door_leaf(mesh: Mesh, door: HomeFurniture, walls: Sequence[Wall]) -> Mesh:
    """Return only the door's frame, since the robot cannot move a leaf, whether open or closed."""
    leaf = assembly.compute_door_leaf_mask(mesh, width_axis=1)
    if walls := [wall for wall in walls if sweet_home_walls.is_aligned_with_wall(door, wall)]:
        near_wall = shapely.union_all([compute_wall_footprint(wall) for wall in walls]).buffer(
            MAX_FRAME_PROTRUSION_METRES
        )
        corners = mesh.apply_pose(door.position, door.yaw).triangles
        leaf |= ~shapely.contains_xy(near_wall, corners[..., 0], corners[..., 1]).all(axis=1)
    return mesh.select_triangles(~leaf)
