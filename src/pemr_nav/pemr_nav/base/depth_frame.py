"""A depth image with its outliers, the robot's body and the mount error removed."""

import math
from typing import NamedTuple

import numpy as np

from eqa_core.camera_model import CameraModel
from eqa_core.depth_filter import estimate_noise, find_outliers, to_inverse_depth
from eqa_core.motion import Pose, make_rotation_matrix
from eqa_core.robot import RobotConfig
from eqa_core.self_filter import find_body_pixels
from pemr_nav.base.local_map import compile_cell_kernel

CORRELATED_NOISE_FACTOR = 1.35  # stereo noise is partly smooth, which `estimate_noise` cannot see
# Points within this height of the floor plane may be a ramp, and go to the floor layer.
GROUND_BAND_METRES = 0.05
GROUND_BAND_SLOPE = 0.09  # added per metre of range


class DepthFrame(NamedTuple):
    inverse: np.ndarray  # (H, W) float32 in 1/m; 0 without a measurement
    is_hole: np.ndarray  # (H, W) where the camera itself gave no measurement
    noise: float  # standard deviation of `inverse`
    position: np.ndarray  # (3,) of the camera
    unprojection: np.ndarray  # (3, 3) from (column, row, 1) to an offset per metre of depth
    projection: np.ndarray  # (3, 3) its inverse

    def transform(self, pose: Pose) -> "DepthFrame":
        """Return this body-frame image in the parent frame of `pose`."""
        rotation = make_rotation_matrix(pose.yaw)
        return self._replace(
            position=pose.transform_points(self.position),
            unprojection=rotation @ self.unprojection,
            projection=self.projection @ rotation.T,
        )


def build_depth_frame(depth: np.ndarray, camera: CameraModel, robot: RobotConfig) -> DepthFrame:
    """Return the body-frame DepthFrame of (H, W) `depth` in metres."""
    inverse = to_inverse_depth(depth)
    is_body = find_body_pixels(depth, camera, robot)
    is_hole = (inverse == 0) & ~is_body
    inverse[find_outliers(depth, camera.intrinsics.fy) | is_body] = 0
    projection = camera.intrinsics.matrix @ camera.rotation.T
    noise = CORRELATED_NOISE_FACTOR * estimate_noise(inverse)
    position = np.array(camera.position, float)
    return DepthFrame(inverse, is_hole, noise, position, np.linalg.inv(projection), projection)


@compile_cell_kernel
def multiply_vector(matrix: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    """Return the product of a (3, 3) `matrix` and (x, y, z)."""
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z,
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z,
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z,
    )


@compile_cell_kernel
def project_offset(projection: np.ndarray, x: float, y: float, z: float) -> tuple[int, int, float]:
    """Return the row, column and depth of an offset from the camera; (-1, -1, 0) if behind it."""
    u, v, depth = multiply_vector(projection, x, y, z)
    if depth < 1e-2:
        return -1, -1, 0.0
    return math.floor(v / depth + 0.5), math.floor(u / depth + 0.5), depth


@compile_cell_kernel
def get_ground_band(distance: float) -> float:
    """Return the greatest height in metres of drivable floor, `distance` metres away."""
    return GROUND_BAND_METRES + GROUND_BAND_SLOPE * distance
