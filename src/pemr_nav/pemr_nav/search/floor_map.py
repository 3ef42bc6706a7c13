"""The collision monitor's decisions, accumulated in the map frame for the planner.

Positions are in the grid frame of the occupancy map, whose cells are divided in four here.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from eqa_core.drivable_area import CellState, DrivableArea
from eqa_core.motion import Pose
from eqa_perception.mapping.grid import FINE_CELL_METRES, LayeredGrid

FLOOR_CELLS_PER_FINE = 2
FLOOR_CELL_METRES = FINE_CELL_METRES / FLOOR_CELLS_PER_FINE
# Farther obstacles are left to the occupancy map: two maps that differ by a few degrees of heading
# would close a distant doorway between them.
MAX_OBSTACLE_RANGE_METRES = 1.5
MAX_DISTANCE_METRES = 1.5  # exceeds the radius and inflation of an indoor robot
NEIGHBOUR_KERNEL = np.ones((3, 3), np.uint8)
MAX_LOOK_FAILURES = 2  # a cell that this many looks did not show is impassable
# A refused step stays blocked until this many more cells around its end are free.
REFUSAL_EXPIRY_CELLS = 6
REFUSAL_WINDOW_CELLS = 8


class Refusal(NamedTuple):
    x: float  # of the end of the step, in the map frame
    y: float
    free_cell_count: int  # within REFUSAL_WINDOW_CELLS, when it was refused


class FloorMap:
    def __init__(self, grid: LayeredGrid) -> None:
        self.grid, self._origin = grid, grid.origin
        self.cells = np.zeros((0, 0), np.int8)  # CellState
        self.look_failures = np.zeros((0, 0), np.uint8)
        self.is_hidden = np.zeros((0, 0), bool)  # no reachable pose can show the cell's floor
        self._refusals: list[Refusal] = []

    def integrate_area(self, area: DrivableArea, odometry: Pose, pose: Pose) -> None:
        """Overwrite the cells in `area`. The robot is at `odometry`, or `pose` in the map frame."""
        self._match_grid_size()
        robot = self.grid.to_grid_frame(pose)
        radius = min(area.cells.shape) * area.resolution / 2
        window = self.get_window(robot.x, robot.y, radius)
        cells = self.cells[window]
        first_y, first_x = ((axis.start + 0.5) * FLOOR_CELL_METRES for axis in window)
        x, y, yaw = area.origin.relative_pose_to(
            odometry.compose(robot.relative_pose_to(Pose(first_x, first_y, 0.0)))
        )
        cos, sin = FLOOR_CELL_METRES * math.cos(yaw), FLOOR_CELL_METRES * math.sin(yaw)
        matrix = np.array([[cos, -sin, x], [sin, cos, y]]) / area.resolution - [0, 0, 0.5]
        latest = cv2.warpAffine(
            area.cells.view(np.uint8),
            matrix,
            cells.shape[::-1],
            cells.view(np.uint8).copy(),
            cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP,
            cv2.BORDER_TRANSPARENT,
        ).view(np.int8)
        rows, columns = np.ogrid[window]
        squared_cells = (rows - robot.y / FLOOR_CELL_METRES) ** 2
        squared_cells = squared_cells + (columns - robot.x / FLOOR_CELL_METRES) ** 2
        is_distant = squared_cells > (MAX_OBSTACLE_RANGE_METRES / FLOOR_CELL_METRES) ** 2
        is_new_obstacle = (latest == CellState.OBSTACLE) & (cells != CellState.OBSTACLE)
        latest[is_distant & is_new_obstacle] = CellState.FREE
        cells[:] = latest
        self._refusals = [
            refusal
            for refusal in self._refusals
            if self._count_free_cells(refusal.x, refusal.y)
            < refusal.free_cell_count + REFUSAL_EXPIRY_CELLS
        ]

    def record_refusal(self, end: Pose) -> None:
        """Block the steps that end at the map-frame `end`."""
        self._refusals.append(Refusal(end.x, end.y, self._count_free_cells(end.x, end.y)))

    def clear_failures(self) -> None:
        """Allow refused steps and failed looks to be tried again."""
        self._refusals.clear()
        self.look_failures[:] = 0

    def get_window(self, x: float, y: float, radius: float) -> tuple[slice, slice]:
        """Return the rows and columns of the cells within `radius` metres of (x, y)."""
        rows, columns = (
            slice(
                max(int((centre - radius) / FLOOR_CELL_METRES), 0),
                min(int((centre + radius) / FLOOR_CELL_METRES) + 1, size),
            )
            for centre, size in zip((y, x), self.cells.shape, strict=True)
        )
        return rows, columns

    def compute_hazard_clearance(self) -> np.ndarray:
        """Return the (H, W) metres to the nearest obstacle, low obstacle or drop."""
        # The monitor's margin to floor hazards is about one cell more than that to obstacles.
        hazards = cv2.dilate(
            (self.cells == CellState.FLOOR_HAZARD).view(np.uint8), NEIGHBOUR_KERNEL
        )
        clearance = compute_distances(hazards.view(bool) | (self.cells == CellState.OBSTACLE))
        for refusal in self._refusals:
            x, y, _ = self.grid.to_grid_frame(Pose(refusal.x, refusal.y, 0.0))
            clearance[self.get_window(x, y, FLOOR_CELL_METRES)] *= -1
        return clearance

    def find_unobservable_cells(self) -> np.ndarray:
        """Return the (H, W) mask of unobserved floor that a look is not expected to show."""
        is_unobservable = self.is_hidden | (self.look_failures >= MAX_LOOK_FAILURES)
        return is_unobservable & (self.cells == CellState.UNOBSERVED)

    def _count_free_cells(self, x: float, y: float) -> int:
        x, y, _ = self.grid.to_grid_frame(Pose(x, y, 0.0))
        window = self.get_window(x, y, REFUSAL_WINDOW_CELLS * FLOOR_CELL_METRES)
        return int(np.count_nonzero(self.cells[window] == CellState.FREE))

    def _match_grid_size(self) -> None:
        """Pad the layers as the occupancy map has been padded."""
        shape = np.array(self.grid["occupancy"].shape) * FLOOR_CELLS_PER_FINE
        if tuple(shape) == self.cells.shape:
            return
        before = np.rint(np.subtract(self._origin, self.grid.origin)[::-1] / FLOOR_CELL_METRES)
        pads = np.column_stack([before, shape - self.cells.shape - before]).astype(int)
        self.cells = np.pad(self.cells, pads, constant_values=CellState.UNOBSERVED)
        self.look_failures = np.pad(self.look_failures, pads)
        self.is_hidden, self._origin = np.pad(self.is_hidden, pads), self.grid.origin


def compute_distances(mask: np.ndarray) -> np.ndarray:
    """Return the (H, W) float32 metres from each floor cell to the nearest one in `mask`.

    Distances are clipped at MAX_DISTANCE_METRES.
    """
    # Outside the bounding box of the exceptions, every cell is like the grid's corner.
    background = bool(mask[0, 0])
    distances = np.full(mask.shape, 0.0 if background else MAX_DISTANCE_METRES, np.float32)
    left, top, width, height = cv2.boundingRect((mask != background).view(np.uint8))
    border = math.ceil(MAX_DISTANCE_METRES / FLOOR_CELL_METRES)
    window = np.s_[
        max(top - border, 0) : top + height + border, max(left - border, 0) : left + width + border
    ]
    cells = cv2.distanceTransform((~mask[window]).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    distances[window] = np.minimum(cells * np.float32(FLOOR_CELL_METRES), MAX_DISTANCE_METRES)
    return distances
