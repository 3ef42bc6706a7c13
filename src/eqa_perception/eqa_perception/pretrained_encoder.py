"""The pretrained encoder: the scene encoder's outputs, for real cameras and unseen furniture.

It decodes DINOv2's last layer together with a geometry branch on measured depth. Earlier layers
and image texture are left out, since what a decoder learns from them on renders does not transfer.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from eqa_core.camera import Camera
from eqa_perception.dino import MLP_RATIO, PATCH_PIXELS, PATCH_ROWS, DinoBackbone
from eqa_perception.layers import ConvBlock
from eqa_perception.scene_encoder import (
    GEOMETRY_CHANNELS,
    HEAD_CHANNELS,
    MAX_DEPTH_METRES,
    compute_ray_slopes,
    encode_depth,
    split_heads,
)
from eqa_perception.unet import CELL_SIZE_PIXELS, gather_cells

FEATURE_DROPOUT = 0.2
# Added in training, per image and per patch. The features have a standard deviation of 2.5.
FEATURE_NOISE_STD = 1.8
FEATURE_SCALE = 0.2
MOUNT_CHANNELS = 4
COLOR_CHANNELS = 9  # a cell's mean, its difference from the image's, and its chromaticity
CONTEXT_BLOCK_COUNT = 2
MIN_DOWNWARD_SLOPE = 0.03  # of a ray that is intersected with the floor plane
DARK_LEVEL = 0.05  # added before a logarithm or a division, so that black is stable


@dataclass(frozen=True)
class PretrainedEncoderConfig:
    backbone_width: int = 384
    backbone_layers: int = 12
    backbone_checksum: float = 0.0  # of the backbone used in training
    adapter_rank: int = 0  # 0 leaves the backbone as published
    patch_width: int = 192
    context_width: int = 64
    cell_width: int = 64
    geometry_width: int = 32


class BlockAdapter(nn.Module):
    """Low-rank updates (LoRA; Hu et al., 2022) of the four weight matrices of one block."""

    def __init__(self, width: int, rank: int) -> None:
        super().__init__()
        hidden = MLP_RATIO * width
        shapes = (3 * width, width), (width, width), (hidden, width), (width, hidden)
        self.up = nn.ParameterList(torch.zeros(outputs, rank) for outputs, _ in shapes)
        self.down = nn.ParameterList(torch.randn(rank, n) * rank**-0.5 for _, n in shapes)

    def forward(self, scales: list[Tensor]) -> list[Tensor]:
        """Return the updates, relative to each row's magnitude in `scales`."""
        return [(s * up) @ down for s, up, down in zip(scales, self.up, self.down, strict=True)]


class ContextBlock(nn.Module):
    """A residual bottleneck that mixes neighbouring patches."""

    def __init__(self, width: int, inner_width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            ConvBlock(width, inner_width, 1),
            ConvBlock(inner_width, inner_width),
            nn.Conv2d(inner_width, width, 1),
        )

    def forward(self, patches: Tensor) -> Tensor:
        return patches + self.layers(patches)


class PretrainedEncoder(nn.Module):
    ray_slopes: Tensor

    def __init__(self, config: PretrainedEncoderConfig) -> None:
        """`set_backbone` must follow. A checkpoint does not hold the backbone."""
        super().__init__()
        self.config = config
        width, patch, cell = config.backbone_width, config.patch_width, config.cell_width
        geometry = config.geometry_width
        self.adapters = nn.ModuleList(
            BlockAdapter(width, config.adapter_rank)
            for _ in range(config.backbone_layers if config.adapter_rank else 0)
        )
        self.patch_projection = nn.Linear(width, patch)
        self.room_head = nn.Linear(width, HEAD_CHANNELS[2])
        self.geometry = ConvBlock(GEOMETRY_CHANNELS + MOUNT_CHANNELS, geometry)
        self.geometry_to_patches = nn.Conv2d(geometry, patch, 2, stride=2)
        self.context = nn.Sequential(
            *(ContextBlock(patch, config.context_width) for _ in range(CONTEXT_BLOCK_COUNT))
        )
        self.patch_heads = nn.Conv2d(2 * patch, sum(HEAD_CHANNELS), 1)
        self.patches_to_cells = nn.Sequential(nn.Conv2d(patch, 4 * cell, 1), nn.PixelShuffle(2))
        self.cell_mlp = _build_mlp(cell + geometry + MOUNT_CHANNELS, 2 * cell, sum(HEAD_CHANNELS))
        self.color_mlp = _build_mlp(cell + COLOR_CHANNELS, 2 * cell, HEAD_CHANNELS[1])
        self.register_buffer("ray_slopes", compute_ray_slopes(), persistent=False)

    def set_backbone(self, backbone: DinoBackbone) -> None:
        self.backbone = backbone

    def merge_adapters(self) -> None:
        """Add the adapters to the backbone's weights, for inference."""
        for block, deltas in zip(self.backbone.blocks, self._compute_deltas(), strict=False):
            block.add_deltas(deltas)  # type: ignore[operator]
        self.adapters = nn.ModuleList()

    def forward(
        self, rgb: Tensor, depth: Tensor, camera_height: Tensor, cells: Tensor | None = None
    ) -> Tensor:
        """As SceneEncoder's, with `rgb` at dino.INPUT_SIZE and (B,) `camera_height` metres."""
        image = rgb.permute(0, 3, 1, 2).float()
        tokens = self.backbone(image, [self.config.backbone_layers], self._compute_deltas())
        return self.decode_tokens(tokens, compute_cell_colors(rgb), depth, camera_height, cells)

    def decode_tokens(
        self,
        tokens: Tensor,
        cell_colors: Tensor,
        depth: Tensor,
        camera_height: Tensor,
        cells: Tensor | None = None,
    ) -> Tensor:
        """Return what `forward` does, given the backbone's `tokens` and `compute_cell_colors`."""
        if self.training:  # whole channels, since neighbouring patches are correlated
            tokens = tokens * functional.dropout(torch.ones_like(tokens[:, :1]), FEATURE_DROPOUT)
            tokens = tokens + FEATURE_NOISE_STD * (
                torch.randn_like(tokens[:, :1]) + torch.randn_like(tokens)
            )
        tokens = tokens * FEATURE_SCALE
        patches = self.patch_projection(tokens)[:, 1:]
        patches = patches.unflatten(1, (PATCH_ROWS, -1)).permute(0, 3, 1, 2)
        mount = self._encode_mount(depth, camera_height)
        geometry = self.geometry(torch.cat([encode_depth(depth, self.ray_slopes), mount], 1))
        context = self.context(patches + self.geometry_to_patches(geometry))
        coarse = self.patch_heads(torch.cat([patches, functional.gelu(context)], 1))
        coarse = functional.interpolate(coarse, scale_factor=2.0, mode="bilinear")

        def select_cells(*maps: Tensor) -> Tensor:
            return torch.cat(
                [x.permute(0, 2, 3, 1) if cells is None else gather_cells(x, cells) for x in maps],
                -1,
            )

        fine = select_cells(self.patches_to_cells(context))
        residuals = self.cell_mlp(torch.cat([fine, select_cells(geometry, mount)], -1))
        heads = split_heads((select_cells(coarse) + residuals).float())
        colors = self.color_mlp(torch.cat([fine, select_cells(_encode_colors(cell_colors))], -1))
        # The class token would bias objects' classes towards the furnishing of training rooms.
        rooms = self.room_head(tokens[:, 0] * FEATURE_SCALE).view(
            len(tokens), *[1] * (fine.ndim - 2), -1
        )
        return torch.cat(
            heads._replace(colors=heads.colors + colors, rooms=heads.rooms + rooms), -1
        )

    def _compute_deltas(self) -> list[list[Tensor]]:
        return [
            adapter(block.get_weight_scales())  # type: ignore[operator]
            for adapter, block in zip(self.adapters, self.backbone.blocks, strict=False)
        ]

    def _encode_mount(self, depth: Tensor, camera_height: Tensor) -> Tensor:
        """Return per cell the camera's height, the ray's slope, the floor's log depth along the
        ray, and the measured surface's height above the floor."""
        centre = CELL_SIZE_PIXELS // 2 + 1
        metres = depth[:, None, centre::CELL_SIZE_PIXELS, centre::CELL_SIZE_PIXELS]
        slopes = self.ray_slopes[1::2, 1::2].expand_as(metres)
        height = camera_height[:, None, None, None].expand_as(metres)
        floor_depth = (height / (-slopes).clamp(min=MIN_DOWNWARD_SLOPE)).log() / 2
        elevation = (height + metres.clamp(max=MAX_DEPTH_METRES) * slopes) * (metres > 0)
        return torch.cat([height - Camera.mount_height, 2 * slopes, floor_depth, elevation], 1)


def compute_cell_colors(rgb: Tensor) -> Tensor:
    """Return the (B, 3, ROWS, COLUMNS) mean colours, from 0 to 1, of uint8 `rgb` at INPUT_SIZE."""
    return functional.avg_pool2d(rgb.permute(0, 3, 1, 2) / 255, PATCH_PIXELS // 2)


def _encode_colors(cell_colors: Tensor) -> Tensor:
    levels = (cell_colors + DARK_LEVEL).log()
    relative, chromaticity = (levels - levels.mean(axes, keepdim=True) for axes in ((2, 3), (1,)))
    return torch.cat([4 * cell_colors - 2, relative, 4 * chromaticity], 1)


def _build_mlp(inputs: int, width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width), nn.GELU(), nn.Linear(width, outputs))
