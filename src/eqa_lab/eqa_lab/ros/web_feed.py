"""Copies a stack's camera, masks, map, route and health into the live page's state."""

import json
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import OccupancyGrid, Odometry, Path
from rcl_interfaces.srv import GetParameters
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.subscription import Subscription
from rclpy.task import Future
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from eqa_core import EqaError
from eqa_core.image_decoding import read_rgb
from eqa_core.image_encoding import to_jpeg_uri
from eqa_core.ros.cameras import LATEST_BEST_EFFORT_QOS, select_image_qos
from eqa_core.ros.node import LATCHED_QOS
from eqa_core.sensor_messages import from_pose_message, to_nanoseconds
from eqa_interfaces.msg import Question
from eqa_lab.views.map_data import serialize_grid, serialize_marker, serialize_route
from eqa_lab.web.live_state import LiveState

POLL_PERIOD_SECONDS = 0.25
PARAMETER_RETRY_SECONDS = 2.0
DIAGNOSTICS_TIMEOUT_SECONDS = 4.0
DIAGNOSTICS_QUEUE_SIZE = 20
MAX_IMAGE_SIZE_PIXELS = (640, 480)
TOPIC_PARAMETERS = ["image_topic", "odom_topic"]
NAVIGATOR_FAULT = "The navigator is not responding: it is loading, suspended or has ended."

Source = tuple[type, str, QoSProfile, Callable[[Any], object]]  # type, topic, QoS, serializer


class StackFeed:
    """Subscribes only while a page is open, because the navigator then draws masks and maps."""

    def __init__(self, node: Node, state: LiveState, is_simulation: bool, name: str) -> None:
        self._node, self._state = node, state
        self._stack: dict[str, object] = {"name": name, "is_simulation": is_simulation}
        self._subscriptions: dict[str, tuple[Source, Subscription]] = {}
        self._sensor_topics: list[str] = []  # the navigator's TOPIC_PARAMETERS
        self._parameter_request: Future | None = None
        self._parameter_request_time = -math.inf
        self._reports: dict[str, tuple[float, str]] = {}  # arrival time and message, by node
        self._parameter_client = node.create_client(GetParameters, "navigator/get_parameters")
        node.create_subscription(
            DiagnosticArray, "/diagnostics", self._on_diagnostics, DIAGNOSTICS_QUEUE_SIZE
        )
        node.create_subscription(
            Question,
            "sim/first_question",
            lambda message: self._update_stack(example=message.question),
            LATCHED_QOS,
        )
        node.create_timer(POLL_PERIOD_SECONDS, self._on_timer)

    def _on_timer(self) -> None:
        now = time.monotonic()
        self._reports = {
            name: report
            for name, report in self._reports.items()
            if now - report[0] < DIAGNOSTICS_TIMEOUT_SECONDS
        }
        self._update_stack(
            fault="" if "navigator" in self._reports else NAVIGATOR_FAULT,
            warnings=[f"{name}: {text}" for name, (_, text) in self._reports.items() if text],
        )
        if now - self._parameter_request_time > PARAMETER_RETRY_SECONDS:
            self._request_sensor_topics()
        self._update_subscriptions()

    def _update_stack(self, **values: object) -> None:
        if (stack := self._stack | values) != self._stack:
            self._stack = stack
            self._state.set_value("stack", {"fault": "", "warnings": []} | stack)

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            namespace, separator, name = status.name.rpartition("/")
            if separator and namespace == self._node.get_namespace().rstrip("/"):
                warning = status.message if status.level != status.OK else ""
                self._reports[name] = time.monotonic(), warning

    def _request_sensor_topics(self) -> None:
        """Repeated, because a restarted navigator may have other topics."""
        client = self._parameter_client
        if self._parameter_request:
            client.remove_pending_request(self._parameter_request)
        if self._state.viewer_count and client.service_is_ready():
            self._parameter_request_time = time.monotonic()
            self._parameter_request = client.call_async(
                GetParameters.Request(names=TOPIC_PARAMETERS)
            )
            self._parameter_request.add_done_callback(self._on_parameters)

    def _on_parameters(self, future: Future) -> None:
        topics = [value.string_value for value in future.result().values]
        if len(topics) == len(TOPIC_PARAMETERS) and all(topics):
            self._sensor_topics = topics
            self._update_subscriptions()

    def _list_sources(self) -> dict[str, Source]:
        sources: dict[str, Source] = {
            "path_mask": (Image, "eqa/path_mask", LATCHED_QOS, _serialize_image),
            "segmentation": (Image, "eqa/segmentation", LATCHED_QOS, _serialize_image),
            "grid": (OccupancyGrid, "eqa/map", LATCHED_QOS, _serialize_grid),
            "markers": (MarkerArray, "eqa/map_labels", LATCHED_QOS, _serialize_markers),
            "route": (Path, "eqa/route", LATCHED_QOS, _serialize_path),
            "plan": (Path, "eqa/fragment", LATCHED_QOS, _serialize_path),
            "objects": (String, "eqa/objects", LATCHED_QOS, lambda text: json.loads(text.data)),
        }
        if self._sensor_topics:
            image_topic, odometry_topic = map(self._node.resolve_topic_name, self._sensor_topics)
            image_type, qos = CompressedImage, LATEST_BEST_EFFORT_QOS
            if not image_topic.endswith("/compressed"):
                image_type, qos = Image, select_image_qos(self._node, image_topic)
            sources["camera"] = image_type, image_topic, qos, _serialize_image
            sources["robot"] = Odometry, odometry_topic, LATEST_BEST_EFFORT_QOS, _serialize_odometry
        return sources

    def _update_subscriptions(self) -> None:
        sources = self._list_sources() if self._state.viewer_count else {}
        for key, (source, subscription) in list(self._subscriptions.items()):
            if key not in sources or sources[key][:3] != source[:3]:
                self._node.destroy_subscription(subscription)
                del self._subscriptions[key]
                if key == "camera":
                    self._state.set_value(key, {"error": "waiting for a frame"})
        for key in sources.keys() - self._subscriptions.keys():
            message_type, topic, qos, serialize = sources[key]
            callback = partial(self._on_message, key, serialize)
            subscription = self._node.create_subscription(message_type, topic, callback, qos)
            self._subscriptions[key] = sources[key], subscription

    def _on_message(self, key: str, serialize: Callable[[Any], object], message: Any) -> None:
        self._state.set_lazy_value(key, partial(serialize, message))


def _serialize_image(message: Image | CompressedImage) -> dict[str, object]:
    try:
        uri = to_jpeg_uri(read_rgb(message), MAX_IMAGE_SIZE_PIXELS)
    except EqaError as error:
        return {"error": str(error)}
    return {"uri": uri, "stamp": to_nanoseconds(message.header.stamp) / 1e9}


def _serialize_grid(message: OccupancyGrid) -> dict[str, object] | None:
    cells, info = np.frombuffer(message.data, np.int8), message.info
    if not (cells >= 0).any() or not (origin := from_pose_message(info.origin)):
        return None
    return serialize_grid(cells.reshape(info.height, info.width), info.resolution, origin)


def _serialize_markers(message: MarkerArray) -> list[dict[str, object]]:
    markers = []
    for marker in message.markers:
        position = marker.pose.position.x, marker.pose.position.y
        if marker.ns == "rooms":
            markers.append(serialize_marker(marker.text, position, None))
        elif marker.ns == "things":
            color, _, name = marker.text.partition(" ")
            markers.append(serialize_marker(name, position, color))
    return markers


def _serialize_path(message: Path) -> list[list[float]]:
    return serialize_route((item.pose.position.x, item.pose.position.y) for item in message.poses)


def _serialize_odometry(message: Odometry) -> tuple[float, ...] | None:
    return from_pose_message(message.pose.pose)
