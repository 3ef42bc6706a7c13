"""Finds a scene's up axis, unit and floor heights."""

from collections.abc import Sequence

import numpy as np

from eqa_sim_bridge.formats.scene_labels import classify_node
from eqa_sim_bridge.formats.scene_nodes import SceneNode, compute_area_vectors
from eqa_sim_bridge.furniture.catalog import CATALOG

Y_UP_TO_Z_UP = np.array([[1.0, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
METRES_PER_UNIT = {"metres": 1.0, "inches": 0.0254, "centimetres": 0.01, "millimetres": 0.001}
TYPICAL_HEIGHTS_METRES: dict[str, float] = {
    "wall": 2.6,
    "door": 2.1,
    **{label: sum(spec.height) / 2 for label, spec in CATALOG.items() if spec.mount == "floor"},
}
MIN_HORIZONTAL_COSINE = 0.98
HEIGHT_BIN_METRES = 0.01
MIN_STOREY_HEIGHT_METRES = 2.0
MAX_FLOOR_STEP_METRES = 0.6  # between the surfaces of one storey, such as ground and flooring
MIN_FLOOR_AREA_SQUARE_METRES = 2.0
MIN_FLOOR_COVERAGE = 0.3  # of the walls' bounding rectangle


def is_z_up(root: SceneNode) -> bool:
    """Return whether a glTF scene has z up, although the format specifies y."""
    nodes = list(root.iterate_nodes())
    floor_sizes = [node.size for node in nodes if _get_label(node) == "floor"]
    if floor_sizes:
        _, y_extent, z_extent = np.sum(floor_sizes, axis=0)
        return bool(z_extent < y_extent / 2)
    # Most objects stand on the floor, so their minima coincide along the up axis.
    minima = np.array([node.box[0] for node in nodes if node.parts])
    bins = np.rint((minima - root.box[0]) / (root.size.max() / 200 + 1e-12)).astype(int)
    y_count, z_count = (np.bincount(bins[:, axis]).max() for axis in (1, 2))
    return bool(z_count > y_count and root.size[2] < root.size[1])


def estimate_unit(root: SceneNode) -> str:
    """Return the key of METRES_PER_UNIT that gives a z-up scene's objects typical heights."""
    ratios = [
        TYPICAL_HEIGHTS_METRES[label] / node.size[2]
        for node in root.iterate_nodes()
        if (label := _get_label(node)) in TYPICAL_HEIGHTS_METRES and node.size[2] > 0
    ] or [TYPICAL_HEIGHTS_METRES["wall"] / max(root.size[2], 1e-9)]
    errors = {
        unit: abs(np.log(np.median(ratios) / scale)) for unit, scale in METRES_PER_UNIT.items()
    }
    return min(errors, key=errors.__getitem__)


def _get_label(node: SceneNode) -> str | None:
    node_class = classify_node(node)
    return node_class.label if node_class else None


def find_floor_heights(triangles: Sequence[np.ndarray], plan_area: float) -> list[float]:
    """Return each storey's floor height in ascending order, from arrays of (T, 3, 3) `triangles`.

    `plan_area` is the area of the walls' bounding rectangle, in square metres.
    """
    corners = np.concatenate([np.empty((0, 3, 3)), *triangles])
    normals = compute_area_vectors(corners)
    is_upward = normals[:, 2] > MIN_HORIZONTAL_COSINE * np.linalg.norm(normals, axis=1)
    z, triangle_areas = corners[is_upward, :, 2].mean(axis=1), normals[is_upward, 2]
    bin_indices = np.unique(np.rint(z / HEIGHT_BIN_METRES), return_inverse=True)[1]
    areas = np.bincount(bin_indices, triangle_areas)
    heights = np.bincount(bin_indices, triangle_areas * z) / areas
    min_area = min(MIN_FLOOR_COVERAGE * plan_area, areas.max(initial=0))
    floor_heights: list[float] = []
    for height in heights[areas >= max(min_area, MIN_FLOOR_AREA_SQUARE_METRES)].tolist():
        if not floor_heights or height - floor_heights[-1] > MIN_STOREY_HEIGHT_METRES:
            floor_heights.append(height)
        elif height - floor_heights[-1] < MAX_FLOOR_STEP_METRES:
            floor_heights[-1] = height  # the upper surface covers the lower one
    return floor_heights
