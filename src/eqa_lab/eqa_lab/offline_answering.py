"""Answers from frames, and the reports of answers, without a robot or a simulator."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from eqa_core.lazy_collections import LazySequence
from eqa_core.motion import ORIGIN
from eqa_core.profile import Profile
from eqa_core.question import AnyQuestion, Question
from eqa_core.results import ANSWER_FRAME_COUNT, Answer, Evidence, View
from eqa_core.stored_map import StoredMap
from eqa_lab.frame_indices import compact_frame_indices, expand_frame_indices
from eqa_lab.report.recording import AnswerRecording, MapRecording, RecordedStep
from eqa_perception.target_visibility import score_target_visibility
from eqa_qa_node.answerer import AnswererRouter
from pemr_nav.navigators import load_navigator

REPORT_NAVIGATOR = "pemr"  # whose masks and decisions a report shows
MAX_DECISION_FRAME_COUNT = 64
MAX_REPORTED_EVIDENCE_COUNT = 24


def answer_from_frames(
    question: AnyQuestion,
    frames: Sequence[np.ndarray],
    profile: Profile,
    weights: Path | None = None,
    device: str = "auto",
) -> Answer:
    """Return the answer from (H, W, 3) uint8 `frames`. Its frame indices refer to them."""
    return search_frames(AnswererRouter(weights, device, profile), profile, question, frames)


def search_frames(
    answerer: AnswererRouter, profile: Profile, question: AnyQuestion, frames: Sequence[np.ndarray]
) -> Answer:
    """Return `answer_from_frames`, with the models that `answerer` has loaded."""
    views = LazySequence(range(len(frames)), lambda index: View.from_masked_image(frames[index]))
    if profile.pretrained or len(views) <= ANSWER_FRAME_COUNT or not isinstance(question, Question):
        return answerer.answer(question, Evidence(views, is_recording=True))
    scores = score_target_visibility(
        answerer.frame_answerer.perception_model,
        tqdm(views, "scoring", unit="frame", delay=2, leave=False, disable=None),
        question,
    )
    indices = sorted(np.argsort(scores)[-ANSWER_FRAME_COUNT:].tolist())
    evidence = Evidence(tuple(views[index] for index in indices), is_recording=True)
    return expand_frame_indices(answerer.answer(question, evidence), indices, len(frames))


def record_frames_answer(
    question: AnyQuestion,
    answer: Answer,
    frames: Sequence[np.ndarray],
    camera_height: float,
    profile: Profile,
    weights: Path | None,
    device: str,
) -> AnswerRecording:
    """Return a report's data: `answer` with its frames, and a navigator's decisions."""
    answer, indices = compact_frame_indices(answer, MAX_REPORTED_EVIDENCE_COUNT)
    steps = []
    if question.target_name and question.target:
        navigator = load_navigator(REPORT_NAVIGATOR, weights, device, profile=profile)
        navigator.reset(question.navigation_goal, camera_height)
        samples = frames[:: math.ceil(len(frames) / MAX_DECISION_FRAME_COUNT)]
        for rgb in tqdm(samples, "deciding", unit="frame", delay=2, leave=False, disable=None):
            decision = navigator.decide(View(rgb, camera_height=camera_height), False)
            steps.append(RecordedStep(ORIGIN, rgb, decision, False, navigator.get_masks()))
    evidence_frames = [frames[index] for index in indices]
    return AnswerRecording(REPORT_NAVIGATOR, question, steps, evidence_frames, answer)


def record_map_answer(
    question: AnyQuestion,
    answer: Answer,
    stored: StoredMap,
    profile: Profile,
    weights: Path | None,
    device: str,
) -> MapRecording:
    """Return `record_frames_answer` for the keyframes of `stored`, with the map and the route."""
    keyframes = stored.keyframes
    frames = LazySequence(range(len(keyframes)), lambda index: keyframes[index].rgb)
    recording = record_frames_answer(
        question, answer, frames, keyframes[0].camera_height, profile, weights, device
    )
    return MapRecording(**vars(recording), map_snapshot=stored.snapshot, trajectory=stored.route)
