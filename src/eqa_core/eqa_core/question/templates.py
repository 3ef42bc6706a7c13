"""VideoNavQA's 28 question templates, in the benchmark's order, and their functional programs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from string import Formatter
from typing import Any, NamedTuple

from eqa_core.labels import OBJECTS
from eqa_core.question.lexicon import find_class_target, pluralize
from eqa_core.question.programs import NEAR, Program
from eqa_core.question.target import Target

CATEGORIES = (
    "equals_attr", "compare_count", "compare_size", "exist",
    "count", "query_color", "query_obj", "query_room",
)  # fmt: skip
BINARY_CATEGORIES = CATEGORIES[:4]
RELATIONS = ("on", "next to")
INVARIANT_PLURALS = ("plates", "gym equipment")
FILTER_FUNCTIONS = ("with_label", "with_color", "in_kind")  # one per NounPhrase field
ALL_OBJECTS = ("things",)
ALL_ROOMS = ("rooms",)


class NounPhrase(NamedTuple):
    """An object description, such as "red chair located in the kitchen". None matches any value."""

    label: str | None = None  # a class, a subtype or a category
    color: str | None = None
    room: str | None = None

    def to_text(self, plural: bool = False, noun: str = "thing") -> str:
        """Return the phrase in English. `noun` is used if `label` is None."""
        noun = self.label or noun
        noun = pluralize(noun) if plural and noun not in INVARIANT_PLURALS else noun
        return " ".join(
            filter(None, (self.color, noun, self.room and f"located in the {self.room}"))
        )

    def to_target(self) -> Target:
        target = (self.label and find_class_target(self.label)) or Target()
        phrase = self._replace(room=None).to_text()
        return replace(target, color=self.color, room=self.room, phrase=phrase)

    @cache  # noqa: B019  # the set of phrases is finite
    def to_filter_program(self) -> Program:
        """Return a program that selects the matching objects."""
        return compile_target(self.to_target())

    @property
    def unique_program(self) -> Program:
        """A program that selects the only matching object."""
        return ("unique", self.to_filter_program())


def compile_target(target: Target) -> Program:
    """Return a program that selects the objects that match `target`, which has no name."""
    branches = []
    for label in target.labels or (None,):
        objects: Program = ALL_OBJECTS
        values = label, target.color, target.room
        for function, value in zip(FILTER_FUNCTIONS, values, strict=True):
            objects = (function, objects, value) if value else objects
        branches.append(objects)
    objects = ("union", *branches) if len(branches) > 1 else branches[0]
    if target.subtype:
        objects = ("with_subtype", objects, target.subtype)
    if target.relation:
        preposition, anchor = target.relation
        relation = NEAR if preposition == "next to" else preposition
        objects = ("related_to_any", objects, relation, compile_target(anchor))
    if target.exclusion:
        excluded = replace(target.exclusion, labels=target.labels)
        objects = ("exclude", objects, compile_target(excluded))
    return objects


def extract_noun_phrases(program: Program) -> list[NounPhrase]:
    """Return the noun phrases from which `program` was built, with classes for their nouns."""
    filters: dict[str, str] = {}
    while program[0] in FILTER_FUNCTIONS:
        filters[program[0]], program = program[2], program[1]
    phrases = [NounPhrase(*map(filters.get, FILTER_FUNCTIONS))] if filters else []
    return phrases + [
        phrase
        for part in program[1:]
        if isinstance(part, tuple)
        for phrase in extract_noun_phrases(part)
    ]


class Template(NamedTuple):
    category: str
    format_string: str  # field names are keys of SLOT_FORMATTERS
    build_program: Callable[..., Program]  # takes the slot values in order

    @property
    def slot_types(self) -> list[str]:
        return [
            slot_type for _, slot_type, _, _ in Formatter().parse(self.format_string) if slot_type
        ]

    def format_question(self, values: Sequence[Any]) -> str:
        """Return the question text, given one value per slot."""
        text, remaining_values = "", list(values)
        for literal, slot_type, _, _ in Formatter().parse(self.format_string):
            text += literal + (
                SLOT_FORMATTERS[slot_type](remaining_values.pop(0)) if slot_type else ""
            )
        return f"{text}?"


def add_article(literal: str) -> str:
    """Return `literal` after "a" or "an"."""
    return f"{'an' if literal[0] in 'aeiox' else 'a'} {literal}"


# Slot type to formatter. The "thing" and "things" slots take a NounPhrase without a label.
SLOT_FORMATTERS: dict[str, Callable[[Any], str]] = {
    "one": NounPhrase.to_text,
    "many": lambda phrase: phrase.to_text(plural=True),
    "any": lambda phrase: add_article(phrase.to_text()),
    "thing": NounPhrase.to_text,
    "things": lambda phrase: phrase.to_text(plural=True),
    "other": lambda phrase: phrase.to_text(noun="one"),
    "each": lambda phrases: " and the ".join(phrase.to_text() for phrase in phrases),
    "several": lambda phrases: " and ".join(add_article(phrase.to_text()) for phrase in phrases),
    "label": add_article,
    "labels": lambda label: NounPhrase(label).to_text(plural=True),
    "trait": lambda phrase: phrase.color or f"located in the {phrase.room}",
    "color": str,
    "room": str,
    "a_room": add_article,
    "rooms": lambda kinds: " and ".join(map(add_article, kinds)),
    "kinds": pluralize,
    "relation": str,
    "more": str,
    "bigger": str,
}


def _select_distinct(*phrases: NounPhrase) -> Program:
    return ("distinct", *(phrase.unique_program for phrase in phrases))


def _select_related(phrase: NounPhrase, word: str, anchor: NounPhrase) -> Program:
    """Return a program for a one-element list of the object related to `anchor`."""
    return (
        "distinct",
        ("unique", ("related", phrase.to_filter_program(), word, anchor.unique_program)),
    )


def _query_room_kinds(objects: Program) -> Program:
    return ("kinds", ("rooms_of", objects))


def _select_rooms(kind: str) -> Program:
    return ("with_kind", ALL_ROOMS, kind)


def _select_containing_rooms(phrase: NounPhrase) -> Program:
    return ("rooms_of", phrase.to_filter_program())


def _count_objects(phrase: NounPhrase) -> Program:
    return ("count", phrase.to_filter_program())


def _compare_sizes(first: Program, word: str, second: Program) -> Program:
    operands = (first, second) if word == "bigger" else (second, first)
    return ("larger_than", ("distinct", *operands))


def _select_nonempty(phrase: NounPhrase) -> Program:
    return ("nonempty", phrase.to_filter_program())


def _select_in_room(phrase: NounPhrase, kind: str) -> Program:
    if not phrase.room:
        return phrase._replace(room=kind).to_filter_program()
    return ("in_kind", phrase.to_filter_program(), kind)


def _check_all_have_label(objects: Program, label: str) -> Program:
    if label in OBJECTS:
        return ("all_equal", ("labels", objects), label)
    return ("equal", ("count", ("exclude", objects, NounPhrase(label).to_filter_program())), 0)


# fmt: off
TEMPLATES = [Template(*row) for row in (
    ("equals_attr", "are all {many} {color}",
     lambda a, color: ("all_equal", ("colors", _select_nonempty(a)), color)),
    ("equals_attr", "are all {many} in the {room}",
     lambda a, kind: ("all_equal", _query_room_kinds(_select_nonempty(a)), kind)),
    ("equals_attr", "are all {things} {labels}",
     lambda a, label: _check_all_have_label(_select_nonempty(a), label)),
    ("equals_attr", "are both the {one} and the {one} {color}",
     lambda a, b, color: ("all_equal", ("colors", _select_distinct(a, b)), color)),
    ("equals_attr", "are both the {one} and the {one} in the {room}",
     lambda a, b, kind: ("all_equal", _query_room_kinds(_select_distinct(a, b)), kind)),
    ("equals_attr", "are the {one} and the {one} the same color",
     lambda a, b: ("equal", ("count", ("colors", _select_distinct(a, b))), 1)),
    ("compare_count", "are there {more} {many} than {many}",
     lambda word, a, b: (
         "greater_than", *map(_count_objects, (a, b) if word == "more" else (b, a)))),
    ("compare_count", "are there as many {many} as there are {many}",
     lambda a, b: ("equal", _count_objects(a), _count_objects(b))),
    ("count", "how many {many} are in the room containing the {one}",
     lambda a, b: ("count", ("with_room", a.to_filter_program(),
                             ("unique", ("rooms_of", _select_distinct(b)))))),
    ("count", "how many {many} are in the {room}",
     lambda a, kind: ("count", _select_in_room(a, kind))),
    ("count", "how many {labels} are {trait}",
     lambda label, a: _count_objects(a._replace(label=label))),
    ("count", "how many rooms have {many}", lambda a: ("count", _select_containing_rooms(a))),
    ("compare_size", "is the {one} {bigger} than the {other}",
     lambda a, word, b: _compare_sizes(a.unique_program, word,
                                       b._replace(label=b.label or a.label).unique_program)),
    ("equals_attr", "is the {thing} {relation} the {one} {label}",
     lambda a, word, b, label: _check_all_have_label(_select_related(a, word, b), label)),
    ("compare_size", "is the {room} {bigger} than the {room}",
     lambda a, word, b: _compare_sizes(("unique", _select_rooms(a)), word,
                                       ("unique", _select_rooms(b)))),
    ("exist", "is there {any}", lambda a: ("exist", a.to_filter_program())),
    ("exist", "is there {a_room}", lambda kind: ("exist", _select_rooms(kind))),
    ("exist", "is there a room that has {several}",
     lambda phrases: ("exist", ("intersect", *map(_select_containing_rooms, phrases)))),
    ("exist", "is there {several} in the {room}",
     lambda phrases, kind: ("exist", *(_select_in_room(a, kind) for a in phrases))),
    ("exist", "is there {several}",
     lambda phrases: ("exist", *(a.to_filter_program() for a in phrases))),
    ("exist", "is there {rooms}", lambda kinds: ("exist", *map(_select_rooms, kinds))),
    ("query_color", "what color is the {one} {relation} the {one}",
     lambda a, word, b: ("unique", ("colors", _select_related(a, word, b)))),
    ("query_color", "what color is the {one}",
     lambda a: ("unique", ("colors", _select_distinct(a)))),
    ("query_obj", "what is the {thing} {relation} the {one}",
     lambda a, word, b: ("unique", ("labels", _select_related(a, word, b)))),
    ("query_obj", "what is the {thing}", lambda a: ("unique", ("labels", _select_distinct(a)))),
    ("query_room", "where are the {each}",
     lambda phrases: ("unique", _query_room_kinds(_select_distinct(*phrases)))),
    ("query_room", "where is the {one} {relation} the {one}",
     lambda a, word, b: ("unique", _query_room_kinds(_select_related(a, word, b)))),
    ("query_room", "where is the {one}",
     lambda a: ("unique", _query_room_kinds(_select_distinct(a)))),
)]
# Common question forms that are not in the benchmark.
EXTRA_TEMPLATES = [Template(*row) for row in (
    ("count", "how many {many}", _count_objects),
    ("count", "how many {things}", _count_objects),
    ("count", "how many {things} are in the {room}",
     lambda a, kind: ("count", _select_in_room(a, kind))),
    ("count", "how many {kinds}", lambda kind: ("count", _select_rooms(kind))),
    ("count", "how many rooms", lambda: ("count", ALL_ROOMS)),
    ("equals_attr", "is the {one} {color}",
     lambda a, color: ("all_equal", ("colors", _select_distinct(a)), color)),
    ("equals_attr", "is the {one} in the {room}",
     lambda a, kind: ("all_equal", _query_room_kinds(_select_distinct(a)), kind)),
)]
# fmt: on
