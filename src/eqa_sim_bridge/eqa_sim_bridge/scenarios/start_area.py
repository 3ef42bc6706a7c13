"""What a simulated robot's user declares about the start, so that the declaration is true."""

import cv2
import numpy as np

from eqa_core.motion import Pose
from eqa_sim_bridge.navigation.floor_grid import GROUND_CLEARANCE_METRES, rasterise_obstacles
from eqa_sim_bridge.sensors.rigs import SensorRig
from eqa_sim_bridge.world import World

# Geometry from this far below the camera to the top of the body stays in view until contact.
VISIBLE_BAND_METRES = 0.1
VISIBLE_MARGIN_KERNEL = np.ones((3, 3), np.uint8)  # covers a wall's thickness and its skirting


def find_start_exclusions(
    world: World, start: Pose, start_clearance: float, rig: SensorRig
) -> list[np.ndarray]:
    """Return (N, 2) polygons, in the frame of `start`, around what can be below the camera's view.

    Only furniture within `start_clearance` metres is listed. Walls and other obstacles at the
    camera's height are left to the robot's sensors.
    """
    grid = world.floor_grid
    is_low, is_visible = (
        _rasterise_band(world, bottom, rig.body_height)
        for bottom in (GROUND_CLEARANCE_METRES, rig.depth.mount_height - VISIBLE_BAND_METRES)
    )
    row, column = grid.to_cell_indices(np.array(start[:2]))
    disc, radius = np.zeros_like(is_low), round(start_clearance / grid.cell_size) + 1
    cv2.circle(disc, (int(column), int(row)), radius, 1, cv2.FILLED)
    is_hidden = is_low & disc & (1 - cv2.dilate(is_visible, VISIBLE_MARGIN_KERNEL))
    contours, _ = cv2.findContours(is_hidden, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [
        start.inverse_transform_points((contour[:, 0] + 0.5) * grid.cell_size + grid.origin)
        for contour in contours
    ]


def _rasterise_band(world: World, bottom: float, top: float) -> np.ndarray:
    """Return the uint8 mask, on the floor grid, of geometry from `bottom` to `top` metres high."""
    free, offset = (
        np.ones(world.floor_grid.blocked.shape, np.uint8),
        bottom - GROUND_CLEARANCE_METRES,
    )
    triangles = world.renderer.scene.triangles.copy()
    triangles[..., 2] -= offset
    rasterise_obstacles(free, triangles, *world.floor_grid.origin, top - offset)
    return 1 - free
