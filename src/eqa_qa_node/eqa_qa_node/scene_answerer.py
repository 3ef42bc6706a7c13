"""Answer descriptions, lists and searches by name from a scene graph."""

from dataclasses import replace

import numpy as np

from eqa_core.grounding import attach_detections, estimate_absence_probability
from eqa_core.question import FreeQuestion, SceneQuestion, negate_answer
from eqa_core.question.programs import NO, YES
from eqa_core.results import NOT_FOUND, Answer, Evidence
from eqa_core.scene_graph import SceneGraph
from eqa_perception.mapping.graph_matching import FOUND_PROBABILITY
from eqa_perception.mapping.scene_description import describe_scene, list_objects
from eqa_qa_node.map_answerer import compute_attention, rank_evidence_matches
from eqa_qa_node.not_found import (
    describe_coverage,
    describe_missing_target,
    has_coverage,
    to_lower_bound,
    withhold_answer,
)

MAX_VISIBLE_AGE_SECONDS = 1e-3  # an object of the latest keyframe has the age 0


def answer_scene_question(question: SceneQuestion, graph: SceneGraph, evidence: Evidence) -> Answer:
    """Return a description of the view, a room or a recording, or a list of objects."""
    is_current_view = question.kind == "description" and not (
        question.room or evidence.is_recording
    )
    if question.kind == "list":
        listing = list_objects(graph, question)
    else:
        visible = np.flatnonzero(graph.detections.ages < MAX_VISIBLE_AGE_SECONDS).tolist()
        listing = describe_scene(graph, question.room, visible if is_current_view else None)
    indices = list(listing.object_indices)
    attention = compute_attention(graph, [] if is_current_view else indices, len(evidence.views))
    is_complete = evidence.searched_fraction >= 1
    cause = "" if is_current_view else describe_coverage(evidence)
    if not listing.text:
        cause = f"No object that fits was recognised. {cause}".strip()
        confidence = estimate_absence_probability(evidence.searched_fraction)
        return Answer(NOT_FOUND, confidence, False, attention, is_complete, cause=cause)
    answer = Answer(listing.text, listing.confidence, True, attention, is_complete, cause=cause)
    return attach_detections(answer, evidence, indices)


def answer_presence(
    question: FreeQuestion, graph: SceneGraph, evidence: Evidence, found_probability: float
) -> Answer:
    """Return whether the subject of `question` was detected; for the form count, how often."""
    matches, probabilities = rank_evidence_matches(graph, question.navigation_goal, evidence)
    matches, best = matches[probabilities > found_probability], float(probabilities[:1].sum())
    is_count, name = question.form == "count", question.target_name or ""
    text = str(len(matches)) if is_count else YES if len(matches) else NO
    absent = estimate_absence_probability(evidence.searched_fraction)
    answer = Answer(
        negate_answer(text) if question.is_negated and not is_count else text,
        best if len(matches) else max(absent, FOUND_PROBABILITY) * (1 - best),
        True,
        compute_attention(graph, matches.tolist(), len(evidence.views)),
        evidence.searched_fraction >= 1,
    )
    answer = attach_detections(answer, evidence, matches, name)
    if is_count and not (evidence.is_recording or has_coverage(evidence, 1)):
        return to_lower_bound(answer, evidence)
    if len(matches):
        return answer
    if not has_coverage(evidence):
        return withhold_answer(answer, evidence)
    return replace(answer, cause=describe_missing_target(name, evidence))
