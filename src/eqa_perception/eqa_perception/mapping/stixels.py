"""Denoises a level depth image by modelling its upright surfaces as stixels.

A stixel is a run of pixels in one column that have the same depth (Badino, Franke and Pfeiffer,
2009). Stereo noise is correlated over several pixels, so a local filter leaves a wall at 5 m
several map cells thick, while the mean over its whole height does not.
"""

import numpy as np
from numba import njit

from eqa_core.camera import Camera

FOCAL_LENGTH_PIXELS = Camera().focal_length
MIN_HEIGHT_METRES = 0.1  # lower pixels may be floor, and are left unchanged
TOLERANCE_SIGMAS = 3.0  # between a pixel and its stixel's mean
MIN_STIXEL_PIXELS = 6
# A steeper run is horizontal. This is the gradient of inverse depth, per row, of a horizontal
# surface 4 m above or below the camera.
MAX_GRADIENT_PER_METRE = 1 / (4.0 * FOCAL_LENGTH_PIXELS)
LATERAL_RADIUS_PIXELS = 8
LATERAL_TOLERANCE_SIGMAS = 1.5


@njit(cache=True, nogil=True, fastmath=True)
def fit_stixels(inverse: np.ndarray, noise: float, camera_height: float) -> None:
    """Set each stixel of the default camera's (H, W) `inverse` metres to its fitted value.

    `noise` is their standard deviation. Pixels that are not positive are left unchanged.
    """
    height, width = inverse.shape
    means = np.zeros((width, height), np.float32)  # 0 outside stixels
    for u in range(width):
        _segment_column(inverse[:, u], noise, camera_height, means[u])
    for u in range(width):
        fitted = previous = 0.0
        for v in range(height):
            if means[u, v] and inverse[v, u] > 0:
                if means[u, v] != previous:
                    # A stixel's middle row has the most neighbours on the same surface.
                    end = v
                    while end < height and means[u, end] == means[u, v]:
                        end += 1
                    fitted = _average_laterally(means[:, (v + end) // 2], u, noise)
                inverse[v, u], previous = fitted, means[u, v]


@njit(inline="always")
def _segment_column(
    column: np.ndarray, noise: float, camera_height: float, means: np.ndarray
) -> None:
    """Write each stixel's mean inverse depth to its rows of `means`. A stixel may span holes."""
    horizon, first = (len(column) - 1) / 2, 0
    while first < len(column):
        count = total = row_sum = row_square_sum = product_sum = 0.0
        end = first + 1
        for v in range(first, len(column)):
            value = column[v]
            if value <= 0 and count:
                continue
            is_low = (camera_height - MIN_HEIGHT_METRES) * value * FOCAL_LENGTH_PIXELS < v - horizon
            is_edge = abs(value * count - total) > TOLERANCE_SIGMAS * noise * count
            if value <= 0 or is_low or is_edge:
                break
            count, total, end = count + 1, total + value, v + 1
            row_sum, row_square_sum = row_sum + v, row_square_sum + v * v
            product_sum += v * value
        if count >= MIN_STIXEL_PIXELS:
            gradient = (count * product_sum - row_sum * total) / (
                count * row_square_sum - row_sum**2
            )
            if abs(gradient) < MAX_GRADIENT_PER_METRE:
                means[first:end] = total / count
        first = end


@njit(inline="always")
def _average_laterally(row: np.ndarray, u: int, noise: float) -> float:
    """Return the mean of `row` over the symmetric pairs of columns that are coplanar with `u`."""
    total, count = float(row[u]), 1
    for offset in range(1, min(LATERAL_RADIUS_PIXELS, u, len(row) - 1 - u) + 1):
        left, right = row[u - offset], row[u + offset]
        is_coplanar = abs((left + right) / 2 - total / count) < LATERAL_TOLERANCE_SIGMAS * noise
        if not (left and right and is_coplanar):
            break
        total, count = total + left + right, count + 2
    return total / count
