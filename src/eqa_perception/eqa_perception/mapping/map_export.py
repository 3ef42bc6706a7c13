"""Conversion between a MapState and a StoredMap, and the map's snapshot for display."""

from dataclasses import replace

import numpy as np

from eqa_core import EqaError
from eqa_core.labels import COLOR_NAMES, OBJECTS, ROOMS
from eqa_core.motion import ORIGIN, Pose
from eqa_core.object_crop import ObjectCrop
from eqa_core.results import MapMarker, MapSnapshot
from eqa_core.robot import RobotConfig
from eqa_core.scene_graph import NO_INDEX, SceneGraph
from eqa_core.stored_map import StoredMap
from eqa_perception.mapping.grid import FINE_CELL_METRES
from eqa_perception.mapping.map_state import (
    MapState,
    check_indices,
    check_state_arrays,
    from_state_arrays,
    select_arrays,
    to_state_arrays,
)
from eqa_perception.mapping.scene_graph import find_map_indices
from eqa_perception.mapping.semantic_map import SemanticMap

LOCALIZATION_PREFIX = "localization."
MIN_MARKED_PROBABILITY = 0.95  # of the class of an object that is not listed


def to_stored_map(state: MapState, graph: SceneGraph, finder: str) -> StoredMap:
    """Return `state` with its current `graph`. `finder` is the model that embedded its crops."""
    semantic_map, keys = state.semantic_map, list(state.keyframes)
    new_indices = {key: index for index, key in enumerate(keys)}
    crops = {
        row: [replace(crop, keyframe=new_indices.get(crop.keyframe, NO_INDEX)) for crop in crops]
        for row, crops in get_graph_crops(semantic_map, graph).items()
    }
    return StoredMap(
        graph.reindex_keyframes(keys),
        tuple(state.keyframes.values()),
        draw_snapshot(semantic_map, graph, ORIGIN),
        tuple(_get_route(semantic_map)),
        crops=crops,
        finder=finder,
        state={
            **to_state_arrays(semantic_map),
            "image_keyframes": np.array(keys, np.int64),
            "graph_objects": find_map_indices(semantic_map, graph),
            **{LOCALIZATION_PREFIX + name: array for name, array in state.localization.items()},
        },
    )


def from_stored_map(stored: StoredMap, robot: RobotConfig, finder: str) -> MapState:
    """Invert `to_stored_map`. Raise EqaError if the state is invalid.

    Crops are omitted without a `finder`, and lose the embeddings of another one.
    """
    arrays = dict(stored.state)
    check_state_arrays(arrays)
    semantic_map = from_state_arrays(arrays, robot)
    semantic_map.route_start = len(semantic_map.poses)
    keys = _read_indices(arrays, "image_keyframes", len(stored.keyframes), len(semantic_map.poses))
    owners = _read_indices(
        arrays, "graph_objects", len(stored.scene_graph.objects.classes), semantic_map.objects.count
    )

    def restore_crop(crop: ObjectCrop) -> ObjectCrop:
        crop = replace(crop, keyframe=[*keys, NO_INDEX][crop.keyframe])
        is_comparable = finder == stored.finder
        return crop if is_comparable else replace(crop, embedding=None, is_requested=False)

    if finder:
        crops = {owners[row]: list(map(restore_crop, owned)) for row, owned in stored.crops.items()}
        semantic_map.crops.assign_crops(semantic_map.objects, crops)
    keyframes = dict(zip(keys, stored.keyframes, strict=True))
    return MapState(semantic_map, keyframes, select_arrays(arrays, LOCALIZATION_PREFIX))


def get_graph_crops(semantic_map: SemanticMap, graph: SceneGraph) -> dict[int, list[ObjectCrop]]:
    """Return the crops of the map's current `graph`, keyed by index into its objects."""
    return {
        row: crops
        for row, index in enumerate(find_map_indices(semantic_map, graph).tolist())
        if (crops := semantic_map.crops.get_crops(index))
    }


def draw_snapshot(semantic_map: SemanticMap, graph: SceneGraph, map_origin: Pose) -> MapSnapshot:
    """Return the known part of the map, in the frame in which its origin is `map_origin`."""
    cells = semantic_map.occupancy.to_occupancy_grid()
    rows, columns = (np.flatnonzero((cells >= 0).any(axis=axis)) for axis in (1, 0))
    corner = semantic_map.grid.origin + np.array([columns[0], rows[0]]) * FINE_CELL_METRES
    objects, markers = graph.objects, []
    for index in _list_marked_objects(graph):
        x, y = (objects.positions[index, :2] - corner).tolist()
        label, color = objects.classes[index].argmax(), objects.colors[index].argmax()
        markers.append(MapMarker(OBJECTS[label], x, y, COLOR_NAMES[color]))
    for types, position in zip(graph.rooms.types, graph.rooms.positions, strict=True):
        markers.append(MapMarker(ROOMS[types.argmax()], *(position - corner).tolist()))
    corner_pose = Pose(float(corner[0]), float(corner[1]), 0.0)
    return MapSnapshot(
        cells[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1],
        FINE_CELL_METRES,
        map_origin.compose(corner_pose),
        tuple(markers),
        tuple(map(corner_pose.relative_pose_to, _get_route(semantic_map))),
    )


def _list_marked_objects(graph: SceneGraph) -> list[int]:
    """Return the probable objects, and the best certain one of each class that those lack.

    An object that was seen only through a doorway is not distinct, but can still give an answer.
    """
    classes, indices = graph.objects.classes, graph.list_probable_objects().tolist()
    labels = classes.argmax(axis=1)
    for index in np.argsort(-classes.max(axis=1)).tolist():
        if classes[index].max() > MIN_MARKED_PROBABILITY and labels[index] not in labels[indices]:
            indices.append(index)
    return indices


def _get_route(semantic_map: SemanticMap) -> list[Pose]:
    return semantic_map.poses[semantic_map.route_start :] or semantic_map.poses[-1:]


def _read_indices(arrays: dict[str, np.ndarray], name: str, count: int, stop: int) -> list[int]:
    if name not in arrays or arrays[name].shape != (count,):
        raise EqaError(f"Its array {name} must have {count} entries.")
    check_indices(name, arrays[name], stop)
    return arrays[name].astype(int).tolist()
