"""Answer a question about one object from a scene graph and the target's keyframes."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from eqa_core.answer_prior import AnswerPrior
from eqa_core.grounding import attach_detections
from eqa_core.labels import ANSWERS, COLORS, OBJECTS, ROOMS
from eqa_core.question import PREPOSITIONS, Question
from eqa_core.results import Answer, Evidence
from eqa_core.scene_graph import NO_INDEX, SceneGraph
from eqa_perception.mapping.graph_matching import FOUND_PROBABILITY, rank_matches, score_target
from eqa_perception.mapping.scene_description import list_objects
from eqa_qa_node.not_found import apply_not_found_policy, describe_missing_target

if TYPE_CHECKING:  # an answer from a stored map must not wait for torch
    from eqa_qa_node.frame_answerer import FrameAnswerer

# The odds and exponents were chosen on validation houses.
UNSEARCHED_ODDS = 0.7  # that the target is in the unsearched part of a house
MISSED_DETECTION_ODDS = 0.15  # that it is in the searched part, undetected
TARGET_ODDS_FACTOR = 6  # for the object that the navigator stopped at
MAP_EXPONENT = 0.75  # of the scene graph's distribution, in the product of experts
FRAME_EXPONENT = 0.45  # of the frame answerer's
PRIOR_SMOOTHING = 0.02  # weight of the answer prior that is added to each distribution
NEIGHBOUR_PRIOR_EXPONENT = 0.4
NAMED_TARGET_PROBABILITY = 0.6  # that a target accepted by name is right; a graph holds no crops
MIN_NEIGHBOUR_PROBABILITY = 0.1  # of its class and relation; below it, most answers are wrong
EMPTY_CONFIDENCE = 0.4  # that nothing is there, if no neighbour was detected
MAX_CONFIDENCE = 0.985
ALTERNATIVE_MATCH_THRESHOLD = 0.8  # probability at which another match's answer is reported
ALTERNATIVE_MATCH_PENALTY = 0.3  # added to the divisor of the confidence, per such answer


def answer_from_graph(
    question: Question,
    graph: SceneGraph,
    evidence: Evidence,
    answer_prior: AnswerPrior,
    frame_answerer: "FrameAnswerer | None",
    found_probability: float = FOUND_PROBABILITY,
) -> Answer:
    """Return the answer about `evidence.target`; without one, the expectation over all matches.

    `frame_answerer` uses another encoder than the map, so its errors are partly independent.
    The target counts as detected if its probability exceeds `found_probability`.
    """
    prior = np.array(answer_prior.compute_probabilities(question))
    scores = score_evidence(graph, question, evidence)
    matches, match_probabilities = rank_matches(graph.objects, scores)
    candidates = matches if evidence.target is None else np.array([evidence.target])
    probabilities = scores[candidates]
    odds = probabilities / (1.002 - probabilities) + 1e-9
    odds *= 1 if evidence.target is None else TARGET_ODDS_FACTOR
    absent_odds = UNSEARCHED_ODDS * (1 - evidence.searched_fraction) + MISSED_DETECTION_ODDS
    seen_probability = odds.sum() / (odds.sum() + absent_odds)

    distribution, target = prior, candidates[:1].tolist()
    if len(candidates):
        distribution = odds @ _compute_answers(question, graph, candidates, prior) / odds.sum()
    attention = compute_attention(graph, target, len(evidence.views))
    distribution = distribution + PRIOR_SMOOTHING * prior
    if frame_answerer:
        shown = sorted({*np.flatnonzero(attention).tolist(), len(attention) - 1})
        from_frames = frame_answerer.predict_probabilities(
            question, [evidence.views[index].rgb for index in shown]
        )
        distribution **= MAP_EXPONENT
        distribution *= (from_frames + PRIOR_SMOOTHING * prior) ** FRAME_EXPONENT
    distribution *= seen_probability / distribution.sum()
    distribution += (1 - seen_probability) * prior

    text, best_probability = ANSWERS[distribution.argmax()], float(probabilities[:1].sum())
    is_alternative = match_probabilities > ALTERNATIVE_MATCH_THRESHOLD
    alternatives = _compute_answers(question, graph, matches[is_alternative], prior).argmax(axis=1)
    others = tuple(
        dict.fromkeys(ANSWERS[index] for index in alternatives if ANSWERS[index] != text)
    )
    answer = Answer(
        text,
        float(distribution.max()) * MAX_CONFIDENCE / (1 + len(others) * ALTERNATIVE_MATCH_PENALTY),
        best_probability > found_probability,
        attention,
        other_answers=others,
    )
    if not answer.found:
        cause = describe_missing_target(question.subject.text, evidence)
        answer = replace(answer, cause=cause, other_answers=())
    elif question.kind == "preposition":
        answer = _ground_neighbours(answer, question, graph, evidence, target[0])
    else:
        answer = attach_detections(answer, evidence, target, question.target_name)
    return apply_not_found_policy(answer, evidence.searched_fraction, best_probability)


def score_evidence(graph: SceneGraph, question: Question, evidence: Evidence) -> np.ndarray:
    """Return the probability that each object of `graph` is the target of `question`."""
    if evidence.match_probabilities is not None:
        return evidence.match_probabilities
    scores = score_target(graph, question.subject)
    if question.name and evidence.target is not None:
        scores[evidence.target] = NAMED_TARGET_PROBABILITY
    return scores


def rank_evidence_matches(
    graph: SceneGraph, question: Question, evidence: Evidence
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and probabilities of the distinct matches, most probable first."""
    return rank_matches(graph.objects, score_evidence(graph, question, evidence))


def compute_attention(graph: SceneGraph, indices: list[int], view_count: int) -> tuple[float, ...]:
    """Return weights on the keyframes of the objects at `indices`, or else on the last view."""
    attention = np.zeros(view_count)
    keyframes, scores = (
        graph.objects.keyframe_indices[indices],
        graph.objects.keyframe_scores[indices],
    )
    np.add.at(attention, keyframes[keyframes != NO_INDEX], scores[keyframes != NO_INDEX])
    attention[-1] += not attention.any()
    return tuple((attention / attention.sum()).tolist())


def _ground_neighbours(
    answer: Answer, question: Question, graph: SceneGraph, evidence: Evidence, anchor: int
) -> Answer:
    """Return the list that `question` asks for; or `answer`, if its object was detected nearby."""
    name = question.target_name
    listing = list_objects(graph, question, anchor)
    labels = [OBJECTS[graph.objects.classes[index].argmax()] for index in listing.object_indices]
    if question.is_list and labels and labels != [answer.text]:
        text = listing.text if len(labels) > 1 else labels[0]
        answer = replace(answer, text=text, confidence=listing.confidence, other_answers=())
        return attach_detections(answer, evidence, [anchor, *listing.object_indices], name)
    anchors, others = graph.relations.pairs.T
    related = graph.relations.probabilities[:, PREPOSITIONS.index(question.preposition)]
    classes = graph.objects.classes[others] @ np.equal(OBJECTS, answer.text)
    support = (anchors == anchor) * related * classes
    if support.max(initial=0) >= MIN_NEIGHBOUR_PROBABILITY:
        return attach_detections(answer, evidence, [anchor, others[support.argmax()]], name)
    cause = f"Nothing was recognised {question.preposition} the {name}."
    answer = replace(answer, found=False, cause=cause, other_answers=())
    return attach_detections(replace(answer, confidence=EMPTY_CONFIDENCE), evidence, [anchor], name)


def _compute_answers(
    question: Question, graph: SceneGraph, indices: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """Return (len(indices), ANSWERS) probabilities, given that each object is the target."""
    answers, objects = np.zeros((len(indices), len(ANSWERS))), graph.objects
    if question.kind == "location":
        answers[:, len(COLORS) : len(COLORS) + len(ROOMS)] = objects.room_types[indices]
    elif question.kind != "preposition":
        answers[:, : len(COLORS)] = objects.colors[indices]
    else:
        anchors, others = graph.relations.pairs.T
        related = graph.relations.probabilities[:, PREPOSITIONS.index(question.preposition)]
        for row, index in zip(answers, indices, strict=True):
            pairs = anchors == index
            neighbours = (related[pairs, None] * objects.classes[others[pairs]]).max(0, initial=0)
            # The question presupposes a neighbour, so even an improbable one outranks none.
            row[-len(OBJECTS) :] = neighbours / (1.01 - neighbours)
        answers = answers * prior**NEIGHBOUR_PRIOR_EXPONENT + PRIOR_SMOOTHING * prior
    return answers / answers.sum(axis=1, keepdims=True)
