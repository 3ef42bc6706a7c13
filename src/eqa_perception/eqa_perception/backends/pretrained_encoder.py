"""The pretrained encoder as a perception back end: the map's, in the pretrained profile."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from eqa_core.camera import Camera
from eqa_core.labels import CLASS_INDEX
from eqa_core.profile import Profile
from eqa_core.results import View
from eqa_perception.backends.scene_encoder import EMPTY_DEPTH
from eqa_perception.cell_grid import resize_frame
from eqa_perception.checkpoints import load_network
from eqa_perception.compiled import compile_network
from eqa_perception.dino import INPUT_SIZE, load_backbone
from eqa_perception.frame_prediction import FramePrediction, PerceptionModel, sanitize_depth
from eqa_perception.layers import freeze_network
from eqa_perception.pretrained_encoder import PretrainedEncoder, PretrainedEncoderConfig
from eqa_perception.scene_heads import decode_heads

NETWORK_NAME = "pretrained_encoder"
CLASSIFIER_NAME = "pretrained_map_reader"  # optional, and not shipped
# Renders of flat objects resemble these classes. Chosen on validation houses and photos.
CLASS_LOGIT_OFFSETS = {"window": -1.5, "wall": -0.5}
MIN_FLOOR_PROBABILITY = 0.8  # on validation photos, precision is 98.5% and recall 61%


def load_pretrained_encoder(
    backbone: str, weights: Path | None, device: torch.device
) -> PretrainedEncoder:
    """Return the frozen network, on the DINOv2 named `backbone`."""
    network = load_network(PretrainedEncoder, PretrainedEncoderConfig, weights, NETWORK_NAME)
    network.set_backbone(load_backbone(backbone, (NETWORK_NAME, network.config.backbone_checksum)))
    network.merge_adapters()
    return freeze_network(network, device)


class PretrainedEncoderModel(PerceptionModel):
    detects_unknown_objects = True
    is_thread_safe = True

    def __init__(self, profile: Profile, weights: Path | None, device: torch.device) -> None:
        self.image_size = profile.image_scale * Camera.width, profile.image_scale * Camera.height
        if weights and (weights / f"{CLASSIFIER_NAME}.safetensors").exists():
            self.has_object_classifier, self.object_classifier_name = True, CLASSIFIER_NAME
        network = load_pretrained_encoder(profile.backbone, weights, device)
        view = View(np.zeros((Camera.height, Camera.width, 3), np.uint8))
        example = [torch.from_numpy(array).to(device) for array in prepare_inputs(view)]
        self._encode = compile_network(network, example, torch.get_num_threads(), quantize=True)

    def predict_frame(self, view: View) -> FramePrediction:
        heads = self._encode(*prepare_inputs(view))
        for name, offset in CLASS_LOGIT_OFFSETS.items():
            heads[..., CLASS_INDEX[name]] += offset
        return replace(decode_heads(heads), min_floor_probability=MIN_FLOOR_PROBABILITY)


def prepare_inputs(view: View) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the network's inputs for `view`, as a batch of one."""
    depth = sanitize_depth(view.depth)
    return (
        resize_frame(view.rgb, INPUT_SIZE)[None],
        (EMPTY_DEPTH if depth is None else depth)[None],
        np.array([view.camera_height], np.float32),
    )
