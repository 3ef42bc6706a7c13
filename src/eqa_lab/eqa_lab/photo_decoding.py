"""Decodes photo files as cameras and phones write them."""

import io
import math
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from pillow_heif import register_heif_opener

from eqa_core import EqaError
from eqa_core.image_decoding import MAX_PIXEL_COUNT
from eqa_lab.source_options import SourceOptions

MAX_FILE_MEGABYTES = 250
MAX_JPEG_PIXEL_COUNT = 4 * MAX_PIXEL_COUNT  # JPEG is decoded at a reduced size
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "PPM", "GIF", "AVIF", "HEIF")
JPEG_START = b"\xff\xd8\xff"
JPEG_END = b"\xff\xd9"
DECODING_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    Image.DecompressionBombError,
)

register_heif_opener()


def read_photo(path: Path, options: SourceOptions) -> np.ndarray:
    """Return the upright (H, W, 3) uint8 image in `path`, or raise EqaError with the cause."""
    try:
        if path.stat().st_size > MAX_FILE_MEGABYTES * 1e6:
            raise EqaError(f"{path} is larger than the limit of {MAX_FILE_MEGABYTES} MB.")
        content = path.read_bytes()
    except OSError as error:
        raise EqaError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow warns of damaged metadata, which is not used
            if content.startswith(JPEG_START):
                return _convert_to_rgb(_decode_jpeg(content, path, options), path)
            return _convert_to_rgb(_open_image(content, path, MAX_PIXEL_COUNT), path)
    except DECODING_ERRORS:
        raise EqaError(
            f"{path} is truncated, or is not a JPEG, HEIC, AVIF, PNG, WebP, BMP, TIFF or PPM."
        ) from None


def _decode_jpeg(content: bytes, path: Path, options: SourceOptions) -> Image.Image:
    try:
        return _decode_reduced_jpeg(content, path, options)
    except OSError:
        # Given an end marker, libjpeg fills the missing rows with gray.
        image = _decode_reduced_jpeg(content + JPEG_END, path, options)
    options.report_skipped(path, "the file is truncated; only a part of the image was read.")
    return image


def _decode_reduced_jpeg(content: bytes, path: Path, options: SourceOptions) -> Image.Image:
    image = _open_image(content, path, MAX_JPEG_PIXEL_COUNT)
    divisor = math.ceil(math.sqrt(image.width * image.height / MAX_PIXEL_COUNT))
    if options.max_photo_side:
        divisor = max(divisor, max(image.size) // options.max_photo_side)
    image.draft(None, (max(image.width // divisor, 1), max(image.height // divisor, 1)))
    image.load()
    if divisor > 1 and not options.max_photo_side:
        options.warn(f"{path}: read at {image.size}; the limit is {MAX_PIXEL_COUNT:,} pixels.")
    return image


def _open_image(content: bytes, path: Path, max_pixel_count: int) -> Image.Image:
    """Read the header, with `max_pixel_count` instead of Pillow's limit of 179 megapixels."""
    pillow_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        image = Image.open(io.BytesIO(content), formats=FORMATS)
    finally:
        Image.MAX_IMAGE_PIXELS = pillow_limit
    if image.width * image.height > max_pixel_count:
        raise EqaError(
            f"{path} has {image.width}x{image.height} pixels, more than the limit of "
            f"{max_pixel_count:,} pixels for {image.format}. Downscale it."
        )
    return image


def _convert_to_rgb(image: Image.Image, path: Path) -> np.ndarray:
    if image.mode.startswith(("I", "F")):
        raise EqaError(f"{path} has one 16- or 32-bit channel, as depth does. Give colour images.")
    ImageOps.exif_transpose(image, in_place=True)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))
