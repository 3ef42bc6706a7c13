"""A tour of every room, driven from ground truth as a person with a joystick would drive it."""

import itertools
from collections.abc import Iterator

import numpy as np

from eqa_core.motion import BODY_RADIUS_METRES, HEADING_COUNT, TURN_ANGLE_RADIANS, Action
from eqa_sim_bridge.navigation.geodesic import compute_distance_field
from eqa_sim_bridge.navigation.goal_region import REGION_CELL_SIZE_METRES, GoalRegion
from eqa_sim_bridge.simulator import Simulator

WAYPOINT_SAMPLE_COUNT = 300
WAYPOINT_RADIUS_METRES = 0.3
ROUTE_MARGIN_METRES = 0.04  # beyond the body's radius
PREFERRED_CLEARANCE_METRES = 0.4
CLEARANCE_COST = 0.6  # metres of route per metre below the preferred clearance
TURN_COST_METRES = 0.012
MAX_STEPS_PER_METRE = 8  # of the route; a waypoint that takes more is skipped
STEP_FRACTIONS = np.linspace(0.2, 1, 5)
TURN_COUNTS = np.arange(-HEADING_COUNT // 2, HEADING_COUNT // 2)


def generate_tour_actions(simulator: Simulator, rng: np.random.Generator) -> Iterator[Action]:
    """Yield actions without end. The caller must execute each on `simulator` before the next.

    Each round visits a random position in every room. The first round turns a full circle there.
    """
    for round_index in itertools.count():
        yield from generate_round_actions(simulator, rng, is_survey=not round_index)


def generate_round_actions(
    simulator: Simulator, rng: np.random.Generator, is_survey: bool
) -> Iterator[Action]:
    """Yield one round. A survey visits the nearest room next, and turns a full circle in each."""
    world = simulator.world
    waypoints = world.sample_poses(rng, WAYPOINT_SAMPLE_COUNT)[:, :2]
    _, indices = np.unique(world.get_room_indices(waypoints), return_index=True)
    remaining = list(waypoints[indices])
    while remaining:
        distances = np.linalg.norm(np.array(remaining) - simulator.pose[:2], axis=1)
        index = distances.argmin() if is_survey else rng.integers(len(remaining))
        yield from _drive_to_waypoint(simulator, remaining.pop(index))
        yield from [Action.LEFT] * (HEADING_COUNT if is_survey else 1)


def _drive_to_waypoint(simulator: Simulator, waypoint: np.ndarray) -> Iterator[Action]:
    grid, radius = simulator.world.floor_grid, WAYPOINT_RADIUS_METRES
    x, y = waypoint.tolist()
    mask = np.ones((round(2 * radius / REGION_CELL_SIZE_METRES),) * 2, bool)
    region = GoalRegion((x - radius, y - radius), mask, (x, y), (0.0, 0.0), radius)
    narrowed = grid._replace(clearance=grid.clearance - np.float32(ROUTE_MARGIN_METRES))
    field = compute_distance_field(narrowed, region)
    distance = field[grid.to_cell_indices(np.array(simulator.pose))]
    for _ in range(
        round(MAX_STEPS_PER_METRE * min(distance, field[field < np.inf].max(initial=0)))
    ):
        pose = simulator.pose
        yaws = pose.yaw + TURN_COUNTS * TURN_ANGLE_RADIANS
        steps = grid.step * np.column_stack([np.cos(yaws), np.sin(yaws)])
        cells = grid.to_cell_indices(pose[:2] + STEP_FRACTIONS[:, None, None] * steps)
        clearance, distances = grid.clearance[cells], field[cells][-1]
        costs = distances + TURN_COST_METRES * np.abs(TURN_COUNTS)
        costs += CLEARANCE_COST * (PREFERRED_CLEARANCE_METRES - clearance[-1]).clip(min=0)
        costs[clearance.min(axis=0) < BODY_RADIUS_METRES + ROUTE_MARGIN_METRES / 2] = np.inf
        if costs[best := costs.argmin()] == np.inf:
            return
        yield from [Action.LEFT if TURN_COUNTS[best] > 0 else Action.RIGHT] * abs(TURN_COUNTS[best])
        yield Action.FORWARD
        if not distances[best]:
            return
