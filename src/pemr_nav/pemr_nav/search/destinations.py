"""Carry out the commands whose destination is a room, the start pose or the current pose."""

import math
from dataclasses import replace

import numpy as np

from eqa_core.answer import ARRIVED, NOT_FOUND, STOPPED, UNKNOWN, Answer
from eqa_core.labels import ROOMS
from eqa_core.motion import TURN_ANGLE_RADIANS, Action, Pose
from eqa_perception.mapping.map_builder import MapBuilder
from eqa_perception.mapping.scene_graph import list_entered_rooms
from pemr_nav.search.belief import (
    MAX_DETECTION_RANGE_METRES,
    TargetBelief,
    TargetModel,
    compute_room_density,
)
from pemr_nav.search.config import SearchConfig
from pemr_nav.search.explorer import Explorer
from pemr_nav.search.inspection import PRIORITY_UTILITY
from pemr_nav.search.lattice_planner import ShortestPathTree
from pemr_nav.search.viewpoints import BEYOND_HORIZON, NO_PLAN, ScoredPlan

START_TOLERANCE_METRES = 0.3
START_TOLERANCE_RADIANS = math.radians(15)
START_GOAL_RADIUS_METRES = 0.2  # smaller than the tolerance, to allow for actuation error
MAX_START_DISTANCE_METRES = 0.6  # where the map shows the start itself as blocked
ROOM_TYPE_THRESHOLD = 0.8
FINAL_ROOM_TYPE_THRESHOLD = 0.4  # once the whole house has been searched
MIN_ROOM_AREA_SQUARE_METRES = 2.5
ROOM_CHECK_INTERVAL_ACTIONS = 5
ROOM_CENTRE_RADIUS_METRES = 1.2
CENTRE_COST_PER_METRE = 15  # actions


class DestinationSearch(Explorer):
    """Stops where the robot is. Subclasses explore until they can reach their destination."""

    def __init__(
        self, map_builder: MapBuilder, config: SearchConfig, room: str | None = None
    ) -> None:
        density = compute_room_density([room] if room else ROOMS)
        config = replace(config, second_pass_range_fraction=0)
        super().__init__(
            map_builder, TargetModel(density, MAX_DETECTION_RANGE_METRES, False), config
        )
        self._has_arrived = False

    def check_answer(self, elapsed_actions: int) -> bool:
        return True

    def get_result(self) -> Answer:
        """Return the outcome of the command."""
        return Answer(STOPPED, 1.0, True)

    def _plan_path(self, actions: list[Action]) -> ScoredPlan:
        self._has_arrived = not actions
        return ScoredPlan(PRIORITY_UTILITY, 0, actions)


class StartSearch(DestinationSearch):
    """Returns to the pose at which the map began. A lost robot explores until it is localised."""

    def check_answer(self, elapsed_actions: int) -> bool:
        return False

    def has_candidate(self) -> bool:
        return self.map_builder.is_localized or self.complete

    def propose_inspection(
        self, pose: Pose, paths: ShortestPathTree, belief: TargetBelief, is_last_horizon: bool
    ) -> ScoredPlan:
        if not self.has_candidate():
            return NO_PLAN
        start = self.semantic_map.poses[0]
        distances = np.linalg.norm(paths.positions - self.to_grid_frame(start)[:2], axis=1)
        radius = START_GOAL_RADIUS_METRES
        if distances[0] > START_TOLERANCE_METRES and distances.min() > radius:
            if not is_last_horizon:
                return BEYOND_HORIZON
            if (radius := distances.min() + START_GOAL_RADIUS_METRES) > MAX_START_DISTANCE_METRES:
                return NO_PLAN
        if distances[0] > max(radius, START_TOLERANCE_METRES):
            return self._plan_path(paths.trace_actions(int((distances <= radius).argmax())))
        yaw = pose.relative_pose_to(start).yaw
        turn_count = round(abs(yaw) / TURN_ANGLE_RADIANS) * (abs(yaw) > START_TOLERANCE_RADIANS)
        return self._plan_path([Action.LEFT if yaw > 0 else Action.RIGHT] * turn_count)

    def get_result(self) -> Answer:
        if self._has_arrived:
            name = "map" if self.map_builder.is_localized else "temporary map"
            return Answer(ARRIVED, 1.0, True, cause=f"The robot is where its {name} began.")
        return Answer(UNKNOWN, 0.0, False, cause="The robot did not reach the start.")


class RoomSearch(DestinationSearch):
    """Explores until it has entered a room of the type `room`, and stops near its centre."""

    def __init__(self, map_builder: MapBuilder, config: SearchConfig, room: str) -> None:
        super().__init__(map_builder, config, room)
        self._room, self._actions_since_check = room, ROOM_CHECK_INTERVAL_ACTIONS
        self._probability, self._room_id, self._centre = 0.0, 0, np.zeros(2)

    def check_answer(self, elapsed_actions: int) -> bool:
        self._actions_since_check += elapsed_actions
        if self._actions_since_check >= ROOM_CHECK_INTERVAL_ACTIONS:
            self._actions_since_check, self._probability = 0, 0.0
            rooms = self.map_builder.build_scene_graph().rooms
            probabilities = rooms.types[:, ROOMS.index(self._room)]
            probabilities = probabilities * (rooms.areas > MIN_ROOM_AREA_SQUARE_METRES)
            if probabilities.any():
                distances = np.linalg.norm(rooms.positions - self.map_builder.pose[:2], axis=1)
                # The nearest of the certain rooms, or else the most probable.
                row = np.lexsort((distances, -probabilities.clip(max=ROOM_TYPE_THRESHOLD)))[0]
                self._probability, self._centre = float(probabilities[row]), rooms.positions[row]
                self._room_id = int(list_entered_rooms(self.semantic_map)[row])
        return False

    def has_candidate(self) -> bool:
        threshold = FINAL_ROOM_TYPE_THRESHOLD if self.complete else ROOM_TYPE_THRESHOLD
        return self._probability >= threshold

    def propose_inspection(
        self, pose: Pose, paths: ShortestPathTree, belief: TargetBelief, is_last_horizon: bool
    ) -> ScoredPlan:
        if not self.has_candidate():
            return NO_PLAN
        grid = self.semantic_map.grid
        positions = paths.positions + grid.origin
        cell_rooms = self.semantic_map.rooms.get_cell_rooms()[grid.to_cell_indices(positions)]
        if not (is_inside := cell_rooms == self._room_id).any():
            return NO_PLAN if is_last_horizon else BEYOND_HORIZON
        excess = np.linalg.norm(positions - self._centre, axis=1) - ROOM_CENTRE_RADIUS_METRES
        costs = np.where(is_inside, paths.costs + CENTRE_COST_PER_METRE * excess.clip(0), np.inf)
        return self._plan_path(paths.trace_actions(int(costs.argmin())))

    def get_result(self) -> Answer:
        is_complete = self.searched_fraction >= 1
        if self._has_arrived:
            cause = f"The robot is in the {self._room}."
            return Answer(ARRIVED, self._probability, True, cause=cause)
        if self.has_candidate():
            return Answer(UNKNOWN, 0.0, False, cause=f"The robot did not reach the {self._room}.")
        cause = f"No {self._room} was found."
        confidence = self.searched_fraction * (1 - self._probability)
        return Answer(NOT_FOUND, confidence, False, search_complete=is_complete, cause=cause)
