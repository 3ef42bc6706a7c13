"""VideoNavQA: tours, data set formats and models."""

import gzip
import json
import shutil

import cv2
import numpy as np
import pytest
import torch

from eqa_core.camera import Camera
from eqa_core.motion import BODY_RADIUS_METRES
from eqa_core.weights import get_default_weights_directory
from eqa_lab.video.baselines.config import (
    BASELINE_MODELS,
    FEATURE_CHANNELS,
    FEATURE_GRID_SHAPE,
    PRESETS,
    VideoBatch,
    VideoConfig,
)
from eqa_lab.video.baselines.network import VideoNetwork
from eqa_lab.video.clips import DEFAULT_VOCABULARY
from eqa_lab.video.dataset_file import read_tours, write_tours
from eqa_lab.video.directory_format import (
    export_dataset_directory,
    read_dataset_directory,
    write_video,
)
from eqa_lab.video.generation import generate_tours
from eqa_sim_bridge.tours import PAN_MOVES, TourGenerator, compute_in_room_visibility
from eqa_sim_bridge.world import World
from rooms import build_two_room_house, make_placement


@pytest.fixture(scope="module")
def houses():
    return generate_tours([3, 2_000_000], 40, workers=1)


@pytest.fixture(scope="module")
def export_directory(houses, tmp_path_factory):
    export_dataset_directory(houses, directory := tmp_path_factory.mktemp("tours") / "out", 1)
    return directory


def test_tours_are_collision_free_and_pan_in_each_room(world):
    generator, rng = TourGenerator(world), np.random.default_rng(0)
    tours = list(filter(None, (generator.sample_tour(rng) for _ in range(20))))
    assert tours
    for tour in tours:
        poses = tour.compute_poses()
        rooms = world.get_room_indices(poses)
        assert len(poses) <= 140
        assert (
            world.floor_grid.clearance[world.floor_grid.to_cell_indices(poses)].min()
            >= BODY_RADIUS_METRES
        )
        assert rooms[0] != rooms[-1]
        assert tour.moves.count(PAN_MOVES) == len(set(rooms))


def test_object_is_visible_only_from_inside_its_room():
    world = World(build_two_room_house(make_placement("refrigerator", 7.4, 3, room=1)))
    fridge = [instance.label for instance in world.house.instances].index("refrigerator")
    for pose, expected in (((2, 3, 0), False), ((5, 3, 0), True), ((5, 3, 3), False)):
        poses = np.array([pose], float)
        frames = world.renderer.render(poses, Camera())
        assert compute_in_room_visibility(world, poses, frames)[fridge] == expected


def test_tour_dataset_round_trips_and_is_deterministic(houses, tmp_path):
    write_tours(path := tmp_path / "tours.json.gz", houses)
    assert read_tours(path) == houses == generate_tours([3, 2_000_000], 40, workers=1)
    assert sum(len(tour.examples) for house in houses for tour in house.tours) == 40


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version":1', '"version":2', "format 2"),
        ('"moves":"', '"moves":"x', "moves"),
        ('"yes"', '"maybe"', "maybe"),
        ("pemr_nav tours", "other", "eqa video dataset"),
    ],
)
def test_invalid_tour_dataset_is_rejected(eqa, houses, tmp_path, old, new, cause):
    write_tours(path := tmp_path / "tours.json", houses)
    path.write_text(path.read_text().replace(old, new, 1))
    code, _, errors = eqa("video", "eval", "--dataset", path)
    assert (code, cause in errors) == (2, True)


def test_format_1_tour_dataset_loads(tmp_path):
    path = get_default_weights_directory().parent / "tests/data/tours_1.json.gz"
    stored, (house,) = json.loads(gzip.decompress(path.read_bytes())), read_tours(path)
    assert house.tours[0].examples[0].question == stored["houses"][0]["tours"][0]["examples"][0][1]


def test_export_matches_the_original_directory_format(houses, export_directory):
    labels, split, words = (
        json.loads((export_directory / f"{name}.json").read_text())
        for name in ("labels", "split", "words")
    )
    assert {key: len(names) for key, names in split.items()} == {"train": 20, "val": 0, "test": 20}
    assert words["answers"] == sorted(words["answers"])
    assert words["answers"][:2] == ["1", "10"]
    tour = houses[0].tours[0]
    tokens = np.load(export_directory / "encoded_questions/3_0000.npy")
    decoded = "".join(words["words"][token - 1] for token in tokens)
    assert decoded == tour.examples[0].question.replace(" ", "")
    video = cv2.VideoCapture(str(export_directory / "videos/3_0000.mp4"))
    assert (video.get(cv2.CAP_PROP_FRAME_COUNT), video.read()[1].shape) == (
        len(tour.moves) + 1,
        (160, 208, 3),
    )
    (source,), _ = read_dataset_directory(export_directory, "train")
    answers = [question.answer for clip in source.iter_clips() for question in clip.questions]
    assert answers == [example.answer for tour in houses[0].tours for example in tour.examples]
    assert len(labels) == 40


def test_training_and_evaluation_accept_a_directory_without_vocabulary(
    eqa, export_directory, tmp_path
):
    shutil.copytree(
        export_directory,
        directory := tmp_path / "original",
        ignore=shutil.ignore_patterns("words*"),
    )
    labels = json.loads((directory / "labels.json").read_text())
    (directory / "labels.json").write_text(json.dumps({k: v % 70 for k, v in labels.items()}))
    for path in (directory / "encoded_questions").iterdir():
        np.save(path, np.load(path) % 134 + 1)
    split = json.loads((directory / "split.json").read_text())
    (directory / "split.json").write_text(json.dumps({k: v[:2] for k, v in split.items()}))
    shutil.copy(get_default_weights_directory() / "object_encoder.safetensors", tmp_path)
    assert (
        eqa("train", "video-mac", "--dataset", directory, "--out", tmp_path, "--steps", 30)[0] == 0
    )
    arguments = (
        "video",
        "eval",
        "--dataset",
        directory,
        "--split",
        "train",
        "--json",
        "--workers",
        1,
    )
    result = json.loads(eqa(*arguments, "--model", "MAC", "--weights", tmp_path)[1])
    assert (result["questions"], result["accuracy"]) == (2, 1)
    assert "words.json" in eqa(*arguments)[2]


@pytest.mark.parametrize("features", FEATURE_CHANNELS)
@pytest.mark.parametrize("model", BASELINE_MODELS)
def test_baselines_use_only_their_modalities_and_ignore_padding(model, features):
    torch.manual_seed(0)
    network = VideoNetwork(VideoConfig(model, *DEFAULT_VOCABULARY, features=features)).eval()
    short, long = (
        torch.randint(255, (n, FEATURE_CHANNELS[features], *FEATURE_GRID_SHAPE), dtype=torch.uint8)
        for n in (8, 16)
    )
    tokens = torch.tensor([[[4, 5, 0], [6, 7, 8]]] * 2)
    batched = network(tokens, VideoBatch.from_features([short, long], "cpu"))
    single = network(tokens[:1, :1, :2], VideoBatch.from_features([short], "cpu"))
    if "3d" not in model:  # temporal convolutions overlap the padding
        assert torch.allclose(batched[0, 0], single[0, 0], atol=1e-4)
    assert torch.allclose(batched[0], batched[1]) == (model in ("bow", "lstm"))
    assert torch.allclose(batched[0, 0], batched[0, 1]) == (model in ("cnn2d", "cnn3d"))
    with torch.device("meta"):
        assert VideoNetwork(VideoConfig(model, *DEFAULT_VOCABULARY, **PRESETS["paper"]))


def test_map_models_outperform_the_question_only_baseline(eqa, tmp_path):
    models = [word for name in ("tour", "tour-depth", "lstm") for word in ("--model", name)]
    arguments = "--houses", "1000000:1000008", "--questions", 112, "--workers", 1, "--out", tmp_path
    result = json.loads(eqa("video", "eval", *models, *arguments, "--json")[1])
    assert (result["questions"], len(result["by_category"])) == (112, 8)
    accuracy = {name: row["accuracy"] for name, row in result["models"].items()}
    assert min(accuracy["tour"], accuracy["tour-depth"]) > accuracy["lstm"] + 0.15
    assert "| tour-depth |" in (tmp_path / "tables.md").read_text()


def test_answer_command_counts_objects_in_a_video(eqa, tmp_path):
    size = 0.7, 0.75, 1.8
    world = World(
        build_two_room_house(
            *(
                make_placement("refrigerator", 3.5, y, size, c)
                for y, c in ((0.6, "red"), (1.8, "blue"))
            )
        )
    )
    poses = [(1, 1.5, yaw) for yaw in np.radians([*range(-60, 90, 15), *range(90, -60, -15)])]
    write_video(path := tmp_path / "tour.mp4", world.renderer.render(poses, Camera(208, 160)).rgb)
    report = tmp_path / "tour.html"
    out = eqa("answer", "how many fridges are there?", path, "--json", "--report", report)[1]
    assert json.loads(out)["answer"] == "2"
    assert "<figcaption>refrigerator</figcaption>" in report.read_text()
