"""Answering a question from the last frames."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from eqa_core import EqaError
from eqa_core.answer_prior import load_answer_prior
from eqa_core.labels import ANSWERS
from eqa_core.question import AnyQuestion, Question, TourQuestion
from eqa_core.results import ANSWER_FRAME_COUNT, Answer, Evidence, View
from eqa_perception.cell_grid import COLUMNS, ROWS, resize_frame
from eqa_perception.devices import resolve_device, select_device
from eqa_perception.frame_prediction import PerceptionModel
from eqa_perception.inference import load_compiled_network
from eqa_perception.question_tokens import get_target_indices, tokenize_question

if TYPE_CHECKING:
    import torch

# Navigators also stop at false matches, which are rarer in the training clips.
FOUND_LOGIT_OFFSET = 2.5  # tuned on validation houses
ENCODER_BUILDER = "eqa_qa_node.frame_networks:build_frame_encoder"
HEAD_BUILDER = "eqa_qa_node.frame_networks:build_answer_head"


class FrameAnswerer:
    """Answers from up to ANSWER_FRAME_COUNT frames, without a map. So few need no GPU."""

    def __init__(self, weights: Path | None, device: "torch.device | str") -> None:
        self._weights, self._device = weights, resolve_device(str(device))
        self._answer_prior = load_answer_prior(weights)
        self._encode = load_compiled_network(ENCODER_BUILDER, weights, "object_encoder")
        self._answer = load_compiled_network(HEAD_BUILDER, weights, "answerer", dynamic_batch=True)

    @cached_property
    def perception_model(self) -> PerceptionModel:
        """The encoder on `device`, for selecting among many frames."""
        from eqa_perception.backends.object_encoder import ObjectEncoderModel

        return ObjectEncoderModel(self._weights, select_device(self._device))

    def answer(self, question: AnyQuestion, evidence: Evidence) -> Answer:
        question = _require_fixed_question(question)
        return self._build_answer(question, self._encode_frames(question, evidence.frames))

    def answer_from_inputs(self, question: Question, inputs: "torch.Tensor") -> Answer:
        """Return the answer from one policy input per frame."""
        return self._build_answer(question, inputs.cpu().numpy())

    def predict_probabilities(self, question: Question, frames: Sequence[np.ndarray]) -> np.ndarray:
        """Return the distribution over ANSWERS, given that `frames` show the target."""
        return self._run_network(question, self._encode_frames(question, frames))[: len(ANSWERS)]

    def _encode_frames(self, question: Question, frames: Sequence[np.ndarray]) -> np.ndarray:
        if not 1 <= len(frames) <= ANSWER_FRAME_COUNT:
            raise EqaError(
                f"The answerer received {len(frames)} frames; expected 1 to {ANSWER_FRAME_COUNT}."
            )
        targets, inputs = np.array([get_target_indices(question)], np.int64), []
        for view in map(View.from_masked_image, frames):
            rgb = resize_frame(view.rgb)[None]
            inputs.append(self._encode(rgb, view.get_validity_mask(COLUMNS, ROWS), targets))
        return np.concatenate(inputs)

    def _run_network(self, question: Question, inputs: np.ndarray) -> np.ndarray:
        """Return the probabilities of ANSWERS, the found logit, and each frame's attention."""
        prior = np.array(self._answer_prior.compute_probabilities(question), np.float32)
        return self._answer(inputs, np.array(tokenize_question(question), np.int64), prior)

    def _build_answer(self, question: Question, inputs: np.ndarray) -> Answer:
        outputs = self._run_network(question, inputs)
        index = int(outputs[: len(ANSWERS)].argmax())
        found_logit, *attention = outputs[len(ANSWERS) :].tolist()
        found = (1 + math.tanh((found_logit - FOUND_LOGIT_OFFSET) / 2)) / 2
        prior = self._answer_prior.compute_probabilities(question)[index]
        confidence = found * float(outputs[index]) + (1 - found) * prior
        return Answer(ANSWERS[index], confidence, found > 0.5, tuple(attention))


class BlindAnswerer:
    """Returns the most frequent answer in the training houses, ignoring the evidence."""

    def __init__(self, weights: Path | None) -> None:
        self._answer_prior = load_answer_prior(weights)

    def answer(self, question: AnyQuestion, evidence: Evidence) -> Answer:
        prior = self._answer_prior.compute_probabilities(_require_fixed_question(question))
        return Answer(ANSWERS[int(np.argmax(prior))], max(prior), found=False)


def _require_fixed_question(question: AnyQuestion) -> Question:
    if isinstance(question, Question):
        return question
    raise EqaError(
        (question.free if isinstance(question, TourQuestion) else question).unsupported_reason
    )
