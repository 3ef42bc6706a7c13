"""Sensor messages to plain values, and matching by stamp.

Nothing here imports ROS: messages from rclpy and from rosbags have the same fields.
"""

import math
from collections import deque
from collections.abc import Callable
from operator import itemgetter
from typing import Any, Generic, TypeVar

import numpy as np
from transforms3d.euler import quat2euler

from eqa_core.clock_offset import SourceClock
from eqa_core.errors import EqaError
from eqa_core.motion import Pose
from eqa_core.observation import CameraImage
from eqa_core.transform_history import read_transform_values, to_planar_pose, to_transform_matrix
from eqa_core.transform_tree import TransformTree

ReadingT = TypeVar("ReadingT")
IDENTITY_TRANSFORM = np.eye(4)
MAX_CLOCK_OFFSET_NS = 10**9  # stamps that differ by more are assumed to be from different clocks


def to_nanoseconds(stamp: Any) -> int:
    """Return a builtin_interfaces/Time in nanoseconds."""
    return stamp.sec * 10**9 + stamp.nanosec


def from_pose_message(message: Any) -> Pose | None:
    """Return the planar pose of a geometry_msgs/Pose.

    The result is None if the message holds NaN, an infinity or a zero quaternion.
    """
    position, rotation = message.position, message.orientation
    quaternion = (rotation.w, rotation.x, rotation.y, rotation.z)
    if not (any(quaternion) and all(map(math.isfinite, (position.x, position.y, *quaternion)))):
        return None
    return Pose(position.x, position.y, quat2euler(quaternion)[2])


def read_base_pose(odometry: Any, transforms: TransformTree) -> Pose | None:
    """Return the pose of the base frame in a nav_msgs/Odometry, whatever its child_frame_id.

    A child frame that `transforms` lacks is taken to be the base. See `from_pose_message` for None.
    """
    message = odometry.pose.pose
    if (pose := from_pose_message(message)) is None:
        return None
    try:
        mount = transforms.lookup_transform(
            odometry.child_frame_id, to_nanoseconds(odometry.header.stamp)
        )
    except EqaError:
        return pose
    values = read_transform_values(message.position, message.orientation)
    if values is None or (mount[:2] == IDENTITY_TRANSFORM[:2]).all():
        return pose
    return to_planar_pose(to_transform_matrix(values) @ np.linalg.inv(mount))


class CameraDecoder:
    """Decodes the images of one topic. Set `camera_info` whenever a CameraInfo arrives."""

    def __init__(
        self, topic: str, transforms: TransformTree, read_pixels: Callable[[Any], np.ndarray]
    ) -> None:
        self.camera_info: Any = None
        self.clock = SourceClock()  # the caller adds each image's stamp and arrival time
        self._transforms, self._read_pixels = transforms, read_pixels
        self._rectified = "rect" in topic

    def decode_message(self, message: Any) -> CameraImage:
        """Return the pixels and camera model of an Image or CompressedImage.

        Raises EqaError if the image is malformed, or its intrinsics or mount are unknown.
        """
        pixels = self._read_pixels(message)
        size = pixels.shape[1], pixels.shape[0]
        frame, stamp_ns = message.header.frame_id, to_nanoseconds(message.header.stamp)
        camera_model = self._transforms.build_camera_model(
            frame, size, self.camera_info, self._rectified, stamp_ns, self.clock
        )
        return CameraImage(pixels, camera_model)


class StampedBuffer(Generic[ReadingT]):
    """The last `capacity` readings of one sensor, in order of arrival."""

    def __init__(self, capacity: int) -> None:
        self._readings: deque[tuple[int, ReadingT]] = deque(maxlen=capacity)

    @property
    def newest_stamp_ns(self) -> int | None:
        """The stamp of the last reading, or None if there is none."""
        return self._readings[-1][0] if self._readings else None

    def add_reading(self, stamp_ns: int, reading: ReadingT) -> None:
        self._readings.append((stamp_ns, reading))

    def find_first_since(self, stamp_ns: int) -> ReadingT | None:
        """Return the first reading at or after `stamp_ns`: for a robot that stops to observe.

        If there is none within MAX_CLOCK_OFFSET_NS, return the newest, or None if it is empty.
        """
        for reading_stamp_ns, reading in self._readings:
            if 0 <= reading_stamp_ns - stamp_ns < MAX_CLOCK_OFFSET_NS:
                return reading
        return self._readings[-1][1] if self._readings else None

    def find_neighbors(self, stamp_ns: int, tolerance_ns: int) -> list[tuple[int, ReadingT]]:
        """Return (stamp, reading) for the last reading up to `stamp_ns` and the first after it.

        Either is omitted if it is not within `tolerance_ns`.
        """
        before = [entry for entry in self._readings if 0 <= stamp_ns - entry[0] <= tolerance_ns]
        after = [entry for entry in self._readings if 0 < entry[0] - stamp_ns <= tolerance_ns]
        return sorted(before, key=itemgetter(0))[-1:] + sorted(after, key=itemgetter(0))[:1]

    def find_nearest(self, stamp_ns: int, tolerance_ns: int) -> ReadingT | None:
        """Return the reading nearest to `stamp_ns`, or None if none is within `tolerance_ns`."""
        nearest = min(self._readings, key=lambda entry: abs(entry[0] - stamp_ns), default=None)
        return nearest[1] if nearest and abs(nearest[0] - stamp_ns) <= tolerance_ns else None


def interpolate_pose(poses: StampedBuffer[Pose], stamp_ns: int, tolerance_ns: int) -> Pose | None:
    """Return the pose at `stamp_ns`, from the readings within `tolerance_ns`; None without any."""
    neighbors = poses.find_neighbors(stamp_ns, tolerance_ns)
    if len(neighbors) < 2 or neighbors[0][1] == neighbors[1][1]:
        return neighbors[0][1] if neighbors else None
    (before_ns, before), (after_ns, after) = neighbors
    fraction = (stamp_ns - before_ns) / (after_ns - before_ns)
    return before.compose(Pose(*(fraction * part for part in before.relative_pose_to(after))))
