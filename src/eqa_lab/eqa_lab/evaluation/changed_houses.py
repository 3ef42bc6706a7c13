"""Repaint, move or remove one object of a generated house."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eqa_core.labels import COLOR_NAMES
from eqa_core.question import Question
from eqa_core.results import NOT_FOUND
from eqa_sim_bridge.houses.building import build_house
from eqa_sim_bridge.houses.model import House
from eqa_sim_bridge.houses.plan import Blueprint
from eqa_sim_bridge.world import World

CHANGES = ("repainted", "moved", "removed")
PASSAGE_WIDTH_METRES = 0.55  # stays free around a moved object
POSITION_SAMPLE_COUNT = 400


class ChangedHouse(NamedTuple):
    house: House
    question: Question  # whose answer the change alters
    truth: str


def change_object(
    blueprint: Blueprint, world: World, index: int, change: str, rng: np.random.Generator
) -> ChangedHouse | None:
    """Return the house after one of CHANGES to placement `index`; None if it cannot be moved.

    An object is moved to the floor of another type of room. What stood on it is removed with it.
    """
    placements, old = list(blueprint.placements), blueprint.placements[index]
    question, truth = Question("location", old.label), NOT_FOUND
    if change == "repainted":
        truth = str(rng.choice([color for color in COLOR_NAMES if color != old.color]))
        placements[index], question = replace(old, color=truth), Question("color", old.label)
    else:
        placements = [
            replace(each, support=None)
            for number, each in enumerate(placements)
            if index not in (number, each.support)
        ]
    if change == "moved":
        poses, grid = world.sample_poses(rng, POSITION_SAMPLE_COUNT), world.floor_grid
        rooms, kinds = world.get_room_indices(poses), np.array([r.kind for r in world.house.rooms])
        radius = math.hypot(*old.size[:2]) / 2 + PASSAGE_WIDTH_METRES
        is_free = grid.clearance[grid.to_cell_indices(poses)] > radius
        choices = np.flatnonzero(is_free & (kinds[rooms] != kinds[old.room]))
        if old.position[2] > 0 or not len(choices):
            return None
        (x, y, _), room = poses[choices[0]].tolist(), int(rooms[choices[0]])
        placements.append(replace(old, position=(x, y, 0.0), room=room))
        truth = str(kinds[room])
    house = build_house(blueprint.name, blueprint.plan, placements, blueprint.style)
    return ChangedHouse(house, question, truth)
