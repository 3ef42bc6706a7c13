"""The navigator's interface to a robot that Nav2 drives."""

import math
from collections.abc import Callable

from nav_msgs.msg import Odometry

from eqa_core import EqaError
from eqa_core.motion import ORIGIN, TURN_ANGLE_RADIANS, Action, Pose
from eqa_core.observation import Observation
from eqa_core.results import Navigator
from eqa_core.ros.cameras import LATEST_BEST_EFFORT_QOS
from eqa_core.ros.node import EqaNode
from eqa_core.sensor_messages import read_base_pose
from eqa_core.transform_tree import TransformTree
from pemr_nav.nav2.driver import MIN_TRAVEL_METRES, Nav2Driver
from pemr_nav.nav2.settings import MotionSettings
from pemr_nav.ros.polling import PollingTask, poll_until
from pemr_nav.ros.robot import RobotClient
from pemr_nav.ros.sensor_sync import MAX_READING_AGE_SECONDS, SENSOR_TIMEOUT_SECONDS
from pemr_nav.ros.settings import NavigatorSettings
from pemr_nav.search.navigator import MapNavigator


def create_robot_client(
    node: EqaNode,
    navigator: Navigator,
    settings: NavigatorSettings,
    transforms: TransformTree,
    on_event: Callable[[], None],
) -> RobotClient:
    """Return the client that the node's parameter `motion` selects."""
    motion = node.read_settings(MotionSettings)
    if not motion.uses_nav2:
        return RobotClient(node, settings.image_topic, transforms, on_event)
    if not isinstance(navigator, MapNavigator):
        raise EqaError(
            f"motion is nav2, which needs viewpoints, but the navigator {settings.navigator} "
            "plans none. Use pemr-map or frontier."
        )
    return Nav2RobotClient(node, navigator, settings, motion, transforms, on_event)


class Nav2RobotClient(RobotClient):
    def __init__(
        self,
        node: EqaNode,
        navigator: MapNavigator,
        settings: NavigatorSettings,
        motion: MotionSettings,
        transforms: TransformTree,
        on_event: Callable[[], None],
    ) -> None:
        try:
            from pemr_nav.ros.nav2_client import Nav2GoalClient
        except ImportError as error:
            raise EqaError(
                f"motion is nav2, which needs nav2_msgs ({error}). "
                "Install ros-$ROS_DISTRO-nav2-msgs."
            ) from None
        super().__init__(node, settings.image_topic, transforms, on_event)
        self.is_real, self._transforms = True, transforms
        self._odometry = self._last_odometry = ORIGIN
        self._odometry_time = -math.inf
        self._odometry_topic = node.resolve_topic_name(settings.odom_topic)
        self._client = Nav2GoalClient(node, settings.step_timeout, on_event)
        self._driver = Nav2Driver(
            navigator, self._client, motion, self._read_odometry, self._read_time
        )
        node.create_subscription(
            Odometry, settings.odom_topic, self._on_odometry, LATEST_BEST_EFFORT_QOS
        )

    @property
    def is_halted(self) -> bool:
        return not self._client.has_active_goal

    def get_missing_dependencies(self) -> list[str]:
        missing = self._list_missing_frames()
        if self._read_time() - self._odometry_time > MAX_READING_AGE_SECONDS:
            missing.append(f"odometry on {self._odometry_topic}")
        return missing + [f"Nav2's action {name}" for name in self._client.list_missing_servers()]

    def execute_action(
        self, action: Action, timeout_seconds: float
    ) -> PollingTask[tuple[Observation, bool]]:
        """Return the next frame after one action's motion. Nav2 reports no blocked steps."""
        yield from self._driver.execute_action(action, timeout_seconds)
        self._frames.clear()
        frame = yield from poll_until(
            lambda: self._frames[-1] if self._frames else None,
            timeout_seconds,
            lambda: f"{self._describe_frame('the frame that follows a move')}.",
            self._read_time,
        )
        x, y, yaw = self._last_odometry.relative_pose_to(self._odometry)
        self._last_odometry = self._odometry
        has_moved = math.hypot(x, y) > MIN_TRAVEL_METRES or abs(yaw) > TURN_ANGLE_RADIANS / 2
        self._check_frozen_camera(frame, action != Action.STOP and has_moved)
        return frame, False

    def halt(self) -> None:
        self._driver.halt()
        self._client.clear_fault()

    def get_diagnostics(self) -> dict[str, object]:
        return super().get_diagnostics() | {"Nav2 goal": "none" if self.is_halted else "active"}

    def destroy_clients(self) -> None:
        self._client.destroy_clients()

    def _read_odometry(self) -> Pose:
        if self._read_time() - self._odometry_time > SENSOR_TIMEOUT_SECONDS:
            raise EqaError(
                f"No odometry on {self._odometry_topic} for {SENSOR_TIMEOUT_SECONDS:g} s."
            )
        return self._odometry

    def _on_odometry(self, odometry: Odometry) -> None:
        if pose := read_base_pose(odometry, self._transforms):
            self._odometry, self._odometry_time = pose, self._read_time()
            self._client.frame_id = odometry.header.frame_id or self._client.frame_id
