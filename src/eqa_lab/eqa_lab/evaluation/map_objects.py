"""Matches the objects that a map lists with those of its house."""

import numpy as np

from eqa_core.labels import OBJECTS
from eqa_core.motion import Pose
from eqa_core.scene_graph import SceneGraph
from eqa_sim_bridge.houses.model import House

MAX_MATCH_DISTANCE_METRES = 0.5  # from a listed position to the true object's bounding box


def score_map_objects(graph: SceneGraph, house: House, map_origin: Pose) -> tuple[float, float]:
    """Return recall and precision. `map_origin` is the map frame's true pose in `house`.

    Objects of the same class are matched one to one, nearest first, so a duplicate is false.
    """
    instances = [instance for instance in house.instances if instance.label in OBJECTS]
    listed = graph.list_probable_objects()
    if not (instances and len(listed)):
        return 0.0, 0.0
    positions = map_origin.transform_points(graph.objects.positions[listed].astype(float))[:, None]
    low, high = np.array([instance.box for instance in instances]).transpose(1, 0, 2)
    is_candidate = graph.objects.classes[listed].argmax(axis=1)[:, None] == np.array(
        [OBJECTS.index(instance.label) for instance in instances]
    )
    gaps = np.linalg.norm(positions - positions.clip(low, high), axis=-1)
    is_candidate &= gaps < MAX_MATCH_DISTANCE_METRES
    distances = np.where(
        is_candidate, np.linalg.norm(positions - (low + high) / 2, axis=-1), np.inf
    )
    match_count = 0
    while distances.min() < np.inf:
        row, column = np.unravel_index(distances.argmin(), distances.shape)
        distances[row] = distances[:, column] = np.inf
        match_count += 1
    return match_count / len(instances), match_count / len(listed)
