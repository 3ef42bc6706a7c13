"""Embeds an object's labels with the question's word vectors, so that matching is learnt once."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from eqa_core.labels import OBJECTS
from eqa_lab.video.baselines.config import (
    GEOMETRY_CHANNELS,
    LABEL_CHANNELS,
    LABEL_GROUPS,
    VideoConfig,
)
from eqa_lab.video.clips import split_tokens

LOGIT_SCALE = 5.0  # the initial logit of an answer whose vector is retrieved exactly


class LabelEmbedding(nn.Module):
    """A label's vector is the sum of its words' vectors, plus a learnt offset."""

    def __init__(self, config: VideoConfig) -> None:
        super().__init__()
        names = [split_tokens(label) for group in LABEL_GROUPS for label in group]
        has_word = torch.tensor(
            [[word in name for word in (None, *config.words)] for name in names]
        )
        self.word_weights: Tensor
        self.register_buffer(
            "word_weights", has_word / has_word.sum(1, True).clamp(min=1).sqrt(), persistent=False
        )
        labels = [label for group in LABEL_GROUPS for label in group]
        is_answer = [[answer == label for answer in config.answers] for label in labels]
        self.answer_weights: Tensor
        self.register_buffer("answer_weights", torch.tensor(is_answer).float(), persistent=False)
        # A label that the vocabulary lacks has only this.
        self.offsets = nn.Parameter(0.1 * torch.randn(LABEL_CHANNELS, config.embedding_size))

    def compute_label_vectors(self, word_vectors: Tensor) -> Tensor:
        """Return (LABEL_CHANNELS, embedding_size) vectors, given the vector of each token."""
        return self.word_weights @ word_vectors + self.offsets

    def score_answers(self, features: Tensor, vectors: Tensor) -> Tensor:
        """Return (..., answers) logits: the similarity of `features` to each answer's label."""
        size = vectors.shape[1]
        features = functional.pad(features, (0, size - features.shape[-1]))  # or cropped
        return features @ (vectors.T @ self.answer_weights) * (LOGIT_SCALE / size)

    def forward(self, frames: Tensor, vectors: Tensor) -> Tensor:
        """Return (videos, frames, config.input_channels, rows, columns) for object features."""
        labels, neighbors, geometry = frames.movedim(2, -1).split(
            [LABEL_CHANNELS, len(OBJECTS), GEOMETRY_CHANNELS], -1
        )
        parts = labels @ vectors, neighbors @ vectors[: len(OBJECTS)], geometry
        return torch.cat(parts, -1).movedim(-1, 2)
