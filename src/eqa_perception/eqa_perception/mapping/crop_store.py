"""The best crops of each object in an ObjectMap."""

from collections.abc import Callable

import cv2
import numpy as np

from eqa_core.object_crop import (
    MAX_CROP_COUNT,
    MAX_CROP_SIDE_PIXELS,
    MAX_CROPS_PER_OBJECT,
    ObjectCrop,
)
from eqa_perception.mapping.measurement import COLUMNS, ROWS, FrameMeasurement
from eqa_perception.mapping.object_map import (
    MIN_OBJECTNESS,
    VIEW_KEYFRAME,
    VIEW_SCORE,
    VIEW_SEED_CELL,
    ObjectMap,
)

MIN_CROP_SCORE = 0.5  # about one cell
# A cell is in a crop's box if its vote for the centre is this near to the seed cell's.
BASE_GATE_METRES = 0.15
GATE_LENGTH_FRACTION = 0.4
MIN_CLASS_SIMILARITY = 0.6  # Bhattacharyya coefficient with the seed cell
MARGIN_CELLS = 0.5
MARGIN_FRACTION = 0.08  # of the box's longer side
MIN_ASPECT_RATIO = 0.6

ViewKey = tuple[int, int]  # keyframe and seed cell


class CropStore:
    """Object indices change as objects merge, so crops are keyed by their object's best view."""

    def __init__(self) -> None:
        self._crops_by_view: dict[ViewKey, list[ObjectCrop]] = {}
        self.crops_by_object: dict[int, list[ObjectCrop]] = {}  # best first

    def get_crops(self, index: int) -> list[ObjectCrop]:
        """Return the crops of the object at `index`, best first; possibly none."""
        return self.crops_by_object.get(index, [])

    def list_embedded_objects(self) -> list[int]:
        """Return the indices of the objects that have a crop with an embedding."""
        return [
            index
            for index, crops in self.crops_by_object.items()
            if any(crop.embedding is not None for crop in crops)
        ]

    def integrate_frame(
        self,
        objects: ObjectMap,
        measurement: FrameMeasurement,
        keyframe: int,
        get_image: Callable[[], np.ndarray],
    ) -> None:
        """Crop each object whose best view is `keyframe`, which `objects` has just integrated.

        `get_image` returns the keyframe at the camera's resolution, and is called at most once.
        """
        image, lengths, self.crops_by_object = None, objects.lengths, {}
        scores = objects.best_views[..., VIEW_SCORE]
        keys = objects.best_views[..., [VIEW_KEYFRAME, VIEW_SEED_CELL]].astype(int)
        for index in np.flatnonzero(scores[:, 0] >= MIN_CROP_SCORE).tolist():
            views = keys[index, scores[index] > 0].tolist()
            crops = [crop for key in views for crop in self._crops_by_view.get(tuple(key), ())]
            if views[0][0] == keyframe:
                image = get_image() if image is None else image
                box = find_object_box(measurement, views[0][1], float(lengths[index]))
                crops.append(
                    ObjectCrop(cut_box(image, box), keyframe, box, float(scores[index, 0]))
                )
            if crops:
                self.crops_by_object[index] = _select_crops(crops)
        self._limit_crop_count()
        self.assign_crops(objects, self.crops_by_object)

    def assign_crops(self, objects: ObjectMap, crops: dict[int, list[ObjectCrop]]) -> None:
        """Replace the contents by `crops`, which is keyed by index into `objects`."""
        keys = objects.best_views[:, 0, [VIEW_KEYFRAME, VIEW_SEED_CELL]].astype(int).tolist()
        self.crops_by_object = crops
        self._crops_by_view = {tuple(keys[index]): owned for index, owned in crops.items()}

    def _limit_crop_count(self) -> None:
        excess_count = sum(map(len, self.crops_by_object.values())) - MAX_CROP_COUNT
        while excess_count > 0:
            worst = min(self.crops_by_object, key=lambda index: self.get_crops(index)[0].score)
            excess_count -= len(self.crops_by_object.pop(worst))


def find_object_box(
    measurement: FrameMeasurement, seed: int, length: float
) -> tuple[float, float, float, float]:
    """Return the padded box, as in ObjectCrop, of the object `length` metres long at `seed`."""
    centres = measurement.compute_points() + measurement.offsets
    gate = BASE_GATE_METRES + GATE_LENGTH_FRACTION * length
    is_member = np.linalg.norm(centres - centres[seed], axis=1) < gate
    is_member &= measurement.objectness > MIN_OBJECTNESS
    roots = np.sqrt(measurement.classes)
    is_member &= roots @ roots[seed] > MIN_CLASS_SIMILARITY
    is_member[seed] = True
    mask = is_member.reshape(ROWS, COLUMNS).view(np.uint8)
    # Dilation joins the parts of an object across a thin occluder.
    regions = cv2.connectedComponents(cv2.dilate(mask, np.ones((2, 2), np.uint8)))[1]
    return pad_box((mask > 0) & (regions == regions.flat[seed]))


def pad_box(mask: np.ndarray) -> tuple[float, float, float, float]:
    """Return the padded box, as in ObjectCrop, of a boolean `mask` that spans the image."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    longer_side = max(width, height)
    half_size = np.maximum([width, height], MIN_ASPECT_RATIO * longer_side) / 2
    half_size += MARGIN_CELLS + MARGIN_FRACTION * longer_side
    centre = np.array([x + width / 2, y + height / 2])
    corners = np.array([centre - half_size, centre + half_size]) / mask.shape[::-1]
    left, top, right, bottom = corners.clip(0, 1).ravel().tolist()
    return left, top, right, bottom


def cut_box(image: np.ndarray, box: tuple[float, float, float, float]) -> np.ndarray:
    """Return a copy of the pixels in `box`, reduced to at most MAX_CROP_SIDE_PIXELS."""
    left, top, right, bottom = np.multiply(box, 2 * image.shape[1::-1])
    pixels = image[int(top) : int(np.ceil(bottom)), int(left) : int(np.ceil(right))]
    scale = min(MAX_CROP_SIDE_PIXELS / max(pixels.shape[:2]), 1)
    return cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _select_crops(crops: list[ObjectCrop]) -> list[ObjectCrop]:
    """Return the best crop, followed by the best of those that have embeddings."""
    best, *others = sorted(crops, key=lambda crop: -crop.score)
    return [best, *(crop for crop in others if crop.is_requested)][:MAX_CROPS_PER_OBJECT]
