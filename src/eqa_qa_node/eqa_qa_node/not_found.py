"""Answers for a target that was not detected, and for observations that decide nothing."""

from dataclasses import replace

from eqa_core.grounding import estimate_absence_probability
from eqa_core.results import NOT_FOUND, UNKNOWN, Answer, Evidence

MIN_SEARCHED_FRACTION = 0.82  # of the house, for a "no"; a count needs a complete search
# A recording supports a "no" or an exact count if it enters this many rooms, or shows this area.
MIN_RECORDED_ROOM_COUNT = 2
MIN_RECORDED_AREA_SQUARE_METRES = 20.0
RECORDING_CAVEAT = "This covers only what the recording shows."


def apply_not_found_policy(
    answer: Answer, searched_fraction: float, best_match_probability: float = 0.0
) -> Answer:
    """Return `answer` with `search_complete` set, and with the confidence of a bare NOT_FOUND."""
    answer = replace(answer, search_complete=searched_fraction >= 1)
    if answer.text != NOT_FOUND or answer.confidence:
        return answer
    absent = estimate_absence_probability(searched_fraction)
    return replace(answer, confidence=absent * (1 - best_match_probability))


def has_coverage(evidence: Evidence, min_fraction: float = MIN_SEARCHED_FRACTION) -> bool:
    """Return whether enough was observed for an undetected object to count as absent."""
    if not (evidence.is_recording and evidence.scene_graph):
        return evidence.searched_fraction >= min_fraction
    areas = evidence.scene_graph.rooms.areas
    return bool(
        len(areas) >= MIN_RECORDED_ROOM_COUNT or areas.sum() >= MIN_RECORDED_AREA_SQUARE_METRES
    )


def describe_coverage(evidence: Evidence) -> str:
    """Return sentences on how much was observed; empty after a complete search."""
    if evidence.is_recording:
        return RECORDING_CAVEAT
    if evidence.searched_fraction >= 1:
        return ""
    extent = f"About {evidence.searched_fraction:.0%} of the house was searched."
    return f"{evidence.search_limit or 'The search was not complete.'} {extent}"


def describe_missing_target(name: str, evidence: Evidence) -> str:
    """Return the cause of a NOT_FOUND for the object `name`."""
    return f"No {name} was seen. {describe_coverage(evidence) or 'The search was complete.'}"


def withhold_answer(answer: Answer, evidence: Evidence) -> Answer:
    """Return `answer`, which needs more coverage than `evidence` has, as a guess."""
    return replace(
        answer,
        text=NOT_FOUND if evidence.is_recording else UNKNOWN,
        confidence=answer.confidence if evidence.is_recording else 0.0,
        guess=answer.text,
        guess_confidence=answer.confidence * max(evidence.searched_fraction, 0.5),
        cause=f"Too little was seen to answer. {describe_coverage(evidence)}",
    )


def to_lower_bound(answer: Answer, evidence: Evidence) -> Answer:
    """Return the count `answer` of a partial search as "at least N"; 0 is withheld."""
    if answer.text == "0":
        return withhold_answer(answer, evidence)
    return replace(
        answer,
        text=f"at least {answer.text}",
        guess=answer.text,
        guess_confidence=answer.confidence * max(evidence.searched_fraction, 0.3),
        cause=describe_coverage(evidence),
    )
