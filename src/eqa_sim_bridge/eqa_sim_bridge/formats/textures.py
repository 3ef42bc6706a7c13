"""The textures of one model or house, resampled to one size."""

import hashlib
import io

import numpy as np
from PIL import Image

from eqa_sim_bridge.formats.files import FileSource
from eqa_sim_bridge.houses.model import NO_TEXTURE, TEXTURE_SIZE

MAX_PIXELS = 8192 * 8192
MAX_TEXTURES = 4000
IMAGE_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TGA", "WEBP", "TIFF")


class TextureStore:
    """Holds at most `capacity` textures with a side length of `size` texels."""

    def __init__(
        self, files: FileSource, size: int = TEXTURE_SIZE, capacity: int = MAX_TEXTURES
    ) -> None:
        self.missing_files: list[str] = []
        self._files, self._size, self._capacity = files, size, capacity
        self._indices: dict[str | bytes, int] = {}  # by file name or content digest
        self._images: list[np.ndarray] = []
        self._alphas: dict[int, np.ndarray] = {}

    def load_texture(self, name: str) -> int:
        """Return the index of `name`, or NO_TEXTURE if it is missing, unreadable or over limits."""
        if name not in self._indices:
            has_capacity = len(self._images) < self._capacity
            content = self._files.read(name) if has_capacity else None
            self._indices[name] = self._decode_texture(content or b"", name)
        return self._indices[name]

    def add_encoded_image(self, content: bytes, name: str) -> int:
        """Return the index of the image file `content`, like `load_texture`, decoding it once."""
        digest = hashlib.sha256(content).digest()
        if digest not in self._indices:
            has_capacity = len(self._images) < self._capacity
            self._indices[digest] = self._decode_texture(content if has_capacity else b"", name)
        return self._indices[digest]

    def add_textures(self, images: np.ndarray) -> int:
        """Append (N, size, size, 3) `images` and return the index of the first."""
        self._images.extend(images)
        return len(self._images) - len(images)

    def get_alpha(self, index: int) -> np.ndarray:
        """Return the square alpha channel of texture `index`, from 0 to 1, indexed [v, u]."""
        return self._alphas[index] / 255 if index in self._alphas else np.ones((1, 1))

    def to_array(self) -> np.ndarray:
        """Return all textures as (N, size, size, 3) uint8, indexed [v, u]."""
        return np.array(self._images, np.uint8).reshape(-1, self._size, self._size, 3)

    def _decode_texture(self, content: bytes, name: str) -> int:
        texels = _decode_image(content, self._size)
        if texels is None:
            self.missing_files.append(name)
            return NO_TEXTURE
        rgb = texels[..., :3]
        if texels[..., 3].min() < 255:
            self._alphas[len(self._images)] = texels[..., 3]
            # The renderer has no transparency, so transparent texels get the mean colour.
            alpha = texels[..., 3:] / 255
            mean = (rgb * alpha).sum((0, 1)) / max(alpha.sum(), 1e-9)
            rgb = np.rint(rgb * alpha + mean * (1 - alpha)).astype(np.uint8)
        return self.add_textures(rgb[None])


def _decode_image(content: bytes, size: int) -> np.ndarray | None:
    """Return (size, size, 4) uint8 RGBA texels with v pointing up, or None if unreadable."""
    try:
        image = Image.open(io.BytesIO(content), formats=IMAGE_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            return None
        image.draft("RGB", (size, size))
        resized = image.convert("RGBA").resize((size, size), Image.Resampling.BOX)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
    return np.asarray(resized)[::-1]
