"""Non-blocking waits. An episode is a generator that the node resumes after every event."""

import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

MIN_REAL_TIME_FACTOR = 0.05  # of a simulator that publishes /clock
T = TypeVar("T")
PollingTask = Generator[None, None, T]


def poll_until(
    poll: Callable[[], T | None],
    timeout_seconds: float,
    describe_target: Callable[[], str],
    read_time: Callable[[], float] = time.monotonic,
) -> PollingTask[T]:
    """Yield until `poll()` is truthy and return its value. Raise TimeoutError on timeout.

    The timeout is on the clock `read_time`. If that stops, the wait still ends in wall time.
    """
    deadline = read_time() + timeout_seconds
    wall_deadline = time.monotonic() + timeout_seconds / MIN_REAL_TIME_FACTOR
    while not (value := poll()):
        if read_time() > deadline or time.monotonic() > wall_deadline:
            raise TimeoutError(f"Waited {timeout_seconds:g} s for {describe_target()}")
        yield
    return value


def run_in_thread(function: Callable[[], T]) -> PollingTask[T]:
    """Yield until `function` returns, and return its value. It must have its own timeout."""
    executor = ThreadPoolExecutor(1)
    future = executor.submit(function)
    executor.shutdown(wait=False)
    while not future.done():
        yield
    return future.result()
