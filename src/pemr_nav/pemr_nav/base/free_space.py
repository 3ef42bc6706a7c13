"""A virtual laser scan from the predicted floor mask: the floor and obstacles that colour shows."""

import cv2
import numpy as np

from eqa_core.camera import Camera
from eqa_core.labels import DRIVABLE_CLASS_INDICES
from eqa_core.results import Navigator, PerceptionMasks, View
from pemr_nav.base.laser_scan import Scan

BEAM_COUNT = 64
# Predicted floor that is darker than both limits may be an unlit drop, and is not drivable.
MAX_DARK_LEVEL = 65  # of the brightest channel
MAX_DARK_FRACTION = 0.4  # of the upper quartile of the floor's levels


def request_predicted_scan(navigator: Navigator, view: View) -> Scan | None:
    """Return the scan of `navigator`'s latest `view`, or None if it predicts no masks.

    With depth, colour only fills holes, which is not worth an inference between keyframes.
    """
    if view.depth is not None and navigator.needs_mask_inference():
        return None
    masks = navigator.get_masks()
    return compute_predicted_scan(masks, view) if masks else None


def compute_predicted_scan(masks: PerceptionMasks, view: View) -> Scan:
    """Return a body-frame scan whose beams end at the first non-floor pixel of each column.

    `masks` belong to `view`. Beams outside the real lens's field of view are NaN.
    """
    row_count, column_count = masks.classes.shape
    size, height = (column_count, row_count), view.camera_height
    is_valid = view.get_validity_mask(*size)
    valid_rows = np.flatnonzero(is_valid[row_count // 2 :, column_count // 2])
    bottom = row_count // 2 + int(valid_rows.max(initial=0))
    rows = slice(bottom, row_count // 2 - 1, -1)  # up to the horizon
    rays = Camera(*size, mount_height=height).compute_rays()[rows]
    floor_depths = height / -rays[:, 0, 2]
    is_valid, is_floor = is_valid[rows], np.isin(masks.classes[rows], DRIVABLE_CLASS_INDICES)
    is_floor &= is_valid
    if is_floor.any():
        red, green, blue = cv2.split(cv2.resize(view.rgb, size, interpolation=cv2.INTER_AREA))
        levels = cv2.max(cv2.max(red, green), blue)[rows]
        floor_levels = np.sort(levels[is_floor], kind="stable")
        upper_quartile = floor_levels[len(floor_levels) * 3 // 4]
        is_floor &= levels >= min(MAX_DARK_LEVEL, MAX_DARK_FRACTION * upper_quartile)
    free_depths = np.where(is_floor.all(axis=0), np.inf, floor_depths[is_floor.argmin(axis=0)])
    # An obstacle can overhang the floor, or be closer than the nearest visible floor.
    depth = np.where(is_floor | ~is_valid, np.inf, cv2.resize(masks.depth, size)[rows])
    free_depths = np.minimum(free_depths, depth.min(axis=0))

    bearings = np.arctan(rays[0, :, 1])
    angle_min, angle_increment = bearings[-1], (bearings[0] - bearings[-1]) / (BEAM_COUNT - 1)
    ranges = np.full(BEAM_COUNT, np.nan, np.float32)
    beam_indices = np.rint((bearings - angle_min) / angle_increment).astype(int)
    np.fmin.at(ranges, beam_indices, np.where(is_valid[0], free_depths / np.cos(bearings), np.nan))
    return Scan(float(angle_min), float(angle_increment), ranges, float(floor_depths[0]), np.eye(4))
