"""The scene encoder as a perception back end: the default for the map."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from eqa_core.results import View
from eqa_perception.cell_grid import HEIGHT, WIDTH, resize_frame
from eqa_perception.frame_prediction import FramePrediction, PerceptionModel, sanitize_depth
from eqa_perception.inference import load_compiled_network
from eqa_perception.scene_heads import decode_heads

if TYPE_CHECKING:
    import torch

EMPTY_DEPTH = np.zeros((HEIGHT, WIDTH), np.float32)
BUILDER = "eqa_perception.scene_encoder:build_scene_encoder"


class SceneEncoderModel(PerceptionModel):
    has_object_classifier = True
    is_thread_safe = True

    def __init__(
        self, weights: Path | None, device: "torch.device | str", threads: int = 1
    ) -> None:
        self._encode = load_compiled_network(BUILDER, weights, "scene_encoder", device, threads)

    def predict_frame(self, view: View) -> FramePrediction:
        depth = sanitize_depth(view.depth)
        rgb = resize_frame(view.rgb)[None]
        return decode_heads(self._encode(rgb, (EMPTY_DEPTH if depth is None else depth)[None]))
