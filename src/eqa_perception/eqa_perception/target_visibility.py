"""Rank frames by how well they show a target."""

from collections.abc import Iterable, Sequence

import numpy as np

from eqa_core.labels import CLASS_INDEX
from eqa_core.question import Question
from eqa_core.results import View
from eqa_perception.frame_prediction import PerceptionModel
from eqa_perception.open_vocabulary import SiglipEmbedder

# A patch's probability of showing a name is a logistic function of their cosine similarity.
PATCH_LOGIT_SCALE = 176.0
PATCH_SIMILARITY_THRESHOLD = 0.0463


def score_target_visibility(
    model: PerceptionModel, views: Iterable[View], question: Question
) -> list[float]:
    """As `score_class_visibility`, for the target of `question`."""
    return score_class_visibility(model, views, [question.target])


def score_class_visibility(
    model: PerceptionModel, views: Iterable[View], labels: Sequence[str]
) -> list[float]:
    """Return, per view, sqrt(the image fraction of `labels`) times their highest probability."""
    scores = []
    for view in views:
        classes = model.predict_frame(view).mask_invalid_cells(view).standardize().classes
        probabilities = classes[..., [CLASS_INDEX[label] for label in labels]].sum(axis=-1)
        scores.append(_score_probabilities(probabilities))
    return scores


def score_name_visibility(
    embedder: SiglipEmbedder, views: Iterable[View], name: str
) -> list[float]:
    """As `score_target_visibility`, for an open-vocabulary `name`."""
    text = embedder.embed_names([name])[0]
    similarities = (embedder.embed_patches(view.rgb) @ text for view in views)
    logits = (PATCH_LOGIT_SCALE * (values - PATCH_SIMILARITY_THRESHOLD) for values in similarities)
    return [_score_probabilities((1 + np.tanh(values / 2)) / 2) for values in logits]


def _score_probabilities(probabilities: np.ndarray) -> float:
    return float(np.sqrt(probabilities.mean()) * probabilities.max())
