"""Plans within what the collision monitor allows, and looks at the floor that a route needs.

A camera shows no floor inside its blind radius, so a look often begins by driving away. Positions
are in the grid frame, unless stated.
"""

import cv2
import numpy as np

from eqa_core.camera import Camera
from eqa_core.camera_model import CameraModel
from eqa_core.drivable_area import CellState, DrivableArea
from eqa_core.motion import Action, Pose
from eqa_perception.mapping.grid import FINE_CELL_METRES
from eqa_perception.mapping.occupancy_map import OccupancyMap
from pemr_nav.search.floor_map import (
    FLOOR_CELL_METRES,
    FLOOR_CELLS_PER_FINE,
    MAX_LOOK_FAILURES,
    NEIGHBOUR_KERNEL,
    FloorMap,
    compute_distances,
)
from pemr_nav.search.floor_visibility import FloorView, find_observable_cells, select_look
from pemr_nav.search.lattice_planner import (
    Costmap,
    compute_shortest_paths,
    count_free_actions,
    is_collision_free,
)

LOOK_HORIZONS = (70, 1000)  # actions; the next is searched only if there is no look within one
MAX_LEAD_STEPS = 14  # a route whose unobserved floor is farther ahead needs no look yet
TARGET_STEP_COUNT = 6  # of a route, from its first step onto unobserved floor
TARGET_WEIGHT_DECAY = 0.6  # per step
TARGET_MARGIN_METRES = 0.04  # beside the footprint
MAX_TARGET_COUNT = 120
MIN_REMAINING_TARGET_FRACTION = 0.1  # a look ends early when less is still unobserved
VIEWPOINT_SPACING_CELLS = 3  # fine cells
# Beyond this distance from the reachable area, floor may be shown from poses not reachable yet.
BOUNDARY_METRES = 0.5
BOUNDARY_CELL_WEIGHT = 0.004  # so that a boundary look shows at least 20 cells
REFUSAL_TOLERANCE_METRES = 0.06  # by which resampling can displace a cell of the monitor


class FloorPlanner:
    def __init__(self, occupancy: OccupancyMap) -> None:
        self.occupancy, self.floor_map = occupancy, FloorMap(occupancy.grid)
        self._camera = CameraModel.from_camera(Camera())
        self._look_targets = np.zeros((0, 2))  # in the map frame; empty without a look
        self._clearances: dict[bool, tuple[np.ndarray, np.ndarray]] = {}  # a cache

    @property
    def is_looking(self) -> bool:
        """Whether the latest plan is a look."""
        return len(self._look_targets) > 0

    def integrate_area(
        self, area: DrivableArea, odometry: Pose, pose: Pose, camera: CameraModel
    ) -> None:
        """Update the floor map. `pose` is `odometry` in the map frame; `camera` measures depth."""
        self.floor_map.integrate_area(area, odometry, pose)
        self._camera = camera
        self._clearances.clear()

    def clear_failures(self) -> None:
        """Allow refused steps and failed looks to be tried again."""
        self.floor_map.clear_failures()
        self._clearances.clear()

    def restrict_costmap(self, costmap: Costmap, allows_unobserved_floor: bool) -> Costmap:
        """Return `costmap` with the monitor's limits. It may allow floor that a look can show."""
        floor_map, cache = self.floor_map, self._clearances
        if False not in cache:
            is_unobserved = floor_map.cells == CellState.UNOBSERVED
            cache[False] = floor_map.compute_hazard_clearance(), compute_distances(is_unobserved)
        if allows_unobserved_floor not in cache:
            # Unobserved floor needs no safety margin.
            distances = compute_distances(floor_map.find_unobservable_cells())
            hazard_clearance, floor_clearance = cache[False]
            distances += np.float32(self.occupancy.robot.safety_margin)
            cache[True] = np.minimum(hazard_clearance, distances), floor_clearance
        hazard_clearance, floor_clearance = cache[allows_unobserved_floor]
        return costmap._replace(
            hazard_clearance=hazard_clearance,
            floor_clearance=floor_clearance,
            allows_unobserved_floor=allows_unobserved_floor,
        )

    def explain_refusal(self, pose: Pose) -> bool:
        """Block the step from the map-frame `pose`. Return whether the floor map has its cause."""
        robot = self.occupancy.robot
        costmap = self.restrict_costmap(Costmap.from_occupancy(self.occupancy, False), False)
        costmap = costmap._replace(radius=costmap.radius + REFUSAL_TOLERANCE_METRES)
        self.floor_map.record_refusal(pose.apply_action(Action.FORWARD, robot.step_length))
        self._clearances.clear()
        return not is_collision_free(
            costmap, self.occupancy.grid.to_grid_frame(pose), [Action.FORWARD]
        )

    def make_drivable(
        self, costmap: Costmap, start: Pose, actions: list[Action]
    ) -> list[Action] | None:
        """Return `actions` if `costmap` allows them for now, or else a look at their floor.

        Return None if that floor cannot be shown. It is then impassable, and the caller replans.
        """
        free_count = count_free_actions(costmap, start, actions)
        if (
            free_count == len(actions)
            or actions[:free_count].count(Action.FORWARD) > MAX_LEAD_STEPS
        ):
            return actions
        weights = self._weigh_route_cells(costmap, start, actions, free_count)
        self._update_hidden_cells(costmap, start)
        if (self.floor_map.is_hidden & (weights == 1)).any():
            return None
        if look := self._plan_look(costmap, start, weights / max(weights.sum(), 1)):
            return look
        self.floor_map.look_failures[weights == 1] = MAX_LOOK_FAILURES
        return None

    def plan_boundary_look(self, costmap: Costmap, start: Pose) -> list[Action]:
        """Return a look at any observable floor beside the reachable area; empty if none."""
        is_target = self._update_hidden_cells(costmap, start)
        is_target &= ~self.floor_map.find_unobservable_cells()
        is_target &= _to_floor_cells(costmap.clearance > costmap.radius)
        return self._plan_look(costmap, start, is_target * BOUNDARY_CELL_WEIGHT)

    def cancel_look(self) -> None:
        """End the look without counting it as a failure."""
        self._look_targets = np.zeros((0, 2))

    def continue_look(self, costmap: Costmap, start: Pose, actions: list[Action]) -> bool:
        """Return whether to execute the remaining `actions` of the look. If not, it ends."""
        floor_map = self.floor_map
        targets = self._look_targets - self.occupancy.grid.origin
        columns, rows = (targets / FLOOR_CELL_METRES).astype(int).T
        is_unobserved = floor_map.cells[rows, columns] == CellState.UNOBSERVED
        is_needed = is_unobserved.mean() > MIN_REMAINING_TARGET_FRACTION
        if actions and is_needed and is_collision_free(costmap, start, actions):
            return True
        if not actions:
            has_failed = np.zeros(floor_map.cells.shape, np.uint8)
            has_failed[rows[is_unobserved], columns[is_unobserved]] = 1
            cv2.dilate(has_failed, NEIGHBOUR_KERNEL, has_failed)  # the targets are a sample
            floor_map.look_failures += has_failed & (floor_map.look_failures < MAX_LOOK_FAILURES)
            self._clearances.pop(True, None)
        self.cancel_look()
        return False

    def _weigh_route_cells(
        self, costmap: Costmap, pose: Pose, actions: list[Action], free_count: int
    ) -> np.ndarray:
        """Return (H, W) weights of a route's unobserved cells: 1 on its first blocked step."""
        segments = []
        for index, action in enumerate(actions):
            previous, pose = pose, pose.apply_action(action, costmap.step_length)
            if index >= free_count and action == Action.FORWARD:
                segments.append(
                    (np.array([previous[:2], pose[:2]]) / FLOOR_CELL_METRES).astype(int)
                )
        weights = np.zeros(self.floor_map.cells.shape, np.float32)
        for index, (first, last) in reversed(list(enumerate(segments[:TARGET_STEP_COUNT]))):
            weight = TARGET_WEIGHT_DECAY**index
            for radius, factor in (
                (costmap.radius + TARGET_MARGIN_METRES, 0.5),
                (costmap.radius, 1),
            ):
                thickness = 2 * int(radius / FLOOR_CELL_METRES)
                cv2.line(weights, first.tolist(), last.tolist(), weight * factor, thickness)
        return weights * (self.floor_map.cells == CellState.UNOBSERVED)

    def _update_hidden_cells(self, costmap: Costmap, start: Pose) -> np.ndarray:
        """Return the (H, W) mask of the unobserved cells that border the reachable area."""
        fine = (slice(None, None, FLOOR_CELLS_PER_FINE),) * 2
        clearance = np.minimum(costmap.clearance, np.abs(costmap.hazard_clearance[fine]))
        is_passable = (clearance >= costmap.radius) & (
            costmap.floor_clearance[fine] >= costmap.radius
        )
        is_passable = is_passable.view(np.uint8)
        seed = int(start.x / FINE_CELL_METRES), int(start.y / FINE_CELL_METRES)
        cv2.circle(is_passable, seed, 1, 1, cv2.FILLED)
        cv2.floodFill(is_passable, None, seed, 2, flags=8)
        is_reachable = is_passable == 2
        rows, columns = np.nonzero(is_reachable)
        keys = (
            rows // VIEWPOINT_SPACING_CELLS * len(is_passable.T)
            + columns // VIEWPOINT_SPACING_CELLS
        )
        sample = np.unique(keys, return_index=True)[1]
        positions = (np.column_stack([columns, rows])[sample] + 0.5) * FINE_CELL_METRES
        view = FloorView.from_camera(self._camera, self.occupancy)
        is_observable = find_observable_cells(view, positions)
        distances = compute_distances(is_reachable) * FLOOR_CELLS_PER_FINE
        is_boundary = distances < costmap.radius + BOUNDARY_METRES
        self.floor_map.is_hidden = _to_floor_cells(is_boundary & ~is_observable)
        self._clearances.pop(True, None)
        return _to_floor_cells(is_boundary) & (self.floor_map.cells == CellState.UNOBSERVED)

    def _plan_look(self, costmap: Costmap, start: Pose, weights: np.ndarray) -> list[Action]:
        """Return the actions of the best look at the cells with (H, W) `weights`; empty if none."""
        rows, columns = np.nonzero(weights)
        if not len(rows):
            return []
        stride = len(rows) // MAX_TARGET_COUNT + 1
        rows, columns = rows[::stride], columns[::stride]
        targets = (np.column_stack([columns, rows]) + 0.5) * FLOOR_CELL_METRES
        view = FloorView.from_camera(self._camera, self.occupancy)
        for horizon in LOOK_HORIZONS:
            paths = compute_shortest_paths(costmap, start, horizon)
            index, is_visible = select_look(
                paths, view, targets, weights[rows, columns].astype(float) * stride
            )
            if index:
                self._look_targets = targets[is_visible] + self.occupancy.grid.origin
                return paths.trace_actions(index)
            if paths.exhausted:
                break
        return []


def _to_floor_cells(mask: np.ndarray) -> np.ndarray:
    return mask.repeat(FLOOR_CELLS_PER_FINE, 0).repeat(FLOOR_CELLS_PER_FINE, 1)
