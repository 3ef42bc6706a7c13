"""The time that the handling of sensor error adds to mapping."""

import time
from collections.abc import Iterator

import numpy as np

from eqa_core.camera import Camera
from eqa_lab.bench.timing import (
    BENCHMARK_SEEDS,
    BenchmarkConfig,
    BenchmarkResult,
    report_duration,
)
from eqa_perception.backends.scene_encoder import SceneEncoderModel
from eqa_perception.devices import select_device
from eqa_perception.mapping.map_builder import MapBuilder
from eqa_sim_bridge.episodes import prepare_episode
from eqa_sim_bridge.hardware import HardwareConfig
from eqa_sim_bridge.simulator import Simulator
from eqa_sim_bridge.world import WorldOptions

HOUSE_COUNT = 4
ADDED_TIME_BUDGET_SECONDS = 0.004


def benchmark_sensor_errors(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Yield how much more CPU time mapping takes with realistic sensors, on the same routes."""
    builder = MapBuilder(
        SceneEncoderModel(config.weights, select_device(config.device)), config.weights
    )
    options = WorldOptions(camera=Camera(640, 480))
    samples: dict[str, list[tuple[float, bool]]] = {"ideal": [], "realistic": []}
    for seed in BENCHMARK_SEEDS[:HOUSE_COUNT]:
        episode = prepare_episode(str(seed), None, "anywhere", 0, config.weights, options)
        for sensors, times in samples.items():
            robot = Simulator(episode.world, episode.start, HardwareConfig(sensors))
            builder.clear_map()
            for action in episode.expert_actions:
                observation, start_time = robot.capture().observation, time.thread_time()
                is_keyframe = builder.add_view(observation.view)
                times.append((time.thread_time() - start_time, is_keyframe))
                robot.step(action)
    ideal, realistic = (
        np.median([seconds for seconds, is_keyframe in times if is_keyframe])
        for times in samples.values()
    )
    yield report_duration(
        "sensor error, added to a 640x480 keyframe",
        float(realistic - ideal),
        ADDED_TIME_BUDGET_SECONDS,
    )
