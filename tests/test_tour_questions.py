"""VideoNavQA's questions: parsing, execution and sampling."""

import random
from collections import Counter

import pytest

from eqa_core.profile import Profile
from eqa_core.question import parse, parse_tour
from eqa_core.question.programs import ObjectNode, RoomNode, SymbolicScene, execute_program
from eqa_core.question.templates import BINARY_CATEGORIES, CATEGORIES, TEMPLATES
from eqa_lab.video.question_sampling import QuestionSampler
from eqa_sim_bridge.houses.sources import generate_house
from eqa_sim_bridge.question_generation import build_ground_truth_scene

KITCHEN, OFFICE = RoomNode(0, "kitchen", 12), RoomNode(1, "office", 20)
SCENE = SymbolicScene(
    [
        ObjectNode(0, "chair", "red", KITCHEN, 0.2),
        ObjectNode(1, "chair", "red", KITCHEN, 0.2),
        ObjectNode(2, "chair", "blue", OFFICE, 0.5),
        ObjectNode(3, "table", "white", KITCHEN, 1.0),
        ObjectNode(4, "cup", "green", KITCHEN, 0.01),
        ObjectNode(5, "desk", "white", OFFICE, 0.9),
        ObjectNode(6, "table", "black", OFFICE, 0.3),
    ],
    [KITCHEN, OFFICE],
    {(4, "on", 3), (2, "next to", 5), (5, "next to", 2)},
)
# One case per template, in order, then edge cases.
EXPECTED_ANSWERS = """
    are all chairs located in the kitchen red? yes
    are all red chairs in the office? no
    are all white things desks? no
    are both the desk and the table located in the kitchen white? yes
    are both the cup and the desk in the kitchen? no
    are the desk and the cup the same color? no
    are there fewer desks than red chairs? yes
    are there as many red chairs as there are tables? yes
    how many chairs are in the room containing the cup? 2
    how many chairs are in the office? 1
    how many chairs are red? 2
    how many rooms have chairs? 2
    is the black table smaller than the white one? yes
    is the green thing on the white table a cup? yes
    is the kitchen bigger than the office? no
    is there a blue chair located in the kitchen? no
    is there an office? yes
    is there a room that has a cup and a desk? no
    is there a cup and a red chair in the kitchen? yes
    is there a cup and a desk? yes
    is there a kitchen and a garage? no
    what color is the chair next to the desk? blue
    what color is the cup? green
    what is the thing on the white table? cup
    what is the black thing? table
    where are the desk and the blue chair? office
    where is the cup on the white table? kitchen
    where is the black table? office
    is there a cup and a desk in the kitchen? no
    is there a desk and a cup located in the kitchen? yes
    how many pianos? 0
    what color is the chair? None
    where are the desk and the cup? None
    is the desk bigger than the white table? no
"""


@pytest.mark.parametrize("line", EXPECTED_ANSWERS.strip().splitlines())
def test_programs_give_expected_answers(line):
    text, _, answer = line.strip().partition("? ")
    assert str(execute_program(parse_tour(text).program, SCENE)) == answer


@pytest.mark.parametrize(
    ("paraphrase", "canonical"),
    [
        ("\ufeffHOW MANY CHAIRS ARE THERE IN THE KITCHEN", "how many chairs are in the kitchen?"),
        ("please count the chiars in my kitchen", "how many chairs are in the kitchen?"),
        ("How many chairs does the kitchen have?", "how many chairs are in the kitchen?"),
        ("Do we have a gray couch?", "is there a grey sofa?"),
        ("are there any fridges in the house", "is there a refrigerator?"),
        ("is the lounge larger than the study", "is the living room bigger than the office?"),
    ],
)
def test_paraphrases_parse_like_canonical_questions(paraphrase, canonical):
    scene = SCENE._replace(rooms=[*SCENE.rooms, RoomNode(2, "living room", 30)])
    first, second = parse(paraphrase), parse(canonical)
    assert (first.kind, first.target, first.room) == (second.kind, second.target, second.room)
    assert execute_program(first.program, scene) == execute_program(second.program, scene)


def test_parser_extracts_kind_target_and_room():
    count, exist = parse("how many red chairs are in the kitchen"), parse("is there a garage")
    assert (count.kind, count.target, count.room) == ("count", "chair", "kitchen")
    assert (exist.kind, exist.target, exist.room) == ("exist", None, "garage")
    assert parse_tour("how many chairs are not in the kitchen") is None
    assert parse_tour("is there a <label:chair>") is None


def test_sampled_questions_are_balanced_cover_templates_and_round_trip():
    sampler, answer_counts = QuestionSampler(random.Random(0)), Counter()
    for seed in range(12):
        house = generate_house(seed)
        rooms = range(3)
        instance_indices = [
            n for n, instance in enumerate(house.instances) if instance.room in rooms
        ]
        scene = build_ground_truth_scene(house, instance_indices, rooms)
        for template, text, answer in sampler.sample_questions(scene):
            question = parse_tour(text)
            assert (question.text, execute_program(question.program, scene)) == (text, answer)
            answer_counts[template, answer] += 1
    assert {template for template, _ in answer_counts} == set(range(28))
    assert {template.category for template in TEMPLATES} == set(CATEGORIES)
    for index, template in enumerate(TEMPLATES):
        if template.category in BINARY_CATEGORIES:
            assert abs(answer_counts[index, "yes"] - answer_counts[index, "no"]) <= 1


def test_pretrained_profile_treats_single_object_questions_as_free_form():
    pytest.importorskip("transformers")
    texts = ["is the sofa red", "is there a piano", "count the beds", "is there a bed and a desk"]
    kinds = [Profile("pretrained").read(text).kind for text in texts]
    assert kinds == ["free", "free", "count", "exist"]
