"""Reads a bag as frames with depth and odometry, in one pass and without ROS."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

from eqa_core import EqaError
from eqa_core.clock_offset import SourceClock
from eqa_core.motion import Pose
from eqa_core.observation import CameraImage, Observation
from eqa_core.sensor_messages import StampedBuffer, interpolate_pose, read_base_pose, to_nanoseconds
from eqa_lab.bag_storage import Bag, open_bag
from eqa_lab.bag_topics import BagTopics
from eqa_lab.source_listing import Source
from eqa_lab.source_options import EncodedFrame, SourceOptions

# A colour frame waits this long for its depth and odometry. A sensor whose latency differs from
# the colour camera's by more is assumed to use another clock.
MAX_SENSOR_LAG_NS = 2 * 10**9
MAX_DEPTH_OFFSET_NS = 100_000_000
MAX_ODOMETRY_OFFSET_NS = 500_000_000
MAX_PENDING_FRAME_COUNT = 64
DEPTH_BUFFER_CAPACITY = 96
ODOMETRY_BUFFER_CAPACITY = 512


class _PendingFrame(NamedTuple):
    receive_ns: int
    stamp_ns: int
    image: Any


def read_bag_frames(source: Source, options: SourceOptions) -> Iterator[EncodedFrame]:
    """Yield the frames of a bag, in order."""
    with open_bag(source, options) as bag:
        yield from _FrameSynchronizer(bag, options).generate_frames()


class _FrameSynchronizer:
    """Delays each colour frame until the depth and odometry of its stamp have been read."""

    def __init__(self, bag: Bag, options: SourceOptions) -> None:
        self._bag, self._topics, self._options = bag, BagTopics(bag, options), options
        self._pending: deque[_PendingFrame] = deque()
        self._pending_transforms: deque[tuple[int, Any]] = deque()
        self._depth: StampedBuffer[tuple[int, Any]] = StampedBuffer(DEPTH_BUFFER_CAPACITY)
        self._odometry: StampedBuffer[Pose] = StampedBuffer(ODOMETRY_BUFFER_CAPACITY)
        self._color_latency_ns = 0
        self._clocks: defaultdict[str, SourceClock] = defaultdict(SourceClock)  # by topic
        self._problem_counts: Counter[str] = Counter()
        self._skip_counts: Counter[str] = Counter()

    def generate_frames(self) -> Iterator[EncodedFrame]:
        bag, topics = self._bag, self._topics
        for _, receive_ns, image in bag.read_messages([topics.color_topic]):
            self._update_color_latency(receive_ns, image)
            break
        depth_topic = topics.depth_topic if topics.depth_decoder else ""
        selected = {topics.color_topic, depth_topic, topics.odometry_topic}
        for topic, receive_ns, message in bag.read_messages(selected | topics.transform_topics):
            if topic == topics.color_topic:
                self._update_color_latency(receive_ns, message)
                stamp_ns = receive_ns - self._color_latency_ns
                self._pending.append(_PendingFrame(receive_ns, stamp_ns, message))
            elif topic == depth_topic:
                stamp_ns = self._to_color_clock(topic, receive_ns, message.header)
                self._depth.add_reading(stamp_ns, (stamp_ns, message))
            elif topic in topics.transform_topics:
                self._add_transforms(topic, receive_ns, message)
            else:
                self._add_pose(receive_ns, message)
            while self._pending and self._is_ready(self._pending[0], receive_ns):
                yield self._match_frame(self._pending.popleft())
        while self._pending:
            yield self._match_frame(self._pending.popleft())
        for problem, count in self._problem_counts.items():
            self._options.warn(f"{bag.path}: {count} {problem}")
        for problem, count in self._skip_counts.items():
            self._options.report_skipped(bag.path, f"{count} {problem}")

    def _update_color_latency(self, receive_ns: int, image: Any) -> None:
        self._color_latency_ns = receive_ns - (to_nanoseconds(image.header.stamp) or receive_ns)
        clock = self._clocks[self._topics.color_topic]
        clock.add_stamp(receive_ns - self._color_latency_ns, receive_ns)

    def _to_color_clock(self, topic: str, receive_ns: int, header: Any) -> int:
        stamp_ns, expected_ns = to_nanoseconds(header.stamp), receive_ns - self._color_latency_ns
        clock, color_clock = self._clocks[topic], self._clocks[self._topics.color_topic]
        clock.add_stamp(stamp_ns, receive_ns)
        # A recorder may lag, so a smaller difference is an offset only if a stamp is in the future.
        offset_ns = clock.estimate_offset_ns(color_clock)
        is_lag = abs(stamp_ns - expected_ns) <= MAX_SENSOR_LAG_NS
        if is_lag and not (offset_ns and (clock.is_ahead or color_clock.is_ahead)):
            return stamp_ns
        self._problem_counts[
            f"messages on {topic} are stamped by another clock, and were matched by receive time."
        ] += 1
        return expected_ns

    def _add_transforms(self, topic: str, receive_ns: int, message: Any) -> None:
        self._pending_transforms.append((receive_ns, message))
        if not self._pending:
            self._apply_transforms(receive_ns)
        is_odometry_topic = topic == self._topics.odometry_topic
        if is_odometry_topic and (stamped := self._topics.find_odometry_transform(message)):
            transform = stamped.transform
            pose = SimpleNamespace(position=transform.translation, orientation=transform.rotation)
            odometry = SimpleNamespace(
                header=stamped.header,
                child_frame_id=stamped.child_frame_id,
                pose=SimpleNamespace(pose=pose),
            )
            self._add_pose(receive_ns, odometry)

    def _apply_transforms(self, until_ns: int) -> None:
        """Transforms wait with the frames, so that a moving mount matches each frame's time."""
        while self._pending_transforms and self._pending_transforms[0][0] <= until_ns:
            self._topics.transforms.add_transforms(self._pending_transforms.popleft()[1])

    def _add_pose(self, receive_ns: int, odometry: Any) -> None:
        topic, header = self._topics.odometry_topic, odometry.header
        if pose := read_base_pose(odometry, self._topics.transforms):
            self._odometry.add_reading(self._to_color_clock(topic, receive_ns, header), pose)
        else:
            self._problem_counts[f"poses on {topic} have NaN or a zero quaternion."] += 1

    def _is_ready(self, frame: _PendingFrame, now_ns: int) -> bool:
        timed_out = now_ns - frame.receive_ns > MAX_SENSOR_LAG_NS
        if timed_out or len(self._pending) > MAX_PENDING_FRAME_COUNT:
            return True
        sensors = (
            (self._topics.depth_decoder, self._depth.newest_stamp_ns),
            (self._topics.odometry_topic, self._odometry.newest_stamp_ns),
        )
        return all(
            newest_ns is not None and newest_ns >= frame.stamp_ns
            for is_used, newest_ns in sensors
            if is_used
        )

    def _match_frame(self, frame: _PendingFrame) -> EncodedFrame:
        self._apply_transforms(frame.receive_ns)
        pose = self._interpolate_pose(frame.stamp_ns)
        depth = self._depth.find_nearest(frame.stamp_ns, MAX_DEPTH_OFFSET_NS)
        if self._topics.odometry_topic and pose is None:
            limit = MAX_ODOMETRY_OFFSET_NS / 1e9
            self._problem_counts[f"colour frames have no odometry within {limit} s."] += 1
        if self._topics.depth_decoder and depth is None:
            limit = MAX_DEPTH_OFFSET_NS / 1e9
            self._problem_counts[f"colour frames have no depth within {limit} s."] += 1
        decode = partial(self._decode_frame, frame, pose, depth)
        topics = self._topics
        return EncodedFrame(
            frame.stamp_ns, pose, decode, topics.color_frame_count, bool(topics.odometry_topic)
        )

    def _interpolate_pose(self, stamp_ns: int) -> Pose | None:
        return interpolate_pose(self._odometry, stamp_ns, MAX_ODOMETRY_OFFSET_NS)

    def _decode_frame(
        self, frame: _PendingFrame, pose: Pose | None, depth: tuple[int, Any] | None
    ) -> Observation | None:
        try:
            color = self._topics.color_decoder.decode_message(frame.image)
        except EqaError as error:
            self._skip_counts[f"colour frames were skipped. {error}"] += 1
            return None
        try:
            depth_image = self._decode_depth(*depth, pose) if depth else None
        except EqaError as error:
            self._skip_counts[f"depth frames were skipped. {error}"] += 1
            depth_image = None
        return Observation(color, depth_image, pose, frame.stamp_ns)

    def _decode_depth(self, stamp_ns: int, message: Any, pose: Pose | None) -> CameraImage | None:
        """Return the depth image, with its camera in the body frame at the colour frame's pose."""
        if self._topics.depth_decoder is None:
            return None
        image = self._topics.depth_decoder.decode_message(message)
        depth_pose = self._interpolate_pose(stamp_ns)
        if pose is None or depth_pose is None or depth_pose == pose:
            return image
        camera_model = image.camera_model.apply_body_motion(pose.relative_pose_to(depth_pose))
        return CameraImage(image.pixels, camera_model)
