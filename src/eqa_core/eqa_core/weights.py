"""Locate the shipped weights, and files in a weights directory."""

import json
import logging
from functools import cache
from pathlib import Path

from eqa_core.errors import EqaError

# The files that release 0.1.0 needed for its default navigator and its answerer.
RELEASE_0_1_FILES = (
    "census.json",
    "object_encoder.safetensors",
    "path_encoder.safetensors",
    "answerer.safetensors",
    "pemr.safetensors",
)
RELEASE_0_1_FORMAT_VERSION = 1
MAP_FILES = ("scene_encoder.safetensors", "map_reader.safetensors")
SEARCH_FILES = ("path_estimator.safetensors", "recall_attention.safetensors")
FILES_ADDED_AFTER_0_1 = (
    *MAP_FILES,
    *SEARCH_FILES,
    *(f"video-{name}.safetensors" for name in ("lstm", "multi-hop", "mac")),
)
# These depend on no other file, so the shipped ones suit any directory. The values are their users.
STANDALONE_FILES = {
    "pretrained_encoder.safetensors": "profile pretrained",
    **dict.fromkeys(SEARCH_FILES, "the search"),
}
HEADER_LENGTH_BYTES = 8  # a safetensors file starts with the length of its JSON header


def get_default_weights_directory() -> Path:
    """Return the directory that pip or colcon installed, or `models/` in a checkout."""
    package = Path(__file__).resolve().parent
    # colcon puts the package some levels under its prefix, and the weights in the prefix's share.
    prefixes = package.parents[1:5]
    installed = package / "models", *(prefix / "share/eqa_core/models" for prefix in prefixes)
    return next(filter(Path.is_dir, installed), package.parents[2] / "models")


def find_weights_file(directory: Path | None, name: str) -> Path:
    """Return the path of the file `name` in `directory` (None: the shipped weights).

    For a complete directory of release 0.1.0, a file that the release did not have is taken from
    the shipped weights, with a warning. So are STANDALONE_FILES, for any directory with weights.
    """
    shipped = get_default_weights_directory()
    path = (directory or shipped) / name
    if path.is_file():
        return path
    if name in FILES_ADDED_AFTER_0_1 and _is_release_0_1(path.parent):
        _warn_once(
            f"{path.parent} has the files of release 0.1.0. "
            "Networks added since then use the shipped weights."
        )
        return find_weights_file(None, name)
    if (
        name in STANDALONE_FILES
        and path.parent != shipped
        and any(path.parent.glob("*.safetensors"))
    ):
        _warn_once(
            f"{path.parent} has no {name}, so {STANDALONE_FILES[name]} uses the shipped one."
        )
        return find_weights_file(None, name)
    raise EqaError(
        f"{path} is missing. Give --weights a directory with the files of models/, "
        f"or create the file with `eqa train {path.stem} --out {path.parent}`."
    )


def _is_release_0_1(directory: Path) -> bool:
    if directory == get_default_weights_directory():
        return False
    # The two map networks are trained as a pair, so they are substituted only as a pair.
    if any((directory / name).exists() for name in MAP_FILES):
        return False
    if not all((directory / name).is_file() for name in RELEASE_0_1_FILES):
        return False
    try:
        content = (directory / "object_encoder.safetensors").read_bytes()
        length = int.from_bytes(content[:HEADER_LENGTH_BYTES], "little")
        header = json.loads(content[HEADER_LENGTH_BYTES : HEADER_LENGTH_BYTES + length])
        version = json.loads(header["__metadata__"]["eqa"])["version"]
    except (OSError, ValueError, KeyError, TypeError):
        return False
    return bool(version == RELEASE_0_1_FORMAT_VERSION)


@cache
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)
