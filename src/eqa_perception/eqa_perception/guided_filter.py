"""The guided filter (He, Sun and Tang, 2013), which OpenCV has only in its contrib build."""

import cv2
import numpy as np


def apply_guided_filter(
    values: np.ndarray, guide: np.ndarray, radius: int, regularization: float
) -> np.ndarray:
    """Return (H, W) `values` smoothed, with their edges moved to those of the (H, W, C) `guide`.

    Each window fits `values` as an affine function of `guide`, by ridge regression.
    """

    def average_windows(image: np.ndarray) -> np.ndarray:
        channels = image.reshape(*values.shape, -1)
        return cv2.blur(channels, (2 * radius + 1, 2 * radius + 1)).reshape(image.shape)

    def compute_covariance(image: np.ndarray) -> np.ndarray:
        products = average_windows(guide[..., None] * image[..., None, :])
        return products - average_windows(guide)[..., None] * average_windows(image)[..., None, :]

    ridge = regularization * np.eye(guide.shape[-1], dtype=guide.dtype)
    covariances = compute_covariance(guide) + ridge, compute_covariance(values[..., None])
    slopes = np.linalg.solve(*covariances)[..., 0]
    intercepts = average_windows(values) - (slopes * average_windows(guide)).sum(axis=-1)
    return (average_windows(slopes) * guide).sum(axis=-1) + average_windows(intercepts)
