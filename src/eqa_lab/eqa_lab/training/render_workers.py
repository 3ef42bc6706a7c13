"""Batches of frames rendered online, for training the encoders.

A GPU consumes frames faster than one core renders them, so on a GPU the spare cores run render
workers, and the batch size scales with their number.
"""

from collections.abc import Callable, Iterator
from functools import partial

import cv2
import numba
import numpy as np
from threadpoolctl import threadpool_limits
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from eqa_lab import distributed
from eqa_lab.training.loop import TrainingConfig
from eqa_lab.training.replay import Batch, ReplayBuffer
from eqa_lab.training.worlds import generate_training_worlds
from eqa_sim_bridge.world import World, WorldOptions

BATCH_SIZE_PER_WORKER = 32
SHUFFLE_BUFFER_FRAMES = 38_400  # 2.5 GB
MAX_WORKERS = 16  # each takes about 1 GB

FrameGenerator = Callable[[World, np.random.Generator], Batch]
PREFETCH_BATCHES = 3  # per worker


def generate_rendered_batches(
    config: TrainingConfig,
    rng: np.random.Generator,
    render_frames: FrameGenerator,
    replay_ratio: float,
    randomize: bool = False,
    capacity: int = SHUFFLE_BUFFER_FRAMES,
) -> Iterator[Batch]:
    """Yield shuffled batches of the frames that `render_frames` returns for each house.

    Each frame is drawn `replay_ratio` times on average, from a buffer of `capacity` frames.
    """
    spare_cores = distributed.get_core_count() // distributed.get_world_size() - 1
    worker_count = 0 if config.device.type == "cpu" else min(spare_cores, MAX_WORKERS)
    house_batches = generate_in_workers(
        partial(_generate_house_batches, config.world_options, render_frames, randomize),
        rng,
        worker_count,
    )
    replay = ReplayBuffer(capacity, storage_device=config.device)
    while True:
        while replay.needs_samples(replay_ratio):
            replay.add(next(house_batches))
        yield replay.sample(BATCH_SIZE_PER_WORKER * max(worker_count, 1), config.device)


def _generate_house_batches(
    options: WorldOptions, render_frames: FrameGenerator, randomize: bool, rng: np.random.Generator
) -> Iterator[Batch]:
    return (
        render_frames(world, rng) for world in generate_training_worlds(options, rng, randomize)
    )


def generate_in_workers(
    create_stream: Callable[[np.random.Generator], Iterator[Batch]],
    rng: np.random.Generator,
    worker_count: int,
) -> Iterator[Batch]:
    """Yield round-robin from `create_stream` in `worker_count` processes (0: in this process)."""
    if worker_count < 1:
        return create_stream(rng)
    loader = DataLoader(
        _WorkerStreams(create_stream, int(rng.integers(2**63))),
        batch_size=None,
        num_workers=worker_count,
        prefetch_factor=PREFETCH_BATCHES,
        # With the spawn method, a worker can abort if it is sending a tensor at shutdown.
        multiprocessing_context="forkserver",
    )
    return iter(loader)


class _WorkerStreams(IterableDataset[Batch]):
    def __init__(
        self, create_stream: Callable[[np.random.Generator], Iterator[Batch]], seed: int
    ) -> None:
        self.create_stream, self.seed = create_stream, seed

    def __iter__(self) -> Iterator[Batch]:
        worker = get_worker_info()
        assert worker is not None
        numba.config.NUMBA_NUM_THREADS = 1
        threadpool_limits(1)
        cv2.setNumThreads(1)
        return self.create_stream(np.random.default_rng([self.seed, worker.id]))
