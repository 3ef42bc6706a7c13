"""A parsed question as the integer inputs of the paper's networks."""

from dataclasses import replace

from eqa_core.labels import CLASS_INDEX, OBJECTS, ROOMS
from eqa_core.question import PREPOSITIONS, Question

TEMPLATE_WORDS = "what color room is are the located in"
VOCABULARY = sorted(set(" ".join((TEMPLATE_WORDS, *PREPOSITIONS, *ROOMS, *OBJECTS)).split()))
TOKEN_IDS = {word: token for token, word in enumerate(VOCABULARY, start=1)}
MAX_QUESTION_TOKENS = 11
NO_TARGET_ROOM = -1


def tokenize_question(question: Question) -> list[int]:
    """Return MAX_QUESTION_TOKENS token ids, left-padded with 0. Qualifiers are omitted."""
    words = replace(question, qualified_target=None).text.removesuffix("?").split()
    return [0] * (MAX_QUESTION_TOKENS - len(words)) + [TOKEN_IDS[word] for word in words]


def get_target_indices(question: Question) -> tuple[int, int]:
    """Return the target's index into CLASSES, and its room's into ROOMS or NO_TARGET_ROOM."""
    room = ROOMS.index(question.room) if question.room else NO_TARGET_ROOM
    return CLASS_INDEX[question.target], room
