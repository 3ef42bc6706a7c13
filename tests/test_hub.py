"""Loading models from the Hugging Face cache, with a hub that never answers."""

import select
import socket

import pytest
import transformers
from huggingface_hub import constants

from eqa_core import EqaError
from eqa_core.profile import SIM_PROFILE
from eqa_perception.hub import MAX_METADATA_TIMEOUT_SECONDS, PINNED_REVISIONS, load_from_hub

BACKBONE = SIM_PROFILE.backbone
OTHER_COMMIT = "a" * 40


@pytest.fixture(autouse=True)
def stalled_hub(tmp_path, monkeypatch):
    """A loopback server that accepts connections and sends nothing. No test may connect to it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        endpoint = f"http://127.0.0.1:{server.getsockname()[1]}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1)
        yield
        assert not select.select([server], [], [], 0)[0], "the hub was contacted"


def cache_model(cache_path, name, commit, hidden_size):
    """Write a tiny model in the cache's layout, as the head of `main`. Return its directory."""
    repository = cache_path / f"models--{name.replace('/', '--')}"
    config = transformers.Dinov2Config(
        hidden_size=hidden_size, num_hidden_layers=1, num_attention_heads=1
    )
    transformers.Dinov2Model(config).save_pretrained(repository / "snapshots" / commit)
    (repository / "refs").mkdir(exist_ok=True)
    (repository / "refs" / "main").write_text(commit)
    return repository / "snapshots" / commit


class OfflineTokenizer:
    """A loader that records its calls and always fails."""

    def __init__(self):
        self.__name__, self.calls = "OfflineTokenizer", []

    def from_pretrained(self, source, revision=None):
        self.calls.append((source, revision, constants.HF_HUB_ETAG_TIMEOUT))
        raise OSError("No connection.")


def test_default_models_are_pinned():
    assert {
        BACKBONE,
        SIM_PROFILE.language_model,
        SIM_PROFILE.finder,
        SIM_PROFILE.detector,
    } <= PINNED_REVISIONS.keys()


def test_cached_models_load_at_their_revision_without_the_hub(tmp_path):
    cache_model(tmp_path, BACKBONE, PINNED_REVISIONS[BACKBONE], 4)
    cache_model(tmp_path, BACKBONE, OTHER_COMMIT, 8)
    cache_model(tmp_path, "user/model", OTHER_COMMIT, 12)
    expected_sizes = {
        BACKBONE: 4,
        f"{BACKBONE}@main": 8,
        f"{BACKBONE}@{OTHER_COMMIT}": 8,
        "user/model": 12,
    }
    for source, hidden_size in expected_sizes.items():
        model = load_from_hub(transformers.AutoModel, source, use_safetensors=True)
        assert model.config.hidden_size == hidden_size


def test_incomplete_snapshot_is_downloaded_at_pinned_revision_with_timeout(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    revision = PINNED_REVISIONS[BACKBONE]
    snapshot = cache_model(tmp_path, BACKBONE, revision, 4)
    download = BACKBONE, revision, MAX_METADATA_TIMEOUT_SECONDS
    for expected_calls in ([download], [(str(snapshot), None, 1_500_000_000), download]):
        loader = OfflineTokenizer()
        with pytest.raises(EqaError, match=r"Cannot load the model .* No connection"):
            load_from_hub(loader, BACKBONE)
        assert loader.calls == expected_calls
        (snapshot / "tokenizer.json").touch()
