"""The baselines' question encoder."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from eqa_lab.video.baselines.config import VideoConfig


class QuestionEncoding(NamedTuple):
    """All tensors have leading axes (videos, questions)."""

    sentence_features: Tensor
    token_features: Tensor  # (..., tokens, features)
    token_mask: Tensor  # (..., tokens); False is padding
    word_vectors: Tensor  # (..., tokens, embedding_size), without context

    def apply_attention(self, scores: Tensor) -> Tensor:
        """Return (..., features): the softmax-weighted sum for (..., tokens) `scores`."""
        weights = scores.masked_fill(~self.token_mask, -torch.inf).softmax(-1)
        return (weights[..., None] * self.token_features).sum(-2)


class TokenSequenceEncoder(nn.Module):
    """The mean word embedding for `bow`, and an LSTM for every other model."""

    def __init__(self, config: VideoConfig) -> None:
        super().__init__()
        self.embedding = nn.Embedding(len(config.words) + 1, config.embedding_size, padding_idx=0)
        is_bag_of_words = config.model == "bow"
        self.lstm = (
            None
            if is_bag_of_words
            else nn.LSTM(config.embedding_size, config.hidden_size, batch_first=True)
        )
        self.output_size = config.embedding_size if is_bag_of_words else config.hidden_size

    def forward(self, tokens: Tensor) -> QuestionEncoding:
        """Return the encoding of (videos, questions, length) `tokens`, padded with 0."""
        vectors, mask = self.embedding(tokens), tokens > 0
        lengths = mask.sum(-1, keepdim=True)
        if self.lstm is None:
            return QuestionEncoding(vectors.sum(-2) / lengths, vectors, mask, vectors)
        features = self.lstm(vectors.flatten(0, 1))[0].unflatten(0, tokens.shape[:2])
        return QuestionEncoding(
            features.take_along_dim(lengths[..., None] - 1, -2)[..., 0, :], features, mask, vectors
        )
