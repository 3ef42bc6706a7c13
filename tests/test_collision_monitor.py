"""The collision monitor: on synthetic measurements, and driving among hazards in the simulator."""

import math
from dataclasses import replace

import numpy as np
import pytest

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.camera_model import CameraModel
from eqa_core.labels import CLASS_INDEX
from eqa_core.motion import BODY_RADIUS_METRES, ORIGIN, STEP_LENGTH_METRES, Action, Pose
from eqa_core.results import PerceptionMasks, View
from eqa_core.robot import DEFAULT_ROBOT
from eqa_lab.continuous import ContinuousSimulator
from eqa_sim_bridge.hardware import HardwareConfig
from eqa_sim_bridge.houses.building import build_house
from eqa_sim_bridge.houses.plan import Opening, Plan, PlanRoom
from eqa_sim_bridge.scenarios.environment import SUPPORT_RADIUS_METRES
from eqa_sim_bridge.scenarios.hazards import Drop, LowObstacle, Ramp, Rectangle
from eqa_sim_bridge.world import World
from pemr_nav.base.clearance import Hazard
from pemr_nav.base.collision_monitor import CollisionMonitor
from pemr_nav.base.free_space import compute_predicted_scan
from pemr_nav.base.laser_scan import Scan
from pemr_nav.base.polygons import parse_polygons
from pemr_nav.controls import CONTROL_ACTIONS, ControlNavigator
from rooms import build_two_room_house, make_placement

LOW_CAMERA = Camera(mount_height=0.3)
PITCHED_CAMERA = Camera(pitch=math.radians(30))
PADDED_RADIUS = BODY_RADIUS_METRES + DEFAULT_ROBOT.safety_margin
LANE_START = Pose(0.5, 3.0, 0.0)  # faces the doorway at x = 4
DECLARED_METRES = 10.0


@pytest.fixture(scope="module")
def room():
    """A low table, whose near side is at x = 2.75, stands on the line y = 1."""
    return World(build_two_room_house(make_placement("ottoman", 3, 1, (0.5, 0.8, 0.3))))


def create_robot(world, pose=LANE_START, pitch=0.0, depth=True, **hardware):
    navigator = ControlNavigator(CONTROL_ACTIONS["forward"], 0)
    return ContinuousSimulator(world, pose, navigator, depth, pitch, HardwareConfig(**hardware))


def create_misinformed_robot(world, pose, pitch=0.0):
    """Return a robot whose declared start clearance includes the furniture in it."""
    robot = create_robot(world, pose, pitch)
    robot._driver.collision_monitor._start_exclusions = ()
    return robot


def drive_forward(robot, step_count):
    return [robot.step(Action.FORWARD) for _ in range(step_count)]


def render_floor_depth(camera=LOW_CAMERA, wall=9.0, edge=9.0):
    """Return the depth image of a floor that drops 0.2 m at x = `edge`, with a wall at `wall`."""
    rays, height = camera.compute_rays(), camera.mount_height
    slope = (-rays[..., 2]).clip(min=1e-9)
    floor = np.where(height / slope * rays[..., 0] < edge, height, height + 0.2) / slope
    return np.minimum(floor, wall / rays[..., 0]).astype(np.float32)


def integrate_depth(depth, camera=LOW_CAMERA, monitor=None, pose=ORIGIN):
    monitor = monitor or CollisionMonitor(DEFAULT_ROBOT)
    depth = np.broadcast_to(depth, (camera.height, camera.width)).astype(np.float32)
    for _ in range(2):
        monitor.integrate_depth(pose, depth, CameraModel.from_camera(camera))
    return monitor


def get_distance(monitor):
    return monitor.compute_clearance(ORIGIN, 1.5).distance


def test_monitor_retains_low_table_outside_view(room):
    robot = create_misinformed_robot(room, Pose(0.6, 1.0, 0.0))
    collisions = drive_forward(robot, 10)
    assert not (robot.observe().classes == CLASS_INDEX["ottoman"]).any()
    assert (collisions[:6], collisions[-1], robot.contacts) == ([False] * 6, True, 0)
    assert 2.75 - BODY_RADIUS_METRES - 0.5 < robot.pose.x < 2.75 - BODY_RADIUS_METRES


def test_monitor_extrapolates_surface_truncated_by_image_border():
    """Only its far half is visible. Its near side is at x = 1.5, and the lane at y = 3 is free."""
    world = World(build_two_room_house(make_placement("ottoman", 1.9, 1, (0.8, 0.8, 0.4))))
    facing, beside = (create_misinformed_robot(world, Pose(0.9, y, 0.0)) for y in (1, 3))
    assert (drive_forward(facing, 3)[-1], facing.contacts) == (True, 0)
    assert not any(drive_forward(beside, 3))


def test_pitched_depth_camera_prevents_contact_inside_declared_clearance(room):
    robots = [
        create_misinformed_robot(room, Pose(2.1, 1.0, 0.0), math.radians(pitch))
        for pitch in (0, 30)
    ]
    for robot in robots:
        drive_forward(robot, 3)
    assert [robot.contacts for robot in robots] == [1, 0]


def test_simulator_excludes_hidden_furniture_from_start_clearance(room):
    facing, leaving = (create_robot(room, Pose(2.1, 1.0, yaw)) for yaw in (0.0, math.pi))
    assert (drive_forward(facing, 3)[-1], facing.contacts) == (True, 0)
    assert not any(drive_forward(leaving, 3))


def test_start_exclusions_are_in_start_frame_and_need_observation():
    polygons = parse_polygons("1,-0.5 1.5,-0.5 1.5,0.5 1,0.5")
    start = Pose(3.0, -2.0, 2.0)
    monitor = CollisionMonitor(DEFAULT_ROBOT, 3.0, polygons)
    distance, hazard = monitor.compute_clearance(start, 2.0)
    assert hazard is Hazard.UNOBSERVED_FLOOR
    assert 1 - BODY_RADIUS_METRES - 0.15 < distance < 1 - BODY_RADIUS_METRES
    integrate_depth(render_floor_depth(PITCHED_CAMERA), PITCHED_CAMERA, monitor, start)
    assert monitor.compute_clearance(start, 2.0).hazard is Hazard.NONE


@pytest.mark.parametrize("text", ["1,2 3", "a,b", "1,2,3 4,5,6", "nan,0 1,1", "0,0 99,0"])
def test_malformed_start_exclusions_are_refused(text):
    with pytest.raises(EqaError, match="start_exclusions"):
        parse_polygons(text)


def observe_pit():
    """Return a monitor that has seen a pit, 0.2 m deep, from x = 2.2 to 3, with a level camera."""
    rays = Camera().compute_rays()
    slope = (-rays[..., 2]).clip(min=1e-9)
    is_pit = np.abs(rays[..., 0] / slope - 2.6) < 0.4
    depth = np.where(is_pit, np.minimum(1.2 / slope, 3 / rays[..., 0]), 1 / slope).clip(max=9)
    monitor = integrate_depth(depth, Camera(), CollisionMonitor(DEFAULT_ROBOT, DECLARED_METRES))
    monitor.set_start(ORIGIN)
    return monitor


def test_drop_extends_to_its_far_edge():
    distance, hazard = observe_pit().compute_clearance(Pose(3.6, 0.0, math.pi))
    assert hazard is Hazard.DROP
    assert 3.6 - distance - BODY_RADIUS_METRES > 3.03


@pytest.mark.parametrize("yaw", [0.0, 0.7])
def test_wide_shallow_drop_is_refused_from_every_side_with_noisy_depth(room, yaw):
    pit = Drop(Rectangle(Pose(2.9, 3.0, yaw), 1.0, 1.4), 0.12, 1)
    robot = create_robot(room, Pose(0.4, 3.0, 0.0), sensors="realistic", hazards=(pit,))
    for action in (Action.LEFT, Action.RIGHT, Action.RIGHT, Action.LEFT, *[Action.FORWARD] * 5):
        robot.step(action)
    for bearing in np.linspace(0, math.tau, 16, endpoint=False):
        start = Pose(2.9, 3.0, bearing).compose(Pose(-1.15, 0.0, 0.0))
        odometry = robot.odometry.compose(robot.pose.relative_pose_to(start))
        distance = robot._driver.collision_monitor.compute_clearance(odometry, 1.2).distance
        end = start.compose(Pose(distance, 0.0, 0.0))
        assert pit.area.get_signed_distance(end.x, end.y) > SUPPORT_RADIUS_METRES


def test_drop_margin_grows_with_travel_since_observation():
    monitor, approach = observe_pit(), Pose(1.2, 0.0, 0.0)
    fresh_distance = monitor.compute_clearance(approach).distance
    fresh_cells = monitor.compute_drivable_area(ORIGIN, ORIGIN).cells
    for x in (-0.5, -3.0) * 5:  # facing away from the pit
        depth = render_floor_depth(Camera(), wall=9 - x)
        integrate_depth(depth, Camera(), monitor, Pose(x, 0.0, math.pi))
    assert 0.1 < fresh_distance - monitor.compute_clearance(approach).distance < 0.35
    area = monitor.compute_drivable_area(ORIGIN, ORIGIN)
    column, row = (area.origin.inverse_transform_points(np.array([2.05, 0.0])) / 0.04).astype(int)
    assert (fresh_cells[row, column], area.cells[row, column]) == (0, -1)


@pytest.mark.parametrize(
    ("trip_count", "expected"), [(1, Hazard.NONE), (4, Hazard.UNOBSERVED_FLOOR)]
)
def test_distant_floor_expires_with_travel_until_observed_again(trip_count, expected):
    monitor, probe = integrate_depth(render_floor_depth()), Pose(0.6, 0.0, 0.0)
    for x in (-0.5, -3.0) * trip_count:  # facing away from the probed floor
        integrate_depth(render_floor_depth(wall=9 - x), monitor=monitor, pose=Pose(x, 0.0, math.pi))
    assert monitor.compute_clearance(probe, 0.5).hazard == expected
    integrate_depth(render_floor_depth(wall=8.0), monitor=monitor)
    assert monitor.compute_clearance(probe, 0.5).hazard == Hazard.NONE


def test_two_frames_show_a_drop_in_floor_that_many_frames_showed_level():
    monitor = CollisionMonitor(DEFAULT_ROBOT)
    for wall in np.linspace(8, 9, 10):
        integrate_depth(render_floor_depth(wall=wall), monitor=monitor)
    integrate_depth(render_floor_depth(edge=1.0), monitor=monitor)
    assert monitor.compute_clearance(ORIGIN).hazard == Hazard.DROP


def test_driver_slows_over_unobserved_floor(room):
    robots = [create_robot(World(room.house, camera=camera)) for camera in (Camera(), LOW_CAMERA)]
    for robot in robots:
        drive_forward(robot, 4)
    assert robots[0].drive.time > 1.4 * robots[1].drive.time


def test_monitor_detects_walls_and_drops_and_clears_removed_obstacles():
    monitor = integrate_depth(render_floor_depth(wall=1.0))
    assert get_distance(monitor) == pytest.approx(1 - PADDED_RADIUS, abs=0.01)
    assert get_distance(integrate_depth(render_floor_depth(), monitor=monitor)) == 1.5
    distance, hazard = integrate_depth(render_floor_depth(edge=1.0)).compute_clearance(ORIGIN)
    assert (distance, hazard) == (pytest.approx(0.73, abs=0.05), Hazard.DROP)
    assert get_distance(integrate_depth(render_floor_depth(wall=0.2))) < 0.02


@pytest.mark.parametrize("invalid", [math.nan, math.inf, -math.inf, 0.0])
def test_monitor_never_treats_invalid_depth_as_free(invalid):
    assert get_distance(integrate_depth(invalid)) < STEP_LENGTH_METRES
    monitor, partial_depth = integrate_depth(render_floor_depth(wall=0.4)), render_floor_depth()
    partial_depth[:, 60:68] = invalid  # too few pixels to block a step on their own
    assert get_distance(integrate_depth(partial_depth, monitor=monitor)) < STEP_LENGTH_METRES


def test_level_camera_needs_declared_start_clearance(room):
    stairwell = Drop(Rectangle(Pose(1.4, 3.0, 0.0), 0.8, 1.0))
    robot = create_robot(room, hazards=(stairwell,))
    robot._driver.collision_monitor.declared_clearance = 0.0
    robot.step(Action.FORWARD)
    assert "start_clearance:=2" in robot.fault
    assert robot.pose == LANE_START


def test_floor_beyond_declared_clearance_must_be_observed():
    monitor = CollisionMonitor(DEFAULT_ROBOT, 2.0)
    integrate_depth(render_floor_depth(Camera()), Camera(), monitor)
    assert monitor.compute_clearance(ORIGIN, 2.5).hazard is Hazard.NONE
    distance, hazard = monitor.compute_clearance(Pose(0.0, 0.0, math.pi / 2), 2.5)
    assert (distance, hazard) == (pytest.approx(1.82, abs=0.04), Hazard.UNOBSERVED_FLOOR)


@pytest.mark.parametrize("camera", [LOW_CAMERA, PITCHED_CAMERA])
@pytest.mark.parametrize("declared", [0.0, DECLARED_METRES])
@pytest.mark.parametrize("color", [None, "floor", "dark"])
def test_invalid_floor_is_crossed_only_if_color_shows_floor(camera, declared, color):
    depth = render_floor_depth(camera)
    x, y, _ = np.moveaxis(camera.compute_rays() * depth[..., None], -1, 0)
    depth[(np.abs(x - 1.25) < 0.25) & (np.abs(y) < 0.3)] = np.nan
    monitor = integrate_depth(depth, camera, CollisionMonitor(DEFAULT_ROBOT, declared))
    if color:
        rgb = np.full((96, 128, 3), 150, np.uint8)
        rgb[64:73, 30:98] = 250 if color == "floor" else 10
        classes = np.full((96, 128), CLASS_INDEX["floor"], np.uint8)
        masks = PerceptionMasks(classes * 0.0, classes, np.full((24, 32), 9, np.float32))
        scan = compute_predicted_scan(masks, View(rgb, camera_height=0.3))
        monitor.integrate_scan("predicted", ORIGIN, scan)
    expected = 1.5 if color == "floor" else pytest.approx(1 - BODY_RADIUS_METRES, abs=0.08)
    assert get_distance(monitor) == expected


def test_block_without_depth_stops_robot_inside_declared_clearance():
    depth = render_floor_depth(Camera())
    depth[75:, 50:78] = np.nan
    monitor = integrate_depth(depth, Camera(), CollisionMonitor(DEFAULT_ROBOT, 2.0))
    assert get_distance(monitor) < STEP_LENGTH_METRES


@pytest.mark.parametrize(("wall", "is_frozen"), [(3.0, True), (math.inf, False)])
def test_repeated_depth_is_frozen_unless_it_shows_only_floor(wall, is_frozen):
    depth = render_floor_depth(PITCHED_CAMERA, wall)
    depth[:20] = np.nan
    monitor = integrate_depth(depth, PITCHED_CAMERA)
    assert not monitor.is_depth_frozen
    integrate_depth(depth, PITCHED_CAMERA, monitor, Pose(0.05, 0.0, 0.0))
    assert monitor.is_depth_frozen is is_frozen
    integrate_depth(render_floor_depth(PITCHED_CAMERA, 2.9), PITCHED_CAMERA, monitor)
    assert not monitor.is_depth_frozen


def test_depth_reveals_spinning_wheels():
    monitor, rng, slipping = CollisionMonitor(DEFAULT_ROBOT), np.random.default_rng(0), []
    for x in np.arange(0, 0.11, 0.02):
        depth = render_floor_depth(wall=1.0) + rng.normal(0, 0.002, (96, 128)).astype(np.float32)
        monitor.integrate_depth(Pose(x, 0.0, 0.0), depth, CameraModel.from_camera(LOW_CAMERA))
        slipping.append(monitor.is_slipping)
    assert any(slipping)


def test_robot_body_in_view_is_ignored():
    camera = Camera(mount_height=0.5, pitch=math.radians(44))
    depth, rays = render_floor_depth(camera), camera.compute_rays()
    deck = 0.2 / (-rays[..., 2]).clip(min=1e-6)  # 0.3 m high
    is_deck = np.hypot(rays[..., 0], rays[..., 1]) * deck < BODY_RADIUS_METRES
    assert is_deck.mean() > 0.2
    monitor = integrate_depth(np.where(is_deck, deck, depth), camera)
    assert get_distance(monitor) > 1


@pytest.mark.parametrize(
    "errors",
    [
        {"pitch_degrees": 5, "roll_degrees": -5, "height_metres": -0.1},
        {"pitch_degrees": -2, "height_metres": 0.1},
        {"speckle_fraction": 0.005},
    ],
)
def test_mount_error_and_speckle_do_not_block_open_floor(room, errors):
    robot = create_robot(room, pitch=math.radians(20), error_overrides=tuple(errors.items()))
    assert not any(drive_forward(robot, 10))


@pytest.mark.parametrize("robot_name", ["default", "turtlebot4"])
@pytest.mark.parametrize(
    "hazard",
    [
        Drop(Rectangle(Pose(3.1, 3.0, 0.0), 0.8, 1.0), 0.12),
        Drop(Rectangle(Pose(3.1, 3.0, 0.0), 0.8, 1.0), 0.54, 3, is_dark=True),
        LowObstacle(Rectangle(Pose(2.8, 3.1, 0.3), 0.15, 0.15), 0.06),
    ],
)
def test_robot_stops_before_hazard_with_realistic_sensors(room, robot_name, hazard):
    robot = create_robot(room, sensors="realistic", robot=robot_name, hazards=(hazard,), scan=True)
    assert drive_forward(robot, 11)[-1]
    assert (robot.contacts, robot.falls) == (0, 0)
    is_dark = isinstance(hazard, Drop) and hazard.is_dark  # could be a nearer object without depth
    assert robot.pose.x > (1.0 if is_dark else 1.9)


@pytest.mark.parametrize("robot_name", ["default", "realsense", "turtlebot4"])
@pytest.mark.parametrize(
    "ramp",
    [
        Ramp(Rectangle(Pose(2.2, 3.0, 0.0), 2.9, 2.9), 0.1),
        Ramp(Rectangle(Pose(2.6, 3.0, 0.0), 0.12, 2.0), 0.019, 0.5),
    ],
)
def test_robot_crosses_ramp_and_threshold(room, robot_name, ramp):
    robot = create_robot(room, robot=robot_name, hazards=(ramp,))
    assert not any(drive_forward(robot, 15))


# The door frame leaves 10 cm on each side, of which 3 cm are the margin. The base drifts 2 cm left.
@pytest.mark.parametrize("offset", [-0.07, 0.0, 0.04])
def test_robot_passes_narrow_door(offset):
    rooms = tuple(
        PlanRoom("office", ((x, 0.0), (x + 4, 0.0), (x + 4, 4.0), (x, 4.0))) for x in (0.0, 4.0)
    )
    door = Opening("doorway", (4.0, 2.7), (4.0, 3.3), 0.0, 2.1, (0, 1))
    world = World(build_house("door", Plan(rooms, (door,), 2.6), (), 0))
    robot = create_robot(world, Pose(2.0, 3.0 + offset, 0.0))
    assert (any(drive_forward(robot, 11)), robot.contacts) == (False, 0)


def test_depth_corrects_wheel_slip_in_turns(room):
    robot = create_robot(room, Pose(1.5, 2.0, 0.0), sensors="realistic")
    for _ in range(44):
        robot.step(Action.LEFT)
    corrected = robot._driver.collision_monitor._matcher.correct_pose(robot.odometry)
    assert abs(robot.pose.relative_pose_to(robot.odometry).yaw) > math.radians(15)
    assert abs(robot.pose.relative_pose_to(corrected).yaw) < math.radians(5)


def test_forward_control_drives_without_depth_inside_declared_clearance(room):
    robot = create_robot(room, depth=False)
    collisions = drive_forward(robot, 9)
    assert (collisions[:7], collisions[-1], robot.fault) == ([False] * 7, True, "")


def test_obstacles_survive_scrolling_of_grid():
    monitor = integrate_depth(render_floor_depth(wall=1.0))
    for x, y in ((0.0, 0.0), (-4.0, 3.0), (3.0, -5.0)):
        monitor.compute_clearance(Pose(x, y, 0.0))
    assert get_distance(monitor) == pytest.approx(1 - PADDED_RADIUS, abs=0.01)


def make_scan(default=3.0, sector_degrees=0, value=0.0):
    """Return a 360 beam scan with `value` in a sector straight ahead."""
    ranges = np.full(360, default)
    ranges[np.abs(np.arange(360) - 180) < sector_degrees / 2] = value
    return Scan(-math.pi, math.radians(1), ranges, 0.25, np.eye(4), 8.0)


def integrate_scans(*scans, monitor=None):
    monitor = monitor or CollisionMonitor(DEFAULT_ROBOT, DECLARED_METRES)
    for scan in scans:
        monitor.integrate_scan("scan", ORIGIN, scan)
    return monitor


@pytest.mark.parametrize("backwards", [False, True])
def test_monitor_applies_scan_extrinsics(backwards):
    ranges = np.full(360, 5.0)
    ranges[180 if backwards else 0] = 0.9
    body_from_sensor = np.diag([-1.0, -1, 1, 1] if backwards else [1.0, 1, 1, 1])
    body_from_sensor[0, 3] = 0.1
    scan = Scan(0.0, math.radians(1), ranges, 0.1, body_from_sensor)
    monitor = integrate_scans(scan)
    assert get_distance(monitor) == pytest.approx(1 - PADDED_RADIUS, abs=0.01)
    integrate_scans(*[scan._replace(ranges=np.full(360, 5.0))] * 2, monitor=monitor)
    assert get_distance(monitor) == 1.5


@pytest.mark.parametrize("value", [math.nan, 0.0, -math.inf, 0.22])
@pytest.mark.parametrize("sector_degrees", [30, 90, 360])
def test_failed_beams_ahead_are_not_free(value, sector_degrees):
    monitor = integrate_scans(*[make_scan(3.0, sector_degrees, value)] * 20)
    assert monitor.compute_clearance(ORIGIN) == (0, Hazard.INVALID_SCAN)


def test_failed_beams_between_distant_returns_are_out_of_range():
    assert get_distance(integrate_scans(make_scan(7.5, 90, 0.0))) == 1.5


@pytest.mark.parametrize("value", [math.inf, 0.0, math.nan])
def test_obstacle_survives_one_failed_scan_and_clears_after_many(value):
    monitor = integrate_scans(make_scan(3.0, 40, 0.6), make_scan(3.0, 40, value))
    assert get_distance(monitor) == pytest.approx(0.6 - PADDED_RADIUS, abs=0.01)
    assert get_distance(integrate_scans(*[make_scan(3.0, 40, value)] * 10, monitor=monitor)) == 1.5


def test_ranges_outside_limits_and_on_body_are_discarded():
    too_near, too_far = make_scan(3.0, 4, 0.22), make_scan(3.0, 4, 1.0)._replace(range_max=0.9)
    body = make_scan(3.0, 20, 0.15)._replace(range_min=0.1)
    assert [get_distance(integrate_scans(scan)) for scan in (too_near, too_far, body)] == [1.5] * 3


def test_scan_does_not_override_other_sensors():
    by_color = CollisionMonitor(DEFAULT_ROBOT, DECLARED_METRES)
    by_color.integrate_scan("predicted", ORIGIN, make_scan(3.0, 20, 1.0))
    for monitor in (by_color, integrate_depth(render_floor_depth(wall=1.0))):
        integrate_scans(*[make_scan()] * 20, monitor=monitor)
        assert get_distance(monitor) == pytest.approx(1 - PADDED_RADIUS, abs=0.01)


def test_depth_does_not_override_scan():
    monitor = integrate_depth(render_floor_depth(), monitor=integrate_scans(make_scan(3.0, 4, 1.0)))
    assert monitor.compute_clearance(ORIGIN).hazard is Hazard.SCAN_OBSTACLE


@pytest.mark.parametrize(("height", "x"), [(1.0, 0.6), (0.3, 1.75), (0.3, 2.4)])
def test_predicted_scan_ends_at_floor_boundary(room, height, x):
    frame = room.viewer.render([(x, 1, 0)], replace(LOW_CAMERA, mount_height=height)).get_frame(0)
    masks = PerceptionMasks(frame.depth * 0, frame.classes, frame.depth[::4, ::4])
    scan = compute_predicted_scan(masks, View(frame.rgb, camera_height=height))
    assert scan.ranges[30:34].min() == pytest.approx(2.75 - x, abs=0.12)


def test_predicted_scan_omits_pixels_outside_real_lens():
    is_valid = np.zeros((96, 128), bool)
    is_valid[20:76, 32:96] = True
    classes = np.full((96, 128), CLASS_INDEX["floor"], np.uint8)
    masks = PerceptionMasks(classes * 0.0, classes, np.ones((24, 32), np.float32))
    scan = compute_predicted_scan(
        masks, View(np.ones((96, 128, 3), np.uint8), validity_mask=is_valid)
    )
    assert scan.range_min == pytest.approx(3.0, abs=0.1)
    assert (np.isnan(scan.ranges[[0, -1]]).all(), scan.ranges[32]) == (True, math.inf)
