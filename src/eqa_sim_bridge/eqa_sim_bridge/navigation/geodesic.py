"""Geodesic distance fields on the floor grid.

scipy.sparse.csgraph gives the same distances, but takes several times as long.
"""

import math

import numpy as np

from eqa_core.kernels import jit_kernel
from eqa_core.motion import BODY_RADIUS_METRES
from eqa_sim_bridge.navigation.floor_grid import CELL_SIZE_METRES, FloorGrid
from eqa_sim_bridge.navigation.goal_region import GoalRegion, contains_position

# With this 16-neighbourhood, grid distance exceeds Euclidean distance by at most 2.8%.
NEIGHBOR_OFFSETS = np.array(
    [(i, j) for i in range(-2, 3) for j in range(-2, 3) if math.gcd(i, j) == 1]
)
NEIGHBOR_DISTANCES_METRES = (
    np.hypot(NEIGHBOR_OFFSETS[:, 0], NEIGHBOR_OFFSETS[:, 1]) * CELL_SIZE_METRES
)
# A bucket is narrower than the shortest edge, so the cells in one cannot improve one another.
BUCKET_METRES = 0.99 * CELL_SIZE_METRES
BUCKET_COUNT = 4  # spans the longest edge
UNREACHED_METRES = 1e9  # finite, as fast math requires


def compute_distance_field(grid: FloorGrid, region: GoalRegion) -> np.ndarray:
    """Return (rows, columns) geodesic metres to `region`; inf in unreachable cells."""
    is_free = grid.clearance >= np.float64(BODY_RADIUS_METRES)
    distances = np.where(
        is_free, UNREACHED_METRES, -1.0
    )  # no path improves on a blocked cell's value
    buckets = np.empty((BUCKET_COUNT, distances.size), np.uint32)
    _propagate_distances(grid.origin, region, distances, buckets, np.zeros(BUCKET_COUNT, np.int64))
    return np.where(is_free & (distances < UNREACHED_METRES), distances, np.inf)


@jit_kernel
def _propagate_distances(
    origin: tuple[float, float],
    region: GoalRegion,
    distances: np.ndarray,
    buckets: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """Dial's algorithm, over flat cell indices. The grid's border is blocked."""
    rows, columns = distances.shape
    for row in range(rows):
        for column in range(columns):
            x = origin[0] + (column + 0.5) * CELL_SIZE_METRES
            y = origin[1] + (row + 0.5) * CELL_SIZE_METRES
            if distances[row, column] > 0 and contains_position(region, x, y):
                distances[row, column], buckets[0, sizes[0]] = 0.0, row * columns + column
                sizes[0] += 1
    cells, level, queued_count = distances.flat, 0, sizes[0]
    while queued_count:
        bucket = level % BUCKET_COUNT
        for index in range(sizes[bucket]):
            cell = buckets[bucket, index]
            distance = cells[cell]
            for edge in range(len(NEIGHBOR_OFFSETS)):
                neighbor = cell + NEIGHBOR_OFFSETS[edge, 0] * columns + NEIGHBOR_OFFSETS[edge, 1]
                old, new = cells[neighbor], distance + NEIGHBOR_DISTANCES_METRES[edge]
                if new < old:
                    cells[neighbor], next_level = new, int(new / BUCKET_METRES)
                    if old / BUCKET_METRES >= next_level + 1:  # or it is in that bucket already
                        target = next_level % BUCKET_COUNT
                        buckets[target, sizes[target]] = neighbor
                        sizes[target] += 1
                        queued_count += 1
        queued_count -= sizes[bucket]
        sizes[bucket], level = 0, level + 1
