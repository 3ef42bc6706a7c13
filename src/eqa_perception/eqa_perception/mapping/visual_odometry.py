"""Direct visual odometry: the planar motion that minimises the photometric error."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit

from eqa_core.camera import Camera
from eqa_core.motion import Pose
from eqa_perception.mapping.measurement import CELL_RAYS, COLUMNS, ROWS, FrameMeasurement

NORMALIZED_FOCAL_LENGTH = Camera(COLUMNS, ROWS).focal_length / COLUMNS  # in image widths
PHOTOMETRIC_NOISE = 0.04  # scale of the robust loss, for intensities from 0 to 1
LOG_DEPTH_SCALE = 0.25  # converts log depth residuals to intensity units
MIN_DEPTH_METRES = 0.1
INVALID_LOG_DEPTH = -1e4  # marks invented pixels, which are never matched
MIN_VALID_LOG_DEPTH = -2.0  # of an interpolated value
INVALID_POINT = -100.0, 0.0, 0.0  # behind the camera, so that it is never matched
ITERATIONS_PER_LEVEL = 3
# Without odometry, a grid search provides the initial estimates.
CANDIDATE_YAWS_RADIANS = np.radians(np.arange(-48, 48.1, 3))
CANDIDATE_TRANSLATIONS_METRES = np.array([-0.25, 0.0, 0.125, 0.25, 0.375, 0.5])
REFINED_CANDIDATE_COUNT = 3
CANDIDATE_CELL_STRIDE = 5
CANDIDATE_STD = Pose(0.05, 0.01, 0.05)
CANDIDATE_SUPPRESSION_RADIUS = Pose(0.2, 1, 0.1)
REVERSE_COST_PER_METRE = 0.1
ARC_COST_PER_METRE_RADIAN = 0.3


class Keyframe(NamedTuple):
    """A two-level image pyramid with four channels: RGB, and scaled log depth."""

    coarse: np.ndarray  # (ROWS, COLUMNS, 4)
    fine: np.ndarray  # (2 * ROWS, 2 * COLUMNS, 4)
    points: np.ndarray  # (cells, 3) metres from the camera


def make_keyframe(rgb: np.ndarray, measurement: FrameMeasurement) -> Keyframe:
    """Return the alignment data of the (H, W, 3) uint8 image `rgb`."""
    depth = np.log(measurement.depth).reshape(ROWS, COLUMNS) * np.float32(LOG_DEPTH_SCALE)
    pyramid = []
    for scale in (1, 2):
        size = COLUMNS * scale, ROWS * scale
        colors = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA) * np.float32(1 / 255)
        image = np.dstack([colors, cv2.resize(depth, size)])
        pyramid.append(cv2.GaussianBlur(image, (3, 3), 0.7))
        if not measurement.is_valid.all():
            is_invalid = ~measurement.is_valid.reshape(ROWS, COLUMNS)
            pyramid[-1][is_invalid.repeat(scale, 0).repeat(scale, 1), 3] = INVALID_LOG_DEPTH
    points = CELL_RAYS * measurement.depth[:, None]
    points[~measurement.is_valid] = INVALID_POINT
    return Keyframe(pyramid[0], pyramid[1], points)


def refine_motion(
    before: Keyframe, after: Keyframe, initial: Pose, std: Pose
) -> tuple[Pose, float]:
    """Return the motion from `before` to `after`, and its alignment error from 0 to 1.

    The prior is Gaussian, with mean `initial` and standard deviations `std`.
    """
    prior, precision = np.array(initial, float), np.array(std, float) ** -2
    motion = prior.copy()
    _run_gauss_newton(
        before.coarse, after.coarse, before.points, motion, prior, precision, ITERATIONS_PER_LEVEL
    )
    error = _run_gauss_newton(
        before.fine, after.fine, before.points, motion, prior, precision, ITERATIONS_PER_LEVEL
    )
    return Pose(*motion.tolist()), error


def estimate_motion(before: Keyframe, after: Keyframe) -> tuple[Pose, float]:
    """Return the motion and alignment error without odometry, assuming little lateral motion."""
    motions = np.stack(
        np.meshgrid(CANDIDATE_TRANSLATIONS_METRES, [0.0], CANDIDATE_YAWS_RADIANS), -1
    ).reshape(-1, 3)
    costs = _score_candidates(
        before.coarse, after.coarse, before.points, motions
    ) + _compute_prior_costs(motions)
    refined = []
    for _ in range(REFINED_CANDIDATE_COUNT):
        initial = motions[costs.argmin()]
        refined.append(refine_motion(before, after, Pose(*initial), CANDIDATE_STD))
        costs[(np.abs(motions - initial) < CANDIDATE_SUPPRESSION_RADIUS).all(axis=1)] = np.inf
    return min(refined, key=lambda pair: pair[1] + _compute_prior_costs(np.array([pair[0]]))[0])


def _compute_prior_costs(motions: np.ndarray) -> np.ndarray:
    """Penalise reversing and tight arcs, to break ties in textureless views."""
    reverse, arc = (-motions[:, 0]).clip(min=0), np.abs(motions[:, 0] * motions[:, 2])
    return REVERSE_COST_PER_METRE * reverse + ARC_COST_PER_METRE_RADIAN * arc


@njit(inline="always")
def _locate_pixel(image: np.ndarray, u: float, v: float) -> tuple[int, int, float, float]:
    """Return the row, column and bilinear fractions of (u, v), in widths from the image centre.

    The row is -1 outside the image.
    """
    height, width = image.shape[:2]
    column, row = (u + 0.5) * width - 0.5, v * width + height / 2 - 0.5
    if not (0 <= column < width - 1 and 0 <= row < height - 1):
        return -1, -1, 0.0, 0.0
    return int(row), int(column), row - int(row), column - int(column)


@njit(inline="always")
def _sample_bilinear(
    image: np.ndarray, pixel: tuple[int, int, float, float], channel: int
) -> tuple[float, float]:
    """Return the interpolated value and its horizontal gradient."""
    row, column, row_fraction, column_fraction = pixel
    left = (
        image[row, column, channel] * (1 - row_fraction)
        + image[row + 1, column, channel] * row_fraction
    )
    right = image[row, column + 1, channel] * (1 - row_fraction)
    right += image[row + 1, column + 1, channel] * row_fraction
    return left + (right - left) * column_fraction, right - left


@njit(inline="always")
def _sample_vertical_gradient(
    image: np.ndarray, pixel: tuple[int, int, float, float], channel: int
) -> float:
    row, column, _, column_fraction = pixel
    slope = (image[row + 1, column, channel] - image[row, column, channel]) * (1 - column_fraction)
    return (
        slope
        + (image[row + 1, column + 1, channel] - image[row, column + 1, channel]) * column_fraction
    )


@njit(cache=True, nogil=True, fastmath=True)
def _score_candidates(
    before: np.ndarray, after: np.ndarray, points: np.ndarray, motions: np.ndarray
) -> np.ndarray:
    costs = np.ones(len(motions))
    for m in range(len(motions)):
        cos, sin = math.cos(motions[m, 2]), math.sin(motions[m, 2])
        total, count = 0.0, 0
        for cell in range(0, len(points), CANDIDATE_CELL_STRIDE):
            dx, dy = points[cell, 0] - motions[m, 0], points[cell, 1] - motions[m, 1]
            forward = dx * cos + dy * sin
            if forward < MIN_DEPTH_METRES:
                continue
            scale = -NORMALIZED_FOCAL_LENGTH / forward
            pixel = _locate_pixel(after, (dy * cos - dx * sin) * scale, points[cell, 2] * scale)
            if pixel[0] >= 0 and _sample_bilinear(after, pixel, 3)[0] > MIN_VALID_LOG_DEPTH:
                squared_error = (
                    _sample_bilinear(after, pixel, 3)[0] - math.log(forward) * LOG_DEPTH_SCALE
                ) ** 2
                for k in range(3):
                    squared_error += (
                        _sample_bilinear(after, pixel, k)[0]
                        - before[cell // COLUMNS, cell % COLUMNS, k]
                    ) ** 2
                total, count = (
                    total + squared_error / (squared_error + 4 * PHOTOMETRIC_NOISE**2),
                    count + 1,
                )
        costs[m] = (total + 1.5) / (count + 3)
    return costs


@njit(cache=True, nogil=True, fastmath=True)
def _run_gauss_newton(
    before: np.ndarray,
    after: np.ndarray,
    points: np.ndarray,
    motion: np.ndarray,
    prior: np.ndarray,
    precision: np.ndarray,
    iteration_count: int,
) -> float:
    """Update `motion` in place, and return the alignment error.

    Predicted depth is too noisy for the Jacobian, so it contributes only to the error.
    """
    colors = np.full((len(points), 3), np.nan)
    for cell in range(len(points)):
        scale = -NORMALIZED_FOCAL_LENGTH / points[cell, 0]
        pixel = _locate_pixel(before, points[cell, 1] * scale, points[cell, 2] * scale)
        for k in range(3):
            colors[cell, k] = _sample_bilinear(before, pixel, k)[0] if pixel[0] >= 0 else -1
    width, jacobian, error = after.shape[1], np.empty(3), 1.0
    for _ in range(iteration_count):
        hessian, gradient = np.diag(precision), precision * (motion - prior)
        cos, sin = math.cos(motion[2]), math.sin(motion[2])
        total, count = 0.0, 0
        for cell in range(len(points)):
            dx, dy = points[cell, 0] - motion[0], points[cell, 1] - motion[1]
            forward, left = dx * cos + dy * sin, dy * cos - dx * sin
            if forward < MIN_DEPTH_METRES or colors[cell, 0] < 0:
                continue
            u, v = (
                -NORMALIZED_FOCAL_LENGTH * left / forward,
                -NORMALIZED_FOCAL_LENGTH * points[cell, 2] / forward,
            )
            pixel = _locate_pixel(after, u, v)
            if pixel[0] < 0 or _sample_bilinear(after, pixel, 3)[0] < MIN_VALID_LOG_DEPTH:
                continue
            squared_error = (
                _sample_bilinear(after, pixel, 3)[0] - math.log(forward) * LOG_DEPTH_SCALE
            ) ** 2
            for k in range(3):
                value, gradient_x = _sample_bilinear(after, pixel, k)
                residual = value - colors[cell, k]
                d_forward = (
                    -(gradient_x * u + _sample_vertical_gradient(after, pixel, k) * v)
                    * width
                    / forward
                )
                d_left = -gradient_x * NORMALIZED_FOCAL_LENGTH * width / forward
                jacobian[0] = d_left * sin - d_forward * cos
                jacobian[1] = -d_left * cos - d_forward * sin
                jacobian[2] = d_forward * left - d_left * forward
                weight = 1 / (residual**2 + PHOTOMETRIC_NOISE**2 / 4)
                for i in range(3):
                    gradient[i] += weight * jacobian[i] * residual
                    for j in range(3):
                        hessian[i, j] += weight * jacobian[i] * jacobian[j]
                squared_error += residual**2
            total, count = total + squared_error / (squared_error + PHOTOMETRIC_NOISE**2), count + 1
        motion -= solve_symmetric(hessian, gradient)
        error = (total + 8) / (count + 16)
    return error


@njit(cache=True, nogil=True)
def solve_symmetric(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Solve a symmetric 3x3 system by Cramer's rule, which avoids a LAPACK call."""
    solution, determinant = np.zeros(3), 0.0
    for i in range(3):
        first, second = (i + 1) % 3, (i + 2) % 3
        for j in range(3):
            a, b = (j + 1) % 3, (j + 2) % 3
            cofactor = matrix[first, a] * matrix[second, b] - matrix[first, b] * matrix[second, a]
            solution[i] += cofactor * vector[j]
            determinant += cofactor * matrix[i, j] / 3
    for i in range(3):
        solution[i] /= determinant
    return solution
