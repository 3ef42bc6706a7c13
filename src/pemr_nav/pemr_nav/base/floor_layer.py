"""Fuses depth into the floor layer: an elevation map that also records what was not measured."""

import math

import cv2
import numpy as np
from numba import njit

from pemr_nav.base.depth_frame import DepthFrame, get_ground_band, multiply_vector, project_offset
from pemr_nav.base.local_map import (
    BELOW_RIM,
    CELL_METRES,
    DEPTH_HOLE,
    DEPTH_SHADOW,
    MAX_RANGE_METRES,
    RANGE_CELLS,
    get_cell_centre,
)

WINDOW_CELLS = 2 * RANGE_CELLS + 1  # around the camera
MAX_ROW_SPACING_METRES = 0.2  # floor is not measured where image rows are farther apart
MIN_ELEVATION_METRES = -0.4  # deeper drops are clamped
MIN_HEIGHT_STD_METRES = 0.004
HEIGHT_STD_SLOPE = 0.002  # per metre of range, for the error of the floor plane
MAX_WEIGHT_FRAMES = 10  # the map follows a change within about this many frames
MIN_RAISED_METRES = 0.015  # a higher sample is ignored if it is the base of a tall obstacle
MIN_DROP_METRES = 0.05
MAX_DROP_EXTENSION_METRES = 0.4  # a ray may continue under a floor, as in a stairwell
TALL_PROBE_METRES = 0.05  # above the ground band
SAME_SURFACE_METRES = 0.03
SAME_SURFACE_STDS = 3.0
# Relief is the height above the robust mean of this square, which removes ramps and body tilt.
GROUND_WINDOW_CELLS = 21
GROUND_INLIER_METRES = 0.04
MIN_GROUND_INLIER_FRACTION = 0.01
RIM_KERNEL = np.ones((13, 13), np.uint8)
MIN_RIM_RAY_SLOPE = 0.28  # a flatter ray makes the far side of a ramp look like a drop
RIM_TOLERANCE_METRES = 0.025  # a 1:12 ramp falls this far within the kernel
# A cell this far below a rim stays a drop while it is low, even if a view omits the rim.
RETAINED_RELIEF_METRES = -0.07
SHADOW_ROW_FRACTION = 0.08  # a column casts a shadow if this much of its bottom is invalid
SLOPE_BASELINE_ROWS = 4  # adjacent rows are too close to estimate a slope from noisy depth
MIN_TRUNCATED_COLUMNS = 3
EXTRAPOLATION_METRES = 0.5  # of a horizontal surface that the bottom image border truncates
MIN_EXTRAPOLATION_RANGE_METRES = 0.3
# A sample this much farther off the plane than its cell is a new hazard, or one displaced by drift.
MIN_CHANGE_METRES = 0.03
CHANGE_STDS = 3.0
CHANGE_GAIN = 0.5
MAX_FLOOR_AGE_METRES = 12.0  # of travel; the map has then drifted by 0.1 to 0.4 m
MAX_LEVEL_ELEVATION_METRES = 0.024


def integrate_floor(
    floor: np.ndarray, frame: DepthFrame, focal_length: float, travel: float
) -> float:
    """Fuse the grid-frame `frame` into `floor`. `focal_length` is in pixels.

    `travel` is the odometer in metres. Return the horizontal metres from the camera to the nearest
    floor in view, or infinity.
    """
    x, y, height = frame.position.tolist()
    corner = int(y / CELL_METRES) - RANGE_CELLS, int(x / CELL_METRES) - RANGE_CELLS
    max_range = math.sqrt(MAX_ROW_SPACING_METRES * height * focal_length)
    max_range = min(max_range, MAX_RANGE_METRES - 2 * CELL_METRES)
    shadow_row_count = max(round(SHADOW_ROW_FRACTION * len(frame.is_hole)), 1)
    is_shadowed = frame.is_hole[-shadow_row_count:].all(axis=0)
    heights, is_sampled = (np.zeros((WINDOW_CELLS,) * 2, kind) for kind in (np.float32, np.uint8))
    nearest = _sample_cells(floor, frame, is_shadowed, *corner, max_range, heights, is_sampled)
    _extrapolate_truncated_surfaces(floor, frame)
    left, top, width, length = cv2.boundingRect(is_sampled)
    if width:
        window = slice(top, top + length), slice(left, left + width)
        heights, mask = heights[window].copy(), is_sampled[window].astype(np.float32)
        relief = heights - _estimate_ground(heights, mask)
        if (is_low := heights < -MIN_DROP_METRES).any():
            rows, columns = (axis - RANGE_CELLS for axis in np.ogrid[window])
            is_low &= rows**2 + columns**2 < (height / MIN_RIM_RAY_SLOPE / CELL_METRES) ** 2
            below_rim = heights - _estimate_rim(heights, mask) + RIM_TOLERANCE_METRES
            np.minimum(relief, below_rim, out=relief, where=is_low)
            is_low &= below_rim < RETAINED_RELIEF_METRES
        _fuse_cells(
            floor, frame, heights, relief, is_low, mask, corner[0] + top, corner[1] + left, travel
        )
    return nearest


@njit(cache=True)
def expire_floor(floor: np.ndarray, x: float, y: float, min_range: float, travel: float) -> None:
    """Make old, level floor unobserved again, beyond `min_range` metres from grid-frame (x, y).

    Nearer floor is kept because the camera cannot show it again. Hazards and the robot's own track
    never expire.
    """
    for row in range(floor.shape[0]):
        for column in range(floor.shape[1]):
            cell = floor[row, column]
            if (
                cell["weight"] > 0
                and travel - cell["travel"] > MAX_FLOOR_AGE_METRES
                and abs(cell["elevation"]) < MAX_LEVEL_ELEVATION_METRES
                and math.hypot(get_cell_centre(column) - x, get_cell_centre(row) - y) > min_range
            ):
                cell["weight"] = cell["elevation"] = cell["relief"] = 0
                cell["color_votes"] = min(cell["color_votes"], 0)


def _estimate_rim(heights: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the greatest height nearby, at most 0. A wide drop lowers the mean, but not this."""
    smoothed = cv2.medianBlur(np.where(mask, heights, np.float32(MIN_ELEVATION_METRES)), 3)
    return np.minimum(cv2.dilate(smoothed, RIM_KERNEL), 0)


def _estimate_ground(heights: np.ndarray, mask: np.ndarray) -> np.ndarray:
    def compute_local_mean(weights: np.ndarray) -> np.ndarray:
        size = GROUND_WINDOW_CELLS, GROUND_WINDOW_CELLS
        total, count = (
            cv2.blur(values, size, borderType=cv2.BORDER_CONSTANT)
            for values in (heights * weights, weights)
        )
        return total / np.maximum(count, np.float32(MIN_GROUND_INLIER_FRACTION))

    is_inlier = np.abs(heights - compute_local_mean(mask)) < GROUND_INLIER_METRES
    return compute_local_mean(mask * is_inlier)


@njit(cache=True, error_model="numpy")
def _sample_cells(
    floor: np.ndarray,
    frame: DepthFrame,
    is_shadowed: np.ndarray,
    first_row: int,
    first_column: int,
    max_range: float,
    totals: np.ndarray,
    counts: np.ndarray,
) -> float:
    """Fill `totals` with mean heights and `counts` with their mask; return the nearest floor.

    Each cell samples the pixel that would show its floor. A lower measurement stays in the cell,
    where the floor is missing. A higher one moves along the ray to the cell that occludes it.
    A much lower one also goes to the cells that its ray passes under floor level: at a drop's far
    side, their own pixels show the drop's wall at nearly the floor's height.
    """
    inverse, projection, unprojection = frame.inverse, frame.projection, frame.unprojection
    eye_x, eye_y, eye_z = frame.position
    row_count, column_count = inverse.shape
    nearest = np.inf
    for row in range(first_row, first_row + WINDOW_CELLS):
        dy = get_cell_centre(row) - eye_y
        for column in range(first_column, first_column + WINDOW_CELLS):
            dx = get_cell_centre(column) - eye_x
            if dx * dx + dy * dy > max_range * max_range:
                continue
            v, u, _ = project_offset(projection, dx, dy, -eye_z)
            if not (v >= 0 and 0 <= u < column_count):
                continue
            cell = floor[row, column]
            if v >= row_count:
                if is_shadowed[u]:
                    cell["flags"] |= DEPTH_SHADOW
                elif inverse[row_count - 1, u] > 0:
                    cell["flags"] &= ~DEPTH_SHADOW
                    x, y, z = multiply_vector(unprojection, u, row_count - 1, 1.0)
                    depth = math.sqrt((dx * dx + dy * dy) / (x * x + y * y))
                    if (depth + CELL_METRES) * inverse[row_count - 1, u] < 1:
                        cell["ray_descent"] = max(cell["ray_descent"], -z * depth)
                continue
            if inverse[v, u] == 0:
                if frame.is_hole[v, u]:
                    cell["flags"] |= DEPTH_HOLE
                continue
            cell["flags"] &= ~DEPTH_HOLE
            depth = 1 / inverse[v, u]
            height = eye_z + multiply_vector(unprojection, u, v, 1.0)[2] * depth
            fraction = 1 - max(height, 0.0) / eye_z
            x, y = dx * fraction, dy * fraction
            distance = math.sqrt(x * x + y * y)
            if fraction <= 0 or height > get_ground_band(distance):
                continue
            if height > MIN_RAISED_METRES:
                probe_z = get_ground_band(distance) + TALL_PROBE_METRES
                v, u, expected = project_offset(projection, x, y, probe_z - eye_z)
                tolerance = SAME_SURFACE_METRES + SAME_SURFACE_STDS * frame.noise * depth**2
                is_inside = 0 <= v < row_count and 0 <= u < column_count
                if is_inside and inverse[v, u] * (expected + tolerance) > 1:
                    continue
            elif height > -MIN_RAISED_METRES:
                nearest = min(nearest, distance)
            length = 0.0
            if height < -MIN_DROP_METRES - SAME_SURFACE_STDS * frame.noise * depth * eye_z:
                length = min(-height / eye_z * distance, MAX_DROP_EXTENSION_METRES)
                length = min(length, max_range - distance)
            for step in range(int(length / CELL_METRES) + 1):
                scale = 1 + step * CELL_METRES / max(distance, CELL_METRES)
                i = int((eye_y + y * scale) / CELL_METRES) - first_row
                j = int((eye_x + x * scale) / CELL_METRES) - first_column
                if counts[i, j] < 255:
                    totals[i, j] += max(height, MIN_ELEVATION_METRES)
                    counts[i, j] += 1
    for i in range(WINDOW_CELLS):
        for j in range(WINDOW_CELLS):
            if counts[i, j] > 1:
                totals[i, j] /= counts[i, j]
                counts[i, j] = 1
    return nearest


@njit(cache=True, fastmath=True)
def _fuse_cells(
    floor: np.ndarray,
    frame: DepthFrame,
    heights: np.ndarray,
    relief: np.ndarray,
    is_below_rim: np.ndarray,
    mask: np.ndarray,
    first_row: int,
    first_column: int,
    travel: float,
) -> None:
    eye_x, eye_y, eye_z = frame.position
    for i in range(mask.shape[0]):
        for j in range(mask.shape[1]):
            if not mask[i, j]:
                continue
            row, column = first_row + i, first_column + j
            dx, dy = get_cell_centre(column) - eye_x, get_cell_centre(row) - eye_y
            distance = math.sqrt(dx * dx + dy * dy)
            plane_std = MIN_HEIGHT_STD_METRES + HEIGHT_STD_SLOPE * distance
            weight = 1 / (plane_std**2 + (frame.noise * distance * eye_z) ** 2)
            cell = floor[row, column]
            cell["weight"] = min(cell["weight"] + weight, MAX_WEIGHT_FRAMES * weight)
            gain = weight / cell["weight"]
            change = abs(heights[i, j]) - abs(cell["elevation"])
            if change > MIN_CHANGE_METRES + CHANGE_STDS * weight**-0.5:
                gain = max(gain, CHANGE_GAIN)
            cell["elevation"] += gain * (heights[i, j] - cell["elevation"])
            cell["travel"] += gain * (travel - cell["travel"])
            if cell["elevation"] > -MIN_DROP_METRES:
                cell["flags"] &= ~BELOW_RIM
            elif is_below_rim[i, j]:
                cell["flags"] |= BELOW_RIM
            if not cell["flags"] & BELOW_RIM or relief[i, j] < max(
                cell["relief"], RETAINED_RELIEF_METRES
            ):
                cell["relief"] += gain * (relief[i, j] - cell["relief"])


@njit(cache=True, fastmath=True)
def _extrapolate_truncated_surfaces(floor: np.ndarray, frame: DepthFrame) -> None:
    """Mark the cells under the hidden part of a seat or table top, towards the camera."""
    inverse, (eye_x, eye_y, eye_z) = frame.inverse, frame.position
    bottom, above = len(inverse) - 1, max(len(inverse) - 1 - SLOPE_BASELINE_ROWS, 0)
    run_length = 0
    for u in range(inverse.shape[1]):
        previous_length, run_length = run_length, 0
        if inverse[bottom, u] == 0 or inverse[above, u] == 0:
            continue
        depth, far_depth = 1 / inverse[bottom, u], 1 / inverse[above, u]
        x, y, z = multiply_vector(frame.unprojection, u * depth, bottom * depth, depth)
        far = multiply_vector(frame.unprojection, u * far_depth, above * far_depth, far_depth)
        distance = math.hypot(x, y)
        run = math.hypot(far[0], far[1]) - distance - 2 * frame.noise * depth**2
        if abs(far[2] - z) >= run or eye_z + z < get_ground_band(distance):
            continue
        run_length = previous_length + 1
        if run_length < MIN_TRUNCATED_COLUMNS or distance > MAX_RANGE_METRES:
            continue
        start = max(distance - EXTRAPOLATION_METRES, MIN_EXTRAPOLATION_RANGE_METRES)
        for index in range(int(2 * (distance - start) / CELL_METRES)):
            metres = start + index * CELL_METRES / 2
            row = int((eye_y + y * metres / distance) / CELL_METRES)
            column = int((eye_x + x * metres / distance) / CELL_METRES)
            cell = floor[row, column]
            cell["surface_descent"] = max(cell["surface_descent"], SAME_SURFACE_METRES - z)
