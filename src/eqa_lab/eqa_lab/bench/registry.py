"""Benchmarks by name, and their availability on this machine."""

from collections.abc import Callable, Iterator
from importlib.util import find_spec

from eqa_core import EqaError
from eqa_lab.bench import (
    commands,
    comparison,
    image_answers,
    maps,
    networks,
    questions,
    recordings,
    rendering,
    sensors,
    simulation,
)
from eqa_lab.bench.browser import find_chromium
from eqa_lab.bench.timing import BenchmarkConfig, BenchmarkResult
from eqa_lab.ros import benchmark_ros, benchmark_web
from eqa_sim_bridge.rendering import house3d

BENCHMARKS: dict[str, Callable[[BenchmarkConfig], Iterator[BenchmarkResult]]] = {
    "render": rendering.benchmark_against_embree,
    "house3d": rendering.benchmark_against_house3d,
    "mujoco": rendering.benchmark_against_mujoco,
    "house": simulation.benchmark_house_generation,
    "meshes": simulation.benchmark_mesh_import,
    "import": simulation.benchmark_home_import,
    "gym": simulation.benchmark_gym,
    "perception": networks.benchmark_perception,
    "sensors": sensors.benchmark_sensor_errors,
    "decision": networks.benchmark_decisions,
    "pretrained": networks.benchmark_pretrained,
    "photo": image_answers.benchmark_image_answers,
    "eval": networks.benchmark_evaluation,
    "compare": comparison.benchmark_comparison,
    "map": maps.benchmark_stored_maps,
    "parser": questions.benchmark_parser,
    "ask": commands.benchmark_ask,
    "footage": commands.benchmark_answer,
    "recordings": recordings.benchmark_recordings,
    "video": commands.benchmark_video,
    "ros": benchmark_ros,
    "web": benchmark_web,
}


def run_benchmarks(name: str | None, config: BenchmarkConfig) -> list[BenchmarkResult]:
    """Return the results of benchmark `name`, or of all available benchmarks if it is None."""
    if name is not None and name not in BENCHMARKS:
        raise EqaError(f"Unknown benchmark {name!r}. Choose from: {', '.join(BENCHMARKS)}.")
    if name == "import" and config.home is None:
        raise EqaError("The `import` benchmark requires --home FILE.sh3d.")
    available = {
        "render": find_spec("embreex"),
        "house3d": house3d.is_installed(),
        "mujoco": find_spec("mujoco"),
        "import": config.home,
        "pretrained": False,  # it downloads a gigabyte, so it runs only when named
        "photo": False,
        "ros": find_spec("eqa_interfaces"),
        "web": find_spec("eqa_interfaces") and find_spec("playwright") and find_chromium(),
    }
    names = [name] if name else [key for key in BENCHMARKS if available.get(key, True)]
    return [row for key in names for row in BENCHMARKS[key](config)]
