"""Benchmarks of house generation, importers and Gymnasium."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from eqa_lab.bench.timing import (
    BENCHMARK_SEEDS,
    BenchmarkConfig,
    BenchmarkResult,
    compare_rates,
    measure_median_seconds,
    measure_seconds,
    report_duration,
    report_scaling,
)
from eqa_sim_bridge.episodes import prepare_episode
from eqa_sim_bridge.houses.model import House, Mesh
from eqa_sim_bridge.houses.sources import generate_house, load_house
from eqa_sim_bridge.world import World

GYM_ENVIRONMENT_COUNTS = (3, 32)
GYM_STEPS = 202  # two episodes per environment, including resets
HOUSE_BUDGET_SECONDS = 0.5
IMPORT_BUDGET_SECONDS = 1
UNCACHED_IMPORT_BUDGET_SECONDS = 30


def benchmark_house_generation(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Yield the mean durations of generating a world and of preparing an episode."""

    def measure_mean_seconds(function: Callable[[int], object]) -> float:
        return sum(
            measure_median_seconds(partial(function, seed), 1) for seed in BENCHMARK_SEEDS
        ) / len(BENCHMARK_SEEDS)

    yield report_duration(
        "house, ready to navigate",
        measure_mean_seconds(lambda seed: World(generate_house(seed))),
        HOUSE_BUDGET_SECONDS,
    )
    episode_seconds = measure_mean_seconds(
        lambda seed: prepare_episode(str(seed), None, weights=config.weights)
    )
    yield report_duration("house, question and expert route", episode_seconds, HOUSE_BUDGET_SECONDS)


def benchmark_mesh_import(_: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Yield the import durations of an exported house, with 1x and 10x its triangles."""
    from eqa_sim_bridge.formats.suncg_export import export_house

    with tempfile.TemporaryDirectory() as directory:
        house = generate_house(BENCHMARK_SEEDS[0])
        paths = [
            export_house(_repeat_triangles(house, n), Path(directory, str(n))) for n in (1, 10)
        ]
        small, large = (measure_median_seconds(partial(load_house, path), 1) for path in paths)
    yield report_duration("import a house of meshes", small, IMPORT_BUDGET_SECONDS)
    yield report_scaling("import ten times the meshes", small, large)


def _repeat_triangles(house: House, copy_count: int) -> House:
    """Return `house` with `copy_count` copies of each triangle."""
    parts = [
        replace(part, mesh=Mesh.concatenate([part.mesh] * copy_count)) for part in house.instances
    ]
    return replace(house, instances=tuple(parts))


@contextmanager
def _use_empty_cache() -> Iterator[None]:
    previous = os.environ.get("XDG_CACHE_HOME")
    with tempfile.TemporaryDirectory() as directory:
        os.environ["XDG_CACHE_HOME"] = directory
        try:
            yield
        finally:
            if previous is None:
                del os.environ["XDG_CACHE_HOME"]
            else:
                os.environ["XDG_CACHE_HOME"] = previous


def benchmark_home_import(config: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Yield the import durations of `config.home` with an empty and a populated cache."""
    load = partial(load_house, str(config.home))
    with _use_empty_cache():
        yield report_duration(
            "import a home, first time", measure_seconds(load), UNCACHED_IMPORT_BUDGET_SECONDS
        )
        yield report_duration(
            "import a home, cached", measure_median_seconds(load), IMPORT_BUDGET_SECONDS
        )


def benchmark_gym(_: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Yield the vector environment's step rate, against environments that share no houses."""
    import gymnasium

    def measure_step_rate(environment_count: int, mode: str) -> float:
        envs = gymnasium.make_vec("eqa_sim_bridge.gym:EqaNavigation-v0", environment_count, mode)
        envs.reset(seed=0)
        action_batches = np.random.default_rng(0).integers(3, size=(GYM_STEPS, environment_count))
        return action_batches.size / measure_median_seconds(
            lambda: [envs.step(actions) for actions in action_batches], 1
        )

    for environment_count in GYM_ENVIRONMENT_COUNTS:
        step_rate, peer_rate = (
            measure_step_rate(environment_count, "vector_entry_point"),
            measure_step_rate(environment_count, "sync"),
        )
        name = f"Gymnasium, {environment_count} robots"
        yield compare_rates(name, step_rate, peer_rate, "SyncVectorEnv", "steps/s")
