"""What the collision monitor allows around the robot, as it reports it to the planner."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from eqa_core.motion import Pose


class CellState(IntEnum):
    """The values are those of the nav_msgs/OccupancyGrid on eqa/drivable_area."""

    UNOBSERVED = -1  # no sensor has shown floor, and none is declared
    FREE = 0
    FLOOR_HAZARD = 99  # a drop or a low obstacle
    OBSTACLE = 100


class DrivableArea(NamedTuple):
    """A grid around the robot. Both poses are in the odometry frame."""

    cells: np.ndarray  # (H, W) int8 CellState, indexed [row = y, column = x]
    resolution: float  # metres per cell
    origin: Pose  # of the outer corner of cell [0, 0]
    move_goal: Pose  # where the active move ends, and so where the next one starts
