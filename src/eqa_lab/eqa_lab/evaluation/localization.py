"""Measures drift on a long tour, and relocalisation on the map that the tour leaves."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, cast

import numpy as np

from eqa_core.motion import Action, Pose
from eqa_core.question import Command
from eqa_core.results import View
from eqa_core.stored_map import StoredMap, read_map, write_map
from eqa_lab.distributed import parallel_map
from eqa_lab.evaluation.bootstrap import bootstrap_intervals
from eqa_lab.evaluation.config import EvaluationConfig
from eqa_lab.evaluation.touring import generate_tour_actions
from eqa_perception.mapping.map_builder import MapBuilder
from eqa_perception.mapping.map_export import from_stored_map
from eqa_sim_bridge.simulator import Simulator
from eqa_sim_bridge.world import World
from pemr_nav.navigators import load_navigator
from pemr_nav.search.navigator import MapNavigator

MAX_RELOCALIZATION_ACTIONS = 80
MAX_POSITION_ERROR_METRES = 0.3
MAX_YAW_ERROR_RADIANS = math.radians(10)
EXPLORE_COMMAND = Command("explore", "explore")


class LocalizationResult(NamedTuple):
    """One trial of each kind in a house, and the result of that house's tour."""

    position_error: float  # metres, at the end of the tour; infinite if the robot is lost then
    lost_during_tour: float
    relocalized: float  # after a restart, at the true pose
    misplaced: float  # after a restart, at another pose
    relocalization_actions: float
    wrong_house: float  # relocalised after a restart in another house
    recovered: float  # after being carried, with no change in odometry


def evaluate_localization(
    config: EvaluationConfig, tour_actions: int, trial_count: int, workers: int | None
) -> dict[str, object]:
    """Return the metrics of `config.houses`. Each house's map is also tried in the next house."""
    houses = list(config.houses)
    job = partial(_evaluate_house, replace(config, houses=()), tour_actions, trial_count)
    pairs = list(zip(houses, [*houses[1:], houses[0]], strict=True))
    results = [np.array(rows, float) for rows in parallel_map(job, pairs, workers, "house")]
    return {
        "houses": len(houses),
        "trials": len(houses) * trial_count,
        **_compute_metrics(np.concatenate(results)),
        "intervals": bootstrap_intervals(results, _compute_metrics),
    }


def _compute_metrics(rows: np.ndarray) -> dict[str, float | None]:
    columns = dict(zip(LocalizationResult._fields, rows.T, strict=True))
    errors, actions = columns.pop("position_error"), columns.pop("relocalization_actions")
    values = {
        "position_error_median": np.median(errors),
        "position_error_max": errors.max(),
        "relocalization_actions_median": np.median(actions),
        **{f"{name}_rate": column.mean() for name, column in columns.items()},
    }
    return {name: float(value) if np.isfinite(value) else None for name, value in values.items()}


def _evaluate_house(
    config: EvaluationConfig, tour_actions: int, trial_count: int, houses: Sequence[int | str]
) -> list[LocalizationResult]:
    world, other_world = map(config.load_world, houses)
    rng = np.random.default_rng([config.seed, zlib.crc32(world.house.name.encode())])
    navigator = load_navigator(weights=config.weights, device=config.device, profile=config.profile)
    trials = _Trials(config, cast(MapNavigator, navigator), rng)
    builder = trials.builder
    builder.recognizer = None  # crops take no part in localisation
    simulator = trials.create_simulator(world)
    was_lost = trials.drive_tour(simulator, tour_actions, None)
    error = math.dist(builder.pose[:2], simulator.pose[:2]) if builder.is_localized else math.inf
    with TemporaryDirectory() as directory:
        write_map(builder.export_map(), path := Path(directory, "tour.eqamap"))
        stored = read_map(path)
    results = []
    for _ in range(trial_count):
        trials.restart_robot(other_world, stored)
        is_wrong_house = builder.is_localized
        simulator, start, action_count = trials.restart_robot(world, stored)
        is_relocalized = _is_at_true_pose(builder, simulator)
        is_misplaced = builder.is_localized and not is_relocalized
        simulator.pose = trials.sample_pose(world)
        trials.drive_tour(simulator, MAX_RELOCALIZATION_ACTIONS, start)
        outcomes = is_relocalized, is_misplaced, action_count, is_wrong_house
        results.append(
            LocalizationResult(error, was_lost, *outcomes, _is_at_true_pose(builder, simulator))
        )
    return results


class _Trials:
    """The map frame is the house's own, because the tour's odometry begins at its true pose."""

    def __init__(
        self, config: EvaluationConfig, navigator: MapNavigator, rng: np.random.Generator
    ) -> None:
        self._driving, self._navigator, self._rng = config.driving, navigator, rng
        self.builder = navigator.map_builder

    def sample_pose(self, world: World) -> Pose:
        """Return a uniformly random free pose."""
        return Pose(*world.sample_poses(self._rng, 1)[0].tolist())

    def create_simulator(self, world: World) -> Simulator:
        """Return a robot at a random pose, with a new draw of sensor errors."""
        return Simulator(world, self.sample_pose(world), self._driving.hardware)

    def drive_tour(self, simulator: Simulator, action_count: int, origin: Pose | None) -> bool:
        """Map a tour, rendering only the views that are used. Return whether the robot got lost."""
        self.builder.add_view(self._capture_view(simulator, origin))
        was_lost, actions = False, generate_tour_actions(simulator, self._rng)
        for index, action in enumerate(islice(actions, action_count)):
            simulator.step(action)
            odometry = _read_odometry(simulator, origin)
            if index == action_count - 1 or self.builder.is_keyframe_due(odometry):
                self.builder.add_view(self._capture_view(simulator, origin))
                was_lost |= not self.builder.is_localized
        return was_lost

    def restart_robot(self, world: World, stored: StoredMap) -> tuple[Simulator, Pose, int]:
        """Explore until localised on `stored`. Return the robot, its start and its action count."""
        simulator, builder = self.create_simulator(world), self.builder
        start, collided = simulator.pose, False
        self._navigator.clear_map()
        self._navigator.start_command(EXPLORE_COMMAND, world.camera.mount_height)
        builder.resume_map(from_stored_map(stored, builder.robot, ""))
        for count in range(MAX_RELOCALIZATION_ACTIONS + 1):
            action = self._navigator.decide(self._capture_view(simulator, start), collided).action
            if builder.is_localized or action == Action.STOP or count == MAX_RELOCALIZATION_ACTIONS:
                break
            collided = simulator.step(action)
        return simulator, start, count

    def _capture_view(self, simulator: Simulator, origin: Pose | None) -> View:
        view = simulator.capture(self._driving.depth).observation.view
        return replace(view, pose=_read_odometry(simulator, origin))


def _read_odometry(simulator: Simulator, origin: Pose | None) -> Pose:
    """After a restart at `origin`, odometry begins at zero and says nothing of the true pose."""
    return origin.relative_pose_to(simulator.odometry) if origin else simulator.odometry


def _is_at_true_pose(builder: MapBuilder, simulator: Simulator) -> bool:
    x, y, yaw = simulator.pose.relative_pose_to(builder.pose)
    is_near = math.hypot(x, y) <= MAX_POSITION_ERROR_METRES and abs(yaw) <= MAX_YAW_ERROR_RADIANS
    return builder.is_localized and is_near
