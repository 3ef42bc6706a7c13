"""Detect images that show nothing: a covered lens, a dark room or a saturated sensor."""

import numpy as np

from eqa_core.errors import EqaError

MAX_DARK_LEVEL = 16  # of 255
MIN_SATURATED_LEVEL = 250
MIN_BLANK_FRACTION = 0.99
SAMPLES_PER_SIDE = 32


def is_blank_image(rgb: np.ndarray) -> bool:
    """Return whether almost all of the (H, W, 3) uint8 image is black, or almost all is white.

    Raise EqaError for another format, since an image from 0 to 1 would count as black.
    """
    if rgb.dtype != np.uint8 or rgb.shape[2:] != (3,):
        raise EqaError(f"A frame must be (H, W, 3) uint8, not {rgb.shape} {rgb.dtype}.")
    stride = max(min(rgb.shape[:2]) // SAMPLES_PER_SIDE, 1)
    samples = rgb[::stride, ::stride]
    red, green, blue = samples.transpose(2, 0, 1)  # NumPy is slow to reduce over a short axis
    dark_count = np.count_nonzero(np.maximum(np.maximum(red, green), blue) <= MAX_DARK_LEVEL)
    white_count = np.count_nonzero(np.minimum(np.minimum(red, green), blue) >= MIN_SATURATED_LEVEL)
    return bool(max(dark_count, white_count) / red.size >= MIN_BLANK_FRACTION)
