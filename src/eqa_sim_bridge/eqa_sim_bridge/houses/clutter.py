"""Adds objects to a furnished training room: on its floor, walls, ceiling and furniture."""

import math
import random

import numpy as np

from eqa_sim_bridge.furniture.catalog import CATALOG, Size, sample_size
from eqa_sim_bridge.houses.boxes import AxisAlignedFrame, Box
from eqa_sim_bridge.houses.model import Instance
from eqa_sim_bridge.houses.object_sampling import ObjectSampler, SampledObject
from eqa_sim_bridge.houses.placement_samplers import (
    PlacementRequest,
    sample_along_wall,
    sample_room_center,
)
from eqa_sim_bridge.houses.plan import Opening
from eqa_sim_bridge.houses.room_space import PlacedObject, RoomSpace

# Expected counts at a density of 1.
FLOOR_OBJECTS_PER_SQUARE_METRE = 0.12
WALL_OBJECTS_PER_ROOM = 1.2
PICTURE_FRAMES_PER_ROOM = 0.8
CEILING_OBJECTS_PER_ROOM = 0.6
CLOSED_DOORS_PER_ROOM = 0.3
OBJECTS_PER_SUPPORT = 1.6

KNOWN_CLASS_PROBABILITY = 0.45  # per object on a surface
UPPER_CABINET_PROBABILITY = 0.7  # per kitchen unit
OPEN_DOOR_PROBABILITY = 0.4  # per doorway
WALL_TELEVISION_PROBABILITY = 0.1  # per room
WALL_TELEVISION_DEPTH_METRES = 0.1
ROOM_CENTER_PROBABILITY = 0.25  # per object on the floor
SCALE_RANGE = (0.85, 1.3)
SURFACE_OBJECT_SCALE_RANGE = (0.6, 1.0)  # the catalogue has the upper range of real sizes
PICTURE_FRAME_SCALE_RANGE = (0.4, 1.5)
WALL_CENTER_HEIGHT_RANGE_METRES = (0.9, 1.9)
UPPER_CABINET_ELEVATION_RANGE_METRES = (1.4, 1.55)
UPPER_CABINET_DEPTH_METRES = 0.34
UPPER_CABINET_HEIGHT_RANGE_METRES = (0.55, 0.8)
MAX_CEILING_OBJECT_HEIGHT_METRES = 0.7
DOOR_SIZE_METRES = (0.07, 0.85, 2.05)
MAX_DOOR_LEAF_WIDTH_METRES = 1.1
MAX_SUPPORT_UNEVENNESS_METRES = 0.07
DROP_ATTEMPT_COUNT = 3
FLOOR_MOUNTS = ("floor", "floor", "surface")  # sampled uniformly
SEAT_MOUNTS = ("seat", "seat", "seat", "surface")
SEAT_LABELS = ("bed", "sofa")
KITCHEN_UNIT_LABELS = ("kitchen cabinet", "dishwasher", "sink", "range oven")
SURFACE_LABELS = tuple(label for label, spec in CATALOG.items() if spec.mount == "surface")
# `RoomSpace` derives clearances from a class, so clutter is checked as one of these.
FLOOR_PROXY_LABEL = "ottoman"
WALL_PROXY_LABEL = "clock"


class RoomClutter:
    """Appends one room's clutter to `instances`, whose indices equal the placement indices."""

    def __init__(
        self,
        space: RoomSpace,
        instances: list[Instance],
        sampler: ObjectSampler,
        rng: np.random.Generator,
    ) -> None:
        self._space, self._instances, self._sampler, self._rng = space, instances, sampler, rng
        self._python_rng = random.Random(int(rng.integers(2**32)))

    def add_objects(self, density: float) -> None:
        """Add clutter; `density` scales the expected number of objects."""
        rng, furniture = self._rng, list(self._space.objects)
        if self._space.kind == "kitchen":
            self._add_upper_cabinets(furniture)
        for _ in range(rng.poisson(CLOSED_DOORS_PER_ROOM)):
            if door := self._sample_model("door", DOOR_SIZE_METRES):
                self._add_against_wall(door, 0.001, WALL_PROXY_LABEL)
        for _ in range(rng.poisson(density * PICTURE_FRAMES_PER_ROOM)):
            depth, *sides = sample_size("picture frame", self._python_rng)
            width, height = rng.permutation(sides) * rng.uniform(*PICTURE_FRAME_SCALE_RANGE)
            self._add_on_wall(self._sampler.sample_object("picture frame", (depth, width, height)))
        if rng.random() < WALL_TELEVISION_PROBABILITY:
            _, width, height = sample_size("television", self._python_rng)
            size = WALL_TELEVISION_DEPTH_METRES, width, height
            self._add_on_wall(self._sampler.sample_object("television", size))
        for _ in range(rng.poisson(density * WALL_OBJECTS_PER_ROOM)):
            if sampled := self._sample_model("wall"):
                self._add_on_wall(sampled)
        for _ in range(rng.poisson(density * FLOOR_OBJECTS_PER_SQUARE_METRE * self._space.area)):
            if sampled := self._sample_model(rng.choice(FLOOR_MOUNTS)):
                self._add_against_wall(sampled, 0.0, FLOOR_PROXY_LABEL)
        for _ in range(rng.poisson(CEILING_OBJECTS_PER_ROOM)):
            self._add_on_ceiling()
        for support in furniture:
            if CATALOG[support.label].has_top or support.label in SEAT_LABELS:
                for _ in range(rng.poisson(density * OBJECTS_PER_SUPPORT)):
                    self._add_on_support(support)

    def add_open_door(self, doorway: Opening) -> None:
        """With OPEN_DOOR_PROBABILITY, add a leaf that is hinged at `doorway.start`."""
        (x0, y0), (x1, y1) = doorway.start, doorway.end
        width = math.hypot(x1 - x0, y1 - y0)
        if width > MAX_DOOR_LEAF_WIDTH_METRES or self._rng.random() >= OPEN_DOOR_PROBABILITY:
            return
        yaw = math.atan2(y1 - y0, x1 - x0)
        for side in (-1, 1):
            x, y = x0 - side * (y1 - y0) * 0.55, y0 + side * (x1 - x0) * 0.55
            if self._space.blocks_door(Box(x - 0.01, y - 0.01, 0, x + 0.01, y + 0.01, 1)):
                if leaf := self._sample_model("door", (0.05, width, doorway.top)):
                    self._instances.append(leaf.to_instance(self._space.index, (x, y, 0), yaw))
                return

    def _sample_model(self, key: str, size: Size | None = None) -> SampledObject | None:
        item = self._sampler.sample_item(key)
        if item is None:
            return None
        return self._sampler.build_item(item, size or self._scale_size(item.size, SCALE_RANGE))

    def _scale_size(self, size: Size, scale_range: tuple[float, float]) -> Size:
        scale = self._rng.uniform(*scale_range)
        return size[0] * scale, size[1] * scale, size[2] * scale

    def _try_add(self, sampled: SampledObject, frame: AxisAlignedFrame, proxy_label: str) -> bool:
        placed = PlacedObject(proxy_label, proxy_label, frame, sampled.size, len(self._instances))
        if fits := self._space.try_add_object(placed):
            yaw = frame.facing * math.pi / 2
            self._instances.append(sampled.to_instance(self._space.index, frame[:3], yaw))
        return fits

    def _add_against_wall(self, sampled: SampledObject, elevation: float, proxy_label: str) -> None:
        request = PlacementRequest(self._space, sampled.size, elevation, self._python_rng)
        is_central = not elevation and self._rng.random() < ROOM_CENTER_PROBABILITY
        for frame in (sample_room_center if is_central else sample_along_wall)(request):
            if self._try_add(sampled, frame, proxy_label):
                return

    def _add_on_wall(self, sampled: SampledObject) -> None:
        elevation = self._rng.uniform(*WALL_CENTER_HEIGHT_RANGE_METRES) - sampled.size[2] / 2
        self._add_against_wall(sampled, max(elevation, 0.1), WALL_PROXY_LABEL)

    def _add_on_ceiling(self) -> None:
        sampled = self._sample_model("ceiling")
        if sampled and sampled.size[2] < MAX_CEILING_OBJECT_HEIGHT_METRES:
            request = PlacementRequest(self._space, sampled.size, 0.0, self._python_rng)
            z = self._space.bounds.z1 - sampled.size[2] - 0.001
            self._try_add(
                sampled, next(sample_room_center(request))._replace(z=z), FLOOR_PROXY_LABEL
            )

    def _add_upper_cabinets(self, furniture: list[PlacedObject]) -> None:
        rng = self._rng
        elevation = rng.uniform(*UPPER_CABINET_ELEVATION_RANGE_METRES)
        depth, height = UPPER_CABINET_DEPTH_METRES, rng.uniform(*UPPER_CABINET_HEIGHT_RANGE_METRES)
        for unit in furniture:
            if unit.label in KITCHEN_UNIT_LABELS and rng.random() < UPPER_CABINET_PROBABILITY:
                frame = unit.frame.apply_offset((depth - unit.size[0]) / 2, up=elevation)
                if sampled := self._sample_model("counter", (depth, unit.size[1], height)):
                    self._try_add(sampled, frame, FLOOR_PROXY_LABEL)

    def _add_on_support(self, support: PlacedObject) -> None:
        rng = self._rng
        if support.label in SEAT_LABELS:
            sampled = self._sample_model(rng.choice(SEAT_MOUNTS))
        elif rng.random() < KNOWN_CLASS_PROBABILITY:
            label = SURFACE_LABELS[rng.integers(len(SURFACE_LABELS))]
            size = sample_size(label, self._python_rng)
            sampled = self._sampler.sample_object(
                label, self._scale_size(size, SURFACE_OBJECT_SCALE_RANGE)
            )
        else:
            sampled = self._sample_model("surface")
        if sampled is None:
            return
        index = support.placement_index
        base = self._instances[index]
        others = [
            Box(*instance.box.ravel().tolist())
            for instance in self._instances
            if instance.room == base.room and instance is not base
        ]
        half_size = np.array(sampled.size[:2])[:: -1 if support.frame.facing % 2 else 1] / 2
        low, high = base.box[0, :2] + half_size, base.box[1, :2] - half_size
        for _ in range(DROP_ATTEMPT_COUNT if (low < high).all() else 0):
            center = rng.uniform(low, high)
            points = center + half_size * np.array([(0, 0), (-1, -1), (1, 1), (-1, 1), (1, -1)]) / 2
            heights = _measure_top_heights(base.mesh.triangles, points)
            z = heights.max()
            (x0, y0), (x1, y1) = center - half_size, center + half_size
            box = Box(x0, y0, z, x1, y1, z + sampled.size[2])
            is_level = heights.min() > max(z - MAX_SUPPORT_UNEVENNESS_METRES, 0)
            if is_level and not box.overlaps_any(others):
                yaw = support.frame.facing * math.pi / 2 + rng.normal(0, 0.3)
                self._instances.append(sampled.to_instance(base.room, (*center, z), yaw, index))
                return


def _measure_top_heights(triangles: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the (N,) height of the highest triangle over each of (N, 2) `points`; 0 if none."""
    x, y, z = np.ascontiguousarray(triangles.T)[:, :, None]  # each (corner, 1, T)
    x, y = x - points[:, :1], y - points[:, 1:]
    areas = x[[1, 2, 0]] * y[[2, 0, 1]] - y[[1, 2, 0]] * x[[2, 0, 1]]
    is_hit = (areas >= 0).all(axis=0) & (areas.sum(axis=0) > 1e-9)  # upward faces only
    heights = (areas * z).sum(axis=0) / np.maximum(areas.sum(axis=0), 1e-9)
    return np.where(is_hit, heights, 0).max(axis=1, initial=0)
