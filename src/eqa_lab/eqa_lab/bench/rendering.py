"""The renderer against its peers, each on one thread and on the same poses.

Every scene is built before the timing. The comparisons use CPU time, which would also count any
further thread of a peer.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial

import numpy as np

from eqa_core.camera import Camera
from eqa_lab.bench.timing import (
    BENCHMARK_SEEDS,
    BenchmarkConfig,
    BenchmarkResult,
    compare_rates,
    measure_cpu_seconds,
    measure_median_seconds,
)
from eqa_lab.distributed import get_core_count
from eqa_sim_bridge.houses.model import House
from eqa_sim_bridge.houses.sources import generate_house
from eqa_sim_bridge.rendering import house3d
from eqa_sim_bridge.rendering.renderer import Renderer
from eqa_sim_bridge.world import World

# (width, height, frames per batch)
BATCH_SHAPES = ((128, 96, 32), (224, 224, 16), (640, 480, 16))
HOUSE_COUNT = 4
THROUGHPUT_BATCH_FACTOR = 4

# Returns a function that renders the poses. The stack is closed after the timing.
PeerFactory = Callable[[House, np.ndarray, Camera, ExitStack], Callable[[], object]]


def benchmark_against_embree(_: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Yield frame rates. Embree's time excludes ray generation, and it computes no colour."""
    from eqa_lab.bench.embree import RayCaster, compute_pixel_rays

    def prepare_peer(
        house: House, poses: np.ndarray, camera: Camera, _: ExitStack
    ) -> Callable[[], object]:
        caster, rays = RayCaster(house), [compute_pixel_rays(pose, camera) for pose in poses]
        return lambda: [caster.cast_rays(*frame) for frame in rays]

    yield from _compare_renderers("embreex", prepare_peer)
    yield from _measure_throughput()


def benchmark_against_house3d(_: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Yield frame rates. House3D's time excludes instance masks and image conversion."""
    _use_one_opengl_thread()

    def prepare_peer(
        house: House, poses: np.ndarray, camera: Camera, _: ExitStack
    ) -> Callable[[], object]:
        viewer = house3d.House3DViewer(house)

        def render_poses() -> None:
            for pose in poses.tolist():
                viewer.set_camera_pose(api := viewer.get_render_api(camera), pose, camera)
                for mode in ("RGB", "DEPTH", "SEMANTIC"):
                    viewer.render_channel(api, mode)

        return render_poses

    return _compare_renderers("House3D", prepare_peer)


def benchmark_against_mujoco(_: BenchmarkConfig) -> Iterator[BenchmarkResult]:
    """Yield frame rates for colour, depth and instance masks."""
    _use_one_opengl_thread()
    os.environ.setdefault("MUJOCO_GL", "osmesa")
    from eqa_lab.bench.mujoco import MujocoRenderer

    def prepare_peer(
        house: House, poses: np.ndarray, camera: Camera, cleanup: ExitStack
    ) -> Callable[[], object]:
        viewer = cleanup.enter_context(closing(MujocoRenderer(house, camera)))
        return partial(viewer.render_poses, poses)

    return _compare_renderers("MuJoCo", prepare_peer)


def _use_one_opengl_thread() -> None:
    os.environ["LP_NUM_THREADS"] = "0"  # Mesa's llvmpipe then rasterises in the calling thread


def _compare_renderers(peer_name: str, prepare_peer: PeerFactory) -> Iterator[BenchmarkResult]:
    worlds = [World(generate_house(seed)) for seed in BENCHMARK_SEEDS[:HOUSE_COUNT]]
    for width, height, count in BATCH_SHAPES:
        camera, seconds = Camera(width, height), np.zeros(3)
        for world in worlds:
            poses = world.sample_poses(np.random.default_rng(0), count)
            renderer = Renderer(world.house, threads=1)
            with ExitStack() as cleanup:
                functions: tuple[Callable[[], object], ...] = (
                    partial(renderer.render, poses, camera),
                    partial(_render_each_pose, renderer, poses, camera),
                    prepare_peer(world.house, poses, camera, cleanup),
                )
                for index, function in enumerate(functions):
                    function()
                    seconds[index] += measure_cpu_seconds(function, 1)
        batched, single, peer = (len(worlds) * count / seconds).tolist()
        for mode, rate in (("batched", batched), ("one frame", single)):
            name = f"render {width}x{height}, {mode}, 1 thread"
            yield compare_rates(name, rate, peer, peer_name, "frames/s")


def _render_each_pose(renderer: Renderer, poses: np.ndarray, camera: Camera) -> None:
    for pose in poses:
        renderer.render(pose[None], camera)


def _measure_throughput() -> Iterator[BenchmarkResult]:
    """Yield wall-clock frame rates on all cores, for which embreex has no counterpart."""
    if (threads := get_core_count()) == 1:
        return
    world = World(generate_house(BENCHMARK_SEEDS[0]))
    for width, height, count in BATCH_SHAPES:
        poses = world.sample_poses(np.random.default_rng(0), THROUGHPUT_BATCH_FACTOR * count)
        render = partial(world.renderer.render, poses, Camera(width, height))
        rate = len(poses) / measure_median_seconds(render)
        yield BenchmarkResult(
            f"render {width}x{height}, batched, {threads} threads", rate, "frames/s"
        )
