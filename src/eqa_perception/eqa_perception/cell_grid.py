"""The encoders' input size, and the grid of cells on which they predict."""

import cv2
import numpy as np

from eqa_core import EqaError
from eqa_core.camera import Camera

HEIGHT, WIDTH = Camera().height, Camera().width
CELL_SIZE_PIXELS = 4
ROWS, COLUMNS = HEIGHT // CELL_SIZE_PIXELS, WIDTH // CELL_SIZE_PIXELS


def resize_frame(frame: np.ndarray, size: tuple[int, int] = (WIDTH, HEIGHT)) -> np.ndarray:
    """Return the (H, W, 3) uint8 `frame` at `size` (width, height), or raise EqaError."""
    if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
        raise EqaError(f"A frame is {frame.shape} {frame.dtype}; expected (H, W, 3) uint8.")
    return cv2.resize(frame, size, interpolation=cv2.INTER_AREA)
