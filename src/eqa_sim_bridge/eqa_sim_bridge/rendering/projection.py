"""The pinhole camera of the rasteriser's kernels."""

import math
from typing import NamedTuple

from eqa_core.kernels import jit_inline
from eqa_sim_bridge.rendering.scene import Vector, cross, dot, subtract


class CameraParameters(NamedTuple):
    width: int
    height: int
    focal_length: float
    mount_height: float
    pitch: float
    roll: float = 0.0


class CameraBasis(NamedTuple):
    """A camera in the world frame.

    The ray of pixel (x, y) is `corner_ray + x * column_step + y * row_step`.
    """

    eye: Vector
    corner_ray: Vector
    column_step: Vector
    row_step: Vector
    # The inverse map: a point's offset from the eye to (x * depth, y * depth, depth).
    to_x: Vector
    to_y: Vector
    to_depth: Vector


@jit_inline
def combine_vectors(a: Vector, s: float, b: Vector, t: float) -> Vector:
    return a[0] * s + b[0] * t, a[1] * s + b[1] * t, a[2] * s + b[2] * t


@jit_inline
def build_basis(camera: CameraParameters, x: float, y: float, yaw: float) -> CameraBasis:
    cos, sin, level = math.cos(yaw), math.sin(yaw), math.cos(camera.pitch)
    forward = (cos * level, sin * level, -math.sin(camera.pitch))
    right = (sin, -cos, 0.0)
    down = cross(forward, right)
    if camera.roll != 0:
        right = combine_vectors(right, math.cos(camera.roll), down, math.sin(camera.roll))
        down = cross(forward, right)
    f, cx, cy = camera.focal_length, (camera.width - 1) / 2, (camera.height - 1) / 2
    return CameraBasis(
        (x, y, camera.mount_height),
        subtract(forward, combine_vectors(right, cx / f, down, cy / f)),
        combine_vectors(right, 1 / f, down, 0.0),
        combine_vectors(right, 0.0, down, 1 / f),
        combine_vectors(right, f, forward, cx),
        combine_vectors(down, f, forward, cy),
        forward,
    )


@jit_inline
def project_point(basis: CameraBasis, point: Vector) -> Vector:
    offset = subtract(point, basis.eye)
    return dot(offset, basis.to_x), dot(offset, basis.to_y), dot(offset, basis.to_depth)
