"""Training of the pretrained encoder, on varied houses seen through varied cameras."""

import math
from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from eqa_core.camera import Camera
from eqa_core.labels import STRUCTURE_CLASSES
from eqa_lab.training.augmentation import augment_frames
from eqa_lab.training.loop import TrainingConfig, TrainingTask
from eqa_lab.training.object_encoder import sample_training_poses
from eqa_lab.training.render_workers import generate_rendered_batches
from eqa_lab.training.replay import Batch, concatenate_batches
from eqa_lab.training.scene_encoder import compute_losses, drop_depth
from eqa_lab.training.sensor_frames import capture_realistic_frames, label_frames
from eqa_perception.compiled import compile_network
from eqa_perception.dino import INPUT_SIZE, load_backbone
from eqa_perception.pretrained_encoder import (
    PretrainedEncoder,
    PretrainedEncoderConfig,
    compute_cell_colors,
)
from eqa_perception.unet import COLUMNS, ROWS
from eqa_sim_bridge.sensors.rigs import make_rig
from eqa_sim_bridge.world import World

LEARNING_RATE = 5e-3
ADAPTED_LEARNING_RATE = 2e-3
REPLAY_RATIO = 5
ADAPTER_RANK = 12
CACHED_FRAME_COUNT = 20_000  # 4 GB
FRAME_COUNTS = (20, 8, 12)  # per house: realistic, ideal, photos
CANDIDATE_POSE_COUNT = 120
MAX_COUNTED_CLASSES = 5
EMPTY_FRAME_WEIGHT = 0.6
RENDER_CAMERA = Camera(336, 252)  # larger than INPUT_SIZE, so that edges are antialiased
DEFAULT_HEIGHT_FRACTION = 0.4
CAMERA_HEIGHT_RANGE_METRES = (0.2, 1.5)
RIG_PROBABILITIES = {"default": 0.7, "realsense": 0.15, "turtlebot4": 0.15}
# An uncalibrated photo or video: its height, pitch and field of view are not those stated.
PHOTO_HEIGHT_RANGE_METRES = (0.8, 1.7)
PHOTO_PITCH_RANGE_RADIANS = (-0.1, 0.5)
PHOTO_FOV_RANGE_RADIANS = (math.radians(30), math.radians(70))


def create_pretrained_encoder_task(config: TrainingConfig) -> TrainingTask:
    """Return the `pretrained_encoder` task. Only a GPU trains adapters in the backbone."""
    backbone, is_frozen = load_backbone(config.backbone), config.device.type == "cpu"
    network = PretrainedEncoder(
        PretrainedEncoderConfig(
            backbone.width,
            backbone.layer_count,
            backbone.checksum,
            adapter_rank=0 if is_frozen else ADAPTER_RANK,
        )
    )
    network.set_backbone(backbone)

    def generate_batches(rng: np.random.Generator, _start_step: int) -> Iterator[Batch]:
        if not is_frozen:
            batches = generate_rendered_batches(
                config, rng, render_varied_frames, REPLAY_RATIO, randomize=True
            )
            return map(augment_frames, batches)
        # The backbone costs most, so each frame's features are computed once.
        extractor = FeatureExtractor(network)
        return generate_rendered_batches(
            config,
            rng,
            lambda world, rng: extractor.encode_frames(render_varied_frames(world, rng)),
            REPLAY_RATIO,
            randomize=True,
            capacity=CACHED_FRAME_COUNT,
        )

    return TrainingTask(
        "pretrained_encoder",
        network,
        LEARNING_RATE if is_frozen else ADAPTED_LEARNING_RATE,
        generate_batches,
        lambda batch: compute_losses(predict_cells(network, batch), batch),
    )


def predict_cells(network: PretrainedEncoder, batch: Batch) -> Tensor:
    """Return the network's output at the sampled cells, from images or from cached features."""
    inputs = drop_depth(batch), batch["camera_height"], batch["cells"].long()
    if "tokens" in batch:
        return network.decode_tokens(batch["tokens"].float(), batch["cell_colors"], *inputs)
    return network(batch["rgb"], *inputs)


class FeatureExtractor(nn.Module):
    """A network's frozen backbone, with the integer arithmetic that inference uses."""

    def __init__(self, network: PretrainedEncoder) -> None:
        super().__init__()
        self.backbone, self.layers = network.backbone, [network.backbone.layer_count]
        example = [torch.zeros(1, *INPUT_SIZE[::-1], 3, dtype=torch.uint8)]
        self.extract = compile_network(self, example, torch.get_num_threads(), quantize=True)

    def forward(self, rgb: Tensor) -> Tensor:
        return self.backbone(rgb.permute(0, 3, 1, 2).float(), self.layers)

    def encode_frames(self, batch: Batch) -> Batch:
        """Return `batch` augmented, with `tokens` and `cell_colors` in place of `rgb`."""
        batch = augment_frames(batch)
        rgb = batch.pop("rgb")
        tokens = torch.from_numpy(np.concatenate([self.extract(x[None]) for x in rgb.numpy()]))
        return batch | {"tokens": tokens.half(), "cell_colors": compute_cell_colors(rgb)}


def render_varied_frames(world: World, rng: np.random.Generator) -> Batch:
    """Return labelled frames of `world`: a realistic robot's, an ideal robot's, and photos."""
    poses = _select_poses(world, rng)
    realistic, ideal, photos = np.split(poses, np.cumsum(FRAME_COUNTS)[:-1])
    parts = (
        _render_realistic_frames(world, realistic, rng),
        _render_ideal_frames(world, ideal, Camera(mount_height=_sample_height(rng)), rng),
        _render_photos(world, photos, rng),
    )
    batch = concatenate_batches(parts)
    return batch | {"has_geometry": torch.arange(len(poses)) < len(poses) - len(photos)}


def _select_poses(world: World, rng: np.random.Generator) -> np.ndarray:
    """Return poses in random order, favouring those that show many objects."""
    poses = rng.permutation(sample_training_poses(world, rng))[:CANDIDATE_POSE_COUNT]
    classes = world.viewer.render(poses, Camera(COLUMNS, ROWS)).classes
    counts = np.array([len(np.unique(frame[frame >= len(STRUCTURE_CLASSES)])) for frame in classes])
    weights = counts.clip(max=MAX_COUNTED_CLASSES) + EMPTY_FRAME_WEIGHT
    selected = rng.choice(len(poses), sum(FRAME_COUNTS), False, weights / weights.sum())
    return poses[rng.permutation(selected)]


def _sample_height(rng: np.random.Generator) -> float:
    is_default = rng.random() < DEFAULT_HEIGHT_FRACTION
    return Camera.mount_height if is_default else rng.uniform(*CAMERA_HEIGHT_RANGE_METRES)


def _render_realistic_frames(world: World, poses: np.ndarray, rng: np.random.Generator) -> Batch:
    preset = str(rng.choice(list(RIG_PROBABILITIES), p=list(RIG_PROBABILITIES.values())))
    rig = make_rig(preset, replace(RENDER_CAMERA, mount_height=_sample_height(rng)))
    if rig.depth == rig.color:  # perception reduces depth to the default size in any case
        rig = replace(rig, depth=replace(rig.depth, width=Camera.width, height=Camera.height))
    captured = capture_realistic_frames(world, poses, rig, INPUT_SIZE, rng)
    return label_frames(world, poses, Camera(), rng, captured)


def _render_ideal_frames(
    world: World, poses: np.ndarray, camera: Camera, rng: np.random.Generator
) -> Batch:
    large = replace(camera, width=RENDER_CAMERA.width, height=RENDER_CAMERA.height)
    images = [
        cv2.resize(rgb, INPUT_SIZE, interpolation=cv2.INTER_AREA)
        for rgb in world.viewer.render(poses, large).rgb
    ]
    return label_frames(world, poses, camera, rng) | {"rgb": torch.from_numpy(np.stack(images))}


def _render_photos(world: World, poses: np.ndarray, rng: np.random.Generator) -> Batch:
    camera = Camera(
        vertical_fov=rng.uniform(*PHOTO_FOV_RANGE_RADIANS),
        mount_height=rng.uniform(*PHOTO_HEIGHT_RANGE_METRES),
        pitch=rng.uniform(*PHOTO_PITCH_RANGE_RADIANS),
    )
    batch = _render_ideal_frames(world, poses, camera, rng)
    batch["depth"].zero_()
    batch["camera_height"].fill_(Camera.mount_height)
    return batch
