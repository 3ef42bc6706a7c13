"""Qualified targets, lists and descriptions over a hand-made scene graph and in true houses."""

import numpy as np
import pytest

from eqa_core.labels import COLOR_NAMES, OBJECTS, ROOMS
from eqa_core.motion import Pose
from eqa_core.question import PREPOSITIONS, parse, parse_target
from eqa_core.results import NOT_FOUND
from eqa_core.scene_graph import SceneGraph, SceneObjects, SceneRelations, SceneRooms
from eqa_lab.agents import Agent
from eqa_lab.rollout import run_episode
from eqa_perception.mapping.graph_matching import FOUND_PROBABILITY, score_target
from eqa_perception.mapping.scene_description import describe_scene, list_objects
from eqa_sim_bridge.exploration_episodes import ExplorationEpisode
from eqa_sim_bridge.question_generation import find_matching_instances
from eqa_sim_bridge.world import DEFAULT_WORLD_OPTIONS
from rooms import build_two_room_house, make_placement

ROOM_TYPES = ["dining room", "living room", "bedroom"]
# Label, colour, room index, centre, and length, width and height in metres.
ROWS = {
    "dining table": ("table", "yellow", 0, (0, 0, 0.4), (1.4, 0.9, 0.75)),
    "dining chair": ("chair", "red", 0, (0, 0.7, 0.45), (0.5, 0.5, 0.9)),
    "other dining chair": ("chair", "red", 0, (0, -0.7, 0.45), (0.5, 0.5, 0.9)),
    "red cup": ("cup", "red", 0, (0.3, 0, 0.8), (0.15, 0.15, 0.15)),
    "vase": ("vase", "blue", 0, (-0.3, 0, 0.9), (0.2, 0.2, 0.3)),
    "coffee table": ("table", "pink", 1, (5, 0, 0.22), (1.0, 0.6, 0.45)),
    "white cup": ("cup", "white", 1, (5, 0, 0.5), (0.15, 0.15, 0.15)),
    "armchair": ("chair", "green", 1, (5, 2, 0.42), (0.85, 0.8, 0.85)),
    "lamp behind the wall": ("floor lamp", "black", 1, (8.7, 0, 0.8), (0.4, 0.4, 1.6)),
    "bed": ("bed", "white", 2, (10, 0, 0.4), (2.0, 1.6, 0.8)),
    "side table": ("table", "brown", 2, (10, 1.2, 0.27), (0.5, 0.45, 0.55)),
    "bedside lamp": ("table lamp", "teal", 2, (10, 1.2, 0.8), (0.3, 0.3, 0.5)),
}
NAMES = list(ROWS)
SUPPORTS = {
    "red cup": "dining table",
    "vase": "dining table",
    "white cup": "coffee table",
    "bedside lamp": "side table",
}


def encode_one_hot(names, vocabulary):
    return np.eye(len(vocabulary))[[vocabulary.index(name) for name in names]]


@pytest.fixture(scope="module")
def graph():
    labels, colors, rooms, centres, sizes = zip(*ROWS.values(), strict=True)
    objects = SceneObjects(
        0.99 * encode_one_hot(labels, OBJECTS),
        encode_one_hot(colors, COLOR_NAMES),
        encode_one_hot([ROOM_TYPES[room] for room in rooms], ROOMS),
        np.ones(len(ROWS)),
        np.log(np.prod(sizes, axis=1)),
        np.array(centres, float),
        np.array(sizes)[:, 0],
        np.array(rooms),
        np.full((len(ROWS), 3), -1),
        np.zeros((len(ROWS), 3)),
    )
    pairs = np.array(
        [(NAMES.index(lower), NAMES.index(upper)) for upper, lower in SUPPORTS.items()]
    )
    relations = SceneRelations(pairs, encode_one_hot(["on"] * len(pairs), PREPOSITIONS))
    rooms = SceneRooms(encode_one_hot(ROOM_TYPES, ROOMS), np.ones(3), np.zeros((3, 2)))
    return SceneGraph(objects, rooms, relations)


def list_matches(graph, phrase, crops=None):
    probabilities = score_target(graph, parse_target(phrase), crops)
    return [NAMES[index] for index in np.flatnonzero(probabilities > FOUND_PROBABILITY)]


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [
        ("the dining table", ["dining table"]),
        ("the coffee table", ["coffee table"]),
        ("the nightstand", ["side table"]),
        ("the armchair", ["armchair"]),
        ("the dining chairs", ["dining chair", "other dining chair"]),
        ("the office chair", []),
        ("the red mug", ["red cup"]),
        ("the green mug", []),
        ("the cup that is not red", ["white cup"]),
        ("the cup on the coffee table", ["white cup"]),
        ("the cup on the bed", []),
        ("the table with the vase on it", ["dining table"]),
        ("the lamp", ["lamp behind the wall", "bedside lamp"]),
        ("the lamp beside the bed", ["bedside lamp"]),
        ("the lamp on the floor", ["lamp behind the wall"]),
        ("the iron table", []),
    ],
)
def test_target_matches_only_objects_with_its_qualifiers(graph, phrase, expected):
    assert list_matches(graph, phrase) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("what is on the dining table?", "a cup and a vase"),
        ("what is on the bed?", ""),
        ("what is on the piano?", ""),
        ("what is beside the bed?", "a table and a table lamp"),
        ("what is in the dining room?", "a table, 2 chairs, a cup and a vase"),
        ("which things are white?", "a cup and a bed"),
    ],
)
def test_list_names_every_matching_object(graph, text, expected):
    listing = list_objects(graph, parse(text))
    assert listing.text == expected
    assert bool(listing.object_indices) == bool(expected)


def test_description_names_the_largest_objects_first(graph):
    expected = "a white bed, a brown table and a teal table lamp"
    assert describe_scene(graph, "bedroom").text == expected
    assert describe_scene(graph, visible=[9, 10, 11]).text == f"a bedroom with {expected}"
    assert describe_scene(graph, "garage").text == describe_scene(graph, visible=[]).text == ""


def test_empty_graph_has_no_matches_or_listing(graph):
    empty = SceneGraph(*(type(table)(*(column[:0] for column in table)) for table in (
        graph.objects, graph.rooms, graph.relations
    )))  # fmt: skip
    assert list_matches(empty, "the big red armchair beside the lamp") == []
    assert describe_scene(empty).text == list_objects(empty, parse("what is in the gym")).text == ""


def test_ground_truth_honours_subtypes_colours_and_relations():
    house = build_two_room_house(
        make_placement("table", 1.0, 1.0, (0.9, 1.4, 0.75), "yellow"),
        make_placement("table", 3.0, 3.0, (0.6, 1.0, 0.45), "pink"),
        make_placement("chair", 1.9, 1.0, (0.5, 0.5, 0.9), "red"),
    )
    for phrase, expected in {
        "dining table": ["yellow"],
        "coffee table": ["pink"],
        "pink table": ["pink"],
        "table beside the chair": ["yellow"],
        "armchair": [],
    }.items():
        matches = find_matching_instances(house, parse(f"where is the {phrase}"))
        assert [house.instances[index].color for index in matches] == expected


def test_robot_answers_for_the_dining_table_and_never_for_the_coffee_table():
    world, agent = DEFAULT_WORLD_OPTIONS.load_world(2000032), Agent("pemr-map", None, "cpu", 0)
    question, answers = parse("what color is the dining table?"), set()
    for pose in world.sample_poses(np.random.default_rng(0), 2).tolist():
        episode = ExplorationEpisode(world, question, "yellow", Pose(*pose))
        answers.add(run_episode(episode, agent.navigator, agent.answerer, 200).answer.text)
    assert answers - {NOT_FOUND} == {"yellow"}
