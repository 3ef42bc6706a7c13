"""Bounds a map by the contents of its house, however long the robot drives."""

from dataclasses import replace

import numpy as np

from eqa_core.scene_graph import NO_INDEX
from eqa_perception.mapping.map_state import MapState, copy_state
from eqa_perception.mapping.object_classifier import ObjectClassifier
from eqa_perception.mapping.object_map import LAST_KEYFRAME, VIEW_KEYFRAME, VIEW_SCORE
from eqa_perception.mapping.scene_graph import MIN_ROOM_KEYFRAMES
from eqa_perception.mapping.semantic_map import SemanticMap

ROUTE_KEYFRAME_COUNT = 200  # the latest poses, which are retained for display
MIN_IMAGE_PROBABILITY = 0.2  # of an object whose best keyframe is retained
# A less probable object is removed once it has not been detected for this long.
MIN_RETAINED_PROBABILITY = 0.1
MAX_IMPROBABLE_AGE_SECONDS = 12 * 3600


def compact_state(state: MapState, classifier: ObjectClassifier) -> MapState:
    """Return a renumbered copy without stale false detections, or unreferenced poses and images."""
    state = copy_state(state)
    semantic_map, objects = state.semantic_map, state.semantic_map.objects
    estimates = classifier.classify_objects(semantic_map)
    probabilities = estimates.classes.sum(axis=1) * estimates.distinct_probabilities
    is_retained = probabilities > MIN_RETAINED_PROBABILITY
    is_retained |= semantic_map.compute_object_ages() < MAX_IMPROBABLE_AGE_SECONDS
    is_retained[list(semantic_map.crops.crops_by_object)] = True  # it may be of no known class
    semantic_map.retain_objects(np.flatnonzero(is_retained))
    has_image = probabilities[is_retained] > MIN_IMAGE_PROBABILITY
    has_image[semantic_map.crops.list_embedded_objects()] = True
    image_keys = {*objects.best_views[has_image, 0, VIEW_KEYFRAME].tolist(), max(state.keyframes)}
    new_indices = _renumber_keyframes(semantic_map, max(state.keyframes))
    keyframes = {
        new_indices[key]: view for key, view in state.keyframes.items() if key in image_keys
    }
    return replace(state, keyframes=keyframes)


def _renumber_keyframes(semantic_map: SemanticMap, last_image_key: int) -> dict[int, int]:
    """Remove the keyframes that nothing refers to. Return the others' new indices by old index."""
    views, history = semantic_map.objects.best_views, semantic_map.objects.history
    rooms, count = np.array(semantic_map.keyframe_rooms), len(semantic_map.poses)
    route_start = max(semantic_map.route_start, count - ROUTE_KEYFRAME_COUNT)
    views[views[..., VIEW_SCORE] <= 0, VIEW_KEYFRAME] = 0
    references = [
        np.array([0, last_image_key]),  # the first pose is the destination of "go to the start"
        np.arange(route_start, count),
        views[..., VIEW_KEYFRAME].ravel(),
        history[:, LAST_KEYFRAME],
        *(np.flatnonzero(rooms == room)[-MIN_ROOM_KEYFRAMES:] for room in np.unique(rooms)),
    ]
    retained = np.unique(np.concatenate(references)).astype(int).tolist()
    views[..., VIEW_KEYFRAME] = np.searchsorted(retained, views[..., VIEW_KEYFRAME])
    history[:, LAST_KEYFRAME] = np.searchsorted(retained, history[:, LAST_KEYFRAME])
    semantic_map.route_start = len(retained) - (count - route_start)
    semantic_map.poses = [semantic_map.poses[key] for key in retained]
    semantic_map.keyframe_rooms = rooms[retained].tolist()
    semantic_map.keyframe_times = [semantic_map.keyframe_times[key] for key in retained]
    new_indices = {key: index for index, key in enumerate(retained)}
    crops_by_object = semantic_map.crops.crops_by_object
    for crops in crops_by_object.values():
        for crop in crops:
            crop.keyframe = new_indices.get(crop.keyframe, NO_INDEX)
    semantic_map.crops.assign_crops(semantic_map.objects, crops_by_object)
    return new_indices
