"""The expected gain of views, by casting rays through a TargetBelief in the grid frame."""

import math

import numpy as np
from numba import njit

from eqa_core.motion import TURN_ANGLE_RADIANS, Action, Pose
from eqa_perception.mapping.grid import COARSE_CELL_METRES, LayeredGrid
from pemr_nav.search.belief import DIRECTION_COUNT, NO_VIEW_STEP, RAY_SAMPLE_COUNT, TargetBelief

MIN_TRANSMITTANCE = 0.04  # at which a ray ends
PATH_SAMPLE_COUNT = 21  # paths are mapped within this many ray samples: 5 m
PATH_REVIEW_SAMPLES = 4  # a view must be this much nearer than an earlier one to map more path
DENSE_RAY_SPACING_RADIANS = math.radians(2.5)  # reaches every cell within 5.5 m
OCCLUSION_DISCOUNT = 0.3  # of `visibility`, per unit of detection probability that a view missed
VIEW_INTERVAL_ACTIONS = 3  # between the views that are simulated along a route
MAX_ROUTE_VIEWS = 10  # a longer route has longer intervals between its forward steps' views
FORWARD, LEFT, RIGHT = int(Action.FORWARD), int(Action.LEFT), int(Action.RIGHT)


def record_view(grid: LayeredGrid, belief: TargetBelief, pose: Pose) -> None:
    """Add the view from `pose` to `belief.view_steps`.

    The `visibility` layer falls where that view searched less than predicted.
    """
    _record_view(grid["visibility"], belief, *pose)


@njit(cache=True, nogil=True)
def to_direction_index(angle: float) -> int:
    """Return the index into `TargetBelief.view_steps` of a ray at `angle` radians."""
    return math.floor(angle / math.tau * DIRECTION_COUNT) % DIRECTION_COUNT


@njit(cache=True, nogil=True, fastmath=True)
def compute_ray_gains(
    belief: TargetBelief,
    x: float,
    y: float,
    cosines: np.ndarray,
    sines: np.ndarray,
    directions: np.ndarray,
    path_weight: float,
    gains: np.ndarray,
) -> None:
    """Write to `gains` the gain of each of the equal sectors of a full turn at (x, y)."""
    mass, path_mass, searched, _, opaque, transmittances, view_steps, detection, _ = belief
    rows, columns = mass.shape
    for ray in range(len(gains)):
        u, v, gain, transmittance = x / COARSE_CELL_METRES, y / COARSE_CELL_METRES, 0.0, 1.0
        for step in range(RAY_SAMPLE_COUNT):
            u, v = u + cosines[ray], v + sines[ray]
            if not (0 <= v < rows and 0 <= u < columns):
                break
            row, column = np.uint32(v), np.uint32(u)
            if opaque[row, column] or transmittance < MIN_TRANSMITTANCE:
                break
            view_step = view_steps[row, column, directions[ray]]
            if step < view_step:
                increase = _compute_increase(detection, searched[row, column], step, view_step)
                cell_gain = mass[row, column] * increase
                if _is_path_visible(detection, step, view_step):
                    cell_gain += path_weight * path_mass[row, column]
                gain += transmittance * cell_gain * (step + 1)
            transmittance *= transmittances[row, column]
        gains[ray] = gain * math.tau / len(gains)


@njit(cache=True, nogil=True, fastmath=True)
def trace_poses(
    x: float, y: float, yaw: float, actions: np.ndarray, step_length: float
) -> np.ndarray:
    """Return the (N, 3) pose after each of `actions`."""
    poses = np.empty((len(actions), 3))
    for index, action in enumerate(actions):
        if action == FORWARD:
            x, y = x + step_length * math.cos(yaw), y + step_length * math.sin(yaw)
        else:
            yaw += TURN_ANGLE_RADIANS if action == LEFT else -TURN_ANGLE_RADIANS
        poses[index, 0], poses[index, 1], poses[index, 2] = x, y, yaw
    return poses


@njit(cache=True, nogil=True, fastmath=True)
def compute_route_gains(belief: TargetBelief, actions: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Return the (N, 2) mass and path mass that each action shows first, given `trace_poses`.

    Unlike a viewpoint's gain, this includes the views on the way.
    """
    mass, path_mass, searched, _, opaque, transmittances, view_steps, detection, fov = belief
    rows, columns = mass.shape
    shown = np.zeros((rows, columns, 2), np.float32)  # by the route's earlier views
    gains = np.zeros((len(actions), 2))
    forward_interval = max(VIEW_INTERVAL_ACTIONS, len(actions) // MAX_ROUTE_VIEWS)
    offsets = np.linspace(-fov / 2, fov / 2, round(fov / DENSE_RAY_SPACING_RADIANS))
    offset_cosines, offset_sines, last_view = np.cos(offsets), np.sin(offsets), -1
    for index, action in enumerate(actions):
        x, y, yaw = poses[index]
        interval = forward_interval if action == FORWARD else 2 * VIEW_INTERVAL_ACTIONS
        if index + 1 < len(actions):
            if action != FORWARD and action != actions[index + 1]:  # the end of a turn
                interval = VIEW_INTERVAL_ACTIONS
            if index - last_view < interval:
                continue
        last_view, cos, sin = index, math.cos(yaw), math.sin(yaw)
        for ray in range(len(offsets)):
            du = cos * offset_cosines[ray] - sin * offset_sines[ray]
            dv = sin * offset_cosines[ray] + cos * offset_sines[ray]
            u, v, transmittance = x / COARSE_CELL_METRES, y / COARSE_CELL_METRES, 1.0
            direction = to_direction_index(yaw + offsets[ray])
            for step in range(RAY_SAMPLE_COUNT):
                u, v = u + du, v + dv
                if not (0 <= v < rows and 0 <= u < columns):
                    break
                row, column = np.uint32(v), np.uint32(u)
                if opaque[row, column] or transmittance < MIN_TRANSMITTANCE:
                    break
                view_step = view_steps[row, column, direction]
                increase = _compute_increase(detection, searched[row, column], step, view_step)
                excess = transmittance * increase - shown[row, column, 0]
                if excess > 0:
                    gains[index, 0] += mass[row, column] * excess
                    shown[row, column, 0] += excess
                excess = transmittance - shown[row, column, 1]
                if excess > 0 and _is_path_visible(detection, step, view_step):
                    gains[index, 1] += path_mass[row, column] * excess
                    shown[row, column, 1] += excess
                transmittance *= transmittances[row, column]
    return gains


@njit(inline="always")
def _compute_increase(detection: np.ndarray, searched: float, step: int, view_step: int) -> float:
    """Return the detection probability that a view at `step` adds to the earlier views."""
    if view_step != NO_VIEW_STEP:
        searched = max(searched, detection[view_step])
    return max(detection[step] - searched, 0.0) * (step < view_step)


@njit(inline="always")
def _is_path_visible(detection: np.ndarray, step: int, view_step: int) -> bool:
    """Views inside the blind range are not recorded, and so must have no gain."""
    return (
        detection[step] > 0 and step < PATH_SAMPLE_COUNT and step + PATH_REVIEW_SAMPLES < view_step
    )


@njit(cache=True, nogil=True, fastmath=True)
def _record_view(
    visibility: np.ndarray, belief: TargetBelief, x: float, y: float, yaw: float
) -> None:
    _, _, searched, _, opaque, _, view_steps, detection, fov = belief
    rows, columns = opaque.shape
    for angle in yaw + np.linspace(-fov / 2, fov / 2, 2 * round(fov / DENSE_RAY_SPACING_RADIANS)):
        u, v = x / COARSE_CELL_METRES, y / COARSE_CELL_METRES
        cos, sin, direction = math.cos(angle), math.sin(angle), to_direction_index(angle)
        # The view also counts for the nearer of the adjacent directions.
        first_direction = to_direction_index(angle - math.pi / DIRECTION_COUNT)
        for step in range(RAY_SAMPLE_COUNT):
            u, v = u + cos, v + sin
            if not (0 <= v < rows and 0 <= u < columns) or opaque[int(v), int(u)]:
                break
            row, column = int(v), int(u)
            view_step = view_steps[row, column, direction]
            missed = _compute_increase(detection, searched[row, column], step, view_step)
            visibility[row, column] *= 1 - OCCLUSION_DISCOUNT * missed
            # A view from inside the blind range does not replace a farther one.
            for each in (first_direction, (first_direction + 1) % DIRECTION_COUNT):
                if detection[step] and step < view_steps[row, column, each]:
                    view_steps[row, column, each] = step
