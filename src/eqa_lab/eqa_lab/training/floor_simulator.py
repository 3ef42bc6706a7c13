"""A 2.5D simulation of mapping: rays over a height field write the map's layers directly.

It stands in for rendering, perception and fusion when the search is trained. True room types are
corrupted, as an encoder's are.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit

from eqa_core.camera import Camera
from eqa_core.labels import OBJECTS, ROOMS
from eqa_core.motion import BODY_HEIGHT_METRES, Pose
from eqa_perception.mapping.grid import (
    COARSE_CELL_METRES,
    FINE_CELL_METRES,
    FINE_CELLS_PER_COARSE,
    MAX_RANGE_METRES,
    LayeredGrid,
)
from eqa_perception.mapping.occupancy_map import (
    LOWEST_RAY_SLOPE,
    MAX_EVIDENCE_WEIGHT,
    OBSERVED,
    RAY_TRAVERSED,
)
from eqa_perception.mapping.room_map import MIN_OFF_LEVEL_RANGE_METRES
from eqa_sim_bridge.world import World

AXIS_ALIGNED_PROBABILITY = 0.35  # of a map; a robot's odometry frame has any orientation
GRID_MARGIN_METRES = 2.0
WALL_HEIGHT_METRES = 3.0
MIN_WALL_OCCLUDER_HEIGHT_METRES = 1.9
DEFAULT_OBSTACLE_HEIGHT_METRES = 0.5
MAX_WALL_HOLE_FRACTION = 0.04  # of the wall cells, which the map loses
OPENING_WITHOUT_LINTEL_PROBABILITY = 0.25  # per map
MIN_LINTEL_RANGE_METRES = 2.0  # nearer ones are above the field of view
MIN_CEILING_RANGE_METRES = 2.8
WALL_EVIDENCE_PER_RAY_METRE = 0.02
RAY_COUNT = 64
RAY_STEP_METRES = 0.06
FOCAL_LENGTH_PIXELS = Camera().focal_length
HALF_FOV_SLOPE = Camera.width / 2 / FOCAL_LENGTH_PIXELS
SURFACE_OFFSET_METRES = 0.25  # before a surface, where its room type and range are recorded
ROOM_VOTE_WEIGHT = 0.0004
MAX_CONFUSED_ROOM_FRACTION = 0.4  # each map draws its rate of wrongly typed rooms up to this
GLIMPSE_ERROR_PROBABILITY = 0.3  # per view, for a room that the camera is not in
ROOM_CONFIDENCE_RANGE = 1.5, 7.0  # the logit of the perceived type
FLOOR_RANGE_METRES = Camera.mount_height / LOWEST_RAY_SLOPE
CAMERA_HEIGHT_METRES = Camera.mount_height


class FloorRaster(NamedTuple):
    """A house on the fine cells of a map's grid. Positions are in the grid frame."""

    heights: np.ndarray  # metres; 0 on free floor
    is_boundary: np.ndarray  # a wall, or the lintel of an opening
    is_hole: np.ndarray  # a wall cell that the map records as free
    rooms: np.ndarray  # index into `room_types`; -1 outside
    clearance: np.ndarray  # metres; 0 where the robot cannot be
    room_types: np.ndarray  # index into ROOMS
    object_positions: np.ndarray  # (N, 3) centres
    object_radii: np.ndarray
    object_rooms: np.ndarray
    object_labels: np.ndarray  # index into OBJECTS
    object_masses: np.ndarray  # square metres: the objects of a room share its area


def rasterize_house(world: World, grid: LayeredGrid, rng: np.random.Generator) -> FloorRaster:
    """Grow the empty `grid` around the house, randomly rotated and mirrored, and return it."""
    floor, house = world.floor_grid, world.house
    angle = rng.uniform(0, math.tau)
    if rng.random() < AXIS_ALIGNED_PROBABILITY:
        angle -= angle % (math.pi / 2)
    cos, sin, mirror = math.cos(angle), math.sin(angle), rng.choice([-1, 1])
    rotation = np.array([[cos, -sin * mirror], [sin, cos * mirror]])
    corners = np.concatenate([room.outline for room in house.rooms]) @ rotation.T
    low, high = corners.min(axis=0), corners.max(axis=0)
    extent = ((high - low) / 2 + GRID_MARGIN_METRES - MAX_RANGE_METRES).clip(min=0)
    for side in (0, -1, 1):
        grid.expand_around(*((low + high) / 2 + side * extent).tolist())

    def to_floor_cells(points: np.ndarray) -> np.ndarray:
        return ((points - floor.origin) / floor.cell_size).astype(np.int32)

    def resample_layer(layer: np.ndarray, fill_value: float) -> np.ndarray:
        matrix = np.column_stack(
            [rotation * floor.cell_size, rotation @ floor.origin - grid.origin]
        ) / FINE_CELL_METRES - [0, 0, 0.5]
        size = grid["occupancy"].shape[::-1]
        return cv2.warpAffine(layer, matrix, size, None, cv2.INTER_NEAREST, 0, fill_value)

    objects = [item for item in house.instances if item.label in OBJECTS and item.room >= 0]
    boxes = np.array([item.box for item in objects], float).reshape(-1, 2, 3)
    heights = np.full(floor.blocked.shape, DEFAULT_OBSTACLE_HEIGHT_METRES, np.float32)
    for box in boxes[boxes[:, 1, 2].argsort()]:
        if box[0, 2] < BODY_HEIGHT_METRES and box[1, 2] > FINE_CELL_METRES:
            (left, bottom), (right, top) = to_floor_cells(box[:, :2]).clip(min=2)
            heights[bottom - 2 : top + 3, left - 2 : right + 3] = box[1, 2]
    outlines = np.zeros(floor.blocked.shape, np.uint8)
    cv2.polylines(outlines, [to_floor_cells(room.outline) for room in house.rooms], True, 1, 7)
    heights[(outlines > 0) | (floor.rooms < 0)] = WALL_HEIGHT_METRES
    heights *= cv2.dilate(floor.blocked.view(np.uint8), np.ones((3, 3), np.uint8))
    heights = resample_layer(heights, WALL_HEIGHT_METRES)
    is_boundary = is_wall = heights == WALL_HEIGHT_METRES
    if rng.random() > OPENING_WITHOUT_LINTEL_PROBABILITY:
        is_boundary = is_wall | (resample_layer(outlines, 0) > 0)
    hole_fraction = MAX_WALL_HOLE_FRACTION * rng.random()
    object_rooms = np.array([item.room for item in objects], int)
    areas = np.array([room.area for room in house.rooms])
    centres = boxes.mean(axis=1)
    return FloorRaster(
        heights,
        is_boundary,
        is_wall & (rng.random(is_wall.shape, np.float32) < hole_fraction),
        resample_layer(floor.rooms, -1),
        resample_layer(floor.clearance.astype(np.float32), 0),
        np.array([ROOMS.index(room.kind) for room in house.rooms]),
        np.column_stack([centres[:, :2] @ rotation.T - grid.origin, centres[:, 2]]),
        np.linalg.norm(boxes[:, 1, :2] - boxes[:, 0, :2], axis=1) / 2,
        object_rooms,
        np.array([OBJECTS.index(item.label) for item in objects], int),
        areas[object_rooms] / np.bincount(object_rooms)[object_rooms],
    )


class FloorSimulator:
    """Maps views of one house into `grid`, and tracks how near each object has been seen."""

    def __init__(self, world: World, grid: LayeredGrid, rng: np.random.Generator) -> None:
        self.raster, self._grid, self._rng = rasterize_house(world, grid, rng), grid, rng
        self.object_ranges = np.full(len(self.raster.object_rooms), np.inf)  # metres
        types = self.raster.room_types
        is_confused = rng.random(len(types)) < MAX_CONFUSED_ROOM_FRACTION * rng.random() ** 2
        self._perceived_types = np.where(is_confused, rng.permutation(types), types)
        self._logit_noise = rng.normal(size=(len(types), len(ROOMS)))
        self._confidences = rng.uniform(*ROOM_CONFIDENCE_RANGE, len(types)) * ~is_confused
        self._confidences += is_confused * np.mean(ROOM_CONFIDENCE_RANGE) * rng.random(len(types))

    def sample_start(self, min_clearance: float) -> Pose:
        """Return a uniformly random grid-frame pose with `min_clearance` metres around it."""
        clearance = self.raster.clearance
        cells = np.argwhere(clearance >= min(min_clearance, clearance.max()))
        y, x = ((self._rng.choice(cells) + 0.5) * FINE_CELL_METRES).tolist()
        return Pose(x, y, float(self._rng.uniform(-math.pi, math.pi)))

    def integrate_view(self, pose: Pose) -> None:
        """Map the view from the grid-frame `pose`."""
        raster, types = self.raster, self._perceived_types
        room = raster.rooms[int(pose.y / FINE_CELL_METRES), int(pose.x / FINE_CELL_METRES)]
        draws = self._rng.random((2, len(types)))
        is_wrong = (draws[0] < GLIMPSE_ERROR_PROBABILITY) & (np.arange(len(types)) != room)
        logits = self._logit_noise.copy()
        labels = np.where(is_wrong, types[(draws[1] * len(types)).astype(int)], types)
        logits[np.arange(len(types)), labels] += self._confidences / (1 + is_wrong) + 1
        votes = np.exp(logits)
        votes /= votes.sum(axis=1, keepdims=True)
        votes *= ROOM_VOTE_WEIGHT * np.square(np.square(votes).sum(axis=1, keepdims=True))
        names = ["occupancy", "weight", "top_height", "observation_state"]
        names += ["wall_evidence", "min_range", "room_types"]
        _cast_rays(raster, votes, *pose, *(self._grid[name] for name in names))
        _update_object_ranges(raster, *pose, self.object_ranges)


@njit(cache=True, nogil=True, fastmath=True)
def _cast_rays(
    raster: FloorRaster,
    votes: np.ndarray,
    x: float,
    y: float,
    yaw: float,
    occupancy: np.ndarray,
    weight: np.ndarray,
    top_height: np.ndarray,
    state: np.ndarray,
    wall_evidence: np.ndarray,
    min_range: np.ndarray,
    room_types: np.ndarray,
) -> None:
    """A surface is measured where it rises above the previous image row of its column."""
    heights, is_boundary = raster.heights, raster.is_boundary
    is_hole, rooms = raster.is_hole, raster.rooms
    for slope in np.linspace(-HALF_FOV_SLOPE, HALF_FOV_SLOPE, RAY_COUNT):
        length, angle = math.hypot(1.0, slope), yaw + math.atan(slope)
        cos, sin = math.cos(angle), math.sin(angle)
        horizon, has_obstacle, is_hidden = -LOWEST_RAY_SLOPE, False, False
        for step in range(int(MAX_RANGE_METRES / RAY_STEP_METRES)):
            metres = step * RAY_STEP_METRES + 0.01
            row = int((y + sin * metres) / FINE_CELL_METRES)
            column = int((x + cos * metres) / FINE_CELL_METRES)
            height, depth = heights[row, column], metres / length
            coarse_row, coarse_column = (
                row // FINE_CELLS_PER_COARSE,
                column // FINE_CELLS_PER_COARSE,
            )
            if is_boundary[row, column] and (height > 0 or depth > MIN_LINTEL_RANGE_METRES):
                wall_evidence[coarse_row, coarse_column] += WALL_EVIDENCE_PER_RAY_METRE * metres
            elevation = (min(height, BODY_HEIGHT_METRES) - CAMERA_HEIGHT_METRES) / depth
            is_measured = not is_hidden and elevation > horizon + 1 / FOCAL_LENGTH_PIXELS
            if is_measured:
                horizon = elevation
                state[row, column] = OBSERVED
                if height > 0:
                    has_obstacle = True
                    occupancy[row, column] = not is_hole[row, column]
                    weight[row, column] = MAX_EVIDENCE_WEIGHT
                    top_height[row, column] = min(height, BODY_HEIGHT_METRES)
            elif not has_obstacle:
                cell_state = OBSERVED if depth > FLOOR_RANGE_METRES else RAY_TRAVERSED
                state[row, column] = max(state[row, column], cell_state)
            is_wall = height == WALL_HEIGHT_METRES
            if is_measured or is_wall or not has_obstacle:
                for offset in (FINE_CELL_METRES / 2, SURFACE_OFFSET_METRES * (height > 0)):
                    distance = max(metres - offset, 0.0) / COARSE_CELL_METRES
                    i = int(y / COARSE_CELL_METRES + sin * distance)
                    j = int(x / COARSE_CELL_METRES + cos * distance)
                    min_range[i, j, 0] = min(min_range[i, j, 0], metres)
                    if metres > MIN_OFF_LEVEL_RANGE_METRES:
                        min_range[i, j, 1] = min(min_range[i, j, 1], metres)
            if is_measured or is_wall or (step % 4 == 0 and depth > MIN_CEILING_RANGE_METRES):
                distance = max(metres - SURFACE_OFFSET_METRES, 0.0)
                i = int((y + sin * distance) / FINE_CELL_METRES)
                j = int((x + cos * distance) / FINE_CELL_METRES)
                room = rooms[i, j]
                if room >= 0:
                    i, j = i // FINE_CELLS_PER_COARSE, j // FINE_CELLS_PER_COARSE
                    for room_type in range(votes.shape[1]):
                        room_types[i, j, room_type] += votes[room, room_type] * (1 + 6 * is_wall)
            if height > MIN_WALL_OCCLUDER_HEIGHT_METRES:
                break
            is_hidden |= height > BODY_HEIGHT_METRES


@njit(cache=True, nogil=True, fastmath=True)
def _update_object_ranges(
    raster: FloorRaster, x: float, y: float, yaw: float, ranges: np.ndarray
) -> None:
    for index in range(len(ranges)):
        object_x, object_y, z = raster.object_positions[index]
        dx, dy, radius = object_x - x, object_y - y, raster.object_radii[index]
        distance = math.hypot(dx, dy)
        forward = dx * math.cos(yaw) + dy * math.sin(yaw)
        left = dy * math.cos(yaw) - dx * math.sin(yaw)
        is_visible = (
            distance < min(ranges[index], MAX_RANGE_METRES)
            and abs(left) < HALF_FOV_SLOPE * forward + radius / 2
            and abs(z - CAMERA_HEIGHT_METRES) < LOWEST_RAY_SLOPE * forward + radius / 2
        )
        for step in range(is_visible * int((distance - radius) / RAY_STEP_METRES - 1)):
            fraction = step * RAY_STEP_METRES / distance
            row = int((y + dy * fraction) / FINE_CELL_METRES)
            height = raster.heights[row, int((x + dx * fraction) / FINE_CELL_METRES)]
            if height > CAMERA_HEIGHT_METRES + (z + radius / 2 - CAMERA_HEIGHT_METRES) * fraction:
                is_visible = False
                break
        if is_visible:
            ranges[index] = distance
