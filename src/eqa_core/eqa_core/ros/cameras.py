"""Subscriptions to colour and depth cameras and their transforms."""

import math
import time
from collections.abc import Callable

import numpy as np
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from eqa_core.errors import EqaError
from eqa_core.observation import CameraImage
from eqa_core.ros.clock import make_timeout_clock
from eqa_core.sensor_messages import CameraDecoder, to_nanoseconds
from eqa_core.transform_tree import CameraSettings, TransformTree, get_camera_info_topic

# A best-effort subscription also matches reliable publishers. Depth 1 keeps only the latest.
LATEST_BEST_EFFORT_QOS = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
LATEST_RELIABLE_QOS = QoSProfile(depth=1)
LARGE_IMAGE_PIXELS = 100_000  # larger raw images are received reliably where possible
QOS_MATCH_INTERVAL_SECONDS = 1.0
TRANSFORM_QOS = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
STATIC_TRANSFORM_QOS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def subscribe_transforms(node: Node, settings: CameraSettings) -> TransformTree:
    """Return a transform tree that /tf and /tf_static keep up to date."""
    transforms, clock = TransformTree(settings), node.get_clock()
    node.create_subscription(
        TFMessage,
        "/tf_static",
        lambda message: transforms.add_transforms(message),
        STATIC_TRANSFORM_QOS,
    )
    node.create_subscription(
        TFMessage,
        "/tf",
        lambda message: transforms.add_transforms(message, clock.now().nanoseconds),
        TRANSFORM_QOS,
    )
    return transforms


def select_image_qos(node: Node, topic: str) -> QoSProfile:
    """Return a reliable profile if every publisher of the absolute `topic` offers that.

    Large images are fragmented, and best effort drops an image if one fragment is lost.
    """
    offered = {info.qos_profile.reliability for info in node.get_publishers_info_by_topic(topic)}
    return (
        LATEST_RELIABLE_QOS if offered == {ReliabilityPolicy.RELIABLE} else LATEST_BEST_EFFORT_QOS
    )


class CameraSubscriber:
    """Calls `on_image` for each decodable image whose intrinsics and extrinsics are known."""

    def __init__(
        self,
        node: Node,
        topic: str,
        transforms: TransformTree,
        read_pixels: Callable[[object], np.ndarray],
        on_image: Callable[[Header, CameraImage], None],
    ) -> None:
        self.topic = node.resolve_topic_name(topic)
        self.last_error = ""
        self._decoder = CameraDecoder(self.topic, transforms, read_pixels)
        self.clock = self._decoder.clock  # of the camera's stamps
        self._on_image, self._read_time = on_image, make_timeout_clock(node)
        self._arrival_time = -math.inf
        is_compressed = self.topic.endswith(("/compressed", "/compressedDepth"))
        self._node, self._message_type = node, CompressedImage if is_compressed else Image
        node.create_subscription(
            CameraInfo, get_camera_info_topic(self.topic), self._on_info, LATEST_BEST_EFFORT_QOS
        )
        self._subscription = node.create_subscription(
            self._message_type, topic, self._on_message, LATEST_BEST_EFFORT_QOS
        )
        self._last_match_time = -math.inf

    @property
    def age(self) -> float:
        """Seconds since the last image arrived. Stamps may come from another host's clock."""
        return self._read_time() - self._arrival_time

    def _on_info(self, info: CameraInfo) -> None:
        self._decoder.camera_info = info
        is_large = info.width * info.height > LARGE_IMAGE_PIXELS and self._message_type is Image
        if is_large and time.monotonic() - self._last_match_time > QOS_MATCH_INTERVAL_SECONDS:
            self._match_publisher_qos()

    def _match_publisher_qos(self) -> None:
        self._last_match_time, node = time.monotonic(), self._node
        qos = select_image_qos(node, self.topic)
        if qos.reliability != self._subscription.qos_profile.reliability:
            node.destroy_subscription(self._subscription)
            self._subscription = node.create_subscription(Image, self.topic, self._on_message, qos)

    def _on_message(self, message: Image | CompressedImage) -> None:
        arrival_ns = self._node.get_clock().now().nanoseconds
        self.clock.add_stamp(to_nanoseconds(message.header.stamp), arrival_ns)
        try:
            image = self._decoder.decode_message(message)
        except EqaError as error:
            self.last_error = f"Dropped a frame. {error}"
            return
        self._arrival_time, self.last_error = self._read_time(), ""
        self._on_image(message.header, image)
