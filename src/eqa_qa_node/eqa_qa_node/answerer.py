"""Route each question to the answerer that suits it and its evidence.

Modules that need torch are imported on first use, because a scene graph needs none of them.
"""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from eqa_core import EqaError
from eqa_core.answer_prior import AnswerPrior, load_answer_prior
from eqa_core.blank_images import is_blank_image
from eqa_core.calibration import ProfileCalibration, load_calibration
from eqa_core.grounding import (
    NAMED_FOUND_PROBABILITY,
    VERIFIED_COUNTED_PROBABILITY,
    VERIFIED_FOUND_PROBABILITY,
    attach_detections,
)
from eqa_core.profile import SIM_PROFILE, Profile
from eqa_core.question import AnyQuestion, FreeQuestion, Question, SceneQuestion, TourQuestion
from eqa_core.results import NOT_FOUND, UNKNOWN, Answer, Answerer, Evidence
from eqa_core.scene_graph import SceneGraph
from eqa_perception.mapping.graph_matching import FOUND_PROBABILITY
from eqa_qa_node.map_answerer import answer_from_graph, compute_attention, score_evidence
from eqa_qa_node.not_found import apply_not_found_policy, describe_missing_target, has_coverage
from eqa_qa_node.scene_answerer import answer_presence, answer_scene_question
from eqa_qa_node.tour_answerer import answer_tour

if TYPE_CHECKING:
    from eqa_perception.mapping.map_builder import MapBuilder
    from eqa_qa_node.frame_answerer import FrameAnswerer
    from eqa_qa_node.language_answerer import LanguageAnswerer

# The sim profile's object classifier learnt from uncompressed frames. Chosen on validation tours.
RECORDING_ODDS_FACTOR = 8
BLANK_FRAMES_CAUSE = "Every frame is black or white. Check the camera and the light."
NO_PERSON_CLASS_CAUSE = "Profile sim cannot recognise a person. Use profile pretrained."


class AnswererRouter(Answerer):
    """Each model is loaded when a question first needs it."""

    def __init__(
        self,
        weights: Path | None,
        device: str,
        profile: Profile = SIM_PROFILE,
        use_frame_expert: bool = True,
    ) -> None:
        """With `use_frame_expert`, the sim profile consults the frame answerer beside a map."""
        self._weights, self._device, self._profile = weights, device, profile
        self._use_frame_expert = use_frame_expert and not profile.pretrained
        calibrations = load_calibration(weights).profiles
        self.calibration = calibrations.get(profile.profile, ProfileCalibration())

    @cached_property
    def _answer_prior(self) -> AnswerPrior:
        return load_answer_prior(self._weights)

    @cached_property
    def frame_answerer(self) -> "FrameAnswerer | LanguageAnswerer":
        return self.language_answerer if self._profile.pretrained else self._frame_network

    @cached_property
    def language_answerer(self) -> "LanguageAnswerer":
        from eqa_perception.devices import select_device
        from eqa_qa_node.language_answerer import LanguageAnswerer

        return LanguageAnswerer(self._profile, self._weights, select_device(self._device))

    @cached_property
    def _frame_network(self) -> "FrameAnswerer":
        from eqa_qa_node.frame_answerer import FrameAnswerer

        return FrameAnswerer(self._weights, self._device)

    @cached_property
    def _map_builder(self) -> "MapBuilder":
        from eqa_perception.backends import load_map_perception
        from eqa_perception.devices import resolve_device
        from eqa_perception.mapping.map_builder import MapBuilder

        model = load_map_perception(self._profile, self._weights, resolve_device(self._device))
        return MapBuilder(model, self._weights, with_occupancy=False, correct_odometry=False)

    def load_models(self) -> None:
        """Load the models now, so that no question waits for them, and errors are reported."""
        if self._profile.pretrained:
            self.language_answerer.load_models()
        else:
            _ = self._frame_network

    def answer(self, question: AnyQuestion, evidence: Evidence) -> Answer:
        if not evidence.views:
            raise EqaError("The evidence has no frames. Give the answerer at least one.")
        if self._profile.pretrained and not evidence.scene_graph:
            return self.language_answerer.answer(question, evidence)
        if cause := self._find_obstacle(question, evidence):
            uniform = (1 / len(evidence.views),) * len(evidence.views)
            return Answer(UNKNOWN, 0.0, False, uniform, cause=cause)
        if not evidence.scene_graph:
            is_mapped = any(view.pose for view in evidence.views)
            if not (is_mapped or isinstance(question, TourQuestion | SceneQuestion)):
                answer = self._frame_network.answer(question, evidence)
                return apply_not_found_policy(answer, evidence.searched_fraction)
            evidence = self.map_frames(evidence)
        assert evidence.scene_graph
        return self._answer_from_map(question, evidence.scene_graph, evidence)

    def map_frames(self, evidence: Evidence) -> Evidence:
        """Return the bare frames of a caller with their scene graph."""
        self._map_builder.clear_map()
        self._map_builder.add_keyframes(evidence.views)
        poses = self._map_builder.semantic_map.poses
        return replace(
            evidence,
            views=tuple(
                replace(v, pose=pose) for v, pose in zip(evidence.views, poses, strict=True)
            ),
            scene_graph=self._map_builder.build_scene_graph(),
            target=None,
            is_recording=evidence.is_recording or not evidence.searched_fraction,
        )

    def _find_obstacle(self, question: AnyQuestion, evidence: Evidence) -> str:
        """Return why no answerer can answer, or ""."""
        if question.kind == "search" and not self._profile.pretrained:
            return NO_PERSON_CLASS_CAUSE
        graph = evidence.scene_graph
        if all(is_blank_image(view.rgb) for view in evidence.views):
            # Beside a graph, the views are only a few of the keyframes.
            return "" if graph and has_coverage(evidence) else BLANK_FRAMES_CAUSE
        return ""

    def _get_found_probability(self, question: AnyQuestion, evidence: Evidence) -> float:
        is_verified = (
            self._profile.pretrained and self._profile.finder and not evidence.is_recording
        )
        if not is_verified:
            return FOUND_PROBABILITY
        if isinstance(question, TourQuestion):
            return VERIFIED_COUNTED_PROBABILITY
        has_name = isinstance(question, Question | FreeQuestion) and question.name
        return NAMED_FOUND_PROBABILITY if has_name else VERIFIED_FOUND_PROBABILITY

    def _answer_from_map(
        self, question: AnyQuestion, graph: SceneGraph, evidence: Evidence
    ) -> Answer:
        threshold = self._get_found_probability(question, evidence)
        if isinstance(question, TourQuestion):
            is_underconfident = evidence.is_recording and not self._profile.pretrained
            factor = RECORDING_ODDS_FACTOR if is_underconfident else (1 - threshold) / threshold
            answer = answer_tour(question, graph, evidence, factor)
        elif isinstance(question, SceneQuestion) and question.kind != "search":
            return answer_scene_question(question, graph, evidence)
        elif isinstance(question, Question):
            expert = self._frame_network if self._use_frame_expert else None
            answer = answer_from_graph(
                question, graph, evidence, self._answer_prior, expert, threshold
            )
        elif not self._profile.pretrained:
            raise EqaError(question.unsupported_reason)
        elif question.target_name and question.asks_location:
            goal = question.navigation_goal
            answer = answer_from_graph(goal, graph, evidence, self._answer_prior, None, threshold)
        elif question.target_name and question.form in ("exist", "count"):
            answer = answer_presence(question, graph, evidence, threshold)
        else:
            return self._answer_free_question(question, graph, evidence)
        return self.calibration.calibrate_answer(question, answer)

    def _answer_free_question(
        self, question: FreeQuestion, graph: SceneGraph, evidence: Evidence
    ) -> Answer:
        """Ask the language model, unless the map shows that the question's object was not seen."""
        scores, name = evidence.match_probabilities, question.target_name
        if name:
            scores = score_evidence(graph, question.navigation_goal, evidence)
        if scores is None:
            return self.language_answerer.answer(question, evidence)
        target = (
            int(scores.argmax()) if evidence.target is None and len(scores) else evidence.target
        )
        if target is None or scores[target] <= self._get_found_probability(question, evidence):
            attention = compute_attention(graph, [], len(evidence.views))
            cause = describe_missing_target(name or "object that the question is about", evidence)
            answer = Answer(NOT_FOUND, 0.0, False, attention, cause=cause)
            answer = apply_not_found_policy(
                answer, evidence.searched_fraction, float(scores.max(initial=0))
            )
            return self.calibration.calibrate_answer(question, answer)
        answer = self.language_answerer.answer(question, replace(evidence, target=target))
        answer = apply_not_found_policy(answer, evidence.searched_fraction)
        return attach_detections(answer, evidence, [target], name) if answer.found else answer


def load_answerer(
    weights: Path | None = None, device: str = "auto", profile: Profile = SIM_PROFILE
) -> AnswererRouter:
    """Return an answerer whose frame model is loaded, so that bad weights are reported now.

    The pretrained profile's models load on first use, because a scene graph needs none of them.
    """
    router = AnswererRouter(weights, device, profile)
    _ = router.frame_answerer
    return router
