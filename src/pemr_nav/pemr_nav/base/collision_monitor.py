"""Decides how far the robot may drive: over observed floor, and clear of every sensor's hits."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from eqa_core.camera import Camera
from eqa_core.camera_model import CameraModel
from eqa_core.depth_filter import decimate_depth
from eqa_core.drivable_area import CellState, DrivableArea
from eqa_core.floor_plane import FloorEstimator, MountError
from eqa_core.motion import ORIGIN, Pose
from eqa_core.robot import DEFAULT_ROBOT, RobotConfig
from pemr_nav.base import laser_scan
from pemr_nav.base.clearance import (
    MAX_GAP_CELLS,
    FloorPolicy,
    Hazard,
    classify_cells,
    compute_contact_distance,
    compute_free_distance,
    has_measured_neighbour,
)
from pemr_nav.base.depth_frame import DepthFrame, build_depth_frame
from pemr_nav.base.depth_obstacles import integrate_obstacles
from pemr_nav.base.floor_layer import expire_floor, integrate_floor
from pemr_nav.base.laser_scan import Scan, ScanGeometry
from pemr_nav.base.local_map import (
    CELL_METRES,
    DEPTH_LAYER,
    PREDICTED_LAYER,
    RANGE_CELLS,
    SCAN_LAYER,
    LocalMap,
)
from pemr_nav.base.scan_matching import ScanMatcher

MAX_DEFAULT_CLEARANCE_METRES = 0.5  # the user must declare a larger start clearance
MAX_GAP_METRES = (MAX_GAP_CELLS - 0.5) * CELL_METRES
MIN_FOCAL_LENGTH_PIXELS = 80.0  # depth is decimated to this
PREFERRED_RANGE_METRES = 0.6  # obstacles are tracked at the height of the optical axis here
# Fractions of the pixels whose rays cross the volume that the next step sweeps.
MAX_INVALID_FRACTION = 0.6
MAX_TOO_NEAR_FRACTION = 0.01
MIN_SENSOR_RANGE_METRES = 0.45  # nearer floor may be inside a depth camera's minimum range
# An identical depth image after this much motion is frozen, unless it shows only noise-free floor.
FROZEN_MOTION_METRES = 0.04
FROZEN_MOTION_RADIANS = 0.08
MAX_SYNTHETIC_NOISE_PER_METRE = 1e-3
MAX_FLOOR_HEIGHT_METRES = 0.05
# Runs of failed beams ahead. Colour can cover a narrow one, and only depth a wide one.
NARROW_GAP_RADIANS = math.radians(10)
WIDE_GAP_RADIANS = math.radians(75)
IMAGE_CORNER_RANGE_FACTOR = 1.27  # the nearest visible floor in a level view's corner and centre
MIN_BODY_TILT_RADIANS = math.radians(1.5)  # less is vibration of the mount
TRAVEL_METRES_PER_RADIAN = 0.4  # a turn displaces the map as much as this distance does
EXPIRY_INTERVAL_METRES = 1.0  # of travel
EXPIRY_RANGE_MARGIN_METRES = 0.75  # beyond the blind radius, so that an approach shows the floor
MAX_DEPARTURE_RANGE_METRES = 1.5  # a nearer hit that is followed by a narrow gap has moved away


class Clearance(NamedTuple):
    distance: float  # metres straight ahead
    hazard: Hazard  # NONE if `distance` is the horizon


class CollisionMonitor:
    """Poses are in the odometry frame. Each source clears only the obstacles that it reported."""

    def __init__(
        self,
        robot: RobotConfig,
        start_clearance: float = 0.0,
        start_exclusions: Sequence[np.ndarray] = (),
    ) -> None:
        """`start_clearance` is the metres around the start that the user declares free.

        `start_exclusions` are (N, 2) polygons in the start's body frame that are not declared.
        """
        self._start_exclusions = start_exclusions
        self._robot, self.declared_clearance = robot, start_clearance
        self.floor_estimator = FloorEstimator(follow_body_tilt=True)
        self.is_depth_frozen = False
        self._blind_radii: dict[str, float] = {}  # by source, in metres from the body's centre
        self._nearest_floor_range, self._hidden_height = math.inf, 0.0
        self._is_depth_obstructed = self._is_scan_too_near = False
        self._scan_gap, self._was_object_ahead = 0.0, False
        self.reset()

    @property
    def is_slipping(self) -> bool:
        """Whether the latest depth image shows that the wheels turn and the body does not move."""
        return self._matcher.is_slipping

    @property
    def blind_radius(self) -> float:
        """The metres from the body's centre to the nearest floor that a sensor can show."""
        return self._blind_radii.get("depth", self._blind_radii.get("predicted", math.inf))

    @property
    def start_clearance(self) -> float:
        """The metres around the start that count as free without having been observed."""
        return self.declared_clearance or self._get_default_clearance()

    @property
    def can_leave_start(self) -> bool:
        """Whether the start clearance reaches the floor that a sensor can show."""
        return self.start_clearance + MAX_GAP_METRES >= self.blind_radius

    def reset(self) -> None:
        """Discard the map and the start."""
        self._map, self._matcher = LocalMap(), ScanMatcher()
        self._start: Pose | None = None
        self._contacts: list[Pose] = []
        self._travel = 0.0  # metres, including turns, over which depth was integrated
        self._travel_pose: Pose | None = None
        self._expiry_travel = 0.0  # when old floor was last discarded
        self._last_depth: tuple[np.ndarray, Pose] | None = None

    def set_start(self, pose: Pose) -> None:
        """Centre the start clearance on `pose`, unless it has a centre already."""
        if self._start is None:
            self._start = self._matcher.correct_pose(pose)
            self._map.mark_exclusions(self._start, self._start_exclusions)

    def add_contact(self, pose: Pose) -> None:
        """Add an obstacle in front of `pose`, where the base stalled on an undetected object."""
        offset = Pose(self._robot.radius + self._robot.safety_margin, 0.0, 0.0)
        self._contacts.append(self._matcher.correct_pose(pose).compose(offset))

    def clear_contacts(self) -> None:
        """Discard contacts, which no sensor clears."""
        self._contacts.clear()

    def integrate_depth(self, pose: Pose, depth: np.ndarray, camera: CameraModel) -> None:
        """Integrate (H, W) `depth` in metres (REP 117 special values), captured at `pose`."""
        depth, camera = decimate_depth(depth, camera, MIN_FOCAL_LENGTH_PIXELS)
        is_repeated = self._last_depth and self._last_depth[0].tobytes() == depth.tobytes()
        corrected = self.floor_estimator.correct_camera(camera)
        if not is_repeated:
            self._last_depth, self.is_depth_frozen = (depth.copy(), pose), False
            corrected = self.floor_estimator.update(depth, camera, pose)
        corrected = _apply_body_tilt(corrected, camera, self.floor_estimator.mount_error)
        frame = build_depth_frame(depth, corrected, self._robot)
        if self._last_depth and is_repeated and _can_show_motion(frame):
            x, y, yaw = self._last_depth[1].relative_pose_to(pose)
            self.is_depth_frozen |= (
                math.hypot(x, y) > FROZEN_MOTION_METRES or abs(yaw) > FROZEN_MOTION_RADIANS
            )
            if self.is_depth_frozen or self._last_depth[1] != pose:
                return
        is_swept = _find_swept_pixels(camera, self._robot)
        self._is_depth_obstructed = bool(
            np.count_nonzero(frame.is_hole & is_swept) > MAX_INVALID_FRACTION * is_swept.sum()
            or np.count_nonzero(np.isneginf(depth) & is_swept)
            > MAX_TOO_NEAR_FRACTION * is_swept.sum()
        )
        self._blind_radii["depth"] = _compute_blind_radius(frame)
        hidden_fraction = 1 - PREFERRED_RANGE_METRES / max(self.blind_radius, CELL_METRES)
        self._hidden_height = float(corrected.position[2] * hidden_fraction)

        x, y, yaw = (self._travel_pose or pose).relative_pose_to(pose)
        self._travel += math.hypot(x, y) + TRAVEL_METRES_PER_RADIAN * abs(yaw)
        self._travel_pose, pose = pose, self._matcher.update(pose, frame)
        self._map.mark_footprint(pose, self._robot.radius)
        grid_pose = self._map.to_grid_frame(pose)
        if self._travel > self._expiry_travel + EXPIRY_INTERVAL_METRES:
            self._expiry_travel = self._travel
            self._expire_floor(grid_pose)
        frame = frame.transform(grid_pose)
        nearest = integrate_floor(self._map.floor, frame, camera.intrinsics.fy, self._travel)
        self._nearest_floor_range = min(self._nearest_floor_range, nearest + camera.position[0])
        axis_height = corrected.position[2] + PREFERRED_RANGE_METRES * corrected.rotation[2, 2]
        layer = self._map.obstacles[DEPTH_LAYER]
        integrate_obstacles(layer, frame, float(self._robot.height), float(axis_height))

    def integrate_scan(self, source: str, pose: Pose, scan: Scan) -> None:
        """Integrate `scan`, captured at `pose`. `source` is "scan" or "predicted"."""
        pose = self._matcher.correct_pose(pose)
        self._map.mark_footprint(pose, self._robot.radius)
        geometry = ScanGeometry.from_scan(scan, self._map.to_grid_frame(pose))
        if source == "predicted":
            # Predicted depth can put an obstacle nearer than the nearest visible floor.
            ranges = np.where(scan.ranges > 0, scan.ranges, np.nan).astype(float)
            layer = self._map.obstacles[PREDICTED_LAYER]
            visible_range = float(scan.range_min * IMAGE_CORNER_RANGE_FACTOR)
            beams = np.where(np.isnan(ranges), 0.0, ranges)  # 0 neither adds nor clears
            laser_scan.integrate_beams(
                layer, geometry._replace(range_min=visible_range), beams, 1.0
            )
            laser_scan.integrate_color_floor(self._map.floor, geometry, ranges)
            self._blind_radii[source] = scan.range_min
            return
        rays = scan.compute_rays()
        ranges = laser_scan.clean_ranges(scan, rays, self._robot)
        is_forward = rays[:, 0] > math.cos(laser_scan.FORWARD_SECTOR_RADIANS)
        self._is_scan_too_near = bool(np.isneginf(scan.ranges[is_forward]).any())
        self._scan_gap = laser_scan.measure_forward_gap(scan, rays, ranges)
        if self._scan_gap < NARROW_GAP_RADIANS:
            ahead = ranges[is_forward]
            self._was_object_ahead = bool(
                ((ahead > 0) & (ahead < MAX_DEPARTURE_RANGE_METRES)).any()
            )
        layer = self._map.obstacles[SCAN_LAYER]
        laser_scan.integrate_beams(layer, geometry, ranges, laser_scan.NO_RETURN_CLEARING_RATE)

    def compute_clearance(self, pose: Pose, horizon: float = 1.0) -> Clearance:
        """Return how far the robot can drive straight ahead from `pose`, up to `horizon` metres."""
        if self._is_depth_obstructed:
            return Clearance(0.0, Hazard.INVALID_DEPTH)
        if self._is_scan_obstructed():
            return Clearance(0.0, Hazard.INVALID_SCAN)
        self.set_start(pose)
        pose, local_map = self._matcher.correct_pose(pose), self._map
        radius, margin = float(self._robot.radius), float(self._robot.safety_margin)
        local_map.mark_footprint(pose, radius)
        policy, grid_pose = self._make_floor_policy(pose), local_map.to_grid_frame(pose)
        clearance = Clearance(
            *compute_free_distance(
                local_map.floor, local_map.obstacles, policy, *grid_pose, radius, margin, horizon
            )
        )
        for contact in map(pose.relative_pose_to, self._contacts):
            distance = compute_contact_distance(contact.x, contact.y, radius, margin)
            clearance = min(clearance, Clearance(distance, Hazard.CONTACT))
        return clearance

    def compute_drivable_area(self, pose: Pose, move_goal: Pose) -> DrivableArea:
        """Return the state of every cell in sensor range of `pose`, for the planner."""
        corrected, local_map = self._matcher.correct_pose(pose), self._map
        local_map.mark_footprint(corrected, self._robot.radius)
        robot, policy = local_map.to_grid_frame(corrected), self._make_floor_policy(corrected)
        row, column = (int(metres / CELL_METRES) - RANGE_CELLS for metres in (robot.y, robot.x))
        size = 2 * RANGE_CELLS + 1
        cells = classify_cells(
            local_map.floor,
            local_map.obstacles,
            policy,
            row,
            column,
            size,
            float(self._robot.radius),
            float(self._robot.safety_margin),
        )
        for x, y, _ in map(local_map.to_grid_frame, self._contacts):
            i, j = int(y / CELL_METRES) - row, int(x / CELL_METRES) - column
            if min(i, j) >= 0 and max(i, j) < size:
                cells[i, j] = CellState.FLOOR_HAZARD
        corner = robot.relative_pose_to(Pose(column * CELL_METRES, row * CELL_METRES, 0.0))
        return DrivableArea(cells, CELL_METRES, pose.compose(corner), move_goal)

    def has_observed_floor(self, pose: Pose) -> bool:
        """Return whether depth has shown the floor half a step in front of the footprint."""
        ahead = Pose(self._robot.radius + self._robot.step_length / 2, 0.0, 0.0)
        x, y, _ = self._map.scroll_to(self._matcher.correct_pose(pose)).compose(ahead)
        return has_measured_neighbour(self._map.floor, int(y / CELL_METRES), int(x / CELL_METRES))

    def _expire_floor(self, grid_pose: Pose) -> None:
        min_range = self.blind_radius + EXPIRY_RANGE_MARGIN_METRES
        expire_floor(self._map.floor, grid_pose.x, grid_pose.y, min_range, self._travel)

    def _make_floor_policy(self, pose: Pose) -> FloorPolicy:
        """`pose` is the corrected one, and stands for the start until the first move."""
        start = self._map.to_grid_frame(self._start or pose)
        radii = float(self._get_default_clearance()), float(self.declared_clearance)
        has_depth = "depth" in self._blind_radii
        return FloorPolicy(start.x, start.y, *radii, has_depth, self._travel, self._hidden_height)

    def _get_default_clearance(self) -> float:
        if self.blind_radius > MAX_DEFAULT_CLEARANCE_METRES + MAX_GAP_METRES:
            return 0.0
        nearest = self._nearest_floor_range if "depth" in self._blind_radii else 0.0
        return min(max(nearest, self.blind_radius) + CELL_METRES, MAX_DEFAULT_CLEARANCE_METRES)

    def _is_scan_obstructed(self) -> bool:
        if self._is_scan_too_near:
            return True
        if "depth" in self._blind_radii or self._scan_gap < NARROW_GAP_RADIANS:
            return False
        is_covered = self._was_object_ahead or "predicted" in self._blind_radii
        return self._scan_gap > WIDE_GAP_RADIANS or not is_covered


def _apply_body_tilt(corrected: CameraModel, stated: CameraModel, mount: MountError) -> CameraModel:
    """Return `corrected`, displaced by the tilt that `mount` does not explain, as on a bump."""
    up = stated.rotation @ corrected.rotation[2]  # the floor's normal in the stated body frame
    pitch, roll = -up[0] - mount.pitch, up[1] - mount.roll
    if math.hypot(pitch, roll) < MIN_BODY_TILT_RADIANS:
        return corrected
    x, y, z = corrected.position
    return replace(corrected, position=(x + z * pitch, y - z * roll, z))


def _compute_blind_radius(frame: DepthFrame) -> float:
    """Return the metres from the body's centre to where the bottom of the image meets the floor."""
    height, width = frame.inverse.shape
    rays = np.array([[(width - 1) / 2, row, 1] for row in (0, height - 1)]) @ frame.unprojection.T
    ray = rays[rays[:, 2].argmin()]  # the camera may be upside down
    if ray[2] >= 0:
        return math.inf
    return math.hypot(*(frame.position - ray * frame.position[2] / ray[2])[:2])


def _can_show_motion(frame: DepthFrame) -> bool:
    """Return whether the image must change when the robot moves: it has noise or structure."""
    if frame.noise > MAX_SYNTHETIC_NOISE_PER_METRE:
        return True
    rows, columns = np.nonzero(frame.inverse)
    slopes = frame.unprojection[2] @ (columns, rows, np.ones(len(rows)))
    heights = frame.position[2] + slopes / frame.inverse[rows, columns]
    return bool((np.abs(heights) > MAX_FLOOR_HEIGHT_METRES).any())


@lru_cache(4)
def _find_swept_pixels(camera: CameraModel, robot: RobotConfig) -> np.ndarray:
    """Return the (H, W) mask of rays inside the body's cross-section at the end of a step."""
    intrinsics, origin = camera.intrinsics, np.array(camera.position)
    rays = camera.compute_rays(np.arange(intrinsics.height), np.arange(intrinsics.width))
    distance = max(robot.radius + robot.step_length - origin[0], robot.step_length)
    points = origin + rays * distance / rays[..., :1].clip(min=1e-6)
    is_floor_in_range = origin[2] + rays[..., 2] * MIN_SENSOR_RANGE_METRES > 0
    is_inside = np.abs(points[..., 1]) < robot.radius
    return is_inside & (points[..., 2] < max(robot.height, origin[2])) & is_floor_in_range


def compile_kernels() -> None:
    """Call every Numba kernel once, so that none compiles while the robot is moving."""
    monitor, camera = CollisionMonitor(DEFAULT_ROBOT), Camera()
    floor = camera.mount_height / -camera.compute_rays()[..., 2].clip(max=-0.1)
    for wall in (3.0, 3.1):
        depth = np.minimum(floor, wall, dtype=np.float32)
        monitor.integrate_depth(ORIGIN, depth, CameraModel.from_camera(camera))
    for source in ("scan", "predicted"):
        monitor.integrate_scan(source, ORIGIN, Scan(0.0, 0.1, np.ones(3), 0.1, np.eye(4)))
    monitor._expire_floor(ORIGIN)
    monitor.add_contact(ORIGIN)
    monitor.compute_clearance(ORIGIN)
    monitor.has_observed_floor(ORIGIN)
    monitor.compute_drivable_area(ORIGIN, ORIGIN)
