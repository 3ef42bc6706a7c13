"""The tour and the command that measure localisation."""

from itertools import islice

import numpy as np

from eqa_core.motion import Pose
from eqa_lab.evaluation.touring import generate_tour_actions
from eqa_sim_bridge.hardware import HardwareConfig
from eqa_sim_bridge.simulator import Simulator
from eqa_sim_bridge.world import World
from rooms import build_two_room_house


def test_tour_revisits_both_rooms_without_contact_despite_wheel_slip():
    world = World(build_two_room_house())
    simulator, poses = Simulator(world, Pose(1.0, 1.0, 0.0), HardwareConfig("realistic")), []
    for action in islice(generate_tour_actions(simulator, np.random.default_rng(0)), 500):
        simulator.step(action)
        poses.append(simulator.pose)
    assert np.count_nonzero(np.diff(np.array(poses)[:, 0] > 4)) >= 3
    assert simulator.contacts == 0


def test_localization_refuses_a_single_house(eqa):
    status, _, error = eqa("localization", "--houses", "1000000")
    assert (status, "two or more houses" in error) == (2, True)
