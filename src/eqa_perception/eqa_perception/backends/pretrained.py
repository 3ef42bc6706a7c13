"""DINOv2 with trained heads as a perception back end: the paper's networks', on real images."""

from pathlib import Path

import torch
from torch import Tensor, nn

from eqa_core.camera import Camera
from eqa_core.labels import DRIVABLE_CLASS_INDICES
from eqa_core.profile import Profile
from eqa_core.results import View
from eqa_perception.backends.object_encoder import decode_output
from eqa_perception.checkpoints import load_network
from eqa_perception.dino import load_backbone
from eqa_perception.frame_prediction import FramePrediction, PerceptionModel
from eqa_perception.layers import freeze_network
from eqa_perception.object_encoder import (
    COLUMNS,
    HEIGHT,
    ROWS,
    WIDTH,
    ObjectEncoderOutput,
)
from eqa_perception.pretrained import PretrainedHeads, PretrainedHeadsConfig, extract_patches

MIN_FLOOR_PROBABILITY = 0.9  # high, because a robot with no range sensor drives on this class
FLOOR_SIMILARITY_THRESHOLD = 0.42  # cosine similarity
FLOOR_SIMILARITY_WEIGHT = 12  # logits per unit of cosine similarity


class PretrainedModel(PerceptionModel):
    """It predicts classes, rooms and depth."""

    is_thread_safe = True

    def __init__(self, profile: Profile, weights: Path | None, device: torch.device) -> None:
        self.image_size = profile.image_scale * Camera.width, profile.image_scale * Camera.height
        self._heads = freeze_network(
            load_network(PretrainedHeads, PretrainedHeadsConfig, weights, "pretrained_heads"),
            device,
        )
        trained = "pretrained_heads", self._heads.config.backbone_checksum
        self._backbone = load_backbone(profile.backbone, trained).to(device)

    @torch.inference_mode()
    def predict_frame(self, view: View) -> FramePrediction:
        patches = extract_patches(self._backbone, [view.rgb])
        output = self._heads(patches, patches.new_full((1,), view.camera_height))
        return decode_output(output, self._segment_pixels)

    def _segment_pixels(self, output: ObjectEncoderOutput) -> Tensor:
        """Return (B, HEIGHT, WIDTH) class indices. Drivable classes need MIN_FLOOR_PROBABILITY."""
        drivable = DRIVABLE_CLASS_INDICES
        logits = output.classes.permute(0, 3, 1, 2)
        logits = nn.functional.interpolate(logits, (HEIGHT, WIDTH), mode="bilinear")
        floor = logits.softmax(1)[:, drivable].sum(1, keepdim=True)
        similarity = _compute_floor_similarity(floor, output.features)
        logits[:, drivable] += FLOOR_SIMILARITY_WEIGHT * (similarity - FLOOR_SIMILARITY_THRESHOLD)
        uncertain = logits.softmax(1)[:, drivable].sum(1, keepdim=True) < MIN_FLOOR_PROBABILITY
        logits[:, drivable] = logits[:, drivable].masked_fill(uncertain, -torch.inf)
        return logits.max(1).indices


def _compute_floor_similarity(floor: Tensor, patches: Tensor) -> Tensor:
    """Return each pixel's cosine similarity to the mean feature of the confident floor patches.

    `floor` is (B, 1, HEIGHT, WIDTH) probabilities. The heads are trained only on rendered floors,
    but the backbone's features are uniform across a real floor.
    """
    grid = ROWS // 2, COLUMNS // 2
    last_layer = patches.chunk(2, -1)[1].flatten(1, 2)
    embeddings = nn.functional.normalize(last_layer - last_layer.mean(1, keepdim=True), dim=-1)
    confident = (
        (nn.functional.adaptive_avg_pool2d(floor, grid) > MIN_FLOOR_PROBABILITY).flatten(2).float()
    )
    count = confident.sum(-1, keepdim=True)
    # A mean of few patches is unreliable, so it is shrunk towards zero.
    prototype = nn.functional.normalize(confident @ embeddings, dim=-1) * count / (count + 1)
    similarity = (prototype @ embeddings.mT).unflatten(2, grid)
    return nn.functional.interpolate(similarity, (HEIGHT, WIDTH), mode="bilinear")
