"""Questions about the existence, number, colour, room or relation of any noun phrase."""

import re
from dataclasses import replace
from typing import NamedTuple

from eqa_core.question.grammar import match_fixed_form
from eqa_core.question.model import PREPOSITIONS, Question, TourQuestion
from eqa_core.question.noun_phrases import (
    find_room,
    merge_qualifiers,
    read_whole_target,
)
from eqa_core.question.parse_errors import (
    make_unknown_object_error,
    make_unknown_room_error,
    quote_phrase,
)
from eqa_core.question.programs import Program
from eqa_core.question.target import GENERIC_NOUN, Target
from eqa_core.question.templates import compile_target
from eqa_core.question.tour_grammar import build_tour_question
from eqa_core.question.word_classes import ARTICLES

SURFACE_NAMES = ("floor", "wall")  # anchors that need no detection

_SCOPE = r"(?: (?:in |around )?here| anywhere| around| in total| altogether| at all"
_SCOPE += r"|(?: are)?(?: at)? home"
_SCOPE += r"| visible| in (?:the|this) (?:picture|photo|image|video|scene|view))*"
_EXIST = re.compile(
    r"(?:(?:is|are)(?: n't)? there|there (?:is|are)|(?:do|have|can|did)(?: n't)? (?:i|we|you)"
    r"(?= (?:not )?(?:have|got|see|own))"
    r"|does the (?:house|home|flat|apartment)(?= have)|(?=any(?:thing)? ))"
    r" ?(?:(?P<negation>not|n't) )?(?:(?:have|got|see|own) )?(?:still |really )?"
    rf"(?P<no>no(?: |(?=thing)))?(?P<object>.+?){_SCOPE}"
)
_COUNT = re.compile(
    rf"(?:how many(?: of)?|count|(?:what is )?(?:the )?number of) (?P<object>.+?){_SCOPE}"
)
_COUNT_VERB = re.compile(
    r" (?:(?:are|is) there|there are|(?:do |can )?(?:i|we|you) (?:have|see|own)"
    r"|have (?:i|we) got)\b"
)
_ROOM_HAS = re.compile(r"(?P<start>how many .+ )?does (?P<room>.+?) (?:have|contain)(?P<end> .+)?")
_PREDICATION = re.compile(r"(?P<verb>is|are)(?: n't)? (?P<rest>.+)")
_CARDINAL = re.compile(
    r"\b(?:\d+|one|two|three|four|five|six|seven|eight|nine|ten|many|more|both"
    r"|several|few)\b"
)


class TargetForm(NamedTuple):
    """A question that consists of a known form and one noun phrase."""

    form: str  # location, color, preposition, exist, count or attribute
    target: Target
    is_negated: bool = False
    preposition: str | None = None
    predicate: Target | None = None  # of an attribute question: qualifiers only
    is_plural: bool = False  # whether `predicate` must hold for every match


def match_target_form(sentence: str) -> TargetForm | None:
    """Return the form and the target of `sentence`, or None unless every word is accounted for."""
    if fixed := match_fixed_form(sentence):
        target = read_whole_target(fixed.object_phrase.split())
        for room in map(find_room, fixed.room_phrases):
            target = merge_qualifiers(target, Target(room=room)) if target and room else None
        if target:
            return TargetForm(fixed.kind, target, preposition=fixed.preposition)
    if (match := _ROOM_HAS.fullmatch(sentence)) and find_room(match["room"]):
        sentence = f"{match['start'] or 'is there'}{match['end'] or 'are'} in {match['room']}"
    if match := _COUNT.fullmatch(sentence):
        phrase = re.sub(r" (are|is) ", r" that \1 ", _COUNT_VERB.sub("", match["object"]), count=1)
        phrase = phrase.replace("that that", "that")
        target = read_whole_target(phrase.split())
        return TargetForm("count", target) if target else None
    if (match := _EXIST.fullmatch(sentence)) and not _CARDINAL.search(match["object"]):
        target = read_whole_target(re.sub(r"^anything\b", GENERIC_NOUN, match["object"]).split())
        if target:
            return TargetForm("exist", target, bool(match["negation"]) != bool(match["no"]))
    if match := _PREDICATION.fullmatch(sentence):
        return _match_predication(match["rest"].split(), match["verb"] == "are")
    return None


def _match_predication(words: list[str], is_plural: bool) -> TargetForm | None:
    """Split "the lamp beside the bed red" into the longest subject and a predicate."""
    if words[0] not in ARTICLES or "and" in words:
        return None
    for index in range(len(words) - 1, 1, -1):
        is_negated = words[index] == "not"
        predicate = read_whole_target([GENERIC_NOUN, "that", "is", *words[index + is_negated :]])
        if predicate and not predicate.exclusion and (target := read_whole_target(words[:index])):
            return TargetForm("attribute", target, is_negated, None, predicate, is_plural)
    return None


def find_unsupported_reason(match: TargetForm) -> str | None:
    """Return why a scene graph without crops cannot answer `match`, or None if it can."""
    target, is_tour = match.target, match.form in ("exist", "count", "attribute")
    if not (target.labels or target.name or (is_tour and target != Target())):
        return "It names no object."
    if match.form == "location" and target.room:
        return (
            f"The answer to a location question is a room, and this one names the {target.room}. "
            "Omit the room."
        )
    predicate = match.predicate or Target()
    return find_unresolvable_reason(target, is_tour) or find_unresolvable_reason(predicate, is_tour)


def find_unresolvable_reason(target: Target, is_tour: bool = False) -> str | None:
    """Return why `target` cannot be matched without crops, or None if it can.

    A tour's program supports fewer qualifiers than a search for one object.
    """
    anchors = target.list_anchors()
    for item in (target, *anchors):
        if item.name and (is_tour or item is target or item.name not in SURFACE_NAMES):
            if item.labels:
                return _format_omission(item.name.split()[0])
            return str(make_unknown_object_error(item.name, item.name))
        if item.part:
            return f"{quote_phrase(item.phrase)} is a part of an object, and the map has no parts."
        if item.modifiers:
            return _format_omission(item.modifiers[0])
        for relation in (item.relation, item.exclusion and item.exclusion.relation):
            if relation and relation.preposition not in (*PREPOSITIONS, *["with"] * (not is_tour)):
                if relation.preposition == "in" and relation.anchor.name:
                    return str(make_unknown_room_error(relation.anchor.name, relation.anchor.name))
                return "The only relations supported are on, above, below and next to."
    return None


def _format_omission(word: str) -> str:
    return f"The map does not record whether an object is {quote_phrase(word)}. Omit that word."


def build_question(text: str, match: TargetForm) -> Question | TourQuestion:
    """Return the question for `match`, which a scene graph can answer."""
    target = match.target
    if match.form in ("location", "color", "preposition"):
        return Question.from_target(match.form, target, match.preposition)
    objects = compile_target(target)
    program: Program = (match.form, objects)
    if match.predicate:
        selected = compile_target(replace(match.predicate, labels=target.labels))
        program = ("exist", ("intersect", ("nonempty", objects), selected))
        if match.is_plural:
            program = ("equal", ("count", ("exclude", ("nonempty", objects), selected)), 0)
    kind = "equals_attr" if match.predicate else match.form
    question = build_tour_question(
        text, kind, ("not", program) if match.is_negated else program, [target]
    )
    return replace(question, room=target.room)
