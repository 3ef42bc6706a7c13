"""The parsed forms: questions about one object, a house or a scene, free questions and commands."""

from dataclasses import dataclass, field, replace

from eqa_core.errors import EqaError
from eqa_core.labels import UNKNOWN_OBJECT
from eqa_core.question.programs import Program
from eqa_core.question.target import Target

QUESTION_KINDS = ("location", "color", "color_room", "preposition")
PREPOSITIONS = ("on", "above", "below", "next to")


@dataclass(frozen=True)
class Question:
    """An EQA v1 question, whose object may have qualifiers. `target` is the class to navigate to.

    In "what is on the desk?" the target is the desk.
    """

    kind: str
    target: str  # UNKNOWN_OBJECT for a target that is matched by name
    room: str | None = None
    preposition: str | None = None
    qualified_target: Target | None = None  # None if `target` and `room` express it
    phrase: str = field(default="", compare=False)  # as in Target
    is_list: bool = field(default=False, compare=False)  # whether to name every related object

    @classmethod
    def from_target(cls, kind: str, target: Target, preposition: str | None = None) -> "Question":
        """Return a question about `target`. With a room, the kind color becomes color_room."""
        return cls(
            "color_room" if kind == "color" and target.room else kind,
            target.label or UNKNOWN_OBJECT,
            target.room,
            preposition,
            target if target.is_qualified else None,
            target.phrase,
        )

    @property
    def subject(self) -> Target:
        """The target with all of its qualifiers."""
        return self.qualified_target or Target(
            (self.target,), room=self.room, phrase=self.phrase or self.target
        )

    @property
    def name(self) -> str | None:
        return self.subject.name

    @property
    def subtype(self) -> str | None:
        return self.subject.subtype

    @property
    def target_name(self) -> str:
        """The target's display name."""
        return self.subject.noun

    @property
    def text(self) -> str:
        """The question formatted with EQA v1's template."""
        verb, phrase = "are" if self.target == "plates" else "is", self.subject.text
        if self.kind == "location":
            return f"what room {verb} the {phrase} located in?"
        if self.kind == "preposition":
            return f"what is {self.preposition} the {phrase}?"
        return f"what color {verb} the {phrase}?"

    @property
    def navigation_goal(self) -> "Question":
        """The goal passed to the navigator."""
        return self


@dataclass(frozen=True)
class FreeQuestion:
    """A free-form question for a language model. `subject` is the object to look at."""

    text: str
    subject: Target | None
    unsupported_reason: str  # why the scene graph alone cannot answer it
    kind: str = "free"
    room: str | None = None
    form: str = "other"  # or location, color, exist, count, list or yes_no
    is_negated: bool = False

    @property
    def target(self) -> str | None:
        return self.subject.label if self.subject else None

    @property
    def name(self) -> str | None:
        return self.subject.name if self.subject else None

    @property
    def subtype(self) -> str | None:
        return self.subject.subtype if self.subject else None

    @property
    def asks_location(self) -> bool:
        """Whether the answer is the room of `subject`."""
        return self.form == "location" and not self.room

    @property
    def target_name(self) -> str | None:
        return self.subject.noun if self.subject and (self.target or self.name) else None

    @property
    def navigation_goal(self) -> Question:
        """A question about the target, which makes the navigator stop with it in view."""
        if not (self.subject and self.target_name):
            raise EqaError(
                f"The question names nothing that the robot can look for. {self.unsupported_reason}"
            )
        subject = replace(self.subject, room=self.subject.room or self.room, part=None)
        return Question.from_target("location" if self.asks_location else "color", subject)


@dataclass(frozen=True)
class TourQuestion:
    """A question about a whole house. `target` and `room` are the first ones that it mentions."""

    text: str
    kind: str  # one of templates.CATEGORIES, such as exist or count
    program: Program
    target: str | None
    room: str | None
    subjects: tuple[Target, ...] = field(default=(), compare=False)  # one per noun phrase

    @property
    def subject(self) -> Target | None:
        return self.subjects[0] if self.subjects else None

    @property
    def is_negated(self) -> bool:
        """Whether `program` inverts a yes or no, as for "is there no cup?"."""
        return self.program[0] == "not"

    @property
    def affirmative(self) -> "TourQuestion":
        """The question with the program that a negation inverts. `text` is unchanged."""
        return replace(self, program=self.program[1]) if self.is_negated else self

    @property
    def target_name(self) -> None:
        return None

    @property
    def navigation_goal(self) -> "TourQuestion":
        return self

    @property
    def free(self) -> FreeQuestion:
        """The equivalent free-form question, for a language model or a navigator without a map."""
        reason = "That question needs a tour of the house, which only pemr-map and frontier make."
        targets = [item for subject in self.subjects for item in (subject, *subject.list_anchors())]
        subject = next((target for target in targets if target.labels), None)
        is_simple = self.subjects == (subject,) and self.kind in ("exist", "count")
        form = self.kind if is_simple else "other"
        return FreeQuestion(self.text, subject, reason, "free", self.room, form, self.is_negated)


@dataclass(frozen=True)
class SceneQuestion(FreeQuestion):
    """A question without a single target. `kind` is description, list or search."""

    @property
    def navigation_goal(self) -> "NavigationGoal":  # type: ignore[override]
        """A search by name, or a tour of `room`, or of the house.

        A description without a room is about the current view, and has no goal.
        """
        if self.kind == "search" or (self.kind == "description" and not self.room):
            return super().navigation_goal
        objects = ("in_kind", ("things",), self.room) if self.room else ("things",)
        return TourQuestion(self.text, "count", ("count", objects), None, self.room)


@dataclass(frozen=True)
class Command:
    """An instruction to move. `kind` is go_to_object, go_to_room, go_to_start, explore or stop."""

    text: str
    kind: str
    subject: Target | None = None  # of go_to_object
    room: str | None = None

    @property
    def navigation_goal(self) -> Question:
        """For go_to_object, a question that makes the navigator stop with `subject` in view."""
        if self.subject is None:
            raise EqaError(f"The command {self.text!r} names no object to look for.")
        return Question.from_target("color", self.subject)


NavigationGoal = Question | TourQuestion
AnyQuestion = Question | TourQuestion | FreeQuestion
Request = AnyQuestion | Command
