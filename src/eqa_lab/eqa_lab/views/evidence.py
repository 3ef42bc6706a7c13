"""Selects and encodes the frames that support an answer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eqa_core.image_encoding import to_jpeg_uri
from eqa_core.results import ANSWER_FRAME_COUNT, Answer, Detection

MIN_SHOWN_ATTENTION = 0.01  # applies only to more than ANSWER_FRAME_COUNT frames
MAX_SHOWN_FRAMES = 12
MAX_FRAME_SIZE_PIXELS = (640, 480)


class EvidenceFrame(NamedTuple):
    uri: str
    attention: float | None
    detections: list[Detection]


def select_evidence_frames(
    answer: Answer, frames: Sequence[np.ndarray], attention: Sequence[float] = ()
) -> list[EvidenceFrame]:
    """Return the frames to show: those with detections first, then by falling attention.

    `attention` has one weight per (H, W, 3) frame, or is ignored.
    """
    has_weights = len(attention) == len(frames)
    weights = attention if has_weights else [0.0] * len(frames)
    detections = [
        [detection for detection in answer.evidence if detection.frame == index]
        for index in range(len(frames))
    ]
    indices = [
        index
        for index in sorted(range(len(frames)), key=lambda i: (not detections[i], -weights[i]))
        if detections[index]
        or len(frames) <= ANSWER_FRAME_COUNT
        or weights[index] >= MIN_SHOWN_ATTENTION
        or not has_weights
    ]
    return [
        EvidenceFrame(
            to_jpeg_uri(frames[index], MAX_FRAME_SIZE_PIXELS),
            weights[index] if has_weights else None,
            detections[index],
        )
        for index in indices[:MAX_SHOWN_FRAMES]
    ]
