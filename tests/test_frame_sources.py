"""Reading images, videos and bags; `eqa answer`; and the bags that `eqa ask --record` writes."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image
from rosbags.rosbag2 import Reader, StoragePlugin, Writer

from eqa_core import EqaError
from eqa_core.question import FreeQuestion, parse
from eqa_lab.frame_sources import read_frames
from eqa_lab.report import bag


def get_red_levels(frames):
    """Read the centre pixel: the border is black where the camera recorded nothing."""
    return [int(frame[len(frame) // 2, frame.shape[1] // 2, 0]) for frame in frames]


def make_image(red):
    return np.full((16, 32, 3), (red, 0, 0), np.uint8)


def write_bag(path, storage, topics):
    with Writer(path, version=8, storage_plugin=storage) as writer:
        for index, topic in enumerate(topics):
            message = bag._make_image(bag._make_header(0, "camera"), make_image(index))
            connection = writer.add_connection(topic, message.__msgtype__, typestore=bag.TYPESTORE)
            writer.write(
                connection, index, bag.TYPESTORE.serialize_cdr(message, message.__msgtype__)
            )
    return path


def test_directory_is_read_in_numeric_order(tmp_path, capsys):
    for index in (10, 9, 100):
        Image.fromarray(make_image(index)).save(tmp_path / f"Café {index}.PNG")
    (tmp_path / "notes.txt").touch()
    assert get_red_levels(read_frames([tmp_path])) == [9, 10, 100]
    assert "notes.txt" in capsys.readouterr().err


def test_exif_orientation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(make_image(0)).save(tmp_path / "phone.jpg", exif=exif)
    assert read_frames([tmp_path / "phone.jpg"])[0].shape == (32, 16, 3)


def test_long_tour_is_sampled_evenly(tmp_path):
    video = cv2.VideoWriter(
        str(tmp_path / "tour.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 30, (32, 16)
    )
    for index in range(1000):
        video.write(make_image(index // 4)[..., ::-1].copy())
    video.release()
    red_levels = get_red_levels(read_frames([tmp_path / "tour.avi"], max_frame_count=64))
    assert 32 <= len(red_levels) <= 64
    assert red_levels == pytest.approx(np.linspace(0, 248, len(red_levels)), abs=5)


@pytest.mark.parametrize("storage", [StoragePlugin.MCAP, StoragePlugin.SQLITE3])
def test_bag_color_topic_is_selected_or_requested(tmp_path, storage):
    one_camera = write_bag(
        tmp_path / "one_camera", storage, ["/camera/depth/image_raw", "/camera/image_raw"]
    )
    (file,) = (path for path in one_camera.iterdir() if path.suffix != ".yaml")
    assert get_red_levels(read_frames([one_camera]) + read_frames([file])) == [1, 1]
    (one_camera / "metadata.yaml").unlink()
    assert get_red_levels(read_frames([one_camera])) == [1]
    two_cameras = write_bag(tmp_path / "two_cameras", storage, ["/left/image", "/right/image"])
    with pytest.raises(EqaError, match="--topic from: /left/image, /right/image"):
        read_frames([two_cameras])
    assert get_red_levels(read_frames([two_cameras], "right/image")) == [1]
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(EqaError, match="truncated"):
        read_frames([file])


@pytest.mark.parametrize("name", ["a.jpg", "a.mp4", "a.mcap", "a.db3", "a.txt"])
@pytest.mark.parametrize("content", [b"", b"something else"])
def test_invalid_content_is_rejected(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(EqaError, match="truncated, or is not"):
        read_frames([tmp_path / name])


def test_answer_command_reads_recorded_episode(eqa, tmp_path):
    question, path = "what color is the fridge", tmp_path / "episode"
    arguments = ["--house", 1_000_000, "--navigator", "expert", "--record", path, "--json"]
    result = json.loads(eqa("ask", question, *arguments)[1])
    with Reader(path) as reader:
        counts = {topic: info.msgcount for topic, info in reader.topics.items()}
        latched = {
            connection.topic
            for connection in reader.connections
            if connection.ext.offered_qos_profiles == [bag.LATCHED_QOS]
        }
    assert latched == {topic for topic in counts if topic.startswith(("/eqa/", "/tf_static"))}
    assert counts["/camera/image_raw"] == counts["/odom"] == len(result["actions"])
    assert not {"/eqa/question", "/eqa/command", "/cmd_vel"} & counts.keys()
    assert "exists already" in eqa("ask", question, *arguments)[2]

    report = tmp_path / "report.html"
    stdout = eqa("answer", question, path, "--profile", "sim", "--report", report, "--json")[1]
    assert json.loads(stdout)["answer"] == result["truth"]
    assert 'id="slider"' in report.read_text()


def test_answer_command_runs_without_simulator(tmp_path):
    Image.fromarray(make_image(200)).save(tmp_path / "a.png")
    code = "import sys; sys.modules['eqa_sim_bridge'] = None; from eqa_lab.cli import main; main()"
    arguments = ["answer", "where is the tv", "a.png", "--profile", "sim", "--report", "a.html"]
    stdout = subprocess.check_output(
        [sys.executable, "-c", code, *arguments], cwd=tmp_path, text=True
    )
    assert stdout.startswith("Question: what room is the television")
    assert (tmp_path / "a.html").exists()


@pytest.mark.parametrize(
    ("text", "target", "room"),
    [
        ("Is the oven door open?", "range oven", None),
        ("what's the white thing above the TV?", "television", None),
        ("is the tv stand in the bedroom dusty", "tv stand", "bedroom"),
        ("Is the frigde  open?", "refrigerator", None),
    ],
)
def test_free_question_has_target_and_room(text, target, room):
    question = parse(text)
    assert (question.kind, question.target, question.room) == ("free", target, room)
    assert question.text.split() == text.split()


def test_unknown_object_is_not_parsed_as_known_class():
    text = "what color is the pillow on the sofa?"
    with pytest.raises(EqaError, match="pillow"):
        parse(text)
    assert isinstance(parse(text, anything=True), FreeQuestion)
    with pytest.raises(EqaError, match="nothing that the robot can look for"):
        _ = parse("is it raining?", anything=True).navigation_goal


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Is the guitar on its stand?", "guitar"),
        ("what color is the backpack?", "backpack"),
        ("what's the colour of my yoga ball", "yoga ball"),
        ("In the kitchen, is the window still open?", "window"),
        ("is the cat sleeping?", "cat"),
        ("is the front door locked", "front door"),
        ("how many shoes are there?", "shoes"),
        ("where is Anna's red umbrella?", "umbrella"),
        ("is there milk in the kitchen", "milk"),
        ("what room is this?", None),
        ("is the kitchen tidy?", None),
    ],
)
def test_open_vocabulary_target_keeps_its_name(text, name):
    question = parse(text, anything=True)
    assert (question.target, question.name) == (None, name)
    if name:
        assert question.navigation_goal.target_name == name
        assert parse(question.navigation_goal.text, anything=True).name == name


def test_free_question_error_names_required_profile(eqa, monkeypatch):
    assert "profile pretrained" in eqa("ask", "is the oven door open?")[2]
    monkeypatch.setattr("eqa_core.profile.find_spec", lambda _: None)
    assert "pip install" in eqa("ask", "is the oven door open?", "--profile", "pretrained")[2]
