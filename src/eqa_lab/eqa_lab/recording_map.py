"""Builds the map of a recording with the robot's MapBuilder."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from eqa_core.motion import ORIGIN, Pose
from eqa_core.observation import Observation
from eqa_core.profile import Profile
from eqa_core.results import View
from eqa_core.scene_graph import SceneGraph
from eqa_core.stored_map import StoredMap
from eqa_lab.frame_selection import drop_static_frames
from eqa_lab.frame_sources import (
    MAX_TOUR_FRAME_SIDE_PIXELS,
    limit_image_size,
    read_observations,
)
from eqa_lab.source_options import EncodedFrame, SourceOptions
from eqa_perception.backends import load_map_perception
from eqa_perception.crop_recognizer import create_crop_recognizer
from eqa_perception.devices import configure_threads, select_device
from eqa_perception.mapping.map_builder import (
    MapBuilder,
    exceeds_keyframe_spacing,
    is_odometry_jump,
)
from eqa_perception.object_vocabulary import VOCABULARY

MAX_KEYFRAME_INTERVAL_NS = 3 * 10**9  # applies while the robot stands still
ODOMETRY_START_TIMEOUT_NS = 3 * 10**9
MAX_SPEED_METRES_PER_SECOND = 3.0
MAX_YAW_RATE_RADIANS_PER_SECOND = 3.0
BATCH_SIZE = 32  # keyframes, whose perception runs in parallel


def build_map(
    paths: Sequence[Path],
    options: SourceOptions,
    profile: Profile,
    weights: Path | None = None,
    device: str = "auto",
) -> StoredMap:
    """Return the map of consecutive frames, with the values that its file would hold.

    The map frame is the odometry frame, or the first frame's body frame if there is no odometry.
    """
    configure_threads(profile)
    model = load_map_perception(profile, weights, select_device(device))
    recognizer = create_crop_recognizer(profile, select_device(device))
    builder = MapBuilder(model, weights, recognizer=recognizer)
    selector = KeyframeSelector(options.warn)
    batch: list[View] = []
    has_odometry = False
    options = replace(options, max_photo_side=MAX_TOUR_FRAME_SIDE_PIXELS)
    keyframes = drop_static_frames(selector.read_keyframes(paths, options))
    for observation in tqdm(
        keyframes, "mapping", unit="keyframe", delay=2, leave=False, disable=None
    ):
        view = observation.view
        has_odometry |= view.pose is not None
        if view.pose is None:
            view = replace(view, rgb=limit_image_size(view.rgb, MAX_TOUR_FRAME_SIDE_PIXELS))
        batch.append(view)
        if len(batch) == BATCH_SIZE:
            builder.add_keyframes(batch)
            batch = []
    builder.add_keyframes(batch)
    stored = builder.export_map()
    graph = SceneGraph.from_arrays(stored.scene_graph.to_arrays(), len(stored.keyframes))
    stored = replace(stored, scene_graph=graph, profile=profile.profile)
    if not has_odometry:  # the scale is then too uncertain to drive by
        stored = replace(stored, state={})
    if recognizer is None:
        return stored
    embeddings = recognizer.embedder.embed_names(VOCABULARY)
    return replace(stored, name_embeddings=dict(zip(VOCABULARY, embeddings, strict=True)))


class KeyframeSelector:
    """Selects the frames to map from their stamps and poses, so that no others are decoded."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._keyframe_pose = ORIGIN  # rebased odometry of the last keyframe that had a pose
        self._index = -1
        self._start_ns = 0
        self._last_keyframe: EncodedFrame | None = None
        self._last_frame_with_pose: EncodedFrame | None = None
        self._odometry_origin: Pose | None = None  # of the current odometry frame, after a jump
        self._jump_seconds: list[float] = []

    def read_keyframes(
        self, paths: Sequence[Path], options: SourceOptions
    ) -> Iterator[Observation]:
        """Yield the keyframes, with poses that are continuous across odometry resets."""
        for observation in read_observations(paths, options, self._select_frame):
            yield replace(observation, pose=observation.pose and self._rebase(observation.pose))
        last, keyframe = self._last_frame_with_pose, self._last_keyframe
        is_unmapped = last and keyframe and keyframe.pose and last is not keyframe
        if is_unmapped and last and last.pose and (final := last.decode()):
            yield replace(final, pose=self._rebase(last.pose))
        if self._jump_seconds:
            self._warn(
                f"Odometry jumps {len(self._jump_seconds)} time(s), first at "
                f"{self._jump_seconds[0]:.1f} s. The robot is assumed not to have moved in a jump."
            )

    def _select_frame(self, frame: EncodedFrame) -> bool:
        self._index += 1
        if self._index == 0:
            self._start_ns = frame.stamp_ns
        previous = self._last_keyframe
        elapsed_ns = abs(frame.stamp_ns - previous.stamp_ns) if previous else math.inf
        if frame.pose:
            self._track_odometry(frame, frame.pose)
            pose = self._rebase(frame.pose)
            is_selected = (
                not (previous and previous.pose)
                or elapsed_ns >= MAX_KEYFRAME_INTERVAL_NS
                or exceeds_keyframe_spacing(self._keyframe_pose.relative_pose_to(pose))
            )
            if is_selected:
                self._keyframe_pose = pose
        elif previous is None and frame.source_has_odometry:
            # Starting with a pose makes the odometry frame the map frame.
            is_selected = frame.stamp_ns - self._start_ns > ODOMETRY_START_TIMEOUT_NS
        else:
            is_selected = frame.is_sample(previous)
        if is_selected:
            self._last_keyframe = frame
        return is_selected

    def _track_odometry(self, frame: EncodedFrame, pose: Pose) -> None:
        previous, self._last_frame_with_pose = self._last_frame_with_pose, frame
        if not (previous and previous.pose and is_odometry_jump(previous.pose, pose)):
            return
        seconds = (frame.stamp_ns - previous.stamp_ns) / 1e9
        motion = previous.pose.relative_pose_to(pose)
        if (
            math.hypot(motion.x, motion.y) > MAX_SPEED_METRES_PER_SECOND * seconds
            or abs(motion.yaw) > MAX_YAW_RATE_RADIANS_PER_SECOND * seconds
        ):
            self._jump_seconds.append((frame.stamp_ns - self._start_ns) / 1e9)
            continuous_pose = self._rebase(previous.pose)
            self._odometry_origin = continuous_pose.compose(pose.relative_pose_to(ORIGIN))

    def _rebase(self, pose: Pose) -> Pose:
        return self._odometry_origin.compose(pose) if self._odometry_origin else pose
