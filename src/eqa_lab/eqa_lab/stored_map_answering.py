"""Answers from a stored map. Torch is imported only for a question that needs a model."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from eqa_core.lazy_collections import LazySequence
from eqa_core.profile import Profile
from eqa_core.question import AnyQuestion, FreeQuestion, Question, SceneQuestion, TourQuestion
from eqa_core.question.lexicon import pluralize
from eqa_core.results import NOT_FOUND, Answer, Evidence
from eqa_core.stored_map import StoredMap, read_map
from eqa_lab.frame_indices import expand_frame_indices
from eqa_perception.crop_recognizer import CropRecognizer
from eqa_perception.mapping.crop_matching import score_graph_crops
from eqa_perception.mapping.graph_matching import FOUND_PROBABILITY, rank_matches, score_target
from eqa_qa_node.answerer import AnswererRouter
from pemr_nav.search.keyframes import select_evidence

if TYPE_CHECKING:
    from eqa_core.object_crop import ObjectCrop
    from eqa_perception.open_vocabulary import ImageTextEmbedder

MAX_SEARCHED_KEYFRAME_COUNT = 128
GRAPH_FORMS = ("location", "exist", "count")  # of a FreeQuestion
UNSEARCHED_KEYFRAMES_CAUSE = "The map's images were not searched."


class StoredMapAnswerer:
    """Answers any number of questions about one map. A model is loaded once, on first use.

    With `search_keyframes`, an object that the scene graph lacks is also searched for in the
    keyframes, which takes seconds. A free-form question loads a model anyway, so it always is.
    """

    def __init__(
        self,
        stored: StoredMap,
        profile: Profile,
        weights: Path | None = None,
        device: str = "auto",
        search_keyframes: bool = True,
    ) -> None:
        self.stored, self.profile = stored, profile
        self._device, self._search_keyframes = device, search_keyframes
        self._router = AnswererRouter(weights, device, profile, use_frame_expert=False)

    @classmethod
    def from_file(cls, path: str | Path, search_keyframes: bool = True) -> "StoredMapAnswerer":
        """Return the answerer of a map file, with the profile that built it."""
        stored = read_map(Path(path))
        profile = Profile(stored.profile or "pretrained")
        return cls(stored, profile, search_keyframes=search_keyframes)

    def answer(self, question: str | AnyQuestion) -> Answer:
        """Return the answer. Its frame indices refer to the map's keyframes."""
        if isinstance(question, str):
            question = self.profile.read(question)
        if not has_graph_target(question):
            return self._answer_from_keyframes(question)
        answer = self.answer_from_graph(question)
        if not self.needs_image_search(question, answer):
            return answer
        needs_model = isinstance(question, FreeQuestion) and question.form not in GRAPH_FORMS
        if not (self._search_keyframes or needs_model):
            if answer.found and isinstance(question, FreeQuestion) and question.name:
                # The graph omits many objects of no known class, so it supports no "no" or "0".
                answer = replace(answer, found=False, cause=f"No {question.target_name} was seen.")
            return replace(answer, cause=f"{answer.cause} {UNSEARCHED_KEYFRAMES_CAUSE}".strip())
        searched = self._answer_from_keyframes(question)
        return answer if is_undetected(question, searched) else searched

    def answer_from_graph(self, question: AnyQuestion) -> Answer:
        """Return `answer`, without a search of the keyframes."""
        keyframes = self.stored.keyframes
        # Indices stand in for keyframes, so that only those that the answerer reads are decoded.
        evidence = self._select_graph_evidence(question, {i: i for i in range(len(keyframes))})
        indices = cast(Sequence[int], evidence.views)
        views = LazySequence(indices, keyframes.__getitem__)
        answer = self._router.answer(question, replace(evidence, views=views, is_recording=True))
        return expand_frame_indices(answer, indices, len(keyframes))

    def needs_image_search(self, question: AnyQuestion, answer: Answer) -> bool:
        """Return whether `answer` rests on no detection, and an image search could supply one."""
        has_one_target = bool(question.target_name) or (
            _is_presence(question) and not question.room
        )
        is_supported = self.profile.pretrained or isinstance(question, Question)
        return has_one_target and is_supported and is_undetected(question, answer)

    def _answer_from_keyframes(self, question: AnyQuestion) -> Answer:
        from eqa_lab.offline_answering import search_frames

        keyframes = self.stored.keyframes
        indices = range(0, len(keyframes), math.ceil(len(keyframes) / MAX_SEARCHED_KEYFRAME_COUNT))
        frames = LazySequence(indices, lambda index: keyframes[index].rgb)
        answer = search_frames(self._router, self.profile, question, frames)
        return expand_frame_indices(answer, indices, len(keyframes))

    def _select_graph_evidence(
        self, question: AnyQuestion, keyframes: Mapping[int, Any]
    ) -> Evidence:
        stored, graph = self.stored, self.stored.scene_graph
        if stored.updated_at is not None:
            ages = graph.detections.ages + max(time.time() - stored.updated_at, 0)
            graph = replace(graph, detections=graph.detections._replace(ages=ages))
        if isinstance(question, SceneQuestion) and question.kind != "search":
            all_objects = replace(question, kind="list").navigation_goal
            return select_evidence(graph, keyframes, all_objects)
        goal = question.navigation_goal
        if not isinstance(goal, Question):
            return select_evidence(graph, keyframes, goal)
        crops = stored.crops
        if self.profile.pretrained and self.profile.finder and crops and goal.subject.is_qualified:
            crops = self._embedded_crops
            graph, scores = score_graph_crops(graph, crops, self._recognizer, goal)
        else:
            scores = score_target(graph, goal.subject)
        matches, probabilities = rank_matches(graph.objects, scores)
        target = int(matches[0]) if probabilities[:1].sum() > FOUND_PROBABILITY else None
        return select_evidence(graph, keyframes, goal, target, 0.0, crops, scores)

    @cached_property
    def _recognizer(self) -> CropRecognizer:
        return CropRecognizer(_StoredNameEmbedder(self.stored, self.profile.finder, self._device))

    @cached_property
    def _embedded_crops(self) -> "Mapping[int, list[ObjectCrop]]":
        return self._recognizer.import_crops(self.stored.crops, self.stored.finder)


def has_graph_target(question: AnyQuestion) -> bool:
    """Return whether a scene graph can answer `question`, or locate the object that it is about."""
    return question.kind != "free" or bool(question.target_name)


def is_undetected(question: AnyQuestion, answer: Answer) -> bool:
    """Return whether `answer` says that the object of `question` was not detected."""
    return not answer.evidence and (answer.text == NOT_FOUND or _is_presence(question))


def _is_presence(question: AnyQuestion) -> bool:
    """Return whether `question` asks only if one kind of object is there, or how often."""
    free = question.free if isinstance(question, TourQuestion) else question
    return isinstance(free, FreeQuestion) and free.form in ("exist", "count")


class _StoredNameEmbedder:
    """An ImageTextEmbedder that loads the finder only for what the map has no embedding of."""

    def __init__(self, stored: StoredMap, finder: str, device: str) -> None:
        self.source, self._device = finder, device
        embeddings = dict(stored.name_embeddings) if stored.finder == finder else {}
        # A crop shows one object, so "books" is compared as "book".
        self._embeddings = {pluralize(name): row for name, row in embeddings.items()} | embeddings

    def embed_image(self, rgb: np.ndarray) -> np.ndarray:
        return self._embedder.embed_image(rgb)

    def embed_names(self, names: Sequence[str]) -> np.ndarray:
        if all(name in self._embeddings for name in names):
            return np.array([self._embeddings[name] for name in names])
        return self._embedder.embed_names(names)

    @cached_property
    def _embedder(self) -> "ImageTextEmbedder":
        from eqa_perception.devices import select_device
        from eqa_perception.open_vocabulary import get_embedder

        return get_embedder(self.source, select_device(self._device))
