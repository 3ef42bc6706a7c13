"""The shipped perception back ends, and the choice among them.

Those that need PyTorch are imported on first use.
"""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from eqa_core.profile import Profile
from eqa_perception.backends.scene_encoder import SceneEncoderModel
from eqa_perception.checkpoints import compute_weights_digest
from eqa_perception.devices import select_device
from eqa_perception.frame_prediction import PerceptionModel

if TYPE_CHECKING:
    import torch


def load_map_perception(
    profile: Profile, weights: Path | None, device: "torch.device | str"
) -> PerceptionModel:
    """Return the back end that `profile` builds maps with."""
    if profile.pretrained:
        digest = compute_weights_digest(weights, "pretrained_encoder")
        return _load_pretrained_encoder(profile, weights, str(device), digest)
    return _load_scene_encoder(
        weights, str(device), compute_weights_digest(weights, "scene_encoder")
    )


def load_policy_perception(
    profile: Profile, weights: Path | None, device: "torch.device"
) -> PerceptionModel:
    """Return the back end that `profile` feeds the paper's networks with."""
    from eqa_perception.backends.object_encoder import ObjectEncoderModel
    from eqa_perception.backends.pretrained import PretrainedModel

    if profile.pretrained:
        return PretrainedModel(profile, weights, device)
    return ObjectEncoderModel(weights, device)


@lru_cache(1)
def _load_scene_encoder(weights: Path | None, device: str, _digest: str) -> SceneEncoderModel:
    """The model is stateless, so all users in a process share one. Retraining changes `_digest`."""
    return SceneEncoderModel(weights, device)


@lru_cache(1)
def _load_pretrained_encoder(
    profile: Profile, weights: Path | None, device: str, _digest: str
) -> PerceptionModel:
    from eqa_perception.backends.pretrained_encoder import PretrainedEncoderModel

    return PretrainedEncoderModel(profile, weights, select_device(device))
