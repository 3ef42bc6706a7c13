"""Kills a process while it saves a map, and checks that the map can still be resumed."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from eqa_core import EqaError
from eqa_core.map_lock import lock_map_file
from eqa_core.stored_map import StoredMap, read_map, write_map

MAX_WRITE_WAIT_SECONDS = 60.0
POLL_PERIOD_SECONDS = 0.0005
KILL_DELAYS_SECONDS = 0, 0.0005, 0.001, 0.002, 0.005, 0.02  # after the partial file appears


def count_lost_maps(
    path: Path, open_store: Callable[[Path], AbstractContextManager[object]], kill_count: int
) -> dict[str, list[float]]:
    """Return how many of `kill_count` kills lost the map, and how many left a partial file."""
    content, stored = path.read_bytes(), read_map(path)
    stored = replace(stored, keyframes=list(stored.keyframes), state=dict(stored.state))
    lost_count = partial_count = 0
    for index in range(kill_count):
        delay = KILL_DELAYS_SECONDS[index % len(KILL_DELAYS_SECONDS)]
        partial_count += _kill_writer(stored, path, delay)
        try:
            with open_store(path):
                is_lost = len(read_map(path).keyframes) != len(stored.keyframes)
        except EqaError:
            is_lost = True
        lost_count += is_lost
        path.write_bytes(content)
    return {"maps_lost": [lost_count], "partial_files": [partial_count]}


def _kill_writer(stored: StoredMap, path: Path, delay_seconds: float) -> bool:
    """Fork a process that saves without end, and kill it. Return whether it left a partial file."""
    if not (process_id := os.fork()):
        try:
            with lock_map_file(path):
                while True:
                    write_map(stored, path, is_lossless=False)
        finally:
            os._exit(1)
    partial_name, deadline = (
        f".{path.name}.{process_id}.part",
        time.monotonic() + MAX_WRITE_WAIT_SECONDS,
    )
    try:
        while not path.with_name(partial_name).exists():
            if time.monotonic() > deadline:
                raise EqaError(f"No save began within {MAX_WRITE_WAIT_SECONDS:g} s.")
            time.sleep(POLL_PERIOD_SECONDS)
        time.sleep(delay_seconds)
    finally:
        os.kill(process_id, signal.SIGKILL)
        os.waitpid(process_id, 0)
    return path.with_name(partial_name).exists()
