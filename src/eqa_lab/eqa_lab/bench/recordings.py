"""Benchmarks of reading recordings, and of further questions about their map, in CPU time."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from eqa_core.camera import Camera
from eqa_core.profile import SIM_PROFILE
from eqa_core.stored_map import read_map, write_map
from eqa_lab.bench.commands import COUNT_QUESTION, render_tour_frames
from eqa_lab.bench.timing import (
    BENCHMARK_SEEDS,
    BenchmarkConfig,
    BenchmarkResult,
    measure_cpu_seconds,
    report_duration,
    report_scaling,
)
from eqa_lab.episode_recording import record_episode
from eqa_lab.frame_selection import select_frames
from eqa_lab.recording_map import KeyframeSelector, build_map
from eqa_lab.report.bag import write_bag
from eqa_lab.source_options import SourceOptions
from eqa_lab.stored_map_answering import StoredMapAnswerer

QUESTIONS = {"a count": COUNT_QUESTION, "a colour": "what color is the sofa?"}
QUESTION_BUDGET_SECONDS = 0.5
READING_BUDGET_SECONDS = 1
PHOTO_SIZES_PIXELS = (4032, 3024), (12750, 9563)  # a phone's 12 megapixels, and ten times that
VIDEO_SECONDS = 15
VIDEO_FRAME_RATE = 30
RENDERED_FRAME_COUNT = 150
SILENT_OPTIONS = SourceOptions().without_reports()


def benchmark_recordings(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Yield the CPU time of reading photos and videos, and then of bags and their map."""
    frames = render_tour_frames(RENDERED_FRAME_COUNT, Camera(640, 480))
    with tempfile.TemporaryDirectory() as name:
        photo_times, video_times = [], []
        for size in PHOTO_SIZES_PIXELS:
            cv2.imwrite(str(path := Path(name, "a.jpg")), cv2.resize(frames[0], size))
            photo_times.append(measure_cpu_seconds(partial(select_frames, [path])))
        for seconds in (VIDEO_SECONDS, 10 * VIDEO_SECONDS):
            _write_video(path := Path(name, "a.mp4"), frames, seconds)
            video_times.append(measure_cpu_seconds(partial(select_frames, [path]), 1))
        yield report_duration("reading a 12-megapixel JPEG", photo_times[0], READING_BUDGET_SECONDS)
        yield report_scaling("reading ten times the pixels", *photo_times)
        yield report_duration("reading 15 s of 640x480 video", video_times[0], VIDEO_SECONDS)
        yield report_scaling("reading 150 s of video", *video_times)
        yield from _benchmark_bag(Path(name), config)


def _benchmark_bag(directory: Path, config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    house, map_path = str(BENCHMARK_SEEDS[0]), directory / "home.map"
    episode = record_episode(house, None, "expert", "anywhere", weights=config.weights, masks=False)
    bags, bag_times = [directory / "short", directory / "long"], []
    for path, repeat_count in zip(bags, (1, 10), strict=True):
        write_bag(replace(episode, steps=episode.steps * repeat_count), Camera(), path)
        bag_times.append(measure_cpu_seconds(partial(_read_keyframes, path)))
    yield report_duration(
        f"reading a bag of {len(episode.steps)} frames", bag_times[0], READING_BUDGET_SECONDS
    )
    yield report_scaling("reading ten times the frames", *bag_times)
    stored = build_map(bags[:1], SILENT_OPTIONS, SIM_PROFILE, config.weights, config.device)
    write_map(stored, map_path)
    answerer = StoredMapAnswerer(read_map(map_path), SIM_PROFILE, config.weights, config.device)
    for kind, question in QUESTIONS.items():
        command = [sys.executable, "-m", "eqa_lab", "answer", question, "--map", str(map_path)]
        run_command = partial(
            subprocess.run, [*command, *config.cli_options], check=True, capture_output=True
        )
        for name, function in (
            (f"eqa answer --map, {kind}", run_command),
            (f"a further question in Python, {kind}", partial(answerer.answer, question)),
        ):
            yield report_duration(name, measure_cpu_seconds(function), QUESTION_BUDGET_SECONDS)


def _write_video(path: Path, frames: np.ndarray, seconds: int) -> None:
    """Play `frames` at a third of their speed, and again with a growing offset in brightness."""
    codec, size = cv2.VideoWriter.fourcc(*"mp4v"), frames[0].shape[1::-1]
    writer = cv2.VideoWriter(str(path), codec, VIDEO_FRAME_RATE, size)
    for index in range(seconds * VIDEO_FRAME_RATE):
        lap, frame_index = divmod(index // 3, len(frames))
        writer.write(cv2.convertScaleAbs(frames[frame_index], beta=10 * lap))
    writer.release()


def _read_keyframes(path: Path) -> int:
    return sum(1 for _ in KeyframeSelector(lambda _: None).read_keyframes([path], SILENT_OPTIONS))
