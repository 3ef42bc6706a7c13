"""Plans as Nav2 goals, in simulated time."""

import math

import pytest

from eqa_core import EqaError
from eqa_core.motion import Action, Pose
from eqa_core.question import Question
from eqa_lab.nav2_simulator import Nav2Simulator
from eqa_sim_bridge.hardware import IDEAL_HARDWARE
from eqa_sim_bridge.world import World
from pemr_nav.nav2.goals import GoalState, NavigateGoal, SpinGoal
from pemr_nav.nav2.plan_conversion import find_viewpoint
from pemr_nav.navigators import load_navigator
from pemr_nav.ros.launch_parameters import select_robot_nodes
from rooms import build_two_room_house

FORWARD, LEFT, RIGHT = Action.FORWARD, Action.LEFT, Action.RIGHT
START = Pose(1.0, 1.3, 0.0)


@pytest.fixture(scope="module")
def navigator():
    return load_navigator("pemr-map", None, "cpu")


class DrivenRobot:
    """Maps each view, and follows given plans instead of the search's."""

    def __init__(self, navigator):
        navigator.reset(Question("color", "sofa"))
        self.navigator, self.goals = navigator, []
        self.simulator = Nav2Simulator(
            World(build_two_room_house()), START, navigator, IDEAL_HARDWARE
        )
        self.nav2, send_goal = self.simulator.nav2, self.simulator.nav2.send_goal
        self.nav2.send_goal = lambda goal: (self.goals.append(goal), send_goal(goal))
        self.map_view()

    def map_view(self):
        self.navigator.map_builder.add_view(self.simulator.capture().observation.view)

    def execute_action(self, plan):
        self.navigator.plan = plan[1:]
        self.simulator.step(plan[0])
        self.map_view()
        return self.navigator.plan

    def execute_plan(self, plan):
        for _ in range(100):
            if not (plan := self.execute_action(plan)):
                return self.simulator.pose
        raise AssertionError("The plan did not end.")


def test_viewpoint_is_the_end_of_the_last_step():
    viewpoint = find_viewpoint(
        Pose(1, 2, 0), [FORWARD] * 4 + [LEFT] * 10 + [FORWARD] * 2 + [RIGHT] * 30, 0.25
    )
    assert viewpoint.pose == pytest.approx((2, 2.5, math.pi / 2))
    assert viewpoint.sweep_angle == pytest.approx(-1.5 * math.pi)
    assert find_viewpoint(START, [LEFT], 0.25) is None


def test_plan_becomes_one_navigation_goal_and_one_spin(navigator):
    robot = DrivenRobot(navigator)
    end = robot.execute_plan([FORWARD] * 6 + [LEFT] * 30)
    assert [type(goal) for goal in robot.goals] == [NavigateGoal, SpinGoal]
    assert robot.goals[0].pose == pytest.approx((2.5, 1.3, 0), abs=1e-6)
    assert robot.goals[1].angle == pytest.approx(1.5 * math.pi, abs=0.3)
    assert math.dist(end[:2], (2.5, 1.3)) < 0.3
    assert len(navigator.map_builder.keyframes) > 8


def test_step_within_the_goal_tolerance_still_moves_the_robot(navigator):
    assert DrivenRobot(navigator).execute_plan([FORWARD]).x - START.x > 0.15


def test_changed_plan_and_stop_cancel_the_goal(navigator):
    robot = DrivenRobot(navigator)
    robot.execute_action([FORWARD] * 8)
    assert robot.nav2.get_goal_state() is GoalState.ACTIVE
    robot.execute_action([RIGHT] * 10)
    assert isinstance(robot.goals[-1], SpinGoal)
    robot.simulator.step(Action.STOP)
    assert robot.nav2.get_goal_state() is GoalState.CANCELLED


def test_aborted_viewpoint_is_not_chosen_again(navigator):
    robot = DrivenRobot(navigator)
    robot.nav2.get_goal_state = lambda: GoalState.ABORTED
    assert robot.execute_action([FORWARD] * 8) == []
    decision = navigator.decide(robot.simulator.capture().observation.view, False)
    pose = START
    for action in (decision.action, *navigator.plan):
        pose = pose.apply_action(action)
        assert math.dist(pose[:2], (3.0, 1.3)) > 0.3


def test_slow_decision_keeps_the_map_but_an_odometry_jump_clears_it(navigator, monkeypatch):
    monkeypatch.setattr("eqa_lab.nav2_simulator.TICKS_PER_DECISION", 24)  # 1.2 rad of a spin
    robot = DrivenRobot(navigator)
    semantic_map = navigator.map_builder.semantic_map
    robot.execute_plan([LEFT] * 30)
    assert navigator.map_builder.semantic_map is semantic_map
    monkeypatch.undo()
    plan = robot.execute_action([LEFT] * 30)
    robot.simulator.drive.odometry = Pose(4.0, 0.0, 0.0)
    robot.execute_action(plan)
    assert navigator.map_builder.semantic_map is not semantic_map


def test_motion_selects_the_launched_nodes():
    assert "base_driver" in select_robot_nodes({"navigator": {}}, ["max_speed"])
    parameters = {"navigator": {"motion": "nav2"}}
    assert select_robot_nodes(parameters, ["motion"]) == ("navigator", "answerer", "nav2_watchdog")
    with pytest.raises(EqaError, match="max_speed configures base_driver"):
        select_robot_nodes(parameters, ["max_speed"])
    with pytest.raises(EqaError, match="expected base_driver or nav2"):
        select_robot_nodes({"navigator": {"motion": "nav3"}}, [])
