"""Answering from real images, with an open-vocabulary detector and a language model."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from eqa_core import EqaError
from eqa_core.profile import Profile
from eqa_core.question import AnyQuestion, FreeQuestion, negate_answer
from eqa_core.results import NOT_FOUND, UNKNOWN, Answer, Evidence
from eqa_core.scene_graph import NO_INDEX
from eqa_perception.backends import load_map_perception
from eqa_perception.frame_prediction import PerceptionModel
from eqa_perception.language import LanguageModel, LanguageModelError, load_language_model
from eqa_perception.language.protocol import MalformedReplyError
from eqa_perception.language.rewriting import needs_rewrite, rewrite_question
from eqa_perception.object_detector import ObjectDetector, OwlDetector
from eqa_perception.open_vocabulary import SiglipEmbedder, get_embedder
from eqa_qa_node.images.answering import ImageAnswerer
from eqa_qa_node.images.frames import Frame
from eqa_qa_node.images.recognition import Recognizer
from eqa_qa_node.images.requests import ImageRequest, build_request
from eqa_qa_node.images.selection import select_frame_indices

BLANK_FRAMES_CAUSE = "Every frame is blank or too dark. Check the camera and the light."
ATTRIBUTE_FORMS = ("color", "location", "list", "yes_no", "other")  # they presuppose their target


class LanguageAnswerer:
    """Each model is loaded when a question first needs it."""

    def __init__(self, profile: Profile, weights: Path | None, device: torch.device) -> None:
        self.device, self._profile, self._weights = device, profile, weights

    @cached_property
    def perception_model(self) -> PerceptionModel:
        return load_map_perception(self._profile, self._weights, self.device)

    @cached_property
    def language_model(self) -> LanguageModel:
        return load_language_model(self._profile, self.device)

    @cached_property
    def detector(self) -> ObjectDetector:
        return OwlDetector(self._profile.detector, self.device)

    @cached_property
    def embedder(self) -> SiglipEmbedder:
        """An empty finder turns off a map's crops, but detections must still be verified."""
        return get_embedder(self._profile.finder or Profile.finder, self.device)

    @cached_property
    def _recognizer(self) -> Recognizer:
        return Recognizer(self.detector, self.embedder)

    def load_models(self) -> None:
        """Load the models now, so that no question waits for them, and errors are reported."""
        _ = self.perception_model, self.language_model
        self._recognizer.load_models()

    def answer(self, question: AnyQuestion, evidence: Evidence) -> Answer:
        """A language model's timeout, refusal or malformed reply gives UNKNOWN, with the cause."""
        if not evidence.views:
            raise EqaError("The answerer received 0 frames; expected at least one frame.")
        try:
            request = build_request(self._rewrite_question(question))
            answer = self._answer_request(request, evidence)
        except LanguageModelError as error:
            answer = Answer(UNKNOWN, 0.0, False, cause=str(error))
        else:
            if request.is_negated:
                answer = replace(
                    answer, text=negate_answer(answer.text), guess=negate_answer(answer.guess)
                )
        frames = [each.frame for each in answer.evidence if each.frame is not None]
        weights = np.bincount(frames or range(len(evidence.views)), minlength=len(evidence.views))
        return replace(answer, attention=tuple((weights / weights.sum()).tolist()))

    def _rewrite_question(self, question: AnyQuestion) -> AnyQuestion:
        """A model that cannot name targets may still answer from whole frames."""
        if isinstance(question, FreeQuestion) and needs_rewrite(question, self._profile):
            with suppress(MalformedReplyError):
                # The room is only where to search, and the frames are given.
                return replace(rewrite_question(question, self.language_model), room=question.room)
        return question

    def _answer_request(self, request: ImageRequest, evidence: Evidence) -> Answer:
        answerer = ImageAnswerer(self._recognizer, lambda: self.language_model)
        is_attribute = bool(request.targets) and request.form in ATTRIBUTE_FORMS
        if is_attribute and (regions := _list_target_regions(evidence)):
            crops = [] if evidence.target is None else evidence.crops.get(evidence.target, [])
            return answerer.answer_at_boxes(request, regions, crops[0].rgb if crops else None)
        indices = select_frame_indices(
            request, evidence.views, lambda: self.perception_model, self.embedder
        )
        if not indices:
            if is_attribute:
                return Answer(NOT_FOUND, 0.5, False, cause=BLANK_FRAMES_CAUSE)
            return Answer(UNKNOWN, 0.0, False, cause=BLANK_FRAMES_CAUSE)
        frames = [Frame.from_view(index, evidence.views[index]) for index in indices]
        return answerer.answer_request(request, frames)


def _list_target_regions(evidence: Evidence) -> list[tuple[Frame, np.ndarray | None]]:
    """Return the keyframes of the map's target, each with its box if the map has one."""
    if not evidence.scene_graph or evidence.target is None:
        return []
    graph, regions = evidence.scene_graph, []
    for rank, index in enumerate(graph.objects.keyframe_indices[evidence.target].tolist()):
        if index != NO_INDEX:
            frame, boxes = Frame.from_view(index, evidence.views[index]), graph.detections.boxes
            has_box = len(boxes) and boxes[evidence.target, rank].any()
            regions.append(
                (frame, frame.from_view_box(boxes[evidence.target, rank]) if has_box else None)
            )
    return regions
