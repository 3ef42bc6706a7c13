"""Inference of the frozen object encoder on batches of frames, for evaluation and training."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from eqa_perception.cell_grid import HEIGHT, WIDTH
from eqa_perception.compiled import CompiledNetwork, compile_network
from eqa_perception.object_encoder import (
    HEAD_CHANNELS,
    ObjectEncoder,
    ObjectEncoderOutput,
    load_object_encoder,
)
from eqa_perception.unet import apply_pointwise


class BatchEncoder:
    """Runs the object encoder through ONNX Runtime on a CPU, and through PyTorch on a GPU."""

    def __init__(self, weights: Path | None, device: torch.device) -> None:
        self.device = device
        self._network = ConcatenatedHeads(load_object_encoder(weights, device)).eval()
        self._compiled: CompiledNetwork | None = None
        if device.type == "cpu":
            example = [torch.zeros(1, HEIGHT, WIDTH, 3, dtype=torch.uint8)]
            threads = torch.get_num_threads()
            self._compiled = compile_network(self._network, example, threads, dynamic_batch=True)

    @torch.no_grad()
    def encode_frames(self, rgb: np.ndarray) -> ObjectEncoderOutput:
        """Return the predictions for (B, HEIGHT, WIDTH, 3) uint8 `rgb`, on `self.device`.

        `features` has zero channels: the hidden features are not copied out of the graph.
        """
        if self._compiled:
            heads = torch.from_numpy(self._compiled(rgb))
        else:
            heads = self._network(torch.from_numpy(rgb).to(self.device)).float()
        return split_heads(heads)


def split_heads(heads: Tensor) -> ObjectEncoderOutput:
    """Return views of the output of ConcatenatedHeads, with zero channels of `features`."""
    return ObjectEncoderOutput(*heads.permute(0, 2, 3, 1).split([*HEAD_CHANNELS, 0], -1))


class ConcatenatedHeads(nn.Module):
    """The object encoder in a form that ONNX can export."""

    def __init__(self, encoder: ObjectEncoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, rgb: Tensor) -> Tensor:
        """Return all heads as (B, sum(HEAD_CHANNELS), ROWS, COLUMNS)."""
        fine = self.encoder.embed_image(rgb)
        features = self.encoder.decode_features(fine, *self.encoder.encode_features(fine), None)
        return apply_pointwise(self.encoder.heads, features.permute(0, 3, 1, 2))
