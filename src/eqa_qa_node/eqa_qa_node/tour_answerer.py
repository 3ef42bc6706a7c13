"""Answer a question about a whole tour from its scene graph."""

from dataclasses import replace

import numpy as np

from eqa_core.grounding import attach_detections
from eqa_core.question import TourQuestion, negate_answer
from eqa_core.question.programs import NO, YES, find_arguments
from eqa_core.question.templates import BINARY_CATEGORIES
from eqa_core.results import NOT_FOUND, Answer, Evidence
from eqa_core.scene_graph import NO_INDEX, SceneGraph
from eqa_perception.mapping.graph_matching import FOUND_PROBABILITY, rank_matches, score_target
from eqa_perception.mapping.scene_sampling import (
    compute_relevance,
    evaluate_question,
    list_presupposed_phrases,
)
from eqa_qa_node.not_found import (
    apply_not_found_policy,
    describe_coverage,
    describe_missing_target,
    has_coverage,
    to_lower_bound,
    withhold_answer,
)

SCENE_GRAPH_ERROR_RATE = 0.1  # discounts the confidence for errors that sampling does not model
GUESS_CONFIDENCE = 0.5
# Of the best match for an object that the question presupposes, which raises its probability.
MIN_PRESUPPOSED_PROBABILITY = 0.1
MAX_EVIDENCE_OBJECTS = 24


def answer_tour(
    question: TourQuestion, graph: SceneGraph, evidence: Evidence, odds_factor: float = 1.0
) -> Answer:
    """Return the most probable answer, if the detections and the coverage support it.

    `odds_factor` is that of `evaluate_question`.
    """
    answer = _answer_affirmative(question.affirmative, graph, evidence, odds_factor)
    if not question.is_negated:
        return answer
    return replace(
        answer,
        text=negate_answer(answer.text) if answer.found else answer.text,
        guess=answer.guess and negate_answer(answer.guess),
    )


def _answer_affirmative(
    question: TourQuestion, graph: SceneGraph, evidence: Evidence, odds_factor: float
) -> Answer:
    keyframes = graph.objects.keyframe_indices[:, 0]
    relevance, is_sent = compute_relevance(graph.objects, question), keyframes != NO_INDEX
    weights = np.bincount(keyframes[is_sent], relevance[is_sent], len(evidence.views))
    weights = weights if weights.any() else weights + 1
    probabilities = evaluate_question(graph, question, evidence.searched_fraction, odds_factor)
    default = NO if question.kind in BINARY_CATEGORIES else NOT_FOUND
    text = max(probabilities, key=probabilities.__getitem__, default=default)
    confidence = probabilities.get(text, GUESS_CONFIDENCE) * (1 - SCENE_GRAPH_ERROR_RATE)
    missing = _find_missing_object(question, graph)
    answer = Answer(
        text,
        confidence,
        bool(probabilities) and not missing,
        tuple((weights / weights.sum()).tolist()),
        evidence.searched_fraction >= 1,
    )
    if not answer.found:
        cause = describe_missing_target(missing or "single object or room that fits", evidence)
        answer = replace(answer, confidence=0.0, cause=cause)
        return apply_not_found_policy(answer, evidence.searched_fraction)
    if text != "0" and (question.kind, text) != ("exist", NO):
        answer = attach_detections(
            answer, evidence, _list_named_objects(question, graph, relevance)
        )
    if question.kind == "count" and evidence.is_recording and text != "0":
        return replace(answer, cause=describe_coverage(evidence))
    if question.kind == "count" and not has_coverage(evidence, 1):
        bound = to_lower_bound(answer, evidence)
        at_least = sum(value for count, value in probabilities.items() if int(count) >= int(text))
        return replace(bound, confidence=at_least) if bound.found else bound
    if not _needs_coverage(question, text):
        return answer
    if not has_coverage(evidence):
        return withhold_answer(answer, evidence)
    return replace(answer, cause=describe_coverage(evidence))


def _needs_coverage(question: TourQuestion, text: str) -> bool:
    """Return whether an undetected object or room could make the answer `text` wrong."""
    if question.kind == "exist":
        return text == NO
    is_universal = bool(find_arguments(question.program, "nonempty"))
    return question.kind in ("count", "compare_count") or (is_universal and text == YES)


def _find_missing_object(question: TourQuestion, graph: SceneGraph) -> str | None:
    """Return the name of an object that `question` presupposes and that was not detected."""
    for phrase in list_presupposed_phrases(question.program):
        target = phrase.to_target()
        if score_target(graph, target).max(initial=0) < MIN_PRESUPPOSED_PROBABILITY:
            return target.text
    return None


def _list_named_objects(
    question: TourQuestion, graph: SceneGraph, relevance: np.ndarray
) -> list[int]:
    """Return each noun phrase's probable matches, or else its best one."""
    indices: list[int] = []
    scores = [score_target(graph, subject) for subject in question.subjects] or [relevance]
    for score in scores if relevance.any() else ():
        matches, probabilities = rank_matches(
            graph.objects, score * graph.objects.distinct_probabilities
        )
        indices += matches[: max(np.count_nonzero(probabilities > FOUND_PROBABILITY), 1)].tolist()
    return list(dict.fromkeys(indices))[:MAX_EVIDENCE_OBJECTS]
