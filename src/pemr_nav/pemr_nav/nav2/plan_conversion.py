"""Converts between the navigator's discrete plans and viewpoints. Poses are in the map frame."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eqa_core.motion import TURN_ANGLE_RADIANS, Action, Pose
from eqa_perception.mapping.grid import FINE_CELL_METRES
from eqa_perception.mapping.occupancy_map import OccupancyMap
from pemr_nav.search.lattice_planner import BORDER_CELLS, Costmap, compute_shortest_paths

MAX_ROUTE_END_ERROR_METRES = 0.3
ROUTE_END_COST_PER_METRE = 40
# A route's cost includes its turns and inflation, so the search extends this far beyond its length.
ROUTE_HORIZON_FACTORS = (1.5, 4)
ROUTE_HORIZON_OFFSET_ACTIONS = 12
MIN_UNBLOCKED_RADIUS_METRES = 0.15  # around the robot


class Viewpoint(NamedTuple):
    pose: Pose  # on arrival
    sweep_angle: float  # radians to turn there, counter-clockwise


def find_viewpoint(start: Pose, plan: Sequence[Action], step_length: float) -> Viewpoint | None:
    """Return where the last step of `plan` ends; None if the plan only turns."""
    pose, viewpoint = start, None
    for action in plan:
        pose = pose.apply_action(action, step_length)
        if action == Action.FORWARD:
            viewpoint = Viewpoint(pose, 0.0)
        elif viewpoint:
            viewpoint = Viewpoint(viewpoint.pose, viewpoint.sweep_angle + sum_turns([action]))
    return viewpoint


def sum_turns(actions: Sequence[Action]) -> float:
    """Return the net rotation of `actions`, in radians."""
    return (actions.count(Action.LEFT) - actions.count(Action.RIGHT)) * TURN_ANGLE_RADIANS


def to_turn_actions(angle: float) -> list[Action]:
    """Return the turns that are nearest to `angle` radians, which may exceed pi."""
    return [Action.LEFT if angle > 0 else Action.RIGHT] * round(abs(angle) / TURN_ANGLE_RADIANS)


def plan_sweep(yaw: float, viewpoint: Viewpoint) -> list[Action]:
    """Return the turns from the heading `yaw` to the end of the viewpoint's sweep."""
    correction = math.remainder(viewpoint.pose.yaw - yaw, math.tau)
    return to_turn_actions(correction + viewpoint.sweep_angle)


def plan_route(
    occupancy: OccupancyMap, start: Pose, viewpoint: Viewpoint, expected_action_count: int
) -> list[Action]:
    """Return a plan from `start` to `viewpoint`, with its sweep; empty if the map has no route."""
    costmap = Costmap.from_occupancy(occupancy, False)
    start, end = map(occupancy.grid.to_grid_frame, (start, viewpoint.pose))
    cell = np.array([start.y, start.x]) / FINE_CELL_METRES
    if not np.all((cell > BORDER_CELLS) & (cell + BORDER_CELLS < costmap.clearance.shape)):
        return []
    for factor in ROUTE_HORIZON_FACTORS:
        horizon = round(factor * expected_action_count) + ROUTE_HORIZON_OFFSET_ACTIONS
        paths = compute_shortest_paths(costmap, start, horizon)
        errors = np.hypot(paths.positions[:, 0] - end.x, paths.positions[:, 1] - end.y)
        if len(near := np.flatnonzero(errors < MAX_ROUTE_END_ERROR_METRES)):
            index = near[(paths.costs[near] + ROUTE_END_COST_PER_METRE * errors[near]).argmin()]
            route = paths.trace_actions(index)
            return route + plan_sweep(start.yaw + sum_turns(route), viewpoint)
    return []


def block_area(occupancy: OccupancyMap, centre: Pose, radius: float, robot: Pose) -> None:
    """Forbid steps that end within `radius` metres of `centre`, until collisions are cleared."""
    mask = occupancy.grid["collision_mask"]
    rows, columns = np.ogrid[: mask.shape[0], : mask.shape[1]]

    def measure_distances(pose: Pose) -> np.ndarray:
        x, y, _ = occupancy.grid.to_grid_frame(pose)
        return np.hypot((columns + 0.5) * FINE_CELL_METRES - x, (rows + 0.5) * FINE_CELL_METRES - y)

    to_centre, to_robot = measure_distances(centre), measure_distances(robot)
    # Cells nearer to the robot than to the centre stay free, so that it can leave.
    mask[(to_centre < np.minimum(radius, to_robot)) & (to_robot > MIN_UNBLOCKED_RADIUS_METRES)] = 1
