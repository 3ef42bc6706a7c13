"""Softmax over the last axis, in NumPy, for processes that do not import PyTorch."""

import numpy as np


def compute_logsumexp(logits: np.ndarray) -> np.ndarray:
    """Return the log of the summed exponentials, with the last axis kept."""
    maxima = logits.max(axis=-1, keepdims=True)
    return maxima + np.log(np.exp(logits - maxima).sum(axis=-1, keepdims=True))


def compute_softmax(logits: np.ndarray) -> np.ndarray:
    """Return the probabilities of `logits`."""
    return np.exp(logits - compute_logsumexp(logits))
