"""Classification of mapped objects from their fused detections, size and room."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import safe_open

from eqa_core.labels import COLORS, OBJECTS, ROOMS, STRUCTURE_CLASSES
from eqa_core.weights import find_weights_file
from eqa_perception.inference import load_compiled_network
from eqa_perception.logits import compute_logsumexp, compute_softmax
from eqa_perception.mapping import features
from eqa_perception.mapping.features import DISTRIBUTION_SIZES
from eqa_perception.mapping.object_map import CLASS, PIXEL_COLOR, WEIGHT
from eqa_perception.mapping.pixel_colors import compute_color_logits
from eqa_perception.mapping.reidentification import reidentify_objects
from eqa_perception.mapping.room_typing import compute_room_logits
from eqa_perception.mapping.semantic_map import SemanticMap

OUTPUT_SIZES = (len(OBJECTS) + 1, len(COLORS), len(ROOMS), 1, 1)  # of ObjectLogits
# Columns of the logits.
NO_OBJECT = len(OBJECTS)  # after the classes
COLOR_COLUMNS = slice(OUTPUT_SIZES[0], sum(OUTPUT_SIZES[:2]))
ROOM_COLUMNS = slice(sum(OUTPUT_SIZES[:2]), sum(OUTPUT_SIZES[:3]))
DISTINCT, LOG_VOLUME = -2, -1
NETWORK_MODULE = "eqa_perception.mapping.object_classifier_network"
MIN_CANDIDATE_PROBABILITY = 0.02  # of the fused class distribution
# The following were chosen on validation houses.
MAX_FUSED_WEIGHT = 0.6  # against the network, for a well-observed object
DISTINCT_LOG_WEIGHT_FACTOR = 1.15
DUPLICATE_OVERLAP_FACTOR = 0.6
MIN_PROBABILITY = 1e-12  # keeps logs finite


class ObjectEstimates(NamedTuple):
    """One row per classified object."""

    object_indices: np.ndarray  # into the ObjectMap
    classes: np.ndarray  # probabilities over OBJECTS; the remainder to 1 is "no object"
    colors: np.ndarray
    room_types: np.ndarray
    distinct_probabilities: np.ndarray
    log_volumes: np.ndarray  # log cubic metres
    room_indices: np.ndarray  # or NO_ROOM


class ClassPriors(NamedTuple):
    """Statistics of each class in the training houses."""

    density: np.ndarray  # (OBJECTS, ROOMS), relative to the density in a whole house
    size: np.ndarray  # metres: the square root of the visible area
    height: np.ndarray  # metres, of the centre


class ObjectClassifier:
    def __init__(
        self, weights: Path | None, use_network: bool = True, name: str = "map_reader"
    ) -> None:
        """Without `use_network`, the estimates come from the fused detections alone.

        The network in the file `name` is trained on one back end's errors, and suits no other.
        """
        load = partial(load_compiled_network, weights=weights, checkpoint=name, dynamic_batch=True)
        self._predict_logits = load(f"{NETWORK_MODULE}:build_object_network")
        self._predict_relations = load(f"{NETWORK_MODULE}:build_relation_network")
        self._use_network = use_network
        with safe_open(find_weights_file(weights, f"{name}.safetensors"), "numpy") as file:
            self.priors = ClassPriors(
                *(file.get_tensor(field).astype(np.float32) for field in ClassPriors._fields)
            )

    def classify_candidates(self, semantic_map: SemanticMap, label: str) -> ObjectEstimates:
        """Return estimates for only those objects that may have the class `label`."""
        rows, column = (
            semantic_map.objects.rows,
            CLASS + len(STRUCTURE_CLASSES) + OBJECTS.index(label),
        )
        return self.classify_objects(
            semantic_map,
            np.flatnonzero(rows[:, column] > MIN_CANDIDATE_PROBABILITY * rows[:, WEIGHT]),
        )

    def classify_objects(
        self, semantic_map: SemanticMap, indices: np.ndarray | None = None
    ) -> ObjectEstimates:
        """Return estimates for the objects at `indices`, or for all objects."""
        indices = np.arange(semantic_map.objects.count) if indices is None else indices
        if not len(indices):
            classes, colors, room_types = (
                np.zeros((0, len(names))) for names in (OBJECTS, COLORS, ROOMS)
            )
            return ObjectEstimates(
                indices, classes, colors, room_types, np.zeros(0), np.zeros(0), indices
            )
        rooms = semantic_map.assign_object_rooms()
        inputs = features.compute_object_features(semantic_map, indices, rooms)
        rows = semantic_map.objects.rows[indices]
        logits, predicted_rooms = _compute_fused_logits(inputs, rows), None
        if self._use_network:
            logits = _blend_logits(self._predict_logits(inputs), logits, rows)
            predicted_rooms = compute_softmax(logits[:, ROOM_COLUMNS])
        room_types = compute_room_logits(semantic_map, indices, rooms, predicted_rooms)
        predicted_colors = compute_softmax(logits[:, COLOR_COLUMNS])
        classes = compute_softmax(logits[:, : NO_OBJECT + 1])[:, :NO_OBJECT]
        if len(removed_rows := semantic_map.removed_rows):
            classes = reidentify_objects(classes, semantic_map.objects, indices, removed_rows)
        return ObjectEstimates(
            indices,
            classes,
            compute_softmax(compute_color_logits(rows[:, PIXEL_COLOR:CLASS], predicted_colors)),
            compute_softmax(room_types),
            (1 + np.tanh(logits[:, DISTINCT] / 2)) / 2,
            logits[:, LOG_VOLUME],
            rooms[indices],
        )

    def predict_relations(self, semantic_map: SemanticMap, pairs: np.ndarray) -> np.ndarray:
        """Return (len(pairs), PREPOSITIONS) probabilities of "second PREPOSITION first"."""
        inputs = features.compute_pair_features(
            semantic_map, pairs, semantic_map.assign_object_rooms()
        )
        return self._predict_relations(inputs)


def _compute_fused_logits(inputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the logits that need no network, from objects' features and ObjectMap `rows`."""
    colors = inputs[:, DISTRIBUTION_SIZES[0] : sum(DISTRIBUTION_SIZES[:2])]
    room_types = inputs[:, sum(DISTRIBUTION_SIZES[:2]) : sum(DISTRIBUTION_SIZES[:3])]
    classes = features.compute_class_probabilities(rows)
    classes = np.column_stack([classes, 1 - classes.sum(axis=1)])
    closeness, _, class_overlap, color_overlap, _ = inputs[:, features.DUPLICATE_FEATURES].T
    distinct = DISTINCT_LOG_WEIGHT_FACTOR * np.log(rows[:, WEIGHT])
    distinct -= DUPLICATE_OVERLAP_FACTOR * closeness * (class_overlap + color_overlap)
    logs = (np.log(values.clip(min=MIN_PROBABILITY)) for values in (classes, colors, room_types))
    log_volumes = inputs[:, features.LOG_SIZE_FEATURES].sum(axis=1)
    return np.column_stack([*logs, distinct, log_volumes])


def _blend_logits(network: np.ndarray, fused: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return `network` with its colours and its choice among classes averaged with `fused`'s.

    The network has learnt the shapes and colours of the training furniture, which others lack.
    It is the better judge of glimpses, so the weight of `fused` grows with the evidence in `rows`.
    """
    weights = MAX_FUSED_WEIGHT * features.existence_probability(rows)[:, None]
    logits = network + weights * (fused - network)
    logits[:, :NO_OBJECT] += compute_logsumexp(network[:, :NO_OBJECT]) - compute_logsumexp(
        logits[:, :NO_OBJECT]
    )
    logits[:, NO_OBJECT] = network[:, NO_OBJECT]
    logits[:, ROOM_COLUMNS.start :] = network[:, ROOM_COLUMNS.start :]
    return logits
