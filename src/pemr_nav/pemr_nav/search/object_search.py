"""The search for one object: explore, inspect candidates, and stop facing an accepted match."""

from dataclasses import replace

import numpy as np

from eqa_core.grounding import NAMED_FOUND_PROBABILITY, VERIFIED_FOUND_PROBABILITY
from eqa_core.motion import Action, Pose
from eqa_core.question import Question
from eqa_core.scene_graph import SceneGraph
from eqa_perception.mapping import object_map
from eqa_perception.mapping.graph_matching import FOUND_PROBABILITY
from eqa_perception.mapping.map_builder import MapBuilder
from eqa_perception.mapping.object_classifier import ObjectEstimates
from eqa_perception.mapping.scene_graph import find_map_indices
from eqa_perception.mapping.target_matching import TargetMatches, find_target_matches
from pemr_nav.search.belief import TargetBelief, TargetModel
from pemr_nav.search.config import SearchConfig
from pemr_nav.search.inspection import (
    PRIORITY_UTILITY,
    SAME_OBJECT_DISTANCE_METRES,
    InspectingSearch,
    Inspection,
)
from pemr_nav.search.lattice_planner import ShortestPathTree
from pemr_nav.search.verification import CandidateVerifier
from pemr_nav.search.viewpoints import (
    BEYOND_HORIZON,
    NO_PLAN,
    ScoredPlan,
    UtilityConfig,
    plan_inspection,
    select_next_best_view,
)

MAX_CANDIDATES = 3
REINSPECTION_THRESHOLD_GROWTH = 4  # of `min_inspection_probability`, per earlier inspection
MIN_DISTANT_INSPECTION_PROBABILITY = 0.3  # to extend the cost horizon for a candidate
MIN_INTERRUPTING_PROBABILITY = 0.12  # a weaker candidate waits for the plan's next review
MIN_CANDIDATE_MASS = 40.0  # square metres; times its odds, the gain of inspecting a candidate
# Over this interval of the belief's searched fraction, a better match becomes improbable, so the
# last acceptance threshold falls to `found_probability`.
ACCEPTANCE_FRACTIONS = 0.72, 0.85
ODDS_SMOOTHING = 0.02  # bounds the odds of a certain match
ACCEPTED_ODDS_FACTOR = 6  # favours the match that was inspected over the others
EXHAUSTIVE_VERIFICATION_ACTIONS = 300  # then objects that the segmenter rejects are embedded too

# A follow-up question is answered without moving if an earlier keyframe meets both limits.
FOLLOW_UP_THRESHOLD = 0.75
FOLLOW_UP_RANGE_FACTOR = 1.3  # times the detection range
MAX_INSPECTION_RANGE_METRES = 2.2  # for an earlier keyframe to count as an inspection

# A candidate's room is scanned while its type is less certain than ROOM_TYPE_THRESHOLD.
ROOM_TYPE_THRESHOLD = 0.93
MIN_ROOM_SCAN_CLASS_PROBABILITY = 0.5
ROOM_SCAN_RANGE_METRES = 4.0
MAX_ROOM_SCAN_ACTIONS = 30  # per question
MAX_ROOM_SCAN_PLAN_ACTIONS = 20
# For a location question, below this probability of the room type, the scan also covers cells seen
# from a distance, and has higher limits: a full turn takes 32 actions.
LONG_ROOM_SCAN_THRESHOLD = 0.8
LONG_ROOM_SCAN_RANGE_METRES = 6.0
LONG_ROOM_SCAN_ACTIONS = 140
LONG_ROOM_SCAN_PLAN_ACTIONS = 60
ROOM_SCAN_UTILITY = UtilityConfig(cost_offset=3.0, min_gain=1.0)

ACCEPTED_RANGE_TOLERANCE_METRES = 0.3


class ObjectSearch(InspectingSearch):
    def __init__(
        self,
        map_builder: MapBuilder,
        question: Question,
        config: SearchConfig,
        must_approach: bool = False,
    ) -> None:
        """With `must_approach`, the robot drives to a target that the map already shows well."""
        target_model = TargetModel.from_question(
            question, map_builder.classifier.priors, map_builder.camera_height
        )
        # In an explored house, a further search would find no better match for a class.
        if map_builder.semantic_map.is_explored and not question.name:
            thresholds = *config.acceptance_thresholds[:-1], FOUND_PROBABILITY
            config = replace(config, acceptance_thresholds=thresholds)
        super().__init__(map_builder, target_model, config, question.subject.labels)
        self.question, self._must_approach = question, must_approach
        self._target_position: np.ndarray | None = None  # (3,); object indices are not stable
        self._room_scan_action_count, self._is_scanning_room = 0, False
        self._is_remembered = False  # the best match has been well observed since the start
        recognizer = self._recognizer
        self.found_probability = VERIFIED_FOUND_PROBABILITY if recognizer else FOUND_PROBABILITY
        if question.name:
            self.found_probability = NAMED_FOUND_PROBABILITY
        self._verifier = recognizer and CandidateVerifier(recognizer, self.semantic_map, question)

    def find_matches(self) -> TargetMatches:
        """Return the mapped objects that may be the target, most probable first.

        Remembered objects are omitted once a probable match has been seen during this question.
        """
        matches = find_target_matches(self.semantic_map, self.map_builder.classifier, self.question)
        history = self.semantic_map.objects.history[matches.estimates.object_indices]
        is_current = history[:, object_map.IS_REMEMBERED] == 0
        if not (matches.probabilities[is_current] > FOLLOW_UP_THRESHOLD).any():
            return matches
        return TargetMatches(
            ObjectEstimates(*(column[is_current] for column in matches.estimates)),
            matches.class_probabilities[is_current],
            matches.probabilities[is_current],
        )

    def score_graph(self, graph: SceneGraph) -> np.ndarray:
        """Return the probability that each object of the map's `graph` is the target."""
        matches = self.find_matches()
        by_map_index = np.zeros(self.semantic_map.objects.count, np.float32)
        by_map_index[matches.estimates.object_indices] = matches.probabilities
        return by_map_index[find_map_indices(self.semantic_map, graph)]

    def select_match(self, graph: SceneGraph, probabilities: np.ndarray) -> int | None:
        """Return the accepted match, unless another has since become far more probable."""
        if self._target_position is None or not probabilities.any():
            return None
        distances = np.linalg.norm(graph.objects.positions - self._target_position, axis=1)
        odds = probabilities / (1 + ODDS_SMOOTHING - probabilities)
        odds[distances < SAME_OBJECT_DISTANCE_METRES] *= ACCEPTED_ODDS_FACTOR
        return int(odds.argmax())

    def check_answer(self, elapsed_actions: int) -> bool:
        """Update the matches. Return true only for a follow-up that the map answers.

        That is at its start or, if the answer's object is doubted, once a view has confirmed it.
        """
        self._matches, self._target_position = self._find_verified_matches(), None
        self._room_scan_action_count += elapsed_actions * self._is_scanning_room
        if not elapsed_actions and len(self.semantic_map.poses) > 1:
            self._add_earlier_inspections()
            self._is_remembered = not self._must_approach
        self._is_remembered = self._is_remembered and self._is_well_observed()
        if not self._is_remembered:
            return False
        index = self._matches.estimates.object_indices[0]
        if is_answered := not self._depends_on_doubted_object(index):
            self._accept_match(0)
        return is_answered

    def has_candidate(self) -> bool:
        probabilities = self._matches.probabilities[:MAX_CANDIDATES]
        ranks = np.flatnonzero(probabilities >= MIN_INTERRUPTING_PROBABILITY).tolist()
        return self.complete or any(map(self._needs_plan, ranks))

    def propose_inspection(
        self, pose: Pose, paths: ShortestPathTree, belief: TargetBelief, is_last_horizon: bool
    ) -> ScoredPlan:
        self._is_scanning_room = False
        ranks = range(min(len(self._matches.probabilities), MAX_CANDIDATES))
        plans = (self._plan_candidate(pose, paths, belief, rank, is_last_horizon) for rank in ranks)
        return max(plans, default=NO_PLAN)

    def _handle_removal(self) -> None:
        """A moved object may be in any room, so the room prior of its class no longer applies."""
        if not self.question.room:
            density = np.ones_like(self.target_model.density)
            self.target_model = self.target_model._replace(density=density)

    def _find_verified_matches(self) -> TargetMatches:
        if not self._verifier:
            return self.find_matches()
        is_late = self._action_count > EXHAUSTIVE_VERIFICATION_ACTIONS
        self._verifier.request_candidates(is_late or self._is_second_pass or self.complete)
        matches = self.find_matches()
        while self._verifier.request_matches(matches):
            matches = self.find_matches()
        return matches

    def _accept_match(self, rank: int) -> None:
        """Make match `rank` the target, unless a more probable one has been accepted."""
        if self._target_position is None:
            index = self._matches.estimates.object_indices[rank]
            self._target_position = self.semantic_map.objects.centres[index]
            if self._verifier and self.question.kind == "preposition":
                self._verifier.request_neighbours(self.map_builder.classifier, self.question, index)

    def _add_earlier_inspections(self) -> None:
        objects, poses = self.semantic_map.objects, self.semantic_map.poses
        for index in self._matches.estimates.object_indices:
            for score, keyframe, _, distance in objects.best_views[index, :2, :4]:
                if score and distance < MAX_INSPECTION_RANGE_METRES:
                    position = objects.centres[index, :2]
                    self._inspections.append(Inspection(position, poses[int(keyframe)]))

    def _is_well_observed(self) -> bool:
        probabilities, estimates = self._matches.probabilities, self._matches.estimates
        if not len(probabilities):
            return False
        best_view = self.semantic_map.objects.best_views[estimates.object_indices[0], 0]
        max_range = FOLLOW_UP_RANGE_FACTOR * self.target_model.detection_range
        is_near = best_view[object_map.VIEW_RANGE] < max_range
        is_room_uncertain = (
            self.question.kind == "location" and estimates.room_types[0].max() < FOLLOW_UP_THRESHOLD
        )
        return bool(is_near and probabilities[0] > FOLLOW_UP_THRESHOLD and not is_room_uncertain)

    def _depends_on_doubted_object(self, index: int) -> bool:
        if self.question.kind != "preposition":
            return self.is_doubted(index)
        objects = self.semantic_map.objects
        distances = np.linalg.norm(objects.centres - objects.centres[index], axis=1)
        return bool(
            objects.history[distances < objects.lengths[index], object_map.IS_DOUBTED].any()
        )

    def _plan_recheck(
        self, paths: ShortestPathTree, index: int, probability: float, is_last_horizon: bool
    ) -> ScoredPlan:
        """Return a plan to view a doubted match. If that view is the current one, refute it."""
        if probability < MIN_DISTANT_INSPECTION_PROBABILITY:
            return NO_PLAN
        cost, actions = self.plan_close_view(paths, index)
        if cost > paths.costs[-1] and not is_last_horizon:
            return BEYOND_HORIZON
        if not actions:
            self._refuted_index = index
        return ScoredPlan(PRIORITY_UTILITY * probability, probability, actions)

    def _plan_candidate(
        self,
        pose: Pose,
        paths: ShortestPathTree,
        belief: TargetBelief,
        rank: int,
        is_last_horizon: bool,
    ) -> ScoredPlan:
        """Return a plan to scan the room of match `rank`, to inspect it, or to stop facing it."""
        config, index = self.config, self._matches.estimates.object_indices[rank]
        probability = float(self._matches.probabilities[rank])
        position = self.semantic_map.objects.centres[index, :2]
        if self.is_doubted(index):
            return self._plan_recheck(paths, index, probability, is_last_horizon)
        visited = [self.to_grid_frame(each)[:2] for each in self.list_inspection_poses(index)]
        if visited and (actions := self._plan_room_scan(paths, belief, rank)):
            self._is_scanning_room = True
            return ScoredPlan(2 * PRIORITY_UTILITY, 0, actions)
        is_accepted = probability >= self._get_acceptance_threshold(rank, len(visited))
        if is_accepted:
            self._accept_match(rank)
        elif not self._should_inspect(probability, len(visited)):
            return NO_PLAN
        cost, actions = plan_inspection(
            paths,
            self.semantic_map.occupancy,
            self.make_inspection_target(index, ACCEPTED_RANGE_TOLERANCE_METRES * is_accepted),
            np.reshape([] if is_accepted else visited, (-1, 2)),
            self.map_builder.camera_height,
        )
        if cost > paths.costs[-1] and not is_last_horizon:
            is_probable = is_accepted or probability > MIN_DISTANT_INSPECTION_PROBABILITY
            return BEYOND_HORIZON if is_probable else NO_PLAN
        if is_accepted:
            return ScoredPlan(PRIORITY_UTILITY * probability, probability, actions)
        if not actions:
            self._inspections.append(Inspection(position, pose))
            return self._plan_candidate(pose, paths, belief, rank, is_last_horizon)
        odds = probability / (1 + ODDS_SMOOTHING - probability)
        gain = odds * max(self.unsearched_mass, MIN_CANDIDATE_MASS) / (1 + len(visited))
        return ScoredPlan(gain / (cost + config.cost_offset), gain, actions)

    def _get_acceptance_threshold(self, rank: int, inspection_count: int) -> float:
        if self.complete:
            return self.found_probability if rank == 0 else np.inf
        thresholds = self.config.acceptance_thresholds
        if inspection_count < len(thresholds):
            return thresholds[inspection_count - 1] if inspection_count else np.inf
        fraction = 1 if self._is_second_pass else self._searched_mass / max(self._total_mass, 1)
        limits = thresholds[-1], self.found_probability
        return float(np.interp(fraction * (rank == 0), ACCEPTANCE_FRACTIONS, limits))

    def _needs_plan(self, rank: int) -> bool:
        """Return whether match `rank` is doubted, acceptable, or still to be inspected."""
        index = self._matches.estimates.object_indices[rank]
        probability = float(self._matches.probabilities[rank])
        inspection_count = len(self.list_inspection_poses(index))
        return (
            self.is_doubted(index)
            or probability >= self._get_acceptance_threshold(rank, inspection_count)
            or self._should_inspect(probability, inspection_count)
        )

    def _should_inspect(self, probability: float, inspection_count: int) -> bool:
        if self.complete or inspection_count >= len(self.config.acceptance_thresholds):
            return False
        factor = 1 + REINSPECTION_THRESHOLD_GROWTH * inspection_count
        return probability >= self.config.min_inspection_probability * factor

    def _compute_room_certainty(self, rank: int) -> float:
        """Return the probability of the likeliest room hypothesis that the question depends on."""
        matches = self._matches
        if matches.class_probabilities[rank] < MIN_ROOM_SCAN_CLASS_PROBABILITY:
            return 1.0
        if self.question.kind == "location":
            return float(matches.estimates.room_types[rank].max())
        room_probability = float(matches.probabilities[rank] / matches.class_probabilities[rank])
        return max(room_probability, 1 - room_probability)

    def _plan_room_scan(
        self, paths: ShortestPathTree, belief: TargetBelief, rank: int
    ) -> list[Action]:
        """Return actions that view the cells around match `rank`, while its room is uncertain."""
        certainty = self._compute_room_certainty(rank)
        is_long = certainty < LONG_ROOM_SCAN_THRESHOLD and self.question.kind == "location"
        action_limit = LONG_ROOM_SCAN_ACTIONS if is_long else MAX_ROOM_SCAN_ACTIONS
        if certainty >= ROOM_TYPE_THRESHOLD or self._room_scan_action_count > action_limit:
            return []
        position = self.semantic_map.objects.centres[self._matches.estimates.object_indices[rank]]
        offsets = self.semantic_map.grid.compute_cell_centres() - position[:2]
        max_range = LONG_ROOM_SCAN_RANGE_METRES if is_long else ROOM_SCAN_RANGE_METRES
        in_range = np.linalg.norm(offsets, axis=-1) < max_range
        belief = belief.to_area(in_range * (is_long or belief.unknown))
        actions = select_next_best_view(paths, belief, ROOM_SCAN_UTILITY).actions
        plan_limit = LONG_ROOM_SCAN_PLAN_ACTIONS if is_long else MAX_ROOM_SCAN_PLAN_ACTIONS
        return actions if len(actions) <= plan_limit else []
