"""Training of the scene encoder, initialized from the object encoder."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from eqa_core.camera import Camera
from eqa_lab.training.loop import TrainingConfig, TrainingTask
from eqa_lab.training.object_encoder import (
    NO_COLOR,
    compute_label_losses,
    sample_training_poses,
)
from eqa_lab.training.render_workers import generate_rendered_batches
from eqa_lab.training.replay import Batch, concatenate_batches
from eqa_lab.training.sensor_frames import capture_realistic_frames, label_frames
from eqa_perception.cell_grid import HEIGHT, WIDTH
from eqa_perception.checkpoints import load_network
from eqa_perception.object_encoder import ObjectEncoder, ObjectEncoderConfig
from eqa_perception.scene_encoder import (
    SceneEncoder,
    SceneEncoderConfig,
    split_heads,
)
from eqa_perception.scene_heads import LOG_DEPTH_ERROR_OFFSET
from eqa_sim_bridge.sensors.rigs import SensorRig
from eqa_sim_bridge.world import World

DEPTH_FRACTION = 0.65  # of each batch gets a depth input
REALISTIC_FRACTION = 0.5  # of the frames
REPLAY_RATIO = 4
LABEL_KEYS = ("classes", "colors", "rooms")
LOSS_WEIGHTS = {
    "classes": 1, "colors": 0.4, "rooms": 0.25, "depth": 1.0, "spread": 0.03, "here": 0.5,
    "offsets": 0.35, "sizes": 0.25,
}  # fmt: skip
LEARNING_RATE = 2e-3
LOG_DEPTH_ERROR_RANGE = (-5, 1)  # relative to LOG_DEPTH_ERROR_OFFSET
REFERENCE_LOG_DEPTH_ERROR = -2.3  # the predicted error at which the depth loss has weight 1
MAX_DEPTH_LOSS_WEIGHT = 2
# The offset loss is relative to a tolerance that grows with the object's size.
OFFSET_TOLERANCE_PER_SIZE = 0.5
MIN_OFFSET_TOLERANCE_METRES = 0.3


def create_scene_encoder_task(config: TrainingConfig) -> TrainingTask:
    """Return the `scene_encoder` task. It requires the object encoder."""
    network = SceneEncoder(SceneEncoderConfig())
    network.initialize_from(
        load_network(ObjectEncoder, ObjectEncoderConfig, config.output_directory, "object_encoder")
    )

    def generate_batches(rng: np.random.Generator, _start_step: int) -> Iterator[Batch]:
        return generate_rendered_batches(config, rng, render_scene_frames, REPLAY_RATIO)

    return TrainingTask(
        "scene_encoder",
        network,
        LEARNING_RATE,
        generate_batches,
        lambda batch: compute_losses(
            network(batch["rgb"], drop_depth(batch), batch["cells"].long()), batch
        ),
    )


def render_scene_frames(world: World, rng: np.random.Generator) -> Batch:
    """Return labelled frames of the default camera, REALISTIC_FRACTION of them with its errors."""
    poses, camera = rng.permutation(sample_training_poses(world, rng)), Camera()
    realistic, ideal = np.split(poses, [round(len(poses) * REALISTIC_FRACTION)])
    rig = SensorRig(camera, camera)
    captured = capture_realistic_frames(world, realistic, rig, (WIDTH, HEIGHT), rng)
    parts = (
        label_frames(world, realistic, camera, rng, captured),
        label_frames(world, ideal, camera, rng),
    )
    return concatenate_batches(parts)


def drop_depth(batch: Batch) -> Tensor:
    """Return the batch's depth images, all but DEPTH_FRACTION of them blank."""
    depth = batch["depth"].float()
    is_kept = torch.arange(len(depth), device=depth.device) < len(depth) * DEPTH_FRACTION
    return depth * is_kept[:, None, None]


def compute_losses(output: Tensor, batch: Batch) -> dict[str, Tensor]:
    """Return the scalar losses of an encoder's `output` at the batch's cells, by name.

    `loss` is their weighted sum. A `has_geometry` of false restricts a frame to its labels.
    """
    heads, is_valid = split_heads(output), batch["is_valid"]
    has_geometry = is_valid & batch.get("has_geometry", is_valid.new_ones(1))[:, None]
    labels = {key: batch[key].long().where(is_valid, NO_COLOR) for key in LABEL_KEYS}
    depth_error = (heads.log_depth[..., 0] - batch["log_depth"]).abs()
    log_error_scale = (
        heads.log_depth_error[..., 0].clamp(*LOG_DEPTH_ERROR_RANGE) + LOG_DEPTH_ERROR_OFFSET
    )
    is_object = batch["is_object"] & is_valid
    offset_tolerance = (
        batch["log_sizes"][..., 0].exp() * OFFSET_TOLERANCE_PER_SIZE + MIN_OFFSET_TOLERANCE_METRES
    )
    # Cells with a low predicted depth error get a higher weight.
    depth_weight = (-(log_error_scale.detach() - REFERENCE_LOG_DEPTH_ERROR) / 2).exp()
    geometry_losses = {
        "depth": depth_error * depth_weight.clamp(max=MAX_DEPTH_LOSS_WEIGHT),
        "spread": depth_error.detach() * (-log_error_scale).exp() + log_error_scale,
        "here": functional.binary_cross_entropy_with_logits(
            heads.same_room[..., 0], batch["same_room"].float(), reduction="none"
        ),
        "offsets": (heads.offsets - batch["offsets"]).abs().sum(-1) / offset_tolerance * is_object,
        "sizes": (heads.log_sizes - batch["log_sizes"]).abs().sum(-1) * is_object,
    }
    losses = compute_label_losses(heads.classes, heads.colors, heads.rooms, labels) | {
        key: (values * has_geometry).mean() for key, values in geometry_losses.items()
    }
    loss = torch.stack([LOSS_WEIGHTS[key] * value for key, value in losses.items()]).sum()
    is_correct = (heads.classes.argmax(-1) == batch["classes"]) & is_object
    return {"loss": loss, **losses, "object_accuracy": is_correct.sum() / is_object.sum()}
