"""Decodes video files with OpenCV's FFmpeg."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from eqa_core import EqaError
from eqa_lab.source_options import SourceOptions

MAX_CONSECUTIVE_FAILURE_COUNT = 300  # a damaged packet fails in the same way as the end of the file
FRAME_COUNT_TOLERANCE = 3
DURATION_TOLERANCE_FRACTION = 0.02
MAX_CODEC_DELAY_SECONDS = 0.5  # a container's duration includes it, and packet stamps do not


class VideoFrame(NamedTuple):
    stamp_ns: int
    declared_frame_count: int  # 0 if the container has none
    decode: Callable[[], np.ndarray]  # upright (H, W, 3) uint8; valid until the reader advances


def read_video_frames(path: Path, options: SourceOptions) -> Iterator[VideoFrame]:
    """Yield the frames that can be decoded, and report missing ones to `options`."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # quiet; it logs each damaged block
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    capture = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)

    def decode_frame() -> np.ndarray:
        is_decoded, bgr = capture.retrieve()
        if not is_decoded:
            raise EqaError(f"{path} has a frame that FFmpeg cannot convert to RGB.")
        return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)

    try:
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        declared_count = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        frame_count = failure_count = damaged_count = 0
        seconds = 0.0
        while failure_count < MAX_CONSECUTIVE_FAILURE_COUNT:
            if not capture.grab():
                failure_count += 1
                continue
            frame_count += 1
            damaged_count, failure_count = damaged_count + failure_count, 0
            stamp_seconds = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            seconds = max(seconds, stamp_seconds)
            yield VideoFrame(round(stamp_seconds * 1e9), declared_count, decode_frame)
        if not frame_count:
            raise EqaError(
                f"{path} is truncated, or is not a video that FFmpeg can read. "
                "An MP4 or MOV whose recording was interrupted has no index, and cannot be read."
            )
        # At a variable frame rate, only the last stamp shows whether the end was reached.
        end_index = max(frame_count, seconds * capture.get(cv2.CAP_PROP_FPS) + 1)
        tolerance = max(FRAME_COUNT_TOLERANCE, DURATION_TOLERANCE_FRACTION * declared_count)
        if damaged_count or (declared_count - end_index > tolerance and _is_truncated(path)):
            total_count = max(declared_count, frame_count + damaged_count)
            options.report_skipped(
                path,
                "the video is cut short or damaged; "
                f"only {frame_count} of its {total_count} frames could be decoded.",
            )
    finally:
        capture.release()


def _is_truncated(path: Path) -> bool:
    """Return whether a video with fewer frames than OpenCV's frame count has lost its end.

    If the container stores no frame count, OpenCV derives one from the duration of the longest
    track, which may be audio. The file is then complete if any track reaches that duration.
    """
    import av  # slow to import

    try:
        with av.open(str(path.resolve())) as container:
            if container.streams.video[0].frames or not container.duration:
                return True
            packet_ends = (
                (packet.pts + (packet.duration or 0)) * packet.time_base
                for packet in container.demux()
                if packet.pts is not None
                and packet.stream
                and packet.stream.type in ("audio", "video")
            )
            missing_seconds = container.duration / av.time_base - max(packet_ends, default=0)
            return bool(missing_seconds > MAX_CODEC_DELAY_SECONDS)
    except av.FFmpegError:
        return True
