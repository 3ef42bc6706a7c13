"""Answers from images rest on verified detections. The models here are stand-ins."""

from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from eqa_core import EqaError
from eqa_core.object_crop import ObjectCrop
from eqa_core.question import parse_target
from eqa_core.results import Answer, Evidence, View
from eqa_core.scene_graph import NO_INDEX
from eqa_lab.evaluation.image_questions import answer_questions, read_questions, summarize_answers
from eqa_qa_node.images.frames import FULL_BOX, Frame
from eqa_qa_node.images.grounding import Grounder
from eqa_qa_node.images.names import get_object_name
from eqa_qa_node.images.recognition import Instance
from image_models import (
    HEIGHT,
    PROFILE,
    WIDTH,
    ScriptedModel,
    answer_question,
    create_router,
    draw_scene,
)

CUP_BOX, DESK_BOX = (0.2, 0.4, 0.3, 0.55), (0.1, 0.5, 0.6, 0.9)
DESK_FRAME = draw_scene(
    ("desk", DESK_BOX),
    ("cup", CUP_BOX),
    ("laptop", (0.4, 0.35, 0.55, 0.55)),
    ("chair", (0.65, 0.5, 0.75, 0.9)),
    ("chair", (0.8, 0.3, 0.98, 0.9)),
    ("sink", (0.7, 0.05, 0.9, 0.2)),
    room="office",
)
NOISE = np.random.default_rng(0).integers(1, 12, (HEIGHT, WIDTH, 3), dtype=np.uint8)


def ask_model(text, frames=(DESK_FRAME,), reply="no", **options):
    return answer_question(text, frames, ScriptedModel(reply), **options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("is there a sink?", "yes"),
        ("is there a toilet?", "no"),
        ("is there no cup", "no"),
        ("is there no toilet", "yes"),
        ("how many cups", "1"),
        ("how many chairs are there?", "2"),
        ("how many beds", "0"),
        ("is there a cup on the desk?", "yes"),
        ("is there a sink on the desk?", "no"),
        ("is there a cup and a toilet?", "no"),
        ("are there more chairs than cups?", "yes"),
        ("are there fewer chairs than cups?", "no"),
        ("how many chairs are in the office?", "2"),
        ("how many chairs are in the kitchen?", "not found"),
        ("how many rooms are there?", "unknown"),
        ("which room is this?", "office"),
        ("is anyone home?", "no"),
        ("is the laptop open?", "no"),
        ("is the laptop not open?", "yes"),
    ],
)
def test_answer_follows_the_detections(text, expected):
    answer = ask_model(text)
    assert (answer.text, answer.found) == (expected, expected not in ("not found", "unknown"))
    assert ("was seen" in answer.message) <= (not answer.evidence)


@pytest.mark.parametrize(
    ("text", "reply"),
    [
        ("is the oven door open?", "no"),
        ("did I leave the stove on?", "no"),
        ("what color is the cat on the desk?", "brown"),
        ("what color is the sink on the desk?", "white"),
    ],
)
def test_reply_about_an_undetected_object_is_only_a_guess(text, reply):
    answer = ask_model(text, reply=reply)
    assert (answer.text, answer.found, answer.guess) == ("not found", False, reply)
    assert not answer.evidence
    assert answer.guess_confidence < 0.1 < 0.9 < answer.confidence
    assert "was seen" in answer.message


@pytest.mark.parametrize(
    "frame", [NOISE * 0, NOISE, NOISE * 0 + 255], ids=["black", "dark", "white"]
)
def test_blank_frames_support_no_answer(frame):
    assert ask_model("is the oven door open?", [frame], "yes").text == "not found"
    for text in ("is there a toilet?", "how many beds", "is there no cup", "what do you see?"):
        answer = ask_model(text, [frame] * 8)
        assert (answer.text, answer.found) == ("unknown", False)
        assert "blank or too dark" in answer.message


def test_detection_that_its_crop_contradicts_is_not_counted():
    corridor = [draw_scene(("door", (x, 0.2, x + 0.2, 0.9))) for x in (0.1, 0.4, 0.7)]
    for name in ("refrigerator", "wardrobe", "chair"):
        assert ask_model(f"how many {name}s", corridor, confusions={"door": name}).text == "0"


def test_answer_has_the_frame_and_box_and_the_model_sees_the_crop():
    letterboxed, model = np.pad(DESK_FRAME, ((0, HEIGHT), (0, 0), (0, 0))), ScriptedModel("white")
    answer = answer_question("what color is the cup?", [draw_scene(), letterboxed, NOISE], model)
    (detection,) = answer.evidence
    assert (answer.text, answer.attention, detection.frame) == ("white", (0, 1, 0), 1)
    assert detection.box == pytest.approx(np.multiply(CUP_BOX, (1, 0.5, 1, 0.5)))
    assert model.prompts[0].images[0].shape[:2] == pytest.approx((1.4 * 90, 1.4 * 80), abs=2)


@pytest.mark.parametrize(("box", "expected"), [(CUP_BOX, "yes"), (DESK_BOX, "not found")])
def test_map_target_is_verified_in_its_box_and_shown_as_its_stored_crop(box, expected):
    graph = SimpleNamespace(
        objects=SimpleNamespace(keyframe_indices=np.array([[0, NO_INDEX]])),
        detections=SimpleNamespace(boxes=np.array([[box, (0, 0, 0, 0)]])),
    )
    crop, model = ObjectCrop(NOISE[:224, :224], 0, box, 1.0), ScriptedModel("yes")
    evidence = Evidence((View(DESK_FRAME),), scene_graph=graph, target=0, crops={0: [crop]})
    answerer = create_router(model).language_answerer
    assert answerer.answer(PROFILE.read("is the cup empty?"), evidence).text == expected
    assert (model.prompts[0].images[0] is crop.rgb) == (expected == "yes")


def test_object_in_one_of_many_frames_is_found():
    frames = [draw_scene()] * 12
    frames[2] = draw_scene(("guitar", CUP_BOX))
    assert ask_model("is there a guitar?", frames).evidence[0].frame == 2


def test_object_is_counted_once_across_the_frames_of_a_scene():
    bedroom = [draw_scene(("bed", (x, 0.4, x + 0.4, 0.9))) for x in (0.1, 0.3, 0.5)]
    twin_room = draw_scene(("bed", (0, 0.4, 0.4, 0.9)), ("bed", (0.6, 0.4, 1, 0.9)), scene=1)
    assert ask_model("how many beds", bedroom).text == "1"
    answer = ask_model("how many beds", [*bedroom, twin_room])
    assert answer.text == "3"
    assert [detection.frame for detection in answer.evidence].count(3) == 2


def test_qualifiers_select_among_instances():
    def name_color(prompt):
        return "red" if prompt.images[0].shape[0] > 400 else "blue"  # the taller chair is red

    assert ask_model("how many red chairs are there?", reply=name_color).text == "1"
    assert ask_model("is there a green chair?", reply=name_color).text == "no"
    assert ask_model("what color is the left chair?", reply=name_color).text == "blue"
    assert ask_model("what color is the big chair?", reply=name_color).text == "red"


def test_lists_and_descriptions_name_each_verified_object_once():
    assert ask_model("what is on the desk?", reply="mug").text == "mug and laptop"
    names = ask_model("what do you see?").text.replace(" and ", ", ").split(", ")
    assert sorted(names) == ["chair", "cup", "desk", "laptop", "sink"]


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [
        ("the red mugs", "mug"),
        ("the oven door", "oven"),
        ("wine glasses", "wine glass"),
        ("the bookshelves", "bookshelf"),
        ("batteries", "battery"),
        ("the mattress", "mattress"),
    ],
)
def test_object_name_is_singular_and_unqualified(phrase, expected):
    assert get_object_name(parse_target(phrase)) == expected


def test_scoring_matches_a_calculation_by_hand(tmp_path):
    class FixedAnswerer:
        def answer(self, question, _):
            texts = {"color": "red", "count": "12", "preposition": "table lamp and cup"}
            return Answer(texts[question.kind], 0.75, True)

    Image.fromarray(DESK_FRAME).save(tmp_path / "a.png")
    (path := tmp_path / "questions.csv").write_text(
        "split,source,kind,question,accepted\n"
        "test,a.png,color,what color is the cup?,red|maroon\n"
        "test,a.png,color,what color is the bed?,not found\n"
        "test,a.png,count,how many cups,2\n"
        "test,a.png,other,what is on the desk?,lamp\n"
        "tune,missing.png,count,how many cups,1\n",
        encoding="utf-8-sig",
    )
    questions = read_questions(path, tmp_path, "test")
    summary = summarize_answers(answer_questions(questions, FixedAnswerer(), PROFILE))
    assert (summary["questions"], summary["accuracy"], summary["ece"]) == (4, 0.5, 0.25)
    assert (summary["absent_as_seen"], summary["nonzero_count_accuracy"]) == (1, 0)
    with pytest.raises(EqaError, match=r"Row 6 .* does not exist"):
        read_questions(path, tmp_path, None)


@pytest.mark.parametrize(
    ("logit", "reply", "is_detected"), [(2.0, "no", False), (2.0, "yes", True), (8.0, "no", True)]
)
def test_local_model_rejects_only_a_weak_detection(logit, reply, is_detected):
    frame, model = Frame.from_view(0, View(DESK_FRAME)), ScriptedModel(reply)
    instances = [Instance("oven", frame, FULL_BOX, logit)]
    recognizer = SimpleNamespace(find_instances=lambda *_, **__: instances)
    grounding = Grounder(recognizer, lambda: model).ground_target(parse_target("oven"), [frame])
    assert (grounding.logit > 0) == is_detected
    assert [prompt.text for prompt in model.prompts] == ["Is there an oven?"] * (logit < 8)
