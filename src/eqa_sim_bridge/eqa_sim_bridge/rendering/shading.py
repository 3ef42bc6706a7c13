"""Numba kernels that shade the spans of pixels which the visibility pass gives each triangle.

Indices in pixel loops are unsigned, which removes Numba's negative-index check and lets LLVM
vectorise the loop.
"""

import math

import numpy as np
from numpy import float32, int32, uint32, uint64

from eqa_core.kernels import jit_inline, jit_kernel
from eqa_sim_bridge.rendering.projection import (
    CameraBasis,
    CameraParameters,
    build_basis,
    combine_vectors,
)
from eqa_sim_bridge.rendering.raster import UNBOUNDED, RasterBuffers, Window, rasterise
from eqa_sim_bridge.rendering.scene import (
    MIN_HEADLIGHT_INTENSITY,
    RenderScene,
    Vector,
    cross,
    dot,
    read_vector,
)

BACKGROUND_COLOR = 0xEBCEA8  # 0xBBGGRR
MAX_TEXELS_PER_PIXEL = 2  # by area; a larger footprint selects the next mip level


@jit_inline
def _compute_row_coefficients(
    gradients: np.ndarray, t: int, k: int, basis: CameraBasis, ray: Vector
) -> tuple[float32, float32, float32]:
    """Return (a, b, c) such that attribute `k` along this row is a + depth * (b + c * column)."""
    slope = read_vector(gradients, t, k)
    return (
        float32(dot(slope, basis.eye) + gradients[t, k, 3]),
        float32(dot(slope, ray)),
        float32(dot(slope, basis.column_step)),
    )


@jit_inline
def _pack_rgb(red: float32, green: float32, blue: float32) -> uint32:
    max_value = float32(255)
    return uint32(
        int32(min(red, max_value))
        | int32(min(green, max_value)) << 8
        | int32(min(blue, max_value)) << 16
    )


@jit_kernel
def render_rows(
    scene: RenderScene,
    camera: CameraParameters,
    poses: np.ndarray,
    top: int,
    buffers: RasterBuffers,
    rgb: np.ndarray,
    depth: np.ndarray,
    classes: np.ndarray,
    instances: np.ndarray,
) -> None:
    """Write rows from `top` of each pose's frame to the outputs. `rgb` is (N, H, W * 3)."""
    z_buffer, triangle_ids, packed = buffers.inverse_depth, buffers.triangle_ids, buffers.row_colors
    window = Window(0, top, camera.width, top + len(z_buffer), UNBOUNDED)
    width, scale = uint64(camera.width), float32(1 / 255)
    wrap_mask, texture_stride = int32(scene.texture_size - 1), scene.mip_offsets[-1]
    gradients, texels = scene.gradients, scene.texels
    for n in range(uint64(len(poses))):
        basis = build_basis(camera, poses[n, 0], poses[n, 1], poses[n, 2])
        rasterise(scene, basis, window, buffers)
        for row in range(uint64(len(z_buffer))):
            y = row + uint64(top)
            ray = combine_vectors(basis.corner_ray, 1.0, basis.row_step, float(y))
            for x in range(width):
                depth[n, y, x] = float32(1) / max(z_buffer[row, x], float32(1e-6))
            end = uint64(0)
            while end < width:
                start, t = end, triangle_ids[row, end]
                while end < width and triangle_ids[row, end] == t:
                    end += uint64(1)
                if t < 0:
                    for x in range(start, end):
                        packed[x], depth[n, y, x] = BACKGROUND_COLOR, np.inf
                        classes[n, y, x], instances[n, y, x] = 0, -1
                    continue
                label, instance = scene.classes[t], scene.instances[t]
                for x in range(start, end):
                    classes[n, y, x], instances[n, y, x] = label, instance
                red, green, blue = scene.colors[t, 0], scene.colors[t, 1], scene.colors[t, 2]
                light = _compute_row_coefficients(gradients, t, 2, basis, ray)
                if scene.textures[t] < 0:
                    for x in range(start, end):
                        intensity = light[0] + depth[n, y, x] * (
                            light[1] + light[2] * float32(int32(x))
                        )
                        packed[x] = _pack_rgb(red * intensity, green * intensity, blue * intensity)
                    continue
                u, v = (
                    _compute_row_coefficients(gradients, t, 0, basis, ray),
                    _compute_row_coefficients(gradients, t, 1, basis, ray),
                )
                level = _select_mip_level(
                    scene, t, basis, depth[n, y, (start + end) >> uint64(1)], camera
                )
                texel_offset = uint32(scene.textures[t] * texture_stride + scene.mip_offsets[level])
                shift, row_length = int32(level), int32(scene.texture_size >> level)
                for x in range(start, end):
                    z, column = depth[n, y, x], float32(int32(x))
                    s = int32(np.floor(u[0] + z * (u[1] + u[2] * column))) & wrap_mask
                    r = int32(np.floor(v[0] + z * (v[1] + v[2] * column))) & wrap_mask
                    texel = texels[uint32(texel_offset + (r >> shift) * row_length + (s >> shift))]
                    intensity = (light[0] + z * (light[1] + light[2] * column)) * scale
                    packed[x] = _pack_rgb(
                        red * intensity * float32(int32(texel & 255)),
                        green * intensity * float32(int32(texel >> 8 & 255)),
                        blue * intensity * float32(int32(texel >> 16)),
                    )
            if scene.headlight:
                _apply_headlight(scene, basis, ray, triangle_ids[row], packed)
            for x in range(width):
                byte_offset = x * uint64(3)
                rgb[n, y, byte_offset] = packed[x] & 255
                rgb[n, y, byte_offset + uint64(1)] = packed[x] >> 8 & 255
                rgb[n, y, byte_offset + uint64(2)] = packed[x] >> 16


@jit_inline
def _apply_headlight(
    scene: RenderScene,
    basis: CameraBasis,
    first_ray: Vector,
    triangle_ids: np.ndarray,
    packed: np.ndarray,
) -> None:
    for x, t in enumerate(triangle_ids):
        if t >= 0:
            ray = combine_vectors(first_ray, 1.0, basis.column_step, float(x))
            normal = float(scene.planes[t, 0]), float(scene.planes[t, 1]), float(scene.planes[t, 2])
            intensity = float32(
                max(-dot(normal, ray) / math.sqrt(dot(ray, ray)), MIN_HEADLIGHT_INTENSITY)
            )
            rgb = int32(packed[x])
            packed[x] = _pack_rgb(
                intensity * (rgb & 255), intensity * (rgb >> 8 & 255), intensity * (rgb >> 16)
            )


@jit_inline
def _select_mip_level(
    scene: RenderScene, t: int, basis: CameraBasis, depth: float, camera: CameraParameters
) -> int:
    """Return the mip level for the pixel's footprint on triangle `t`, measured in texels."""
    normal = float(scene.planes[t, 0]), float(scene.planes[t, 1]), float(scene.planes[t, 2])
    density = abs(
        dot(normal, cross(read_vector(scene.gradients, t, 0), read_vector(scene.gradients, t, 1)))
    )
    height = dot(normal, basis.eye) - scene.planes[t, 3]
    area = density * depth**3 / (height * camera.focal_length**2)
    level = 0
    while area > MAX_TEXELS_PER_PIXEL and level < len(scene.mip_offsets) - 2:
        area, level = area / 4, level + 1
    return level
