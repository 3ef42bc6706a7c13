"""Bounds heading drift with the Manhattan-world prior: most walls meet at right angles.

Walls that are not near the map's dominant axes are ignored, and a building without dominant axes
gets no correction.
"""

import cmath
import math

import numpy as np
from numba import njit

from eqa_perception.cell_grid import CELL_SIZE_PIXELS, COLUMNS
from eqa_perception.mapping.measurement import PIXEL_RAYS, FrameMeasurement

MIN_WALL_HEIGHT_METRES = 0.1
VERTICAL_TOLERANCE_PER_METRE = 0.02  # of inverse depth, between the samples of a column
MAX_WALL_DEPTH_METRES = 5.0
SAMPLED_ROWS = slice(0, None, 2)
SAMPLED_COLUMNS = slice(2, None, CELL_SIZE_PIXELS)
MIN_SAMPLES_PER_COLUMN = 4
SEGMENT_COLUMN_COUNT = 6
SEGMENT_STRIDE_COLUMNS = 3
MIN_INVERSE_DEPTH_STD = 0.002  # per metre, of one column
MAX_SEGMENT_RESIDUAL = 0.006  # inverse metres; more is a corner or an edge
MIN_SEGMENT_STD_RADIANS = math.radians(1)
MAX_DEVIATION_RADIANS = math.radians(15)
MIN_COHERENCE = 0.6  # length of the mean of exp(4i * wall direction)
MIN_REFERENCE_WEIGHT = 3 / MIN_SEGMENT_STD_RADIANS**2
MAX_REFERENCE_WEIGHT = 10 * MIN_REFERENCE_WEIGHT  # the axes are then fixed, and cannot drift
DRIFT_STD_RADIANS = math.radians(0.5)  # per keyframe
FRAME_STD_RADIANS = math.radians(1)  # common to a frame's walls, from latency between sensors
COLUMN_SLOPES = PIXEL_RAYS[0, SAMPLED_COLUMNS, 1].copy()


class WallHeadingFilter:
    """A scalar Kalman filter of the heading's error against the axes of the walls seen so far."""

    def __init__(self) -> None:
        self._axis_sum, self._weight_sum, self._variance = 0j, 0.0, 0.0

    def compute_correction(self, yaw: float, measurement: FrameMeasurement) -> float:
        """Return the radians to add to the map-frame `yaw` of a keyframe."""
        if measurement.measured_depth is None:
            return 0.0
        depth = measurement.measured_depth[SAMPLED_ROWS, SAMPLED_COLUMNS]
        heights = depth * PIXEL_RAYS[SAMPLED_ROWS, :1, 2] + measurement.camera_height
        is_usable = (depth > 0) & (heights > MIN_WALL_HEIGHT_METRES)
        normals, weights = _fit_wall_segments(depth.ravel(), is_usable.ravel())
        axes, correction = np.exp(4j * (normals + yaw)), 0.0
        self._variance += DRIFT_STD_RADIANS**2
        if abs(self._axis_sum) > max(MIN_COHERENCE * self._weight_sum, MIN_REFERENCE_WEIGHT):
            deviations = np.angle(axes / self._axis_sum) / 4
            inlier_weights = weights * (np.abs(deviations) < MAX_DEVIATION_RADIANS)
            if (total := inlier_weights.sum()) > weights.sum() / 2:
                gain = self._variance / (self._variance + 1 / total + FRAME_STD_RADIANS**2)
                correction = float(-gain * (deviations @ inlier_weights) / total)
                self._variance *= 1 - gain
        if abs(self._axis_sum) < max(MAX_REFERENCE_WEIGHT, MIN_COHERENCE * self._weight_sum):
            self._axis_sum += complex(axes @ weights) * cmath.exp(4j * correction)
            self._weight_sum += weights.sum()
        return correction


@njit(cache=True, nogil=True)
def _fit_wall_segments(depth: np.ndarray, is_usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the body-frame normal directions of straight wall segments, and inverse variances."""
    sums, counts = np.zeros(COLUMNS), np.zeros(COLUMNS)
    for column in range(COLUMNS):
        # The highest vertical surface is a wall, or furniture that stands along one.
        total, count = 0.0, 0
        for cell in range(column, len(depth), COLUMNS):
            if not (is_usable[cell] and depth[cell] < MAX_WALL_DEPTH_METRES):
                continue
            if count and abs(1 / depth[cell] - total / count) > VERTICAL_TOLERANCE_PER_METRE:
                if count >= MIN_SAMPLES_PER_COLUMN:
                    break
                total, count = 0.0, 0
            total, count = total + 1 / depth[cell], count + 1
        sums[column], counts[column] = total, count
    normals, weights, size = np.zeros(COLUMNS), np.zeros(COLUMNS), SEGMENT_COLUMN_COUNT
    for first in range(0, COLUMNS - size + 1, SEGMENT_STRIDE_COLUMNS):
        if counts[first : first + size].min() < MIN_SAMPLES_PER_COLUMN:
            continue
        # A vertical plane has the inverse depth intercept + gradient * column slope.
        inverse = sums[first : first + size] / counts[first : first + size]
        slopes = COLUMN_SLOPES[first : first + size]
        offsets = slopes - slopes.mean()
        spread = (offsets**2).sum()
        gradient = (offsets * inverse).sum() / spread
        residual = (inverse - gradient * offsets).std()
        if residual < MAX_SEGMENT_RESIDUAL:
            intercept = inverse.mean() - gradient * slopes.mean()
            variance = max(residual, MIN_INVERSE_DEPTH_STD) ** 2 / spread
            normals[first] = math.atan2(gradient, intercept)
            weights[first] = 1 / (
                variance / (gradient**2 + intercept**2) + MIN_SEGMENT_STD_RADIANS**2
            )
    return normals[weights > 0], weights[weights > 0]
