"""Randomises the light that is baked into a training scene."""

import numpy as np

from eqa_sim_bridge.houses.model import House
from eqa_sim_bridge.rendering.scene import RenderScene

# Each range bounds a uniform sample per room, in units of intensity.
DIRECTIONAL_INTENSITY_RANGE = (0.0, 0.3)  # added to faces towards the light, removed from others
HORIZONTAL_CONTRAST_RANGE = (0.0, 0.3)  # from the room's centre to its farthest corner
VERTICAL_GRADIENT_RANGE = (-0.03, 0.1)  # per metre
MID_HEIGHT_METRES = 1.2
INSTANCE_GAIN_DEVIATION = 0.05  # of the logarithm; approximates shadows and interreflection


def randomize_lighting(scene: RenderScene, house: House, rng: np.random.Generator) -> RenderScene:
    """Return `scene` with a directional light and an intensity gradient added in each room."""
    room_count = len(house.rooms)
    directions = rng.normal((0, 0, 0.4), 1, (room_count, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    lights = directions * rng.uniform(*DIRECTIONAL_INTENSITY_RANGE, (room_count, 1))
    gradients = np.zeros((room_count, 4))  # affine maps of xyz
    for gradient, room, direction in zip(gradients, house.rooms, directions, strict=True):
        center = room.outline.mean(axis=0)
        radius = np.linalg.norm(room.outline - center, axis=1).max()
        gradient[:2] = direction[:2] * rng.uniform(*HORIZONTAL_CONTRAST_RANGE) / radius
        gradient[2] = rng.uniform(*VERTICAL_GRADIENT_RANGE)
        gradient[3] = -gradient[:3] @ (*center, MID_HEIGHT_METRES)
    rooms = np.array([instance.room for instance in house.instances])[scene.instances]
    gains = rng.lognormal(0, INSTANCE_GAIN_DEVIATION, len(house.instances)).astype(np.float32)
    baked = scene.gradients.copy()
    baked[:, 2] += gradients.astype(np.float32)[rooms]
    baked[:, 2, 3] += np.einsum("ij,ij->i", scene.planes[:, :3], lights.astype(np.float32)[rooms])
    baked[:, 2] *= gains[scene.instances, None]
    return scene._replace(gradients=baked)
