"""Gymnasium environments. Importing this module registers them; see docs/how-to/gymnasium.md."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.vector import SyncVectorEnv

from eqa_core import EqaError
from eqa_core.answer_prior import load_answer_prior
from eqa_core.camera import Camera
from eqa_core.episode import SIMULATORS, TRAINING_SEEDS, get_action_limit
from eqa_core.labels import ANSWERS
from eqa_core.motion import Action, Pose
from eqa_core.results import ANSWER_FRAME_COUNT
from eqa_sim_bridge.episodes import Episode, sample_episodes
from eqa_sim_bridge.gym_observations import QUESTION_PARTS as QUESTION_PARTS
from eqa_sim_bridge.gym_observations import GymNavigator as GymNavigator
from eqa_sim_bridge.gym_observations import (
    GymObservation,
    build_observation,
    create_observation_space,
)
from eqa_sim_bridge.path_metrics import PathMetrics, compute_path_metrics
from eqa_sim_bridge.world import WorldOptions

# Rewards are in units of one metre of geodesic progress.
COLLISION_COST = 0.05
STEP_COST = 0.01
SUCCESS_REWARD = 5.0
MAX_CONSECUTIVE_EMPTY_HOUSES = 50


@dataclass(frozen=True)
class EnvironmentConfig:
    """The keyword arguments of `gymnasium.make` and `gymnasium.make_vec`."""

    answering: bool = False  # replaces STOP with one action per answer
    houses: Sequence[int | str | Path] = TRAINING_SEEDS
    start: str | int = 30
    episodes_per_house: int = 16
    width: int = Camera.width
    height: int = Camera.height
    depth: bool = False
    privileged: bool = False  # adds the ground truth and the expert's action to `info`
    simulator: str = SIMULATORS[0]
    furniture: Sequence[str | Path] = ()
    pose: bool = False  # odometry from the start of the episode

    def __post_init__(self) -> None:
        get_action_limit(str(self.start))
        for name in ("houses", "furniture"):
            if isinstance(getattr(self, name), str | Path | int):
                raise EqaError(f"{name} must be a list, as in {name}=[{getattr(self, name)!r}].")
        if not len(self.houses):
            raise EqaError("houses is empty; expected at least one seed or path.")
        if self.episodes_per_house < 1:
            raise EqaError(f"episodes_per_house is {self.episodes_per_house}; expected 1 or more.")


class EpisodeSampler:
    """An infinite episode sequence that loads one house per `episodes_per_house` episodes."""

    def __init__(self, config: EnvironmentConfig) -> None:
        self._config = config
        self._world_options = WorldOptions(config.simulator, tuple(map(Path, config.furniture)))
        self._answer_prior = load_answer_prior()
        self._episodes: Iterator[Episode] | None = None

    def sample_episode(self, rng: np.random.Generator, restart: bool) -> Episode:
        """Return the next episode. The first call, or `restart`, starts a sequence from `rng`."""
        if restart or self._episodes is None:
            self._episodes = self._generate_episodes(rng)
        return next(self._episodes)

    def _generate_episodes(self, rng: np.random.Generator) -> Iterator[Episode]:
        config, empty_house_count = self._config, 0
        while empty_house_count < MAX_CONSECUTIVE_EMPTY_HOUSES:
            house = config.houses[int(rng.integers(len(config.houses)))]
            world = self._world_options.load_world(house)
            empty_house_count += 1
            episodes = sample_episodes(world, self._answer_prior, str(config.start), rng)
            for episode in islice(episodes, config.episodes_per_house):
                empty_house_count = 0
                yield episode
        raise EqaError(
            f"{MAX_CONSECUTIVE_EMPTY_HOUSES} consecutive houses have no episode with "
            f"start={config.start}. Use a smaller start or larger houses."
        )


class EqaEnv(gymnasium.Env):
    """A single-robot environment. `options` are the fields of `EnvironmentConfig`.

    Environments that share a `sampler` share loaded houses. A seeded reset restarts the sampler
    only in the environment that has `seeds_sampler` set.
    """

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 10}  # type: ignore[misc]

    def __init__(
        self,
        render_mode: str | None = None,
        *,
        sampler: EpisodeSampler | None = None,
        seeds_sampler: bool = True,
        **options: Any,
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise EqaError(f"render_mode is {render_mode!r}; expected 'rgb_array' or None.")
        self.render_mode = render_mode
        self._config = config = EnvironmentConfig(**options)
        self._camera = Camera(config.width, config.height)
        self._sampler = sampler or EpisodeSampler(config)
        self._seeds_sampler = seeds_sampler
        self._action_limit = get_action_limit(str(config.start))
        self._is_running = False

        self.observation_space = create_observation_space(
            config.width, config.height, config.depth, config.pose
        )
        self.action_space = spaces.Discrete(Action.STOP + (len(ANSWERS) if config.answering else 1))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[GymObservation, dict[str, Any]]:
        super().reset(seed=seed)
        restart = self._seeds_sampler and seed is not None
        self._episode = self._sampler.sample_episode(self.np_random, restart)
        self._pose, self._collided = self._episode.start, False
        self._last_poses = deque([self._pose], ANSWER_FRAME_COUNT)
        self._action_count, self._forward_count, self._is_running = 0, 0, True
        self._metrics = PathMetrics(False, 0.0, 0.0)
        return self._render_observation(), self._build_info()

    def step(self, action: Any) -> tuple[GymObservation, float, bool, bool, dict[str, Any]]:
        if not self._is_running:
            raise ResetNeeded("No episode is running. Call reset() before step().")
        _validate_actions(action, (), self.action_space)
        self._action_count += 1
        terminated = int(action) >= Action.STOP
        truncated = not terminated and self._action_count >= self._action_limit
        if terminated:
            self._collided, self._metrics = False, self._compute_metrics()
            reward = SUCCESS_REWARD * self._is_successful(int(action))
        else:
            previous_distance = self._get_goal_distance()
            self._pose, self._collided = self._episode.world.apply_action(
                self._pose, Action(int(action))
            )
            self._last_poses.append(self._pose)
            self._forward_count += int(action) == Action.FORWARD and not self._collided
            progress = previous_distance - self._get_goal_distance()
            reward = progress - STEP_COST - COLLISION_COST * self._collided
        self._is_running = not (terminated or truncated)
        return self._render_observation(), reward, terminated, truncated, self._build_info()

    def render(self) -> Any:
        return self._render_observation()["rgb"] if self.render_mode else None

    def _get_goal_distance(self) -> float:
        return self._episode.goal.get_distance(self._pose)

    def _is_successful(self, terminal_action: int) -> bool:
        if self._config.answering:
            return ANSWERS[terminal_action - Action.STOP] == self._episode.truth
        return self._is_target_observed([self._pose])

    def _is_target_observed(self, poses: Sequence[Pose]) -> bool:
        episode, world = self._episode, self._episode.world
        counts = world.renderer.count_pixels(poses, world.evaluation_camera, episode.target)
        return bool(episode.is_target_observed(counts.tolist()).any())

    def _compute_metrics(self) -> PathMetrics:
        """Return the metrics of an episode that stops at the current pose."""
        return compute_path_metrics(
            self._episode.goal.get_distance(self._episode.start),
            self._get_goal_distance(),
            self._forward_count * self._episode.world.floor_grid.step,
            has_stopped=True,
            is_target_observed=self._is_target_observed(list(self._last_poses)),
        )

    def _render_observation(self) -> GymObservation:
        episode, config = self._episode, self._config
        frames = episode.world.viewer.render([self._pose], self._camera)
        return build_observation(
            frames.rgb[0],
            episode.question,
            self._collided,
            frames.depth[0] if config.depth else None,
            episode.start.relative_pose_to(self._pose) if config.pose else None,
        )

    def _build_info(self) -> dict[str, Any]:
        episode = self._episode
        info: dict[str, Any] = {"question": episode.question.text, **self._metrics._asdict()}
        if self._config.privileged:
            expert_action = int((episode.goal.plan_route(self._pose) or [Action.STOP])[0])
            if expert_action == Action.STOP and self._config.answering:
                expert_action += ANSWERS.index(episode.truth)
            distance = self._get_goal_distance()
            info |= {"truth": episode.truth, "distance": distance, "expert_action": expert_action}
        return info


class EqaVectorEnv(SyncVectorEnv):
    """A `SyncVectorEnv` whose sub-environments share one sampler, seeded by the first of them."""

    def __init__(self, num_envs: int = 1, render_mode: str | None = None, **options: Any) -> None:
        if num_envs < 1:
            raise EqaError(f"num_envs is {num_envs}; expected 1 or more.")
        sampler = EpisodeSampler(EnvironmentConfig(**options))
        make_env = partial(EqaEnv, render_mode, sampler=sampler, **options)
        super().__init__([partial(make_env, seeds_sampler=i == 0) for i in range(num_envs)])

    def step(self, actions: Any) -> Any:
        """Validate the whole batch first, so that an invalid action moves no robot."""
        _validate_actions(actions, (self.num_envs,), self.single_action_space)
        return super().step(np.asarray(actions))


def _validate_actions(actions: Any, shape: tuple[int, ...], space: Any) -> None:
    array = np.asarray(actions)
    is_integer_array = array.dtype.kind in "iu" and array.shape == shape
    if not (is_integer_array and all(0 <= action < space.n for action in array.flat)):
        count = shape[0] if shape else 1
        raise EqaError(f"Expected {count} action(s) from {space}, got {actions!r}.")


for environment_id, answering in (("EqaNavigation-v0", False), ("Eqa-v0", True)):
    gymnasium.register(
        environment_id,
        f"{__name__}:EqaEnv",
        vector_entry_point=f"{__name__}:EqaVectorEnv",
        kwargs={"answering": answering},
    )
