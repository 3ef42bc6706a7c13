"""Select the keyframes that are sent to the answerer with the scene graph."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from eqa_core.object_crop import ObjectCrop
from eqa_core.question import NavigationGoal, Question, TourQuestion
from eqa_core.results import Evidence, View
from eqa_core.scene_graph import NO_INDEX, SceneGraph
from eqa_perception.mapping.graph_matching import rank_matches, score_target
from eqa_perception.mapping.scene_description import list_objects
from eqa_perception.mapping.scene_sampling import compute_relevance

RECENT_KEYFRAME_COUNT = 2
MAX_MATCHES = 3  # whose keyframes are sent
MIN_MATCH_FRACTION = 0.2  # of the best match's probability
MIN_TOUR_RELEVANCE = 0.05
MAX_TOUR_OBJECTS = 24


def select_evidence(
    graph: SceneGraph,
    keyframes: Mapping[int, View],
    goal: NavigationGoal | None,
    target: int | None = None,
    searched_fraction: float = 0.0,
    crops: Mapping[int, Sequence[ObjectCrop]] | None = None,
    match_probabilities: np.ndarray | None = None,
) -> Evidence:
    """Return `graph` with the latest keyframes, and the best of the objects that `goal` names.

    `target` is the index of the object that the navigator stopped at, if any. Without a `goal`,
    the objects are those in view.
    """
    candidates = graph.objects.keyframe_indices
    if goal is None:
        objects = np.zeros(0, int)
    elif isinstance(goal, TourQuestion):
        relevance = compute_relevance(graph.objects, goal)
        objects = np.argsort(-relevance)[:MAX_TOUR_OBJECTS]
        objects, candidates = objects[relevance[objects] > MIN_TOUR_RELEVANCE], candidates[:, :1]
    elif target is None:
        scores = (
            score_target(graph, goal.subject)
            if match_probabilities is None
            else match_probabilities
        )
        matches, probabilities = rank_matches(graph.objects, scores)
        objects = matches[probabilities > MIN_MATCH_FRACTION * probabilities[:1].sum()][
            :MAX_MATCHES
        ]
    else:
        objects = np.array([target])
    indices = {*sorted(keyframes)[-RECENT_KEYFRAME_COUNT:], *candidates[objects].ravel().tolist()}
    if isinstance(goal, Question) and goal.is_list and len(objects):
        neighbours = list_objects(graph, goal, int(objects[0])).object_indices[:MAX_TOUR_OBJECTS]
        indices.update(candidates[list(neighbours), 0].tolist())
    selected = sorted(indices & keyframes.keys())
    new_indices = {key: index for index, key in enumerate(selected)}
    selected_crops = {
        index: [replace(crop, keyframe=new_indices.get(crop.keyframe, NO_INDEX)) for crop in owned]
        for index in objects.tolist()
        if (owned := (crops or {}).get(index))
    }
    return Evidence(
        tuple(keyframes[index] for index in selected),
        searched_fraction,
        graph.reindex_keyframes(selected),
        target,
        crops=selected_crops,
        match_probabilities=match_probabilities,
    )
