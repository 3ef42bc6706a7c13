"""Copies another mapper's occupancy grid into the cells that the camera has not observed."""

import cv2
import numpy as np

from eqa_core.motion import Pose
from eqa_core.prior_map import PriorMap
from eqa_perception.mapping.grid import FINE_CELL_METRES, MAX_RANGE_METRES, LayeredGrid
from eqa_perception.mapping.occupancy_map import RAY_TRAVERSED, UNKNOWN

# Nav2's default thresholds, in per cent.
MIN_OCCUPIED_VALUE = 65
MAX_FREE_VALUE = 25
MAX_SEEDING_RANGE_METRES = 25.0  # along each axis from the robot; planning time grows with area
# One close view outweighs a seed. No observation has exactly these weights, so they mark seeds.
OCCUPIED_SEED_WEIGHT = np.float32(0.2501)
FREE_SEED_WEIGHT = np.float32(1e-6)
SEED_HEIGHT_METRES = 0.3


def seed_occupancy(grid: LayeredGrid, prior: PriorMap, origin: Pose, robot_pose: Pose) -> None:
    """Replace the seeds in `grid`. `origin` is the corner of `prior`, in the grid's map frame.

    Free cells count as traversed, not observed: a laser scanner shows neither floor nor drops.
    """
    is_occupied = prior.cells >= MIN_OCCUPIED_VALUE
    is_free = (prior.cells >= 0) & (prior.cells <= MAX_FREE_VALUE)
    occupied_points, free_bounds = (
        origin.transform_points(cells * prior.resolution)
        for cells in (np.argwhere(is_occupied)[:, ::-1] + 0.5, _find_corners(is_free))
    )
    radius, position = MAX_SEEDING_RANGE_METRES - MAX_RANGE_METRES, np.array(robot_pose[:2])
    for x, y in free_bounds.clip(position - radius, position + radius).tolist():
        grid.expand_around(x, y)
    occupancy, weight, state = grid["occupancy"], grid["weight"], grid["observation_state"]
    is_seed = (weight == OCCUPIED_SEED_WEIGHT) | (weight == FREE_SEED_WEIGHT)
    occupancy[is_seed] = weight[is_seed] = 0
    state[is_seed & (state == RAY_TRAVERSED)] = UNKNOWN

    # The prior's pixel coordinates of the grid's cell (0, 0), and of one step along each axis.
    centres = (np.array([[0, 0], [1, 0], [0, 1]]) + 0.5) * FINE_CELL_METRES + grid.origin
    first, *steps = origin.inverse_transform_points(centres) / prior.resolution - 0.5
    matrix = np.column_stack([*(steps - first), first])
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    free = cv2.warpAffine(is_free.view(np.uint8), matrix, state.shape[::-1], flags=flags) > 0
    # Sampling alone would miss a wall that is thinner than a cell of the grid.
    occupied = cv2.warpAffine(is_occupied.view(np.uint8), matrix, free.shape[::-1], flags=flags) > 0
    cells = np.floor((occupied_points - grid.origin) / FINE_CELL_METRES)[:, ::-1]
    occupied[tuple(cells[((cells >= 0) & (cells < state.shape)).all(axis=1)].astype(int).T)] = True

    is_unobserved = (weight == 0) & (state <= RAY_TRAVERSED)
    occupied &= is_unobserved
    free &= is_unobserved & ~occupied & (state == UNKNOWN)
    occupancy[occupied], weight[occupied], weight[free] = 1, OCCUPIED_SEED_WEIGHT, FREE_SEED_WEIGHT
    grid["top_height"][occupied] = SEED_HEIGHT_METRES
    state[occupied | free] = RAY_TRAVERSED


def _find_corners(mask: np.ndarray) -> np.ndarray:
    """Return the (4, 2) columns and rows of the bounding box of `mask`; none if it is empty."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    corners = np.array([[x, y], [x + width, y], [x, y + height], [x + width, y + height]], float)
    return corners if width else corners[:0]
