"""Question generation for a house, following EQA v1's templates and uniqueness rules."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from eqa_core import EqaError
from eqa_core.labels import OBJECTS, ROOMS
from eqa_core.question import PREPOSITIONS, AnyQuestion, FreeQuestion, Question
from eqa_core.question.programs import NEAR, ObjectNode, RoomNode, SymbolicScene, evaluate_program
from eqa_core.question.templates import compile_target
from eqa_sim_bridge.houses.model import House, Instance
from eqa_sim_bridge.instance_subtypes import list_subtypes

MIN_TARGET_VOLUME_CUBIC_METRES = 0.0005
CONTACT_TOLERANCE_METRES = 0.05
MAX_NEXT_TO_GAP_METRES = 0.25
MAX_NEAR_GAP_METRES = 0.75
MAX_ABOVE_GAP_METRES = 1.0
# These are adjacent to most other objects, so relations to them are uninformative.
RELATION_EXCLUDED_LABELS = ("rug", "curtain")


@dataclass(frozen=True)
class QaPair:
    """A question and its ground-truth answer. Indices refer to House.instances."""

    question: Question
    answer: str
    target: int
    related_instance: int | None = None  # the object that answers a preposition question


def list_qa_pairs(house: House) -> list[QaPair]:
    """Return the pairs of `list_candidate_qa_pairs` that depend on no ambiguous name."""
    return [
        qa_pair for qa_pair in list_candidate_qa_pairs(house) if not find_ambiguity(house, qa_pair)
    ]


def find_ambiguity(house: House, qa_pair: QaPair) -> str | None:
    """Return "class", "room" or "color" if `qa_pair` depends on an ambiguous name of that kind."""
    question, target = qa_pair.question, house.instances[qa_pair.target]
    related = [] if qa_pair.related_instance is None else [qa_pair.related_instance]
    if any(house.instances[index].alternative_labels for index in (qa_pair.target, *related)):
        return "class"
    involves_room = question.room or question.kind == "location"
    for other in _list_ambiguous_instances(house):
        is_in_scope = not question.room or other.room == target.room or other.has_ambiguous_room
        if is_in_scope and target.label in other.alternative_labels:
            return "class"
        if involves_room and other.has_ambiguous_room and other.label == target.label:
            return "room"
    is_color_question = question.kind in ("color", "color_room")
    return "color" if is_color_question and target.has_ambiguous_color else None


@lru_cache(1)
def _list_ambiguous_instances(house: House) -> list[Instance]:
    return [item for item in house.instances if item.alternative_labels or item.has_ambiguous_room]


def list_candidate_qa_pairs(house: House) -> list[QaPair]:
    """Return all pairs whose target is unique in the house, or in a room of a unique kind."""
    object_indices = _list_object_indices(house)
    house_counts = Counter(house.instances[index].label for index in object_indices)
    room_counts = Counter(
        (house.instances[i].label, house.instances[i].room) for i in object_indices
    )
    room_kind_counts = Counter(room.kind for room in house.rooms)
    relations = list_relations(house)
    qa_pairs = []
    for index in object_indices:
        instance = house.instances[index]
        if instance.volume < MIN_TARGET_VOLUME_CUBIC_METRES:
            continue
        room = house.rooms[instance.room].kind
        questions = []
        if house_counts[instance.label] == 1:
            questions += _instantiate_templates(instance.label, None)
        if (
            room_counts[instance.label, instance.room] == 1
            and room_kind_counts[room] == 1
            and room in ROOMS
        ):
            questions += _instantiate_templates(instance.label, room)
        for question in questions:
            candidates = list(_generate_qa_pairs(house, relations, question, index))
            if len({qa_pair.answer for qa_pair in candidates}) == 1:
                qa_pairs.append(candidates[0])
    return qa_pairs


def build_ground_truth_scene(
    house: House, instances: Iterable[int], rooms: Iterable[int]
) -> SymbolicScene:
    """Return the ground-truth scene restricted to the indices in `instances` and `rooms`."""
    room_nodes = [RoomNode(index, room.kind, room.area) for index, room in enumerate(house.rooms)]
    object_nodes = [
        ObjectNode(
            index,
            instance.label,
            instance.color,
            room_nodes[instance.room],
            instance.volume,
            list_subtypes(house)[index],
        )
        for index in instances
        if (instance := house.instances[index]).label in OBJECTS
    ]
    relations = {
        (subject, str(preposition), anchor)
        for (preposition, anchor), subjects in list_relations(house).items()
        for subject in subjects
    }
    relations |= _list_near_relations(house, relations)
    return SymbolicScene(object_nodes, [room_nodes[index] for index in rooms], relations)


def _list_near_relations(
    house: House, relations: set[tuple[int, str, int]]
) -> set[tuple[int, str, int]]:
    """Return NEAR for the close objects of one room, and "with" for any of `relations`."""
    indices = _list_object_indices(house)
    _, distances = _compute_box_gaps(house, indices)
    pairs = {
        (indices[a], indices[b])
        for a, b in np.argwhere(distances <= MAX_NEAR_GAP_METRES).tolist()
        if a != b
    }
    stacked = {(subject, anchor) for subject, word, anchor in relations if word != "next to"}
    return {(subject, NEAR, anchor) for subject, anchor in pairs - stacked} | {
        (anchor, "with", subject) for subject, word, anchor in relations if word != "below"
    }


def find_matching_instances(house: House, question: AnyQuestion) -> list[int]:
    """Return the indices of the instances that match the question's target and its qualifiers.

    A relation to an object that houses do not label, such as a window, is ignored.
    """
    target = question.navigation_goal.subject
    if target is None or not target.label:
        return []
    if not target.is_qualified:
        return [
            index
            for index, instance in enumerate(house.instances)
            if instance.label == target.label
            and target.room in (None, house.rooms[instance.room].kind)
        ]
    if target.relation and (
        any(anchor.name for anchor in target.list_anchors())
        or target.relation.preposition not in (*PREPOSITIONS, "with")
    ):
        target = replace(target, relation=None)
    scene = build_ground_truth_scene(house, range(len(house.instances)), ())
    return [node.id for node in evaluate_program(compile_target(target), scene)]


def find_qa_pairs(house: House, question: Question | FreeQuestion) -> list[QaPair]:
    """Return the pairs for `question`, for every instance that matches it.

    Raises:
        EqaError: If the target is absent, or the question has no answer or several.
    """
    subject = question.navigation_goal.subject
    same_label_instances = [
        instance for instance in house.instances if instance.label in subject.labels
    ]
    matches = find_matching_instances(house, question)
    room_names = " and the ".join(
        sorted({house.rooms[instance.room].kind for instance in same_label_instances})
    )
    remedy = "`eqa house` lists the questions that a house can answer."
    if not same_label_instances or (subject.is_qualified and not matches):
        raise EqaError(f"House {house.name} has no {subject.text}. {remedy}")
    if not matches:
        raise EqaError(
            f"House {house.name} has no {question.target} in the {question.room}, "
            f"only in the {room_names}. {remedy}"
        )
    if isinstance(question, FreeQuestion):
        return [QaPair(question.navigation_goal, "", index) for index in matches]
    relations = list_relations(house)
    qa_pairs = [
        qa_pair
        for index in matches
        for qa_pair in _generate_qa_pairs(house, relations, question, index)
    ]
    if not qa_pairs:
        raise EqaError(f'"{question.text}" has no answer in house {house.name}. {remedy}')
    if len({qa_pair.answer for qa_pair in qa_pairs}) > 1:
        cause = (
            f"{len(matches)} objects match, in the {room_names}"
            if len(matches) > 1
            else f"several objects are {question.preposition} it"
        )
        raise EqaError(f'"{question.text}" is ambiguous in house {house.name}: {cause}. {remedy}')
    return qa_pairs


Relations = dict[tuple[str | None, int], list[int]]


def _list_object_indices(house: House) -> list[int]:
    return [index for index, instance in enumerate(house.instances) if instance.label in OBJECTS]


def _instantiate_templates(label: str, room: str | None) -> list[Question]:
    attribute_kinds = ["color_room"] if room else ["location", "color"]
    relation_questions = [
        Question("preposition", label, room, preposition) for preposition in PREPOSITIONS
    ]
    return [Question(kind, label, room) for kind in attribute_kinds] + relation_questions


def _generate_qa_pairs(
    house: House, relations: Relations, question: Question, index: int
) -> Iterator[QaPair]:
    instance = house.instances[index]
    if question.kind == "location":
        if (room := house.rooms[instance.room].kind) in ROOMS:
            yield QaPair(question, room, index)
    elif question.kind == "preposition":
        for related_index in relations.get((question.preposition, index), ()):
            yield QaPair(question, house.instances[related_index].label, index, related_index)
    elif instance.color:
        yield QaPair(question, instance.color, index)


@lru_cache(2)
def list_relations(house: House) -> Relations:
    """Return a mapping from (preposition, anchor index) to the related instance indices."""
    indices = [
        index
        for index in _list_object_indices(house)
        if house.instances[index].label not in RELATION_EXCLUDED_LABELS
    ]
    separations, distances = _compute_box_gaps(house, indices)
    gaps = np.maximum(separations, separations.transpose(1, 0, 2))  # a negative gap is an overlap
    relations: Relations = {}
    for a, b in np.argwhere(distances <= MAX_NEXT_TO_GAP_METRES):
        first, second = indices[a], indices[b]
        lower, upper = house.instances[first], house.instances[second]
        is_stacked = (
            gaps[a, b, :2].max() < -CONTACT_TOLERANCE_METRES
            and CONTACT_TOLERANCE_METRES < separations[a, b, 2] <= MAX_ABOVE_GAP_METRES
        )
        if upper.support == first or is_stacked:
            preposition = "on" if upper.support == first else "above"
            relations.setdefault((preposition, first), []).append(second)
            relations.setdefault(("below", second), []).append(first)
        elif a != b and gaps[a, b, 2] < 0 and (lower.support is None) == (upper.support is None):
            relations.setdefault(("next to", first), []).append(second)
    return relations


def _compute_box_gaps(house: House, indices: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return (N, N, 3) separations, and (N, N) horizontal distances, infinite between rooms.

    `separations[a, b]` is b's minimum less a's maximum, per axis.
    """
    boxes = np.array([house.instances[index].box for index in indices]).reshape(-1, 2, 3)
    rooms = np.array([house.instances[index].room for index in indices])
    separations = boxes[None, :, 0] - boxes[:, None, 1]
    gaps = np.maximum(separations, separations.transpose(1, 0, 2))[..., :2].clip(min=0)
    return separations, np.where(rooms[:, None] == rooms, np.linalg.norm(gaps, axis=-1), np.inf)
