"""Classes for a still image, at more cost than a robot can spend on one frame.

A robot approaches an object for a larger view, and verifies its crop. A photo gets the same from
enlarged tiles, and from the crops of its uncertain regions.
"""

from dataclasses import replace
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import torch

from eqa_core.labels import CLASS_INDEX, CLASSES, OBJECTS, UNKNOWN_OBJECT
from eqa_core.profile import Profile
from eqa_core.results import View
from eqa_perception import backends
from eqa_perception.cell_grid import COLUMNS, HEIGHT, ROWS, WIDTH
from eqa_perception.crop_recognizer import CropRecognizer, create_crop_recognizer
from eqa_perception.frame_prediction import FramePrediction, PerceptionModel
from eqa_perception.guided_filter import apply_guided_filter
from eqa_perception.mapping.crop_store import cut_box, pad_box
from eqa_perception.object_vocabulary import BACKGROUND_GROUP, OTHER_GROUP

# The constants were chosen on ADE20K's training photos.
GRID_SHAPE = 2 * ROWS, 2 * COLUMNS
TILE_FRACTION = 5 / 8  # of each side; a tile is in each corner
BLEND_CELLS = 8  # from a tile's border to its full weight
MIN_REGION_CELLS = 16
MAX_VERIFIED_PROBABILITY = 0.7  # a crop seldom changes a more certain region
MAX_REGION_COUNT = 24  # the largest are verified
FLOOR_FILTER_RADIUS_PIXELS = 5
FLOOR_FILTER_REGULARIZATION = 1e-4
UNVERIFIED_CLASSES = [CLASS_INDEX[name] for name in ("wall", "floor", "ceiling")]
CLASS_GROUPS = [
    OBJECTS.index(name)
    if name in OBJECTS
    else (OTHER_GROUP if name == UNKNOWN_OBJECT else BACKGROUND_GROUP)
    for name in CLASSES
]


class PhotoModel(PerceptionModel):
    """Refines the classes of `model`. Its other predictions are those for the whole image."""

    def __init__(self, model: PerceptionModel, recognizer: CropRecognizer | None) -> None:
        self._model, self._recognizer = model, recognizer

    def predict_frame(self, view: View) -> FramePrediction:
        classes = self._blend_tiles(view)
        if self._recognizer:
            for mask in _find_uncertain_regions(classes)[:MAX_REGION_COUNT]:
                classes[mask] = _verify_region(self._recognizer, view.rgb, classes, mask)
        labels = _label_pixels(classes, view.rgb)
        return replace(
            self._model.predict_frame(view).standardize(),
            classes=_resize_classes(classes, (ROWS, COLUMNS)),
            pixel_segmenter=lambda: labels,
        )

    def _blend_tiles(self, view: View) -> np.ndarray:
        """Return (*GRID_SHAPE, CLASSES) probabilities."""
        rows, columns = (round(TILE_FRACTION * count) for count in GRID_SHAPE)
        height, width = (max(round(TILE_FRACTION * side), 1) for side in view.rgb.shape[:2])
        weights = np.outer(_make_ramp(rows), _make_ramp(columns))[..., None]
        total = np.zeros((*GRID_SHAPE, len(CLASSES)), np.float32)
        for cells, pixels in zip(
            _list_corners(rows, columns), _list_corners(height, width), strict=True
        ):
            tile = View(np.ascontiguousarray(view.rgb[pixels]), camera_height=view.camera_height)
            classes = self._model.predict_frame(tile).standardize().classes
            total[cells] += weights * _resize_classes(classes, (rows, columns))
        return total / total.sum(axis=-1, keepdims=True)


def load_photo_perception(
    profile: Profile, weights: Path | None, device: torch.device
) -> PerceptionModel:
    """Return the back end for still images. The `sim` network knows one field of view only."""
    model = backends.load_map_perception(profile, weights, device)
    if not profile.pretrained:
        return model
    return PhotoModel(model, create_crop_recognizer(profile, device))


def _list_corners(height: int, width: int) -> list[tuple[slice, slice]]:
    return list(product((np.s_[:height], np.s_[-height:]), (np.s_[:width], np.s_[-width:])))


def _make_ramp(length: int) -> np.ndarray:
    distances = np.arange(1, length + 1, dtype=np.float32)
    return np.minimum(distances, distances[::-1]).clip(max=BLEND_CELLS)


def _resize_classes(classes: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return cv2.resize(classes, shape[::-1])


def _label_pixels(classes: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """Return (HEIGHT, WIDTH) class indices, with the floor's outline on the edges of `rgb`."""
    classes, floor_index = _resize_classes(classes, (HEIGHT, WIDTH)), CLASS_INDEX["floor"]
    guide = cv2.resize(rgb, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA) / np.float32(255)
    floor = classes[..., floor_index]
    filtered = apply_guided_filter(
        floor, guide, FLOOR_FILTER_RADIUS_PIXELS, FLOOR_FILTER_REGULARIZATION
    ).clip(0, 1)
    classes *= ((1 - filtered) / (1 - floor).clip(min=np.finfo(np.float32).eps))[..., None]
    classes[..., floor_index] = filtered
    return classes.argmax(axis=-1).astype(np.uint8)


def _find_uncertain_regions(classes: np.ndarray) -> list[np.ndarray]:
    """Return the masks of the connected regions of one class to verify, largest first."""
    labels, certainty, masks = classes.argmax(axis=-1), classes.max(axis=-1), []
    for label in np.setdiff1d(labels, UNVERIFIED_CLASSES):
        count, components = cv2.connectedComponents((labels == label).view(np.uint8))
        masks += [components == index for index in range(1, count)]
    return [
        mask
        for mask in sorted(masks, key=np.count_nonzero, reverse=True)
        if mask.sum() >= MIN_REGION_CELLS and certainty[mask].mean() <= MAX_VERIFIED_PROBABILITY
    ]


def _verify_region(
    recognizer: CropRecognizer, rgb: np.ndarray, classes: np.ndarray, mask: np.ndarray
) -> np.ndarray:
    """Return the probabilities of the cells in `mask`, given the crop of `rgb` around them."""
    embedding = recognizer.embedder.embed_image(cut_box(rgb, pad_box(mask)))
    return recognizer.apply_embedding(classes[mask], embedding, CLASS_GROUPS)
