"""`eqa map`, `eqa answer --map` and `eqa answer` on a bag."""

import json
import math
import shutil
import subprocess
import sys

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from transforms3d.euler import euler2quat
from transforms3d.quaternions import mat2quat

from bags import make_depth_image, write_bag
from eqa_core.camera import Camera
from eqa_core.camera_model import CameraModel
from eqa_core.motion import ORIGIN, Pose
from eqa_core.profile import SIM_PROFILE
from eqa_core.stored_map import HEADER_KEY, read_map, write_map
from eqa_lab.recording_map import KeyframeSelector, build_map
from eqa_lab.report import bag
from eqa_lab.source_options import SourceOptions
from eqa_lab.stored_map_answering import StoredMapAnswerer
from eqa_sim_bridge.episodes import prepare_episode

QUESTION = "what color is the basketball hoop?"
CAMERA = Camera(320, 240, math.radians(75), 0.9, 0.1)
PERIOD_NS = 200_000_000


def write_recording(path, episode, poses, odometry):
    camera_model, frames = (
        CameraModel.from_camera(CAMERA),
        episode.world.viewer.render(poses, CAMERA),
    )
    mount = camera_model.position, mat2quat(camera_model.rotation)
    static = bag._make_transform_message(bag._make_header(1, "base_link"), "optical", *mount)
    camera_info = bag._make_camera_info(bag._make_header(1, "optical"), camera_model)
    messages = [("/tf_static", 1, static), ("/camera/camera_info", 1, camera_info)]
    for index, pose in enumerate(odometry):
        stamp_ns = (index + 1) * PERIOD_NS
        header, body = bag._make_header(stamp_ns, "optical"), (*pose[:2], 0)
        messages += [
            ("/camera/image_raw", stamp_ns, bag._make_image(header, frames.rgb[index])),
            ("/depth/image_raw", stamp_ns, make_depth_image(header, frames.depth[index] * 1000)),
            ("/odom", stamp_ns, bag._make_odometry(header, body, euler2quat(0, 0, pose.yaw))),
        ]
    return write_bag(path, messages)


@pytest.fixture(scope="module")
def episode():
    """The expert's route crosses a garage with an orange basketball hoop."""
    return prepare_episode("1000000", "what color is the fridge?", start="30")


@pytest.fixture(scope="module")
def poses(episode):
    return [Pose(*map(float, pose)) for pose in episode.trail]


@pytest.fixture(scope="module")
def bag_path(tmp_path_factory, episode, poses):
    return write_recording(tmp_path_factory.mktemp("recording") / "bag", episode, poses, poses)


@pytest.fixture(scope="module")
def map_path(bag_path):
    path = bag_path.with_name("home.map")
    write_map(build_map([bag_path], SourceOptions(), SIM_PROFILE), path)
    return path


def test_map_command_locates_objects_without_simulator(episode, bag_path, tmp_path):
    code = "import sys; sys.modules['eqa_sim_bridge'] = None; from eqa_lab.cli import main; main()"
    arguments = ["map", bag_path, "--out", tmp_path / "a.map", "--profile", "sim", "--json"]
    result = json.loads(subprocess.check_output([sys.executable, "-c", code, *arguments]))
    house = episode.world.house
    assert len(result["objects"]) >= 4
    for entry in result["objects"]:
        candidates = [instance for instance in house.instances if instance.label == entry["label"]]
        nearest = min(candidates, key=lambda c: math.dist(c.box.mean(axis=0), entry["position"]))
        assert entry["position"] == pytest.approx(nearest.box.mean(axis=0), abs=0.3)
        assert entry["room"] == house.rooms[nearest.room].kind
        if entry["room"] == "garage":  # the kitchen is visible only through a doorway
            assert entry["color"] == nearest.color
    assert [room["type"] for room in result["rooms"]] == ["garage"]


@pytest.mark.parametrize("question", [QUESTION, "how many tables are there?", "where is the bed?"])
def test_answer_from_map_equals_answer_from_bag(eqa, bag_path, map_path, question):
    direct = eqa("answer", question, bag_path, "--profile", "sim", "--json")
    stored = eqa("answer", question, "--map", map_path, "--json")
    assert (direct[0], stored[0]) == (0, 0)
    assert json.loads(direct[1]) | {"warnings": []} == json.loads(stored[1])


def test_map_answers_lines_of_standard_input_without_torch(map_path):
    code = "import sys; sys.modules.update(torch=None, numba=None); import eqa_lab.cli"
    questions = [QUESTION, "", "what is the meaning of life?", "how many tables are there?"]
    arguments = ["answer", "-", "--map", map_path, "--json"]
    process = subprocess.run(
        [sys.executable, "-c", f"{code}; eqa_lab.cli.main()", *arguments],
        input="\n".join(questions),
        capture_output=True,
        text=True,
    )
    color, refusal, count = map(json.loads, process.stdout.splitlines())
    assert (process.returncode, color["answer"], "error" in refusal) == (2, "orange", True)
    assert count["question"] == "how many tables?"
    assert color["answer"] == StoredMapAnswerer.from_file(map_path).answer(QUESTION).text


def test_evidence_refers_to_a_keyframe_that_shows_the_object(map_path):
    answerer = StoredMapAnswerer.from_file(map_path)
    detection = answerer.answer(QUESTION).evidence[0]
    objects = answerer.stored.scene_graph.objects
    index = np.linalg.norm(objects.positions - detection.position, axis=1).argmin()
    assert detection.frame == objects.keyframe_indices[index, 0]


def test_robot_resumes_from_the_map_of_a_bag_and_keeps_it(eqa, map_path, tmp_path):
    path = shutil.copy(map_path, tmp_path / "home.map")
    arguments = "what color is the fridge?", "--house", 1000000, "--map", path, "--json"
    status, stdout, _ = eqa("ask", *arguments)
    assert (status, "not localised" in json.loads(stdout)["message"]) == (0, False)
    assert (read_map(map_path).updated_at, bool(read_map(path).updated_at)) == (None, True)


def test_report_shows_answer_and_map(eqa, map_path, tmp_path):
    report = tmp_path / "report.html"
    result = json.loads(eqa("answer", QUESTION, "--map", map_path, "--report", report, "--json")[1])
    assert (result["answer"], result["found"]) == ("orange", True)
    assert 'id="built-map"' in report.read_text()


def test_odometry_reset_is_reported_and_route_stays_continuous(episode, poses, tmp_path):
    poses = [*poses[:15], *poses[14:]]
    odometry = poses[:15] + [poses[14].relative_pose_to(pose) for pose in poses[15:]]
    assert odometry[15] == ORIGIN
    path, warnings = write_recording(tmp_path / "bag", episode, poses, odometry), []
    stored = build_map([path], SourceOptions(warn=warnings.append), SIM_PROFILE)
    assert any("Odometry jumps 1 time(s), first at 3.0 s" in warning for warning in warnings)
    assert stored.route[0] == pytest.approx(poses[0])
    assert stored.route[-1] == pytest.approx(poses[-1], abs=0.15)


def test_stationary_robot_gets_periodic_and_final_keyframes(episode, poses, tmp_path):
    path = write_recording(tmp_path / "bag", episode, poses[:1] * 20, poses[:1] * 20)
    keyframes = KeyframeSelector(print).read_keyframes([path], SourceOptions())
    assert [keyframe.stamp_ns // PERIOD_NS for keyframe in keyframes] == [1, 16, 20]


def test_invalid_map_file_is_rejected(eqa, map_path, tmp_path):
    truncated, foreign, newer = (tmp_path / name for name in ("truncated", "foreign", "newer"))
    truncated.write_bytes(map_path.read_bytes()[:-100])
    save_file({"weight": np.zeros(3)}, foreign)
    with safe_open(map_path, "np") as file:
        header = json.loads(file.metadata()[HEADER_KEY]) | {"version": 99}
    save_file(load_file(map_path), newer, {HEADER_KEY: json.dumps(header)})
    for path, cause in ((truncated, "truncated"), (foreign, "not a map"), (newer, "version 99")):
        status, stdout, stderr = eqa("answer", QUESTION, "--map", path)
        assert (status, stdout, cause in stderr) == (2, "", True)


def test_map_command_replaces_only_maps(eqa, bag_path, map_path, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("notes")
    bag_file = next(bag_path.glob("*.mcap"))
    for path, cause in ((bag_file, "is the input"), (notes, "was not written by")):
        content = path.read_bytes()
        status, _, stderr = eqa("map", bag_file, "--out", path)
        assert (status, cause in stderr, path.read_bytes()) == (2, True, content)
    (earlier := tmp_path / "earlier.map").write_bytes(map_path.read_bytes())
    status, stdout, _ = eqa("map", bag_path, "--out", earlier, "--profile", "sim")
    assert (status, read_map(earlier).profile) == (0, "sim")
    assert "orange basketball hoop" in stdout


def test_answer_command_requires_exactly_one_source(eqa, bag_path, map_path):
    for arguments, cause in (
        ([], "exactly one source"),
        ([bag_path, "--map", map_path], "exactly one source"),
        (["--map", map_path, "--camera-height", 1], "--camera-height cannot be combined"),
    ):
        status, _, stderr = eqa("answer", QUESTION, *arguments)
        assert (status, cause in stderr) == (2, True)
