"""An object classifier that also uses the embeddings of each object's crops."""

from pathlib import Path

import numpy as np

from eqa_core.labels import CLASS_INDEX, UNKNOWN_OBJECT
from eqa_perception.crop_recognizer import CropRecognizer
from eqa_perception.mapping.features import existence_probability
from eqa_perception.mapping.object_classifier import ObjectClassifier, ObjectEstimates
from eqa_perception.mapping.object_map import CLASS, WEIGHT
from eqa_perception.mapping.semantic_map import SemanticMap
from eqa_perception.object_vocabulary import OTHER_GROUP

# Chosen on validation houses, where a verified class with a probability of 0.5 to 0.8 is correct in
# about 85% of cases.
CALIBRATION_ODDS_FACTOR = 1.5
CALIBRATION_EXPONENT = 1.7


class CropClassifier(ObjectClassifier):
    """It reads the embeddings that exist, and requests none."""

    def __init__(
        self, weights: Path | None, use_network: bool, name: str, recognizer: CropRecognizer
    ) -> None:
        super().__init__(weights, use_network, name)
        self.recognizer = recognizer

    def classify_candidates(self, semantic_map: SemanticMap, label: str) -> ObjectEstimates:
        """Every object with an embedding is a candidate, whatever the segmenter's class."""
        indices = np.array(semantic_map.crops.list_embedded_objects(), int)
        if label == UNKNOWN_OBJECT:
            return self.classify_objects(semantic_map, indices)
        proposed = super().classify_candidates(semantic_map, label)
        others = self.classify_objects(semantic_map, np.setdiff1d(indices, proposed.object_indices))
        return ObjectEstimates(*map(np.concatenate, zip(proposed, others, strict=True)))

    def classify_objects(
        self, semantic_map: SemanticMap, indices: np.ndarray | None = None
    ) -> ObjectEstimates:
        """A crop changes an object's class, but not the probability that the object exists."""
        estimates = super().classify_objects(semantic_map, indices)
        classes, rows = estimates.classes.copy(), semantic_map.objects.rows
        is_embedded = np.isin(estimates.object_indices, semantic_map.crops.list_embedded_objects())
        for row in np.flatnonzero(is_embedded):
            index, known = int(estimates.object_indices[row]), classes[row].sum()
            existence = max(existence_probability(rows[[index]])[0], known) + 1e-9
            unknown_fraction = (
                rows[index, CLASS + CLASS_INDEX[UNKNOWN_OBJECT]] / rows[index, WEIGHT]
            )
            remainder = max(1 - known / existence, 0)
            unknown = min(unknown_fraction, remainder)
            priors = np.append(classes[row] / existence, [unknown, remainder - unknown])
            fused = self.recognizer.fuse_classes(priors, semantic_map.crops.get_crops(index))
            classes[row] = calibrate_probabilities(existence * fused[:OTHER_GROUP])
        return estimates._replace(classes=classes)


def calibrate_probabilities(classes: np.ndarray) -> np.ndarray:
    """Return a verified object's `classes` with the odds of a dominant class raised."""
    best = classes.argmax()
    probability = min(float(classes[best]), 1 - 1e-6)
    odds = (CALIBRATION_ODDS_FACTOR * probability / (1 - probability)) ** CALIBRATION_EXPONENT
    raised = max(odds / (1 + odds), probability)
    calibrated = classes * ((1 - raised) / (1 - probability))
    calibrated[best] = raised
    return calibrated
