"""Encodes images as data URIs, for web pages."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

JPEG_QUALITY = 90


def to_jpeg_uri(rgb: np.ndarray, max_size: tuple[int, int]) -> str:
    """Return (H, W, 3) uint8 `rgb` as a JPEG that fits `max_size`, a width and a height."""
    image = Image.fromarray(rgb)
    image.thumbnail(max_size)
    # No chroma subsampling, because a few pixels can decide a colour answer.
    return to_data_uri(image, "jpeg", quality=JPEG_QUALITY, subsampling=0, optimize=True)


def to_data_uri(image: Image.Image, image_format: str, **options: Any) -> str:
    """Return `image` in `image_format`, png or jpeg. `options` are passed to Pillow."""
    content = io.BytesIO()
    image.save(content, image_format, **options)
    return f"data:image/{image_format};base64,{base64.b64encode(content.getvalue()).decode()}"
