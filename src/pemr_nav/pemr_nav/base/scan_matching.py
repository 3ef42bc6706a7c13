"""Corrects odometry by matching the vertical surfaces in depth images to recent keyframes.

Hazards leave a camera's view before the robot reaches them. With 5% of wheel slip, one full turn
would displace a remembered stairwell that is 1 m away by 0.3 m.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit
from numpy.lib.stride_tricks import sliding_window_view

from eqa_core.motion import ORIGIN, Pose
from pemr_nav.base.depth_frame import DepthFrame, get_ground_band, multiply_vector
from pemr_nav.base.odometry_calibration import OdometryCalibration

# Bins are uniform in y / x from the camera, in which a wall's 1 / x is linear.
BIN_WIDTH = 0.025
MAX_BIN_SLOPE = 2.0
BIN_COUNT = round(2 * MAX_BIN_SLOPE / BIN_WIDTH)
MAX_BIN_SAMPLES = 256
MIN_BIN_SAMPLES = 6
MIN_SURFACE_FRACTION = 0.3  # of a bin's samples that must lie at its median range
SURFACE_TOLERANCE_FRACTION = 0.015  # of 1 / x
SURFACE_STDS = 2.5
MAX_MATCH_RANGE_METRES = 6.0
MAX_SURFACE_HEIGHT_METRES = 2.0
LINE_RADIUS_BINS = 3
AVERAGED_NOISE_FRACTION = 0.35  # of a pixel's noise that remains in a bin's mean
MIN_POINT_STD_METRES = 0.004
CORRELATION_FACTOR = 6.0  # adjacent bins are not independent
ITERATION_COUNT = 6
INITIAL_GATE_METRES = 0.08  # the robust kernel's extra scale, halved per iteration
MIN_INLIER_COUNT = 8
# Standard deviations of odometry since the last anchor.
MIN_POSITION_STD_METRES = 0.01
MIN_YAW_STD_RADIANS = 0.015  # includes the latency of depth in a turn
SLIP_STD_FRACTION = 0.08
DRIFT_STD_RADIANS_PER_METRE = 0.04
KEYFRAME_SPACING_METRES = 0.4
KEYFRAME_SPACING_RADIANS = 0.4
KEYFRAME_COUNT = 32
# The wheels spin if depth confirms less than MIN_GRIP_FRACTION of SLIP_WINDOW_METRES of odometry,
# twice in a row. One such window also occurs when the body tilts on a bump.
SLIP_WINDOW_METRES = 0.035
MIN_GRIP_FRACTION = 0.25


class _Keyframe(NamedTuple):
    pose: Pose  # corrected
    eye: np.ndarray  # (2,) the camera's position in the body frame
    lines: np.ndarray  # (BIN_COUNT, 3) unit normal and offset from the eye; zero where none fits


class ScanMatcher:
    """Maps odometry poses to corrected poses. The two frames coincide at first."""

    def __init__(self) -> None:
        self.is_slipping, self._has_grip = False, True
        self._calibration = OdometryCalibration()
        self._keyframes: list[_Keyframe] = []
        # Each is a pair of an odometry pose and its corrected pose.
        self._latest = self._anchor = self._slip_reference = ORIGIN, ORIGIN

    def correct_pose(self, odometry: Pose) -> Pose:
        """Return the corrected pose of an `odometry` pose."""
        return self._extrapolate_pose(self._latest, odometry)

    def update(self, odometry: Pose, frame: DepthFrame) -> Pose:
        """Match the body-frame `frame`, captured at `odometry`, and return the corrected pose."""
        pose, self.is_slipping = self.correct_pose(odometry), False
        points, eye = _extract_surface_points(frame), frame.position[:2]
        motion = self._anchor[0].relative_pose_to(odometry)
        keyframe = next((k for k in self._keyframes if _is_near(k.pose, pose)), None)
        keyframe = keyframe or (self._keyframes[-1] if self._keyframes else None)
        matched = None
        if keyframe:
            distance = math.hypot(motion.x, motion.y)
            position_std = MIN_POSITION_STD_METRES + SLIP_STD_FRACTION * distance
            yaw_std = MIN_YAW_STD_RADIANS + SLIP_STD_FRACTION * abs(motion.yaw)
            yaw_std += DRIFT_STD_RADIANS_PER_METRE * distance
            stds = np.array([position_std, position_std, yaw_std])
            prior = self._extrapolate_pose(self._anchor, odometry)
            matched = _align_points(points, eye, keyframe, frame.noise, pose, prior, stds)
        pose = matched or pose
        self._latest = odometry, pose
        if matched and not _is_near(ORIGIN, motion):
            self._calibration.add_motion(motion, self._anchor[1].relative_pose_to(pose))
        if not (matched and _is_near(ORIGIN, motion)):
            self._anchor = odometry, pose
        if not matched:  # the scene has changed, or shows too little
            self._keyframes = [k for k in self._keyframes if not _is_near(k.pose, pose)]
        if not (matched and keyframe and _is_near(keyframe.pose, pose)):
            self._keyframes.append(_Keyframe(pose, eye, _fit_lines(points, frame.noise)))
            del self._keyframes[:-KEYFRAME_COUNT]
        self._check_slip(odometry, pose)
        return pose

    def _extrapolate_pose(self, reference: tuple[Pose, Pose], odometry: Pose) -> Pose:
        motion = reference[0].relative_pose_to(odometry)
        return reference[1].compose(self._calibration.correct_motion(motion))

    def _check_slip(self, odometry: Pose, pose: Pose) -> None:
        wheel_metres = self._slip_reference[0].relative_pose_to(odometry).x
        if abs(wheel_metres) > SLIP_WINDOW_METRES:
            body_metres = math.dist(self._slip_reference[1][:2], pose[:2])
            had_grip, self._has_grip = (
                self._has_grip,
                body_metres >= MIN_GRIP_FRACTION * wheel_metres,
            )
            self.is_slipping = not (had_grip or self._has_grip)
            self._slip_reference = odometry, pose


def _is_near(first: Pose, second: Pose) -> bool:
    x, y, yaw = first.relative_pose_to(second)
    return math.hypot(x, y) < KEYFRAME_SPACING_METRES and abs(yaw) < KEYFRAME_SPACING_RADIANS


def _extract_surface_points(frame: DepthFrame) -> np.ndarray:
    """Return (BIN_COUNT, 2): y / x and 1 / x of each bin's main vertical surface, or zeros."""
    slopes, nearness = np.zeros((2, BIN_COUNT, MAX_BIN_SAMPLES), np.float32)
    counts, points = np.zeros(BIN_COUNT, np.int64), np.zeros((BIN_COUNT, 2))
    _bin_raised_pixels(frame, slopes, nearness, counts)
    width = max(counts.max(), 1)
    medians = np.sort(nearness[:, :width])[np.arange(BIN_COUNT), width - 1 - counts // 2]
    _average_near_medians(slopes, nearness, counts, medians, frame.noise, points)
    return points


@njit(cache=True, fastmath=True, error_model="numpy")
def _bin_raised_pixels(
    frame: DepthFrame, slopes: np.ndarray, nearness: np.ndarray, counts: np.ndarray
) -> None:
    inverse = frame.inverse
    for v in range(0, inverse.shape[0], 2):
        for u in range(inverse.shape[1]):
            x, y, z = multiply_vector(frame.unprojection, u, v, 1.0)
            if inverse[v, u] * MAX_MATCH_RANGE_METRES <= x or abs(y) >= MAX_BIN_SLOPE * x:
                continue
            height = frame.position[2] + z / inverse[v, u]
            index = min(int((y / x + MAX_BIN_SLOPE) / BIN_WIDTH), BIN_COUNT - 1)
            is_raised = get_ground_band(x / inverse[v, u]) < height < MAX_SURFACE_HEIGHT_METRES
            if is_raised and counts[index] < MAX_BIN_SAMPLES:
                slopes[index, counts[index]] = y / x
                nearness[index, counts[index]] = inverse[v, u] / x
                counts[index] += 1


@njit(cache=True, fastmath=True)
def _average_near_medians(
    slopes: np.ndarray,
    nearness: np.ndarray,
    counts: np.ndarray,
    medians: np.ndarray,
    noise: float,
    points: np.ndarray,
) -> None:
    for index in range(BIN_COUNT):
        tolerance = SURFACE_STDS * noise + SURFACE_TOLERANCE_FRACTION * medians[index]
        slope_sum, nearness_sum, count = 0.0, 0.0, 0
        for n in range(counts[index]):
            if abs(nearness[index, n] - medians[index]) < tolerance:
                slope_sum += slopes[index, n]
                nearness_sum += nearness[index, n]
                count += 1
        if count >= MIN_BIN_SAMPLES and count >= MIN_SURFACE_FRACTION * counts[index]:
            points[index, 0], points[index, 1] = slope_sum / count, nearness_sum / count


def _fit_lines(points: np.ndarray, noise: float) -> np.ndarray:
    """Return `_Keyframe.lines`. 1 / x = a + b y / x is the line a x + b y = 1."""
    padded = np.pad(points, ((LINE_RADIUS_BINS, LINE_RADIUS_BINS), (0, 0)))
    slopes, nearness = sliding_window_view(padded, 2 * LINE_RADIUS_BINS + 1, 0).swapaxes(0, 1)
    offsets = slopes - slopes.mean(axis=1, keepdims=True)
    b = (offsets * nearness).sum(axis=1) / (offsets**2).sum(axis=1).clip(min=1e-12)
    a = nearness.mean(axis=1) - b * slopes.mean(axis=1)
    residuals = np.abs(a[:, None] + b[:, None] * slopes - nearness).max(axis=1)
    tolerances = SURFACE_STDS * AVERAGED_NOISE_FRACTION * noise
    tolerances += SURFACE_TOLERANCE_FRACTION / 2 * points[:, 1]
    is_line = (nearness.min(axis=1) > 0) & (residuals < tolerances)
    scales = is_line / np.hypot(a, b).clip(min=1e-12)
    return np.column_stack([a * scales, b * scales, scales])


def _align_points(
    points: np.ndarray,
    eye: np.ndarray,
    keyframe: _Keyframe,
    noise: float,
    initial: Pose,
    prior: Pose,
    prior_stds: np.ndarray,
) -> Pose | None:
    """Return the pose that best fits `points` and `prior`; None if too few points match."""
    pose, mean = (np.array(keyframe.pose.relative_pose_to(p)) for p in (initial, prior))
    mean[2] = pose[2] + math.remainder(mean[2] - pose[2], math.tau)
    inlier_count = 0
    for iteration in range(ITERATION_COUNT):
        hessian, gradient = np.diag(prior_stds**-2), (pose - mean) / prior_stds**2
        gate = INITIAL_GATE_METRES * 0.5**iteration
        inlier_count = _add_residuals(
            points, eye, keyframe.lines, keyframe.eye, noise, gate, pose, hessian, gradient
        )
        pose -= cv2.invert(hessian)[1] @ gradient  # for 3 x 3, faster than NumPy
    return keyframe.pose.compose(Pose(*pose.tolist())) if inlier_count >= MIN_INLIER_COUNT else None


@njit(cache=True)
def _add_residuals(
    points: np.ndarray,
    eye: np.ndarray,
    lines: np.ndarray,
    keyframe_eye: np.ndarray,
    noise: float,
    gate: float,
    pose: np.ndarray,
    hessian: np.ndarray,
    gradient: np.ndarray,
) -> int:
    """Add the point-to-line terms at `pose` to the normal equations. Return the inlier count."""
    cos, sin, inlier_count = math.cos(pose[2]), math.sin(pose[2]), 0
    for index in range(BIN_COUNT):
        if points[index, 1] <= 0:
            continue
        depth = 1 / points[index, 1]
        forward, left = eye[0] + depth, eye[1] + depth * points[index, 0]
        arm_x, arm_y = cos * forward - sin * left, sin * forward + cos * left
        x, y = pose[0] + arm_x - keyframe_eye[0], pose[1] + arm_y - keyframe_eye[1]
        if abs(y) >= MAX_BIN_SLOPE * x:
            continue
        line = lines[min(int((y / x + MAX_BIN_SLOPE) / BIN_WIDTH), BIN_COUNT - 1)]
        if line[2] == 0:
            continue
        residual = line[0] * x + line[1] * y - line[2]
        std = MIN_POINT_STD_METRES + AVERAGED_NOISE_FRACTION * noise * x * line[2]
        scale = SURFACE_STDS * std + gate
        inlier_count += abs(residual) < scale
        weight = 1 / (CORRELATION_FACTOR * std**2 * (1 + (residual / scale) ** 2) ** 2)
        jacobian = line[0], line[1], line[1] * arm_x - line[0] * arm_y
        for i in range(3):
            gradient[i] += weight * jacobian[i] * residual
            for j in range(3):
                hessian[i, j] += weight * jacobian[i] * jacobian[j]
    return inlier_count
