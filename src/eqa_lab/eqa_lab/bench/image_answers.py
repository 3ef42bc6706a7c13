"""The time that the pretrained profile takes to answer from one image."""

import time
from collections.abc import Iterator
from statistics import median

from eqa_core.camera import Camera
from eqa_core.profile import Profile
from eqa_core.results import Evidence
from eqa_lab.bench.commands import render_tour_frames
from eqa_lab.bench.timing import BenchmarkConfig, BenchmarkResult, report_duration
from eqa_qa_node.answerer import AnswererRouter
from eqa_qa_node.images.frames import has_detail

ANSWER_BUDGET_SECONDS = 3.0
REPEAT_COUNT = 3
TOUR_FRAME_COUNT = 60
FRAME_STRIDE = 5
QUESTIONS = {"existence": "is there a door?", "state": "is the door open?"}


def benchmark_image_answers(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Yield wall-clock and CPU times with loaded models. Each image is new, so none is cached."""
    profile = Profile("pretrained")
    router = AnswererRouter(config.weights, config.device, profile)
    router.load_models()
    # A frame of a bare wall would be dropped before any model runs.
    images = filter(
        has_detail, render_tour_frames(TOUR_FRAME_COUNT, Camera(640, 480))[::FRAME_STRIDE]
    )
    for kind, text in QUESTIONS.items():
        wall_seconds, cpu_seconds = [], []
        for _ in range(REPEAT_COUNT):
            evidence = Evidence.from_frames([next(images)])
            wall_start, cpu_start = time.perf_counter(), time.process_time()
            router.answer(profile.read(text), evidence)
            wall_seconds.append(time.perf_counter() - wall_start)
            cpu_seconds.append(time.process_time() - cpu_start)
        name = f"{kind} question on a 640x480 image"
        yield report_duration(name, median(wall_seconds), ANSWER_BUDGET_SECONDS)
        yield report_duration(f"{name}, CPU time", median(cpu_seconds), 2 * ANSWER_BUDGET_SECONDS)
