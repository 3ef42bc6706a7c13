"""Decodes Image and CompressedImage messages from rclpy or from a bag."""

import io
import struct
from typing import Any

import cv2
import numpy as np
from PIL import Image

from eqa_core.errors import EqaError

# Bytes per pixel, and OpenCV's conversion to RGB.
COLOR_ENCODINGS = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "8UC1": (1, cv2.COLOR_GRAY2RGB),
    "8UC3": (3, cv2.COLOR_BGR2RGB),  # cv_bridge's "passthrough" of an OpenCV image
    # OpenCV names a Bayer pattern from its second row and column.
    "bayer_rggb8": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGB2RGB),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "nv12": (1, cv2.COLOR_YUV2RGB_NV12),
    "nv21": (1, cv2.COLOR_YUV2RGB_NV21),
}
# A luma plane, then a chroma plane of half its height. camera_ros can select nv21 by itself.
SEMI_PLANAR_ENCODINGS = ("nv12", "nv21")
DEPTH_ENCODINGS = {"32FC1": "f4", "16UC1": "u2", "mono16": "u2"}
DEPTH_HEADER = struct.Struct("<iff")  # compressedDepth: format, scale, offset
MAX_PIXEL_COUNT = 64_000_000  # per compressed image


def read_rgb(image: Any) -> np.ndarray:
    """Return (H, W, 3) uint8 RGB that shares no memory with the message."""
    if hasattr(image, "format"):
        name = f"A compressed image in format {image.format!r:.60}"
        return np.array(decode_image(bytes(image.data), name).convert("RGB"))
    channels, conversion = _look_up_encoding(image, COLOR_ENCODINGS)
    is_semi_planar = image.encoding in SEMI_PLANAR_ENCODINGS
    if is_semi_planar and (image.width % 2 or image.height % 2):
        raise EqaError(f"{_describe_image(image)} needs an even width and height.")
    pixels = _read_pixel_bytes(image, channels, image.height // 2 if is_semi_planar else 0)
    if channels == 2 and image.width % 2:
        raise EqaError(
            f"{_describe_image(image)} needs an even width, since it stores pixel pairs."
        )
    return pixels.copy() if conversion is None else cv2.cvtColor(pixels, conversion)


def read_depth(image: Any) -> np.ndarray:
    """Return (H, W) float32 metres. As in REP 117: NaN is invalid, -inf too near, +inf too far."""
    if hasattr(image, "format"):
        return _decompress_depth(image)
    dtype = np.dtype(
        ("<", ">")[bool(image.is_bigendian)] + _look_up_encoding(image, DEPTH_ENCODINGS)
    )
    values = np.ascontiguousarray(_read_pixel_bytes(image, dtype.itemsize)).view(dtype)[..., 0]
    if dtype.kind == "u":
        return _from_millimetres(values)
    return np.where(np.isfinite(values) & (values <= 0), np.nan, values).astype(np.float32)


def decode_image(content: bytes, name: str) -> Image.Image:
    """Return the image in `content`, or raise an EqaError that refers to it as `name`."""
    try:
        image = Image.open(io.BytesIO(content), formats=("JPEG", "PNG", "WEBP", "BMP", "TIFF"))
        if image.width * image.height > MAX_PIXEL_COUNT:
            raise EqaError(f"{name} has more than {MAX_PIXEL_COUNT:,} pixels. Downscale it.")
        image.load()
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise EqaError(f"{name} is truncated, or is not a JPEG, PNG, WebP, BMP or TIFF.") from None
    return image


def _decompress_depth(image: Any) -> np.ndarray:
    if "compressedDepth" not in image.format:
        raise EqaError(
            f"Depth as {image.format!r} does not preserve distances. Use compressedDepth."
        )
    if "rvl" in image.format:
        raise EqaError("Cannot read the rvl codec. Set compressedDepth's format to png.")
    content = bytes(image.data)
    values = np.array(decode_image(content[DEPTH_HEADER.size :], "A compressedDepth image"))
    if values.ndim != 2 or values.dtype == np.uint8:
        raise EqaError("A compressedDepth image must hold one channel of 16 bits.")
    if not image.format.startswith("32FC1"):
        return _from_millimetres(values)
    _, scale, offset = DEPTH_HEADER.unpack_from(content)
    return scale / np.where(values > max(offset, 0), values - offset, np.nan).astype(np.float32)


def _from_millimetres(values: np.ndarray) -> np.ndarray:
    return np.where((values > 0) & (values < 65535), values / 1000, np.nan).astype(np.float32)


def _describe_image(image: Any) -> str:
    return f"A {image.width}x{image.height} {image.encoding} image"


def _look_up_encoding(image: Any, encodings: dict[str, Any]) -> Any:
    if image.encoding not in encodings:
        raise EqaError(
            f"Cannot read the encoding {image.encoding!r}. Publish one of: {', '.join(encodings)}."
        )
    return encodings[image.encoding]


def _read_pixel_bytes(image: Any, bytes_per_pixel: int, chroma_rows: int = 0) -> np.ndarray:
    """Return (H + chroma_rows, W, bytes_per_pixel) uint8, without row padding."""
    height, width, step = image.height + chroma_rows, image.width, image.step
    if not (height and width):
        raise EqaError(f"{_describe_image(image)} is empty.")
    if step < width * bytes_per_pixel:
        raise EqaError(
            f"{_describe_image(image)} needs a step of {width * bytes_per_pixel} bytes, not {step}."
        )
    if len(image.data) < step * height:
        raise EqaError(
            f"{_describe_image(image)} needs {step * height} bytes of data, not {len(image.data)}."
        )
    rows = np.frombuffer(image.data, np.uint8, step * height).reshape(height, step)
    return rows[:, : width * bytes_per_pixel].reshape(height, width, bytes_per_pixel)
