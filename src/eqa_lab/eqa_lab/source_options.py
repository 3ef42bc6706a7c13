"""The options for reading recordings, and the frame type that every reader yields."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from eqa_core.motion import Pose
from eqa_core.observation import Observation
from eqa_core.transform_tree import CameraSettings

MAX_SAMPLE_INTERVAL_NS = 250_000_000
MIN_SAMPLE_COUNT = 600  # a source of at most this many frames is sampled completely


class SkippedInput(NamedTuple):
    """A file, or a part of one, that was not read."""

    path: Path
    reason: str

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


def print_warning(message: str) -> None:
    """Print `message` to stderr, on its own line even while a progress bar is shown."""
    tqdm.write(f"Warning: {message}", sys.stderr)


@dataclass(frozen=True)
class SourceOptions:
    """For each topic, None selects one automatically. An empty name disables depth or odometry."""

    color_topic: str | None = None
    depth_topic: str | None = None
    odometry_topic: str | None = None
    camera: CameraSettings = field(default_factory=CameraSettings)
    warn: Callable[[str], None] = print_warning  # is told what is missing, unusable or skipped
    on_skip: Callable[[SkippedInput], None] = lambda _: None
    max_photo_side: int | None = None  # pixels; a larger photo may be decoded at a reduced size

    def without_reports(self) -> "SourceOptions":
        """Return these options for a preliminary read, whose findings the full one repeats."""
        return replace(self, warn=lambda _: None, on_skip=lambda _: None)

    def report_skipped(self, path: Path, reason: str) -> None:
        """Tell `warn` and `on_skip` that `path`, or a part of it, was not read."""
        skipped = SkippedInput(path, reason)
        self.warn(str(skipped))
        self.on_skip(skipped)


class EncodedFrame(NamedTuple):
    """A frame whose pixels have not been decoded, so that skipping it is cheap."""

    stamp_ns: int
    pose: Pose | None
    # Returns None for a corrupt frame of a bag. For a video, valid only until the reader advances.
    decode: Callable[[], Observation | None]
    source_frame_count: int = 1  # as the file's metadata declares it
    source_has_odometry: bool = False
    path: Path = Path()  # of the file or the bag
    frame_index: int = 0  # within `path`

    def is_sample(self, previous_sample: "EncodedFrame | None") -> bool:
        """Return whether this frame is due for decoding, if consecutive samples must overlap."""
        if previous_sample is None or self.frame_index <= previous_sample.frame_index:
            return True
        stride = math.ceil(max(self.source_frame_count, 1) / MIN_SAMPLE_COUNT)
        elapsed_ns = abs(self.stamp_ns - previous_sample.stamp_ns)
        is_stride_due = self.frame_index - previous_sample.frame_index >= stride
        return is_stride_due or elapsed_ns >= MAX_SAMPLE_INTERVAL_NS
