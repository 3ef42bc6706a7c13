"""The cache of ONNX graphs that loads without PyTorch."""

import shutil
import sys

import numpy as np
import pytest

from eqa_core import EqaError
from eqa_core.weights import find_weights_file
from eqa_perception.inference import load_compiled_network

BUILDER_SOURCE = """
import torch

class Scale(torch.nn.Module):
    def forward(self, values):
        return values * {factor}

def build_network(weights, name, device):
    return Scale(), [torch.zeros(1)]
"""


@pytest.fixture
def run_network(tmp_path, monkeypatch):
    """Return a function that gives (output for 1, whether the builder's module was imported)."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "object_encoder.safetensors").write_bytes(b"first")

    def run(factor):
        (tmp_path / "scale_builder.py").write_text(BUILDER_SOURCE.format(factor=factor))
        network = load_compiled_network("scale_builder:build_network", tmp_path, "object_encoder")
        return network(np.ones(1, np.float32)).item(), bool(sys.modules.pop("scale_builder", None))

    return run


def test_builder_runs_only_after_source_or_checkpoint_changes(run_network, tmp_path):
    assert run_network(2) == (2, True)
    assert run_network(2) == (2, False)
    assert run_network(3) == (3, True)
    (tmp_path / "object_encoder.safetensors").write_bytes(b"second")
    assert run_network(3) == (3, True)


@pytest.mark.parametrize("pattern", ["*.graph", "*.index"])
def test_truncated_cache_file_is_exported_again(run_network, tmp_path, pattern):
    run_network(2)
    (path,) = (tmp_path / "cache").rglob(pattern)
    path.write_bytes(path.read_bytes()[:-1])
    assert run_network(2) == (2, True)


def test_cached_graph_does_not_hide_another_input_encoder(tmp_path):
    builder = "eqa_perception.mapping.object_classifier_network:build_relation_network"
    for name in ("map_reader", "scene_encoder"):
        shutil.copy(find_weights_file(None, f"{name}.safetensors"), tmp_path)
    load_compiled_network(builder, tmp_path, "map_reader", dynamic_batch=True)
    (tmp_path / "scene_encoder.safetensors").write_bytes(b"other")
    with pytest.raises(EqaError, match="trained on another scene_encoder"):
        load_compiled_network(builder, tmp_path, "map_reader", dynamic_batch=True)
