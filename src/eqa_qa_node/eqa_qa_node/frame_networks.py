"""The frame answerer's two networks, in the form that `load_compiled_network` exports."""

from pathlib import Path

import torch
from torch import Tensor, nn

from eqa_core.labels import ANSWERS, CLASS_INDEX, CLASSES
from eqa_perception import policy_input
from eqa_perception.batch_encoder import ConcatenatedHeads, split_heads
from eqa_perception.cell_grid import COLUMNS, HEIGHT, ROWS, WIDTH
from eqa_perception.checkpoints import load_network
from eqa_perception.frame_prediction import BACKGROUND
from eqa_perception.layers import freeze_network
from eqa_perception.object_encoder import ObjectEncoder, load_object_encoder
from eqa_perception.question_tokens import MAX_QUESTION_TOKENS
from eqa_qa_node.network import AnswererConfig, AnswerNetwork


class FrameEncoder(nn.Module):
    source_modules = (policy_input.__name__,)

    def __init__(self, encoder: ObjectEncoder) -> None:
        super().__init__()
        self.encoder = ConcatenatedHeads(encoder)

    def forward(self, rgb: Tensor, is_valid: Tensor, targets: Tensor) -> Tensor:
        """Return the policy input. Cells outside the (ROWS, COLUMNS) `is_valid` are BACKGROUND."""
        output = split_heads(self.encoder(rgb))
        classes, colors, rooms = policy_input.compute_label_probabilities(output)
        background = torch.arange(len(CLASSES))[:, None, None] == CLASS_INDEX[BACKGROUND]
        classes = torch.where(is_valid, classes, background.float())
        log_depth = output.log_depth[..., 0]
        return policy_input.quantize_predictions(classes, colors, rooms, log_depth, targets)


class AnswerHead(nn.Module):
    source_modules = (policy_input.__name__,)

    def __init__(self, network: AnswerNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: Tensor, tokens: Tensor, prior: Tensor) -> Tensor:
        """Return one vector: the probabilities of ANSWERS, the found logit, and the attention."""
        logits = self.network(inputs[None], tokens[None], prior[None])
        return torch.cat([logits.answers[0].softmax(-1), logits.found, logits.attention[0]])


def build_frame_encoder(
    weights: Path | None, _: str, device: torch.device
) -> tuple[nn.Module, list[Tensor]]:
    """Return the network from one frame to its policy input, and example inputs."""
    rgb = torch.zeros(1, HEIGHT, WIDTH, 3, dtype=torch.uint8)
    example = [
        rgb,
        torch.ones(ROWS, COLUMNS, dtype=torch.bool),
        torch.zeros(1, 2, dtype=torch.long),
    ]
    return FrameEncoder(load_object_encoder(weights, device)).eval(), example


def build_answer_head(
    weights: Path | None, name: str, device: torch.device
) -> tuple[nn.Module, list[Tensor]]:
    """Return the network from any number of policy inputs to an answer, and example inputs."""
    network = freeze_network(load_network(AnswerNetwork, AnswererConfig, weights, name), device)
    inputs = torch.zeros(2, ROWS, COLUMNS, len(policy_input.Channel), dtype=torch.uint8)
    tokens = torch.zeros(MAX_QUESTION_TOKENS, dtype=torch.long)
    return AnswerHead(network).eval(), [inputs, tokens, torch.ones(len(ANSWERS))]
