"""The benchmark of `eqa compare`."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from eqa_lab.bench.commands import COMMAND_BUDGET_SECONDS, time_command
from eqa_lab.bench.timing import BenchmarkConfig, BenchmarkResult, report_duration, report_scaling
from eqa_lab.evaluation.episode_files import REQUIRED_METRICS, EpisodeRecord, write_episode_records

EPISODE_COUNT = 1000
EPISODES_PER_HOUSE = 5


def benchmark_comparison(_: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Yield the command's duration on files of random metrics, of two sizes."""
    rng, times = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as directory:
        paths = Path(directory, "a.jsonl"), Path(directory, "b.jsonl")
        for count in (EPISODE_COUNT, 10 * EPISODE_COUNT):
            for path in paths:
                write_episode_records(path, [_sample_record(index, rng) for index in range(count)])
            times.append(time_command("compare", *paths))
    name = "eqa compare, {:,} episodes"
    yield report_duration(name.format(EPISODE_COUNT), times[0], COMMAND_BUDGET_SECONDS)
    yield report_scaling(name.format(10 * EPISODE_COUNT), *times)


def _sample_record(index: int, rng: np.random.Generator) -> EpisodeRecord:
    return EpisodeRecord(
        version=1,
        house=str(index // EPISODES_PER_HOUSE),
        question="what color is the sofa?",
        start=(float(index), 0.0, 0.0),
        truth="red",
        navigator="random",
        answer="red",
        fault="",
        metrics={key: rng.random() for key in REQUIRED_METRICS},
        sensor_errors={},
    )
