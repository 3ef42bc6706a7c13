"""The object map: data association and fusion of per-frame detections.

Each cell of a frame votes for its object's centre. `association_cost` clusters cells into
detections, and detections into objects. Cells, detections and objects are all rows of weighted
sums, so two are merged by addition.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from eqa_core.camera import Camera
from eqa_core.kernels import jit_inline, jit_kernel
from eqa_core.labels import CLASSES, COLORS, ROOMS
from eqa_core.motion import Pose
from eqa_perception.mapping.measurement import CELL_RAYS, COLUMNS, ROWS, FrameMeasurement
from eqa_perception.mapping.pixel_colors import PixelColorNamer
from eqa_perception.mapping.room_map import MAX_ROOMS, NO_ROOM

# Column offsets in a row. CENTRE and RANGE_ERROR are sums weighted by PRECISION, and later columns
# are sums weighted by WEIGHT. FRAME_COUNT and MISSED_WEIGHT are unweighted.
WEIGHT, PRECISION, FRAME_COUNT, MISSED_WEIGHT, CENTRE = range(5)
RANGE_ERROR = CENTRE + 3  # metres, along the line of sight
LOG_SIZE = RANGE_ERROR + 1  # logs of length, width and height in metres
MOMENTS = LOG_SIZE + 3  # second moments xx, xy, yy of the surface about the centre
VIEW_DIRECTION = MOMENTS + 3  # unit vectors towards the camera
TRUNCATION = VIEW_DIRECTION + 2  # fraction of the outline at the image border
SAME_ROOM = TRUNCATION + 1
PIXEL_COLOR = SAME_ROOM + 1  # votes of the pixels; COLOR is the back end's prediction
CLASS = PIXEL_COLOR + len(COLORS)
COLOR = CLASS + len(CLASSES)
ROOM_TYPE = COLOR + len(COLORS)
ROOM_VOTES = ROOM_TYPE + len(ROOMS)  # votes for and against being in each room
ROW_LENGTH = ROOM_VOTES + MAX_ROOMS

BEST_VIEW_COUNT = 3
# Columns of a best view. The seed is the object's most confident cell in that keyframe.
VIEW_SCORE, VIEW_KEYFRAME, VIEW_SEED_CELL, VIEW_RANGE = range(4)
VIEW_BOX = 4  # left, top, right and bottom, as fractions of the keyframe
VIEW_LENGTH = VIEW_BOX + 4
# Columns of an object's history; see `change_detection`. A merge takes the maximum of each.
LAST_KEYFRAME, IS_REMEMBERED, IS_DOUBTED, CHANGE_EVIDENCE = range(4)

NO_ROW = np.int64(-1)  # not a literal, for which Numba would compile a kernel again
MIN_OBJECTNESS = 0.4
MAX_OBJECTS = 2000  # above this, only the three quarters with most weight are kept
# Association.
MAX_ASSOCIATION_DISTANCE_METRES = 3
BASE_GATE_METRES = 0.12
GATE_LENGTH_FRACTION = 0.3
CLASS_SIMILARITY_WEIGHT = 0.55
COLOR_SIMILARITY_WEIGHT = 0.45
RANGE_ERROR_GATE_FACTOR = 1.5
PIXEL_COLOR_PSEUDOCOUNT = 0.04  # per name, where pixels stand in for predicted colours
# The weight of a detection.
SATURATION_CELL_COUNT = 30
CELL_COUNT_EXPONENT = 0.9
HALF_WEIGHT_RANGE_METRES = 4
TRUNCATION_PENALTY = 0.6
HALF_PRECISION_ERROR_METRES = 0.1
# Missed detections.
MIN_EXPECTED_DEPTH_METRES = 0.3
OCCLUSION_MARGIN_METRES = 0.1
INVALID_CELL_DEPTH = -100.0  # occludes every object, so that none is missed there
BOUNDING_BOX_FILL_FRACTION = 0.5
FOCAL_LENGTH_CELLS = Camera(COLUMNS, ROWS).focal_length


class FrameDetections(NamedTuple):
    """The detections of one keyframe, in the map frame."""

    rows: np.ndarray  # (N, ROW_LENGTH), with WEIGHT in cells
    seeds: np.ndarray  # (N,) the most confident cell of each
    boxes: np.ndarray  # (N, 4) as VIEW_BOX
    depth: np.ndarray  # per cell; INVALID_CELL_DEPTH where the cell is invalid
    camera_pose: tuple[float, float, float, float]  # x, y, height and yaw


class ObjectMap:
    def __init__(self) -> None:
        self.count = 0
        self._color_namer = PixelColorNamer()
        self._rows = np.zeros((ROWS * COLUMNS, ROW_LENGTH), np.float32)
        self._best_views = np.zeros((len(self._rows), BEST_VIEW_COUNT, VIEW_LENGTH), np.float32)
        self._history = np.zeros((len(self._rows), 4), np.float32)

    @property
    def rows(self) -> np.ndarray:
        """(count, ROW_LENGTH) weighted sums."""
        return self._rows[: self.count]

    @property
    def best_views(self) -> np.ndarray:
        """(count, BEST_VIEW_COUNT, VIEW_LENGTH), best first. Unused entries have a score of 0."""
        return self._best_views[: self.count]

    @property
    def history(self) -> np.ndarray:
        """(count, 4), writable."""
        return self._history[: self.count]

    @property
    def centres(self) -> np.ndarray:
        """(count, 3) metres, in the map frame."""
        return self.rows[:, CENTRE:RANGE_ERROR] / self.rows[:, PRECISION, None]

    @property
    def lengths(self) -> np.ndarray:
        """(count,) metres."""
        return np.exp(self.rows[:, LOG_SIZE] / self.rows[:, WEIGHT])

    def detect_objects(self, pose: Pose, measurement: FrameMeasurement) -> FrameDetections:
        """Return the detections of a frame that was taken at the map-frame `pose`."""
        points = measurement.compute_points()
        objectness = measurement.objectness
        cells = np.flatnonzero(objectness > MIN_OBJECTNESS)
        confidence = measurement.classes[cells].max(axis=1, initial=0) * objectness[cells]
        pixel_colors = self._color_namer.name_cells(measurement, cells)
        if measurement.colors is None:
            smoothed = pixel_colors + np.float32(PIXEL_COLOR_PSEUDOCOUNT)
            measurement = measurement._replace(colors=smoothed / smoothed.sum(axis=1)[:, None])
        rows, seeds, boxes = _cluster_cells(
            cells[np.argsort(-confidence, kind="stable")],
            objectness,
            pose.transform_points(points),
            pose.transform_points(points + measurement.offsets),
            measurement[:8],
            pixel_colors,
            pose.x,
            pose.y,
        )
        depth = np.where(measurement.is_valid, measurement.depth, np.float32(INVALID_CELL_DEPTH))
        camera_pose = pose.x, pose.y, float(measurement.camera_height), float(pose.yaw)
        return FrameDetections(rows, seeds, boxes, depth, camera_pose)

    def integrate_detections(self, detections: FrameDetections, keyframe: int, room: int) -> None:
        """Fuse the `detections` of `keyframe`, which was taken inside `room`."""
        self._reserve_rows(len(detections.rows))
        self.count = _associate_detections(
            self._rows, self._best_views, self._history, self.count, *detections, keyframe, room
        )

    def retain_objects(self, indices: np.ndarray) -> None:
        """Keep only the objects at `indices`, in that order."""
        for table in (self._rows, self._best_views, self._history):
            table[: len(indices)] = table[indices]
        self.count = len(indices)

    def restore_tables(self, rows: np.ndarray, best_views: np.ndarray, history: np.ndarray) -> None:
        """Fill an empty map with copies of the tables of another."""
        self.count = len(rows)
        self._rows = np.concatenate([rows, self._rows], dtype=np.float32)
        self._best_views = np.concatenate([best_views, self._best_views], dtype=np.float32)
        self._history = np.concatenate([history, self._history], dtype=np.float32)

    def merge_rooms(self, target: int, source: int) -> None:
        """Move the votes for the room `source` to the room `target`."""
        self.rows[:, ROOM_VOTES + target] += self.rows[:, ROOM_VOTES + source]
        self.rows[:, ROOM_VOTES + source] = 0

    def _reserve_rows(self, extra_count: int) -> None:
        if self.count > MAX_OBJECTS:
            self.retain_objects(np.sort(np.argsort(-self.rows[:, WEIGHT])[: MAX_OBJECTS * 3 // 4]))
        if self.count + extra_count > len(self._rows):
            self._rows, self._best_views, self._history = (
                np.concatenate([part, np.zeros_like(part)])
                for part in (self._rows, self._best_views, self._history)
            )


# Numba takes seconds to compile assignments and arithmetic on whole rows, so these loops do them.
@jit_inline
def _copy_values(target: np.ndarray, source: np.ndarray) -> None:
    for k in range(source.size):
        target.flat[k] = source.flat[k]


@jit_inline
def _add_values(target: np.ndarray, source: np.ndarray) -> None:
    for k in range(len(source)):
        target[k] += source[k]


@jit_inline
def _scale_values(values: np.ndarray, factor: float) -> None:
    for k in range(len(values)):
        values[k] *= factor


@njit(inline="always")
def _compute_similarity(
    a: np.ndarray, i: int, b: np.ndarray, j: int, first: int, end: int
) -> float:
    """Return the Bhattacharyya coefficient of two rows over the columns `first` to `end`."""
    total = np.float32(0)
    for k in range(np.uint64(first), np.uint64(end)):
        total += np.sqrt(a[i, k] * b[j, k])
    return float(total) / math.sqrt(a[i, WEIGHT] * b[j, WEIGHT])


@jit_kernel
def association_cost(a: np.ndarray, i: int, b: np.ndarray, j: int) -> float:
    """Return the distance of `a[i]` from `b[j]` over their gate. Below 1, they are one object."""
    scale_a, scale_b = 1 / a[i, PRECISION], 1 / b[j, PRECISION]
    dx = a[i, CENTRE] * scale_a - b[j, CENTRE] * scale_b
    dy = a[i, CENTRE + 1] * scale_a - b[j, CENTRE + 1] * scale_b
    if dx * dx + dy * dy > MAX_ASSOCIATION_DISTANCE_METRES**2:
        return np.inf
    dz = a[i, CENTRE + 2] * scale_a - b[j, CENTRE + 2] * scale_b
    lengths = math.exp(a[i, LOG_SIZE] / a[i, WEIGHT]), math.exp(b[j, LOG_SIZE] / b[j, WEIGHT])
    class_overlap, color_overlap = (
        _compute_similarity(a, i, b, j, CLASS, COLOR),
        _compute_similarity(a, i, b, j, COLOR, ROOM_TYPE),
    )
    length = min(lengths) + class_overlap * (max(lengths) - min(lengths))
    similarity = CLASS_SIMILARITY_WEIGHT * class_overlap + COLOR_SIMILARITY_WEIGHT * color_overlap
    gate = BASE_GATE_METRES + GATE_LENGTH_FRACTION * length
    gate *= 0.2 + 1.2 * similarity**1.5
    # The gate is stretched along the line of sight of the row with the larger range error.
    errors = a[i, RANGE_ERROR] * scale_a, b[j, RANGE_ERROR] * scale_b
    noisier, n = (a, i) if errors[0] > errors[1] else (b, j)
    ux, uy = (
        noisier[n, VIEW_DIRECTION] / noisier[n, WEIGHT],
        noisier[n, VIEW_DIRECTION + 1] / noisier[n, WEIGHT],
    )
    range_gate = (
        RANGE_ERROR_GATE_FACTOR * math.hypot(errors[0], errors[1]) * class_overlap * color_overlap
    )
    squared_range_offset = (dx * ux + dy * uy) ** 2
    squared_distance = (
        dx * dx + dy * dy + dz * dz - squared_range_offset * (1 - (gate / (gate + range_gate)) ** 2)
    )
    return math.sqrt(max(squared_distance, 0.0)) / (gate + 0.25 * range_gate)


@jit_kernel
def find_matching_row(rows: np.ndarray, count: int, other: np.ndarray, j: int, skip: int) -> int:
    """Return the index of the row other than `skip` that best matches `other[j]`, or -1."""
    best, best_cost = -1, 1.0
    for i in range(count):
        cost = association_cost(rows, i, other, j) if i != skip else np.inf
        if cost < best_cost:
            best, best_cost = i, cost
    return best


@jit_inline
def _extend_box(box: np.ndarray, other: np.ndarray) -> None:
    for k in range(2):
        box[k], box[k + 2] = min(box[k], other[k]), max(box[k + 2], other[k + 2])


@njit(cache=True, nogil=True, fastmath=True)
def _cluster_cells(
    cells: np.ndarray,
    objectness: np.ndarray,
    points: np.ndarray,
    centres: np.ndarray,
    measurement: tuple[np.ndarray, ...],
    pixel_colors: np.ndarray,
    x: float,
    y: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows, seeds and boxes of FrameDetections."""
    classes, colors, room_types, depth, depth_error, same_room, _, log_sizes = measurement
    rows, seeds = np.empty((len(cells), ROW_LENGTH), np.float32), np.empty(len(cells), np.int64)
    cell_row, count = np.zeros((1, ROW_LENGTH), np.float32), np.int64(0)
    boxes, cell_box = np.empty((len(cells), 4), np.float32), np.empty(4, np.float32)
    for cell in cells:
        dx, dy = points[cell, 0] - centres[cell, 0], points[cell, 1] - centres[cell, 1]
        distance = math.hypot(x - centres[cell, 0], y - centres[cell, 1]) + 1e-6
        row, column = divmod(cell, COLUMNS)
        cell_row[0, WEIGHT] = cell_row[0, PRECISION] = 1
        cell_row[0, RANGE_ERROR] = depth[cell] * depth_error[cell]
        for k in range(3):
            cell_row[0, CENTRE + k], cell_row[0, LOG_SIZE + k] = (
                centres[cell, k],
                log_sizes[cell, k],
            )
        cell_row[0, MOMENTS], cell_row[0, MOMENTS + 1], cell_row[0, MOMENTS + 2] = (
            dx * dx,
            dx * dy,
            dy * dy,
        )
        cell_row[0, VIEW_DIRECTION] = (x - centres[cell, 0]) / distance
        cell_row[0, VIEW_DIRECTION + 1] = (y - centres[cell, 1]) / distance
        cell_row[0, TRUNCATION] = row in (0, ROWS - 1) or column in (0, COLUMNS - 1)
        cell_row[0, SAME_ROOM] = same_room[cell]
        for first, probabilities in (
            (PIXEL_COLOR, pixel_colors),
            (CLASS, classes),
            (COLOR, colors),
            (ROOM_TYPE, room_types),
        ):
            for k in range(probabilities.shape[1]):
                cell_row[0, first + k] = probabilities[cell, k]
        target = find_matching_row(rows, count, cell_row, np.int64(0), NO_ROW)
        cell_box[0], cell_box[1] = column / COLUMNS, row / ROWS
        cell_box[2], cell_box[3] = (column + 1) / COLUMNS, (row + 1) / ROWS
        if target < 0:
            target, rows[count], seeds[count] = count, 0, cell
            _copy_values(boxes[count], cell_box)
            count += 1
        _extend_box(boxes[target], cell_box)
        for k in range(ROOM_VOTES):
            rows[target, k] += cell_row[0, k] * objectness[cell]
    for j in range(count - 1, 0, -1):
        target = find_matching_row(rows, j, rows, j, NO_ROW)
        if target >= 0:
            _add_values(rows[target], rows[j])
            _extend_box(boxes[target], boxes[j])
            count -= 1
            seeds[j] = seeds[count]
            _copy_values(rows[j], rows[count])
            _copy_values(boxes[j], boxes[count])
    return rows[:count], seeds[:count], boxes[:count]


@njit(cache=True, nogil=True, fastmath=True)
def _associate_detections(
    rows: np.ndarray,
    views: np.ndarray,
    history: np.ndarray,
    count: int,
    detections: np.ndarray,
    seeds: np.ndarray,
    boxes: np.ndarray,
    depth: np.ndarray,
    camera_pose: tuple[float, float, float, float],
    keyframe: int,
    room: int,
) -> int:
    """Merge `detections` into `rows`, and return the new row count."""
    updated = np.zeros(count + len(detections), np.bool_)
    view = np.empty(VIEW_LENGTH, np.float32)
    for j in range(len(detections)):
        cells = detections[j, WEIGHT]
        metres = depth[seeds[j]] * math.hypot(1.0, CELL_RAYS[seeds[j], 1])
        truncation = min(detections[j, TRUNCATION] / math.sqrt(cells), 1.0)
        weight = _compute_detection_weight(cells, metres) * (1 - TRUNCATION_PENALTY * truncation)
        error = detections[j, RANGE_ERROR] / cells
        _scale_values(detections[j], weight / cells)
        precision = 1 / (1 + (error / HALF_PRECISION_ERROR_METRES) ** 2)
        detections[j, PRECISION] *= precision
        _scale_values(detections[j, CENTRE:LOG_SIZE], precision)
        detections[j, TRUNCATION] = truncation * weight
        if room != NO_ROOM:
            detections[j, ROOM_VOTES + room] = 2 * detections[j, SAME_ROOM] - weight
        target = find_matching_row(rows, count, detections, j, NO_ROW)
        if target < 0:
            target, rows[count], views[count], history[count] = count, 0, 0, 0
            count += 1
        _add_values(rows[target], detections[j])
        rows[target, FRAME_COUNT] += not updated[target]
        updated[target], history[target, LAST_KEYFRAME] = True, keyframe
        view[VIEW_SCORE], view[VIEW_KEYFRAME] = 0, keyframe
        for k in range(CLASS, COLOR):
            view[VIEW_SCORE] = max(view[VIEW_SCORE], detections[j, k])
        view[VIEW_SEED_CELL], view[VIEW_RANGE] = seeds[j], metres
        for k in range(4):
            view[VIEW_BOX + k] = boxes[j, k]
        _insert_best_view(views[target], view)
    for i in range(count - 1, -1, -1):
        if not updated[i]:
            rows[i, MISSED_WEIGHT] += compute_expected_weight(rows[i], depth, camera_pose)
            continue
        target = find_matching_row(rows, count, rows, i, i)
        if target >= 0:
            _add_values(rows[target], rows[i])
            for best in views[i]:
                _insert_best_view(views[target], best)
            for k in range(history.shape[1]):
                history[target, k] = max(history[target, k], history[i, k])
            count -= 1
            updated[i] = updated[count]
            _copy_values(rows[i], rows[count])
            _copy_values(views[i], views[count])
            _copy_values(history[i], history[count])
    return count


@njit(inline="always")
def _compute_detection_weight(cells: float, metres: float) -> float:
    size_weight = min(cells, SATURATION_CELL_COUNT) ** CELL_COUNT_EXPONENT
    return size_weight / (1 + (metres / HALF_WEIGHT_RANGE_METRES) ** 2)


@jit_inline
def _insert_best_view(best: np.ndarray, view: np.ndarray) -> None:
    """Insert `view` into the sorted `best`, keeping at most one entry per keyframe."""
    slot = len(best) - 1
    for n in range(len(best)):
        if best[n, VIEW_SCORE] > 0 and best[n, VIEW_KEYFRAME] == view[VIEW_KEYFRAME]:
            slot = n
    if view[VIEW_SCORE] > best[slot, VIEW_SCORE]:
        while slot and view[VIEW_SCORE] > best[slot - 1, VIEW_SCORE]:
            _copy_values(best[slot], best[slot - 1])
            slot -= 1
        _copy_values(best[slot], view)


@njit(cache=True, nogil=True, fastmath=True)
def compute_expected_weight(
    row: np.ndarray, depth: np.ndarray, camera_pose: tuple[float, float, float, float]
) -> float:
    """Return the weight that a detection of `row` would have in this frame; 0 if out of view."""
    x, y, camera_height, yaw = camera_pose
    dx, dy = row[CENTRE] / row[PRECISION] - x, row[CENTRE + 1] / row[PRECISION] - y
    forward, left = dx * math.cos(yaw) + dy * math.sin(yaw), dy * math.cos(yaw) - dx * math.sin(yaw)
    if forward < MIN_EXPECTED_DEPTH_METRES:
        return 0.0
    u = COLUMNS / 2 - FOCAL_LENGTH_CELLS * left / forward
    v = ROWS / 2 - FOCAL_LENGTH_CELLS * (row[CENTRE + 2] / row[PRECISION] - camera_height) / forward
    length, height = (
        math.exp(row[LOG_SIZE] / row[WEIGHT]),
        math.exp(row[LOG_SIZE + 2] / row[WEIGHT]),
    )
    if not (1 <= u < COLUMNS - 1 and 1 <= v < ROWS - 1):
        return 0.0
    if depth[int(v) * COLUMNS + int(u)] < forward - length / 2 - OCCLUSION_MARGIN_METRES:
        return 0.0
    cells = BOUNDING_BOX_FILL_FRACTION * length * height * (FOCAL_LENGTH_CELLS / forward) ** 2
    return _compute_detection_weight(cells, forward)
