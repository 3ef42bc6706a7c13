"""Fuses the depth points above the ground band into an obstacle layer."""

import math

import numpy as np
from numba import njit

from pemr_nav.base.depth_frame import DepthFrame, get_ground_band, multiply_vector, project_offset
from pemr_nav.base.local_map import (
    CELL_METRES,
    MAX_RANGE_METRES,
    RANGE_CELLS,
    compile_cell_kernel,
    get_cell_range,
)

WINDOW_CELLS = 2 * RANGE_CELLS + 1
FULL_EVIDENCE_STD_METRES = 0.02  # a hit with a larger range error adds less evidence
CLEARING_RATE = 0.75  # of a hit's evidence, per frame that sees through the point
CLEARING_TOLERANCE_METRES = 0.02
IMAGE_BORDER_FRACTION = 0.04  # points in this border are about to leave the view; never cleared
SMOOTHING_RADIUS_PIXELS = 2
SMOOTHING_STDS = 3.0  # neighbours within this many standard deviations are averaged
POSITION_GAIN = 0.5  # per frame, towards the newest hit


@compile_cell_kernel
def _compute_evidence(noise: float, depth: float) -> float:
    return (FULL_EVIDENCE_STD_METRES / max(noise * depth**2, FULL_EVIDENCE_STD_METRES)) ** 2


@compile_cell_kernel
def _smooth_pixel(inverse: np.ndarray, v: int, u: int, tolerance: float) -> float:
    """Average opposite pairs of neighbours, which leaves planes and edges in place."""
    centre = total = inverse[v, u]
    count = 1
    for offset in range(1, SMOOTHING_RADIUS_PIXELS + 1):
        for dv, du in ((offset, 0), (0, offset)):
            if dv <= v < inverse.shape[0] - dv and du <= u < inverse.shape[1] - du:
                first, second = inverse[v - dv, u - du], inverse[v + dv, u + du]
                if max(abs(first - centre), abs(second - centre)) < tolerance:
                    total += first + second
                    count += 2
    return total / count


@njit(cache=True, fastmath=True, error_model="numpy")
def integrate_obstacles(
    layer: np.ndarray, frame: DepthFrame, max_height: float, preferred_height: float
) -> None:
    """Add the grid-frame points below `max_height` metres, and clear those seen through.

    Each cell keeps its point nearest to `preferred_height`, which stays in view the longest.
    """
    inverse, (eye_x, eye_y, eye_z) = frame.inverse, frame.position
    row_count, column_count = inverse.shape
    first_row = int(eye_y / CELL_METRES) - RANGE_CELLS
    first_column = int(eye_x / CELL_METRES) - RANGE_CELLS
    is_hit = np.zeros((WINDOW_CELLS, WINDOW_CELLS), np.bool_)
    for v in range(row_count):
        for u in range(column_count):
            if inverse[v, u] * MAX_RANGE_METRES < 1:
                continue
            ray_x, ray_y, ray_z = multiply_vector(frame.unprojection, u, v, 1.0)
            if not 0 < eye_z + ray_z / inverse[v, u] < max_height:
                continue
            depth = 1 / _smooth_pixel(inverse, v, u, SMOOTHING_STDS * frame.noise)
            distance, z = depth * math.sqrt(ray_x**2 + ray_y**2), eye_z + ray_z * depth
            if distance >= MAX_RANGE_METRES or z <= get_ground_band(distance):
                continue
            x, y = eye_x + ray_x * depth, eye_y + ray_y * depth
            row, column = int(y / CELL_METRES), int(x / CELL_METRES)
            cell = layer[row, column]
            is_new = cell["evidence"] <= 0
            if is_new or abs(z - preferred_height) < abs(cell["z"] - preferred_height):
                cell["z"] = z
            if not is_hit[row - first_row, column - first_column]:
                is_hit[row - first_row, column - first_column] = True
                gain = 1.0 if is_new else POSITION_GAIN
                cell["x"] += gain * (x - column * CELL_METRES - cell["x"])
                cell["y"] += gain * (y - row * CELL_METRES - cell["y"])
                cell["evidence"] = min(cell["evidence"] + _compute_evidence(frame.noise, depth), 1)

    top = max(int(IMAGE_BORDER_FRACTION * row_count), 1)
    left = max(int(IMAGE_BORDER_FRACTION * column_count), 1)
    for row in get_cell_range(eye_y, MAX_RANGE_METRES - CELL_METRES):
        for column in get_cell_range(eye_x, MAX_RANGE_METRES - CELL_METRES):
            cell = layer[row, column]
            if cell["evidence"] <= 0 or is_hit[row - first_row, column - first_column]:
                continue
            x, y = column * CELL_METRES + cell["x"], row * CELL_METRES + cell["y"]
            v, u, depth = project_offset(frame.projection, x - eye_x, y - eye_y, cell["z"] - eye_z)
            if not (top <= v < row_count - top and left <= u < column_count - left):
                continue
            nearest = inverse[v, u]
            for index in range(9):
                nearest = max(nearest, inverse[v + index // 3 - 1, u + index % 3 - 1])
            if inverse[v, u] > 0 and nearest * (depth + CLEARING_TOLERANCE_METRES) < 1:
                decrement = CLEARING_RATE * _compute_evidence(frame.noise, depth)
                cell["evidence"] = max(cell["evidence"] - decrement, 0)
