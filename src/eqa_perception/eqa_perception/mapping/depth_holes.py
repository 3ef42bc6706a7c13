"""Pixels without depth: filling them for perception, and finding those that occlusion explains."""

import cv2
import numpy as np
from numba import njit

from eqa_core.camera import Camera

# A hole takes the depth of the measured pixel with the cheapest path to it. A step of one pixel
# costs 1, plus its colour difference (summed over the channels) divided by LEVELS_PER_COST.
LEVELS_PER_COST = 8.0
MAX_PATH_COST = 40.0
MAX_BASELINE_METRES = 0.1  # of a stereo camera; a RealSense D455 has 0.095
SHADOW_PIXELS_PER_INVERSE_METRE = MAX_BASELINE_METRES * Camera().focal_length


def inpaint_depth(depth: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """Return (H, W) `depth` with its holes filled along paths of similar colour in `rgb`.

    `rgb` shows the same view at any size. A hole with no path within MAX_PATH_COST is 0.
    """
    filled = np.array(depth, np.float32, order="C")
    _propagate_depth(filled, cv2.resize(rgb, depth.shape[::-1], interpolation=cv2.INTER_AREA))
    return filled


@njit(cache=True, nogil=True)
def _propagate_depth(depth: np.ndarray, rgb: np.ndarray) -> None:
    """Fill `depth` in place, by a two-pass geodesic distance transform."""
    height, width = depth.shape
    costs = np.zeros(depth.shape, np.float32)
    for v in range(height):
        for u in range(width):
            if not depth[v, u] > 0:
                depth[v, u], costs[v, u] = 0, MAX_PATH_COST
    for step in (1, -1):
        for v in range(height) if step > 0 else range(height - 1, -1, -1):
            for u in range(width) if step > 0 else range(width - 1, -1, -1):
                if not costs[v, u]:
                    continue
                for dv, du in ((0, -1), (-1, -1), (-1, 0), (-1, 1)):
                    row, column = v + step * dv, u + step * du
                    if not (0 <= row < height and 0 <= column < width):
                        continue
                    levels = 0.0
                    for channel in range(3):
                        levels += abs(float(rgb[v, u, channel]) - float(rgb[row, column, channel]))
                    cost = costs[row, column] + np.hypot(dv, du) + levels / LEVELS_PER_COST
                    if cost < costs[v, u]:
                        depth[v, u], costs[v, u] = depth[row, column], cost


@njit(cache=True, nogil=True)
def find_stereo_shadows(depth: np.ndarray) -> np.ndarray:
    """Return the mask of the holes in the default camera's (H, W) `depth` that an edge occludes.

    Beside a depth edge, the background is hidden from one imager over the disparity difference.
    A hole between two surfaces at the same depth, such as a dark table leg, is not a shadow.
    """
    height, width = depth.shape
    is_shadow = np.zeros(depth.shape, np.bool_)
    for v in range(height):
        first, left = 0, 0.0  # of the current hole; `left` is the inverse depth before it
        for u in range(width):
            if depth[v, u] > 0:
                right = 1 / depth[v, u]
                if 0 < u - first <= SHADOW_PIXELS_PER_INVERSE_METRE * abs(right - left):
                    is_shadow[v, first:u] = True
                first, left = u + 1, right
    return is_shadow
