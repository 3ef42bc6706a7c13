"""Colour names from pixels, corrected for the light that the scene shows.

A pixel is a surface's reflectance times the light on it. The light's colour is estimated from
bright, nearly neutral surfaces, and its level from the brightest ones (the white-patch assumption).
Shading remains unknown, so each pixel votes for the names that it may have over a range of it.
"""

from functools import cache

import cv2
import numpy as np
from numba import njit

from eqa_core.color_naming import classify_colors
from eqa_core.labels import CLASS_INDEX, CLASSES, COLORS
from eqa_perception.cell_grid import CELL_SIZE_PIXELS, COLUMNS, HEIGHT, ROWS, WIDTH
from eqa_perception.mapping.measurement import FrameMeasurement

MAX_LEVEL = 255
CLIPPED_LEVEL = 250  # above it, a cell's colour says nothing of the light's
LOG_LEVEL_OFFSET = 4  # keeps the noise of dark cells out of their log chromaticity
HISTORY_DECAY = 0.8  # per keyframe; the light changes between rooms, and a camera adapts to it

# The light's colour. Standard deviations of its log chromaticity after a camera's white balance.
WARMTH_STD = 0.12  # half of log(red / blue)
TINT_STD = 0.05  # log of green over the geometric mean of red and blue
BRIGHTNESS_EXPONENT = 4  # of a cell's weight: bright surfaces are more often neutral
CHROMATICITY_CORRECTION_FRACTION = 0.8  # the rest is attributed to paint
# Relative weights of a cell by class. A window is lit from outside.
NEUTRAL_WEIGHTS = {"ceiling": 3.0, "floor": 0.3, "window": 0.0}

# The light's level.
WHITE_LEVEL = max(COLORS["white"])
WHITE_PERCENTILE = 95  # of the cells; lamps and highlights are above it
WHITE_POOLING_EXPONENT = 4  # over frames, since a frame may show no white surface
EXPOSURE_GAIN_RANGE = (0.7, 2.0)
# The log gains that restore a shaded pixel to the light on the white surfaces; equally probable.
SHADING_LOG_GAINS = (-0.06, 0.04, 0.1, 0.16, 0.26)

# The product of an object's votes and a network's prediction. Chosen on validation houses.
VOTE_WEIGHT = 1.7
HALF_WEIGHT_VOTE_TOTAL = 3.0  # in cells; a glimpse's pixels are largely background
PREDICTION_WEIGHT = 1.2
MIN_VOTE_FRACTION = 0.02
MIN_PREDICTED_PROBABILITY = 0.01

TABLE_BINS_PER_CHANNEL = 48
DEPTH_TOLERANCE_FRACTION = 0.06  # a pixel farther than this from its cell shows another surface
UNMEASURED_PIXEL_WEIGHT = 0.5
OTHER_SURFACE_PIXEL_WEIGHT = 0.01

_CLASS_NEUTRAL_WEIGHTS = np.array([NEUTRAL_WEIGHTS.get(name, 1) for name in CLASSES], np.float32)
_COLOR_COUNT = len(COLORS)
_NO_DEPTH = np.zeros((HEIGHT, WIDTH), np.float32)


class PixelColorNamer:
    """Names the colours of one camera's consecutive keyframes."""

    def __init__(self) -> None:
        self._chromaticity_sums = np.zeros(3)  # weighted warmth, weighted tint, and weight
        self._white_sums = np.zeros(2)  # pooled level, and weight

    def name_cells(self, measurement: FrameMeasurement, cells: np.ndarray) -> np.ndarray:
        """Return (all cells, COLORS) votes, which sum to at most 1, and are 0 outside `cells`."""
        rgb = cv2.resize(measurement.rgb, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)
        self._update_light(rgb, measurement)
        measured = measurement.measured_depth
        return _vote_pixels(
            rgb,
            self.compute_gains(),
            _NO_DEPTH if measured is None else measured,
            measurement.depth,
            cells,
            _make_name_table(),
        )

    def compute_gains(self) -> np.ndarray:
        """Return the (3,) factors that take recorded RGB to that under neutral, full light."""
        warmth, tint = self._chromaticity_sums[:2] / (self._chromaticity_sums[2] + 1e-9)
        log_gains = -CHROMATICITY_CORRECTION_FRACTION * np.array([warmth, tint, -warmth])
        log_gains -= (log_gains.min() + log_gains.mean()) / 2
        pooled = self._white_sums[0] / (self._white_sums[1] + 1e-9)
        white_level = max(pooled ** (1 / WHITE_POOLING_EXPONENT), 1)
        return np.exp(log_gains) * np.clip(WHITE_LEVEL / white_level, *EXPOSURE_GAIN_RANGE)

    def _update_light(self, rgb: np.ndarray, measurement: FrameMeasurement) -> None:
        is_indoors = measurement.is_valid & (measurement.classes[:, CLASS_INDEX["window"]] < 0.5)
        if not is_indoors.any():
            return
        means = cv2.resize(rgb, (COLUMNS, ROWS), interpolation=cv2.INTER_AREA).reshape(-1, 3)
        channels = means[is_indoors].T.astype(np.float32, order="C")
        levels, (red, green, blue) = channels.max(axis=0), np.log(channels + LOG_LEVEL_OFFSET)
        warmth, tint = (red - blue) / 2, green - (red + blue) / 2
        weights = (measurement.classes @ _CLASS_NEUTRAL_WEIGHTS)[is_indoors]
        weights *= (levels < CLIPPED_LEVEL) * (levels / MAX_LEVEL) ** BRIGHTNESS_EXPONENT
        weights *= np.exp(-((warmth / WARMTH_STD) ** 2 + (tint / TINT_STD) ** 2) / 2)
        self._chromaticity_sums *= HISTORY_DECAY
        self._chromaticity_sums += weights @ warmth, weights @ tint, weights.sum()
        white_level = np.sort(levels)[len(levels) * WHITE_PERCENTILE // 100]
        self._white_sums *= HISTORY_DECAY
        self._white_sums += white_level**WHITE_POOLING_EXPONENT, 1


def compute_color_logits(votes: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Return (N, COLORS) logits from summed pixel `votes` and a network's probabilities."""
    totals = votes.sum(axis=1, keepdims=True) + 1e-9
    weights = VOTE_WEIGHT * totals / (totals + HALF_WEIGHT_VOTE_TOTAL)
    logits = weights * np.log(votes / totals + MIN_VOTE_FRACTION)
    return logits + PREDICTION_WEIGHT * np.log(predictions + MIN_PREDICTED_PROBABILITY)


@cache
def _make_name_table() -> np.ndarray:
    """Return (bins, bins, bins, len(SHADING_LOG_GAINS)) indices into COLORS, by corrected RGB."""
    shape = (TABLE_BINS_PER_CHANNEL,) * 3
    centres = (np.indices(shape, np.float32).reshape(3, -1) + 0.5) / TABLE_BINS_PER_CHANNEL
    gains = (np.minimum(np.exp(gain), 1 / centres.max(axis=0)) for gain in SHADING_LOG_GAINS)
    names = [classify_colors((MAX_LEVEL * gain * centres).T.copy()) for gain in gains]
    return np.stack(names, axis=1).astype(np.uint8).reshape(*shape, -1)


@njit(cache=True, nogil=True, fastmath=True)
def _vote_pixels(
    rgb: np.ndarray,
    gains: np.ndarray,
    measured_depth: np.ndarray,
    cell_depth: np.ndarray,
    cells: np.ndarray,
    table: np.ndarray,
) -> np.ndarray:
    votes, size = np.zeros((ROWS * COLUMNS, _COLOR_COUNT), np.float32), CELL_SIZE_PIXELS
    for cell in cells:
        for pixel in range(size**2):
            v, u = cell // COLUMNS * size + pixel // size, cell % COLUMNS * size + pixel % size
            weight = UNMEASURED_PIXEL_WEIGHT
            if measured_depth[v, u] > 0:
                offset = abs(measured_depth[v, u] / cell_depth[cell] - 1)
                weight = 1.0 if offset < DEPTH_TOLERANCE_FRACTION else OTHER_SURFACE_PIXEL_WEIGHT
            red, green, blue = (
                rgb[v, u, 0] * gains[0],
                rgb[v, u, 1] * gains[1],
                rgb[v, u, 2] * gains[2],
            )
            # Scaling all channels, instead of clipping one, preserves the hue.
            scale = len(table) / (max(red, green, blue, MAX_LEVEL) + 1)
            names = table[int(red * scale), int(green * scale), int(blue * scale)]
            for name in names:
                votes[cell, name] += weight / (size**2 * len(names))
    return votes
