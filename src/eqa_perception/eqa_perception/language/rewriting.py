"""Asks a language model what to look for, where the grammar finds nothing in a question."""

import json
import re
from contextlib import suppress
from dataclasses import replace

import msgspec

from eqa_core import EqaError
from eqa_core.labels import ROOMS
from eqa_core.profile import Profile
from eqa_core.question import FreeQuestion, Request, Target, parse_room, parse_target
from eqa_perception.language.protocol import LanguageModel, MalformedReplyError, Prompt

MAX_TARGET_CHARACTERS = 60
MAX_TOKEN_COUNT = 48
PROMPT_TEMPLATE = (
    "A robot in a home is asked: {question}\n"
    "Which visible objects must it look at to answer, and in which rooms are they? "
    'Reply with JSON only: an object with the lists of strings "targets" and "rooms". '
    "Targets are English nouns, the most useful first. Rooms are among: {rooms}. "
    "Leave a list empty if nothing applies."
)
MAX_LIST_LENGTH = 3
# The prompt has no example reply, because a small model copies it for every question.
REPLY_SCHEMA: dict[str, object] = {
    "type": "object",
    "properties": {
        "targets": {
            "type": "array",
            "items": {"type": "string", "maxLength": MAX_TARGET_CHARACTERS},
            "maxItems": MAX_LIST_LENGTH,
        },
        "rooms": {
            "type": "array",
            "items": {"type": "string", "enum": list(ROOMS)},
            "maxItems": MAX_LIST_LENGTH,
        },
    },
    "required": ["targets", "rooms"],
    "additionalProperties": False,
}


class _Rewrite(msgspec.Struct):
    targets: list[str]
    rooms: list[str] = []


def needs_rewrite(question: Request, profile: Profile) -> bool:
    """Return whether `question` names no target, and a server can be asked for one."""
    is_unread = type(question) is FreeQuestion and not question.target_name
    return is_unread and profile.uses_language_server


def rewrite_question(question: FreeQuestion, model: LanguageModel) -> FreeQuestion:
    """Return `question` with the model's first valid target, and its room if it names only one.

    The reply is parsed as noun phrases, so it cannot become a command. Raise MalformedReplyError if
    it is not the requested JSON.
    """
    text = PROMPT_TEMPLATE.format(question=json.dumps(question.text), rooms=", ".join(ROOMS))
    prompt = Prompt(text, max_token_count=MAX_TOKEN_COUNT, json_schema=REPLY_SCHEMA)
    reply = model.generate_replies(prompt)[0].text
    try:
        rewrite = msgspec.json.decode(re.sub(r"^[^{]*|[^}]*$", "", reply), type=_Rewrite)
    except msgspec.DecodeError:
        raise MalformedReplyError(
            "The language model's reply is malformed; expected JSON with targets and rooms."
        ) from None
    rooms = {room for name in rewrite.rooms if (room := parse_room(name))}
    room = question.room or (rooms.pop() if len(rooms) == 1 else None)
    subject = next(filter(None, map(_parse_model_target, rewrite.targets)), None)
    return replace(question, subject=subject, room=room) if subject else question


def resolve_question(question: Request, profile: Profile) -> Request:
    """Return `question`, rewritten by the server of `profile` if it needs that."""
    if not (isinstance(question, FreeQuestion) and needs_rewrite(question, profile)):
        return question
    from eqa_perception.language.server import ServerModel

    return rewrite_question(question, ServerModel(profile))


def _parse_model_target(phrase: str) -> Target | None:
    if len(phrase) <= MAX_TARGET_CHARACTERS:
        with suppress(EqaError):
            target = parse_target(phrase)
            return target if target.labels or target.name else None
    return None
