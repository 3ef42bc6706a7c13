"""Count and existence questions about a whole house, with their true answers."""

from collections.abc import Iterator

import numpy as np

from eqa_core.labels import OBJECTS, ROOMS
from eqa_core.motion import Pose
from eqa_core.question import TourQuestion, parse_tour
from eqa_core.question.programs import execute_program
from eqa_core.question.templates import NounPhrase, add_article
from eqa_sim_bridge.exploration_episodes import ExplorationEpisode, build_ground_truth_scene
from eqa_sim_bridge.world import World

COUNT_PROBABILITY = 0.5  # otherwise the question asks for existence
ROOM_PROBABILITY = 0.4  # that it names a room
ABSENT_PROBABILITIES = {"count": 0.15, "exist": 0.5}  # that it names a class which is not there


def sample_house_questions(world: World, rng: np.random.Generator) -> Iterator[ExplorationEpisode]:
    """Yield episodes without end. Classes that an import left ambiguous are not asked about."""
    house = world.house
    ambiguous = {label for each in house.instances for label in each.alternative_labels}
    ambiguous |= {each.label for each in house.instances if each.alternative_labels}
    labels = set(OBJECTS) - ambiguous
    room_types = sorted({room.kind for room in house.rooms} & set(ROOMS))
    while True:
        kind = "count" if rng.random() < COUNT_PROBABILITY else "exist"
        has_room = room_types and rng.random() < ROOM_PROBABILITY
        room = str(rng.choice(room_types)) if has_room else None
        present = labels & {
            each.label for each in house.instances if room in (None, house.rooms[each.room].kind)
        }
        is_absent = rng.random() < ABSENT_PROBABILITIES[kind] or not present
        phrase = NounPhrase(str(rng.choice(sorted(labels - present if is_absent else present))))
        suffix = f" in the {room}" if room else ""
        text = f"is there {add_article(phrase.to_text())}{suffix}?"
        if kind == "count":
            text = f"how many {phrase.to_text(plural=True)} are{suffix or ' there'}?"
        yield make_house_episode(world, text, rng)


def make_house_episode(world: World, text: str, rng: np.random.Generator) -> ExplorationEpisode:
    """Return the episode of the tour question `text`, from a random pose."""
    house, question = world.house, parse_tour(text)
    assert isinstance(question, TourQuestion), text
    scene = build_ground_truth_scene(house, range(len(house.instances)), range(len(house.rooms)))
    start = Pose(*world.sample_poses(rng, 1)[0].tolist())
    return ExplorationEpisode(
        world, question, execute_program(question.program, scene) or "", start
    )
