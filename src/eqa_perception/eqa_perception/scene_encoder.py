"""The scene encoder: the map's per-cell predictions, from colour and optional depth."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from eqa_core.camera import Camera
from eqa_perception.cell_grid import COLUMNS, HEIGHT, ROWS, WIDTH
from eqa_perception.checkpoints import load_network
from eqa_perception.layers import ConvBlock, freeze_network
from eqa_perception.object_encoder import ObjectEncoder
from eqa_perception.scene_heads import HEAD_CHANNELS
from eqa_perception.unet import UNet

GEOMETRY_CHANNELS = 5 * 4
MAX_DEPTH_METRES = 20.0


class SceneEncoderOutput(NamedTuple):
    """The raw output heads, each (..., channels), with the sizes in HEAD_CHANNELS."""

    classes: Tensor
    colors: Tensor
    rooms: Tensor
    log_depth: Tensor
    log_depth_error: Tensor
    same_room: Tensor
    offsets: Tensor
    log_sizes: Tensor


@dataclass(frozen=True)
class SceneEncoderConfig:
    widths: tuple[int, int, int] = (32, 80, 144)
    features: int = 112
    attention_heads: int = 4


class SceneEncoder(UNet):
    def __init__(self, config: SceneEncoderConfig) -> None:
        super().__init__(config.widths, config.features)
        self.config = config
        fine, middle, coarse = config.widths
        self.shape = ConvBlock(GEOMETRY_CHANNELS, fine)
        self.shape_to_fine = nn.Conv2d(fine, fine, 1)
        self.shape_to_middle = nn.Conv2d(fine, middle, 2, stride=2)
        self.shape_to_coarse = nn.Conv2d(fine, coarse, 4, stride=4)
        # Global attention: room membership and object extents depend on the whole frame.
        self.position_embedding = nn.Parameter(torch.randn(ROWS * COLUMNS // 16, coarse) * 0.3)
        self.attention_norm = nn.LayerNorm(coarse)
        self.attention_inputs = nn.Linear(coarse, 3 * coarse)
        self.attention_output = nn.Linear(coarse, coarse)
        self.heads = nn.Linear(config.features, sum(HEAD_CHANNELS))
        self.register_buffer("ray_slopes", compute_ray_slopes(), persistent=False)
        self.ray_slopes: Tensor

    def forward(self, rgb: Tensor, depth: Tensor, cells: Tensor | None = None) -> Tensor:
        """Return the heads concatenated on the last axis; see `split_heads`.

        `rgb` is (B, HEIGHT, WIDTH, 3) uint8. `depth` is (B, HEIGHT, WIDTH) metres, 0 if unknown.
        """
        geometry = self.shape(encode_depth(depth, self.ray_slopes))
        fine = self.embed_image(rgb) + self.shape_to_fine(geometry)
        middle, coarse = self.encode_features(fine)
        coarse = self._apply_attention(coarse + self.shape_to_coarse(geometry))
        middle = middle + self.shape_to_middle(geometry)
        return self.heads(self.decode_features(fine, middle, coarse, cells)).float()

    def _apply_attention(self, coarse: Tensor) -> Tensor:
        tokens, heads = coarse.flatten(2).transpose(1, 2), self.config.attention_heads
        inputs = self.attention_inputs(self.attention_norm(tokens) + self.position_embedding)
        inputs = inputs.view(*tokens.shape[:2], 3, heads, -1).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(*inputs.unbind())
        tokens = tokens + self.attention_output(attended.transpose(1, 2).flatten(2))
        return tokens.transpose(1, 2).reshape(coarse.shape)

    @torch.no_grad()
    def initialize_from(self, encoder: ObjectEncoder) -> None:
        """Copy the shared weights from `encoder`, and zero the outputs of the other layers."""
        for layer in (self.shape_to_fine, self.shape_to_middle, self.shape_to_coarse):
            layer.weight.zero_()
        self.attention_output.weight.zero_()
        self.heads.weight.zero_()
        shared_channels = sum(HEAD_CHANNELS[:4])
        state = self.state_dict()
        for name, value in encoder.state_dict().items():
            if name in state:
                value = value[:shared_channels] if name.startswith("heads.") else value
                state[name][tuple(map(slice, value.shape))] = value


def build_scene_encoder(
    weights: Path | None, name: str, device: torch.device
) -> tuple[nn.Module, list[Tensor]]:
    """Return the frozen encoder and example inputs, for `load_compiled_network`."""
    network = load_network(SceneEncoder, SceneEncoderConfig, weights, name)
    rgb = torch.zeros(1, HEIGHT, WIDTH, 3, dtype=torch.uint8, device=device)
    return freeze_network(network, device), [rgb, rgb[..., 0].float()]


def compute_ray_slopes() -> Tensor:
    """Return the height per metre of depth along the last ray of each 2x2 block of pixels."""
    return torch.from_numpy(Camera().compute_rays()[1::2, 1::2, 2].copy())


def encode_depth(depth: Tensor, ray_slopes: Tensor) -> Tensor:
    """Return log depth, height, two gradients and validity for each 2x2 block of pixels."""
    blocks = nn.functional.pixel_unshuffle(depth[:, None], 2).clamp(max=MAX_DEPTH_METRES)
    _, above, left, corner = blocks.split(1, 1)
    clamped = corner.clamp(min=0.1)
    slopes = [((other / clamped - 1) * 30).tanh() for other in (left, above)]
    maps = torch.cat([clamped.log(), clamped * ray_slopes, *slopes, torch.ones_like(clamped)], 1)
    geometry = nn.functional.pixel_unshuffle(maps * (corner > 0), 2)
    return geometry.contiguous(memory_format=torch.channels_last)


def split_heads(heads: Tensor) -> SceneEncoderOutput:
    """Return views of the individual heads in SceneEncoder's output."""
    return SceneEncoderOutput(*heads.split(HEAD_CHANNELS, -1))
