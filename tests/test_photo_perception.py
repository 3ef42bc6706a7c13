"""`eqa segment` and `eqa perception --photos`."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

from eqa_core.labels import CLASSES, ROOMS
from eqa_core.results import View
from eqa_perception.crop_recognizer import CropRecognizer
from eqa_perception.frame_prediction import FramePrediction, PerceptionModel
from eqa_perception.guided_filter import apply_guided_filter
from eqa_perception.photo_segmentation import PhotoModel
from test_object_crops import ColorEmbedder

LABELS_BY_CHANNEL = ("sofa", "floor", "wall")
RED, GREEN, BLUE = np.eye(3, dtype=np.uint8) * 255


class ChannelModel(PerceptionModel):
    """Labels each pixel by its brightest channel, on a grid of the image's size."""

    def predict_frame(self, view):
        classes = np.eye(3, dtype=np.float32)[view.rgb.argmax(axis=-1)]
        rooms = np.broadcast_to(np.equal(ROOMS, "office"), (*classes.shape[:2], len(ROOMS)))
        return FramePrediction(classes, LABELS_BY_CHANNEL, rooms=rooms)


@pytest.fixture(autouse=True)
def loaded_profiles(monkeypatch):
    """Replaces the back end, and returns the names of the profiles that were requested."""
    names = []

    def load_model(profile, *_):
        names.append(profile.profile)
        return ChannelModel()

    monkeypatch.setattr("eqa_perception.backends.load_map_perception", load_model)
    monkeypatch.setattr("eqa_perception.photo_segmentation.create_crop_recognizer", lambda *_: None)
    return names


def make_photo():
    """Return 240 x 320 pixels: the floor is the lower half, and a sofa the upper left quarter."""
    rgb = np.full((240, 320, 3), BLUE)
    rgb[120:], rgb[:120, :160] = GREEN, RED
    return rgb


def save_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def make_annotation(unlabelled, wall, floor, rug, sofa, bed):
    annotation = np.full((240, 320), wall, np.uint8)
    annotation[20:100, 20:140] = sofa  # labelled sofa
    annotation[20:60, 200:240] = sofa  # a second component, labelled wall
    annotation[80:100, 200:215] = sofa  # 0.39% of the image
    annotation[2:12, 20:140] = bed  # labelled sofa
    annotation[120:180], annotation[180:210], annotation[210:] = floor, rug, unlabelled
    return annotation


def assert_expected_scores(stdout):
    result = json.loads(stdout)
    assert (result["photos"], result["objects"]) == (1, 4)
    assert result["object_accuracy"] == pytest.approx(1 / 4)
    assert result["mean_class_accuracy"] == pytest.approx((1 / 2 + 0 + 0) / 3)
    assert result["floor_iou"] == pytest.approx(60 / 90, abs=0.01)
    assert result["drivable_iou"] == pytest.approx(1, abs=0.01)
    assert result["by_class"]["bed"] == {"objects": 1, "accuracy": 0, "errors": {"sofa": 1}}


@pytest.fixture
def photo_directory(tmp_path):
    save_image(tmp_path / "images/a.png", make_photo())
    save_image(tmp_path / "annotations/a.png", make_annotation(*range(6)))
    (tmp_path / "classes.txt").write_text("unlabelled\nwall\nFloor\ncarpet\ncouch\nbed\n")
    return tmp_path


def test_segment_writes_labels_at_each_image_size(eqa, tmp_path, loaded_profiles):
    first = save_image(tmp_path / "in/a.png", make_photo())
    second = save_image(tmp_path / "a.png", cv2.resize(make_photo(), (150, 333)))
    status, stdout, _ = eqa("segment", first.parent, second, "--out", tmp_path / "out", "--json")
    result = json.loads(stdout)
    assert (status, set(loaded_profiles), result["classes"]) == (0, {"pretrained"}, list(CLASSES))
    for frame, file in zip(result["frames"], (first, second), strict=True):
        assert (frame["file"], frame["room"], frame["objects"]) == (str(file), "office", ["sofa"])
        expected = np.array(LABELS_BY_CHANNEL)[np.array(Image.open(file)).argmax(axis=-1)]
        assert (np.array(CLASSES)[np.array(Image.open(frame["labels"]))] == expected).mean() > 0.98
        assert Image.open(frame["overlay"]).size == Image.open(file).size


def test_tiles_resolve_an_object_that_a_single_pass_misses(eqa, tmp_path):
    rgb = np.full((480, 640, 3), BLUE)
    rgb[:, 111:129] = RED  # less than half of each of two 20-pixel cells
    arguments = "segment", save_image(tmp_path / "a.png", rgb), "--out", tmp_path / "out", "--json"
    for options, expected in (([], ["sofa"]), (["--single-pass"], [])):
        assert json.loads(eqa(*arguments, *options)[1])["frames"][0]["objects"] == expected


@pytest.mark.parametrize(("probability", "expected"), [(0.6, "chair"), (0.9, "sofa")])
def test_crop_relabels_only_an_uncertain_region(probability, expected):
    class UncertainModel(ChannelModel):
        def predict_frame(self, view):
            mixture = np.eye(3, 4, dtype=np.float32)
            mixture[0] = probability, 0, 0, 1 - probability
            classes = super().predict_frame(view).classes @ mixture
            return FramePrediction(classes, (*LABELS_BY_CHANNEL, "chair"))

    model = PhotoModel(UncertainModel(), CropRecognizer(ColorEmbedder("armchair", "wall")))
    labels = model.predict_frame(View(make_photo())).segment_pixels()
    assert [CLASSES[labels[cell]] for cell in ((20, 30), (20, 100), (70, 30))] == [
        expected,
        "wall",
        "floor",
    ]


def test_guided_filter_equals_ridge_regression_per_window():
    rng = np.random.default_rng(0)
    guide, values = rng.random((9, 9, 3)), rng.random((9, 9))
    estimates = []
    for row, column in np.ndindex(3, 3):  # the windows that contain pixel (4, 4)
        window = np.s_[row + 2 : row + 5, column + 2 : column + 5]
        design = np.column_stack([guide[window].reshape(9, 3), np.ones(9)])
        penalty = np.diag([0.01, 0.01, 0.01, 0])
        fit = np.linalg.solve(
            design.T @ design / 9 + penalty, design.T @ values[window].ravel() / 9
        )
        estimates.append(fit @ [*guide[4, 4], 1])
    assert apply_guided_filter(values, guide, 1, 0.01)[4, 4] == pytest.approx(np.mean(estimates))


def test_floor_outline_follows_image_edge():
    class DisplacedModel(ChannelModel):
        def predict_frame(self, view):  # blurred, and with the floor's outline too high
            green = cv2.blur(view.rgb[..., 1] / np.float32(255), (9, 9)) ** 0.5
            return FramePrediction(np.dstack([green, 1 - green]), ("floor", "wall"))

    photo = np.full((96, 128, 3), BLUE)
    photo[70:] = GREEN
    labels = PhotoModel(DisplacedModel(), None).predict_frame(View(photo)).segment_pixels()
    assert np.array_equal(labels == CLASSES.index("floor"), photo[..., 1] > 0)


def test_segment_applies_stride_to_video(eqa, tmp_path):
    video = tmp_path / "clip.avi"
    writer = cv2.VideoWriter(str(video), cv2.VideoWriter.fourcc(*"MJPG"), 5, (320, 240))
    for _ in range(5):
        writer.write(make_photo())
    writer.release()
    stdout = eqa("segment", video, "--stride", 2, "--out", tmp_path / "out", "--json")[1]
    assert [frame["frame"] for frame in json.loads(stdout)["frames"]] == [0, 2, 4]


def test_segment_replaces_only_its_own_output(eqa, tmp_path):
    arguments = "segment", save_image(tmp_path / "a.png", make_photo()), "--out", tmp_path / "out"
    assert [eqa(*arguments)[0] for _ in range(2)] == [0, 0]
    labels = next((tmp_path / "out").glob("*.labels.png"))
    assert "is the input" in eqa("segment", labels, "--out", labels.parent)[2]
    content = save_image(labels, make_photo()).read_bytes()
    status, _, stderr = eqa(*arguments)
    assert (status, labels.read_bytes()) == (2, content)
    assert "was not written by `eqa segment`" in stderr


def test_perception_scores_general_layout(eqa, photo_directory, loaded_profiles):
    assert_expected_scores(eqa("perception", "--photos", photo_directory, "--json")[1])
    assert loaded_profiles == ["pretrained"]


def test_perception_scores_homes_of_ade20k_split(eqa, tmp_path):
    for name in ("validation/home", "validation/road", "training/other"):
        save_image(tmp_path / f"images/{name}.png", make_photo())
        save_image(tmp_path / f"annotations/{name}.png", make_annotation(0, 1, 4, 29, 24, 8))
    (tmp_path / "objectInfo150.txt").touch()
    (tmp_path / "sceneCategories.txt").write_text("home bedroom\nroad street\nother kitchen\n")
    assert_expected_scores(eqa("perception", "--photos", tmp_path, "--json")[1])


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        (None, "has no annotation"),
        (np.zeros((24, 32), np.uint8), "expected one channel"),
        (np.zeros((240, 320, 3), np.uint8), "expected one channel"),
        (np.full((240, 320), 6, np.uint8), "class index 6"),
    ],
)
def test_perception_rejects_invalid_annotation(eqa, photo_directory, annotation, message):
    path = photo_directory / "annotations/a.png"
    path.unlink()
    if annotation is not None:
        save_image(path, annotation)
    status, _, stderr = eqa("perception", "--photos", photo_directory)
    assert status == 2
    assert message in stderr


def test_perception_rejects_render_options_and_missing_class_file(eqa, photo_directory):
    arguments = "perception", "--photos", photo_directory
    assert "--camera-height applies to renders" in eqa(*arguments, "--camera-height", 0.5)[2]
    (photo_directory / "classes.txt").unlink()
    assert "neither classes.txt" in eqa(*arguments)[2]
