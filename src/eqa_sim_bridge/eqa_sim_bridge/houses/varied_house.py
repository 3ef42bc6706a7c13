"""Training houses with library models, image textures, clutter and varied light."""

import random
from dataclasses import replace

import numpy as np

from eqa_sim_bridge.formats.library import FurnitureLibrary
from eqa_sim_bridge.formats.texture_library import TextureLibrary
from eqa_sim_bridge.furniture.catalog import CATALOG
from eqa_sim_bridge.houses.building import build_house
from eqa_sim_bridge.houses.clutter import RoomClutter
from eqa_sim_bridge.houses.fitting import translate_placement
from eqa_sim_bridge.houses.floor_plan import generate_plan
from eqa_sim_bridge.houses.furnishing import furnish_plan
from eqa_sim_bridge.houses.model import House, Instance, Light, Room
from eqa_sim_bridge.houses.object_sampling import ObjectSampler, SampledObject, compact_textures
from eqa_sim_bridge.houses.plan import Placement
from eqa_sim_bridge.houses.plan_randomization import randomize_plan, sample_priority_rules
from eqa_sim_bridge.houses.room_space import RoomSpace
from eqa_sim_bridge.houses.surface_randomization import SurfaceRandomizer

PLAN_RANDOMIZATION_PROBABILITY = 0.6
CLUTTER_DENSITY_RANGE = (0.3, 1.7)
YAW_NOISE_RADIANS = {"chair": 0.3, "ottoman": 0.2, "toy": 0.6, "vacuum cleaner": 0.4}
TOP_ALIGNED_LABELS = ("curtain", "sink")  # a short model of these hangs on the wall
MAX_HUNG_FRACTION = 0.7  # of the placement's height
LIGHT_BRIGHTNESS_RANGE = (0.8, 1.25)
LIGHT_WARMTH_MEAN = 0.025
LIGHT_WARMTH_DEVIATION = 0.045
LIGHT_OFFSET_METRES = 1.0  # standard deviation of a lamp's horizontal offset


def generate_varied_house(seed: int, library: FurnitureLibrary, textures: TextureLibrary) -> House:
    """Return the varied house of `seed`. `library` should be complete; either may be empty."""
    python_rng, rng = random.Random(seed), np.random.default_rng(seed)
    plan = generate_plan(python_rng)
    priority_rules = None
    if rng.random() < PLAN_RANDOMIZATION_PROBABILITY:
        plan, priority_rules = randomize_plan(plan, python_rng), sample_priority_rules(python_rng)
    placements = furnish_plan(plan, python_rng, priority_rules=priority_rules)
    structure = build_house(str(seed), plan, (), python_rng.getrandbits(32))
    surfaces = SurfaceRandomizer(structure.textures, textures, rng)
    sampler = ObjectSampler(library, surfaces, rng)

    instances = _build_furniture(placements, sampler, rng)
    density = rng.uniform(*CLUTTER_DENSITY_RANGE)
    for room, plan_room in enumerate(plan.rooms):
        existing = [(index, item) for index, item in enumerate(placements) if item.room == room]
        clutter = RoomClutter(RoomSpace(plan, room, existing), instances, sampler, rng)
        clutter.add_objects(density)
        for opening in plan.openings:
            is_entry = opening.kind == "doorway" and opening.rooms[-1] == room
            if is_entry and plan_room.kind != "hallway":  # a leaf could block a hallway
                clutter.add_open_door(opening)
    instances += [
        surfaces.randomize_structure(instance, plan.rooms[instance.room].kind)
        for instance in structure.instances
    ]
    rooms = tuple(_randomize_light(room, rng) for room in structure.rooms)
    return House(str(seed), rooms, *_remove_unused_textures(instances, surfaces.textures))


def _build_furniture(
    placements: list[Placement], sampler: ObjectSampler, rng: np.random.Generator
) -> list[Instance]:
    """Return an instance per placement. Copies, such as chairs at a table, share a model."""
    objects: dict[object, SampledObject] = {}
    instances = []
    for placement in placements:
        label, key = placement.label, (placement.label, placement.room, placement.size)
        if key not in objects:
            objects[key] = sampler.sample_object(label, placement.size)
        sampled = objects[key]
        if CATALOG[label].mount != "surface":  # keeps the back of a smaller model at the wall
            placement = translate_placement(placement, (sampled.size[0] - placement.size[0]) / 2)
        x, y, z = placement.position
        if label in TOP_ALIGNED_LABELS and sampled.size[2] < placement.size[2] * MAX_HUNG_FRACTION:
            z += placement.size[2] - sampled.size[2]
        yaw = placement.yaw + rng.normal(0, YAW_NOISE_RADIANS.get(label, 0))
        instances.append(sampled.to_instance(placement.room, (x, y, z), yaw, placement.support))
    return instances


def _randomize_light(room: Room, rng: np.random.Generator) -> Room:
    brightness = rng.uniform(*LIGHT_BRIGHTNESS_RANGE)
    warmth = rng.normal(LIGHT_WARMTH_MEAN, LIGHT_WARMTH_DEVIATION)
    x, y = rng.normal(room.light.position[:2], LIGHT_OFFSET_METRES).tolist()
    color = brightness * (1 + warmth), brightness, brightness * (1 - warmth)
    return replace(room, light=Light((x, y, room.light.position[2]), color))


def _remove_unused_textures(
    instances: list[Instance], textures: list[np.ndarray]
) -> tuple[tuple[Instance, ...], np.ndarray]:
    meshes = [instance.mesh for instance in instances]
    indices, images = compact_textures(np.concatenate([mesh.textures for mesh in meshes]), textures)
    parts = np.split(indices, np.cumsum([len(mesh.textures) for mesh in meshes])[:-1])
    renumbered = (
        replace(instance, mesh=replace(instance.mesh, textures=part))
        for instance, part in zip(instances, parts, strict=True)
    )
    return tuple(renumbered), images
