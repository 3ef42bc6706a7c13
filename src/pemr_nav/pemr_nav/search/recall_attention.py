"""The network that ranks candidate fragments, attending to the fragments chosen earlier."""

import math
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from eqa_perception.checkpoints import load_network
from eqa_perception.layers import freeze_network
from pemr_nav.search.fragments import (
    CANDIDATE_COUNT,
    CANDIDATE_FEATURE_COUNT,
    LATEST_FRAGMENT_FEATURE,
    PAIR_FEATURE_COUNT,
    RECALLED_FRAGMENT_COUNT,
    SAME_PLAN_FEATURE,
)

PADDING_LOGIT = -30.0
# Before training, the first head attends to the latest fragment and favours continuing it.
INITIAL_LATEST_LOGIT = 3.0
INITIAL_SAME_PLAN_VALUE = math.log(1.25)


@dataclass(frozen=True)
class RecallAttentionConfig:
    width: int = 16
    head_count: int = 2


class RecallAttentionNetwork(nn.Module):
    """Adds two residuals to a candidate's log utility: of its features, and of recall."""

    def __init__(self, config: RecallAttentionConfig) -> None:
        super().__init__()
        self.config = config
        self.hidden = nn.Linear(CANDIDATE_FEATURE_COUNT, config.width)
        self.output = nn.Linear(CANDIDATE_FEATURE_COUNT + config.width, 1, bias=False)
        self.attention = nn.Linear(PAIR_FEATURE_COUNT, config.head_count, bias=False)
        self.value = nn.Linear(PAIR_FEATURE_COUNT, config.head_count, bias=False)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.value.weight)
        with torch.no_grad():
            self.attention.weight[0, LATEST_FRAGMENT_FEATURE] = INITIAL_LATEST_LOGIT
            self.value.weight[0, SAME_PLAN_FEATURE] = INITIAL_SAME_PLAN_VALUE

    def forward(self, candidates: Tensor, pairs: Tensor) -> Tensor:
        """Return (batch, CANDIDATE_COUNT) scores.

        `candidates` is (batch, CANDIDATE_COUNT, CANDIDATE_FEATURE_COUNT), and `pairs` is (batch,
        CANDIDATE_COUNT, RECALLED_FRAGMENT_COUNT, PAIR_FEATURE_COUNT).
        """
        hidden = self.hidden(candidates).tanh() / self.config.width**0.5
        residual = self.output(torch.cat([candidates, hidden], -1))[..., 0]
        weights = (self.attention(pairs) + PADDING_LOGIT * (1 - pairs[..., :1])).softmax(2)
        return candidates[..., 0] + residual + (weights * self.value(pairs)).sum((2, 3))


def build_recall_attention(
    weights: Path | None, name: str, device: torch.device
) -> tuple[nn.Module, list[Tensor]]:
    """Return the network and its example inputs, for `load_compiled_network`."""
    network = load_network(RecallAttentionNetwork, RecallAttentionConfig, weights, name)
    shapes = (CANDIDATE_FEATURE_COUNT,), (RECALLED_FRAGMENT_COUNT, PAIR_FEATURE_COUNT)
    example = [torch.zeros(1, CANDIDATE_COUNT, *shape, device=device) for shape in shapes]
    return freeze_network(network, device), example
