"""Samples a model, proportions and finishes for each object of a training house."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eqa_sim_bridge.formats.colors import find_dominant_color
from eqa_sim_bridge.formats.library import MIN_SIDE_LENGTH_METRES, FurnitureLibrary, LibraryItem
from eqa_sim_bridge.furniture.catalog import CATALOG, Size
from eqa_sim_bridge.furniture.shapes import build_shape
from eqa_sim_bridge.houses import artwork
from eqa_sim_bridge.houses.furniture_randomization import sample_color_name, warp_triangles
from eqa_sim_bridge.houses.model import NO_TEXTURE, Instance, Mesh
from eqa_sim_bridge.houses.surface_randomization import SurfaceRandomizer

BUILT_IN_SHAPE_WEIGHT = 1.0  # relative to one library model
MIN_BUILT_IN_PROBABILITY = 0.12
MAX_CANDIDATE_ANISOTROPY = 2.4
MAX_SUPPORT_ANISOTROPY = 1.8  # a support is stretched to its placement, so its top stays in place
MAX_STRETCH_RANGE = (1.1, 1.6)  # any other model shrinks until its anisotropy is within this
MIRROR_PROBABILITY = 0.5
WARP_PROBABILITY = 0.6  # per built-in shape
FRONT_IMAGE_PROBABILITY = 0.8
FRONT_IMAGE_MARGIN_RANGE = (0.0, 0.12)  # of the shorter side
FRONT_IMAGE_GENERATORS = {
    "picture frame": artwork.generate_painting,
    "mirror": artwork.generate_reflection,
}


@dataclass(frozen=True, eq=False)
class SampledObject:
    """An object in its own frame."""

    label: str
    mesh: Mesh
    size: Size
    textures: list[np.ndarray]  # those of the house
    item: LibraryItem | None = None  # None for a built-in shape
    has_item_colors: bool = False

    @cached_property
    def color(self) -> str | None:
        if self.label not in CATALOG:
            return None
        if self.item and self.has_item_colors:
            return self.item.color
        indices, images = compact_textures(self.mesh.textures, self.textures)
        return find_dominant_color(replace(self.mesh, textures=indices), images)

    def to_instance(
        self, room: int, position: tuple[float, ...], yaw: float, support: int | None = None
    ) -> Instance:
        """Return the object rotated by `yaw` radians, with its origin at `position`."""
        mesh, name = self.mesh.apply_pose(position, yaw), ""
        if self.item:
            mesh, name = mesh.to_double_sided(), self.item.name
        return Instance(self.label, room, mesh, self.color, support, name)


class ObjectSampler:
    """Builds the objects of one house. Their textures are added to `surfaces`."""

    def __init__(
        self, library: FurnitureLibrary, surfaces: SurfaceRandomizer, rng: np.random.Generator
    ) -> None:
        self._surfaces, self._rng = surfaces, rng
        # Keyed by mount for clutter, and by label for other models.
        self._items: dict[str, list[LibraryItem]] = defaultdict(list)
        for item in library.items:
            self._items[item.mount or item.label].append(item)

    def sample_item(self, key: str) -> LibraryItem | None:
        """Return a random model whose mount or label is `key`, or None if there is none."""
        items = self._items[key]
        return items[self._rng.integers(len(items))] if items else None

    def sample_object(self, label: str, size: Size) -> SampledObject:
        """Return a library model or built-in shape of `label` that is no larger than `size`."""
        rng, has_top = self._rng, CATALOG[label].has_top
        max_anisotropy = MAX_SUPPORT_ANISOTROPY if has_top else MAX_CANDIDATE_ANISOTROPY
        candidates = [
            item
            for item in self._items[label]
            if item.compute_scale_anisotropy(size) <= max_anisotropy
        ]
        built_in_probability = BUILT_IN_SHAPE_WEIGHT / (BUILT_IN_SHAPE_WEIGHT + len(candidates))
        if rng.random() >= max(built_in_probability, MIN_BUILT_IN_PROBABILITY):
            item = candidates[rng.integers(len(candidates))]
            return self.build_item(item, size if has_top else self._limit_stretch(item, size))
        mesh = build_shape(label, size, sample_color_name(rng), int(rng.integers(2**31)))
        if rng.random() < WARP_PROBABILITY:
            mesh = replace(mesh, triangles=warp_triangles(Instance(label, 0, mesh), rng))
        mesh = self._surfaces.randomize_object(mesh, label)
        if label in FRONT_IMAGE_GENERATORS and rng.random() < FRONT_IMAGE_PROBABILITY:
            mesh = self._add_front_image(mesh, label, size)
        return SampledObject(label, mesh, size, self._surfaces.textures)

    def build_item(self, item: LibraryItem, size: Size) -> SampledObject:
        """Return `item` scaled to `size` in metres, with random mirroring and finishes."""
        depth, width, height = size
        sign = -1 if self._rng.random() < MIRROR_PROBABILITY else 1
        mesh = item.model.get_scaled_mesh((depth, sign * width, height))
        mesh = mesh.offset_texture_indices(len(self._surfaces.textures))
        self._surfaces.textures.extend(item.model.textures)
        if item.label != "picture frame":
            finished = self._surfaces.randomize_object(mesh, item.label)
        elif len(item.model.textures):
            finished = mesh
        else:  # a blank canvas
            finished = self._add_front_image(mesh, item.label, size)
        textures = self._surfaces.textures
        return SampledObject(item.label, finished, size, textures, item, finished is mesh)

    def _add_front_image(self, mesh: Mesh, label: str, size: Size) -> Mesh:
        margin = min(size[1:]) * self._rng.uniform(*FRONT_IMAGE_MARGIN_RANGE)
        image = FRONT_IMAGE_GENERATORS[label](self._rng)
        return self._surfaces.add_front_image(mesh, image, margin)

    def _limit_stretch(self, item: LibraryItem, size: Size) -> Size:
        model_size = np.maximum(item.size, MIN_SIDE_LENGTH_METRES)
        scale = (np.maximum(size, MIN_SIDE_LENGTH_METRES) / model_size).min()
        limits = np.multiply(item.size, scale * self._rng.uniform(*MAX_STRETCH_RANGE))
        depth, width, height = np.minimum(size, np.maximum(limits, 0.01)).tolist()
        return depth, width, height


def compact_textures(
    indices: np.ndarray, textures: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return `indices` renumbered, and the array of only those `textures` that they refer to."""
    used = np.unique(indices[indices != NO_TEXTURE])
    renumbered = np.where(indices == NO_TEXTURE, NO_TEXTURE, used.searchsorted(indices))
    images = np.array([textures[index] for index in used], np.uint8)
    return renumbered.astype(np.int16), images.reshape(-1, *textures[0].shape)
