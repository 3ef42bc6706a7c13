"""Answers with the real models. These tests are opt-in, because they take minutes.

EQA_LARGE_MODELS=1 enables those of the default models, which download 3 GB. EQA_LLAMA_SERVER is a
command line that starts llama.cpp's server with a vision model, without --host and --port.
"""

import os
import shlex
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import httpx2
import numpy as np
import pytest

from eqa_core.profile import Profile
from eqa_core.results import Evidence
from eqa_lab.frame_selection import select_frames
from eqa_qa_node.answerer import AnswererRouter

DATA_DIRECTORY = Path(__file__).parents[2] / "shared/data"
DESK_PHOTO, CORRIDOR = DATA_DIRECTORY / "desk_rgbd/1.png", DATA_DIRECTORY / "corridor"
MUG_BOX = np.array([443, 290, 488, 352]) / [640, 480, 640, 480]
PROFILE = Profile("pretrained")
API_KEY = "test-key"
STARTUP_TIMEOUT_SECONDS = 120

pytestmark = pytest.mark.skipif(not DESK_PHOTO.exists(), reason="the photographs are missing")


@pytest.fixture(scope="module")
def ask_default_models():
    if not os.environ.get("EQA_LARGE_MODELS"):
        pytest.skip("EQA_LARGE_MODELS is not set")
    router = AnswererRouter(None, "cpu", PROFILE)
    return lambda text, frames: router.answer(PROFILE.read(text), Evidence.from_frames(frames))


@pytest.fixture(scope="module")
def llama_url():
    if not (command := os.environ.get("EQA_LLAMA_SERVER")):
        pytest.skip("EQA_LLAMA_SERVER is not set")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    options = "--host", "127.0.0.1", "--port", str(port), "--api-key", API_KEY
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + STARTUP_TIMEOUT_SECONDS
    with subprocess.Popen([*shlex.split(command), *options]) as server:
        try:
            while server.poll() is None and time.monotonic() < deadline:
                with suppress(httpx2.TransportError):
                    if httpx2.get(f"{url}/health", trust_env=False).is_success:
                        break
                time.sleep(0.2)
            yield url
        finally:
            server.kill()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("how many cups", "1"),
        ("is there no cup", "no"),
        ("is there a keyboard?", "yes"),
        ("what color is the cat on the desk?", "not found"),
        ("is the oven door open?", "not found"),
        ("did I leave the stove on?", "not found"),
    ],
)
def test_desk_photo_answers(ask_default_models, text, expected):
    answer = ask_default_models(text, select_frames([DESK_PHOTO]))
    assert (answer.text, answer.found) == (expected, expected != "not found")
    if "cup" in text:
        assert answer.evidence[0].box == pytest.approx(MUG_BOX, abs=0.03)


@pytest.mark.parametrize("name", ["refrigerators", "wardrobes", "chairs"])
def test_empty_corridor_has_no_furniture(ask_default_models, name):
    assert ask_default_models(f"how many {name}", select_frames([CORRIDOR])).text == "0"


def test_llama_server_answers_with_the_key_and_rejects_another(llama_url, monkeypatch):
    profile = Profile("pretrained", language_model=llama_url, language_model_timeout=900)
    router, evidence = (
        AnswererRouter(None, "cpu", profile),
        Evidence.from_frames(select_frames([DESK_PHOTO])),
    )
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    answer = router.answer(profile.read("what color is the mug?"), evidence)
    assert answer.text == "white"
    assert answer.evidence[0].box == pytest.approx(MUG_BOX, abs=0.03)

    monkeypatch.setenv("OPENAI_API_KEY", "another-key")
    del router.language_answerer.language_model
    answer = router.answer(profile.read("what color is the mug?"), evidence)
    assert answer.text == "unknown"
    assert "HTTP 401" in answer.message
