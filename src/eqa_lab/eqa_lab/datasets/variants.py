"""Episode sampling for each of the PEMR paper's data set variants."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from eqa_core.answer_prior import AnswerPrior
from eqa_sim_bridge.episodes import (
    Episode,
    GoalFactory,
    make_episode_from_route,
    make_goal,
    sample_episodes,
)
from eqa_sim_bridge.navigation.goal import Goal
from eqa_sim_bridge.navigation.goal_region import find_proximity_region
from eqa_sim_bridge.question_generation import QaPair
from eqa_sim_bridge.world import World

V1_PLUS_EPISODE_RATIO = 1.2  # episodes in v1+ per episode in v1-; approximately the paper's


def sample_variant_episodes(
    world: World,
    answer_prior: AnswerPrior,
    variant: str,
    start: str,
    count: int,
    rng: np.random.Generator,
    goal_factory: GoalFactory | None = None,
) -> Iterator[Episode]:
    """Yield episodes of `variant`.

    `count` is the episode count of v1-. v1-both and v1+ are supersets of v1- and yield more.
    """
    goal_factory = goal_factory or get_goal_factory(variant)
    count = count_variant_episodes(variant, count) if variant == "v1+" else count
    for episode in islice(sample_episodes(world, answer_prior, start, rng, goal_factory), count):
        if variant != "v1-r":
            yield episode
        if variant in ("v1-r", "v1-both"):
            yield reverse_start_heading(episode)


def count_variant_episodes(variant: str, count: int) -> int:
    """Return the episode count of `variant` for `count` episodes of v1-."""
    return math.ceil(count * {"v1+": V1_PLUS_EPISODE_RATIO, "v1-both": 2}.get(variant, 1))


def get_goal_factory(variant: str) -> GoalFactory:
    """Return the goal factory of `variant`. Only v1 does not require a visible target."""
    return _make_proximity_goal if variant == "v1" else make_goal


def _make_proximity_goal(world: World, qa_pair: QaPair) -> Goal | None:
    region = find_proximity_region(world, qa_pair.target)
    return None if region is None else Goal(world.floor_grid, region)


def reverse_start_heading(episode: Episode) -> Episode:
    """Return `episode` with its start yaw rotated by 180° and the expert's route replanned."""
    pose = episode.start._replace(yaw=math.remainder(episode.start.yaw + math.pi, math.tau))
    return make_episode_from_route(
        episode.world, episode.qa_pair, episode.goal, pose, episode.goal.plan_route(pose)
    )
