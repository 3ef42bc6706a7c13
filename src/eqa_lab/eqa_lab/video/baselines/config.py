"""Names, sizes and input format of the baseline models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from eqa_core.labels import COLOR_NAMES, OBJECTS, ROOMS

QUESTION_ONLY_MODELS = ("bow", "lstm")
BASELINE_MODELS = (
    *QUESTION_ONLY_MODELS, "cnn2d", "cnn3d", "concat-cnn2d", "concat-cnn3d",
    "film-gp", "film-at", "multi-hop", "mac",
)  # fmt: skip
FEATURE_GRID_SHAPE = 3, 4  # rows, columns
# Every feature set starts with the probabilities of these labels.
LABEL_GROUPS = (OBJECTS, COLOR_NAMES, ROOMS)
LABEL_CHANNELS = sum(map(len, LABEL_GROUPS))
COLOR_CHANNELS = slice(len(OBJECTS), len(OBJECTS) + len(COLOR_NAMES))
GEOMETRY_CHANNELS = 6
FEATURE_CHANNELS = {
    "pooled": LABEL_CHANNELS + 2,  # the last two are objectness and log depth
    "objects": LABEL_CHANNELS + len(OBJECTS) + GEOMETRY_CHANNELS,  # see `compute_object_features`
}


@dataclass(frozen=True)
class VideoConfig:
    model: str
    words: Sequence[str]
    answers: Sequence[str]
    embedding_size: int = 48
    hidden_size: int = 96  # of every LSTM, and of the attention
    classifier_width: int = 192
    channels_2d: Sequence[int] = (96, 96)
    channels_3d: Sequence[int] = (48, 64)
    film_width: int = 48
    block_counts: Sequence[int] = (2, 2, 2)  # of film-gp, film-at and multi-hop
    projection_widths: Sequence[int] = (96, 96)  # of film-gp and multi-hop
    mac_width: int = 64
    mac_steps: int = 3
    features: str = "pooled"  # a key of FEATURE_CHANNELS; files before release 0.6.0 lack it

    @property
    def input_channels(self) -> int:
        """Of the video encoder. Object features first pass through `LabelEmbedding`."""
        if self.features == "objects":
            return 2 * self.embedding_size + GEOMETRY_CHANNELS
        return FEATURE_CHANNELS[self.features]


PRESETS: dict[str, dict[str, Any]] = {
    "small": {"features": "objects", "embedding_size": 64, "hidden_size": 64},
    "pooled": {},
    "paper": {
        "features": "objects",
        "embedding_size": 128,
        "hidden_size": 128,
        "classifier_width": 256,
        "channels_2d": (16, 32, 64, 128, 128),
        "channels_3d": (64, 128, 128),
        "film_width": 1024,
        "block_counts": (4, 5, 3),
        "projection_widths": (32, 64),
        "mac_width": 512,
        "mac_steps": 6,
    },
}


class VideoBatch(NamedTuple):
    frames: Tensor  # (videos, frames, channels, *FEATURE_GRID_SHAPE), in [0, 1]
    frame_mask: Tensor  # (videos, frames); False is padding

    @classmethod
    def from_features(cls, features: Sequence[Tensor], device: torch.device) -> "VideoBatch":
        """Return a padded batch, given one uint8 `compute_clip_features` result per video."""
        frames = torch.nn.utils.rnn.pad_sequence(list(features), batch_first=True).to(device) / 255
        lengths = torch.tensor([len(video) for video in features], device=device)
        return cls(frames, torch.arange(frames.shape[1], device=device) < lengths[:, None])
