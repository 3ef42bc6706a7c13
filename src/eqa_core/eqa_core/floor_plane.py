"""Estimates a depth camera's mount error from the floor plane, while the robot drives.

With rays r in the stated body frame and the stated camera height h, a plane has the inverse depth
w = (r . e - r_z) / h. The error vector e is 0 for the stated floor, and is linear in w, whose
noise does not depend on the range. Each frame gives a robust least-squares fit of e. The mount is
the consensus of the recent fits; a frame's own fit corrects its vibration.
"""

import math
from collections import deque
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from eqa_core.camera_model import CameraModel
from eqa_core.depth_filter import decimate_depth, to_inverse_depth
from eqa_core.motion import Pose

# A plane outside these limits is not the floor.
MAX_TILT_RADIANS = math.radians(9)  # pitch and roll combined
MIN_HEIGHT_ERROR_METRES = -0.13
MAX_HEIGHT_ERROR_METRES = 0.23  # includes a base frame that is above the floor
MIN_CAMERA_HEIGHT_METRES = 0.03
# Standard deviations: of the stated mount, and of one frame about the true mount.
PRIOR_TILT_STD_RADIANS = math.radians(3)
PRIOR_HEIGHT_STD_METRES = 0.05
VIBRATION_TILT_STD_RADIANS = math.radians(0.4)
VIBRATION_HEIGHT_STD_METRES = 0.004

SAMPLING_FOCAL_LENGTH_PIXELS = 60.0  # at least; the image is decimated to this
SAMPLE_SPACING_RADIANS = 0.045
MAX_RANGE_METRES = 5.0
SLOPE_TOLERANCE_FRACTION = 0.4  # of the floor's vertical gradient in inverse depth
INLIER_TOLERANCE_PER_METRE = 0.014  # of inverse depth
INLIER_TOLERANCE_METRES = 0.01  # of height, added to it
INLIER_MEDIAN_FACTOR = 4.0  # narrows the tolerance to this multiple of the median residual
MIN_RESIDUAL_PER_METRE = 1e-4
NOISE_CORRELATION_FACTOR = 1.5  # adjacent samples are not independent
MIN_INLIER_COUNT = 10
REFINEMENT_ITERATIONS = 3
# RANSAC runs if the current estimate explains less than TRACKED_FRACTION of the samples, and its
# plane replaces the tracked one if it has REPLACEMENT_FACTOR times as many inliers.
TRACKED_FRACTION = 0.6
REPLACEMENT_FACTOR = 2.5
RANSAC_TRIPLES = np.random.default_rng(0).random((64, 3))  # fixed, for reproducible episodes

HISTORY_LENGTH = 48  # fits, at distinct poses
MIN_FIT_SPACING = 0.1  # metres or radians; a nearer fit replaces the previous one
CONSENSUS_SCALE = 6.0  # squared Mahalanobis distance at which a fit's weight is a quarter
MAX_VIBRATION_DISTANCE = 25.0  # squared Mahalanobis; a farther fit is a ramp or another surface
MAX_BODY_TILT_HEIGHT_METRES = 0.035  # a tilted plane that passes this near the wheels is the floor
MIN_BODY_TILT_INLIER_COUNT = 20
MAX_CALIBRATED_TILT_STD_RADIANS = math.radians(1)
NEGLIGIBLE_ERROR = 1e-3  # radians, or a fraction of the height; the stated mount is then used


class MountError(NamedTuple):
    """The true mount minus the stated mount."""

    pitch: float = 0.0  # radians; positive looks down
    roll: float = 0.0  # radians; positive lowers the right side
    height: float = 0.0  # metres


class _PlaneFit(NamedTuple):
    error: np.ndarray  # (3,)
    information: np.ndarray  # (3, 3) inverse covariance
    inlier_count: int


class _SampleGrid(NamedTuple):
    """Arrays of shape (rows, columns), with the image's bottom row first."""

    indices: np.ndarray  # into the flattened image
    rays: np.ndarray  # (rows, columns, 3)
    horizontal: np.ndarray  # the rays' horizontal lengths
    slopes: np.ndarray  # rise per horizontal metre
    slope_steps: np.ndarray  # (rows - 1, columns), to the next row


class FloorEstimator:
    """The mount error of one depth camera. Call `update` with each frame."""

    def __init__(self, follow_body_tilt: bool = False) -> None:
        """With `follow_body_tilt`, a frame taken on a bump is corrected by its own fit."""
        self._follow_body_tilt = follow_body_tilt
        self.is_floor_visible = False  # in the latest frame
        self.tilt_std = PRIOR_TILT_STD_RADIANS  # radians, of `mount_error`
        self._mount, self._frame = np.zeros(3), np.zeros(3)  # error vectors
        self._fits: deque[_PlaneFit] = deque(maxlen=HISTORY_LENGTH)
        self._fit_pose: Pose | None = None
        self._height = 1.0  # stated, in metres

    @property
    def mount_error(self) -> MountError:
        """The consensus of the recent frames; zero until the floor has been seen."""
        normal, height = _to_plane(self._mount, self._height)
        return MountError(-math.asin(normal[0]), math.asin(normal[1]), height - self._height)

    @property
    def is_calibrated(self) -> bool:
        """Whether enough floor has been seen to determine the tilt to within a degree."""
        return self.tilt_std < MAX_CALIBRATED_TILT_STD_RADIANS

    def update(
        self, depth: np.ndarray, camera: CameraModel, pose: Pose | None = None
    ) -> CameraModel:
        """Fit the floor in (H, W) `depth`, in metres, and return `correct_camera(camera)`.

        Outliers need not be removed first. With the odometry `pose`, a robot that stands in front
        of a ramp does not come to take it for the floor.
        """
        self._height = camera.position[2]
        prior = _make_covariance(PRIOR_TILT_STD_RADIANS, PRIOR_HEIGHT_STD_METRES, self._height)
        samples = _sample_horizontal_surfaces(depth, camera)
        fit = _fit_floor(*samples, self._mount, _invert_matrix(prior), self._height)
        self.is_floor_visible, self._frame = fit is not None, self._mount
        if fit is not None:
            self._add_fit(fit, pose, prior)
        return self.correct_camera(camera)

    def accept_stated_mount(self) -> None:
        """Discard the estimate, because the caller has found the floor exactly where stated."""
        self.is_floor_visible, self.tilt_std = True, 0.0
        self._mount = self._frame = np.zeros(3)
        self._fits.clear()
        self._fit_pose = None

    def correct_camera(self, camera: CameraModel) -> CameraModel:
        """Return `camera` with the latest frame's error removed; itself if that is negligible.

        `camera` may be any camera on the same mount, such as the colour camera.
        """
        if np.abs(self._frame).max() < NEGLIGIBLE_ERROR:
            return camera
        (x, y, z), height = _to_plane(self._frame, self._height)
        cross = np.array([[0, 0, -x], [0, 0, -y], [x, y, 0]])
        rotation = (np.eye(3) + cross + cross @ cross / (1 + z)) @ camera.rotation
        height = max(camera.position[2] + height - self._height, MIN_CAMERA_HEIGHT_METRES)
        position = (*camera.position[:2], height)
        return CameraModel(camera.intrinsics, position, tuple(rotation.ravel().tolist()))

    def get_diagnostics(self) -> dict[str, object]:
        """Return the estimate as /diagnostics keys and values."""
        error = self.mount_error
        return {
            "floor plane": "estimated" if self.is_calibrated else "not seen yet",
            "camera pitch error (deg)": math.degrees(error.pitch) + 0.0,
            "camera roll error (deg)": math.degrees(error.roll) + 0.0,
            "camera height error (m)": error.height,
        }

    def _add_fit(self, fit: _PlaneFit, pose: Pose | None, prior: np.ndarray) -> None:
        vibration = _make_covariance(
            VIBRATION_TILT_STD_RADIANS, VIBRATION_HEIGHT_STD_METRES, self._height
        )
        information = _invert_matrix(np.eye(3) + fit.information @ vibration) @ fit.information
        motion = pose and self._fit_pose and self._fit_pose.relative_pose_to(pose)
        if motion and max(map(abs, motion)) < MIN_FIT_SPACING:
            self._fits.pop()
        else:
            self._fit_pose = pose
        self._fits.append(fit._replace(information=information))
        self._mount, covariance = _find_consensus(self._fits, self._mount, _invert_matrix(prior))
        self.tilt_std = math.sqrt(max(covariance[0, 0], covariance[1, 1]))
        offset, self._frame = fit.error - self._mount, self._mount
        if offset @ information @ offset < MAX_VIBRATION_DISTANCE:
            total = fit.information + _invert_matrix(covariance + vibration)
            self._frame = self._mount + _invert_matrix(total) @ fit.information @ offset
        elif (
            self._follow_body_tilt
            and fit.inlier_count >= MIN_BODY_TILT_INLIER_COUNT
            and abs(offset[2]) * self._height < MAX_BODY_TILT_HEIGHT_METRES
        ):
            self._frame = fit.error


def _invert_matrix(matrix: np.ndarray) -> np.ndarray:
    return cv2.invert(matrix)[1]  # for 3 x 3, a tenth of NumPy's overhead


@lru_cache(8)
def _make_covariance(tilt_std: float, height_std: float, height: float) -> np.ndarray:
    return np.diag([tilt_std**2, tilt_std**2, (height_std / height) ** 2])


def _to_plane(error: np.ndarray, stated_height: float) -> tuple[list[float], float]:
    """Return the plane's upward unit normal, and the camera's height above it in metres."""
    x, y, z = error.tolist()
    length = math.hypot(x, y, 1 - z)
    return [-x / length, -y / length, (1 - z) / length], stated_height / length


def _is_within_limits(errors: np.ndarray, height: float) -> np.ndarray:
    """Return the (...) mask of the (..., 3) error vectors whose planes could be the floor."""
    horizontal, vertical = np.hypot(errors[..., 0], errors[..., 1]), 1 - errors[..., 2]
    heights = height / np.hypot(horizontal, vertical).clip(min=1e-6)
    return (
        (horizontal < math.tan(MAX_TILT_RADIANS) * vertical)
        & (heights > max(height + MIN_HEIGHT_ERROR_METRES, MIN_CAMERA_HEIGHT_METRES))
        & (heights < height + MAX_HEIGHT_ERROR_METRES)
    )


@lru_cache(4)
def _compute_sample_grid(camera: CameraModel) -> _SampleGrid:
    intrinsics = camera.intrinsics
    stride = max(round(SAMPLE_SPACING_RADIANS * intrinsics.fy), 1)
    rows = np.arange(intrinsics.height - 2, 0, -stride)
    columns = np.arange(1, intrinsics.width - 1, stride)
    rays = camera.compute_rays(rows, columns)
    horizontal = np.hypot(rays[..., 0], rays[..., 1])
    slopes = rays[..., 2] / horizontal
    indices = rows[:, None] * intrinsics.width + columns
    return _SampleGrid(indices, rays, horizontal, slopes, np.diff(slopes, axis=0).clip(min=1e-6))


def _sample_horizontal_surfaces(
    depth: np.ndarray, camera: CameraModel
) -> tuple[np.ndarray, np.ndarray]:
    """Return (N, 3) rays and (N,) inverse depths of the samples that could be on the floor."""
    depth, camera = decimate_depth(depth, camera, SAMPLING_FOCAL_LENGTH_PIXELS)
    indices, rays, horizontal, slopes, slope_steps = _compute_sample_grid(camera)
    inverse = cv2.medianBlur(to_inverse_depth(depth), 3).take(indices).astype(float)
    height = camera.position[2]
    # Up an image column, horizontal distance grows on the floor and is constant on a wall.
    nearness = inverse / horizontal
    gradients = (nearness[:-1] - nearness[1:]) / slope_steps
    min_height = max(height + MIN_HEIGHT_ERROR_METRES, MIN_CAMERA_HEIGHT_METRES)
    is_level = (gradients > (1 - SLOPE_TOLERANCE_FRACTION) / (height + MAX_HEIGHT_ERROR_METRES)) & (
        gradients < (1 + SLOPE_TOLERANCE_FRACTION) / min_height
    )
    tilt = math.tan(MAX_TILT_RADIANS)
    is_level &= (nearness[1:] > 0) & (nearness[:-1] > 1 / MAX_RANGE_METRES)
    is_level &= (slopes - tilt < -min_height * nearness)[:-1]
    return rays[:-1][is_level], inverse[:-1][is_level]


def _fit_floor(
    rays: np.ndarray, inverse: np.ndarray, initial: np.ndarray, prior: np.ndarray, height: float
) -> _PlaneFit | None:
    """Return the plane near `initial`, unless another within the limits has far more inliers."""
    if len(rays) < MIN_INLIER_COUNT:
        return None
    targets = height * inverse + rays[:, 2]
    tolerances = height * INLIER_TOLERANCE_PER_METRE + INLIER_TOLERANCE_METRES * inverse
    tracked = _refine_plane(rays, targets, tolerances, initial, prior, height)
    tracked_count = tracked.inlier_count if tracked else 0
    if tracked_count > TRACKED_FRACTION * len(rays):
        return tracked
    triples = (RANSAC_TRIPLES * len(rays)).astype(int)
    transposed = rays[triples].swapaxes(1, 2)
    hypotheses = np.linalg.solve(
        transposed @ rays[triples] + 1e-6 * np.eye(3), transposed @ targets[triples, None]
    )[..., 0]
    counts = (np.abs(hypotheses @ rays.T - targets) < tolerances).sum(axis=1)
    counts *= _is_within_limits(hypotheses, height)
    if counts.max() < max(REPLACEMENT_FACTOR * tracked_count, MIN_INLIER_COUNT):
        return tracked
    return _refine_plane(rays, targets, tolerances, hypotheses[counts.argmax()], prior, height)


def _refine_plane(
    rays: np.ndarray,
    targets: np.ndarray,
    tolerances: np.ndarray,
    error: np.ndarray,
    prior: np.ndarray,
    height: float,
) -> _PlaneFit | None:
    """Return the least-squares fit to the inliers of `error`; None if it is not a floor."""
    residuals, regularizer = np.abs(rays @ error - targets), prior @ error
    for _ in range(REFINEMENT_ITERATIONS):
        is_inlier = residuals < tolerances
        if (count := int(np.count_nonzero(is_inlier))) < MIN_INLIER_COUNT:
            return None
        median = np.partition(residuals[is_inlier], count // 2)[count // 2]
        median = max(median, MIN_RESIDUAL_PER_METRE * height)
        is_inlier &= residuals < INLIER_MEDIAN_FACTOR * median
        # The median absolute value of a standard normal variable is 1 / 1.48.
        weighted = rays.T * (is_inlier / (1.48 * NOISE_CORRELATION_FACTOR * median) ** 2)
        information = weighted @ rays
        error = _invert_matrix(information + prior) @ (weighted @ targets + regularizer)
        residuals = np.abs(rays @ error - targets)
    return _PlaneFit(error, information, count) if _is_within_limits(error, height) else None


def _find_consensus(
    fits: deque[_PlaneFit], previous: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the robust mean of `fits` and its covariance, from `previous` or the newest fit."""
    errors, informations, counts = map(np.array, zip(*fits, strict=True))
    information_vectors = (informations @ errors[..., None])[..., 0]

    def compute_weights(mean: np.ndarray) -> np.ndarray:
        distances = np.einsum("ni,nij,nj->n", errors - mean, informations, errors - mean)
        return (1 + distances / CONSENSUS_SCALE) ** -2

    def compute_mean(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        covariance = _invert_matrix(informations.T @ weights + prior)
        return covariance @ (weights @ information_vectors), covariance

    weights = max(map(compute_weights, (previous, errors[-1])), key=np.sqrt(counts).dot)
    mean, _ = compute_mean(weights)
    return compute_mean(compute_weights(mean))
