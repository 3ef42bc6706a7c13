"""Subscribes to odometry, depth and scans, and finds the readings that belong to a colour frame."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Header

from eqa_core import EqaError
from eqa_core.camera_model import ODOM_FRAME
from eqa_core.clock_offset import SourceClock
from eqa_core.image_decoding import read_depth
from eqa_core.laser_scan import ScanPoints
from eqa_core.motion import Pose
from eqa_core.observation import CameraImage, Observation
from eqa_core.results import Sensor
from eqa_core.ros.cameras import LATEST_BEST_EFFORT_QOS, CameraSubscriber
from eqa_core.ros.clock import make_timeout_clock
from eqa_core.sensor_messages import (
    StampedBuffer,
    interpolate_pose,
    read_base_pose,
    to_nanoseconds,
)
from eqa_core.transform_tree import TransformTree
from pemr_nav.ros.external_localization import ExternalLocalization
from pemr_nav.ros.polling import PollingTask
from pemr_nav.ros.settings import NavigatorSettings

ReadingT = TypeVar("ReadingT")
MAX_READING_AGE_SECONDS = 1.0  # older readings are not used
SENSOR_TIMEOUT_SECONDS = 5.0  # after this long without a reading, the sensor is not waited for
# Waits for a frame's odometry and depth. A robot keeps moving; a simulator republishes its frame.
ROBOT_SENSOR_TIMEOUT_SECONDS = 0.06
SIMULATOR_SENSOR_TIMEOUT_SECONDS = 2.0
ROBOT_SENSOR_SKEW_NS = 15_000_000  # by which a real sensor's reading may precede the frame
MAX_INTERPOLATION_NS = 500_000_000
MAX_COMPENSATED_MOTION = 0.4  # metres or radians between two sensors' stamps; more is a jump
ODOMETRY_BUFFER_SIZE = 256
DEPTH_BUFFER_SIZE = 8
SCAN_BUFFER_SIZE = 8
DISABLED_TOPICS = ("", "none")


class SensorBuffer(Generic[ReadingT]):
    """The latest readings of an optional sensor, looked up by the colour camera's stamps."""

    def __init__(
        self, node: Node, topic: str, capacity: int, get_reference: Callable[[], SourceClock | None]
    ) -> None:
        self._node, self._topic = node, topic and node.resolve_topic_name(topic)
        self.readings: StampedBuffer[ReadingT] = StampedBuffer(capacity)
        self.clock, self._get_reference = SourceClock(), get_reference
        self._read_time = make_timeout_clock(node)
        self._arrival_time, self._discovery_time = -math.inf, math.inf

    @property
    def age(self) -> float:
        """Seconds since the last reading arrived."""
        return self._read_time() - self._arrival_time

    @property
    def offset_ns(self) -> int:
        """How far this sensor's clock is ahead of the colour camera's."""
        reference = self._get_reference()
        return self.clock.estimate_offset_ns(reference) if reference else 0

    def add_reading(self, header: Header, reading: ReadingT) -> None:
        """Store `reading` under the stamp in `header`."""
        stamp_ns = to_nanoseconds(header.stamp)
        self.clock.add_stamp(stamp_ns, self._node.get_clock().now().nanoseconds)
        self.readings.add_reading(stamp_ns, reading)
        self._arrival_time = self._read_time()

    def is_pending(self, stamp_ns: int) -> bool:
        """Return whether a reading at or after `stamp_ns` is missing but still expected."""
        if (newest_stamp_ns := self.readings.newest_stamp_ns) is not None:
            return newest_stamp_ns < stamp_ns + self.offset_ns and self.age < SENSOR_TIMEOUT_SECONDS
        if not (self._topic and self._node.count_publishers(self._topic)):
            return False
        self._discovery_time = min(self._discovery_time, time.monotonic())
        return time.monotonic() - self._discovery_time < SENSOR_TIMEOUT_SECONDS

    def get_reading(self, stamp_ns: int) -> ReadingT | None:
        """Return the reading that matches `stamp_ns`, or None if the sensor's data is stale."""
        if self.age > MAX_READING_AGE_SECONDS:
            return None
        return self.readings.find_first_since(stamp_ns + self.offset_ns)


class SensorSynchronizer:
    """Provides the sensors that a navigator declares. The rviz route always uses odometry."""

    def __init__(
        self,
        node: Node,
        settings: NavigatorSettings,
        sensors: frozenset[Sensor],
        transforms: TransformTree,
        color_clock: SourceClock,
        on_reading: Callable[[], None],
    ) -> None:
        depth_topic, scan_topic = (
            topic if sensor in sensors and topic.lower() not in DISABLED_TOPICS else ""
            for sensor, topic in (
                (Sensor.DEPTH, settings.depth_topic),
                (Sensor.SCAN, settings.scan_topic),
            )
        )
        self._is_real = False  # the sim node republishes stamps, so its arrival times mean nothing

        def get_reference() -> SourceClock | None:
            return color_clock if self._is_real else None

        self.odometry = SensorBuffer[Pose](
            node, settings.odom_topic, ODOMETRY_BUFFER_SIZE, get_reference
        )
        self.depth = SensorBuffer[tuple[Header, CameraImage]](
            node, depth_topic, DEPTH_BUFFER_SIZE, get_reference
        )
        self.scan = SensorBuffer[LaserScan](node, scan_topic, SCAN_BUFFER_SIZE, get_reference)
        self.odometry_header = Header(frame_id=ODOM_FRAME)  # of the latest valid reading
        self.scan_error = ""
        self._needs_odometry = Sensor.ODOMETRY in sensors
        self._transforms, self._color_clock, self._on_reading = transforms, color_clock, on_reading
        map_frame, map_topic = (
            name if self._needs_odometry and name.lower() not in DISABLED_TOPICS else ""
            for name in (settings.map_frame, settings.map_topic)
        )
        self._external = ExternalLocalization(node, transforms, map_frame, map_topic)
        qos = LATEST_BEST_EFFORT_QOS
        node.create_subscription(Odometry, settings.odom_topic, self._on_odometry, qos)
        if depth_topic:
            CameraSubscriber(node, depth_topic, transforms, read_depth, self._on_depth)
        if scan_topic:
            node.create_subscription(LaserScan, scan_topic, self._on_scan, qos)

    def get_diagnostics(self) -> dict[str, object]:
        """Return each sensor's age, and how far its clock is ahead of the colour camera's."""
        values: dict[str, object] = {}
        for name, sensor in (
            ("odometry", self.odometry),
            ("depth", self.depth),
            ("scan", self.scan),
        ):
            values[f"{name} age (s)"] = sensor.age
            offset_ns = sensor.clock.estimate_offset_ns(self._color_clock)
            values[f"{name} clock offset (s)"] = offset_ns / 1e9
        if self._external.map_error:
            values["map_topic rejected"] = self._external.map_error
        return values

    def synchronize(self, observation: Observation, is_real: bool) -> PollingTask[Observation]:
        """Return `observation` with the depth, pose and scan that are available within a timeout.

        On a real robot, each is moved to the colour frame's instant by odometry.
        """
        self._is_real = is_real
        timeout = ROBOT_SENSOR_TIMEOUT_SECONDS if is_real else SIMULATOR_SENSOR_TIMEOUT_SECONDS
        stamp_ns = observation.stamp_ns - ROBOT_SENSOR_SKEW_NS * is_real
        deadline = time.monotonic() + timeout
        while self._has_pending_readings(stamp_ns) and time.monotonic() < deadline:
            yield
        pose, depth = self.odometry.get_reading(stamp_ns), None
        pose = pose and (self._interpolate_pose(observation.stamp_ns) or pose)
        if reading := self.depth.get_reading(stamp_ns):
            header, depth = reading
            if motion := self._find_motion(pose, header, self.depth.offset_ns):
                depth = replace(depth, camera_model=depth.camera_model.apply_body_motion(motion))
        transform = pose and self._external.lookup_map_transform(
            self.odometry_header.frame_id, pose, observation.stamp_ns, self._color_clock
        )
        return replace(
            observation,
            depth=depth,
            pose=pose,
            scan=self._read_scan(stamp_ns, pose),
            map_transform=transform,
            prior_map=self._external.prior_map if transform else None,
        )

    def _has_pending_readings(self, stamp_ns: int) -> bool:
        return (
            (self._needs_odometry and self.odometry.is_pending(stamp_ns))
            or self.depth.is_pending(stamp_ns)
            or (not self._is_real and self.scan.is_pending(stamp_ns))
        )

    def _interpolate_pose(self, stamp_ns: int) -> Pose | None:
        if not self._is_real:
            return None
        stamp_ns += self.odometry.offset_ns
        return interpolate_pose(self.odometry.readings, stamp_ns, MAX_INTERPOLATION_NS)

    def _find_motion(self, pose: Pose | None, header: Header, offset_ns: int) -> Pose | None:
        """Return the body's pose at the stamp in `header`, relative to `pose`; None if the same."""
        other = self._interpolate_pose(to_nanoseconds(header.stamp) - offset_ns)
        if pose is None or other is None or other == pose:
            return None
        motion = pose.relative_pose_to(other)
        return motion if max(map(abs, motion)) < MAX_COMPENSATED_MOTION else None

    def _read_scan(self, stamp_ns: int, pose: Pose | None) -> ScanPoints | None:
        if (message := self.scan.get_reading(stamp_ns)) is None:
            return None
        header, self.scan_error = message.header, ""
        try:
            mount = self._transforms.lookup_transform(
                header.frame_id, to_nanoseconds(header.stamp), self.scan.clock
            )
        except EqaError as error:
            self.scan_error = f"The map does not use the scan. {error}"
            return None
        scan = ScanPoints.from_ranges(message, np.asarray(message.ranges, float), mount)
        motion = self._find_motion(pose, header, self.scan.offset_ns)
        return scan.apply_body_motion(motion) if motion else scan

    def _on_odometry(self, odometry: Odometry) -> None:
        if pose := read_base_pose(odometry, self._transforms):
            self.odometry_header = odometry.header
            self.odometry.add_reading(odometry.header, pose)
            self._on_reading()

    def _on_depth(self, header: Header, depth: CameraImage) -> None:
        self.depth.add_reading(header, (header, depth))
        self._on_reading()

    def _on_scan(self, scan: LaserScan) -> None:
        self.scan.add_reading(scan.header, scan)
        self._on_reading()
