"""Benchmarks of whole commands as subprocesses, including start-up time."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from eqa_core.camera import Camera
from eqa_core.profile import SIM_PROFILE
from eqa_core.question import parse
from eqa_lab.bench.timing import (
    BENCHMARK_SEEDS,
    BenchmarkConfig,
    BenchmarkResult,
    measure_median_seconds,
    report_duration,
    report_scaling,
)
from eqa_lab.frame_sources import VIDEO_SIZE_PIXELS, read_frames
from eqa_lab.offline_answering import answer_from_frames
from eqa_lab.video.directory_format import write_video
from eqa_lab.video.generation import generate_tours
from eqa_sim_bridge.tours import MAX_TOUR_FRAMES, TourGenerator
from eqa_sim_bridge.world import DEFAULT_WORLD_OPTIONS

COUNT_QUESTION = "how many chairs are in the kitchen?"
HELP_BUDGET_SECONDS = 0.3
COMMAND_BUDGET_SECONDS = 10
VIDEO_BUDGET_SECONDS = 1
GENERATION_BUDGET_SECONDS_PER_QUESTION = 1800 / 100_000
CANDIDATE_TOUR_COUNT = 30


def time_command(*arguments: object, repeats: int = 1) -> float:
    """Return the median seconds of `eqa` with `arguments`, after one warm-up run."""
    command = [sys.executable, "-m", "eqa_lab", *map(str, arguments)]
    return measure_median_seconds(
        partial(subprocess.run, command, check=True, capture_output=True), repeats
    )


def benchmark_ask(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Yield the durations of `eqa --help` and `eqa ask`, with and without ROS."""
    yield report_duration("eqa --help", time_command("--help", repeats=5), HELP_BUDGET_SECONDS)
    yield report_duration(
        "eqa ask", time_command("ask", *config.cli_options), COMMAND_BUDGET_SECONDS
    )
    if find_spec("eqa_interfaces"):
        yield report_duration(
            "eqa ask --ros",
            time_command("ask", "--ros", *config.cli_options),
            COMMAND_BUDGET_SECONDS,
        )


def render_tour_frames(count: int, camera: Camera) -> np.ndarray:
    """Return (count, H, W, 3) frames of the longest sampled tour, repeated forward and back."""
    world, rng = DEFAULT_WORLD_OPTIONS.load_world(BENCHMARK_SEEDS[0]), np.random.default_rng(0)
    generator = TourGenerator(world)
    poses = max(
        (
            tour.compute_poses()
            for _ in range(CANDIDATE_TOUR_COUNT)
            if (tour := generator.sample_tour(rng))
        ),
        key=len,
    )
    return world.renderer.render(np.resize([*poses, *poses[::-1]], (count, 3)), camera).rgb


def benchmark_answer(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Yield the durations of `eqa answer` on images and bags, of two sizes each."""
    answer = partial(
        time_command, "answer", "what color is the sofa?", "--profile", "sim", *config.cli_options
    )
    with tempfile.TemporaryDirectory() as name:
        directory, times = Path(name), []
        for camera in (Camera(640, 480), Camera(2024, 1518)):
            cv2.imwrite(
                str(path := directory / "image.jpg"), render_tour_frames(1, camera)[0, ..., ::-1]
            )
            times.append(answer(path))
        for start in ("10", "anywhere"):
            bag, episode = directory / start, ["--house", str(BENCHMARK_SEEDS[0]), "--start", start]
            command = [sys.executable, "-m", "eqa_lab", "ask", *episode, "--record", str(bag)]
            subprocess.run([*command, *config.cli_options], check=True, capture_output=True)
            times.append(answer(bag))
    yield report_duration("eqa answer, a 640x480 picture", times[0], COMMAND_BUDGET_SECONDS)
    yield report_scaling("eqa answer, ten times the pixels", *times[:2])
    yield report_duration("eqa answer, a bag from 10 back", times[2], COMMAND_BUDGET_SECONDS)
    yield report_duration("eqa answer, a bag from anywhere", times[3], COMMAND_BUDGET_SECONDS)


def benchmark_video(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Yield the durations of answering on videos and of generating tours.

    In-process rows include decoding the file and loading the networks.
    """
    question, times = parse(COUNT_QUESTION), []

    def answer(path: Path) -> None:
        frames = read_frames([path])
        answer_from_frames(question, frames, SIM_PROFILE, config.weights, config.device)

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "tour.mp4")
        for count in (MAX_TOUR_FRAMES // 10, MAX_TOUR_FRAMES):
            write_video(path, list(render_tour_frames(count, Camera(*VIDEO_SIZE_PIXELS))))
            times.append(measure_median_seconds(partial(answer, path)))
        command_seconds = time_command("answer", COUNT_QUESTION, path, *config.cli_options)
    yield report_duration("answering on a 14-frame video", times[0], VIDEO_BUDGET_SECONDS)
    yield report_duration("answering on a 140-frame video", times[1], VIDEO_BUDGET_SECONDS)
    yield report_duration("eqa answer, a 140-frame video", command_seconds, COMMAND_BUDGET_SECONDS)
    generate = partial(generate_tours, workers=1)
    small, large = (
        measure_median_seconds(partial(generate, range(n), 280 * n), 1) for n in (1, 10)
    )
    yield report_duration(
        "making 280 questions on tours", small, 280 * GENERATION_BUDGET_SECONDS_PER_QUESTION
    )
    yield report_scaling("making 2,800 questions on tours", small, large)
