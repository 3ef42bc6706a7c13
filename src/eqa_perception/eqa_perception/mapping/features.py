"""Input features of the object classifier, for objects and for pairs of objects.

The numeric scales and offsets normalise the features. Trained weights depend on them.
"""

import math

import numpy as np

from eqa_core.kernels import jit_kernel
from eqa_core.labels import CLASSES, COLORS, OBJECTS, ROOMS, STRUCTURE_CLASSES
from eqa_perception.mapping import object_map
from eqa_perception.mapping.room_map import MAX_ROOMS, NO_ROOM
from eqa_perception.mapping.semantic_map import SemanticMap

# An object's features are these distributions and then scalars. The distributions are its class,
# colour and room type, its room's type, and the other classes in its room.
DISTRIBUTION_SIZES = (len(CLASSES), len(COLORS), len(ROOMS), len(ROOMS), len(OBJECTS))
OBJECT_FEATURE_COUNT = sum(DISTRIBUTION_SIZES) + 24
ROOM_CONTEXT_FEATURES = slice(sum(DISTRIBUTION_SIZES[:2]), sum(DISTRIBUTION_SIZES))
PAIR_FEATURE_COUNT = 2 * len(OBJECTS) + 23
FIRST_OBJECT_CLASS = object_map.CLASS + len(STRUCTURE_CLASSES)
HALF_EXISTENCE_WEIGHT = 6.0  # an object with this weight and no misses exists with probability 0.5
MISSED_WEIGHT_FRACTION = 0.25  # of a missed detection, relative to a detection
MAX_PAIR_DISTANCE_METRES = 2.2  # between centres
MAX_DUPLICATE_COST = 8.0  # of `association_cost`
HALF_EXTENT_PER_STD = 1.7  # of a uniform distribution
LOG_SIZE_FEATURES = slice(-8, -5)
DUPLICATE_FEATURES = slice(-5, None)
# The calibration of fused classes, which no feature uses. Chosen on validation houses.
CLASS_SHARPNESS = 1.5  # a mean over views is less certain than the views together
CLASS_PSEUDOCOUNT = 1e-3
EXISTENCE_EXPONENT = 0.5


def existence_probability(rows: np.ndarray) -> np.ndarray:
    """Return the (N,) probabilities that ObjectMap `rows` are real objects."""
    weight, missed = (
        rows[:, object_map.WEIGHT],
        rows[:, object_map.MISSED_WEIGHT] * MISSED_WEIGHT_FRACTION,
    )
    return weight**2 / (weight**2 + HALF_EXISTENCE_WEIGHT**2) * weight / (weight + missed)


def compute_class_presence(rows: np.ndarray) -> np.ndarray:
    """Return the (N, OBJECTS) fused classes of ObjectMap `rows`, times their existence."""
    scales = existence_probability(rows) / rows[:, object_map.WEIGHT]
    return rows[:, FIRST_OBJECT_CLASS : object_map.COLOR] * scales[:, None]


def compute_class_probabilities(rows: np.ndarray) -> np.ndarray:
    """Return the (N, OBJECTS) probabilities that ObjectMap `rows` are real and of each class."""
    classes = rows[:, FIRST_OBJECT_CLASS : object_map.COLOR] / rows[:, object_map.WEIGHT, None]
    existence = existence_probability(rows) ** EXISTENCE_EXPONENT * classes.sum(axis=1)
    odds = (classes + CLASS_PSEUDOCOUNT) ** CLASS_SHARPNESS
    return odds * (existence / odds.sum(axis=1))[:, None]


def compute_object_features(
    semantic_map: SemanticMap, indices: np.ndarray, rooms: np.ndarray
) -> np.ndarray:
    """Return (len(indices), OBJECT_FEATURE_COUNT) features. `rooms` covers every mapped object."""
    rows, (areas, evidence) = semantic_map.objects.rows, semantic_map.rooms.summarize_rooms()
    class_presence = compute_class_presence(rows)
    room_presence = np.eye(MAX_ROOMS + 1, dtype=np.float32)[rooms].T @ class_presence
    selected, room, best_views = (
        rows[indices],
        rooms[indices],
        semantic_map.objects.best_views[indices, 0],
    )
    means, has_room = selected / selected[:, object_map.WEIGHT, None], room != NO_ROOM
    total_evidence = evidence[room].sum(axis=1)
    scalars = [
        np.log(selected[:, object_map.WEIGHT]) / 2,
        np.log(selected[:, object_map.FRAME_COUNT]),
        np.log(selected[:, object_map.WEIGHT] / selected[:, object_map.FRAME_COUNT]) / 2,
        np.log1p(selected[:, object_map.MISSED_WEIGHT]) / 2,
        selected[:, object_map.MISSED_WEIGHT]
        / (selected[:, object_map.MISSED_WEIGHT] + selected[:, object_map.WEIGHT])
        * 2,
        np.log(best_views[:, object_map.VIEW_SCORE]) / 2,
        np.log(best_views[:, object_map.VIEW_RANGE]),
        selected[:, object_map.CENTRE + 2] / selected[:, object_map.PRECISION] * 2 - 2,
        np.log(selected[:, object_map.RANGE_ERROR] / selected[:, object_map.PRECISION]) / 2 + 1.5,
        np.sqrt(means[:, object_map.MOMENTS] + means[:, object_map.MOMENTS + 2]) * 3,
        np.hypot(means[:, object_map.VIEW_DIRECTION], means[:, object_map.VIEW_DIRECTION + 1]),
        means[:, object_map.TRUNCATION] * 2,
        means[:, object_map.SAME_ROOM],
        has_room,
        np.log1p(areas[room]) / 2,
        np.log1p(total_evidence * 3),
    ]
    parts = [
        means[:, object_map.CLASS : object_map.ROOM_VOTES],
        evidence[room] / (total_evidence[:, None] + 1e-3),
        np.tanh((room_presence[room] - class_presence[indices]).clip(min=0)) * has_room[:, None],
        np.stack(scalars, axis=1),
        means[:, object_map.LOG_SIZE : object_map.MOMENTS],
        _compute_duplicate_features(rows, indices),
    ]
    return np.concatenate(parts, axis=1, dtype=np.float32)


def find_nearby_pairs(
    semantic_map: SemanticMap, anchors: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """Return (N, 2) indices of anchors and other objects within MAX_PAIR_DISTANCE_METRES."""
    centres = semantic_map.objects.centres
    near = (
        np.linalg.norm(centres[anchors, None] - centres[others], axis=-1) < MAX_PAIR_DISTANCE_METRES
    )
    first, second = np.nonzero(near & (anchors[:, None] != others))
    return np.column_stack([anchors[first], others[second]])


def compute_pair_features(
    semantic_map: SemanticMap, pairs: np.ndarray, rooms: np.ndarray
) -> np.ndarray:
    """Return (len(pairs), PAIR_FEATURE_COUNT) features. `rooms` covers every mapped object."""
    rows, centres = semantic_map.objects.rows[pairs], semantic_map.objects.centres[pairs]
    means = rows / rows[..., object_map.WEIGHT, None]
    dx, dy, dz = (centres[:, 1] - centres[:, 0]).T
    distance = np.hypot(dx, dy) + 1e-4
    projection = np.stack([dx * dx, 2 * dx * dy, dy * dy], -1) / distance[:, None] ** 2
    extents = HALF_EXTENT_PER_STD * np.sqrt(
        (means[..., object_map.MOMENTS : object_map.VIEW_DIRECTION] * projection[:, None])
        .sum(-1)
        .clip(0)
    )
    sizes = np.exp(means[..., object_map.LOG_SIZE : object_map.MOMENTS])
    half_heights = sizes[..., 2].sum(axis=1) / 2
    gaps = [
        distance - extents.sum(axis=1),
        distance - sizes[..., 0].sum(axis=1) / 2,
        distance - sizes[..., 1].sum(axis=1) / 2,
        dz - half_heights,
        -dz - half_heights,
    ]
    bottoms = centres[..., 2] - sizes[..., 2] / 2
    parts = [
        np.sqrt(means[..., FIRST_OBJECT_CLASS : object_map.COLOR]),
        np.tanh(3 * np.stack(gaps, axis=1)) * 2,
        np.stack(
            [distance * 2 - 2, dz * 2, rooms[pairs[:, 0]] == rooms[pairs[:, 1]], np.log(distance)],
            1,
        ),
        means[..., object_map.LOG_SIZE : object_map.MOMENTS],
        bottoms * 2,
        extents * 2,
        np.log(rows[..., object_map.WEIGHT]) / 3,
        np.log(rows[..., object_map.RANGE_ERROR] / rows[..., object_map.PRECISION]) / 2 + 1.5,
    ]
    flat = [part.reshape(len(pairs), math.prod(part.shape[1:])) for part in parts]
    return np.concatenate(flat, axis=1, dtype=np.float32)


def _compute_duplicate_features(rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Compare each object with the closest one of higher weight, of which it may be a fragment."""
    features = np.zeros((len(indices), 5), np.float32)
    _fill_duplicate_features(rows, indices, features)
    return features


@jit_kernel
def _fill_duplicate_features(rows: np.ndarray, indices: np.ndarray, features: np.ndarray) -> None:
    for n, i in enumerate(indices):
        closest, best_cost = -1, MAX_DUPLICATE_COST
        for j in range(len(rows)):
            if rows[j, object_map.WEIGHT] > rows[i, object_map.WEIGHT]:
                cost = object_map.association_cost(rows, i, rows, j)
                if cost < best_cost:
                    closest, best_cost = j, cost
        if closest >= 0:
            weight = rows[closest, object_map.WEIGHT]
            normalizer = math.sqrt(rows[i, object_map.WEIGHT] * weight)
            features[n, 0] = 3 / max(best_cost, 1.0)
            features[n, 1] = math.log(weight / rows[i, object_map.WEIGHT]) / 2
            for k in range(object_map.CLASS, object_map.ROOM_TYPE):
                overlap = math.sqrt(rows[i, k] * rows[closest, k]) / normalizer
                features[n, 2 if k < object_map.COLOR else 3] += 2 * overlap
            features[n, 4] = rows[closest, object_map.LOG_SIZE] / weight
