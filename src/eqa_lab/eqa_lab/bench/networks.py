"""In-process benchmarks of perception, navigation decisions and evaluation."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import torch

from eqa_core.camera import Camera
from eqa_core.episode import DEFAULT_NAVIGATOR, TEST_SEEDS
from eqa_core.motion import Action
from eqa_core.profile import SIM_PROFILE, Profile
from eqa_core.results import View
from eqa_lab.bench.timing import (
    BENCHMARK_SEEDS,
    BenchmarkConfig,
    BenchmarkResult,
    compare_durations,
    measure_median_seconds,
    measure_seconds,
    report_duration,
)
from eqa_lab.distributed import get_core_count
from eqa_lab.evaluation.config import EvaluationConfig
from eqa_lab.evaluation.navigation import evaluate_navigators
from eqa_perception.backends.pretrained_encoder import (
    PretrainedEncoderModel,
    load_pretrained_encoder,
    prepare_inputs,
)
from eqa_perception.checkpoints import load_network
from eqa_perception.compiled import compile_network
from eqa_perception.devices import configure_threads, select_device
from eqa_perception.frame_prediction import FramePrediction
from eqa_perception.layers import freeze_network
from eqa_perception.mapping.map_builder import MapBuilder
from eqa_perception.scene_encoder import SceneEncoder, SceneEncoderConfig
from eqa_perception.scene_heads import decode_heads
from eqa_sim_bridge.episodes import prepare_episode
from eqa_sim_bridge.simulator import Simulator
from eqa_sim_bridge.world import WorldOptions
from pemr_nav.navigators import load_navigator

MAX_DECISIONS_PER_HOUSE = 150
DECISION_BUDGET_SECONDS = {
    DEFAULT_NAVIGATOR: 0.02,
    f"{DEFAULT_NAVIGATOR}-no-path": 0.02,
    "pemr": 0.01,
}
PRETRAINED_DECISION_BUDGET_SECONDS = 0.3
MIN_ACTIONS_PER_SECOND = 400


def benchmark_perception(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Yield single-frame scene encoder latency, compiled against eager.

    Both have folded batch norms, channels-last weights and equal threads. They are interleaved,
    so that background load affects both equally.
    """
    device = select_device(config.device)
    load = partial(load_network, SceneEncoder, SceneEncoderConfig, config.weights, "scene_encoder")
    episode = prepare_episode(str(BENCHMARK_SEEDS[0]), None, "50", weights=config.weights)
    frames = episode.world.renderer.render(episode.trail, Camera())
    inputs = list(zip(frames.rgb[:, None], frames.depth[:, None], strict=True))
    eager_network, example = (
        freeze_network(load(), device),
        [torch.from_numpy(a).to(device) for a in inputs[0]],
    )

    @torch.inference_mode()
    def run_eager(*arrays: np.ndarray) -> np.ndarray:
        return (
            eager_network(*(torch.from_numpy(array).to(device) for array in arrays)).cpu().numpy()
        )

    for threads in sorted({1, get_core_count()}):
        torch.set_num_threads(threads)
        run_compiled = compile_network(freeze_network(load(), device), example, threads)
        times = [
            [measure_median_seconds(partial(run, *frame), 1) for run in (run_compiled, run_eager)]
            for frame in inputs
        ]
        name = f"perception, {threads} thread{'s' * (threads > 1)}"
        compiled, uncompiled = np.median(times, axis=0).tolist()
        yield compare_durations(name, compiled, uncompiled, "eager PyTorch")


def benchmark_decisions(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Yield decision latencies in closed loop, because map navigators skip some frames.

    The ablation shows what the learned path estimator adds.
    """
    configure_threads(SIM_PROFILE)
    for name, budget in DECISION_BUDGET_SECONDS.items():
        for camera in (Camera(), Camera(640, 480)):
            times = _time_decisions(name, SIM_PROFILE, camera, config, BENCHMARK_SEEDS[:4], None)
            row = f"{name} decision, {camera.width}x{camera.height}"
            yield report_duration(f"{row}, mean", float(np.mean(times)), budget)
            yield report_duration(
                f"{row}, 99th percentile", float(np.percentile(times, 99)), budget
            )


def benchmark_pretrained(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Yield the time of a mapped frame, and the decision latency, with the pretrained profile."""
    profile, camera = Profile("pretrained"), Camera(640, 480)
    yield _compare_mapped_frames(profile, camera, config)
    times = _time_decisions(
        "pemr", profile, camera, config, BENCHMARK_SEEDS[:1], "where is the sofa?"
    )
    yield report_duration(
        "pretrained, one pemr decision", median(times), PRETRAINED_DECISION_BUDGET_SECONDS
    )


def _compare_mapped_frames(
    profile: Profile, camera: Camera, config: BenchmarkConfig
) -> BenchmarkResult:
    """The peer is the same network in eager PyTorch, with folded batch norms and equal threads."""
    device = select_device(config.device)
    network = load_pretrained_encoder(profile.backbone, config.weights, device)

    class EagerModel(PretrainedEncoderModel):
        @torch.inference_mode()
        def predict_frame(self, view: View) -> FramePrediction:
            inputs = (torch.from_numpy(array).to(device) for array in prepare_inputs(view))
            return decode_heads(network(*inputs).cpu().numpy())

    episode = prepare_episode(
        str(BENCHMARK_SEEDS[0]), None, "anywhere", 0, config.weights, WorldOptions()
    )
    poses = episode.world.trace_route(episode.start, episode.expert_actions)[::2]
    frames = episode.world.viewer.render(poses, camera)
    builders = [
        MapBuilder(model(profile, config.weights, device), config.weights)
        for model in (PretrainedEncoderModel, EagerModel)
    ]
    seconds = [
        [measure_seconds(partial(builder.add_keyframe, view)) for builder in builders]
        for view in map(View, frames.rgb, poses, frames.depth)
    ]
    ours, peer = np.median(seconds, axis=0).tolist()
    return compare_durations("pretrained, one mapped frame", ours, peer, "eager PyTorch")


def _time_decisions(
    name: str,
    profile: Profile,
    camera: Camera,
    config: BenchmarkConfig,
    seeds: range,
    text: str | None,
) -> list[float]:
    navigator, times = load_navigator(name, config.weights, config.device, 0, profile), []
    for seed in seeds:
        episode = prepare_episode(str(seed), None, "anywhere", 0, config.weights, WorldOptions())
        robot, collided = Simulator(episode.world, episode.start), False
        robot.camera = camera
        navigator.reset(profile.read(text).navigation_goal if text else episode.question)
        for _ in range(MAX_DECISIONS_PER_HOUSE):
            frame, start_time = robot.observe(), time.perf_counter()
            action = navigator.decide(View(frame.rgb, robot.pose, frame.depth), collided).action
            times.append(time.perf_counter() - start_time)
            if action == Action.STOP:
                break
            collided = robot.step(action)
    return times


def benchmark_evaluation(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Yield actions per second on all cores, including worker start-up and episode generation."""
    evaluation_config = EvaluationConfig(
        TEST_SEEDS[500:564], "30", 0, weights=config.weights, device=config.device
    )
    for name, episodes in ((DEFAULT_NAVIGATOR, 16), (DEFAULT_NAVIGATOR, 160), ("pemr", 320)):
        result: dict[str, Any] = {}
        run = partial(evaluate_navigators, replace(evaluation_config, episodes=episodes), [name])
        seconds = measure_seconds(lambda: result.update(run()[name]))  # noqa: B023
        rate = result["steps"] * result["episodes"] / seconds
        row = f"evaluating {name}, {episodes} episodes"
        yield BenchmarkResult(row, rate, "actions/s", budget=MIN_ACTIONS_PER_SECOND)
