"""Image and text embeddings in one space, from SigLIP."""

import logging
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, Protocol

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from eqa_core import EqaError
from eqa_perception.compiled import CompiledNetwork, compile_network
from eqa_perception.embedding_cache import load_or_encode_prompts
from eqa_perception.hub import load_from_hub
from eqa_perception.object_encoder import stack_frames

CROP_INPUT_PIXELS = 160  # as accurate on crops as the native 224; accuracy collapses at 128
# Rows and columns. Recall collapses at 6x8, and the native 14x14 takes twice as long.
PATCH_GRID_SHAPE = 9, 12
PROMPT_TEMPLATE = "a photo of a {}"
TEXT_BATCH_SIZE = 16


class ImageTextEmbedder(Protocol):
    """Embeddings have unit length, so their dot product is a cosine similarity."""

    source: str  # identifies the embedding space

    def embed_image(self, rgb: np.ndarray) -> np.ndarray:
        """Return the (features,) embedding of an (H, W, 3) uint8 image."""

    def embed_names(self, names: Sequence[str]) -> np.ndarray:
        """Return the (len(names), features) embeddings of object names."""


class _ImageEncoder(nn.Module):
    def __init__(self, vision_model: nn.Module) -> None:
        super().__init__()
        self.vision_model = vision_model

    def forward(self, rgb: Tensor) -> Tensor:
        pixels = rgb.permute(0, 3, 1, 2) / 127.5 - 1
        output = self.vision_model(pixels, interpolate_pos_encoding=True).pooler_output
        return functional.normalize(output, dim=-1)


class SiglipEmbedder(ImageTextEmbedder):
    """The model is loaded by the first call that needs it, on the caller's thread."""

    def __init__(self, source: str, device: torch.device) -> None:
        self.source, self._device = source, device

    def embed_image(self, rgb: np.ndarray) -> np.ndarray:
        is_larger = min(rgb.shape[:2]) > CROP_INPUT_PIXELS
        interpolation = cv2.INTER_AREA if is_larger else cv2.INTER_CUBIC
        resized = cv2.resize(rgb, (CROP_INPUT_PIXELS,) * 2, interpolation=interpolation)
        return self._encode_image(resized[None])[0]

    def embed_names(self, names: Sequence[str]) -> np.ndarray:
        """More than one batch of `names` takes seconds, so it is stored in the user's cache."""
        prompts = [PROMPT_TEMPLATE.format(name) for name in names]
        if len(prompts) <= TEXT_BATCH_SIZE:
            return self._encode_prompts(prompts)
        weights = self._model.text_model.head.weight
        return load_or_encode_prompts(prompts, self._encode_prompts, weights)

    @torch.inference_mode()
    def embed_patches(self, rgb: np.ndarray) -> np.ndarray:
        """Return the (patches, features) embeddings of the regions of an (H, W, 3) uint8 image."""
        vision_model = self._model.vision_model
        rows, columns = (count * vision_model.config.patch_size for count in PATCH_GRID_SHAPE)
        pixels = stack_frames([rgb], self._device, (columns, rows)).permute(0, 3, 1, 2) / 127.5 - 1
        patches = vision_model(pixels, interpolate_pos_encoding=True).last_hidden_state[0]
        # The pooling head, applied to each patch separately, projects it into the text space.
        return functional.normalize(vision_model.head(patches[:, None]), dim=-1).cpu().numpy()

    @cached_property
    def _model(self) -> Any:
        from transformers import AutoModel

        # Suppress warnings about unused token IDs in SigLIP's configuration.
        logging.getLogger("transformers.configuration_utils").setLevel(logging.ERROR)
        model = load_from_hub(AutoModel, self.source, use_safetensors=True, dtype=torch.float32)
        if model.config.model_type != "siglip":
            raise EqaError(
                f"The finder {self.source!r} has model_type {model.config.model_type!r}; "
                "expected a SigLIP model."
            )
        return model.eval().requires_grad_(False).to(self._device)

    @cached_property
    def _tokenizer(self) -> Any:
        from transformers import PreTrainedTokenizerFast

        # SigLIP's own tokenizer class would need sentencepiece.
        return load_from_hub(PreTrainedTokenizerFast, self.source)

    @cached_property
    def _encode_image(self) -> CompiledNetwork:
        size = 1, CROP_INPUT_PIXELS, CROP_INPUT_PIXELS, 3
        example = torch.zeros(size, dtype=torch.uint8, device=self._device)
        encoder = _ImageEncoder(self._model.vision_model).eval()
        return compile_network(encoder, [example], quantize=True)

    @torch.inference_mode()
    def _encode_prompts(self, prompts: list[str]) -> np.ndarray:
        max_length = self._model.config.text_config.max_position_embeddings
        tokens = self._tokenizer(
            prompts,
            padding="max_length",  # as in SigLIP's training
            truncation=True,
            max_length=max_length,
            return_tensors="pt",
        ).input_ids.to(self._device)
        batches = [self._model.text_model(x).pooler_output for x in tokens.split(TEXT_BATCH_SIZE)]
        return functional.normalize(torch.cat(batches), dim=-1).cpu().numpy()


@lru_cache(1)
def get_embedder(source: str, device: torch.device) -> SiglipEmbedder:
    """Return the embedder that the navigator and the answerer of a process share."""
    return SiglipEmbedder(source, device)
