"""Evaluate a tour question's program on scenes sampled from a scene graph."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from eqa_core.labels import COLOR_NAMES, OBJECTS, ROOMS
from eqa_core.question import TourQuestion
from eqa_core.question.programs import (
    ObjectNode,
    Program,
    RoomNode,
    SymbolicScene,
    execute_program,
    find_arguments,
)
from eqa_core.question.synonyms import SUBTYPES
from eqa_core.question.templates import NounPhrase, extract_noun_phrases
from eqa_core.scene_graph import NO_INDEX, SceneGraph, SceneObjects
from eqa_perception.mapping.graph_matching import compute_relation_matrix
from eqa_perception.mapping.subtypes import compute_subtype_probabilities

SCENE_SAMPLE_COUNT = 48
# A question presupposes the objects that it names, so their odds are raised while the house is
# unsearched, and raised further until MIN_VALID_SAMPLES scenes give the question an answer.
UNSEARCHED_ODDS_BOOST = 15
FALLBACK_ODDS_BOOSTS = 100, 3000
MIN_VALID_SAMPLES = 6
LOG_VOLUME_STD = 0.2
LOG_AREA_STD = 0.15
MIN_RELATION_PROBABILITY = 1e-3


def evaluate_question(
    graph: SceneGraph,
    question: TourQuestion,
    searched_fraction: float = 0.0,
    odds_factor: float = 1.0,
) -> dict[str, float]:
    """Return the probability of each answer; empty if no sampled scene gives one.

    `odds_factor` multiplies the odds of the best match of each noun phrase that may match nothing.
    """
    votes: Counter[str] = Counter()
    phrases = list_presupposed_phrases(question.program)
    if odds_factor != 1:
        graph = _scale_named_odds(graph, question, odds_factor)
    for boost in (UNSEARCHED_ODDS_BOOST ** (1 - searched_fraction), *FALLBACK_ODDS_BOOSTS):
        for scene in _sample_scenes(graph, question, phrases, boost):
            if answer := execute_program(question.program, scene):
                votes[answer] += 1
        if votes.total() >= MIN_VALID_SAMPLES:
            break
    return {answer: count / (votes.total() + 1) for answer, count in votes.items()}


def list_presupposed_phrases(program: Program) -> list[NounPhrase]:
    """Return the noun phrases whose objects must exist for `program` to have an answer."""
    if program[0] in ("unique", "nonempty"):
        return extract_noun_phrases(program)
    operands = [part for part in program[1:] if isinstance(part, tuple)]
    return [phrase for part in operands for phrase in list_presupposed_phrases(part)]


def compute_relevance(objects: SceneObjects, question: TourQuestion) -> np.ndarray:
    """Return the (N,) probability that `question` refers to each object."""
    labels = find_arguments(question.program, "with_label")
    matches_any = len(labels) < len(find_arguments(question.program, "things")) or not labels
    class_probabilities = objects.classes[:, np.isin(OBJECTS, labels) | matches_any]
    relevance = class_probabilities.sum(axis=1) * objects.distinct_probabilities
    if room_types := list_scope_rooms(question):
        relevance *= objects.room_types[:, np.isin(ROOMS, room_types)].sum(axis=1)
    return relevance * bool(find_arguments(question.program, "things"))


def list_scope_rooms(question: TourQuestion) -> list[str]:
    """Return the room types that `question` is limited to; empty if any room can matter."""
    room_types: list[str] = []

    def is_limited(program: Program) -> bool:
        if program[0] in ("in_kind", "with_kind"):
            room_types.append(program[2])
            return True
        operands = [part for part in program[1:] if isinstance(part, tuple)]
        return bool(operands) and all(map(is_limited, operands))

    return room_types if is_limited(question.program) else []


def _scale_named_odds(graph: SceneGraph, question: TourQuestion, factor: float) -> SceneGraph:
    """Multiply the odds of the best match of each noun phrase that is not presupposed."""
    presupposed = list_presupposed_phrases(question.program)
    phrases = [each for each in extract_noun_phrases(question.program) if each not in presupposed]
    labels, colors = (
        odds / odds.sum(axis=1, keepdims=True)
        for odds in _boost_odds(graph.objects, phrases, factor)
    )
    objects = graph.objects._replace(
        classes=labels[:, :-1], colors=colors, distinct_probabilities=np.ones(len(labels))
    )
    return replace(graph, objects=objects)


def _boost_odds(
    objects: SceneObjects, phrases: Sequence[NounPhrase], boost: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return label odds (last column: absent) and colour odds, boosting each best match."""
    existence = objects.classes * objects.distinct_probabilities[:, None]
    labels, colors = np.column_stack([existence, 1 - existence.sum(axis=1)]), objects.colors.copy()
    for label, color, room in dict.fromkeys(phrases) if len(existence) else ():
        columns = [OBJECTS.index(label)] if label else list(range(len(OBJECTS)))
        scores = existence[:, columns].sum(axis=1)
        scores *= objects.colors[:, COLOR_NAMES.index(color)] if color else 1
        scores *= objects.room_types[:, ROOMS.index(room)] if room else 1
        labels[scores.argmax(), columns] *= boost
        if color:
            colors[scores.argmax(), COLOR_NAMES.index(color)] *= boost
    return labels, colors


def _sample_scenes(
    graph: SceneGraph, question: TourQuestion, phrases: Sequence[NounPhrase], boost: float
) -> Iterator[SymbolicScene]:
    rng, objects = np.random.default_rng(round(boost)), graph.objects
    labels, colors, object_room_types = (
        _sample_stratified(rng, odds)
        for odds in (*_boost_odds(objects, phrases, boost), objects.room_types)
    )
    program = question.program
    pairs, relation_priors = _list_relations(graph, program)
    subtypes = _sample_subtypes(rng, objects, program)
    relation_odds = relation_priors * boost**0.5
    relation_probabilities = relation_odds / (relation_odds + 1 - relation_priors)
    volumes = np.exp(rng.normal(objects.log_volumes, LOG_VOLUME_STD, labels.shape)).tolist()
    room_types = _sample_stratified(rng, graph.rooms.types)
    areas = graph.rooms.areas * np.exp(rng.normal(0, LOG_AREA_STD, room_types.shape))
    for sample in range(SCENE_SAMPLE_COUNT):
        rooms = [
            RoomNode(index, ROOMS[room_types[sample, index]], area)
            for index, area in enumerate(areas[sample].tolist())
        ]
        rooms_by_type = {room.kind: room for room in rooms}
        nodes = []
        for index in np.flatnonzero(labels[sample] < len(OBJECTS)).tolist():
            if (room_index := objects.room_indices[index]) != NO_INDEX:
                room = rooms[room_index]
            else:
                room_type = ROOMS[object_room_types[sample, index]]
                room = rooms_by_type.get(room_type) or RoomNode(NO_INDEX, room_type, 0)
            label, color = OBJECTS[labels[sample, index]], COLOR_NAMES[colors[sample, index]]
            subtype = str(subtypes[label][sample, index]) if label in subtypes else None
            nodes.append(ObjectNode(index, label, color, room, volumes[sample][index], subtype))
        is_related = rng.random(len(pairs)) < relation_probabilities
        relations = {pairs[row] for row in np.flatnonzero(is_related).tolist()}
        yield SymbolicScene(nodes, rooms, relations)


def _list_relations(
    graph: SceneGraph, program: Program
) -> tuple[list[tuple[int, str, int]], np.ndarray]:
    """Return the possible relations of the prepositions in `program`, and their probabilities."""
    relations, probabilities = [], []
    for word in _list_prepositions(program):
        matrix = compute_relation_matrix(graph, word)
        others, anchors = np.nonzero(matrix > MIN_RELATION_PROBABILITY)
        relations += [(a, word, b) for a, b in zip(others.tolist(), anchors.tolist(), strict=True)]
        probabilities += matrix[others, anchors].tolist()
    return relations, np.array(probabilities)


def _list_prepositions(program: Program) -> list[str]:
    words = [program[2]] if program[0] in ("related", "related_to_any") else []
    operands = [part for part in program[1:] if isinstance(part, tuple)]
    return sorted({*words, *(word for part in operands for word in _list_prepositions(part))})


def _sample_subtypes(
    rng: np.random.Generator, objects: SceneObjects, program: Program
) -> dict[str, np.ndarray]:
    """Return (SCENE_SAMPLE_COUNT, N) subtypes for each class whose subtypes `program` names."""
    named = set(find_arguments(program, "with_subtype"))
    return {
        label: np.array(list(subtypes))[
            _sample_stratified(rng, compute_subtype_probabilities(objects, label))
        ]
        for label, subtypes in SUBTYPES.items()
        if not named.isdisjoint(subtypes)
    }


def _sample_stratified(rng: np.random.Generator, odds: np.ndarray) -> np.ndarray:
    """Return (SCENE_SAMPLE_COUNT, rows) column indices, in proportion to each row's `odds`."""
    strata = rng.permuted(np.indices((SCENE_SAMPLE_COUNT, len(odds)))[0], axis=0)
    quantiles = (strata + 0.5) / SCENE_SAMPLE_COUNT
    cumulative = odds.clip(min=0).cumsum(axis=1)
    return (quantiles[..., None] * cumulative[:, -1:] > cumulative).sum(axis=-1)
