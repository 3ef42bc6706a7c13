"""An image of one mapped object."""

from dataclasses import dataclass

import numpy as np

MAX_CROP_SIDE_PIXELS = 224
MAX_CROPS_PER_OBJECT = 3
MAX_CROP_COUNT = 1000  # per map


@dataclass(eq=False)
class ObjectCrop:
    rgb: np.ndarray  # (H, W, 3) uint8, at the camera's resolution up to MAX_CROP_SIDE_PIXELS
    keyframe: int  # index of the keyframe that it is from, or NO_INDEX if that was pruned
    box: tuple[float, float, float, float]  # left, top, right, bottom, as fractions of the keyframe
    score: float  # of the view; higher for a larger, nearer and untruncated one
    embedding: np.ndarray | None = None  # (features,) float32 of unit length, once computed
    is_requested: bool = False  # whether its embedding is computed, or being computed
