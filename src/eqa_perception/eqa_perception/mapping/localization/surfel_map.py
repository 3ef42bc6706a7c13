"""The localisation map: surfels with a spatial hash, and the free space of each height band."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from eqa_core.motion import Pose
from eqa_perception.mapping.grid import (
    COARSE_CELL_METRES,
    FINE_CELL_METRES,
    FINE_CELLS_PER_COARSE,
    LayeredGrid,
)
from eqa_perception.mapping.localization.range_scan import (
    BAND,
    BAND_COUNT,
    COLOR,
    LABEL,
    LABEL_VOTES,
    LENGTH,
    MAX_SURFEL_RANGE_METRES,
    MISS_COUNT,
    NO_LABEL,
    NODE,
    NORMAL_X,
    NORMAL_Y,
    PRECISION,
    SURFEL_WIDTH,
    RangeScan,
    X,
    Y,
    transform_surfels,
)
from eqa_perception.mapping.visual_odometry import solve_symmetric

NEVER_FREE = np.iinfo(np.uint16).max  # in the free_since layer; above every node index
NO_MATCH = -1
IN_FREE_SPACE = -2  # no match, where the map shows that there is no surface
MAP_SURFEL_LENGTH_METRES = 0.14
MIN_NORMAL_COSINE = 0.8
MAX_TANGENT_OFFSET_METRES = 0.16
MATCH_GATE_METRES = 0.24  # along the normal; at most one cell of the hash
MERGE_GATE_METRES = 0.16
MAX_PRECISION = 2.0**16  # a surfel is then fixed, so that biased odometry cannot drag it
MAX_LABEL_VOTES = 5
RAY_END_MARGIN_METRES = 0.2
RAY_END_MARGIN_FRACTION = 0.03
PIERCING_DEPTH_METRES = 0.35  # a ray that ends this far behind a surfel has passed through it
MAX_MISS_COUNT = 5  # keyframes that see through a surfel, after which it is removed
ALIGNMENT_ITERATIONS = 5
MAP_STD_METRES = 0.01
CORRELATED_SURFEL_COUNT = 4  # neighbouring surfels share their errors
ROBUST_SCALE_METRES = 0.05


class SurfelIndex(NamedTuple):
    """A SurfelMap as the kernels take it. Each coarse cell and band has a linked list."""

    surfels: np.ndarray
    heads: np.ndarray
    successors: np.ndarray
    free_since: np.ndarray
    origin_x: float
    origin_y: float


class ScanFit(NamedTuple):
    """Metres of surface, summed over height bands."""

    matched: float
    in_free_space: float
    pierced: float  # of the map's surfels

    @property
    def conflicting(self) -> float:
        return self.in_free_space + self.pierced


def exceeds_conflict(fits: Sequence[ScanFit], limits: tuple[float, float]) -> bool:
    """Return whether the total conflict exceeds `limits`: metres, and a multiple of the matches."""
    matched = sum(fit.matched for fit in fits)
    return sum(fit.conflicting for fit in fits) > max(limits[0], limits[1] * matched)


class SurfelMap:
    def __init__(self) -> None:
        self.grid = LayeredGrid()
        self.grid.add_layer("heads", False, np.int32, (BAND_COUNT,), NO_MATCH)
        # The pose graph node that first observed each cell to be free.
        self.grid.add_layer("free_since", True, np.uint16, (BAND_COUNT,), NEVER_FREE)
        self.replace_surfels(np.zeros((0, SURFEL_WIDTH)))

    @property
    def surfels(self) -> np.ndarray:
        """A copy of the (N, SURFEL_WIDTH) surfels, in the map frame."""
        rows = self._rows[: self._count]
        return rows[rows[:, MISS_COUNT] < MAX_MISS_COUNT]

    @property
    def index(self) -> SurfelIndex:
        grid = self.grid
        return SurfelIndex(
            self._rows, grid["heads"], self._successors, grid["free_since"], *grid.origin
        )

    def replace_surfels(self, surfels: np.ndarray, spare_count: int = 0) -> None:
        """Rebuild the hash from `surfels`, with capacity for at least `spare_count` more."""
        self._count = len(surfels)
        self._rows = np.zeros((2 * self._count + 4 * spare_count, SURFEL_WIDTH))
        self._rows[: self._count] = surfels
        self._successors = np.zeros(len(self._rows), np.int32)
        self.grid["heads"][:] = NO_MATCH
        if self._count:
            _link_surfels(self.index, 0, self._count)

    def align_surfels(
        self, surfels: np.ndarray, prior: Pose, information: np.ndarray, max_node: int = NEVER_FREE
    ) -> tuple[Pose, np.ndarray]:
        """Return the pose of the frame of `surfels` by point-to-line ICP, and its information.

        The `prior` has the (3, 3) `information`. Only surfels of nodes below `max_node` are used.
        """
        pose, total = np.array(prior, float), np.empty((3, 3))
        _run_icp(self.index, surfels, pose, information, max_node, total)
        return Pose(*pose.tolist()), total

    def match_surfels(self, surfels: np.ndarray, max_node: int = NEVER_FREE) -> np.ndarray:
        """Return a row of `index.surfels`, NO_MATCH or IN_FREE_SPACE per map-frame surfel."""
        return _match_surfels(self.index, surfels, max_node)

    def measure_fit(self, scan: RangeScan, pose: Pose) -> tuple[ScanFit, np.ndarray]:
        """Return how `scan` fits the map at `pose`, and the node of each surfel that it matches."""
        matches = self.match_surfels(transform_surfels(scan.surfels, pose))
        pierced = _cast_rays(self.index, scan.rays, *map(float, pose), NEVER_FREE)
        lengths = scan.surfels[:, LENGTH]
        fit = ScanFit(
            float(lengths @ (matches >= 0)),
            float(lengths @ (matches == IN_FREE_SPACE)),
            len(pierced) * MAP_SURFEL_LENGTH_METRES,
        )
        return fit, self._rows[matches[matches >= 0], NODE]

    def integrate_scan(self, scan: RangeScan, pose: Pose, node: int) -> None:
        """Fuse `scan`, taken at the map-frame `pose`. What is new belongs to `node`."""
        self.grid.expand_around(pose.x, pose.y)
        if self._count + len(scan.surfels) > len(self._rows):
            self.replace_surfels(self.surfels, len(scan.surfels))
        self._rows[_cast_rays(self.index, scan.rays, *map(float, pose), node), MISS_COUNT] += 1
        surfels = transform_surfels(scan.surfels, pose)
        self._count = _fuse_surfels(self.index, self._count, surfels, node)


@njit(inline="always")
def _locate_cell(index: SurfelIndex, x: float, y: float, size: float) -> tuple[int, int]:
    return math.floor((y - index.origin_y) / size), math.floor((x - index.origin_x) / size)


@njit(cache=True, nogil=True)
def _link_surfels(index: SurfelIndex, first: int, end: int) -> None:
    surfels, heads = index.surfels, index.heads
    for i in range(first, end):
        row, column = _locate_cell(index, surfels[i, X], surfels[i, Y], COARSE_CELL_METRES)
        if 0 <= row < heads.shape[0] and 0 <= column < heads.shape[1]:
            band = int(surfels[i, BAND])
            index.successors[i], heads[row, column, band] = heads[row, column, band], i


@njit(cache=True, nogil=True)
def _find_nearest_surfel(
    index: SurfelIndex, x: float, y: float, nx: float, ny: float, band: int, max_node: int
) -> tuple[int, bool]:
    """Return the nearest compatible surfel or NO_MATCH, and whether any surfel is near."""
    surfels, heads = index.surfels, index.heads
    row, column = _locate_cell(index, x, y, COARSE_CELL_METRES)
    best, best_distance, has_neighbor = NO_MATCH, np.inf, False
    for r in range(max(row - 1, 0), min(row + 2, heads.shape[0])):
        for c in range(max(column - 1, 0), min(column + 2, heads.shape[1])):
            i = heads[r, c, band]
            while i >= 0:
                if surfels[i, NODE] < max_node and surfels[i, MISS_COUNT] < MAX_MISS_COUNT:
                    dx, dy = x - surfels[i, X], y - surfels[i, Y]
                    mx, my = surfels[i, NORMAL_X], surfels[i, NORMAL_Y]
                    distance = dx * dx + dy * dy
                    has_neighbor |= distance < MATCH_GATE_METRES**2
                    if (
                        distance < best_distance
                        and nx * mx + ny * my > MIN_NORMAL_COSINE
                        and abs(dx * mx + dy * my) < MATCH_GATE_METRES
                        and abs(dx * my - dy * mx) < MAX_TANGENT_OFFSET_METRES
                    ):
                        best, best_distance = i, distance
                i = index.successors[i]
    return best, has_neighbor


@njit(cache=True, nogil=True)
def _match_surfels(index: SurfelIndex, query: np.ndarray, max_node: int) -> np.ndarray:
    matches, free_since = np.empty(len(query), np.int64), index.free_since
    for j in range(len(query)):
        x, y, band = query[j, X], query[j, Y], int(query[j, BAND])
        matches[j], has_neighbor = _find_nearest_surfel(
            index, x, y, query[j, NORMAL_X], query[j, NORMAL_Y], band, max_node
        )
        row, column = _locate_cell(index, x, y, FINE_CELL_METRES)
        is_inside = 0 <= row < free_since.shape[0] and 0 <= column < free_since.shape[1]
        is_alone = matches[j] < 0 and not has_neighbor
        if is_alone and is_inside and free_since[row, column, band] < max_node:
            matches[j] = IN_FREE_SPACE
    return matches


@njit(cache=True, nogil=True)
def _run_icp(
    index: SurfelIndex,
    query: np.ndarray,
    pose: np.ndarray,
    information: np.ndarray,
    max_node: int,
    hessian: np.ndarray,
) -> None:
    """Update `pose` from its prior mean and fill `hessian`, with a shrinking Cauchy loss."""
    surfels, prior, jacobian, gradient = index.surfels, pose.copy(), np.empty(3), np.empty(3)
    for iteration in range(ALIGNMENT_ITERATIONS):
        scale = max(MATCH_GATE_METRES / 2**iteration, ROBUST_SCALE_METRES)
        for a in range(3):
            gradient[a] = 0
            for b in range(3):
                hessian[a, b] = information[a, b]
                gradient[a] += information[a, b] * (pose[b] - prior[b])
        cos, sin = math.cos(pose[2]), math.sin(pose[2])
        for j in range(len(query)):
            dx, dy = cos * query[j, X] - sin * query[j, Y], sin * query[j, X] + cos * query[j, Y]
            nx = cos * query[j, NORMAL_X] - sin * query[j, NORMAL_Y]
            ny = sin * query[j, NORMAL_X] + cos * query[j, NORMAL_Y]
            x, y = pose[0] + dx, pose[1] + dy
            i = _find_nearest_surfel(index, x, y, nx, ny, int(query[j, BAND]), max_node)[0]
            if i < 0:
                continue
            nx, ny = surfels[i, NORMAL_X], surfels[i, NORMAL_Y]
            residual = (x - surfels[i, X]) * nx + (y - surfels[i, Y]) * ny
            variance = 1 / query[j, PRECISION] + 1 / surfels[i, PRECISION] + MAP_STD_METRES**2
            weight = 1 / (variance * CORRELATED_SURFEL_COUNT * (1 + (residual / scale) ** 2))
            jacobian[0], jacobian[1], jacobian[2] = nx, ny, ny * dx - nx * dy
            for a in range(3):
                gradient[a] += weight * jacobian[a] * residual
                for b in range(3):
                    hessian[a, b] += weight * jacobian[a] * jacobian[b]
        step = solve_symmetric(hessian, gradient)
        for a in range(3):
            pose[a] -= step[a]


@njit(cache=True, nogil=True)
def _fuse_surfels(index: SurfelIndex, count: int, scan: np.ndarray, node: int) -> int:
    """Merge each of `scan` into a surfel, along its normal, or append it. Return the new count."""
    surfels = index.surfels
    for new in scan:
        i = _find_nearest_surfel(
            index,
            new[X],
            new[Y],
            new[NORMAL_X],
            new[NORMAL_Y],
            int(new[BAND]),
            np.int64(NEVER_FREE),
        )[0]
        old = surfels[max(i, 0)]
        dx, dy, nx, ny = new[X] - old[X], new[Y] - old[Y], old[NORMAL_X], old[NORMAL_Y]
        offset = dx * nx + dy * ny
        is_beside = abs(dx * ny - dy * nx) > 0.75 * MAP_SURFEL_LENGTH_METRES
        if i < 0 or is_beside or abs(offset) > MERGE_GATE_METRES:
            for k in range(SURFEL_WIDTH):
                surfels[count, k] = new[k]
            surfels[count, LENGTH], surfels[count, NODE] = MAP_SURFEL_LENGTH_METRES, node
            _link_surfels(index, count, count + 1)
            count += 1
            continue
        fraction = new[PRECISION] / (old[PRECISION] + new[PRECISION])
        if old[PRECISION] < MAX_PRECISION:
            old[X], old[Y] = old[X] + fraction * offset * nx, old[Y] + fraction * offset * ny
            nx, ny = nx + fraction * (new[NORMAL_X] - nx), ny + fraction * (new[NORMAL_Y] - ny)
            old[NORMAL_X], old[NORMAL_Y] = nx / math.hypot(nx, ny), ny / math.hypot(nx, ny)
        old[PRECISION] = min(old[PRECISION] + new[PRECISION], MAX_PRECISION)
        old[MISS_COUNT] = max(old[MISS_COUNT] - 1, 0)
        if new[LABEL] == NO_LABEL:
            continue
        for k in range(COLOR, COLOR + 3):
            old[k] += (1 if old[LABEL] == NO_LABEL else fraction) * (new[k] - old[k])
        # Boyer-Moore majority vote.
        if not old[LABEL_VOTES]:
            old[LABEL] = new[LABEL]
        vote = 1 if old[LABEL] == new[LABEL] else -1
        old[LABEL_VOTES] = min(old[LABEL_VOTES] + vote, MAX_LABEL_VOTES)
    return count


@njit(cache=True, nogil=True)
def _cast_rays(
    index: SurfelIndex, rays: np.ndarray, x: float, y: float, yaw: float, node: int
) -> np.ndarray:
    """Mark the cells of `rays` as free since `node`. Return the rows of the pierced surfels."""
    surfels, heads, free_since = index.surfels, index.heads, index.free_since
    is_pierced, cos, sin = np.zeros(len(surfels), np.bool_), math.cos(yaw), math.sin(yaw)
    for ray in rays:
        start_x, start_y = x + cos * ray[0] - sin * ray[1], y + sin * ray[0] + cos * ray[1]
        dx, dy, band = ray[2] - ray[0], ray[3] - ray[1], int(ray[4])
        length = math.hypot(dx, dy) + 1e-9
        ux, uy = (cos * dx - sin * dy) / length, (sin * dx + cos * dy) / length
        free_length = length * (1 - RAY_END_MARGIN_FRACTION) - RAY_END_MARGIN_METRES
        last_cell = -1, -1
        for step in range(int(min(free_length, MAX_SURFEL_RANGE_METRES) / FINE_CELL_METRES)):
            metres = step * FINE_CELL_METRES
            row, column = _locate_cell(
                index, start_x + ux * metres, start_y + uy * metres, FINE_CELL_METRES
            )
            if not (0 <= row < free_since.shape[0] and 0 <= column < free_since.shape[1]):
                break
            free_since[row, column, band] = min(free_since[row, column, band], node)
            cell = row // FINE_CELLS_PER_COARSE, column // FINE_CELLS_PER_COARSE
            i, last_cell = heads[cell[0], cell[1], band] if cell != last_cell else NO_MATCH, cell
            while i >= 0:
                dx, dy = surfels[i, X] - start_x, surfels[i, Y] - start_y
                cosine = -(ux * surfels[i, NORMAL_X] + uy * surfels[i, NORMAL_Y])
                is_pierced[i] |= (
                    abs(dx * uy - dy * ux) < cosine * MAP_SURFEL_LENGTH_METRES / 2
                    and (length - dx * ux - dy * uy) * cosine > PIERCING_DEPTH_METRES
                    and surfels[i, MISS_COUNT] < MAX_MISS_COUNT
                )
                i = index.successors[i]
    return np.flatnonzero(is_pierced)
