"""The benchmark of the question parser."""

from collections.abc import Iterator
from functools import partial

from eqa_core.question import MAX_QUESTION_LENGTH, parse_request
from eqa_lab.bench.timing import (
    BenchmarkConfig,
    BenchmarkResult,
    measure_median_seconds,
    report_duration,
)

SHORT_QUESTION = "is the cup on the table empty?"
LONG_QUESTION = ("is the cup" + " on the red table beside the sofa" * 9)[:MAX_QUESTION_LENGTH]
BUDGET_SECONDS = 0.1  # a delay that a user does not notice
REPEAT_COUNT = 21


def benchmark_parser(_: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Yield the durations of parsing free questions, which every grammar tries first."""
    for text in (SHORT_QUESTION, LONG_QUESTION):
        seconds = measure_median_seconds(partial(parse_request, text, anything=True), REPEAT_COUNT)
        yield report_duration(f"parse {len(text)} characters", seconds, BUDGET_SECONDS)
