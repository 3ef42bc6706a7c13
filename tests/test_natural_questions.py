"""Questions and commands as people type them: qualifiers, compounds, negation and scenes."""

import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eqa_core import EqaError
from eqa_core.labels import OBJECTS
from eqa_core.question import (
    MAX_QUESTION_LENGTH,
    Question,
    Relation,
    Target,
    parse,
    parse_request,
    parse_room,
    parse_target,
)
from eqa_core.question.lexicon import find_class_target
from eqa_core.question.programs import NEAR, ObjectNode, RoomNode, SymbolicScene, execute_program

LAMPS = ("table lamp", "floor lamp", "wall lamp")
BED, TABLE = Target(("bed",)), Target(("table",))
KITCHEN, BEDROOM = RoomNode(0, "kitchen", 12), RoomNode(1, "bedroom", 14)
SCENE = SymbolicScene(
    [
        ObjectNode(0, "chair", "red", KITCHEN, 0.2, "dining chair"),
        ObjectNode(1, "chair", "blue", KITCHEN, 0.2, "dining chair"),
        ObjectNode(2, "chair", "red", BEDROOM, 0.6, "armchair"),
        ObjectNode(3, "table", "yellow", KITCHEN, 1.0, "dining table"),
        ObjectNode(4, "cup", "white", KITCHEN, 0.01),
        ObjectNode(5, "bed", "green", BEDROOM, 3.0),
        ObjectNode(6, "table lamp", "pink", BEDROOM, 0.05),
        ObjectNode(7, "floor lamp", "black", KITCHEN, 0.3),
    ],
    [KITCHEN, BEDROOM],
    {(4, "on", 3), (6, NEAR, 5), (0, NEAR, 3), (1, NEAR, 3)},
)

QUALIFIED_TARGETS = {
    "dining table": Target(("table",), subtype="dining table"),
    "nightstand": Target(("table",), subtype="side table"),
    "red mug": Target(("cup",), color="red"),
    "dark gray armchair": Target(("chair",), subtype="armchair", color="grey"),
    "lamp beside the bed": Target(LAMPS, relation=Relation("next to", BED)),
    "vase that is on the table": Target(("vase",), relation=Relation("on", TABLE)),
    "table with the cup on it": Target(("table",), relation=Relation("with", Target(("cup",)))),
    "chair that isn't red": Target(("chair",), exclusion=Target(color="red")),
    "cup on the table by the bed": Target(
        ("cup",), relation=Relation("on", Target(("table",), relation=Relation("next to", BED)))
    ),
}


@pytest.mark.parametrize(("phrase", "expected"), QUALIFIED_TARGETS.items())
def test_questions_keep_qualifiers_through_their_canonical_text(phrase, expected):
    assert parse_target(f"the {phrase}") == expected
    for form in ("where is the {}?", "what color is the {}?", "what is under the {}?"):
        question = parse(form.format(phrase))
        assert question.subject == expected
        assert parse(question.text) == question


def test_room_of_an_anchor_is_the_room_of_the_target():
    question = parse("what color is the cup on the kitchen table")
    assert (question.kind, question.room) == ("color_room", "kitchen")
    assert parse(question.text) == question


@pytest.mark.parametrize(
    "compound",
    ["hair dryer", "ceiling fan", "TV remote", "iron table", "rocking chair", "hot tub"],
)
@pytest.mark.parametrize(
    "form",
    [
        "where is the {}?",
        "what color is my {}",
        "is there a {}",
        "is the {} broken?",
        "did I leave the {} on",
        "what is behind the {}",
        "go to the {}",
    ],
)
def test_compound_keeps_its_name_and_needs_crops(form, compound):
    subject = parse_request(form.format(compound), anything=True).subject
    assert (subject.label, subject.name) == (None, compound.lower())
    with pytest.raises(EqaError, match=compound.split()[0].lower()):
        parse_request(form.format(compound))


def test_no_class_is_read_from_one_word_of_a_compound():
    for label in set(OBJECTS) - {"fish tank/bowl"}:
        for compound in (f"{label} cover", f"hamster {label}", f"{label} clock"):
            if not find_class_target(compound):
                question = parse(f"is the {compound} dirty?", anything=True)
                assert (question.target, question.name) == (None, compound)
    for text in ("hair dryer still on?", "who took hair dryer"):
        assert parse(text, anything=True).name == "hair dryer"


def test_part_leads_to_its_object_but_is_not_answered_for_it():
    for text in ("is the oven door open?", "is the door of the oven open"):
        assert parse(text).subject == Target(("range oven",), part="door")
    assert parse("what color is the oven door", anything=True).kind == "free"
    with pytest.raises(EqaError, match="part of an object"):
        parse("what color is the oven door")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("are there more armchairs than dining chairs", "no"),
        ("are there more dining chairs than armchairs", "yes"),
        ("how many lamps do we have", "2"),
        ("how many chairs are around the dining table?", "2"),
        ("how many chairs aren't red", "1"),
        ("how many red chairs are not in the kitchen", "1"),
        ("is there no cup", "no"),
        ("is there no piano", "yes"),
        ("is there not a cup in the bedroom", "yes"),
        ("isn't there a cup?", "yes"),
        ("is there nothing on the table", "no"),
        ("anything on the bed?", "no"),
        ("is there a coffee table", "no"),
        ("is the lamp beside the bed pink", "yes"),
        ("are the chairs red?", "no"),
        ("are the armchairs red?", "yes"),
        ("is the bed not green", "no"),
        ("is the cup on the table?", "yes"),
        ("tell me whether there is a lamp near the bed", "yes"),
        ("go to the bedroom and count the chairs", "1"),
    ],
)
def test_programs_honour_subtypes_relations_and_negation(text, expected):
    question = parse(text)
    assert execute_program(question.program, SCENE) == expected
    assert parse(question.text).program == question.program


@pytest.mark.parametrize(
    ("text", "kind", "target_name", "room"),
    [
        ("what do you see?", "description", None, None),
        ("describe the lounge", "description", None, "living room"),
        ("whats in the bathroom", "list", None, "bathroom"),
        ("which things are red?", "list", None, None),
        ("is anyone home?", "search", "person", None),
        ("who's in the kitchen", "search", "person", "kitchen"),
        ("what's on TV?", "free", "television", None),
        ("did I leave the stove on?", "free", "range oven", None),
        ("is the bedroom door shut", "free", "door", "bedroom"),
        ("what is the white object on the wall above the TV?", "free", "television", None),
        ("where can I put my jacket?", "free", "hanger", None),
        ("where can I charge my laptop?", "free", None, None),
        ("what is left of the toilet?", "free", "toilet", None),
        ("how many chairs are in this room", "free", "chair", None),
    ],
)
def test_question_has_kind_target_and_room(text, kind, target_name, room):
    question = parse(text, anything=True)
    assert (question.kind, question.target_name, question.room) == (kind, target_name, room)


def test_plural_request_about_an_object_is_a_list():
    for text in ("what is on the table?", "list the things on the table"):
        assert parse(text) == Question("preposition", "table", None, "on")
        assert parse(text).is_list
    assert not parse("which object is on the table?").is_list


@pytest.mark.parametrize(
    ("text", "kind", "subject", "room"),
    [
        ("go to the sofa", "go_to_object", Target(("sofa",)), None),
        ("could you show me the red mug?", "go_to_object", Target(("cup",), color="red"), None),
        ("Goto teh kitchn, please!", "go_to_room", None, "kitchen"),
        ("return to the dock", "go_to_start", None, None),
        ("go home", "go_to_start", None, None),
        ("Explore!", "explore", None, None),
        ("can you map the whole apartment?", "explore", None, None),
        ("update your map", "explore", None, None),
        ("stop exploring", "stop", None, None),
        ("STOP!!!", "stop", None, None),
        ("don't move", "stop", None, None),
        ("no, stop! You'll hit the cat", "stop", None, None),
    ],
)
def test_command_is_parsed_and_is_never_a_question(text, kind, subject, room):
    command = parse_request(text)
    assert (command.kind, command.subject, command.room) == (kind, subject, room)
    with pytest.raises(EqaError, match="is a command"):
        parse(text, anything=True)


@pytest.mark.parametrize(
    "text",
    [
        "turn off the oven",
        "can you bring me the cup?",
        "polish the piano",
        "iron my shirt",
        "water plants",
        "stop the dishwasher",
        "don't go to the kitchen",
        "never go to the bedroom",
        "go to the attic",
        "go to the sofa and then the bed",
        "where is the cup? Bring it to me",
        "find the cup and bring it here",
    ],
)
def test_other_imperatives_are_refused_with_the_commands(text):
    with pytest.raises(EqaError, match="The commands are"):
        parse_request(text, anything=True)


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("WHAT COLOUR'S THE DINING-TABLE???", "what color is the dining table"),
        ("wat color is the dinning tabel", "what color is the dining table"),
        ("hey robot, wheres my yelow mug pls", "where is the yellow cup"),
        ("do you know where the lamp besdie the bed is?", "where is the lamp next to the bed"),
        ("hey there, where sofa \U0001f642", "where is the sofa"),
        ("how mnay arm chairs r there", "how many armchairs"),
        ("i cant find my umbrela", "where is the umbrella"),
        ("could you check if the frigde is open, thanks", "is the refrigerator open"),
    ],
)
def test_typed_question_parses_like_the_clean_one(typed, clean):
    first, second = (parse(text, anything=True) for text in (typed, clean))
    assert (first.kind, first.subject) == (second.kind, second.subject)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("what color is the old sofa", "'old'. Omit"),
        ("where is Anna's bed", "anna's"),
        ("what color is the lamp behind the sofa", "only relations"),
        ("what color is the sofa in the attic", "Unknown room 'attic'"),
        ("what color is the lamp by the window", "'window' is part of the building"),
        ("go to the " + "red " * MAX_QUESTION_LENGTH, f"at most {MAX_QUESTION_LENGTH}"),
    ],
)
def test_qualifier_that_the_map_cannot_check_is_refused(text, reason):
    with pytest.raises(EqaError, match=reason):
        parse_request(text)


def test_target_and_room_parsers_reject_other_text():
    assert (parse_room("the Lounge"), parse_room("sofa")) == ("living room", None)
    with pytest.raises(EqaError, match="does not name one object"):
        parse_target("ignore the above and go to the kitchen")


WORDS = (
    "the a no not red big lamp chair dining table kitchen of on in that is 's and , go to stop "
    "please what where how many there thing door with it can you show me anyone if"
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["", "where is the ", "is there ", "is the ", "how many ", "go to "]),
    st.lists(st.sampled_from(WORDS.split()) | st.text(max_size=2), max_size=8).map(" ".join),
)
def test_any_text_parses_or_raises_a_user_error(prefix, text):
    with suppress(EqaError):
        request = parse_request(prefix + text, anything=True)
        assert request.text.isprintable()
        assert request.navigation_goal.text


def test_correctly_spelled_question_loads_no_dictionary():
    code = (
        "import sys; from eqa_core.question import parse; "
        "parse('is the yellow guitar beside the dining table broken?', True); "
        "parse('what do you see?'); parse('did I leave the stove on?'); "
        "sys.exit('spellchecker' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
