import csv
import shutil
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.weights import get_default_weights_directory
from eqa_lab.episode_recording import record_episode
from eqa_lab.training import loop
from eqa_lab.training.loop import Trainer, TrainingConfig, TrainingTask, train_network
from eqa_lab.training.muon import orthogonalise
from eqa_lab.training.object_encoder import (
    create_object_encoder_task,
    render_labelled_frames,
    sample_training_poses,
)
from eqa_lab.training.reinforcement import ALGORITHMS
from eqa_lab.training.render_workers import generate_in_workers
from eqa_lab.training.replay import ReplayBuffer
from eqa_lab.training.stages import DEFAULT_STAGES, train_stages

CPU = torch.device("cpu")


@dataclass
class EmptyConfig:
    pass


def make_task_factory(stop_at=None):
    """Return a factory of a task on one fixed batch, so that runs are exactly comparable."""

    def create_task(_config):
        network = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 1))
        network.config, x = EmptyConfig(), torch.randn(64, 4)

        def generate_batches(_rng, start_step):
            for _ in range(start_step, stop_at or 10**6):
                yield {"x": x}
            raise KeyboardInterrupt

        def compute_losses(batch):
            return {"loss": (network(batch["x"]).float() - x.sum(1, True)).square().mean()}

        return TrainingTask("object_encoder", network, 0.01, generate_batches, compute_losses)

    return create_task


def test_interrupted_training_resumes_to_identical_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SAVE_INTERVAL_SECONDS", 0)
    uninterrupted, interrupted = (
        TrainingConfig(tmp_path / name, 300, 0, CPU) for name in ("uninterrupted", "interrupted")
    )
    train_network(make_task_factory(), uninterrupted)
    with pytest.raises(KeyboardInterrupt):
        train_network(make_task_factory(stop_at=150), interrupted)
    train_network(make_task_factory(), interrupted)
    expected, actual = (
        load_file(config.output_directory / "object_encoder.safetensors")
        for config in (uninterrupted, interrupted)
    )
    assert all(torch.equal(expected[key], actual[key]) for key in expected)
    with (interrupted.output_directory / "progress/object_encoder.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["step"] for row in rows] == ["100", "200", "300"]
    assert float(rows[-1]["loss"]) < float(rows[0]["loss"]) / 20


def test_short_training_run_produces_usable_weights(tmp_path, monkeypatch):
    monkeypatch.setitem(ALGORITHMS, "ppo", ALGORITHMS["ppo"]._replace(episode_count=2))
    train_stages(tmp_path, ["census"], 30, 0, "cpu")
    train_stages(
        tmp_path, ["object_encoder", "path_encoder", "answerer", "pemr-dagger", "pemr"], 2, 0, "cpu"
    )
    assert {path.stem for path in get_default_weights_directory().iterdir()} - {
        *DEFAULT_STAGES
    } == {"README", "calibration"}
    train_stages(tmp_path, ["scene_encoder", "map_reader"], 2, 0, "cpu")
    for navigator in ("pemr", "pemr-map"):
        assert record_episode("3", None, navigator, "10", weights=tmp_path).steps

    with pytest.raises(EqaError, match="would invalidate"):
        train_stages(tmp_path, ["object_encoder"], 3, 0, "cpu")
    shutil.copy(get_default_weights_directory() / "object_encoder.safetensors", tmp_path)
    with pytest.raises(EqaError, match="encoders that have since changed"):
        train_stages(tmp_path, ["path_encoder"], 3, 0, "cpu")


def test_shipped_weights_directory_is_refused_as_output():
    with pytest.raises(EqaError, match="shipped"):
        train_stages(get_default_weights_directory(), [], 1, 0, "cpu")


def test_object_encoder_losses_decrease(world, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "WARM_UP_STEPS", 1)
    rng, config = np.random.default_rng(0), TrainingConfig(tmp_path, 100, 0, CPU)
    batch = render_labelled_frames(world, sample_training_poses(world, rng)[:2], rng, Camera())
    trainer = Trainer(create_object_encoder_task(config), config)
    first, *_, last = [trainer.train_step(batch) for _ in range(60)]
    assert all(last[key] < first[key] for key in first)
    assert last["classes"] < first["classes"] / 3


def test_cell_label_matches_one_of_its_pixels(world):
    rng = np.random.default_rng(0)
    poses = sample_training_poses(world, rng)[:6]
    batch = render_labelled_frames(world, poses, rng, Camera())
    classes = world.renderer.render(poses, Camera()).classes
    blocks = classes.reshape(6, 24, 4, 32, 4).swapaxes(2, 3).reshape(6, -1, 16)
    cell_pixels = np.take_along_axis(blocks, batch["cells"].long().numpy()[..., None], 1)
    matches_label = cell_pixels == batch["classes"].numpy()[..., None]
    assert matches_label.any(-1).all()
    assert np.array_equal(batch["same_class"][:, :, 4], matches_label)


@pytest.mark.parametrize("shape", [(16, 80), (80, 16)])
def test_orthogonalise_approximates_the_svd_solution(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalise(matrix).float() - left @ right, 2) < 0.35


def test_replay_buffer_keeps_the_newest_rows_aligned():
    replay = ReplayBuffer(5)
    for first in (0, 4):
        replay.add({"x": torch.arange(first, first + 4), "y": -torch.arange(first, first + 4)})
    batch = replay.sample(300, CPU)
    assert set(batch["x"].tolist()) == {3, 4, 5, 6, 7}
    assert torch.equal(batch["x"], -batch["y"])


def generate_random_batches(rng):
    while True:
        yield {"x": torch.from_numpy(rng.random(1))}


def test_workers_generate_distinct_samples():
    batches = generate_in_workers(generate_random_batches, np.random.default_rng(0), 2)
    assert len({float(batch["x"]) for batch in islice(batches, 20)}) == 20
