"""Endless streams of training worlds, goals and episodes."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from eqa_core import EqaError
from eqa_core.episode import TRAINING_SEEDS
from eqa_lab.training.lighting import randomize_lighting
from eqa_sim_bridge.episodes import Episode, make_episode, make_goal, sample_qa_pairs
from eqa_sim_bridge.formats.library import FurnitureLibrary, LibraryItem
from eqa_sim_bridge.houses.plan import Placement
from eqa_sim_bridge.houses.randomization import sample_randomized_house
from eqa_sim_bridge.houses.sources import generate_house
from eqa_sim_bridge.houses.varied_house import generate_varied_house
from eqa_sim_bridge.navigation.goal import Goal
from eqa_sim_bridge.question_generation import QaPair, list_qa_pairs
from eqa_sim_bridge.rendering.renderer import Renderer
from eqa_sim_bridge.world import World, WorldOptions

HELD_OUT_LIBRARY = "SweetHome3D#BlendSwap-CC-BY-Models"  # for testing on unseen furniture
LIBRARY_FRACTION = 0.5  # of houses, if a library is given
VARIED_FRACTION = 0.85  # of randomised houses, if furniture or textures are given
RECOLORED_FRACTION = 0.5  # of library models, to decorrelate shape and colour
HEADLIGHT_FRACTION = 0.2  # of houses, so that the weights also work in House3D's light
MIRROR_PROBABILITY = 0.5  # per library model
GOALS_PER_HOUSE = 3
START_OFFSET_JITTER_RANGE = (0.7, 1.3)
GOAL_POOL_SIZE = 48
EPISODES_PER_GOAL = 8


class TrainingLibrary(FurnitureLibrary):
    """A furniture library without HELD_OUT_LIBRARY, with random recolouring and mirroring."""

    def __init__(self, library: FurnitureLibrary) -> None:
        super().__init__([item for item in library.items if item.library_id != HELD_OUT_LIBRARY])
        if not self.items:
            raise EqaError(
                "--furniture has only BlendSwap-CC-BY, which is held out for testing. "
                "Give another library."
            )

    def select_items(
        self, placements: Sequence[Placement], rng: random.Random
    ) -> list[LibraryItem | None]:
        def augment_item(item: LibraryItem, color: str) -> LibraryItem:
            item = item.with_color(color, rng) if rng.random() < RECOLORED_FRACTION else item
            return replace(item, mirrored=rng.random() < MIRROR_PROBABILITY)

        selected = zip(super().select_items(placements, rng), placements, strict=True)
        return [item and augment_item(item, placement.color) for item, placement in selected]


def generate_training_worlds(
    options: WorldOptions, rng: np.random.Generator, randomize: bool = False
) -> Iterator[World]:
    """Yield worlds from TRAINING_SEEDS; `randomize` adds plan and furniture randomization.

    With `randomize` and furniture or textures in `options`, VARIED_FRACTION of the houses come
    from `generate_varied_house`.
    """
    library = options.load_furniture_library()
    library = library and TrainingLibrary(library)
    textures = options.load_texture_library()
    complete_library = options.load_furniture_library(complete=True) if randomize else None
    models = TrainingLibrary(complete_library) if complete_library else FurnitureLibrary(())
    while True:
        seed = int(rng.integers(TRAINING_SEEDS.start, TRAINING_SEEDS.stop))
        if randomize and (library or textures) and rng.random() < VARIED_FRACTION:
            world = World(generate_varied_house(seed, models, textures), options.simulator)
            world.renderer.scene = randomize_lighting(world.renderer.scene, world.house, rng)
            yield world
            continue
        house_library = library if rng.random() < LIBRARY_FRACTION else None
        house = (
            sample_randomized_house(seed, house_library, rng)
            if randomize
            else generate_house(seed, house_library)
        )
        world = World(house, options.simulator)
        if world.viewer is world.renderer and rng.random() < HEADLIGHT_FRACTION:
            world.viewer = Renderer(house, headlight=True)
        yield world


def generate_training_goals(
    options: WorldOptions, rng: np.random.Generator, goals_per_house: int
) -> Iterator[tuple[World, QaPair, Goal]]:
    """Yield up to `goals_per_house` goals per world, without the entropy filter on questions."""
    for world in generate_training_worlds(options, rng):
        for qa_pair in islice(sample_qa_pairs(list_qa_pairs(world.house), rng), goals_per_house):
            if goal := make_goal(world, qa_pair):
                yield world, qa_pair, goal


class GoalPool:
    """Reuses each goal for about EPISODES_PER_GOAL episodes, since planning one is expensive."""

    def __init__(self, options: WorldOptions, rng: np.random.Generator) -> None:
        self._goals, self._rng = generate_training_goals(options, rng, GOALS_PER_HOUSE), rng
        self._pool: list[tuple[World, QaPair, Goal]] = []

    def sample_episode(self, start_offset: int) -> Episode:
        """Return an episode that starts `start_offset` actions before the expert's route ends."""
        while True:
            if not self._pool or self._rng.random() < 1 / EPISODES_PER_GOAL:
                self._pool = [*self._pool[1 - GOAL_POOL_SIZE :], next(self._goals)]
            selected = self._pool[self._rng.integers(len(self._pool))]
            if episode := make_episode(*selected, str(start_offset), self._rng):
                return episode


def generate_training_episodes(
    options: WorldOptions, rng: np.random.Generator, start_offsets: Sequence[int]
) -> Iterator[Episode]:
    """Yield, for each goal, one episode per entry of `start_offsets` (actions, with jitter)."""
    for world, qa_pair, goal in generate_training_goals(options, rng, GOALS_PER_HOUSE):
        for start_offset in start_offsets:
            start = str(round(start_offset * rng.uniform(*START_OFFSET_JITTER_RANGE)))
            if episode := make_episode(world, qa_pair, goal, start, rng):
                yield episode
