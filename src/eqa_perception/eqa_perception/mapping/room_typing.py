"""The type of an object's room, from the objects around it and from the room's appearance.

A neighbour counts if no wall lies between, and less with distance. One open-plan room can so be a
kitchen at one end and a living room at the other, and the room segmentation hardly matters.
"""

import numpy as np

from eqa_core.room_contents import PRESENCE_PROBABILITIES, ROOM_FREQUENCIES
from eqa_perception.mapping import features, object_map
from eqa_perception.mapping.semantic_map import SemanticMap

# All were chosen on validation houses.
# A neighbour's weight.
NEIGHBOURHOOD_STD_METRES = 2.8
HALF_WEIGHT_WALL_SQUARE_METRES = 0.1  # observed in one map cell between the two objects
WALL_FALLOFF_EXPONENT = 3
OTHER_ROOM_WEIGHT = 0.8  # the room map often splits a large room
VIEWPOINT_OFFSET_METRES = 0.5  # from an object towards where it was seen, off its wall
# A neighbour's evidence.
MISCLASSIFIED_FRACTION = 0.1
REPETITION_EXPONENT = 0.6  # n objects of one class count as n ** (1 - this)
PRESENCE_RATE = 1.5  # per expected object, in the probability that its class is present
# Weights of the log-linear model.
FREQUENCY_WEIGHT = 1.45
PRESENT_CLASS_WEIGHT = 0.55
ABSENT_CLASS_WEIGHT = 0.33
APPEARANCE_WEIGHT = 0.2
PREDICTION_WEIGHT = 0.6
SOLE_APPEARANCE_WEIGHT = 1.1  # replaces the last two where there is no prediction
MIN_PROBABILITY = 0.005  # bounds the evidence of an appearance or a prediction against a type
# Appearance counts not at all at the first agreement with the objects, and fully at the second.
AGREEMENT_RANGE = (0.38, 0.68)
PRIOR_AGREEMENT = 0.65
PRIOR_AGREEMENT_NATS = 2.0  # about one object that identifies its room

LIKELIHOOD_RATIOS = PRESENCE_PROBABILITIES / (PRESENCE_PROBABILITIES @ ROOM_FREQUENCIES)[:, None]
ROOMS_GIVEN_CLASS = LIKELIHOOD_RATIOS * ROOM_FREQUENCIES
CLASS_INFORMATION_NATS = (ROOMS_GIVEN_CLASS * np.log(LIKELIHOOD_RATIOS)).sum(axis=1)
ROOM_PLAUSIBILITIES = ROOMS_GIVEN_CLASS / ROOMS_GIVEN_CLASS.max(axis=1, keepdims=True)


def compute_room_logits(
    semantic_map: SemanticMap,
    indices: np.ndarray,
    rooms: np.ndarray,
    predictions: np.ndarray | None = None,
) -> np.ndarray:
    """Return the (len(indices), ROOMS) logits of the rooms of the objects at `indices`.

    `rooms` has every mapped object's room index. `predictions` are the object network's
    (len(indices), ROOMS) probabilities.
    """
    rows = semantic_map.objects.rows
    weights = _compute_neighbour_weights(semantic_map, indices, rooms)
    logits = FREQUENCY_WEIGHT * np.log(ROOM_FREQUENCIES)
    logits = logits + _score_contents(weights, features.compute_class_probabilities(rows))
    appearances = (
        rows[:, object_map.ROOM_TYPE : object_map.ROOM_VOTES] / rows[:, object_map.WEIGHT, None]
    )
    appearance = (weights * features.existence_probability(rows)) @ appearances
    log_appearance = np.log(appearance / appearance.sum(axis=1, keepdims=True) + MIN_PROBABILITY)
    reliability = _estimate_reliability(appearances, features.compute_class_presence(rows))
    if predictions is None:
        return logits + reliability * SOLE_APPEARANCE_WEIGHT * log_appearance
    log_predictions = np.log(predictions + MIN_PROBABILITY)
    learned = APPEARANCE_WEIGHT * log_appearance + PREDICTION_WEIGHT * log_predictions
    return logits + reliability * learned


def _estimate_reliability(appearances: np.ndarray, classes: np.ndarray) -> float:
    """Return how well (M, ROOMS) `appearances` suit (M, OBJECTS) `classes`, from 0 to 1.

    A back end that sees refrigerators in bedrooms is in a home unlike those that it was trained on.
    """
    weights = classes * CLASS_INFORMATION_NATS
    agreement = (weights * (appearances @ ROOM_PLAUSIBILITIES.T)).sum()
    agreement += PRIOR_AGREEMENT * PRIOR_AGREEMENT_NATS
    agreement /= weights.sum() + PRIOR_AGREEMENT_NATS
    return float(np.interp(agreement, AGREEMENT_RANGE, (0, 1)))


def _score_contents(weights: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return (N, ROOMS) logits, from (N, M) `weights` of neighbours with (M, OBJECTS) `classes`."""
    trusted = (1 - MISCLASSIFIED_FRACTION) * classes
    log_ratios = np.log(trusted @ LIKELIHOOD_RATIOS + 1 - trusted.sum(axis=1, keepdims=True))
    class_counts = weights @ classes
    repetitions = np.maximum(class_counts @ classes.T, 1)
    present = (weights / repetitions**REPETITION_EXPONENT) @ log_ratios
    absent = np.exp(-PRESENCE_RATE * class_counts) @ PRESENCE_PROBABILITIES
    return PRESENT_CLASS_WEIGHT * present - ABSENT_CLASS_WEIGHT * absent


def _compute_neighbour_weights(
    semantic_map: SemanticMap, indices: np.ndarray, rooms: np.ndarray
) -> np.ndarray:
    """Return the (len(indices), all objects) weights, from 0 to 1."""
    rows = semantic_map.objects.rows
    directions = rows[:, object_map.VIEW_DIRECTION : object_map.TRUNCATION]
    directions = directions / rows[:, object_map.WEIGHT, None]
    positions = semantic_map.objects.centres[:, :2] + VIEWPOINT_OFFSET_METRES * directions
    squared_distances = ((positions[indices, None] - positions) ** 2).sum(axis=-1)
    walls = semantic_map.rooms.measure_walls_between(positions[indices], positions)
    weights = np.exp(-squared_distances / (2 * NEIGHBOURHOOD_STD_METRES**2))
    weights /= 1 + (walls / HALF_WEIGHT_WALL_SQUARE_METRES) ** WALL_FALLOFF_EXPONENT
    return np.where(rooms[indices, None] == rooms, weights, OTHER_ROOM_WEIGHT * weights)
