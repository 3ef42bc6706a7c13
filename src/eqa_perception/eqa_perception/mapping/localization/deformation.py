"""Applies a loop closure to the maps: each part moves with the keyframe that first observed it."""

import cv2
import numpy as np

from eqa_core.motion import Pose
from eqa_perception.mapping.grid import COARSE_CELL_METRES, FINE_CELL_METRES, LayeredGrid
from eqa_perception.mapping.localization.range_scan import BAND, NODE, NORMAL_X
from eqa_perception.mapping.localization.surfel_map import NEVER_FREE, SurfelMap
from eqa_perception.mapping.object_map import CENTRE, PRECISION, VIEW_KEYFRAME, VIEW_SCORE
from eqa_perception.mapping.semantic_map import SemanticMap


class MapDeformation:
    def __init__(self, transforms: np.ndarray, surfel_map: SurfelMap) -> None:
        """`transforms` has each node's x, y and yaw. `surfel_map` must not be deformed yet."""
        self._transforms, self._origin = transforms, surfel_map.grid.origin
        nodes = surfel_map.grid["free_since"].min(axis=-1)
        is_unknown = nodes == NEVER_FREE
        _, labels = cv2.distanceTransformWithLabels(
            is_unknown.view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
        )
        # Labels count the known cells from 1, in row-major order.
        self._cell_nodes = np.append(0, nodes[~is_unknown])[labels]

    def deform_latest_pose(self, pose: Pose) -> Pose:
        """Return a map-frame `pose` that moves with the last node."""
        return Pose(*self._transforms[-1].tolist()).compose(pose)

    def deform_surfel_map(self, surfel_map: SurfelMap) -> None:
        """Move the surfels and free space of `surfel_map` in place."""
        surfels = surfel_map.surfels
        transforms = self._transforms[surfels[:, NODE].astype(int)]
        surfels[:, :NORMAL_X] = _transform_points(surfels[:, :NORMAL_X], transforms)
        normals = surfels[:, NORMAL_X:BAND]
        normals[:] = _transform_points(normals, transforms * (0, 0, 1))
        self._deform_grid(surfel_map.grid)
        surfel_map.replace_surfels(surfels)

    def deform_semantic_map(self, semantic_map: SemanticMap) -> None:
        """Move its layers, objects and poses in place. Its last keyframe must be the last node."""
        poses, objects = semantic_map.poses, semantic_map.objects
        nodes = (np.arange(-len(poses), 0) + len(self._transforms)).clip(min=0)
        poses[:] = [
            Pose(*transform).compose(pose)
            for transform, pose in zip(self._transforms[nodes].tolist(), poses, strict=True)
        ]
        views = objects.best_views
        keyframes = np.where(views[..., VIEW_SCORE] > 0, views[..., VIEW_KEYFRAME], len(poses) - 1)
        transforms = self._transforms[nodes[keyframes.min(axis=1).astype(int)]]
        centres = _transform_points(objects.centres[:, :2], transforms)
        objects.rows[:, CENTRE : CENTRE + 2] = centres * objects.rows[:, PRECISION, None]
        self._deform_grid(semantic_map.grid)
        semantic_map.rooms.invalidate_cell_rooms()

    def _deform_grid(self, grid: LayeredGrid) -> None:
        sources: dict[tuple[int, ...], tuple[np.ndarray, np.ndarray]] = {}
        for name, layer in grid.layers.items():
            if (shape := layer.shape[:2]) not in sources:
                size = COARSE_CELL_METRES if shape == grid.shape else FINE_CELL_METRES
                points = (np.indices(shape)[::-1].reshape(2, -1).T + 0.5) * size + grid.origin
                # One fixed-point iteration inverts the displacement field.
                source = points - self._compute_displacements(points)
                source = points - self._compute_displacements(source)
                sources[shape] = _to_cell_indices(source, grid.origin, size, shape)
            grid.layers[name] = layer[sources[shape]].reshape(layer.shape)

    def _compute_displacements(self, points: np.ndarray) -> np.ndarray:
        cells = _to_cell_indices(points, self._origin, FINE_CELL_METRES, self._cell_nodes.shape)
        return _transform_points(points, self._transforms[self._cell_nodes[cells]]) - points


def _to_cell_indices(
    points: np.ndarray, origin: tuple[float, float], size: float, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    columns, rows = ((points - origin) / size).astype(int).T
    return rows.clip(0, shape[0] - 1), columns.clip(0, shape[1] - 1)


def _transform_points(points: np.ndarray, transforms: np.ndarray) -> np.ndarray:
    """Return (N, 2) `points`, each moved by its row of (N, 3) `transforms`."""
    rotated = (points[:, 0] + 1j * points[:, 1]) * np.exp(1j * transforms[:, 2])
    return np.column_stack([rotated.real, rotated.imag]) + transforms[:, :2]
