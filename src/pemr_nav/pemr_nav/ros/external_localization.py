"""Reads map -> odom from AMCL or slam_toolbox, and the occupancy grid that goes with it."""

import numpy as np
from nav_msgs.msg import OccupancyGrid
from rclpy.node import Node

from eqa_core import EqaError
from eqa_core.clock_offset import SourceClock
from eqa_core.motion import ORIGIN, Pose
from eqa_core.prior_map import PriorMap
from eqa_core.ros.node import LATCHED_QOS
from eqa_core.sensor_messages import from_pose_message
from eqa_core.transform_history import to_planar_pose
from eqa_core.transform_tree import TransformTree

MAX_TRANSFORM_AGE_NS = 5 * 10**9  # since its arrival; the localiser has then stopped
MAX_PRIOR_CELL_COUNT = 25_000_000
MIN_RESOLUTION_METRES = 0.001
MAX_RESOLUTION_METRES = 0.5


class ExternalLocalization:
    def __init__(self, node: Node, transforms: TransformTree, frame: str, topic: str) -> None:
        """An empty `frame` ignores the transform and the grid; an empty `topic`, only the grid."""
        self._clock, self._transforms, self._frame = node.get_clock(), transforms, frame.lstrip("/")
        self.prior_map: PriorMap | None = None
        self.map_error = ""  # why the last grid was rejected
        if frame and topic:
            node.create_subscription(OccupancyGrid, topic, self._on_grid, LATCHED_QOS)

    def lookup_map_transform(
        self, odom_frame: str, pose: Pose, stamp_ns: int, clock: SourceClock
    ) -> Pose | None:
        """Return the transform from the frame of the odometry reading `pose` to the map frame.

        None without a recent one on /tf. A static transform is no localiser's, and is ignored.
        """
        history = self._transforms.get_history(odom_frame)
        if not history or not self._is_map_frame(history.parent) or history.arrival_ns is None:
            return None
        if abs(self._clock.now().nanoseconds - history.arrival_ns) > MAX_TRANSFORM_AGE_NS:
            return None
        # The latest is used: AMCL's stamps are in the future, and a jump must not be interpolated.
        transform = to_planar_pose(history.interpolate_matrix(None, None))
        try:
            base_from_odom = self._transforms.lookup_transform(odom_frame, stamp_ns, clock)
        except EqaError:
            return transform
        # The localiser corrects the odometry on /tf, which may be fused while the topic's is raw.
        base = to_planar_pose(np.linalg.inv(base_from_odom))
        return transform.compose(base).compose(pose.relative_pose_to(ORIGIN))

    def _is_map_frame(self, frame: str) -> bool:
        """A frame with a prefix, such as tb3/map, also matches."""
        return bool(self._frame) and f"/{frame}".endswith(f"/{self._frame}")

    def _on_grid(self, message: OccupancyGrid) -> None:
        try:
            self.prior_map, self.map_error = self._read_grid(message), ""
        except EqaError as error:
            self.map_error = str(error)

    def _read_grid(self, message: OccupancyGrid) -> PriorMap:
        info, frame = message.info, message.header.frame_id
        if frame and not self._is_map_frame(frame):
            raise EqaError(f"its frame_id is {frame!r}; expected map_frame, {self._frame!r}")
        if not 0 < len(message.data) == info.width * info.height <= MAX_PRIOR_CELL_COUNT:
            raise EqaError(
                f"it has {len(message.data)} values for {info.width}x{info.height} cells; "
                f"expected one per cell, and 1 to {MAX_PRIOR_CELL_COUNT} cells"
            )
        if not MIN_RESOLUTION_METRES <= info.resolution <= MAX_RESOLUTION_METRES:
            raise EqaError(
                f"its resolution is {info.resolution:g} m; "
                f"expected {MIN_RESOLUTION_METRES} to {MAX_RESOLUTION_METRES} m"
            )
        if (origin := from_pose_message(info.origin)) is None:
            raise EqaError("its origin holds NaN or a zero quaternion")
        cells = np.asarray(message.data, np.int8).reshape(info.height, info.width)
        return PriorMap(cells, info.resolution, origin)
