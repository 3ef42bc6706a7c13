"""The parser from tour questions to functional programs.

Labels are first replaced by tags, such as "<label:chair>", so that each template compiles to a
short regular expression.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache
from string import Formatter
from typing import Any

from eqa_core.question.grammar import strip_filler_phrases, tokenize_question
from eqa_core.question.lexicon import MAX_NAME_WORDS, ROOM_LEXICON, find_class_target
from eqa_core.question.model import TourQuestion
from eqa_core.question.programs import Program, find_arguments
from eqa_core.question.spelling import correct_spelling
from eqa_core.question.target import Target
from eqa_core.question.templates import EXTRA_TEMPLATES, TEMPLATES, NounPhrase
from eqa_core.question.word_classes import CANONICAL_COLORS

_REWRITE_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r" ,", ""),
        (r"\bcolour", "color"),
        (r"\b(?:my|our|your|this)\b", "the"),
        (r"\b(?:an|any|some)\b", "a"),
        (r"\b(?:object|item)(s?)\b", r"thing\1"),
        (r"\blarger\b", "bigger"),
        (r"\bless\b", "fewer"),
        (r"\bon top of\b", "on"),
        (r"\bbeside\b", "next to"),
        (r"(?<!in the )(<room:[^>]+>) (<label:[^>]+>)", r"\2 located in the \1"),
        (r"^(?:count(?: all)?(?: the)?|(?:what is )?the number of|number of) ", "how many "),
        (
            r"^(?:do (?:i|we|you) have|have (?:i|we) got|can you see|does the house have) ",
            "is there ",
        ),
        (r"^does (the <room:[^>]+>) (?:have|contain) (.+)", r"is there \2 in \1"),
        (r"^are there (?!more |fewer |as many )(?:a )?", "is there a "),
        (r"^are all (?:of )?the ", "are all "),
        (r"^(how many .+) does (the <room:[^>]+>) (?:have|contain)$", r"\1 are in \2"),
        (r"^(how many .+?) (?:(?:are|is) there|do (?:i|we|you) (?:have|see)|can you see)\b", r"\1"),
        (r"^(how many .+) are$", r"\1"),
        (r" (?:here|anywhere|in total|altogether)$", ""),
    )
]
_TAG = re.compile(r"<(\w+):([^>]+)>")


def _make_tag_pattern(slot_type: str) -> str:
    return f"<{slot_type}:[^>]+>"


def _build_slot_patterns(room_connector: str) -> dict[str, str]:
    """Return the regex of each slot type. `room_connector` joins a noun and its room."""
    room_modifier = f"{room_connector} the {_make_tag_pattern('room')}"

    def make_phrase_pattern(noun: str) -> str:
        return f"(?:{_make_tag_pattern('color')} )?{noun}(?: {room_modifier})?"

    labelled, room = make_phrase_pattern(_make_tag_pattern("label")), _make_tag_pattern("room")
    return {
        **dict.fromkeys(("one", "many"), labelled),
        **dict.fromkeys(("thing", "things"), make_phrase_pattern("things?")),
        "any": f"a {labelled}",
        "other": make_phrase_pattern(f"(?:one|{_make_tag_pattern('label')})"),
        "each": f"{labelled}(?: and (?:the )?{labelled})+",
        "several": f"a {labelled}(?: (?:and )?a {labelled})*",
        "label": f"a {_make_tag_pattern('label')}",
        "labels": _make_tag_pattern("label"),
        "trait": f"{_make_tag_pattern('color')}|{room_modifier}",
        "color": _make_tag_pattern("color"),
        "room": room,
        "a_room": f"a {room}",
        "rooms": f"a {room}(?: (?:and )?a {room})+",
        "kinds": _make_tag_pattern("rooms"),
        "relation": "on|next to",
        "more": "more|fewer",
        "bigger": "bigger|smaller",
    }


def _parse_noun_phrase(text: str) -> NounPhrase:
    return NounPhrase(**dict(_TAG.findall(text)))


def _parse_tag_values(text: str) -> list[str]:
    return [name for _, name in _TAG.findall(text)]


_SLOT_PARSERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(
        ("one", "many", "thing", "things", "any", "other", "trait"), _parse_noun_phrase
    ),
    **dict.fromkeys(
        ("each", "several"), lambda text: list(map(_parse_noun_phrase, re.split(" and | a ", text)))
    ),
    **dict.fromkeys(
        ("label", "labels", "color", "room", "a_room", "kinds"),
        lambda text: _parse_tag_values(text)[0],
    ),
    "rooms": _parse_tag_values,
}


@cache
def _build_template_patterns() -> list[tuple[int, frozenset[str], str]]:
    """Return each template's index, literal words and pattern, in priority order.

    A bare "in the kitchen" attaches to a noun only if no template matches it as a room slot.
    """
    regexes = []
    for room_connector in ("located in", "(?:located |that is |that are )?in"):
        patterns = _build_slot_patterns(room_connector)
        for index, template in enumerate(TEMPLATES + EXTRA_TEMPLATES):
            segments = list(Formatter().parse(template.format_string))
            pattern = "".join(
                literal + (f"({patterns[slot_type]})" if slot_type else "")
                for literal, slot_type, _, _ in segments
            )
            literals = frozenset(word for literal, *_ in segments for word in literal.split())
            regexes.append((index, literals, pattern))
    return regexes


def parse_tour(text: str) -> TourQuestion | None:
    """Return the tour question parsed from `text`, or None unless all tokens match a template."""
    words = tokenize_question(text)
    return match_tour_template([correct_spelling(word) for word in words])


def match_tour_template(words: list[str]) -> TourQuestion | None:
    """Return the question of the first template that matches all of `words`, or None."""
    if any("<" in word for word in words):
        return None
    sentence = _tag_labels(strip_filler_phrases(" ".join(words)).split())
    for pattern, replacement in _REWRITE_RULES:
        sentence = pattern.sub(replacement, sentence)
    tokens = set(sentence.split())
    for index, literals, template_pattern in _build_template_patterns():
        # Compiling every pattern would take longer than answering from a stored map.
        if literals <= tokens and (match := re.fullmatch(template_pattern, sentence)):
            template = (TEMPLATES + EXTRA_TEMPLATES)[index]
            fields = zip(template.slot_types, match.groups(), strict=True)
            values = [_SLOT_PARSERS.get(slot_type, str)(field) for slot_type, field in fields]
            subjects = [
                phrase.to_target()
                for value in values
                for phrase in (value if isinstance(value, list) else [value])
                if isinstance(phrase, NounPhrase)
            ]
            if template.slot_types == ["labels", "trait"]:
                subjects = [values[1]._replace(label=values[0]).to_target()]
            text, program = template.format_question(values), template.build_program(*values)
            return build_tour_question(text, template.category, program, subjects)
    return None


def build_tour_question(
    text: str, kind: str, program: Program, subjects: Sequence[Target]
) -> TourQuestion:
    """Return the question, with the first class and the first room type of `program`."""
    target = next(iter(find_arguments(program, "with_label")), None)
    rooms = find_arguments(program, "in_kind") + find_arguments(program, "with_kind")
    return TourQuestion(text, kind, program, target, next(iter(rooms), None), tuple(subjects))


def _tag_labels(words: list[str]) -> str:
    """Replace labels with tags, by longest match: "kitchen cabinet" is not "kitchen"."""
    tags: list[str] = []
    while words:
        for length in range(min(MAX_NAME_WORDS, len(words)), 0, -1):
            phrase = " ".join(words[:length])
            target, room = find_class_target(phrase), ROOM_LEXICON.find_label(phrase)
            candidates = {
                "color": CANONICAL_COLORS.get(phrase),
                "label": not (room and tags[-2:] == ["in", "the"]) and target and target.noun,
                "room": room,
                "rooms": phrase.endswith("s") and ROOM_LEXICON.find_label(phrase[:-1]),
            }
            if tag := next(
                (f"<{slot_type}:{name}>" for slot_type, name in candidates.items() if name), None
            ):
                break
        tags.append(tag or words[0])
        words = words[length:]
    return " ".join(tags)
