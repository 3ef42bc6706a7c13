"""The top-level parser: commands, then each grammar in turn, then free-form questions."""

import re
from dataclasses import replace

from eqa_core.errors import EqaError
from eqa_core.question import free_form, parse_errors
from eqa_core.question.commands import match_command, split_destination
from eqa_core.question.grammar import (
    MAX_QUESTION_LENGTH,
    match_fixed_form,
    parse_fixed,
    strip_filler_phrases,
    tokenize_question,
)
from eqa_core.question.model import AnyQuestion, Command, FreeQuestion, Question, Request
from eqa_core.question.noun_phrases import find_room, read_whole_target
from eqa_core.question.scene_grammar import match_scene_question
from eqa_core.question.spelling import correct_spelling
from eqa_core.question.target import Target
from eqa_core.question.target_grammar import (
    TargetForm,
    build_question,
    find_unresolvable_reason,
    find_unsupported_reason,
    match_target_form,
)
from eqa_core.question.tour_grammar import match_tour_template
from eqa_core.question.word_classes import AUXILIARIES, INTERROGATIVES

# Without an article, "on TV" is about the programme.
_BROADCAST = re.compile(r"what is on (?:tv|television|telly)\b(?! (?:stand|unit|cabinet))")
_CURRENT_ROOM = re.compile(r"(?: are| is)? in (?:the|this|my|our) room$")
_SINGULAR_REQUEST = re.compile(r"\b(?:what|which) (?:object|thing|item)\b")
_EMBEDDED_POLAR = re.compile(r"(?:if|whether) (?:(there) (is|are)|(.+?) (is|are|was|were)) (.+)")
_FREE_FORMS = {"preposition": "list", "attribute": "yes_no"}


def parse_request(text: str, anything: bool = False) -> Request:
    """Return the question or the command parsed from English `text`.

    Text that matches no grammar becomes a `FreeQuestion` if its subject has a known class.
    If `anything` is true, so does every other question, and targets may be open-vocabulary names.

    Raises:
        EqaError: If `text` cannot be parsed, or is a command that the robot cannot carry out.
    """
    sentence = " ".join(_tokenize(text))
    text = "".join(character for character in " ".join(text.split()) if character.isprintable())
    if clauses := split_destination(sentence):
        sentence = _insert_destination(*clauses)
    if command := match_command(text, sentence):
        reason = command.subject and find_unresolvable_reason(command.subject)
        if reason and not anything:
            raise EqaError(reason)
        return command
    return _parse_question(text, _uninvert_clause(strip_filler_phrases(sentence)), anything)


def parse(text: str, anything: bool = False) -> AnyQuestion:
    """Return the question parsed from `text`, as `parse_request` does, but reject a command."""
    request = parse_request(text, anything)
    if isinstance(request, Command):
        raise EqaError(
            f"{request.text!r} is a command, not a question. Only a robot can carry it out."
        )
    return request


def parse_target(text: str) -> Target:
    """Return the target of a noun phrase. Raise EqaError if `text` does not name one object."""
    target = read_whole_target(strip_filler_phrases(" ".join(_tokenize(text))).split())
    if not (target and (target.labels or target.name)):
        raise EqaError(f"{text!r} does not name one object.")
    return target


def parse_room(text: str) -> str | None:
    """Return the room type that `text` names, or None. Empty or long text raises EqaError."""
    return find_room(strip_filler_phrases(" ".join(_tokenize(text))))


def _tokenize(text: str) -> list[str]:
    return [correct_spelling(word) for word in tokenize_question(text)]


def _insert_destination(destination: str, question: str) -> str:
    """Return `question` about `destination`: a room is appended, and an object replaces "it"."""
    if room := find_room(destination):
        question = re.sub(r"(?: in)? there$", "", question)
        return f"{question} in the {room}"
    return re.sub(r"\b(?:it|they|them)\b", lambda _: destination, question, count=1)


def _uninvert_clause(sentence: str) -> str:
    """Return the direct question for the clause of "tell me if the oven is on"."""
    if match := _EMBEDDED_POLAR.fullmatch(sentence):
        return f"{match[2] or match[4]} {match[1] or match[3]} {match[5]}"
    return sentence


def _parse_question(text: str, sentence: str, anything: bool) -> AnyQuestion:
    words = sentence.split()
    if _BROADCAST.match(sentence):
        cause = "It is about the picture on a screen, which the map does not record."
        return _build_free_question(text, words, cause, None)
    unscoped = _CURRENT_ROOM.sub("", sentence)
    match = match_target_form(unscoped)
    reason = find_unsupported_reason(match) if match else None
    if match and unscoped != sentence:
        reason = reason or "Name the room by its type, as in 'in the kitchen'."
    if match and not reason and match.form in ("location", "color", "preposition"):
        question = build_question(text, match)
        assert isinstance(question, Question)
        is_list = match.form == "preposition" and not _SINGULAR_REQUEST.search(sentence)
        return replace(question, is_list=is_list)
    if tour_question := match_tour_template(words):
        if match and len(tour_question.subjects) == 1:  # it has the phrase as typed
            return replace(tour_question, subjects=(match.target,))
        return tour_question
    if match and not reason:
        return build_question(text, match)
    if scene_question := _parse_scene_question(text, sentence):
        return scene_question
    free_question = _build_free_question(text, words, reason or _explain_failure(sentence), match)
    if not anything and (not free_question.target or match_fixed_form(sentence)):
        raise EqaError(free_question.unsupported_reason)
    return free_question


def _parse_scene_question(text: str, sentence: str) -> AnyQuestion | None:
    """A list of what is related to one object becomes a question about that object."""
    question = match_scene_question(text, sentence)
    if not (question and question.subject and question.kind == "list"):
        return question
    subject = question.subject
    if find_unresolvable_reason(subject, is_tour=True):
        return None
    if subject.relation and subject == Target(room=subject.room, relation=subject.relation):
        preposition, anchor = subject.relation
        anchor = replace(anchor, room=subject.room)
        if anchor.labels:
            return replace(Question.from_target("preposition", anchor, preposition), is_list=True)
    return question


def _explain_failure(sentence: str) -> str:
    try:
        parse_fixed(sentence[:MAX_QUESTION_LENGTH])
    except EqaError as error:
        return str(error)
    return str(parse_errors.make_unknown_form_error(sentence))


def _build_free_question(
    text: str, words: list[str], reason: str, match: TargetForm | None
) -> FreeQuestion:
    subject: Target | None
    if match and (match.target.labels or match.target.name):
        subject, form = match.target, _FREE_FORMS.get(match.form, match.form)
        return FreeQuestion(text, subject, reason, "free", subject.room, form, match.is_negated)
    subject = free_form.find_subject(words)
    room = (subject and subject.room) or free_form.find_room(words)
    is_polar = words[0] in AUXILIARIES and not {"or", *INTERROGATIVES} & set(words)
    if is_polar and subject and subject.label:
        reason = f"The map has only the class, color, room and position of the {subject.noun}."
    return FreeQuestion(text, subject, reason, "free", room, "yes_no" if is_polar else "other")
