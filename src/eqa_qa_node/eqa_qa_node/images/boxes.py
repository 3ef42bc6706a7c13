"""Geometry of boxes: left, top, right, bottom, as fractions of an image."""

import numpy as np

MAX_INTERSECTION_OVER_UNION = 0.3  # of two distinct objects
MAX_CONTAINED_FRACTION = 0.7  # of the smaller box; above it, one is a part or a group of the other
MIN_CROP_PIXELS = 48
MAX_GAP_FRACTION = 0.25  # between related objects, of the image
MIN_SUPPORTED_FRACTION = 0.3  # of the width of an object that is on, above or below another


def compute_areas(boxes: np.ndarray) -> np.ndarray:
    """Return the (...) areas of (..., 4) `boxes`."""
    return np.prod((boxes[..., 2:] - boxes[..., :2]).clip(min=0), axis=-1)


def compute_intersections(box: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return the area that (4,) `box` shares with each of (N, 4) `boxes`."""
    corners = np.maximum(box[:2], boxes[:, :2]), np.minimum(box[2:], boxes[:, 2:])
    return compute_areas(np.hstack(corners))


def compute_overlaps(box: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return the intersection over union of (4,) `box` with each of (N, 4) `boxes`."""
    shared = compute_intersections(box, boxes)
    return shared / (compute_areas(box) + compute_areas(boxes) - shared).clip(min=1e-9)


def suppress_duplicates(boxes: np.ndarray, scores: np.ndarray, min_score: float) -> list[int]:
    """Return the indices of one box per object, best first: non-maximum suppression."""
    areas, kept = compute_areas(boxes), []
    is_open = (scores >= min_score) & (areas > 0)
    for index in np.argsort(-scores)[: np.count_nonzero(scores >= min_score)]:
        if is_open[index]:
            kept.append(int(index))
            shared = compute_intersections(boxes[index], boxes)
            is_open &= compute_overlaps(boxes[index], boxes) <= MAX_INTERSECTION_OVER_UNION
            is_open &= shared <= MAX_CONTAINED_FRACTION * np.minimum(areas, areas[index])
    return kept


def crop_image(rgb: np.ndarray, box: np.ndarray, margin: float) -> np.ndarray:
    """Return the pixels of `box`, extended on each side by `margin` times its size."""
    shape = np.array(rgb.shape[1::-1])
    centre, size = (box[:2] + box[2:]) / 2 * shape, (box[2:] - box[:2]) * shape
    # An elongated crop is distorted by a model's square input.
    size = np.maximum(size * (1 + 2 * margin), max(size.max() / 2, MIN_CROP_PIXELS))
    left, top = np.floor(centre - size / 2).clip(min=0).astype(int)
    right, bottom = np.ceil(centre + size / 2).astype(int)
    return np.ascontiguousarray(rgb[top:bottom, left:right])


def has_relation(box: np.ndarray, preposition: str, anchor: np.ndarray) -> bool:
    """Return whether an object at `box` can be `preposition` the object at `anchor`.

    An image has no depth, so this is a necessary condition. Other prepositions require proximity.
    """
    gaps = np.maximum(box[:2], anchor[:2]) - np.minimum(box[2:], anchor[2:])
    is_aligned = -gaps[0] > MIN_SUPPORTED_FRACTION * min(box[2] - box[0], anchor[2] - anchor[0])
    centre, anchor_centre = (box[1] + box[3]) / 2, (anchor[1] + anchor[3]) / 2
    height = box[3] - box[1]
    if preposition in ("on", "in"):
        is_supported = anchor[1] - 0.2 * height < box[3] < anchor[3] - 0.1 * height
        return bool(is_aligned and is_supported)
    if preposition == "above":
        return bool(is_aligned and centre < anchor[1] + 0.1 * height)
    if preposition == "below":
        return bool(is_aligned and centre > anchor_centre)
    return bool(gaps[0] < MAX_GAP_FRACTION / 2 and gaps[1] < MAX_GAP_FRACTION)
