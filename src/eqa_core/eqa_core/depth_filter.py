"""Outlier rejection and noise estimation for depth images.

A stereo camera's error is uniform in inverse depth, and a plane is linear in it, so every
threshold here is in inverse metres.
"""

import cv2
import numpy as np

from eqa_core.camera_model import CameraModel

MIN_DEPTH_METRES = 0.05
MAX_DEPTH_METRES = 100.0
# Adjacent pixels are one surface if their inverse depths differ by less than
# SURFACE_TOLERANCE_FRACTION * (inverse depth + SURFACE_TOLERANCE_OFFSET_PER_METRE).
SURFACE_TOLERANCE_FRACTION = 0.02
SURFACE_TOLERANCE_OFFSET_PER_METRE = 1.0
DISPARITY_UNITS_PER_TOLERANCE = 64  # quantisation for cv2.filterSpeckles
MIN_SPECKLE_PIXELS = 4  # regions up to this size are removed at any resolution
MAX_SPECKLE_STERADIANS = 4e-4  # a 2 x 2 cm patch at 1 m
NOISE_SAMPLE_ROW_COUNT = 12
# The lower quartile of |a - 2b + c| for standard normal values. It ignores edges and clutter.
SECOND_DIFFERENCE_QUARTILE = 0.78


def decimate_depth(
    depth: np.ndarray, camera: CameraModel, min_focal_length: float
) -> tuple[np.ndarray, CameraModel]:
    """Return every n-th pixel of (H, W) `depth`, and the camera model of that image.

    n is the largest stride that keeps a focal length of `min_focal_length` pixels.
    """
    stride = int(min(camera.intrinsics.fx, camera.intrinsics.fy) / min_focal_length)
    if stride < 2:
        return depth, camera
    return np.ascontiguousarray(depth[::stride, ::stride]), camera.subsample(stride)


def to_inverse_depth(depth: np.ndarray) -> np.ndarray:
    """Return (H, W) float32 inverse metres, with 0 for each pixel without a measurement."""
    return _invert_within(depth, MIN_DEPTH_METRES, MAX_DEPTH_METRES)


def from_inverse_depth(inverse_depth: np.ndarray) -> np.ndarray:
    """Return (H, W) float32 metres, with 0 where `inverse_depth` is not positive."""
    return _invert_within(inverse_depth, 1 / MAX_DEPTH_METRES, np.inf)


def _invert_within(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Return float32 1 / `values` where they are between `low` and `high`, and 0 elsewhere."""
    is_valid = (values > low) & (values < high)
    return np.divide(1, np.where(is_valid, values, np.inf), dtype=np.float32)


def find_outliers(depth: np.ndarray, focal_length: float) -> np.ndarray:
    """Return the (H, W) mask of speckle and flying pixels: small regions on no larger surface.

    `focal_length` is in pixels. A pole that is one pixel wide is connected, and is kept.
    """
    inverse = to_inverse_depth(depth)
    scale = DISPARITY_UNITS_PER_TOLERANCE / SURFACE_TOLERANCE_FRACTION
    disparity = np.log(inverse / np.float32(SURFACE_TOLERANCE_OFFSET_PER_METRE) + 1)
    disparity = (disparity * np.float32(scale)).astype(np.int16)
    max_size = max(round(MAX_SPECKLE_STERADIANS * focal_length**2), MIN_SPECKLE_PIXELS)
    cv2.filterSpeckles(disparity, 0, max_size, DISPARITY_UNITS_PER_TOLERANCE)
    return (disparity == 0) & (inverse > 0)


def estimate_noise(inverse_depth: np.ndarray) -> float:
    """Return the per-pixel standard deviation of (H, W) `inverse_depth`, in inverse metres.

    At depth z, that is an error of this value times z² in metres.
    """
    rows = inverse_depth[:: max(len(inverse_depth) // NOISE_SAMPLE_ROW_COUNT, 1)]
    left, centre, right = rows[:, :-2], rows[:, 1:-1], rows[:, 2:]
    differences = np.abs(left + right - 2 * centre)[left * centre * right > 0]
    if not (count := len(differences)):
        return 0.0
    return float(np.partition(differences, count // 4)[count // 4]) / SECOND_DIFFERENCE_QUARTILE
