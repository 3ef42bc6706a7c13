"""Training of the pretrained profile's heads, on renders with randomized cameras."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from eqa_core.camera import Camera
from eqa_core.camera_model import CameraModel, level_image
from eqa_lab.training.augmentation import augment_images
from eqa_lab.training.loop import TrainingConfig, TrainingTask
from eqa_lab.training.object_encoder import render_labelled_frames, sample_training_poses
from eqa_lab.training.replay import CPU, Batch, ReplayBuffer
from eqa_lab.training.worlds import generate_training_worlds
from eqa_perception.devices import create_autocast
from eqa_perception.dino import INPUT_SIZE, DinoBackbone, load_backbone
from eqa_perception.object_encoder import stack_frames
from eqa_perception.pretrained import (
    TAPPED_LAYER_COUNT,
    PretrainedHeads,
    PretrainedHeadsConfig,
    extract_patches,
)
from eqa_sim_bridge.world import World

BATCH_SIZE = 16
REPLAY_RATIO = 12
REPLAY_CAPACITY = 12_000
FRAMES_PER_HOUSE = 8
CAMERA_HEIGHT_RANGE_METRES = (0.2, 1.5)
PITCH_RANGE_RADIANS = (-0.2, 0.4)
VERTICAL_FOV_RANGE_RADIANS = (math.radians(42), math.radians(75))
IMAGE_SIZES = ((384, 288), (448, 252), (288, 288))
DEFAULT_CAMERA_FRACTION = 0.5
LEARNING_RATE = 2e-3
ROOM_LOSS_WEIGHT = 0.2


def create_pretrained_heads_task(config: TrainingConfig) -> TrainingTask:
    """Return the `pretrained_heads` task, on the frozen `config.backbone`."""
    backbone = load_backbone(config.backbone).to(config.device)
    network = PretrainedHeads(
        PretrainedHeadsConfig(TAPPED_LAYER_COUNT * backbone.width, backbone.checksum)
    )

    def generate_batches(rng: np.random.Generator, _start_step: int) -> Iterator[Batch]:
        replay = ReplayBuffer(REPLAY_CAPACITY)
        worlds = generate_training_worlds(config.world_options, rng)
        while True:
            while replay.needs_samples(REPLAY_RATIO):
                replay.add(_render_samples(next(worlds), backbone, rng))
            yield replay.sample(BATCH_SIZE, config.device)

    def compute_losses(batch: Batch) -> dict[str, Tensor]:
        encoder_output = network(batch["patches"], batch["heights"])
        sampled_cells = (
            torch.arange(BATCH_SIZE, device=config.device)[:, None],
            batch["cells"].long(),
        )
        classes, rooms, depth = (
            maps.flatten(1, 2)[sampled_cells].flatten(0, 1)
            for maps in (encoder_output.classes, encoder_output.rooms, encoder_output.log_depth)
        )
        losses = {
            "classes": functional.cross_entropy(classes, batch["classes"].long().flatten()),
            "rooms": functional.cross_entropy(rooms, batch["rooms"].long().flatten()),
            "depth": functional.l1_loss(depth[:, 0], batch["log_depth"].flatten()),
        }
        return {
            "loss": losses["classes"] + ROOM_LOSS_WEIGHT * losses["rooms"] + losses["depth"],
            **losses,
        }

    return TrainingTask(
        "pretrained_heads", network, LEARNING_RATE, generate_batches, compute_losses
    )


@torch.no_grad()
def _render_samples(world: World, backbone: DinoBackbone, rng: np.random.Generator) -> Batch:
    """Labels cover the whole level view, including pixels outside the sampled camera's view."""
    height = rng.uniform(*CAMERA_HEIGHT_RANGE_METRES)
    poses = rng.permutation(sample_training_poses(world, rng))[:FRAMES_PER_HOUSE]
    labels = render_labelled_frames(world, poses, rng, Camera(mount_height=height))
    images = []
    for pose in poses:
        camera = Camera(*IMAGE_SIZES[0], mount_height=height)
        if rng.random() > DEFAULT_CAMERA_FRACTION:
            size = IMAGE_SIZES[rng.integers(len(IMAGE_SIZES))]
            camera = Camera(
                *size,
                rng.uniform(*VERTICAL_FOV_RANGE_RADIANS),
                height,
                rng.uniform(*PITCH_RANGE_RADIANS),
            )
        rgb = world.viewer.render([pose], camera).rgb[0]
        images.append(level_image(rgb, CameraModel.from_camera(camera)))
    augmented = augment_images(stack_frames(images, CPU, INPUT_SIZE)).numpy()
    with create_autocast(backbone["mean"].device):
        patches = extract_patches(backbone, list(augmented)).half()
    targets = {key: labels[key] for key in ("cells", "classes", "rooms", "log_depth")}
    return {"patches": patches, "heights": torch.full((len(poses),), height), **targets}
