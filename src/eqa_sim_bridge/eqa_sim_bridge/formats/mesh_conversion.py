"""Converts the geometry and materials that mesh loaders return to `MeshPart`s."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from eqa_core import EqaError
from eqa_sim_bridge.formats.scene_nodes import MeshPart
from eqa_sim_bridge.formats.textures import TextureStore
from eqa_sim_bridge.formats.wavefront import GLASS_COLOR, MAX_COORDINATE, MIN_VISIBLE_OPACITY
from eqa_sim_bridge.houses.model import NO_TEXTURE, Mesh

GAMMA = 2.2
MAX_TRANSPARENT_OPACITY = 0.6
CUTOUT_SUBDIVISION_COUNT = 3
MAX_CUTOUT_TRIANGLES = 1500  # partly transparent triangles are not subdivided beyond this count
# Barycentric coordinates of the corners of a triangle's four subtriangles, and of alpha samples.
_SUBTRIANGLES = np.vstack([np.eye(3), (1 - np.eye(3)) / 2])[
    [[0, 5, 4], [5, 1, 3], [4, 3, 2], [3, 4, 5]]
].astype(np.float32)
_SAMPLE_WEIGHTS = (_SUBTRIANGLES[:, None] @ _SUBTRIANGLES).mean(axis=2).reshape(-1, 3)


@dataclass(frozen=True, eq=False)
class SurfaceMaterial:
    """The material properties that the renderer can represent."""

    color: np.ndarray  # (3,) from 0 to 1; multiplies the texture and the vertex colours
    texture: int = NO_TEXTURE  # index into the TextureStore
    opacity: float = 1.0
    alpha_cutoff: float = 0.0  # surfaces are removed where the texture's alpha is below this
    is_double_sided: bool = True
    is_linear: bool = False  # whether `color` and vertex colours are linear instead of sRGB
    uv_transform: np.ndarray = field(default_factory=lambda: np.eye(3)[:2])


def convert_geometry(
    geometry: dict[str, Any], material: SurfaceMaterial, textures: TextureStore
) -> MeshPart | None:
    """Return the part for `geometry`, or None if it is invisible.

    `geometry` has trimesh's constructor arguments; "uvs" may replace "visual".
    """
    faces = np.asarray(geometry.get("faces", ()), np.int64).reshape(-1, 3)
    if not len(faces) or material.opacity <= MIN_VISIBLE_OPACITY:
        return None
    vertices = np.asarray(geometry["vertices"], np.float32)
    if faces.min() < 0 or faces.max() >= len(vertices):
        raise EqaError(f"A mesh has vertex index {faces.max()}, but {len(vertices)} vertices.")
    if not (np.abs(vertices) < MAX_COORDINATE).all():
        raise EqaError("A mesh has coordinates that are not finite. Export it again.")
    colors = material.color * _read_face_colors(geometry, faces)
    colors = 255 * colors.clip(0, 1) ** (1 / GAMMA if material.is_linear else 1)
    colors = colors * material.opacity + GLASS_COLOR * (1 - material.opacity)
    mesh = Mesh.from_triangles(vertices[faces], np.rint(colors))
    if (texture := material.texture) != NO_TEXTURE:
        uvs = getattr(geometry.get("visual"), "uv", geometry.get("uvs"))
        uvs = (
            np.zeros((len(vertices), 2)) if uvs is None else np.nan_to_num(uvs, posinf=0, neginf=0)
        )
        uvs = uvs[:, :2] @ material.uv_transform[:, :2].T + material.uv_transform[:, 2]
        indices = np.full(len(faces), texture, np.int16)
        mesh = replace(mesh, uvs=uvs[faces].astype(np.float32), textures=indices)
        if material.alpha_cutoff:
            mesh = _remove_cutouts(mesh, textures.get_alpha(texture) >= material.alpha_cutoff)
    is_transparent = material.opacity < MAX_TRANSPARENT_OPACITY
    return MeshPart(mesh, material.is_double_sided, is_transparent) if len(mesh.uvs) else None


def _read_face_colors(geometry: dict[str, Any], faces: np.ndarray) -> np.ndarray:
    """Return the (T, 3) mean vertex colours from 0 to 1, or (3,) ones if there are none."""
    attributes = getattr(geometry.get("visual"), "vertex_attributes", {})
    colors = attributes["color"] if "color" in attributes else geometry.get("vertex_colors")
    if colors is None:
        return np.ones(3)
    scale = np.iinfo(colors.dtype).max if colors.dtype.kind in "iu" else 1
    return np.nan_to_num(np.asarray(colors)[faces, :3].mean(axis=1) / scale)


def _remove_cutouts(mesh: Mesh, is_opaque: np.ndarray) -> Mesh:
    """Return the surface where the square mask `is_opaque` is true, as for leaves and decals."""
    if is_opaque.all():
        return mesh
    size, kept = len(is_opaque), []
    for remaining_count in range(CUTOUT_SUBDIVISION_COUNT, -1, -1):
        texels = np.floor(_SAMPLE_WEIGHTS @ mesh.uvs % 1 * size).astype(int) % size
        coverage = is_opaque[texels[..., 1], texels[..., 0]].mean(axis=1)
        is_partial = (coverage > 0) & (coverage < 1)
        if not remaining_count or not 0 < 4 * is_partial.sum() <= MAX_CUTOUT_TRIANGLES:
            kept.append(mesh.select_triangles(coverage >= 0.5))
            break
        kept.append(mesh.select_triangles(coverage == 1))
        mesh = mesh.select_triangles(is_partial)
        mesh = Mesh(
            (_SUBTRIANGLES @ mesh.triangles[:, None]).reshape(-1, 3, 3),
            mesh.colors.repeat(4, axis=0),
            (_SUBTRIANGLES @ mesh.uvs[:, None]).reshape(-1, 3, 2),
            mesh.textures.repeat(4),
        )
    return Mesh.concatenate(kept)
