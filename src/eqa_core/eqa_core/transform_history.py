"""The recent transforms from one frame to its parent, interpolated by stamp."""

import math
from bisect import bisect_left
from collections import deque
from operator import itemgetter
from typing import Any

import numpy as np
from transforms3d.quaternions import quat2mat

from eqa_core.clock_offset import SourceClock
from eqa_core.motion import Pose

HISTORY_LENGTH = 1024  # 10 s at 100 Hz
TransformValues = tuple[float, ...]  # x, y, z, and the quaternion's w, x, y, z


def read_transform_values(translation: Any, rotation: Any) -> TransformValues | None:
    """Return the values of a Vector3 or Point and a Quaternion; None if any is not finite."""
    values = (translation.x, translation.y, translation.z)
    values += (rotation.w, rotation.x, rotation.y, rotation.z)  # type: ignore[assignment]
    return values if all(map(math.isfinite, values)) else None


def to_transform_matrix(values: TransformValues) -> np.ndarray:
    """Return the (4, 4) homogeneous matrix. The quaternion need not be normalised."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = quat2mat(values[3:]), values[:3]
    return matrix


def to_planar_pose(matrix: np.ndarray) -> Pose:
    """Return the x, y and yaw of a (4, 4) homogeneous matrix."""
    return Pose(float(matrix[0, 3]), float(matrix[1, 3]), math.atan2(matrix[1, 0], matrix[0, 0]))


class TransformHistory:
    def __init__(self, parent: str) -> None:
        self.parent = parent
        self.arrival_ns: int | None = None  # of the latest transform; None if it is static
        self._clock = SourceClock()
        self._entries: deque[tuple[int, TransformValues]] = deque(maxlen=HISTORY_LENGTH)

    def add_transform(self, stamp_ns: int, values: TransformValues, arrival_ns: int | None) -> None:
        """Append a transform. Without `arrival_ns` it is static, and replaces the history."""
        if arrival_ns is None or (self._entries and stamp_ns <= self._entries[-1][0]):
            self._entries.clear()
        if arrival_ns is not None:
            self._clock.add_stamp(stamp_ns, arrival_ns)
        self._entries.append((stamp_ns, values))
        self.arrival_ns = arrival_ns

    def interpolate_matrix(self, stamp_ns: int | None, clock: SourceClock | None) -> np.ndarray:
        """Return the (4, 4) transform at `stamp_ns` of `clock`, or the latest for None or 0.

        Outside the history, its nearest end is used.
        """
        entries = self._entries
        if not stamp_ns or len(entries) == 1:
            return to_transform_matrix(entries[-1][1])
        stamp_ns += self._clock.estimate_offset_ns(clock) if clock else 0
        index = min(max(bisect_left(entries, stamp_ns, key=itemgetter(0)), 1), len(entries) - 1)
        (before_ns, before), (after_ns, after) = entries[index - 1], entries[index]
        fraction = min(max((stamp_ns - before_ns) / (after_ns - before_ns), 0), 1)
        start, end = np.array(before), np.array(after)
        if start[3:] @ end[3:] < 0:
            end[3:] *= -1  # q and -q are the same rotation
        return to_transform_matrix(tuple(start + fraction * (end - start)))
