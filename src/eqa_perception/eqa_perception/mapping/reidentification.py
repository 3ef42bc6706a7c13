"""Recognises a moved object by its colour and size, which do not depend on its surroundings."""

import numpy as np

from eqa_perception.mapping.features import FIRST_OBJECT_CLASS, existence_probability
from eqa_perception.mapping.object_map import (
    COLOR,
    IS_REMEMBERED,
    LOG_SIZE,
    MOMENTS,
    ROOM_TYPE,
    WEIGHT,
    ObjectMap,
)

# Chosen on validation houses.
MAX_ODDS_FACTOR = 40.0  # of the removed object's class, for an object that looks the same
COLOR_EXPONENT = 4
LOG_SIZE_STD = 0.3


def reidentify_objects(
    classes: np.ndarray, objects: ObjectMap, indices: np.ndarray, removed_rows: np.ndarray
) -> np.ndarray:
    """Return the (len(indices), OBJECTS) `classes`, given that `removed_rows` may have moved.

    An object that has been seen during this question gains the class of a similar removed one.
    """
    new, old = (rows / rows[:, WEIGHT, None] for rows in (objects.rows[indices], removed_rows))
    colors = np.sqrt(new[:, COLOR:ROOM_TYPE]) @ np.sqrt(old[:, COLOR:ROOM_TYPE]).T
    size_errors = (new[:, None, LOG_SIZE:MOMENTS] - old[:, LOG_SIZE:MOMENTS]) / LOG_SIZE_STD
    similarities = colors**COLOR_EXPONENT * np.exp(-(size_errors**2).sum(axis=-1) / 2)
    similarities *= existence_probability(removed_rows)
    similarities[objects.history[indices, IS_REMEMBERED] > 0] = 0
    odds = classes * (1 + MAX_ODDS_FACTOR * similarities @ old[:, FIRST_OBJECT_CLASS:COLOR] ** 2)
    # The probability of "no object" stays as it is.
    return odds * (classes.sum(axis=1) / odds.sum(axis=1).clip(min=1e-12))[:, None]
