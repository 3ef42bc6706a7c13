"""Functional programs over a symbolic scene, and their executor.

A program is a tuple of a function name and its arguments, which may themselves be programs.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

Program = tuple[Any, ...]
YES, NO = "yes", "no"
NEAR = "near"  # the relation that people call "next to"; VideoNavQA's "next to" is stricter
MIN_SIZE_RATIO = 1.25  # of volumes or floor areas, above which "bigger" is true


class ObjectNode(NamedTuple):
    id: int
    label: str
    color: str | None
    room: "RoomNode"
    size: float  # bounding-box volume in cubic metres
    subtype: str | None = None


class RoomNode(NamedTuple):
    id: int
    kind: str
    size: float  # floor area in square metres


class SymbolicScene(NamedTuple):
    objects: Sequence[ObjectNode]
    rooms: Sequence[RoomNode]
    relations: Collection[tuple[int, str, int]]  # (subject id, preposition, anchor id)


class PresuppositionError(Exception):
    """A presupposition of the question, such as uniqueness, is false in the scene."""


def _require_unique(_: SymbolicScene, items: Sequence[Any]) -> Any:
    if len(items) != 1:
        raise PresuppositionError
    return items[0]


def _require_nonempty(_: SymbolicScene, items: Sequence[Any]) -> Sequence[Any]:
    if not items:
        raise PresuppositionError
    return items


def _require_distinct(_: SymbolicScene, *items: Any) -> Sequence[Any]:
    if len(set(items)) < len(items):
        raise PresuppositionError
    return items


def _make_attribute_query(attribute: str) -> Callable[[SymbolicScene, Sequence[Any]], list[Any]]:
    def query_attribute(_: SymbolicScene, items: Sequence[Any]) -> list[Any]:
        values = list(dict.fromkeys(getattr(item, attribute) for item in items))
        if None in values:
            raise PresuppositionError
        return values

    return query_attribute


def _make_attribute_filter(
    attribute: str,
) -> Callable[[SymbolicScene, Sequence[Any], Any], list[Any]]:
    return lambda _, items, value: [item for item in items if getattr(item, attribute) == value]


PROGRAM_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "things": lambda scene: scene.objects,
    "rooms": lambda scene: scene.rooms,
    "with_label": _make_attribute_filter("label"),
    "with_subtype": _make_attribute_filter("subtype"),
    "with_color": _make_attribute_filter("color"),
    "with_room": _make_attribute_filter("room"),
    "with_kind": _make_attribute_filter("kind"),
    "in_kind": lambda _, objects, kind: [node for node in objects if node.room.kind == kind],
    "related": lambda scene, objects, preposition, anchor: [
        node for node in objects if (node.id, preposition, anchor.id) in scene.relations
    ],
    "related_to_any": lambda scene, objects, preposition, anchors: [
        node
        for node in objects
        if any((node.id, preposition, anchor.id) in scene.relations for anchor in anchors)
    ],
    "union": lambda _, *groups: [item for group in groups for item in group],
    "exclude": lambda _, items, excluded: [item for item in items if item not in excluded],
    "not": lambda _, value: not value,
    "unique": _require_unique,
    "nonempty": _require_nonempty,
    "distinct": _require_distinct,
    "labels": _make_attribute_query("label"),
    "colors": _make_attribute_query("color"),
    "rooms_of": _make_attribute_query("room"),
    "kinds": _make_attribute_query("kind"),
    "intersect": lambda _, first, *others: [
        item for item in first if all(item in group for group in others)
    ],
    "count": lambda _, items: len(items),
    "exist": lambda _, *groups: all(groups),
    "all_equal": lambda _, values, value: values == [value],
    "equal": lambda _, first, second: first == second,
    "greater_than": lambda _, first, second: first > second,
    "larger_than": lambda _, pair: pair[0].size > MIN_SIZE_RATIO * pair[1].size,
}


def negate_answer(answer: str) -> str:
    """Return NO for YES, YES for NO, and any other `answer` unchanged."""
    return {YES: NO, NO: YES}.get(answer, answer)


def execute_program(program: Program, scene: SymbolicScene) -> str | None:
    """Return the answer of `program` in `scene`, or None if a presupposition fails."""
    try:
        value = evaluate_program(program, scene)
    except PresuppositionError:
        return None
    return (YES if value else NO) if isinstance(value, bool) else str(value)


def evaluate_program(program: Program, scene: SymbolicScene) -> Any:
    """Return the value of `program` in `scene`. Raise PresuppositionError if one fails."""
    values = [
        evaluate_program(part, scene) if isinstance(part, tuple) else part for part in program[1:]
    ]
    return PROGRAM_FUNCTIONS[program[0]](scene, *values)


def find_arguments(program: Program, function: str) -> list[Any]:
    """Return the last argument of each call of `function` in `program`, from left to right."""
    arguments = [
        argument
        for part in program[1:]
        if isinstance(part, tuple)
        for argument in find_arguments(part, function)
    ]
    return [*arguments, program[-1]] if program[0] == function else arguments
