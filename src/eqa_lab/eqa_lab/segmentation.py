"""Segments images and recordings with a perception back end, and writes the results as PNGs."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image, PngImagePlugin
from tqdm import tqdm

from eqa_core.files import refuse_overwrite, write_atomically
from eqa_core.labels import CLASSES, OBJECTS, ROOMS
from eqa_core.overlays import draw_segmentation_overlay
from eqa_core.results import View
from eqa_lab.frame_sources import read_source_frames
from eqa_lab.source_listing import Source, SourceKind
from eqa_lab.source_options import SourceOptions
from eqa_perception.frame_prediction import PerceptionModel

COMMAND = "eqa segment"  # also the marker in the Software field of each output
OUTPUT_PATTERNS = ("[0-9]*_*.labels.png", "[0-9]*_*.overlay.png")
MAX_STEM_LENGTH = 80
MIN_CAPTION_AREA_FRACTION = 0.004  # of the image
CAPTION_SCALE_PER_PIXEL = 1 / 1100  # OpenCV's font scale, per pixel of the longer side
MIN_CAPTION_SCALE = 0.3


class Segmentation(NamedTuple):
    labels: np.ndarray  # (H, W) uint8 indices into CLASSES, at the size of the view's image
    room: str | None  # None if the back end predicts no rooms


def segment_view(model: PerceptionModel, view: View) -> Segmentation:
    """Return the class of each pixel of `view`, and the room type with the highest mean score."""
    prediction = model.predict_frame(view).mask_invalid_cells(view)
    room = None if prediction.rooms is None else ROOMS[prediction.rooms.mean(axis=(0, 1)).argmax()]
    return Segmentation(resize_labels(prediction.segment_pixels(), view.rgb.shape[:2]), room)


def resize_labels(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return `labels` at (rows, columns) `shape`; each class's mask is interpolated linearly."""
    resized, best_weights = np.zeros(shape, np.uint8), np.zeros(shape, np.uint8)
    for index in np.unique(labels):
        weights = cv2.resize((labels == index) * np.uint8(255), shape[::-1])
        resized[weights > best_weights] = index
        np.maximum(best_weights, weights, out=best_weights)
    return resized


def check_output_directory(output_directory: Path, paths: Sequence[Path]) -> None:
    """Raise EqaError if an output could replace an input, or a file of another program."""
    inputs = [path for path in paths if any(map(path.match, OUTPUT_PATTERNS))]
    for pattern in OUTPUT_PATTERNS:
        for path in output_directory.glob(pattern):
            refuse_overwrite(path, _is_own_output, COMMAND, inputs)


def write_segmentations(
    model: PerceptionModel,
    photo_model: PerceptionModel,
    sources: Sequence[Source],
    options: SourceOptions,
    output_directory: Path,
    stride: int = 1,
) -> list[dict[str, Any]]:
    """Write two PNGs for every `stride`-th frame of each source. Return a record per frame.

    `photo_model` segments the still images, and `model` the frames of videos and bags.
    """
    photo_paths = {source.path for source in sources if source.kind is SourceKind.PHOTO}
    records: list[dict[str, Any]] = []
    frames = read_source_frames(sources, options, lambda frame: frame.frame_index % stride == 0)
    for frame, observation in tqdm(frames, "segmenting", unit="frame", delay=2, leave=False):
        file, view = frame.path, observation.view
        labels, room = segment_view(photo_model if file in photo_paths else model, view)
        record = {"file": str(file), "frame": frame.frame_index, "room": room}
        images = {"labels": labels, "overlay": _draw_overlay(view.mask_invalid_pixels(), labels)}
        for kind, image in images.items():
            path = output_directory / f"{len(records):05}_{file.stem[:MAX_STEM_LENGTH]}.{kind}.png"
            write_atomically(path, _encode_png(image))
            record[kind] = str(path)
        records.append(record | {"objects": list(_find_large_objects(labels))})
    return records


def _find_large_objects(labels: np.ndarray) -> Iterator[str]:
    """Yield the object classes that cover MIN_CAPTION_AREA_FRACTION of `labels`, largest first."""
    areas = np.bincount(labels.ravel())
    for index in np.argsort(-areas, kind="stable"):
        if CLASSES[index] in OBJECTS and areas[index] > MIN_CAPTION_AREA_FRACTION * labels.size:
            yield CLASSES[index]


def _draw_overlay(rgb: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return `rgb` tinted by class, with each large object's name at its innermost pixel."""
    overlay = draw_segmentation_overlay(rgb, labels)
    scale = max(CAPTION_SCALE_PER_PIXEL * max(labels.shape), MIN_CAPTION_SCALE)
    font, thickness = cv2.FONT_HERSHEY_SIMPLEX, max(round(2 * scale), 1)
    for name in _find_large_objects(labels):
        mask = np.pad(labels == CLASSES.index(name), 1).astype(np.uint8)
        x, y = cv2.minMaxLoc(cv2.distanceTransform(mask, cv2.DIST_L1, 3))[3]
        (width, height), baseline = cv2.getTextSize(name, font, scale, thickness)
        x, y = max(min(x - width // 2, labels.shape[1] - width), 0), max(y, height)
        cv2.rectangle(overlay, (x, y - height), (x + width, y + baseline), (0, 0, 0), cv2.FILLED)
        cv2.putText(overlay, name, (x, y), font, scale, (255, 255, 255), thickness, cv2.LINE_AA)
    return overlay


def _encode_png(image: np.ndarray) -> bytes:
    metadata, buffer = PngImagePlugin.PngInfo(), io.BytesIO()
    metadata.add_text("Software", COMMAND)
    Image.fromarray(image).save(buffer, "PNG", pnginfo=metadata, compress_level=3)
    return buffer.getvalue()


def _is_own_output(path: Path) -> bool:
    with Image.open(path) as image:
        return image.info.get("Software") == COMMAND
