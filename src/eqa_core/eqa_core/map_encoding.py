"""The encodings of a map file's images and compressed arrays, with bounded decoding."""

import io
import math
import struct
from typing import Annotated, Literal

import cv2
import msgspec
import numpy as np

from eqa_core.errors import EqaError

PNG_PREFIX = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
PNG_HEADER = struct.Struct(">16xII")  # width and height
JPEG_PREFIX = b"\xff\xd8\xff"
# No chroma subsampling, because a few pixels can decide a colour answer.
JPEG_OPTIONS = (
    *(cv2.IMWRITE_JPEG_QUALITY, 90),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
)
Dimension = Annotated[int, msgspec.Meta(ge=0)]


class ArrayHeader(msgspec.Struct):
    """The type and shape of a compressed array."""

    dtype: Literal[
        "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
        "float16", "float32", "float64",
    ]  # fmt: skip
    shape: Annotated[tuple[Dimension, ...], msgspec.Meta(max_length=8)]

    @classmethod
    def from_array(cls, array: np.ndarray) -> "ArrayHeader":
        return msgspec.convert({"dtype": array.dtype.name, "shape": array.shape}, cls)

    @property
    def byte_count(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


def compress_array(array: np.ndarray) -> np.ndarray:
    """Return the uint8 Zstandard frame of `array`'s bytes in C order."""
    import zstandard  # answering from a map reads no compressed array

    return np.frombuffer(zstandard.compress(array.tobytes()), np.uint8)


def decompress_array(frame: np.ndarray, header: ArrayHeader, description: str) -> np.ndarray:
    """Invert `compress_array`. Raise EqaError unless the content has the size in `header`."""
    import zstandard

    content = bytearray(header.byte_count + 1)
    try:
        byte_count = zstandard.ZstdDecompressor().stream_reader(frame.tobytes()).readinto(content)
    except zstandard.ZstdError as error:
        raise EqaError(f"{description} is damaged ({error}).") from error
    if byte_count != header.byte_count:
        raise EqaError(f"{description} does not have the shape {header.shape}.")
    return np.frombuffer(content, header.dtype, math.prod(header.shape)).reshape(header.shape)


def encode_image(rgb: np.ndarray, is_lossless: bool) -> np.ndarray:
    """Return the uint8 bytes of a PNG if `is_lossless`, and otherwise of a JPEG."""
    extension, options = (".png", ()) if is_lossless else (".jpg", JPEG_OPTIONS)
    return cv2.imencode(extension, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), options)[1].ravel()


def decode_image(encoded: np.ndarray, description: str, max_pixels: int) -> np.ndarray:
    """Invert `encode_image`. Raise EqaError for a damaged image, or one over `max_pixels`."""
    content = encoded.tobytes()
    size = _read_image_size(content, description)
    if size[0] * size[1] > max_pixels:
        raise EqaError(f"{description} has {size} pixels; the limit is {max_pixels}.")
    if (bgr := cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)) is None:
        raise EqaError(f"{description} is truncated or damaged.")
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)


def _read_image_size(content: bytes, description: str) -> tuple[int, ...]:
    if len(content) >= PNG_HEADER.size and content.startswith(PNG_PREFIX):
        return PNG_HEADER.unpack_from(content)
    if not content.startswith(JPEG_PREFIX):
        raise EqaError(f"{description} is not a PNG or a JPEG.")
    from PIL.JpegImagePlugin import JpegImageFile  # importing Pillow takes 20 ms

    try:
        return JpegImageFile(io.BytesIO(content)).size
    except (SyntaxError, OSError) as error:
        raise EqaError(f"{description} is truncated or damaged.") from error
