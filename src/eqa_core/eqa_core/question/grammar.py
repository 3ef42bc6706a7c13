"""The grammar of EQA v1's four question kinds. A pattern must match the entire text."""

import re
from dataclasses import replace
from typing import NamedTuple

from eqa_core.errors import EqaError
from eqa_core.question import parse_errors
from eqa_core.question.lexicon import (
    AMBIGUOUS_LEXICON,
    OBJECT_LEXICON,
    ROOM_LEXICON,
    SUBTYPE_LEXICON,
)
from eqa_core.question.model import Question
from eqa_core.question.spelling import correct_spelling
from eqa_core.question.target import Target
from eqa_core.question.tokenizer import PUNCTUATION_TOKEN, split_words
from eqa_core.question.word_classes import CANONICAL_PREPOSITIONS

MAX_QUESTION_LENGTH = 300  # characters

_FILLER_PREFIX = re.compile(
    r"^(?:(?:,|please|(?:hey|hi|hello)(?: there)?|"
    r"ok|okay|so|robot|excuse me|(?:can|could|would|will) you(?! see)"
    r"|sorry|um|uh|well|kindly|just|now|good (?:morning|afternoon|evening)|quick question"
    r"|any idea|i was wondering|i am wondering|help me|(?:go and |go )?see(?= if| wh| how)"
    r"|do you (?:happen to )?(?:know|remember)|(?:tell|show) (?:me|us)|let me know"
    r"|(?:go and |go )?(?:find out|check)"
    r"|yo|mind telling me|be so kind as to|are you able to"
    r"|i wonder|(?:i want|i need|i would like) to know) )+"
)
_FILLER_SUFFIX = re.compile(
    r"(?: (?:,|please|thanks|thank you|for me|again|exactly|now|right now"
    r"|lol|or not|robot|at the moment|by any chance))+$"
)
_HOUSE_PHRASE = re.compile(
    r" in (?:the|this|my|our) (?:house|home|flat|apartment)(?=$| (?:is|are|can) )"
)
_ARTICLE = re.compile(r"^(?:the|a|an|my|our|your) (?!/)")
_LEADING_ROOM = re.compile(r"(?:in|inside) (.+?)(?: ,)? ((?:what|which|where|tell|can|could)\b.*)")
_TRAILING_ROOM = re.compile(r"(.+?)(?: ,)?(?: (?:that|which) (?:is|are|'s))? (?:in|inside) (.+)")

_BE = r"(?:is|are|'s)"
_WHAT = r"(?:what|which)"
_COLOR = r"colou?rs?"
_OBJECT = r"(?P<object>.+?)"
_ROOM_SUFFIX = r"(?:(?: ,)? in (?P<room>.+))?"
_LOCATED = r"(?: (?:located|situated|kept|found|placed))?"
_RELATION = "|".join(sorted(CANONICAL_PREPOSITIONS, key=len, reverse=True))
_PATTERNS = [
    (kind, re.compile(pattern))
    for kind, pattern in (
        ("color", rf"{_WHAT} {_COLOR} {_BE} {_OBJECT}"),
        ("color", rf"{_WHAT} {_COLOR} (?:does|do) {_OBJECT} have{_ROOM_SUFFIX}"),
        ("color", rf"{_WHAT} {_COLOR} {_OBJECT} {_BE}{_ROOM_SUFFIX}"),
        ("color", rf"(?:{_WHAT} {_BE} )?(?:the )?{_COLOR} of {_OBJECT}"),
        ("color", rf"{_WHAT} the {_COLOR} of {_OBJECT} {_BE}"),
        ("color", rf"{_OBJECT} {_BE} {_WHAT} {_COLOR}"),
        ("location", rf"(?:in )?{_WHAT} room {_BE} {_OBJECT}{_LOCATED}(?: in)?"),
        ("location", rf"(?:in )?{_WHAT} room (?:has|contains|holds) {_OBJECT}(?: in it)?"),
        ("location", rf"(?:in )?{_WHAT} room {_OBJECT} {_BE}{_LOCATED}(?: in)?"),
        (
            "location",
            rf"(?:where|(?:in )?{_WHAT} room) (?:(?:can|could|do|will|would) (?:i|we|you)"
            rf"|(?:i|we) can|to) (?:find|keep) {_OBJECT}(?: in)?",
        ),
        ("location", rf"where (?:did |have )?(?:i|we) (?:leave|left|put|keep) {_OBJECT}"),
        ("location", rf"where (?:did|has|have) {_OBJECT} (?:go|gone)"),
        ("location", rf"where(?:abouts)? {_BE} {_OBJECT}{_LOCATED}(?: at)?"),
        ("location", rf"where {_OBJECT} {_BE}{_LOCATED}"),
        ("location", rf"(?:what {_BE} )?(?:the )?location of {_OBJECT}"),
        ("location", rf"{_OBJECT} {_BE}{_LOCATED} (?:where|in {_WHAT} room)"),
        ("location", rf"(?:find(?: me)?|locate|(?:look|search) for|have you seen) {_OBJECT}"),
        (
            "location",
            rf"i (?:am looking for|can n't find|(?:have )?lost) {_OBJECT}"
            rf"(?: , (?:where {_BE}|can you find|have you seen) (?:it|them|they))?",
        ),
        (
            "preposition",
            rf"{_WHAT}(?: (?:object|thing|item))? (?:{_BE}(?: there)?"
            r"(?: (?:sitting|standing|lying|hanging|located|placed))?|sits|stands|lies|hangs)"
            rf"(?: (?:right|directly|just))? (?P<preposition>{_RELATION}) {_OBJECT}",
        ),
        ("location", r"where (?P<object>(?:the |my )?\w+(?: \w+)??)(?: at)?"),
        ("color", rf"{_WHAT} {_COLOR} (?P<object>\w+)"),
        # Must be last: it also matches "what is on the sofa color", with the wrong object.
        ("color", rf"(?:what {_BE} )?{_OBJECT}(?: 's)? {_COLOR}{_ROOM_SUFFIX}"),
    )
]


def tokenize_question(text: str) -> list[str]:
    """Return the tokens of `text`. Raise EqaError if it is empty or too long."""
    if len(text) > MAX_QUESTION_LENGTH:
        raise EqaError(
            f"The question has {len(text)} characters; use at most {MAX_QUESTION_LENGTH}."
        )
    words = split_words(text)
    if not set(words) - {PUNCTUATION_TOKEN}:
        raise EqaError(f"The question is empty. {parse_errors.EXAMPLES_HINT}")
    return words


class FixedForm(NamedTuple):
    """A match of one of the patterns, whose object and rooms may be unknown."""

    kind: str
    object_phrase: str
    room_phrases: list[str]  # those outside `object_phrase`
    preposition: str | None


def match_fixed_form(sentence: str) -> FixedForm | None:
    """Return the slots of the first pattern that matches `sentence`, which has no filler."""
    room_phrases = []
    if leading := _LEADING_ROOM.fullmatch(sentence):
        room_phrases.append(leading[1])
        sentence = strip_filler_phrases(leading[2])
    for kind, regex in _PATTERNS:
        if match := regex.fullmatch(sentence):
            slots = match.groupdict()
            room_phrases += filter(None, [slots.get("room")])
            preposition = CANONICAL_PREPOSITIONS.get(slots.get("preposition", ""))
            return FixedForm(kind, slots["object"], room_phrases, preposition)
    return None


def parse_fixed(text: str) -> Question:
    """Return the EQA v1 question parsed from `text`, correcting spelling if the first parse fails.

    Raises:
        EqaError: If any token is not recognised. The message gives the cause and similar labels.
    """
    words = tokenize_question(text)
    try:
        return _parse_words(words)
    except EqaError:
        corrected = [correct_spelling(word) for word in words]
        if corrected == words:
            raise
    return _parse_words(corrected)


def _parse_words(words: list[str]) -> Question:
    sentence = strip_filler_phrases(" ".join(words))
    if form := match_fixed_form(sentence):
        return _build_question(form, sentence)
    raise parse_errors.make_unknown_form_error(sentence)


def strip_filler_phrases(sentence: str) -> str:
    """Return `sentence` without greetings, politeness phrases and "in the house"."""
    return _HOUSE_PHRASE.sub("", _FILLER_SUFFIX.sub("", _FILLER_PREFIX.sub("", sentence)))


def _build_question(form: FixedForm, sentence: str) -> Question:
    kind, object_phrase, room_phrases = form.kind, form.object_phrase, [*form.room_phrases]
    if trailing := _TRAILING_ROOM.fullmatch(object_phrase):
        object_phrase = trailing[1]
        room_phrases.append(trailing[2])
    target, room_modifier = _parse_object(object_phrase, sentence)
    room_labels = {
        _parse_room(room_phrase, sentence)
        for room_phrase in (*room_phrases, room_modifier)
        if room_phrase
    }
    if len(room_labels) > 1:
        raise EqaError(
            f"The question names the {' and the '.join(sorted(room_labels))}. Name one room."
        )
    room = room_labels.pop() if room_labels else None
    if kind == "location" and room:
        raise EqaError(
            f"The answer to a location question is a room, and this one names the {room}. "
            f"Omit the room: '{Question.from_target(kind, target).text}'"
        )
    return Question.from_target(kind, replace(target, room=room), form.preposition)


def _parse_object(phrase: str, sentence: str) -> tuple[Target, str | None]:
    """Return the object, and the room modifier of a phrase such as "the bedroom rug"."""
    phrase = _ARTICLE.sub("", phrase)
    # The full phrase has priority: "kitchen cabinet" is a class in any room.
    if label := OBJECT_LEXICON.find_label(phrase):
        return Target((label,), subtype=SUBTYPE_LEXICON.find_label(phrase), phrase=phrase), None
    words = phrase.split()
    for split_index in range(1, len(words)):
        room_modifier, remainder = (
            " ".join(words[:split_index]),
            " ".join(words[split_index:]).removeprefix("'s "),
        )
        # "Toilet" can name a room, but "toilet seat" is part of an object.
        if ROOM_LEXICON.find_label(room_modifier) and not OBJECT_LEXICON.find_label(room_modifier):
            if label := OBJECT_LEXICON.find_label(remainder):
                subtype = SUBTYPE_LEXICON.find_label(remainder)
                return Target((label,), subtype=subtype, phrase=remainder), room_modifier
            if AMBIGUOUS_LEXICON.find_label(remainder):
                raise parse_errors.make_unknown_object_error(remainder, sentence)
    raise parse_errors.make_unknown_object_error(phrase, sentence)


def _parse_room(phrase: str, sentence: str) -> str:
    phrase = _ARTICLE.sub("", phrase)
    if room := ROOM_LEXICON.find_label(phrase):
        return room
    raise parse_errors.make_unknown_room_error(phrase, sentence)
