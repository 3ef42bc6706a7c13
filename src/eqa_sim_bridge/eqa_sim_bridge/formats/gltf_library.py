"""Reads a set of glTF furniture models, and scales it to metres by the sizes of known classes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from eqa_core import EqaError
from eqa_sim_bridge.formats.files import SearchPathSource
from eqa_sim_bridge.formats.gltf_file import read_gltf
from eqa_sim_bridge.formats.library_labels import classify_model
from eqa_sim_bridge.formats.mesh_simplification import simplify_mesh
from eqa_sim_bridge.formats.models import FurnitureModel
from eqa_sim_bridge.formats.scene_nodes import SceneLimits
from eqa_sim_bridge.formats.textures import TextureStore
from eqa_sim_bridge.furniture.catalog import CATALOG, Size
from eqa_sim_bridge.houses.model import Mesh

GENERIC_FILE_STEMS = ("model", "scene", "mesh")  # such a file is named by its directory
MIN_SIDE_LENGTH = 1e-3  # in the file's units
MAX_FILE_MEGABYTES = 100
MAX_FILE_COUNT = 5000


def load_gltf_models(files: Sequence[Path]) -> list[tuple[str, Size, FurnitureModel]]:
    """Return the name, size in metres and model of each file. All must have the same unit."""
    if len(files) > MAX_FILE_COUNT:
        raise EqaError(f"There are {len(files)} glTF files; expected at most {MAX_FILE_COUNT}.")
    names = [file.parent.name if file.stem in GENERIC_FILE_STEMS else file.stem for file in files]
    sizes, models = zip(*map(_read_model, files), strict=True)
    scale = _estimate_metres_per_unit(names, sizes)
    return [
        (name, (depth * scale, width * scale, height * scale), model)
        for name, (depth, width, height), model in zip(names, sizes, models, strict=True)
    ]


def _estimate_metres_per_unit(names: Sequence[str], sizes: Sequence[Size]) -> float:
    """Return the median ratio of catalogue height to model height, over floor-standing classes."""
    ratios = []
    for name, size in zip(names, sizes, strict=True):
        label, mount = classify_model(name, size) or ("", None)
        if label in CATALOG and mount is None and CATALOG[label].mount == "floor":
            ratios.append(np.mean(CATALOG[label].height) / size[2])
    return float(np.median(ratios)) if ratios else 1.0


def _read_model(file: Path) -> tuple[Size, FurnitureModel]:
    mesh, textures = _read_mesh(file)
    if not 0 < np.ptp(mesh.triangles, axis=(0, 1)).max() < np.inf:
        raise EqaError(f"{file} has no finite extent.")
    vertices = mesh.triangles - mesh.triangles.min(axis=(0, 1))
    size = np.maximum(vertices.max(axis=(0, 1)), MIN_SIDE_LENGTH)
    kept_indices, vertices = simplify_mesh(vertices)
    normalized = (vertices / size).clip(0, 1) - (0.5, 0.5, 0)
    mesh = replace(mesh.select_triangles(kept_indices), triangles=normalized.astype(np.float32))
    keys = np.column_stack([mesh.colors, mesh.textures])
    materials = np.unique(keys, axis=0, return_inverse=True)[1].ravel().astype(np.int32)
    names = [str(index) for index in range(materials.max() + 1)]
    return tuple(size.tolist()), FurnitureModel(mesh, textures, materials, names, [])


def _read_mesh(file: Path) -> tuple[Mesh, np.ndarray]:
    if file.is_file() and file.stat().st_size > MAX_FILE_MEGABYTES * 1e6:
        raise EqaError(f"{file} is larger than {MAX_FILE_MEGABYTES} MB.")
    files = SearchPathSource([file.resolve().parent])
    textures = TextureStore(files)
    root = read_gltf(files, file.resolve().name, textures, SceneLimits())
    if root.is_empty:
        raise EqaError(f"{file} contains no triangles.")
    mesh = Mesh.concatenate([part.mesh for part in root.collect_parts()])
    return replace(mesh, triangles=mesh.triangles[..., [2, 0, 1]]), textures.to_array()
