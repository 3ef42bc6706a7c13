"""The object that a noun phrase refers to, with its qualifiers."""

from dataclasses import dataclass, field
from typing import NamedTuple

from eqa_core.question.synonyms import CATEGORIES_BY_TERM

GENERIC_NOUN = "thing"  # of a target that has qualifiers only


class Relation(NamedTuple):
    """The target is `preposition` the `anchor`. Only PREPOSITIONS are edges of a scene graph."""

    preposition: str
    anchor: "Target"


@dataclass(frozen=True)
class Target:
    """A reference such as "the red mug on the desk". A field that is None matches any value."""

    labels: tuple[str, ...] = ()  # the classes that it may have: "lamp" has three
    name: str | None = None  # an open-vocabulary name, which only a crop can match
    subtype: str | None = None  # a key of SUBTYPES[label]
    color: str | None = None
    room: str | None = None
    relation: Relation | None = None
    exclusion: "Target | None" = None  # qualifiers that must not hold, as in "not red"
    modifiers: tuple[str, ...] = ()  # other adjectives, such as "big" and "old"
    part: str | None = None  # "door" in "oven door"
    phrase: str = field(default="", compare=False)  # as typed, from the article to the head noun

    @property
    def label(self) -> str | None:
        """The first of `labels`; None if the target is matched by name."""
        return self.labels[0] if self.labels and not self.name else None

    @property
    def noun(self) -> str:
        """The most specific name of the object, without qualifiers."""
        categories = (term for term, labels in CATEGORIES_BY_TERM.items() if labels == self.labels)
        return self.name or self.subtype or next(categories, self.label) or GENERIC_NOUN

    @property
    def is_qualified(self) -> bool:
        """Whether one class and a room do not suffice to express the target."""
        return self != Target(self.labels[:1], room=self.room)

    @property
    def text(self) -> str:
        """The canonical noun phrase, without an article."""
        return self.format_phrase(self.noun)

    def format_phrase(self, noun: str) -> str:
        """Return `noun` with the target's qualifiers."""
        words = [*self.modifiers, self.color, noun, self.part, *self._format_postmodifiers()]
        if self.exclusion:
            words += ["that is not", self.exclusion.color, *self.exclusion._format_postmodifiers()]
        return " ".join(filter(None, words))

    def _format_postmodifiers(self) -> list[str]:
        phrases = [f"in the {self.room}"] if self.room else []
        if self.relation:
            phrases.append(f"{self.relation.preposition} the {self.relation.anchor.text}")
        return phrases

    def list_anchors(self) -> list["Target"]:
        """Return every other object that the qualifiers mention, at any depth."""
        anchors = self.exclusion.list_anchors() if self.exclusion else []
        if self.relation:
            anchors += [self.relation.anchor, *self.relation.anchor.list_anchors()]
        return anchors
