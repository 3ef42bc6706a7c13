"""An occupancy grid from another mapper, such as Nav2's map server or slam_toolbox."""

from dataclasses import dataclass

import numpy as np

from eqa_core.motion import Pose


@dataclass(frozen=True, eq=False)
class PriorMap:
    cells: np.ndarray  # int8 [row = y, column = x]: -1 unknown, or 0 (free) to 100 (occupied)
    resolution: float  # metres per cell
    origin: Pose  # the outer corner of cell [0, 0], in the parent frame of `View.map_transform`
