"""Augmentation of a batch of labelled frames, on the device that holds it."""

import torch
from torch import Tensor
from torch.nn import functional

from eqa_lab.training.replay import Batch
from eqa_perception.unet import COLUMNS

AUGMENTED_FRACTION = 0.7
# Standard deviations of log gains.
ILLUMINATION_STD = 0.2
EXPOSURE_STD = 0.15
CHANNEL_GAIN_STD = 0.04
GAMMA_STD = 0.15
SATURATION_STD = 0.15
ILLUMINATION_GRID_SHAPE = (4, 5)
SHADOW_GRID_SHAPE = (9, 12)
MAX_SHADOW_DEPTH = 0.35  # renders have no cast shadows or reflections
SHADOW_EDGE_SHARPNESS = 6
SHARPNESS_RANGE = (-1.0, 1.0)  # -1 is a 3x3 box blur; above 0 is a camera's sharpening
MAX_NOISE_STD = 0.02


def augment_frames(batch: Batch) -> Batch:
    """Return `batch` with `augment_images` and `mirror_frames` applied."""
    return mirror_frames(batch | {"rgb": augment_images(batch["rgb"])})


def augment_images(rgb: Tensor) -> Tensor:
    """Return (B, H, W, 3) uint8 `rgb` with random light, shadows, tone, sharpness and noise."""
    image = rgb.permute(0, 3, 1, 2) / 255

    def draw_normal(*shape: int) -> Tensor:
        return torch.randn(len(rgb), *shape, device=rgb.device)

    def draw_uniform(low: float, high: float) -> Tensor:
        return low + (high - low) * torch.rand(len(rgb), 1, 1, 1, device=rgb.device)

    def draw_field(shape: tuple[int, int]) -> Tensor:
        return functional.interpolate(draw_normal(1, *shape), image.shape[2:], mode="bilinear")

    shadows = (SHADOW_EDGE_SHARPNESS * draw_field(SHADOW_GRID_SHAPE)).sigmoid() - 0.5
    log_gain = (
        ILLUMINATION_STD * draw_field(ILLUMINATION_GRID_SHAPE)
        + draw_uniform(-MAX_SHADOW_DEPTH, MAX_SHADOW_DEPTH).relu() * shadows
        + EXPOSURE_STD * draw_normal(1, 1, 1)
        + CHANNEL_GAIN_STD * draw_normal(3, 1, 1)
    )
    changed = (image * log_gain.exp()).clamp(max=1) ** (GAMMA_STD * draw_normal(1, 1, 1)).exp()
    grey = changed.mean(1, keepdim=True)
    changed = grey + (changed - grey) * (SATURATION_STD * draw_normal(1, 1, 1)).exp()
    blurred = functional.avg_pool2d(changed, 3, 1, 1, count_include_pad=False)
    changed += (changed - blurred) * draw_uniform(*SHARPNESS_RANGE)
    changed += torch.randn_like(changed) * draw_uniform(0, MAX_NOISE_STD)
    image = changed.where(draw_uniform(0, 1) < AUGMENTED_FRACTION, image)
    return (image.clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1).contiguous()


def mirror_frames(batch: Batch) -> Batch:
    """Return `batch` with every second frame and its labels mirrored from left to right."""
    mirrored = batch | {key: batch[key].clone() for key in ("rgb", "depth", "cells", "offsets")}
    for key in ("rgb", "depth"):
        mirrored[key][::2] = batch[key][::2].flip(2)
    mirrored["cells"][::2] += COLUMNS - 1 - 2 * (batch["cells"][::2] % COLUMNS)
    mirrored["offsets"][::2, :, 1] *= -1
    return mirrored
