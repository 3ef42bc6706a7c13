"""Selects a bag's colour, depth and odometry topics, and calibrates its cameras."""

import math
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.image_decoding import DEPTH_ENCODINGS, read_depth, read_rgb
from eqa_core.sensor_messages import CameraDecoder
from eqa_core.transform_tree import TransformTree, get_camera_info_topic, read_intrinsics
from eqa_lab.bag_storage import Bag
from eqa_lab.source_options import SourceOptions

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
CAMERA_INFO_TYPES = ("sensor_msgs/msg/CameraInfo",)
ODOMETRY_TYPES = ("nav_msgs/msg/Odometry",)
TRANSFORM_TYPES = ("tf2_msgs/msg/TFMessage",)
NON_COLOR_TOPIC_PATTERN = re.compile(r"depth|stereo|infra|/eqa/", re.IGNORECASE)
DEPTH_TOPIC_PATTERN = re.compile(r"depth|stereo", re.IGNORECASE)
REGISTERED_TOPIC_PATTERN = re.compile(r"aligned|registered", re.IGNORECASE)
DEFAULT_HORIZONTAL_FOV_RADIANS = 2 * math.atan(Camera.width / 2 / Camera().focal_length)
MOUNT_SEARCH_NS = 5 * 10**9  # how much of /tf is read ahead for the cameras' mounts


class BagTopics:
    """The topics of an open bag that observations are built from, with a decoder for each camera.

    `depth_decoder` is None without usable depth. `odometry_topic` is an Odometry topic, a /tf
    topic that has the odometry transform, or "".
    """

    def __init__(self, bag: Bag, options: SourceOptions) -> None:
        self._bag, self._name, self._options = bag, str(bag.path), options
        self.color_topic = self._select_color_topic()
        self.color_frame_count = bag.message_counts[self.color_topic]
        self.transforms = TransformTree(options.camera)
        transform_topics = self._list_topics(TRANSFORM_TYPES)
        static_topics = {topic for topic in transform_topics if topic.endswith("tf_static")}
        self.transform_topics = transform_topics - static_topics
        for _, _, message in self._bag.read_messages(static_topics):
            self.transforms.add_transforms(message)
        odometry_transform_topic = self._read_initial_transforms()
        self.odometry_topic = self._select_odometry_topic(odometry_transform_topic)
        self.color_decoder = self._build_color_decoder()
        self.depth_topic = self._select_depth_topic()
        self.depth_decoder = self._build_depth_decoder() if self.depth_topic else None

    def find_odometry_transform(self, message: Any) -> Any:
        """Return the TransformStamped from odometry to the base in a TFMessage, or None."""
        base_frame = self._options.camera.base_frame.lstrip("/")
        for stamped in message.transforms:
            parent, child = stamped.header.frame_id, stamped.child_frame_id.lstrip("/")
            is_base = child == base_frame or child.rpartition("/")[2].startswith("base")
            if is_base and "odom" in parent.rpartition("/")[2]:
                return stamped
        return None

    def _warn(self, message: str) -> None:
        self._options.warn(f"{self._name}: {message}")

    def _list_topics(self, message_types: Collection[str]) -> set[str]:
        return {topic for topic, name in self._bag.message_types.items() if name in message_types}

    def _read_first_message(self, topic: str) -> Any:
        return next((message for _, _, message in self._bag.read_messages([topic])), None)

    def _find_requested_topic(self, requested: str, topics: set[str], option: str) -> str:
        for topic in topics:
            if topic.strip("/") == requested.strip("/"):
                return topic
        choices = f" Choose with {option} from: {', '.join(sorted(topics))}." if topics else ""
        raise EqaError(f"{self._name} has no topic {requested!r} of that message type.{choices}")

    def _select_color_topic(self) -> str:
        images = self._list_topics(IMAGE_TYPES)
        if self._options.color_topic:
            return self._find_requested_topic(self._options.color_topic, images, "--topic")
        candidates = {topic for topic in images if not NON_COLOR_TOPIC_PATTERN.search(topic)}
        candidates -= {f"{topic}/compressed" for topic in candidates}
        if not images:
            message_types = ", ".join(sorted(set(self._bag.message_types.values()))) or "none"
            raise EqaError(
                f"{self._name} has no Image or CompressedImage message. "
                f"Its message types are: {message_types}."
            )
        if len(candidates) > 1 and len(groups := _group_by_camera(candidates)) == 1:
            return self._take_first(groups[0], "--topic")
        if len(candidates) != 1:
            choices = f" Choose with --topic from: {', '.join(sorted(images))}."
            count = len(candidates) or "no"
            raise EqaError(f"{self._name} has {count} colour image topics.{choices}")
        return candidates.pop()

    def _select_depth_topic(self) -> str:
        requested, images = self._options.depth_topic, self._list_topics(IMAGE_TYPES)
        if requested is not None:
            return requested and self._find_requested_topic(requested, images, "--depth-topic")
        candidates = {
            topic
            for topic in images - {self.color_topic}
            if DEPTH_TOPIC_PATTERN.search(topic) and _is_depth(self._read_first_message(topic))
        }
        candidates -= {f"{topic}/compressedDepth" for topic in candidates}
        if not candidates:
            self._warn("no depth topic (16UC1, 32FC1 or compressedDepth); depth is predicted.")
            return ""

        color_namespaces = set(PurePosixPath(self.color_topic).parents)

        def rank_topic(topic: str) -> tuple[int, bool, str]:
            shared_namespaces = set(PurePosixPath(topic).parents) & color_namespaces
            return -len(shared_namespaces), not REGISTERED_TOPIC_PATTERN.search(topic), topic

        return self._take_first(sorted(candidates, key=rank_topic), "--depth-topic")

    def _select_odometry_topic(self, transform_topic: str) -> str:
        requested, topics = self._options.odometry_topic, self._list_topics(ODOMETRY_TYPES)
        if requested is not None:
            choices = topics | {transform_topic} - {""}
            return requested and self._find_requested_topic(requested, choices, "--odom-topic")
        candidates = [topic for topic in topics if self._read_first_message(topic)]
        candidates.sort(key=lambda topic: (not topic.endswith("/odom"), len(topic), topic))
        if candidates:
            return self._take_first(candidates, "--odom-topic")
        if not transform_topic:
            self._warn("no Odometry topic, and no transform from odom to the base in /tf.")
        return transform_topic

    def _take_first(self, topics: list[str], option: str) -> str:
        if len(topics) > 1:
            self._warn(f"using {topics[0]}, not {' or '.join(topics[1:])}. {option} overrides it.")
        return topics[0]

    def _read_initial_transforms(self) -> str:
        """Store the first transform of each frame. Return the topic that has odometry, or ""."""
        messages, odometry_topic, end_ns = [], "", math.inf
        for topic, receive_ns, message in self._bag.read_messages(self.transform_topics):
            end_ns = min(end_ns, receive_ns + MOUNT_SEARCH_NS)
            if receive_ns > end_ns:
                break
            messages.append(message)
            if self.find_odometry_transform(message):
                odometry_topic = topic
        for message in reversed(messages):
            self.transforms.add_transforms(message)
        return odometry_topic

    def _read_camera_info(self, image_topic: str) -> Any:
        """Return the topic's first CameraInfo, or raise EqaError if it is missing or invalid."""
        topic = get_camera_info_topic(image_topic)
        exists = topic in self._list_topics(CAMERA_INFO_TYPES)
        camera_info = self._read_first_message(topic) if exists else None
        if camera_info is None:
            raise EqaError(f"{topic} has no CameraInfo.")
        read_intrinsics(camera_info, "rect" in image_topic)
        return camera_info

    def _build_color_decoder(self) -> CameraDecoder:
        settings, camera_info = self._options.camera, None
        image = self._read_first_message(self.color_topic)
        self._color_frame = image.header.frame_id if image else ""
        if not settings.camera_fov:
            try:
                camera_info = self._read_camera_info(self.color_topic)
            except EqaError as error:
                settings = replace(settings, camera_fov=DEFAULT_HORIZONTAL_FOV_RADIANS)
                self._warn(
                    f"{error} A horizontal field of view of {settings.camera_fov:.2f} rad is "
                    "assumed; --camera-fov overrides it."
                )
        transforms = self.transforms.share_with_settings(settings)
        try:
            size = Camera.width, Camera.height
            transforms.build_camera_model(self._color_frame, size, camera_info, False)
        except EqaError as error:
            transforms.settings = replace(settings, camera_height=Camera.mount_height)
            self._warn(
                f"{error} A level, forward camera {Camera.mount_height} m above the floor is "
                "assumed; --base-frame, --camera-height and --camera-pitch override it."
            )
        self._color_mount_height = transforms.settings.camera_height
        decoder = CameraDecoder(self.color_topic, transforms, read_rgb)
        decoder.camera_info = camera_info
        return decoder

    def _build_depth_decoder(self) -> CameraDecoder | None:
        # If the colour camera's mount is assumed, the depth camera is assumed to share it.
        settings = replace(self._options.camera, camera_height=self._color_mount_height)
        transforms = self.transforms.share_with_settings(settings)
        decoder = CameraDecoder(self.depth_topic, transforms, read_depth)
        image = self._read_first_message(self.depth_topic)
        try:
            if image is None:
                raise EqaError("It has no messages.")
            if not settings.camera_fov:
                decoder.camera_info = self._read_depth_camera_info(image.header.frame_id)
            size = Camera.width, Camera.height
            transforms.build_camera_model(image.header.frame_id, size, decoder.camera_info, False)
        except EqaError as error:
            self._warn(f"{self.depth_topic} is not used, so depth is predicted. {error}")
            return None
        return decoder

    def _read_depth_camera_info(self, frame: str) -> Any:
        try:
            return self._read_camera_info(self.depth_topic)
        except EqaError:
            if frame == self._color_frame and self.color_decoder.camera_info:
                return self.color_decoder.camera_info  # registered depth has the same intrinsics
            raise


def _group_by_camera(topics: Collection[str]) -> list[list[str]]:
    """Return the topics of each CameraInfo topic, with image_proc's best output first."""
    groups = defaultdict(list)
    for topic in sorted(topics, key=lambda name: ("mono" in name, "color" not in name, name)):
        if not PurePosixPath(topic.removesuffix("/compressed")).name.startswith("image"):
            groups[topic].append(topic)
        else:
            groups[get_camera_info_topic(topic)].append(topic)
    return list(groups.values())


def _is_depth(image: Any) -> bool:
    if hasattr(image, "format"):
        return "compressedDepth" in image.format
    return image is not None and image.encoding in DEPTH_ENCODINGS
