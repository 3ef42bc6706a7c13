"""Assigns a class, size and colour to ProcTHOR objects, whose files specify none of these."""

import math
import random
import re
from collections.abc import Iterator
from dataclasses import replace

import shapely

from eqa_core.labels import COLOR_NAMES
from eqa_sim_bridge.furniture.catalog import CATALOG, ObjectSpec, sample_size
from eqa_sim_bridge.houses.fitting import (
    CEILING_GAP_METRES,
    WALL_STANDOFF_METRES,
    RoomFitter,
    compute_footprint,
    translate_placement,
)
from eqa_sim_bridge.houses.plan import Placement
from eqa_sim_bridge.houses.procthor_file import FileObject

# Class by asset id prefix, in lower case and without "RoboTHOR_". The longest match applies.
ASSETS = {
    "armchair": "chair", "bed": "bed", "bin": "trash can", "bottle": "bottle",
    "bowl": "fruit bowl", "candle": "candle", "chair": "chair", "clothes_dryer": "dryer",
    "coffee_machine": "coffee machine", "coffee_table": "table", "countertop": "kitchen cabinet",
    "cup": "cup", "desk": "desk", "desk_lamp": "table lamp", "desktop": "computer",
    "dining_table": "table", "dresser": "dresser", "floor_lamp": "floor lamp",
    "footstool": "ottoman", "fridge": "refrigerator", "garbage_bin": "trash can",
    "hemnes_day": "bed", "houseplant": "plant", "kettle": "kettle", "laptop": "laptop",
    "microwave": "microwave", "mug": "cup", "office_chair": "chair", "ottoman": "ottoman",
    "pan": "pan", "plate": "plates", "shelving_unit": "bookshelf", "side_table": "table",
    "sink": "sink", "sofa": "sofa", "teddy_bear": "toy", "television": "television",
    "toilet": "toilet", "toilet_paper": None, "tv_stand": "tv stand",
    "vacuum_cleaner": "vacuum cleaner", "vase": "vase", "wall_decor": "picture frame",
    "washing_machine": "washer", "wine_bottle": "bottle",
}  # fmt: skip

# Size ranges of assets that differ from the default of their class.
ASSET_SIZE_OVERRIDES = {
    "armchair": ObjectSpec((0.7, 0.9), (0.74, 0.88), (0.8, 1.0)),
    "coffee_table": ObjectSpec((0.5, 0.7), (0.85, 1.2), (0.38, 0.5)),
    "side_table": ObjectSpec((0.38, 0.55), (0.44, 0.6), (0.5, 0.8)),
}
POTTED_PLANT_SIZE_METRES = (0.3, 0.3, 0.5)

WALL_PADDING_METRES = 0.025  # ProcTHOR's gap between a wall and the back of an object
METRES_PER_FOOT = 0.3048  # a countertop's id gives its width and depth in feet
COUNTER_DEPTH_METRES = 2 * METRES_PER_FOOT
# Lower values are placed first, and the default is 0: fixed cabinets precede movable objects.
PLACEMENT_ORDER = {
    "kitchen cabinet": -1,
    "chair": 1,
    "floor lamp": 1,
    "television": 2,
    "picture frame": 3,
}
FLOOR_RETRY_SCALE = 0.8  # footprint scale of the second attempt to fit an object
SUPPORT_RETRY_SCALE = 0.75
MIN_HEIGHT_FACTOR = 0.8  # times the catalogue's minimum height
MAX_HEIGHT_FACTOR = 1.15  # times the catalogue's maximum height
MAX_DEPTH_FACTOR = 1.3  # above this times the maximum depth, the object is not against a wall
AXIS_ALIGNMENT_TOLERANCE_RADIANS = 0.01
MAX_WALL_SNAP_METRES = 0.2
MIN_BRANCHED_COUNTER_DEPTH_METRES = 1.5 * COUNTER_DEPTH_METRES

_ASSET_PATTERN = re.compile(
    rf"(?:robothor_)?({'|'.join(sorted(ASSETS, key=len, reverse=True))})(?![a-z])"
)
_COUNTER_PATTERN = re.compile(r"countertop_([a-z]+)_([2-9]|1\d)x([2-9]|1\d)(?!\d)")


def find_asset_prefix(asset_id: str) -> str:
    """Return the key of ASSETS that `asset_id` starts with, or "" if there is none."""
    match = _ASSET_PATTERN.match(asset_id.lower())
    return match[1] if match else ""


def place_objects(
    file_objects: list[FileObject], rooms: list[RoomFitter], rng: random.Random
) -> list[Placement]:
    """Return placements for `file_objects`, omitting those of unknown class or that do not fit."""
    placer = _ObjectPlacer(rooms, rng)
    labelled_objects = [
        (label, file_object)
        for file_object in file_objects
        if (label := ASSETS.get(find_asset_prefix(file_object.asset_id)))
    ]
    for label, file_object in sorted(
        labelled_objects, key=lambda pair: PLACEMENT_ORDER.get(pair[0], 0)
    ):
        placer.place_object(label, file_object)
    return placer.placements


class _ObjectPlacer:
    def __init__(self, rooms: list[RoomFitter], rng: random.Random) -> None:
        self.placements: list[Placement] = []
        self._rooms = rooms
        self._room_tree = shapely.STRtree([room.polygon for room in rooms])
        self._rng = rng
        self._prototypes: dict[tuple[int, str], Placement] = {}

    def place_object(self, label: str, file_object: FileObject) -> None:
        center = shapely.Point(file_object.position.x, file_object.position.z)
        room_indices = self._room_tree.query(center, "within")
        if not len(room_indices):
            return
        index = int(room_indices[0])
        room, candidate = self._rooms[index], self._make_candidate(label, file_object, index)
        children = file_object.children or []
        if CATALOG[label].mount == "wall":
            x, y, _ = candidate.position
            raised = replace(
                candidate, position=(x, y, file_object.position.y - candidate.size[2] / 2)
            )
            if mounted := room.place_on_wall(raised):
                self.placements.append(mounted)
            return
        if label == "television":
            # The built-in television is not wall-mounted, so it is placed on a new TV stand.
            parts = [_snap_to_walls(self._make_candidate("tv stand", file_object, index), room)]
            children = [file_object]
        elif CATALOG[label].mount == "surface":
            return
        elif counter_match := _COUNTER_PATTERN.match(file_object.asset_id.lower()):
            size = (
                METRES_PER_FOOT * int(counter_match[3]),
                METRES_PER_FOOT * int(counter_match[2]),
                candidate.size[2],
            )
            parts = list(
                _split_countertop(
                    _snap_to_walls(replace(candidate, size=size), room), counter_match[1]
                )
            )
        else:
            parts = [_snap_to_walls(_infer_size(candidate, file_object, room), room)]

        first_index = len(self.placements)
        for part in parts:
            if fitted := room.place_on_floor(part) or room.place_on_floor(
                _scale_footprint(part, FLOOR_RETRY_SCALE)
            ):
                self.placements.append(fitted)
        if CATALOG[parts[0].label].has_top and len(self.placements) > first_index:
            self._place_children(children, range(first_index, len(self.placements)))

    def _place_children(self, children: list[FileObject], supports: range) -> None:
        """Place `children` on top of `supports`, including those in drawers or on shelves."""
        room = self.placements[supports[0]].room
        candidates = []
        for child in children:
            label = ASSETS.get(find_asset_prefix(child.asset_id))
            if label == "plant":
                candidates.append(
                    replace(self._make_candidate(label, child, room), size=POTTED_PLANT_SIZE_METRES)
                )
            elif label and (label == "toy" or CATALOG[label].mount == "surface"):
                candidates.append(self._make_candidate(label, child, room))
        for candidate in sorted(
            candidates, key=lambda candidate: -candidate.size[0] * candidate.size[1]
        ):
            center = shapely.Point(candidate.position[:2])
            index = min(
                supports, key=lambda i: compute_footprint(self.placements[i]).distance(center)
            )
            support = self.placements[index]
            nearest = shapely.shortest_line(compute_footprint(support), center).coords[0]
            # ProcTHOR rotates small objects randomly; use the support's yaw to expose their front.
            position = nearest[0], nearest[1], support.size[2]
            candidate = replace(candidate, position=position, yaw=support.yaw, support=index)
            place_on_support = self._rooms[room].place_on_support
            if fitted := place_on_support(candidate, support) or place_on_support(
                _scale_footprint(candidate, SUPPORT_RETRY_SCALE), support
            ):
                self.placements.append(fitted)

    def _make_candidate(self, label: str, file_object: FileObject, room: int) -> Placement:
        """Return an unfitted placement at z = 0. An asset's copies in a room share their style."""
        rng = self._rng
        size = sample_size(label, rng)
        if spec := ASSET_SIZE_OVERRIDES.get(find_asset_prefix(file_object.asset_id)):
            size = rng.uniform(*spec.depth), rng.uniform(*spec.width), rng.uniform(*spec.height)
        sampled = Placement(
            label, room, (0, 0, 0), 0, size, rng.choice(COLOR_NAMES), rng.getrandbits(31)
        )
        return replace(
            self._prototypes.setdefault((room, label + file_object.asset_id), sampled),
            position=(file_object.position.x, file_object.position.z, 0.0),
            yaw=math.radians(math.remainder(90 - file_object.rotation.y, 360)),
        )


def _infer_size(candidate: Placement, file_object: FileObject, room: RoomFitter) -> Placement:
    """Return `candidate` with height inferred from its centre, and depth from the wall behind."""
    spec = ASSET_SIZE_OVERRIDES.get(
        find_asset_prefix(file_object.asset_id), CATALOG[candidate.label]
    )
    depth, width, _ = candidate.size
    height = min(
        max(2 * file_object.position.y, MIN_HEIGHT_FACTOR * spec.height[0]),
        MAX_HEIGHT_FACTOR * spec.height[1],
    )
    implied_depth = 2 * (room.measure_wall_distance(candidate, math.pi) - WALL_PADDING_METRES)
    if not spec.is_round and implied_depth <= MAX_DEPTH_FACTOR * spec.depth[1]:
        depth = min(max(implied_depth, spec.depth[0]), spec.depth[1])
    return replace(candidate, size=(depth, width, min(height, room.height - CEILING_GAP_METRES)))


def _snap_to_walls(candidate: Placement, room: RoomFitter) -> Placement:
    """Return `candidate` moved out of the walls and against a nearby wall behind it.

    ProcTHOR's walls have zero thickness, so its positions may intersect this model's walls.
    """
    if abs(math.remainder(candidate.yaw, math.pi / 2)) > AXIS_ALIGNMENT_TOLERANCE_RADIANS:
        return candidate
    depth, width, _ = candidate.size
    back_gap = room.measure_wall_distance(candidate, math.pi) - WALL_STANDOFF_METRES - depth / 2
    left, right = (
        min(room.measure_wall_distance(candidate, bearing) - WALL_STANDOFF_METRES - width / 2, 0.0)
        for bearing in (math.pi / 2, -math.pi / 2)
    )
    return translate_placement(
        candidate, -back_gap if back_gap < MAX_WALL_SNAP_METRES else 0.0, left - right
    )


def _split_countertop(box: Placement, shape: str) -> Iterator[Placement]:
    """Yield cabinets that fill a countertop's box: shape "l" has a right arm, "c" has two."""
    depth, width, height = box.size
    arms = (
        {"l": (-1,), "c": (-1, 1)}.get(shape, ())
        if depth > MIN_BRANCHED_COUNTER_DEPTH_METRES
        else ()
    )
    cabinet_depth = COUNTER_DEPTH_METRES if arms else depth
    rows = [
        replace(
            translate_placement(box, (cabinet_depth - depth) / 2),
            size=(cabinet_depth, width, height),
        )
    ]
    for side in arms:
        arm = translate_placement(box, cabinet_depth / 2, side * (width - cabinet_depth) / 2)
        yaw = math.remainder(box.yaw - side * math.pi / 2, math.tau)
        rows.append(replace(arm, yaw=yaw, size=(cabinet_depth, depth - cabinet_depth, height)))
    for row in rows:
        count = math.ceil(row.size[1] / CATALOG["kitchen cabinet"].width[1])
        cabinet_width = row.size[1] / count
        for index in range(count):
            shifted = translate_placement(row, 0.0, (index - (count - 1) / 2) * cabinet_width)
            yield replace(shifted, size=(cabinet_depth, cabinet_width, height))


def _scale_footprint(candidate: Placement, factor: float) -> Placement:
    """Return `candidate` with its footprint scaled by `factor` and its back face fixed."""
    depth, width, height = candidate.size
    scaled = replace(candidate, size=(depth * factor, width * factor, height))
    return translate_placement(scaled, (factor - 1) * depth / 2)
