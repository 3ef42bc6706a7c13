"""The fixed grammar: accepted paraphrases, and the error messages for rejected text."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eqa_core import EqaError
from eqa_core.labels import OBJECTS, ROOMS
from eqa_core.question import MAX_QUESTION_LENGTH, PREPOSITIONS, Question, parse_fixed
from eqa_core.question.synonyms import AMBIGUOUS_TERMS, OBJECT_SYNONYMS, ROOM_SYNONYMS

EQA_V1_DIRECTORY = Path(__file__).parents[2] / "shared" / "data" / "eqa_v1"

PARAPHRASES = {
    Question("color", "sofa"): [
        "What colour's the couch",
        "What colour\u2019s the settee?",
        "\ufeff  what   COLOR\tis the\u00a0sofa ?!\n",
        "can you tell me the color of the sofa please",
        "what's the sofa's colour",
        "whats the colour of my couch",
        "Hi, could you please tell me what colour the sofa is? Thanks!",
        "do you know what the color of the sofa is",
        "the sofa is what color?",
        "sofa color?",
        '"What color are the couches?"',
        "what color is the 'sofa'",
        "what_color_is_the_sofa",
        "waht colr is the sofaa",
    ],
    Question("location", "television"): [
        "WHICH ROOM IS THE TV IN",
        "where's the telly",
        "In which room is the T.V.?",
        "which room has the tv?",
        "where can I find my television",
        "do you know where the tv is",
        "tell me which room the tv is in",
        "the tv is in which room",
        "where in the house is the tv",
        "wher is the televison",
    ],
    Question("location", "refrigerator"): [
        "where is the fridge?",
        "where is the frigde",
        "where is the refridgerator",
    ],
    Question("color_room", "table", "kitchen"): [
        "in the kitchen, what color is the table?",
        "in the kitchen what color is the table",
        "what color is the kitchen table",
        "what's the kitchen table's colour",
        "what's the table's colour in the kitchen",
        "what color is the table that's in the kitchen",
        "what color is the tabel in the kitchn",
    ],
    Question("color_room", "rug", "living room"): [
        "what colour is the living-room carpet",
        "what colour is the lounge's rug",
        "what colour is the rug in the livingroom",
    ],
    Question("color", "kitchen cabinet"): ["what color are the kitchen cupboards"],
    Question("color", "bookshelf"): ["what color are the book-shelves"],
    Question("color", "air conditioner"): ["what color is the A/C", "color of a/c"],
    Question("preposition", "desk", None, "on"): ["what's on top of the desk"],
    Question("preposition", "desk", None, "next to"): ["what's beside the desk"],
    Question("preposition", "desk", None, "below"): ["what's under the desk"],
    Question("preposition", "desk", None, "above"): ["what is hanging over the desk"],
    Question("preposition", "desk", "office", "on"): ["in the study, what is on the desk?"],
}

REJECTED_QUESTIONS = [
    ("what color is the pillow on the sofa?", "Unknown object 'pillow'"),
    ("what color is the sofa cushion", "Unknown object 'sofa cushion'.*'sofa'"),
    ("what color is the sofa's leg", "sofa's leg"),
    ("what color is the desk top", "'computer' or 'desk'"),
    ("what color is the toilet seat", "Unknown object 'toilet seat'"),
    ("what color is the ceiling fan", "Unknown object 'ceiling fan'"),
    ("where is the red chair", "Omit 'red'"),
    ("what color is the vase on the table", "Omit 'on the table'"),
    ("what color is the plant in the vase", "Unknown room 'vase'"),
    ("what color is the sofa in the attic", "Unknown room 'attic'.*bedroom"),
    ("what color is the bedroom rug in the kitchen", "Name one room"),
    ("what color is the kitchen", "is a room"),
    ("what color is the wall", "'wall' is part of the building"),
    ("is the sofa red?", "For yes or no"),
    ("how many chairs", "To count"),
    ("what color is the sofa not", "Negations"),
    ("what isn't on the desk", "Negations"),
    ("where is the sofa and the tv", "one question"),
    ("where is the sofa? what color is it?", "one question"),
    ("where is the table, lamp", "table, lamp"),
    ("what is behind the sofa", "only relations"),
    ("where is the lamp", "'floor lamp', 'table lamp' or 'wall lamp'"),
    ("what color is the bedroom cabinet", "'kitchen cabinet', 'shoes cabinet' or 'wardrobe"),
    ("where is the rug in the bedroom", "names the bedroom"),
    ("where is the bedroom rug", "names the bedroom"),
    ("in the gym, where is the rug", "names the gym"),
    ("where is the sofe", "'sofe'.*'sofa'"),
    ("where is sofa 2", "'sofa 2'"),
    ("where is the sofa \U0001f408", "Unknown object"),
    ("", "empty"),
    (" ?! ", "empty"),
    ("where is the sofa" + " " * MAX_QUESTION_LENGTH, f"at most {MAX_QUESTION_LENGTH}"),
]


@pytest.mark.parametrize(
    ("text", "expected"),
    [(text, expected) for expected in PARAPHRASES for text in PARAPHRASES[expected]],
)
def test_parser_accepts_paraphrases(text, expected):
    assert parse_fixed(text) == expected


@pytest.mark.parametrize(("text", "reason"), REJECTED_QUESTIONS)
def test_parser_errors_state_reason(text, reason):
    with pytest.raises(EqaError, match=reason):
        parse_fixed(text)


@pytest.mark.parametrize(
    "word", ["cat", "cable", "plane", "tablet", "soda", "chain", "disk", "coach", "bridge", "boy"]
)
def test_spelling_correction_preserves_dictionary_words(word):
    with pytest.raises(EqaError, match=f"Unknown object '{word}'"):
        parse_fixed(f"where is the {word}")


def test_question_text_round_trips_through_parser():
    for target in OBJECTS:
        questions = [Question("location", target), Question("color", target)]
        questions += [Question("color_room", target, room) for room in ROOMS]
        questions += [
            Question("preposition", target, room, preposition)
            for room in (None, *ROOMS)
            for preposition in PREPOSITIONS
        ]
        assert [parse_fixed(question.text) for question in questions] == questions


def test_each_synonym_maps_to_one_label():
    for label, phrases in OBJECT_SYNONYMS.items():
        for phrase in phrases.split(", "):
            question = parse_fixed(f"what is on the {phrase}")
            assert (question.target, question.room, question.preposition) == (label, None, "on")
    for room, phrases in ROOM_SYNONYMS.items():
        for phrase in phrases.split(", "):
            assert parse_fixed(f"what color is the rug in the {phrase}").room == room
    for word, labels in AMBIGUOUS_TERMS.items():
        assert set(labels) <= set(OBJECTS)
        with pytest.raises(EqaError, match="could mean"):
            parse_fixed(f"where is the {word}")


@pytest.mark.parametrize("extra", ["not", "other", "pillow", "red", "7"])
def test_parser_rejects_any_inserted_word(extra):
    for texts in PARAPHRASES.values():
        for words in map(str.split, texts):
            for index in range(len(words) + 1):
                with pytest.raises(EqaError):
                    parse_fixed(" ".join([*words[:index], extra, *words[index:]]))


@pytest.mark.skipif(not EQA_V1_DIRECTORY.is_dir(), reason="EQA v1's questions are not installed")
def test_eqa_v1_questions_parse_or_report_unknown_object():
    lines = [
        line for path in EQA_V1_DIRECTORY.glob("*.jsonl") for line in path.read_text().splitlines()
    ]
    texts = {json.loads(line)["question"] for line in lines}
    parsed_count = 0
    for text in texts:
        name = text.split(" the ")[1].removesuffix("?").removesuffix(" in").removesuffix(" located")
        if name in OBJECTS:
            assert parse_fixed(text).target == name
            parsed_count += 1
        else:
            with pytest.raises(EqaError, match=f"Unknown object '{name}'"):
                parse_fixed(text)
    assert (parsed_count, len(texts)) == (150, 156)


PARAPHRASE_WORDS = sorted(
    {word for texts in PARAPHRASES.values() for text in texts for word in text.split()}
)
RANDOM_WORD_SEQUENCES = st.lists(
    st.sampled_from(PARAPHRASE_WORDS) | st.text(max_size=3), max_size=9
).map(" ".join)
ARBITRARY_TEXT = st.text(st.characters(exclude_categories=()))


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["", "where is the ", "what color is the rug in "]),
    RANDOM_WORD_SEQUENCES | ARBITRARY_TEXT,
)
def test_arbitrary_text_parses_or_raises_printable_error(prefix, text):
    try:
        question = parse_fixed(prefix + text)
    except EqaError as error:
        assert str(error).isprintable()
    else:
        assert parse_fixed(question.text) == question


def test_parser_imports_neither_numpy_nor_torch():
    code = "import sys, eqa_core.question; sys.exit(bool({'numpy', 'torch'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
