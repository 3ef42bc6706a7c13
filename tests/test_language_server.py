"""A language model on an OpenAI-compatible server: requests, faults and question rewriting."""

import json
import logging

import numpy as np
import pytest

from eqa_core import EqaError
from eqa_core.profile import Profile
from eqa_perception.language import LanguageModelError
from eqa_perception.language.rewriting import resolve_question
from eqa_perception.language.server import MAX_RESPONSE_BYTES
from image_models import (
    HEIGHT,
    WIDTH,
    answer_question,
    decode_request_images,
    draw_scene,
    make_completion,
    serve_responses,
    stall,
)

KEY = "sk-test-0123456789"
QUESTION = "did I leave the stove on?"
UNREADABLE_QUESTION = "is it too hot to touch?"
STOVE_FRAME = draw_scene(("stove", (0.1, 0.4, 0.35, 0.9)))


def make_profile(server, **fields):
    return Profile("pretrained", language_model=server.url, **fields)


def ask_server(server, text=QUESTION, frames=(STOVE_FRAME,), **fields):
    return answer_question(text, frames, profile=make_profile(server, **fields))


def send_bytes_slowly(handler):
    handler.send_response(200)
    handler.end_headers()
    while not handler.server.is_closing.wait(0.02):
        handler.wfile.write(b" ")


def test_request_has_name_key_and_full_resolution_frames_and_crops(monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    caplog.set_level(logging.DEBUG)
    frames = [STOVE_FRAME, draw_scene(), draw_scene(("stove", (0.5, 0.4, 0.75, 0.9)))]
    with serve_responses("<think>It glows.</think> Yes, it is.") as server:
        answer = ask_server(server, frames=frames, language_model_name="llava")
    assert (answer.text, answer.found) == ("yes", True)
    (request,) = server.requests
    assert (request["path"], request["model"]) == ("/v1/chat/completions", "llava")
    assert request["headers"]["Authorization"] == f"Bearer {KEY}"
    assert KEY not in caplog.text
    assert request["messages"][0]["content"][-1]["text"].startswith(QUESTION)
    images = decode_request_images(request)
    assert [image.shape[:2] for image in images[1::2]] == [(HEIGHT, WIDTH)] * 2
    for crop in images[::2]:
        assert np.count_nonzero(crop[..., 1] > 200) == pytest.approx(200 * 300, rel=0.02)


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        ((200, b"<html>"), "malformed"),
        ((200, b'{"choices": []}'), "malformed"),
        ((200, make_completion(7)), "malformed"),
        ("drive forward 2 m", "expected yes or no"),
        ((200, make_completion(None, "tool_calls", tool_calls=[{"name": "drive"}])), "empty"),
        ((200, make_completion(None, refusal="No.")), "refused"),
        ((200, make_completion("", "content_filter")), "refused"),
        ("I\u2019m sorry, I can't help with that.", "refused"),
        ("yes " * 500, "too long"),
        ((200, make_completion("yes", "length")), "too long"),
        ((200, b" " * (MAX_RESPONSE_BYTES + 1)), "too long"),
        ((500, b" " * (MAX_RESPONSE_BYTES + 1)), "too long"),
        ((401, json.dumps({"error": {"message": f"Bad key {KEY}"}}).encode()), "Bad key [key]"),
        ((404, b"no such model"), "language_model_name"),
        ((503, b"\x1b[2Jloading"), "HTTP 503"),
        (lambda handler: None, "unreachable"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_faulty_reply_gives_unknown_with_its_cause(response, cause, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with serve_responses(response) as server:
        answer = ask_server(server)
    assert (answer.text, answer.found, len(server.requests)) == ("unknown", False, 1)
    assert cause in answer.message
    assert KEY not in answer.message
    assert answer.message.isprintable()


@pytest.mark.parametrize("response", [stall, send_bytes_slowly])
def test_timeout_covers_the_whole_exchange(response):
    with serve_responses(response) as server:
        answer = ask_server(server, language_model_timeout=0.2)
    assert answer.text == "unknown"
    assert "timed out after 0.2 s" in answer.message


def test_images_go_neither_to_a_redirect_nor_to_a_proxy(monkeypatch):
    with serve_responses("yes") as other:
        monkeypatch.setenv("http_proxy", other.url)
        monkeypatch.setenv("no_proxy", "")
        with serve_responses((307, b"", [("Location", other.url)])) as server:
            assert "HTTP 307" in ask_server(server).message
    assert not other.requests


def test_server_reply_about_an_undetected_object_is_only_a_guess():
    with serve_responses("No.") as server:
        answer = ask_server(server, frames=[draw_scene()])
    assert (answer.text, answer.guess) == ("not found", "no")


@pytest.mark.parametrize(
    ("text", "reply", "expected"),
    [
        (QUESTION, "Not found.", "not found"),
        ("is there a stove?", "no", "unknown"),
        ("is there a stove?", "Yes", "yes"),
        ("what color is the stove?", "The stove is **gray**.", "grey"),
        ("what do you see?", "A kitchen with a stove.", "A kitchen with a stove."),
    ],
)
def test_server_reply_is_read_as_a_value(text, reply, expected):
    with serve_responses(reply) as server:
        assert ask_server(server, text).text == expected


def test_unreadable_question_is_rewritten_as_a_target_and_a_room():
    reply = '```json\n{"targets": ["?", "stove"], "rooms": ["Kitchen", "moon"], "speed": 9}\n```'
    with serve_responses(reply, reply, "yes") as server:
        profile = make_profile(server)
        question = resolve_question(profile.read(UNREADABLE_QUESTION), profile)
        answer = ask_server(server, UNREADABLE_QUESTION)
        assert resolve_question(profile.read(QUESTION), profile) == profile.read(QUESTION)
    goal = question.navigation_goal
    assert (goal.target, goal.room, question.text) == ("range oven", "kitchen", UNREADABLE_QUESTION)
    assert not decode_request_images(server.requests[0])
    assert ["response_format" in request for request in server.requests] == [True, True, False]
    assert (answer.text, answer.evidence[0].label, len(server.requests)) == ("yes", "stove", 3)


@pytest.mark.parametrize("reply", ["go to the dock", '{"targets": "stove"}'])
def test_rewrite_that_is_not_the_requested_json_is_rejected(reply):
    with serve_responses(reply) as server, pytest.raises(LanguageModelError, match="malformed"):
        resolve_question(make_profile(server).read(UNREADABLE_QUESTION), make_profile(server))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"language_model": f"http://user:{KEY}@127.0.0.1/v1"}, "OPENAI_API_KEY"),
        ({"language_model": "ftp://127.0.0.1"}, "URL is invalid"),
        ({"language_model": "http://127.0.0.1:99999"}, "URL is invalid"),
        ({"language_model_name": "llava"}, "requires a server"),
        ({"language_model_timeout": float("nan")}, "positive number"),
    ],
)
def test_invalid_server_settings_are_rejected(fields, message):
    with pytest.raises(EqaError, match=message) as error:
        Profile("pretrained", **fields)
    assert KEY not in str(error.value)
