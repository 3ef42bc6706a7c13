"""Classify a frame's depth samples as floor, obstacle or drop, for the occupancy map."""

from typing import NamedTuple

import cv2
import numpy as np
from numba import njit

from eqa_core.labels import CLASS_INDEX, DRIVABLE_CLASS_INDICES
from eqa_perception.cell_grid import CELL_SIZE_PIXELS, COLUMNS, ROWS
from eqa_perception.mapping.depth_holes import find_stereo_shadows
from eqa_perception.mapping.measurement import (
    MEASURED_DEPTH_ERROR,
    PIXEL_RAYS,
    FrameMeasurement,
)

FLOOR_TOLERANCE_METRES = 0.045  # height that still counts as floor
FLOOR_TOLERANCE_SLOPE = 0.008  # added to it per metre of depth
FLOOR_TOLERANCE_SIGMAS = 1.5  # of the height's noise, added too
HEADROOM_METRES = 0.05  # above the body; higher surfaces are ignored
MAX_RAMP_SLOPE = 0.11  # a 1:12 ramp, and the error of the floor plane
MAX_DESCENT_SLOPE = 0.2  # the far side of a crest, seen while climbing its near side
MIN_RAMP_HEIGHT_METRES = 0.035  # lower ground, such as a rug, is taken to be at height 0
MAX_GROUND_GAP_METRES = 0.3  # of a gap between samples, over which the ground may rise
FLAT_CELL_COUNT = 3  # the extent of a raised surface that is floor, whatever its predicted class
MAX_LOCAL_SLOPE = 0.3  # of floor between two noisy samples
DROP_TOLERANCE_FACTOR = 1.5  # samples this many floor tolerances below the ground show a drop
MAX_DROP_RANGE_METRES = 5.0
MAX_HOLE_MEASURED_FRACTION = 0.2  # a cell with more measured pixels is not filled by prediction
MAX_HOLE_DEPTH_ERROR = 0.2  # relative; a less certain prediction does not fill a hole
MIN_HOLE_OBSTACLE_HEIGHT_METRES = 0.08
HOLE_BORDER_KERNEL = np.ones((5, 5), np.uint8)  # two cells on each side
NOISY_SUPPORT_SAMPLE_COUNT = 4.0  # for a hit of full weight, from a sensor that has outliers
ROW_RAY_SLOPES = PIXEL_RAYS[:, 0, 2].copy()
# UNMEASURED samples are outside the cameras' fields of view, on the robot, or in a small hole.
IGNORED, FLOOR, OBSTACLE, UNMEASURED = range(4)
SampleArrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class SurfaceSamples(NamedTuple):
    """Arrays of shape (rows, Camera.width). A drop is an obstacle of height 0 at floor level."""

    depth: np.ndarray  # metres along the optical axis
    heights: np.ndarray  # metres above the floor
    depth_error: np.ndarray  # relative
    surface_types: np.ndarray  # IGNORED, FLOOR, OBSTACLE or UNMEASURED
    support_count: float = 1.0  # samples in a cell that give a hit its full weight


def extract_surfaces(measurement: FrameMeasurement, body_height: float) -> SurfaceSamples:
    """Return measured samples where depth is valid, and predicted samples elsewhere."""
    measured, noise = measurement.measured_depth, float(measurement.depth_noise)
    is_floor = measurement.classes[:, DRIVABLE_CLASS_INDICES].sum(axis=1) > 0.5
    if measured is None:
        return SurfaceSamples(*_predict_samples(measurement, is_floor, body_height))
    heights = float(measurement.camera_height), float(body_height)
    samples = _classify_depth(measured, is_floor.reshape(ROWS, COLUMNS), *heights, noise)
    if not measured.all():
        is_measured = (measured > 0) | find_stereo_shadows(measured)  # shadows stay UNMEASURED
        is_hole = _find_predictable_holes(measurement, is_measured, is_floor)
        predicted = _predict_samples(measurement, is_floor, body_height, is_hole)
        for from_sensor, from_model in zip(samples, predicted, strict=True):
            np.copyto(from_sensor, from_model.repeat(CELL_SIZE_PIXELS, axis=0), where=~is_measured)
    support_count = NOISY_SUPPORT_SAMPLE_COUNT if noise else 1.0
    return SurfaceSamples(*samples)._replace(support_count=support_count)


def _find_predictable_holes(
    measurement: FrameMeasurement, is_measured: np.ndarray, is_floor: np.ndarray
) -> np.ndarray:
    """Return the (cells,) mask of cells without depth, whose prediction can replace it.

    Distant floor often returns no depth, and predictions beside invented pixels are unreliable.
    """
    fractions = cv2.resize(
        is_measured.astype(np.float32), (COLUMNS, ROWS), interpolation=cv2.INTER_AREA
    )
    is_valid = measurement.is_valid.reshape(ROWS, COLUMNS).view(np.uint8)
    is_reliable = cv2.erode(is_valid, HOLE_BORDER_KERNEL).ravel() > 0
    is_reliable &= measurement.depth_error < MAX_HOLE_DEPTH_ERROR
    is_reliable &= measurement.compute_points()[:, 2] > MIN_HOLE_OBSTACLE_HEIGHT_METRES
    return (fractions.ravel() <= MAX_HOLE_MEASURED_FRACTION) & (is_floor | is_reliable)


def _predict_samples(
    measurement: FrameMeasurement,
    is_floor: np.ndarray,
    body_height: float,
    is_used: np.ndarray | bool = True,
) -> SampleArrays:
    """Return the four (ROWS, Camera.width) arrays of SurfaceSamples."""
    heights = measurement.compute_points()[:, 2]
    types = np.where(heights < body_height + HEADROOM_METRES, OBSTACLE, IGNORED).astype(np.uint8)
    types[is_floor] = FLOOR
    types[measurement.classes[:, CLASS_INDEX["ceiling"]] > 0.5] = IGNORED
    types[~(measurement.is_valid & is_used)] = UNMEASURED
    # Any ray that passes below an object's predicted top may clear it later.
    tops = heights + measurement.offsets[:, 2] + np.exp(measurement.log_sizes[:, 2]) / 2
    heights = np.where(measurement.objectness > 0.5, tops, body_height).clip(heights, body_height)
    depth, heights, errors, types = (
        values.reshape(ROWS, COLUMNS).repeat(CELL_SIZE_PIXELS, axis=1)
        for values in (measurement.depth, heights, measurement.depth_error, types)
    )
    return depth, heights, errors, types


@njit(cache=True, nogil=True)
def _classify_depth(
    measured: np.ndarray,
    is_floor: np.ndarray,
    camera_height: float,
    body_height: float,
    noise: float,
) -> SampleArrays:
    """Follow the ground up each image column, letting it rise or fall no faster than a ramp.

    The ground starts at height 0, unless a column begins with a flat surface that a ramp could
    reach.
    """
    depth, heights, errors = measured.copy(), np.empty_like(measured), np.empty_like(measured)
    types, width = np.full(measured.shape, UNMEASURED, np.uint8), measured.shape[1]
    grounds, ground_depths = np.zeros(width), np.zeros(width)
    slope_tolerance = FLOOR_TOLERANCE_SLOPE + FLOOR_TOLERANCE_SIGMAS * noise * camera_height
    for v in range(len(measured) - 1, -1, -1):
        slope = ROW_RAY_SLOPES[v]
        for u in range(width):
            z = measured[v, u]
            height = heights[v, u] = z * slope + np.float32(camera_height)
            errors[v, u] = max(MEASURED_DEPTH_ERROR, noise * z)
            if z == 0:
                continue
            tolerance = FLOOR_TOLERANCE_METRES + slope_tolerance * z
            if not ground_depths[u]:
                ground_depths[u] = z
                is_reachable = -MAX_DESCENT_SLOPE * z < height < MAX_RAMP_SLOPE * z
                if is_reachable and _is_flat_floor(measured, is_floor, v, u):
                    grounds[u] = height
            ground = grounds[u] if abs(grounds[u]) > MIN_RAMP_HEIGHT_METRES else 0.0
            if height - ground >= body_height + HEADROOM_METRES:
                types[v, u] = IGNORED
            elif height - ground > tolerance:
                types[v, u] = OBSTACLE
            elif height - ground > -DROP_TOLERANCE_FACTOR * tolerance:
                gap = min(max(z - ground_depths[u], 0), MAX_GROUND_GAP_METRES)
                change = max(height - grounds[u], -MAX_DESCENT_SLOPE * gap)
                grounds[u] += min(change, MAX_RAMP_SLOPE * gap)
                types[v, u], ground_depths[u] = FLOOR, max(z, ground_depths[u])
                continue
            else:
                depth[v, u], heights[v, u] = (camera_height - ground) / max(-slope, 1e-3), 0
                is_near = 0 < depth[v, u] < MAX_DROP_RANGE_METRES
                types[v, u] = OBSTACLE if is_near else UNMEASURED
                errors[v, u] = max(MEASURED_DEPTH_ERROR, noise * depth[v, u])
            if abs(grounds[u]) < FLOOR_TOLERANCE_METRES + MIN_RAMP_HEIGHT_METRES:
                grounds[u] = 0  # it had begun to climb the obstacle's foot
    return depth, heights, errors, types


@njit(inline="always")
def _is_flat_floor(measured: np.ndarray, is_floor: np.ndarray, row: int, column: int) -> bool:
    """Return whether a gentle slope extends up from a pixel: one cell if `is_floor`, or more."""
    if ROW_RAY_SLOPES[row] >= 0:
        return False
    near, is_confirmed = measured[row, column], True
    for count in range(FLAT_CELL_COUNT + 1):
        above = row - count * CELL_SIZE_PIXELS
        far = measured[above, column]
        rise = far * ROW_RAY_SLOPES[above] - near * ROW_RAY_SLOPES[row]
        if count and not abs(rise) < MAX_LOCAL_SLOPE * (far - near):
            return False
        is_confirmed &= is_floor[above // CELL_SIZE_PIXELS, column // CELL_SIZE_PIXELS]
        if count and is_confirmed:
            break
    return True
