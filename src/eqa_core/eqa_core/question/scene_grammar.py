"""Questions without a single target: descriptions, lists and searches for people."""

import re
from dataclasses import replace

from eqa_core.question.model import SceneQuestion
from eqa_core.question.noun_phrases import find_room, read_whole_target
from eqa_core.question.target import GENERIC_NOUN, Target

PERSON_NAME = "person"
_UNSUPPORTED_REASON = "It has no single target."

_HERE = (
    r"(?:(?:in |around )?here|around(?: you)?|in front of you|near you|nearby|in view|there"
    r"|(?:in |of )?(?:the|this|that|these|your) (?:room|scene|view|pictures?|photos?|images?"
    r"|video|camera|recording|surroundings))"
)
_LOCATION = rf"(?: {_HERE}| (?:in|inside) (?P<room>.+))?"
_NOUN = r"(?:things|objects|items|stuff|furniture)"
_DESCRIPTION_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        rf"what(?: {_NOUN}| else)? (?:(?:do |can |did )?you see|are you (?:seeing|looking at)"
        rf"|you (?:can see|are seeing)|is visible|can be seen){_LOCATION}",
        rf"what(?: {_NOUN})? (?:is|are) {_HERE}",
        rf"(?:describe|look around)(?: {_HERE}| what you (?:can )?see| (?:in )?(?P<room>.+))?",
        r"look around and (?:tell me|describe) what you (?:can )?see",
        rf"what (?:does )?(?:it|{_HERE}|(?P<room>.+)) looks? like",
        rf"about (?:{_HERE}|(?P<room>.+))",
        rf"(?:do |can )you see anything{_LOCATION}",
        r"where (?:are you|you are|am i|are we)",
        r"(?:what|which)(?: (?:kind|type|sort) of)? room (?:is this|(?:are you|am i|are we) in)",
    )
]
_LIST_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        rf"(?:what|which)(?: (?P<color>\w+))?? {_NOUN}(?: (?:are|is)(?: there)?"
        r"| do (?:i|we) have)(?: (?P<qualifiers>.+))?",
        r"what (?:(?:do |can )?you see|can be seen) (?P<qualifiers>.+)",
        r"what(?: all| else)? (?:is|are)(?: there)? (?P<qualifiers>.+)",
        rf"(?:list|name)(?: all)?(?: of)?(?: the)?(?: (?P<color>\w+))?? (?:{_NOUN}|everything"
        r"|what is)(?: (?:that (?:is|are) )?(?P<qualifiers>.+))?",
        rf"what are(?: all)? the(?: (?P<color>\w+))? {_NOUN}(?: (?P<qualifiers>.+))?",
    )
]
_SEARCH = re.compile(
    r"(?:(?:is|are)(?: n't)?(?: there)? |(?:do|can) you see |(?:find|look for) )?"
    r"(?:(?:any|some)(?: ?one| ?body)(?: else)?|(?:any |a )?(?:people|person)|who(?: is)?"
    r"|(?P<negation>nobody|no (?:people|person)))"
    rf"(?: (?:at )?home| {_HERE}| in| (?P<qualifiers>.+))?"
)


def match_scene_question(text: str, sentence: str) -> SceneQuestion | None:
    """Return the description, list or search that `sentence`, the tokens of `text`, asks for."""
    for regex in _DESCRIPTION_PATTERNS:
        if match := regex.fullmatch(sentence):
            room_phrase = match.groupdict().get("room")
            room = find_room(room_phrase) if room_phrase else None
            if room or not room_phrase:
                return SceneQuestion(text, None, _UNSUPPORTED_REASON, "description", room)
    for regex in _LIST_PATTERNS:
        if (match := regex.fullmatch(sentence)) and (subject := _read_qualifiers(match)):
            return SceneQuestion(text, subject, _UNSUPPORTED_REASON, "list", subject.room, "list")
    if (match := _SEARCH.fullmatch(sentence)) and (subject := _read_qualifiers(match)):
        subject = replace(subject, name=PERSON_NAME, phrase=PERSON_NAME)
        is_negated = bool(match["negation"])
        return SceneQuestion(
            text, subject, _UNSUPPORTED_REASON, "search", subject.room, "exist", is_negated
        )
    return None


def _read_qualifiers(match: re.Match[str]) -> Target | None:
    slots = match.groupdict()
    clause = slots["qualifiers"] and f"that is {slots['qualifiers']}"
    phrase = " ".join(filter(None, (slots.get("color"), GENERIC_NOUN, clause)))
    target = read_whole_target(phrase.split())
    return target if target and not (target.name or target.labels) else None
