"""The expert's paths from the known floor to every unseen object: the path estimator's labels."""

import heapq
import math

import cv2
import numpy as np
from numba import njit

from eqa_core.camera import Camera
from eqa_core.labels import ROOMS
from eqa_core.motion import Pose
from eqa_lab.training.floor_simulator import WALL_HEIGHT_METRES, FloorRaster
from eqa_perception.mapping.grid import COARSE_CELL_METRES, FINE_CELLS_PER_COARSE
from pemr_nav.search.map_features import (
    FEATURE_STRIDE,
    MIN_OPAQUE_FRACTION,
    WINDOW_CELLS,
    WINDOW_SIZE,
    CellFractions,
)

OBSTACLE_COST_FACTOR = 6.0  # a path enters furniture only to reach an object on it
MAX_OBJECT_SPREAD_CELLS = 2
DISTANCE_EXPONENT = 1.5  # of the preference for near targets
KEYFRAME_SPACING_CELLS = 2
# The channels of a label: paths by room type, then these.
OBJECTS_CHANNEL, OPACITY_CHANNEL, ROOM_TYPE_CHANNEL = range(len(ROOMS), len(ROOMS) + 3)


class PathExpert:
    """Knows the house, and so the routes to its objects and the path estimator's labels."""

    def __init__(self, raster: FloorRaster) -> None:
        scale = FINE_CELLS_PER_COARSE
        centres = np.s_[scale // 2 :: scale, scale // 2 :: scale]
        rooms = raster.rooms[centres]
        self._room_types = np.where(rooms < 0, -1, raster.room_types[rooms])
        self._opaque = _downsample(raster.heights > Camera.mount_height) > MIN_OPAQUE_FRACTION
        self._is_free = raster.clearance[centres] > 0
        is_wall = _downsample(raster.heights == WALL_HEIGHT_METRES) > 0
        self._costs = np.where(self._is_free, 1, np.where(is_wall, np.inf, OBSTACLE_COST_FACTOR))
        self._masses = np.zeros((*rooms.shape, len(ROOMS)), np.float32)
        for (x, y, _), radius, room, mass in zip(
            raster.object_positions / COARSE_CELL_METRES,
            raster.object_radii / COARSE_CELL_METRES,
            raster.object_rooms,
            raster.object_masses,
            strict=True,
        ):
            spread = min(int(radius / 2) + 1, MAX_OBJECT_SPREAD_CELLS)
            cells = tuple(slice(int(each) - spread, int(each) + spread + 1) for each in (y, x))
            weights = (rooms[cells] == room) & ~is_wall[cells]
            self._masses[(*cells, raster.room_types[room])] += (
                mass * weights / max(weights.sum(), 1)
            )
        self._objects = self._masses.sum(axis=-1) / np.float32(COARSE_CELL_METRES**2)

    def plan_route(
        self, start: Pose, fractions: CellFractions, rng: np.random.Generator
    ) -> list[Pose]:
        """Return grid-frame keyframes along the shortest path to a random unseen object.

        Nearer objects are more probable. The route is empty if all have been seen.
        """
        is_start = np.zeros_like(self._is_free)
        is_start[int(start.y / COARSE_CELL_METRES), int(start.x / COARSE_CELL_METRES)] = True
        distances, parents, _ = _search_paths(self._costs, is_start)
        weights = (self._objects * fractions.unknown / (distances + 1) ** DISTANCE_EXPONENT).ravel()
        if not weights.any():
            return []
        cell = np.unravel_index(rng.choice(len(weights), p=weights / weights.sum()), is_start.shape)
        points = []
        while not is_start[cell]:
            if self._is_free[cell]:
                points.append((np.array(cell[::-1]) + 0.5) * COARSE_CELL_METRES)
            cell = tuple(parents[cell])
        positions = np.reshape(points[::-KEYFRAME_SPACING_CELLS], (-1, 2))
        dx, dy = np.diff(positions, axis=0).T
        return [
            Pose(*row) for row in np.column_stack([positions[:-1], np.arctan2(dy, dx)]).tolist()
        ]

    def make_labels(self, fractions: CellFractions, window: tuple[int, int]) -> np.ndarray:
        """Return the (len(ROOMS) + 3, WINDOW_SIZE, WINDOW_SIZE) labels of `window`."""

        def crop_window(layer: np.ndarray, fill_value: float) -> np.ndarray:
            matrix = np.array([[1.0, 0, -window[1]], [0, 1, -window[0]]])
            size = WINDOW_CELLS, WINDOW_CELLS
            values = np.asarray(layer, np.float32)
            return cv2.warpAffine(values, matrix, size, None, cv2.INTER_NEAREST, 0, fill_value)

        paths = _accumulate_paths(self._costs, self._is_free, fractions.unknown > 0.5, self._masses)
        paths *= FEATURE_STRIDE  # a path crosses that many of a feature cell's coarse cells
        layers = [crop_window(paths[..., index], 0) for index in range(len(ROOMS))]
        layers += crop_window(self._objects, 0), crop_window(self._opaque, 1)
        size = WINDOW_SIZE, WINDOW_SIZE
        pooled = [cv2.resize(layer, size, interpolation=cv2.INTER_AREA) for layer in layers]
        types = crop_window(self._room_types, -1)[::FEATURE_STRIDE, ::FEATURE_STRIDE]
        return np.stack([*pooled, types])


def _downsample(fine_mask: np.ndarray) -> np.ndarray:
    size = [side // FINE_CELLS_PER_COARSE for side in fine_mask.shape[::-1]]
    return cv2.resize(fine_mask.astype(np.float32), size, interpolation=cv2.INTER_AREA)


@njit(cache=True, nogil=True)
def _search_paths(
    costs: np.ndarray, is_source: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[tuple[int, int]]]:
    """Dijkstra: return distances in cells, (H, W, 2) parents, and the cells by distance."""
    rows, columns = costs.shape
    distances, parents = np.full((rows, columns), np.inf), np.full((rows, columns, 2), -1)
    queue = [(0.0, index // columns, index % columns) for index in np.flatnonzero(is_source)]
    for _, row, column in queue:
        distances[row, column] = 0
    order = []
    while queue:
        distance, row, column = heapq.heappop(queue)
        if distance > distances[row, column]:
            continue
        order.append((row, column))
        for i in range(max(row - 1, 0), min(row + 2, rows)):
            for j in range(max(column - 1, 0), min(column + 2, columns)):
                total = distance + costs[i, j] * math.sqrt(abs(i - row) + abs(j - column))
                if total < distances[i, j]:
                    distances[i, j], parents[i, j, 0], parents[i, j, 1] = total, row, column
                    heapq.heappush(queue, (total, i, j))
    return distances, parents, order


@njit(cache=True, nogil=True)
def _accumulate_paths(
    costs: np.ndarray, is_free: np.ndarray, is_unknown: np.ndarray, masses: np.ndarray
) -> np.ndarray:
    """Sum the unknown cells' `masses` along their shortest paths to known free cells."""
    _, parents, order = _search_paths(costs, is_free & ~is_unknown)
    paths = np.zeros_like(masses)
    for row, column in order[::-1]:
        i, j = parents[row, column]
        for room_type in range(masses.shape[2] * is_unknown[row, column]):
            paths[row, column, room_type] += masses[row, column, room_type]
            if is_unknown[i, j]:
                paths[i, j, room_type] += paths[row, column, room_type]
    return paths
