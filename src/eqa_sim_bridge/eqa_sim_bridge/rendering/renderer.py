"""Multithreaded batch rendering of colour, depth and labels."""

import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from typing import NamedTuple, Protocol

import numba
import numpy as np
from numpy.typing import ArrayLike

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.camera_model import OPTICAL_AXES
from eqa_core.motion import Pose
from eqa_sim_bridge.houses.model import House
from eqa_sim_bridge.rendering import raster, shading
from eqa_sim_bridge.rendering.projection import CameraParameters
from eqa_sim_bridge.rendering.scene import compile_scene

MIN_PIXELS_PER_THREAD = 50_000
JOBS_PER_THREAD = 4  # for load balancing, since frames differ in cost
BUFFER_CACHE_SIZE = 8
MAX_POSE_MAGNITUDE = 1e6  # metres or radians


class Frames(NamedTuple):
    """Rendered channels. Each has a leading batch axis, except in the result of `get_frame`."""

    rgb: np.ndarray  # (H, W, 3) uint8
    depth: np.ndarray  # (H, W) float32 metres along the optical axis; +inf where nothing is hit
    classes: np.ndarray  # (H, W) uint8 index into CLASSES
    instances: np.ndarray  # (H, W) int32 index into House.instances; -1 where nothing is hit

    def get_frame(self, index: int) -> "Frames":
        """Return frame `index` without the batch axis."""
        return Frames(*(channel[index] for channel in self))


class CameraPose(NamedTuple):
    """A sensor's pose in metres, and in radians about z, y and x in turn, as in ROS."""

    x: float
    y: float
    z: float
    yaw: float
    pitch: float  # positive looks down
    roll: float  # positive lowers the right side

    @property
    def body_rotation(self) -> np.ndarray:
        """The (3, 3) rotation from the sensor's axes (forward, left, up) to the world frame."""
        cy, sy = math.cos(self.yaw), math.sin(self.yaw)
        cp, sp = math.cos(self.pitch), math.sin(self.pitch)
        cr, sr = math.cos(self.roll), math.sin(self.roll)
        return np.array(
            [
                [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr],
                [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr],
                [-sp, cp * sr, cp * cr],
            ]
        )

    @property
    def rotation(self) -> np.ndarray:
        """The (3, 3) rotation from the optical frame (right, down, forward) to the world frame."""
        return self.body_rotation @ OPTICAL_AXES

    def compose(self, mount: "CameraPose") -> "CameraPose":
        """Return the world pose of `mount`, which is given in this pose's frame."""
        if not (self.pitch or self.roll):
            x, y, _ = Pose(self.x, self.y, self.yaw).compose(Pose(mount.x, mount.y, 0.0))
            return CameraPose(x, y, self.z + mount.z, self.yaw + mount.yaw, mount.pitch, mount.roll)
        rotation = self.body_rotation
        x, y, z = (rotation @ mount[:3] + self[:3]).tolist()
        rotation = rotation @ mount.body_rotation
        yaw = math.atan2(rotation[1, 0], rotation[0, 0])
        roll = math.atan2(rotation[2, 1], rotation[2, 2])
        return CameraPose(x, y, z, yaw, -math.asin(rotation[2, 0]), roll)


class Viewer(Protocol):
    def render(self, poses: ArrayLike, camera: Camera) -> Frames:
        """Return the batched frames for (N, 3) `poses` of x, y and yaw."""


class Renderer:
    """The built-in `Viewer`. `threads` defaults to NUMBA_NUM_THREADS, or all available cores.

    If `headlight` is true, a light at the camera replaces the room lamps, as in House3D.
    """

    def __init__(self, house: House, threads: int | None = None, headlight: bool = False) -> None:
        self.scene = compile_scene(house, headlight)
        self.threads = threads or numba.config.NUMBA_NUM_THREADS

    def render(self, poses: ArrayLike, camera: Camera, roll: float = 0.0) -> Frames:
        """Return the batched frames for (N, 3) `poses` of x, y and yaw. `roll` is in radians."""
        poses, parameters = validate_poses(poses), _to_camera_parameters(camera, roll)
        shape = (len(poses), camera.height, camera.width)
        rgb = np.empty((*shape, 3), np.uint8)
        other_channels = (
            np.empty(shape, np.float32),
            np.empty(shape, np.uint8),
            np.empty(shape, np.int32),
        )
        channels = rgb.reshape(*shape[:2], camera.width * 3), *other_channels

        def render_job(job: tuple[slice, int, int]) -> None:
            batch, top, bottom = job
            outputs = (channel[batch] for channel in channels)
            buffers = _get_buffers(
                threading.get_ident(), len(self.scene.chunk_boxes), bottom - top, camera.width
            )
            shading.render_rows(self.scene, parameters, poses[batch], top, buffers, *outputs)

        threads = min(self.threads, other_channels[0].size // MIN_PIXELS_PER_THREAD)
        if threads <= 1:
            render_job((slice(None), 0, camera.height))
            return Frames(rgb, *other_channels)
        if len(poses) >= threads:
            jobs = [
                (slice(*span), 0, camera.height)
                for span in _split_range(len(poses), threads * JOBS_PER_THREAD)
            ]
        else:
            jobs = [(slice(None), *span) for span in _split_range(camera.height, threads)]
        list(_get_thread_pool(self.threads, os.getpid()).map(render_job, jobs))
        return Frames(rgb, *other_channels)

    def count_pixels(self, poses: ArrayLike, camera: Camera, instance: int) -> np.ndarray:
        """Return the (N,) number of pixels of `instance` visible from each of (N, 3) `poses`."""
        return raster.count_pixels(
            self.scene, _to_camera_parameters(camera), validate_poses(poses), instance
        )


def render_frame(viewer: Viewer, pose: CameraPose, camera: Camera) -> Frames:
    """Return the unbatched frame at `pose`, which replaces the mount of `camera`."""
    if (pose.z, pose.pitch) != (camera.mount_height, camera.pitch):
        camera = Camera(camera.width, camera.height, camera.vertical_fov, pose.z, pose.pitch)
    poses = [(pose.x, pose.y, pose.yaw)]
    if isinstance(viewer, Renderer):
        return viewer.render(poses, camera, pose.roll).get_frame(0)
    frame = viewer.render(poses, camera).get_frame(0)
    if not pose.roll:
        return frame
    # A roll rotates the image about its centre. The corners repeat the nearest rendered pixel.
    (cx, cy), cos, sin = camera.principal_point, math.cos(pose.roll), math.sin(pose.roll)
    y, x = np.ogrid[: camera.height, : camera.width]
    rows = np.rint(cy + sin * (x - cx) + cos * (y - cy)).astype(int).clip(0, camera.height - 1)
    columns = np.rint(cx + cos * (x - cx) - sin * (y - cy)).astype(int).clip(0, camera.width - 1)
    return Frames(*(channel[rows, columns] for channel in frame))


def validate_poses(poses: ArrayLike) -> np.ndarray:
    """Return `poses` as a C-contiguous (N, 3) float64 array, or raise EqaError."""
    array = np.array(poses, np.float64, order="C")
    if array.ndim != 2 or array.shape[1] != 3 or not (np.abs(array) < MAX_POSE_MAGNITUDE).all():
        raise EqaError(
            f"poses has shape {array.shape}; expected (N, 3) finite rows of x, y and yaw, "
            f"with magnitudes below {MAX_POSE_MAGNITUDE:g}."
        )
    return array


def _to_camera_parameters(camera: Camera, roll: float = 0.0) -> CameraParameters:
    parameters = camera.focal_length, float(camera.mount_height), float(camera.pitch), float(roll)
    return CameraParameters(camera.width, camera.height, *parameters)


def _split_range(length: int, part_count: int) -> list[tuple[int, int]]:
    step = -(-length // part_count)
    return [(start, min(start + step, length)) for start in range(0, length, step)]


@lru_cache(BUFFER_CACHE_SIZE)
def _get_buffers(_thread_id: int, chunk_count: int, rows: int, width: int) -> raster.RasterBuffers:
    """Reuse a thread's buffers: page faults in new ones cost a third of a large frame's time."""
    return raster.allocate_buffers(chunk_count, rows, width)


@cache
def _get_thread_pool(threads: int, process_id: int) -> ThreadPoolExecutor:
    """Cache one pool per process, since threads do not survive a fork."""
    return ThreadPoolExecutor(threads, thread_name_prefix=f"render-{process_id}")
