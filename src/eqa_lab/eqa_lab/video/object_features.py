"""Features with one object per grid cell, so that a class stays bound to its own colour."""

import numpy as np
from scipy import ndimage
from scipy.optimize import linear_sum_assignment

from eqa_core.camera import Camera
from eqa_core.labels import STRUCTURE_CLASSES
from eqa_lab.video.baselines.config import FEATURE_CHANNELS, FEATURE_GRID_SHAPE
from eqa_perception.unet import COLUMNS, ROWS

MIN_SEGMENT_MASS = 0.6  # the sum of its cells' class probabilities
NEIGHBOR_GAP_METRES = 0.25  # a neighbour's weight falls by 1/e per gap between bounding boxes
LOG_DEPTH_SCALE = 3  # maps depths of 1 to 20 m to [0, 1]
LENGTH_SCALE_METRES = 3.0
CELL_COUNT = FEATURE_GRID_SHAPE[0] * FEATURE_GRID_SHAPE[1]
CELL_CENTRES = (np.indices(FEATURE_GRID_SHAPE).reshape(2, -1).T + 0.5) / FEATURE_GRID_SHAPE
PIXEL_CENTRES = (np.indices((ROWS, COLUMNS)).reshape(2, -1).T + 0.5) / (ROWS, COLUMNS)
RAYS = Camera(COLUMNS, ROWS).compute_rays().reshape(-1, 3)


def compute_object_features(
    classes: np.ndarray, colors: np.ndarray, rooms: np.ndarray, log_depth: np.ndarray
) -> np.ndarray:
    """Return (FEATURE_CHANNELS["objects"], *FEATURE_GRID_SHAPE) features of one frame, 0 to 1.

    The first three arguments are (labels, ROWS, COLUMNS) probabilities. Each segment takes a cell
    of its own, near its centroid. Its channels are its class, colour and room, its neighbours'
    classes, and its confidence, area, depth, width, and lowest and highest points.
    """
    features = np.zeros((CELL_COUNT, FEATURE_CHANNELS["objects"]), np.float32)
    confidence = classes.max(0).ravel()
    masks = _find_segments(classes.argmax(0), confidence)
    if len(masks):
        weights = masks * confidence**2
        weights /= weights.sum(1, keepdims=True)
        labels, segment_colors, segment_rooms, depth = (
            weights @ part.reshape(-1, ROWS * COLUMNS).T
            for part in (classes[len(STRUCTURE_CLASSES) :], colors, rooms, log_depth)
        )
        points = RAYS * np.exp(log_depth.reshape(-1, 1)) + (0, 0, Camera.mount_height)
        lows, highs = (
            np.array([reduce(points[mask], 0) for mask in masks]) for reduce in (np.min, np.max)
        )
        gaps = np.maximum(lows[:, None] - highs, lows - highs[:, None]).clip(min=0)
        proximity = np.exp(-np.linalg.norm(gaps, axis=-1) / NEIGHBOR_GAP_METRES)
        np.fill_diagonal(proximity, 0)
        widths = np.linalg.norm((highs - lows)[:, :2], axis=1)
        offsets = (weights @ PIXEL_CENTRES)[:, None] - CELL_CENTRES
        _, cells = linear_sum_assignment(np.square(offsets).sum(-1))
        features[cells] = np.column_stack(
            [
                labels,
                segment_colors,
                segment_rooms,
                (proximity[..., None] * labels).max(1),
                weights @ confidence,
                np.log1p(masks.sum(1)) / np.log1p(ROWS * COLUMNS),
                depth / LOG_DEPTH_SCALE,
                np.column_stack([widths, lows[:, 2], highs[:, 2]]) / LENGTH_SCALE_METRES,
            ]
        )
    return features.T.reshape(-1, *FEATURE_GRID_SHAPE).clip(0, 1)


def _find_segments(labels: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Return (N, ROWS * COLUMNS) masks of the largest connected regions of one object class."""
    segments, count = np.zeros(labels.shape, int), 0
    for label in np.unique(labels[labels >= len(STRUCTURE_CLASSES)]):
        regions, region_count = ndimage.label(labels == label, np.ones((3, 3)))
        segments += (regions + count) * (regions > 0)
        count += region_count
    masses = np.bincount(segments.ravel(), confidence)[1:]
    largest = np.argsort(-masses, kind="stable")[:CELL_COUNT]
    return segments.ravel() == largest[masses[largest] >= MIN_SEGMENT_MASS, None] + 1
