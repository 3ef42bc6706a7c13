"""Corrects a keyframe's mount error, and removes outliers and the robot's body from it."""

from dataclasses import replace

import cv2
import numpy as np
from numba import njit

from eqa_core.camera import Camera
from eqa_core.camera_model import CameraModel, reproject_image
from eqa_core.depth_filter import (
    decimate_depth,
    estimate_noise,
    find_outliers,
    from_inverse_depth,
    to_inverse_depth,
)
from eqa_core.floor_plane import FloorEstimator
from eqa_core.motion import Pose
from eqa_core.observation import CameraImage
from eqa_core.results import ImageSource, View
from eqa_core.robot import RobotConfig
from eqa_core.self_filter import find_body_pixels
from eqa_perception.frame_prediction import require_depth_image
from eqa_perception.mapping.depth_holes import inpaint_depth
from eqa_perception.mapping.depth_reprojection import BODY_PIXEL, reproject_inverse_depth
from eqa_perception.mapping.stixels import fit_stixels

MIN_FOCAL_LENGTH_PIXELS = 0.95 * Camera().focal_length  # finer depth is decimated to this
MIN_DEPTH_SIDE_PIXELS = 16  # a smaller image has no surfaces to fit
# Depth is filtered from the first frame that shows a sensor's errors. A renderer's is used as is.
AUDITED_FRAME_COUNT = 4  # the first keyframes get every test, and then each AUDIT_INTERVAL-th
AUDIT_INTERVAL = 32
MAX_FRAMES_WITHOUT_EXACT_FLOOR = 24
MAX_EXACT_OUTLIER_FRACTION = 0.004  # small objects also look like outliers
MAX_EXACT_NOISE_PER_METRE = 1e-4
MIN_EXACT_FLOOR_FRACTION = 0.015  # of the pixels, exactly on the stated floor
EXACT_FLOOR_TOLERANCE = 1e-4  # height per metre of depth
FLOATING_DEPTH_FRACTION = 0.12  # by which an isolated pixel differs from the plane around it
PLANE_TOLERANCE_FRACTION = 0.01
FLOATING_RADIUS_PIXELS = 2
MIN_FLOATING_PIXEL_COUNT = 3
SUSPECT_FRAME_COUNT = 3
CERTAIN_EXCESS = 5  # times a limit on outliers; one such frame suffices
MIN_NOISE_PER_METRE = 1e-3  # assumed of a sensor with outliers
MIN_SMOOTHED_NOISE_PER_METRE = 1.5e-3
NOISE_UPDATE_FRACTION = 0.2
SMOOTHING_DIAMETER_PIXELS = 5
SMOOTHING_NOISE_FACTOR = 3.0  # larger differences are edges


class ViewRectifier:
    """The calibration state of one robot's cameras."""

    def __init__(self, robot: RobotConfig, image_width: int) -> None:
        """`image_width` is the colour resolution, in pixels, that perception needs."""
        self.floor = FloorEstimator()
        self.depth_noise = 0.0  # inverse metres; 0 until depth shows errors
        self.depth_frame_count = self._suspect_frame_count = 0
        self._exact_floor_index = -MAX_FRAMES_WITHOUT_EXACT_FLOOR  # of the last such frame
        self._robot, self._width = robot, max(image_width, Camera.width)

    def rectify_view(self, view: View, update_estimates: bool = True) -> View:
        """Return `view` as a truly level camera at the colour camera's position would record it."""
        color = _get_original(view.rgb, view.color_source, view.camera_height)
        x, y, _ = color.camera_model.position
        if x or y:
            view = replace(view, camera_offset=Pose(x, y, 0.0))
        if view.depth is None or min(require_depth_image(view.depth).shape) < MIN_DEPTH_SIDE_PIXELS:
            return self._rectify_color(view, color)
        source = _get_original(view.depth, view.depth_source, view.camera_height)
        depth, stated = decimate_depth(source.pixels, source.camera_model, MIN_FOCAL_LENGTH_PIXELS)
        depth = np.ascontiguousarray(depth, np.float32)
        if update_estimates:
            self._update_estimates(depth, stated, view.pose)
        camera = self.floor.correct_camera(stated)
        is_body = find_body_pixels(depth, camera, self._robot)
        is_exact = camera is stated and source.pixels is view.depth and not self.depth_noise
        if is_exact and not is_body.any():
            return view
        view = self._rectify_color(view, color)
        inverse = self._filter_depth(depth, camera)
        inverse[is_body] = BODY_PIXEL
        level = reproject_inverse_depth(inverse, camera, (x, y, view.camera_height))
        if self.depth_noise:
            fit_stixels(level, self.depth_noise, float(view.camera_height))
        mask = view.validity_mask
        if is_body.any():
            mask = view.get_validity_mask(Camera.width, Camera.height) & (level != BODY_PIXEL)
        depth = from_inverse_depth(level)
        return replace(view, depth=depth, validity_mask=mask, depth_noise=self.depth_noise)

    def _update_estimates(self, depth: np.ndarray, camera: CameraModel, pose: Pose | None) -> None:
        count, self.depth_frame_count = self.depth_frame_count, self.depth_frame_count + 1
        is_floor_exact = False
        if self.depth_noise:
            noise = max(estimate_noise(to_inverse_depth(depth)), MIN_NOISE_PER_METRE)
            self.depth_noise += NOISE_UPDATE_FRACTION * (noise - self.depth_noise)
        else:
            slopes = camera.rotation[2] @ np.linalg.inv(camera.intrinsics.matrix)
            floating_count, floor_count = _inspect_depth(depth, slopes, camera.position[2])
            is_floor_exact = floor_count > MIN_EXACT_FLOOR_FRACTION * depth.size
            if self._detect_errors(depth, camera, floating_count, count):
                noise = estimate_noise(to_inverse_depth(depth))
                self.depth_noise = max(noise, MIN_NOISE_PER_METRE)
        if is_floor_exact and not self.depth_noise:
            self._exact_floor_index = count
        # An exact mount stays exact while a wall hides the floor, or the robot is on a ramp.
        is_exact = count - self._exact_floor_index < MAX_FRAMES_WITHOUT_EXACT_FLOOR
        if count == self._exact_floor_index:
            self.floor.accept_stated_mount()
        elif self.depth_noise or not is_exact:
            self.floor.update(depth, camera, pose)

    def _detect_errors(
        self, depth: np.ndarray, camera: CameraModel, floating_count: int, frame_index: int
    ) -> bool:
        """Return whether the keyframe, with those before it, shows a sensor's errors.

        Small objects look like outliers in about one exact frame in 500. After the first
        keyframes, a few outliers therefore count only in SUSPECT_FRAME_COUNT frames in a row.
        """
        is_initial = frame_index < AUDITED_FRAME_COUNT
        excess = floating_count / MIN_FLOATING_PIXEL_COUNT
        if is_initial or self._suspect_frame_count or frame_index % AUDIT_INTERVAL == 0:
            if estimate_noise(to_inverse_depth(depth)) > MAX_EXACT_NOISE_PER_METRE:
                return True
            fraction = find_outliers(depth, camera.intrinsics.fx).mean()
            excess = max(excess, fraction / MAX_EXACT_OUTLIER_FRACTION)
        self._suspect_frame_count = self._suspect_frame_count + 1 if excess >= 1 else 0
        min_frame_count = 1 if is_initial or excess >= CERTAIN_EXCESS else SUSPECT_FRAME_COUNT
        return self._suspect_frame_count >= min_frame_count

    def _rectify_color(self, view: View, color: CameraImage) -> View:
        camera = self.floor.correct_camera(color.camera_model)
        if camera is color.camera_model:
            return replace(view, camera_height=camera.position[2])
        width = min(max(view.rgb.shape[1], Camera.width), self._width)
        rgb, mask = reproject_image(color.pixels, camera, width)
        if color.pixels is view.rgb and view.validity_mask is not None:
            given = view.get_validity_mask(*view.rgb.shape[1::-1]) * np.uint8(255)
            mask &= reproject_image(given, camera, Camera.width)[0] > 127
        return replace(view, rgb=rgb, validity_mask=mask, camera_height=camera.position[2])

    def _filter_depth(self, depth: np.ndarray, camera: CameraModel) -> np.ndarray:
        """Return (H, W) inverse metres without outliers, smoothed within each surface."""
        inverse = to_inverse_depth(depth)
        if not self.depth_noise:
            return inverse
        inverse[find_outliers(depth, camera.intrinsics.fx)] = 0
        if self.depth_noise < MIN_SMOOTHED_NOISE_PER_METRE:
            return inverse
        sigma = SMOOTHING_NOISE_FACTOR * self.depth_noise
        smoothed = cv2.bilateralFilter(
            inverse, SMOOTHING_DIAMETER_PIXELS, sigma, SMOOTHING_DIAMETER_PIXELS
        )
        return smoothed * (inverse > 0)


def fill_depth_holes(view: View) -> View:
    """Return a rectified `view` for perception, with holes filled from surfaces of their colour.

    The map itself does not use the filled pixels.
    """
    if view.depth is None or not (view.depth_noise or view.validity_mask is not None):
        return view
    return replace(view, depth=inpaint_depth(view.depth, view.rgb))


def _get_original(level: np.ndarray, source: ImageSource | None, height: float) -> CameraImage:
    """Return the image that `level` was reprojected from, unless a caller has replaced `level`."""
    if source is not None and source.level is level:
        return source.original
    return CameraImage(level, CameraModel.from_level_image(*level.shape[1::-1], height))


@njit(cache=True, nogil=True)
def _inspect_depth(depth: np.ndarray, slopes: np.ndarray, height: float) -> tuple[int, int]:
    """Return the counts of floating and of exact floor pixels. With a hole, all count as floating.

    `slopes` maps a homogeneous pixel to the height that its ray gains per metre of depth.
    """
    floor_count, floating_count, radius = 0, 0, FLOATING_RADIUS_PIXELS
    for v in range(radius, depth.shape[0] - radius):
        for u in range(radius, depth.shape[1] - radius):
            z = depth[v, u]
            if not z > 0:
                return depth.size, 0
            point_height = height + z * (slopes[0] * u + slopes[1] * v + slopes[2])
            floor_count += abs(point_height) < EXACT_FLOOR_TOLERANCE * z
            left, right = depth[v, u - radius], depth[v, u + radius]
            if min(abs(z - left), abs(z - right)) < FLOATING_DEPTH_FRACTION * z or z == np.inf:
                continue
            floating_count += _is_floating(depth, v, u)
    return floating_count, floor_count


@njit(inline="always")
def _is_floating(depth: np.ndarray, v: int, u: int) -> bool:
    """Return whether the ring around a pixel is planar, and the pixel is far from that plane."""
    radius, low, high = FLOATING_RADIUS_PIXELS, np.inf, 0.0
    for offset in range(-radius, radius):
        for dv, du in ((radius, offset), (-offset, radius)):
            first, second = depth[v + dv, u + du], depth[v - dv, u - du]
            if not (first > 0 and second > 0):
                return False
            # On a plane, the inverse depths of all opposite pairs have the same mean.
            mean = (1 / first + 1 / second) / 2
            low, high = min(low, mean), max(high, mean)
    is_planar = high - low < PLANE_TOLERANCE_FRACTION * high
    return is_planar and abs(depth[v, u] * high - 1) > FLOATING_DEPTH_FRACTION
