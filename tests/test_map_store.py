"""The lasting map: its file, resuming from it, mapping under teleoperation, and its exports."""

import json
import math
import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from eqa_core import EqaError
from eqa_core.labels import OBJECTS, UNKNOWN_OBJECT
from eqa_core.motion import ORIGIN, Action, Pose
from eqa_core.question import Command
from eqa_core.robot import DEFAULT_ROBOT
from eqa_core.stored_map import read_map, write_map
from eqa_lab.evaluation.map_kills import count_lost_maps
from eqa_lab.evaluation.map_objects import score_map_objects
from eqa_lab.rollout import run_episode
from eqa_lab.stored_map_answering import StoredMapAnswerer
from eqa_perception.crop_recognizer import CropRecognizer
from eqa_perception.mapping.map_builder import MapBuilder
from eqa_perception.mapping.map_compaction import compact_state
from eqa_perception.mapping.map_export import from_stored_map
from eqa_perception.mapping.object_map import IS_DOUBTED, VIEW_KEYFRAME
from eqa_perception.mapping.scene_graph import build_scene_graph
from eqa_sim_bridge.episodes import prepare_episode
from eqa_sim_bridge.exploration_episodes import ExplorationEpisode
from eqa_sim_bridge.simulator import Simulator
from eqa_sim_bridge.world import World
from pemr_nav.idle_mapping import IdleMapper
from pemr_nav.map_store import MapStore
from pemr_nav.navigators import load_navigator
from rooms import build_two_room_house, make_placement
from test_object_crops import ColorEmbedder, TrueSegmenter, build_world, render_view

DATA_DIRECTORY = Path(__file__).parent / "data"
DAY_SECONDS = 86_400


@pytest.fixture(scope="module")
def navigator():
    return load_navigator()


@pytest.fixture(scope="module")
def episode():
    """The expert's route crosses a garage with an orange basketball hoop."""
    return prepare_episode("1000000", "what color is the fridge?", start="30")


def drive_by_hand(navigator, world, start, actions, odometry_origin=ORIGIN):
    """`odometry_origin` is the odometry frame's true pose. Return the robot's final true pose."""
    mapper, robot = IdleMapper(navigator), Simulator(world, start)
    for index, action in enumerate([Action.STOP, *actions]):
        robot.step(action)
        odometry = odometry_origin.relative_pose_to(robot.pose)
        mapper.add_view(replace(robot.capture().observation.view, pose=odometry), index / 10)
    return robot.pose


@pytest.fixture(scope="module")
def recorded_path(tmp_path_factory, navigator, episode):
    path = tmp_path_factory.mktemp("maps") / "home.map"
    with MapStore(path, navigator, "sim"):
        actions = [*[Action.LEFT] * 40, *episode.expert_actions]
        drive_by_hand(navigator, episode.world, episode.start, actions)
    return path


@pytest.fixture
def path(recorded_path, tmp_path):
    return shutil.copy(recorded_path, tmp_path / "home.map")


def test_teleoperation_maps_the_objects_on_the_route(path, episode):
    graph = read_map(path).scene_graph
    recall, precision = score_map_objects(graph, episode.world.house, ORIGIN)
    assert (recall > 0.1, precision > 0.7) == (True, True)
    answer = StoredMapAnswerer.from_file(path).answer("what color is the basketball hoop?")
    assert answer.text == "orange"


def test_stationary_robot_is_not_mapped(navigator, episode):
    navigator.clear_map()
    drive_by_hand(navigator, episode.world, episode.start, [Action.STOP] * 3)
    assert navigator.map_builder.semantic_map.poses == []


def test_restarted_robot_resumes_its_map_a_day_older(path, navigator, episode):
    stored, start = read_map(path), episode.trail[5]
    with MapStore(path, navigator, "sim", lambda: time.time() + DAY_SECONDS) as store:
        assert "not localised" in store.warning
        pose = drive_by_hand(navigator, episode.world, start, [Action.LEFT] * 40, start)
        assert store.warning == ""
        assert math.dist(navigator.map_builder.pose[:2], pose[:2]) < 0.3
    updated = read_map(path)
    assert updated.updated_at - stored.updated_at == pytest.approx(DAY_SECONDS, abs=600)
    ages = updated.scene_graph.detections.ages
    assert (ages.min() < 60, ages.max() >= DAY_SECONDS) == (True, True)


def test_another_house_leaves_the_file_unchanged(path, navigator):
    content, other = path.read_bytes(), prepare_episode("1000001", None)
    with MapStore(path, navigator, "sim") as store:
        actions = [*other.expert_actions, *[Action.LEFT] * 100]
        drive_by_hand(navigator, other.world, other.start, actions)
        with pytest.raises(EqaError, match="not localised"):
            store.save_map()
    assert path.read_bytes() == content
    assert read_map(path.with_name("home.map.temporary")).route[-1][:2] == pytest.approx(
        other.trail[-1][:2], abs=0.3
    )


def test_map_that_is_too_small_to_relocalise_in_is_renamed(navigator, episode, tmp_path):
    with MapStore(path := tmp_path / "home.map", navigator, "sim"):
        view = Simulator(episode.world, episode.start).capture().observation.view
        navigator.observe(replace(view, depth=np.full_like(view.depth, 0.6)), True)
    content = path.read_bytes()
    with MapStore(path, navigator, "sim") as store:
        actions = [*episode.expert_actions, *[Action.LEFT] * 100]
        drive_by_hand(navigator, episode.world, episode.start, actions)
    assert (store.warning, len(read_map(path).route) >= 40) == ("", True)
    assert [backup.read_bytes() for backup in tmp_path.glob("home.map.*.bak")] == [content]


@pytest.mark.parametrize(("offset", "is_doubted"), [(0, False), (700, True), (-700, True)])
def test_memory_is_checked_after_a_long_or_unknown_interval(path, navigator, offset, is_doubted):
    now = read_map(path).updated_at + offset
    with MapStore(path, navigator, "sim", lambda: now):
        history = navigator.map_builder.export_state().semantic_map.objects.history
    assert history[:, IS_DOUBTED].all() == is_doubted


def test_compaction_retains_the_graph_and_the_poses_of_best_views(path, navigator):
    stored = read_map(path)
    state = from_stored_map(stored, DEFAULT_ROBOT, "")
    for name in ("poses", "keyframe_rooms", "keyframe_times"):
        getattr(state.semantic_map, name).extend(getattr(state.semantic_map, name) * 50)
    compacted = compact_state(state, navigator.map_builder.classifier).semantic_map
    assert len(compacted.poses) < len(state.semantic_map.poses) / 50 + 220
    graph = build_scene_graph(compacted, navigator.map_builder.classifier)
    assert graph.objects.classes == pytest.approx(stored.scene_graph.objects.classes, abs=1e-5)
    assert graph.detections.ages == pytest.approx(stored.scene_graph.detections.ages, abs=1e-3)
    before, after = (
        [each.poses[int(key)] for key in each.objects.best_views[:, 0, VIEW_KEYFRAME]]
        for each in (state.semantic_map, compacted)
    )
    assert before == after


def test_crops_resume_with_only_their_own_finders_embeddings(tmp_path):
    world = build_world([UNKNOWN_OBJECT] * 2)
    recognizer = CropRecognizer(ColorEmbedder("backpack", "guitar"))
    builder = MapBuilder(TrueSegmenter(world), recognizer=recognizer)
    builder.add_keyframes([render_view(world)] * 2)
    write_map(builder.export_map(), tmp_path / "home.map", is_lossless=False)
    expected = builder.semantic_map.crops.crops_by_object
    same, other = (
        compact_state(
            from_stored_map(read_map(tmp_path / "home.map"), DEFAULT_ROBOT, finder),
            builder.classifier,
        )
        for finder in ("colors", "another")
    )
    assert len(expected) == 2
    for index, (crop, *_) in expected.items():
        restored = same.semantic_map.crops.get_crops(index)[0]
        assert np.abs(restored.rgb.astype(int) - crop.rgb).mean() < 3
        assert np.array_equal(restored.embedding, crop.embedding)
        assert other.semantic_map.crops.get_crops(index)[0].embedding is None


def test_damaged_or_unsuitable_file_is_refused_and_retained(path, navigator, tmp_path):
    content, stored = path.read_bytes(), read_map(path)
    rng, contents = np.random.default_rng(0), [b"", b"notes", content[:-100]]
    for index in rng.integers(len(content), size=12):
        contents.append(content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :])
    contents.append(content.replace(b'\\"version\\":3', b'\\"version\\":9'))
    contents.append((DATA_DIRECTORY / "version_2.map").read_bytes())
    state = dict(stored.state)
    for changes in (
        {"profile": "pretrained"},
        {"state": state | {"poses": state["poses"][:1]}},
        {"state": state | {"layers.weight": state["layers.weight"][1:]}},
        {"state": state | {"room_count": np.array(99)}},
    ):
        write_map(replace(stored, **changes), tmp_path / "changed.map")
        contents.append((tmp_path / "changed.map").read_bytes())
    for damaged in contents:
        (path := tmp_path / "damaged.map").write_bytes(damaged)
        with pytest.raises(EqaError, match=r"damaged\.map"):
            MapStore(path, navigator, "sim")
        assert path.read_bytes() == damaged


def test_second_writer_is_refused_by_any_path(path, navigator, tmp_path):
    (link := tmp_path / "link.map").symlink_to(path)
    with MapStore(path, navigator, "sim"), pytest.raises(EqaError, match="Another navigator"):
        MapStore(link, navigator, "sim")
    MapStore(link, navigator, "sim").close()


def test_file_that_another_program_wrote_is_not_replaced(navigator, episode, tmp_path):
    store = MapStore(path := tmp_path / "new.map", navigator, "sim")
    drive_by_hand(navigator, episode.world, episode.start, [Action.LEFT] * 3)
    path.write_text("notes")
    with pytest.raises(EqaError, match="Another program"):
        store.close()
    assert path.read_text() == "notes"


def test_new_map_renames_the_file(path, navigator):
    content = path.read_bytes()
    with MapStore(path, navigator, "sim") as store:
        assert store.start_new_map().read_bytes() == content
        assert (store.warning, path.exists()) == ("", False)


def test_killed_writer_loses_no_map_and_leaves_no_partial_file(path, navigator):
    counts = count_lost_maps(path, lambda each: MapStore(each, navigator, "sim"), 3)
    assert counts["maps_lost"] == [0]
    assert not list(path.parent.glob(".*.part"))


@pytest.mark.parametrize("version", [1, 2])
def test_earlier_versions_answer_questions(version):
    answerer = StoredMapAnswerer.from_file(DATA_DIRECTORY / f"version_{version}.map")
    assert answerer.answer("where is the table?").text == "office"
    assert len(answerer.stored.crops) == version - 1


def test_explore_command_enters_every_room(navigator):
    world = World(build_two_room_house(make_placement("range oven", 3.3, 1.3, (0.6, 0.6, 0.9))))
    episode = ExplorationEpisode(world, Command("explore", "explore"), "", Pose(1.0, 1.3, 0.0))
    rollout = run_episode(episode, navigator, None, 400)
    assert rollout.answer.text == "explored"
    assert set(world.get_room_indices(np.array(rollout.poses))) >= {0, 1}


def test_nav2_export_loads_as_the_same_grid(eqa, path, episode, tmp_path):
    yaml_path, json_path = tmp_path / "my home: 1.yaml", tmp_path / "objects.json"
    for _ in range(2):
        assert eqa("export", path, "--out", yaml_path, "--out", json_path)[0] == 0
    settings = yaml.safe_load(yaml_path.read_text())
    # The rule of map_server's trinary mode.
    darkness = 1 - np.array(Image.open(tmp_path / settings["image"]))[::-1] / 255
    cells = np.where(darkness > settings["occupied_thresh"], 100, -1)
    cells[darkness < settings["free_thresh"]] = 0
    assert np.array_equal(cells, read_map(path).snapshot.cells)
    route = (np.array(episode.trail)[:, :2] - settings["origin"][:2]) / settings["resolution"]
    assert (cells[tuple(route.astype(int).T[::-1])] == 0).all()
    objects = json.loads(json_path.read_text())["objects"]
    assert {entry["label"] for entry in objects} <= {*OBJECTS}
    assert all(entry["last_seen"].endswith("+00:00") for entry in objects)


def test_commands_replace_no_other_file(eqa, path, tmp_path):
    (image_path := tmp_path / "slam.pgm").write_text("P5")
    status, _, stderr = eqa("export", path, "--out", tmp_path / "slam.yaml")
    assert (status, "was not written by" in stderr, image_path.read_text()) == (2, True, "P5")
    status, _, stderr = eqa("map", image_path, "--out", path)
    assert (status, "was not written by" in stderr) == (2, True)
