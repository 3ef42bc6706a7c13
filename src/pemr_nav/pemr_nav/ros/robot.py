"""The navigator's interface to a simulated or real robot: receives frames, sends commands."""

import math
import time
import uuid
from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Header

from eqa_core import EqaError
from eqa_core.camera_model import BASE_FRAME
from eqa_core.image_decoding import read_rgb
from eqa_core.motion import Action
from eqa_core.observation import CameraImage, Observation
from eqa_core.results import Navigator, View
from eqa_core.ros.cameras import CameraSubscriber
from eqa_core.ros.clock import make_timeout_clock
from eqa_core.ros.geometry import to_stamp_message
from eqa_core.sensor_messages import to_nanoseconds
from eqa_core.transform_tree import TransformTree
from eqa_interfaces.msg import MotionCommand, MotionResult
from pemr_nav.base.free_space import request_predicted_scan
from pemr_nav.base.laser_scan import Scan
from pemr_nav.ros.drivable_area_topics import DrivableAreaSubscriber
from pemr_nav.ros.polling import PollingTask, poll_until

FRAME_BUFFER_SIZE = 8  # a frame may arrive before the result that references it
RESEND_INTERVAL_SECONDS = 0.5
MAX_FRAME_AGE_SECONDS = 1.0
FROZEN_CAMERA_MOVE_COUNT = 2
MAX_SCAN_RANGE_METRES = 20.0  # of the predicted scan


class RobotClient:
    def __init__(
        self, node: Node, topic: str, transforms: TransformTree, on_event: Callable[[], None]
    ) -> None:
        self._on_event, self._read_time = on_event, make_timeout_clock(node)
        self._frames: deque[Observation] = deque(maxlen=FRAME_BUFFER_SIZE)
        self._pending_id = ""
        self._frame_id = ""
        self._result: MotionResult | None = None
        self.is_real = False
        self._last_rgb: np.ndarray | None = None
        self._frozen_move_count = 0
        self._command_publisher = node.create_publisher(MotionCommand, "eqa/command", 10)
        self._free_space_publisher = node.create_publisher(LaserScan, "eqa/free_space", 1)
        node.create_subscription(MotionResult, "eqa/command_result", self._on_result, 10)
        self._area_subscriber = DrivableAreaSubscriber(node)
        self.camera = CameraSubscriber(node, topic, transforms, read_rgb, self._on_image)

    @property
    def frames(self) -> tuple[Observation, ...]:
        """The latest colour-only observations, oldest first."""
        return tuple(self._frames)

    @property
    def is_halted(self) -> bool:
        """Whether the last `halt` needs no further messages."""
        return True

    def get_missing_dependencies(self) -> list[str]:
        """Return a description of each input or subscriber that driving still requires."""
        missing = self._list_missing_frames()
        if not self._command_publisher.get_subscription_count():
            missing.append(f"a subscriber to {self._command_publisher.topic_name}")
        return missing

    def execute_action(
        self, action: Action, timeout_seconds: float
    ) -> PollingTask[tuple[Observation, bool]]:
        """Return the colour-only observation after the move, and whether the move was blocked."""
        command = MotionCommand(id=uuid.uuid4().hex, action=int(action))
        self._pending_id, self._result = command.id, None
        last_send_time = -math.inf

        def resend_and_poll() -> MotionResult | None:
            nonlocal last_send_time
            if self._result is None and time.monotonic() - last_send_time > RESEND_INTERVAL_SECONDS:
                self._command_publisher.publish(command)
                last_send_time = time.monotonic()
            return self._result

        result = yield from poll_until(
            resend_and_poll,
            timeout_seconds,
            lambda: f"a result for {self._command_publisher.topic_name}. Check the base driver.",
            self._read_time,
        )
        if result.fault:
            raise EqaError(f"The base did not move: {result.fault}")
        frame = yield from poll_until(
            lambda: self._find_result_frame(result),
            timeout_seconds,
            lambda: f"{self._describe_frame('the frame that follows a move')}.",
            self._read_time,
        )
        if result.next_frame:
            self._check_frozen_camera(frame, action != Action.STOP and not result.collided)
            frame = replace(frame, drivable_area=self._area_subscriber.take_area())
        return frame, result.collided

    def create_header(self, observation: Observation) -> Header:
        """Return the header of the image message that `observation` came from."""
        return Header(stamp=to_stamp_message(observation.stamp_ns), frame_id=self._frame_id)

    def publish_free_space(self, navigator: Navigator, header: Header, view: View) -> None:
        """Publish the predicted scan of `view`, which the collision monitor adds to its sensors."""
        has_subscriber = self._free_space_publisher.get_subscription_count()
        if has_subscriber and (scan := request_predicted_scan(navigator, view)):
            self._free_space_publisher.publish(_to_scan_message(scan, header))

    def halt(self) -> None:
        """Stop a real base before its heartbeat times out. A simulated move has already ended."""
        if self.is_real:
            self._command_publisher.publish(
                MotionCommand(id=uuid.uuid4().hex, action=int(Action.STOP))
            )

    def get_diagnostics(self) -> dict[str, object]:
        """Return keys and values for /diagnostics."""
        return {"frame age (s)": self.camera.age}

    def destroy_clients(self) -> None:
        """Destroy the action clients, which a node does not destroy with itself."""

    def _list_missing_frames(self) -> list[str]:
        return [] if self.camera.age < MAX_FRAME_AGE_SECONDS else [self._describe_frame("a frame")]

    def _find_result_frame(self, result: MotionResult) -> Observation | None:
        if result.next_frame:
            return self._frames[-1] if self._frames else None
        stamp_ns = to_nanoseconds(result.frame_stamp)
        return next((frame for frame in self._frames if frame.stamp_ns == stamp_ns), None)

    def _check_frozen_camera(self, frame: Observation, moved: bool) -> None:
        rgb = frame.color.pixels
        is_unchanged = self._last_rgb is not None and np.array_equal(rgb, self._last_rgb)
        self._frozen_move_count = self._frozen_move_count + moved if is_unchanged else 0
        self._last_rgb = rgb
        if self._frozen_move_count >= FROZEN_CAMERA_MOVE_COUNT:
            self._frozen_move_count = 0
            raise EqaError(
                f"{self.camera.topic} is frozen: its image did not change over "
                f"{FROZEN_CAMERA_MOVE_COUNT} moves. Check the camera driver."
            )

    def _describe_frame(self, description: str) -> str:
        cause = f" ({self.camera.last_error})" if self.camera.last_error else ""
        return f"{description} on {self.camera.topic}{cause}"

    def _on_image(self, header: Header, image: CameraImage) -> None:
        self._frame_id = header.frame_id
        self._frames.append(Observation(image, stamp_ns=to_nanoseconds(header.stamp)))
        self._on_event()

    def _on_result(self, result: MotionResult) -> None:
        if result.id == self._pending_id and self._result is None:
            self._result = result
            if result.next_frame:
                self.is_real = True
                self._frames.clear()
            self._on_event()


def _to_scan_message(scan: Scan, header: Header) -> LaserScan:
    return LaserScan(
        header=Header(stamp=header.stamp, frame_id=BASE_FRAME),
        angle_min=scan.angle_min,
        angle_max=scan.angle_min + scan.angle_increment * (len(scan.ranges) - 1),
        angle_increment=scan.angle_increment,
        range_min=scan.range_min,
        range_max=MAX_SCAN_RANGE_METRES,
        ranges=scan.ranges.tolist(),
    )
