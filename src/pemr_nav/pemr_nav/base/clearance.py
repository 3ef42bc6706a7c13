"""How far the footprint can move straight ahead on the local map, and what limits it."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numba import njit

from eqa_core.drivable_area import CellState
from pemr_nav.base.local_map import (
    CELL_METRES,
    COLOR_PASSED,
    DEPTH_HOLE,
    DEPTH_LAYER,
    DEPTH_SHADOW,
    EXCLUDED,
    MIN_OBSTACLE_EVIDENCE,
    PREDICTED_LAYER,
    SCAN_LAYER,
    TRAVERSED,
    compile_cell_kernel,
    get_cell_centre,
    get_cell_range,
)

MAX_FLOOR_STD_METRES = 0.018  # a cell whose height is less certain is not observed yet
MIN_FLOOR_WEIGHT = MAX_FLOOR_STD_METRES**-2
MAX_RELIEF_METRES = 0.024  # door thresholds are lower
MAX_DEPRESSION_METRES = 0.06  # a shallower drop is found by the step at its edge
MIN_ELEVATION_METRES = 0.012
MAX_RELIEF_STEP_METRES = 0.04  # over STEP_BASELINE_CELLS
MAX_ELEVATION_STEP_METRES = 0.1  # larger, because the body's tilt changes between frames
STEP_BASELINE_CELLS = 2
MIN_HAZARD_CELLS = 3  # of a 3 x 3 neighbourhood
SIGNIFICANCE_STDS = 2.5
MAX_GAP_CELLS = 3  # unobserved cells between observed ones that the wheels can bridge
# Added to the safety margin: these leave the view early, and odometry drifts.
LOW_OBSTACLE_MARGIN_METRES = 0.02
DROP_MARGIN_METRES = 0.05
# The map drifts, so a drop's margin grows with the travel since depth last showed it.
DRIFT_FREE_TRAVEL_METRES = 1.0  # covered by DROP_MARGIN_METRES
DRIFT_PER_METRE = 0.025
MAX_DRIFT_METRES = 0.3
BODY_INSET_METRES = 0.02  # a point this far inside the footprint is a stale measurement
ESCAPE_TOLERANCE_METRES = 0.003  # by which a point inside the margin may come nearer
DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))


class Hazard(IntEnum):
    NONE = 0
    DEPTH_OBSTACLE = 1
    SCAN_OBSTACLE = 2
    PREDICTED_OBSTACLE = 3
    LOW_OBSTACLE = 4
    DROP = 5
    UNOBSERVED_FLOOR = 6
    CONTACT = 7
    INVALID_DEPTH = 8
    INVALID_SCAN = 9


class FloorPolicy(NamedTuple):
    """Which floor is drivable without a depth measurement. Lengths are grid-frame metres."""

    start_x: float
    start_y: float
    blind_radius: float  # around the start, free whatever depth fails to show
    declared_radius: float  # around the start, free unless a sensor casts doubt on it
    has_depth: bool  # colour then counts only where depth is invalid
    travel: float  # the odometer
    hidden_height: float  # a lower point leaves the depth image before the robot reaches it


@compile_cell_kernel
def _is_observed(floor: np.ndarray, row: int, column: int) -> bool:
    cell = floor[row, column]
    return cell["weight"] >= MIN_FLOOR_WEIGHT or cell["flags"] & TRAVERSED != 0


@njit(cache=True)
def has_measured_neighbour(floor: np.ndarray, row: int, column: int) -> bool:
    """Return whether depth has shown the floor of a cell, or of one adjacent to it."""
    for index in range(9):
        if floor[row + index // 3 - 1, column + index % 3 - 1]["weight"] >= MIN_FLOOR_WEIGHT:
            return True
    return False


@compile_cell_kernel
def _is_supported(floor: np.ndarray, policy: FloorPolicy, row: int, column: int) -> bool:
    if _is_observed(floor, row, column):
        return True
    flags = floor[row, column]["flags"]
    if floor[row, column]["color_votes"] > 0 and (flags & DEPTH_HOLE or not policy.has_depth):
        return True
    if flags & EXCLUDED:
        return False
    x, y = get_cell_centre(column) - policy.start_x, get_cell_centre(row) - policy.start_y
    distance = math.sqrt(x * x + y * y)
    if floor[row, column]["surface_descent"] > floor[row, column]["ray_descent"]:
        return False
    is_doubtful = flags & DEPTH_HOLE or (flags & DEPTH_SHADOW and not flags & COLOR_PASSED)
    return distance < policy.blind_radius or (distance < policy.declared_radius and not is_doubtful)


@compile_cell_kernel
def _is_bridged(floor: np.ndarray, policy: FloorPolicy, row: int, column: int) -> bool:
    for di, dj in DIRECTIONS:
        gap, max_gap = 1, MAX_GAP_CELLS - (1 if di and dj else 0)
        for sign in (-1, 1):
            n = sign
            while gap <= max_gap and not _is_supported(
                floor, policy, row + n * di, column + n * dj
            ):
                gap, n = gap + 1, n + sign
        if gap <= max_gap:
            return True
    return False


@compile_cell_kernel
def _is_isolated(floor: np.ndarray, row: int, column: int) -> bool:
    """Return whether the cell's elevation is noise: too few neighbours share half of it."""
    elevation, count = floor[row, column]["elevation"], 0
    if (
        abs(elevation) > MAX_ELEVATION_STEP_METRES
        and floor[row, column]["weight"] > MIN_FLOOR_WEIGHT
    ):
        return False
    for index in range(9):
        other = floor[row + index // 3 - 1, column + index % 3 - 1]
        count += other["elevation"] * elevation >= elevation**2 / 2
    return count < MIN_HAZARD_CELLS


@compile_cell_kernel
def _classify_floor(floor: np.ndarray, policy: FloorPolicy, row: int, column: int) -> Hazard:
    cell = floor[row, column]
    if cell["weight"] > 0 and not _is_isolated(floor, row, column):
        std = cell["weight"] ** -0.5
        # Relief alone also appears on level floor beside a drop, and at the crest of a ramp.
        is_off_plane = cell["elevation"] * math.copysign(1.0, cell["relief"]) > MIN_ELEVATION_METRES
        limit = MAX_RELIEF_METRES if cell["relief"] > 0 else MAX_DEPRESSION_METRES
        if is_off_plane and abs(cell["relief"]) > math.hypot(limit, SIGNIFICANCE_STDS * std):
            return Hazard.LOW_OBSTACLE if cell["relief"] > 0 else Hazard.DROP
        for di, dj in DIRECTIONS:
            for n in (-STEP_BASELINE_CELLS, STEP_BASELINE_CELLS):
                i, j = row + n * di, column + n * dj
                other = floor[i, j]
                if other["weight"] > 0:
                    noise = SIGNIFICANCE_STDS * math.sqrt(std**2 + 1 / other["weight"])
                elif _is_supported(floor, policy, i, j) and not other["flags"] & TRAVERSED:
                    noise = SIGNIFICANCE_STDS * std  # declared floor, at elevation 0
                else:
                    continue
                if abs(cell["elevation"]) < abs(other["elevation"]):
                    continue
                step = cell["elevation"] - other["elevation"]
                common_step = min(abs(step), abs(cell["relief"] - other["relief"]))
                if (
                    abs(step) > MAX_ELEVATION_STEP_METRES + noise
                    or common_step > MAX_RELIEF_STEP_METRES + noise
                ):
                    return Hazard.LOW_OBSTACLE if step > 0 else Hazard.DROP
    if _is_supported(floor, policy, row, column) or _is_bridged(floor, policy, row, column):
        return Hazard.NONE
    return Hazard.UNOBSERVED_FLOOR


@compile_cell_kernel
def _estimate_drift(floor: np.ndarray, policy: FloorPolicy, row: int, column: int) -> float:
    """Return the metres by which a measured cell may have been displaced since."""
    travel = policy.travel - floor[row, column]["travel"] - DRIFT_FREE_TRAVEL_METRES
    return min(max(DRIFT_PER_METRE * travel, 0.0), MAX_DRIFT_METRES)


@compile_cell_kernel
def _is_obstacle(evidence: float, layer: int, policy: FloorPolicy) -> bool:
    """With depth, colour adds no obstacles: where depth is invalid, it withholds the floor."""
    return evidence >= MIN_OBSTACLE_EVIDENCE and not (layer == PREDICTED_LAYER and policy.has_depth)


@njit(cache=True)
def classify_cells(
    floor: np.ndarray,
    obstacles: np.ndarray,
    policy: FloorPolicy,
    first_row: int,
    first_column: int,
    size: int,
    radius: float,
    margin: float,
) -> np.ndarray:
    """Return the (size, size) CellState values that `compute_free_distance` would apply.

    The robot is at the centre. Floor inside the grown margin of a drop is unobserved, since a new
    view of the drop frees it.
    """
    drop_margins = np.zeros((size, size), np.float32)
    cells = np.full((size, size), CellState.UNOBSERVED.value, np.int8)
    # A cell can be bridged only near a supported one, and most of the grid is far from any.
    is_near_support = np.zeros((size + 2 * MAX_GAP_CELLS, size + 2 * MAX_GAP_CELLS), np.bool_)
    for i in range(size):
        for j in range(size):
            if _is_supported(floor, policy, first_row + i, first_column + j):
                cells[i, j] = CellState.FREE.value
    for i in range(1, size - 1):
        for j in range(1, size - 1):
            neighbours = cells[i - 1, j] + cells[i + 1, j] + cells[i, j - 1] + cells[i, j + 1]
            if cells[i, j] == CellState.FREE.value and neighbours:
                is_near_support[i : i + 2 * MAX_GAP_CELLS + 1, j : j + 2 * MAX_GAP_CELLS + 1] = True
    for i in range(size):
        for j in range(size):
            row, column = first_row + i, first_column + j
            is_candidate = is_near_support[i + MAX_GAP_CELLS, j + MAX_GAP_CELLS]
            if floor[row, column]["weight"] > 0 or (is_candidate and cells[i, j]):
                hazard = _classify_floor(floor, policy, row, column)
                if hazard == Hazard.NONE:
                    cells[i, j] = CellState.FREE.value
                elif hazard != Hazard.UNOBSERVED_FLOOR:
                    cells[i, j] = CellState.FLOOR_HAZARD.value
                drift = _estimate_drift(floor, policy, row, column)
                if hazard == Hazard.DROP and drift > 0:
                    drop_margins[i, j] = (margin + DROP_MARGIN_METRES + drift) / CELL_METRES
            for layer in range(len(obstacles)):
                if _is_obstacle(obstacles[layer, row, column]["evidence"], layer, policy):
                    cells[i, j] = CellState.OBSTACLE.value
    _mark_drop_margins(cells, drop_margins, radius / CELL_METRES + 1)
    return cells


@njit(cache=True)
def _mark_drop_margins(cells: np.ndarray, margins: np.ndarray, body_radius: float) -> None:
    """Mark free cells within `margins` as unobserved, except under the body. Lengths are cells."""
    size = len(cells)
    for row in range(size):
        for column in range(size):
            margin = margins[row, column]
            if margin == 0:
                continue
            for i in range(max(row - int(margin), 0), min(row + int(margin) + 1, size)):
                for j in range(max(column - int(margin), 0), min(column + int(margin) + 1, size)):
                    if (
                        cells[i, j] == CellState.FREE.value
                        and (i - row) ** 2 + (j - column) ** 2 < margin**2
                        and (i - size // 2) ** 2 + (j - size // 2) ** 2 > body_radius**2
                    ):
                        cells[i, j] = CellState.UNOBSERVED.value


@njit(cache=True)
def compute_contact_distance(forward: float, left: float, body: float, margin: float) -> float:
    """Return the metres that a disc of radius `body` + `margin` can advance towards a point.

    A point that is inside the margin already may be passed, if it comes no nearer.
    """
    distance = math.sqrt(forward**2 + left**2)
    radius = min(body + margin, distance - ESCAPE_TOLERANCE_METRES)
    if forward <= 0 or abs(left) >= radius or distance < body - BODY_INSET_METRES:
        return math.inf
    return forward - math.sqrt(radius**2 - left**2)


@njit(cache=True)
def compute_free_distance(
    floor: np.ndarray,
    obstacles: np.ndarray,
    policy: FloorPolicy,
    x: float,
    y: float,
    yaw: float,
    radius: float,
    margin: float,
    horizon: float,
) -> tuple[float, Hazard]:
    """Return the free metres ahead of a grid-frame pose, at most `horizon`, and their limit."""
    cos, sin = math.cos(yaw), math.sin(yaw)
    free, limit = horizon, Hazard.NONE
    half_width = radius + margin + DROP_MARGIN_METRES + MAX_DRIFT_METRES + CELL_METRES
    for row in get_cell_range(y + sin * horizon / 2, half_width + horizon / 2):
        for column in get_cell_range(x + cos * horizon / 2, half_width + horizon / 2):
            dx, dy = get_cell_centre(column) - x, get_cell_centre(row) - y
            forward, left = dx * cos + dy * sin, dy * cos - dx * sin
            if abs(left) > half_width or not -CELL_METRES < forward < free + half_width:
                continue
            hazard, floor_margin = _classify_floor(floor, policy, row, column), 0.0
            if hazard == Hazard.DROP:
                floor_margin = margin + DROP_MARGIN_METRES
                floor_margin += _estimate_drift(floor, policy, row, column)
            elif hazard == Hazard.LOW_OBSTACLE:
                floor_margin = margin + LOW_OBSTACLE_MARGIN_METRES
            if hazard != Hazard.NONE:
                distance = compute_contact_distance(forward, left, radius, floor_margin)
                if distance < free:
                    free, limit = distance, hazard
            for layer, hazard in (
                (DEPTH_LAYER, Hazard.DEPTH_OBSTACLE),
                (SCAN_LAYER, Hazard.SCAN_OBSTACLE),
                (PREDICTED_LAYER, Hazard.PREDICTED_OBSTACLE),
            ):
                point = obstacles[layer, row, column]
                if not _is_obstacle(point["evidence"], layer, policy):
                    continue
                dx, dy = column * CELL_METRES + point["x"] - x, row * CELL_METRES + point["y"] - y
                is_low = layer == DEPTH_LAYER and point["z"] < policy.hidden_height
                distance = compute_contact_distance(
                    dx * cos + dy * sin,
                    dy * cos - dx * sin,
                    radius,
                    margin + LOW_OBSTACLE_MARGIN_METRES * is_low,
                )
                if distance < free:
                    free, limit = distance, hazard
    return free, limit
