"""Benchmark results and timing functions."""

import resource
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

from eqa_core.episode import TEST_SEEDS

BENCHMARK_SEEDS = TEST_SEEDS[500:508]  # reserved for benchmarks


class BenchmarkConfig(NamedTuple):
    weights: Path | None
    device: str
    home: Path | None  # input of the `import` benchmark

    @property
    def cli_options(self) -> list[str]:
        """The --device and --weights arguments for an `eqa` subprocess."""
        return [
            "--device",
            self.device,
            *(["--weights", str(self.weights)] if self.weights else []),
        ]


class BenchmarkResult(NamedTuple):
    """One output row. Field names are the JSON keys of `eqa bench`."""

    name: str
    ours: float
    unit: str
    # Another implementation, with the same inputs, threads and preparation.
    peer: float | None = None
    peer_name: str | None = None
    ratio: float | None = None  # above 1: ours is better than the peer
    budget: float | None = None  # the project's own limit: a minimum for a rate, else a maximum


def measure_median_seconds(function: Callable[[], object], repeats: int = 3) -> float:
    """Return the median duration of `repeats` calls, after one warm-up call."""
    function()
    return median(measure_seconds(function) for _ in range(repeats))


def measure_seconds(function: Callable[[], object]) -> float:
    """Return the wall-clock duration of one call."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def measure_cpu_seconds(function: Callable[[], object], repeats: int = 3) -> float:
    """Return the median user and system time of `function`, including its subprocesses."""

    def read_clock() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    durations = []
    for _ in range(repeats):
        start_seconds = read_clock()
        function()
        durations.append(read_clock() - start_seconds)
    return median(durations)


def report_duration(name: str, seconds: float, budget_seconds: float) -> BenchmarkResult:
    """Return a result in milliseconds, with no peer."""
    return BenchmarkResult(name, seconds * 1000, "ms", budget=budget_seconds * 1000)


def report_scaling(name: str, small: float, large: float) -> BenchmarkResult:
    """Return the `large` seconds of ten times the input. Its budget is 10 * `small` seconds."""
    return report_duration(name, large, 10 * small)


def compare_durations(
    name: str, seconds: float, peer_seconds: float, peer_name: str
) -> BenchmarkResult:
    """Return a result in milliseconds, given two durations in seconds."""
    ratio = peer_seconds / seconds
    return BenchmarkResult(name, seconds * 1000, "ms", peer_seconds * 1000, peer_name, ratio)


def compare_rates(
    name: str, rate: float, peer_rate: float, peer_name: str, unit: str
) -> BenchmarkResult:
    """Return a result in which more is better."""
    return BenchmarkResult(name, rate, unit, peer_rate, peer_name, rate / peer_rate)
