"""A world with hazards and people: what the robot's body meets, and what its sensors see."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.labels import CLASS_INDEX, UNKNOWN_OBJECT
from eqa_core.motion import BODY_HEIGHT_METRES, Pose
from eqa_sim_bridge.houses.model import Instance, Mesh
from eqa_sim_bridge.navigation.floor_grid import build_floor_grid
from eqa_sim_bridge.rendering.laser import cast_beams
from eqa_sim_bridge.rendering.renderer import CameraPose, Frames, Renderer, render_frame
from eqa_sim_bridge.scenarios import meshes
from eqa_sim_bridge.scenarios.hazards import Drop, GlassPane, Hazard, Ramp
from eqa_sim_bridge.scenarios.people import Person
from eqa_sim_bridge.scenarios.placement import compute_window_distances
from eqa_sim_bridge.world import World

SUPPORT_RADIUS_METRES = 0.125  # from the centre to the wheels and the caster, as on a Create 3
GLASS_COLOR = (190, 225, 220)
GLASS_OPACITY = 0.1
GLASS_MIN_INCIDENCE_COSINE = math.cos(math.radians(3))  # for a laser beam to return
TROUSER_COLORS = ((30, 30, 34), (45, 60, 105), (150, 135, 105))
SKIN_COLORS = ((240, 200, 170), (190, 140, 100), (105, 70, 50))


class Environment:
    """`world` with `hazards`. Without hazards or people it shares the world's renderer and grid."""

    def __init__(
        self, world: World, hazards: Sequence[Hazard] = (), body_height: float = BODY_HEIGHT_METRES
    ) -> None:
        self.hazards, self.house, self.floor_grid = tuple(hazards), world.house, world.floor_grid
        self.person: Person | None = None
        self._renderer, self._viewer = world.renderer, world.viewer
        self._drops = [hazard for hazard in hazards if isinstance(hazard, Drop)]
        self._ramps = [hazard for hazard in hazards if isinstance(hazard, Ramp)]
        if body_height != BODY_HEIGHT_METRES:
            grid = build_floor_grid(world.house, world.renderer.scene.triangles, body_height)
            self.floor_grid = grid._replace(step=world.floor_grid.step)
        panes = [
            meshes.build_box(hazard.area, hazard.height, GLASS_COLOR)
            for hazard in hazards
            if isinstance(hazard, GlassPane)
        ]
        self._glass_renderer = self._make_renderer(Mesh.concatenate(panes)) if panes else None
        if not hazards:
            return
        if world.viewer is not world.renderer:
            raise EqaError("Scenarios with static hazards require the simulator builtin.")
        self.house = meshes.add_hazards(world.house, hazards)
        self._renderer = self._viewer = Renderer(self.house)
        obstacles = [hazard for hazard in hazards if not isinstance(hazard, Drop | Ramp)]
        self.floor_grid = self.floor_grid._replace(clearance=self._compute_clearance(obstacles))

    def add_person(self, robot_pose: Pose, rng: np.random.Generator) -> None:
        """Add a person who steps into the path of the robot, which is now at `robot_pose`."""
        trousers, skin = (colors[rng.integers(3)] for colors in (TROUSER_COLORS, SKIN_COLORS))
        red, green, blue = rng.integers(25, 235, 3).tolist()
        mesh = meshes.build_person(trousers, (red, green, blue), skin)
        self._person_renderer = self._make_renderer(mesh)
        grid = self.floor_grid._replace(clearance=self._compute_clearance(self._drops))
        self.person = Person(grid, robot_pose, rng)

    def advance_time(self, seconds: float, robot_pose: Pose) -> None:
        """Move the person, if there is one."""
        if self.person:
            self.person.advance_time(seconds, robot_pose)

    def get_clearance(self, x: float, y: float) -> float:
        """Return the metres from (x, y) to the nearest obstacle or person. A drop is neither."""
        clearance = self.floor_grid.get_clearance(x, y)
        if self.person and (pose := self.person.pose):
            return min(clearance, math.hypot(x - pose.x, y - pose.y) - meshes.PERSON_RADIUS_METRES)
        return clearance

    def is_unsupported(self, x: float, y: float) -> bool:
        """Return whether a robot centred at (x, y) can have a wheel over a drop."""
        return any(d.area.get_signed_distance(x, y) < SUPPORT_RADIUS_METRES for d in self._drops)

    def get_body_pose(self, pose: Pose) -> CameraPose:
        """Return the pose of a body that rests on the floor, ramps and thresholds at `pose`."""
        if not self._ramps:
            return CameraPose(pose.x, pose.y, 0.0, pose.yaw, 0.0, 0.0)
        radius = SUPPORT_RADIUS_METRES
        front, back, left, right = (
            max(ramp.get_height(*pose.compose(Pose(x, y, 0.0))[:2]) for ramp in self._ramps)
            for x, y in ((radius, 0.0), (-radius, 0.0), (0.0, radius), (0.0, -radius))
        )
        pitch, roll = math.atan2(back - front, 2 * radius), math.atan2(left - right, 2 * radius)
        return CameraPose(
            pose.x, pose.y, max(front + back, left + right) / 2, pose.yaw, pitch, roll
        )

    def render_frame(self, pose: CameraPose, camera: Camera) -> Frames:
        """Return the noise-free, unbatched frame at `pose`. Glass only tints the colour."""
        frame = render_frame(self._viewer, pose, camera)
        if self.person and self.person.pose:
            local_pose = _to_local_frame(pose, self.person.pose)
            overlay = render_frame(self._person_renderer, local_pose, camera)
            visible = overlay.depth < frame.depth
            frame.rgb[visible], frame.depth[visible] = overlay.rgb[visible], overlay.depth[visible]
            frame.classes[visible], frame.instances[visible] = CLASS_INDEX[UNKNOWN_OBJECT], -1
        if self._glass_renderer:
            overlay = render_frame(self._glass_renderer, pose, camera)
            visible = overlay.depth < frame.depth
            tint = GLASS_OPACITY * overlay.rgb[visible]
            frame.rgb[visible] = (1 - GLASS_OPACITY) * frame.rgb[visible] + tint
        return frame

    def cast_scan(self, pose: CameraPose, directions: np.ndarray) -> np.ndarray:
        """Return (N,) noise-free metres along (N, 2) `directions`; +inf where nothing is hit."""
        ranges = np.full(len(directions), np.inf)
        scenes = [(self._renderer.scene, pose, 0.0)]
        if self.person and self.person.pose:
            local_pose = _to_local_frame(pose, self.person.pose)
            scenes.append((self._person_renderer.scene, local_pose, 0.0))
        if self._glass_renderer:
            scenes.append((self._glass_renderer.scene, pose, GLASS_MIN_INCIDENCE_COSINE))
        for scene, sensor, min_cosine in scenes:
            origin = np.array(sensor[:3], float)
            cast_beams(scene, origin, sensor.body_rotation, directions, min_cosine, ranges)
        return ranges

    def _make_renderer(self, mesh: Mesh) -> Renderer:
        instances = (Instance(UNKNOWN_OBJECT, 0, mesh),)
        return Renderer(replace(self.house, instances=instances, textures=self.house.textures[:1]))

    def _compute_clearance(self, obstacles: Sequence[Hazard]) -> np.ndarray:
        clearance = self.floor_grid.clearance.copy()
        for obstacle in obstacles:
            window, distances = compute_window_distances(self.floor_grid, obstacle.area)
            clearance[window] = np.minimum(clearance[window], distances)
        return clearance


def _to_local_frame(pose: CameraPose, frame: Pose) -> CameraPose:
    x, y, yaw = frame.relative_pose_to(Pose(pose.x, pose.y, pose.yaw))
    return pose._replace(x=x, y=y, yaw=yaw)
