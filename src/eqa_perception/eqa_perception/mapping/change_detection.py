"""Compare the objects that earlier questions mapped with a new keyframe.

When a question starts, every mapped object is *remembered*. A detection of its class and colour at
its position makes it current again. A view that should show it, and shows nothing or another
colour, makes it *doubted*, as old age does. With enough such views it has changed.
"""

import math
from collections.abc import Sequence

import numpy as np

from eqa_core.motion import Pose
from eqa_perception.mapping import object_map
from eqa_perception.mapping.object_map import (
    CHANGE_EVIDENCE,
    CLASS,
    COLOR,
    IS_DOUBTED,
    IS_REMEMBERED,
    LAST_KEYFRAME,
    PIXEL_COLOR,
    ROOM_TYPE,
    WEIGHT,
    FrameDetections,
    ObjectMap,
)

# A detection can be of an object if it is within this gate, plus the detection's range error.
BASE_GATE_METRES = 0.2
GATE_LENGTH_FRACTION = 0.45
MIN_CLASS_SIMILARITY = 0.45  # Bhattacharyya coefficient
MIN_COLOR_SIMILARITY = 0.5
MIN_DETECTION_CELLS = 1.5  # for a detection to confirm or contradict a colour
MIN_REVIEWED_SCORE = 1.0  # of an object's best view; a weaker one is often missed anyway
# A view is comparable with the best view of an object within these limits.
MAX_RANGE_FACTOR = 1.3
MAX_CLOSE_RANGE_METRES = 2.5  # a closer view is always near enough
MIN_DIRECTION_COSINE = 0.5
MIN_EXPECTED_WEIGHT = 2.0
# Within these limits, a view repeats the last one that detected the object, and decides alone.
REPEATED_VIEW_METRES = 0.1
REPEATED_VIEW_RADIANS = 0.1
MIN_REPEATED_VIEW_SCORE = 3.0
COMPARABLE_VIEW_EVIDENCE = 0.34  # of the 1 at which an object has changed


def find_changed_objects(
    objects: ObjectMap, detections: FrameDetections, poses: Sequence[Pose]
) -> np.ndarray:
    """Update `objects.history`, and return the indices of the objects that have changed.

    `poses` are those of the earlier keyframes.
    """
    history, best_views = objects.history, objects.best_views[:, 0]
    indices = np.flatnonzero(history[:, IS_REMEMBERED])
    if not len(indices):
        return indices
    is_near, is_same_color = _compare_detections(objects, indices, detections.rows)
    is_large = detections.rows[:, WEIGHT] >= MIN_DETECTION_CELLS
    is_confirmed = (is_near & is_same_color & is_large).any(axis=1)
    history[indices[is_confirmed], IS_REMEMBERED:] = 0
    is_recolored = (is_near & ~is_same_color & is_large).any(axis=1)
    is_undecided = is_confirmed | (is_near.any(axis=1) & ~is_recolored)
    is_undecided |= best_views[indices, object_map.VIEW_SCORE] < MIN_REVIEWED_SCORE
    for index, has_other_color in zip(
        indices[~is_undecided].tolist(), is_recolored[~is_undecided], strict=True
    ):
        last_pose = poses[int(history[index, LAST_KEYFRAME])]
        if evidence := _weigh_contradiction(objects, index, detections, last_pose, has_other_color):
            history[index, CHANGE_EVIDENCE] += evidence
            history[index, IS_DOUBTED] = 1
    return np.flatnonzero(history[:, CHANGE_EVIDENCE] >= 1)


def find_fragments(objects: ObjectMap, indices: np.ndarray) -> np.ndarray:
    """Return `indices`, and the indices of the weaker remembered rows of the same objects."""
    rows = objects.rows
    is_near, is_same_color = _compare_detections(objects, indices, rows)
    is_weaker = rows[:, WEIGHT] < rows[indices, WEIGHT, None] / 2
    is_fragment = (is_near & is_same_color & is_weaker).any(axis=0)
    return np.union1d(indices, np.flatnonzero(is_fragment * objects.history[:, IS_REMEMBERED]))


def _compare_detections(
    objects: ObjectMap, indices: np.ndarray, detections: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (objects, detections) masks: the same class at the same position; the same colour."""
    old, new = (rows / rows[:, WEIGHT, None] for rows in (objects.rows[indices], detections))

    def compute_similarity(first: int, end: int) -> np.ndarray:
        return np.sqrt(old[:, first:end].clip(0)) @ np.sqrt(new[:, first:end].clip(0)).T

    def compare_modes(first: int, end: int) -> np.ndarray:
        return old[:, first:end].argmax(axis=1)[:, None] == new[:, first:end].argmax(axis=1)

    geometry = detections[:, object_map.CENTRE : object_map.LOG_SIZE]
    geometry = geometry / detections[:, object_map.PRECISION, None]
    distances = np.linalg.norm(objects.centres[indices, None] - geometry[:, :3], axis=-1)
    gates = BASE_GATE_METRES + GATE_LENGTH_FRACTION * objects.lengths[indices, None]
    is_near = distances < gates + geometry[:, 3]
    is_near &= compute_similarity(CLASS, COLOR) > MIN_CLASS_SIMILARITY
    colors = (PIXEL_COLOR, CLASS), (COLOR, ROOM_TYPE)
    is_same_color = (
        np.mean([compute_similarity(*part) for part in colors], 0) > MIN_COLOR_SIMILARITY
    )
    return is_near, is_same_color & np.any([compare_modes(*part) for part in colors], axis=0)


def _weigh_contradiction(
    objects: ObjectMap,
    index: int,
    detections: FrameDetections,
    last_pose: Pose,
    has_other_color: bool,
) -> float:
    """Return the evidence of change from a frame that lacks the object, or shows another colour."""
    row, best_view = objects.rows[index], objects.best_views[index, 0]
    x, y, _, yaw = detections.camera_pose
    motion = last_pose.relative_pose_to(Pose(x, y, yaw))
    is_repeated = (
        math.hypot(motion.x, motion.y) < REPEATED_VIEW_METRES
        and abs(motion.yaw) < REPEATED_VIEW_RADIANS
        and best_view[object_map.VIEW_SCORE] > MIN_REPEATED_VIEW_SCORE
    )
    expected = object_map.compute_expected_weight(row, detections.depth, detections.camera_pose)
    is_visible = has_other_color or expected >= MIN_EXPECTED_WEIGHT
    if is_repeated:
        return 1.0 if is_visible else COMPARABLE_VIEW_EVIDENCE
    offset = np.array([x, y]) - row[object_map.CENTRE :][:2] / row[object_map.PRECISION]
    direction = row[object_map.VIEW_DIRECTION : object_map.TRUNCATION]
    distance = float(np.linalg.norm(offset))
    max_range = max(MAX_RANGE_FACTOR * best_view[object_map.VIEW_RANGE], MAX_CLOSE_RANGE_METRES)
    is_same_side = offset @ direction > MIN_DIRECTION_COSINE * distance * np.linalg.norm(direction)
    is_comparable = distance < max_range and (has_other_color or is_same_side)
    return COMPARABLE_VIEW_EVIDENCE * bool(is_visible and is_comparable)
