"""Procedural images for pictures, screens, rugs and window panes, as (size, size, 3) uint8."""

import cv2
import numpy as np

from eqa_sim_bridge.houses.model import TEXTURE_SIZE

MAT_PROBABILITY = 0.35  # of a plain margin around a painting
LANDSCAPE_PROBABILITY = 0.3
NIGHT_PROBABILITY = 0.12
OVEREXPOSED_PROBABILITY = 0.35


def generate_painting(rng: np.random.Generator) -> np.ndarray:
    """Return a landscape, or overlapping shapes whose sizes follow a power law."""
    image = _generate_landscape(rng) if rng.random() < LANDSCAPE_PROBABILITY else _draw_shapes(rng)
    if rng.random() < MAT_PROBABILITY:
        _draw_border(image, rng.uniform(0.08, 0.22), rng.uniform(215, 250))
    return _to_uint8(image)


def generate_ornament(rng: np.random.Generator) -> np.ndarray:
    """Return a pattern with two mirror axes and a border."""
    quarter = _draw_shapes(rng)[::2, ::2]
    half = np.hstack([quarter, quarter[:, ::-1]])
    image = np.vstack([half, half[::-1]])
    base_color = image[rng.integers(TEXTURE_SIZE), 0].copy()
    image += (base_color - image) * rng.uniform(0, 0.7)
    _draw_border(image, rng.uniform(0.03, 0.12), base_color)
    return _to_uint8(image)


def generate_outdoor_view(rng: np.random.Generator) -> np.ndarray:
    """Return a landscape by day, overexposed or by night."""
    image, sample = _generate_landscape(rng), rng.random()
    if sample < NIGHT_PROBABILITY:
        image *= 0.15
    elif sample < NIGHT_PROBABILITY + OVEREXPOSED_PROBABILITY:
        image += (255 - image) * rng.uniform(0.6, 1)
    return _to_uint8(image)


def generate_reflection(rng: np.random.Generator) -> np.ndarray:
    """Return low-contrast rectangular regions, like a room reflected in a mirror."""
    cells = rng.normal(rng.uniform(110, 210), 25, (*rng.integers(1, 6, 2), 1)) + rng.normal(0, 6, 3)
    blocks = cv2.resize(cells, (TEXTURE_SIZE,) * 2, interpolation=cv2.INTER_NEAREST)
    return _to_uint8(blocks + 12 * _generate_noise(rng, 3))


def _draw_shapes(rng: np.random.Generator) -> np.ndarray:
    palette = rng.uniform(10, 250, (rng.integers(2, 8), 1))
    palette = palette + rng.normal(0, rng.uniform(5, 70), (len(palette), 3))
    image = np.full((TEXTURE_SIZE, TEXTURE_SIZE, 3), palette[0], np.float32)
    for index in range(int(rng.integers(4, 60))):
        center = rng.integers(TEXTURE_SIZE, size=2)
        radii = (TEXTURE_SIZE * rng.uniform(0.1, 0.6, 2) / np.sqrt(index + 1)).astype(int) + 1
        color = palette[rng.integers(len(palette))].tolist()
        if rng.random() < 0.3:
            cv2.rectangle(image, (center - radii).tolist(), (center + radii).tolist(), color, -1)
        else:
            cv2.ellipse(
                image, center.tolist(), radii.tolist(), rng.uniform(0, 180), 0, 360, color, -1
            )
    return image + rng.uniform(0, 20) * _generate_noise(rng, 12)


def _generate_landscape(rng: np.random.Generator) -> np.ndarray:
    heights = np.linspace(0, 1, TEXTURE_SIZE)[:, None, None]  # row 0 is the bottom
    sky = 240 + (rng.uniform((90, 150, 215), (200, 215, 255)) - 240) * heights
    ground = rng.uniform((50, 80, 30), (150, 160, 120)) * (1 + 0.25 * _generate_noise(rng, 16))
    horizon = rng.uniform(0.1, 0.8) + rng.uniform(0, 0.25) * _generate_noise(rng, 6)
    return np.where(heights < horizon, ground, sky)


def _generate_noise(rng: np.random.Generator, cell_count: int) -> np.ndarray:
    cells = rng.normal(size=(cell_count, cell_count))
    return cv2.resize(cells, (TEXTURE_SIZE,) * 2, interpolation=cv2.INTER_CUBIC)[..., None]


def _draw_border(image: np.ndarray, fraction: float, color: float | np.ndarray) -> None:
    width = max(round(fraction * TEXTURE_SIZE), 1)
    image[:width] = image[-width:] = image[:, :width] = image[:, -width:] = color


def _to_uint8(image: np.ndarray) -> np.ndarray:
    return image.clip(0, 255).astype(np.uint8)
