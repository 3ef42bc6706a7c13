"""Parses numbers and poses in SDF elements, and resolves poses that refer to named frames."""

from xml.etree.ElementTree import Element

import numpy as np
from transforms3d.euler import euler2mat
from transforms3d.quaternions import quat2mat

from eqa_core import EqaError
from eqa_sim_bridge.formats.scene_nodes import MAX_NESTING_DEPTH
from eqa_sim_bridge.formats.wavefront import MAX_COORDINATE

FRAME_TAGS = ("link", "model", "frame", "joint")
SCOPE_SEPARATOR = "::"
ROOT_FRAME_NAMES = ("", "__model__", "world")


def parse_numbers(element: Element | None, default: tuple[float, ...]) -> np.ndarray:
    """Return the `len(default)` numbers in the text of `element`, or `default` if it has none."""
    if element is None or not (words := (element.text or "").split()):
        return np.array(default, float)
    try:
        numbers = np.array(words, float)
    except ValueError:
        numbers = np.empty(0)
    if len(numbers) != len(default) or not (np.abs(numbers) < MAX_COORDINATE).all():
        raise EqaError(
            f"<{element.tag}> is {' '.join(words)[:80]!r}; expected {len(default)} finite numbers."
        )
    return numbers


def parse_pose(pose: Element | None) -> np.ndarray:
    """Return the (4, 4) transform of a <pose> element; the identity for None."""
    matrix = np.eye(4)
    if pose is None:
        return matrix
    if pose.get("rotation_format") == "quat_xyzw":
        numbers = parse_numbers(pose, (0, 0, 0, 0, 0, 0, 1))
        matrix[:3, :3] = quat2mat(np.roll(numbers[3:], 1))
    else:
        numbers = parse_numbers(pose, (0,) * 6)
        is_in_degrees = pose.get("degrees") in ("true", "1")
        matrix[:3, :3] = euler2mat(*(np.radians(numbers[3:]) if is_in_degrees else numbers[3:]))
    matrix[:3, 3] = numbers[:3]
    return matrix


class FrameScope:
    """The named frames of a <world> or <model> whose includes have been expanded."""

    def __init__(self, scope: Element) -> None:
        self._frames = {child.get("name"): child for child in scope if child.tag in FRAME_TAGS}
        self._transforms: dict[str, np.ndarray] = {}

    def resolve_pose(self, element: Element, parent_frame: str = "", depth: int = 0) -> np.ndarray:
        """Return the pose of `element` in this scope. By default it is given in `parent_frame`."""
        pose = element.find("pose")
        default_frame = element.get("attached_to") or parent_frame
        if element.tag == "joint":
            default_frame = element.findtext("child", "").strip()
        frame = (pose is not None and pose.get("relative_to")) or default_frame
        matrix = self._resolve_frame(frame, depth) @ parse_pose(pose)
        if placement_frame := element.get("placement_frame"):
            return matrix @ np.linalg.inv(
                FrameScope(element)._resolve_frame(placement_frame, depth + 1)
            )
        return matrix

    def _resolve_frame(self, name: str, depth: int) -> np.ndarray:
        if name in ROOT_FRAME_NAMES:
            return np.eye(4)
        if depth > MAX_NESTING_DEPTH:
            raise EqaError(f"The pose of frame {name!r} is defined in terms of itself.")
        if name not in self._transforms:
            head, _, tail = (
                (name, "", "") if name in self._frames else name.partition(SCOPE_SEPARATOR)
            )
            if head not in self._frames:
                raise EqaError(f"A pose is relative to the frame {name!r}, which does not exist.")
            matrix = self.resolve_pose(self._frames[head], depth=depth + 1)
            if tail:
                matrix = matrix @ FrameScope(self._frames[head])._resolve_frame(tail, depth + 1)
            self._transforms[name] = matrix
        return self._transforms[name]
