"""motion:=nav2 over rclpy: the navigator and nav2_watchdog against a mock of Nav2."""

import math
import os
import signal
from functools import partial

import pytest

from ros_support import HOUSE, QUESTION, open_private_graph

# isort: split
pytest.importorskip("nav2_msgs.action", reason="needs nav2_msgs")

from action_msgs.msg import GoalStatus
from action_msgs.srv import CancelGoal
from nav2_msgs.action import NavigateToPose
from rclpy.action import ActionClient
from rclpy.task import Future
from std_srvs.srv import Trigger

from eqa_core import EqaError
from eqa_core.ros.geometry import to_pose_message
from eqa_qa_node.ros.node import AnswererNode
from eqa_sim_bridge.ros.node import SimNode
from nav2_mock import MockNav2
from pemr_nav.ros.nav2_monitor import generate_goal_id, to_uuid_message
from pemr_nav.ros.nav2_watchdog_node import Nav2WatchdogNode
from pemr_nav.ros.node import NavigatorNode
from test_ros_navigator import FakeAnswerer

PROGRESS_TIMEOUT_SECONDS = 3600.0  # except in the test of a stall
runs_soak_tests = pytest.mark.skipif(not os.environ.get("EQA_NAV2"), reason="set EQA_NAV2=1")


class Nav2Stack:
    def __init__(self, graph, **sim_parameters):
        self.graph = graph
        self.sim = graph.add_node(SimNode, continuous=True, **{"house": HOUSE} | sim_parameters)
        self.nav2 = graph.add_node(partial(MockNav2, self.sim))
        self.other_client = ActionClient(graph.node, NavigateToPose, "navigate_to_pose")
        graph.cleanup.callback(self.other_client.destroy)

    def start_driving(self):
        """Return the Ask goal, and its Nav2 goal once that is active."""
        goal = self.graph.send_goal()
        return goal, self.graph.wait_until(lambda: self.nav2.active)

    def send_other_goal(self, **options):
        goal = NavigateToPose.Goal()
        goal.pose.pose = to_pose_message(self.sim.drive.odometry)
        self.graph.wait_until(self.other_client.server_is_ready)
        return self.graph.wait_for_future(self.other_client.send_goal_async(goal, **options))

    def wait_for_status(self, handle):
        self.graph.wait_until(lambda: not handle.is_active)
        return handle.status


@pytest.fixture(scope="module")
def shared_stack():
    with open_private_graph() as graph:
        stack = Nav2Stack(graph, question=QUESTION)
        FakeAnswerer(graph.node)
        stack.navigator = graph.add_node(
            NavigatorNode, motion="nav2", progress_timeout=PROGRESS_TIMEOUT_SECONDS
        )
        yield stack


@pytest.fixture
def stack(shared_stack):
    nav2 = shared_stack.nav2
    nav2.behavior, nav2.acceptance, nav2.goals = "stall", None, []
    shared_stack.navigator.navigator.clear_map()
    yield shared_stack
    shared_stack.graph.wait_until(lambda: not nav2.active)
    assert not nav2.has_driven_two_goals


def test_robot_maps_while_nav2_drives_and_the_last_goal_is_ended(stack):
    stack.nav2.behavior, start = "drive", stack.sim.drive.pose
    result = stack.graph.ask_question(max_actions=8)
    assert result.outcome == "answered", result.message
    assert max(map(abs, start.relative_pose_to(stack.sim.drive.pose))) > 0.2
    assert len(stack.navigator.navigator.map_builder.keyframes) > 1
    assert len(stack.nav2.goals) < len(result.actions)  # viewpoints, not steps
    for goal in stack.nav2.goals:
        if isinstance(goal.request, NavigateToPose.Goal):
            header = goal.request.pose.header
            assert (header.frame_id, header.stamp.sec) == ("odom", 0)


def test_rejected_goal_ends_the_question(stack):
    stack.nav2.behavior = "reject"
    result = stack.graph.ask_question()
    assert (result.outcome, "lifecycle" in result.message) == ("fault", True)


def test_aborted_goals_are_replaced_and_then_end_the_question(stack):
    stack.nav2.behavior = "abort"
    result = stack.graph.ask_question()
    assert result.outcome == "fault"
    assert "Nav2 failed 6 goals" in result.message
    assert "208. No path." in result.message


def test_stalled_goal_is_cancelled_and_replaced(stack, monkeypatch):
    driver = stack.navigator._robot._driver
    monkeypatch.setattr(driver, "_settings", type(driver._settings)(progress_timeout=0.05))
    result = stack.graph.ask_question()
    assert (result.outcome, "No progress" in result.message) == ("fault", True)
    assert [goal.status for goal in stack.nav2.goals] == [GoalStatus.STATUS_CANCELED] * 6


def test_goal_that_is_accepted_after_a_stop_is_cancelled(stack):
    nav2, request_count = stack.nav2, stack.nav2.request_count
    nav2.acceptance = Future(executor=nav2.executor)
    goal = stack.graph.send_goal()
    stack.graph.wait_until(lambda: nav2.request_count > request_count)
    stack.graph.call_service(Trigger, "eqa/stop")
    assert stack.graph.wait_for_result(goal).outcome == "cancelled"
    assert not stack.navigator.is_ready_to_exit()
    nav2.acceptance.set_result(None)
    handle = stack.graph.wait_until(lambda: nav2.goals)[0]
    assert stack.wait_for_status(handle) == GoalStatus.STATUS_CANCELED
    stack.graph.wait_until(stack.navigator.is_ready_to_exit)


def test_pre_empted_question_ends_and_leaves_the_other_goal_running(stack):
    goal, _ = stack.start_driving()
    other = stack.send_other_goal()
    stack.nav2.has_driven_two_goals = False
    for result in (stack.graph.wait_for_result(goal), stack.graph.ask_question()):
        assert (result.outcome, "another client's goal" in result.message) == ("fault", True)
    assert bytes(stack.nav2.active.goal_id.uuid) == bytes(other.goal_id.uuid)
    other.cancel_goal_async()


@pytest.mark.parametrize("ending", ["cancel", "prepare_shutdown", "prepare_suspend"])
def test_ending_the_question_cancels_the_goal(stack, ending):
    goal, handle = stack.start_driving()
    (goal.cancel_goal_async if ending == "cancel" else getattr(stack.navigator, ending))()
    assert stack.wait_for_status(handle) == GoalStatus.STATUS_CANCELED
    assert stack.graph.wait_for_result(goal).outcome == "cancelled"


def test_cancellation_by_another_client_ends_the_question(stack, monkeypatch):
    monkeypatch.setattr("pemr_nav.ros.nav2_client.HEARTBEAT_GAP_SECONDS", math.inf)
    goal, handle = stack.start_driving()
    action = "navigate_to_pose" if isinstance(handle.request, NavigateToPose.Goal) else "spin"
    stack.graph.call_service(CancelGoal, f"{action}/_action/cancel_goal")  # a zero id means all
    assert "Another client cancelled" in stack.graph.wait_for_result(goal).message


def test_watchdog_cancels_only_the_goal_of_a_silent_navigator(monkeypatch):
    monkeypatch.setattr("pemr_nav.ros.nav2_watchdog_node.HEARTBEAT_TIMEOUT_SECONDS", 0.0)
    with open_private_graph() as graph:
        stack = Nav2Stack(graph)
        stack.nav2.behavior = "stall"
        graph.add_node(Nav2WatchdogNode)
        stack.send_other_goal(goal_uuid=to_uuid_message(generate_goal_id()))
        handle = graph.wait_until(lambda: stack.nav2.goals)[0]
        assert stack.wait_for_status(handle) == GoalStatus.STATUS_CANCELED
        stack.send_other_goal()
        graph.spin_for(0.4)
        assert stack.nav2.goals[-1].status == GoalStatus.STATUS_EXECUTING


def test_navigator_without_viewpoints_is_refused():
    with open_private_graph() as graph, pytest.raises(EqaError, match="needs viewpoints"):
        graph.add_node(NavigatorNode, motion="nav2", navigator="forward")


@runs_soak_tests
@pytest.mark.parametrize("name", ["SIGINT", "SIGHUP", "SIGTSTP", "SIGKILL"])
def test_signal_to_the_navigator_process_cancels_the_goal(name):
    with open_private_graph() as graph:
        stack = Nav2Stack(graph)
        stack.nav2.behavior = "stall"
        FakeAnswerer(graph.node)
        process = graph.start_node("navigator", motion="nav2")
        graph.wait_until_healthy("navigator")
        _, handle = stack.start_driving()
        process.send_signal(getattr(signal, name))
        if name == "SIGKILL":
            graph.add_node(Nav2WatchdogNode)
        assert stack.wait_for_status(handle) == GoalStatus.STATUS_CANCELED
        process.kill()


@runs_soak_tests
def test_whole_search_and_return_to_the_start():
    with open_private_graph() as graph:
        stack = Nav2Stack(graph, question=QUESTION, start="50")
        start = stack.sim.drive.pose
        graph.add_node(NavigatorNode, motion="nav2")
        graph.add_node(AnswererNode)
        graph.add_node(Nav2WatchdogNode)
        result = graph.ask_question()
        assert result.answer == stack.sim.episode.truth, result.message
        assert graph.ask_question("go back to the start").answer == "arrived"
        assert math.dist(start[:2], stack.sim.drive.pose[:2]) < 0.7
        assert stack.sim.drive.contacts == 0
