"""Reduces each type of question to what an answer from images needs."""

import re
from typing import NamedTuple

from eqa_core.question import PREPOSITIONS, AnyQuestion, Question, Target, TourQuestion
from eqa_core.question.programs import Program
from eqa_core.question.synonyms import DISPLAY_NAMES
from eqa_qa_node.images.names import get_object_name

# A target's qualifiers express these program functions.
FILTER_FUNCTIONS = (
    "with_label", "with_subtype", "with_color", "in_kind", "union", "exclude", "related_to_any",
)  # fmt: skip
ROOM_QUESTION_PATTERN = re.compile(
    r"\b(what|which) (kind of |type of )?room\b|\bwhere (am i|are (we|you))\b", re.IGNORECASE
)
POLAR_QUESTION_PATTERN = re.compile(r"(is|are|do|does|did|has|have|can)\b(?!.* or )", re.IGNORECASE)
NEGATION_PATTERN = re.compile(r"(?<!that is)(?<!that are) not\b| (?P<nothing>nothing)\b")


class ImageRequest(NamedTuple):
    """`form` is a FreeQuestion's, or description, compare_count or unsupported."""

    form: str
    text: str  # for the language model, without a negation if `is_negated`
    targets: tuple[Target, ...] = ()  # each must be detected
    room: str | None = None  # the frames must show it
    is_negated: bool = False
    preposition: str | None = None  # of the listed objects, to the target
    program: Program = ()  # of compare_count


def build_request(question: AnyQuestion) -> ImageRequest:
    if isinstance(question, Question):
        target, form = question.subject, question.kind.removesuffix("_room")
        if form == "preposition":
            text = f"what is {question.preposition} the {get_object_name(target)}?"
            return ImageRequest("list", text, (target,), target.room, False, question.preposition)
        return _build_attribute_request(form, target)
    if isinstance(question, TourQuestion):
        return _build_tour_request(question)
    subject, form = question.subject, question.form
    room = (subject and subject.room) or question.room
    if question.kind in ("description", "list"):
        is_room_question = ROOM_QUESTION_PATTERN.search(question.text)
        return ImageRequest(
            "location" if is_room_question else "description", question.text, (), room
        )
    if not (subject and question.target_name):
        return _build_free_request(question.text, (), room)
    if form == "color" and subject.part:
        return ImageRequest(form, question.text, (subject,), room)
    if form in ("color", "location"):
        return _build_attribute_request(form, subject)._replace(room=room)
    if form in ("exist", "count"):
        return ImageRequest(form, question.text, (subject,), room, question.is_negated)
    if form == "list":
        text = question.text.lower()
        preposition = next((word for word in PREPOSITIONS if f" {word} " in text), None)
        return ImageRequest(form, question.text, (subject,), room, preposition=preposition)
    return _build_free_request(question.text, (subject,), room)


def _build_attribute_request(form: str, target: Target) -> ImageRequest:
    """Qualifiers select the crop, so the prompt omits them."""
    name = get_object_name(target)
    text = f"what color is the {name}?" if form == "color" else f"what room is the {name} in?"
    return ImageRequest(form, text, (target,), target.room)


def _build_tour_request(question: TourQuestion) -> ImageRequest:
    function, *arguments = question.affirmative.program
    targets, text = question.subjects, question.text
    for label, name in DISPLAY_NAMES.items():
        text = text.replace(label, name)
    request = ImageRequest(function, text, targets, question.room, question.is_negated)
    if function == "exist" and not targets and len(arguments) == 1 and question.room:
        return request
    if not targets or not all(target.labels for target in targets):
        return request._replace(form="unsupported")
    if function in ("exist", "count") and all(each[0] in FILTER_FUNCTIONS for each in arguments):
        return request
    if question.kind == "compare_count" and len(targets) == 2:
        return request._replace(form="compare_count", program=question.affirmative.program)
    if function == "count":
        return request._replace(form="unsupported")
    return _build_free_request(text, targets, question.room)


def _build_free_request(text: str, targets: tuple[Target, ...], room: str | None) -> ImageRequest:
    """Small models ignore a negation, so they are asked the affirmative question."""
    text = re.sub(r"^(is|are|do|does|did|has|have)n['\u2019]t\b", r"\1", text, flags=re.IGNORECASE)
    if not POLAR_QUESTION_PATTERN.match(text):
        return ImageRequest("other", text, targets, room)
    text, count = NEGATION_PATTERN.subn(lambda match: " anything" if match["nothing"] else "", text)
    return ImageRequest("yes_no", text, targets, room, count % 2 == 1)
