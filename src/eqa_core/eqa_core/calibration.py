"""Platt scaling of confidences, for each profile and each kind of answer."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from eqa_core.answer import NOT_FOUND, UNKNOWN, Answer
from eqa_core.errors import EqaError
from eqa_core.files import write_atomically
from eqa_core.question import AnyQuestion, TourQuestion
from eqa_core.question.programs import NO, YES, find_arguments
from eqa_core.weights import get_default_weights_directory

FILE_NAME = "calibration.json"
MAX_PROBABILITY = 0.995  # keeps logits finite
GUESS_KIND = "guess"
OBJECT_KINDS = "location", "color", "preposition"


class ProfileCalibration(msgspec.Struct):
    scalings: dict[str, tuple[float, float]] = {}  # slope and intercept of the logit, by kind
    # An answer of OBJECT_KINDS with a lower calibrated confidence is given as a guess.
    min_confidence: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.0

    def scale_confidence(self, kind: str, confidence: float) -> float:
        """Return the calibrated `confidence`; unchanged if `kind` was not fitted."""
        if kind not in self.scalings:
            return confidence
        slope, intercept = self.scalings[kind]
        return (1 + math.tanh((slope * compute_logit(confidence) + intercept) / 2)) / 2

    def calibrate_answer(self, question: AnyQuestion, answer: Answer) -> Answer:
        """Return `answer` with calibrated confidences, as UNKNOWN if it is too uncertain."""
        kind = get_answer_kind(question, answer)
        confidence = self.scale_confidence(kind, answer.confidence)
        guess_confidence = answer.guess_confidence
        if answer.guess:
            guess_confidence = self.scale_confidence(GUESS_KIND, guess_confidence)
        if kind in OBJECT_KINDS and confidence < self.min_confidence:
            return replace(
                answer,
                text=UNKNOWN,
                confidence=0.0,
                guess=answer.guess or answer.text,
                guess_confidence=confidence,
                cause="What the robot saw is too uncertain to answer from.",
            )
        return replace(answer, confidence=confidence, guess_confidence=guess_confidence)


class Calibration(msgspec.Struct):
    version: Literal[1]
    profiles: dict[str, ProfileCalibration]

    def save(self, directory: Path) -> None:
        write_atomically(directory / FILE_NAME, msgspec.json.format(msgspec.json.encode(self)))


def compute_logit(probability: float) -> float:
    """Return the log odds of `probability`, which is first limited by MAX_PROBABILITY."""
    probability = min(max(probability, 1 - MAX_PROBABILITY), MAX_PROBABILITY)
    return math.log(probability / (1 - probability))


def get_answer_kind(question: AnyQuestion, answer: Answer) -> str:
    """Return the key of the scaling for `answer`."""
    if answer.text in (NOT_FOUND, UNKNOWN):
        return answer.text
    kind = getattr(question, "form", question.kind)
    if kind == "exist":
        return "present" if (answer.text == YES) != getattr(question, "is_negated", False) else NO
    if isinstance(question, TourQuestion) and kind == "count":
        if answer.guess:
            return "lower bound"
        return kind if find_arguments(question.program, "things") else "room count"
    return "tour" if isinstance(question, TourQuestion) else kind.removesuffix("_room")


def load_calibration(directory: Path | None = None) -> Calibration:
    """Return the calibration in a weights `directory`, or the shipped one if it has none."""
    if directory is None or not (directory / FILE_NAME).is_file():
        directory = get_default_weights_directory()
    path = directory / FILE_NAME
    try:
        return msgspec.json.decode(path.read_bytes(), type=Calibration)
    except (OSError, msgspec.DecodeError) as error:
        raise EqaError(f"Cannot read {path} ({error}). Make it with `eqa calibrate`.") from error
