"""Correction of unambiguous single-edit spelling errors."""

from functools import cache
from string import ascii_lowercase
from typing import TYPE_CHECKING

from eqa_core.question.lexicon import AMBIGUOUS_LEXICON, OBJECT_LEXICON, ROOM_LEXICON
from eqa_core.question.word_classes import (
    ABSTRACT_NOUNS,
    ADJECTIVES,
    CANONICAL_COLORS,
    FUNCTION_WORDS,
    GENERIC_NOUNS,
    HOUSEHOLD_NOUNS,
    NUMERALS,
    PART_NOUNS,
    PREDICATE_VERBS,
    RELATIONAL_NOUNS,
    is_in_word_set,
    make_word_set,
)

if TYPE_CHECKING:
    from spellchecker import SpellChecker

_NAME_WORDS = OBJECT_LEXICON.words | ROOM_LEXICON.words | AMBIGUOUS_LEXICON.words | HOUSEHOLD_NOUNS
# A false correction to one of these cannot change the target, and must still parse.
_QUESTION_WORDS = make_word_set(
    "what where which color colour room located next above below beside under underneath beneath "
    "please the many there how anyone describe stop return count more than"
)
_CORRECTIONS = FUNCTION_WORDS.union(_NAME_WORDS, _QUESTION_WORDS, CANONICAL_COLORS)
# Common words that need no dictionary, which takes 0.3 s to load.
_KNOWN_WORDS = _CORRECTIONS.union(
    ABSTRACT_NOUNS,
    ADJECTIVES,
    GENERIC_NOUNS,
    NUMERALS,
    PART_NOUNS,
    PREDICATE_VERBS,
    RELATIONAL_NOUNS,
    make_word_set("see tell find leave list know check take turn turned than fewer less cat dog"),
)
_MIN_WORD_LENGTH = 3
_MIN_NAME_LENGTH = 4  # shorter strings have too many neighbours at edit distance 1
_MAX_WORD_LENGTH = max(map(len, _NAME_WORDS)) + 1


@cache
def _load_dictionary() -> "SpellChecker":
    """Load lazily: only a word that is one edit from a known word needs the dictionary."""
    from spellchecker import SpellChecker

    return SpellChecker()


def _generate_candidates(word: str) -> list[set[str]]:
    """Return sets of strings at edit distance 1, in decreasing order of edit probability."""
    splits = [(word[:index], word[index:]) for index in range(len(word) + 1)]
    transposed = {head + tail[1] + tail[0] + tail[2:] for head, tail in splits if len(tail) > 1}
    deduplicated = {head + tail[1:] for head, tail in splits if tail and head.endswith(tail[0])}
    inserted = {head + letter + tail for head, tail in splits for letter in ascii_lowercase}
    replaced = {
        head + letter + tail[1:] for head, tail in splits for letter in (*ascii_lowercase, "")
    }
    return [transposed | deduplicated, inserted, replaced]


def correct_spelling(word: str) -> str:
    """Return the unique correction of `word`, or `word` itself if there is none.

    Words in the English dictionary are never changed.
    """
    is_correctable = word.isascii() and word.isalpha()
    if not (is_correctable and _MIN_WORD_LENGTH <= len(word) <= _MAX_WORD_LENGTH):
        return word
    if is_in_word_set(word, _KNOWN_WORDS) and not word.endswith("ss"):
        return word
    candidate_sets = _generate_candidates(word)
    if all(map(_CORRECTIONS.isdisjoint, candidate_sets)) or word in _load_dictionary():
        return word
    for candidates in candidate_sets:
        if question_words := candidates & _QUESTION_WORDS:
            is_unique = len(question_words) == 1 or question_words == {"color", "colour"}
            return min(question_words) if is_unique else word
        known_words = {
            candidate
            for candidate in candidates
            if candidate in _CORRECTIONS or candidate in _load_dictionary()
        }
        if not known_words:
            continue
        labels = {OBJECT_LEXICON.find_label(candidate) or candidate for candidate in known_words}
        if len(word) >= _MIN_NAME_LENGTH and len(labels) == 1 and known_words <= _CORRECTIONS:
            return min(known_words)
        break
    return word
