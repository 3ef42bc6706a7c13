"""Baseline input features: the frozen object encoder's predictions on subsampled frames."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from eqa_core import EqaError
from eqa_core.labels import STRUCTURE_CLASSES
from eqa_lab.video.baselines.config import FEATURE_GRID_SHAPE
from eqa_lab.video.clips import Clip
from eqa_lab.video.object_features import LOG_DEPTH_SCALE, compute_object_features
from eqa_perception.batch_encoder import BatchEncoder
from eqa_perception.devices import select_device
from eqa_perception.object_encoder import stack_frames

FRAME_STRIDE = 4


@cache
def get_cached_encoder(weights: Path | None, device: str) -> BatchEncoder:
    """Return this process's object encoder, loading it on first use."""
    return BatchEncoder(weights, select_device(device))


@torch.no_grad()
def compute_clip_features(
    clip: Clip, encoder: BatchEncoder, rng: np.random.Generator | None, feature_set: str
) -> Tensor:
    """Return (frames, FEATURE_CHANNELS[feature_set], *FEATURE_GRID_SHAPE) uint8 features.

    One frame is taken from each window of `FRAME_STRIDE`: at random, or at a fixed offset if `rng`
    is None.
    """
    window_starts = np.arange(0, clip.frame_count, FRAME_STRIDE)
    offsets = rng.integers(FRAME_STRIDE, size=len(window_starts)) if rng else FRAME_STRIDE // 2
    views = clip.load_observations(
        (window_starts + offsets).clip(max=clip.frame_count - 1).tolist()
    )
    rgb = stack_frames([view.rgb for view in views], torch.device("cpu")).numpy()
    prediction = encoder.encode_frames(rgb)
    classes, colors, rooms = (
        part.movedim(-1, 1).contiguous().softmax(1) for part in prediction[:3]
    )
    maps = classes, colors, rooms, prediction.log_depth.movedim(-1, 1)
    if feature_set == "objects":
        arrays = [part.cpu().numpy() for part in maps]
        features = torch.from_numpy(np.stack([*map(compute_object_features, *arrays)]))
    else:
        features = _pool_labels(*maps)
    return features.mul(255).round().byte().cpu()


def _pool_labels(classes: Tensor, colors: Tensor, rooms: Tensor, log_depth: Tensor) -> Tensor:
    """Return each label's maximum or mean in each cell. Objects in one cell mix their colours."""
    objects = classes[:, len(STRUCTURE_CLASSES) :]
    # Average 2x2 cells before max pooling, to suppress single-cell false positives.
    peaks = functional.avg_pool2d(torch.cat([objects, colors * objects.sum(1, keepdim=True)], 1), 2)
    means = torch.cat(
        [rooms, objects.sum(1, keepdim=True), log_depth / LOG_DEPTH_SCALE],
        1,
    )
    pooled = (
        functional.adaptive_max_pool2d(peaks, FEATURE_GRID_SHAPE),
        functional.adaptive_avg_pool2d(means, FEATURE_GRID_SHAPE),
    )
    return torch.cat(pooled, 1).clamp(0, 1)


def encode_words(questions: Sequence[Sequence[str]], words: Sequence[str]) -> Tensor:
    """Return (questions, max length) tokens, padded with 0."""
    tokens = {word: token for token, word in enumerate(words, 1)}
    if unknown := {word for question in questions for word in question} - tokens.keys():
        raise EqaError(f"The word {min(unknown)!r:.40} is not in the model's vocabulary.")
    max_length = max(map(len, questions))
    return torch.tensor([[*map(tokens.get, q), *[0] * (max_length - len(q))] for q in questions])
