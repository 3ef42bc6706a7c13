"""The networks that classify mapped objects and the relations between them."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from eqa_core.labels import OBJECTS, ROOMS, STRUCTURE_CLASSES
from eqa_core.question import PREPOSITIONS
from eqa_perception.checkpoints import load_network
from eqa_perception.mapping import features
from eqa_perception.mapping.features import (
    DISTRIBUTION_SIZES,
    OBJECT_FEATURE_COUNT,
    PAIR_FEATURE_COUNT,
)
from eqa_perception.mapping.object_classifier import OUTPUT_SIZES

GATE_COUNT = 4  # one for each of the first four input distributions


class ObjectLogits(NamedTuple):
    classes: Tensor  # over OBJECTS, and then "no object"
    colors: Tensor
    room_types: Tensor
    distinct: Tensor  # that it is not a fragment of another, and was observed from its own room
    log_volume: Tensor  # log cubic metres


@dataclass(frozen=True)
class ObjectClassifierConfig:
    width: int = 192
    pair_width: int = 96


def _build_mlp(inputs: int, width: int, outputs: int) -> nn.Sequential:
    hidden = nn.Linear(inputs, width), nn.GELU(), nn.Linear(width, width), nn.GELU()
    return nn.Sequential(*hidden, nn.Linear(width, outputs))


class ObjectClassifierNetwork(nn.Module):
    density: Tensor
    size: Tensor
    height: Tensor

    def __init__(self, config: ObjectClassifierConfig) -> None:
        super().__init__()
        self.config = config
        self.object_mlp = _build_mlp(
            OBJECT_FEATURE_COUNT, config.width, sum(OUTPUT_SIZES) + GATE_COUNT
        )
        self.relation_mlp = _build_mlp(PAIR_FEATURE_COUNT, config.pair_width, len(PREPOSITIONS))
        self.register_buffer("density", torch.ones(len(OBJECTS), len(ROOMS)))
        self.register_buffer("size", torch.ones(len(OBJECTS)))
        self.register_buffer("height", torch.ones(len(OBJECTS)))

    def forward(self, object_features: Tensor) -> ObjectLogits:
        """Return learned residuals plus the gated logs of the input distributions."""
        distributions = object_features[:, : sum(DISTRIBUTION_SIZES)]
        scalars = object_features[:, sum(DISTRIBUTION_SIZES) :]
        logs = (distributions + 1e-4).log().split(DISTRIBUTION_SIZES, -1)
        outputs = self.object_mlp(torch.cat([distributions.sqrt() * 2, scalars], -1)).float()
        classes, colors, room_types, distinct, volume, gates = outputs.split(
            (*OUTPUT_SIZES, GATE_COUNT), -1
        )
        gates = nn.functional.softplus(gates + 0.5)
        class_logs = nn.functional.pad(logs[0][:, len(STRUCTURE_CLASSES) :], (0, 1), value=-3.0)
        return ObjectLogits(
            classes + gates[:, :1] * class_logs,
            colors + gates[:, 1:2] * logs[1],
            room_types + (gates[:, 2:3] * logs[2] + gates[:, 3:] * logs[3]) / 2,
            distinct[:, 0],
            volume[:, 0] + scalars[:, features.LOG_SIZE_FEATURES].sum(-1),
        )


class ObjectLogitColumns(nn.Module):
    """The network with its outputs concatenated, in the columns of OUTPUT_SIZES."""

    source_modules = (features.__name__,)

    def __init__(self, network: ObjectClassifierNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, object_features: Tensor) -> Tensor:
        logits = self.network(object_features)
        return torch.cat([*logits[:3], torch.stack(logits[3:], -1)], -1)


def build_object_network(
    weights: Path | None, name: str, _: torch.device
) -> tuple[nn.Module, list[Tensor]]:
    """Return the network from object features to logits, for `load_compiled_network`."""
    network = load_network(ObjectClassifierNetwork, ObjectClassifierConfig, weights, name)
    return ObjectLogitColumns(network).eval(), [torch.zeros(2, OBJECT_FEATURE_COUNT)]


def build_relation_network(
    weights: Path | None, name: str, _: torch.device
) -> tuple[nn.Module, list[Tensor]]:
    """Return the network from pair features to probabilities, for `load_compiled_network`."""
    network = load_network(ObjectClassifierNetwork, ObjectClassifierConfig, weights, name)
    example = [torch.zeros(2, PAIR_FEATURE_COUNT)]
    return nn.Sequential(network.relation_mlp, nn.Sigmoid()).eval(), example
