"""A model of Nav2 with its default speeds and tolerances, for evaluation and for tests.

It has the house's true map and pose, as after mapping and with perfect localisation.
"""

import heapq
import math

import numpy as np
from numba import njit

from eqa_core.motion import BODY_RADIUS_METRES, Pose
from eqa_sim_bridge.differential_drive import DifferentialDrive
from eqa_sim_bridge.navigation.floor_grid import FloorGrid
from pemr_nav.nav2.goals import Goal, GoalState, NavigateGoal

CONTROL_PERIOD_SECONDS = 0.05
CELLS_PER_COSTMAP_CELL = 2  # 5 cm
FOOTPRINT_PADDING_METRES = 0.03
INFLATION_COST = 8.0  # per metre, at the footprint's edge
INFLATION_DECAY_PER_METRE = 6.0
PLANNER_TOLERANCE_METRES = 0.5  # by which a blocked goal is moved
GOAL_TOLERANCE_METRES = 0.25
GOAL_TOLERANCE_RADIANS = 0.25
MAX_SPEED = 0.5  # m/s
MIN_SPEED = 0.1
MAX_TURN_SPEED = 1.8  # rad/s
HEADING_GAIN_PER_SECOND = 3.0
FULL_SPEED_CLEARANCE_METRES = 0.45
APPROACH_DISTANCE_METRES = 0.6  # within it, the speed falls with the distance to the goal
LOOKAHEAD_CELLS = 6
ROTATE_IN_PLACE_RADIANS = 0.5
SPIN_SPEED_RANGE = 0.4, 1.0  # rad/s
SPIN_ACCELERATION = 3.2  # rad/s²
PROGRESS_RADIUS_METRES = 0.5
PROGRESS_TIMEOUT_SECONDS = 10.0

Velocity = tuple[float, float]


class Nav2Model:
    """Implements GoalClient: a grid planner, a pure pursuit controller, and the spin behaviour."""

    def __init__(self, grid: FloorGrid, drive: DifferentialDrive) -> None:
        self._drive, self._origin = drive, np.array(grid.origin)
        self._cell_size = grid.cell_size * CELLS_PER_COSTMAP_CELL
        self._clearance = grid.clearance[::CELLS_PER_COSTMAP_CELL, ::CELLS_PER_COSTMAP_CELL]
        margins = self._clearance - BODY_RADIUS_METRES - FOOTPRINT_PADDING_METRES
        self._is_free = margins > 0
        costs = 1 + INFLATION_COST * np.exp(-INFLATION_DECAY_PER_METRE * margins.astype(float))
        self._costs = np.where(self._is_free, costs, np.inf)
        self.failure_message, self._state = "", GoalState.CANCELLED
        self._goal: Goal | None = None

    def send_goal(self, goal: Goal) -> None:
        drive = self._drive
        self._goal, self._state = goal, GoalState.ACTIVE
        self._rotation, self._previous_yaw = 0.0, drive.odometry.yaw
        if isinstance(goal, NavigateGoal):
            pose = drive.pose.compose(drive.odometry.relative_pose_to(goal.pose))
            self._goal_yaw, self._path = pose.yaw, self._plan_path(pose)
            self._progress_pose, self._progress_time = drive.pose, drive.time
            self._has_arrived = False

    def cancel_goal(self) -> None:
        if self._state is GoalState.ACTIVE:
            self._state = GoalState.CANCELLED

    def get_goal_state(self) -> GoalState:
        return self._state

    def compute_velocity(self) -> Velocity:
        """Run one control cycle, which may end the goal. Return m/s and rad/s."""
        if self._goal is None or self._state is not GoalState.ACTIVE:
            return 0.0, 0.0
        if isinstance(self._goal, NavigateGoal):
            return self._follow_path()
        return self._continue_spin(self._goal.angle)

    def _finish_goal(self, failure_message: str = "") -> Velocity:
        self.failure_message = failure_message
        self._state = GoalState.ABORTED if failure_message else GoalState.SUCCEEDED
        return 0.0, 0.0

    def _continue_spin(self, angle: float) -> Velocity:
        yaw = self._drive.odometry.yaw
        self._rotation += math.remainder(yaw - self._previous_yaw, math.tau)
        self._previous_yaw = yaw
        if (remaining := abs(angle) - abs(self._rotation)) <= 0:
            return self._finish_goal()
        speed = np.clip(math.sqrt(2 * SPIN_ACCELERATION * remaining), *SPIN_SPEED_RANGE)
        return 0.0, math.copysign(speed, angle)

    def _follow_path(self) -> Velocity:
        pose, now = self._drive.pose, self._drive.time
        if not len(self._path):
            return self._finish_goal("No path was found.")
        if math.dist(pose[:2], self._progress_pose[:2]) > PROGRESS_RADIUS_METRES:
            self._progress_pose, self._progress_time = pose, now
        if now - self._progress_time > PROGRESS_TIMEOUT_SECONDS:
            return self._finish_goal("Failed to make progress.")
        distances = np.linalg.norm(self._path - pose[:2], axis=1)
        self._has_arrived |= distances[-1] < GOAL_TOLERANCE_METRES
        if self._has_arrived:
            error = math.remainder(self._goal_yaw - pose.yaw, math.tau)
            return (
                self._finish_goal() if abs(error) < GOAL_TOLERANCE_RADIANS else _turn_towards(error)
            )
        self._path = self._path[distances[: 2 * LOOKAHEAD_CELLS].argmin() :]
        x, y = pose.inverse_transform_points(self._path[: LOOKAHEAD_CELLS + 1][-1])
        if abs(bearing := math.atan2(y, x)) > ROTATE_IN_PLACE_RADIANS:
            return _turn_towards(bearing)
        clearance = self._clearance[self._to_cell(pose)]
        scale = min(
            clearance / FULL_SPEED_CLEARANCE_METRES, distances[-1] / APPROACH_DISTANCE_METRES
        )
        speed = float(np.clip(MAX_SPEED * scale, MIN_SPEED, MAX_SPEED))
        return speed, speed * 2 * y / (x * x + y * y)

    def _plan_path(self, goal: Pose) -> np.ndarray:
        """Return (N, 2) positions; none if the goal has no reachable cell within the tolerance."""
        start, end = (self._find_free_cell(pose) for pose in (self._drive.pose, goal))
        cells = _find_cheapest_path(self._costs, start, end) if start and end else np.zeros((0, 2))
        return cells[:, ::-1] * self._cell_size + self._origin

    def _to_cell(self, pose: Pose) -> tuple[int, int]:
        column, row = np.rint((pose[:2] - self._origin) / self._cell_size).astype(int).tolist()
        return row, column

    def _find_free_cell(self, pose: Pose) -> tuple[int, int] | None:
        radius, centre = round(PLANNER_TOLERANCE_METRES / self._cell_size), self._to_cell(pose)
        low, high = (np.maximum(np.add(centre, offset), 0) for offset in (-radius, radius + 1))
        cells = np.argwhere(self._is_free[low[0] : high[0], low[1] : high[1]]) + low
        if not len(cells):
            return None
        row, column = cells[np.linalg.norm(cells - centre, axis=1).argmin()].tolist()
        return row, column


def _turn_towards(angle: float) -> Velocity:
    return 0.0, float(np.clip(HEADING_GAIN_PER_SECOND * angle, -MAX_TURN_SPEED, MAX_TURN_SPEED))


@njit(cache=True, nogil=True)
def _find_cheapest_path(
    costs: np.ndarray, start: tuple[int, int], end: tuple[int, int]
) -> np.ndarray:
    """Return the (N, 2) rows and columns from `start` to `end`. Border cells must be impassable."""
    totals, parents = np.full(costs.shape, np.inf), np.zeros((*costs.shape, 2), np.int64)
    totals[end], queue = 0.0, [(0.0, end[0], end[1])]
    while queue:
        total, row, column = heapq.heappop(queue)
        if (row, column) == start:
            path = [(row, column)]
            while path[-1] != end:
                row, column = parents[path[-1]]
                path.append((row, column))
            return np.array(path)
        if total > totals[row, column]:
            continue
        for next_row in range(row - 1, row + 2):
            for next_column in range(column - 1, column + 2):
                length = math.hypot(next_row - row, next_column - column)
                next_total = total + length * costs[next_row, next_column]
                if next_total < totals[next_row, next_column]:
                    totals[next_row, next_column] = next_total
                    parents[next_row, next_column, 0] = row
                    parents[next_row, next_column, 1] = column
                    heapq.heappush(queue, (next_total, next_row, next_column))
    return np.zeros((0, 2), np.int64)
