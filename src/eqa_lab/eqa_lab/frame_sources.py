"""Observations from photos, videos, bags and directories of them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.camera_model import CameraIntrinsics, CameraModel
from eqa_core.observation import CameraImage, Observation
from eqa_core.transform_tree import CameraSettings
from eqa_lab.photo_decoding import read_photo
from eqa_lab.source_listing import Source, SourceKind, list_sources
from eqa_lab.source_options import EncodedFrame, SkippedInput, SourceOptions
from eqa_lab.video_decoding import read_video_frames

MAX_TOUR_FRAME_COUNT = 600  # sampled from a longer recording; at least half as many are kept
MAX_TOUR_FRAME_SIDE_PIXELS = 384
VIDEO_SIZE_PIXELS = 208, 160  # VideoNavQA's
DEFAULT_SOURCE_OPTIONS = SourceOptions()

FrameFilter = Callable[[EncodedFrame], bool]


def read_observations(
    paths: Sequence[Path],
    options: SourceOptions = DEFAULT_SOURCE_OPTIONS,
    select_frame: FrameFilter = lambda _: True,
) -> Iterator[Observation]:
    """Yield the observations of `read_source_frames` for the sources in `paths`."""
    for _, observation in read_source_frames(list_sources(paths, options), options, select_frame):
        yield observation


def read_source_frames(
    sources: Sequence[Source], options: SourceOptions, select_frame: FrameFilter
) -> Iterator[tuple[EncodedFrame, Observation]]:
    """Yield the frames that `select_frame` accepts, in order. No others are decoded.

    Memory use does not depend on the length of the recording. An unreadable source is reported to
    `options`; EqaError is raised only if there is no frame at all.
    """
    causes: list[str] = []
    is_empty = True

    def record_skip(skipped: SkippedInput) -> None:
        causes.append(str(skipped))
        options.on_skip(skipped)

    reader_options = replace(options, on_skip=record_skip)
    for source in sources:
        try:
            for index, frame in enumerate(_read_encoded_frames(source, reader_options)):
                frame = frame._replace(path=source.path, frame_index=index)
                if select_frame(frame) and (observation := frame.decode()):
                    is_empty = False
                    yield frame, observation
        except EqaError as error:
            if is_empty and len(sources) == 1:
                raise
            reason = str(error).replace(str(source.path), "it")
            reader_options.report_skipped(source.path, f"skipped; {reason}")
    if is_empty:
        raise EqaError(" ".join(["No frame could be read.", *causes[:1]]))


def sample_frames(
    paths: Sequence[Path], options: SourceOptions, max_frame_count: int = MAX_TOUR_FRAME_COUNT
) -> list[np.ndarray]:
    """Return at most `max_frame_count` evenly spaced (H, W, 3) uint8 level views, for mapping."""
    frames: list[np.ndarray] = []
    stride, index = 1, -1

    def select_frame(_: EncodedFrame) -> bool:
        nonlocal stride, index
        index += 1
        if index % stride == 0 and len(frames) == max_frame_count:
            frames[:], stride = frames[::2], 2 * stride
        return index % stride == 0

    max_side = MAX_TOUR_FRAME_SIDE_PIXELS
    color_options = replace(options, depth_topic="", odometry_topic="", max_photo_side=max_side)
    for observation in read_observations(paths, color_options, select_frame):
        frames.append(limit_image_size(observation.view.mask_invalid_pixels(), max_side))
    return frames


def read_frames(
    paths: Sequence[Path], topic: str | None = None, max_frame_count: int = MAX_TOUR_FRAME_COUNT
) -> list[np.ndarray]:
    """Return `sample_frames` with default options, and `topic` as a bag's colour topic."""
    return sample_frames(paths, SourceOptions(topic), max_frame_count)


def limit_image_size(rgb: np.ndarray, max_side: int) -> np.ndarray:
    """Return (H, W, 3) `rgb`, downscaled if necessary so that no side exceeds `max_side` pixels."""
    scale = min(max_side / max(rgb.shape), 1.0)
    size = [max(round(side * scale), 1) for side in rgb.shape[1::-1]]
    return cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)


def has_odometry(paths: Sequence[Path], options: SourceOptions) -> bool:
    """Return whether the first readable source in `paths` has odometry."""
    options = replace(options, depth_topic="").without_reports()
    frame, _ = next(read_source_frames(list_sources(paths, options), options, lambda _: True))
    return frame.source_has_odometry


def has_render_size(rgb: np.ndarray) -> bool:
    """Return whether `rgb` has the size of a simulator render, which no real camera has."""
    return rgb.shape[1::-1] in (VIDEO_SIZE_PIXELS, (Camera.width, Camera.height))


def _read_encoded_frames(source: Source, options: SourceOptions) -> Iterator[EncodedFrame]:
    if source.kind is SourceKind.BAG:
        from eqa_lab.bag_reader import read_bag_frames  # rosbags is slow to import

        yield from read_bag_frames(source, options)
    elif source.kind is SourceKind.VIDEO:
        for stamp_ns, frame_count, decode_rgb in read_video_frames(source.path, options):
            decode = partial(_decode_observation, decode_rgb, options.camera, stamp_ns)
            yield EncodedFrame(stamp_ns, None, decode, frame_count)
    else:
        decode_rgb = partial(read_photo, source.path, options)
        yield EncodedFrame(0, None, partial(_decode_observation, decode_rgb, options.camera, 0))


def _decode_observation(
    decode_rgb: Callable[[], np.ndarray], settings: CameraSettings, stamp_ns: int
) -> Observation:
    rgb, height = decode_rgb(), settings.camera_height or Camera.mount_height
    observation = Observation.from_uncalibrated_image(rgb, height, stamp_ns)
    if not (settings.camera_fov or settings.camera_pitch):
        return observation
    intrinsics = observation.color.camera_model.intrinsics
    if settings.camera_fov:
        focal_length = intrinsics.width / 2 / math.tan(settings.camera_fov / 2)
        intrinsics = CameraIntrinsics.from_focal_length(rgb.shape[1], rgb.shape[0], focal_length)
    camera_model = CameraModel.from_height_and_pitch(intrinsics, height, settings.camera_pitch)
    return Observation(CameraImage(rgb, camera_model), stamp_ns=stamp_ns)
