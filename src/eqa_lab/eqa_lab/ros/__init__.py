"""Entry points that need ROS. This module imports without it, so `eqa` can report its absence."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from eqa_core import EqaError
from eqa_core.episode import DEFAULT_NAVIGATOR
from eqa_core.profile import SIM_PROFILE, Profile
from eqa_lab.bench.timing import BenchmarkConfig, BenchmarkResult
from eqa_lab.ros.replies import EpisodeTrace, Reply

if TYPE_CHECKING:  # a robot may have no simulator installed
    from eqa_sim_bridge.episodes import Episode
    from eqa_sim_bridge.exploration_episodes import ExplorationEpisode
    from eqa_sim_bridge.hardware import HardwareConfig
    from eqa_sim_bridge.world import WorldOptions

__all__ = [
    "EpisodeTrace",
    "Reply",
    "ask_over_ros",
    "ask_running_stack",
    "benchmark_ros",
    "benchmark_web",
    "require_ros",
]


def ask_over_ros(
    house: str | None,
    question: str | None,
    start: str = "30",
    seed: int = 0,
    navigator: str = DEFAULT_NAVIGATOR,
    weights: Path | None = None,
    device: str = "auto",
    worlds: "WorldOptions | None" = None,
    profile: Profile = SIM_PROFILE,
    depth: bool = True,
    record_masks: bool = False,
    validate_episode: "Callable[[Episode | ExplorationEpisode], None] | None" = None,
    hardware: "HardwareConfig | None" = None,
    map_file: Path | None = None,
) -> EpisodeTrace:
    """Return one episode run by the three nodes in this process, on a private loopback domain.

    `validate_episode` can reject the simulator's episode by raising, before any network is loaded.
    """
    with require_ros():
        from eqa_lab.ros.stack import run_stack
    return run_stack(
        house,
        question,
        start,
        seed,
        navigator,
        weights,
        device,
        worlds,
        profile,
        depth,
        record_masks,
        validate_episode,
        hardware,
        map_file,
    )


def ask_running_stack(question: str, namespace: str = "") -> Reply:
    """Return the reply of a navigator in the user's domain. Ctrl-C cancels the goal first."""
    with require_ros():
        from eqa_lab.ros.client import connect_and_ask
    return connect_and_ask(question, namespace)


def benchmark_ros(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Return the ROS latency and memory benchmark results."""
    with require_ros():
        from eqa_lab.ros.latency import measure_ros_latency
    return measure_ros_latency(config)


def benchmark_web(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Return the live page's latency benchmark results."""
    with require_ros():
        from eqa_lab.ros.web_latency import measure_page_latency
    return measure_page_latency(config)


@contextmanager
def require_ros() -> Iterator[None]:
    """Convert an ImportError to an EqaError that says how to set ROS up."""
    try:
        yield
    except ImportError as error:
        raise EqaError(
            f"This needs the ROS 2 workspace ({str(error).strip().splitlines()[0]}). "
            "In the pemr_nav checkout, run `make setup` and then `. ./env.sh`."
        ) from error
