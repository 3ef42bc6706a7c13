"""A house with its renderer and collision grid."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.episode import SIMULATORS
from eqa_core.motion import (
    BODY_RADIUS_METRES,
    HEADING_COUNT,
    STEP_LENGTH_METRES,
    TURN_ANGLE_RADIANS,
    Action,
    Pose,
)
from eqa_core.profile import Profile
from eqa_sim_bridge.houses.model import House
from eqa_sim_bridge.houses.sources import load_house
from eqa_sim_bridge.navigation.floor_grid import build_floor_grid, compute_step_clearance
from eqa_sim_bridge.rendering.renderer import Renderer, Viewer

if TYPE_CHECKING:
    from eqa_sim_bridge.formats.library import FurnitureLibrary
    from eqa_sim_bridge.formats.texture_library import TextureLibrary

START_CLEARANCE_METRES = BODY_RADIUS_METRES + 0.1
MIN_CAMERA_HEIGHT_METRES = 0.05
MAX_CAMERA_HEIGHT_METRES = 2
DEFAULT_CAMERA = Camera()


class World:
    """A simulated house. `viewer` renders the robot's observations.

    Goals and collisions always use the built-in `renderer`, so episodes are identical for every
    value of `simulator`.
    """

    def __init__(
        self, house: House, simulator: str = SIMULATORS[0], camera: Camera = DEFAULT_CAMERA
    ) -> None:
        self.house, self.camera = house, camera
        # A fixed resolution keeps pixel thresholds independent of the observation size.
        self.evaluation_camera = replace(camera, width=Camera.width, height=Camera.height)
        self.renderer = Renderer(house)
        self.viewer: Viewer = self.renderer
        if simulator == "house3d":
            from eqa_sim_bridge.rendering.house3d import House3DViewer

            self.viewer = House3DViewer(house)
        self.floor_grid = build_floor_grid(house, self.renderer.scene.triangles)

    def apply_action(self, pose: Pose, action: Action) -> tuple[Pose, bool]:
        """Return the next pose and whether the move was blocked. A blocked move does not slide."""
        if action == Action.FORWARD:
            heading = math.cos(pose.yaw), math.sin(pose.yaw)
            clearance = compute_step_clearance(
                self.floor_grid, float(pose.x), float(pose.y), *heading
            )
            if clearance < BODY_RADIUS_METRES:
                return pose, True
        return pose.apply_action(action, self.floor_grid.step), False

    def with_step_length(self, step: float) -> "World":
        """Return a shallow copy whose forward action moves `step` metres."""
        world = copy(self)
        world.floor_grid = self.floor_grid._replace(step=step)
        return world

    def trace_route(self, pose: Pose, actions: Sequence[Action]) -> tuple[Pose, ...]:
        """Return the pose before each of `actions`, starting at `pose`."""
        return tuple(
            accumulate(actions[:-1], lambda p, a: self.apply_action(p, a)[0], initial=pose)
        )

    def get_room_indices(self, poses: np.ndarray) -> np.ndarray:
        """Return the (N,) room indices of (N, 2 or more) `poses`; -1 outside every room."""
        return self.floor_grid.rooms[self.floor_grid.to_cell_indices(poses)]

    def sample_poses(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return (count, 3) poses sampled uniformly over free cells and discrete headings."""
        rows, columns = np.unravel_index(
            rng.choice(self._free_cell_indices, count), self.floor_grid.rooms.shape
        )
        positions = (
            self.floor_grid.origin
            + (np.column_stack([columns, rows]) + 0.5) * self.floor_grid.cell_size
        )
        headings = rng.integers(-HEADING_COUNT // 2, HEADING_COUNT // 2, count)
        return np.column_stack([positions, headings * TURN_ANGLE_RADIANS])

    @cached_property
    def _free_cell_indices(self) -> np.ndarray:
        clearance = self.floor_grid.clearance
        return np.flatnonzero(clearance >= min(START_CLEARANCE_METRES, clearance.max()))


def make_camera(profile: Profile, mount_height: float, scale: int = 0) -> Camera:
    """Return a camera of `scale` times 128x96 pixels. A `scale` of 0 uses the profile's."""
    if not MIN_CAMERA_HEIGHT_METRES <= mount_height <= MAX_CAMERA_HEIGHT_METRES:
        raise EqaError(
            f"The camera height is {mount_height} m; "
            f"expected {MIN_CAMERA_HEIGHT_METRES} to {MAX_CAMERA_HEIGHT_METRES} m."
        )
    scale = scale or profile.image_scale
    return Camera(scale * Camera.width, scale * Camera.height, mount_height=mount_height)


@dataclass(frozen=True)
class WorldOptions:
    """The settings for building a `World` from a house."""

    simulator: str = SIMULATORS[0]
    furniture: tuple[Path, ...] = ()  # .sh3f libraries, or directories of .sh3f or glTF files
    camera: Camera = DEFAULT_CAMERA
    step: float = STEP_LENGTH_METRES  # metres per forward action
    textures: Path | None = None  # a directory of images for randomised training houses

    def __post_init__(self) -> None:
        if self.simulator not in SIMULATORS:
            raise EqaError(
                f"Unknown simulator {self.simulator!r}. Choose from: {', '.join(SIMULATORS)}."
            )
        # Load dependencies now, so that their errors are not attributed to a house.
        self.load_furniture_library()
        self.load_texture_library()
        if self.simulator == "house3d":
            from eqa_sim_bridge.rendering.house3d import load_objrender

            load_objrender()

    def load_furniture_library(self, complete: bool = False) -> "FurnitureLibrary | None":
        """Return the library in `furniture`, or None if it is empty. See `load_library`."""
        if not self.furniture:
            return None
        from eqa_sim_bridge.formats.library import load_library

        return load_library(self.furniture, complete)

    def load_texture_library(self) -> "TextureLibrary":
        """Return the images in `textures` by material; empty if `textures` is None."""
        if self.textures is None:
            return {}
        from eqa_sim_bridge.formats.texture_library import load_texture_library

        return load_texture_library(self.textures)

    def load_world(self, house: int | str | Path) -> World:
        """Return the world of `house`, a seed or a path."""
        return self.build_world(load_house(house, self.load_furniture_library()))

    def build_world(self, house: House) -> World:
        return World(house, self.simulator, self.camera).with_step_length(self.step)


DEFAULT_WORLD_OPTIONS = WorldOptions()
