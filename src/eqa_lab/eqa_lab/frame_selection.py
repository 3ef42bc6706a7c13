"""Selects the frames of a recording by their content, in one pass and in bounded memory."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from tqdm import tqdm

from eqa_core.lazy_collections import LazySequence
from eqa_core.observation import Observation
from eqa_lab.frame_sources import DEFAULT_SOURCE_OPTIONS, limit_image_size, read_source_frames
from eqa_lab.source_listing import SourceKind, list_sources
from eqa_lab.source_options import EncodedFrame, SourceOptions

MAX_FRAME_COUNT = 256
MAX_GAP_SECONDS = 2.75  # between kept frames while the view changes, up to MAX_FRAME_COUNT
MAX_OPTIONAL_FRAME_COUNT = 32  # the most distinct frames that MAX_GAP_SECONDS does not require
MAX_FRAME_SIDE_PIXELS = 2048
MAX_UNCOMPRESSED_BYTES = 64 * 10**6  # further frames are kept compressed
JPEG_QUALITY = 95
THUMBNAIL_SIZE_PIXELS = 32, 24
SHARPNESS_SIZE_PIXELS = 256, 192
DUPLICATE_TOLERANCE_LEVELS = 8  # of 255, in every thumbnail pixel; exceeds sensor and codec noise
BLURRED_DISTANCE_FACTOR = 0.8  # of two similar frames, the less sharp one is discarded first


class FrameOrigin(NamedTuple):
    path: Path
    seconds: float | None  # from the start of a video or bag; None for a photo

    def __str__(self) -> str:
        return str(self.path) + ("" if self.seconds is None else f" at {self.seconds:.1f} s")


class SelectedFrames(LazySequence[np.ndarray]):
    """(H, W, 3) uint8 frames. A compressed one is decoded on each access, to bound memory use."""

    def __init__(self, contents: Sequence[np.ndarray], origins: Sequence[FrameOrigin]) -> None:
        super().__init__(range(len(contents)), lambda index: _decode_content(contents[index]))
        self.origins = origins


def select_frames(
    paths: Sequence[Path], options: SourceOptions = DEFAULT_SOURCE_OPTIONS
) -> SelectedFrames:
    """Return at most MAX_FRAME_COUNT level views, in order: each photo, and distinct frames.

    Beyond that limit the frames that resemble others most are dropped, and reported to `options`.
    """
    options = replace(
        options, depth_topic="", odometry_topic="", max_photo_side=MAX_FRAME_SIDE_PIXELS
    )
    sources, selector = list_sources(paths, options), _FrameSelector()
    photos = {source.path for source in sources if source.kind is SourceKind.PHOTO}
    previous_sample: EncodedFrame | None = None
    start_stamps: dict[Path, int] = {}

    def select_sample(frame: EncodedFrame) -> bool:
        nonlocal previous_sample
        if is_sample := frame.is_sample(previous_sample):
            previous_sample = frame
        return is_sample

    samples = read_source_frames(sources, options, select_sample)
    for frame, observation in tqdm(
        samples, "reading", unit="frame", delay=2, leave=False, disable=None
    ):
        seconds = (frame.stamp_ns - start_stamps.setdefault(frame.path, frame.stamp_ns)) / 1e9
        origin = FrameOrigin(frame.path, None if frame.path in photos else round(seconds, 3))
        selector.add_frame(origin, observation)
    for path, count in selector.overflow_counts.items():
        subject = "skipped" if path in photos else f"{count} frames were skipped"
        options.report_skipped(
            path, f"{subject}; only the {MAX_FRAME_COUNT} most distinct frames are examined."
        )
    return selector.get_frames()


def drop_static_frames(observations: Iterable[Observation]) -> Iterator[Observation]:
    """Yield `observations`, except those without a pose that repeat the previous image."""
    previous = None
    for observation in observations:
        thumbnail = None if observation.pose else _describe_image(observation.color.pixels)[0]
        if thumbnail is None or previous is None or not _is_duplicate(thumbnail, previous):
            previous = thumbnail
            yield observation


class _FrameSelector:
    """Online farthest-point selection: drops the frame that is nearest to another one."""

    def __init__(self) -> None:
        self.overflow_counts: Counter[Path] = Counter()  # of frames that only the limit dropped
        self._frames: dict[int, FrameOrigin] = {}  # by row of the arrays, oldest first
        self._contents: dict[int, np.ndarray] = {}  # the image, or its one-dimensional encoding
        row_count = MAX_FRAME_COUNT + 1
        self._thumbnails = np.zeros((row_count, 3 * np.prod(THUMBNAIL_SIZE_PIXELS)), np.float32)
        self._squared_norms = np.zeros(row_count)
        self._sharpness = np.zeros(row_count)
        self._squared_distances = np.full((row_count, row_count), np.inf)
        self._free_rows = list(range(row_count))

    def get_frames(self) -> SelectedFrames:
        return SelectedFrames(list(self._contents.values()), list(self._frames.values()))

    def add_frame(self, origin: FrameOrigin, observation: Observation) -> None:
        thumbnail, sharpness = _describe_image(observation.color.pixels)
        rows, squared_norm = list(self._frames), float(thumbnail @ thumbnail)
        distances = (self._squared_norms + squared_norm - 2 * (self._thumbnails @ thumbnail))[rows]
        nearest = self._thumbnails[rows[distances.argmin()]] if rows else None
        if origin.seconds is not None and nearest is not None and _is_duplicate(thumbnail, nearest):
            return
        row = self._free_rows.pop()
        self._thumbnails[row], self._squared_norms[row] = thumbnail, squared_norm
        self._squared_distances[row, rows] = self._squared_distances[rows, row] = distances
        self._sharpness[row] = sharpness
        self._frames[row] = origin
        optional_rows = self._list_optional_rows()
        if len(self._frames) > MAX_FRAME_COUNT:
            dropped_row = self._find_least_distinct_row(list(self._frames))
            if dropped_row not in optional_rows:
                self.overflow_counts[self._frames[dropped_row].path] += 1
            self._drop_frame(dropped_row)
        elif len(optional_rows) > MAX_OPTIONAL_FRAME_COUNT:
            self._drop_frame(self._find_least_distinct_row(optional_rows))
        if row in self._frames:
            self._contents[row] = self._encode_view(observation)

    def _list_optional_rows(self) -> list[int]:
        """Return the rows whose removal would leave no gap longer than MAX_GAP_SECONDS."""
        rows, frames = list(self._frames), list(self._frames.values())
        neighbours = zip(rows[1:], frames, [*frames[2:], frames[-1]], strict=False)
        return [
            row
            for row, before, after in neighbours
            if before.path == after.path
            and before.seconds is not None
            and after.seconds is not None
            and abs(after.seconds - before.seconds) <= MAX_GAP_SECONDS
        ]

    def _find_least_distinct_row(self, rows: list[int]) -> int:
        nearest = self._squared_distances[rows].argmin(axis=1)
        is_less_sharp = self._sharpness[rows] < self._sharpness[nearest]
        factors = np.where(is_less_sharp, BLURRED_DISTANCE_FACTOR**2, 1)
        return rows[np.argmin(self._squared_distances[rows, nearest] * factors)]

    def _drop_frame(self, row: int) -> None:
        del self._frames[row]
        self._contents.pop(row, None)
        self._squared_distances[row] = self._squared_distances[:, row] = np.inf
        self._free_rows.append(row)

    def _encode_view(self, observation: Observation) -> np.ndarray:
        view = observation.view
        rgb = limit_image_size(view.mask_invalid_pixels(), MAX_FRAME_SIDE_PIXELS)
        byte_count = sum(content.nbytes for content in self._contents.values() if content.ndim > 1)
        if byte_count + rgb.nbytes <= MAX_UNCOMPRESSED_BYTES:
            return rgb
        if view.validity_mask is not None:  # invalid pixels must stay exactly black
            return cv2.imencode(".png", rgb)[1].ravel()
        return cv2.imencode(".jpg", rgb, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))[1].ravel()


def _decode_content(content: np.ndarray) -> np.ndarray:
    return content if content.ndim > 1 else np.asarray(cv2.imdecode(content, cv2.IMREAD_COLOR))


def _describe_image(rgb: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the flat float32 thumbnail of `rgb`, and the variance of its Laplacian."""
    reduced = cv2.resize(rgb, SHARPNESS_SIZE_PIXELS)
    thumbnail = cv2.resize(reduced, THUMBNAIL_SIZE_PIXELS, interpolation=cv2.INTER_AREA)
    laplacian = cv2.Laplacian(cv2.cvtColor(reduced, cv2.COLOR_RGB2GRAY), cv2.CV_32F)
    return thumbnail.ravel().astype(np.float32), float(laplacian.var())


def _is_duplicate(thumbnail: np.ndarray, other: np.ndarray) -> bool:
    return bool(np.abs(thumbnail - other).max() <= DUPLICATE_TOLERANCE_LEVELS)
