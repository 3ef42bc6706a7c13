"""The three FiLM models: the question scales and shifts each frame's feature maps."""

import torch
from torch import Tensor, nn

from eqa_lab.video.baselines.config import (
    FEATURE_GRID_SHAPE,
    VideoBatch,
    VideoConfig,
)
from eqa_lab.video.baselines.question_encoder import QuestionEncoding
from eqa_perception.layers import ConvBlock

ATTENTION_STEPS = 3  # of the recurrent attention


class FilmBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 1)
        self.second = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(width, affine=False)

    def forward(self, feature_maps: Tensor, film: Tensor) -> Tensor:
        """Return (videos, questions, frames, rows, columns, width) modulated feature maps.

        `feature_maps` has that shape, with 1 allowed for questions. `film` is (videos, questions, 1
        or frames, 2 * width).
        """
        flat = self.first(feature_maps.flatten(0, 2).permute(0, 3, 1, 2)).relu()
        residual, normalized = (
            part.permute(0, 2, 3, 1).unflatten(0, feature_maps.shape[:3])
            for part in (flat, self.norm(self.second(flat)))
        )
        scale, shift = film[..., None, None, :].chunk(2, -1)
        return residual + torch.addcmul(shift, normalized, 1 + scale).relu()


class Film(nn.Module):
    """FiLM with global max pooling (film-gp). Subclasses change the context or the pooling."""

    def __init__(self, config: VideoConfig, block_count: int, output_size: int) -> None:
        super().__init__()
        width, self.output_size = config.film_width, output_size
        self.stem = ConvBlock(config.input_channels, width, kernel=1)
        self.blocks = nn.ModuleList(FilmBlock(width) for _ in range(block_count))
        self.films = nn.ModuleList(
            nn.Linear(config.hidden_size, 2 * width) for _ in range(block_count)
        )
        self.tail = nn.Linear(width, output_size)

    def forward(self, question: QuestionEncoding, videos: VideoBatch) -> Tensor:
        """Return (videos, questions, output_size) features."""
        feature_maps = self.stem(videos.frames.flatten(0, 1)).permute(0, 2, 3, 1)
        feature_maps = feature_maps.unflatten(0, videos.frame_mask.shape)[:, None]
        contexts = self.compute_contexts(question, videos.frame_mask.shape[1])
        for block, film, context in zip(self.blocks, self.films, contexts, strict=True):
            feature_maps = block(feature_maps, film(context))
        return self.aggregate_frames(feature_maps, question, videos.frame_mask[:, None, :, None])

    def compute_contexts(self, question: QuestionEncoding, frame_count: int) -> list[Tensor]:
        """Return one (videos, questions, 1 or frames, hidden_size) context per block."""
        return [question.sentence_features[:, :, None]] * len(self.blocks)

    def aggregate_frames(
        self, feature_maps: Tensor, question: QuestionEncoding, frame_mask: Tensor
    ) -> Tensor:
        """Return (videos, questions, output_size): the maximum over cells and valid frames."""
        frames = self.tail(feature_maps).flatten(3, 4).max(3).values
        return frames.masked_fill(~frame_mask, -torch.inf).max(2).values


class FilmAttention(Film):
    """FiLM with recurrent attention over frames (film-at)."""

    def __init__(self, config: VideoConfig) -> None:
        super().__init__(config, config.block_counts[1], config.hidden_size)
        self.tail = nn.Linear(
            config.film_width * FEATURE_GRID_SHAPE[0] * FEATURE_GRID_SHAPE[1], config.hidden_size
        )
        self.query = nn.Linear(config.hidden_size, config.hidden_size)
        self.score = nn.Linear(config.hidden_size, 1)
        self.cell = nn.LSTMCell(config.hidden_size, config.hidden_size)

    def aggregate_frames(
        self, feature_maps: Tensor, question: QuestionEncoding, frame_mask: Tensor
    ) -> Tensor:
        """Return the final LSTM state, (videos, questions, output_size).

        The query is added inside the tanh; outside, it would be a constant that softmax cancels.
        """
        frames = self.tail(feature_maps.flatten(3))
        state = (torch.zeros_like(frames[:, :, 0].flatten(0, 1)),) * 2
        for _ in range(ATTENTION_STEPS):
            query = self.query(state[0]).view_as(frames[:, :, :1])
            weights = (
                self.score((frames + query).tanh()).masked_fill(~frame_mask, -torch.inf).softmax(2)
            )
            state = self.cell((weights * frames).sum(2).flatten(0, 1), state)
        return state[0].unflatten(0, frames.shape[:2])


class MultiHop(Film):
    """FiLM whose contexts come from repeated attention over the question tokens (multi-hop)."""

    def __init__(self, config: VideoConfig) -> None:
        super().__init__(config, config.block_counts[2], config.projection_widths[1])
        self.score = nn.Linear(config.hidden_size, 1, bias=False)
        self.norm = nn.LayerNorm(config.hidden_size)

    def compute_contexts(self, question: QuestionEncoding, frame_count: int) -> list[Tensor]:
        """Return one context per block. Each hop is conditioned on the previous, across frames."""
        hops, context = [], question.sentence_features
        for _ in range(frame_count * len(self.blocks)):
            scores = question.token_features @ (context * self.score.weight[0])[..., None]
            context = self.norm(
                question.apply_attention(scores[..., 0]) + question.sentence_features
            )
            hops.append(context)
        return [torch.stack(hops[n :: len(self.blocks)], 2) for n in range(len(self.blocks))]
