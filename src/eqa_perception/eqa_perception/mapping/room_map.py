"""Room segmentation, room types, walls, and the closest range at which each cell was observed.

Each frame labels cells as inside or outside the camera's room. Frames with consistent labels are
clustered into a room, so that arches separate rooms as doors do.
"""

import math

import numpy as np
from numba import njit

from eqa_core.camera import Camera
from eqa_core.labels import CLASS_INDEX, ROOMS
from eqa_core.motion import Pose
from eqa_perception.mapping.grid import COARSE_CELL_METRES, MAX_RANGE_METRES, LayeredGrid
from eqa_perception.mapping.measurement import CELL_RAYS, COLUMNS, ROWS, FrameMeasurement

MAX_ROOMS = 32  # further rooms join the best-matching room
NO_ROOM = -1
WALL_MARGIN_METRES = 0.25  # votes are cast this far before a surface: a wall borders two rooms
MIN_ROOM_CELLS = 6  # inside cells that a frame needs to be assigned a room
MIN_INSIDE_PROBABILITY = 0.8
MAX_OUTSIDE_PROBABILITY = 0.2
MEMBERSHIP_PSEUDOCOUNT = 0.5
MIN_MERGE_OVERLAP = 0.15  # fraction of the frame's inside cells, and of the smaller room
MIN_DOOR_PROBABILITY = 0.3
DOOR_EVIDENCE_RANGE_METRES = 8  # a door cell at this range adds 1 to `door_evidence`
# Surfaces between these heights occlude the cells behind them.
MIN_OCCLUDER_HEIGHT_METRES = 0.15
MAX_OCCLUDER_HEIGHT_METRES = 1.2
MAX_OBSERVED_HEIGHT_METRES = 2.0  # higher surfaces do not update `min_range`
OBSERVED_OFFSETS_METRES = 0.05, 0.3  # before a surface, where `min_range` is updated
# Low and high objects leave the field of view at close range, so the second channel of `min_range`
# ignores nearer observations.
MIN_OFF_LEVEL_RANGE_METRES = 1.1
RENEWAL_RANGE_METRES = 3.0  # a view from this near renews a closer, earlier one
DOOR_CLASS_INDEX = CLASS_INDEX["door"]
# The walls in plan view. A door, and the wall above an opening, close the gap.
BOUNDARY_CLASS_INDICES = [CLASS_INDEX[name] for name in ("wall", "door", "window")]
MIN_BOUNDARY_PROBABILITY = 0.7
MAX_BOUNDARY_ERROR_METRES = 0.3
MIN_BOUNDARY_HEIGHT_METRES = 0.8  # lower surfaces are often mislabelled furniture
FOCAL_LENGTH_CELLS = Camera(COLUMNS, ROWS).focal_length


class RoomMap:
    def __init__(self, grid: LayeredGrid) -> None:
        self.grid = grid
        self.count = 0  # includes rooms emptied by a merge
        self.merged_pairs: list[tuple[int, int]] = []  # (target, source), from the last frame
        grid.add_layer("room_types", False, np.float32, (len(ROOMS),))
        grid.add_layer("inside_votes", False, np.float32, (MAX_ROOMS,))
        grid.add_layer("outside_votes", False, np.float32, (MAX_ROOMS,))
        grid.add_layer("door_evidence", False, np.float32)
        grid.add_layer("wall_evidence", False, np.float32)
        grid.add_layer("min_range", False, np.float32, (2,), np.inf)
        # `min_range` of an unfinished "explore" command, which the next one continues.
        grid.add_layer("tour_range", False, np.float32, (2,), np.inf)
        grid.add_layer("search_time", False, np.float32)  # seconds; when `min_range` was renewed
        self._cell_rooms: np.ndarray | None = None

    def integrate_frame(self, pose: Pose, measurement: FrameMeasurement, time: float = 0.0) -> int:
        """Fuse a frame taken at the map-frame `pose`. Return the camera's room, or NO_ROOM."""
        grid = self.grid
        self._integrate_walls(pose, measurement)
        ranges = np.full_like(grid["min_range"], np.inf)
        labels = _cast_rays(
            grid["room_types"],
            ranges,
            grid["door_evidence"],
            *grid.to_grid_frame(pose),
            measurement.depth,
            measurement.is_valid,
            measurement.same_room,
            measurement.rooms,
            measurement.classes[:, DOOR_CLASS_INDEX] > MIN_DOOR_PROBABILITY,
            float(measurement.camera_height),
        ).ravel()
        is_renewed = ranges[..., 0] < np.maximum(grid["min_range"][..., 0], RENEWAL_RANGE_METRES)
        grid["search_time"][is_renewed] = time
        np.minimum(grid["min_range"], ranges, out=grid["min_range"])
        self._cell_rooms, self.merged_pairs = None, []
        inside, outside = np.flatnonzero(labels > 0), np.flatnonzero(labels < 0)
        if len(inside) < MIN_ROOM_CELLS:
            return NO_ROOM
        inside_votes, outside_votes = (
            grid[name].reshape(-1, MAX_ROOMS) for name in ("inside_votes", "outside_votes")
        )
        room = self._assign_room(inside_votes, outside_votes, inside, outside)
        inside_votes[inside, room] += labels[inside]
        outside_votes[outside, room] -= labels[outside]
        return room

    def expire_coverage(self, time: float) -> None:
        """Count the cells that were last searched before `time` as unsearched."""
        is_expired = (self.grid["search_time"] < time) & (self.grid["min_range"][..., 0] < np.inf)
        self.grid["min_range"][is_expired] = np.inf

    def _integrate_walls(self, pose: Pose, measurement: FrameMeasurement) -> None:
        points, depth = measurement.compute_points(), measurement.depth
        is_wall = measurement.classes[:, BOUNDARY_CLASS_INDICES].sum(1) > MIN_BOUNDARY_PROBABILITY
        is_wall &= depth * measurement.depth_error < MAX_BOUNDARY_ERROR_METRES
        is_wall &= points[:, 2] > MIN_BOUNDARY_HEIGHT_METRES
        is_wall &= np.hypot(points[:, 0], points[:, 1]) < MAX_RANGE_METRES
        cells = self.grid.to_cell_indices(pose.transform_points(points[is_wall]))
        np.add.at(self.grid["wall_evidence"], cells, (depth[is_wall] / FOCAL_LENGTH_CELLS) ** 2)

    def measure_walls_between(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Return the (N, M) square metres of wall observed in the densest cell of each segment.

        The segments join (N, 2) `starts` to (M, 2) `ends`, in the map frame.
        """
        starts, ends = ((xy - self.grid.origin) / COARSE_CELL_METRES for xy in (starts, ends))
        return _trace_segments(self.grid["wall_evidence"], starts, ends)

    def _assign_room(
        self,
        inside_votes: np.ndarray,
        outside_votes: np.ndarray,
        inside: np.ndarray,
        outside: np.ndarray,
    ) -> int:
        """Return the best-matching room or a new one. Merge the two best rooms if they overlap."""
        scores = _compute_membership(inside_votes[inside], outside_votes[inside]).sum(axis=0)
        scores -= (
            _compute_membership(inside_votes[outside], outside_votes[outside])
            .clip(min=0)
            .sum(axis=0)
        )
        runner_up, room = np.argsort(scores)[-2:].tolist()
        if scores[room] <= 0:
            empty = np.flatnonzero(~inside_votes.any(axis=0))
            room = int(empty[0]) if len(empty) else room
            self.count = max(self.count, room + 1)
        elif scores[runner_up] > MIN_MERGE_OVERLAP * len(inside):
            pair = _compute_membership(
                inside_votes[:, [room, runner_up]], outside_votes[:, [room, runner_up]]
            )
            overlap = pair[:, 0] * pair[:, 1] * (pair.max(axis=1) > 0)
            if overlap.sum() > MIN_MERGE_OVERLAP * pair.clip(min=0).sum(axis=0).min():
                for layer in (inside_votes, outside_votes):
                    layer[:, room] += layer[:, runner_up]
                    layer[:, runner_up] = 0
                self.merged_pairs.append((room, runner_up))
        return room

    def invalidate_cell_rooms(self) -> None:
        """Discard the cached result of `get_cell_rooms`, after the layers were replaced."""
        self._cell_rooms = None

    def get_cell_rooms(self) -> np.ndarray:
        """Return the (H, W) room index of each coarse cell, or NO_ROOM."""
        if self._cell_rooms is None or self._cell_rooms.shape != self.grid.shape:
            self._cell_rooms = _assign_cell_rooms(
                self.grid["inside_votes"], self.grid["outside_votes"], self.count
            )
        return self._cell_rooms

    def summarize_rooms(self) -> tuple[np.ndarray, np.ndarray]:
        """Return (MAX_ROOMS + 1,) areas in square metres, and (MAX_ROOMS + 1, ROOMS) evidence.

        The last entry, which NO_ROOM indexes, is zero.
        """
        return _sum_room_evidence(self.get_cell_rooms(), self.grid["room_types"])


def _compute_membership(inside_votes: np.ndarray, outside_votes: np.ndarray) -> np.ndarray:
    return (inside_votes - outside_votes) / (inside_votes + outside_votes + MEMBERSHIP_PSEUDOCOUNT)


@njit(cache=True, nogil=True, fastmath=True)
def _trace_segments(layer: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the maximum of `layer` on each segment, but for its end cells. Units are cells."""
    maxima = np.zeros((len(starts), len(ends)), np.float32)
    for i in range(len(starts)):
        for j in range(len(ends)):
            dx, dy = ends[j, 0] - starts[i, 0], ends[j, 1] - starts[i, 1]
            step_count = int(2 * math.hypot(dx, dy))
            for step in range(2, step_count - 1):
                row = int(starts[i, 1] + dy * step / step_count)
                column = int(starts[i, 0] + dx * step / step_count)
                if 0 <= row < layer.shape[0] and 0 <= column < layer.shape[1]:
                    maxima[i, j] = max(maxima[i, j], layer[row, column])
    return maxima


@njit(cache=True, nogil=True)
def _assign_cell_rooms(
    inside_votes: np.ndarray, outside_votes: np.ndarray, count: int
) -> np.ndarray:
    cell_rooms = np.full(inside_votes.shape[:2], NO_ROOM, np.int8)
    for row in range(inside_votes.shape[0]):
        for column in range(inside_votes.shape[1]):
            best = 0.0
            for room in range(count):
                margin = inside_votes[row, column, room] - outside_votes[row, column, room]
                if margin > best:
                    best, cell_rooms[row, column] = margin, room
    return cell_rooms


@njit(cache=True, nogil=True)
def _sum_room_evidence(
    cell_rooms: np.ndarray, room_types: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    areas = np.zeros(MAX_ROOMS + 1, np.float32)
    evidence = np.zeros((MAX_ROOMS + 1, room_types.shape[2]), np.float32)
    for row in range(cell_rooms.shape[0]):
        for column in range(cell_rooms.shape[1]):
            room = cell_rooms[row, column]
            if room != NO_ROOM:
                areas[room] += COARSE_CELL_METRES**2
                for room_type in range(room_types.shape[2]):
                    evidence[room, room_type] += room_types[row, column, room_type]
    return areas, evidence


@njit(cache=True, nogil=True, fastmath=True)
def _cast_rays(
    room_types: np.ndarray,
    min_range: np.ndarray,
    door_evidence: np.ndarray,
    x: float,
    y: float,
    yaw: float,
    depth: np.ndarray,
    is_valid: np.ndarray,
    same_room: np.ndarray,
    rooms: np.ndarray,
    is_door: np.ndarray,
    camera_height: float,
) -> np.ndarray:
    """Update the three layers. Return cell labels: 1 in the camera's room, -1 outside, else 0."""
    labels = np.zeros(room_types.shape[:2], np.float32)
    for u in range(COLUMNS):
        if not is_valid[u::COLUMNS].any():
            continue
        length = math.hypot(1.0, CELL_RAYS[u, 1])
        angle = yaw + math.atan(CELL_RAYS[u, 1])
        dx, dy = math.cos(angle) / COARSE_CELL_METRES, math.sin(angle) / COARSE_CELL_METRES
        room_range, occluder_range = 0.0, MAX_RANGE_METRES
        for cell in range(u, len(depth), COLUMNS):
            if not is_valid[cell]:
                continue
            metres = depth[cell] * length
            height = camera_height + depth[cell] * CELL_RAYS[cell, 2]
            if MIN_OCCLUDER_HEIGHT_METRES < height < MAX_OCCLUDER_HEIGHT_METRES:
                occluder_range = min(occluder_range, metres)
            if metres > MAX_RANGE_METRES:
                continue
            if height < MAX_OBSERVED_HEIGHT_METRES:
                for offset in OBSERVED_OFFSETS_METRES:
                    distance = max(metres - offset, 0.0)
                    _update_min_range(
                        min_range,
                        int(y / COARSE_CELL_METRES + dy * distance),
                        int(x / COARSE_CELL_METRES + dx * distance),
                        metres,
                    )
            if is_door[cell]:
                door_evidence[
                    int(y / COARSE_CELL_METRES + dy * metres),
                    int(x / COARSE_CELL_METRES + dx * metres),
                ] += metres / DOOR_EVIDENCE_RANGE_METRES
                continue
            vote_range = max(metres - WALL_MARGIN_METRES, 0.0)
            row, column = (
                int(y / COARSE_CELL_METRES + dy * vote_range),
                int(x / COARSE_CELL_METRES + dx * vote_range),
            )
            confidence = 0.0
            for room_type in range(rooms.shape[1]):
                confidence += rooms[cell, room_type] ** 2
            for room_type in range(rooms.shape[1]):
                room_types[row, column, room_type] += (
                    rooms[cell, room_type] * confidence**2 / len(depth)
                )
            if same_room[cell] > MIN_INSIDE_PROBABILITY:
                room_range = max(room_range, vote_range)
            elif same_room[cell] < MAX_OUTSIDE_PROBABILITY:
                labels[row, column] = -1
        for n in range(int(max(room_range, occluder_range) / (COARSE_CELL_METRES / 2))):
            metres = n * COARSE_CELL_METRES / 2
            row, column = (
                int(y / COARSE_CELL_METRES + dy * metres),
                int(x / COARSE_CELL_METRES + dx * metres),
            )
            if metres < occluder_range:
                _update_min_range(min_range, row, column, metres)
            if metres < room_range and labels[row, column] == 0:
                labels[row, column] = 1
    return labels


@njit(inline="always")
def _update_min_range(min_range: np.ndarray, row: int, column: int, metres: float) -> None:
    min_range[row, column, 0] = min(min_range[row, column, 0], metres)
    if metres > MIN_OFF_LEVEL_RANGE_METRES:
        min_range[row, column, 1] = min(min_range[row, column, 1], metres)
