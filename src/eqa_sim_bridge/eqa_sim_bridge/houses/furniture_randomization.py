"""Randomises the proportions and colours of furniture for training.

The built-in shapes have fixed details, such as green leaves and blue water, to which a network
would otherwise overfit.
"""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from eqa_core.color_naming import classify_colors
from eqa_core.labels import COLOR_NAMES, OBJECTS
from eqa_sim_bridge.houses.model import NO_TEXTURE, House, Instance, Mesh

OBJECT_RANDOMIZATION_PROBABILITY = 0.7  # per object
# A secondary colour takes the main colour, stays unchanged, or otherwise is resampled.
DETAIL_MAIN_COLOR_PROBABILITY = 0.35
DETAIL_UNCHANGED_PROBABILITY = 0.3
NEUTRAL_COLOR_NAMES = ("white", "grey", "black", "brown", "tan")  # predominant in real furniture
NEUTRAL_COLOR_PROBABILITY = 0.5
WOOD_HSV_RANGE = (5, 0.25, 0.25), (46, 0.9, 0.95)  # minimum and maximum (hue, saturation, value)
MAX_WARP_FRACTION = 0.16  # of the side length
MAX_TAPER_FRACTION = 0.3  # of the side length
MAX_SHADE_RGB_DISTANCE = 45  # closer colours count as shades of the main colour
ASYMMETRIC_WARP_SCALE = 0.3  # horizontal first harmonic; most furniture is symmetric
SECOND_HARMONIC_SCALE = 0.6
SECOND_HARMONIC_GAIN = 0.8
TAPER_EXPONENT = 3  # applied to a uniform sample; favours small tapers
MONOCHROME_PROBABILITY = 0.25
SHADE_OFFSET_SCALE = 200  # RGB offset that corresponds to a relative brightness change of 1
SHADE_VARIATION_RANGE = (-0.15, 0.15)
DETAIL_BRIGHTNESS_RANGE = (0.75, 1.05)
PALETTE_SAMPLE_COUNT = 40_000
WOOD_SAMPLE_COUNT = 5000
# A palette colour must keep its name at both of these brightness factors.
DARKER_FACTOR = 0.96
BRIGHTER_FACTOR = 1.04


def randomize_furniture(house: House, rng: np.random.Generator) -> House:
    """Return `house` with some objects warped and recoloured within their bounding boxes."""
    instances = [
        _randomize_instance(instance, rng)
        if instance.label in OBJECTS and rng.random() < OBJECT_RANDOMIZATION_PROBABILITY
        else instance
        for instance in house.instances
    ]
    return replace(house, instances=tuple(instances))


def _randomize_instance(instance: Instance, rng: np.random.Generator) -> Instance:
    mesh = replace(instance.mesh, triangles=warp_triangles(instance, rng))
    if instance.color is None or (mesh.textures != NO_TEXTURE).any():
        return replace(instance, mesh=mesh)
    name = sample_color_name(rng)
    colors = _recolor_triangles(mesh, instance.color, sample_shade(name, rng), rng)
    if colors is None:
        return replace(instance, mesh=mesh)
    return replace(instance, mesh=replace(mesh, colors=colors), color=name)


def warp_triangles(instance: Instance, rng: np.random.Generator) -> np.ndarray:
    """Return (T, 3, 3) triangles, warped along each axis and tapered towards the bottom."""
    low, high = instance.box
    normalized = (instance.mesh.triangles - low) / (high - low + 1e-6)
    amplitudes = rng.uniform(-1, 1, (2, 3)) * MAX_WARP_FRACTION
    amplitudes[0, :2] *= ASYMMETRIC_WARP_SCALE
    amplitudes[1] *= SECOND_HARMONIC_SCALE
    normalized += (
        amplitudes[0] * np.sin(np.pi * normalized)
        + amplitudes[1] * np.sin(2 * np.pi * normalized) * SECOND_HARMONIC_GAIN
    )
    taper = MAX_TAPER_FRACTION * rng.random() ** TAPER_EXPONENT
    normalized[..., :2] = 0.5 + (normalized[..., :2] - 0.5) * (
        1 - taper * (1 - normalized[..., 2:])
    )
    return np.asarray(low + normalized * (high - low), np.float32)


def _recolor_triangles(
    mesh: Mesh, old_name: str, shade: np.ndarray, rng: np.random.Generator
) -> np.ndarray | None:
    """Return (T, 3) uint8 colours, or None if no triangle's colour is named `old_name`."""
    codes, palette_indices = np.unique(mesh.colors @ np.array([65536, 256, 1]), return_inverse=True)
    palette = np.asarray(codes[:, None] >> np.array([16, 8, 0]) & 255, float)
    edges = mesh.triangles[:, 1:] - mesh.triangles[:, :1]
    areas = np.bincount(palette_indices, np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1))
    has_old_name = classify_colors(palette) == COLOR_NAMES.index(old_name)
    if not has_old_name.any():
        return None
    main_color = palette[(areas * has_old_name).argmax()]
    is_monochrome = rng.random() < MONOCHROME_PROBABILITY
    for color, is_main in zip(palette, has_old_name, strict=True):
        offset, sample = color - main_color, rng.random()
        if is_main or np.linalg.norm(offset) < MAX_SHADE_RGB_DISTANCE:
            color[:] = shade * (
                1 + np.clip(offset.mean() / SHADE_OFFSET_SCALE, *SHADE_VARIATION_RANGE) * sample
            )
        elif is_monochrome or sample < DETAIL_MAIN_COLOR_PROBABILITY:
            color[:] = shade * rng.uniform(*DETAIL_BRIGHTNESS_RANGE)
        elif sample < 1 - DETAIL_UNCHANGED_PROBABILITY:
            color[:] = sample_shade(sample_color_name(rng), rng)
    return palette.clip(0, 255).astype(np.uint8)[palette_indices]


def sample_color_name(rng: np.random.Generator) -> str:
    """Return a random colour name, biased towards NEUTRAL_COLOR_NAMES."""
    return str(
        rng.choice(NEUTRAL_COLOR_NAMES if rng.random() < NEUTRAL_COLOR_PROBABILITY else COLOR_NAMES)
    )


def sample_shade(name: str, rng: np.random.Generator) -> np.ndarray:
    """Return a random (3,) RGB colour, 0 to 255, that is unambiguously named `name`."""
    return rng.choice(_generate_palettes()[name])


@cache
def _generate_palettes() -> dict[str, np.ndarray]:
    """Return (N, 3) RGB samples per colour name, with extra wood tones and no boundary cases."""
    rng = np.random.default_rng(0)
    greys, tints = (
        rng.uniform(0, 255, (PALETTE_SAMPLE_COUNT, 1)),
        rng.uniform(0, 255, (PALETTE_SAMPLE_COUNT, 3)),
    )
    palette = greys + (tints - greys) * rng.random((PALETTE_SAMPLE_COUNT, 1)) ** 2
    hsv = rng.uniform(*WOOD_HSV_RANGE, (1, WOOD_SAMPLE_COUNT, 3)).astype(np.float32)
    colors = np.vstack([palette, cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)[0] * 255])
    names = classify_colors(colors)
    is_unambiguous = (classify_colors(colors * DARKER_FACTOR) == names) & (
        classify_colors(colors * BRIGHTER_FACTOR) == names
    )
    return {
        name: colors[is_unambiguous & (names == index)] for index, name in enumerate(COLOR_NAMES)
    }
