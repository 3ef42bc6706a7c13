"""Checkpoints: one safetensors file per network, with its configuration in the metadata."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from safetensors import SafetensorError, safe_open

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.files import write_atomically
from eqa_core.labels import CLASSES, COLOR_NAMES, ROOMS
from eqa_core.motion import BODY_RADIUS_METRES, HEADING_COUNT, STEP_LENGTH_METRES, Action
from eqa_core.weights import find_weights_file
from eqa_perception.checkpoint_migration import migrate_config, migrate_state_dict

if TYPE_CHECKING:  # a cached graph is validated against its checkpoint without torch
    from torch import Tensor, nn

Network = TypeVar("Network", bound="nn.Module")

FORMAT_VERSION = 2  # format 1 has other configuration fields and state-dict keys
READABLE_VERSIONS = (1, FORMAT_VERSION)
METADATA_KEY = "eqa"
READ_ERRORS = (SafetensorError, OSError, KeyError, TypeError, ValueError, RuntimeError)
# The meaning of networks' inputs and outputs. A checkpoint stores the entries that it depends on.
TRAINING_SPECIFICATION = {
    "actions": [action.name for action in Action],
    "step_length": STEP_LENGTH_METRES,
    "headings": HEADING_COUNT,
    "body_radius": BODY_RADIUS_METRES,
    "camera": {key: round(value, 6) for key, value in asdict(Camera()).items()},
    "classes": list(CLASSES),
    "colors": list(COLOR_NAMES),
    "rooms": list(ROOMS),
}
PERCEPTION_DEPENDENCIES = ("camera", "classes", "colors", "rooms")
# Networks that are not listed (the path encoder and the policies) depend on every entry.
SPECIFICATION_DEPENDENCIES = {
    "object_encoder": PERCEPTION_DEPENDENCIES,
    "scene_encoder": PERCEPTION_DEPENDENCIES,
    "pretrained_encoder": PERCEPTION_DEPENDENCIES,
    "map_reader": PERCEPTION_DEPENDENCIES,
    "pretrained_map_reader": PERCEPTION_DEPENDENCIES,
    "answerer": PERCEPTION_DEPENDENCIES,
    "video": PERCEPTION_DEPENDENCIES,  # every video-NAME
    "pretrained_heads": ("camera", "classes", "rooms"),
    "path_estimator": ("rooms",),
    "recall_attention": ("actions", "headings"),
}
# The encoder whose output a network is trained on. The default is the object encoder.
INPUT_ENCODERS = {
    "object_encoder": None,
    "scene_encoder": None,
    "pretrained_heads": None,
    "path_estimator": None,
    "recall_attention": None,
    "pretrained_encoder": None,
    "map_reader": "scene_encoder",
    "pretrained_map_reader": "pretrained_encoder",
}


def save_network(network: nn.Module, directory: Path, name: str) -> None:
    """Write `directory/name.safetensors`. The network's input encoder must be in `directory`."""
    header = {
        "version": FORMAT_VERSION,
        "config": asdict(network.config),  # type: ignore[call-overload]
        "trained_for": get_specification(name),
        "trained_on": compute_input_digests(directory, name),
    }
    write_tensor_file(
        directory / f"{name}.safetensors", header, to_stored_precision(network.state_dict())
    )


def load_network(
    network_class: Callable[[Any], Network],
    config_class: type,
    directory: Path | None,
    name: str,
) -> Network:
    """Return the network `name` from `directory` (None: the shipped weights), on the CPU.

    Raises EqaError if the file is damaged, or was trained for another specification or encoder.
    """
    path = find_weights_file(directory, f"{name}.safetensors")
    try:
        header, tensors = read_tensor_file(path)
        _check_header(header, path, directory, name)
        is_current = header["version"] == FORMAT_VERSION
        fields = header["config"]
        config = config_class(**(fields if is_current else migrate_config(fields, config_class)))
        network = network_class(config)
        network.load_state_dict(tensors if is_current else migrate_state_dict(tensors, network))
    except READ_ERRORS as error:
        raise EqaError(
            f"{path} is damaged, or is not a {name} ({error}). Restore it, or train it again."
        ) from error
    return network


def read_tensor_file(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Return a file's JSON header and tensors. A damaged file raises one of READ_ERRORS."""
    with safe_open(path, "pt") as file:
        header = json.loads(file.metadata()[METADATA_KEY])
        return header, {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118


def write_tensor_file(path: Path, header: dict[str, Any], tensors: Mapping[str, Tensor]) -> None:
    """Write `tensors` and the JSON `header` atomically."""
    from safetensors.torch import save

    contiguous = {key: value.cpu().contiguous() for key, value in tensors.items()}
    write_atomically(path, save(contiguous, {METADATA_KEY: json.dumps(header)}))


def to_stored_precision(state_dict: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return matrices as float16. Vectors stay float32: running variances can overflow."""
    return {key: value.half() if value.ndim > 1 else value for key, value in state_dict.items()}


def get_specification(name: str) -> dict[str, object]:
    """Return the entries of TRAINING_SPECIFICATION that the network `name` depends on."""
    keys = SPECIFICATION_DEPENDENCIES.get(name.partition("-")[0], tuple(TRAINING_SPECIFICATION))
    return {key: TRAINING_SPECIFICATION[key] for key in keys}


def get_input_encoder(name: str) -> str | None:
    """Return the name of the encoder that the network `name` is trained on, if any."""
    return INPUT_ENCODERS.get(name, "object_encoder")


def compute_input_digests(directory: Path | None, name: str) -> dict[str, str]:
    """Return the digest of the input encoder of the network `name`, by the encoder's name."""
    encoder = get_input_encoder(name)
    return {encoder: compute_weights_digest(directory, encoder)} if encoder else {}


def compute_weights_digest(directory: Path | None, name: str) -> str:
    """Return the hexadecimal SHA-256 of the checkpoint file of the network `name`."""
    path = find_weights_file(directory, f"{name}.safetensors")
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _check_header(header: dict[str, Any], path: Path, directory: Path | None, name: str) -> None:
    if header["version"] not in READABLE_VERSIONS:
        raise EqaError(
            f"{path} has format {header['version']}; this release reads formats up to "
            f"{FORMAT_VERSION}. Upgrade pemr_nav."
        )
    for key, expected in get_specification(name).items():
        if (stored := header["trained_for"][key]) != expected:
            raise EqaError(
                f"{path} was trained for {key} {stored}, not {expected}. Train it again."
            )
    for encoder, digest in compute_input_digests(directory, name).items():
        if header["trained_on"][encoder] != digest:
            raise EqaError(
                f"{path} was trained on another {encoder} than the one in "
                f"{directory or path.parent}. Restore that {encoder}, or train {name} again."
            )
