"""Reads furniture libraries (.sh3f, or glTF directories) and selects models for placements."""

import math
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jproperties
import numpy as np

from eqa_core import EqaError
from eqa_core.color_naming import classify_colors
from eqa_core.labels import COLOR_NAMES
from eqa_sim_bridge.formats.colors import (
    find_dominant_color,
    sample_visible_surface,
)
from eqa_sim_bridge.formats.files import ZipSource
from eqa_sim_bridge.formats.label_inference import infer_object_class
from eqa_sim_bridge.formats.library_labels import classify_model
from eqa_sim_bridge.formats.models import FurnitureModel, ModelFile, load_models, parse_rotation
from eqa_sim_bridge.furniture.catalog import CATALOG, Size
from eqa_sim_bridge.furniture.palettes import ColorRole, sample_palette
from eqa_sim_bridge.houses.model import NO_TEXTURE, Mesh
from eqa_sim_bridge.houses.plan import Placement

CATALOG_FILE_NAME = "PluginFurnitureCatalog.properties"
MAX_CATALOG_BYTES = 5_000_000
MAX_SCALE_ANISOTROPY = 1.8  # largest ratio between the per-axis scale factors of a model
MIN_SIDE_LENGTH_METRES = 0.2  # shorter sides, such as a rug's height, count as this long
MIN_TOP_HEIGHT_FRACTION = 0.9  # of the model's height, for its top to support objects
MAX_SIDE_LENGTH_METRES = 100
MAX_INDOOR_SIZE_METRES = (3.2, 3.6, 2.7)  # larger models are omitted from a complete library
GLTF_SUFFIXES = (".glb", ".gltf")
MIN_MATERIAL_MATCH_FRACTION = 0.4  # of a material's samples, for it to have the dominant colour


@dataclass(frozen=True, eq=False)
class LibraryItem:
    """A catalogue entry with its model."""

    name: str
    label: str
    size: Size
    model: FurnitureModel
    library_id: str  # the catalogue's `id` property
    mirrored: bool = False
    color_override: str | None = None  # set by `with_color`
    # Set in a complete library: "floor", "surface", "seat", "wall", "counter" or "ceiling" for a
    # model that is placed as clutter; None for one that replaces a built-in shape.
    mount: str | None = None

    @property
    def color(self) -> str | None:
        return self.color_override or _find_model_color(self.model, self.size)

    def compute_scale_anisotropy(self, size: Size) -> float:
        """Return the ratio of the largest to the smallest scale factor needed to reach `size`."""
        ratios = [
            max(a, MIN_SIDE_LENGTH_METRES) / max(b, MIN_SIDE_LENGTH_METRES)
            for a, b in zip(size, self.size, strict=True)
        ]
        return max(ratios) / min(ratios)

    def with_color(self, color: str, rng: random.Random) -> "LibraryItem":
        """Return a copy with the dominant colour replaced by `color`, or self if there is none."""
        if self.color is None:
            return self
        mesh, is_dominant = self.model.mesh, _compute_dominant_color_mask(self.model, self.size)
        colors = np.where(
            is_dominant[:, None], sample_palette(color, rng)[ColorRole.MAIN], mesh.colors
        )
        textures = np.where(is_dominant, np.int16(NO_TEXTURE), mesh.textures)
        model = replace(self.model, mesh=replace(mesh, colors=colors, textures=textures))
        return replace(self, model=model, color_override=color)

    def build_mesh(self, size: Size) -> Mesh:
        """Return the double-sided mesh in the object frame, scaled to `size` in metres."""
        depth, width, height = size
        return self.model.get_scaled_mesh(
            (depth, -width if self.mirrored else width, height)
        ).to_double_sided()


@cache
def _find_model_color(model: FurnitureModel, size: Size) -> str | None:
    return find_dominant_color(model.get_scaled_mesh(size), model.textures)


@cache
def _compute_dominant_color_mask(model: FurnitureModel, size: Size) -> np.ndarray:
    """Return the (T,) mask of triangles whose material has the model's dominant colour."""
    faces, rgb, _ = sample_visible_surface(model.get_scaled_mesh(size), model.textures)
    is_dominant = classify_colors(rgb) == COLOR_NAMES.index(_find_model_color(model, size) or "")
    votes = np.bincount(
        model.materials[faces], is_dominant - MIN_MATERIAL_MATCH_FRACTION, len(model.material_names)
    )
    return votes[model.materials] > 0


class FurnitureLibrary:
    def __init__(self, items: Sequence[LibraryItem]) -> None:
        self.items = items
        self._items_by_label = defaultdict(list)
        for item in items:
            self._items_by_label[item.label].append(item)

    def select_items(
        self, placements: Sequence[Placement], rng: random.Random
    ) -> list[LibraryItem | None]:
        """Return an item per placement, or None where none is within MAX_SCALE_ANISOTROPY.

        Placements with equal label, room and size, such as chairs at a table, share an item.
        """
        selected: dict[object, LibraryItem | None] = {}
        keys = [(placement.label, placement.room, placement.size) for placement in placements]
        for label, room, size in dict.fromkeys(keys):
            candidates = [
                item
                for item in self._items_by_label[label]
                if item.compute_scale_anisotropy(size) <= MAX_SCALE_ANISOTROPY
            ]
            selected[label, room, size] = rng.choice(candidates) if candidates else None
        return [selected[key] for key in keys]


@cache
def load_library(paths: tuple[Path, ...], complete: bool = False) -> FurnitureLibrary:
    """Return the library made of .sh3f files, and directories of .sh3f or glTF files.

    The result is independent of the order of `paths`. If `complete` is true, it also has doors,
    clutter and objects of no known class, as labelled by `classify_model`.
    """
    libraries = {}
    for source in (source for path in paths for source in _list_sources(path)):
        try:
            if source.is_dir():
                libraries[str(source.resolve())] = list(_read_gltf_items(source, complete))
            else:
                archive = ZipSource(source)
                read_items = _read_all_items if complete else _read_items
                libraries[archive.digest] = list(read_items(archive))
        except EqaError as error:
            raise EqaError(f"Cannot load the furniture {str(source)!r}: {error}") from None
    items = [item for key in sorted(libraries) for item in libraries[key]]
    if not items:
        raise EqaError(
            f"No model in {', '.join(map(str, paths))} is a readable OBJ or glTF model of a known "
            "class, such as a sofa or a chair. Specify another library."
        )
    return FurnitureLibrary(items)


def _list_sources(path: Path) -> list[Path]:
    """Return the .sh3f files that `path` denotes, plus `path` if it contains glTF files."""
    if not path.is_dir():
        return [path]
    sources = [child for child in path.iterdir() if child.suffix.lower() == ".sh3f"]
    if _list_gltf_files(path):
        sources.append(path)
    if not sources:
        raise EqaError(
            f"{path} contains no .sh3f furniture library and no glTF model. Specify one."
        )
    return sources


def _list_gltf_files(directory: Path) -> list[Path]:
    files = (*directory.glob("*"), *directory.glob("*/*"))
    return sorted(file for file in files if file.suffix.lower() in GLTF_SUFFIXES)


def _read_gltf_items(directory: Path, complete: bool) -> Iterator[LibraryItem]:
    from eqa_sim_bridge.formats.gltf_library import load_gltf_models

    for name, size, model in load_gltf_models(_list_gltf_files(directory)):
        if classified := classify_model(name, size):
            label, mount = classified
            if complete or (label in CATALOG and mount is None):
                yield LibraryItem(name, label, size, model, directory.name, mount=mount)


class _CatalogEntry(NamedTuple):
    name: str
    model_path: str
    rotation: str | None
    size: Size
    top_height: float  # metres from the model's bottom to the face that supports objects
    elevation: float  # default height of the model's bottom, in metres

    @property
    def model_file(self) -> ModelFile:
        return ModelFile(self.model_path, parse_rotation(self.rotation), self.size)

    def has_low_top(self, label: str) -> bool:
        """Return whether objects placed on top of a `label` would float above this model."""
        return CATALOG[label].has_top and self.top_height < MIN_TOP_HEIGHT_FRACTION * self.size[2]


def _read_items(archive: ZipSource) -> Iterator[LibraryItem]:
    library_id, entries = _read_entries(archive)
    requested = [
        (entry, label)
        for entry in entries
        if (label := infer_object_class(entry.name, entry.size[2])) and not entry.has_low_top(label)
    ]
    models = load_models(archive, [entry.model_file for entry, _ in requested])
    for entry, label in requested:
        if isinstance(model := models[entry.model_file], FurnitureModel):
            yield LibraryItem(entry.name, label, entry.size, model, library_id)


def _read_all_items(archive: ZipSource) -> Iterator[LibraryItem]:
    library_id, entries = _read_entries(archive)
    entries = [entry for entry in entries if np.less(entry.size, MAX_INDOOR_SIZE_METRES).all()]
    models = load_models(archive, [entry.model_file for entry in entries])
    for entry in entries:
        classified = classify_model(entry.name, entry.size, entry.elevation)
        if classified and isinstance(model := models[entry.model_file], FurnitureModel):
            label, mount = classified
            if mount is None and label in CATALOG and entry.has_low_top(label):
                mount = "floor"
            yield LibraryItem(entry.name, label, entry.size, model, library_id, mount=mount)


def _read_entries(archive: ZipSource) -> tuple[str, list[_CatalogEntry]]:
    """Return the catalogue's `id` and its entries that have a valid size."""
    library_id, properties = _read_catalog(archive)
    entries = []
    for number, entry in sorted(properties.items()):
        try:
            depth, width, height = (float(entry[key]) / 100 for key in ("depth", "width", "height"))
            top_height = float(entry.get("dropOnTopElevation", math.inf)) / 100
            elevation = float(entry.get("elevation", 0)) / 100
            name, model_path = entry["name"], entry["model"]
        except (KeyError, ValueError) as error:
            raise EqaError(f"Entry {number} of the catalogue is incomplete ({error}).") from None
        size, rotation = (depth, width, height), entry.get("modelRotation")
        if all(0 < side < MAX_SIDE_LENGTH_METRES for side in size):
            entries.append(_CatalogEntry(name, model_path, rotation, size, top_height, elevation))
    return library_id, entries


def _read_catalog(archive: ZipSource) -> tuple[str, dict[int, dict[str, str]]]:
    content = archive.read(CATALOG_FILE_NAME)
    if content is None:
        raise EqaError(f"{CATALOG_FILE_NAME} is missing, so this is not a furniture library.")
    if len(content) > MAX_CATALOG_BYTES:
        raise EqaError(f"The catalogue is larger than {MAX_CATALOG_BYTES // 10**6} MB.")
    catalog = jproperties.Properties()
    try:
        catalog.load(content.removeprefix(b"\xef\xbb\xbf"))
    except jproperties.PropertyError as error:
        raise EqaError(f"The catalogue cannot be parsed ({error}).") from None
    entries: dict[int, dict[str, str]] = defaultdict(dict)
    for key, value in catalog.properties.items():
        if match := re.fullmatch(r"(\w+)#(\d{1,9})", key):
            entries[int(match[2])][match[1]] = value.strip()
    named_entries = {number: entry for number, entry in entries.items() if "name" in entry}
    return catalog.properties.get("id", "").strip(), named_entries
