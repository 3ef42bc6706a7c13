"""Reduces a keyframe's depth and laser scan to surfels: upright surface patches in plan view."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit

from eqa_core.camera import Camera
from eqa_core.laser_scan import ScanPoints
from eqa_core.motion import Pose
from eqa_perception.cell_grid import CELL_SIZE_PIXELS, COLUMNS, ROWS
from eqa_perception.mapping.measurement import PIXEL_RAYS, FrameMeasurement

# Columns of a surfel. The normal points into free space. PRECISION is an inverse variance along
# it, and LENGTH is in metres. The last three columns are used only on a map.
X, Y, NORMAL_X, NORMAL_Y, BAND, PRECISION, LENGTH, LABEL, COLOR = range(9)
LABEL_VOTES, MISS_COUNT, NODE = range(COLOR + 3, COLOR + 6)
SURFEL_WIDTH = NODE + 1
NO_LABEL = -1  # of a laser's surfel, which has no colour either

BAND_EDGES_METRES = np.array([0.15, 0.52, 0.98, 1.45, 1.95])  # heights above the floor
LASER_BAND = len(BAND_EDGES_METRES) - 1
BAND_COUNT = LASER_BAND + 1
MAX_SURFEL_RANGE_METRES = 6.0
MIN_LASER_RANGE_METRES = 0.3  # nearer returns may be the robot's body
MAX_LASER_BEAM_COUNT = 360
SURFEL_SPACING_METRES = 0.07
FIT_RADIUS_METRES = 0.16
MIN_FIT_RADIUS_RAYS = 2
MAX_FIT_RADIUS_RAYS = 8
MIN_UPRIGHT_PIXEL_COUNT = 3
UPRIGHT_TOLERANCE_METRES = 0.03
MIN_INCIDENCE_COSINE = 0.25
BASE_STD_METRES = 0.015
MIN_NOISE_PER_METRE = 0.002  # as View.depth_noise; also covers a camera's systematic error
AVERAGED_NOISE_FRACTION = 0.5  # of a pixel's noise that remains in a column's mean
COLUMN_STRIDE = 2
COLUMN_SLOPES = PIXEL_RAYS[0, :, 1].astype(float)
ROW_SLOPES = PIXEL_RAYS[:, 0, 2].astype(float)
COLUMN_ANGLE_RADIANS = COLUMN_STRIDE / Camera().focal_length


class RangeScan(NamedTuple):
    """In the frame of the camera's position on the floor."""

    surfels: np.ndarray  # (N, SURFEL_WIDTH)
    rays: np.ndarray  # (M, 5) start x and y, end x and y, and band, of segments that are free


def extract_range_scan(
    measurement: FrameMeasurement, laser: ScanPoints | None, camera_offset: Pose
) -> RangeScan:
    """Return the scan of measured depth and `laser`. Predicted depth is too inaccurate to use."""
    scans = [RangeScan(np.zeros((0, SURFEL_WIDTH)), np.zeros((0, 5)))]
    if measurement.measured_depth is not None:
        colors = cv2.resize(measurement.rgb, (COLUMNS, ROWS), interpolation=cv2.INTER_AREA)
        labels = np.where(measurement.is_valid, measurement.classes.argmax(axis=1), NO_LABEL)
        appearance = np.column_stack([labels, colors.reshape(-1, 3)]).astype(float)
        noise = max(AVERAGED_NOISE_FRACTION * measurement.depth_noise, MIN_NOISE_PER_METRE)
        height = float(measurement.camera_height)
        depth = measurement.measured_depth
        scans.append(RangeScan(*_extract_depth_scan(depth, appearance, height, noise)))
    if laser is not None:
        scans.append(_extract_laser_scan(laser, camera_offset))
    return RangeScan(*map(np.concatenate, zip(*scans, strict=True)))


def transform_surfels(surfels: np.ndarray, pose: Pose) -> np.ndarray:
    """Return a copy of the `surfels` of the frame `pose`, in its parent frame."""
    result = surfels.copy()
    result[:, :NORMAL_X] = pose.transform_points(surfels[:, :NORMAL_X])
    result[:, NORMAL_X:BAND] = Pose(0, 0, pose.yaw).transform_points(surfels[:, NORMAL_X:BAND])
    return result


def _extract_laser_scan(laser: ScanPoints, camera_offset: Pose) -> RangeScan:
    origin = laser.origin[:2] - np.array(camera_offset[:2])
    offsets = laser.points[:, :2] - laser.origin[:2]
    offsets = offsets[np.hypot(*offsets.T) > MIN_LASER_RANGE_METRES]
    offsets = offsets[:: max(math.ceil(len(offsets) / MAX_LASER_BEAM_COUNT), 1)]
    angles = np.abs(np.diff(np.arctan2(offsets[:, 1], offsets[:, 0])))
    step = max(float(np.median(angles)) if len(angles) else 0, 1e-3)
    returns = np.zeros((len(offsets), 6))
    returns[:, :2], returns[:, 2] = offsets, NO_LABEL
    surfels = _fit_surfels(returns, step, MIN_NOISE_PER_METRE, LASER_BAND)
    surfels[:, :NORMAL_X] += origin
    rays = np.full((len(offsets), 5), float(LASER_BAND))
    rays[:, :2], rays[:, 2:4] = origin, origin + offsets
    return RangeScan(surfels, rays)


@njit(cache=True, nogil=True)
def _extract_depth_scan(
    depth: np.ndarray, appearance: np.ndarray, camera_height: float, noise: float
) -> tuple[np.ndarray, np.ndarray]:
    """Take the nearest surface of each image column in each height band."""
    column_count = depth.shape[1] // COLUMN_STRIDE
    returns, counts = np.zeros((LASER_BAND, column_count, 6)), np.zeros(LASER_BAND, np.int64)
    rays, ray_count = np.empty((LASER_BAND * column_count, 5)), 0
    bands, nearest = np.empty(len(depth), np.int64), np.empty(LASER_BAND)
    for u in range(0, depth.shape[1], COLUMN_STRIDE):
        nearest[:], lowest_slope, highest_slope = np.inf, -1e-3, 1e-3
        for v in range(len(depth)):
            z, bands[v] = depth[v, u], -1
            if z > 0:
                lowest_slope = min(lowest_slope, ROW_SLOPES[v])
                highest_slope = max(highest_slope, ROW_SLOPES[v])
                height = camera_height + z * ROW_SLOPES[v]
                for band in range(LASER_BAND):
                    if BAND_EDGES_METRES[band] <= height < BAND_EDGES_METRES[band + 1]:
                        bands[v], nearest[band] = band, min(nearest[band], z)
        for band in range(LASER_BAND):
            if nearest[band] == np.inf:
                continue
            limit = nearest[band] + UPRIGHT_TOLERANCE_METRES + 4 * noise * nearest[band] ** 2
            total, count, row_sum = 0.0, 0, 0
            for v in range(len(depth)):
                if bands[v] == band and depth[v, u] < limit:
                    total, count, row_sum = total + depth[v, u], count + 1, row_sum + v
            z, slope = total / count, COLUMN_SLOPES[u]
            rise = (BAND_EDGES_METRES[band] + BAND_EDGES_METRES[band + 1]) / 2 - camera_height
            start = rise / (highest_slope if rise > 0 else lowest_slope)  # of the band in view
            if start < z:
                ray = rays[ray_count]
                ray[0], ray[1], ray[2], ray[3], ray[4] = start, start * slope, z, z * slope, band
                ray_count += 1
            if count >= MIN_UPRIGHT_PIXEL_COUNT:
                cell = row_sum // count // CELL_SIZE_PIXELS * COLUMNS + u // CELL_SIZE_PIXELS
                row = returns[band, counts[band]]
                row[0], row[1] = z, z * slope
                for k in range(4):
                    row[2 + k] = appearance[cell, k]
                counts[band] += 1
    surfels = np.empty((0, SURFEL_WIDTH))
    for band in range(LASER_BAND):
        fitted = _fit_surfels(returns[band, : counts[band]], COLUMN_ANGLE_RADIANS, noise, band)
        surfels = np.concatenate((surfels, fitted))
    return surfels, rays[:ray_count]


@njit(cache=True, nogil=True)
def _fit_surfels(returns: np.ndarray, angle_step: float, noise: float, band: int) -> np.ndarray:
    """Fit a line around each of `returns`: rows of x, y, label and colour, in order of bearing."""
    surfels, count, last_x, last_y = np.zeros((len(returns), SURFEL_WIDTH)), 0, np.inf, np.inf
    for i in range(len(returns)):
        x, y = returns[i, 0], returns[i, 1]
        distance = math.sqrt(x * x + y * y)
        is_near_last = (x - last_x) ** 2 + (y - last_y) ** 2 < SURFEL_SPACING_METRES**2
        if is_near_last or distance > MAX_SURFEL_RANGE_METRES:
            continue
        ux, uy, spacing = x / distance, y / distance, distance * angle_step
        radius = int(FIT_RADIUS_METRES / spacing)
        radius = min(max(radius, MIN_FIT_RADIUS_RAYS), MAX_FIT_RADIUS_RAYS)
        # About this ray, a line has the inverse depth intercept + gradient * slope.
        n = sum_s = sum_ss = sum_i = sum_si = sum_ii = 0.0
        for j in range(max(i - radius, 0), min(i + radius + 1, len(returns))):
            forward = returns[j, 0] * ux + returns[j, 1] * uy
            left = returns[j, 1] * ux - returns[j, 0] * uy
            if abs(left) < 1.5 * radius * angle_step * forward:
                slope, inverse = left / forward, 1 / forward
                n, sum_s, sum_ss = n + 1, sum_s + slope, sum_ss + slope**2
                sum_i, sum_si = sum_i + inverse, sum_si + slope * inverse
                sum_ii += inverse**2
        spread = sum_ss - sum_s**2 / max(n, 1.0)
        if n < radius + 2 or spread < angle_step**2 / 4:
            continue
        gradient = (sum_si - sum_s * sum_i / n) / spread
        intercept = (sum_i - gradient * sum_s) / n
        squared_residual = (sum_ii - sum_i**2 / n - gradient**2 * spread) / (n - 2)
        std, norm = BASE_STD_METRES + noise * distance**2, math.hypot(intercept, gradient)
        cosine = intercept / norm
        if squared_residual * distance**4 > std**2 or cosine < MIN_INCIDENCE_COSINE:
            continue
        surfel, last_x, last_y = surfels[count], x, y
        surfel[X], surfel[Y] = ux / intercept, uy / intercept
        surfel[NORMAL_X] = (gradient * uy - intercept * ux) / norm
        surfel[NORMAL_Y] = -(gradient * ux + intercept * uy) / norm
        surfel[BAND], surfel[PRECISION], spacing = band, std**-2, spacing / cosine
        surfel[LENGTH] = min(
            spacing * math.ceil(SURFEL_SPACING_METRES / spacing), FIT_RADIUS_METRES
        )
        for k in range(4):
            surfel[LABEL + k] = returns[i, 2 + k]
        count += 1
    return surfels[:count]
