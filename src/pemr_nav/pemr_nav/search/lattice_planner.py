"""Shortest action sequences on a state lattice, from one pose to every reachable pose.

Positions are in the grid frame: metres from `LayeredGrid.origin`. Costs are in actions.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eqa_core.kernels import jit_inline, jit_kernel
from eqa_core.motion import HEADING_COUNT, TURN_ANGLE_RADIANS, Action, Pose
from eqa_core.robot import RobotConfig
from eqa_perception.mapping.grid import FINE_CELL_METRES
from eqa_perception.mapping.occupancy_map import UNKNOWN, OccupancyMap
from pemr_nav.search.floor_map import FLOOR_CELL_METRES

MAX_STEP_LENGTH_METRES = 0.5  # clearance is sampled at only three points of a step
MIN_PLANNING_RADIUS_METRES = 0.1  # a smaller footprint could cross a wall between those points
BORDER_CELLS = 8  # no pose is nearer to the grid's edge, so that a step stays on the grid
TURNS_PER_SECTOR = 2  # halves the number of states
SECTOR_COUNT = HEADING_COUNT // TURNS_PER_SECTOR
LATTICE_CELL_METRES = 2 * FINE_CELL_METRES  # poses in one cell and sector are one state
# Margins are added to the footprint radius.
INNER_INFLATION_METRES = 0.08
INNER_INFLATION_COST = 4
OUTER_INFLATION_METRES = 0.15
OUTER_INFLATION_COST = 1
UNKNOWN_COST = 2  # of a step that ends in an unknown cell
MAX_UNKNOWN_STEPS = 2  # per path
MAX_STEP_COST = 1 + UNKNOWN_COST + INNER_INFLATION_COST
UNOBSERVED_FLOOR_COST = 6  # added to a step that the monitor allows only after a look
BUCKET_COUNT = 16  # Dial's algorithm; a step costs at most this minus 1
FLOOR_SAMPLE_COUNT = 4  # per step
NO_FLOOR_LAYER = np.zeros((0, 0), np.float32)
FORWARD, LEFT, RIGHT = range(3)
# A state in the queue. Each bucket is a list of the states with one cost, linked by `next`.
QUEUED_STATE = np.dtype(
    [
        ("x", "f8"),
        ("y", "f8"),
        ("parent", "i4"),
        ("next", "i4"),
        ("sector", "i2"),
        ("unknown", "i2"),
    ],
    align=True,
)


class Costmap(NamedTuple):
    """Fine layers of the occupancy map, and the robot's dimensions."""

    clearance: np.ndarray  # metres to the nearest obstacle
    observation_state: np.ndarray
    collision_mask: np.ndarray
    radius: float = RobotConfig.radius  # metres
    step_length: float = RobotConfig.step_length  # metres
    safety_margin: float = RobotConfig.safety_margin  # metres; the collision monitor's
    # From a FloorMap, and empty without a collision monitor. Metres to the nearest cell that is
    # impassable, negative where a step was refused; and to the nearest unobserved floor.
    hazard_clearance: np.ndarray = NO_FLOOR_LAYER
    floor_clearance: np.ndarray = NO_FLOOR_LAYER
    allows_unobserved_floor: bool = False

    @classmethod
    def from_occupancy(cls, occupancy: OccupancyMap, high_threshold: bool) -> "Costmap":
        """Return the costmap for `occupancy.robot`. See `compute_obstacle_mask` for the flag."""
        return cls(
            occupancy.compute_clearance(high_threshold),
            occupancy.grid["observation_state"],
            occupancy.grid["collision_mask"],
            float(max(occupancy.robot.radius, MIN_PLANNING_RADIUS_METRES)),
            float(occupancy.robot.step_length),
            float(occupancy.robot.safety_margin),
        )


class ShortestPathTree(NamedTuple):
    """One entry per reachable state, in order of cost. Entry 0 is the start."""

    positions: np.ndarray  # (N, 2)
    sectors: np.ndarray  # (N,) headings, counter-clockwise from `yaw`
    costs: np.ndarray  # (N,)
    parents: np.ndarray  # (N,) entry indices
    yaw: float  # radians, of the start
    exhausted: bool  # no reachable state lies beyond the cost horizon

    def trace_actions(self, index: int) -> list[Action]:
        """Return the actions from the start to entry `index`."""
        actions: list[Action] = []
        while index:
            parent = self.parents[index]
            turns = make_turn_actions(int(self.sectors[index] - self.sectors[parent]))
            actions += turns or [Action.FORWARD]
            index = parent
        return actions[::-1]


def make_turn_actions(sectors: int) -> list[Action]:
    """Return the fewest turns that change the heading by `sectors`, counter-clockwise."""
    sectors = (sectors + SECTOR_COUNT // 2) % SECTOR_COUNT - SECTOR_COUNT // 2
    return [Action.LEFT if sectors > 0 else Action.RIGHT] * abs(sectors) * TURNS_PER_SECTOR


def compute_shortest_paths(costmap: Costmap, start: Pose, horizon: int) -> ShortestPathTree:
    """Return the tree of all states that cost at most `horizon` to reach from `start`."""
    rows, columns = costmap.observation_state.shape
    best_costs = np.full((rows // 2 + 1, columns // 2 + 1, SECTOR_COUNT), horizon + 1, np.int16)
    capacity = (np.count_nonzero(costmap.observation_state) // 2 + 200) * SECTOR_COUNT
    tree = (
        np.empty((capacity, 2)),
        *(np.empty(capacity, dtype) for dtype in (np.int8, np.int16, np.int32)),
    )
    angles = start.yaw + np.arange(SECTOR_COUNT) * (math.tau / SECTOR_COUNT)
    count, exhausted = _search_lattice(
        costmap,
        float(start.x),
        float(start.y),
        np.cos(angles),
        np.sin(angles),
        horizon,
        best_costs,
        np.empty(capacity, QUEUED_STATE),
        np.full(BUCKET_COUNT, -1),
        tree,
    )
    positions, sectors, costs, parents = (column[:count] for column in tree)
    return ShortestPathTree(positions, sectors, costs, parents, start.yaw, exhausted)


def is_collision_free(costmap: Costmap, pose: Pose, actions: Sequence[Action]) -> bool:
    """Return whether no step of `actions`, executed from `pose`, is blocked."""
    return count_free_actions(costmap, pose, actions) == len(actions)


def count_free_actions(costmap: Costmap, pose: Pose, actions: Sequence[Action]) -> int:
    """Return how many of `actions`, executed from `pose`, precede the first blocked step."""
    return _count_free_actions(costmap, *map(float, pose), np.array(actions, np.int8))


@jit_kernel
def _count_free_actions(
    costmap: Costmap, x: float, y: float, yaw: float, actions: np.ndarray
) -> int:
    for index in range(len(actions)):
        if actions[index] == FORWARD:
            cos, sin = math.cos(yaw), math.sin(yaw)
            if not _compute_step_cost(costmap, x, y, cos, sin):
                return index
            x, y = x + costmap.step_length * cos, y + costmap.step_length * sin
        elif actions[index] in (LEFT, RIGHT):
            yaw += TURN_ANGLE_RADIANS if actions[index] == LEFT else -TURN_ANGLE_RADIANS
    return len(actions)


@jit_inline
def _measure_step_clearance(
    layer: np.ndarray, x: float, y: float, dx: float, dy: float, required: float
) -> float:
    """Return the least value of a floor `layer` along a step, or 0 if the step is blocked."""
    u, v = x / FLOOR_CELL_METRES, y / FLOOR_CELL_METRES
    du, dv = dx / FLOOR_CELL_METRES, dy / FLOOR_CELL_METRES
    at_start, at_end = abs(layer[int(v), int(u)]), layer[int(v + dv), int(u + du)]
    minimum = at_end
    for sample in range(1, FLOOR_SAMPLE_COUNT):
        fraction = sample / FLOOR_SAMPLE_COUNT
        minimum = min(minimum, abs(layer[int(v + dv * fraction), int(u + du * fraction)]))
    is_escape = minimum >= at_start and at_end > at_start
    return minimum if minimum >= required or is_escape else 0.0


@jit_inline
def _compute_step_cost(costmap: Costmap, x: float, y: float, cos: float, sin: float) -> int:
    """Return 0 if blocked. Inside the collision margin, a step must increase the clearance."""
    clearance = costmap.clearance
    du = cos * costmap.step_length / FINE_CELL_METRES
    dv = sin * costmap.step_length / FINE_CELL_METRES
    u, v = x / FINE_CELL_METRES, y / FINE_CELL_METRES
    row, column = int(v + dv), int(u + du)
    at_start, at_end = clearance[int(v), int(u)], clearance[row, column]
    minimum = min(
        clearance[int(v + dv / 3), int(u + du / 3)],
        clearance[int(v + dv * 2 / 3), int(u + du * 2 / 3)],
        at_end,
    )
    required = costmap.radius + costmap.safety_margin
    if costmap.collision_mask[row, column] or minimum < min(required, at_start):
        return 0
    if minimum < required and at_end <= at_start:
        return 0
    cost = 1 + (UNKNOWN_COST if costmap.observation_state[row, column] == UNKNOWN else 0)
    if len(costmap.hazard_clearance):
        dx, dy = cos * costmap.step_length, sin * costmap.step_length
        to_hazard = _measure_step_clearance(costmap.hazard_clearance, x, y, dx, dy, required)
        to_unobserved = _measure_step_clearance(
            costmap.floor_clearance, x, y, dx, dy, costmap.radius
        )
        if not to_hazard or not (to_unobserved or costmap.allows_unobserved_floor):
            return 0
        minimum = min(minimum, to_hazard)
        if not to_unobserved:
            cost += UNOBSERVED_FLOOR_COST
        elif to_unobserved < costmap.radius + FLOOR_CELL_METRES:
            minimum = min(minimum, to_unobserved)
    if minimum < costmap.radius + INNER_INFLATION_METRES:
        return cost + INNER_INFLATION_COST
    return cost + (OUTER_INFLATION_COST if minimum < costmap.radius + OUTER_INFLATION_METRES else 0)


@jit_kernel
def _search_lattice(
    costmap: Costmap,
    x: float,
    y: float,
    cosines: np.ndarray,
    sines: np.ndarray,
    horizon: int,
    best_costs: np.ndarray,
    queue: np.ndarray,
    heads: np.ndarray,
    tree: tuple[np.ndarray, ...],
) -> tuple[int, bool]:
    """Fill the arrays of `tree` by Dial's algorithm. Return their length, and `exhausted`.

    States keep exact positions, so that paths are executable as planned.
    """
    positions, sectors, costs, parents = tree
    rows, columns = costmap.observation_state.shape
    state = queue[0]
    state.x, state.y, state.next = x, y, -1
    state.sector = state.unknown = state.parent = heads[0] = 0
    best_costs[int(y / LATTICE_CELL_METRES), int(x / LATTICE_CELL_METRES), 0] = 0
    queued_count, count, exhausted = 1, 0, True
    max_step_cost = MAX_STEP_COST + UNOBSERVED_FLOOR_COST * costmap.allows_unobserved_floor
    for cost in range(horizon + 1):
        index, heads[cost % BUCKET_COUNT] = heads[cost % BUCKET_COUNT], -1
        while index >= 0:
            state = queue[index]
            x, y, sector, index = state.x, state.y, state.sector, state.next
            row, column = int(y / LATTICE_CELL_METRES), int(x / LATTICE_CELL_METRES)
            if best_costs[row, column, sector] != cost:
                continue
            positions[count, 0], positions[count, 1] = x, y
            sectors[count], costs[count], parents[count] = sector, cost, state.parent
            for action in range(3):
                next_x, next_y, next_sector, next_row, next_column = x, y, sector, row, column
                edge_cost, unknown_count = TURNS_PER_SECTOR, state.unknown
                if action == FORWARD:
                    cos, sin = cosines[sector], sines[sector]
                    next_x, next_y = x + costmap.step_length * cos, y + costmap.step_length * sin
                    next_row = int(next_y / LATTICE_CELL_METRES)
                    next_column = int(next_x / LATTICE_CELL_METRES)
                    u, v = next_x / FINE_CELL_METRES, next_y / FINE_CELL_METRES
                    is_inside = (
                        BORDER_CELLS < u < columns - BORDER_CELLS
                        and BORDER_CELLS < v < rows - BORDER_CELLS
                    )
                    if not is_inside or best_costs[next_row, next_column, sector] <= cost + 1:
                        continue
                    edge_cost = _compute_step_cost(costmap, x, y, cos, sin)
                    unknown_count += costmap.observation_state[int(v), int(u)] == UNKNOWN
                    if not edge_cost or unknown_count > MAX_UNKNOWN_STEPS:
                        continue
                else:
                    turn = 1 if action == LEFT else SECTOR_COUNT - 1
                    next_sector = (sector + turn) % SECTOR_COUNT
                total = cost + edge_cost
                is_better = total < best_costs[next_row, next_column, next_sector]
                if is_better and queued_count < len(queue):
                    best_costs[next_row, next_column, next_sector] = total
                    child = queue[queued_count]
                    child.x, child.y, child.sector = next_x, next_y, next_sector
                    child.unknown, child.parent = unknown_count, count
                    child.next = heads[total % BUCKET_COUNT]
                    heads[total % BUCKET_COUNT] = queued_count
                    queued_count += 1
            count, exhausted = count + 1, cost < horizon - max_step_cost - 1
    return count, exhausted
