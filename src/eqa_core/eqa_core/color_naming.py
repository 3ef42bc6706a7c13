"""The region of RGB space that each colour name denotes."""

import cv2
import numpy as np

from eqa_core.labels import COLOR_NAMES


def classify_colors(rgb: np.ndarray) -> np.ndarray:
    """Return the (N,) indices into COLOR_NAMES of (N, 3) 8-bit RGB colours."""
    hsv = cv2.cvtColor(rgb[None].astype(np.float32) / 255, cv2.COLOR_RGB2HSV)
    hue, saturation, value = hsv[0].T
    hue = (hue + 15) % 360 - 15  # makes the red hues contiguous
    is_dark, is_pale = value < 0.55, saturation < 0.5
    # A decision list over hue in degrees, and saturation and value in [0, 1]. The first match wins.
    rules = [
        ("black", (value < 0.16) | ((value < 0.26) & is_pale)),
        ("white", (saturation < 0.15) & (value > 0.76)),
        ("grey", saturation < 0.17),
        ("brown", (hue < 12) & is_dark & is_pale),
        ("maroon", (hue < 12) & is_dark),
        ("pink", (hue < 12) & is_pale),
        ("red", hue < 12),
        ("orange", (hue < 42) & (saturation > 0.7) & (value > 0.78)),
        ("brown", (hue < 48) & (value < 0.62 + 0.4 * (saturation - 0.4).clip(min=0))),
        ("tan", (hue < 42) | ((hue < 68) & (saturation < 0.42) & ~is_dark)),
        ("yellow", (hue < 68) & ~is_dark),
        ("green", hue < 165),
        ("teal", hue < 192),
        ("blue", hue < 255),
        ("purple", (hue < 300) | ((hue < 325) & is_dark)),
        ("maroon", is_dark),
    ]
    color_indices = [COLOR_NAMES.index(name) for name, _ in rules]
    return np.select([mask for _, mask in rules], color_indices, COLOR_NAMES.index("pink"))
