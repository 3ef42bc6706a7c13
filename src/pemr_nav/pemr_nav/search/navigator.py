"""pemr-map: a navigator that builds a map, plans on it, and keeps it for follow-up questions."""

import math
import time
from collections import deque
from dataclasses import replace

import numpy as np

from eqa_core import EqaError
from eqa_core.answer import ARRIVED, NOT_FOUND, UNKNOWN, Answer
from eqa_core.camera import Camera
from eqa_core.camera_model import CameraModel
from eqa_core.drivable_area import DrivableArea
from eqa_core.episode import DEFAULT_MAX_MEMORY_AGE_SECONDS
from eqa_core.grounding import attach_detections, estimate_absence_probability, transform_evidence
from eqa_core.labels import OBJECTS
from eqa_core.motion import ORIGIN, Action, Pose
from eqa_core.question import Command, NavigationGoal, Question, TourQuestion
from eqa_core.results import Decision, Evidence, MapSnapshot, Navigator, PerceptionMasks, View
from eqa_perception.mapping.features import compute_object_features
from eqa_perception.mapping.grid import MAX_RANGE_METRES
from eqa_perception.mapping.map_builder import MapBuilder
from eqa_perception.mapping.scene_graph import compute_doubt_factors, discount_doubted_objects
from pemr_nav.search.config import SearchConfig
from pemr_nav.search.coverage_search import CoverageSearch
from pemr_nav.search.destinations import DestinationSearch, RoomSearch, StartSearch
from pemr_nav.search.explorer import Explorer
from pemr_nav.search.floor_looks import FloorPlanner
from pemr_nav.search.floor_visibility import compile_look_kernels
from pemr_nav.search.fragments import FRAGMENT_LENGTH
from pemr_nav.search.house_exploration import HouseExploration
from pemr_nav.search.keyframes import select_evidence
from pemr_nav.search.lattice_planner import Costmap, compute_shortest_paths, is_collision_free
from pemr_nav.search.masks import draw_map_path_mask, draw_masks
from pemr_nav.search.object_search import ObjectSearch
from pemr_nav.search.viewpoints import InspectionTarget, plan_inspection

# A plan whose next LOOKAHEAD_ACTIONS are collision-free is kept for REPLAN_INTERVAL_ACTIONS.
REPLAN_INTERVAL_ACTIONS = 5
LOOKAHEAD_ACTIONS = 16
NOMINAL_ACTION_SECONDS = 1.25, 0.4, 0.4, 0.0  # by Action, at the base driver's default speeds
MAX_ARRIVAL_DISTANCE_METRES = 2.5  # from the edge of an object
MAX_HEIGHT_CHANGE_METRES = 0.1  # of the camera between questions, as on a pan-tilt head


class MapNavigator(Navigator):
    builds_map = True

    def __init__(
        self,
        map_builder: MapBuilder,
        config: SearchConfig | None = None,
        max_memory_age: float = DEFAULT_MAX_MEMORY_AGE_SECONDS,
    ) -> None:
        """An observation older than `max_memory_age` seconds is checked by looking.

        The default `config` has the shipped networks, on the CPU.
        """
        self.max_memory_age = max_memory_age
        self._decision_time = time.monotonic()
        self.map_builder = map_builder
        self._config = config or SearchConfig().load_networks(None, "cpu")
        self._camera_height = Camera.mount_height
        self._question: NavigationGoal | Command | None = None
        self._floor_planner: FloorPlanner | None = None  # lives as long as the map
        self._plan: list[Action] = []
        self._compile_kernels()

    def _compile_kernels(self) -> None:
        """Call every Numba kernel once, so that none compiles while the robot is moving."""
        noise = np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype=np.uint8)
        # The frames are noise, so their crops are neither kept nor embedded.
        builder, recognizer = self.map_builder, self.map_builder.recognizer
        _ = builder.classifier
        builder.recognizer = None
        self.reset(Question("color", OBJECTS[0]))
        for yaw, collided in ((0.0, False), (0.5, True)):
            self.decide(View(noise, Pose(0.0, 0.0, yaw), np.full((1, 1), 2.0)), collided)
        self.map_builder.compile_kernels()
        semantic_map = self.map_builder.semantic_map
        centre = Pose(MAX_RANGE_METRES, MAX_RANGE_METRES, 0.0)
        costmap = Costmap.from_occupancy(semantic_map.occupancy, False)
        paths = compute_shortest_paths(costmap, centre, 1)
        is_collision_free(costmap, centre, [Action.FORWARD])
        target = InspectionTarget(*[1.0] * len(InspectionTarget._fields))
        plan_inspection(paths, semantic_map.occupancy, target, np.zeros((0, 2)), 1.0)
        compute_object_features(semantic_map, np.arange(0), semantic_map.assign_object_rooms())
        semantic_map.rooms.measure_walls_between(np.zeros((0, 2)), np.zeros((0, 2)))
        compile_look_kernels(semantic_map.occupancy, paths)
        self.clear_map()
        self._question, builder.recognizer = None, recognizer
        self._reset_search()

    def reset(self, question: NavigationGoal, camera_height: float = Camera.mount_height) -> None:
        self.clear_map()
        self.follow_up(question, camera_height)

    def follow_up(
        self, question: NavigationGoal, camera_height: float = Camera.mount_height
    ) -> None:
        self._start_episode(question, camera_height)

    def start_command(self, command: Command, camera_height: float = Camera.mount_height) -> None:
        self._start_episode(command, camera_height)

    def _start_episode(self, question: NavigationGoal | Command, camera_height: float) -> None:
        if (
            not isinstance(question, TourQuestion)
            and question.subject
            and (name := question.subject.name)
        ):
            if not self.map_builder.recognizer:
                raise EqaError(
                    f"{name!r} is not a known class. A search by name needs "
                    "profile pretrained, with a finder."
                )
            self.map_builder.recognizer.prepare_name(name)
        self._set_camera_height(camera_height)
        self.map_builder.verify_next_view()
        self._question = question
        self._reset_search()

    def _set_camera_height(self, metres: float) -> None:
        has_changed = abs(metres - self._camera_height) > MAX_HEIGHT_CHANGE_METRES
        if has_changed and self.map_builder.semantic_map.poses:
            self.clear_map()
        self._camera_height = metres

    def observe(self, view: View, is_first_view: bool) -> bool:
        """Map `view` between episodes, and return whether it became a keyframe.

        `is_first_view` is true when the robot starts to move, since it may have been carried.
        """
        self._set_camera_height(view.camera_height)
        if is_first_view:
            self.map_builder.verify_next_view()
        self._advance_memory(view, Action.STOP, is_first_view)
        return self.map_builder.add_view(view)

    @property
    def plan(self) -> list[Action]:
        """The actions after the latest decision. Replace them if the robot took another route."""
        return self._plan

    @plan.setter
    def plan(self, actions: list[Action]) -> None:
        self._plan = actions

    def clear_map(self) -> None:
        self.map_builder.clear_map()

    def _reset_search(self) -> None:
        self._search: Explorer | None = None
        self._plan = []
        self._fragments: deque[tuple[Action, ...]] = deque(maxlen=FRAGMENT_LENGTH)
        self._plan_age = 0  # actions since planning
        self._is_keyframe = False  # the latest view

    def decide(self, view: View, collided: bool) -> Decision:
        if self._question is None:
            raise EqaError("The navigator has no question. Call reset(question) first.")
        builder = self.map_builder
        executed = self._fragments[0][0] if self._fragments and not collided else Action.STOP
        area = view.drivable_area if view.pose else None
        # Without odometry, the pose is dead-reckoned from the actions.
        odometry = view.pose or builder.odometry.apply_action(executed, builder.robot.step_length)
        view = replace(view, pose=odometry, camera_height=self._camera_height)
        self._advance_memory(view, executed, self._search is None)
        is_keyframe = builder.add_view(view, force_keyframe=collided or not self._plan)
        pose, self._is_keyframe = builder.pose, is_keyframe
        if self._search is None or self._search.semantic_map is not builder.semantic_map:
            if self._search:  # a stored map has replaced the temporary one, or the reverse
                builder.semantic_map.begin_question(self.max_memory_age)
            self._search, self._plan, self._plan_age = self._create_search(self._question), [], 0
            if self._floor_planner:
                self._floor_planner.cancel_look()
        if area:
            # A move's result arrives before the move ends.
            pose = pose.compose(odometry.relative_pose_to(area.move_goal))
            if is_keyframe:
                self._search.floor_planner = self._update_floor_planner(view, area)
        floor_planner = self._search.floor_planner
        if collided and not (floor_planner and floor_planner.explain_refusal(pose)):
            builder.semantic_map.occupancy.record_collision(pose)
        self._fragments.appendleft(())
        is_stop_command = isinstance(self._question, Command) and self._question.kind == "stop"
        if is_keyframe and not is_stop_command and (count := builder.count_localization_turns()):
            self._plan, self._plan_age = [Action.LEFT] * count, 0
        elif is_keyframe and (collided or not self._can_keep_plan(self._search, pose)):
            current_plan = [] if collided else self._plan
            self._plan = self._search.plan_actions(pose, current_plan, self._plan_age)
            self._plan_age = 0
        fragment = (*self._plan, *[Action.STOP] * FRAGMENT_LENGTH)[:FRAGMENT_LENGTH]
        self._fragments[0] = fragment
        self._plan, self._plan_age = self._plan[1:], self._plan_age + 1
        return Decision(fragment[0], fragment, self._compute_votes())

    def _advance_memory(self, view: View, executed: Action, is_first_view: bool) -> None:
        """Without stamps, an action takes its nominal time.

        A pause between questions lasts at least its wall-clock time, even if stamps stand still.
        """
        semantic_map, now = self.map_builder.semantic_map, time.monotonic()
        previous_time = semantic_map.time
        self.map_builder.advance_time(view.stamp_ns)
        if not view.stamp_ns:
            semantic_map.time += NOMINAL_ACTION_SECONDS[executed]
        if is_first_view and semantic_map.poses:
            semantic_map.time = max(semantic_map.time, previous_time + now - self._decision_time)
        self._decision_time = now
        if is_first_view:
            semantic_map.begin_question(self.max_memory_age)

    def _update_floor_planner(self, view: View, area: DrivableArea) -> FloorPlanner:
        builder = self.map_builder
        occupancy = builder.semantic_map.occupancy
        if self._floor_planner is None or self._floor_planner.occupancy is not occupancy:
            self._floor_planner = FloorPlanner(occupancy)
        camera = CameraModel.from_camera(Camera(mount_height=view.camera_height))
        if view.depth_source:
            camera = view.depth_source.original.camera_model
        camera = builder.rectifier.floor.correct_camera(camera)
        self._floor_planner.integrate_area(area, builder.odometry, builder.pose, camera)
        return self._floor_planner

    def _can_keep_plan(self, search: Explorer, pose: Pose) -> bool:
        return (
            len(self._plan) > LOOKAHEAD_ACTIONS
            and self._plan_age < REPLAN_INTERVAL_ACTIONS
            and search.is_plan_clear(pose, self._plan[:LOOKAHEAD_ACTIONS])
        )

    def _create_search(self, goal: NavigationGoal | Command) -> Explorer:
        builder, config = self.map_builder, self._config
        if isinstance(goal, TourQuestion):
            return CoverageSearch(builder, goal, config)
        if isinstance(goal, Question):
            return ObjectSearch(builder, goal, config)
        if goal.subject:
            return ObjectSearch(builder, goal.navigation_goal, config, must_approach=True)
        if goal.kind == "explore":
            return HouseExploration(builder, config)
        if goal.room:
            return RoomSearch(builder, config, goal.room)
        return (StartSearch if goal.kind == "go_to_start" else DestinationSearch)(builder, config)

    def _compute_votes(self) -> np.ndarray:
        votes = np.zeros((FRAGMENT_LENGTH, len(Action)))
        for age, fragment in enumerate(self._fragments):
            if fragment:
                votes[age, fragment[age]] = 1
        return votes

    def get_evidence(self) -> Evidence | None:
        """Positions and poses are in the odometry frame."""
        builder, search = self.map_builder, self._search
        if search is None or not builder.keyframes:
            return None
        graph, target, probabilities = builder.build_scene_graph(), None, None
        if isinstance(search, ObjectSearch):
            probabilities = search.score_graph(graph)
            probabilities *= compute_doubt_factors(builder.semantic_map, graph)
            target = search.select_match(graph, probabilities)
        evidence = select_evidence(
            discount_doubted_objects(builder.semantic_map, graph),
            builder.get_large_keyframes(),
            search.question if isinstance(search, ObjectSearch | CoverageSearch) else None,
            target,
            search.searched_fraction,
            builder.get_graph_crops(graph),
            probabilities,
        )
        evidence = replace(evidence, search_limit=self._describe_search_limit(search))
        return transform_evidence(evidence, builder.map_origin)

    def query_map(self, goal: NavigationGoal) -> Evidence:
        """Return the evidence that the map holds for `goal`, verified by crops, without moving."""
        self._question, self._search = goal, self._create_search(goal)
        self._search.check_answer(1)
        if (evidence := self.get_evidence()) is None:
            raise EqaError("The map is empty. Give it at least one frame.")
        return evidence

    def get_command_result(self) -> Answer:
        search, evidence = self._search, self.get_evidence()
        if isinstance(search, DestinationSearch):
            return search.get_result()
        if isinstance(search, HouseExploration):
            return search.get_result(self._describe_search_limit(search))
        if not (isinstance(search, ObjectSearch) and evidence and evidence.scene_graph):
            return Answer(UNKNOWN, 0.0, False, cause="The robot has not moved.")
        objects, probabilities = evidence.scene_graph.objects, evidence.match_probabilities
        name, target = search.question.target_name, evidence.target
        if target is None and probabilities is not None and len(probabilities):
            target = int(probabilities.argmax())
        if (
            target is None
            or probabilities is None
            or probabilities[target] <= search.found_probability
        ):
            fraction = evidence.searched_fraction
            cause = f"No {name} was seen. {evidence.search_limit}".strip()
            confidence = estimate_absence_probability(fraction)
            return Answer(NOT_FOUND, confidence, False, search_complete=fraction >= 1, cause=cause)
        distance = math.dist(objects.positions[target, :2], self.map_builder.odometry[:2])
        distance -= objects.lengths[target] / 2
        if self._has_stopped and distance < MAX_ARRIVAL_DISTANCE_METRES:
            cause = f"The robot is facing the {name}."
            answer = Answer(ARRIVED, float(probabilities[target]), True, cause=cause)
        else:
            cause = f"The robot ended {distance:.1f} m from the {name}."
            answer = Answer(UNKNOWN, 0.0, False, cause=cause)
        return attach_detections(answer, evidence, [target], name)

    @property
    def _has_stopped(self) -> bool:
        return bool(self._fragments) and self._fragments[0][:1] == (Action.STOP,)

    def _describe_search_limit(self, search: Explorer) -> str:
        if fault := self.map_builder.describe_fault():
            return f"The map cannot be trusted: {fault}."
        if not self._has_stopped:
            return "The action limit ended the search."
        if search.complete and search.searched_fraction < 1:
            return "The robot could not reach every part of the house."
        return ""

    def get_diagnostics(self) -> dict[str, object]:
        return self.map_builder.get_diagnostics()

    def get_map_snapshot(self) -> MapSnapshot | None:
        snapshot = self.map_builder.make_snapshot()
        estimate = self._search.get_path_estimate() if self._search else None
        if snapshot is None or estimate is None:
            return snapshot
        return replace(snapshot, path_mask=draw_map_path_mask(estimate, snapshot.cells))

    def needs_mask_inference(self) -> bool:
        return not self._is_keyframe

    def get_masks(self) -> PerceptionMasks | None:
        if not self._fragments or (latest := self.map_builder.get_latest_prediction()) is None:
            return None
        robot, route = self.map_builder.robot, [ORIGIN]
        for action in (self._fragments[0][0], *self._plan):
            route.append(route[-1].apply_action(action, robot.step_length))
        prediction, measurement = latest
        return draw_masks(measurement, prediction.segment_for_driving(), route, robot.radius)
