"""Selects the crops whose embeddings a search needs. Each costs as much as several keyframes."""

import numpy as np

from eqa_core.grounding import VERIFIED_FOUND_PROBABILITY
from eqa_core.labels import OBJECTS
from eqa_core.object_crop import ObjectCrop
from eqa_core.question import PREPOSITIONS, Question
from eqa_perception.crop_recognizer import CropRecognizer
from eqa_perception.mapping.features import (
    compute_class_presence,
    existence_probability,
    find_nearby_pairs,
)
from eqa_perception.mapping.object_classifier import ObjectClassifier
from eqa_perception.mapping.semantic_map import SemanticMap
from eqa_perception.mapping.target_matching import TargetMatches

MAX_VERIFIED_MATCHES = 3
MIN_CANDIDATE_PROBABILITY = 0.05  # by the segmenter alone
MIN_NEIGHBOUR_PROBABILITY = 0.1  # of its existence and relation
MIN_CANDIDATE_SCORE = 3.0  # of a crop; a match that may be accepted needs no minimum
MIN_NAMED_CANDIDATE_SCORE = 0.8
MIN_NAMED_CANDIDATE_EXISTENCE = 0.15  # probability; most false detections are below it
MAX_NAMED_CANDIDATE_CLASS_PROBABILITY = 0.7  # of any known class, until the exhaustive stage
MAX_EXHAUSTIVE_COUNT = 16  # further objects per question, for a known class
# An object is embedded again if its best crop's score exceeds the embedded one's by this factor.
CANDIDATE_SCORE_GAIN = 2.5
MATCH_SCORE_GAIN = 1.5
MIN_NAMED_MATCH_PROBABILITY = 0.05  # at which MATCH_SCORE_GAIN applies


class CandidateVerifier:
    def __init__(
        self, recognizer: CropRecognizer, semantic_map: SemanticMap, question: Question
    ) -> None:
        self._recognizer, self._map, self._question = recognizer, semantic_map, question
        self._exhaustive_count = 0

    def request_candidates(self, is_exhaustive: bool) -> None:
        """Request the objects that the segmenter proposes; if `is_exhaustive`, others too."""
        self._recognizer.collect_embeddings()
        presence = compute_class_presence(self._map.objects.rows)
        if self._question.name:
            known = presence.max(axis=1)
            exists = existence_probability(self._map.objects.rows) > MIN_NAMED_CANDIDATE_EXISTENCE
            order = np.argsort(known, kind="stable")
            for index in order[exists[order]].tolist():
                if is_exhaustive or known[index] < MAX_NAMED_CANDIDATE_CLASS_PROBABILITY:
                    self._request_object(index, MIN_NAMED_CANDIDATE_SCORE, CANDIDATE_SCORE_GAIN)
            return
        probabilities = presence[:, np.isin(OBJECTS, self._question.subject.labels)].sum(axis=1)
        for index in np.argsort(-probabilities, kind="stable").tolist():
            is_candidate = probabilities[index] >= MIN_CANDIDATE_PROBABILITY
            if not (
                is_candidate or (is_exhaustive and self._exhaustive_count < MAX_EXHAUSTIVE_COUNT)
            ):
                break
            is_new = self._request_object(index, MIN_CANDIDATE_SCORE, CANDIDATE_SCORE_GAIN)
            self._exhaustive_count += is_new and not is_candidate

    def request_matches(self, matches: TargetMatches) -> bool:
        """Request the matches that may be accepted, and return whether any request is new."""
        threshold = (
            MIN_NAMED_MATCH_PROBABILITY if self._question.name else VERIFIED_FOUND_PROBABILITY
        )
        indices = matches.estimates.object_indices[matches.probabilities >= threshold].tolist()
        return (
            sum(
                self._request_object(index, 0, MATCH_SCORE_GAIN)
                for index in indices[:MAX_VERIFIED_MATCHES]
            )
            > 0
        )

    def request_neighbours(
        self, classifier: ObjectClassifier, question: Question, anchor: int
    ) -> None:
        """Request the objects that may answer a preposition `question` about `anchor`."""
        objects = self._map.objects
        pairs = find_nearby_pairs(self._map, np.array([anchor]), np.arange(objects.count))
        related = classifier.predict_relations(self._map, pairs)
        scores = related[:, PREPOSITIONS.index(question.preposition)]
        scores = scores * existence_probability(objects.rows[pairs[:, 1]])
        for row in np.argsort(-scores)[:MAX_VERIFIED_MATCHES]:
            if scores[row] > MIN_NEIGHBOUR_PROBABILITY:
                self._request_object(int(pairs[row, 1]), 0, MATCH_SCORE_GAIN)

    def _request_object(self, index: int, min_score: float, min_gain: float) -> bool:
        crops = self._map.crops.get_crops(index)
        return request_best_crop(self._recognizer, crops, min_score, min_gain)


def request_best_crop(
    recognizer: CropRecognizer, crops: list[ObjectCrop], min_score: float, min_gain: float
) -> bool:
    """Request the best of an object's `crops`, and return whether that request is new.

    Its score must exceed `min_score`, and `min_gain` times that of any crop requested before.
    """
    requested_score = max((crop.score for crop in crops if crop.is_requested), default=0)
    if not crops or crops[0].score <= max(min_score, min_gain * requested_score):
        return False
    recognizer.request_embedding(crops[0])
    return crops[0].is_requested
