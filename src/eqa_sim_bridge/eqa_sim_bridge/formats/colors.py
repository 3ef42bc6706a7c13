"""Classifies the colour of an object from its materials and textures."""

import cv2
import numpy as np

from eqa_core.color_naming import classify_colors
from eqa_core.labels import COLOR_NAMES
from eqa_sim_bridge.houses.model import NO_TEXTURE, Mesh

MIN_DOMINANT_FRACTION = 0.55  # of the visible surface, for an object to have a named colour
MAX_SECOND_COLOR_FRACTION = 1 / 3  # of the visible surface, for an unambiguous colour
SURFACE_SAMPLE_COUNT = 6000
VIEW_GRID_SIZE = 16  # cells per side of each orthographic view
VIEW_PITCH_RADIANS = 0.35  # downwards
VIEW_YAW_OFFSETS_RADIANS = (-0.8, 0.0, 0.8)  # relative to the object's front
# Changes of (hue in degrees, saturation, value factor) that an unambiguous colour name withstands.
HSV_PERTURBATIONS = (
    (-4, 0, 1), (4, 0, 1), (0, -0.04, 1), (0, 0.04, 1), (0, 0, 0.88), (0, 0, 1.12),
)  # fmt: skip


def find_dominant_color(mesh: Mesh, textures: np.ndarray, front_yaw: float = 0.0) -> str | None:
    """Return the name of the mesh's dominant colour, or None if it has none.

    The colour must cover MIN_DOMINANT_FRACTION of the visible surface and be the most frequent one
    in the frontal view. `front_yaw` is the object's heading in radians.
    """
    _, rgb, is_frontal = sample_visible_surface(mesh, textures, front_yaw)
    return name_dominant_color(rgb, is_frontal)


def is_color_ambiguous(rgb: np.ndarray, is_frontal: np.ndarray) -> bool:
    """Return whether the samples have two main colours, or HSV_PERTURBATIONS change their name."""
    counts = np.sort(np.bincount(classify_colors(rgb), minlength=len(COLOR_NAMES)))
    if counts[-2] > MAX_SECOND_COLOR_FRACTION * len(rgb):
        return True
    hsv = cv2.cvtColor(rgb[None].astype(np.float32) / 255, cv2.COLOR_RGB2HSV)
    names = {name_dominant_color(rgb, is_frontal)}
    for hue_offset, saturation_offset, value_factor in HSV_PERTURBATIONS:
        perturbed = (hsv + np.array([hue_offset, saturation_offset, 0])) * (1, 1, value_factor)
        perturbed[..., 0] %= 360
        perturbed[..., 1:] = perturbed[..., 1:].clip(0, 1)
        perturbed_rgb = 255 * cv2.cvtColor(perturbed.astype(np.float32), cv2.COLOR_HSV2RGB)[0]
        names.add(name_dominant_color(perturbed_rgb, is_frontal))
    return len(names) > 1


def name_dominant_color(rgb: np.ndarray, is_frontal: np.ndarray) -> str | None:
    """Return the dominant colour name of the samples from `sample_visible_surface`, or None."""
    color_indices = classify_colors(rgb)
    counts = np.bincount(color_indices)
    dominates_front = np.bincount(color_indices[is_frontal]).argmax() == counts.argmax()
    return (
        COLOR_NAMES[counts.argmax()]
        if dominates_front and counts.max() >= MIN_DOMINANT_FRACTION * len(rgb)
        else None
    )


def sample_visible_surface(
    mesh: Mesh, textures: np.ndarray, front_yaw: float = 0.0, culls_back_faces: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return one sample per occupied cell of the views in VIEW_YAW_OFFSETS_RADIANS.

    The arrays are (N,) triangle indices, (N, 3) RGB in [0, 255] and the (N,) frontal view mask.
    """
    rng = np.random.default_rng(0)
    edges = mesh.triangles[:, 1:] - mesh.triangles[:, :1]
    normals = np.cross(edges[:, 0], edges[:, 1])
    cumulative_areas = np.cumsum(np.linalg.norm(normals, axis=1) + 1e-20, dtype=float)
    faces = np.searchsorted(
        cumulative_areas, np.linspace(0, cumulative_areas[-1], SURFACE_SAMPLE_COUNT, endpoint=False)
    )
    barycentric = rng.dirichlet((1, 1, 1), SURFACE_SAMPLE_COUNT)[:, None]
    points = (barycentric @ mesh.triangles[faces])[:, 0]
    visible_per_view = []
    for yaw in np.add(front_yaw, VIEW_YAW_OFFSETS_RADIANS):
        left = np.array([-np.sin(yaw), np.cos(yaw), 0])
        view_direction = np.array([np.cos(yaw), np.sin(yaw), np.tan(VIEW_PITCH_RADIANS)])
        projected = points @ np.column_stack([left, np.cross(view_direction, left)])
        projected -= projected.min(axis=0)
        cells = (projected / (projected.max(axis=0) + 1e-9) * VIEW_GRID_SIZE).astype(int) @ (
            VIEW_GRID_SIZE + 1,
            1,
        )
        order = np.argsort(-points @ view_direction, kind="stable")
        if culls_back_faces and (is_facing := normals[faces[order]] @ view_direction > 0).any():
            order = order[is_facing]
        visible_per_view.append(order[np.unique(cells[order], return_index=True)[1]])
    visible = np.concatenate(visible_per_view)
    faces = faces[visible]
    rgb, is_textured = mesh.colors[faces].astype(float), mesh.textures[faces] != NO_TEXTURE
    uvs = (barycentric[visible] @ mesh.uvs[faces])[is_textured, 0]
    size = textures.shape[1] if len(textures) else 1
    columns, rows = (np.floor(uvs * size).astype(int) % size).T
    rgb[is_textured] *= textures[mesh.textures[faces][is_textured], rows, columns] / 255
    return (
        faces,
        rgb,
        np.repeat(VIEW_YAW_OFFSETS_RADIANS, [len(cells) for cells in visible_per_view]) == 0,
    )
