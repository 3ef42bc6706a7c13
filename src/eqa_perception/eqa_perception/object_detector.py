"""Open-vocabulary object detection with OWL-ViT."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from eqa_core import EqaError
from eqa_perception.compiled import CompiledNetwork, compile_network
from eqa_perception.embedding_cache import load_or_encode_prompts
from eqa_perception.hub import load_from_hub

PIXEL_MEAN = 122.77, 116.75, 104.09  # CLIP's, of 8-bit RGB
PIXEL_STD = 68.50, 66.63, 70.32
PROMPT_TEMPLATES = ("a photo of a {}", "{}")
MAX_UNCACHED_NAME_COUNT = 16


class ImageRegions(NamedTuple):
    """The candidate boxes of one image. They do not depend on the query, so they can be cached."""

    boxes: np.ndarray  # (N, 4) left, top, right, bottom, as fractions of the image
    weights: np.ndarray  # (N, features + 1): each box's linear classifier of name embeddings

    def compute_logits(self, name_embeddings: np.ndarray) -> np.ndarray:
        """Return the (N, names) logits that each box shows each name."""
        return self.weights[:, :-1] @ name_embeddings.T + self.weights[:, -1:]


class ObjectDetector(Protocol):
    def detect_regions(self, rgb: np.ndarray) -> ImageRegions:
        """Return the candidate boxes of an (H, W, 3) uint8 image."""

    def embed_names(self, names: Sequence[str]) -> np.ndarray:
        """Return the (len(names), features) embeddings of object names."""


class _RegionEncoder(nn.Module):
    mean: Tensor
    std: Tensor
    box_bias: Tensor

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.register_buffer("mean", torch.tensor(PIXEL_MEAN, device=model.device))
        self.register_buffer("std", torch.tensor(PIXEL_STD, device=model.device))
        self.register_buffer("box_bias", model.box_bias.to(model.device))

    def forward(self, rgb: Tensor) -> Tensor:
        """Return (1, patches, 4 + features + 1): the centre and size, and the classifier."""
        pixels = ((rgb - self.mean) / self.std).permute(0, 3, 1, 2)
        features = self.model.image_embedder(pixels)[0].flatten(1, 2)
        head = self.model.class_head
        classifiers = functional.normalize(head.dense0(features), dim=-1)
        classifiers = torch.cat([classifiers, head.logit_shift(features)], -1)
        scales = functional.elu(head.logit_scale(features)) + 1
        boxes = (self.model.box_head(features) + self.box_bias).sigmoid()
        return torch.cat([boxes, classifiers * scales], -1)


class OwlDetector(ObjectDetector):
    """The model is loaded by the first call that needs it."""

    def __init__(self, source: str, device: torch.device) -> None:
        self._source, self._device = source, device

    def detect_regions(self, rgb: np.ndarray) -> ImageRegions:
        side = self._model.config.vision_config.image_size
        interpolation = cv2.INTER_AREA if min(rgb.shape[:2]) > side else cv2.INTER_CUBIC
        output = self._encode(cv2.resize(rgb, (side, side), interpolation=interpolation)[None])[0]
        centres, sizes = output[:, :2], output[:, 2:4]
        boxes = np.hstack([centres - sizes / 2, centres + sizes / 2]).clip(0, 1)
        return ImageRegions(boxes, output[:, 4:])

    def embed_names(self, names: Sequence[str]) -> np.ndarray:
        prompts = [template.format(name) for name in names for template in PROMPT_TEMPLATES]
        if len(names) <= MAX_UNCACHED_NAME_COUNT:
            return self._encode_prompts(prompts)
        weights = self._model.owlvit.text_projection.weight
        return load_or_encode_prompts(prompts, self._encode_prompts, weights)

    @torch.inference_mode()
    def _encode_prompts(self, prompts: list[str]) -> np.ndarray:
        """Return the mean embedding of each name's prompts."""
        max_length = self._model.config.text_config.max_position_embeddings
        tokens = self._tokenizer(
            prompts, padding=True, truncation=True, max_length=max_length, return_tensors="pt"
        ).to(self._device)
        features = self._model.owlvit.get_text_features(**tokens).pooler_output
        features = functional.normalize(features, dim=-1).unflatten(0, (-1, len(PROMPT_TEMPLATES)))
        return functional.normalize(features.mean(1), dim=-1).cpu().numpy()

    @cached_property
    def _model(self) -> Any:
        from transformers import AutoConfig, OwlViTForObjectDetection

        if (model_type := load_from_hub(AutoConfig, self._source).model_type) != "owlvit":
            raise EqaError(
                f"The detector {self._source!r} has model_type {model_type!r}; "
                "expected an OWL-ViT model."
            )
        model = load_from_hub(
            OwlViTForObjectDetection, self._source, use_safetensors=True, dtype=torch.float32
        )
        return model.eval().requires_grad_(False).to(self._device)

    @cached_property
    def _tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        return load_from_hub(AutoTokenizer, self._source)

    @cached_property
    def _encode(self) -> CompiledNetwork:
        side = self._model.config.vision_config.image_size
        example = torch.zeros((1, side, side, 3), dtype=torch.uint8, device=self._device)
        encoder = _RegionEncoder(self._model).eval()
        return compile_network(encoder, [example], torch.get_num_threads(), quantize=True)
