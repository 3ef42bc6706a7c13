"""The nav2_watchdog node: cancels the navigator's Nav2 goal when its heartbeat stops."""

import time
from typing import Any

from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import Empty

from eqa_core.ros.clock import make_timeout_clock
from eqa_core.ros.node import EqaNode, HealthStatus
from pemr_nav.ros.nav2_monitor import HEARTBEAT_TIMEOUT_SECONDS, Nav2GoalMonitor

CHECK_PERIOD_SECONDS = 0.1
WALL_TIMEOUT_SECONDS = 5.0  # applies under use_sim_time if /clock has stopped too
WARNING_THROTTLE_SECONDS = 5.0
INTERVENTION_WARNING = "Cancelled a Nav2 goal: the navigator's heartbeat stopped."


class Nav2WatchdogNode(EqaNode):
    """Never cancels the goal of another client."""

    def __init__(self, **options: Any) -> None:
        super().__init__("nav2_watchdog", **options)
        self._monitor, self._read_time = Nav2GoalMonitor(self), make_timeout_clock(self)
        self._on_heartbeat(Empty())
        self.create_subscription(
            Empty, "eqa/heartbeat", self._on_heartbeat, qos_profile_sensor_data
        )
        self.create_steady_timer(CHECK_PERIOD_SECONDS, self._check_heartbeat)

    def get_health(self) -> HealthStatus:
        values: dict[str, object] = {"heartbeat age (s)": self._read_time() - self._heartbeat_time}
        return HealthStatus(values, INTERVENTION_WARNING * self._has_intervened)

    def prepare_shutdown(self) -> None:
        """The navigator may be ending too, without a chance to cancel."""
        self._cancel_goals()

    def _on_heartbeat(self, _: Empty) -> None:
        self._heartbeat_time, self._heartbeat_wall_time = self._read_time(), time.monotonic()
        self._has_intervened = False

    def _check_heartbeat(self) -> None:
        is_silent = (
            self._read_time() - self._heartbeat_time > HEARTBEAT_TIMEOUT_SECONDS
            or time.monotonic() - self._heartbeat_wall_time > WALL_TIMEOUT_SECONDS
        )
        if is_silent and self._cancel_goals():
            self._has_intervened = True
            self.get_logger().warning(
                INTERVENTION_WARNING, throttle_duration_sec=WARNING_THROTTLE_SECONDS
            )

    def _cancel_goals(self) -> bool:
        goals = self._monitor.list_own_goals()
        for action, goal_id in goals:
            self._monitor.cancel_goal(action, goal_id)
        return bool(goals)
