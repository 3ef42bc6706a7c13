"""Answers one request from frames. Each answer rests on verified detections."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from eqa_core.answer import NOT_FOUND, UNKNOWN, Answer, Detection
from eqa_core.labels import ROOMS
from eqa_core.question import Target
from eqa_core.question.programs import NO, YES
from eqa_perception.language import LanguageModel, LanguageModelError
from eqa_qa_node.images import description
from eqa_qa_node.images.boxes import crop_image
from eqa_qa_node.images.calibration import (
    MULTI_FRAME_COUNT_FACTOR,
    compute_presence_probability,
    compute_reply_accuracy,
)
from eqa_qa_node.images.counting import count_objects
from eqa_qa_node.images.frames import FULL_BOX, Frame
from eqa_qa_node.images.grounding import (
    ATTRIBUTE_CROP_MARGIN,
    MIN_CANDIDATE_LOGIT,
    Grounder,
    Grounding,
)
from eqa_qa_node.images.names import get_object_name
from eqa_qa_node.images.queries import query_model
from eqa_qa_node.images.recognition import Instance, Recognizer
from eqa_qa_node.images.requests import ImageRequest

CONTEXT_CROP_MARGIN = 0.6  # for a question about an object's surroundings
SPATIAL_PATTERN = re.compile(r"\b(on|in|above|below|under|near|beside|behind|to|of) (the|a|my)\b")
MAX_PROMPT_FRAME_COUNT = 3  # each is sent whole and as a crop
MAP_TARGET_LOGIT_OFFSET = 6.0  # the prior for a box that a map has already accepted
SCENE_LABEL = "scene"  # of the evidence for a question about no particular object


class ImageAnswerer:
    """Each method may raise LanguageModelError. `frames` is not empty, and has the best first."""

    def __init__(self, recognizer: Recognizer, get_model: Callable[[], LanguageModel]) -> None:
        self._recognizer, self._get_model = recognizer, get_model
        self._grounder = Grounder(recognizer, get_model)

    def answer_request(self, request: ImageRequest, frames: Sequence[Frame]) -> Answer:
        if request.form == "unsupported":
            cause = "That question needs a map: use a recording with depth and odometry."
            return Answer(UNKNOWN, 0.0, False, cause=cause)
        room_frames = self._grounder.select_room_frames(frames, request.room)
        if not room_frames:
            confidence = compute_reply_accuracy("location", None)
            return Answer(NOT_FOUND, confidence, False, cause=f"No {request.room} was seen.")
        if not request.targets:
            return self._answer_about_scene(request, room_frames)
        if request.form == "exist":
            return self._answer_existence(request.targets, room_frames)
        if request.form in ("count", "compare_count"):
            counts = [self._answer_count(target, room_frames) for target in request.targets]
            return counts[0] if request.form == "count" else _compare_counts(request, counts)
        # A server's model sees several frames of the target.
        frame_count = MAX_PROMPT_FRAME_COUNT if self._get_model().is_remote else 1
        groundings = []
        for target in request.targets:
            groundings.append(self._grounder.ground_target(target, room_frames, frame_count))
            if groundings[-1].logit <= 0:
                return self._answer_not_found(request, target, groundings[-1], room_frames)
        return self._query_instances(request, groundings)

    def answer_at_boxes(
        self,
        request: ImageRequest,
        regions: Sequence[tuple[Frame, np.ndarray | None]],
        stored_crop: np.ndarray | None,
    ) -> Answer:
        """Return the answer about a map's object, given its box in each of its keyframes.

        A map reduces its keyframes, so `stored_crop` may show a small object in more detail.
        """
        target = request.targets[0]
        lists = [self._recognizer.find_instances(frame, target, box) for frame, box in regions]
        grounding = Grounding.from_lists(lists, MAP_TARGET_LOGIT_OFFSET)
        if grounding.logit <= 0:
            frames = [frame for frame, _ in regions]
            return self._answer_not_found(request, target, grounding, frames)
        return self._query_instances(request, [grounding], stored_crop)

    def _answer_existence(self, targets: Sequence[Target], frames: Sequence[Frame]) -> Answer:
        """A server's model has a vote: it confirms a weak candidate, or disputes a detection."""
        instances, probabilities = [], []
        for target in targets:
            grounding = self._grounder.ground_target(target, frames)
            probability = compute_presence_probability(grounding.logit)
            is_present = grounding.logit > 0
            if grounding.logit > MIN_CANDIDATE_LOGIT and self._get_model().is_remote:
                text = f"Is there a {target.format_phrase(get_object_name(target))}?"
                images = _build_prompt_images(grounding.best_instances, ATTRIBUTE_CROP_MARGIN)
                is_confirmed = query_model(self._get_model(), text, images, "yes_no")[0].text == YES
                if is_present and not is_confirmed:
                    cause = f"The detector and the language model disagree on the {target.noun}."
                    return Answer(UNKNOWN, 0.0, False, guess=YES, guess_confidence=0.5, cause=cause)
                if is_present := is_confirmed:
                    probability = max(probability, compute_reply_accuracy("yes_no", None))
            if not is_present:
                return Answer(NO, 1 - probability, True, cause=_describe_absence(target))
            instances.append(grounding.best_instances[0])
            probabilities.append(probability)
        return Answer(YES, prod(probabilities), True, evidence=_to_detections(instances))

    def _answer_count(self, target: Target, frames: Sequence[Frame]) -> Answer:
        grounding = self._grounder.ground_target(target, frames, len(frames), verify_all=True)
        presence = compute_presence_probability(grounding.logit)
        if grounding.logit <= 0:
            return Answer("0", 1 - presence, True, cause=_describe_absence(target))
        # The model counts every instance in a frame, so it is not asked about a subset.
        is_subset = target.color or target.modifiers or target.exclusion
        count = count_objects(grounding, self._recognizer, None if is_subset else self._get_model())
        confidence = presence * compute_reply_accuracy("count", count.probability)
        confidence *= MULTI_FRAME_COUNT_FACTOR if len(frames) > 1 else 1
        evidence = _to_detections(count.instances)
        return Answer(str(len(evidence)), confidence, True, evidence=evidence)

    def _answer_not_found(
        self, request: ImageRequest, target: Target, grounding: Grounding, frames: Sequence[Frame]
    ) -> Answer:
        presence = compute_presence_probability(grounding.logit)
        answer = Answer(NOT_FOUND, 1 - presence, False, cause=_describe_absence(target))
        try:
            images = [frame.rgb for frame in frames[:MAX_PROMPT_FRAME_COUNT]]
            reply = query_model(self._get_model(), request.text, images, request.form)[0]
        except LanguageModelError as error:
            return replace(answer, cause=f"{answer.cause} {error}")
        if reply.text == NOT_FOUND:
            return answer
        confidence = presence * compute_reply_accuracy(request.form, reply.probability)
        return replace(answer, guess=reply.text, guess_confidence=confidence)

    def _query_instances(
        self,
        request: ImageRequest,
        groundings: Sequence[Grounding],
        stored_crop: np.ndarray | None = None,
    ) -> Answer:
        model, instances = self._get_model(), [each.best_instances[0] for each in groundings]
        target = instances[0]
        if request.form == "location" or len(groundings) > 1:
            shown = [each._replace(box=FULL_BOX) for each in groundings[0].best_instances]
        else:
            shown = groundings[0].best_instances
        is_spatial = SPATIAL_PATTERN.search(request.text)
        is_attribute = request.form in ("color", "yes_no") and not is_spatial
        margin = ATTRIBUTE_CROP_MARGIN if is_attribute else CONTEXT_CROP_MARGIN
        images = _build_prompt_images(shown, margin)
        if is_attribute and stored_crop is not None and stored_crop.size > images[0].size:
            images[0] = stored_crop
        replies = query_model(model, request.text, images, request.form)
        reply = replies[0]
        if reply.text == NOT_FOUND:
            cause = f"The language model did not confirm the detected {target.name}."
            return Answer(NOT_FOUND, 0.5, False, cause=cause)
        if request.form == "list" and not model.is_remote:
            reply, related = description.complete_list(
                self._recognizer, replies, target, request.preposition
            )
            instances += related
        confidence = prod(compute_presence_probability(each.logit) for each in groundings)
        confidence *= compute_reply_accuracy(request.form, reply.probability)
        return Answer(reply.text, confidence, True, evidence=_to_detections(instances))

    def _answer_about_scene(self, request: ImageRequest, frames: Sequence[Frame]) -> Answer:
        evidence = _to_detections([Instance(request.room or SCENE_LABEL, frames[0], FULL_BOX, 0)])
        if request.form == "exist":
            return Answer(YES, compute_reply_accuracy("location", None), True, evidence=evidence)
        if request.form == "location":
            rooms = np.mean([self._recognizer.classify_room(each.rgb) for each in frames], axis=0)
            confidence = compute_reply_accuracy("location", float(rooms.max()))
            return Answer(ROOMS[rooms.argmax()], confidence, True, evidence=evidence)
        if request.form == "description" and not self._get_model().is_remote:
            instances = description.list_visible_objects(self._recognizer, frames)
            if not instances:
                return Answer(UNKNOWN, 0.0, False, cause="No object was recognised.")
            text = description.join_names([instance.name for instance in instances])
            confidence = prod(compute_presence_probability(each.logit) for each in instances)
            return Answer(text, confidence, True, evidence=_to_detections(instances))
        model = self._get_model()
        reply = query_model(model, request.text, [each.rgb for each in frames], request.form)[0]
        confidence = compute_reply_accuracy(request.form, reply.probability)
        if reply.text == NOT_FOUND:
            return Answer(UNKNOWN, 0.0, False, cause="The language model found no answer in view.")
        if not model.is_remote:
            cause = "The question names no object to detect."
            return Answer(
                UNKNOWN, 0.0, False, guess=reply.text, guess_confidence=confidence / 2, cause=cause
            )
        return Answer(reply.text, confidence, True, evidence=evidence)


def _compare_counts(request: ImageRequest, counts: Sequence[Answer]) -> Answer:
    first, second = (int(count.text) for count in counts)
    if request.program[0] == "equal":
        is_true = first == second
    else:
        is_true = first < second if " fewer " in request.text else first > second
    # A wrong count changes the comparison less often the more the counts differ.
    error = (1 - prod(count.confidence for count in counts)) / (2 + abs(first - second))
    evidence = tuple(detection for count in counts for detection in count.evidence)
    return Answer(YES if is_true else NO, 1 - error, True, evidence=evidence)


def _build_prompt_images(instances: Sequence[Instance], margin: float) -> list[np.ndarray]:
    """Return the crop and then the frame of each instance, both at the camera's resolution."""
    images = []
    for instance in instances[:MAX_PROMPT_FRAME_COUNT]:
        rgb = instance.frame.rgb
        crop = crop_image(rgb, instance.box, margin)
        images += [rgb] if crop.shape == rgb.shape else [crop, rgb]
    return images


def _to_detections(instances: Sequence[Instance]) -> tuple[Detection, ...]:
    detections = []
    for name, frame, box, _ in instances:
        left, top, right, bottom = frame.to_view_box(box).tolist()
        detections.append(Detection(name, frame.view_index, (left, top, right, bottom)))
    return tuple(detections)


def _describe_absence(target: Target) -> str:
    phrase = replace(target, part=None).format_phrase(get_object_name(target))
    return f"No {phrase} was seen. This covers only what the images show."
