"""The collision monitor's grid, which scrolls with the robot.

Kernels work in the grid frame: metres from the grid's first corner, with the odometry frame's axes.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numba import njit

from eqa_core.motion import Pose

CELL_METRES = 0.04
GRID_SIZE_CELLS = 512
MAX_RANGE_METRES = 4.0  # farther measurements are not stored
RANGE_CELLS = round(MAX_RANGE_METRES / CELL_METRES)
MAX_CENTRE_OFFSET_CELLS = 64  # of the robot, before the grid scrolls
BORDER_CELLS = 8  # unused, so that every cell has neighbours
EXCLUSION_MARGIN_KERNEL = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))

FLOOR_CELL = np.dtype(
    [
        ("elevation", np.float32),  # metres above the plane on which the robot stood
        ("relief", np.float32),  # metres above the surrounding floor
        ("weight", np.float32),  # inverse variance of both, in 1/m²
        # Metres below the camera: of the lowest ray that passed over the cell while its floor was
        # out of view, and of a truncated surface that may extend over it. The second is 0 if none.
        ("ray_descent", np.float32),
        ("surface_descent", np.float32),
        ("travel", np.float32),  # the odometer's metres at the measurements, averaged like them
        ("color_votes", np.int16),  # positive if colour shows floor
        ("flags", np.int16),
    ]
)
# Bits of `flags`.
TRAVERSED = 1  # the footprint has covered the cell
DEPTH_HOLE = 2  # the cell's floor was in view, and its depth was invalid
DEPTH_SHADOW = 4  # below the view, on a bearing whose lowest pixels are invalid
COLOR_PASSED = 8  # colour showed no obstacle above the cell
EXCLUDED = 16  # from the start clearance
BELOW_RIM = 32  # one frame showed the cell far below nearby floor

# One measured point per cell. x and y are metres from the cell's corner, and z is its height.
OBSTACLE_CELL = np.dtype([(name, np.float32) for name in ("evidence", "x", "y", "z")])
MIN_OBSTACLE_EVIDENCE = 0.3  # evidence runs from 0 to 1
DEPTH_LAYER, SCAN_LAYER, PREDICTED_LAYER = range(3)

# For functions that run once per cell or pixel, and allocate nothing: counting the references to
# their array arguments would take longer than their work.
compile_cell_kernel = njit(cache=True, _nrt=False, error_model="numpy", forceinline=True)


class LocalMap:
    """A floor layer, and one obstacle layer per sensor, so that no sensor erases another's."""

    def __init__(self) -> None:
        shape = GRID_SIZE_CELLS, GRID_SIZE_CELLS
        self.floor = np.zeros(shape, FLOOR_CELL)
        self.obstacles = np.zeros((3, *shape), OBSTACLE_CELL)
        self._corner = 0, 0  # column and row of the first cell, from the odometry origin

    def to_grid_frame(self, pose: Pose) -> Pose:
        """Return `pose` relative to the grid's first corner."""
        column, row = self._corner
        return Pose(pose.x - column * CELL_METRES, pose.y - row * CELL_METRES, float(pose.yaw))

    def scroll_to(self, pose: Pose) -> Pose:
        """Scroll so that all cells in range of `pose` exist, and return it in the grid frame."""
        x, y, _ = self.to_grid_frame(pose)
        columns, rows = (round(value / CELL_METRES) - GRID_SIZE_CELLS // 2 for value in (x, y))
        if max(abs(columns), abs(rows)) > MAX_CENTRE_OFFSET_CELLS:
            self._corner = self._corner[0] + columns, self._corner[1] + rows
            self.floor = _shift_cells(self.floor, rows, columns)
            self.obstacles = _shift_cells(self.obstacles, rows, columns)
        return self.to_grid_frame(pose)

    def mark_footprint(self, pose: Pose, radius: float) -> None:
        """Record that the floor within `radius` metres of `pose` supports the robot."""
        x, y, _ = self.scroll_to(pose)
        _mark_disc(self.floor, x, y, float(radius))

    def mark_exclusions(self, pose: Pose, polygons: Sequence[np.ndarray]) -> None:
        """Exclude (N, 2) `polygons` in the frame of `pose`, and a margin, from any clearance."""
        pose, mask = self.scroll_to(pose), np.zeros(self.floor.shape, np.uint8)
        for polygon in polygons:
            corners = np.floor(pose.transform_points(polygon) / CELL_METRES).astype(np.int32)
            cv2.fillPoly(mask, [corners], EXCLUDED)
        self.floor["flags"] |= cv2.dilate(mask, EXCLUSION_MARGIN_KERNEL)


def _shift_cells(cells: np.ndarray, rows: int, columns: int) -> np.ndarray:
    shifted = np.zeros(cells.shape, cells.dtype)
    if max(abs(rows), abs(columns)) < GRID_SIZE_CELLS:
        (old_rows, new_rows), (old_columns, new_columns) = (
            [slice(max(n, 0), GRID_SIZE_CELLS + min(n, 0)) for n in (offset, -offset)]
            for offset in (rows, columns)
        )
        raw_type = f"V{cells.itemsize}"  # copies whole records, not field by field
        overlap = cells.view(raw_type)[..., old_rows, old_columns]
        shifted.view(raw_type)[..., new_rows, new_columns] = overlap
    return shifted


@njit(cache=True)
def get_cell_range(coordinate: float, radius: float) -> range:
    """Return the indices of the cells within `radius` metres of `coordinate`, away from edges."""
    first, last = int((coordinate - radius) / CELL_METRES), int((coordinate + radius) / CELL_METRES)
    return range(max(first, BORDER_CELLS), min(last + 1, GRID_SIZE_CELLS - BORDER_CELLS))


@njit(cache=True)
def get_cell_centre(index: int) -> float:
    """Return the grid-frame metres of the middle of a row or column."""
    return (index + 0.5) * CELL_METRES


@njit(cache=True)
def _mark_disc(floor: np.ndarray, x: float, y: float, radius: float) -> None:
    for row in get_cell_range(y, radius):
        for column in get_cell_range(x, radius):
            if (get_cell_centre(column) - x) ** 2 + (get_cell_centre(row) - y) ** 2 < radius**2:
                floor[row, column]["flags"] |= TRAVERSED
