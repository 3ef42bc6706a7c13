"""Planning on the collision monitor's drivable area, and looks at unobserved floor."""

import math

import numpy as np
import pytest

from eqa_core.camera import Camera
from eqa_core.camera_model import CameraModel
from eqa_core.drivable_area import CellState, DrivableArea
from eqa_core.motion import ORIGIN, Action, Pose
from eqa_core.robot import DEFAULT_ROBOT
from eqa_perception.mapping.grid import LayeredGrid
from eqa_perception.mapping.occupancy_map import OBSERVED, OccupancyMap
from pemr_nav.base.clearance import Hazard
from pemr_nav.base.collision_monitor import CollisionMonitor
from pemr_nav.search.floor_looks import FloorPlanner
from pemr_nav.search.lattice_planner import Costmap, count_free_actions

CAMERA = Camera()
BLIND_RADIUS_METRES = CAMERA.mount_height / math.tan(CAMERA.vertical_fov / 2)
ROUTE = [Action.FORWARD] * 6


def create_planner(area, odometry=ORIGIN):
    """Return a planner at the map's origin, and its costmap of observed floor."""
    grid = LayeredGrid()
    occupancy = OccupancyMap(grid, DEFAULT_ROBOT)
    grid.expand_around(0.0, 0.0)
    grid["observation_state"][:] = OBSERVED
    planner = FloorPlanner(occupancy)
    planner.integrate_area(area, odometry, ORIGIN, CameraModel.from_camera(CAMERA))
    costmap = planner.restrict_costmap(Costmap.from_occupancy(occupancy, False), False)
    return planner, costmap, grid.to_grid_frame(ORIGIN)


def make_lane_area(rear_x):
    """Return a lane of free floor, 1 m wide, from `rear_x` to x = 0.6."""
    y, x = (np.indices((200, 200)) + 0.5) * 0.04 - 4
    is_free = (np.abs(y) < 0.5) & (x > rear_x) & (x < 0.6)
    cells = np.where(is_free, CellState.FREE, CellState.UNOBSERVED).astype(np.int8)
    return DrivableArea(cells, 0.04, Pose(-4.0, -4.0, 0.0), ORIGIN)


def execute_actions(actions):
    poses = [ORIGIN]
    for action in actions:
        poses.append(poses[-1].apply_action(action))
    return poses


@pytest.mark.parametrize("bearing", np.radians([0, 20, 60, 170, -100]))
def test_planner_allows_as_many_steps_as_monitor(bearing):
    odometry, monitor = Pose(5.0, -3.0, 0.7), CollisionMonitor(DEFAULT_ROBOT, 2.05)
    rays = CAMERA.compute_rays()
    depth = np.minimum(CAMERA.mount_height / (-rays[..., 2]).clip(min=1e-9), 3.1 / rays[..., 0])
    monitor.integrate_depth(odometry, depth.astype(np.float32), CameraModel.from_camera(CAMERA))
    _, costmap, start = create_planner(monitor.compute_drivable_area(odometry, odometry), odometry)
    distance, hazard = monitor.compute_clearance(odometry.compose(Pose(0, 0, bearing)), 3.5)
    step_count = count_free_actions(costmap, start._replace(yaw=bearing), [Action.FORWARD] * 14)
    assert hazard is not Hazard.NONE
    resampling_error = 0.06
    assert -resampling_error < distance - step_count * 0.25 < 0.25 + resampling_error


def test_look_backs_off_beyond_blind_radius_and_faces_route():
    planner, costmap, start = create_planner(make_lane_area(-3.0))
    poses = execute_actions(planner.make_drivable(costmap, start, ROUTE))
    assert all(-2.82 < pose.x < 0.42 and abs(pose.y) < 0.34 for pose in poses)
    forward, left, _ = poses[-1].relative_pose_to(Pose(0.7, 0.0, 0.0))
    assert forward > BLIND_RADIUS_METRES
    assert abs(left) < forward * math.tan(math.radians(37))


def test_floor_that_no_reachable_pose_shows_becomes_impassable():
    planner, costmap, start = create_planner(make_lane_area(-0.6))
    assert count_free_actions(planner.restrict_costmap(costmap, True), start, ROUTE) == len(ROUTE)
    assert planner.make_drivable(costmap, start, ROUTE) is None
    assert count_free_actions(planner.restrict_costmap(costmap, True), start, ROUTE) == 1


def test_floor_that_looks_fail_to_show_becomes_impassable():
    planner, costmap, start = create_planner(make_lane_area(-3.0))
    for _ in range(2):
        assert planner.make_drivable(costmap, start, ROUTE)
        assert not planner.continue_look(costmap, start, [])
    assert count_free_actions(planner.restrict_costmap(costmap, True), start, ROUTE) == 1


def test_floor_map_keeps_positions_when_grid_grows():
    planner, _, _ = create_planner(make_lane_area(-3.0))
    grid, far_pose = planner.occupancy.grid, Pose(-12.0, -9.0, 0.0)
    grid.expand_around(far_pose.x, far_pose.y)
    planner.integrate_area(make_lane_area(0.0), ORIGIN, far_pose, CameraModel.from_camera(CAMERA))
    costmap = planner.restrict_costmap(Costmap.from_occupancy(planner.occupancy, False), False)
    assert count_free_actions(costmap, grid.to_grid_frame(Pose(-2.0, 0.0, 0.0)), ROUTE * 2) == 9
