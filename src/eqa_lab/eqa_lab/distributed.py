"""Multi-process execution: in the `torchrun` process group, or else in a process pool.

PyTorch is imported only under `torchrun`.
"""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

import msgspec
import numba
from tqdm import tqdm

from eqa_perception.devices import limit_threads

Job = TypeVar("Job")
Result = TypeVar("Result")

# One rank may finish its evaluation jobs hours before another.
COLLECTIVE_TIMEOUT = timedelta(hours=6)


@contextmanager
def join_process_group(device: str) -> Iterator[str]:
    """Join the `torchrun` group, if any, and yield this rank's device name."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        yield device
        return
    import torch
    from torch import distributed

    on_gpu = device in ("auto", "cuda") and torch.cuda.is_available()
    if on_gpu:
        device = f"cuda:{distributed.get_node_local_rank() % torch.cuda.device_count()}"
        torch.cuda.set_device(device)
    # NCCL does not support several processes on one GPU.
    use_nccl = on_gpu and int(os.environ["LOCAL_WORLD_SIZE"]) <= torch.cuda.device_count()
    distributed.init_process_group(
        "cpu:gloo,cuda:nccl" if use_nccl else "gloo", timeout=COLLECTIVE_TIMEOUT
    )
    try:
        yield device
    finally:
        distributed.destroy_process_group()


def _get_process_group() -> Any:
    """Return the default process group, or None if there is none."""
    distributed = sys.modules.get("torch.distributed")
    return distributed and distributed.group.WORLD


def get_rank() -> int:
    """Return this process's rank, or 0 outside `torchrun`."""
    return group.rank() if (group := _get_process_group()) else 0


def get_world_size() -> int:
    """Return the number of ranks, or 1 outside `torchrun`."""
    return group.size() if (group := _get_process_group()) else 1


def barrier() -> None:
    """Block until every rank has called this function."""
    if _get_process_group():
        import torch

        torch.distributed.all_reduce(torch.zeros(1))


def get_core_count() -> int:
    """Return the number of usable cores, which NUMBA_NUM_THREADS overrides."""
    return int(numba.config.NUMBA_NUM_THREADS)


def parallel_map(
    function: Callable[[Job], Result], jobs: Sequence[Job], workers: int | None, unit: str
) -> list[Result]:
    """Return `function(job)` for each of `jobs`, in order, with a progress bar in `unit`.

    `workers` None uses one process per core. Under `torchrun`, results are decoded JSON values.
    """
    local_items, task = (
        jobs[get_rank() :: get_world_size()],
        partial(_run_single_threaded, function),
    )
    progress = partial(
        tqdm, total=len(local_items), unit=unit, mininterval=2, disable=get_rank() > 0
    )
    if get_world_size() > 1:
        return _all_gather_json(list(progress(map(task, local_items))))
    if (workers := min(workers or get_core_count(), len(jobs))) <= 1:
        return list(progress(map(task, jobs)))
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
    try:
        return list(progress(pool.map(task, jobs)))
    finally:
        pool.shutdown(cancel_futures=True)


def _run_single_threaded(function: Callable[[Job], Result], job: Job) -> Result:
    with limit_threads():  # as in the nodes; the summation order can change a decision
        return function(job)


def _all_gather_json(local_items: Sequence[Any]) -> list[Any]:
    """Invert `items[rank::world_size]`. JSON avoids the pickling of `all_gather_object`."""
    import torch
    from torch import distributed

    payload = bytearray(msgspec.json.encode(local_items, enc_hook=lambda array: array.tolist()))
    max_length = torch.tensor(len(payload))
    distributed.all_reduce(max_length, distributed.ReduceOp.MAX)
    padded = torch.frombuffer(payload.ljust(int(max_length)), dtype=torch.uint8)
    payloads = [torch.empty_like(padded) for _ in range(get_world_size())]
    distributed.all_gather(payloads, padded)
    results_by_rank = [msgspec.json.decode(gathered.numpy().tobytes()) for gathered in payloads]
    return [
        results_by_rank[i % get_world_size()][i // get_world_size()]
        for i in range(sum(map(len, results_by_rank)))
    ]
