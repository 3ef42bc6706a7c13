"""Identification of an evaluation's settings and houses, so that only the same run is resumed."""

import hashlib
import importlib.util
import os
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import msgspec

from eqa_core.weights import get_default_weights_directory
from eqa_lab.datasets.dataset_file import StoredHouse
from eqa_lab.evaluation.config import EvaluationConfig
from pemr_nav.navigator_import import is_import_name

DIGEST_LENGTH = 12
PACKAGES = ("eqa_core", "eqa_perception", "eqa_sim_bridge", "pemr_nav", "eqa_qa_node", "eqa_lab")


def describe_settings(config: EvaluationConfig, navigator: str) -> dict[str, str]:
    """Return what determines an episode's result, apart from its house and its index.

    The device, the worker count and the episode count are not included.
    """
    driving, hardware, worlds = config.driving, config.driving.hardware, config.worlds
    weights = config.weights or get_default_weights_directory()
    settings = {
        "navigator": navigator,
        "start": config.start,
        "seed": config.seed,
        "variant": config.variant,
        "warm": config.warm,
        "last_frames": config.last_frames,
        "sensors": hardware.sensors,
        "robot": hardware.robot,
        "scenario": (*hardware.scenarios, *hardware.hazards),
        "sensor_error": hardware.error_overrides,
        "scan": hardware.scan,
        **{key: value for key, value in driving._asdict().items() if key != "hardware"},
        "simulator": worlds.simulator,
        "furniture": [path.resolve().name for path in worlds.furniture],
        "camera_height": worlds.camera.mount_height,
        "step": worlds.step,
        "profile": config.profile.profile,
        "models": _compute_digest([repr(asdict(config.profile)).encode()]),
        "weights": _hash_files([*weights.glob("*.safetensors"), *weights.glob("*.json")]),
        "code": _hash_files(_list_source_files(navigator)),
    }
    return {key: str(value) for key, value in settings.items()}


def compute_house_digest(config: EvaluationConfig, house: int | str | StoredHouse) -> str:
    """Return a digest of a seed, a stored house, or a file's name and content."""
    if isinstance(house, StoredHouse):
        return _compute_digest([msgspec.json.encode(house)])
    path = Path(str(house))
    parts = [path.name, repr(config.questions[house]) if config.questions else ""]
    if os.path.isfile(path):  # noqa: PTH113
        parts.append(_hash_files([path]))
    elif len(path.parts) > 1:
        parts.append(os.path.abspath(path))  # noqa: PTH100
    return _compute_digest(part.encode(errors="surrogateescape") for part in parts)


def _list_source_files(navigator: str) -> list[Path]:
    """Return the Python files of the project, and of a user's top-level module or package."""
    names = list(PACKAGES)
    if is_import_name(navigator):
        names.append(navigator.partition(":")[0].partition(".")[0])
    paths: list[Path] = []
    for spec in filter(None, map(importlib.util.find_spec, names)):
        directories = spec.submodule_search_locations or ()
        paths += [path for directory in directories for path in Path(directory).rglob("*.py")]
        if not directories and spec.origin:
            paths.append(Path(spec.origin))
    return paths


def _hash_files(paths: Iterable[Path]) -> str:
    return _compute_digest(path.read_bytes() for path in sorted(paths) if path.is_file())


def _compute_digest(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part).digest())
    return digest.hexdigest()[:DIGEST_LENGTH]
