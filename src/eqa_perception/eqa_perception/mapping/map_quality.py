"""Decides whether a map is reliable enough for a search of it to count as complete."""

import math

import numpy as np

from eqa_core.floor_plane import FloorEstimator
from eqa_core.labels import DRIVABLE_CLASS_INDICES
from eqa_perception.cell_grid import CELL_SIZE_PIXELS
from eqa_perception.mapping.measurement import (
    CELL_RAYS,
    COLUMNS,
    MEASURED_DEPTH_ERROR,
    ROWS,
    FrameMeasurement,
)

MIN_FRAME_COUNT = 12  # about one full turn; no search completes in fewer
MIN_FLOOR_PROBABILITY = 0.8
MAX_FLOOR_HEIGHT_METRES = 0.06  # of a floor cell on which colour and depth agree
MAX_FLOOR_HEIGHT_SLOPE = 2 * MEASURED_DEPTH_ERROR  # added per metre of depth
MAX_FLOOR_CONFLICT_FRACTION = 0.3
MIN_FLOOR_CELL_COUNT = 50  # for that fraction to be meaningful
MAX_ALIGNMENT_FAILURE_FRACTION = 0.8  # about half fail on a glossy floor
MIN_ALIGNMENT_COUNT = 10
HORIZON_CELLS = slice((ROWS // 2) * COLUMNS, (ROWS // 2 + 1) * COLUMNS)
MIN_HORIZON_FRAME_FRACTION = 0.5
MAX_BLANK_FRAME_FRACTION = 0.25
CELL_CENTRES = slice(CELL_SIZE_PIXELS // 2, None, CELL_SIZE_PIXELS)


class MapQuality:
    """Statistics of a map's keyframes that reveal faults which its geometry cannot absorb."""

    def __init__(self) -> None:
        self._frame_count = self._blank_frame_count = self._horizon_frame_count = 0
        self._floor_cell_count = self._floor_conflict_count = 0

    def add_frame(self, measurement: FrameMeasurement, is_blank: bool = False) -> None:
        """Count the cells that colour shows to be floor, and that depth puts at another height."""
        self._frame_count += 1
        self._blank_frame_count += is_blank
        self._horizon_frame_count += bool(measurement.is_valid[HORIZON_CELLS].any())
        if measurement.measured_depth is None:
            return
        is_floor = measurement.classes[:, DRIVABLE_CLASS_INDICES].sum(1) > MIN_FLOOR_PROBABILITY
        is_floor &= measurement.measured_depth[CELL_CENTRES, CELL_CENTRES].ravel() > 0
        depth = measurement.depth[is_floor]
        heights = np.abs(depth * CELL_RAYS[is_floor, 2] + measurement.camera_height)
        is_conflict = heights > MAX_FLOOR_HEIGHT_METRES + MAX_FLOOR_HEIGHT_SLOPE * depth
        self._floor_cell_count += len(depth)
        self._floor_conflict_count += int(np.count_nonzero(is_conflict))

    def describe_fault(
        self, floor: FloorEstimator | None, alignment_count: int, alignment_failure_count: int
    ) -> str:
        """Return why the map cannot be trusted, or "". `floor` is None without measured depth."""
        if self._blank_frame_count > MAX_BLANK_FRAME_FRACTION * self._frame_count:
            return f"{self._blank_frame_count / self._frame_count:.0%} of the frames are blank"
        if self._frame_count < MIN_FRAME_COUNT:
            return ""
        conflict_fraction = self._floor_conflict_count / max(
            self._floor_cell_count, MIN_FLOOR_CELL_COUNT
        )
        failure_fraction = alignment_failure_count / max(alignment_count, MIN_ALIGNMENT_COUNT)
        if conflict_fraction > MAX_FLOOR_CONFLICT_FRACTION:
            return (
                f"depth contradicts {conflict_fraction:.0%} of the floor that colour shows; "
                "check the camera's mount transform and depth scale"
            )
        if floor is not None and not floor.is_calibrated:
            return (
                "depth has not shown the floor plane, so the camera's tilt is uncertain by "
                f"{math.degrees(floor.tilt_std):.0f}°"
            )
        if failure_fraction > MAX_ALIGNMENT_FAILURE_FRACTION:
            return f"{failure_fraction:.0%} of the keyframes contradict odometry"
        if self._horizon_frame_count < MIN_HORIZON_FRAME_FRACTION * self._frame_count:
            return "the colour camera does not see the horizon; reduce its pitch"
        return ""
