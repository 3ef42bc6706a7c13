"""Question types and parsers."""

from eqa_core.question.grammar import MAX_QUESTION_LENGTH, parse_fixed
from eqa_core.question.model import (
    PREPOSITIONS,
    QUESTION_KINDS,
    AnyQuestion,
    Command,
    FreeQuestion,
    NavigationGoal,
    Question,
    Request,
    SceneQuestion,
    TourQuestion,
)
from eqa_core.question.parser import parse, parse_request, parse_room, parse_target
from eqa_core.question.programs import negate_answer
from eqa_core.question.target import Relation, Target
from eqa_core.question.tour_grammar import parse_tour

__all__ = [
    "MAX_QUESTION_LENGTH",
    "PREPOSITIONS",
    "QUESTION_KINDS",
    "AnyQuestion",
    "Command",
    "FreeQuestion",
    "NavigationGoal",
    "Question",
    "Relation",
    "Request",
    "SceneQuestion",
    "Target",
    "TourQuestion",
    "negate_answer",
    "parse",
    "parse_fixed",
    "parse_request",
    "parse_room",
    "parse_target",
    "parse_tour",
]
