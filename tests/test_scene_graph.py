"""The scene graph: what the navigator sends, what the answerer makes of it, and its file."""

from dataclasses import replace

import numpy as np
import pytest

from eqa_core import EqaError
from eqa_core.labels import ANSWERS, COLOR_NAMES, OBJECTS, ROOMS
from eqa_core.motion import Pose
from eqa_core.profile import Profile
from eqa_core.question import parse
from eqa_core.results import NOT_FOUND, Answer, Evidence, MapMarker, MapSnapshot, View
from eqa_core.scene_graph import SceneGraph, SceneObjects, SceneRelations, SceneRooms
from eqa_core.stored_map import StoredMap, read_map, write_map
from eqa_perception.backends import SceneEncoderModel
from eqa_qa_node.answerer import AnswererRouter, load_answerer
from eqa_qa_node.not_found import apply_not_found_policy
from pemr_nav.search.keyframes import select_evidence

# Label, colour, room index, x and keyframe of each object.
ROWS = [
    ("sofa", "red", 0, 0.0, 1),
    ("sofa", "blue", 1, 6.0, 3),
    ("table", "brown", 1, 8.0, 4),
    ("cup", "white", 1, 8.1, 4),
]
ROOM_TYPES = ["living room", "office"]


def encode_one_hot(names, vocabulary):
    return np.eye(len(vocabulary), dtype=np.float32)[[vocabulary.index(name) for name in names]]


@pytest.fixture(scope="module")
def graph():
    labels, colors, rooms, xs, keyframes = zip(*ROWS, strict=True)
    ones = np.ones(len(ROWS), np.float32)
    objects = SceneObjects(
        0.99 * encode_one_hot(labels, OBJECTS),
        encode_one_hot(colors, COLOR_NAMES),
        encode_one_hot([ROOM_TYPES[room] for room in rooms], ROOMS),
        ones,
        0 * ones,
        np.array([[x, 0, 0.5] for x in xs], np.float32),
        ones,
        np.array(rooms),
        np.array([[keyframe, -1, -1] for keyframe in keyframes]),
        np.outer(ones, [1, 0, 0]),
    )
    rooms = SceneRooms(encode_one_hot(ROOM_TYPES, ROOMS), np.array([20.0, 12.0]), np.zeros((2, 2)))
    return SceneGraph(objects, rooms, SceneRelations(np.array([[2, 3]]), np.eye(1, 4) * 0.99))


@pytest.fixture(scope="module")
def keyframes():
    return {
        index: View(np.full((96, 128, 3), 100 + index, np.uint8), Pose(float(index), 0.0, 0.0))
        for index in range(8)
    }


@pytest.fixture(scope="module")
def answerer():
    return load_answerer(None, "cpu")


def test_evidence_holds_the_targets_keyframes_and_the_latest(graph, keyframes):
    evidence = select_evidence(graph, keyframes, parse("what color is the sofa?"), target=1)
    assert [view.pose.x for view in evidence.views] == [3, 6, 7]
    assert evidence.scene_graph.objects.keyframe_indices[:, 0].tolist() == [-1, 0, -1, -1]


def test_evidence_omits_pruned_keyframes(graph, keyframes):
    evidence = select_evidence(graph, {7: keyframes[7]}, parse("what color is the sofa?"), 1)
    assert len(evidence.views) == 1
    assert not evidence.scene_graph.objects.keyframe_scores.any()


@pytest.mark.parametrize(
    ("text", "target", "expected", "other_answers"),
    [
        ("where is the sofa?", 0, "living room", ("office",)),
        ("where is the sofa?", 1, "office", ("living room",)),
        ("what color is the sofa in the office?", None, "blue", ()),
        ("what is on the table?", 2, "cup", ()),
        ("how many sofas are there?", None, "at least 2", ()),
    ],
)
def test_answerer_reads_the_chosen_target_without_mapping(
    graph, keyframes, answerer, monkeypatch, text, target, expected, other_answers
):
    monkeypatch.delattr(SceneEncoderModel, "predict_frame")
    uniform = np.full(len(ANSWERS), 1 / len(ANSWERS))  # the keyframes are blank
    monkeypatch.setattr(answerer.frame_answerer, "predict_probabilities", lambda *_: uniform)
    question = parse(text)
    answer = answerer.answer(question, select_evidence(graph, keyframes, question, target))
    assert (answer.text, answer.found, answer.other_answers) == (expected, True, other_answers)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("is there a cup?", "yes"),
        ("is there no cup?", "no"),
        ("is there a piano?", "no"),
        ("how many pianos are there?", "0"),
        ("how many sofas are in the office?", "1"),
        ("is there a cup on the table?", "yes"),
        ("is the piano red?", NOT_FOUND),
        ("what is on the sofa in the office?", NOT_FOUND),
        ("what is in the office?", "a sofa, a table and a cup"),
    ],
)
def test_answer_found_and_message_agree_after_a_complete_search(graph, keyframes, text, expected):
    question = parse(text)
    evidence = select_evidence(graph, keyframes, question.navigation_goal, None, 1.0)
    answer = AnswererRouter(None, "cpu", use_frame_expert=False).answer(question, evidence)
    assert (answer.text, answer.found) == (expected, expected != NOT_FOUND)
    assert bool(answer.message) != answer.found


def test_free_question_about_an_unmapped_object_loads_no_language_model(graph, keyframes):
    pytest.importorskip("transformers")
    profile = Profile("pretrained", language_model="/nonexistent")
    question = profile.read("did I leave the stove on?")
    evidence = select_evidence(graph, keyframes, question.navigation_goal, None, 0.4)
    answer = AnswererRouter(None, "cpu", profile).answer(question, evidence)
    assert (answer.text, answer.found, "40%" in answer.message) == (NOT_FOUND, False, True)


def test_absent_class_is_not_found_after_a_complete_search(graph, keyframes, answerer):
    question = parse("what color is the piano?")
    answer = answerer.answer(question, select_evidence(graph, keyframes, question, None, 1.0))
    assert (answer.text, answer.found, answer.search_complete) == (NOT_FOUND, False, True)


def test_guess_is_never_the_answer_and_absence_grows_with_the_search():
    early, late = (apply_not_found_policy(Answer("red", 0.3, False), part) for part in (0.3, 0.9))
    assert (early.text, early.guess, early.guess_confidence) == (NOT_FOUND, "red", 0.3)
    assert 0 < early.confidence < late.confidence
    assert "not complete" in late.message
    assert apply_not_found_policy(Answer("red", 0.9, True), 1).text == "red"


def test_answerer_maps_bare_frames_of_nothing(answerer):
    views = (View(np.zeros((96, 128, 3), np.uint8), Pose(0.0, 0.0, 0.0)),)
    assert not answerer.answer(parse("what is on the table?"), Evidence(views)).found


@pytest.mark.parametrize(
    ("key", "values", "message"),
    [
        ("objects.colors", [1.0], "objects.colors has 1 values"),
        ("objects.lengths", [1, 1, np.nan, 1], "NaN"),
        ("objects.room_indices", [0, 0, 0, 2], "room_indices must lie from -1 to 1"),
        ("relations.pairs", [0, 4], "pairs must lie from 0 to 3"),
        ("relations.probabilities", [0, 0, 2, 0], "outside 0 to 1"),
        ("rooms.types", [0] * 2 * len(ROOMS), "sum to 1"),
    ],
)
def test_invalid_graph_arrays_are_refused(graph, key, values, message):
    with pytest.raises(EqaError, match=message):
        SceneGraph.from_arrays(graph.to_arrays() | {key: np.array(values)}, 8)


def assert_graphs_equal(actual, expected):
    for table in ("objects", "rooms", "relations"):
        for column, expected_column in zip(
            *(getattr(g, table) for g in (actual, expected)), strict=True
        ):
            np.testing.assert_allclose(column, expected_column, rtol=1e-6)


def test_graph_and_target_survive_the_service_request(graph, keyframes):
    conversion = pytest.importorskip("eqa_core.ros.evidence")
    from rclpy.serialization import deserialize_message, serialize_message
    from std_msgs.msg import Header

    sent = select_evidence(graph, keyframes, parse("where is the sofa?"), 1, 0.5)
    request = conversion.to_evidence_request("where is the sofa?", sent, Header())
    request = deserialize_message(serialize_message(request), type(request))
    received = conversion.from_evidence_request(request)
    assert (received.target, received.searched_fraction) == (1, 0.5)
    assert_graphs_equal(received.scene_graph, sent.scene_graph)
    request.target = len(ROWS)
    with pytest.raises(EqaError, match="target is 4"):
        conversion.from_evidence_request(request)


@pytest.fixture
def stored_map(graph, keyframes):
    cells, marker = np.array([[-1, 0, 100]], np.int8), MapMarker("sofa", 0.1, 0.0, "red")
    snapshot = MapSnapshot(cells, 0.08, Pose(1.0, 2.0, 0.0), (marker,))
    route = tuple(view.pose for view in keyframes.values())
    return StoredMap(graph, tuple(keyframes.values()), snapshot, route, "sim")


def test_map_file_round_trip_is_lossless(stored_map, tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(96, 128, 3), dtype=np.uint8)
    stored_map = replace(stored_map, keyframes=(View(noise), *stored_map.keyframes))
    write_map(stored_map, tmp_path / "home.map")
    loaded = read_map(tmp_path / "home.map")
    assert_graphs_equal(loaded.scene_graph, stored_map.scene_graph)
    assert np.array_equal(loaded.keyframes[0].rgb, noise)
    assert loaded.snapshot.cells.tolist() == [[-1, 0, 100]]
    assert loaded.snapshot.markers == stored_map.snapshot.markers
    assert (loaded.route, loaded.profile) == (stored_map.route, "sim")


def test_damaged_map_files_are_read_or_refused_with_a_message(stored_map, tmp_path):
    write_map(stored_map, path := tmp_path / "home.map")
    content, rng, refusal_count = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(200):
        damaged = bytearray(content)
        damaged[rng.integers(len(content))] = rng.integers(256)
        path.write_bytes(damaged)
        try:
            list(read_map(path).keyframes)
        except EqaError as error:
            assert path.name in str(error)
            refusal_count += 1
    assert refusal_count > 50
