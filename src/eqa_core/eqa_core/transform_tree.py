"""Camera mounts and intrinsics, from transform and CameraInfo messages or from parameters."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqa_core.camera_model import OPTICAL_AXES, CameraIntrinsics, CameraModel
from eqa_core.clock_offset import SourceClock
from eqa_core.errors import EqaError
from eqa_core.transform_history import TransformHistory, read_transform_values

# The first of these that exists is assumed to be on the floor.
DEFAULT_BASE_FRAMES = ("base_footprint", "base_link")
DISTORTION_COEFFICIENT_COUNTS = (4, 5, 8, 12, 14)
FISHEYE_COEFFICIENT_COUNTS = (4,)
# A frame whose z axis has a larger vertical component is the camera's link, not its optical frame.
MIN_LINK_FRAME_VERTICAL_COMPONENT = 0.7


@dataclass(frozen=True)
class CameraSettings:
    """Parameters that override /tf_static and CameraInfo."""

    base_frame: str = ""  # on the floor, under the robot's centre; empty uses DEFAULT_BASE_FRAMES
    camera_height: float = 0.0  # metres above the floor; 0 reads /tf_static
    camera_pitch: float = 0.0  # radians down; requires camera_height
    camera_fov: float = 0.0  # horizontal, in radians; 0 reads CameraInfo

    def __post_init__(self) -> None:
        for name, minimum, maximum, unit in (
            ("camera_height", 0, 3, "metres"),
            ("camera_pitch", -0.78, 0.78, "radians"),
            ("camera_fov", 0, 3, "radians"),
        ):
            if not minimum <= (value := getattr(self, name)) <= maximum:
                raise EqaError(
                    f"The parameter {name} is {value}; expected {minimum} to {maximum} {unit}."
                )
        if self.camera_pitch and not self.camera_height:
            raise EqaError("The parameter camera_pitch requires camera_height.")


class TransformTree:
    """The static and recent transforms from each frame to its parent."""

    def __init__(self, settings: CameraSettings) -> None:
        self.settings = settings
        self._parents: dict[str, TransformHistory] = {}

    def share_with_settings(self, settings: CameraSettings) -> "TransformTree":
        """Return a tree with other `settings` that shares this tree's transforms."""
        tree = TransformTree(settings)
        tree._parents = self._parents
        return tree

    def add_transforms(self, message: Any, arrival_ns: int | None = None) -> None:
        """Store a TFMessage's finite transforms: from /tf with `arrival_ns`, or else as static."""
        for stamped in message.transforms:
            transform, header = stamped.transform, stamped.header
            if values := read_transform_values(transform.translation, transform.rotation):
                parent, child = header.frame_id.lstrip("/"), stamped.child_frame_id.lstrip("/")
                if child not in self._parents or self._parents[child].parent != parent:
                    self._parents[child] = TransformHistory(parent)
                stamp_ns = 0
                if arrival_ns is not None:
                    stamp_ns = header.stamp.sec * 10**9 + header.stamp.nanosec
                self._parents[child].add_transform(stamp_ns, values, arrival_ns)

    def get_history(self, frame: str) -> TransformHistory | None:
        """Return the transforms from `frame` to its parent; None if it has no parent."""
        return self._parents.get(frame.lstrip("/"))

    def lookup_transform(
        self, frame: str, stamp_ns: int | None = None, clock: SourceClock | None = None
    ) -> np.ndarray:
        """Return the (4, 4) transform from `frame` to the base frame, or raise EqaError.

        `stamp_ns` is on the source's `clock`. Without it, the latest transforms are used.
        """
        chain = self._list_ancestors(frame)
        bases = [self.settings.base_frame] if self.settings.base_frame else _list_base_frames(chain)
        for base_chain in map(self._list_ancestors, bases):
            if common := next((name for name in chain if name in base_chain), None):
                from_frame, from_base = (
                    self._compose_chain(names[: names.index(common)], stamp_ns, clock)
                    for names in (chain, base_chain)
                )
                return np.linalg.inv(from_base) @ from_frame
        raise EqaError(
            f"/tf or /tf_static has no transform from {' or '.join(bases)} to {frame!r}."
        )

    def build_camera_model(
        self,
        frame: str,
        size: tuple[int, int],
        camera_info: Any,
        rectified: bool,
        stamp_ns: int | None = None,
        clock: SourceClock | None = None,
    ) -> CameraModel:
        """Return the model for images with this frame id and (width, height).

        `camera_info` may be None. Raises EqaError if the intrinsics or the mount are unknown.
        """
        settings = self.settings
        if settings.camera_fov:
            focal_length = size[0] / 2 / math.tan(settings.camera_fov / 2)
            intrinsics = CameraIntrinsics.from_focal_length(*size, focal_length)
        else:
            intrinsics = read_intrinsics(camera_info, rectified).scale_to_size(*size)
        if settings.camera_height:
            return CameraModel.from_height_and_pitch(
                intrinsics, settings.camera_height, settings.camera_pitch
            )
        try:
            mount = self.lookup_transform(frame, stamp_ns, clock)
        except EqaError as error:
            raise EqaError(f"{error} Publish it, or set camera_height.") from None
        rotation = mount[:3, :3]
        if rotation[2, 2] > MIN_LINK_FRAME_VERTICAL_COMPONENT:
            rotation = rotation @ OPTICAL_AXES
        position = tuple(mount[:3, 3].tolist())
        return CameraModel(intrinsics, position, tuple(rotation.ravel().tolist()))

    def _list_ancestors(self, frame: str) -> list[str]:
        """Return `frame`, its parent and so on. The frames may form a cycle."""
        chain = [frame.lstrip("/")]
        while (history := self._parents.get(chain[-1])) and history.parent not in chain:
            chain.append(history.parent)
        return chain

    def _compose_chain(
        self, frames: list[str], stamp_ns: int | None, clock: SourceClock | None
    ) -> np.ndarray:
        matrix = np.eye(4)
        for frame in frames:
            matrix = self._parents[frame].interpolate_matrix(stamp_ns, clock) @ matrix
        return matrix


def _list_base_frames(ancestors: list[str]) -> list[str]:
    """Return DEFAULT_BASE_FRAMES with the prefix, such as tb3/, that they have in `ancestors`."""
    for name in reversed(ancestors):
        prefix, separator, suffix = name.rpartition("/")
        if suffix in DEFAULT_BASE_FRAMES:
            return [f"{prefix}{separator}{base}" for base in DEFAULT_BASE_FRAMES]
    return list(DEFAULT_BASE_FRAMES)


def read_intrinsics(camera_info: Any, rectified: bool) -> CameraIntrinsics:
    """Return the intrinsics in a CameraInfo. Raises EqaError if it is None or uncalibrated."""
    remedy = "Calibrate the camera, or set camera_fov."
    if camera_info is None:
        raise EqaError(f"No CameraInfo was received. {remedy}")
    if rectified and camera_info.p[0] > 0:
        fx, fy, cx, cy = (float(camera_info.p[index]) for index in (0, 5, 2, 6))
    else:
        fx, fy, cx, cy = (float(camera_info.k[index]) for index in (0, 4, 2, 5))
    distortion = () if rectified or not any(camera_info.d) else tuple(map(float, camera_info.d))
    width, height = camera_info.width, camera_info.height
    if not (np.isfinite([fx, fy, cx, cy, *distortion]).all() and min(fx, fy, width, height) > 0):
        raise EqaError(f"CameraInfo has k[0] = {fx:g} and size {width}x{height}. {remedy}")
    fisheye = bool(distortion) and camera_info.distortion_model == "equidistant"
    valid_counts = FISHEYE_COEFFICIENT_COUNTS if fisheye else DISTORTION_COEFFICIENT_COUNTS
    if distortion and len(distortion) not in valid_counts:
        raise EqaError(f"CameraInfo has {len(distortion)} distortion coefficients. {remedy}")
    roi = camera_info.roi
    size = roi.width or width, roi.height or height
    centre = cx - roi.x_offset, cy - roi.y_offset
    return CameraIntrinsics(*size, fx, fy, *centre, distortion, fisheye)


def get_camera_info_topic(image_topic: str) -> str:
    """Return the topic on which image_transport publishes the CameraInfo of `image_topic`."""
    raw_topic = image_topic.removesuffix("/compressed").removesuffix("/compressedDepth")
    return f"{raw_topic.rpartition('/')[0]}/camera_info"
