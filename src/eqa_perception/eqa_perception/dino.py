"""DINOv2's vision transformer (Oquab et al., 2024), for one input size.

transformers' class takes seconds to import and renames its layers between releases. This one reads
the published file's tensors, fuses the attention inputs and folds the layer scales.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from eqa_core import EqaError
from eqa_perception.hub import load_from_hub
from eqa_perception.unet import COLUMNS, ROWS

PATCH_PIXELS = 14
PATCH_ROWS, PATCH_COLUMNS = ROWS // 2, COLUMNS // 2
INPUT_SIZE = PATCH_COLUMNS * PATCH_PIXELS, PATCH_ROWS * PATCH_PIXELS  # width, height
IMAGENET_MEAN = 123.7, 116.3, 103.5
IMAGENET_STD = 58.4, 57.1, 57.4
HEAD_WIDTH = 64
MLP_RATIO = 4
LAYER_NORM_EPSILON = 1e-6
CHECKSUM_TOLERANCE = 0.1


class FrozenTensors(nn.Module):
    """Holds tensors that are neither trained nor stored in a checkpoint."""

    def __init__(self, **tensors: Tensor) -> None:
        super().__init__()
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor, persistent=False)

    def __getitem__(self, name: str) -> Tensor:
        return self.get_buffer(name)


class DinoBlock(FrozenTensors):
    LINEAR_LAYERS = ("attention_inputs", "attention_output", "hidden", "output")

    def __init__(self, state: Mapping[str, Tensor], prefix: str) -> None:
        tensors: dict[str, Tensor] = {}
        for kind in ("weight", "bias"):
            scales = [state[f"{prefix}layer_scale{index}.lambda1"] for index in (1, 2)]
            scales = [scale[:, None] if kind == "weight" else scale for scale in scales]
            inputs = [f"{prefix}attention.attention.{x}.{kind}" for x in ("query", "key", "value")]
            tensors |= {
                f"attention_norm_{kind}": state[f"{prefix}norm1.{kind}"],
                f"attention_inputs_{kind}": torch.cat([state[name] for name in inputs]),
                f"attention_output_{kind}": scales[0]
                * state[f"{prefix}attention.output.dense.{kind}"],
                f"mlp_norm_{kind}": state[f"{prefix}norm2.{kind}"],
                f"hidden_{kind}": state[f"{prefix}mlp.fc1.{kind}"],
                f"output_{kind}": scales[1] * state[f"{prefix}mlp.fc2.{kind}"],
            }
        super().__init__(**tensors)

    def forward(self, tokens: Tensor, deltas: Sequence[Tensor] = ()) -> Tensor:
        """`deltas`, if any, are added to the weights of LINEAR_LAYERS."""

        def apply_linear(index: int, inputs: Tensor) -> Tensor:
            weight, bias = (self[f"{self.LINEAR_LAYERS[index]}_{x}"] for x in ("weight", "bias"))
            return functional.linear(inputs, weight + deltas[index] if deltas else weight, bias)

        inputs = apply_linear(0, _normalize(self, "attention_norm", tokens))
        heads = inputs.reshape(*tokens.shape[:2], 3, -1, HEAD_WIDTH).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(heads[0], heads[1], heads[2])
        tokens = tokens + apply_linear(1, attended.transpose(1, 2).flatten(2))
        hidden = functional.gelu(apply_linear(2, _normalize(self, "mlp_norm", tokens)))
        return tokens + apply_linear(3, hidden)

    @torch.no_grad()
    def add_deltas(self, deltas: Sequence[Tensor]) -> None:
        """Add `deltas` to the weights of LINEAR_LAYERS, in place."""
        for name, delta in zip(self.LINEAR_LAYERS, deltas, strict=True):
            self[f"{name}_weight"].add_(delta)

    def get_weight_scales(self) -> list[Tensor]:
        """Return the (outputs, 1) root mean square of each row of each of LINEAR_LAYERS."""
        weights = (self[f"{name}_weight"] for name in self.LINEAR_LAYERS)
        return [weight.square().mean(1, keepdim=True).sqrt() for weight in weights]


class DinoBackbone(FrozenTensors):
    def __init__(self, state: Mapping[str, Tensor], layer_count: int) -> None:
        positions = state["embeddings.position_embeddings"][0]
        side = round((len(positions) - 1) ** 0.5)
        grid = positions[1:].T.reshape(1, -1, side, side)
        super().__init__(
            mean=torch.tensor(IMAGENET_MEAN)[:, None, None],
            std=torch.tensor(IMAGENET_STD)[:, None, None],
            patch_weight=state["embeddings.patch_embeddings.projection.weight"],
            patch_bias=state["embeddings.patch_embeddings.projection.bias"],
            positions=functional.interpolate(grid, (PATCH_ROWS, PATCH_COLUMNS), mode="bicubic"),
            class_token=state["embeddings.cls_token"] + positions[0],
            norm_weight=state["layernorm.weight"],
            norm_bias=state["layernorm.bias"],
        )
        self.blocks = nn.ModuleList(
            DinoBlock(state, f"encoder.layer.{index}.") for index in range(layer_count)
        )
        self.width, self.layer_count = positions.shape[1], layer_count
        self.checksum = float(state["layernorm.weight"].sum())

    @classmethod
    def from_pretrained(cls, source: str, **hub_options: Any) -> "DinoBackbone":
        """Read a directory, or download a Hugging Face repository. `load_backbone` calls this."""

        def get_path(filename: str) -> Path:
            if Path(source).is_dir():
                return Path(source, filename)
            from huggingface_hub import hf_hub_download

            return Path(hf_hub_download(source, filename, **hub_options))

        config = json.loads(get_path("config.json").read_text())
        if config.get("model_type") != "dinov2":
            raise EqaError(
                f"The backbone {source!r} has model_type {config.get('model_type')!r}; "
                "expected a DINOv2 model."
            )
        try:
            state = load_file(get_path("model.safetensors"))
            return cls({k: v.float() for k, v in state.items()}, config["num_hidden_layers"])
        except (KeyError, SafetensorError) as error:
            raise ValueError(f"Its files are damaged, or of another layout ({error}).") from error

    def forward(
        self, rgb: Tensor, layers: Sequence[int], deltas: Sequence[Sequence[Tensor]] = ()
    ) -> Tensor:
        """Return the (B, 1 + patches, len(layers) * width) tokens after each count of `layers`.

        `rgb` is (B, 3, height, width) at INPUT_SIZE, from 0 to 255. The class token is the first.
        """
        patches = functional.conv2d(
            (rgb - self["mean"]) / self["std"],
            self["patch_weight"],
            self["patch_bias"],
            PATCH_PIXELS,
        )
        patches = (patches + self["positions"]).flatten(2).transpose(1, 2)
        tokens = torch.cat([self["class_token"].expand(len(patches), -1, -1), patches], 1)
        outputs = []
        for index, block in enumerate(self.blocks):
            tokens = block(tokens, deltas[index] if deltas else ())
            if index + 1 in layers:
                outputs.append(_normalize(self, "norm", tokens))
        return torch.cat(outputs, -1)


def load_backbone(source: str, trained: tuple[str, float] | None = None) -> DinoBackbone:
    """Return the DINOv2 at `source`, or raise EqaError.

    `trained` is the name of a network and the checksum of the backbone that it was trained on.
    """
    backbone: DinoBackbone = load_from_hub(DinoBackbone, source)
    if trained and abs(backbone.checksum - trained[1]) > CHECKSUM_TOLERANCE:
        raise EqaError(
            f"{trained[0]} was trained on a different backbone from {source!r}. "
            f"Retrain it with: eqa train {trained[0]} --backbone NAME."
        )
    return backbone


def _normalize(tensors: FrozenTensors, name: str, tokens: Tensor) -> Tensor:
    weight, bias = tensors[f"{name}_weight"], tensors[f"{name}_bias"]
    return functional.layer_norm(tokens, weight.shape, weight, bias, LAYER_NORM_EPSILON)
