"""Rename the configuration fields and state-dict keys of format 1 checkpoints."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor, nn

# By class name, from the format 1 name to the current name.
RENAMED_CONFIG_FIELDS = {
    "PretrainedHeadsConfig": {"fingerprint": "backbone_checksum"},
    "VideoConfig": {
        "embedding": "embedding_size",
        "hidden": "hidden_size",
        "classifier": "classifier_width",
        "blocks": "block_counts",
        "tails": "projection_widths",
    },
    "PathEncoderConfig": {"features": "feature_count"},
    "PolicyConfig": {
        "paths": "path_encoder_mode",
        "strategy": "recall_strategy",
        "boldness": "forward_bias",
        "history": "history_length",
        "question": "question_width",
        "lstm": "lstm_width",
    },
}
RENAMED_ATTRIBUTES = {
    "UpsampleBlock": {"narrow": "projection"},
    "ObjectClassifierNetwork": {"things": "object_mlp", "pairs": "relation_mlp"},
    "ObjectEncoder": {"sources": "upsampling_head"},
    "PretrainedHeads": {"narrow": "projection", "spread": "upsample"},
    "SceneEncoder": {"place_code": "position_embedding"},
    "UNet": {"row_code": "row_embedding"},
    "AnswerNetwork": {"judge": "output_head"},
    "Mac": {
        "place_score": "knowledge_score",
        "plain": "knowledge_projection",
        "joint": "interaction_projection",
        "words": "word_projection",
        "start": "initial_state",
    },
    "VideoNetwork": {"reader": "question_encoder", "viewer": "video_encoder"},
    "PathEncoder": {"spread": "column_projection"},
    "Lstm": {"situation": "input_projection"},
    "Pacman": {"situation": "input_projection"},
    "Policy": {"paths": "path_encoder"},
    "RoutePredictor": {"situation": "input_projection"},
    "SceneFeatures": {"promise": "relevance"},
}


def migrate_config(fields: dict[str, Any], config_class: type) -> dict[str, Any]:
    """Return `fields` under their current names."""
    renamed = RENAMED_CONFIG_FIELDS.get(config_class.__name__, {})
    return {renamed.get(name, name): value for name, value in fields.items()}


def migrate_state_dict(tensors: dict[str, Tensor], network: nn.Module) -> dict[str, Tensor]:
    """Return the format 1 state dict `tensors` under the current keys of `network`."""
    return {_migrate_key(key, network): value for key, value in tensors.items()}


def _migrate_key(key: str, network: nn.Module) -> str:
    owner: object = network
    parts = []
    for part in key.split("."):
        for owner_class in type(owner).__mro__:
            part = RENAMED_ATTRIBUTES.get(owner_class.__name__, {}).get(part, part)
        parts.append(part)
        owner = getattr(owner, part, None)
    return ".".join(parts)
