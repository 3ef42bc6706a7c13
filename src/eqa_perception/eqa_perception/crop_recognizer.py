"""Computes the embeddings of crops on request, and scores them against names."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from eqa_core.object_crop import ObjectCrop
from eqa_core.profile import Profile
from eqa_perception.logits import compute_softmax
from eqa_perception.object_vocabulary import (
    BACKGROUND_GROUP,
    VOCABULARY,
    VOCABULARY_GROUPS,
)

if TYPE_CHECKING:  # a stored map's crops are scored without torch
    import torch

    from eqa_perception.open_vocabulary import ImageTextEmbedder

MAX_PENDING_COUNT = 8  # embeddings; bounds the delay of a new request, and of shutdown
NAME_CACHE_SIZE = 256

LOGIT_SCALE = 117.0  # SigLIP's, per unit of cosine similarity
# The pseudocounts, the exponent and the bonus were chosen on validation crops.
CLASS_PRIOR_PSEUDOCOUNT = 0.004  # lets a crop promote a class that the segmenter has excluded
LIKELIHOOD_PSEUDOCOUNT = 0.01  # bounds the evidence of a crop against a class
CROP_EXPONENT = 0.6  # of the crop's distribution, in the product of experts
FULL_EVIDENCE_PIXELS = 56  # the exponent of a smaller crop is proportional to its side
NAME_LOGIT_BONUS = 2.5  # a question presupposes its object
MIN_SYNONYM_SIMILARITY = 0.95  # such an entry of VOCABULARY does not compete with a name

GROUP_MEMBERSHIP = np.eye(BACKGROUND_GROUP + 1, dtype=np.float32)[list(VOCABULARY_GROUPS)]

CropLists = Sequence[Sequence[ObjectCrop]]  # of each object, best first


class CropRecognizer:
    """With `use_thread`, requests return at once, and `collect_embeddings` stores the results."""

    def __init__(self, embedder: "ImageTextEmbedder", use_thread: bool = False) -> None:
        self.embedder = embedder
        self.embedding_count = 0  # of crops, since construction
        self._embed_name = lru_cache(NAME_CACHE_SIZE)(lambda name: embedder.embed_names([name])[0])
        self._pending: list[tuple[ObjectCrop, Future[np.ndarray]]] = []
        self._submit: Callable[..., Future[np.ndarray]] | None = None
        if use_thread:
            # Loading takes seconds, and must not delay the first question.
            _ = self._vocabulary, embedder.embed_image(np.zeros((1, 1, 3), np.uint8))
            self._submit = ThreadPoolExecutor(1, "crop_embedding").submit

    @property
    def is_pending(self) -> bool:
        """Whether a requested embedding has not been collected."""
        return bool(self._pending)

    def prepare_name(self, name: str) -> None:
        """Embed `name` now, before the robot moves."""
        self._embed_name(name)

    def request_embedding(self, crop: ObjectCrop) -> None:
        """Embed `crop` once. The request is ignored while MAX_PENDING_COUNT others are pending."""
        if crop.is_requested or len(self._pending) >= MAX_PENDING_COUNT:
            return
        if self._submit:
            self._pending.append((crop, self._submit(self.embedder.embed_image, crop.rgb)))
        else:
            crop.embedding = self.embedder.embed_image(crop.rgb)
        crop.is_requested = True
        self.embedding_count += 1

    def collect_embeddings(self) -> None:
        """Store the finished embeddings in their crops. Raise the worker thread's exception."""
        while self._pending and self._pending[0][1].done():
            crop, future = self._pending.pop(0)
            crop.is_requested = not future.exception()
            crop.embedding = future.result()

    def import_crops(
        self, crops: Mapping[int, list[ObjectCrop]], source: str
    ) -> Mapping[int, list[ObjectCrop]]:
        """Return stored `crops`, embedded again if `source` is not this recognizer's model."""
        if source == self.embedder.source:
            return crops
        return {
            index: [
                replace(crop, embedding=self.embedder.embed_image(crop.rgb))
                for crop in object_crops
                if crop.embedding is not None
            ]
            for index, object_crops in crops.items()
        }

    def fuse_classes(self, priors: np.ndarray, crops: Sequence[ObjectCrop]) -> np.ndarray:
        """Return an object's distribution over the vocabulary's groups, given its `crops`.

        `priors` is the segmenter's distribution, and is returned if no crop has an embedding.
        """
        if (embedding := average_embeddings(crops)) is None:
            return priors
        side = max(np.sqrt(crop.rgb[..., 0].size) for crop in crops if crop.embedding is not None)
        weight = min(side / FULL_EVIDENCE_PIXELS, 1)
        return self.apply_embedding(priors, embedding, range(len(priors)), weight)

    def apply_embedding(
        self, priors: np.ndarray, embedding: np.ndarray, groups: Sequence[int], weight: float = 1
    ) -> np.ndarray:
        """Return the (..., len(groups)) distributions `priors`, given a crop's `embedding`.

        `groups` has the vocabulary's group of each column. `weight` scales the crop's evidence.
        """
        likelihoods = compute_softmax(LOGIT_SCALE * self._vocabulary @ embedding) @ GROUP_MEMBERSHIP
        product = priors + weight * CLASS_PRIOR_PSEUDOCOUNT
        product *= (likelihoods[list(groups)] + LIKELIHOOD_PSEUDOCOUNT) ** (weight * CROP_EXPONENT)
        return product / product.sum(axis=-1, keepdims=True)

    def score_name(self, name: str, embedding: np.ndarray | None) -> float:
        """Return the probability that a crop's `embedding` shows a `name`; 0 if it is None."""
        if embedding is None:
            return 0.0
        text = self._embed_name(name)
        competitors = self._vocabulary[self._vocabulary @ text < MIN_SYNONYM_SIMILARITY]
        logit = LOGIT_SCALE * text @ embedding + NAME_LOGIT_BONUS
        return float(compute_softmax(np.append(LOGIT_SCALE * competitors @ embedding, logit))[-1])

    def compare_names(self, names: Sequence[str], embedding: np.ndarray) -> np.ndarray:
        """Return the distribution over `names` of a crop's `embedding`, given that one is right."""
        texts = [
            self._vocabulary[VOCABULARY.index(name)]
            if name in VOCABULARY
            else self._embed_name(name)
            for name in names
        ]
        return compute_softmax(LOGIT_SCALE * np.array(texts) @ embedding)

    @cached_property
    def _vocabulary(self) -> np.ndarray:
        return self.embedder.embed_names(VOCABULARY)


def create_crop_recognizer(
    profile: Profile, device: "torch.device | str", use_thread: bool = False
) -> CropRecognizer | None:
    """Return the recognizer of `profile`; None if it is not pretrained, or its finder is empty."""
    if not (profile.pretrained and profile.finder):
        return None
    from eqa_perception.devices import select_device
    from eqa_perception.open_vocabulary import get_embedder

    return CropRecognizer(get_embedder(profile.finder, select_device(str(device))), use_thread)


def average_embeddings(crops: Sequence[ObjectCrop]) -> np.ndarray | None:
    """Return the mean embedding of `crops`, weighted by score; None if none has an embedding."""
    embedded = [(crop.embedding, crop.score) for crop in crops if crop.embedding is not None]
    if not embedded:
        return None
    embeddings, scores = zip(*embedded, strict=True)
    return np.average(embeddings, axis=0, weights=scores).astype(np.float32)
