"""Score the objects of a scene graph with their crops. Imports neither torch nor Numba."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from eqa_core.labels import OBJECTS
from eqa_core.object_crop import ObjectCrop
from eqa_core.question import Question
from eqa_core.question.word_classes import MATERIALS_BY_FAMILY
from eqa_core.scene_graph import SceneGraph
from eqa_perception.crop_recognizer import CropLists, CropRecognizer, average_embeddings
from eqa_perception.mapping.graph_matching import (
    score_noun,
    score_target,
)

MATERIAL_EXPONENT = 0.25  # of the odds against the likeliest material; crops show it only weakly


class ObjectCropScorer:
    """A CropScorer that reads the embeddings that exist, and requests none."""

    def __init__(self, recognizer: CropRecognizer, crop_lists: CropLists) -> None:
        self._recognizer = recognizer
        self._embeddings = [average_embeddings(crops) for crops in crop_lists]

    def score_name(self, name: str) -> np.ndarray:
        return np.array([self._recognizer.score_name(name, row) for row in self._embeddings])

    def compare_names(self, names: Sequence[str]) -> np.ndarray:
        distributions = np.full((len(self._embeddings), len(names)), np.nan)
        for distribution, embedding in zip(distributions, self._embeddings, strict=True):
            if embedding is not None:
                distribution[:] = self._recognizer.compare_names(names, embedding)
        return distributions

    def score_material(self, name: str) -> np.ndarray:
        material, noun = name.split(maxsplit=1)
        others = [
            f"{family} {noun}"
            for family, materials in MATERIALS_BY_FAMILY.items()
            if material not in materials
        ]
        distributions = self.compare_names([name, *others])
        return np.nan_to_num(distributions[:, 0] / distributions.max(axis=1)) ** MATERIAL_EXPONENT


def score_graph_crops(
    graph: SceneGraph,
    crops: Mapping[int, list[ObjectCrop]],
    recognizer: CropRecognizer,
    question: Question,
) -> tuple[SceneGraph, np.ndarray]:
    """Return `graph` for an answerer, and each object's probability of matching `question`.

    `crops` is keyed by object. The returned graph lowers the class of an object whose crops
    contradict the subtype in `question`.
    """
    objects, target = graph.objects, question.subject
    crop_lists = [crops.get(index, []) for index in range(len(objects.classes))]
    scorer = ObjectCropScorer(recognizer, crop_lists)
    probabilities = score_target(graph, target, scorer)
    if target.subtype and not target.name:
        ratios = score_noun(objects, target, scorer) / (score_noun(objects, target) + 1e-9)
        objects = objects._replace(classes=objects.classes.copy())
        objects.classes[:, OBJECTS.index(question.target)] *= ratios.clip(max=1)
    return replace(graph, objects=objects), probabilities
