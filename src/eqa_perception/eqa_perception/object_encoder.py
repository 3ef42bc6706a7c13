"""The object encoder (the paper's VRE-Obj): a U-Net that labels a frame in cells of 4x4 pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from eqa_core.labels import CLASSES, COLORS, ROOMS
from eqa_perception.cell_grid import CELL_SIZE_PIXELS, COLUMNS, HEIGHT, ROWS, WIDTH, resize_frame
from eqa_perception.checkpoints import load_network
from eqa_perception.layers import freeze_network
from eqa_perception.unet import UNet

HEAD_CHANNELS = (len(CLASSES), len(COLORS), len(ROOMS), 1, 3)


class ObjectEncoderOutput(NamedTuple):
    """Per-cell predictions, each of shape (B, ROWS, COLUMNS, channels)."""

    classes: Tensor  # logits over CLASSES
    colors: Tensor  # logits over COLORS: the object's colour name
    rooms: Tensor  # logits over ROOMS
    log_depth: Tensor  # log metres
    reconstruction: Tensor  # the cell's RGB value, -1 to 1
    features: Tensor


@dataclass(frozen=True)
class ObjectEncoderConfig:
    widths: tuple[int, int, int] = (32, 80, 144)  # at strides 4, 8 and 16


class ObjectEncoder(UNet):
    def __init__(self, config: ObjectEncoderConfig) -> None:
        features = config.widths[1]
        super().__init__(config.widths, features)
        self.config = config
        self.heads = nn.Linear(features, sum(HEAD_CHANNELS))
        self.upsampling_head = nn.Linear(features, CELL_SIZE_PIXELS**2 * 9)

    def forward(self, rgb: Tensor, cells: Tensor | None = None) -> ObjectEncoderOutput:
        """Return the predictions for (B, HEIGHT, WIDTH, 3) uint8 `rgb`.

        Given (B, N) flat indices in `cells`, each output is (B, N, channels).
        """
        fine = self.embed_image(rgb)
        features = self.decode_features(fine, *self.encode_features(fine), cells)
        # Channels-first layout makes the softmax over labels fastest.
        cell_features = features.flatten(1, -2).mT
        maps = (
            torch.baddbmm(bias[:, None], weight.expand(len(rgb), -1, -1), cell_features)
            for weight, bias in zip(
                self.heads.weight.split(HEAD_CHANNELS),
                self.heads.bias.split(HEAD_CHANNELS),
                strict=True,
            )
        )
        classes, colors, rooms, log_depth, reconstruction = (
            part.float().mT.unflatten(1, features.shape[1:-1]) for part in maps
        )
        return ObjectEncoderOutput(classes, colors, rooms, log_depth, reconstruction, features)

    def compute_upsampling_logits(self, encoder_output: ObjectEncoderOutput) -> Tensor:
        """Return (..., 9, 16) logits assigning each of a cell's 16 pixels to its 3x3 neighbours."""
        return (
            self.upsampling_head(encoder_output.features)
            .float()
            .unflatten(-1, (9, CELL_SIZE_PIXELS**2))
        )

    def segment_pixels(self, encoder_output: ObjectEncoderOutput) -> Tensor:
        """Return (B, HEIGHT, WIDTH) class indices, upsampled with the learned pixel assignment."""
        cells = encoder_output.classes.softmax(-1).flatten(1, 2)
        neighbour_probabilities = cells[
            :, get_neighbour_cells().to(cells.device)
        ]  # (B, cells, 9, classes)
        weights = self.compute_upsampling_logits(encoder_output).softmax(-2).flatten(1, 2).mT
        labels = (
            (weights @ neighbour_probabilities)
            .max(-1)
            .indices.view(-1, ROWS, COLUMNS, CELL_SIZE_PIXELS, CELL_SIZE_PIXELS)
        )
        return labels.transpose(2, 3).reshape(-1, HEIGHT, WIDTH)


def load_object_encoder(weights: Path | None, device: torch.device) -> ObjectEncoder:
    """Return the frozen object encoder from the `weights` directory (None: the shipped one)."""
    network = load_network(ObjectEncoder, ObjectEncoderConfig, weights, "object_encoder")
    return freeze_network(network, device)


def get_neighbour_cells() -> Tensor:
    """Return (ROWS * COLUMNS, 9) flat indices of each cell's 3x3 block, clamped at the borders."""
    offsets = torch.arange(-1, 2)
    rows = (torch.arange(ROWS)[:, None] + offsets).clamp(0, ROWS - 1)
    columns = (torch.arange(COLUMNS)[:, None] + offsets).clamp(0, COLUMNS - 1)
    return (rows[:, None, :, None] * COLUMNS + columns[None, :, None, :]).reshape(-1, 9)


def stack_frames(
    frames: Sequence[np.ndarray], device: torch.device, size: tuple[int, int] = (WIDTH, HEIGHT)
) -> Tensor:
    """Return RGB `frames` resized to `size` (width, height), as (B, H, W, 3) uint8."""
    return torch.from_numpy(np.stack([resize_frame(frame, size) for frame in frames])).to(device)
