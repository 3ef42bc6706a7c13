"""Episodes about objects outside the known classes, named from a house's own metadata."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from eqa_core.labels import UNKNOWN_OBJECT
from eqa_core.motion import Pose
from eqa_core.question import FreeQuestion, parse
from eqa_sim_bridge.episodes import Episode, make_first_feasible_episode
from eqa_sim_bridge.houses.model import House
from eqa_sim_bridge.question_generation import MIN_TARGET_VOLUME_CUBIC_METRES, QaPair
from eqa_sim_bridge.world import World

MAX_NAME_WORDS = 3  # a longer identifier is a product code, not a name
MAX_POSITION_ERROR_METRES = 0.4  # from the target's bounding box


def split_identifier(identifier: str) -> list[str]:
    """Return the lower-case words before the first digit: "BaseballBat_2" is "baseball bat"."""
    prefix = re.split(r"\d", identifier)[0]
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", prefix)]


def list_named_targets(house: House) -> list[tuple[int, FreeQuestion]]:
    """Return the index of each object of no known class that has a unique name, and its question.

    A name is unique if its last word is in the identifier of no other such object.
    """
    names = {
        index: split_identifier(instance.name)
        for index, instance in enumerate(house.instances)
        if instance.label == UNKNOWN_OBJECT
    }
    targets = []
    for index, words in names.items():
        if (
            0 < len(words) <= MAX_NAME_WORDS
            and house.instances[index].volume >= MIN_TARGET_VOLUME_CUBIC_METRES
            and sum(words[-1] in other for other in names.values()) == 1
        ):
            question = parse(f"where is the {' '.join(words)}?", anything=True)
            if isinstance(question, FreeQuestion) and question.target_name:
                targets.append((index, question))
    return targets


def sample_named_episodes(world: World, rng: np.random.Generator) -> Iterator[Episode]:
    """Yield an episode from anywhere for each named target that is visible, in random order."""
    targets = list_named_targets(world.house)
    for index, question in (targets[row] for row in rng.permutation(len(targets))):
        room = world.house.rooms[world.house.instances[index].room].kind
        qa_pair = QaPair(question.navigation_goal, room, index)
        if episode := make_first_feasible_episode(world, [qa_pair], "anywhere", rng):
            yield replace(episode, free_question=question)


def is_target_position(
    episode: Episode, position: np.ndarray, map_pose: Pose, true_pose: Pose
) -> bool:
    """Return whether the (3,) map-frame `position` is at the target, by the robot's two poses."""
    point = true_pose.transform_points(map_pose.inverse_transform_points(position[None]))[0]
    box = episode.world.house.instances[episode.target].box
    return bool(np.linalg.norm(point - point.clip(*box)) < MAX_POSITION_ERROR_METRES)
