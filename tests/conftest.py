import os
import sys
from unittest.mock import patch

import pytest
import torch

from eqa_core.ros.isolation import build_private_environment
from eqa_lab.bench.browser import find_chromium, launch_chromium
from eqa_lab.cli import main
from eqa_lab.training.stages import compute_answer_prior
from eqa_perception.checkpoints import save_network
from eqa_perception.object_encoder import ObjectEncoder, ObjectEncoderConfig
from eqa_qa_node.network import AnswererConfig, AnswerNetwork
from eqa_sim_bridge.houses.sources import generate_house
from eqa_sim_bridge.world import World
from pemr_nav.path_encoder import PathEncoder, PathEncoderConfig
from pemr_nav.policies.config import CLONED_POLICIES
from pemr_nav.policies.policy import Policy

# On a loaded machine, PyTorch's worker threads busy-wait on one another.
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def untrained_weights(tmp_path_factory):
    directory = tmp_path_factory.mktemp("weights")
    torch.manual_seed(0)
    compute_answer_prior(40).save(directory)
    save_network(ObjectEncoder(ObjectEncoderConfig()), directory, "object_encoder")
    save_network(PathEncoder(PathEncoderConfig()), directory, "path_encoder")
    save_network(Policy(CLONED_POLICIES["pemr-b"]), directory, "pemr")
    save_network(Policy(CLONED_POLICIES["pacman"]), directory, "pacman")
    save_network(AnswerNetwork(AnswererConfig()), directory, "answerer")
    return directory


@pytest.fixture(scope="session", params=[1_000_000, 1_000_001, 1_000_002])
def world(request):
    return World(generate_house(request.param))


@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        pytest.skip("Chromium is not on the PATH")
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture(autouse=True)
def cache_directory(tmp_path_factory, monkeypatch):
    """Keeps the tests' models out of the user's cache."""
    directory = tmp_path_factory.getbasetemp() / "cache"
    monkeypatch.setenv("XDG_CACHE_HOME", str(directory))
    return directory


@pytest.fixture
def eqa(monkeypatch, capsys):
    """Return a function that runs `eqa` and returns (exit status, stdout, stderr)."""

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["eqa", *map(str, arguments)])
        isolated_environment = patch.dict(os.environ, build_private_environment(), clear=True)
        with isolated_environment, pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run_command
