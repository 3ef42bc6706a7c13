"""The paper's networks' perception on real images: small heads on a frozen DINOv2."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from eqa_core.labels import CLASSES, COLORS, ROOMS
from eqa_perception.dino import INPUT_SIZE, DinoBackbone
from eqa_perception.layers import ConvBlock
from eqa_perception.object_encoder import (
    COLUMNS,
    ROWS,
    ObjectEncoderOutput,
    stack_frames,
)
from eqa_perception.policy_input import get_cell_rays

HEAD_CHANNELS = (len(CLASSES), len(ROOMS), 1)
TAPPED_LAYER_COUNT = 2


def extract_patches(backbone: DinoBackbone, frames: Sequence[np.ndarray]) -> Tensor:
    """Return (B, ROWS / 2, COLUMNS / 2, features) of an intermediate and the last layer."""
    rgb = stack_frames(frames, backbone["mean"].device, INPUT_SIZE).permute(0, 3, 1, 2).float()
    tokens = backbone(rgb, [(backbone.layer_count + 1) * 2 // 3, backbone.layer_count])
    return tokens[:, 1:].unflatten(1, (ROWS // 2, COLUMNS // 2))


@dataclass(frozen=True)
class PretrainedHeadsConfig:
    features: int = 768
    backbone_checksum: float = 0.0  # of the backbone used in training
    width: int = 128


class PretrainedHeads(nn.Module):
    """Shallow heads, so that training on rendered images transfers to photographs."""

    def __init__(self, config: PretrainedHeadsConfig) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.projection = nn.Sequential(nn.Dropout(0.15), nn.Linear(config.features, width))
        self.geometry = nn.Linear(4, width)
        self.context = ConvBlock(width, width)
        self.upsample = nn.Sequential(
            nn.Conv2d(2 * width, 2 * width, 1), nn.ReLU(), nn.PixelShuffle(2)
        )
        self.fine = nn.Linear(width // 2, sum(HEAD_CHANNELS))
        self.coarse = nn.Linear(2 * width, sum(HEAD_CHANNELS))

    def forward(self, patches: Tensor, heights: Tensor) -> ObjectEncoderOutput:
        """Return cell predictions for (B,) camera `heights` in metres. Colour logits are zero."""
        _, left, up = (
            get_cell_rays(patches.device)[::2, ::2].expand(len(patches), -1, -1, -1).unbind(-1)
        )
        height = heights[:, None, None].expand_as(up)
        floor_depth = (height / (-up).clamp(min=0.03)).log() / 2
        geometry = torch.stack([left.abs(), 2 * up, height, floor_depth], -1)
        local = (self.projection(patches.float()) + self.geometry(geometry)).permute(0, 3, 1, 2)
        combined = torch.cat([local, self.context(local.relu())], 1)
        features = self.upsample(combined).permute(0, 2, 3, 1)
        coarse = self.coarse(combined.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        coarse = nn.functional.interpolate(coarse, scale_factor=2.0, mode="bilinear")
        maps = (self.fine(features) + coarse.permute(0, 2, 3, 1)).float()
        classes, rooms, log_depth = maps.split(HEAD_CHANNELS, -1)
        zeros = maps.new_zeros(*maps.shape[:-1], len(COLORS))
        return ObjectEncoderOutput(classes, zeros, rooms, log_depth, zeros[..., :3], patches)
