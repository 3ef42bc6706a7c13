"""An answerer's input frames, with the model outputs that do not depend on the question."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import cv2
import numpy as np

from eqa_core.results import View

ResultT = TypeVar("ResultT")
FULL_BOX = np.array([0.0, 0.0, 1.0, 1.0])
DETAIL_SIZE_PIXELS = 96, 72  # averages sensor noise away
DETAIL_PERCENTILE = 99.5
MIN_DETAIL_LEVELS = 10  # of the morphological gradient; a covered or dark camera has less


class Frame(NamedTuple):
    view_index: int  # into Evidence.views
    rgb: np.ndarray  # the rectangle of valid pixels
    bounds: np.ndarray  # its box in the view

    @classmethod
    def from_view(cls, view_index: int, view: View) -> "Frame":
        mask = view.get_validity_mask(*view.rgb.shape[1::-1])
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        bounds = np.array([x, y, x + width, y + height]) / np.tile(mask.shape[::-1], 2)
        return cls(view_index, view.crop_to_valid_pixels(), bounds if width else FULL_BOX)

    def to_view_box(self, box: np.ndarray) -> np.ndarray:
        """Return `box`, which is in fractions of `rgb`, in fractions of the view."""
        return np.tile(self.bounds[:2], 2) + box * np.tile(self.bounds[2:] - self.bounds[:2], 2)

    def from_view_box(self, box: np.ndarray) -> np.ndarray:
        size = self.bounds[2:] - self.bounds[:2]
        return ((box - np.tile(self.bounds[:2], 2)) / np.tile(size, 2)).clip(0, 1)


def has_detail(rgb: np.ndarray) -> bool:
    """Return whether `rgb` has edges, without which it is no evidence that an object is absent."""
    small = cv2.resize(rgb, DETAIL_SIZE_PIXELS, interpolation=cv2.INTER_AREA)
    gradient = cv2.morphologyEx(small, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return bool(np.percentile(gradient, DETAIL_PERCENTILE) >= MIN_DETAIL_LEVELS)


def cache_by_image(
    function: Callable[[np.ndarray], ResultT], max_size: int
) -> Callable[[np.ndarray], ResultT]:
    """Return `function` with a least-recently-used cache, keyed by the image's pixels."""
    results: OrderedDict[Any, ResultT] = OrderedDict()

    def get_result(rgb: np.ndarray) -> ResultT:
        key = rgb.shape, hashlib.sha256(rgb.tobytes()).digest()
        if key not in results:
            results[key] = function(rgb)
        results.move_to_end(key)
        if len(results) > max_size:
            results.popitem(last=False)
        return results[key]

    return get_result
