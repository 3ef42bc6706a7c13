"""Scores a perception back end on labelled photos: per object, and on the floor's pixels."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from eqa_core.labels import CLASS_INDEX, CLASSES, DRIVABLE_CLASS_INDICES, OBJECTS
from eqa_lab.evaluation.labelled_photos import (
    UNLABELLED_NAME,
    AnnotationClass,
    LabelledPhotos,
    read_annotation,
)
from eqa_lab.frame_sources import read_observations
from eqa_lab.segmentation import segment_view
from eqa_perception.frame_prediction import PerceptionModel

MIN_OBJECT_AREA_FRACTION = 0.004  # of the image
MAX_LISTED_ERROR_COUNT = 3  # per class


def evaluate_photos(model: PerceptionModel, photos: LabelledPhotos) -> dict[str, Any]:
    """Return the object accuracy and the floor IoUs. A ratio with no cases is None."""
    classes = photos.classes
    confusion = np.zeros((len(classes), len(CLASSES)), np.int64)  # pixels, [annotated, predicted]
    errors: dict[str, Counter[str]] = defaultdict(Counter)
    object_counts: Counter[str] = Counter()
    for photo, annotation_path in tqdm(photos.files, "scoring", unit="photo", delay=2, leave=False):
        view = next(read_observations([photo])).view
        annotation = read_annotation(annotation_path, view.rgb.shape[:2], len(classes))
        labels = segment_view(model, view).labels
        indices = annotation.astype(np.int32) * len(CLASSES) + labels
        confusion += np.bincount(indices.ravel(), minlength=confusion.size).reshape(confusion.shape)
        for (name, accepted_labels), label in _classify_objects(annotation, labels, classes):
            object_counts[name] += 1
            if label not in accepted_labels:
                errors[name][label] += 1
    by_class: dict[str, dict[str, Any]] = {
        name: {
            "objects": count,
            "accuracy": 1 - errors[name].total() / count,
            "errors": dict(errors[name].most_common(MAX_LISTED_ERROR_COUNT)),
        }
        for name, count in object_counts.most_common()
    }
    correct_count = object_counts.total() - sum(counts.total() for counts in errors.values())
    class_accuracies = [row["accuracy"] for row in by_class.values()]
    return {
        "photos": len(photos.files),
        "objects": object_counts.total(),
        "object_accuracy": _divide(correct_count, object_counts.total()),
        "mean_class_accuracy": _divide(sum(class_accuracies), len(class_accuracies)),
        "floor_iou": _compute_iou(confusion, classes, [CLASS_INDEX["floor"]]),
        "drivable_iou": _compute_iou(confusion, classes, DRIVABLE_CLASS_INDICES),
        "by_class": by_class,
    }


def _classify_objects(
    annotation: np.ndarray, labels: np.ndarray, classes: Sequence[AnnotationClass]
) -> Iterator[tuple[AnnotationClass, str]]:
    """Yield each large connected component's annotated class and most frequent predicted label."""
    for index in np.unique(annotation):
        if set(classes[index].accepted_labels).isdisjoint(OBJECTS):
            continue
        _, components = cv2.connectedComponents((annotation == index).astype(np.uint8))
        is_large = np.bincount(components.ravel()) > MIN_OBJECT_AREA_FRACTION * annotation.size
        for component in np.flatnonzero(is_large[1:]) + 1:
            yield classes[index], CLASSES[np.bincount(labels[components == component]).argmax()]


def _compute_iou(
    confusion: np.ndarray, classes: Sequence[AnnotationClass], class_indices: Sequence[int]
) -> float | None:
    """Return the IoU of the union of `class_indices`, pooled over all labelled pixels."""
    names = {CLASSES[index] for index in class_indices}
    is_member = np.array([not names.isdisjoint(entry.accepted_labels) for entry in classes])
    is_labelled = np.array([entry.name != UNLABELLED_NAME for entry in classes])
    predicted = confusion[:, class_indices].sum(axis=1)
    union = confusion[is_member].sum() + predicted[is_labelled & ~is_member].sum()
    return _divide(predicted[is_member].sum(), union)


def _divide(numerator: float, denominator: float) -> float | None:
    return float(numerator / denominator) if denominator else None
