"""A planar pose graph, which spreads a loop's error over the route that caused it."""

from typing import NamedTuple

import numpy as np

from eqa_core.motion import ORIGIN, Pose

GAUSS_NEWTON_ITERATIONS = 3


class Edge(NamedTuple):
    source: int
    target: int
    motion: Pose  # of the target, in the source's frame
    position_std: float  # metres
    yaw_std: float  # radians


class PoseGraph:
    """Node 0 is the map frame itself, and is fixed."""

    def __init__(self) -> None:
        self.poses = [ORIGIN]
        self._edges: list[Edge] = []

    def add_edge(self, source: int, pose: Pose, position_std: float, yaw_std: float) -> None:
        """Record that the last node was measured at the map-frame `pose`, relative to `source`."""
        motion = self.poses[source].relative_pose_to(pose)
        self._edges.append(Edge(source, len(self.poses) - 1, motion, position_std, yaw_std))

    def optimize_poses(self) -> np.ndarray:
        """Move the nodes. Return (nodes, 3) transforms from their old poses to their new ones."""
        # SciPy takes 0.3 s to import, and most maps never close a loop.
        from scipy.sparse import coo_matrix
        from scipy.sparse.linalg import spsolve

        sources, targets, motions, position_stds, yaw_stds = map(
            np.array, zip(*self._edges, strict=True)
        )
        poses, rows = np.array(self.poses), 3 * np.arange(len(sources))
        weights = 1 / np.column_stack([position_stds, position_stds, yaw_stds])
        for _ in range(GAUSS_NEWTON_ITERATIONS):
            # Residuals are in the map frame, which isotropic position errors allow.
            arms = (motions[:, 0] + 1j * motions[:, 1]) * np.exp(1j * poses[sources, 2])
            residuals = poses[targets] - poses[sources]
            residuals -= np.column_stack([arms.real, arms.imag, motions[:, 2]])
            residuals[:, 2] = np.angle(np.exp(1j * residuals[:, 2]))
            entries = [
                (rows, 3 * sources + 2, arms.imag * weights[:, 0]),
                (rows + 1, 3 * sources + 2, -arms.real * weights[:, 1]),
                *((rows + k, 3 * targets + k, weights[:, k]) for k in range(3)),
                *((rows + k, 3 * sources + k, -weights[:, k]) for k in range(3)),
            ]
            row_indices, column_indices, values = map(np.concatenate, zip(*entries, strict=True))
            jacobian = coo_matrix((values, (row_indices, column_indices))).tocsc()[:, 3:]
            gradient = jacobian.T @ (residuals * weights).ravel()
            poses[1:] -= spsolve((jacobian.T @ jacobian).tocsc(), gradient).reshape(-1, 3)
        previous, self.poses = self.poses, [Pose(*pose) for pose in poses.tolist()]
        return np.array(
            [
                new.compose(old.relative_pose_to(ORIGIN))
                for old, new in zip(previous, self.poses, strict=True)
            ]
        )
