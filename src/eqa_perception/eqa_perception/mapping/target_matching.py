"""Rank the objects of a live map that a question may refer to, with the evidence of their crops."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eqa_core.labels import ROOMS
from eqa_core.question import PREPOSITIONS, Question, Target
from eqa_core.scene_graph import SceneGraph, SceneRelations, SceneRooms
from eqa_perception.mapping.crop_classifier import CropClassifier
from eqa_perception.mapping.crop_matching import ObjectCropScorer
from eqa_perception.mapping.features import existence_probability, find_nearby_pairs
from eqa_perception.mapping.graph_matching import (
    rank_matches,
    score_qualifiers,
    score_target,
)
from eqa_perception.mapping.object_classifier import ObjectClassifier, ObjectEstimates
from eqa_perception.mapping.scene_graph import build_scene_objects
from eqa_perception.mapping.semantic_map import SemanticMap

FULL_EXISTENCE_PROBABILITY = 0.5  # below it, a match by name is discounted in proportion
MIN_RELATED_PROBABILITY = 0.05  # of existence, for relations to be predicted


class TargetMatches(NamedTuple):
    """One row per match, most probable first."""

    estimates: ObjectEstimates
    class_probabilities: np.ndarray  # of matching the target, apart from its room
    probabilities: np.ndarray  # and of being in the room, if the question names one


def find_target_matches(
    semantic_map: SemanticMap, classifier: ObjectClassifier, question: Question
) -> TargetMatches:
    """Return the matches on a live map.

    For one class only its candidates are classified, which is fast. Qualifiers need the others too.
    """
    target = question.subject
    if target.subtype or target.list_anchors() or len(target.labels) > 1:
        estimates = classifier.classify_objects(semantic_map)
    else:
        estimates = classifier.classify_candidates(semantic_map, question.target)
    indices, crops = estimates.object_indices, None
    if isinstance(classifier, CropClassifier) and target.is_qualified:
        crop_lists = [semantic_map.crops.get_crops(index) for index in indices.tolist()]
        crops = ObjectCropScorer(classifier.recognizer, crop_lists)
    graph = _build_partial_graph(semantic_map, classifier, estimates, target)
    class_probabilities = score_target(graph, replace(target, room=None), crops)
    if target.name:
        existence = existence_probability(semantic_map.objects.rows[indices])
        class_probabilities *= np.minimum(existence / FULL_EXISTENCE_PROBABILITY, 1)
    probabilities = class_probabilities * score_qualifiers(graph, Target(room=target.room))
    rows, probabilities = rank_matches(graph.objects, probabilities)
    estimates = ObjectEstimates(*(column[rows] for column in estimates))
    return TargetMatches(estimates, class_probabilities[rows], probabilities)


def _build_partial_graph(
    semantic_map: SemanticMap,
    classifier: ObjectClassifier,
    estimates: ObjectEstimates,
    target: Target,
) -> SceneGraph:
    """Return a graph of `estimates` without rooms, and with relations if needed."""
    indices = estimates.object_indices
    objects = build_scene_objects(semantic_map.objects, estimates)
    relations = SceneRelations(np.zeros((0, 2), int), np.zeros((0, len(PREPOSITIONS))))
    if target.list_anchors():  # `indices` then holds every object, in order
        probable = indices[estimates.classes.sum(axis=1) > MIN_RELATED_PROBABILITY]
        pairs = find_nearby_pairs(semantic_map, probable, indices if target.name else probable)
        relations = SceneRelations(pairs, classifier.predict_relations(semantic_map, pairs))
    rooms = SceneRooms(np.zeros((0, len(ROOMS))), np.zeros(0), np.zeros((0, 2)))
    return SceneGraph(objects, rooms, relations)
