"""Stores the text embeddings of a vocabulary in the user's cache, because they take seconds."""

import hashlib
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import platformdirs
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from torch import Tensor

from eqa_core import EqaError
from eqa_core.files import write_atomically


def load_or_encode_prompts(
    prompts: list[str], encode: Callable[[list[str]], np.ndarray], model_weights: Tensor
) -> np.ndarray:
    """Return `encode(prompts)`. `model_weights` is any tensor that identifies the model."""
    key = hashlib.sha256(repr(prompts).encode())
    key.update(model_weights.cpu().numpy().tobytes())
    path = platformdirs.user_cache_path("pemr_nav") / f"{key.hexdigest()}.safetensors"
    with suppress(OSError, SafetensorError, KeyError):
        return load_file(path)["embeddings"]
    embeddings = encode(prompts)
    with suppress(EqaError):  # with a read-only cache directory, every process computes them
        write_atomically(path, save({"embeddings": embeddings}))
    return embeddings
