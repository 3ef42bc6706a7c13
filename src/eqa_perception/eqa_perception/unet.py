"""The U-Net shared by both encoders. It computes features for cells of 4x4 pixels."""

import torch
from torch import Tensor, nn

from eqa_perception.cell_grid import CELL_SIZE_PIXELS, COLUMNS, ROWS
from eqa_perception.layers import ConvBlock, ResidualBlock, UpsampleBlock


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, int, int], feature_count: int) -> None:
        """`widths` are the channel counts at strides 4, 8 and 16."""
        super().__init__()
        fine, middle, coarse = widths
        self.fine = nn.Sequential(ConvBlock(3 * CELL_SIZE_PIXELS**2, fine), ConvBlock(fine, fine))
        self.middle = nn.Sequential(ConvBlock(fine, middle, stride=2), ResidualBlock(middle))
        self.coarse = nn.Sequential(ConvBlock(middle, coarse, stride=2), ResidualBlock(coarse))
        # At a fixed camera height, a cell's row constrains the height of its surface.
        self.row_embedding = nn.Parameter(torch.zeros(fine, ROWS, 1))
        self.context = nn.Sequential(
            nn.Linear(coarse, coarse), nn.ReLU(), nn.Linear(coarse, coarse)
        )
        self.up_middle = UpsampleBlock(coarse, middle)
        self.up_fine = UpsampleBlock(middle, fine)
        self.from_middle = nn.Conv2d(middle, feature_count, 1)
        self.from_fine = nn.Linear(fine, feature_count)

    def embed_image(self, rgb: Tensor) -> Tensor:
        """Return (B, widths[0], ROWS, COLUMNS) features of (B, HEIGHT, WIDTH, 3) uint8 `rgb`."""
        blocks = (
            rgb.view(-1, ROWS, CELL_SIZE_PIXELS, COLUMNS, CELL_SIZE_PIXELS * 3)
            .transpose(2, 3)
            .flatten(3)
        )
        return self.fine(blocks.float().div_(127.5).sub_(1).permute(0, 3, 1, 2))

    def encode_features(self, fine: Tensor) -> tuple[Tensor, Tensor]:
        """Return the feature maps at strides 8 and 16, the latter with global context added."""
        middle = self.middle(fine + self.row_embedding.to(fine.dtype))
        coarse = self.coarse(middle)
        return middle, coarse + self.context(coarse.mean((2, 3)))[..., None, None]

    def decode_features(
        self, fine: Tensor, middle: Tensor, coarse: Tensor, cells: Tensor | None
    ) -> Tensor:
        """Return (B, ROWS, COLUMNS, features), or (B, N, features) at (B, N) flat `cells`.

        Training evaluates only sampled cells, since the heads and their losses cost more than the
        convolutions.
        """
        middle = self.up_middle(coarse, middle)
        fine, middle = self.up_fine(middle, fine), self.from_middle(middle)
        if cells is None:
            middle = nn.functional.interpolate(middle, scale_factor=2.0)
            return (apply_pointwise(self.from_fine, fine) + middle).relu_().permute(0, 2, 3, 1)
        parent_cells = cells // COLUMNS // 2 * (COLUMNS // 2) + cells % COLUMNS // 2
        return (
            self.from_fine(gather_cells(fine, cells)) + gather_cells(middle, parent_cells)
        ).relu_()


def apply_pointwise(layer: nn.Linear, maps: Tensor) -> Tensor:
    """Return `layer` applied to (B, C, H, W) `maps` as a 1x1 convolution, which ONNX can fuse."""
    return nn.functional.conv2d(maps, layer.weight[..., None, None], layer.bias)


def gather_cells(maps: Tensor, cells: Tensor) -> Tensor:
    """Return (B, N, channels) values of (B, channels, H, W) `maps` at (B, N) flat `cells`."""
    frame_offsets = torch.arange(len(maps), device=maps.device)[:, None] * maps[0, 0].numel()
    rows = maps.permute(0, 2, 3, 1).flatten(0, 2)
    return rows.index_select(0, (frame_offsets + cells).flatten()).unflatten(0, cells.shape)
