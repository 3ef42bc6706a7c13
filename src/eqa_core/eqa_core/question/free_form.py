"""The subject and the room of a question that no grammar matches completely."""

import re
from dataclasses import replace

from eqa_core.question.affordances import find_affordance
from eqa_core.question.lexicon import find_class_target
from eqa_core.question.noun_phrases import (
    Reading,
    read_base_phrase,
    read_postmodifier,
    read_preposition,
    read_room,
)
from eqa_core.question.target import Target
from eqa_core.question.word_classes import (
    AUXILIARIES,
    BE_VERBS,
    DETERMINERS,
    INTERROGATIVES,
    NUMERALS,
    SUBJECT_PRONOUNS,
    SURFACE_NOUNS,
    is_in_word_set,
    make_word_set,
)

_BARE_NOUN_PREDECESSORS = (
    BE_VERBS - {"am", "be", "been", "being"}
    | NUMERALS
    | make_word_set("there find locate which what of between does describe see")
)
_VERB_PREDECESSORS = SUBJECT_PRONOUNS | make_word_set("to who and")
# In "where can I put my jacket?" the object to look for is not the one that is named.
_ADVICE = re.compile(
    r"\b(?:(?P<how>how)|what|where|(?:any|some)thing(?: that)?) "
    r"(?:(?:can|could|should|do) (?:i|we)|(?:i|we) (?:can|could|should)|can be used)"
    r"(?! (?:find|see)\b(?! (?:myself|the time)))"
)


def find_room(words: list[str]) -> str | None:
    """Return the room type that `words` name, unless they name several or exclude it."""
    rooms = {
        reading[0]
        for index, word in enumerate(words)
        if (word in DETERMINERS or word == "in")
        and (reading := read_room(words, index + 1))
        and ("in" in words[index - 1 : index + 1] or not find_class_target(words[index + 1]))
    }
    is_excluded = re.search(r"\b(?:not|outside|except|next to|other than)\b", " ".join(words))
    return rooms.pop() if len(rooms) == 1 and not is_excluded else None


def find_subject(words: list[str]) -> Target | None:
    """Return the object to look at: the first one named, in the interrogative clause if possible.

    For "is the guitar on its stand" the result is "guitar". A wall or a floor is the last choice.
    """
    sentence = " ".join(words)
    if advice := _ADVICE.search(sentence):
        activity = sentence[advice.end() :]
        subjects = _list_subjects(activity.split()) if advice["how"] else []
        return next((subject for subject in subjects if subject.label), find_affordance(activity))
    clauses = [clause.split() for clause in sentence.split(" , ")]
    clauses.sort(key=lambda clause: not set(clause[:1]) <= INTERROGATIVES | AUXILIARIES)
    subjects = [subject for clause in clauses for subject in _list_subjects(clause)]
    return min(subjects, key=lambda item: is_in_word_set(item.noun, SURFACE_NOUNS), default=None)


def _list_subjects(words: list[str]) -> list[Target]:
    subjects, index = [], 0
    while index < len(words):
        if preposition := read_preposition(words, index):
            index = preposition[1]
        if (
            index < len(words)
            and (preposition or _can_start_phrase(words, index))
            and (reading := read_base_phrase(words, index))
        ):
            if reading[0].labels or reading[0].name:
                subjects.append(_attach_postmodifiers(words, reading))
            index = reading[1]
        elif not (preposition and read_preposition(words, index)):
            index += 1
    return subjects


def _can_start_phrase(words: list[str], index: int) -> bool:
    previous = words[index - 1] if index else ""
    if words[index] in DETERMINERS - {"that"}:
        return True
    if previous in ("which", "what") and words[index + 1 : index + 2] == ["the"]:
        return False  # a verb, as in "what surrounds the statue"
    if index > 1 and words[index - 2] in SUBJECT_PRONOUNS and previous in BE_VERBS:
        return False  # a predicate, as in "it is sunny"
    if previous in _BARE_NOUN_PREDECESSORS:
        return True
    # Any other phrase without a determiner must contain a class, and must not start with a verb.
    reading = read_base_phrase(words, index)
    is_verb = previous in _VERB_PREDECESSORS or words[index].endswith("ing")
    if not reading or (is_verb and not reading[0].label):
        return False
    return bool(reading[0].labels) or any(map(find_class_target, words[index : reading[1]]))


def _attach_postmodifiers(words: list[str], reading: Reading) -> Target:
    """In "is the cup on the table?" the relation is the predicate, and does not qualify the cup."""
    is_polar = words[0] in AUXILIARIES and not {"there", *INTERROGATIVES} & set(words)
    while extended := read_postmodifier(words, *reading):
        if is_polar and (extended[1] == len(words) or words[0] not in BE_VERBS):
            return replace(reading[0], room=extended[0].room)
        reading = extended
    return reading[0]
