"""Calibrated cameras, and reprojection of their images into the level default camera."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import cv2
import numpy as np

from eqa_core.camera import Camera, make_optical_rotation, unproject_pixels
from eqa_core.errors import EqaError
from eqa_core.motion import Pose, make_rotation_matrix

ODOM_FRAME = "odom"
BASE_FRAME = "base_link"
OPTICAL_FRAME = "camera_optical_frame"
# The columns are a level optical frame's axes (right, down, forward) in the body frame.
OPTICAL_AXES = make_optical_rotation(0.0)
MAX_OFF_AXIS_RADIANS = math.radians(45)  # between the optical axis and the body's x axis
MAX_LEVEL_IMAGE_HEIGHT_PIXELS = 480
MIN_LEVEL_DEPTH_METRES = 0.1
MAX_DEFAULT_OFFSET_METRES = 1e-5  # rounding error of a transform
MIN_BILINEAR_OVERSAMPLING = 1.2  # source pixels per output pixel and axis
DEPTH_OVERSAMPLING = 2  # source samples per output pixel and axis, so that the output has no gaps


@dataclass(frozen=True)
class CameraIntrinsics:
    """Intrinsics in pixels. Integer coordinates are pixel centres, as in CameraInfo."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()  # OpenCV's coefficients
    fisheye: bool = False

    @classmethod
    def from_focal_length(cls, width: int, height: int, focal_length: float) -> "CameraIntrinsics":
        """Return intrinsics with square pixels and a centred principal point."""
        return cls(width, height, focal_length, focal_length, (width - 1) / 2, (height - 1) / 2)

    @property
    def matrix(self) -> np.ndarray:
        """The (3, 3) camera matrix."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def scale_to_size(self, width: int, height: int) -> "CameraIntrinsics":
        """Return the intrinsics of the same image, resized to `width` x `height` pixels."""
        x_scale, y_scale = width / self.width, height / self.height
        centre = (self.cx + 0.5) * x_scale - 0.5, (self.cy + 0.5) * y_scale - 0.5
        focal_lengths = self.fx * x_scale, self.fy * y_scale
        return CameraIntrinsics(
            width, height, *focal_lengths, *centre, self.distortion, self.fisheye
        )


@dataclass(frozen=True)
class CameraModel:
    """A camera's intrinsics, and its pose in the body frame, whose origin is on the floor."""

    intrinsics: CameraIntrinsics
    position: tuple[float, ...]  # x, y, z in metres
    flat_rotation: tuple[float, ...]  # `rotation` in row-major order, which is hashable

    def __post_init__(self) -> None:
        if not 0 < self.position[2] < math.inf:
            raise EqaError(
                f"The camera is {self.position[2]:.2f} m above the floor; expected more than 0. "
                "Set camera_height."
            )
        if not self.flat_rotation[2] > math.cos(MAX_OFF_AXIS_RADIANS):
            raise EqaError(
                f"The camera does not face forward to within "
                f"{math.degrees(MAX_OFF_AXIS_RADIANS):.0f}°. Check its mount transform."
            )

    @classmethod
    def from_height_and_pitch(
        cls, intrinsics: CameraIntrinsics, height: float, pitch: float
    ) -> "CameraModel":
        """Return a camera `height` metres above the body's origin, `pitch` radians down."""
        rotation = make_optical_rotation(pitch)
        return cls(intrinsics, (0.0, 0.0, height), tuple(rotation.ravel().tolist()))

    @classmethod
    @lru_cache(16)
    def from_camera(cls, camera: Camera) -> "CameraModel":
        """Return the model of an ideal `camera`."""
        intrinsics = CameraIntrinsics.from_focal_length(
            camera.width, camera.height, camera.focal_length
        )
        return cls.from_height_and_pitch(intrinsics, camera.mount_height, camera.pitch)

    @classmethod
    @lru_cache(16)
    def from_level_image(cls, width: int, height: int, mount_height: float) -> "CameraModel":
        """Return the model of a `width` x `height` image with the default field of view."""
        return cls.from_camera(Camera(mount_height=mount_height)).scale_to_size(width, height)

    @cached_property
    def rotation(self) -> np.ndarray:
        """The (3, 3) rotation from the optical frame to the body frame."""
        return np.reshape(self.flat_rotation, (3, 3))

    def scale_to_size(self, width: int, height: int) -> "CameraModel":
        """Return the model of the same image, resized to `width` x `height` pixels."""
        return replace(self, intrinsics=self.intrinsics.scale_to_size(width, height))

    def subsample(self, stride: int) -> "CameraModel":
        """Return the model of `image[::stride, ::stride]`."""
        old = self.intrinsics
        width, height = -(-old.width // stride), -(-old.height // stride)
        fx, fy, cx, cy = (value / stride for value in (old.fx, old.fy, old.cx, old.cy))
        new = CameraIntrinsics(width, height, fx, fy, cx, cy, old.distortion, old.fisheye)
        return replace(self, intrinsics=new)

    def apply_body_motion(self, motion: Pose) -> "CameraModel":
        """Return the camera after the body moves by `motion`, in the original body frame."""
        position = motion.transform_points(np.array(self.position, float))
        rotation = make_rotation_matrix(motion.yaw) @ self.rotation
        return replace(
            self, position=tuple(position.tolist()), flat_rotation=tuple(rotation.ravel().tolist())
        )

    def compute_rays(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return (rows, columns, 3) body-frame offsets per metre of depth, ignoring distortion."""
        intrinsics = self.intrinsics
        focal_lengths, centre = (intrinsics.fx, intrinsics.fy), (intrinsics.cx, intrinsics.cy)
        return unproject_pixels(rows, columns, focal_lengths, centre, self.rotation)


@dataclass(frozen=True, eq=False)
class CameraImage:
    """A colour or depth image as its camera recorded it."""

    pixels: np.ndarray  # (H, W, 3) uint8 RGB, or (H, W) float metres along the optical axis
    camera_model: CameraModel


def level_image(rgb: np.ndarray, camera_model: CameraModel) -> np.ndarray:
    """Return (H, W, 3) `rgb` as a level camera with the default field of view would record it.

    The viewpoint is unchanged. Outside the source's field of view, border pixels are replicated:
    see `compute_validity_mask`.
    """
    maps = _compute_level_maps(camera_model)
    if maps is None:
        return rgb
    return cv2.remap(rgb, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def reproject_image(
    pixels: np.ndarray, camera_model: CameraModel, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return `level_image` at `width` pixels and its validity mask, for a mount that varies."""
    output = CameraModel.from_camera(Camera(width // 4 * 4, width // 4 * 3)).intrinsics
    intrinsics = camera_model.intrinsics
    while intrinsics.fx >= 2 * output.fx and max(pixels.shape[:2]) > 1:
        size = max(pixels.shape[1] // 2, 1), max(pixels.shape[0] // 2, 1)
        pixels = cv2.resize(pixels, size)  # at half size, this averages 2 x 2 pixels
        intrinsics = intrinsics.scale_to_size(*size)
    camera_model = replace(camera_model, intrinsics=intrinsics)
    # Bilinear interpolation would blur a small image that has no resolution to spare.
    is_coarse = width <= Camera.width and intrinsics.fx < MIN_BILINEAR_OVERSAMPLING * output.fx
    interpolation = cv2.INTER_CUBIC if is_coarse else cv2.INTER_LINEAR
    mask = _is_inside_image(
        *_compute_maps(camera_model, Camera.width // 4, cv2.CV_32FC1), intrinsics
    )
    if intrinsics.fisheye or any(intrinsics.distortion):
        maps = _compute_maps(camera_model, width // 4, cv2.CV_32FC1)
        return cv2.remap(pixels, *maps, interpolation, borderMode=cv2.BORDER_REPLICATE), mask
    # A pinhole camera needs no tables, which cost more than the interpolation.
    rotation = OPTICAL_AXES.T @ camera_model.rotation
    homography = output.matrix @ rotation @ np.linalg.inv(intrinsics.matrix)
    size, border = (output.width, output.height), cv2.BORDER_REPLICATE
    return cv2.warpPerspective(pixels, homography, size, None, interpolation, border), mask


@lru_cache(4)
def compute_validity_mask(camera_model: CameraModel) -> np.ndarray | None:
    """Return the default camera's (H, W) mask of the pixels that `level_image` does not invent.

    The result is None if it invents none.
    """
    maps = _compute_maps(camera_model, Camera.width // 4, cv2.CV_32FC1)
    mask = _is_inside_image(*maps, camera_model.intrinsics)
    return None if mask.all() else mask


def level_depth(depth: np.ndarray, camera_model: CameraModel, height: float) -> np.ndarray:
    """Return (H, W) depth in metres for the default camera `height` metres above the body's origin.

    Pixels without a measurement are 0. Depth that is from that camera already is returned as it is.
    """
    if _is_default_camera(camera_model, height):
        return depth
    camera, intrinsics = Camera(mount_height=height), camera_model.intrinsics
    stride = min(intrinsics.fx, intrinsics.fy) / camera.focal_length / DEPTH_OVERSAMPLING
    rows, columns = (np.arange(0, size - 0.5, stride) for size in depth.shape)
    samples = depth[np.rint(rows).astype(int)].take(np.rint(columns).astype(int), axis=1)
    samples = np.where((samples > 0) & (samples < np.inf), samples, np.nan).astype(np.float32)
    right = np.float32((columns - intrinsics.cx) / intrinsics.fx)
    down = np.float32((rows[:, None] - intrinsics.cy) / intrinsics.fy)
    offsets = np.subtract(camera_model.position, (0, 0, height)).tolist()
    forward, left, up = (
        (x * right + (y * down + z)) * samples + offset
        for (x, y, z), offset in zip(camera_model.rotation.tolist(), offsets, strict=True)
    )
    scale = -camera.focal_length / np.maximum(forward, MIN_LEVEL_DEPTH_METRES)
    u, v = left * scale + camera.width / 2, up * scale + camera.height / 2
    inside = (u >= 0) & (u < camera.width) & (v >= 0) & (v < camera.height)
    inside &= forward > MIN_LEVEL_DEPTH_METRES
    nearest = np.full(camera.height * camera.width, np.inf, np.float32)
    indices = v[inside].astype(np.intp) * camera.width + u[inside].astype(np.intp)
    np.minimum.at(nearest, indices, forward[inside])
    nearest[nearest == np.inf] = 0
    return nearest.reshape(camera.height, camera.width)


def _has_default_field_of_view(intrinsics: CameraIntrinsics) -> bool:
    default = CameraModel.from_camera(Camera()).intrinsics
    expected = default.scale_to_size(intrinsics.width, intrinsics.height)
    return bool(np.allclose(intrinsics.matrix, expected.matrix))


@lru_cache(4)
def _is_default_camera(camera_model: CameraModel, height: float) -> bool:
    return (
        math.dist(camera_model.position, (0, 0, height)) < MAX_DEFAULT_OFFSET_METRES
        and bool(np.allclose(camera_model.rotation, OPTICAL_AXES))
        and _has_default_field_of_view(camera_model.intrinsics)
    )


@lru_cache(4)
def _compute_level_maps(camera_model: CameraModel) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the cv2.remap tables, or None if the image needs no reprojection."""
    intrinsics, camera = camera_model.intrinsics, Camera()
    rotation = OPTICAL_AXES.T @ camera_model.rotation
    is_level = np.allclose(rotation, np.eye(3))
    if is_level and _has_default_field_of_view(intrinsics) and not any(intrinsics.distortion):
        return None
    native_height = camera.height * intrinsics.fy / camera.focal_length
    unit = round(np.clip(native_height, camera.height, MAX_LEVEL_IMAGE_HEIGHT_PIXELS) / 3)
    return _compute_maps(camera_model, unit, cv2.CV_16SC2)


def _compute_maps(
    camera_model: CameraModel, unit: int, map_type: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the cv2.remap tables for a level image of 4 x 3 `unit` pixels."""
    intrinsics, rotation = camera_model.intrinsics, OPTICAL_AXES.T @ camera_model.rotation
    output = CameraModel.from_camera(Camera(4 * unit, 3 * unit)).intrinsics
    lens_module = cv2.fisheye if intrinsics.fisheye else cv2
    distortion = np.array(intrinsics.distortion or (0.0,) * 4)
    size = output.width, output.height
    return lens_module.initUndistortRectifyMap(
        intrinsics.matrix, distortion, rotation, output.matrix, size, map_type
    )


def _is_inside_image(
    columns: np.ndarray, rows: np.ndarray, intrinsics: CameraIntrinsics
) -> np.ndarray:
    width, height = intrinsics.width, intrinsics.height
    return (columns > -1) & (columns < width) & (rows > -1) & (rows < height)
