"""A naive Bayes classifier of subtypes, from an object's size, room and neighbours."""

from typing import NamedTuple

import numpy as np

from eqa_core.labels import OBJECTS, ROOMS
from eqa_core.question.synonyms import SUBTYPES
from eqa_core.scene_graph import SceneObjects

# Of the log length, the height of the centre in metres, and the log volume. They are wider than
# in generated validation houses, to allow for other furniture.
FEATURE_SCALES = np.array([0.25, 0.06, 0.42])
DEGREES_OF_FREEDOM = 5  # of Student's t: a fragment of an object is an outlier
UNLISTED_ROOM_WEIGHT = 0.02
COMPANION_RANGE_METRES = 1.2  # between centres
COMPANION_LABELS = {"chair": "desk", "table": "chair"}


class SubtypeModel(NamedTuple):
    feature_means: tuple[float, float, float]  # of the map's estimates, in validation houses
    room_weights: dict[str, float]  # the expected number in a room of each type
    companion_probability: float  # that an object of the class in COMPANION_LABELS is in range


SUBTYPE_MODELS = {
    "armchair": SubtypeModel(
        (-0.08, 0.39, -0.75), {"living room": 0.8, "bedroom": 0.2, "office": 0.1}, 0.05
    ),
    "dining chair": SubtypeModel(
        (-0.35, 0.45, -1.4),
        {"dining room": 4, "kitchen": 1, "living room": 0.3, "bedroom": 0.05, "hallway": 0.1},
        0.02,
    ),
    "office chair": SubtypeModel(
        (-0.4, 0.48, -1.3), {"office": 1, "bedroom": 0.3, "living room": 0.1}, 0.85
    ),
    "coffee table": SubtypeModel((0.2, 0.23, -1.5), {"living room": 0.8}, 0.15),
    "dining table": SubtypeModel(
        (0.05, 0.45, -0.6), {"dining room": 1, "kitchen": 0.35, "living room": 0.1}, 0.85
    ),
    "side table": SubtypeModel(
        (-0.2, 0.37, -1.3),
        {"bedroom": 1, "living room": 0.6, "dining room": 0.08}
        | dict.fromkeys(("garage", "gym", "hallway", "office"), 0.4),
        0.1,
    ),
}


def compute_subtype_probabilities(objects: SceneObjects, label: str) -> np.ndarray:
    """Return (N, len(SUBTYPES[label])) probabilities, given that each object has class `label`."""
    positions = objects.positions
    features = np.column_stack(
        [np.log(objects.lengths.clip(min=1e-3)), positions[:, 2], objects.log_volumes]
    )
    in_range = np.linalg.norm(positions[:, None] - positions, axis=-1) < COMPANION_RANGE_METRES
    np.fill_diagonal(in_range, False)
    companions = objects.classes[:, OBJECTS.index(COMPANION_LABELS[label])]
    has_companion = (in_range * companions).max(axis=1, initial=0)
    columns = []
    for subtype in SUBTYPES[label]:
        means, room_weights, companion_probability = SUBTYPE_MODELS[subtype]
        squares = ((features - means) / FEATURE_SCALES) ** 2
        densities = (1 + squares / DEGREES_OF_FREEDOM) ** (-(DEGREES_OF_FREEDOM + 1) / 2)
        rooms = objects.room_types @ [
            room_weights.get(room, UNLISTED_ROOM_WEIGHT) for room in ROOMS
        ]
        context = np.interp(
            has_companion, (0, 1), (1 - companion_probability, companion_probability)
        )
        columns.append(densities.prod(axis=1) * rooms * context)
    weights = np.column_stack(columns)
    # The size of a fragment, or of an object glimpsed from another room, says little.
    reliability = np.sqrt(objects.distinct_probabilities)[:, None]
    fractions = weights / weights.sum(axis=1, keepdims=True)
    return reliability * fractions + (1 - reliability) / len(columns)
