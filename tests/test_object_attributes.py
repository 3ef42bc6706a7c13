"""Objects' colours and room types, on synthetic views whose labels are known."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from eqa_core.color_naming import classify_colors
from eqa_core.labels import COLOR_NAMES, COLORS, OBJECTS, ROOMS
from eqa_core.motion import ORIGIN, Pose
from eqa_core.results import View
from eqa_lab.training.object_classifier import NO_ROOM_TYPE, swap_room_context
from eqa_perception.frame_prediction import FramePrediction
from eqa_perception.mapping.features import OBJECT_FEATURE_COUNT, ROOM_CONTEXT_FEATURES
from eqa_perception.mapping.measurement import measure_frame
from eqa_perception.mapping.object_classifier import ObjectClassifier
from eqa_perception.mapping.semantic_map import SemanticMap

OBJECT_PIXELS = np.s_[24:72, 48:80]
OBJECT_BOX = (48 / 128, 24 / 96, 80 / 128, 72 / 96)
LIGHT_GAINS = {"dim": (0.6, 0.6, 0.6), "warm": (0.85, 0.75, 0.64), "cool": (0.66, 0.74, 0.82)}


@pytest.fixture(scope="module")
def classifier():
    return ObjectClassifier(None, use_network=False)


def make_scene(color):
    """Return the reflectance and depth of an object 2 m away, before a white wall at 3 m."""
    reflectance, depth = np.full((96, 128, 3), COLORS["white"], float), np.full((96, 128), 3.0)
    reflectance[OBJECT_PIXELS], depth[OBJECT_PIXELS] = COLORS[color], 2.0
    return reflectance, depth


def add_object(semantic_map, label, pose=ORIGIN, scene=None, appearance=None, confidence=0.6):
    """Map three views of an object. `appearance` is the room type that the back end predicts."""
    rgb, depth = scene or make_scene("red")
    view = View(rgb.astype(np.uint8), pose, depth)
    prediction = FramePrediction.from_boxes(np.array([OBJECT_BOX]), [label])
    if appearance:
        rooms = np.where(np.array(ROOMS) == appearance, confidence, (1 - confidence) / 8)
        prediction = replace(prediction, rooms=np.tile(rooms, (96, 128, 1)))
    for _ in range(3):
        semantic_map.integrate_frame(pose, measure_frame(prediction, view))


def name_color(classifier, scene):
    semantic_map = SemanticMap(with_occupancy=False)
    add_object(semantic_map, "sofa", scene=scene)
    estimates = classifier.classify_objects(semantic_map)
    return COLOR_NAMES[estimates.colors[estimates.classes.sum(axis=1).argmax()].argmax()]


def list_room_types(classifier, semantic_map, label):
    """Return the room type of each object of the class `label`, in order of x."""
    estimates = classifier.classify_objects(semantic_map)
    indices = np.flatnonzero(estimates.classes[:, OBJECTS.index(label)] > 0.5)
    indices = indices[np.argsort(semantic_map.objects.centres[indices, 0])]
    return [ROOMS[index] for index in estimates.room_types[indices].argmax(axis=1)]


@pytest.mark.parametrize("light", LIGHT_GAINS)
def test_color_names_do_not_depend_on_the_light(classifier, light):
    lit = np.array(list(COLORS.values())) * LIGHT_GAINS[light]
    assert (classify_colors(lit) != np.arange(len(COLORS))).sum() >= 2  # without correction
    for color in COLOR_NAMES:
        reflectance, depth = make_scene(color)
        assert name_color(classifier, (reflectance * LIGHT_GAINS[light], depth)) == color


def test_highlight_and_second_tone_do_not_change_the_color_name(classifier):
    rgb, depth = make_scene("blue")
    rgb[24:72, 48:80:4], rgb[24:30, 48:80] = COLORS["yellow"], 255
    assert name_color(classifier, (rgb, depth)) == "blue"


def test_background_between_an_objects_slats_does_not_count(classifier):
    rgb, depth = make_scene("green")
    rgb[24:72:4], depth[24:72:4] = COLORS["white"], 3.0
    rgb[25:72:4, 48:80:2], depth[25:72:4, 48:80:2] = COLORS["white"], 3.0
    rgb[26:72:4, 48:80:2], depth[26:72:4, 48:80:2] = COLORS["white"], 3.0
    rgb[27:72:4, 48:80:4], depth[27:72:4, 48:80:4] = COLORS["white"], 3.0
    semantic_map = SemanticMap(with_occupancy=False)
    prediction = FramePrediction.from_boxes(np.array([OBJECT_BOX]), ["chair"])
    prediction = replace(prediction, log_depth=np.log(make_scene("green")[1]))
    view = View(rgb.astype(np.uint8), ORIGIN, depth)
    semantic_map.integrate_frame(ORIGIN, measure_frame(prediction, view))
    assert (depth[OBJECT_PIXELS] == 3).mean() > 0.5
    assert COLOR_NAMES[classifier.classify_objects(semantic_map).colors[0].argmax()] == "green"


def test_each_end_of_an_open_plan_room_has_its_own_type(classifier):
    semantic_map = SemanticMap(with_occupancy=False)
    labels = "refrigerator", "range oven", "chair", "", "", "", "chair", "sofa", "television"
    for x, label in enumerate(labels):
        add_object(semantic_map, label or "wall", Pose(float(x), 0.0, math.pi / 2))
    assert len(set(semantic_map.assign_object_rooms())) == 1
    assert list_room_types(classifier, semantic_map, "chair") == ["kitchen", "living room"]


@pytest.mark.parametrize("has_wall", [False, True])
def test_objects_behind_a_wall_do_not_type_a_room(classifier, has_wall):
    semantic_map = SemanticMap(with_occupancy=False)
    for x, label in ((0.0, "dresser"), (2.0, "toilet"), (3.0, "bathtub"), (4.0, "sink")):
        add_object(semantic_map, label, Pose(x, 0.0, math.pi / 2))
    if has_wall:  # the plane x = 1
        wall = FramePrediction(np.ones((1, 1, 1)), ("wall",))
        view = View(np.zeros((96, 128, 3), np.uint8), None, np.full((96, 128), 1.5))
        semantic_map.integrate_frame(Pose(-0.5, 1.5, 0.0), measure_frame(wall, view))
    (room_type,) = list_room_types(classifier, semantic_map, "dresser")
    assert (room_type == "bathroom") != has_wall


@pytest.mark.parametrize(
    ("neighbours", "expected"), [((), "office"), (("bed", "wardrobe cabinet"), "bedroom")]
)
def test_contents_outweigh_an_uncertain_appearance(classifier, neighbours, expected):
    semantic_map = SemanticMap(with_occupancy=False)
    for x, label in enumerate(("chair", *neighbours)):
        add_object(semantic_map, label, Pose(float(x), 0.0, math.pi / 2), appearance="office")
    assert list_room_types(classifier, semantic_map, "chair") == [expected]


@pytest.mark.parametrize(("appearance", "expected"), [("kitchen", "office"), ("garage", "hallway")])
def test_appearance_counts_only_if_it_suits_the_other_objects(classifier, appearance, expected):
    semantic_map = SemanticMap(with_occupancy=False)
    for x, label in enumerate(("refrigerator", "range oven", "dishwasher", "microwave")):
        add_object(semantic_map, label, Pose(x + 20.0, 0.0, math.pi / 2), appearance=appearance)
    add_object(semantic_map, "heater", appearance="office", confidence=0.96)
    assert list_room_types(classifier, semantic_map, "heater") == [expected]


def test_swapped_room_context_has_no_room_label():
    objects = torch.arange(10.0)[:, None].repeat(1, OBJECT_FEATURE_COUNT)
    swapped = swap_room_context({"objects": objects, "kinds": torch.zeros(10, dtype=torch.int64)})
    is_changed = swapped["objects"] != objects
    assert is_changed.any()
    assert is_changed.any(dim=1).tolist() == (swapped["kinds"] == NO_ROOM_TYPE).tolist()
    assert is_changed.sum() == is_changed[:, ROOM_CONTEXT_FEATURES].sum()
