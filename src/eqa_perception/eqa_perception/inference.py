"""Inference with cached ONNX graphs. PyTorch is imported only to export one, or for a GPU.

Importing PyTorch takes 1.5 s and 200 MB, which is more than the `sim` profile's networks need.
"""

import hashlib
import json
import pkgutil
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import onnxruntime
import platformdirs

from eqa_core import EqaError
from eqa_core.files import write_atomically
from eqa_perception.checkpoints import (
    TRAINING_SPECIFICATION,
    compute_input_digests,
    compute_weights_digest,
)

if TYPE_CHECKING:
    import torch

CompiledNetwork = Callable[..., np.ndarray]
CPU_PROVIDERS = ["CPUExecutionProvider"]
DIGEST_SIZE_BYTES = hashlib.sha256().digest_size


def load_compiled_network(
    builder: str,
    weights: Path | None,
    checkpoint: str,
    device: "torch.device | str" = "cpu",
    threads: int = 1,
    dynamic_batch: bool = False,
) -> CompiledNetwork:
    """Return `compile_network` of the network that the function `builder` returns.

    `builder` is "MODULE:FUNCTION". It takes `weights`, `checkpoint` and a torch.device, and returns
    the frozen network and its example inputs. It is not imported while the checkpoint and the
    source files of the builder and the network are those of the cached graph.
    """
    digests = (
        compute_weights_digest(weights, checkpoint),
        compute_input_digests(weights, checkpoint),
    )
    # With `__file__`, two installations do not replace each other's index.
    description = json.dumps(
        [__file__, builder, checkpoint, digests, dynamic_batch, TRAINING_SPECIFICATION]
    )
    index_name = f"{hashlib.sha256(description.encode()).hexdigest()}.index"
    if str(device) == "cpu" and (graph := _read_indexed_graph(index_name)):
        return create_session(graph, threads)

    import torch

    from eqa_perception import compiled

    network, example = pkgutil.resolve_name(builder)(weights, checkpoint, torch.device(device))
    if str(device) != "cpu":
        return compiled.compile_network(network, example, threads, dynamic_batch)
    modules = sorted({*compiled.list_source_modules(network), builder.partition(":")[0]})
    graph_name, graph = compiled.load_or_export_graph(network, example, dynamic_batch, modules)
    index = {"graph": graph_name, "modules": modules, "digest": compute_source_digest(modules)}
    write_cache_file(index_name, json.dumps(index).encode())
    return create_session(graph, threads)


def create_session(graph: bytes, threads: int) -> CompiledNetwork:
    """Return a function from the inputs of the serialized ONNX `graph` to its first output."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    # Spinning threads would use CPU time between frames.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(graph, options, CPU_PROVIDERS)
    names = [graph_input.name for graph_input in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))[0]


def read_cache_file(name: str) -> bytes | None:
    """Return the content of a file in the user's cache; None if it is missing or damaged."""
    with suppress(OSError):
        stored = (platformdirs.user_cache_path("pemr_nav") / name).read_bytes()
        digest, content = stored[:DIGEST_SIZE_BYTES], stored[DIGEST_SIZE_BYTES:]
        if hashlib.sha256(content).digest() == digest:
            return content
    return None


def write_cache_file(name: str, content: bytes) -> None:
    """Store `content` after its SHA-256. With a read-only cache directory, nothing is stored."""
    with suppress(EqaError):
        path = platformdirs.user_cache_path("pemr_nav") / name
        write_atomically(path, hashlib.sha256(content).digest() + content)


def compute_source_digest(modules: Iterable[str]) -> str:
    """Return the hexadecimal SHA-256 of the source files of `modules`, without importing them."""
    digest = hashlib.sha256()
    for module in modules:
        path = getattr(sys.modules.get(module), "__file__", None)
        if path := path or getattr(find_spec(module), "origin", None):
            digest.update(Path(path).read_bytes())
    return digest.hexdigest()


def _read_indexed_graph(index_name: str) -> bytes | None:
    if not (content := read_cache_file(index_name)):
        return None
    index = json.loads(content)
    if compute_source_digest(index["modules"]) != index["digest"]:
        return None
    return read_cache_file(index["graph"])
