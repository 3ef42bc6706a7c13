"""The sensor data of one instant, in the form that every source produces."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eqa_core.camera import Camera
from eqa_core.camera_model import CameraImage as CameraImage
from eqa_core.camera_model import CameraModel, compute_validity_mask, level_depth, level_image
from eqa_core.drivable_area import DrivableArea
from eqa_core.laser_scan import ScanPoints
from eqa_core.motion import Pose
from eqa_core.prior_map import PriorMap
from eqa_core.results import ImageSource, View


@dataclass(frozen=True, eq=False)
class Observation:
    """One frame from the simulator, ROS topics, a bag, a video or a photo."""

    color: CameraImage
    depth: CameraImage | None = None
    pose: Pose | None = None  # of the body, in the odometry frame
    stamp_ns: int = 0
    scan: ScanPoints | None = None
    drivable_area: DrivableArea | None = None
    map_transform: Pose | None = None  # as in View
    prior_map: PriorMap | None = None

    @classmethod
    def from_camera(
        cls,
        camera: Camera,
        rgb: np.ndarray,
        depth: np.ndarray | None = None,
        pose: Pose | None = None,
        stamp_ns: int = 0,
    ) -> "Observation":
        """Return the observation of an ideal `camera` that recorded both `rgb` and `depth`."""
        camera_model = CameraModel.from_camera(camera)
        depth_image = None if depth is None else CameraImage(depth, camera_model)
        return cls(CameraImage(rgb, camera_model), depth_image, pose, stamp_ns)

    @classmethod
    def from_uncalibrated_image(
        cls, rgb: np.ndarray, camera_height: float = Camera.mount_height, stamp_ns: int = 0
    ) -> "Observation":
        """Return the observation of an image that is assumed to be a level view already."""
        camera_model = CameraModel.from_camera(Camera(mount_height=camera_height))
        color = CameraImage(rgb, camera_model.scale_to_size(rgb.shape[1], rgb.shape[0]))
        return cls(color, stamp_ns=stamp_ns)

    @property
    def camera_height(self) -> float:
        """The colour camera's height above the floor, in metres."""
        return self.color.camera_model.position[2]

    @property
    def depth_validity_mask(self) -> np.ndarray | None:
        """(H, W) bool: true where `depth` holds a measurement. None without depth."""
        if self.depth is None:
            return None
        return np.isfinite(self.depth.pixels) & (self.depth.pixels > 0)

    @cached_property
    def view(self) -> View:
        """Colour and depth in the level default camera. Level input is not copied."""
        height, color, depth = self.camera_height, self.color, self.depth
        rgb = level_image(color.pixels, color.camera_model)
        metres, depth_source = None, None
        if depth is not None:
            metres = level_depth(depth.pixels, depth.camera_model, height)
            depth_source = None if metres is depth.pixels else ImageSource(metres, depth)
        is_moved = rgb is not color.pixels or any(color.camera_model.position[:2])
        return View(
            rgb,
            self.pose,
            metres,
            height,
            None if rgb is color.pixels else compute_validity_mask(color.camera_model),
            self.scan,
            color_source=ImageSource(rgb, color) if is_moved else None,
            depth_source=depth_source,
            drivable_area=self.drivable_area,
            stamp_ns=self.stamp_ns,
            map_transform=self.map_transform,
            prior_map=self.prior_map,
        )
