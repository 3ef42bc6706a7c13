"""Crops and their embeddings, with true segmentation and an embedder that reads colours."""

import json
import threading
from dataclasses import replace

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.labels import CLASS_INDEX, CLASSES, ROOMS, UNKNOWN_OBJECT
from eqa_core.motion import Action, Pose
from eqa_core.object_crop import MAX_CROP_SIDE_PIXELS, MAX_CROPS_PER_OBJECT
from eqa_core.profile import Profile
from eqa_core.question import parse
from eqa_core.results import View
from eqa_core.stored_map import HEADER_KEY, read_map, write_map
from eqa_lab.evaluation.named_targets import (
    is_target_position,
    list_named_targets,
    sample_named_episodes,
)
from eqa_lab.rollout import run_episode
from eqa_lab.stored_map_answering import StoredMapAnswerer
from eqa_perception.crop_recognizer import CropRecognizer
from eqa_perception.frame_prediction import FramePrediction, PerceptionModel
from eqa_perception.mapping.graph_matching import find_graph_matches
from eqa_perception.mapping.map_builder import MapBuilder
from eqa_perception.object_vocabulary import VOCABULARY
from eqa_qa_node.answerer import load_answerer
from eqa_sim_bridge.world import World
from pemr_nav.search.navigator import MapNavigator
from rooms import build_two_room_house, make_placement

# Neither model can load, so a test fails if it needs one.
PROFILE = Profile("pretrained", backbone="/", language_model="/")
NAMES = (*VOCABULARY, "rucksack", "tuba")
CELL_CAMERA = Camera(32, 24)
MAX_ACTION_COUNT = 220  # includes the scan of a room that no object identifies
POSE = Pose(0.7, 2.0, 0.0)
LEFT_POSITION, RIGHT_POSITION = (2.8, 2.7), (2.8, 1.2)  # of the red object, and of the blue one


class ColorEmbedder:
    """A red crop shows the first of `names`, and a blue crop the second."""

    source = "colors"

    def __init__(self, *names):
        self.names, self.image_count, self.is_enabled = names, 0, threading.Event()
        self.is_enabled.set()

    def embed_names(self, names):
        names = ["backpack" if name == "rucksack" else name for name in names]
        return np.eye(len(NAMES) + 1, dtype=np.float32)[[NAMES.index(name) for name in names]]

    def embed_image(self, rgb):
        assert self.is_enabled.wait(30)
        self.image_count += 1
        red, green, blue = np.moveaxis(rgb.astype(int), -1, 0)
        counts = (red > 3 * green).sum(), (blue > 2 * green).sum()
        embedding = 0.1 * self.embed_names([self.names[np.argmax(counts)]])[0]
        embedding[-1] = np.sqrt(0.99)
        return embedding


class TrueSegmenter(PerceptionModel):
    detects_unknown_objects = True

    def __init__(self, world):
        self.world = world

    def predict_frame(self, view):
        frame = self.world.viewer.render([view.pose], CELL_CAMERA).get_frame(0)
        boxes = np.array([instance.box for instance in self.world.house.instances])[frame.instances]
        points = CELL_CAMERA.compute_rays() * frame.depth[..., None].clip(max=9) + [
            0,
            0,
            view.camera_height,
        ]
        centres = view.pose.inverse_transform_points(boxes.mean(axis=2).reshape(-1, 3))
        rooms = np.full((*frame.depth.shape, len(ROOMS)), 0.01, np.float32)
        rooms[..., ROOMS.index("kitchen")] = 0.92
        return FramePrediction(
            np.eye(len(CLASSES), dtype=np.float32)[frame.classes],
            rooms=rooms,
            offsets=centres.reshape(points.shape) - points,
            log_sizes=np.log(np.ptp(boxes, axis=2) + 0.01),
        )


def build_world(labels, names=("", "")):
    """Return a house with a red and a blue cabinet, which have `labels` and `names`."""
    house = build_two_room_house(
        make_placement("dresser", *LEFT_POSITION, (0.4, 0.5, 1.1), "red"),
        make_placement("dresser", *RIGHT_POSITION, (0.4, 0.5, 1.1), "blue"),
    )
    metadata = zip(labels, names, strict=True)
    instances = list(house.instances)
    for index in (index for index, item in enumerate(house.instances) if item.label == "dresser"):
        label, name = next(metadata)
        instances[index] = replace(instances[index], label=label, name=name)
    return World(replace(house, instances=tuple(instances)))


def render_view(world, pose=POSE, camera=Camera(640, 480)):  # noqa: B008
    rgb = world.viewer.render([pose], camera).rgb[0]
    return View(rgb, pose, world.viewer.render([pose], Camera()).depth[0])


def create_builder(world, embedder, use_thread=False):
    return MapBuilder(TrueSegmenter(world), recognizer=CropRecognizer(embedder, use_thread))


def run_search(navigator, world, text, pose=POSE):
    """Return the final pose, and the accepted object's (x, y) or None, within MAX_ACTION_COUNT."""
    navigator.follow_up(PROFILE.read(text).navigation_goal)
    for _ in range(MAX_ACTION_COUNT):
        action = navigator.decide(render_view(world, pose, Camera(256, 192)), False).action
        if action == Action.STOP:
            break
        pose = world.apply_action(pose, action)[0]
    evidence = navigator.get_evidence()
    if evidence.target is None:
        return pose, None
    return pose, evidence.scene_graph.objects.positions[evidence.target, :2]


@pytest.fixture(scope="module")
def unknown_world():
    return build_world([UNKNOWN_OBJECT] * 2, ["Backpack_3", "Guitar_1"])


@pytest.fixture
def stored_map(unknown_world):
    builder = create_builder(unknown_world, ColorEmbedder("backpack", "guitar"))
    builder.add_keyframes([render_view(unknown_world, Pose(x, 2.0, 0.0)) for x in (0.4, 0.7, 1.0)])
    return replace(builder.export_map(), profile="pretrained")


def test_crop_encloses_its_object_at_the_camera_resolution(unknown_world):
    builder = create_builder(unknown_world, embedder := ColorEmbedder("backpack", "guitar"))
    builder.add_keyframe(render_view(unknown_world, camera=Camera(256, 192)))
    instances = unknown_world.viewer.render([POSE], Camera(256, 192)).instances[0]
    crops = sorted(builder.semantic_map.crops.crops_by_object.values(), key=lambda c: c[0].box)
    targets = [index for index, _ in list_named_targets(unknown_world.house)]
    for (crop,), target in zip(crops, targets, strict=True):
        rows, columns = np.nonzero(instances == target)
        left, top, right, bottom = np.multiply(crop.box, (256, 192, 256, 192))
        assert left <= columns.min() < columns.max() <= right < left + 2.2 * np.ptp(columns)
        assert top <= rows.min() < rows.max() <= bottom < top + 1.5 * np.ptp(rows)
        assert crop.rgb.shape[:2] == pytest.approx((bottom - top, right - left), abs=2)
    assert embedder.image_count == 0


def test_crops_are_bounded_in_number_and_size(unknown_world, monkeypatch):
    builder = create_builder(unknown_world, ColorEmbedder("backpack", "guitar"))
    store = builder.semantic_map.crops
    for x in np.linspace(0.3, 1.0, 6):
        builder.add_keyframe(render_view(unknown_world, Pose(x, 2.0, 0.0)))
        for crops in store.crops_by_object.values():
            builder.recognizer.request_embedding(crops[0])
    assert max(map(len, store.crops_by_object.values())) == MAX_CROPS_PER_OBJECT
    assert max(store.get_crops(0)[0].rgb.shape) == MAX_CROP_SIDE_PIXELS
    monkeypatch.setattr("eqa_perception.mapping.crop_store.MAX_CROP_COUNT", MAX_CROPS_PER_OBJECT)
    builder.add_keyframe(render_view(unknown_world))
    assert len(store.crops_by_object) == 1


def test_named_objects_are_found_on_one_map(unknown_world):
    navigator = MapNavigator(create_builder(unknown_world, ColorEmbedder("backpack", "guitar")))
    pose, position = run_search(navigator, unknown_world, "where is my rucksack?")
    assert position == pytest.approx(LEFT_POSITION, abs=0.3)
    question, answerer = PROFILE.read("where is my rucksack?"), load_answerer(None, "cpu", PROFILE)
    answer = answerer.answer(question, navigator.get_evidence())
    assert (answer.text, answer.found) == ("kitchen", True)
    semantic_map = navigator.map_builder.semantic_map
    pose, position = run_search(navigator, unknown_world, "where is the guitar?", pose)
    assert position == pytest.approx(RIGHT_POSITION, abs=0.3)
    assert navigator.map_builder.semantic_map is semantic_map
    assert run_search(navigator, unknown_world, "where is the tuba?", pose)[1] is None
    assert not answerer.answer(PROFILE.read("where is the tuba?"), navigator.get_evidence()).found


@pytest.mark.parametrize(
    ("text", "position"),
    [("where is the coffee table", LEFT_POSITION), ("where is the dinner table", RIGHT_POSITION)],
)
def test_subtype_selects_among_objects_of_one_class(text, position):
    world = build_world(["table", "table"])
    navigator = MapNavigator(create_builder(world, ColorEmbedder("coffee table", "dining table")))
    assert run_search(navigator, world, text)[1] == pytest.approx(position, abs=0.3)
    assert (navigator.get_evidence().match_probabilities > 0.5).sum() == 1


def test_robot_turns_fully_before_it_names_an_uncertain_room(unknown_world):
    navigator = MapNavigator(create_builder(unknown_world, ColorEmbedder("backpack", "guitar")))
    run_search(navigator, unknown_world, "where is my rucksack?")
    yaws = [pose.yaw for pose in navigator.map_builder.semantic_map.poses]
    assert min(np.cos(yaws)) < -0.8  # it starts at yaw 0, with the target in view


def test_crop_decides_between_classes_that_the_segmenter_confuses():
    class ConfusedSegmenter(TrueSegmenter):
        def predict_frame(self, view):
            prediction, columns = (
                super().predict_frame(view),
                [CLASS_INDEX["washer"], CLASS_INDEX["dryer"]],
            )
            prediction.classes[..., columns] = prediction.classes[..., columns] @ [
                [0.8, 0.2],
                [0.2, 0.8],
            ]
            return prediction

    world, embedder = build_world(["washer", "dryer"]), ColorEmbedder("dryer", "washing machine")
    navigator = MapNavigator(
        MapBuilder(ConfusedSegmenter(world), recognizer=CropRecognizer(embedder))
    )
    run_search(navigator, world, "where is the washer")
    graph = navigator.get_evidence().scene_graph
    matches, probabilities = find_graph_matches(graph, parse("where is the washer"))
    assert graph.objects.positions[matches[0], :2] == pytest.approx(RIGHT_POSITION, abs=0.3)
    assert probabilities[0] > 0.5 > probabilities[1]  # the segmenter alone gives 0.2 and 0.8
    assert embedder.image_count <= 4


def test_robot_does_not_stop_until_the_worker_thread_has_verified_its_target():
    world, embedder = build_world(["washer", "piano"]), ColorEmbedder("washing machine", "piano")
    navigator = MapNavigator(create_builder(world, embedder, use_thread=True))
    embedder.is_enabled.clear()
    pose, _ = run_search(navigator, world, "where is the washer")
    assert navigator.decide(render_view(world, pose), False).action != Action.STOP
    assert embedder.image_count == 1  # the call at construction
    embedder.is_enabled.set()
    assert run_search(navigator, world, "where is the washer", pose)[1] == pytest.approx(
        LEFT_POSITION, abs=0.3
    )
    assert not navigator.map_builder.recognizer.is_pending


def test_search_by_name_without_a_recognizer_is_refused(unknown_world):
    with pytest.raises(EqaError, match="'guitar' is not a known class"):
        run_search(
            MapNavigator(MapBuilder(TrueSegmenter(unknown_world))), unknown_world, "find my guitar"
        )


@pytest.mark.parametrize(("source", "image_count"), [("colors", 0), ("another model", 2)])
def test_stored_map_finds_a_name_from_its_crops(
    stored_map, tmp_path, monkeypatch, source, image_count
):
    write_map(stored_map, tmp_path / "home.map")
    loaded, embedder = read_map(tmp_path / "home.map"), ColorEmbedder("backpack", "guitar")
    for index, (crop,) in stored_map.crops.items():
        (loaded_crop,) = loaded.crops[index]
        assert np.array_equal(loaded_crop.rgb, crop.rgb)
        assert (loaded_crop.keyframe, loaded_crop.box) == (crop.keyframe, crop.box)
    embedder.source = source
    monkeypatch.setattr("eqa_perception.open_vocabulary.get_embedder", lambda *_: embedder)
    answer = StoredMapAnswerer(loaded, replace(PROFILE, finder=source), device="cpu").answer(
        "where is my guitar"
    )
    assert (answer.text, answer.found, embedder.image_count) == ("kitchen", True, image_count)


def test_stored_name_embeddings_replace_the_finder(stored_map, tmp_path, monkeypatch):
    embeddings = ColorEmbedder("backpack", "guitar").embed_names(VOCABULARY)
    names = dict(zip(VOCABULARY, embeddings, strict=True))
    write_map(replace(stored_map, name_embeddings=names), path := tmp_path / "home.map")
    monkeypatch.delattr("eqa_perception.open_vocabulary.get_embedder")
    profile = replace(PROFILE, finder="colors")
    answerer = StoredMapAnswerer(read_map(path), profile, search_keyframes=False)
    assert answerer.answer("where is my guitar").text == "kitchen"
    assert answerer.answer("how many guitars are there?").text.endswith("1")
    assert answerer.answer("where is the umbrella").text == "not found"


def test_version_1_map_opens_without_crops_and_invalid_crops_are_refused(stored_map, tmp_path):
    write_map(stored_map, path := tmp_path / "home.map")
    with safe_open(path, "np") as file:
        header = json.loads(file.metadata()[HEADER_KEY])
        arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    save_file(
        arrays | {"embeddings.0": np.ones(3, np.float32)}, path, {HEADER_KEY: json.dumps(header)}
    )
    with pytest.raises(EqaError, match="unit length"):
        read_map(path)
    header["crops"][0]["object_index"] = 99
    save_file(arrays, path, {HEADER_KEY: json.dumps(header)})
    with pytest.raises(EqaError, match="object 99"):
        read_map(path)
    del header["crops"], header["finder"]
    arrays = {
        key: values for key, values in arrays.items() if not key.startswith(("crops", "embed"))
    }
    save_file(arrays, path, {HEADER_KEY: json.dumps(header | {"version": 1})})
    assert (read_map(path).crops, len(read_map(path).keyframes)) == ({}, 3)


@pytest.mark.parametrize(
    ("text", "target", "name", "subtype"),
    [
        ("where is the dog bed?", None, "dog bed", None),
        ("where is the toilet paper?", None, "toilet paper", None),
        ("where is the old bed?", "bed", None, None),
        ("what is on the dining table in the kitchen?", "table", None, "dining table"),
        ("is the desk chair broken?", "chair", None, "office chair"),
    ],
)
def test_question_keeps_its_name_or_subtype(text, target, name, subtype):
    question = parse(text, anything=True)
    assert (question.target, question.name, question.subtype) == (target, name, subtype)


@pytest.mark.parametrize(
    ("identifiers", "expected"),
    [
        (["BaseballBat_2", "Laundry_Hamper_1_3"], ["baseball bat", "laundry hamper"]),
        (["Book_1", "Vendor_book_blue_large_v"], []),
        (["Couch_1", ""], []),
    ],
)
def test_named_targets_have_unique_names_outside_the_known_classes(identifiers, expected):
    house = build_world([UNKNOWN_OBJECT] * 2, identifiers).house
    assert [question.name for _, question in list_named_targets(house)] == expected


def test_named_episode_counts_only_its_own_object_as_found(unknown_world):
    first, second = sample_named_episodes(unknown_world, np.random.default_rng(0))
    navigator = MapNavigator(create_builder(unknown_world, ColorEmbedder("backpack", "guitar")))
    rollout = run_episode(first, navigator, load_answerer(None, "cpu", PROFILE), 300)
    evidence = navigator.get_evidence()
    position = evidence.scene_graph.objects.positions[evidence.target]
    poses = navigator.map_builder.pose, rollout.poses[-1]
    assert rollout.answer.text == first.truth
    assert [is_target_position(episode, position, *poses) for episode in (first, second)] == [
        True,
        False,
    ]
