"""Reads a directory of tileable images, grouped by the material that each file name gives."""

import re
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from eqa_core import EqaError
from eqa_sim_bridge.houses.model import TEXTURE_SIZE

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")
MAX_IMAGE_COUNT = 10_000
OTHER_MATERIAL = "other"
# Regular expressions over the lower-case path within the directory. The first that matches applies.
MATERIAL_PATTERNS = {
    "ceiling": "ceiling",
    "planks": "parquet|plank|wood.?floor|laminate|floor.*(oak|walnut|bamboo)|siding|panel",
    "tiles": "tile|ceramic|porcelain|slate|vinyl",
    "wood": "wood|bamboo|chipboard|cork",
    "carpet": "carpet|tatami",
    "fabric": "fabric|leather",
    "wallpaper": "wallpaper",
    "brick": "brick|stone.?wall",
    "plaster": "plaster|concrete|paint|stucco",
    "stone": "marble|granite|onyx|terrazzo|travertine|stone",
    "metal": "metal|steel",
}

# (N, TEXTURE_SIZE, TEXTURE_SIZE, 3) uint8 images by material
TextureLibrary = dict[str, np.ndarray]


@cache
def load_texture_library(directory: Path) -> TextureLibrary:
    """Return the images in `directory` and its subdirectories, resampled to TEXTURE_SIZE."""
    files = sorted(file for file in directory.rglob("*") if file.suffix.lower() in IMAGE_SUFFIXES)
    if not 0 < len(files) <= MAX_IMAGE_COUNT:
        raise EqaError(
            f"{directory} contains {len(files)} PNG, JPEG or WebP images; "
            f"expected 1 to {MAX_IMAGE_COUNT}."
        )
    images = defaultdict(list)
    for file in files:
        name = str(file.relative_to(directory)).lower()
        matches = (key for key, pattern in MATERIAL_PATTERNS.items() if re.search(pattern, name))
        images[next(matches, OTHER_MATERIAL)].append(_read_texture(file))
    return {material: np.stack(group) for material, group in images.items()}


def _read_texture(file: Path) -> np.ndarray:
    try:
        with Image.open(file) as image:
            resized = image.convert("RGB").resize((TEXTURE_SIZE,) * 2, Image.Resampling.BOX)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise EqaError(f"Cannot read the texture {str(file)!r}: {error}") from None
    return np.asarray(ImageOps.flip(resized))  # v points up
