"""Verified detections: the detector proposes boxes, and the finder classifies their crops."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from eqa_core.labels import OBJECTS, ROOMS
from eqa_core.question import Target
from eqa_core.question.synonyms import SUBTYPES
from eqa_perception.crop_recognizer import LOGIT_SCALE, MIN_SYNONYM_SIMILARITY
from eqa_perception.object_detector import ObjectDetector
from eqa_perception.object_vocabulary import (
    BACKGROUND_GROUP,
    OTHER_GROUP,
    VOCABULARY,
    VOCABULARY_GROUPS,
)
from eqa_perception.open_vocabulary import ImageTextEmbedder
from eqa_qa_node.images.boxes import compute_overlaps, crop_image, suppress_duplicates
from eqa_qa_node.images.frames import FULL_BOX, Frame, cache_by_image
from eqa_qa_node.images.names import SURFACE_NAMES, get_object_name

# Logistic regressions, fitted to the tuning split of docs/results/image_questions.csv. A margin is
# the name's logit less that of its competitors in NAMES.
# That a box shows the name: detector logit, detector margin, crop logit, crop margin, intercept.
PRESENCE_WEIGHTS = np.array([1.77, 1.71, 0.34, 0.45, 2.87])
# That a further box is another instance: detector logit, margin, cosine to the best box, intercept.
INSTANCE_WEIGHTS = np.array([1.36, 0.38, 5.77, -2.08])
# The same, after its crop: that logit, crop margin, cosine to the best crop, intercept.
VERIFIED_INSTANCE_WEIGHTS = np.array([0.71, 0.2, 7.51, -5.03])
# Subtracted from the presence logit, because a false detection is worse than a missed one. It is
# the 5th percentile of that logit over the tuning split's present objects.
PRESENCE_THRESHOLD = 2.0
MIN_INSTANCE_LOGIT = -2.7  # below it, the crop of a further box is not worth classifying
MIN_DETECTOR_LOGIT = -3.2  # no true detection of that split is below it
CONFIDENT_LOGIT = 2.0  # no further box is verified after one that reaches it
SURFACE_LOGIT = 3.0
MAX_VERIFIED_BOX_COUNT = 2  # per frame and name
MAX_INSTANCE_COUNT = 20
MIN_REGION_OVERLAP = 0.2  # intersection over union, with a box that a map gives
MIN_LISTED_DETECTOR_LOGIT = -1.2
CROP_MARGIN = 0.1
# Common objects that VOCABULARY lacks. They compete with a name, and are listed in descriptions.
EXTRA_NAMES = (
    "soda can", "milk carton", "roll of tape", "scissors", "eyeglasses", "wallet", "headphones",
    "computer mouse", "camera", "toothbrush", "sponge", "tray", "cable", "power outlet",
    "fire extinguisher", "sign", "whiteboard", "staircase", "bench", "crib",
)  # fmt: skip
NAMES = (*VOCABULARY, *EXTRA_NAMES)
NAME_GROUPS = (*VOCABULARY_GROUPS, *[OTHER_GROUP] * len(EXTRA_NAMES))
REGION_CACHE_SIZE = 32  # frames, of 1.2 MB each
EMBEDDING_CACHE_SIZE = 512


class Instance(NamedTuple):
    name: str
    frame: Frame
    box: np.ndarray  # in fractions of frame.rgb
    logit: float  # for the first of a frame, that it shows `name`; otherwise, that it is another


class Recognizer:
    def __init__(self, detector: ObjectDetector, embedder: ImageTextEmbedder) -> None:
        self._detector, self._embedder = detector, embedder
        self._detect_regions = cache_by_image(detector.detect_regions, REGION_CACHE_SIZE)
        self.embed_image = cache_by_image(embedder.embed_image, EMBEDDING_CACHE_SIZE)
        self._embed_name = lru_cache(EMBEDDING_CACHE_SIZE)(
            lambda name: (detector.embed_names([name])[0], embedder.embed_names([name])[0])
        )

    def load_models(self) -> None:
        blank = np.zeros((1, 1, 3), np.uint8)
        _ = self._vocabulary, self._detect_regions(blank), self.classify_room(blank)

    def find_instances(
        self,
        frame: Frame,
        target: Target,
        region: np.ndarray | None = None,
        verify_all: bool = False,
    ) -> list[Instance]:
        """Return the candidates for the noun of `target`, the most probable first.

        With `region`, only boxes that overlap it are candidates. Without `verify_all`, only the
        best boxes have their crops classified.
        """
        name = get_object_name(target)
        if name in SURFACE_NAMES:
            return [Instance(name, frame, FULL_BOX, SURFACE_LOGIT)]
        regions, (query, text) = self._detect_regions(frame.rgb), self._embed_name(name)
        logits = regions.compute_logits(query[None])[:, 0]
        if region is not None:
            logits[compute_overlaps(region, regions.boxes) < MIN_REGION_OVERLAP] = -np.inf
        kept = suppress_duplicates(regions.boxes, logits, MIN_DETECTOR_LOGIT)[:MAX_INSTANCE_COUNT]
        if not kept:
            return []
        queries, texts = (rows[self._find_competitors(target, text)] for rows in self._vocabulary)
        boxes, logits = regions.boxes[kept], logits[kept]
        margins = logits - regions.compute_logits(queries)[kept].max(axis=1)

        def score_crop(index: int) -> tuple[float, float]:
            """Return the crop's logit for the name, and its margin."""
            embedding = LOGIT_SCALE * self.embed_crop(frame, boxes[index])
            return text @ embedding, text @ embedding - np.logaddexp.reduce(texts @ embedding)

        presence: list[float] = []
        for index in range(min(len(kept), MAX_VERIFIED_BOX_COUNT)):
            features = logits[index], margins[index], *score_crop(index), 1
            presence.append(float(PRESENCE_WEIGHTS @ features) - PRESENCE_THRESHOLD)
            if abs(presence[-1]) > CONFIDENT_LOGIT:
                break
        best = int(np.argmax(presence))
        directions = regions.weights[kept, :-1]
        directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
        columns = logits, margins, directions @ directions[best], np.ones(len(kept))
        others = INSTANCE_WEIGHTS @ np.array(columns)
        if verify_all and presence[best] > 0:
            best_crop = self.embed_crop(frame, boxes[best])
            for index in np.flatnonzero(others > MIN_INSTANCE_LOGIT).tolist():
                cosine = best_crop @ self.embed_crop(frame, boxes[index])
                evidence = others[index], score_crop(index)[1], cosine, 1
                others[index] = VERIFIED_INSTANCE_WEIGHTS @ evidence
        others = np.minimum(others, presence[best])
        others[best] = presence[best]
        order = sorted(range(len(kept)), key=lambda index: (index != best, -others[index]))
        return [Instance(name, frame, boxes[index], float(others[index])) for index in order]

    def list_instances(
        self, frame: Frame, max_count: int, accept_box: Callable[[np.ndarray], bool]
    ) -> list[Instance]:
        """Return a verified instance of up to `max_count` of NAMES."""
        regions = self._detect_regions(frame.rgb)
        logits = regions.compute_logits(self._vocabulary[0])
        scores, entries = logits.max(axis=1), logits.argmax(axis=1)
        found: dict[int | str, Instance] = {}
        for index in np.argsort(-scores)[: np.count_nonzero(scores > MIN_LISTED_DETECTOR_LOGIT)]:
            box, entry = regions.boxes[index], entries[index]
            name, group = NAMES[entry], NAME_GROUPS[entry]
            key = group if group < len(OBJECTS) else name
            if key in found or group == BACKGROUND_GROUP or not accept_box(box):
                continue
            target = Target((OBJECTS[group],) if group < len(OBJECTS) else (), phrase=name)
            instances = self.find_instances(frame, target, box)
            is_duplicate = any(
                compute_overlaps(box, other.box[None])[0] > 0.5 for other in found.values()
            )
            if instances and instances[0].logit > CONFIDENT_LOGIT and not is_duplicate:
                found[key] = instances[0]
            if len(found) == max_count:
                break
        return list(found.values())

    def classify_room(self, rgb: np.ndarray) -> np.ndarray:
        """Return the probabilities of ROOMS for a whole image."""
        logits = LOGIT_SCALE * self._room_texts @ self.embed_image(rgb)
        return np.exp(logits - np.logaddexp.reduce(logits))

    def embed_crop(self, frame: Frame, box: np.ndarray) -> np.ndarray:
        return self.embed_image(crop_image(frame.rgb, box, CROP_MARGIN))

    @cached_property
    def _vocabulary(self) -> tuple[np.ndarray, np.ndarray]:
        """The embeddings of NAMES. VOCABULARY has its own cache file, which a map shares."""
        queries, texts = (
            np.vstack([model.embed_names(VOCABULARY), model.embed_names(EXTRA_NAMES)])
            for model in (self._detector, self._embedder)
        )
        return queries, texts

    @cached_property
    def _room_texts(self) -> np.ndarray:
        return self._embedder.embed_names(ROOMS)

    def _find_competitors(self, target: Target, text: np.ndarray) -> np.ndarray:
        """Return the mask of the NAMES that are not other names for `target`."""
        name = get_object_name(target)
        groups = {OBJECTS.index(label) for label in target.labels if label in OBJECTS}
        siblings = set(SUBTYPES.get(target.label or "", ())) if target.subtype else set()
        is_synonym = [
            (group in groups and entry not in siblings - {target.subtype})
            or f" {name}".endswith(f" {entry}")
            or entry.endswith(f" {name}")
            for entry, group in zip(NAMES, NAME_GROUPS, strict=True)
        ]
        return ~np.array(is_synonym) & (self._vocabulary[1] @ text < MIN_SYNONYM_SIMILARITY)
