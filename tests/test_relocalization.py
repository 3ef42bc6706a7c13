"""MapBuilder after a restart, when it is carried, in another house, and with map -> odom."""

import math
from dataclasses import replace

import numpy as np
import pytest

from eqa_core.motion import ORIGIN, Action, Pose
from eqa_core.prior_map import PriorMap
from eqa_core.profile import SIM_PROFILE
from eqa_perception.backends import load_map_perception
from eqa_perception.mapping.grid import FINE_CELL_METRES
from eqa_perception.mapping.map_builder import MapBuilder
from eqa_perception.mapping.map_state import copy_state, to_state_arrays
from eqa_sim_bridge.hardware import HardwareConfig
from eqa_sim_bridge.simulator import Simulator
from eqa_sim_bridge.world import World
from rooms import build_two_room_house, make_placement

FURNITURE = (
    make_placement("refrigerator", 3.5, 0.6, (0.7, 0.75, 1.8), "red"),
    make_placement("sofa", 0.6, 2.8, (1.8, 0.9, 0.85), "blue"),
    make_placement("wardrobe cabinet", 7.5, 1.2, (1.4, 0.6, 2.0), "green", room=1),
    make_placement("piano", 5.4, 0.9, (1.4, 0.6, 1.2), "black", room=1),
)
FIRST_ROOM, SECOND_ROOM = Pose(2.2, 1.8, 1.0), Pose(6.2, 2.6, -2.0)


class Robot:
    """Its odometry begins at zero."""

    def __init__(self, builder, world, start, depth=True):
        self.builder, self._start, self._depth = builder, start, depth
        self.simulator = Simulator(world, start, HardwareConfig("realistic"))

    def observe(self, external_origin=None, **fields):
        """With `external_origin`, an exact localiser gives the pose relative to that."""
        view = self.simulator.capture(self._depth).observation.view
        view = replace(view, pose=self._start.relative_pose_to(view.pose), **fields)
        if external_origin:
            pose = external_origin.relative_pose_to(self.simulator.pose)
            view = replace(view, map_transform=pose.compose(view.pose.relative_pose_to(ORIGIN)))
        self.builder.add_view(view, force_keyframe=True)

    def turn(self, keyframe_count=14, **fields):
        for _ in range(keyframe_count):
            self.observe(**fields)
            for _ in range(3):
                self.simulator.step(Action.LEFT)
        self.observe(**fields)

    def assert_localized(self):
        assert self.builder.is_localized
        error = self.simulator.pose.relative_pose_to(self.builder.pose)
        assert error == pytest.approx((0, 0, 0), abs=0.12)


@pytest.fixture(scope="module")
def house():
    return World(build_two_room_house(*FURNITURE))


@pytest.fixture(scope="module")
def model():
    return load_map_perception(SIM_PROFILE, None, "cpu")


@pytest.fixture(scope="module")
def state(house, model):
    """The map of both rooms, in the house's frame."""
    builder = MapBuilder(model)
    simulator = Simulator(house, Pose(2.0, 3.0, 0.0))
    for action in ([Action.LEFT] * 40 + [Action.FORWARD] * 16) + [Action.LEFT] * 40:
        if builder.is_keyframe_due(simulator.pose):
            view = simulator.capture().observation.view
            builder.add_view(replace(view, map_transform=ORIGIN))
        simulator.step(action)
    return builder.export_state()


@pytest.fixture
def builder(model, state):
    builder = MapBuilder(model)
    builder.resume_map(copy_state(state))
    return builder


def test_robot_relocalizes_after_a_restart_and_after_being_carried(builder, house, state):
    robot = Robot(builder, house, FIRST_ROOM)
    robot.observe()
    assert builder.count_localization_turns() > 30
    robot.turn()
    robot.assert_localized()
    assert len(builder.semantic_map.poses) == len(state.semantic_map.poses) + 16
    assert builder.count_localization_turns() == 0

    stored_map, robot.simulator.pose = builder.semantic_map, SECOND_ROOM
    robot.turn(1)
    assert builder.get_diagnostics()["localization"].startswith("uncertain")
    assert len(stored_map.poses) == len(state.semantic_map.poses) + 16
    robot.turn()
    robot.assert_localized()
    assert builder.semantic_map is stored_map


def test_another_house_with_the_same_walls_leaves_the_stored_map_unchanged(builder, state):
    furniture = (
        make_placement("bookshelf", 0.3, 0.9, (1.4, 0.4, 1.9), "white"),
        make_placement("bed", 2.9, 0.8, (1.4, 2.0, 0.6), "yellow"),
    )
    robot = Robot(builder, World(build_two_room_house(*furniture)), Pose(1.5, 2.5, 0.0))
    robot.turn(16)
    assert not builder.is_localized
    assert builder.count_localization_turns() == 0
    assert builder.get_diagnostics()["localization"].startswith("lost: no match")
    expected = to_state_arrays(state.semantic_map)
    np.testing.assert_equal(to_state_arrays(builder.export_state().semantic_map), expected)


def test_robot_without_range_sensors_needs_an_external_pose(builder, house):
    robot = Robot(builder, house, FIRST_ROOM, depth=False)
    robot.turn(2)
    assert (builder.is_localized, builder.count_localization_turns()) == (False, 0)
    assert "needs depth" in builder.get_diagnostics()["localization"]
    robot.observe(map_transform=FIRST_ROOM)
    robot.assert_localized()


def test_wrong_external_pose_is_not_trusted_after_a_restart(builder, house):
    robot = Robot(builder, house, FIRST_ROOM)
    robot.turn(external_origin=Pose(-4.0, 0.5, 0.3))
    robot.assert_localized()


def test_small_external_jump_is_followed_and_a_moved_frame_is_not(model, house):
    robot = Robot(builder := MapBuilder(model), house, FIRST_ROOM)
    robot.turn(2, map_transform=FIRST_ROOM)
    robot.assert_localized()
    semantic_map, before = builder.semantic_map, builder.pose
    robot.observe(map_transform=FIRST_ROOM._replace(x=FIRST_ROOM.x + 0.15))
    assert builder.pose == pytest.approx((before.x + 0.15, before.y, before.yaw))
    # As when a user gives AMCL its initial pose: the robot has not moved among its objects.
    robot.observe(map_transform=Pose(-7.0, 4.0, 2.0))
    assert math.dist(builder.pose[:2], before[:2]) < 0.2
    assert builder.semantic_map is semantic_map


def test_prior_map_fills_unobserved_cells_and_is_replaced_by_the_next(model, house):
    def read_cell(x, y):
        x, y, _ = builder.semantic_map.grid.to_grid_frame(Pose(x, y, 0))
        cells = builder.semantic_map.occupancy.to_occupancy_grid()
        return cells[int(y / FINE_CELL_METRES), int(x / FINE_CELL_METRES)]

    # Its columns run along y from -3 m, and its rows along -x from 16 m.
    cells, origin = np.zeros((320, 160), np.int8), Pose(16.0, -3.0, math.pi / 2)
    cells[40], cells[:, :20] = 100, -1
    start = Pose(1.0, 1.6, 0.0)
    robot = Robot(builder := MapBuilder(model), house, start)
    robot.observe(map_transform=start, prior_map=PriorMap(cells, 0.05, origin))
    assert [read_cell(13.975, 0), read_cell(12, 0), read_cell(12, -2.5)] == [100, 0, -1]
    assert 100 in [read_cell(x, 1.6) for x in (3.88, 3.94, 4.0)]  # a wall that only depth shows
    robot.observe(map_transform=start, prior_map=PriorMap(np.roll(cells, 40, 0), 0.05, origin))
    assert [read_cell(13.975, 0), read_cell(11.975, 0)] == [0, 100]
