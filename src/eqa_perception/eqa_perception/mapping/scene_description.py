"""Descriptions and lists of the objects in a scene graph."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from eqa_core.labels import COLOR_NAMES, OBJECTS, ROOMS
from eqa_core.question import Question, SceneQuestion, Target
from eqa_core.question.lexicon import pluralize
from eqa_core.question.programs import NEAR
from eqa_core.question.synonyms import DISPLAY_NAMES
from eqa_core.question.templates import INVARIANT_PLURALS, add_article
from eqa_core.scene_graph import MIN_LISTED_PROBABILITY, SceneGraph, SceneObjects
from eqa_perception.mapping.graph_matching import (
    DUPLICATE_LENGTH_FRACTION,
    DUPLICATE_MARGIN_METRES,
    FOUND_PROBABILITY,
    compute_relation_matrix,
    find_graph_matches,
    score_qualifiers,
)

MAX_DESCRIBED_CLASSES = 12  # the largest; a list has no limit
MIN_NAMED_ATTRIBUTE_PROBABILITY = 0.8  # for a description to name a colour or a room type


class Listing(NamedTuple):
    text: str  # such as "a cup, a laptop and 2 vases"; empty if no object matches
    object_indices: tuple[int, ...]
    confidence: float  # the mean probability of the listed objects


def list_objects(
    graph: SceneGraph, question: Question | SceneQuestion, anchor: int | None = None
) -> Listing:
    """Return the objects that `question` asks for, most probable first.

    For a preposition question, `anchor` is the index of its target; by default, the best match.
    """
    if isinstance(question, SceneQuestion):
        weights = score_qualifiers(graph, question.subject or Target())
    else:
        if anchor is None:
            matches, probabilities = find_graph_matches(graph, question)
            if probabilities[:1].sum() <= FOUND_PROBABILITY:
                return Listing("", (), 0.0)
            anchor = int(matches[0])
        weights = _score_neighbours(graph, str(question.preposition), anchor)
    indices, probabilities = _select_objects(graph.objects, weights)
    return _build_listing(_name_objects(graph.objects, indices), indices, probabilities)


def describe_scene(
    graph: SceneGraph, room: str | None = None, visible: Collection[int] | None = None
) -> Listing:
    """Return a description of the objects in the room type `room`, or of those in `visible`.

    The largest objects come first. The text names their room type if they agree on it.
    """
    objects, weights = graph.objects, score_qualifiers(graph, Target(room=room))
    if visible is not None:
        weights *= np.isin(np.arange(len(weights)), list(visible))
    indices, probabilities = _select_objects(objects, weights)
    indices.sort(key=lambda index: -objects.log_volumes[index])
    names = _name_objects(objects, indices, with_colors=True)
    if len(names) > MAX_DESCRIBED_CLASSES + 1:
        names = [*names[:MAX_DESCRIBED_CLASSES], "smaller objects"]
    listing = _build_listing(names, indices, probabilities)
    if room or not indices:
        return listing
    room_types = objects.room_types[indices].mean(axis=0)
    if room_types.max() < MIN_NAMED_ATTRIBUTE_PROBABILITY:
        return listing
    return listing._replace(text=f"{add_article(ROOMS[room_types.argmax()])} with {listing.text}")


def _score_neighbours(graph: SceneGraph, preposition: str, anchor: int) -> np.ndarray:
    """Use the graph's own "next to" edges, and proximity only where they select nothing."""
    weights = compute_relation_matrix(graph, preposition)[:, anchor]
    if preposition == "next to" and not _select_objects(graph.objects, weights)[0]:
        return compute_relation_matrix(graph, NEAR)[:, anchor]
    return weights


def _select_objects(objects: SceneObjects, weights: np.ndarray) -> tuple[list[int], np.ndarray]:
    """Return the probable objects, without duplicates of one class, and (N,) probabilities."""
    probabilities = weights * objects.classes.max(axis=1) * objects.distinct_probabilities
    labels = objects.classes.argmax(axis=1)
    indices: list[int] = []
    order = np.argsort(-probabilities, kind="stable")
    for index in order[probabilities[order] > MIN_LISTED_PROBABILITY].tolist():
        distances = np.linalg.norm(objects.positions[indices] - objects.positions[index], axis=1)
        radii = DUPLICATE_MARGIN_METRES + DUPLICATE_LENGTH_FRACTION * objects.lengths[indices]
        if not ((distances < radii) & (labels[indices] == labels[index])).any():
            indices.append(index)
    return indices, probabilities


def _name_objects(
    objects: SceneObjects, indices: Sequence[int], with_colors: bool = False
) -> list[str]:
    """Return a phrase for each class, such as "a red sofa" or "2 chairs"."""
    labels = [OBJECTS[objects.classes[index].argmax()] for index in indices]
    phrases = []
    for label, count in Counter(labels).items():
        name, colors = DISPLAY_NAMES.get(label, label), objects.colors[indices[labels.index(label)]]
        if count == 1 and with_colors and colors.max() > MIN_NAMED_ATTRIBUTE_PROBABILITY:
            name = f"{COLOR_NAMES[colors.argmax()]} {name}"
        if label in INVARIANT_PLURALS:
            phrases.append(name)
        else:
            phrases.append(add_article(name) if count == 1 else f"{count} {pluralize(name)}")
    return phrases


def _build_listing(names: list[str], indices: list[int], probabilities: np.ndarray) -> Listing:
    if not names:
        return Listing("", (), 0.0)
    text = " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
    return Listing(text, tuple(indices), float(probabilities[indices].mean()))
