"""A recursive-descent reader of noun phrases.

A run of content words is one name. It has a class only if the whole name, apart from its colour,
room and adjectives, is in the lexicon: "hair dryer" is not a dryer.
"""

from collections.abc import Sequence
from dataclasses import replace

from eqa_core.question.lexicon import MAX_NAME_WORDS, ROOM_LEXICON, find_class_target
from eqa_core.question.target import Relation, Target
from eqa_core.question.word_classes import (
    ABSTRACT_NOUNS,
    ADJECTIVES,
    ARTICLES,
    BE_VERBS,
    CANONICAL_COLORS,
    COLOR_COMPOUND_HEADS,
    DETERMINERS,
    FIXTURE_NOUNS,
    FUNCTION_WORDS,
    GENERIC_NOUNS,
    MATERIALS,
    NUMERALS,
    PART_NOUNS,
    PREDICATE_VERBS,
    RELATIONAL_NOUNS,
    SHADE_ADJECTIVES,
    SPATIAL_PREPOSITIONS,
    is_adverb,
    is_in_word_set,
    is_participle,
    make_word_set,
)

MAX_RELATION_DEPTH = 3  # "the cup on the table beside the sofa" has 2
MAX_POSSESSIVE_COUNT = 3  # each one reads the rest of the phrase again
MAX_PREPOSITION_WORDS = max(len(phrase.split()) for phrase in SPATIAL_PREPOSITIONS)
_POSITION_WORDS = make_word_set(
    "located placed kept sitting standing lying hanging mounted right directly just immediately"
)
_IDIOMS = ("high chair", "hot plate", "hot tub", "flat iron")  # not an adjective and a class
_COLOR_SUFFIXES = make_word_set("colored coloured")

Words = Sequence[str]
Reading = tuple[Target, int]  # and the index of the first word after the phrase


def read_target(words: Words, start: int = 0, depth: int = 0) -> Reading | None:
    """Return the longest noun phrase at `words[start]`, with its postmodifiers, or None."""
    reading = read_base_phrase(words, start)
    while reading and (extended := read_postmodifier(words, *reading, depth)):
        reading = extended
    return reading


def read_whole_target(words: Words) -> Target | None:
    """Return the target if all of `words` form one noun phrase."""
    reading = read_target(words)
    return reading[0] if reading and reading[1] == len(words) else None


def read_room(words: Words, start: int = 0) -> tuple[str, int] | None:
    """Return the room that the noun phrase at `words[start]` names, and the index after it."""
    start += _get_word(words, start) in ARTICLES
    end = _find_name_end(words, start)
    room = ROOM_LEXICON.find_label(" ".join(words[start:end]))
    return (room, end) if room and _get_word(words, end) != "'s" else None


def find_room(phrase: str) -> str | None:
    """Return the room that all of `phrase` names, with or without an article."""
    words = phrase.split()
    reading = read_room(words)
    return reading[0] if reading and reading[1] == len(words) else None


def read_base_phrase(words: Words, start: int) -> Reading | None:
    """Return the noun phrase at `words[start]` up to its head noun, or None if it is no object."""
    while _is_determiner(_get_word(words, start)) and _get_word(words, start + 1) != "/":
        start += 1 + (_get_word(words, start + 1) == "of")
    end = _find_name_end(words, start)
    if end == start:
        return None
    name_words = list(words[start:end])
    if _get_word(words, end) == "'s" and (reading := _read_possessed(words, name_words, end + 1)):
        return reading
    if _get_word(words, end) == "of" and (reading := read_base_phrase(words, end + 1)):
        complement, complement_end = reading
        if is_in_word_set(name_words[-1], PART_NOUNS) and complement.label:
            return replace(complement, part=" ".join(name_words)), complement_end
        if is_in_word_set(name_words[-1], RELATIONAL_NOUNS | ABSTRACT_NOUNS):
            return reading if name_words[-1] in ("pair", "piece", "set") else None
        name_words, end = list(words[start:complement_end]), complement_end
    target = _interpret_name(name_words)
    return (replace(target, phrase=" ".join(name_words)), end) if target else None


def read_postmodifier(words: Words, target: Target, start: int, depth: int = 0) -> Reading | None:
    """Return `target` with the room, relation or colour that follows it at `words[start]`."""
    index = start + (_get_word(words, start) == ",")
    is_clause = _get_word(words, index) in ("that", "which") and (
        _get_word(words, index + 1) in BE_VERBS
    )
    index += 2 * is_clause
    is_negated = _get_word(words, index) in ("not", "n't")
    index += is_negated
    if (is_clause or is_negated) and (color := CANONICAL_COLORS.get(_get_word(words, index))):
        reading: Reading | None = Target(color=color), index + 1
    else:
        reading = _read_prepositional_phrase(words, index, depth)
    if reading is None:
        return None
    qualifiers, end = reading
    if is_negated:
        return None if target.exclusion else (replace(target, exclusion=qualifiers), end)
    merged = merge_qualifiers(target, qualifiers)
    return (merged, end) if merged else None


def merge_qualifiers(target: Target, qualifiers: Target) -> Target | None:
    """Return `target` with the colour, room and relation of `qualifiers`; None on a conflict."""
    for field in ("color", "room", "relation"):
        if value := getattr(qualifiers, field):
            if getattr(target, field) not in (None, value):
                return None
            target = replace(target, **{field: value})
    return target


def read_preposition(words: Words, start: int) -> tuple[str, int] | None:
    """Return the canonical form of the longest preposition at `words[start]`, and its end."""
    for end in range(min(start + MAX_PREPOSITION_WORDS, len(words)), start, -1):
        if preposition := SPATIAL_PREPOSITIONS.get(" ".join(words[start:end])):
            return preposition, end
    if _get_word(words, start) in _POSITION_WORDS:
        return read_preposition(words, start + 1)
    return None


def _read_prepositional_phrase(words: Words, start: int, depth: int) -> Reading | None:
    if not (match := read_preposition(words, start)):
        return None
    preposition, index = match
    if preposition == "in" and (room := read_room(words, index)):
        return Target(room=room[0]), room[1]
    if depth >= MAX_RELATION_DEPTH or not (reading := read_target(words, index, depth + 1)):
        return None
    anchor, end = reading
    if preposition == "with" and list(words[end : end + 2]) in (["on", "it"], ["on", "top"]):
        end += 2
    # Related objects share a room, so the room is stored once, on the outermost target.
    return Target(room=anchor.room, relation=Relation(preposition, replace(anchor, room=None))), end


def _read_possessed(words: Words, owner_words: list[str], start: int) -> Reading | None:
    """Read what follows "'s". The owner is a room, an object with a part, or a person."""
    if words[start:].count("'s") >= MAX_POSSESSIVE_COUNT:
        return None
    if not (reading := read_base_phrase(words, start)):
        return None
    target, end = reading
    if room := ROOM_LEXICON.find_label(" ".join(owner_words)):
        return replace(target, room=room), end
    owner = _interpret_name(owner_words)
    if owner and (owner.label or owner.name in ("dog", "cat")):
        compound = _interpret_name([*owner_words, *words[start:end]])
        phrase = f"{' '.join(owner_words)}'s {target.phrase}"
        return (replace(compound, phrase=phrase), end) if compound else None
    if target.label:  # the map does not know whose it is
        return replace(target, modifiers=(f"{' '.join(owner_words)}'s", *target.modifiers)), end
    return reading


def _find_name_end(words: Words, start: int) -> int:
    """Return the end of the run of content words at `start`, without a trailing predicate."""
    end = start
    while end < len(words):
        if length := _match_multiword_label(words, end):
            end += length
        elif _is_content_word(words, start, end):
            end += 1
        else:
            break
    while end > start and _is_predicate(words, start, end - 1):
        end -= 1
    return end


def _match_multiword_label(words: Words, start: int) -> int:
    """Return the length of a label with a function word in it, as "chest of drawers", or 0."""
    if words[start] in FUNCTION_WORDS - {"a"}:
        return 0
    for length in range(min(MAX_NAME_WORDS, len(words) - start), 1, -1):
        if find_class_target(" ".join(words[start : start + length])):
            return length
    return 0


def _is_content_word(words: Words, start: int, index: int) -> bool:
    word, following = words[index], _get_word(words, index + 1)
    previous = words[index - 1] if index > start else ""
    if word == "and":
        return previous in CANONICAL_COLORS and following in CANONICAL_COLORS
    if word == "can":  # "watering can", but not "what color can I see"
        return bool(previous or _get_word(words, index - 1) in ARTICLES) and (
            not following or following in FUNCTION_WORDS - {"i", "we", "you", "be"}
            or following in ADJECTIVES
        )  # fmt: skip
    if word in ("other", "another", "outside", "inside", "nearest", "closest") and not previous:
        return word in ("other", "another") or _get_word(words, index - 1) in ARTICLES
    if not word.isalnum() or word in FUNCTION_WORDS or is_adverb(word):
        return False
    if previous and not _is_modifier(previous):
        return word not in PREDICATE_VERBS and (word, following) not in (
            ("left", "of"), ("right", "of"), ("left", "open"),
        )  # fmt: skip
    return True


def _is_predicate(words: Words, start: int, index: int) -> bool:
    """Return whether `words[index]`, the last of a run, describes the name before it."""
    word = words[index]
    if find_class_target(" ".join(words[max(start, index - 1) : index + 1])):
        return False
    if word == "orange" and all(map(_is_modifier, words[start:index])):
        return False
    if index > start and not _is_modifier(words[index - 1]):
        if word in ("color", "colour", "home", "wooden", "safe"):
            return _get_word(words, index + 1) != "of"
        if word in SHADE_ADJECTIVES and _get_word(words, index + 1) in CANONICAL_COLORS:
            return bool(find_class_target(" ".join(words[start:index])))
    return _is_modifier(word) or word in PREDICATE_VERBS or word == "and"


def _is_modifier(word: str) -> bool:
    return (
        word in ADJECTIVES
        or word in CANONICAL_COLORS
        or word in ("other", "another", "non", "nearest", "closest")
        or is_participle(word)
    )


def _interpret_name(words: list[str]) -> Target | None:
    """Return the target of a run of content words; None if they name a room or no object."""
    if target := find_class_target(" ".join(words)):
        return target
    if ROOM_LEXICON.find_label(" ".join(words)):
        return None
    if len(words) > 1 and (target := _interpret_premodified_name(words)):
        return target
    head = words[words.index("of") - 1] if "of" in words else words[-1]
    if is_in_word_set(head, GENERIC_NOUNS):
        return Target() if len(words) == 1 else Target(name=" ".join(words))
    if words in (["top"], ["back"], ["outside"], ["inside"]):
        return None
    if is_in_word_set(head, ABSTRACT_NOUNS | RELATIONAL_NOUNS - PART_NOUNS - {"set"}):
        return None
    if ROOM_LEXICON.find_label(head.removesuffix("s")) and not find_class_target(head):
        return None
    owner = find_class_target(" ".join(words[:-1]))
    if owner and is_in_word_set(head, PART_NOUNS):
        return replace(owner, part=head)
    return Target(name=" ".join(words))


def _interpret_premodified_name(words: list[str]) -> Target | None:
    """Return the target if `words` start with a room, a colour, a material or an adjective."""
    for length in range(min(MAX_NAME_WORDS, len(words) - 1), 0, -1):
        phrase = " ".join(words[:length])
        # "Toilet" can name a room, but "toilet seat" is part of an object.
        if (room := ROOM_LEXICON.find_label(phrase)) and not find_class_target(phrase):
            target = _interpret_name(words[length:])
            is_fixed = target and (target.labels or is_in_word_set(words[-1], FIXTURE_NOUNS))
            return replace(target, room=room) if target and is_fixed else None
    first, second = words[:2]
    if len(words) > 2 and second in CANONICAL_COLORS:
        if first in SHADE_ADJECTIVES or CANONICAL_COLORS.get(first) == CANONICAL_COLORS[second]:
            return _interpret_name(words[1:])
        if first == "non" and (target := _interpret_name(words[2:])):
            return replace(target, exclusion=Target(color=CANONICAL_COLORS[second]))
    length = 3 if second == "and" else 2 if second in _COLOR_SUFFIXES else 1
    if length >= len(words) or not (target := _interpret_name(words[length:])):
        return None
    if first in CANONICAL_COLORS and second != "and" and not target.color:
        is_compound = is_in_word_set(second, COLOR_COMPOUND_HEADS)
        return None if is_compound else replace(target, color=CANONICAL_COLORS[first])
    if first in MATERIALS and target.labels and not target.part:
        return replace(target, name=f"{first} {target.name or words[-1]}")
    # A present participle forms a compound, as in "rocking chair" and "watering can".
    is_adjective = _is_modifier(first) or first in ("top", "bottom")
    if (
        is_adjective
        and not first.endswith("ing")
        and f"{first} {second}".removesuffix("s") not in _IDIOMS
    ):
        if target.name and first not in CANONICAL_COLORS:
            return replace(target, name=f"{first} {target.name}")
        return replace(target, modifiers=(" ".join(words[:length]), *target.modifiers))
    return None


def _is_determiner(word: str) -> bool:
    """Return whether `word` can precede a name without changing what it refers to."""
    is_restrictive = word in ("no", "other", "another")
    return (word in DETERMINERS and not is_restrictive) or word in NUMERALS or word.isdigit()


def _get_word(words: Words, index: int) -> str:
    return words[index] if 0 <= index < len(words) else ""
