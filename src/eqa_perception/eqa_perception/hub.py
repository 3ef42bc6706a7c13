"""Loads pretrained models from a directory, or by Hugging Face name: from the cache, if there."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from eqa_core import EqaError

# The commits that the shipped heads, the thresholds and the published results belong to.
PINNED_REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "Salesforce/blip-vqa-base": "787b3d35d57e49572baabd22884b3d5a05acf072",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "google/owlvit-base-patch32": "cbc355fb364588351c5d51c7f74465e8e7ec6f72",
}
MAX_METADATA_TIMEOUT_SECONDS = 30
VOCABULARY_FILES = ("tokenizer.json", "vocab.txt", "vocab.json")
LOAD_ERRORS = (OSError, ValueError, RuntimeError)


def load_from_hub(loader_class: Any, source: str, **options: Any) -> Any:
    """Return `loader_class.from_pretrained(source, **options)`, or raise EqaError.

    `source` is a directory, NAME or NAME@REVISION. The network is used only for uncached files.
    """
    directory = os.path.expanduser(source)  # noqa: PTH111 (Path raises for an unknown user)
    try:
        if Path(directory).is_dir():
            return loader_class.from_pretrained(directory, **options)
        name, _, revision = source.partition("@")
        revision = revision or PINNED_REVISIONS.get(name, "main")
        if snapshot := _find_cached_snapshot(loader_class, name, revision):
            with contextlib.suppress(*LOAD_ERRORS):  # the snapshot may be incomplete
                return loader_class.from_pretrained(str(snapshot), **options)
        with _limit_metadata_timeout():
            return loader_class.from_pretrained(name, revision=revision, **options)
    except LOAD_ERRORS as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise EqaError(
            f"Cannot load the model {source!r}: {cause} "
            "Check its name and the network, or pass a directory with its safetensors files."
        ) from error


def _find_cached_snapshot(loader_class: Any, name: str, revision: str) -> Path | None:
    """A directory is used, because transformers queries the hub for some cached models too."""
    from huggingface_hub import try_to_load_from_cache

    # Without its vocabulary file, a tokenizer is built empty and raises no error.
    has_tokenizer = any(word in loader_class.__name__ for word in ("Tokenizer", "Processor"))
    for filename in VOCABULARY_FILES if has_tokenizer else ("config.json",):
        if isinstance(path := try_to_load_from_cache(name, filename, revision=revision), str):
            return Path(path).parent
    return None


@contextlib.contextmanager
def _limit_metadata_timeout() -> Iterator[None]:
    """from_pretrained has no timeout option, and HF_HUB_ETAG_TIMEOUT can be arbitrarily large."""
    from huggingface_hub import constants

    configured_seconds = constants.HF_HUB_ETAG_TIMEOUT
    constants.HF_HUB_ETAG_TIMEOUT = min(configured_seconds, MAX_METADATA_TIMEOUT_SECONDS)
    try:
        yield
    finally:
        constants.HF_HUB_ETAG_TIMEOUT = configured_seconds
