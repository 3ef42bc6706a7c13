"""Episodes without a single target: tour questions, and absent or ambiguous targets."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eqa_core import EqaError
from eqa_core.episode import TEST_SEEDS, get_action_limit, validate_start
from eqa_core.labels import OBJECTS
from eqa_core.motion import Pose
from eqa_core.question import Command, Question, Request, SceneQuestion, TourQuestion
from eqa_core.question.programs import execute_program
from eqa_core.results import NOT_FOUND
from eqa_sim_bridge.episodes import Episode, prepare_episode
from eqa_sim_bridge.question_generation import build_ground_truth_scene, find_matching_instances
from eqa_sim_bridge.world import World, WorldOptions


@dataclass(frozen=True, eq=False)
class ExplorationEpisode:
    """An episode with no goal region and no expert route."""

    world: World
    user_question: Request
    truth: str  # empty if the answer is not unique
    start: Pose
    target: None = None

    @property
    def trail(self) -> tuple[Pose, ...]:
        """The known part of the route, which is only the start."""
        return (self.start,)

    def get_action_limit(self, start: str) -> int:
        """Return the action limit of the "anywhere" setting, regardless of `start`."""
        return get_action_limit("anywhere")


def prepare_any_episode(
    house: str | None,
    question: Request | None,
    start: str,
    seed: int,
    weights: Path | None,
    options: WorldOptions,
) -> Episode | ExplorationEpisode:
    """Return `prepare_episode`'s result, or an exploration episode if there is no single target.

    An exploration episode starts at a random pose, regardless of `start`.
    """
    validate_start(start)
    if isinstance(question, Command | SceneQuestion):
        world = options.load_world(TEST_SEEDS.start + seed if house is None else house)
        return _make_exploration_episode(world, question, "", np.random.default_rng(seed))
    if isinstance(question, TourQuestion):
        world = options.load_world(TEST_SEEDS.start + seed if house is None else house)
        scene = build_ground_truth_scene(
            world.house, range(len(world.house.instances)), range(len(world.house.rooms))
        )
        truth = execute_program(question.program, scene) or ""
        return _make_exploration_episode(world, question, truth, np.random.default_rng(seed))
    try:
        return prepare_episode(house, question, start, seed, weights, options)
    except EqaError:
        if house is None or question is None:
            raise
        world = options.load_world(house)
        if question.navigation_goal.name:
            return _make_exploration_episode(world, question, "", np.random.default_rng(seed))
        if len(matches := find_matching_instances(world.house, question)) == 1:
            raise
    return _make_exploration_episode(
        world, question, "" if matches else NOT_FOUND, np.random.default_rng(seed)
    )


def sample_absent_target_episodes(
    world: World, rng: np.random.Generator
) -> Iterator[ExplorationEpisode]:
    """Yield one episode per object class that is absent from the house, in random order."""
    absent_labels = sorted({*OBJECTS} - {instance.label for instance in world.house.instances})
    for label in rng.permutation(absent_labels).tolist():
        yield _make_exploration_episode(
            world, Question(str(rng.choice(["location", "color"])), label), NOT_FOUND, rng
        )


def _make_exploration_episode(
    world: World, question: Request, truth: str, rng: np.random.Generator
) -> ExplorationEpisode:
    return ExplorationEpisode(world, question, truth, Pose(*world.sample_poses(rng, 1)[0].tolist()))
