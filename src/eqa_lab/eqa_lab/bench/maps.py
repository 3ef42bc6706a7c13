"""Benchmarks of saving a map, loading it and relocalising on it, in CPU time."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from eqa_core.motion import HEADING_COUNT, Action, Pose
from eqa_core.stored_map import read_map, write_map
from eqa_lab.bench.timing import (
    BENCHMARK_SEEDS,
    BenchmarkConfig,
    BenchmarkResult,
    measure_cpu_seconds,
    report_duration,
    report_scaling,
)
from eqa_lab.evaluation.touring import generate_tour_actions
from eqa_perception.backends.scene_encoder import SceneEncoderModel
from eqa_perception.devices import resolve_device
from eqa_perception.mapping.map_builder import MapBuilder
from eqa_perception.mapping.map_compaction import compact_state
from eqa_perception.mapping.map_export import from_stored_map, to_stored_map
from eqa_perception.mapping.map_state import copy_state
from eqa_sim_bridge.simulator import Simulator
from eqa_sim_bridge.world import DEFAULT_WORLD_OPTIONS, World

TOUR_ACTION_COUNT = 100  # about one room; ten times as many cover the house
OPERATIONS = "saving a map", "loading a map", "relocalising, per keyframe"
BUDGET_SECONDS = 1.0, 1.0, 0.1


def benchmark_stored_maps(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Yield each of OPERATIONS, for a short tour and for one that is ten times as long."""
    model = SceneEncoderModel(config.weights, resolve_device(config.device))
    builder = MapBuilder(model, config.weights)
    world = DEFAULT_WORLD_OPTIONS.load_world(BENCHMARK_SEEDS[0])
    with tempfile.TemporaryDirectory() as directory:
        small, large = (
            _time_operations(builder, world, count, Path(directory, f"{count}.eqamap"))
            for count in (TOUR_ACTION_COUNT, 10 * TOUR_ACTION_COUNT)
        )
    for name, budget, seconds, longer in zip(OPERATIONS, BUDGET_SECONDS, small, large, strict=True):
        yield report_duration(f"{name}, {TOUR_ACTION_COUNT} actions", seconds, budget)
        yield report_scaling(f"{name}, {10 * TOUR_ACTION_COUNT} actions", seconds, longer)


def _time_operations(
    builder: MapBuilder, world: World, action_count: int, path: Path
) -> tuple[float, float, float]:
    rng = np.random.default_rng(0)
    start = Pose(*world.sample_poses(rng, 1)[0].tolist())
    robot = Simulator(world, start)
    builder.clear_map()
    for action in islice(generate_tour_actions(robot, rng), action_count):
        builder.add_view(robot.capture().observation.view)
        robot.step(action)

    def save_map() -> None:
        state = compact_state(copy_state(builder.export_state()), builder.classifier)
        stored = to_stored_map(state, builder.build_scene_graph(state.semantic_map), "")
        write_map(stored, path, is_lossless=False)

    def load_map() -> None:
        builder.resume_map(from_stored_map(read_map(path), builder.robot, ""))

    save_seconds, load_seconds = measure_cpu_seconds(save_map), measure_cpu_seconds(load_map)
    _time_relocalization(builder, Simulator(world, start))  # compiles the kernels
    load_map()
    return save_seconds, load_seconds, _time_relocalization(builder, Simulator(world, start))


def _time_relocalization(builder: MapBuilder, robot: Simulator) -> float:
    """Return the mean seconds of a keyframe, turning on the spot until localised or once round."""
    start, durations = robot.pose, []
    for _ in range(HEADING_COUNT):
        view = replace(robot.capture().observation.view, pose=start.relative_pose_to(robot.pose))
        if builder.is_keyframe_due(view.pose):
            durations.append(measure_cpu_seconds(partial(builder.add_view, view, True), 1))
        else:
            builder.add_view(view)
        if builder.is_localized:
            break
        robot.step(Action.LEFT)
    return float(np.mean(durations))
