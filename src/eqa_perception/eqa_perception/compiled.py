"""Fast inference for a frozen network: ONNX Runtime on a CPU, a CUDA graph on a GPU.

Both are derived from the PyTorch module on first use. ONNX graphs are stored in the user's cache.
"""

import hashlib
import io
import logging
import tempfile
import threading
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from eqa_perception.inference import (
    CPU_PROVIDERS,
    CompiledNetwork,
    compute_source_digest,
    create_session,
    read_cache_file,
    write_cache_file,
)


def compile_network(
    network: nn.Module,
    example: Sequence[Tensor],
    threads: int = 1,
    dynamic_batch: bool = False,
    quantize: bool = False,
) -> CompiledNetwork:
    """Return `network` as a function from arrays shaped like `example` to one array.

    `network` must be on the device of `example`. With `dynamic_batch`, the first axis of every
    input may have any length; a CUDA graph has fixed shapes, so this requires a CPU. With
    `quantize`, a CPU multiplies weight matrices as 8-bit integers.
    """
    if example[0].is_cuda:
        if dynamic_batch:
            raise ValueError(f"dynamic_batch requires CPU tensors, not {example[0].device}.")
        return _CudaGraphRunner(network, example)
    modules = list_source_modules(network)
    _, graph = load_or_export_graph(network, example, dynamic_batch, modules, quantize)
    return create_session(graph, threads)


class _CudaGraphRunner:
    """Replays a captured CUDA graph: kernel launch overhead dominates for small networks."""

    @torch.inference_mode()
    def __init__(self, network: nn.Module, example: Sequence[Tensor]) -> None:
        self._network = network  # the graph holds only the addresses of its weights
        self._inputs = [tensor.clone() for tensor in example]
        self._graph, self._lock = torch.cuda.CUDAGraph(), threading.Lock()
        # TF32's 10-bit mantissa would change decisions relative to a CPU.
        disable_tf32 = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
        with torch.cuda.device(example[0].device), disable_tf32:
            network(*self._inputs)  # warm-up: libraries cannot initialize during capture
            with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
                self._output: Tensor = network(*self._inputs)

    @torch.inference_mode()
    def __call__(self, *arrays: np.ndarray) -> np.ndarray:
        with self._lock:
            for buffer, array in zip(self._inputs, arrays, strict=True):
                buffer.copy_(torch.from_numpy(array))
            self._graph.replay()
            return self._output.cpu().numpy()


def load_or_export_graph(
    network: nn.Module,
    example: Sequence[Tensor],
    dynamic_batch: bool,
    modules: Sequence[str],
    quantize: bool = False,
) -> tuple[str, bytes]:
    """Return the cache file's name and the serialized ONNX graph, which `modules` define."""
    options = dynamic_batch, quantize, compute_source_digest(modules)
    file_name = f"{_compute_cache_key(network, example, options)}.graph"
    if graph := read_cache_file(file_name):
        return file_name, graph
    content = io.BytesIO()
    input_names = [f"input_{index}" for index in range(len(example))]
    with warnings.catch_warnings():
        # The TorchScript exporter is deprecated, but its successor needs onnxscript and is slow.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            tuple(example),
            content,  # type: ignore[arg-type]
            input_names=input_names,
            dynamic_axes={name: {0: f"{name}_batch"} for name in input_names if dynamic_batch},
            dynamo=False,
        )
    graph = _quantize_graph(content.getvalue()) if quantize else content.getvalue()
    write_cache_file(file_name, graph)
    return file_name, graph


def list_source_modules(network: nn.Module) -> list[str]:
    """Return the names of this module and of those, outside PyTorch, that define `network`.

    A network that calls functions of further modules names them in its `source_modules`.
    """
    names = {__name__}
    for module in network.modules():
        names.update(base.__module__ for base in type(module).__mro__[:-1])
        names.update(getattr(module, "source_modules", ()))
    return sorted(name for name in names if not name.startswith("torch"))


def _quantize_graph(graph: bytes) -> bytes:
    """Return `graph` with integer weight matrices, and activations quantized for each input."""
    from onnxruntime.quantization import QuantType, quantize_dynamic

    with tempfile.TemporaryDirectory() as directory:
        folded, quantized = Path(directory, "folded.onnx"), Path(directory, "quantized.onnx")
        # The quantizer only recognizes weights after constant folding.
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath, options.log_severity_level = str(folded), 3
        onnxruntime.InferenceSession(graph, options, CPU_PROVIDERS)
        logging.disable(logging.WARNING)  # the quantizer logs advice to the root logger
        try:
            # Weights have 7 bits, so that AVX2's 16-bit sums of products cannot saturate.
            quantize_dynamic(
                folded, quantized, ["MatMul"], True, reduce_range=True, weight_type=QuantType.QInt8
            )
        finally:
            logging.disable(logging.NOTSET)
        return quantized.read_bytes()


def _compute_cache_key(network: nn.Module, example: Sequence[Tensor], options: object) -> str:
    """Hash the input types, and the network's structure, configuration and tensors."""
    input_types = [(tensor.shape, tensor.dtype) for tensor in example]
    configs = [getattr(module, "config", None) for module in network.modules()]
    description = [torch.__version__, input_types, options, network, configs]
    key = hashlib.sha256(repr(description).encode())
    # Unlike state_dict(), buffers() includes the non-persistent buffers.
    for tensor in (*network.parameters(), *network.buffers()):
        key.update(tensor.detach().numpy().tobytes())
    return key.hexdigest()
