"""Error messages for unparsable questions, with the cause and a suggested correction."""

import re
from collections.abc import Sequence

from eqa_core.errors import EqaError
from eqa_core.labels import COLORS, OBJECTS, ROOMS, STRUCTURE_CLASSES
from eqa_core.question.lexicon import AMBIGUOUS_LEXICON, OBJECT_LEXICON, ROOM_LEXICON
from eqa_core.question.synonyms import AMBIGUOUS_TERMS

EXAMPLES_HINT = (
    "Ask, for example, 'where is the fridge?', 'what color is the sofa?', "
    "'what color is the rug in the bedroom?' or 'what is on the desk?'."
)

_RELATION = (
    r"on|in|at|above|over|below|under|underneath|beneath|next to|beside|by|near|behind|inside"
    r"|between|opposite|with|that|which"
)
_UNSUPPORTED_PATTERNS = (
    (r"n't\b|\b(not|no|never|isnt|arent|without|except)\b", "Negations are not supported."),
    (
        r"\b(and|or|also|then)\b|(\b(what|where|which)\b).*,.*\b(what|where|which)\b",
        "Ask one question, about one object, at a time.",
    ),
    (r"\bhow many\b|^count\b", "To count, ask as in 'how many red chairs are in the kitchen?'."),
    (
        r"^(is|are|does|do|has|have|was|were)\b",
        "For yes or no, ask as in 'is there a piano in the office?'.",
    ),
    (
        r"^what is (behind|inside|in|opposite|between|((to|on) the )?(left|right) of)\b",
        "The only relations supported are on, above, below and next to.",
    ),
)


def quote_phrase(phrase: str) -> str:
    """Return `phrase` quoted, with punctuation rejoined and control characters escaped."""
    return repr(
        re.sub(r" ('s|n't|,)", r"\1", phrase).replace(" / ", "/").replace("cann't", "can't")
    )


def _format_alternatives(choices: Sequence[str]) -> str:
    *others, last = map(quote_phrase, choices)
    return f"{', '.join(others)} or {last}" if others else last


def _find_unsupported_reason(sentence: str) -> str | None:
    return next(
        (reason for pattern, reason in _UNSUPPORTED_PATTERNS if re.search(pattern, sentence)), None
    )


def make_unknown_form_error(sentence: str) -> EqaError:
    """Return the error for a `sentence` that matches no pattern."""
    reason = (
        _find_unsupported_reason(sentence)
        or "It is not a question about a room, a color or a relation."
    )
    return EqaError(f"Cannot understand {quote_phrase(sentence)}. {reason} {EXAMPLES_HINT}")


def make_unknown_room_error(phrase: str, sentence: str) -> EqaError:
    """Return the error for a room `phrase` that is not in the lexicon."""
    if _find_unsupported_reason(sentence):
        return make_unknown_form_error(sentence)
    suggestions = ROOM_LEXICON.suggest_labels(phrase)
    hint = f"Did you mean {_format_alternatives(suggestions)}? " if suggestions else ""
    return EqaError(
        f"Unknown room {quote_phrase(phrase)}. {hint}The rooms are: {', '.join(ROOMS)}."
    )


def make_unknown_object_error(phrase: str, sentence: str) -> EqaError:
    """Return the error for an object `phrase` that is unknown, ambiguous or has a modifier."""
    if _find_unsupported_reason(sentence):
        return make_unknown_form_error(sentence)
    name = quote_phrase(phrase)
    if word := AMBIGUOUS_LEXICON.find_label(phrase):
        return EqaError(
            f"{name} could mean {_format_alternatives(AMBIGUOUS_TERMS[word])}. Specify one."
        )
    if ROOM_LEXICON.find_label(phrase):
        return EqaError(f"{name} is a room, and questions are about objects. {EXAMPLES_HINT}")
    if phrase.removesuffix("s") in STRUCTURE_CLASSES:
        return EqaError(f"{name} is part of the building, not an object. {EXAMPLES_HINT}")
    first, _, remainder = phrase.partition(" ")
    if (first in COLORS or first == "gray") and OBJECT_LEXICON.find_label(remainder):
        return EqaError(
            f"Cannot resolve {name}: only a room can qualify an object. Omit {quote_phrase(first)}."
        )
    if relation_match := re.fullmatch(rf"(.+?) ((?:{_RELATION})\b.*)", phrase):
        subject, relation = relation_match.groups()
        if not OBJECT_LEXICON.find_label(subject):
            return make_unknown_object_error(subject, sentence)
        return EqaError(
            f"Cannot resolve {name}: only a room can qualify an object. "
            f"Omit {quote_phrase(relation)}, or name the room."
        )
    if suggestions := OBJECT_LEXICON.suggest_labels(phrase):
        return EqaError(
            f"Unknown object {name}. Closest matches: {_format_alternatives(suggestions)}."
        )
    return EqaError(f"Unknown object {name}. The objects are: {', '.join(OBJECTS)}.")
