"""The occupancy map: free floor and obstacles, from depth and from collisions."""

import math

import cv2
import numpy as np
from numba import njit

from eqa_core.camera import Camera
from eqa_core.laser_scan import ScanPoints
from eqa_core.motion import Pose
from eqa_core.robot import RobotConfig
from eqa_perception.mapping.grid import FINE_CELL_METRES, MAX_RANGE_METRES, LayeredGrid
from eqa_perception.mapping.measurement import PIXEL_RAYS
from eqa_perception.mapping.scan_map import MIN_OBSTACLE_LOG_ODDS, integrate_scan
from eqa_perception.mapping.surfaces import FLOOR, OBSTACLE, UNMEASURED, SurfaceSamples

# Values of the observation_state layer.
UNKNOWN = 0
RAY_TRAVERSED = 1  # a ray passed over the cell
OBSERVED = 2  # the cell's floor or obstacle was in view

MAX_GAP_METRES = 1.0  # beside the footprint; no planner distinguishes a larger clearance
LOWEST_RAY_SLOPE = math.tan(Camera.vertical_fov / 2)
COLUMN_RAY_SLOPES = PIXEL_RAYS[0, :, 1].copy()
MAX_EVIDENCE_WEIGHT = 0.8  # bounded, so that the map follows drift and moved furniture
LOW_OBSTACLE_THRESHOLD = 0.08
HIGH_OBSTACLE_THRESHOLD = 0.45
FULL_WEIGHT_ERROR_METRES = 0.07  # a hit with at most this depth error has weight 1
NOISE_TAIL_FRACTION = 0.4  # of the samples in the fullest adjacent cell, for a full hit
FREE_VOTE_WEIGHT = 0.7
# Free votes are halved at this range: distant thin table tops fall between pixel rows.
FREE_VOTE_RANGE_METRES = 3
RAY_STEP_CELLS = 0.8
RAY_END_MARGIN_CELLS = 0.6  # before the first obstacle
MAX_FLOOR_RAY_HEIGHT_METRES = 0.05  # the floor is in view where the lowest ray is below this
CLEARING_MARGIN_METRES = 0.1  # a ray clears an obstacle only this far below its top
COLLISION_MASK_RADIUS_CELLS = 0.9
COLLISION_OBSTACLE_HEIGHT_METRES = 0.3  # assumed for an unobserved obstacle
COLLISION_OBSTACLE_WEIGHT = 0.3


class OccupancyMap:
    def __init__(self, grid: LayeredGrid, robot: RobotConfig) -> None:
        self.grid, self.robot = grid, robot
        grid.add_layer("occupancy", True, np.float32)  # from -1 (free) to 1 (occupied)
        grid.add_layer("weight", True, np.float32)
        grid.add_layer("top_height", True, np.float32)  # metres, of obstacles
        grid.add_layer("observation_state", True, np.uint8)
        grid.add_layer("collision_mask", True, np.uint8)  # end positions of blocked steps
        grid.add_layer("scan_log_odds", True, np.float32)
        self.has_scan = False
        # The probability that a view of a cell would show its contents.
        grid.add_layer("visibility", False, np.float32, fill_value=1)

    def integrate_frame(self, pose: Pose, surfaces: SurfaceSamples, camera_height: float) -> None:
        """Fuse one frame's samples, taken at the map-frame `pose`."""
        _fuse_samples(*self._get_layers(), *self.grid.to_grid_frame(pose), camera_height, *surfaces)

    def integrate_scan(self, pose: Pose, scan: ScanPoints) -> None:
        """Fuse a laser scan, taken at the body's map-frame `pose`."""
        self.has_scan = True
        integrate_scan(self.grid, self.robot, pose, scan)

    def clear_footprint(self, pose: Pose) -> None:
        """Mark the cells under the robot as free."""
        occupancy, weight, _, state = self._get_layers()
        x, y, _ = self.grid.to_grid_frame(pose)
        _clear_disc(occupancy, weight, state, x, y, float(self.robot.radius))

    def record_collision(self, pose: Pose) -> None:
        """Record that a forward step from `pose` was blocked."""
        _mark_collision(
            *self._get_layers(),
            self.grid["collision_mask"],
            *self.grid.to_grid_frame(pose),
            float(self.robot.radius),
            float(self.robot.step_length),
        )

    def clear_collisions(self) -> bool:
        """Clear the collision mask, which may block a doorway. Return whether any cell was set."""
        had_collisions = bool(self.grid["collision_mask"].any())
        self.grid["collision_mask"][:] = 0
        return had_collisions

    def compute_obstacle_mask(self, high_threshold: bool = False) -> np.ndarray:
        """Return the fine (H, W) mask of `occupancy * weight` above the low or high threshold.

        The laser scanner's obstacles are added to it.
        """
        threshold = HIGH_OBSTACLE_THRESHOLD if high_threshold else LOW_OBSTACLE_THRESHOLD
        mask = self.grid["occupancy"] * self.grid["weight"] > threshold
        if self.has_scan:
            mask |= self.grid["scan_log_odds"] > MIN_OBSTACLE_LOG_ODDS
        return mask

    def compute_clearance(self, high_threshold: bool = False) -> np.ndarray:
        """Return the fine (H, W) distances to the nearest obstacle, in metres, up to a limit."""
        limit = self.robot.radius + self.robot.safety_margin + MAX_GAP_METRES
        obstacles = self.compute_obstacle_mask(high_threshold).view(np.uint8)
        # Most of the grid is padding around the mapped area, so only that area is transformed.
        left, top, width, height = cv2.boundingRect(obstacles)
        margin = math.ceil(limit / FINE_CELL_METRES) + 1
        area = np.s_[
            max(top - margin, 0) : top + height + margin,
            max(left - margin, 0) : left + width + margin,
        ]
        cells = cv2.distanceTransform(1 - obstacles[area], cv2.DIST_L2, cv2.DIST_MASK_5)
        clearance = np.full(obstacles.shape, limit, np.float32)
        np.minimum(cells * np.float32(FINE_CELL_METRES), limit, out=clearance[area])
        return clearance

    def to_occupancy_grid(self) -> np.ndarray:
        """Return (H, W) int8 as in nav_msgs/OccupancyGrid: -1 unknown, 0 free, 100 occupied."""
        is_known = self.grid["observation_state"] != UNKNOWN
        is_known |= self.grid["scan_log_odds"] < 0
        return np.where(self.compute_obstacle_mask(), 100, is_known - 1).astype(np.int8)

    def _get_layers(self) -> tuple[np.ndarray, ...]:
        names = "occupancy", "weight", "top_height", "observation_state"
        return tuple(self.grid[name] for name in names)


@njit(cache=True, nogil=True, fastmath=True)
def _fuse_samples(
    occupancy: np.ndarray,
    weight: np.ndarray,
    top_height: np.ndarray,
    state: np.ndarray,
    x: float,
    y: float,
    yaw: float,
    camera_height: float,
    depth: np.ndarray,
    heights: np.ndarray,
    depth_error: np.ndarray,
    surface_types: np.ndarray,
    support_count: float,
) -> None:
    """Cast one vote per cell: the strongest hit if there is one, and otherwise free.

    A hit by fewer than `support_count` samples may be an outlier, and has less weight. If that
    count exceeds 1, so has the tail of the noise beside a cell with many samples.
    """
    radius = int(MAX_RANGE_METRES / FINE_CELL_METRES) + 2
    first_row, first_column = int(y / FINE_CELL_METRES) - radius, int(x / FINE_CELL_METRES) - radius
    votes = np.zeros((2 * radius + 1, 2 * radius + 1), np.float32)
    hit_counts = np.zeros(votes.shape, np.int32)
    for u in range(depth.shape[1]):
        dx = (math.cos(yaw) - COLUMN_RAY_SLOPES[u] * math.sin(yaw)) / FINE_CELL_METRES
        dy = (math.sin(yaw) + COLUMN_RAY_SLOPES[u] * math.cos(yaw)) / FINE_CELL_METRES
        ray_length = math.hypot(1.0, COLUMN_RAY_SLOPES[u])
        max_depth = MAX_RANGE_METRES / ray_length
        free_depth, error, floor_depth, has_obstacle = max_depth, 0.0, 0.0, False
        measured_count = 0
        row_count = 0  # down to the lowest ray that was measured
        for v in range(len(depth)):
            if surface_types[v, u] == UNMEASURED:
                continue
            metres, row_count, measured_count = depth[v, u], v + 1, measured_count + 1
            if surface_types[v, u] == OBSTACLE and metres < free_depth:
                free_depth, error, has_obstacle = metres, metres * depth_error[v, u], True
            if metres > max_depth:
                continue
            row = int(y / FINE_CELL_METRES + dy * metres)
            column = int(x / FINE_CELL_METRES + dx * metres)
            vote = votes[row - first_row, column - first_column]
            if surface_types[v, u] == OBSTACLE:
                hit = min(FULL_WEIGHT_ERROR_METRES / (metres * depth_error[v, u]), 1.0) ** 2
                if vote <= 0 and occupancy[row, column] <= 0:
                    top_height[row, column] = 0
                votes[row - first_row, column - first_column] = max(vote, hit)
                hit_counts[row - first_row, column - first_column] += 1
                top_height[row, column] = max(top_height[row, column], heights[v, u])
                if hit > LOW_OBSTACLE_THRESHOLD:
                    state[row, column] = OBSERVED
            elif surface_types[v, u] == FLOOR:
                floor_depth = max(floor_depth, metres)
                state[row, column] = OBSERVED
        if not has_obstacle and floor_depth == 0:
            continue
        if not has_obstacle and measured_count < len(depth):
            free_depth = floor_depth  # the unmeasured rays may end on an obstacle
        lowest_slope = LOWEST_RAY_SLOPE * (2 * row_count / len(depth) - 1)
        step = RAY_STEP_CELLS * FINE_CELL_METRES / ray_length
        for n in range(int((free_depth - RAY_END_MARGIN_CELLS * FINE_CELL_METRES) / step)):
            metres = n * step
            row = int(y / FINE_CELL_METRES + dy * metres)
            column = int(x / FINE_CELL_METRES + dx * metres)
            lowest_height = camera_height - metres * lowest_slope
            sees_floor = lowest_height < MAX_FLOOR_RAY_HEIGHT_METRES
            state[row, column] = max(state[row, column], OBSERVED if sees_floor else RAY_TRAVERSED)
            in_view = sees_floor or (
                occupancy[row, column] > 0
                and top_height[row, column] > lowest_height + CLEARING_MARGIN_METRES
            )
            if in_view and votes[row - first_row, column - first_column] <= 0:
                certainty = min((free_depth - metres) / (2 * error + FINE_CELL_METRES), 1.0) ** 2
                free = certainty / (1 + (metres / FREE_VOTE_RANGE_METRES) ** 3)
                votes[row - first_row, column - first_column] = -FREE_VOTE_WEIGHT * free
    for i in range(len(votes)):
        for j in range(len(votes)):
            vote = votes[i, j]
            if vote > 0 and support_count > 1:
                peak = hit_counts[i - 1 : i + 2, j - 1 : j + 2].max()
                required = max(support_count, NOISE_TAIL_FRACTION * peak)
                vote *= np.float32(min(hit_counts[i, j] / required, 1.0) ** 2)
            if vote != 0:
                row, column = first_row + i, first_column + j
                total = weight[row, column] + abs(vote)
                occupancy[row, column] += (vote - abs(vote) * occupancy[row, column]) / total
                weight[row, column] = min(total, MAX_EVIDENCE_WEIGHT)


@njit(inline="always")
def _get_cell_range(coordinate: float, radius: float) -> range:
    centre, count = int(coordinate / FINE_CELL_METRES), int(radius / FINE_CELL_METRES) + 1
    return range(centre - count, centre + count + 1)


@njit(cache=True, nogil=True)
def _clear_disc(
    occupancy: np.ndarray, weight: np.ndarray, state: np.ndarray, x: float, y: float, radius: float
) -> None:
    for row in _get_cell_range(y, radius):
        for column in _get_cell_range(x, radius):
            dx, dy = (column + 0.5) * FINE_CELL_METRES - x, (row + 0.5) * FINE_CELL_METRES - y
            if math.hypot(dx, dy) < radius - FINE_CELL_METRES / 4:
                occupancy[row, column], weight[row, column] = -1, MAX_EVIDENCE_WEIGHT
                state[row, column] = OBSERVED


@njit(cache=True, nogil=True)
def _mark_collision(
    occupancy: np.ndarray,
    weight: np.ndarray,
    top_height: np.ndarray,
    state: np.ndarray,
    collision_mask: np.ndarray,
    x: float,
    y: float,
    yaw: float,
    radius: float,
    step_length: float,
) -> None:
    """Unless a mapped obstacle explains the collision, add one in the unobserved cells ahead.

    If all were observed, the obstacle is too low for this map, and is put at the footprint's front.
    """
    cos, sin, is_explained = math.cos(yaw), math.sin(yaw), False
    extent = step_length + radius + FINE_CELL_METRES
    unobserved, front = [], []
    for row in _get_cell_range(y, extent):
        for column in _get_cell_range(x, extent):
            dx, dy = (column + 0.5) * FINE_CELL_METRES - x, (row + 0.5) * FINE_CELL_METRES - y
            forward, left = dx * cos + dy * sin, dy * cos - dx * sin
            distance = math.hypot(forward - step_length, left)  # from the end of the step
            if distance < COLLISION_MASK_RADIUS_CELLS * FINE_CELL_METRES:
                collision_mask[row, column] = 1
            is_explained |= (
                distance < radius + FINE_CELL_METRES
                and occupancy[row, column] * weight[row, column] > LOW_OBSTACLE_THRESHOLD
            )
            if distance < radius and forward > step_length and state[row, column] != OBSERVED:
                unobserved.append((row, column))
            if distance < radius and forward > step_length + radius / 2:
                front.append((row, column))
    if not is_explained:
        for row, column in unobserved if len(unobserved) else front:
            occupancy[row, column], weight[row, column] = 1.0, COLLISION_OBSTACLE_WEIGHT
            top_height[row, column] = COLLISION_OBSTACLE_HEIGHT_METRES
