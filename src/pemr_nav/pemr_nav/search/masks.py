"""pemr-map's masks of a frame and of the map, for display and for the collision monitor."""

from collections.abc import Sequence

import cv2
import numpy as np

from eqa_core.labels import DRIVABLE_CLASS_INDICES
from eqa_core.motion import Pose
from eqa_core.results import PerceptionMasks
from eqa_perception.mapping.measurement import COLUMNS, PIXEL_RAYS, ROWS, FrameMeasurement
from pemr_nav.search.path_estimator import PathEstimate

MAX_DRAWN_POSES = 60
PATH_RADIUS_FACTOR = 1.15  # times the footprint radius
MAX_FLOOR_RAY_SLOPE = -0.05  # excludes rays near the horizon
MIN_FULL_SCALE_SQUARE_METRES = 5.0  # of `PathEstimate.paths`, so that weak paths stay faint


def draw_masks(
    measurement: FrameMeasurement, classes: np.ndarray, route: Sequence[Pose], radius: float
) -> PerceptionMasks:
    """Return the masks for (H, W) `classes`.

    The path mask is the floor that a footprint of `radius` metres sweeps along `route`, which is
    in the body frame.
    """
    floor = np.isin(classes, DRIVABLE_CLASS_INDICES) & (PIXEL_RAYS[..., 2] < MAX_FLOOR_RAY_SLOPE)
    rays = PIXEL_RAYS[floor]
    points = (rays[:, 0] + 1j * rays[:, 1]) * measurement.camera_height / -rays[:, 2]
    positions = np.unique([complex(pose.x, pose.y) for pose in route[:MAX_DRAWN_POSES]])
    path = np.zeros(classes.shape, np.float32)
    path[floor] = np.abs(points[:, None] - positions).min(axis=1) < radius * PATH_RADIUS_FACTOR
    return PerceptionMasks(path, classes, measurement.depth.reshape(ROWS, COLUMNS))


def draw_map_path_mask(estimate: PathEstimate, cells: np.ndarray) -> np.ndarray:
    """Return the estimated paths through the unknown `MapSnapshot.cells`, from 0 to 1."""
    paths = cv2.resize(estimate.paths, cells.shape[::-1]) * (cells < 0)
    return paths / np.float32(max(paths.max(), MIN_FULL_SCALE_SQUARE_METRES))
