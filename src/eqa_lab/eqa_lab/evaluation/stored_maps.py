"""Evaluation of a stored map: its objects, its size, and the actions that it saves."""

import shutil
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, cast

import numpy as np

from eqa_core.answer import EXPLORED
from eqa_core.episode import DEFAULT_NAVIGATOR, get_action_limit
from eqa_core.motion import Pose
from eqa_core.question import Command
from eqa_core.stored_map import read_map
from eqa_lab.distributed import parallel_map
from eqa_lab.evaluation.bootstrap import bootstrap_mean_interval
from eqa_lab.evaluation.config import EvaluationConfig, HouseQuota
from eqa_lab.evaluation.map_kills import count_lost_maps
from eqa_lab.evaluation.map_objects import score_map_objects
from eqa_lab.evaluation.navigation import clear_network_caches, get_cached_agent
from eqa_lab.evaluation.touring import generate_round_actions
from eqa_lab.rollout import Rollout, run_episode
from eqa_sim_bridge.episodes import Episode
from eqa_sim_bridge.exploration_episodes import ExplorationEpisode
from eqa_sim_bridge.simulator import Simulator
from eqa_sim_bridge.world import World
from pemr_nav.idle_mapping import IdleMapper
from pemr_nav.map_store import MapStore
from pemr_nav.search.navigator import MapNavigator

DAY_SECONDS = 86_400  # between tours
DOWNTIMES_SECONDS = {"": 60, "_next_day": DAY_SECONDS}  # before a question, by metric suffix
MAX_ACTIONS = get_action_limit("anywhere")
MAX_EXPLORE_COMMANDS = 3  # per tour, each of at most MAX_ACTIONS
TELEOPERATED_ACTION_SECONDS = 0.25
EXPLORE = Command("explore", "explore")

Samples = dict[str, list[float]]  # of one house, by metric


class MapProtocol(NamedTuple):
    tour_count: int = 1
    is_teleoperated: bool = False  # tours are driven from ground truth, and not by "explore"
    kill_count: int = 0  # per house


def evaluate_stored_maps(
    config: EvaluationConfig, protocol: MapProtocol, workers: int | None
) -> dict[str, object]:
    """Return the means over houses that are explored, and then asked about.

    The robot restarts at a random pose for each tour and each question.
    """
    clear_network_caches()
    job = partial(_evaluate_house, replace(config, houses=()), protocol)
    houses = list(parallel_map(job, config.allocate_episodes(), workers, "house"))
    means, intervals = {}, {}
    for key in dict.fromkeys(key for house in houses for key in house):
        samples = [np.array(house[key], float) for house in houses if key in house]
        means[key] = float(np.concatenate(samples).mean())
        intervals[key] = bootstrap_mean_interval(samples)
    if "steps" in means:
        for suffix in DOWNTIMES_SECONDS:
            means[f"ratio{suffix}"] = means[f"steps{suffix}"] / means["steps_no_map"]
    episode_count = sum(len(house.get("steps", ())) for house in houses)
    return {"episodes": episode_count, "houses": len(houses), **means, "intervals": intervals}


class _RestartedSimulator(Simulator):
    """Odometry starts at the origin, as after a reboot, and so says nothing of the true pose."""

    def __init__(self, world: World, pose: Pose, config: EvaluationConfig) -> None:
        super().__init__(world, pose, config.driving.hardware)
        self.start = pose

    @property
    def odometry(self) -> Pose:
        return self.start.relative_pose_to(super().odometry)


class _HouseEvaluation:
    def __init__(self, config: EvaluationConfig, world: World, path: Path) -> None:
        self._config, self._world, self._path = config, world, path
        self._agent = get_cached_agent(DEFAULT_NAVIGATOR, config)
        self._navigator = cast(MapNavigator, self._agent.navigator)

    def open_store(self, path: Path, unix_time: float = 0.0) -> MapStore:
        """Return the store of `path`, whose clock stands at `unix_time`."""
        return MapStore(path, self._navigator, self._config.profile.profile, lambda: unix_time)

    def run_tours(self, protocol: MapProtocol) -> Samples:
        """Build the map file, and return its metrics after the last tour."""
        rng = self._config.create_rng(self._world)
        poses = self._world.sample_poses(rng, protocol.tour_count)
        run_tour = (
            partial(self._teleoperate, rng) if protocol.is_teleoperated else self._explore_house
        )
        starts = [Pose(*pose) for pose in poses.tolist()]
        steps, sizes = [], []
        for index, start in enumerate(starts):
            with self.open_store(self._path, index * DAY_SECONDS):
                steps.append(run_tour(start))
            sizes.append(self._path.stat().st_size / 1e6)
        start_time = time.process_time()
        with self.open_store(self._path):
            load_seconds = time.process_time() - start_time
        graph = read_map(self._path).scene_graph
        recall, precision = score_map_objects(graph, self._world.house, starts[0])
        return {
            "rooms": [len(self._world.house.rooms)],
            "mapped_rooms": [len(graph.rooms.areas)],
            "tour_steps": list(map(float, steps)),
            "recall": [recall],
            "precision": [precision],
            "megabytes": sizes[-1:],
            "growth": [sizes[-1] / sizes[0]],
            "load_seconds": [load_seconds],
        }

    def ask_question(self, episode: Episode) -> dict[str, float]:
        """Return the metrics of `episode` with the map file, at once and a day later, and none."""
        metrics: dict[str, float] = {}
        for suffix, downtime in DOWNTIMES_SECONDS.items():
            copy_path = self._path.with_name("copy.map")
            shutil.copy(self._path, copy_path)
            now = (read_map(copy_path).updated_at or 0) + downtime
            with self.open_store(copy_path, now):
                metrics |= self._score_episode(episode, suffix)
        self._navigator.clear_map()
        return metrics | self._score_episode(episode, "_no_map")

    def _score_episode(self, episode: Episode, suffix: str) -> dict[str, float]:
        rollout = self._run_episode(episode, self._restart_robot(episode.start))
        is_correct = rollout.scored_answer[0] == episode.truth
        return {f"accuracy{suffix}": is_correct, f"steps{suffix}": len(rollout.actions)}

    def _explore_house(self, start: Pose) -> int:
        robot, action_count = self._restart_robot(start), 0
        for _ in range(MAX_EXPLORE_COMMANDS):
            rollout = self._run_episode(ExplorationEpisode(self._world, EXPLORE, "", start), robot)
            action_count += len(rollout.actions)
            if rollout.answer.text == EXPLORED:
                break
        return action_count

    def _teleoperate(self, rng: np.random.Generator, start: Pose) -> int:
        """Only the frames that would become keyframes are rendered."""
        robot, mapper = self._restart_robot(start), IdleMapper(self._navigator)
        mapper.needs_view(robot.odometry)
        action_count = 0
        for action_count, action in enumerate(generate_round_actions(robot, rng, True), 1):
            robot.step(action)
            if self._navigator.map_builder.is_keyframe_due(robot.odometry):
                view = robot.capture(self._config.driving.depth).observation.view
                mapper.add_view(view, action_count * TELEOPERATED_ACTION_SECONDS)
        return action_count

    def _restart_robot(self, start: Pose) -> Simulator:
        return _RestartedSimulator(self._world, start, self._config)

    def _run_episode(self, episode: Episode | ExplorationEpisode, robot: Simulator) -> Rollout:
        answerer, driving = self._agent.answerer, self._config.driving
        return run_episode(episode, self._navigator, answerer, MAX_ACTIONS, None, driving, robot)


def _evaluate_house(config: EvaluationConfig, protocol: MapProtocol, quota: HouseQuota) -> Samples:
    with TemporaryDirectory() as directory:
        path = Path(directory, "house.map")
        evaluation = _HouseEvaluation(config, config.load_world(quota[0]), path)
        samples = evaluation.run_tours(protocol)
        if protocol.kill_count:
            samples |= count_lost_maps(path, evaluation.open_store, protocol.kill_count)
        for episode in config.load_episodes(*quota):
            for key, value in evaluation.ask_question(episode).items():
                samples.setdefault(key, []).append(value)
    return samples
