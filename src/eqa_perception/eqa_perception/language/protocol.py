"""The interface of a language model: text and images in, text out."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from eqa_core import EqaError

MAX_REPLY_CHARACTERS = 1000
REFUSAL_PATTERN = re.compile(
    r"(i'?m |i am )?sorry\b|i (can't|cannot|can not|won't|will not|refuse|apologi[sz]e)\b"
    r"|i('m| am) (unable|not able)\b|as an ai\b",
    re.IGNORECASE,
)
REASONING_PATTERN = re.compile(r"<think>.*?(</think>|$)", re.DOTALL)


class LanguageModelError(EqaError):
    """The model timed out, refused or failed. The message is a sentence that says which."""


class MalformedReplyError(LanguageModelError):
    """The model replied, but not in the form that the prompt asked for."""


class Prompt(NamedTuple):
    text: str
    images: Sequence[np.ndarray] = ()  # (H, W, 3) uint8, the most important first
    # The expected replies. A local model is restricted to them; a server's reply may be another.
    options: Sequence[str] = ()
    instruction: str = ""  # on the form of the reply; only a chat model receives it
    max_token_count: int = 16  # of a local model's reply
    json_schema: dict[str, object] | None = None  # a server restricts its reply to it


class Reply(NamedTuple):
    text: str
    probability: float | None = None  # the model's own, uncalibrated; None from a server


class LanguageModel(Protocol):
    is_remote: bool  # a server's model is expected to follow long instructions
    max_image_count: int  # further images of a prompt are ignored

    def generate_replies(self, prompt: Prompt) -> list[Reply]:
        """Return one or more replies, most probable first, or raise LanguageModelError."""


def sanitize_text(text: str) -> str:
    """Return `text` as one line of printable characters."""
    return "".join(filter(str.isprintable, " ".join(text.split())))


def validate_reply(text: str) -> str:
    """Return `text` as one line. Raise LanguageModelError if it is no usable answer."""
    text = sanitize_text(REASONING_PATTERN.sub("", text))
    if len(text) > MAX_REPLY_CHARACTERS:
        raise LanguageModelError(
            f"The language model's reply is too long: {len(text)} characters; "
            f"expected at most {MAX_REPLY_CHARACTERS}."
        )
    if not any(map(str.isalnum, text)):
        raise LanguageModelError("The language model's reply is empty.")
    if REFUSAL_PATTERN.match(text.replace("\u2019", "'")):
        raise LanguageModelError("The language model refused to answer.")
    return text
