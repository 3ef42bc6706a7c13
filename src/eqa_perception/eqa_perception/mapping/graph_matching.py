"""Resolve a target and its qualifiers against a scene graph. Imports neither torch nor Numba."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from eqa_core.labels import COLOR_NAMES, OBJECTS, ROOMS
from eqa_core.question import PREPOSITIONS, Question, Relation, Target
from eqa_core.question.programs import NEAR
from eqa_core.question.synonyms import SUBTYPES
from eqa_core.question.word_classes import SIZE_ADJECTIVES
from eqa_core.scene_graph import NO_INDEX, SceneGraph, SceneObjects
from eqa_perception.mapping.subtypes import compute_subtype_probabilities

FOUND_PROBABILITY = 0.5  # at which a match counts as found
MIN_MATCH_PROBABILITY = 0.005
DISTINCT_RANK_BONUS = 0.1  # breaks ties in favour of a whole object over a part of it
# A match is a duplicate within this margin plus this fraction of a better match's length.
DUPLICATE_MARGIN_METRES = 0.15
DUPLICATE_LENGTH_FRACTION = 0.6

# Two objects are near if their centres, less this fraction of each length, are within the gap.
RADIUS_LENGTH_FRACTION = 0.45
NEAR_GAP_METRES = 0.75
NEAR_GAP_SOFTNESS_METRES = 0.15
OTHER_ROOM_FACTOR = 0.05  # for a near object in another room
UNSEEN_ANCHOR_PROBABILITY = 0.05  # that a relation holds with an object that is not mapped
UNVERIFIED_ANCHOR_PROBABILITY = 0.75  # that it holds with an object that cannot be recognised
MAX_SIZE_PENALTY = 0.3  # for the smallest match of "the big table"
GEOMETRY_EXPONENT = 0.5  # of the subtype's probability by geometry, in the product with a crop's
GEOMETRY_PSEUDOCOUNT = 0.05  # lets a crop overrule the geometry


class CropScorer(Protocol):
    """The evidence of the crops of a graph's N objects."""

    def score_name(self, name: str) -> np.ndarray:
        """Return the (N,) probability that each object is a `name`; 0 without a crop."""

    def compare_names(self, names: Sequence[str]) -> np.ndarray:
        """Return each object's (N, len(names)) distribution over `names`; NaN without a crop."""

    def score_material(self, name: str) -> np.ndarray:
        """Return the (N,) probability of the material that starts `name`; 0 without a crop."""


def find_graph_matches(graph: SceneGraph, question: Question) -> tuple[np.ndarray, np.ndarray]:
    """Return the matches' indices into `graph.objects` and their probabilities, highest first.

    A graph holds no crops, so nothing in it matches an open-vocabulary name.
    """
    return rank_matches(graph.objects, score_target(graph, question.subject))


def score_target(graph: SceneGraph, target: Target, crops: CropScorer | None = None) -> np.ndarray:
    """Return the (N,) probability that each object is real and matches all of `target`."""
    return score_noun(graph.objects, target, crops) * score_qualifiers(graph, target, crops)


def score_noun(
    objects: SceneObjects, target: Target, crops: CropScorer | None = None
) -> np.ndarray:
    """Return the (N,) probability of the class and subtype, or the name, of `target`."""
    classes = objects.classes
    if target.labels:
        classes = classes[:, [OBJECTS.index(label) for label in target.labels]]
    probabilities = classes.sum(axis=1)
    if target.name:
        if crops is None:
            return np.zeros(len(classes))
        if not target.labels:
            return crops.score_name(target.name)
        probabilities = probabilities * crops.score_material(target.name)
    if target.subtype:
        subtypes = list(SUBTYPES[target.labels[0]])
        fractions = compute_subtype_probabilities(objects, target.labels[0])
        if crops:
            prior = (fractions + GEOMETRY_PSEUDOCOUNT) ** GEOMETRY_EXPONENT
            fused = prior * crops.compare_names(subtypes)
            fractions = np.where(np.isnan(fused), fractions, fused / fused.sum(1, keepdims=True))
        probabilities = probabilities * fractions[:, subtypes.index(target.subtype)]
    for modifier in target.modifiers:
        if modifier in SIZE_ADJECTIVES:
            sizes = SIZE_ADJECTIVES[modifier] * objects.log_volumes
            extreme = sizes[probabilities > FOUND_PROBABILITY].max(initial=sizes.min(initial=0))
            probabilities = probabilities * (1 - MAX_SIZE_PENALTY * (extreme - sizes).clip(0, 1))
    return probabilities


def score_qualifiers(
    graph: SceneGraph, target: Target, crops: CropScorer | None = None
) -> np.ndarray:
    """Return the (N,) probability of the colour, room, relation and exclusion of `target`."""
    objects = graph.objects
    probabilities = np.ones(len(objects.classes), np.float32)
    if target.color:
        probabilities *= objects.colors[:, COLOR_NAMES.index(target.color)]
    if target.room:
        probabilities *= objects.room_types[:, ROOMS.index(target.room)]
    if target.relation:
        probabilities *= _score_relation(graph, target.relation, crops)
    if target.exclusion:
        probabilities *= 1 - score_qualifiers(graph, target.exclusion, crops)
    return probabilities


def compute_relation_matrix(graph: SceneGraph, preposition: str) -> np.ndarray:
    """Return (N, N) probabilities that the row's object is `preposition` the column's.

    NEAR extends the "next to" edges by proximity: a lamp on a side table is near the bed.
    Any other preposition outside PREPOSITIONS, except "with", is approximated by proximity.
    """
    object_count = len(graph.objects.classes)
    edges = np.zeros((len(PREPOSITIONS), object_count, object_count), np.float32)
    anchors, others = graph.relations.pairs.T
    edges[:, others, anchors] = graph.relations.probabilities.T
    on, above, below, next_to = edges
    if preposition == NEAR:
        is_stacked = np.maximum.reduce([on, on.T, above, below])
        return np.maximum(next_to, _compute_proximity(graph.objects) * (1 - is_stacked))
    if preposition in PREPOSITIONS:
        return edges[PREPOSITIONS.index(preposition)]
    if preposition == "with":
        return np.maximum.reduce([on.T, above.T, next_to])
    return np.maximum(edges.max(axis=0), _compute_proximity(graph.objects))


def rank_matches(objects: SceneObjects, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Apply non-maximum suppression, and return the surviving rows with their probabilities."""
    order = np.argsort(-probabilities * (1 + DISTINCT_RANK_BONUS * objects.distinct_probabilities))
    rows: list[int] = []
    for row in order[probabilities[order] > MIN_MATCH_PROBABILITY].tolist():
        distances = np.linalg.norm(objects.positions[rows] - objects.positions[row], axis=1)
        radii = DUPLICATE_MARGIN_METRES + DUPLICATE_LENGTH_FRACTION * objects.lengths[rows]
        if not (distances < radii).any():
            rows.append(row)
    return np.array(rows, int), probabilities[rows]


def _score_relation(graph: SceneGraph, relation: Relation, crops: CropScorer | None) -> np.ndarray:
    preposition, anchor = relation
    if anchor.name in ("floor", "wall") and preposition == "on":
        existence = graph.objects.classes.sum(axis=1)
        return 1 - (compute_relation_matrix(graph, "on") * existence).max(axis=1, initial=0)
    anchors = score_target(graph, anchor, crops)
    if anchor.name and not (anchors > FOUND_PROBABILITY).any():
        return np.full(len(anchors), UNVERIFIED_ANCHOR_PROBABILITY)
    matrix = compute_relation_matrix(graph, NEAR if preposition == "next to" else preposition)
    related = (matrix * anchors).max(axis=1, initial=0)
    return np.maximum(related, UNSEEN_ANCHOR_PROBABILITY)


def _compute_proximity(objects: SceneObjects) -> np.ndarray:
    positions, rooms = objects.positions[:, :2], objects.room_indices
    radii = RADIUS_LENGTH_FRACTION * objects.lengths
    gaps = np.linalg.norm(positions[:, None] - positions, axis=-1) - radii[:, None] - radii
    proximity = (1 + np.tanh((NEAR_GAP_METRES - gaps) / (2 * NEAR_GAP_SOFTNESS_METRES))) / 2
    has_room = rooms != NO_INDEX
    proximity[(rooms[:, None] != rooms) & has_room[:, None] & has_room] *= OTHER_ROOM_FACTOR
    np.fill_diagonal(proximity, 0)
    return proximity
