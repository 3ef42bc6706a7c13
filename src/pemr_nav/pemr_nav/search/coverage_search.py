"""Coverage of a house, as far as a question about existence, counts or comparison requires."""

from dataclasses import replace

import cv2
import numpy as np

from eqa_core.labels import OBJECTS, ROOMS
from eqa_core.motion import Action, Pose
from eqa_core.question import TourQuestion
from eqa_core.question.programs import YES, find_arguments
from eqa_core.scene_graph import SceneGraph
from eqa_perception.mapping import object_map
from eqa_perception.mapping.map_builder import MapBuilder
from eqa_perception.mapping.object_classifier import ClassPriors
from eqa_perception.mapping.room_map import NO_ROOM
from eqa_perception.mapping.scene_graph import (
    discount_doubted_objects,
    find_map_indices,
    list_entered_rooms,
)
from eqa_perception.mapping.scene_sampling import (
    compute_relevance,
    evaluate_question,
    list_scope_rooms,
)
from pemr_nav.search.belief import (
    MAX_DETECTION_RANGE_METRES,
    MIN_DETECTION_RANGE_METRES,
    TargetBelief,
    TargetModel,
    compute_room_density,
    estimate_detection_range,
)
from pemr_nav.search.config import SearchConfig
from pemr_nav.search.inspection import InspectingSearch, Inspection
from pemr_nav.search.lattice_planner import ShortestPathTree
from pemr_nav.search.verification import CANDIDATE_SCORE_GAIN, request_best_crop
from pemr_nav.search.viewpoints import NO_PLAN, ScoredPlan

EARLY_STOP_PROBABILITY = 0.95
ANSWER_CHECK_INTERVAL_ACTIONS = 10  # evaluating the scene graph takes longer than a decision
GAIN_SENSITIVITY = 0.7  # divides `min_gain`, so that a tour skips more small areas

# A house can have several of these, so finding one does not end the search for others.
REPEATED_ROOM_TYPES = frozenset({"bathroom", "bedroom", "hallway"})
SCOPE_ROOM_THRESHOLD = 0.8  # probability of its type at which a room counts as found
MIN_SCOPE_ROOM_PROBABILITY = 0.25  # at which another room is covered too
MIN_SCOPE_AREA_SQUARE_METRES = 4.0
MIN_SCOPE_OBJECT_COUNT = 2.5  # expected objects of a room type, which also show that type
SCOPE_MARGIN_CELLS = 6  # into space that belongs to no room yet

CROP_RANGE_FRACTION = 0.55  # of the detection range, within which a crop is large enough to verify
MIN_VERIFIED_RELEVANCE = 0.12
UNCERTAIN_RELEVANCE = 0.15, 0.85  # an object in this interval is inspected, once
INSPECTION_GAIN_SQUARE_METRES = 3.0
MIN_INSPECTION_RANGE_GAIN_METRES = 0.4  # by which a view must be nearer than the object's best
MAX_INSPECTION_CANDIDATES = 3

# A room counts once it has keyframes from inside, so a question about rooms enters each of them.
ENTRY_GAIN_SQUARE_METRES = 4.0
ENTRY_TURN = (Action.LEFT,) * 3  # gives one keyframe
MAX_ENTRY_ACTIONS = 200
MAX_ENTRY_TURNS = 4  # within ENTRY_RADIUS_METRES
ENTRY_RADIUS_METRES = 1.2


class CoverageSearch(InspectingSearch):
    def __init__(
        self, map_builder: MapBuilder, question: TourQuestion, config: SearchConfig
    ) -> None:
        config = replace(
            config,
            second_pass_range_fraction=0,
            path_estimator=None,  # a tour covers its rooms, wherever the objects probably are
            min_gain=config.min_gain / GAIN_SENSITIVITY,
        )
        self.question = question = question.affirmative
        labels = tuple(find_arguments(question.program, "with_label"))
        self._scope_types = list_scope_rooms(question)
        target_model = _make_target_model(labels, self._scope_types, map_builder.classifier.priors)
        if map_builder.recognizer:
            metres = max(
                CROP_RANGE_FRACTION * target_model.detection_range, MIN_DETECTION_RANGE_METRES
            )
            target_model = target_model._replace(detection_range=metres)
        super().__init__(map_builder, target_model, config, labels)
        self._actions_since_check = ANSWER_CHECK_INTERVAL_ACTIONS
        self._is_about_rooms = not find_arguments(question.program, "things")
        self._entry_start = 0  # the action count when exploration first ended
        self._entry_positions: list[np.ndarray] = []  # map frame, one per turn in a new room
        self._scope_rooms = np.zeros(0, int)  # identifiers of the rooms to cover; none: all
        self._candidate_positions = np.zeros((0, 3))  # of the objects to inspect

    @property
    def searched_fraction(self) -> float:
        """As in Explorer, but of the rooms that the question names, once they have been found."""
        is_blocked = self._is_floor_limited or self.map_builder.describe_fault()
        if self.complete and len(self._scope_rooms) and not is_blocked:
            return 1.0
        return super().searched_fraction

    def plan_actions(
        self, pose: Pose, current_plan: list[Action], elapsed_actions: int
    ) -> list[Action]:
        """As in InspectingSearch, but the scene graph is checked again before the robot stops."""
        actions = super().plan_actions(pose, current_plan, elapsed_actions)
        if actions or not self._actions_since_check:
            return actions
        self._actions_since_check, self.complete = ANSWER_CHECK_INTERVAL_ACTIONS, False
        return super().plan_actions(pose, [], 0)

    def check_answer(self, elapsed_actions: int) -> bool:
        """Only a "yes" to an existence question is final before the tour ends."""
        self._actions_since_check += elapsed_actions
        if self._actions_since_check < ANSWER_CHECK_INTERVAL_ACTIONS and not self._is_waiting:
            return False
        self._actions_since_check = 0
        graph = self._build_verified_graph()
        self._update_scope(graph)
        self._update_candidates(graph)
        if self.question.kind != "exist":
            return False
        graph = discount_doubted_objects(self.semantic_map, graph)
        probabilities = evaluate_question(graph, self.question, searched_fraction=1)
        return probabilities.get(YES, 0) > EARLY_STOP_PROBABILITY

    def has_candidate(self) -> bool:
        return bool(len(self._candidate_positions))

    def propose_inspection(
        self, pose: Pose, paths: ShortestPathTree, belief: TargetBelief, is_last_horizon: bool
    ) -> ScoredPlan:
        """Return a plan to view the nearest object that is doubted, or of uncertain class."""
        if self._is_about_rooms:
            return self._plan_room_entry(paths, belief)
        return self._plan_object_inspection(pose, paths, is_last_horizon)

    def _plan_object_inspection(
        self, pose: Pose, paths: ShortestPathTree, is_last_horizon: bool
    ) -> ScoredPlan:
        centres, best = self.semantic_map.objects.centres, NO_PLAN
        distances = np.linalg.norm(self._candidate_positions[:, :2] - pose[:2], axis=1)
        for position in self._candidate_positions[distances.argsort()[:MAX_INSPECTION_CANDIDATES]]:
            index = int(np.linalg.norm(centres - position, axis=1).argmin()) if len(centres) else -1
            if index < 0 or self.list_inspection_poses(index):
                continue
            cost, actions = self.plan_close_view(paths, index)
            if cost > paths.costs[-1] and not is_last_horizon:
                continue
            if actions:
                utility = INSPECTION_GAIN_SQUARE_METRES / (cost + self.config.cost_offset)
                best = max(best, ScoredPlan(utility, INSPECTION_GAIN_SQUARE_METRES, actions))
            else:
                self._inspections.append(Inspection(centres[index, :2], pose))
                self._refuted_index = index if self.is_doubted(index) else self._refuted_index
        return best

    def _plan_room_entry(self, paths: ShortestPathTree, belief: TargetBelief) -> ScoredPlan:
        """After exploration, return a plan into the nearest observed area of no entered room."""
        if not self.complete:
            return NO_PLAN
        self._entry_start = self._entry_start or self._action_count
        if self._action_count > self._entry_start + MAX_ENTRY_ACTIONS:
            return NO_PLAN
        grid, cell_rooms = self.semantic_map.grid, self.semantic_map.rooms.get_cell_rooms()
        is_new = ~np.isin(cell_rooms, list_entered_rooms(self.semantic_map)) & (
            belief.unknown < 0.5
        )
        is_new = cv2.erode(is_new.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
        positions = paths.positions + grid.origin
        indices = np.flatnonzero(is_new[grid.to_cell_indices(positions)])
        offsets = positions[indices, None] - np.reshape(self._entry_positions, (-1, 2))
        turn_counts = (np.linalg.norm(offsets, axis=-1) < ENTRY_RADIUS_METRES).sum(axis=1)
        for index in indices[turn_counts < MAX_ENTRY_TURNS][:1].tolist():
            if not index:
                self._entry_positions.append(positions[0])
            actions = paths.trace_actions(index) or list(ENTRY_TURN)
            gain = ENTRY_GAIN_SQUARE_METRES
            return ScoredPlan(gain / (paths.costs[index] + self.config.cost_offset), gain, actions)
        return NO_PLAN

    def _build_verified_graph(self) -> SceneGraph:
        graph, recognizer = self.map_builder.build_scene_graph(), self._recognizer
        if not recognizer:
            return graph
        recognizer.collect_embeddings()
        relevance = compute_relevance(graph.objects, self.question)
        requests = [
            request_best_crop(recognizer, crops, 0, CANDIDATE_SCORE_GAIN)
            for row, crops in self.map_builder.get_graph_crops(graph).items()
            if relevance[row] > MIN_VERIFIED_RELEVANCE
        ]
        return self.map_builder.build_scene_graph() if any(requests) else graph

    def _update_scope(self, graph: SceneGraph) -> None:
        rooms, types = graph.rooms, self._scope_types
        objects, is_named = graph.objects, np.isin(ROOMS, types)
        # In an open plan, one mapped room has several types, and only its objects show them.
        is_typed = objects.room_types[:, is_named] > SCOPE_ROOM_THRESHOLD
        is_in_room = objects.room_indices == np.arange(len(rooms.areas))[:, None]
        existence = objects.classes.max(axis=1) * objects.distinct_probabilities
        has_objects = (is_in_room * existence) @ is_typed >= MIN_SCOPE_OBJECT_COUNT
        probabilities = np.maximum(rooms.types[:, is_named], has_objects)
        is_large = rooms.areas > MIN_SCOPE_AREA_SQUARE_METRES
        is_found = (probabilities[is_large] > SCOPE_ROOM_THRESHOLD).any(axis=0).all()
        is_limited = bool(types) and is_found and REPEATED_ROOM_TYPES.isdisjoint(types)
        is_in_scope = (probabilities.sum(axis=1) > MIN_SCOPE_ROOM_PROBABILITY) & is_limited
        self._scope_rooms = list_entered_rooms(self.semantic_map)[is_in_scope]

    def _update_candidates(self, graph: SceneGraph) -> None:
        relevance = compute_relevance(graph.objects, self.question)
        objects, indices = self.semantic_map.objects, find_map_indices(self.semantic_map, graph)
        candidates = []
        for row in np.flatnonzero(relevance > UNCERTAIN_RELEVANCE[0]):
            index = int(indices[row])
            best_range = objects.best_views[index, 0, object_map.VIEW_RANGE]
            is_uncertain = self._is_named_class.any() and relevance[row] < UNCERTAIN_RELEVANCE[1]
            if is_uncertain:
                max_range = self.make_inspection_target(index).max_range
                is_uncertain = best_range > max_range + MIN_INSPECTION_RANGE_GAIN_METRES
            if (is_uncertain or self.is_doubted(index)) and not self.list_inspection_poses(index):
                candidates.append(index)
        self._candidate_positions = objects.centres[candidates]

    def _apply_config(self, belief: TargetBelief) -> TargetBelief:
        belief = super()._apply_config(belief)
        if not len(self._scope_rooms):
            return belief
        cell_rooms = self.semantic_map.rooms.get_cell_rooms()
        is_outside = self.semantic_map.grid["outside_votes"][..., self._scope_rooms].any(axis=-1)
        is_open = (cell_rooms == NO_ROOM) & ~is_outside & ~belief.opaque
        in_scope = np.isin(cell_rooms, self._scope_rooms)
        for _ in range(SCOPE_MARGIN_CELLS):
            grown = cv2.dilate(
                in_scope.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
            )
            in_scope |= grown.astype(bool) & is_open
        return belief.restrict_to(in_scope)


def _make_target_model(
    labels: tuple[str, ...], room_types: list[str], priors: ClassPriors
) -> TargetModel:
    """Use the detection range of the smallest class named, and the room types named."""
    ranges = [estimate_detection_range(priors.size[OBJECTS.index(label)]) for label in labels]
    density = compute_room_density(room_types or ROOMS)
    return TargetModel(density, min([MAX_DETECTION_RANGE_METRES, *ranges]), False)
