"""The answering network: attention over the cells of each frame, then over the frames."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from eqa_core.labels import ANSWERS, CLASSES, COLORS, ROOMS, STRUCTURE_CLASSES
from eqa_perception.policy_input import Channel, decode_depth, dequantize_channels, get_cell_rays
from eqa_perception.question_encoder import QuestionEncoder

CELL_FEATURE_COUNT = 16
SUMMARY_FEATURE_COUNT = 8
ANSWER_GROUP_SIZES = (len(COLORS), len(ROOMS), len(ANSWERS) - len(COLORS) - len(ROOMS))


class AnswerLogits(NamedTuple):
    answers: Tensor  # (B, len(ANSWERS)) logits
    found: Tensor  # (B,) logit that the target is in view
    attention: Tensor  # (B, frames)


@dataclass(frozen=True)
class AnswererConfig:
    question: int = 32
    cell_width: int = 24
    width: int = 96


def _build_mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class AnswerNetwork(nn.Module):
    def __init__(self, config: AnswererConfig) -> None:
        super().__init__()
        self.config = config
        self.question_encoder = QuestionEncoder(config.question)
        self.cells = nn.Linear(CELL_FEATURE_COUNT, config.cell_width)
        self.film = nn.Linear(config.question, 2 * config.cell_width)
        # Two attention maps: the target, and the object on or next to it.
        self.cell_scores = nn.Linear(config.cell_width, 2)
        self.frame_scores = _build_mlp(SUMMARY_FEATURE_COUNT + config.question, config.width, 1)
        scene = SUMMARY_FEATURE_COUNT + config.question + len(CLASSES) + len(ROOMS)
        # Outputs: evidence gate, prior gate, log smoothing, found logit, and room logits.
        self.output_head = _build_mlp(scene, config.width, 4 + len(ROOMS))

    def forward(self, inputs: Tensor, tokens: Tensor, prior: Tensor) -> AnswerLogits:
        """Return logits for (B, frames, ...) policy `inputs` and a (B, ANSWERS) `prior`."""
        question = self.question_encoder(tokens)
        channels, labels = (
            dequantize_channels(inputs),
            inputs[..., Channel.CLASS :].flatten(2, 3).long(),
        )
        gain, shift = self.film(question)[:, None, None].chunk(2, -1)
        hidden = (self.cells(_compute_cell_features(channels)) * (1 + gain) + shift).relu()
        channels = channels.flatten(2, 3)
        target = channels[..., Channel.TARGET].square()
        target_scores, neighbour_scores = self.cell_scores(hidden).float().unbind(-1)
        target_scores = target_scores + (target + 1e-4).log()
        neighbour_scores = (
            neighbour_scores + (channels[..., Channel.OBJECT] * (1 - target) + 1e-4).log()
        )
        target_map, neighbour_map = target_scores.softmax(-1), neighbour_scores.softmax(-1)

        classes, colors, rooms = labels.unbind(-1)
        uniform = torch.full_like(target, 1 / target.shape[-1])
        evidence = [
            _sum_by_label(
                colors, target_map * channels[..., Channel.COLOR_CONFIDENCE], len(COLORS)
            ),
            _sum_by_label(rooms, target_map * channels[..., Channel.ROOM_CONFIDENCE], len(ROOMS)),
            _sum_by_label(classes, neighbour_map, len(CLASSES))[..., len(STRUCTURE_CLASSES) :],
        ]
        summary = [
            target_scores.logsumexp(-1) / 4,
            neighbour_scores.logsumexp(-1) / 4,
            target.amax(-1),
            target.sum(-1).log1p() / 2,
            (target_map * channels[..., Channel.DEPTH]).sum(-1),
            (target_map * channels[..., Channel.TARGET_ROOM]).sum(-1),
            evidence[0].amax(-1),
            evidence[1].amax(-1),
        ]
        repeated_question = question[:, None].expand(-1, inputs.shape[1], -1)
        frames = torch.cat([torch.stack(summary, -1), repeated_question], -1)
        attention = (self.frame_scores(frames)[..., 0].float() + summary[0]).softmax(-1)

        def pool_frames(values: Tensor) -> Tensor:
            return (attention[..., None] * values).sum(1)

        scene = [
            pool_frames(frames),
            _sum_by_label(classes, uniform, len(CLASSES)).mean(1).pow(0.25),
            _sum_by_label(rooms, uniform, len(ROOMS)).mean(1),
        ]
        outputs = self.output_head(torch.cat(scene, -1)).float()
        evidence_gate, prior_gate, log_smoothing, found, room = outputs.split(
            [1, 1, 1, 1, len(ROOMS)], -1
        )
        log_evidence = (
            pool_frames(torch.cat(evidence, -1)) + (log_smoothing - 3).exp().clamp(1e-4, 10)
        ).log()
        logits = nn.functional.softplus(evidence_gate) * log_evidence + nn.functional.pad(
            room, ANSWER_GROUP_SIZES[::2]
        )
        logits = logits + (prior_gate + 1).sigmoid() * prior.clamp(min=1e-9).log()
        return AnswerLogits(logits.masked_fill(prior == 0, -1e4), found[:, 0], attention)


def _sum_by_label(labels: Tensor, weights: Tensor, count: int) -> Tensor:
    """Return the sum of `weights` for each of `count` labels, over the last axis."""
    return weights.new_zeros(*labels.shape[:-1], count).scatter_add(-1, labels, weights)


def _compute_cell_features(channels: Tensor) -> Tensor:
    """Return (B, frames, cells, CELL_FEATURE_COUNT): channels and offsets from the target."""
    rays = get_cell_rays(channels.device).flatten(0, 1)
    maps = channels.movedim(4, 0).flatten(3).contiguous()
    target, depth = maps[Channel.TARGET], decode_depth(maps[Channel.DEPTH])
    weights = target**4 + 1e-9
    weights = weights / weights.sum(-1, keepdim=True)
    offsets, gaps = [], []
    for axis in range(3):
        position = depth * rays[:, axis]
        offset = position - (weights * position).sum(-1, keepdim=True)
        # A uniform distribution extends 1.7 standard deviations from its mean.
        half_size = 1.7 * (weights * offset.square()).sum(-1, keepdim=True).sqrt()
        offsets.append(offset)
        gaps.append((offset.abs() - half_size).clamp(-0.5, 1.5) * 2)
    features = [
        *gaps,
        offsets[2].clamp(-1, 1) * 2,
        offsets[0].clamp(-1, 1),
        (offsets[0].square() + offsets[1].square()).sqrt().clamp(max=2),
        (gaps[0].relu().square() + gaps[1].relu().square()).sqrt(),  # ONNX has no hypot
        depth * rays[:, 2],
        rays[:, 1].abs().expand_as(target),
        *maps[Channel.OBJECT : Channel.CLASS],
    ]
    return torch.stack(features, -1)
