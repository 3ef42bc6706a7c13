"""The semantic map and pose tracking, against the simulator's ground truth."""

import math

import numpy as np
import pytest
import torch

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.camera_model import CameraIntrinsics, CameraModel, level_depth
from eqa_core.labels import COLOR_NAMES, OBJECTS
from eqa_core.motion import ORIGIN, Pose
from eqa_core.results import View
from eqa_core.robot import RobotConfig
from eqa_perception.backends.scene_encoder import SceneEncoderModel, decode_heads
from eqa_perception.checkpoints import load_network
from eqa_perception.frame_prediction import sanitize_depth
from eqa_perception.mapping.grid import COARSE_CELL_METRES, FINE_CELL_METRES, LayeredGrid
from eqa_perception.mapping.measurement import measure_frame
from eqa_perception.mapping.object_classifier import ObjectClassifier
from eqa_perception.mapping.pose_tracking import PoseTracker
from eqa_perception.mapping.semantic_map import SemanticMap
from eqa_perception.mapping.visual_odometry import estimate_motion, make_keyframe
from eqa_perception.scene_encoder import SceneEncoder, SceneEncoderConfig
from eqa_sim_bridge.world import World
from rooms import build_two_room_house, make_placement

FRIDGE = make_placement("refrigerator", 3.5, 0.7, (0.7, 0.75, 1.8), "red")
DESK = make_placement("desk", 7.5, 1.5, (0.7, 1.3, 0.75), "blue", room=1)


@pytest.fixture(scope="module")
def perception_model():
    return SceneEncoderModel(None, "cpu")


@pytest.fixture(scope="module")
def apartment():
    return World(build_two_room_house(FRIDGE, DESK))


def render_and_measure(world, perception_model, pose, depth=True):
    frame = world.viewer.render([pose], Camera()).get_frame(0)
    view = View(frame.rgb, None, frame.depth if depth else None)
    return frame.rgb, measure_frame(perception_model.predict_frame(view), view)


def make_rotation_poses(x, y):
    return [Pose(x, y, yaw) for yaw in np.arange(0, math.tau, 0.45).tolist()]


def build_map(world, perception_model, poses, semantic_map=None):
    semantic_map = semantic_map or SemanticMap()
    for pose in poses:
        semantic_map.integrate_frame(pose, render_and_measure(world, perception_model, pose)[1])
    return semantic_map


def get_occupancy(semantic_map, x, y):
    column, row = ((np.array([x, y]) - semantic_map.grid.origin) / FINE_CELL_METRES).astype(int)
    return semantic_map.occupancy.to_occupancy_grid()[
        row - 1 : row + 2, column - 1 : column + 2
    ].max()


def test_compose_inverts_relative_pose_to():
    first, second = Pose(1, 2, 3), Pose(-4, 0.5, -2.5)
    assert first.compose(first.relative_pose_to(second)) == pytest.approx(second)
    assert Pose(1, 1, math.pi / 2).compose(Pose(2, 0, 0)) == pytest.approx((1, 3, math.pi / 2))


def test_compiled_scene_encoder_matches_eager_output(apartment, perception_model):
    frame = apartment.viewer.render([(1, 1, 0)], Camera())
    network = load_network(SceneEncoder, SceneEncoderConfig, None, "scene_encoder").eval()
    heads = network(torch.from_numpy(frame.rgb), torch.from_numpy(frame.depth)).detach().numpy()
    eager = decode_heads(heads)
    assert render_and_measure(apartment, perception_model, (1, 1, 0))[1].classes == pytest.approx(
        eager.classes.reshape(768, -1), abs=1e-3
    )


def test_grid_expansion_preserves_layers():
    grid, position = LayeredGrid(), np.array([[3.0, -2.0]])
    grid.add_layer("marks", False, np.uint8)
    grid.expand_around(3, -2)
    grid["marks"][grid.to_cell_indices(position)] = 7
    for corner in ((-20, 5), (15, -30)):
        grid.expand_around(*corner)
    assert grid["marks"][grid.to_cell_indices(position)] == grid["marks"].sum() == 7
    assert (
        np.abs(grid.compute_cell_centres()[grid.to_cell_indices(position)] - position).max()
        <= COARSE_CELL_METRES / 2
    )
    with pytest.raises(EqaError, match="100 m across"):
        grid.expand_around(500, 0)


def test_semantic_map_matches_ground_truth(apartment, perception_model):
    semantic_map = build_map(
        apartment,
        perception_model,
        [
            *make_rotation_poses(1.5, 2),
            *make_rotation_poses(2.5, 3),
            *make_rotation_poses(5.5, 3),
            *make_rotation_poses(5.5, 2),
        ],
    )
    assert [
        get_occupancy(semantic_map, *position) for position in ((4, 1.8), (4, 3), (2, 1), (2, -1))
    ] == [100, 0, 0, -1]
    estimates = ObjectClassifier(None).classify_objects(semantic_map)
    confident = estimates.classes.max(axis=1) * estimates.distinct_probabilities > 0.5
    found = {
        (OBJECTS[label.argmax()], COLOR_NAMES[color.argmax()]): (centre, room)
        for label, color, centre, room in zip(
            estimates.classes[confident],
            estimates.colors[confident],
            semantic_map.objects.centres[confident],
            estimates.room_indices[confident],
            strict=True,
        )
    }
    assert confident.sum() == 2
    fridge, desk = found["refrigerator", "red"], found["desk", "blue"]
    assert fridge[0] == pytest.approx((3.5, 0.7, 0.9), abs=0.3)
    assert desk[0] == pytest.approx((7.5, 1.5, 0.38), abs=0.3)
    areas, _ = semantic_map.rooms.summarize_rooms()
    assert fridge[1] != desk[1]
    assert areas[[fridge[1], desk[1]]] == pytest.approx(15, abs=4)


def test_occupancy_map_clears_removed_object(apartment, perception_model):
    semantic_map = build_map(apartment, perception_model, [Pose(1, 0.7, 0)] * 3)
    assert get_occupancy(semantic_map, 3.15, 0.7) == 100
    build_map(World(build_two_room_house()), perception_model, [Pose(1, 0.7, 0)] * 6, semantic_map)
    assert get_occupancy(semantic_map, 3.15, 0.7) == 0


def test_collision_adds_unobserved_obstacle(apartment, perception_model):
    semantic_map = build_map(apartment, perception_model, [Pose(1, 2, 0)])
    assert get_occupancy(semantic_map, 1.38, 2) == 0
    semantic_map.occupancy.record_collision(Pose(1, 2, 0))
    assert get_occupancy(semantic_map, 1.38, 2) == 100


@pytest.mark.parametrize("motion", [Pose(0.3, 0, 0), Pose(0, 0, 0.6), Pose(0.1, 0, -0.2)])
def test_visual_odometry_estimates_motion_without_depth(apartment, perception_model, motion):
    start = Pose(0.8, 2, -0.4)
    before, after = (
        make_keyframe(*render_and_measure(apartment, perception_model, p, False))
        for p in (start, start.compose(motion))
    )
    found = estimate_motion(before, after)[0]
    assert found[:2] == pytest.approx(motion[:2], abs=0.07)
    assert found.yaw == pytest.approx(motion.yaw, abs=0.02)


@pytest.mark.parametrize("scale", [1.0, 0.93])
def test_pose_tracker_corrects_only_slipping_odometry(world, perception_model, scale):
    tracker, start = PoseTracker(), Pose(*world.sample_poses(np.random.default_rng(0), 1)[0])
    for turn in np.arange(0, 2 * math.tau, 0.47).tolist():
        true_pose = start.compose(Pose(0, 0, scale * turn))
        keyframe = make_keyframe(*render_and_measure(world, perception_model, true_pose))
        pose = tracker.track_keyframe(keyframe, start.compose(Pose(0, 0, turn)))
    # Uncorrected odometry would have a yaw error of 50° here.
    assert pose.relative_pose_to(true_pose) == pytest.approx(
        ORIGIN, abs=1e-6 if scale == 1 else 0.1
    )


def test_pitched_depth_reprojects_to_level_view(apartment):
    pitched = Camera(320, 240, math.radians(70), 0.9, 0.1)
    depth = apartment.viewer.render([(1, 1, 0)], pitched).depth[0]
    level = level_depth(depth, CameraModel.from_camera(pitched), 1.0)
    truth, valid = apartment.viewer.render([(1, 1, 0)], Camera()).depth[0], level > 0
    assert valid.mean() > 0.85
    assert np.median(np.abs(level - truth)[valid]) < 0.02
    camera_model = CameraModel.from_height_and_pitch(
        CameraIntrinsics.from_focal_length(320, 240, 200), 0.9, 0.1
    )
    assert not level_depth(np.full_like(depth, np.nan), camera_model, 1.0).any()


def test_missing_depth_is_predicted_and_integer_depth_is_rejected(apartment, perception_model):
    frame = apartment.viewer.render([(1, 2, 0)], Camera()).get_frame(0)
    partial_depth = frame.depth.copy()
    partial_depth[:, :50] = np.nan
    semantic_map = SemanticMap()
    view = View(frame.rgb, None, partial_depth)
    semantic_map.integrate_frame(
        Pose(1, 2, 0), measure_frame(perception_model.predict_frame(view), view)
    )
    assert (get_occupancy(semantic_map, 4, 1.8), get_occupancy(semantic_map, 2.5, 2.7)) == (100, 0)
    with pytest.raises(EqaError, match="float metres"):
        sanitize_depth(np.zeros((4, 4), np.uint16))


@pytest.mark.parametrize("radius", [0.18, 0.6])
def test_cleared_footprint_has_robot_radius(radius):
    semantic_map = SemanticMap(RobotConfig(radius=radius))
    semantic_map.grid.expand_around(0, 0)
    semantic_map.occupancy.clear_footprint(ORIGIN)
    area = (semantic_map.occupancy.to_occupancy_grid() == 0).sum() * FINE_CELL_METRES**2
    assert math.sqrt(area / math.pi) == pytest.approx(radius, abs=FINE_CELL_METRES / 2)


def test_collision_obstacle_lies_beyond_robot_step():
    semantic_map = SemanticMap(RobotConfig(radius=0.3, step_length=0.5))
    semantic_map.grid.expand_around(0, 0)
    semantic_map.occupancy.record_collision(ORIGIN)
    assert [get_occupancy(semantic_map, x, 0) for x in (0.3, 0.8, 1.0)] == [-1, 100, -1]
