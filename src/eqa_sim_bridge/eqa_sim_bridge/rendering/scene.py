"""Conversion of a house to the rasteriser's flat arrays, with baked lighting."""

from typing import NamedTuple

import numpy as np
from numba import njit

from eqa_core.kernels import jit_inline
from eqa_core.labels import CLASS_INDEX
from eqa_sim_bridge.houses.model import House, Mesh

TRIANGLES_PER_CHUNK = 128  # the unit of culling; a large mesh can be culled in part

AMBIENT_INTENSITY = 0.66
LAMP_INTENSITY = 0.26
LAMP_HALF_INTENSITY_METRES = 5.0
MIN_HEADLIGHT_INTENSITY = 0.3  # as in House3D
# An oblique direction, scaled by intensity, so that adjacent faces of a box differ in shade.
DIRECTIONAL_LIGHT = (0.15, 0.06, 0.12)


class RenderScene(NamedTuple):
    triangles: np.ndarray  # (T, 3, 3) float32
    planes: np.ndarray  # (T, 4): unit normal n and n·p
    gradients: np.ndarray  # (T, 3, 4): texel column, texel row and light, as affine maps of xyz
    colors: np.ndarray  # (T, 3) float32, 0 to 255, tinted by the room's lamp
    textures: np.ndarray  # (T,) int16
    instances: np.ndarray  # (T,) int32
    classes: np.ndarray  # (T,) uint8
    chunk_starts: np.ndarray  # (C + 1,) first triangle of each chunk
    chunk_boxes: np.ndarray  # (C, 2, 3): centre and half size
    texels: np.ndarray  # the mip levels of each texture in turn, flattened; uint32 0x00BBGGRR
    mip_offsets: np.ndarray  # (levels + 1,) uint32 start of each level within a texture's texels
    texture_size: int
    headlight: bool


def compile_scene(house: House, headlight: bool = False) -> RenderScene:
    """Return the arrays for `house`. If `headlight` is true, no lighting is baked."""
    mesh = Mesh.concatenate([instance.mesh for instance in house.instances])
    triangle_counts = [len(instance.mesh.triangles) for instance in house.instances]
    instance_indices = np.repeat(np.arange(len(triangle_counts), dtype=np.int32), triangle_counts)
    rooms = np.array([instance.room for instance in house.instances])[instance_indices]
    lamp_positions = np.array([room.light.position for room in house.rooms], np.float64)
    tints = np.array([room.light.color for room in house.rooms], np.float32)
    classes = np.array([CLASS_INDEX[instance.label] for instance in house.instances], np.uint8)
    triangles = np.ascontiguousarray(mesh.triangles, np.float32)

    index_in_instance = (
        np.arange(len(instance_indices))
        - (np.cumsum(triangle_counts) - triangle_counts)[instance_indices]
    )
    chunk_starts = np.flatnonzero(index_in_instance % TRIANGLES_PER_CHUNK == 0)
    low = np.minimum.reduceat(triangles.reshape(-1, 3), chunk_starts * 3)
    high = np.maximum.reduceat(triangles.reshape(-1, 3), chunk_starts * 3)
    texture_size = house.textures.shape[1]
    planes, gradients = _compute_planes_and_gradients(
        triangles, np.asarray(mesh.uvs, np.float32) * texture_size, lamp_positions[rooms]
    )
    if headlight:
        gradients[:, 2], tints[:] = (0, 0, 0, 1), 1
    return RenderScene(
        triangles,
        planes,
        gradients,
        mesh.colors * tints[rooms],
        mesh.textures.astype(np.int16),
        instance_indices,
        classes[instance_indices],
        np.append(chunk_starts, len(instance_indices)),
        np.stack([(low + high) / 2, (high - low) / 2], axis=1),
        *_build_mipmaps(house.textures),
        texture_size,
        headlight,
    )


def _build_mipmaps(textures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `texels` and `mip_offsets`. The smallest level has 2 by 2 texels."""
    levels, level = [], textures.astype(np.uint16)
    while (size := level.shape[1]) > 1:
        texels = np.zeros((len(textures), size * size, 4), np.uint8)
        texels[..., :3] = level.reshape(len(textures), size * size, 3)
        levels.append(texels.view(np.uint32)[..., 0])
        rows = level[:, ::2] + level[:, 1::2]
        level = (rows[:, :, ::2] + rows[:, :, 1::2] + 2) // 4
    offsets = np.cumsum([0] + [texels.shape[1] for texels in levels]).astype(np.uint32)
    return np.concatenate(levels, axis=1).ravel(), offsets


Vector = tuple[float, float, float]


@jit_inline
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@jit_inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@jit_inline
def subtract(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@jit_inline
def read_vector(array: np.ndarray, i: int, j: int) -> Vector:
    """Return `array[i, j, :3]` without creating a view, which needs atomic reference counting."""
    return float(array[i, j, 0]), float(array[i, j, 1]), float(array[i, j, 2])


@njit(cache=True, nogil=True)
def _compute_planes_and_gradients(
    triangles: np.ndarray, uvs: np.ndarray, lamp_positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `planes` and `gradients` arrays of `RenderScene`. `uvs` are in texels."""
    planes = np.zeros((len(triangles), 4), np.float32)
    gradients = np.zeros((len(triangles), 3, 4), np.float32)
    values = np.empty((3, 3))  # (attribute, corner)
    for t in range(len(triangles)):
        origin = read_vector(triangles, t, 0)
        first_edge = subtract(read_vector(triangles, t, 1), origin)
        second_edge = subtract(read_vector(triangles, t, 2), origin)
        normal = cross(first_edge, second_edge)
        area = np.sqrt(dot(normal, normal))
        if area < 1e-10:
            continue  # degenerate; its zero plane is always culled
        normal = normal[0] / area, normal[1] / area, normal[2] / area
        planes[t, 0], planes[t, 1], planes[t, 2] = normal
        planes[t, 3] = dot(normal, origin)
        for corner in range(3):
            ray = subtract(
                (lamp_positions[t, 0], lamp_positions[t, 1], lamp_positions[t, 2]),
                read_vector(triangles, t, corner),
            )
            distance = np.sqrt(dot(ray, ray)) + 1e-6
            diffuse = (
                max(dot(normal, ray), 0.0)
                / distance
                / (1 + (distance / LAMP_HALF_INTENSITY_METRES) ** 2)
            )
            values[0, corner] = uvs[t, corner, 0]
            values[1, corner] = uvs[t, corner, 1]
            values[2, corner] = (
                AMBIENT_INTENSITY + LAMP_INTENSITY * diffuse + abs(dot(normal, DIRECTIONAL_LIGHT))
            )
        first_dual, second_dual = cross(second_edge, normal), cross(normal, first_edge)
        for k in range(3):
            offset = values[k, 0]
            for axis in range(3):
                slope = (values[k, 1] - values[k, 0]) * first_dual[axis] / area
                slope += (values[k, 2] - values[k, 0]) * second_dual[axis] / area
                gradients[t, k, axis] = slope
                offset -= slope * origin[axis]
            gradients[t, k, 3] = offset
    return planes, gradients
