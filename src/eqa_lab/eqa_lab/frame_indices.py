"""Converts the frame indices of an answer between a recording and a subset of its frames."""

from collections.abc import Sequence
from dataclasses import replace

from eqa_core.results import Answer


def expand_frame_indices(answer: Answer, indices: Sequence[int], frame_count: int) -> Answer:
    """Return `answer`, which refers to the frames at `indices`, for all `frame_count` frames."""
    weights = dict(zip(indices, answer.attention, strict=False))
    attention = tuple(weights.get(index, 0.0) for index in range(frame_count))
    return _reindex_answer(answer, dict(enumerate(indices)), attention)


def compact_frame_indices(answer: Answer, max_frame_count: int) -> tuple[Answer, list[int]]:
    """Return `answer` for only the frames that it rests on most, and their indices."""
    detected = {detection.frame for detection in answer.evidence}
    weights = answer.attention
    used = [index for index, weight in enumerate(weights) if weight or index in detected]
    used.sort(key=lambda index: (index not in detected, -weights[index]))
    indices = sorted(used[:max_frame_count])
    total = sum(weights[index] for index in indices) or 1.0
    attention = tuple(weights[index] / total for index in indices)
    new_indices = {index: new_index for new_index, index in enumerate(indices)}
    return _reindex_answer(answer, new_indices, attention), indices


def _reindex_answer(
    answer: Answer, new_indices: dict[int, int], attention: tuple[float, ...]
) -> Answer:
    evidence = tuple(
        entry if entry.frame is None else entry._replace(frame=new_indices.get(entry.frame))
        for entry in answer.evidence
    )
    return replace(answer, attention=attention, evidence=evidence)
