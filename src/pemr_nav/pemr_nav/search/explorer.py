"""Next-best-view exploration, until no reachable viewpoint has enough information gain."""

import math
from abc import ABC, abstractmethod

import cv2
import numpy as np

from eqa_core.camera import Camera
from eqa_core.motion import Action, Pose
from eqa_perception.mapping.map_builder import MapBuilder
from eqa_perception.mapping.room_map import NO_ROOM
from pemr_nav.search.belief import (
    RAY_RANGES_METRES,
    TargetBelief,
    TargetModel,
    ViewHistory,
    compute_target_belief,
    estimate_from_geometry,
)
from pemr_nav.search.config import SearchConfig
from pemr_nav.search.floor_looks import FloorPlanner
from pemr_nav.search.fragments import FragmentSelector, Neighbourhoods, list_candidates
from pemr_nav.search.lattice_planner import (
    Costmap,
    ShortestPathTree,
    compute_shortest_paths,
    is_collision_free,
)
from pemr_nav.search.map_features import CellFractions, compute_cell_fractions
from pemr_nav.search.path_estimator import PathEstimate
from pemr_nav.search.view_gain import record_view
from pemr_nav.search.viewpoints import (
    BEYOND_HORIZON,
    NO_PLAN,
    ScoredPlan,
    UtilityConfig,
    score_viewpoints,
    select_next_best_view,
)

COST_HORIZONS = (44, 110, 1000)  # actions; the next is searched only if it may hold a better plan
TYPICAL_SEARCH_ACTIONS = 600  # for a whole house
# Actions for which an exploration plan is kept, unless it is blocked or a candidate appears.
REVIEW_INTERVAL_ACTIONS = 6
LONG_PLAN_REVIEW_INTERVAL_ACTIONS = 10
LONG_PLAN_ACTIONS = 24
ESTIMATE_INTERVAL_ACTIONS = 4  # at least, between runs of the path estimator
INSPECTION_HYSTERESIS = 1.4  # utility factor of what the robot is doing: inspecting or exploring
# Masses are in square metres of TargetBelief.
HOUSE_MASS = 120.0  # of an average house
MIN_UNSEARCHED_MASS = 20.0
# The robot is confined if it has searched less than MIN_HOUSE_MASS and sees unsearched doorways.
MIN_HOUSE_MASS = 40.0
MAX_UNREACHED_DOORWAY_CELLS = 12
MAX_UNREACHED_SEARCHED_PROBABILITY = 0.2
MIN_DOOR_EVIDENCE = 0.7  # summed over 3x3 cells
# Noise and pose error thicken obstacles, and can close a passage. A robot that has searched less
# than this mass then tries narrower gaps; the collision monitor still refuses a real one.
MAX_REDUCED_MARGIN_MASS = 60.0
NOISE_THICKNESS_METRES = 0.06
FIRST_PASS_FRACTION = 0.9  # upper bound of `searched_fraction` until the search is complete
UNTRUSTED_MAP_FRACTION = 0.5  # its upper bound while the map has a fault
MAX_ROUTE_ATTEMPTS = 4  # per decision, over unobserved floor; then only observed floor is used
MIN_FLOOR_LIMITED_GAIN_SQUARE_METRES = 2.0  # of a viewpoint that only the monitor forbids
FRONTIER_RANGE_METRES = 3.5
FRONTIER_GAIN_SQUARE_METRES = 12.0  # assumed for any frontier, against an inspection
MIN_FRONTIER_SQUARE_METRES = 1.5  # with less, the frontier control visits every small gap
# `min_geometric_fraction` of the belief, while a second pass is still to come, and otherwise.
FIRST_PASS_GEOMETRIC_FRACTION = 0.2
LAST_PASS_GEOMETRIC_FRACTION = 0.5


class Explorer(ABC):
    """The search for one question. Subclasses decide when it is answered, and what to inspect."""

    def __init__(
        self, map_builder: MapBuilder, target_model: TargetModel, config: SearchConfig
    ) -> None:
        self.map_builder, self.target_model, self.config = map_builder, target_model, config
        self.semantic_map = map_builder.semantic_map
        self.complete = False
        self.floor_planner: FloorPlanner | None = None  # set if there is a collision monitor
        self._had_candidate = False  # when the plan was made; a new candidate interrupts a look
        self._is_floor_limited = False  # unobserved floor hides a part of the house
        # Recovery stages, entered in this order when no plan has any utility.
        self._has_cleared_collisions = self._use_high_threshold = self._is_second_pass = False
        self._use_reduced_margin = False
        self._is_exploring = True  # false while the plan is an inspection
        self._searched_mass = self._total_mass = 0.0
        self._action_count = self._review_action_count = 0
        self._selector = FragmentSelector(config.fragment_scorer, map_builder.robot.step_length)
        self._view_history = ViewHistory()
        self._recorded_view_count = max(len(self.semantic_map.poses) - 1, 0)
        self._estimate: PathEstimate | None = None
        self._estimate_action_count = 0

    @property
    def searched_fraction(self) -> float:
        """The estimated fraction of the house searched; 1 only after a complete search.

        A search is not complete if the robot is confined, or if the map cannot be trusted.
        """
        is_trusted = not self.map_builder.describe_fault()
        is_final = is_trusted and (self.complete or self._is_second_pass)
        if is_final and not self._is_floor_limited and not self._is_confined():
            return 1.0 if self.complete else FIRST_PASS_FRACTION
        fraction = self._searched_mass / (self._searched_mass + self.unsearched_mass)
        limit = FIRST_PASS_FRACTION if is_trusted else UNTRUSTED_MAP_FRACTION
        return min(fraction, self._action_count / TYPICAL_SEARCH_ACTIONS, limit)

    @property
    def unsearched_mass(self) -> float:
        """Square metres left to search, assuming a house of average size."""
        return max(HOUSE_MASS - self._searched_mass, MIN_UNSEARCHED_MASS)

    @abstractmethod
    def check_answer(self, elapsed_actions: int) -> bool:
        """Return whether the map answers the question, `elapsed_actions` after the last call."""

    def propose_inspection(
        self, pose: Pose, paths: ShortestPathTree, belief: TargetBelief, is_last_horizon: bool
    ) -> ScoredPlan:
        """Return a plan to compete with exploration: NO_PLAN if none, or BEYOND_HORIZON."""
        return NO_PLAN

    def has_candidate(self) -> bool:
        """Return whether `propose_inspection` may return a plan."""
        return False

    def is_plan_clear(self, pose: Pose, plan: list[Action]) -> bool:
        """Return whether `plan` is collision-free from `pose`, which is in the map frame."""
        return is_collision_free(self._build_costmap(False), self.to_grid_frame(pose), plan)

    def plan_actions(
        self, pose: Pose, current_plan: list[Action], elapsed_actions: int
    ) -> list[Action]:
        """Return the actions to execute from `pose`, or an empty list to stop.

        `current_plan` is the remainder of the previous result, after `elapsed_actions`.
        """
        self._action_count += elapsed_actions
        if self.check_answer(elapsed_actions):
            self._update_belief()
            return []
        if self._can_keep_plan(pose, current_plan):
            return current_plan
        belief = self._apply_config(self._update_belief())
        if self.floor_planner and self.floor_planner.is_looking:
            start = self.to_grid_frame(pose)
            if self.has_candidate() and not self._had_candidate:
                self.floor_planner.cancel_look()
            elif self.floor_planner.continue_look(self._build_costmap(False), start, current_plan):
                return current_plan
            current_plan = []
        self._had_candidate, self._review_action_count = self.has_candidate(), self._action_count
        is_recalled = self._is_exploring and self.config.use_recall
        while True:
            plan = self._select_drivable_plan(pose, belief, current_plan if is_recalled else [])
            if plan.utility or self.complete:
                if plan.actions and self.config.use_recall:
                    self._selector.remember_plan(pose, plan.actions, self._action_count)
                return plan.actions
            if not self._has_cleared_collisions and self._clear_collisions():
                self._has_cleared_collisions = True
            elif not self._use_high_threshold:
                self._use_high_threshold = True
            elif not self._use_reduced_margin and self._may_be_confined_by_noise:
                self._use_reduced_margin = True
            elif actions := self._plan_boundary_look(pose, belief):
                return actions
            elif not self._is_second_pass and self.config.second_pass_range_fraction:
                self._begin_second_pass()
                return self.plan_actions(pose, [], 1)
            else:
                self.complete = True

    def get_path_estimate(self) -> PathEstimate | None:
        """Return the latest estimate; None if there is none for the grid's current extent."""
        estimate = self._estimate
        return (
            estimate if estimate and estimate.paths.shape == self.semantic_map.grid.shape else None
        )

    def to_grid_frame(self, pose: Pose) -> Pose:
        """Return a map-frame `pose` relative to the grid's origin."""
        return self.semantic_map.grid.to_grid_frame(pose)

    def _measure_horizontal_fov(self) -> float:
        """Return the radians that the latest keyframe's valid colour spans."""
        keyframe = next(reversed(self.map_builder.keyframes.values()))
        is_valid = keyframe.get_validity_mask(Camera.width, Camera.height)
        return 2 * math.atan(is_valid.any(axis=0).sum() / 2 / Camera().focal_length)

    def _can_keep_plan(self, pose: Pose, plan: list[Action]) -> bool:
        is_long = len(plan) > LONG_PLAN_ACTIONS
        interval = LONG_PLAN_REVIEW_INTERVAL_ACTIONS if is_long else REVIEW_INTERVAL_ACTIONS
        return (
            bool(plan)
            and self._is_exploring
            and self.config.use_recall
            and self._action_count - self._review_action_count < interval
            and not self.has_candidate()
            and not (self.floor_planner and self.floor_planner.is_looking)
            and self.is_plan_clear(pose, plan)
        )

    def compute_cell_fractions(self) -> CellFractions:
        obstacles = self.semantic_map.occupancy.compute_obstacle_mask()
        return compute_cell_fractions(
            self.semantic_map.grid, obstacles, self.map_builder.camera_height
        )

    def _update_belief(self) -> TargetBelief:
        grid, poses, config = self.semantic_map.grid, self.semantic_map.poses, self.config
        fractions = self.compute_cell_fractions()
        is_last_pass = self._is_second_pass or not config.second_pass_range_fraction
        belief = compute_target_belief(
            grid,
            fractions,
            self._update_estimate(fractions),
            self.target_model,
            self._view_history,
            LAST_PASS_GEOMETRIC_FRACTION if is_last_pass else FIRST_PASS_GEOMETRIC_FRACTION,
        )._replace(horizontal_fov=self._measure_horizontal_fov())
        for pose in poses[self._recorded_view_count :]:
            record_view(grid, belief, self.to_grid_frame(pose))
        self._recorded_view_count = len(poses)
        self._searched_mass = belief.compute_searched_mass()
        self._total_mass = float(belief.mass.sum())
        return belief

    def _update_estimate(self, fractions: CellFractions) -> PathEstimate:
        age, estimate = self._action_count - self._estimate_action_count, self.get_path_estimate()
        if estimate and age < ESTIMATE_INTERVAL_ACTIONS:
            return estimate
        estimator = self.config.path_estimator
        estimate_paths = estimator.estimate_paths if estimator else estimate_from_geometry
        density = self.target_model.density
        if not self.config.use_room_priors:
            density = np.ones_like(density)
        self._estimate = estimate_paths(self.semantic_map.grid, fractions, density)
        self._estimate_action_count = self._action_count
        return self._estimate

    def _is_confined(self) -> bool:
        if self._searched_mass >= MIN_HOUSE_MASS:
            return False
        grid, target = self.semantic_map.grid, self.target_model
        near_door = cv2.blur(grid["door_evidence"], (3, 3)) * 9 > MIN_DOOR_EVIDENCE
        has_no_room = self.semantic_map.rooms.get_cell_rooms() == NO_ROOM
        is_doorway = near_door | (has_no_room & grid["outside_votes"].any(axis=-1))
        is_unreached = target.compute_searched_layer(grid) < MAX_UNREACHED_SEARCHED_PROBABILITY
        is_unreached &= is_doorway & (self.compute_cell_fractions().unknown < 0.5)
        return bool(is_unreached.sum() > MAX_UNREACHED_DOORWAY_CELLS)

    @property
    def _may_be_confined_by_noise(self) -> bool:
        is_noisy = self.map_builder.rectifier.depth_noise > 0
        return is_noisy and self._searched_mass < MAX_REDUCED_MARGIN_MASS

    def _begin_second_pass(self) -> None:
        self._is_second_pass, self._use_high_threshold = True, False
        metres = self.target_model.detection_range * self.config.second_pass_range_fraction
        self.target_model = self.target_model._replace(detection_range=metres)
        self._reset_occlusions()

    def _reset_occlusions(self) -> None:
        self.semantic_map.grid["visibility"][:] = 1
        self._view_history = ViewHistory()
        self._recorded_view_count = len(self.semantic_map.poses) - 1

    def _apply_config(self, belief: TargetBelief) -> TargetBelief:
        if not self.config.nearest_frontier:
            return belief
        sensor = self.target_model._replace(detection_range=FRONTIER_RANGE_METRES)
        probabilities = sensor.compute_detection_probability(RAY_RANGES_METRES)
        return belief.to_area(belief.unknown)._replace(
            searched=np.zeros_like(belief.searched),
            detection_probabilities=probabilities * (belief.detection_probabilities > 0),
        )

    def _make_utility_config(self) -> UtilityConfig:
        config = self.config
        if config.nearest_frontier:
            return UtilityConfig(config.cost_offset, MIN_FRONTIER_SQUARE_METRES, uniform_gain=True)
        return UtilityConfig(
            config.cost_offset, config.min_gain, config.turn_cost, path_weight=config.path_weight
        )

    def _clear_collisions(self) -> bool:
        """Return whether a collision or refusal was cleared."""
        if self.floor_planner:
            self.floor_planner.clear_failures()
        return self.semantic_map.occupancy.clear_collisions() or bool(self.floor_planner)

    def _select_drivable_plan(
        self, pose: Pose, belief: TargetBelief, current_plan: list[Action]
    ) -> ScoredPlan:
        """Return the best plan, or a look at the unobserved floor that it crosses."""
        start = self.to_grid_frame(pose)
        if self.floor_planner:
            for _ in range(MAX_ROUTE_ATTEMPTS):
                plan = self._select_plan(self._build_costmap(True), pose, belief, current_plan)
                actions = self.floor_planner.make_drivable(
                    self._build_costmap(False), start, plan.actions
                )
                if actions is not None:
                    return plan._replace(actions=actions)
                current_plan = []
        return self._select_plan(self._build_costmap(False), pose, belief, current_plan)

    def _plan_boundary_look(self, pose: Pose, belief: TargetBelief) -> list[Action]:
        """Return a look at any floor that borders the reachable area, if it limits the search."""
        if not self.floor_planner:
            return []
        start = self.to_grid_frame(pose)
        paths = compute_shortest_paths(self._build_occupancy_costmap(), start, COST_HORIZONS[-1])
        view = select_next_best_view(paths, belief, self._make_utility_config())
        self._is_floor_limited = view.gain > MIN_FLOOR_LIMITED_GAIN_SQUARE_METRES
        if not self._is_floor_limited:
            return []
        return self.floor_planner.plan_boundary_look(self._build_costmap(False), start)

    def _select_plan(
        self, costmap: Costmap, pose: Pose, belief: TargetBelief, current_plan: list[Action]
    ) -> ScoredPlan:
        start, config = self.to_grid_frame(pose), self._make_utility_config()
        neighbourhoods = Neighbourhoods.from_belief(belief, config.path_weight)
        distant_gain = 1 if config.uniform_gain else neighbourhoods.estimate_distant_gain()
        gain_scale = FRONTIER_GAIN_SQUARE_METRES if config.uniform_gain else 1
        hysteresis = 1 / INSPECTION_HYSTERESIS if self._is_exploring else INSPECTION_HYSTERESIS
        if not is_collision_free(costmap, start, current_plan):
            current_plan = []
        for horizon in COST_HORIZONS:
            if horizon < min(len(current_plan), COST_HORIZONS[-1]):
                continue
            paths = compute_shortest_paths(costmap, start, horizon)
            is_last = paths.exhausted or horizon == COST_HORIZONS[-1]
            inspection = self.propose_inspection(pose, paths, belief, is_last)
            is_missing = self.complete and not inspection.utility and not is_last
            if inspection is BEYOND_HORIZON or is_missing:
                continue
            if self.complete or inspection.utility > HOUSE_MASS:
                self._is_exploring = False
                return inspection
            viewpoints = score_viewpoints(paths, belief, config)
            utility = max(inspection.utility / gain_scale, viewpoints.utilities.max(initial=0))
            if utility > distant_gain / (horizon + config.cost_offset) or is_last:
                break
        exploration = self._selector.select_plan(
            current_plan,
            list_candidates(paths, viewpoints),
            belief,
            neighbourhoods,
            config,
            start,
            self.semantic_map.grid.origin,
            self._action_count,
        )
        self._is_exploring = inspection.utility * hysteresis <= exploration.utility * gain_scale
        return exploration if self._is_exploring else inspection

    def _build_costmap(self, allows_unobserved_floor: bool) -> Costmap:
        costmap = self._build_occupancy_costmap()
        if not self.floor_planner:
            return costmap
        return self.floor_planner.restrict_costmap(costmap, allows_unobserved_floor)

    def _build_occupancy_costmap(self) -> Costmap:
        costmap = Costmap.from_occupancy(self.semantic_map.occupancy, self._use_high_threshold)
        if not self._use_reduced_margin:
            return costmap
        return costmap._replace(safety_margin=costmap.safety_margin - NOISE_THICKNESS_METRES)
