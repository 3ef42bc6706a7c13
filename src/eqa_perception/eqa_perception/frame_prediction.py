"""The interface of a perception back end, and the one format that it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.labels import CLASS_INDEX, CLASSES, COLOR_NAMES, DRIVABLE_CLASS_INDICES, ROOMS
from eqa_core.question.lexicon import OBJECT_LEXICON
from eqa_core.question.tokenizer import split_words
from eqa_core.results import View
from eqa_perception.cell_grid import COLUMNS, HEIGHT, ROWS, WIDTH

BACKGROUND = "void"
NO_INSTANCE = -1
MIN_DEPTH_METRES = 0.05
MAX_DEPTH_METRES = 100.0
# The shape of each optional field after (rows, columns).
CELL_SHAPES = {
    "colors": (len(COLOR_NAMES),),
    "rooms": (len(ROOMS),),
    "log_depth": (),
    "depth_error": (),
    "same_room": (),
    "offsets": (3,),
    "log_sizes": (3,),
    "instances": (),
}


@dataclass(frozen=True, eq=False)
class FramePrediction:
    """Predictions on a (rows, columns) grid of any size that spans the view.

    Only `classes` is required; the map derives the other fields from the image and measured depth.
    """

    classes: np.ndarray  # (rows, columns, len(class_names)) probabilities
    # Synonyms of known classes are accepted. Any other name counts as BACKGROUND.
    class_names: tuple[str, ...] = CLASSES
    colors: np.ndarray | None = None  # probabilities over COLOR_NAMES
    rooms: np.ndarray | None = None  # probabilities over ROOMS
    log_depth: np.ndarray | None = None  # log metres along the optical axis
    depth_error: np.ndarray | None = None  # expected error, as a fraction of the depth
    same_room: np.ndarray | None = None  # probability of lying in the camera's room
    offsets: np.ndarray | None = None  # metres forward, left and up to the object's centre
    log_sizes: np.ndarray | None = None  # log metres: the object's length, width and height
    instances: np.ndarray | None = None  # integer object identifiers, or NO_INSTANCE
    # Returns what `segment_pixels` does, for a back end that resolves edges within a cell.
    pixel_segmenter: Callable[[], np.ndarray] | None = None
    min_floor_probability: float = 0.0  # for a base to drive on a pixel, with no range sensor

    def __post_init__(self) -> None:
        grid = self.classes.shape[:2]
        for name, cell_shape in {"classes": (len(self.class_names),), **CELL_SHAPES}.items():
            values, expected = getattr(self, name), (*grid, *cell_shape)
            if values is not None and values.shape != expected:
                raise EqaError(
                    f"FramePrediction.{name} has shape {values.shape}; expected {expected}."
                )

    @classmethod
    def from_masks(
        cls, masks: np.ndarray, names: Sequence[str], scores: Sequence[float] | None = None
    ) -> "FramePrediction":
        """Return the prediction for (N, rows, columns) boolean instance `masks`.

        `scores` are probabilities, 1 by default. Where masks overlap, the higher score wins.
        """
        scores = [1.0] * len(names) if scores is None else scores
        if masks.ndim != 3 or not len(masks) == len(names) == len(scores):
            raise EqaError(
                f"masks has shape {masks.shape}, with {len(names)} names and {len(scores)} scores; "
                "expected (N, rows, columns), with N of each."
            )
        class_names = tuple(dict.fromkeys([BACKGROUND, *names]))
        probabilities = np.zeros((len(masks) + 1, len(class_names)), np.float32)
        instances = np.full(masks.shape[1:], NO_INSTANCE, np.int32)
        for index in np.argsort(scores, kind="stable"):
            instances[masks[index].astype(bool)] = index
            probabilities[index, class_names.index(names[index])] = scores[index]
        probabilities[:, 0] = 1 - probabilities[:, 1:].sum(axis=1)
        return cls(probabilities[instances], class_names, instances=instances)

    @classmethod
    def from_boxes(
        cls, boxes: np.ndarray, names: Sequence[str], scores: Sequence[float] | None = None
    ) -> "FramePrediction":
        """As `from_masks`, for (N, 4) `boxes`: left, top, right, bottom, as image fractions."""
        left, top, right, bottom = np.reshape(boxes, (-1, 4)).T[..., None, None]
        x, y = (np.arange(WIDTH) + 0.5) / WIDTH, (np.arange(HEIGHT)[:, None] + 0.5) / HEIGHT
        return cls.from_masks((left <= x) & (x < right) & (top <= y) & (y < bottom), names, scores)

    def standardize(self) -> "FramePrediction":
        """Return this prediction as float32 on the (ROWS, COLUMNS) grid, over CLASSES."""
        fields = {
            name: _resample(values, nearest=name == "instances")
            for name in ("classes", *CELL_SHAPES)
            if (values := getattr(self, name)) is not None
        }
        if self.class_names != CLASSES:
            fields["classes"] = fields["classes"] @ _make_class_matrix(tuple(self.class_names))
        return replace(self, class_names=CLASSES, **fields)  # type: ignore[arg-type]

    def mask_invalid_cells(self, view: View) -> "FramePrediction":
        """Return this prediction with BACKGROUND wherever the pixels of `view` are invalid."""
        if view.validity_mask is None:
            return self
        prediction, background = self.standardize(), CLASS_INDEX[BACKGROUND]
        classes = prediction.classes.copy()
        classes[~view.get_validity_mask(COLUMNS, ROWS)] = np.arange(len(CLASSES)) == background

        def segment_valid_pixels() -> np.ndarray:
            is_valid = view.get_validity_mask(WIDTH, HEIGHT)
            return np.where(is_valid, self.segment_pixels(), np.uint8(background))

        return replace(prediction, classes=classes, pixel_segmenter=segment_valid_pixels)

    def segment_pixels(self) -> np.ndarray:
        """Return the (HEIGHT, WIDTH) uint8 index into CLASSES of each pixel."""
        if self.pixel_segmenter:
            return self.pixel_segmenter()
        probabilities = self.standardize().classes
        present = np.unique(probabilities.argmax(-1))
        upsampled = cv2.resize(np.ascontiguousarray(probabilities[..., present]), (WIDTH, HEIGHT))
        return present[np.atleast_3d(upsampled).argmax(-1)].astype(np.uint8)

    def segment_for_driving(self) -> np.ndarray:
        """Return `segment_pixels`, with BACKGROUND for floor below `min_floor_probability`."""
        labels = self.segment_pixels()
        if not self.min_floor_probability:
            return labels
        floor = self.standardize().classes[..., DRIVABLE_CLASS_INDICES].sum(axis=-1)
        is_uncertain = cv2.resize(floor, (WIDTH, HEIGHT)) < self.min_floor_probability
        is_uncertain &= np.isin(labels, DRIVABLE_CLASS_INDICES)
        return np.where(is_uncertain, np.uint8(CLASS_INDEX[BACKGROUND]), labels)


class PerceptionModel:
    """A perception back end. A subclass needs to define only `predict_frame`."""

    image_size = Camera.width, Camera.height  # pixels; the map stores keyframes at this size
    # Whether the map's object classifier was trained on this model's errors, and so applies.
    has_object_classifier = False
    object_classifier_name = "map_reader"  # the classifier's weights file
    # Whether class 0 is an object of no known class. It then needs `offsets` and `log_sizes`.
    detects_unknown_objects = False
    is_thread_safe = False  # whether `predict_frame` may run on several frames at once

    def predict_frame(self, view: View) -> FramePrediction:
        """Return the prediction for a level view of any size."""
        raise NotImplementedError


def require_depth_image(depth: np.ndarray) -> np.ndarray:
    """Return `depth`, or raise EqaError if it is not an (H, W) float array."""
    if depth.ndim != 2 or not depth.size or depth.dtype.kind != "f":
        raise EqaError(f"Depth must be (H, W) float metres, not {depth.shape} {depth.dtype}.")
    return depth


def sanitize_depth(depth: np.ndarray | None) -> np.ndarray | None:
    """Return (HEIGHT, WIDTH) float32 metres, with 0 for each invalid reading."""
    if depth is None:
        return None
    metres = np.asarray(require_depth_image(depth), np.float32)
    resized = cv2.resize(metres, (WIDTH, HEIGHT), interpolation=cv2.INTER_NEAREST_EXACT)
    is_valid = (resized > MIN_DEPTH_METRES) & (resized < MAX_DEPTH_METRES)
    return np.where(is_valid, resized, np.float32(0))


def _resample(values: np.ndarray, nearest: bool) -> np.ndarray:
    values = values.astype(np.int32 if nearest else np.float32, copy=False)
    if values.shape[:2] == (ROWS, COLUMNS):
        return values
    interpolation = cv2.INTER_NEAREST_EXACT if nearest else cv2.INTER_AREA
    planes = np.moveaxis(np.atleast_3d(values), -1, 0)  # OpenCV limits the channel count
    resized = [cv2.resize(plane, (COLUMNS, ROWS), interpolation=interpolation) for plane in planes]
    return np.stack(resized, axis=-1).reshape(ROWS, COLUMNS, *values.shape[2:])


@lru_cache(64)
def _make_class_matrix(class_names: tuple[str, ...]) -> np.ndarray:
    """Return the (len(class_names), len(CLASSES)) one-hot mapping."""
    phrases = (" ".join(split_words(name.replace("_", " "))) for name in class_names)
    labels = (OBJECT_LEXICON.find_label(phrase) or phrase for phrase in phrases)
    indices = [CLASS_INDEX.get(label, CLASS_INDEX[BACKGROUND]) for label in labels]
    return np.eye(len(CLASSES), dtype=np.float32)[indices]
