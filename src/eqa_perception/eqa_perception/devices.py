"""Selection of the device, the thread count and the training precision.

PyTorch is imported on first use, since the `sim` profile does not need it on a CPU.
"""

import ctypes
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from eqa_core import EqaError
from eqa_core.profile import Profile

if TYPE_CHECKING:
    import torch

MIN_BFLOAT16_COMPUTE_CAPABILITY = 8
CUDA_DRIVER_LIBRARY = "libcuda.so.1"
ROCM_DRIVER_PATH = Path("/dev/kfd")  # PyTorch also calls a ROCm device "cuda"
THREAD_COUNT_VARIABLES = "OMP_NUM_THREADS", "MKL_NUM_THREADS"  # PyTorch reads them on import


def resolve_device(name: str = "auto") -> str:
    """Return "cpu", "cuda" or "cuda:N" for `name`, which may also be auto."""
    if name == "auto":
        return "cuda" if _count_gpus() else "cpu"
    kind, _, index = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (index or "0").isdecimal()):
        raise EqaError(f"Unknown device {name!r}. Choose auto, cpu, cuda or cuda:N.")
    if kind == "cuda" and int(index or 0) >= _count_gpus():
        raise EqaError(f"Device {name} is not available to PyTorch. Use cpu, or another index.")
    return name


def select_device(name: str = "auto") -> "torch.device":
    """Return the device for `name`: auto, cpu, cuda or cuda:N."""
    import torch

    return torch.device(resolve_device(name))


def _count_gpus() -> int:
    try:
        ctypes.CDLL(CUDA_DRIVER_LIBRARY)
    except OSError:
        if not ROCM_DRIVER_PATH.exists():
            return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def configure_threads(profile: Profile) -> None:
    """Use one thread unless `profile` is pretrained.

    More threads do not speed up the small networks, and the summation order can change a decision.
    """
    if not profile.pretrained:
        limit_threads()


def limit_threads() -> ExitStack:
    """Limit PyTorch and BLAS to one thread. Return a context that lifts the limit on exit.

    A PyTorch that is imported later keeps one thread.
    """
    restore = ExitStack()
    restore.enter_context(threadpool_limits(1, "blas"))
    if torch := sys.modules.get("torch"):
        restore.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
    else:
        os.environ.update(dict.fromkeys(THREAD_COUNT_VARIABLES, "1"))
    return restore


def get_training_dtype(device: "torch.device") -> "torch.dtype":
    """Return a 16-bit dtype if `device` supports it natively, and float32 otherwise."""
    import torch

    if device.type == "cuda":
        major_version = torch.cuda.get_device_capability(device)[0]
        return torch.bfloat16 if major_version >= MIN_BFLOAT16_COMPUTE_CAPABILITY else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def create_autocast(device: "torch.device") -> "torch.autocast":
    """Return an autocast context for the training dtype of `device`; disabled for float32."""
    import torch

    dtype = get_training_dtype(device)
    enabled = dtype != torch.float32
    return torch.autocast(device.type, dtype if enabled else None, enabled)
