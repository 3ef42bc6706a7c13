"""Numba kernels of the visibility pass: culling, and a z-buffer of triangle indices.

Indices in pixel loops are unsigned, which removes Numba's negative-index check and lets LLVM
vectorise the loop.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32, int32, uint64

from eqa_core.kernels import jit_inline, jit_kernel
from eqa_sim_bridge.rendering.projection import (
    CameraBasis,
    CameraParameters,
    build_basis,
    combine_vectors,
    project_point,
)
from eqa_sim_bridge.rendering.scene import RenderScene, Vector, cross, dot, read_vector, subtract

NEAR_PLANE_METRES = 1e-3  # for screen bounds only; edge tests use homogeneous coordinates
EDGE_OVERLAP_PIXELS = 2e-3  # prevents cracks between triangles from rounding
OCCLUSION_DEPTH_RATIO = 1.0001  # margin against float32 rounding in occlusion culling
BOX_MARGIN_METRES = 0.01  # covers EDGE_OVERLAP_PIXELS around a counted instance
UNBOUNDED = 1e9


class Window(NamedTuple):
    """The part of the view to rasterise: pixel bounds, whose ends are exclusive, and metres."""

    left: int
    top: int
    right: int
    bottom: int
    max_depth: float


class RasterBuffers(NamedTuple):
    """One thread's working memory. Row 0 of the first two is a window's top row."""

    inverse_depth: np.ndarray  # (rows, width)
    triangle_ids: np.ndarray  # (rows, width); -1 where nothing is hit
    row_colors: np.ndarray  # (width,) 0xBBGGRR
    chunk_depths: np.ndarray  # of the chunks in view
    chunk_indices: np.ndarray


def allocate_buffers(chunk_count: int, rows: int, width: int) -> RasterBuffers:
    """Return uninitialised buffers for `rows` of an image."""
    return RasterBuffers(
        np.empty((rows, width), np.float32),
        np.empty((rows, width), np.int32),
        np.empty(width, np.uint32),
        np.empty(chunk_count, np.float32),
        np.empty(chunk_count, np.int32),
    )


@jit_inline
def _compute_box_extent(direction: Vector, half_size: Vector) -> float:
    return dot((abs(direction[0]), abs(direction[1]), abs(direction[2])), half_size)


@jit_inline
def _is_outside_plane(direction: Vector, centre: Vector, half_size: Vector) -> bool:
    return dot(direction, centre) + _compute_box_extent(direction, half_size) < 0


@jit_inline
def _clip_to_box(window: Window, basis: CameraBasis, centre: Vector, half_size: Vector) -> Window:
    """Return the part of `window` that can show a box which lies in front of the camera."""
    x_low, x_high, y_low, y_high = UNBOUNDED, -UNBOUNDED, UNBOUNDED, -UNBOUNDED
    for corner in range(8):
        x, y, depth = project_point(
            basis,
            (
                centre[0] + (half_size[0] if corner & 1 else -half_size[0]),
                centre[1] + (half_size[1] if corner & 2 else -half_size[1]),
                centre[2] + (half_size[2] if corner & 4 else -half_size[2]),
            ),
        )
        x_low, x_high = min(x_low, x / depth), max(x_high, x / depth)
        y_low, y_high = min(y_low, y / depth), max(y_high, y / depth)
    left, top = max(math.ceil(x_low), window.left), max(math.ceil(y_low), window.top)
    right = max(min(math.floor(x_high) + 1, window.right), left)
    bottom = max(min(math.floor(y_high) + 1, window.bottom), top)
    return Window(left, top, right, bottom, window.max_depth)


@jit_inline
def _is_occluded(bounds: Window, min_depth: float, z_buffer: np.ndarray, top: int) -> bool:
    """Return whether the z-buffer is nearer than `min_depth` everywhere within `bounds`."""
    limit = float32(OCCLUSION_DEPTH_RATIO / min_depth)
    for row in range(uint64(bounds.top - top), uint64(bounds.bottom - top)):
        exposed = False
        for column in range(uint64(bounds.left), uint64(bounds.right)):
            exposed |= z_buffer[row, column] < limit
        if exposed:
            return False
    return True


@jit_inline
def _sort_chunks_in_view(
    boxes: np.ndarray, basis: CameraBasis, window: Window, depths: np.ndarray, chunks: np.ndarray
) -> int:
    """Write the chunks in the frustum of `window` from front to back, and return their count."""
    planes = (
        combine_vectors(basis.to_x, 1.0, basis.to_depth, 0.5 - window.left),
        combine_vectors(basis.to_x, -1.0, basis.to_depth, float(window.right)),
        combine_vectors(basis.to_y, 1.0, basis.to_depth, 0.5 - window.top),
        combine_vectors(basis.to_y, -1.0, basis.to_depth, float(window.bottom)),
    )
    count = 0
    for chunk in range(len(boxes)):
        centre = subtract(read_vector(boxes, chunk, 0), basis.eye)
        half_size = read_vector(boxes, chunk, 1)
        depth = float32(
            dot(basis.to_depth, centre) - _compute_box_extent(basis.to_depth, half_size)
        )
        is_outside = depth > window.max_depth
        for plane in planes:
            is_outside |= _is_outside_plane(plane, centre, half_size)
        if not is_outside:
            depths[count], chunks[count] = depth, chunk
            count += 1
    # Shell sort needs no memory, and so no reference counting. Ties are in order of index.
    gap = count
    while gap > 1:
        gap = gap // 3 + 1
        for end in range(gap, count):
            depth, chunk, slot = depths[end], chunks[end], end
            while slot >= gap and (depths[slot - gap], chunks[slot - gap]) > (depth, chunk):
                depths[slot], chunks[slot] = depths[slot - gap], chunks[slot - gap]
                slot -= gap
            depths[slot], chunks[slot] = depth, chunk
    return count


@jit_inline
def _compute_edge_bounds(a: Vector, b: Vector) -> tuple[float, float, float, float]:
    """Return the edge's bounds on x as functions of y: left slope and offset, then right."""
    per_x, per_y, constant = cross(b, a)
    scale = -1 / (per_x if abs(per_x) > 1e-12 else 1e-12)
    if scale < 0:
        return (
            per_y * scale,
            constant * scale - EDGE_OVERLAP_PIXELS * (1 + abs(per_y * scale)),
            0.0,
            UNBOUNDED,
        )
    return (
        0.0,
        -UNBOUNDED,
        per_y * scale,
        constant * scale + EDGE_OVERLAP_PIXELS * (1 + abs(per_y * scale)),
    )


@jit_kernel
def rasterise(
    scene: RenderScene, basis: CameraBasis, window: Window, buffers: RasterBuffers
) -> None:
    """Fill `buffers` within `window` with the nearest triangle's inverse depth and index."""
    triangles, planes, boxes = scene.triangles, scene.planes, scene.chunk_boxes
    z_buffer, triangle_ids, _, depths, chunks = buffers
    top, rows = window.top, window.bottom - window.top
    for row in range(uint64(rows)):
        for column in range(uint64(window.left), uint64(window.right)):
            z_buffer[row, column], triangle_ids[row, column] = 0, -1
    # Front-to-back order lets walls occlude the chunks behind them.
    for rank in range(_sort_chunks_in_view(boxes, basis, window, depths, chunks)):
        chunk, min_depth = chunks[rank], depths[rank]
        if min_depth > NEAR_PLANE_METRES:
            centre, half_size = read_vector(boxes, chunk, 0), read_vector(boxes, chunk, 1)
            bounds = _clip_to_box(window, basis, centre, half_size)
            if _is_occluded(bounds, min_depth, z_buffer, top):
                continue
        for t in range(uint64(scene.chunk_starts[chunk]), uint64(scene.chunk_starts[chunk + 1])):
            normal = float(planes[t, 0]), float(planes[t, 1]), float(planes[t, 2])
            height = dot(normal, basis.eye) - planes[t, 3]
            if height <= 1e-6:
                continue
            a = project_point(basis, read_vector(triangles, t, 0))
            b = project_point(basis, read_vector(triangles, t, 1))
            c = project_point(basis, read_vector(triangles, t, 2))
            first_row, last_row = 0, rows
            if min(a[2], b[2], c[2]) > NEAR_PLANE_METRES:
                ya, yb, yc = a[1] / a[2], b[1] / b[2], c[1] / c[2]
                first_row = max(math.ceil(min(ya, yb, yc) - EDGE_OVERLAP_PIXELS) - top, 0)
                last_row = min(math.floor(max(ya, yb, yc) + EDGE_OVERLAP_PIXELS) + 1 - top, rows)
                if first_row >= last_row:
                    continue
                xa, xb, xc = a[0] / a[2], b[0] / b[2], c[0] / c[2]
                leftmost = max(float(np.ceil(min(xa, xb, xc) - EDGE_OVERLAP_PIXELS)), window.left)
                rightmost = min(max(xa, xb, xc) + EDGE_OVERLAP_PIXELS, window.right - 1.0)
                if leftmost > rightmost:
                    continue
            elif max(a[2], b[2], c[2]) <= 0:
                continue
            else:
                leftmost, rightmost = float(window.left), window.right - 1.0

            ab, bc, ca = (
                _compute_edge_bounds(a, b),
                _compute_edge_bounds(b, c),
                _compute_edge_bounds(c, a),
            )
            at_corner = -dot(normal, basis.corner_ray) / height
            per_row = -dot(normal, basis.row_step) / height
            per_column = float32(-dot(normal, basis.column_step) / height)
            for row in range(uint64(first_row), uint64(last_row)):
                y = float(row) + top
                left = max(ab[0] * y + ab[1], bc[0] * y + bc[1], ca[0] * y + ca[1], leftmost)
                right = min(ab[2] * y + ab[3], bc[2] * y + bc[3], ca[2] * y + ca[3], rightmost)
                if left > right:
                    continue
                at_row = float32(at_corner + per_row * y)
                for column in range(uint64(math.ceil(left)), uint64(int(right) + 1)):
                    value = at_row + per_column * float32(int32(column))
                    if value > z_buffer[row, column]:
                        z_buffer[row, column] = value
                        triangle_ids[row, column] = t


def count_pixels(
    scene: RenderScene, camera: CameraParameters, poses: np.ndarray, instance: int
) -> np.ndarray:
    """Return the (N,) number of pixels of `instance` visible from each of (N, 3) `poses`."""
    first, last = np.searchsorted(scene.instances, np.array([instance, instance + 1], np.int32))
    counts = np.zeros(len(poses), np.int64)
    if first < last:
        corners = scene.triangles[first:last].reshape(-1, 3)
        low, high = corners.min(axis=0).astype(float), corners.max(axis=0).astype(float)
        box = tuple((low + high) / 2), tuple((high - low) / 2 + BOX_MARGIN_METRES)
        buffers = allocate_buffers(len(scene.chunk_boxes), camera.height, camera.width)
        _count_triangle_pixels(scene, camera, poses, first, last, *box, buffers, counts)
    return counts


@jit_kernel
def _count_triangle_pixels(
    scene: RenderScene,
    camera: CameraParameters,
    poses: np.ndarray,
    first: int,
    last: int,
    centre: Vector,
    half_size: Vector,
    buffers: RasterBuffers,
    counts: np.ndarray,
) -> None:
    """Rasterise only the part of each view that can show the box of the triangles."""
    for n in range(len(poses)):
        basis = build_basis(camera, poses[n, 0], poses[n, 1], poses[n, 2])
        depth = project_point(basis, centre)[2]
        extent = _compute_box_extent(basis.to_depth, half_size)
        window = Window(0, 0, camera.width, camera.height, depth + extent)
        if depth - extent > NEAR_PLANE_METRES:
            window = _clip_to_box(window, basis, centre, half_size)
        if window.max_depth < 0 or window.left == window.right or window.top == window.bottom:
            continue
        rasterise(scene, basis, window, buffers)
        count = 0
        for row in range(uint64(window.bottom - window.top)):
            for column in range(uint64(window.left), uint64(window.right)):
                triangle = buffers.triangle_ids[row, column]
                count += (triangle >= first) & (triangle < last)
        counts[n] = count
