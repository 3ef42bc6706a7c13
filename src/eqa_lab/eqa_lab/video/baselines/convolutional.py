"""Video encoders that are not conditioned on the question."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from eqa_lab.video.baselines.config import VideoBatch, VideoConfig
from eqa_lab.video.baselines.question_encoder import QuestionEncoding
from eqa_perception.layers import ConvBlock


class Cnn2d(nn.Module):
    """A per-frame CNN followed by an LSTM over frames."""

    def __init__(self, config: VideoConfig) -> None:
        super().__init__()
        widths = config.channels_2d
        later_blocks = (ConvBlock(*pair) for pair in pairwise(widths))
        self.convolutions = nn.Sequential(
            ConvBlock(config.input_channels, widths[0], kernel=1), *later_blocks
        )
        self.lstm = nn.LSTM(widths[-1], config.hidden_size, batch_first=True)
        self.output_size = config.hidden_size

    def forward(self, _: QuestionEncoding, videos: VideoBatch) -> Tensor:
        """Return (videos, 1, output_size) features."""
        frames = self.convolutions(videos.frames.flatten(0, 1)).amax((-2, -1))
        states = self.lstm(frames.unflatten(0, videos.frame_mask.shape))[0]
        return states.take_along_dim(videos.frame_mask.sum(1)[:, None, None] - 1, 1)


class Cnn3d(nn.Module):
    """A 3D CNN followed by global max pooling."""

    def __init__(self, config: VideoConfig) -> None:
        super().__init__()
        blocks = [
            (
                nn.Conv3d(inputs, outputs, 3, padding=1, bias=False),
                nn.MaxPool3d((2, 1, 1), ceil_mode=True),
                nn.BatchNorm3d(outputs),
                nn.ReLU(),
            )
            for inputs, outputs in pairwise((config.input_channels, *config.channels_3d))
        ]
        self.convolutions = nn.Sequential(*(layer for block in blocks for layer in block))
        self.dense = nn.Sequential(nn.Linear(config.channels_3d[-1], config.hidden_size), nn.ReLU())
        self.output_size = config.hidden_size

    def forward(self, _: QuestionEncoding, videos: VideoBatch) -> Tensor:
        """Return (videos, 1, output_size) features."""
        feature_maps = self.convolutions(videos.frames.transpose(1, 2)).amax((-2, -1))
        frame_mask = videos.frame_mask[:, None, :: 2 ** (len(self.convolutions) // 4)]
        return self.dense(feature_maps.masked_fill(~frame_mask, -torch.inf).amax(-1))[:, None]
