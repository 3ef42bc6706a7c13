"""The episodes of an evaluation, and their distribution over worker processes."""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np

from eqa_core.answer_prior import load_answer_prior
from eqa_core.episode import DEFAULT_VARIANT, validate_start
from eqa_core.profile import SIM_PROFILE, Profile
from eqa_lab.continuous import DISCRETE_DRIVE, DriveConfig
from eqa_lab.datasets.dataset_file import StoredHouse
from eqa_lab.datasets.variants import (
    count_variant_episodes,
    get_goal_factory,
    sample_variant_episodes,
)
from eqa_lab.distributed import get_core_count, parallel_map
from eqa_sim_bridge.episodes import Episode, GoalFactory, make_first_feasible_episode
from eqa_sim_bridge.formats import eqa_v1
from eqa_sim_bridge.navigation.goal import Goal
from eqa_sim_bridge.question_generation import QaPair
from eqa_sim_bridge.world import DEFAULT_WORLD_OPTIONS, World, WorldOptions

Result = TypeVar("Result")
HouseQuota = tuple[int | str | StoredHouse, int]  # (house, episode count)

MIN_EPISODES_PER_WORKER = 50
EPISODES_PER_JOB = 40
MIN_JOB_COUNT = 8


@dataclass(frozen=True)
class EvaluationConfig:
    """Settings that determine the episodes, independently of the navigator and worker count."""

    houses: Sequence[int | str | StoredHouse]
    start: str
    episodes: int
    seed: int = 0
    weights: Path | None = None
    device: str = "auto"
    worlds: WorldOptions = DEFAULT_WORLD_OPTIONS
    profile: Profile = SIM_PROFILE
    driving: DriveConfig = DISCRETE_DRIVE
    # Annotated questions by house. If None, questions are sampled.
    questions: Mapping[int | str, Sequence[eqa_v1.AnnotatedQuestion]] | None = None
    variant: str = DEFAULT_VARIANT
    warm: bool = False  # replay the expert's route up to the start pose to initialise the policy
    last_frames: bool = False  # answer from only the expert's final frames, as in the paper

    def allocate_episodes(self) -> list[HouseQuota]:
        """Return (house, episode count) pairs.

        Houses with predefined episodes keep all of them if the total is at most `episodes`.
        Otherwise `episodes` is divided evenly.
        """
        houses = self.houses[: self.episodes]
        predefined_counts = [self._count_predefined_episodes(house) for house in houses]
        if 0 < sum(predefined_counts) <= self.episodes:
            return list(zip(houses, predefined_counts, strict=True))
        per_house, remainder = divmod(self.episodes, len(houses))
        return [(house, per_house + (index < remainder)) for index, house in enumerate(houses)]

    def _count_predefined_episodes(self, house: int | str | StoredHouse) -> int:
        if isinstance(house, StoredHouse):
            return sum(episode.start == self.start for episode in house.episodes)
        return len(self.questions[house]) if self.questions else 0

    def get_episode_limit(self, house: int | str | StoredHouse, count: int) -> int:
        """Return the maximum number of episodes that `load_episodes` gives for `count`."""
        is_sampled = self.questions is None and not isinstance(house, StoredHouse)
        return count_variant_episodes(self.variant, count) if is_sampled else count

    def load_world(self, house: int | str | StoredHouse) -> World:
        """Return the world of a house seed, path or data set entry."""
        if isinstance(house, StoredHouse):
            return next(house.load_episodes(self.worlds)).world
        return self.worlds.load_world(house)

    def load_episodes(self, house: int | str | StoredHouse, count: int) -> Iterator[Episode]:
        """Return stored, annotated or sampled episodes of `house`, for a quota of `count`."""
        if isinstance(house, StoredHouse):
            return islice(house.load_episodes(self.worlds, self.start), count)
        world = self.worlds.load_world(house)
        if self.questions is None:
            return self.sample_episodes(world, count)
        qa_pairs = eqa_v1.match_question_targets(world.house, self.questions[house])
        rng = self.create_rng(world)
        candidates = (
            make_first_feasible_episode(world, [qa_pair], self.start, rng) for qa_pair in qa_pairs
        )
        return islice(filter(None, candidates), count)

    def sample_episodes(
        self, world: World, count: int, goal_factory: GoalFactory | None = None
    ) -> Iterator[Episode]:
        """Return episodes of `variant` in `world`; see `sample_variant_episodes` for `count`."""
        answer_prior, rng = load_answer_prior(self.weights), self.create_rng(world)
        return sample_variant_episodes(
            world, answer_prior, self.variant, self.start, count, rng, goal_factory
        )

    def create_rng(self, world: World) -> np.random.Generator:
        """Return a generator seeded by `seed` and the house name."""
        return np.random.default_rng([self.seed, zlib.crc32(world.house.name.encode())])


def create_cached_goal_factory(config: EvaluationConfig) -> GoalFactory:
    """Return a memoised goal factory for `config.variant`, valid for a single world."""
    create_goal = get_goal_factory(config.variant)
    goals: dict[tuple[int, int | None], Goal | None] = {}

    def get_goal(world: World, qa_pair: QaPair) -> Goal | None:
        if (key := (qa_pair.target, qa_pair.related_instance)) not in goals:
            goals[key] = create_goal(world, qa_pair)
        return goals[key]

    return get_goal


def partition_quotas(quotas: Sequence[HouseQuota]) -> list[slice]:
    """Return the slice of `quotas` for each job. It does not depend on the worker count."""
    episode_count = sum(count for _, count in quotas)
    houses_per_job = max(
        min(EPISODES_PER_JOB * len(quotas) // episode_count, len(quotas) // MIN_JOB_COUNT), 1
    )
    return [slice(i, i + houses_per_job) for i in range(0, len(quotas), houses_per_job)]


def get_default_worker_count(episode_count: int) -> int:
    """Return one worker per core, unless their start-up would take longer than the episodes."""
    return max(min(get_core_count(), episode_count // MIN_EPISODES_PER_WORKER), 1)


def map_episodes(
    function: Callable[[EvaluationConfig, Iterator[Episode]], Result],
    config: EvaluationConfig,
    workers: int | None = None,
) -> list[Result]:
    """Return the result of `function` for each job: the episodes of a few houses."""
    validate_start(config.start)
    quotas = config.allocate_episodes()
    jobs = [quotas[part] for part in partition_quotas(quotas)]
    workers = workers or get_default_worker_count(sum(count for _, count in quotas))
    return parallel_map(
        partial(_run_job, function, replace(config, houses=())), jobs, workers, "job"
    )


def _run_job(
    function: Callable[[EvaluationConfig, Iterator[Episode]], Result],
    config: EvaluationConfig,
    quotas: Sequence[HouseQuota],
) -> Result:
    return function(
        config, (episode for quota in quotas for episode in config.load_episodes(*quota))
    )
