"""The map's layers on the coarse grid, and the path estimator's input."""

from typing import NamedTuple

import numpy as np
from numba import njit

from eqa_core.labels import ROOMS
from eqa_perception.mapping.grid import FINE_CELLS_PER_COARSE, LayeredGrid
from eqa_perception.mapping.occupancy_map import OBSERVED, UNKNOWN

OCCLUDER_HEIGHT_FRACTION = 0.98  # of the camera height
MIN_OPAQUE_FRACTION = 0.15  # of a cell's area
FEATURE_STRIDE = 2  # coarse cells per feature cell
WINDOW_SIZE = 40  # feature cells per side
WINDOW_CELLS = WINDOW_SIZE * FEATURE_STRIDE  # the same in coarse cells: 19.2 m
WINDOW_MARGIN_CELLS = 6  # at least this far from a window's edge to the cells that it predicts for
GEOMETRY_CHANNEL_COUNT = 6
FEATURE_CHANNEL_COUNT = GEOMETRY_CHANNEL_COUNT + len(ROOMS)
MIN_WALL_SQUARE_METRES = 0.02  # of `wall_evidence`
PROXIMITY_RANGE_METRES = 3.0  # the range of a view at which the proximity channel is 0.5
ROOM_TYPE_PSEUDOCOUNT = 0.0005


class CellFractions(NamedTuple):
    """(H, W) float32 fractions of each coarse cell's area."""

    unknown: np.ndarray  # that no ray has traversed
    floor: np.ndarray  # observed as floor
    occupied: np.ndarray
    tall: np.ndarray  # occupied up to the camera's height


def compute_cell_fractions(
    grid: LayeredGrid, obstacles: np.ndarray, camera_height: float
) -> CellFractions:
    """Downsample `grid`'s fine layers and the fine mask `obstacles`."""
    occluder_height = OCCLUDER_HEIGHT_FRACTION * min(float(camera_height), 1.0)
    return CellFractions(
        *_count_fine_cells(
            grid["observation_state"], obstacles, grid["top_height"], occluder_height
        )
    )


def list_windows(fractions: CellFractions) -> list[tuple[int, int]]:
    """Return the first row and column of each window needed to cover the known cells.

    Windows overlap by at least twice WINDOW_MARGIN_CELLS, and may extend beyond the grid.
    """
    is_known, starts = fractions.unknown < 1, []
    for axis in (1, 0):
        indices = np.flatnonzero(is_known.any(axis=axis))
        first, last = (int(indices[0]), int(indices[-1])) if len(indices) else (0, 0)
        stride = WINDOW_CELLS - 2 * WINDOW_MARGIN_CELLS
        count = (last - first) // stride + 1
        start = (first + last - WINDOW_CELLS - (count - 1) * stride) // 2
        starts.append([start + index * stride for index in range(count)])
    return [(row, column) for row in starts[0] for column in starts[1]]


def extract_features(
    grid: LayeredGrid, fractions: CellFractions, window: tuple[int, int]
) -> np.ndarray:
    """Return the (FEATURE_CHANNEL_COUNT, WINDOW_SIZE, WINDOW_SIZE) features, from 0 to 1.

    The channels are: known, floor, occupied, tall, wall, the proximity of the nearest view, and
    the observed probability of each room type.
    """
    layers = (grid[name] for name in ("wall_evidence", "min_range", "room_types"))
    return _pool_window(fractions, *layers, *window)


@njit(cache=True, nogil=True)
def _count_fine_cells(
    state: np.ndarray, obstacles: np.ndarray, top_height: np.ndarray, occluder_height: float
) -> np.ndarray:
    scale = FINE_CELLS_PER_COARSE
    counts = np.zeros((4, state.shape[0] // scale, state.shape[1] // scale), np.float32)
    counts[0] = scale**2
    for fine_row in range(state.shape[0]):
        for fine_column in range(state.shape[1]):
            cell_state, is_obstacle = state[fine_row, fine_column], obstacles[fine_row, fine_column]
            if cell_state == UNKNOWN and not is_obstacle:
                continue
            row, column = fine_row // scale, fine_column // scale
            counts[0, row, column] -= cell_state != UNKNOWN
            counts[1, row, column] += cell_state == OBSERVED and not is_obstacle
            counts[2, row, column] += is_obstacle
            is_tall = is_obstacle and top_height[fine_row, fine_column] > occluder_height
            counts[3, row, column] += is_tall
    return counts / np.float32(scale**2)


@njit(cache=True, nogil=True)
def _pool_window(
    fractions: CellFractions,
    wall_evidence: np.ndarray,
    min_range: np.ndarray,
    room_types: np.ndarray,
    first_row: int,
    first_column: int,
) -> np.ndarray:
    features = np.zeros((FEATURE_CHANNEL_COUNT, WINDOW_SIZE, WINDOW_SIZE), np.float32)
    totals = np.full((WINDOW_SIZE, WINDOW_SIZE), ROOM_TYPE_PSEUDOCOUNT, np.float32)
    rows, columns = wall_evidence.shape
    unknown, floor, occupied, tall = fractions
    weight = 1 / FEATURE_STRIDE**2
    for row in range(max(first_row, 0), min(first_row + WINDOW_CELLS, rows)):
        for column in range(max(first_column, 0), min(first_column + WINDOW_CELLS, columns)):
            i, j = (row - first_row) // FEATURE_STRIDE, (column - first_column) // FEATURE_STRIDE
            features[0, i, j] += weight * (1 - unknown[row, column])
            features[1, i, j] += weight * floor[row, column]
            features[2, i, j] += weight * occupied[row, column]
            features[3, i, j] += weight * (tall[row, column] > MIN_OPAQUE_FRACTION)
            features[4, i, j] += weight * (wall_evidence[row, column] > MIN_WALL_SQUARE_METRES)
            features[5, i, j] += weight / (1 + min_range[row, column, 0] / PROXIMITY_RANGE_METRES)
            for room_type in range(room_types.shape[2]):
                evidence = room_types[row, column, room_type]
                features[GEOMETRY_CHANNEL_COUNT + room_type, i, j] += evidence
                totals[i, j] += evidence
    for channel in range(GEOMETRY_CHANNEL_COUNT, FEATURE_CHANNEL_COUNT):
        features[channel] /= totals
    return features
