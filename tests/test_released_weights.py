"""Weights and training progress of releases 0.1.0 (66a89c3) and 0.2.0 (fc0b5d5) still load.

Each release's own code wrote data/training_RELEASE: narrow networks after one step on the loss
sum(w ** 2) / 2, whose gradient equals the weights. The files in models/ are those of the releases.
"""

import shutil
from itertools import repeat
from pathlib import Path

import pytest
import torch

from eqa_core import EqaError
from eqa_core.answer_prior import load_answer_prior
from eqa_core.weights import FILES_ADDED_AFTER_0_1, find_weights_file, get_default_weights_directory
from eqa_lab.episode_recording import record_episode
from eqa_lab.training.loop import Trainer, TrainingConfig, TrainingTask, train_network
from eqa_lab.training.muon import MOMENTUM
from eqa_lab.training.progress import FORMAT_VERSION, get_progress_path, read_progress
from eqa_lab.training.stages import train_stages
from eqa_lab.video.baselines.config import VideoConfig
from eqa_lab.video.baselines.network import VideoNetwork
from eqa_perception.checkpoints import load_network, read_tensor_file, save_network
from eqa_perception.mapping.object_classifier_network import (
    ObjectClassifierConfig,
    ObjectClassifierNetwork,
)
from eqa_perception.object_encoder import ObjectEncoder, ObjectEncoderConfig
from eqa_perception.pretrained import PretrainedHeads, PretrainedHeadsConfig
from eqa_perception.scene_encoder import SceneEncoder, SceneEncoderConfig
from eqa_qa_node.network import AnswererConfig, AnswerNetwork
from pemr_nav.path_encoder import PathEncoder, PathEncoderConfig
from pemr_nav.policies.config import SHIPPED_POLICIES, PolicyConfig
from pemr_nav.policies.policy import Policy

CPU = torch.device("cpu")
DATA = Path(__file__).parent / "data"
CLASSES_BY_NETWORK = {
    "object_encoder": (ObjectEncoder, ObjectEncoderConfig),
    "scene_encoder": (SceneEncoder, SceneEncoderConfig),
    "map_reader": (ObjectClassifierNetwork, ObjectClassifierConfig),
    "path_encoder": (PathEncoder, PathEncoderConfig),
    "answerer": (AnswerNetwork, AnswererConfig),
    "pretrained_heads": (PretrainedHeads, PretrainedHeadsConfig),
    **dict.fromkeys(SHIPPED_POLICIES, (Policy, PolicyConfig)),
    **dict.fromkeys(("video-lstm", "video-multi-hop"), (VideoNetwork, VideoConfig)),
}
STORED_RUNS = [
    ("0.1.0", "object_encoder"),
    ("0.1.0", "path_encoder"),
    ("0.1.0", "lstm"),
    ("0.2.0", "object_encoder"),
    ("0.2.0", "scene_encoder"),
]


def load_by_name(directory, name):
    return load_network(*CLASSES_BY_NETWORK[name], directory, name)


def create_task(directory, name):
    """Return the fixtures' task, with random weights in the stored configuration."""
    stored = load_by_name(directory, name)
    network = type(stored)(stored.config)

    def compute_losses(_batch):
        return {"loss": sum(weight.square().sum() for weight in network.parameters()) / 2}

    return TrainingTask(name, network, 1e-3, lambda _rng, _step: repeat({}), compute_losses)


@pytest.fixture
def weights_0_1(tmp_path):
    ignore = shutil.ignore_patterns(*FILES_ADDED_AFTER_0_1)
    return shutil.copytree(get_default_weights_directory(), tmp_path / "weights", ignore=ignore)


@pytest.mark.parametrize("name", CLASSES_BY_NETWORK)
def test_format_1_weights_load_and_survive_a_round_trip(name, tmp_path):
    assert read_tensor_file(find_weights_file(None, f"{name}.safetensors"))[0]["version"] == 1
    for encoder in ("object_encoder", "scene_encoder"):
        shutil.copy(find_weights_file(None, f"{encoder}.safetensors"), tmp_path)
    network = load_by_name(None, name)
    save_network(network, tmp_path, name)
    assert read_tensor_file(tmp_path / f"{name}.safetensors")[0]["version"] == 2
    torch.testing.assert_close(load_by_name(tmp_path, name).state_dict(), network.state_dict())


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_released_answer_prior_loads(release):
    assert load_answer_prior(DATA / f"training_{release}").counts


@pytest.mark.parametrize(("release", "name"), STORED_RUNS)
def test_released_progress_resumes_with_its_optimizer_state(release, name, tmp_path):
    directory = shutil.copytree(DATA / f"training_{release}", tmp_path / "run")
    task, config = create_task(directory, name), TrainingConfig(directory, 3, 0, CPU)
    trainer = Trainer(task, config)
    assert trainer.restore_checkpoint()
    assert trainer.step == 1
    # After one step, each parameter's first moment is proportional to that parameter.
    muon, adam = trainer._optimizers
    assert len(muon.state) + len(adam.state) == len(list(task.network.parameters()))
    for optimizer, key, decay in ((muon, "momentum", MOMENTUM), (adam, "exp_avg", 0.9)):
        for weight, state in optimizer.state.items():
            assert torch.allclose(state[key] / (1 - decay), weight, atol=1e-4)

    train_network(lambda _config: task, config)
    progress = read_progress(get_progress_path(directory, name))
    assert (progress.version, [row["step"] for row in progress.curves]) == (FORMAT_VERSION, [1, 3])
    assert progress.matches_weights(directory / f"{name}.safetensors")


def test_rerunning_a_finished_format_1_stage_keeps_its_dependants_loadable(tmp_path):
    directory = shutil.copytree(DATA / "training_0.1.0", tmp_path / "run")
    task = create_task(directory, "object_encoder")
    train_network(lambda _config: task, TrainingConfig(directory, 1, 0, CPU))
    load_by_name(directory, "lstm")


def test_progress_of_another_configuration_is_refused(tmp_path):
    directory = shutil.copytree(DATA / "training_0.1.0", tmp_path / "run")
    with pytest.raises(EqaError, match="does not match the lstm network's configuration"):
        train_stages(directory, ["lstm"], 2, 0, "cpu")


def test_release_0_1_directory_runs_the_default_navigator(weights_0_1, caplog):
    assert record_episode("3", None, "pemr-map", "10", weights=weights_0_1).steps
    assert caplog.text.count("release 0.1.0") == 1
    load_by_name(weights_0_1, "video-lstm")


@pytest.mark.parametrize("name", ["scene_encoder", "map_reader", "video-lstm", "answerer"])
def test_file_missing_from_a_later_directory_is_not_substituted(name, tmp_path):
    ignore = shutil.ignore_patterns(f"{name}.safetensors")
    directory = shutil.copytree(get_default_weights_directory(), tmp_path / "run", ignore=ignore)
    with pytest.raises(EqaError, match=f"{name}.safetensors is missing"):
        load_by_name(directory, name)


def test_incomplete_or_format_2_directory_gets_no_substitutes(weights_0_1, untrained_weights):
    (weights_0_1 / "answerer.safetensors").unlink()
    for directory in (weights_0_1, untrained_weights):
        with pytest.raises(EqaError, match=r"scene_encoder\.safetensors is missing"):
            load_by_name(directory, "scene_encoder")


def test_shipped_dependant_is_refused_beside_another_release_0_1_encoder(weights_0_1):
    shutil.copy(DATA / "training_0.1.0/object_encoder.safetensors", weights_0_1)
    load_by_name(weights_0_1, "map_reader")
    with pytest.raises(EqaError, match="trained on another object_encoder"):
        load_by_name(weights_0_1, "video-lstm")
