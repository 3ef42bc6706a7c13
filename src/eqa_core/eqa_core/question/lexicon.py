"""Lookup of object and room labels by phrase."""

import difflib
from collections.abc import Iterable, Mapping

from eqa_core.labels import OBJECTS, ROOMS
from eqa_core.question.synonyms import (
    AMBIGUOUS_TERMS,
    CATEGORIES_BY_TERM,
    OBJECT_SYNONYMS,
    ROOM_SYNONYMS,
    SUBTYPES,
)
from eqa_core.question.target import Target
from eqa_core.question.tokenizer import split_words

MAX_NAME_WORDS = 4
MAX_SUGGESTIONS = 3
MAX_FUZZY_MATCHES = 6  # several phrases can map to one label
MIN_SUGGESTION_SIMILARITY = 0.75  # difflib ratio


def pluralize(phrase: str) -> str:
    """Return the English plural of `phrase`."""
    if phrase.endswith("shelf"):
        return phrase[:-1] + "ves"
    if phrase.endswith(("s", "x", "ch", "sh")):
        return phrase + "es"
    if phrase.endswith("y") and phrase[-2] not in "aeiou":
        return phrase[:-1] + "ies"
    return phrase + "s"


class Lexicon:
    """A mapping from phrases to labels that ignores spaces: "book shelf" equals "bookshelf"."""

    def __init__(self, labels: Iterable[str], synonyms: Mapping[str, str], plurals: bool) -> None:
        self.words: set[str] = set()
        self._labels: dict[str, str] = {}
        for label in labels:
            label_synonyms = synonyms[label].split(", ") if label in synonyms else []
            for phrase in (label, *label_synonyms):
                for form in (phrase, pluralize(phrase)) if plurals else (phrase,):
                    words = form.split() if "/" not in form else split_words(form)
                    self._labels["".join(words)] = label
                    self.words.update([*words, "".join(words)])

    def find_label(self, phrase: str) -> str | None:
        """Return the label for `phrase`, or None if it is unknown."""
        return self._labels.get(phrase.replace(" ", ""))

    def suggest_labels(self, phrase: str) -> list[str]:
        """Return labels that share a word with `phrase` or have similar spelling, best first."""
        word_matches = [self.find_label(word) for word in phrase.split()]
        fuzzy_matches = difflib.get_close_matches(
            phrase.replace(" ", ""), self._labels, MAX_FUZZY_MATCHES, MIN_SUGGESTION_SIMILARITY
        )
        containing_labels = [label for label in self._labels.values() if phrase in label.split()]
        labels = [*word_matches, *containing_labels, *map(self.find_label, fuzzy_matches)]
        return [label for label in dict.fromkeys(labels) if label][:MAX_SUGGESTIONS]


OBJECT_LEXICON = Lexicon(OBJECTS, OBJECT_SYNONYMS, plurals=True)
# "In the bedrooms" asks about several rooms, so rooms have no plurals.
ROOM_LEXICON = Lexicon(ROOMS, ROOM_SYNONYMS, plurals=False)
AMBIGUOUS_LEXICON = Lexicon(AMBIGUOUS_TERMS, {}, plurals=True)
CATEGORY_LEXICON = Lexicon(CATEGORIES_BY_TERM, {}, plurals=True)
_SUBTYPE_SYNONYMS = {
    subtype: phrases for subtypes in SUBTYPES.values() for subtype, phrases in subtypes.items()
}
SUBTYPE_LEXICON = Lexicon(_SUBTYPE_SYNONYMS, _SUBTYPE_SYNONYMS, plurals=True)


def find_class_target(phrase: str) -> Target | None:
    """Return the class, subtype or category that the whole of `phrase` names, or None."""
    if label := OBJECT_LEXICON.find_label(phrase):
        return Target((label,), subtype=SUBTYPE_LEXICON.find_label(phrase))
    term = CATEGORY_LEXICON.find_label(phrase)
    return Target(CATEGORIES_BY_TERM[term]) if term else None
