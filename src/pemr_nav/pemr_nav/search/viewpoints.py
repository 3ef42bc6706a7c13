"""Viewpoint selection: the next best view for exploration, and close views of one object.

Positions are in the grid frame. Gains are in square metres of TargetBelief; costs are in actions.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from eqa_core.motion import Action
from eqa_perception.mapping.grid import COARSE_CELL_METRES, FINE_CELL_METRES
from eqa_perception.mapping.occupancy_map import OccupancyMap
from pemr_nav.search.belief import TargetBelief
from pemr_nav.search.lattice_planner import (
    SECTOR_COUNT,
    TURNS_PER_SECTOR,
    ShortestPathTree,
)
from pemr_nav.search.view_gain import FORWARD, LEFT, RIGHT, compute_ray_gains, to_direction_index

ACTIONS = tuple(Action)
RAY_COUNT = 2 * SECTOR_COUNT  # per full turn
VIEWPOINT_SPACING_METRES = 2 * COARSE_CELL_METRES

MIN_BEARING_COSINE = math.cos(math.radians(16))
MIN_VIEW_DIRECTION_COSINE = math.cos(math.radians(65))
REPEATED_VIEW_DISTANCE_METRES = 0.55
FAR_COST_PER_METRE = 25
NEAR_COST_PER_METRE = 40
UNOBSERVED_SIDE_COST = 30
REPEATED_VIEW_COST = 40
OCCLUSION_COST = 60


class ScoredPlan(NamedTuple):
    """Actions with their expected gain. Plans compare by `utility`, the gain per action."""

    utility: float
    gain: float
    actions: list[Action]


NO_PLAN = ScoredPlan(0, 0, [])
BEYOND_HORIZON = ScoredPlan(np.inf, 0, [])  # requests a search with a larger cost horizon


class UtilityConfig(NamedTuple):
    """Parameters of utility = gain / (cost + cost_offset)."""

    cost_offset: float
    min_gain: float  # a viewpoint with less has no utility
    turn_cost: float = 1.0  # per turn action at the viewpoint
    uniform_gain: bool = False  # count every gain as 1, which selects the nearest viewpoint
    path_weight: float = 0.0  # of `TargetBelief.path_mass` in the gain, per metre


class InspectionTarget(NamedTuple):
    """An object to view at close range. All lengths are in metres."""

    x: float
    y: float
    z: float
    radius: float
    min_range: float
    max_range: float
    view_direction_x: float  # unit vector from the object towards its earlier viewpoints
    view_direction_y: float


class Viewpoints(NamedTuple):
    """One row per viewpoint and turn direction, with the turns of highest utility."""

    utilities: np.ndarray
    gains: np.ndarray
    indices: np.ndarray  # into the ShortestPathTree
    sectors: np.ndarray  # to turn on arrival, counter-clockwise

    def trace_actions(self, paths: ShortestPathTree, row: int) -> list[Action]:
        """Return the path to the viewpoint in `row`, followed by its turns."""
        actions = _trace_viewpoint(
            paths.sectors, paths.parents, self.indices[row], self.sectors[row]
        )
        return [ACTIONS[action] for action in actions.tolist()]


def score_viewpoints(
    paths: ShortestPathTree, belief: TargetBelief, config: UtilityConfig
) -> Viewpoints:
    """Return every reachable viewpoint whose gain exceeds `config.min_gain`."""
    return Viewpoints(*_score_viewpoints(paths, belief, config))


def select_next_best_view(
    paths: ShortestPathTree, belief: TargetBelief, config: UtilityConfig
) -> ScoredPlan:
    """Return the plan of highest utility: a path and then turns in place. It may be empty."""
    viewpoints = score_viewpoints(paths, belief, config)
    if not len(viewpoints.utilities):
        return NO_PLAN
    row = int(viewpoints.utilities.argmax())
    actions = viewpoints.trace_actions(paths, row)
    return ScoredPlan(float(viewpoints.utilities[row]), float(viewpoints.gains[row]), actions)


def plan_inspection(
    paths: ShortestPathTree,
    occupancy: OccupancyMap,
    target: InspectionTarget,
    visited: np.ndarray,
    camera_height: float,
) -> tuple[float, list[Action]]:
    """Return the cost and actions of the cheapest view of `target`; the cost is inf if none.

    Viewpoints near the (N, 2) positions `visited` are penalised.
    """
    obstacles, top_heights = occupancy.compute_obstacle_mask(), occupancy.grid["top_height"]
    cost, index = _minimize_view_cost(paths, obstacles, top_heights, target, visited, camera_height)
    return cost, paths.trace_actions(index)


@njit(cache=True, nogil=True)
def _trace_viewpoint(
    sectors: np.ndarray, parents: np.ndarray, index: int, final_sectors: int
) -> np.ndarray:
    """As `ShortestPathTree.trace_actions`, which is too slow for every candidate."""
    actions = [LEFT if final_sectors > 0 else RIGHT] * (TURNS_PER_SECTOR * abs(final_sectors))
    while index:
        change = (sectors[index] - sectors[parents[index]]) % SECTOR_COUNT
        for _ in range(TURNS_PER_SECTOR if change else 1):
            actions.append(FORWARD if change == 0 else LEFT if change == 1 else RIGHT)
        index = parents[index]
    return np.array(actions[::-1])


@njit(cache=True, nogil=True, fastmath=True)
def _score_viewpoints(
    paths: ShortestPathTree, belief: TargetBelief, config: UtilityConfig
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each viewpoint cell is scored once, from the cheapest state in it."""
    rows, columns = belief.mass.shape
    scored = np.zeros((rows // 2 + 1, columns // 2 + 1), np.bool_)
    utilities, view_gains = np.zeros(2 * scored.size), np.empty(2 * scored.size)
    indices, sectors = np.empty(2 * scored.size, np.int64), np.empty(2 * scored.size, np.int64)
    angles = paths.yaw + (np.arange(RAY_COUNT) + 0.5) * (math.tau / RAY_COUNT)
    cosines, sines, gains = np.cos(angles), np.sin(angles), np.empty(RAY_COUNT)
    directions = np.array([to_direction_index(angle) for angle in angles])
    count, side_rays = 0, max(round(belief.horizontal_fov / 2 / math.tau * RAY_COUNT), 1)
    for index in range(len(paths.costs)):
        x, y = paths.positions[index, 0], paths.positions[index, 1]
        row, column = int(y / VIEWPOINT_SPACING_METRES), int(x / VIEWPOINT_SPACING_METRES)
        if scored[row, column]:
            continue
        scored[row, column] = True
        compute_ray_gains(belief, x, y, cosines, sines, directions, config.path_weight, gains)
        heading_ray, arrival_gain = 2 * paths.sectors[index], 0.0
        for ray in range(heading_ray - side_rays, heading_ray + side_rays):
            arrival_gain += gains[ray % RAY_COUNT] if index else 0.0  # the start view is mapped
        for side in (1, -1):
            gain = arrival_gain
            for turns in range(SECTOR_COUNT - side_rays + 1):
                if turns:
                    edge = side_rays + 2 * turns - 2 if side > 0 else -side_rays - 2 * turns
                    ray = heading_ray + edge
                    gain += gains[ray % RAY_COUNT] + gains[(ray + 1) % RAY_COUNT]
                cost = paths.costs[index] + config.turn_cost * TURNS_PER_SECTOR * turns
                utility = (1.0 if config.uniform_gain else gain) / (cost + config.cost_offset)
                if gain > config.min_gain and utility > utilities[count]:
                    utilities[count], view_gains[count] = utility, gain
                    indices[count], sectors[count] = index, side * turns
            count += utilities[count] > 0
    return utilities[:count], view_gains[:count], indices[:count], sectors[:count]


@njit(cache=True, nogil=True, fastmath=True)
def _minimize_view_cost(
    paths: ShortestPathTree,
    obstacles: np.ndarray,
    top_heights: np.ndarray,
    target: InspectionTarget,
    visited: np.ndarray,
    camera_height: float,
) -> tuple[float, int]:
    angles = paths.yaw + np.arange(SECTOR_COUNT) * (math.tau / SECTOR_COUNT)
    cosines, sines, best_cost, best_index = np.cos(angles), np.sin(angles), np.inf, 0
    for index in range(len(paths.costs)):
        cost = float(paths.costs[index])
        if cost >= best_cost:
            break
        x, y, sector = paths.positions[index, 0], paths.positions[index, 1], paths.sectors[index]
        dx, dy = target.x - x, target.y - y
        distance = math.sqrt(dx * dx + dy * dy) + 1e-6
        if dx * cosines[sector] + dy * sines[sector] < MIN_BEARING_COSINE * distance:
            continue
        excess, deficit = max(distance - target.max_range, 0), max(target.min_range - distance, 0)
        cost += FAR_COST_PER_METRE * excess + NEAR_COST_PER_METRE * deficit
        projection = -dx * target.view_direction_x - dy * target.view_direction_y
        cost += UNOBSERVED_SIDE_COST * (projection < MIN_VIEW_DIRECTION_COSINE * distance)
        for n in range(len(visited)):
            separation = math.hypot(x - visited[n, 0], y - visited[n, 1])
            cost += REPEATED_VIEW_COST * (separation < REPEATED_VIEW_DISTANCE_METRES)
        if cost >= best_cost:
            continue
        for step in range(int((distance - target.radius) / (FINE_CELL_METRES / 2))):
            fraction = step * FINE_CELL_METRES / 2 / distance
            row = int((y + dy * fraction) / FINE_CELL_METRES)
            column = int((x + dx * fraction) / FINE_CELL_METRES)
            ray_height = min(camera_height + (target.z - camera_height) * fraction, 1)
            if obstacles[row, column] and top_heights[row, column] > ray_height:
                cost += OCCLUSION_COST
                break
        if cost < best_cost:
            best_cost, best_index = cost, index
    return best_cost, best_index
