"""Summarise a semantic map as a scene graph."""

from dataclasses import replace

import numpy as np

from eqa_core.labels import CLASS_INDEX, UNKNOWN_OBJECT
from eqa_core.scene_graph import (
    NO_INDEX,
    SceneDetections,
    SceneGraph,
    SceneObjects,
    SceneRelations,
    SceneRooms,
)
from eqa_perception.mapping import object_map
from eqa_perception.mapping.features import existence_probability, find_nearby_pairs
from eqa_perception.mapping.object_classifier import ObjectClassifier, ObjectEstimates
from eqa_perception.mapping.room_map import MAX_ROOMS
from eqa_perception.mapping.semantic_map import SemanticMap

# An object is retained if either threshold is exceeded. The second keeps one that was seen only
# from another room.
MIN_EXISTENCE_PROBABILITY = 0.003
MIN_CLASS_PROBABILITY = 0.3
MIN_ROOM_AREA_SQUARE_METRES = 1.5
MIN_ROOM_KEYFRAMES = 3  # taken from inside the room
APPEARANCE_WEIGHT = 2  # of a room's own type evidence, against the votes of its objects
ROOM_TYPE_SHARPNESS = 1.3
DOUBTED_FACTOR = 0.3


def build_scene_graph(semantic_map: SemanticMap, classifier: ObjectClassifier) -> SceneGraph:
    """Return the map's graph. Its keyframe indices refer to `semantic_map.poses`."""
    estimates = classifier.classify_objects(semantic_map)
    existence = estimates.classes.sum(axis=1) * estimates.distinct_probabilities
    is_retained = existence > MIN_EXISTENCE_PROBABILITY
    is_retained |= estimates.classes.max(axis=1) > MIN_CLASS_PROBABILITY
    is_retained[semantic_map.crops.list_embedded_objects()] = True
    is_retained |= _compute_unknown_presence(semantic_map) > MIN_CLASS_PROBABILITY
    estimates = ObjectEstimates(*(column[is_retained] for column in estimates))
    indices, mapped = estimates.object_indices, semantic_map.objects

    room_ids, rooms = _describe_rooms(semantic_map, estimates)
    room_lookup = np.full(MAX_ROOMS + 1, NO_INDEX)
    room_lookup[room_ids] = np.arange(len(room_ids))
    objects = build_scene_objects(mapped, estimates)
    objects = objects._replace(room_indices=room_lookup[objects.room_indices])
    pairs = find_nearby_pairs(semantic_map, indices, indices)
    relations = classifier.predict_relations(semantic_map, pairs)
    detections = SceneDetections(
        mapped.best_views[indices][..., object_map.VIEW_BOX :],
        semantic_map.compute_object_ages()[indices],
    )
    return SceneGraph(
        objects, rooms, SceneRelations(np.searchsorted(indices, pairs), relations), detections
    )


def build_scene_objects(mapped: object_map.ObjectMap, estimates: ObjectEstimates) -> SceneObjects:
    """Return the rows of `estimates`. Their `room_indices` are the room map's identifiers."""
    indices = estimates.object_indices
    best_views = mapped.best_views[indices]
    scores = best_views[..., object_map.VIEW_SCORE]
    return SceneObjects(
        estimates.classes,
        estimates.colors,
        estimates.room_types,
        estimates.distinct_probabilities,
        estimates.log_volumes,
        mapped.centres[indices],
        mapped.lengths[indices],
        estimates.room_indices,
        np.where(scores > 0, best_views[..., object_map.VIEW_KEYFRAME].astype(int), NO_INDEX),
        scores,
    )


def find_map_indices(semantic_map: SemanticMap, graph: SceneGraph) -> np.ndarray:
    """Return the index in the ObjectMap of each object of its current `graph`."""
    indices = {centre.tobytes(): index for index, centre in enumerate(semantic_map.objects.centres)}
    return np.array([indices[position.tobytes()] for position in graph.objects.positions], int)


def discount_doubted_objects(semantic_map: SemanticMap, graph: SceneGraph) -> SceneGraph:
    """Return the map's current `graph` with its doubted objects too improbable to answer from."""
    classes = graph.objects.classes * compute_doubt_factors(semantic_map, graph)[:, None]
    return replace(graph, objects=graph.objects._replace(classes=classes))


def compute_doubt_factors(semantic_map: SemanticMap, graph: SceneGraph) -> np.ndarray:
    """Return the factor of each object's probability: below 1 if it must be seen again."""
    history = semantic_map.objects.history[find_map_indices(semantic_map, graph)]
    return np.where(history[:, object_map.IS_DOUBTED], np.float32(DOUBTED_FACTOR), np.float32(1))


def list_entered_rooms(semantic_map: SemanticMap) -> np.ndarray:
    """Return the room map's identifier of each row of SceneRooms."""
    areas, _ = semantic_map.rooms.summarize_rooms()
    keyframe_rooms = np.array(semantic_map.keyframe_rooms, int) % (MAX_ROOMS + 1)
    keyframe_counts = np.bincount(keyframe_rooms, minlength=MAX_ROOMS + 1)
    is_entered = keyframe_counts >= min(MIN_ROOM_KEYFRAMES, len(semantic_map.poses))
    return np.flatnonzero(is_entered & (areas > MIN_ROOM_AREA_SQUARE_METRES))


def _compute_unknown_presence(semantic_map: SemanticMap) -> np.ndarray:
    """Return each object's probability of existing and having no known class; 0 without a crop."""
    rows = semantic_map.objects.rows
    has_crop = np.isin(np.arange(len(rows)), list(semantic_map.crops.crops_by_object))
    fractions = rows[:, object_map.CLASS + CLASS_INDEX[UNKNOWN_OBJECT]] / rows[:, object_map.WEIGHT]
    return has_crop * existence_probability(rows) * fractions


def _describe_rooms(
    semantic_map: SemanticMap, estimates: ObjectEstimates
) -> tuple[np.ndarray, SceneRooms]:
    """Return the room map's identifiers of the entered rooms, and their rows."""
    areas, evidence = semantic_map.rooms.summarize_rooms()
    room_ids = list_entered_rooms(semantic_map)

    # Each object's room type already depends on its neighbours, so the votes are averaged.
    weights = semantic_map.objects.rows[estimates.object_indices, object_map.WEIGHT]
    votes = (estimates.room_indices == room_ids[:, None]) * (
        estimates.distinct_probabilities * np.sqrt(weights)
    )
    appearance = evidence[room_ids] / (evidence[room_ids].sum(axis=1, keepdims=True) + 1e-9)
    logits = votes @ np.log(estimates.room_types + 1e-4)
    logits += APPEARANCE_WEIGHT * np.log(appearance + 1e-3)
    odds = np.exp(ROOM_TYPE_SHARPNESS * logits / (votes.sum(axis=1, keepdims=True) + 1))

    cell_rooms = semantic_map.rooms.get_cell_rooms()
    cell_centres = semantic_map.grid.compute_cell_centres()
    centroids = np.reshape([cell_centres[cell_rooms == id_].mean(0) for id_ in room_ids], (-1, 2))
    return room_ids, SceneRooms(odds / odds.sum(axis=1, keepdims=True), areas[room_ids], centroids)
