"""The path estimator's network."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from eqa_core.labels import ROOMS
from eqa_perception.checkpoints import load_network
from eqa_perception.layers import ConvBlock, UpsampleBlock, freeze_network
from pemr_nav.search.map_features import FEATURE_CHANNEL_COUNT, WINDOW_SIZE

HEAD_CHANNELS = (len(ROOMS), len(ROOMS), 1, 1, 1)
MAX_LOG_RATE = 6.0
ROOM_SHORTCUT_GAIN = 3.0  # the logit that an observed room type adds


class PathLogits(NamedTuple):
    """Each is (batch, channels, WINDOW_SIZE, WINDOW_SIZE)."""

    room_types: Tensor  # over ROOMS, of the cell, given that it is inside the house
    path_room_types: Tensor  # over ROOMS, of the objects whose paths cross the cell
    log_objects: Tensor
    log_paths: Tensor
    opacity: Tensor


@dataclass(frozen=True)
class PathEstimatorConfig:
    widths: tuple[int, int, int, int] = (16, 32, 48, 64)


class PathEstimatorNetwork(nn.Module):
    """A U-Net that predicts for every room type at once. The question weights the types."""

    def __init__(self, config: PathEstimatorConfig) -> None:
        super().__init__()
        self.config = config
        widths = config.widths
        self.stem = ConvBlock(FEATURE_CHANNEL_COUNT, widths[0], 1)
        self.encoder = nn.ModuleList(
            nn.Sequential(ConvBlock(fine, coarse, 4, 2), ConvBlock(coarse, coarse))
            for fine, coarse in pairwise(widths)
        )
        # The areas mapped so far tell which room types remain to be found.
        self.context = nn.Sequential(
            nn.Linear(FEATURE_CHANNEL_COUNT, widths[-1]),
            nn.ReLU(),
            nn.Linear(widths[-1], widths[-2]),
        )
        self.decoder = nn.ModuleList(
            UpsampleBlock(coarse, fine) for fine, coarse in reversed(list(pairwise(widths)))
        )
        self.context_head = nn.Linear(widths[-2], 2 * len(ROOMS))
        self.head = nn.Conv2d(widths[0], sum(HEAD_CHANNELS) + 1, 1)

    def compute_logits(self, features: Tensor) -> PathLogits:
        """Return the predictions for a batch of `extract_features` results."""
        levels = [self.stem(features)]
        for stage in self.encoder:
            levels.append(stage(levels[-1]))
        context = self.context(features.sum((2, 3)).log1p() / 2)
        x = levels.pop()
        levels[-1] = levels[-1] + context[..., None, None]
        for block in self.decoder:
            x = block(x, levels.pop())
        *heads, context_gate = self.head(x).float().split((*HEAD_CHANNELS, 1), 1)
        type_biases = self.context_head(context).float()[..., None, None].chunk(2, 1)
        observed_types = ROOM_SHORTCUT_GAIN * features[:, -len(ROOMS) :]
        return PathLogits(
            heads[0] + context_gate.sigmoid() * type_biases[0] + observed_types,
            heads[1] + context_gate.sigmoid() * type_biases[1],
            heads[2].clamp(max=MAX_LOG_RATE),
            heads[3].clamp(max=MAX_LOG_RATE),
            heads[4],
        )

    def forward(self, features: Tensor, density: Tensor) -> Tensor:
        """Return PathEstimate's layers as channels, given (batch, ROOMS) `TargetModel.density`."""
        logits, weights = self.compute_logits(features), density[..., None, None]
        cell_density, path_density = (
            (types.softmax(1) * weights).sum(1, keepdim=True) for types in logits[:2]
        )
        paths = logits.log_paths.exp() * path_density
        return torch.cat(
            [logits.log_objects.exp(), cell_density, paths, logits.opacity.sigmoid()], 1
        )


def build_path_estimator(
    weights: Path | None, name: str, device: torch.device
) -> tuple[nn.Module, list[Tensor]]:
    """Return the network and its example inputs, for `load_compiled_network`."""
    network = load_network(PathEstimatorNetwork, PathEstimatorConfig, weights, name)
    features = torch.zeros(1, FEATURE_CHANNEL_COUNT, WINDOW_SIZE, WINDOW_SIZE, device=device)
    return freeze_network(network, device), [features, torch.ones(1, len(ROOMS), device=device)]
