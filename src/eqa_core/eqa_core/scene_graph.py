"""The objects, rooms and relations of a map, as probabilities: what an answerer reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from eqa_core.errors import EqaError
from eqa_core.labels import COLOR_NAMES, OBJECTS, ROOMS
from eqa_core.question import PREPOSITIONS

NO_INDEX = -1  # in `room_indices` and `keyframe_indices`
KEYFRAMES_PER_OBJECT = 3
MIN_LISTED_PROBABILITY = 0.4  # that an object is distinct, and has its likeliest class


class SceneObjects(NamedTuple):
    """One row per object. Lengths are in metres, and positions in the map frame."""

    classes: np.ndarray  # (N, OBJECTS); the remainder to 1 is the probability of a false detection
    colors: np.ndarray  # (N, COLOR_NAMES)
    room_types: np.ndarray  # (N, ROOMS)
    distinct_probabilities: np.ndarray  # (N,) not a part of another row, and seen from its own room
    log_volumes: np.ndarray  # (N,)
    positions: np.ndarray  # (N, 3) centres
    lengths: np.ndarray  # (N,) the longer horizontal side
    room_indices: np.ndarray  # (N,) into SceneRooms, or NO_INDEX
    keyframe_indices: np.ndarray  # (N, KEYFRAMES_PER_OBJECT), best first, or NO_INDEX
    keyframe_scores: np.ndarray  # (N, KEYFRAMES_PER_OBJECT); 0 with NO_INDEX


class SceneRooms(NamedTuple):
    """One row per room that the camera has entered."""

    types: np.ndarray  # (R, ROOMS) probabilities
    areas: np.ndarray  # (R,) square metres
    positions: np.ndarray  # (R, 2) centroids


class SceneRelations(NamedTuple):
    """One row per ordered pair of nearby objects."""

    pairs: np.ndarray  # (M, 2) indices into SceneObjects: the anchor, then the other object
    probabilities: np.ndarray  # (M, PREPOSITIONS) that the other object is "on" the anchor, etc.


class SceneDetections(NamedTuple):
    """One row per object, or no rows if the graph's source did not record them."""

    boxes: np.ndarray  # (N, KEYFRAMES_PER_OBJECT, 4) in each of its keyframes, as in ObjectCrop
    ages: np.ndarray  # (N,) seconds since the latest detection


NO_DETECTIONS = SceneDetections(np.zeros((0, KEYFRAMES_PER_OBJECT, 4)), np.zeros(0))

# The shape of each field after its first axis.
ROW_SHAPES: dict[str, dict[str, tuple[int, ...]]] = {
    "objects": {
        "classes": (len(OBJECTS),),
        "colors": (len(COLOR_NAMES),),
        "room_types": (len(ROOMS),),
        "positions": (3,),
        "keyframe_indices": (KEYFRAMES_PER_OBJECT,),
        "keyframe_scores": (KEYFRAMES_PER_OBJECT,),
    },
    "rooms": {"types": (len(ROOMS),), "positions": (2,)},
    "relations": {"pairs": (2,), "probabilities": (len(PREPOSITIONS),)},
    "detections": {"boxes": (KEYFRAMES_PER_OBJECT, 4)},
}
INDEX_FIELDS = ("room_indices", "keyframe_indices", "pairs")
DISTRIBUTION_FIELDS = ("colors", "room_types", "types")
PROBABILITY_FIELDS = (*DISTRIBUTION_FIELDS, "classes", "distinct_probabilities", "probabilities")
TABLE_TYPES: dict[str, Any] = {
    "objects": SceneObjects,
    "rooms": SceneRooms,
    "relations": SceneRelations,
    "detections": SceneDetections,
}


@dataclass(frozen=True, eq=False)
class SceneGraph:
    objects: SceneObjects
    rooms: SceneRooms
    relations: SceneRelations
    detections: SceneDetections = NO_DETECTIONS

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return each field as a flat int32 or float32 array, keyed as in "objects.classes"."""
        return {
            f"{table}.{field}": np.ravel(values).astype(_get_dtype(field))
            for table in TABLE_TYPES
            for field, values in getattr(self, table)._asdict().items()
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], keyframe_count: int) -> "SceneGraph":
        """Invert `to_arrays`. Raise EqaError if a size, probability or index is invalid."""
        arrays = {"detections.boxes": np.zeros(0), "detections.ages": np.zeros(0)} | arrays
        graph = cls(*(_read_table(table, arrays) for table in TABLE_TYPES))
        for name, indices, low, high in (
            ("objects.room_indices", graph.objects.room_indices, NO_INDEX, len(graph.rooms.areas)),
            ("objects.keyframe_indices", graph.objects.keyframe_indices, NO_INDEX, keyframe_count),
            ("relations.pairs", graph.relations.pairs, 0, len(graph.objects.classes)),
        ):
            if ((indices < low) | (indices >= high)).any():
                raise EqaError(f"The scene graph's {name} must lie from {low} to {high - 1}.")
        if len(graph.detections.ages) not in (0, len(graph.objects.classes)):
            raise EqaError("The scene graph's detections must have no rows, or one per object.")
        return graph

    def reindex_keyframes(self, retained: Sequence[int]) -> "SceneGraph":
        """Return a graph whose keyframe indices refer to `retained`; others become NO_INDEX."""
        old = self.objects.keyframe_indices
        lookup = np.full(max([old.max(initial=0), *retained]) + 2, NO_INDEX)
        lookup[list(retained)] = np.arange(len(retained))
        indices = lookup[old]
        scores = np.where(indices == NO_INDEX, 0, self.objects.keyframe_scores)
        objects = self.objects._replace(keyframe_indices=indices, keyframe_scores=scores)
        return replace(self, objects=objects)

    def list_probable_objects(self) -> np.ndarray:
        """Return the indices of the objects that are probable enough to show to a user."""
        probabilities = self.objects.classes.max(axis=1) * self.objects.distinct_probabilities
        return np.flatnonzero(probabilities > MIN_LISTED_PROBABILITY)


def _get_dtype(field: str) -> type:
    return np.int32 if field in INDEX_FIELDS else np.float32


def _read_table(table: str, arrays: dict[str, np.ndarray]) -> Any:
    columns: list[np.ndarray] = []
    for field in TABLE_TYPES[table]._fields:
        name, row_shape = f"{table}.{field}", ROW_SHAPES[table].get(field, ())
        values: np.ndarray = np.asarray(arrays[name], _get_dtype(field))
        row_size = int(np.prod(row_shape))
        row_count = len(columns[0]) if columns else values.size // row_size
        if values.size != row_count * row_size:
            raise EqaError(
                f"The scene graph's {name} has {values.size} values; "
                f"expected {row_size} for each of {row_count} rows."
            )
        values = values.reshape(row_count, *row_shape)
        if not np.isfinite(values).all():
            raise EqaError(f"The scene graph's {name} holds NaN or infinity.")
        if field in PROBABILITY_FIELDS and ((values < 0) | (values > 1.001)).any():
            raise EqaError(f"The scene graph's {name} holds a probability outside 0 to 1.")
        if field in DISTRIBUTION_FIELDS and not np.allclose(values.sum(axis=1), 1, atol=0.01):
            raise EqaError(f"Each row of the scene graph's {name} must sum to 1.")
        columns.append(values)
    return TABLE_TYPES[table](*columns)
