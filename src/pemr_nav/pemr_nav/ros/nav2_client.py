"""Sends goals to Nav2's navigate_to_pose and spin actions. It needs nav2_msgs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from action_msgs.msg import GoalStatus
from geometry_msgs.msg import PoseStamped
from nav2_msgs.action import NavigateToPose, Spin
from rclpy.action import ActionClient
from rclpy.duration import Duration
from rclpy.qos import qos_profile_sensor_data
from rclpy.task import Future
from std_msgs.msg import Empty, Header

from eqa_core import EqaError
from eqa_core.camera_model import ODOM_FRAME
from eqa_core.ros.clock import make_timeout_clock
from eqa_core.ros.geometry import to_pose_message
from eqa_core.ros.node import EqaNode
from pemr_nav.nav2.goals import Goal, GoalState, NavigateGoal
from pemr_nav.ros.nav2_monitor import (
    HEARTBEAT_TIMEOUT_SECONDS,
    NAVIGATE_ACTION,
    SPIN_ACTION,
    Nav2GoalMonitor,
    generate_goal_id,
    to_uuid_message,
)

CANCEL_RETRY_SECONDS = 0.2
SPIN_TIME_ALLOWANCE_SECONDS = 60
# The watchdog may have cancelled a goal if the heartbeat paused for this long; delivery varies.
HEARTBEAT_GAP_SECONDS = 0.7 * HEARTBEAT_TIMEOUT_SECONDS
RESULT_STATES = {
    GoalStatus.STATUS_SUCCEEDED: GoalState.SUCCEEDED,
    GoalStatus.STATUS_CANCELED: GoalState.CANCELLED,
}
FOREIGN_GOAL_FAULT = "Nav2 is driving to another client's goal. Ask again once that has ended."


@dataclass
class SentGoal:
    action: str
    goal_id: bytes
    send_time: float
    state: GoalState = GoalState.ACTIVE
    is_acknowledged: bool = False
    is_cancel_requested: bool = False
    fault: str = ""


class Nav2GoalClient:
    """Implements GoalClient. It judges by a goal's status, since Humble's results are empty."""

    def __init__(self, node: EqaNode, timeout_seconds: float, on_event: Callable[[], None]) -> None:
        """`timeout_seconds` is allowed for Nav2 to accept a goal."""
        self.failure_message, self.frame_id = "", ODOM_FRAME
        self._node, self._timeout_seconds, self._on_event = node, timeout_seconds, on_event
        self._monitor, self._read_time = Nav2GoalMonitor(node), make_timeout_clock(node)
        self._clients = {
            NAVIGATE_ACTION: ActionClient(node, NavigateToPose, NAVIGATE_ACTION),
            SPIN_ACTION: ActionClient(node, Spin, SPIN_ACTION),
        }
        self._goal: SentGoal | None = None
        self._heartbeat_time = self._heartbeat_gap_end_time = -math.inf
        node.create_subscription(
            Empty, "eqa/heartbeat", self._on_heartbeat, qos_profile_sensor_data
        )
        node.create_steady_timer(CANCEL_RETRY_SECONDS, self._cancel_abandoned_goals)

    @property
    def has_active_goal(self) -> bool:
        return bool(self._goal and self._goal.state is GoalState.ACTIVE)

    def list_missing_servers(self) -> list[str]:
        """Return the absolute name of each action that has no server."""
        return [
            self._node.resolve_topic_name(action)
            for action, client in self._clients.items()
            if not client.server_is_ready()
        ]

    def send_goal(self, goal: Goal) -> None:
        if self._monitor.has_foreign_goal():
            raise EqaError(FOREIGN_GOAL_FAULT)
        if isinstance(goal, NavigateGoal):
            # With a zero stamp, Nav2 uses the latest transform to its global frame.
            pose = PoseStamped(
                header=Header(frame_id=self.frame_id), pose=to_pose_message(goal.pose)
            )
            action, request = NAVIGATE_ACTION, NavigateToPose.Goal(pose=pose)
        else:
            allowance = Duration(seconds=SPIN_TIME_ALLOWANCE_SECONDS).to_msg()
            action, request = (
                SPIN_ACTION,
                Spin.Goal(target_yaw=float(goal.angle), time_allowance=allowance),
            )
        self._goal = sent = SentGoal(action, generate_goal_id(), self._read_time())
        response = self._clients[action].send_goal_async(
            request, goal_uuid=to_uuid_message(sent.goal_id)
        )
        response.add_done_callback(partial(self._on_response, sent))

    def cancel_goal(self) -> None:
        if (goal := self._goal) and goal.state is GoalState.ACTIVE:
            goal.is_cancel_requested = True
            self._monitor.cancel_goal(goal.action, goal.goal_id)

    def get_goal_state(self) -> GoalState:
        if (goal := self._goal) is None:
            return GoalState.CANCELLED
        if goal.state is GoalState.ACTIVE:
            self._check_server(goal)
        if goal.fault:
            raise EqaError(goal.fault)
        if not goal.is_cancel_requested and self._monitor.has_foreign_goal():
            raise EqaError(FOREIGN_GOAL_FAULT)
        return goal.state

    def clear_fault(self) -> None:
        """Keep the latest goal's fault from ending the next question too."""
        if self._goal:
            self._goal.fault = ""

    def destroy_clients(self) -> None:
        for client in self._clients.values():
            client.destroy()

    def _check_server(self, goal: SentGoal) -> None:
        if not self._clients[goal.action].server_is_ready():
            goal.fault = f"Nav2's {goal.action} server ended during a goal."
        elif (
            not goal.is_acknowledged and self._read_time() - goal.send_time > self._timeout_seconds
        ):
            goal.fault = f"Nav2 did not accept a {goal.action} goal in {self._timeout_seconds:g} s."
        if goal.fault:
            goal.state, goal.is_cancel_requested = GoalState.CANCELLED, True

    def _cancel_abandoned_goals(self) -> None:
        """This also reaches a goal that was accepted late, or that a killed navigator left."""
        goal = self._goal
        for action, goal_id in self._monitor.list_own_goals():
            if goal is None or goal.goal_id != goal_id or goal.is_cancel_requested:
                self._monitor.cancel_goal(action, goal_id)

    def _on_heartbeat(self, _: Empty) -> None:
        now = self._read_time()
        if now - self._heartbeat_time > HEARTBEAT_GAP_SECONDS:
            self._heartbeat_gap_end_time = now
        self._heartbeat_time = now

    def _has_heartbeat_paused(self, goal: SentGoal) -> bool:
        is_paused = self._read_time() - self._heartbeat_time > HEARTBEAT_GAP_SECONDS
        return is_paused or self._heartbeat_gap_end_time >= goal.send_time

    def _on_response(self, goal: SentGoal, response: Future) -> None:
        goal.is_acknowledged, handle = True, response.result()
        if handle.accepted:
            handle.get_result_async().add_done_callback(partial(self._on_result, goal))
            if goal.is_cancel_requested:
                self._monitor.cancel_goal(goal.action, goal.goal_id)
            return
        goal.state = GoalState.ABORTED
        if not goal.is_cancel_requested:
            goal.fault = (
                f"Nav2 rejected a {goal.action} goal. "
                "Check that its lifecycle nodes are active, and that the robot is localised."
            )
        self._on_event()

    def _on_result(self, goal: SentGoal, response: Future) -> None:
        goal.state = RESULT_STATES.get(response.result().status, GoalState.ABORTED)
        self.failure_message = _describe_error(response.result().result)
        is_expected = goal.is_cancel_requested or self._has_heartbeat_paused(goal)
        if goal.state is GoalState.CANCELLED and not is_expected:
            goal.fault = "Another client cancelled the Nav2 goal."
        self._on_event()


def _describe_error(result: Any) -> str:
    """Humble's results have neither field."""
    code, message = getattr(result, "error_code", 0), getattr(result, "error_msg", "")
    return f"Its last error was {code}. {message}".strip() if code else message
