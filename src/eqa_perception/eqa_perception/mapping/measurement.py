"""Combine a frame's prediction with its measured depth, on the grid that the map integrates."""

from typing import NamedTuple

import cv2
import numpy as np
from numba import njit

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.kernels import jit_kernel
from eqa_core.labels import CLASS_INDEX, DRIVABLE_CLASS_INDICES, ROOMS, STRUCTURE_CLASSES
from eqa_core.results import View
from eqa_perception.cell_grid import CELL_SIZE_PIXELS, COLUMNS, ROWS, resize_frame
from eqa_perception.frame_prediction import BACKGROUND, FramePrediction, sanitize_depth

CELL_RAYS = Camera(COLUMNS, ROWS).compute_rays().reshape(-1, 3)
PIXEL_RAYS = Camera().compute_rays()
CELL_COUNT = ROWS * COLUMNS
ALL_CELLS = np.ones(CELL_COUNT, bool)

MAX_ABS_LOG_DEPTH = 3.0  # bounds predicted depth to between 5 cm and 20 m
MEASURED_DEPTH_ERROR = 0.01  # relative
MIN_DEPTH_ERROR = 1e-4  # relative; keeps a weight finite
MIN_FLOOR_PROBABILITY = 0.8  # at which depth comes from the floor plane
MIN_WALL_PROBABILITY = 0.6
MIN_DOWNWARD_SLOPE = 0.05  # of a ray that is intersected with the floor plane
WALL_DEPTH_TOLERANCE = 0.2  # relative; cells of a column that agree this well are one wall
OFF_CENTRE_PENALTY = 0.04  # relative depth per pixel from a cell's centre

# For fields that a back end does not predict.
DEFAULT_DEPTH_ERROR = 0.135  # relative
SAME_ROOM_RANGE_METRES = 4.0
EXTENT_PERCENTILES = 10, 90
EXTENT_SCALE = 1.25  # restores the extent that the percentiles cut off
EXTENT_MARGIN_METRES = 0.2


class FrameMeasurement(NamedTuple):
    """The fields of a FramePrediction, one row per cell, row-major. Only `colors` may be absent."""

    classes: np.ndarray
    colors: np.ndarray | None
    rooms: np.ndarray
    depth: np.ndarray  # metres along the optical axis
    depth_error: np.ndarray
    same_room: np.ndarray
    offsets: np.ndarray
    log_sizes: np.ndarray
    camera_height: float  # metres
    measured_depth: np.ndarray | None  # (HEIGHT, WIDTH) metres; 0 where invalid
    rgb: np.ndarray  # (H, W, 3) uint8, of any size
    is_valid: np.ndarray = ALL_CELLS  # false where colour is invented, or shows the robot
    depth_noise: float = 0.0  # as in View

    @property
    def objectness(self) -> np.ndarray:
        """(cells,) probability of showing an object, as opposed to the building."""
        return 1 - self.classes[:, : len(STRUCTURE_CLASSES)].sum(axis=1)

    def compute_points(self) -> np.ndarray:
        """Return the (cells, 3) surface points in the body frame, in metres."""
        return CELL_RAYS * self.depth[:, None] + np.asarray([0, 0, self.camera_height], np.float32)


def measure_frame(prediction: FramePrediction, view: View) -> FrameMeasurement:
    """Return the map's input for `view`, deriving whatever `prediction` lacks."""
    prediction = prediction.mask_invalid_cells(view).standardize()
    measured = sanitize_depth(view.depth)
    classes = _flatten(prediction.classes)
    depth_error = _flatten_or_fill(prediction.depth_error, np.array(DEFAULT_DEPTH_ERROR)).copy()
    if prediction.log_depth is not None:
        depth = np.exp(_flatten(prediction.log_depth).clip(-MAX_ABS_LOG_DEPTH, MAX_ABS_LOG_DEPTH))
    elif measured is not None:
        depth = _compute_median_depth(measured)
        classes = classes.copy()
        classes[depth == 0] = np.arange(classes.shape[1]) == CLASS_INDEX[BACKGROUND]
        depth[depth == 0] = np.exp(MAX_ABS_LOG_DEPTH)  # out of the map's range
    else:
        raise EqaError(
            "The perception model predicts no log_depth, and the frame has no depth image. "
            "The map needs one of them."
        )
    is_valid = ALL_CELLS
    if view.validity_mask is not None:
        is_valid = view.get_validity_mask(COLUMNS, ROWS).ravel()
    # Intersecting a ray with the floor plane is more accurate than predicting its depth.
    on_floor = classes[:, DRIVABLE_CLASS_INDICES].sum(axis=1) > MIN_FLOOR_PROBABILITY
    on_floor &= CELL_RAYS[:, 2] < -MIN_DOWNWARD_SLOPE
    depth[on_floor] = view.camera_height / -CELL_RAYS[on_floor, 2]
    _smooth_wall_depth(depth, depth_error, classes[:, CLASS_INDEX["wall"]] > MIN_WALL_PROBABILITY)
    if measured is not None:
        _apply_measured_depth(depth, depth_error, measured)
        if view.depth_noise:
            np.maximum(depth_error, np.float32(view.depth_noise) * depth, out=depth_error)

    measurement = FrameMeasurement(
        classes,
        None if prediction.colors is None else _flatten(prediction.colors),
        _flatten_or_fill(prediction.rooms, np.full(len(ROOMS), 1 / len(ROOMS))),
        depth,
        depth_error,
        np.where(depth < SAME_ROOM_RANGE_METRES, np.float32(1), np.float32(0.5))
        if prediction.same_room is None
        else _flatten(prediction.same_room),
        _flatten_or_fill(prediction.offsets, np.zeros(3)),
        _flatten_or_fill(prediction.log_sizes, np.zeros(3)),
        view.camera_height,
        measured,
        resize_frame(view.rgb),  # a lost robot keeps many measurements
        is_valid,
        view.depth_noise,
    )
    if prediction.offsets is None or prediction.log_sizes is None:
        return _estimate_extents(measurement, prediction.instances)
    return measurement


def _flatten(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values).reshape(CELL_COUNT, *values.shape[2:])


def _flatten_or_fill(values: np.ndarray | None, default: np.ndarray) -> np.ndarray:
    if values is None:
        return np.full((CELL_COUNT, *default.shape), default, np.float32)
    return _flatten(values)


def _compute_median_depth(measured: np.ndarray) -> np.ndarray:
    """Return each cell's median valid depth, or 0 if it has none."""
    blocks = measured.reshape(ROWS, CELL_SIZE_PIXELS, COLUMNS, -1).swapaxes(1, 2)
    descending = -np.sort(-blocks.reshape(CELL_COUNT, -1))
    return descending[np.arange(CELL_COUNT), np.count_nonzero(descending, axis=1) // 2]


def _estimate_extents(
    measurement: FrameMeasurement, instances: np.ndarray | None
) -> FrameMeasurement:
    """Fit a box to each instance; without `instances`, to each connected region of one class."""
    labels, points = measurement.classes.argmax(axis=1), measurement.compute_points()
    offsets, log_sizes = np.zeros((2, CELL_COUNT, 3), np.float32)
    for label in np.unique(labels[labels >= len(STRUCTURE_CLASSES)]):
        has_label = labels == label
        regions = instances
        if regions is None:
            regions = cv2.connectedComponents(has_label.reshape(ROWS, -1).view(np.uint8))[1]
        for region in np.unique(regions.ravel()[has_label]):
            cells = has_label & (regions.ravel() == region)
            low, high = np.percentile(points[cells], EXTENT_PERCENTILES, axis=0)
            offsets[cells] = (low + high) / 2 - points[cells]
            length, height = np.hypot(*(high - low)[:2]), (high - low)[2]
            extents = np.array([length, length / 2, height])
            log_sizes[cells] = np.log(EXTENT_SCALE * extents + EXTENT_MARGIN_METRES)
    return measurement._replace(offsets=offsets, log_sizes=log_sizes)


def _smooth_wall_depth(depth: np.ndarray, depth_error: np.ndarray, is_wall: np.ndarray) -> None:
    """Average a wall's depth over each column, weighting low errors: a wall is vertical."""
    weights = is_wall / np.square(np.square(depth_error.clip(min=MIN_DEPTH_ERROR)))
    _average_columns(*(array.reshape(ROWS, COLUMNS) for array in (depth, depth.copy(), weights)))


@jit_kernel
def _average_columns(depth: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> None:
    for row in range(ROWS):
        for column in range(COLUMNS):
            if not weights[row, column]:
                continue
            own, total, weight_sum = predicted[row, column], 0.0, 0.0
            for other in range(ROWS):
                is_same_wall = abs(predicted[other, column] - own) < WALL_DEPTH_TOLERANCE * own
                weight = weights[other, column] * is_same_wall
                total, weight_sum = total + weight * predicted[other, column], weight_sum + weight
            depth[row, column] = total / weight_sum


@njit(cache=True, nogil=True)
def _apply_measured_depth(depth: np.ndarray, depth_error: np.ndarray, measured: np.ndarray) -> None:
    """Take each cell's reading nearest to the predicted depth: at an edge, that fits its label."""
    size, centre = CELL_SIZE_PIXELS, (CELL_SIZE_PIXELS - 1) / 2
    for cell in range(len(depth)):
        predicted, min_cost = depth[cell], np.inf
        top, left = cell // COLUMNS * size, cell % COLUMNS * size
        for pixel in range(size * size):
            row, column = pixel // size, pixel % size
            metres = measured[top + row, left + column]
            off_centre = abs(row - centre) + abs(column - centre)
            cost = abs(metres - predicted) + OFF_CENTRE_PENALTY * predicted * off_centre
            if metres > 0 and cost < min_cost:
                min_cost, depth[cell], depth_error[cell] = cost, metres, MEASURED_DEPTH_ERROR
