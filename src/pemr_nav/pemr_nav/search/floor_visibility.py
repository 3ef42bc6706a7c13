"""Which floor the depth camera would show from a pose. Positions are in the grid frame."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from eqa_core.camera import Camera
from eqa_core.camera_model import CameraModel
from eqa_perception.mapping.grid import FINE_CELL_METRES
from eqa_perception.mapping.occupancy_map import OccupancyMap
from pemr_nav.search.lattice_planner import LATTICE_CELL_METRES, SECTOR_COUNT, ShortestPathTree

NEAR_MARGIN_FRACTION = 0.05  # of the blind radius, for wheel slip on the way to a viewpoint
NEAR_MARGIN_METRES = 0.04
MAX_RANGE_METRES = 3.4  # farther floor takes many frames of noisy depth to confirm
MAX_RANGE_PER_HEIGHT = 6.0  # image rows are too far apart beyond this
BEARING_FRACTION = 0.7  # of half the field of view, whose corners show less floor
RAY_COUNT = 192  # per full turn
LOOK_COST_OFFSET = 14.0  # actions; favours one complete look over several partial ones
RETURN_COST_PER_METRE = 4.0
MIN_VISIBLE_FRACTION = 0.08  # of the targets' weight


class FloorView(NamedTuple):
    """The floor in view of a camera, in metres from the body's centre, and what occludes it."""

    min_range: float
    max_range: float
    max_bearing: float  # radians
    camera_height: float
    occluder_heights: np.ndarray  # (H, W) metres, per fine cell

    @classmethod
    def from_camera(cls, camera: CameraModel, occupancy: OccupancyMap) -> "FloorView":
        intrinsics, (forward, _, height) = camera.intrinsics, camera.position
        columns = np.array([0, intrinsics.width // 2, intrinsics.width - 1])
        rays = camera.compute_rays(np.array([0, intrinsics.height - 1]), columns)
        x, y, z = rays[rays[:, 1, 2].argmin()].T  # the camera may be upside down
        max_range = min(MAX_RANGE_METRES, MAX_RANGE_PER_HEIGHT * height)
        blind_radius = forward + x[1] * height / -z[1] if z[1] < 0 else math.inf
        return cls(
            float(min(blind_radius * (1 + NEAR_MARGIN_FRACTION) + NEAR_MARGIN_METRES, max_range)),
            float(max_range),
            float(BEARING_FRACTION * np.abs(np.arctan2(y, x))[[0, 2]].min()),
            float(height),
            occupancy.grid["top_height"] * occupancy.compute_obstacle_mask(),
        )


@njit(cache=True, nogil=True, fastmath=True)
def find_observable_cells(view: FloorView, positions: np.ndarray) -> np.ndarray:
    """Return the fine (H, W) mask of floor that a turn at one of (N, 2) `positions` would show."""
    heights = view.occluder_heights
    is_observable = np.zeros(heights.shape, np.bool_)
    for index in range(len(positions)):
        u, v = positions[index, 0] / FINE_CELL_METRES, positions[index, 1] / FINE_CELL_METRES
        for ray in range(RAY_COUNT):
            cos, sin = math.cos(ray * math.tau / RAY_COUNT), math.sin(ray * math.tau / RAY_COUNT)
            shadow_end = view.min_range / FINE_CELL_METRES
            for step in range(1, int(view.max_range / FINE_CELL_METRES)):
                row, column = int(v + sin * step), int(u + cos * step)
                if not (0 <= row < heights.shape[0] and 0 <= column < heights.shape[1]):
                    break
                if heights[row, column] >= view.camera_height:
                    break
                if heights[row, column] > 0:
                    scale = view.camera_height / (view.camera_height - heights[row, column])
                    shadow_end = max(shadow_end, step * scale)
                is_observable[row, column] |= step >= shadow_end
    return is_observable


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _is_unoccluded(
    heights: np.ndarray, camera_height: float, x: float, y: float, dx: float, dy: float
) -> bool:
    step_count = int(math.sqrt(dx * dx + dy * dy) / FINE_CELL_METRES)
    for step in range(step_count - 1, 0, -1):
        fraction = step / step_count
        row = int((y + dy * fraction) / FINE_CELL_METRES)
        column = int((x + dx * fraction) / FINE_CELL_METRES)
        if heights[row, column] > camera_height * (1 - fraction):
            return False
    return True


@njit(cache=True, nogil=True, fastmath=True)
def select_look(
    paths: ShortestPathTree, view: FloorView, targets: np.ndarray, weights: np.ndarray
) -> tuple[int, np.ndarray]:
    """Return the state that shows the most weight of (N, 2) `targets` per action, and which.

    The state is 0 if none shows MIN_VISIBLE_FRACTION of the weight, or of 1 if that is less.
    """
    heights, min_cosine = view.occluder_heights, math.cos(view.max_bearing)
    angles = paths.yaw + np.arange(SECTOR_COUNT) * (math.tau / SECTOR_COUNT)
    cosines, sines, total_weight = np.cos(angles), np.sin(angles), weights.sum()
    min_gain = MIN_VISIBLE_FRACTION * min(total_weight, 1.0)
    # Occlusion is tested once per lattice cell and target: 0 untested, 1 visible, 2 occluded.
    cache_rows = np.full((heights.shape[0] // 2 + 1, heights.shape[1] // 2 + 1), -1, np.int32)
    cache, cache_size = np.zeros((len(paths.costs), len(targets)), np.uint8), 0
    best_utility, best_index = 0.0, 0
    is_visible, best_visible = np.zeros(len(targets), np.bool_), np.zeros(len(targets), np.bool_)
    for index in range(1, len(paths.costs)):
        cost = paths.costs[index] + LOOK_COST_OFFSET
        if total_weight / (cost + RETURN_COST_PER_METRE * view.min_range) < best_utility:
            break
        x, y, sector = paths.positions[index, 0], paths.positions[index, 1], paths.sectors[index]
        row, column = int(y / LATTICE_CELL_METRES), int(x / LATTICE_CELL_METRES)
        if cache_rows[row, column] < 0:
            cache_rows[row, column], cache_size = cache_size, cache_size + 1
        cache_row, gain, weighted_range = cache_rows[row, column], 0.0, 0.0
        for n in range(len(targets)):
            dx, dy = targets[n, 0] - x, targets[n, 1] - y
            forward, distance = dx * cosines[sector] + dy * sines[sector], math.sqrt(dx**2 + dy**2)
            is_visible[n] = False
            if forward > max(view.min_range, min_cosine * distance) and distance < view.max_range:
                if not cache[cache_row, n]:
                    is_clear = _is_unoccluded(heights, view.camera_height, x, y, dx, dy)
                    cache[cache_row, n] = 1 if is_clear else 2
                if cache[cache_row, n] == 1:
                    is_visible[n] = True
                    gain, weighted_range = gain + weights[n], weighted_range + weights[n] * distance
        if gain > min_gain:
            utility = gain / (cost + RETURN_COST_PER_METRE * weighted_range / gain)
            if utility > best_utility:
                best_utility, best_index = utility, index
                best_visible[:] = is_visible
    return best_index, best_visible


def compile_look_kernels(occupancy: OccupancyMap, paths: ShortestPathTree) -> None:
    """Call every Numba kernel of this module once."""
    view = FloorView.from_camera(CameraModel.from_camera(Camera()), occupancy)
    find_observable_cells(view, np.zeros((0, 2)))
    select_look(paths, view, np.zeros((0, 2)), np.zeros(0))
