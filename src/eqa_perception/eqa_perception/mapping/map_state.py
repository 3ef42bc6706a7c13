"""What a MapBuilder resumes from, and its conversion to and from named arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from eqa_core import EqaError
from eqa_core.motion import Pose
from eqa_core.results import View
from eqa_core.robot import RobotConfig
from eqa_perception.mapping import object_map
from eqa_perception.mapping.room_map import MAX_ROOMS, NO_ROOM
from eqa_perception.mapping.semantic_map import SemanticMap

LAYER_PREFIX = "layers."
UNBOUNDED_ARRAYS = "layers.min_range", "layers.tour_range"  # infinite where nothing was observed


@dataclass(frozen=True, eq=False)
class MapState:
    semantic_map: SemanticMap
    keyframes: dict[int, View]  # by index into `semantic_map.poses`; no depth after a restart
    localization: dict[str, np.ndarray]  # read only by the localiser; not modified once exported


def to_state_arrays(semantic_map: SemanticMap) -> dict[str, np.ndarray]:
    """Return everything in `semantic_map` but its crops. The arrays share its memory."""
    objects = semantic_map.objects
    return {
        **{LAYER_PREFIX + name: layer for name, layer in semantic_map.grid.layers.items()},
        "origin": np.array(semantic_map.grid.origin),
        "time": np.array(semantic_map.time, float),
        "has_scan": np.array(semantic_map.occupancy.has_scan),
        "is_explored": np.array(semantic_map.is_explored),
        "room_count": np.array(semantic_map.rooms.count),
        "poses": np.array(semantic_map.poses, float).reshape(-1, 3),
        "keyframe_rooms": np.array(semantic_map.keyframe_rooms, np.int8),
        "keyframe_times": np.array(semantic_map.keyframe_times, float),
        "objects.rows": objects.rows,
        "objects.best_views": objects.best_views,
        "objects.history": objects.history,
    }


def from_state_arrays(arrays: Mapping[str, np.ndarray], robot: RobotConfig) -> SemanticMap:
    """Invert `to_state_arrays`, with copies. `check_state_arrays` must accept `arrays`."""
    semantic_map = SemanticMap(robot)
    x, y = arrays["origin"].tolist()
    semantic_map.grid.restore_layers((x, y), select_arrays(arrays, LAYER_PREFIX))
    semantic_map.time = float(arrays["time"])
    semantic_map.occupancy.has_scan = bool(arrays["has_scan"])
    semantic_map.is_explored = bool(arrays["is_explored"])
    semantic_map.rooms.count = int(arrays["room_count"])
    semantic_map.poses = [Pose(*pose) for pose in arrays["poses"].tolist()]
    semantic_map.keyframe_rooms = arrays["keyframe_rooms"].astype(int).tolist()
    semantic_map.keyframe_times = arrays["keyframe_times"].tolist()
    semantic_map.objects.restore_tables(
        arrays["objects.rows"], arrays["objects.best_views"], arrays["objects.history"]
    )
    return semantic_map


def copy_state(state: MapState) -> MapState:
    """Return a copy that further keyframes do not change. Images are shared, being immutable."""
    source = state.semantic_map
    copy = from_state_arrays(to_state_arrays(source), source.robot)
    copy.route_start = source.route_start
    copy.crops.assign_crops(
        copy.objects,
        {
            index: [replace(crop, is_requested=crop.embedding is not None) for crop in crops]
            for index, crops in source.crops.crops_by_object.items()
        },
    )
    return MapState(copy, dict(state.keyframes), dict(state.localization))


def select_arrays(arrays: Mapping[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    """Return the arrays whose names start with `prefix`, under the rest of their names."""
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def check_state_arrays(arrays: Mapping[str, np.ndarray]) -> None:
    """Raise EqaError for a shape, value or index that the map's kernels would not check."""
    for name, empty in to_state_arrays(SemanticMap()).items():
        if name.startswith(LAYER_PREFIX) and name not in arrays and name != "layers.occupancy":
            continue  # a layer that a later release added
        if name not in arrays:
            raise EqaError(f"Its state lacks the array {name}.")
        array = arrays[name]
        if array.ndim != empty.ndim or any(
            expected not in (0, size)
            for size, expected in zip(array.shape, empty.shape, strict=True)
        ):
            raise EqaError(f"Its array {name} has the unexpected shape {array.shape}.")
        if not (array >= 0 if name in UNBOUNDED_ARRAYS else np.isfinite(array)).all():
            raise EqaError(f"Its array {name} holds NaN or infinity.")
    keyframe_count, object_count = len(arrays["poses"]), len(arrays["objects.rows"])
    for name, expected in (
        ("keyframe_rooms", keyframe_count),
        ("keyframe_times", keyframe_count),
        ("objects.best_views", object_count),
        ("objects.history", object_count),
    ):
        if len(arrays[name]) != expected:
            raise EqaError(f"Its array {name} has {len(arrays[name])} rows; expected {expected}.")
    if not keyframe_count or not arrays["layers.occupancy"].size:
        raise EqaError("Its state is empty.")
    if (arrays["objects.rows"][:, [object_map.WEIGHT, object_map.PRECISION]] <= 0).any():
        raise EqaError("Its array objects.rows has a weight that is not positive.")
    check_indices("room_count", arrays["room_count"], MAX_ROOMS + 1)
    check_indices("keyframe_rooms", arrays["keyframe_rooms"], MAX_ROOMS, NO_ROOM)
    for name, column in (
        ("objects.best_views", object_map.VIEW_KEYFRAME),
        ("objects.history", object_map.LAST_KEYFRAME),
    ):
        check_indices(name, arrays[name][..., column], keyframe_count)


def check_indices(name: str, indices: np.ndarray, stop: int, start: int = 0) -> None:
    """Raise EqaError unless every index is at least `start` and below `stop`."""
    if not ((indices >= start) & (indices < stop)).all():
        raise EqaError(f"Its array {name} has an index outside {start} to {stop - 1}.")
