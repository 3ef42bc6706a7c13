"""The ground-truth floor grid: obstacles, clearance and collision checks."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit

from eqa_core import EqaError
from eqa_core.motion import BODY_HEIGHT_METRES, BODY_RADIUS_METRES, STEP_LENGTH_METRES
from eqa_sim_bridge.houses.model import House

CELL_SIZE_METRES = 0.025
BORDER_METRES = 0.5  # blocked padding, so that a step from a free cell stays inside the grid
GROUND_CLEARANCE_METRES = 0.04  # lower geometry, such as a rug, is not an obstacle
COLLISION_SAMPLE_SPACING_METRES = 0.05


class FloorGrid(NamedTuple):
    """Grids indexed [row = y, column = x], whose outer corner is at `origin`."""

    origin: tuple[float, float]
    cell_size: float
    blocked: np.ndarray  # bool
    clearance: np.ndarray  # float32 metres to the nearest obstacle; 0 in unreachable cells
    rooms: np.ndarray  # int16 index into House.rooms; -1 outside
    step: float = STEP_LENGTH_METRES  # metres per forward action

    def get_clearance(self, x: float, y: float) -> float:
        """Return the clearance in metres at (x, y)."""
        return get_clearance.py_func(self, x, y)

    def to_cell_indices(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the row and column indices of (..., 2 or more) `points`, clipped to the grid."""
        column = ((points[..., 0] - self.origin[0]) / self.cell_size).astype(int)
        row = ((points[..., 1] - self.origin[1]) / self.cell_size).astype(int)
        return row.clip(0, self.blocked.shape[0] - 1), column.clip(0, self.blocked.shape[1] - 1)


def build_floor_grid(
    house: House, triangles: np.ndarray, body_height: float = BODY_HEIGHT_METRES
) -> FloorGrid:
    """Return the grid for (T, 3, 3) `triangles`. Only the largest drivable component is free."""
    corners = np.concatenate([room.outline for room in house.rooms])
    low, high = corners.min(axis=0) - BORDER_METRES, corners.max(axis=0) + BORDER_METRES
    columns, rows = np.ceil((high - low) / CELL_SIZE_METRES).astype(int)
    rooms = np.full((rows, columns), -1, np.int16)
    for index, room in enumerate(house.rooms):
        cv2.fillPoly(rooms, [((room.outline - low) / CELL_SIZE_METRES).astype(np.int32)], index)
    free = (rooms >= 0).astype(np.uint8)
    rasterise_obstacles(free, triangles, float(low[0]), float(low[1]), body_height)

    clearance = cv2.distanceTransform(free, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) * CELL_SIZE_METRES
    has_clearance = (clearance >= BODY_RADIUS_METRES).astype(np.uint8)
    count, components = cv2.connectedComponents(has_clearance, connectivity=4)
    if count == 1:
        raise EqaError(
            f"House {house.name} has no floor with a clearance of "
            f"{BODY_RADIUS_METRES} m, the robot's radius."
        )
    reachable = components == 1 + np.bincount(components.ravel())[1:].argmax()
    row, column = np.unravel_index(reachable.argmax(), reachable.shape)
    cv2.floodFill(free, None, (int(column), int(row)), 2)
    return FloorGrid(
        (float(low[0]), float(low[1])), CELL_SIZE_METRES, free != 2, clearance * reachable, rooms
    )


@njit(inline="always")
def get_clearance(grid: FloorGrid, x: float, y: float) -> float:
    """Return the clearance in metres at (x, y), clamped to the grid."""
    column, row = (
        int((x - grid.origin[0]) / CELL_SIZE_METRES),
        int((y - grid.origin[1]) / CELL_SIZE_METRES),
    )
    rows, columns = grid.clearance.shape
    return grid.clearance[min(max(row, 0), rows - 1), min(max(column, 0), columns - 1)]


@njit(cache=True, nogil=True)
def compute_step_clearance(grid: FloorGrid, x: float, y: float, cos: float, sin: float) -> float:
    """Return the minimum clearance in metres along a forward step in direction (cos, sin)."""
    min_clearance = np.inf
    sample_count = round(grid.step / COLLISION_SAMPLE_SPACING_METRES)
    for sample in range(1, sample_count + 1):
        distance = grid.step * sample / sample_count
        min_clearance = min(
            min_clearance, get_clearance(grid, x + distance * cos, y + distance * sin)
        )
    return min_clearance


@njit(cache=True, nogil=True)
def rasterise_obstacles(
    free: np.ndarray, triangles: np.ndarray, left: float, bottom: float, body_height: float
) -> None:
    """Clear triangle outlines in `free`. Their interiors are unreachable, so need no fill."""
    points = np.empty((7, 2))
    for t in range(len(triangles)):
        # Clip the outline to the robot's height range.
        count = 0
        for corner in range(3):
            next_corner = (corner + 1) % 3
            z, dz = triangles[t, corner, 2], triangles[t, next_corner, 2] - triangles[t, corner, 2]
            if max(z, z + dz) < GROUND_CLEARANCE_METRES or min(z, z + dz) > body_height:
                continue
            for end in range(2):
                height = min(max(z + end * dz, GROUND_CLEARANCE_METRES), body_height)
                fraction = (height - z) / dz if abs(dz) > 1e-6 else end
                for axis in range(2):
                    start = triangles[t, corner, axis]
                    points[count, axis] = start + fraction * (
                        triangles[t, next_corner, axis] - start
                    )
                count += 1
        for index in range(count):
            x, y = (
                (points[index, 0] - left) / CELL_SIZE_METRES,
                (points[index, 1] - bottom) / CELL_SIZE_METRES,
            )
            dx = (points[(index + 1) % count, 0] - left) / CELL_SIZE_METRES - x
            dy = (points[(index + 1) % count, 1] - bottom) / CELL_SIZE_METRES - y
            sample_count = math.ceil(max(abs(dx), abs(dy))) + 1
            for sample in range(sample_count):
                column, row = (
                    int(x + dx * sample / sample_count),
                    int(y + dy * sample / sample_count),
                )
                if 0 <= row < free.shape[0] and 0 <= column < free.shape[1]:
                    free[row, column] = 0
