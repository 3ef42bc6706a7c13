"""Recognising a moved object by its colour and size."""

import numpy as np
import pytest

from eqa_core.labels import CLASS_INDEX, COLOR_NAMES, OBJECTS
from eqa_perception.mapping import object_map
from eqa_perception.mapping.reidentification import reidentify_objects

BOOKSHELF, WARDROBE = OBJECTS.index("bookshelf"), OBJECTS.index("wardrobe cabinet")


def make_row(color, height):
    row = np.zeros((1, object_map.ROW_LENGTH), np.float32)
    row[0, object_map.LOG_SIZE : object_map.MOMENTS] = np.log([0.8, 0.3, height])
    row[0, [object_map.WEIGHT, object_map.CLASS + CLASS_INDEX["bookshelf"]]] = 1
    row[0, object_map.COLOR + COLOR_NAMES.index(color)] = 1
    return 100 * row


@pytest.mark.parametrize(
    ("color", "height", "is_remembered", "expected"),
    [
        ("red", 1.8, False, BOOKSHELF),
        ("blue", 1.8, False, WARDROBE),
        ("red", 0.6, False, WARDROBE),
        ("red", 1.8, True, WARDROBE),
    ],
)
def test_only_similar_new_object_gains_removed_class(color, height, is_remembered, expected):
    objects = object_map.ObjectMap()
    best_views = np.zeros((1, object_map.BEST_VIEW_COUNT, object_map.VIEW_LENGTH))
    objects.restore_tables(make_row(color, height), best_views, np.zeros((1, 4)))
    objects.history[0, object_map.IS_REMEMBERED] = is_remembered
    classes = np.zeros((1, len(OBJECTS)))
    classes[0, [BOOKSHELF, WARDROBE]] = 0.1, 0.7
    result = reidentify_objects(classes, objects, np.array([0]), make_row("red", 1.8))
    assert (result.argmax(), result.sum()) == (expected, pytest.approx(0.8))
