"""Prompts for a language model, and the reading of its replies as values."""

import re
from collections.abc import Sequence

import numpy as np

from eqa_core.labels import COLOR_NAMES, ROOMS
from eqa_core.question.programs import NO, YES
from eqa_core.results import NOT_FOUND
from eqa_perception.language import LanguageModel, LanguageModelError, Prompt, Reply

BRIEF_INSTRUCTION = "Give a very brief answer."
INSTRUCTIONS = {
    "yes_no": "Answer yes or no.",
    "color": "Answer with one color.",
    "location": "Answer with the type of room.",
    "list": "Answer with a short comma-separated list of objects.",
    "description": "Answer in one or two sentences.",
}
OPTIONS = {"yes_no": (YES, NO), "color": COLOR_NAMES, "location": ROOMS}
IMAGE_CONTEXT = (
    "The images are frames from one camera, and enlarged details of them. "
    f"If they do not show what the question is about, answer: {NOT_FOUND}."
)
DESCRIPTION_TOKEN_COUNT = 60
MAX_QUOTED_CHARACTERS = 60


def query_model(
    model: LanguageModel, text: str, images: Sequence[np.ndarray], form: str
) -> list[Reply]:
    """Return the replies to `text`, best first. `form` is a key of INSTRUCTIONS, or any other word.

    A reply may be NOT_FOUND. Raise LanguageModelError if a yes_no reply is neither word.
    """
    instruction = INSTRUCTIONS.get(form, BRIEF_INSTRUCTION)
    # A small model repeats a longer instruction.
    if model.is_remote:
        instruction = f"{instruction} {IMAGE_CONTEXT}"
    prompt = Prompt(text, images, OPTIONS.get(form, ()), instruction)
    if form == "description":
        prompt = prompt._replace(max_token_count=DESCRIPTION_TOKEN_COUNT)
    if not (replies := model.generate_replies(prompt)):
        raise LanguageModelError("The language model's reply is empty.")
    return [reply._replace(text=_read_reply(reply.text, form)) for reply in replies]


def get_option_probability(replies: Sequence[Reply], options: Sequence[str]) -> float:
    """Return the probability of `options`. A reply without a probability is taken as certain."""
    return sum(
        1.0 if reply.probability is None else reply.probability
        for reply in replies
        if reply.text in options
    )


def _read_reply(text: str, form: str) -> str:
    normalized = text.strip(" .!*\"'`").lower()
    if re.match(rf"({NOT_FOUND}|not visible)\b", normalized):
        return NOT_FOUND
    if form == "description":
        return text
    if form == "yes_no":
        if not (match := re.match(rf"({YES}|{NO})\b", normalized)):
            raise LanguageModelError(
                f"The language model's reply is malformed: {text[:MAX_QUOTED_CHARACTERS]!r}; "
                "expected yes or no."
            )
        return match[1]
    spelled = normalized.replace("gray", "grey")
    named = [option for option in OPTIONS.get(form, ()) if re.search(rf"\b{option}\b", spelled)]
    return named[0] if len(named) == 1 else normalized
