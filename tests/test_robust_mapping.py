"""The map of a known room, from sensors with errors."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from eqa_core.camera import Camera
from eqa_core.camera_model import CameraModel
from eqa_core.labels import CLASS_INDEX, CLASSES
from eqa_core.laser_scan import ScanPoints
from eqa_core.motion import Pose
from eqa_core.observation import CameraImage, Observation
from eqa_core.question import Question
from eqa_core.results import View
from eqa_perception.backends.scene_encoder import SceneEncoderModel
from eqa_perception.frame_prediction import FramePrediction, PerceptionModel
from eqa_perception.mapping.grid import FINE_CELL_METRES
from eqa_perception.mapping.map_builder import MapBuilder
from eqa_perception.mapping.wall_heading import WallHeadingFilter
from eqa_sim_bridge.hardware import HardwareConfig
from eqa_sim_bridge.houses.building import build_house
from eqa_sim_bridge.houses.plan import Plan, PlanRoom
from eqa_sim_bridge.scenarios.hazards import Drop, LowObstacle, Ramp, Rectangle
from eqa_sim_bridge.simulator import Simulator
from eqa_sim_bridge.world import World
from pemr_nav.search.config import SearchConfig
from pemr_nav.search.object_search import ObjectSearch
from rooms import build_two_room_house, make_placement

# In the first room, which spans 0 to 4 m on both axes.
POSES = [Pose(0.5, 1.6, yaw) for yaw in (0.0, 0.3, -0.3, 0.1)]
OPEN_FLOOR = (1.0, 3.6), (0.9, 2.3)  # x and y intervals
FAR_WALL = (3.8, 4.15), (1.0, 2.0)
HAZARD = Rectangle(Pose(2.9, 1.6, 0.0), 0.8, 1.0)


@pytest.fixture(scope="module")
def world():
    return World(build_two_room_house(make_placement("refrigerator", 7.4, 0.6, room=1)))


@pytest.fixture(scope="module")
def model():
    return SceneEncoderModel(None, torch.device("cpu"))


def build_map(world, model, hardware, poses=POSES, edit=lambda observation: observation):
    builder = MapBuilder(model, correct_odometry=False)
    simulator = Simulator(world, poses[0], hardware)
    for pose in poses:
        simulator.pose = pose
        builder.add_keyframe(edit(replace(simulator.capture().observation, pose=pose)).view)
    return builder


def get_cells(builder, x_interval, y_interval):
    """Return the occupancy grid inside a rectangle of the map frame."""
    semantic_map = builder.semantic_map
    columns, rows = (
        slice(*(int((value - origin) / FINE_CELL_METRES) for value in interval))
        for interval, origin in zip((x_interval, y_interval), semantic_map.grid.origin, strict=True)
    )
    return semantic_map.occupancy.to_occupancy_grid()[rows, columns]


def make_hardware(**errors):
    return HardwareConfig(error_overrides=tuple(errors.items()))


@pytest.mark.parametrize(
    "hardware",
    [
        make_hardware(pitch_degrees=-2),
        make_hardware(pitch_degrees=5, roll_degrees=-5, height_metres=0.1),
        make_hardware(pitch_degrees=-5, roll_degrees=5, height_metres=-0.1),
        make_hardware(speckle_fraction=0.005),
        make_hardware(speckle_fraction=0.05, flying_pixel_fraction=0.5),
        HardwareConfig(sensors="realistic"),
        HardwareConfig(sensors="realistic", robot="turtlebot4"),
        HardwareConfig(sensors="realistic", robot="realsense"),
    ],
)
def test_sensor_errors_leave_open_floor_free_and_walls_occupied(world, model, hardware):
    builder = build_map(world, model, hardware)
    assert (get_cells(builder, (1.2, 3.5), (1.2, 2.0)) == 0).all()
    assert (get_cells(builder, *FAR_WALL) == 100).any(axis=1).all()


def test_diagnostics_give_the_mount_error(world, model):
    hardware = make_hardware(pitch_degrees=4, roll_degrees=-2, height_metres=0.1)
    values = build_map(world, model, hardware).get_diagnostics()
    assert values["camera pitch error (deg)"] == pytest.approx(4, abs=0.2)
    assert values["camera roll error (deg)"] == pytest.approx(-2, abs=0.2)
    assert values["camera height error (m)"] == pytest.approx(0.1, abs=0.01)


def test_exact_views_are_mapped_unchanged(world, model):
    view = Simulator(world, POSES[0]).capture().observation.view
    rectified = MapBuilder(model).rectifier.rectify_view(view)
    assert rectified.rgb is view.rgb
    assert rectified.depth is view.depth


@pytest.mark.parametrize("sensors", ["ideal", "realistic"])
@pytest.mark.parametrize("hazard", [Drop(HAZARD), Drop(HAZARD, 0.2), LowObstacle(HAZARD, 0.15)])
def test_drops_and_low_obstacles_are_occupied(world, model, sensors, hazard):
    builder = build_map(world, model, HardwareConfig(sensors=sensors, hazards=(hazard,)))
    assert (get_cells(builder, (2.35, 2.75), (1.25, 1.95)) == 100).any(axis=1).all()
    assert (get_cells(builder, (1.2, 2.2), (1.3, 1.9)) == 0).all()


@pytest.mark.parametrize("sensors", ["ideal", "realistic"])
def test_ramp_is_free_from_below_and_from_on_it(model, sensors):
    room = PlanRoom("office", ((0.0, 0.0), (12.0, 0.0), (12.0, 4.0), (0.0, 4.0)))
    hall = World(build_house("hall", Plan((room,), (), 2.6), (), 0))
    ramp = Ramp(Rectangle(Pose(7.0, 2.0, 0.0), 4.0, 3.8), height=0.13)
    poses = [Pose(x / 2, 2.0, 0.0) for x in range(1, 19)]
    builder = build_map(hall, model, HardwareConfig(sensors=sensors, hazards=(ramp,)), poses)
    assert (get_cells(builder, (1.0, 11.0), (1.6, 2.4)) == 0).all()


def test_walls_bound_heading_drift(world, model):
    builder, simulator = MapBuilder(model), Simulator(world, POSES[0])
    walls, error = WallHeadingFilter(), 0.0
    measurements = []
    for index in range(8):
        simulator.pose = Pose(2.0, 2.0, index * math.tau / 8 + 0.1)
        builder.add_keyframe(simulator.capture().observation.view)
        measurements.append((simulator.pose.yaw, builder.get_latest_prediction()[1]))
    for yaw, measurement in measurements * 10:
        error += math.radians(0.2)
        error += walls.compute_correction(yaw + error, measurement)
    assert abs(math.degrees(error)) < 4  # 16 without the correction


def test_own_body_is_not_an_obstacle(world, model):
    def add_mast(observation):
        observation.depth.pixels[60:, 50:70] = 0.17
        return observation

    builder = build_map(world, model, HardwareConfig(), edit=add_mast)
    assert not (get_cells(builder, (0.4, 3.5), (1.2, 2.0)) == 100).any()
    assert not builder.keyframes[0].validity_mask[60:, 50:70].any()


def test_camera_ahead_of_the_base_maps_walls_at_their_position(world, model):
    def move_base_back(observation):
        camera = replace(observation.color.camera_model, position=(0.4, 0.0, 1.0))
        color, depth = (
            CameraImage(image.pixels, camera) for image in (observation.color, observation.depth)
        )
        return Observation(color, depth, observation.pose.compose(Pose(-0.4, 0, 0)))

    builder = build_map(world, model, HardwareConfig(), edit=move_base_back)
    assert builder.pose == pytest.approx(POSES[-1].compose(Pose(-0.4, 0, 0)), abs=1e-6)
    assert (get_cells(builder, *FAR_WALL) == 100).any(axis=1).all()
    assert not (get_cells(builder, *OPEN_FLOOR) == 100).any()


class SofaEverywhereModel(PerceptionModel):
    def predict_frame(self, view):
        classes = np.eye(len(CLASSES))[np.full((24, 32), CLASS_INDEX["sofa"])]
        return FramePrediction(classes, log_depth=np.full((24, 32), math.log(2)))


def test_invented_pixels_reach_neither_the_map_nor_the_keyframes():
    camera = CameraModel.from_camera(Camera(64, 48, math.radians(30), 1.0, math.radians(20)))
    image = CameraImage(np.full((48, 64, 3), 200, np.uint8), camera)
    builder = MapBuilder(SofaEverywhereModel())
    builder.add_keyframe(Observation(image, pose=Pose(0, 0, 0)).view)
    assert builder.semantic_map.objects.centres[:, 2].max() < 0.9  # the top ray is 5° down
    for side in ((1.0, 3.0), (-3.0, -1.0)):
        assert (get_cells(builder, (0.5, 2.3), side) == -1).all()
    assert not builder.keyframes[0].rgb[:48].any()
    assert builder.keyframes[0].rgb[80, 64].all()


def test_scan_adds_obstacles_and_never_clears_those_of_depth(world, model):
    def add_scan(has_post):
        def edit_observation(observation):
            behind = [-1.0 if has_post else -2.0, 0.0, 0.2]
            scan = ScanPoints(
                np.array([0, 0, 0.2]), np.array([behind, [3.4, 0, 0.2], [0.1, 0, 0.2]])
            )
            return replace(observation, scan=scan)

        return edit_observation

    hardware, poses = HardwareConfig(hazards=(LowObstacle(HAZARD, 0.12),)), POSES[:1] * 3
    builder = build_map(world, model, hardware, poses, add_scan(True))
    post = (-0.65, -0.35), (1.5, 1.8)
    assert (get_cells(builder, *post) == 100).any()
    assert not (get_cells(builder, (0.3, 1.0), (1.4, 1.8)) == 100).any()
    observation = Simulator(world, POSES[0], hardware).capture().observation
    for _ in range(3):
        builder.add_keyframe(add_scan(False)(observation).view)
    assert not (get_cells(builder, *post) == 100).any()
    assert (get_cells(builder, (2.35, 2.75), (1.25, 1.95)) == 100).any(axis=1).all()


@pytest.mark.parametrize(("pitch_degrees", "is_trusted"), [(4, True), (-12, False), (16, False)])
def test_search_is_complete_only_on_a_trusted_map(world, model, pitch_degrees, is_trusted):
    builder = build_map(world, model, make_hardware(pitch_degrees=pitch_degrees), POSES * 3)
    search = ObjectSearch(builder, Question("color", "sofa"), SearchConfig())
    search.complete = True
    assert (search.searched_fraction == 1) == is_trusted
    assert bool(builder.get_diagnostics()["map fault"]) != is_trusted


def test_view_without_sources_is_also_rectified(world, model):
    """A caller may build a View from tilted images, or replace those of an observation."""
    hardware = make_hardware(pitch_degrees=-4)
    view = Simulator(world, POSES[0], hardware).capture().observation.view
    builder = MapBuilder(model)
    builder.add_view(View(view.rgb, view.pose, view.depth))
    assert not (get_cells(builder, *OPEN_FLOOR) == 100).any()
