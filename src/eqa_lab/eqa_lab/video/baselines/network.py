"""The common structure of the baselines: question encoder, video encoder and classifier."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from eqa_lab.video.baselines.config import QUESTION_ONLY_MODELS, VideoBatch, VideoConfig
from eqa_lab.video.baselines.convolutional import Cnn2d, Cnn3d
from eqa_lab.video.baselines.film import Film, FilmAttention, MultiHop
from eqa_lab.video.baselines.label_embedding import LabelEmbedding
from eqa_lab.video.baselines.mac import Mac
from eqa_lab.video.baselines.question_encoder import TokenSequenceEncoder
from eqa_perception.checkpoints import load_network
from eqa_perception.layers import freeze_network

VIDEO_ENCODERS: dict[str, Callable[[VideoConfig], Cnn2d | Cnn3d | Film | Mac]] = {
    "cnn2d": Cnn2d,
    "cnn3d": Cnn3d,
    "concat-cnn2d": Cnn2d,
    "concat-cnn3d": Cnn3d,
    "film-gp": lambda config: Film(config, config.block_counts[0], config.projection_widths[0]),
    "film-at": FilmAttention,
    "multi-hop": MultiHop,
    "mac": Mac,
}
VIDEO_ONLY_MODELS = ("cnn2d", "cnn3d")


class VideoNetwork(nn.Module):
    def __init__(self, config: VideoConfig) -> None:
        super().__init__()
        self.config, answer_count = config, len(config.answers)
        uses_question = config.model not in VIDEO_ONLY_MODELS
        self.question_encoder = TokenSequenceEncoder(config).requires_grad_(uses_question)
        self.video_encoder = (
            None if config.model in QUESTION_ONLY_MODELS else VIDEO_ENCODERS[config.model](config)
        )
        embeds_labels = self.video_encoder is not None and config.features == "objects"
        self.label_embedding = LabelEmbedding(config) if embeds_labels else None
        self.classifier: nn.Module = nn.Linear(self.question_encoder.output_size, answer_count)
        if self.video_encoder:
            input_size = (
                self.video_encoder.output_size + self.question_encoder.output_size * uses_question
            )
            hidden = nn.Linear(input_size, config.classifier_width)
            self.classifier = nn.Sequential(
                hidden, nn.ReLU(), nn.Linear(config.classifier_width, answer_count)
            )

    def forward(self, tokens: Tensor, videos: VideoBatch | None) -> Tensor:
        """Return (videos, questions, answers) logits for (videos, questions, length) `tokens`."""
        question = self.question_encoder(tokens)
        if self.video_encoder is None:
            return self.classifier(question.sentence_features)
        if self.label_embedding and videos:
            word_vectors = self.question_encoder.embedding.weight
            vectors = self.label_embedding.compute_label_vectors(word_vectors)
            videos = videos._replace(frames=self.label_embedding(videos.frames, vectors))
        video_features = self.video_encoder(question, videos).expand(*tokens.shape[:2], -1)
        question_features = (
            [] if self.config.model in VIDEO_ONLY_MODELS else [question.sentence_features]
        )
        logits = self.classifier(torch.cat([video_features, *question_features], -1))
        if self.label_embedding:
            logits = logits + self.label_embedding.score_answers(video_features, vectors)
        return logits


def load_video_model(name: str, weights: Path | None, device: torch.device) -> VideoNetwork:
    """Return the frozen baseline stored as video-`name`.safetensors."""
    return freeze_network(load_network(VideoNetwork, VideoConfig, weights, f"video-{name}"), device)
